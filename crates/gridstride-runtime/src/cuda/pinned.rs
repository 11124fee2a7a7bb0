//! Pinned memory of the host, which kernels reach at the same addresses.

use std::sync::Mutex;

use cudarc::driver::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE};

use super::Gpu;
use super::driver::{call, query};
use crate::{Result, lock};

/// Pinning takes far longer than a copy, so this many blocks, and this many bytes, are kept.
const SPARE_LIMITS: (usize, usize) = (32, 1 << 30);
const PAGE: usize = 4096;

/// The address and the size of each block that was freed, the oldest first.
static SPARE: Mutex<Vec<(u64, usize)>> = Mutex::new(Vec::new());

/// Bytes that have been written, if only by their last user. No GPU may use them when it is dropped.
pub struct Pinned {
    gpu: &'static Gpu,
    pub address: u64,
    bytes: usize,
}

impl Pinned {
    pub fn new(gpu: &'static Gpu, bytes: usize) -> Result<Self> {
        let (_entered, bytes) = (gpu.enter()?, bytes.max(1).next_multiple_of(PAGE));
        let mut spare = lock(&SPARE);
        if let Some(position) = spare.iter().rposition(|it| (bytes..2 * bytes).contains(&it.1)) {
            let (address, bytes) = spare.remove(position);
            return Ok(Self { gpu, address, bytes });
        }
        // SAFETY: the context is current, and the block has that many bytes.
        unsafe {
            let flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
            let start = query!(cuMemHostAlloc(bytes, flags))?;
            start.cast::<u8>().write_bytes(0, bytes);
            Ok(Self { gpu, address: start as u64, bytes })
        }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let Ok(_entered) = self.gpu.enter() else { return };
        let mut spare = lock(&SPARE);
        spare.push((self.address, self.bytes));
        while spare.len() > SPARE_LIMITS.0
            || spare.iter().map(|it| it.1).sum::<usize>() > SPARE_LIMITS.1
        {
            // SAFETY: nothing uses a spare block.
            _ = unsafe { call!(cuMemFreeHost(spare.remove(0).0 as _)) };
        }
    }
}
