//! How a fault gets from a GPU thread to the host.
//!
//! Every check of every kernel has a number. The first thread to fail one writes that number to its
//! stream's cell, and the next wait reads it.

use std::sync::Mutex;

use super::driver::{call, query};
use super::{Gpu, Stream};
use crate::{Error, Result, lock};

/// The error for each number from 1 on.
static CHECKS: Mutex<Vec<Error>> = Mutex::new(Vec::new());

/// Numbers a kernel's checks. Returns what the kernel adds to its own numbers, which start at 1.
pub fn register(checks: impl IntoIterator<Item = Error>) -> u64 {
    let mut all = lock(&CHECKS);
    let tag = all.len() as u64;
    all.extend(checks);
    tag
}

/// Where the counter for grid barriers lies after a cell: in another cache line.
const ARRIVALS: usize = 128;

/// One word of device memory: zero, or the number of a failed check.
pub struct FaultCell {
    gpu: &'static Gpu,
    pub address: u64,
    unclaimed: Mutex<Option<Error>>,
}

impl FaultCell {
    /// A cell that is not initialised.
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let _entered = gpu.enter()?;
        // SAFETY: the context is current.
        let address = unsafe { query!(cuMemAlloc_v2(ARRIVALS + size_of::<u64>()))? };
        Ok(Self { gpu, address, unclaimed: Mutex::default() })
    }

    /// The address of the stream's counter for grid barriers.
    pub fn arrivals(&self) -> u64 {
        self.address + ARRIVALS as u64
    }

    /// Clears the cell, in which `stream` found `record`, and returns the error for that.
    /// Unless the cell is `stream`'s own, the error is also kept for the stream that it belongs to.
    pub fn take(&self, stream: &Stream, record: u64) -> Error {
        let unknown =
            || Error::Operator("a library's kernel reported a check that it lacks".into());
        let error = lock(&CHECKS).get(record as usize - 1).cloned().unwrap_or_else(unknown);
        if !stream.owns(self) {
            lock(&self.unclaimed).get_or_insert_with(|| error.clone());
        }
        // SAFETY: the cell is one word, and the wait keeps it alive until that is written.
        let cleared = unsafe {
            stream
                .zero(self.address, size_of::<u64>())
                .and(call!(cuStreamSynchronize(stream.handle)))
        };
        cleared.err().unwrap_or(error)
    }

    /// The error that another stream has found in the cell since the last call, if any.
    pub fn claim(&self) -> Result<()> {
        lock(&self.unclaimed).take().map_or(Ok(()), Err)
    }
}

impl Drop for FaultCell {
    fn drop(&mut self) {
        let Ok(_entered) = self.gpu.enter() else { return };
        // SAFETY: the memory is ours, and the stream that wrote it has finished.
        _ = unsafe { call!(cuMemFree_v2(self.address)) };
    }
}
