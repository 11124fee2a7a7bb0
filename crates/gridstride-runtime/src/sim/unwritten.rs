//! Remembers which parts of a new buffer or of shared memory have been written.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::{Lazy, PerProcess, lock};

/// A flag for each byte from an address on. A scalar goes by its first byte.
pub struct Watch {
    start: usize,
    is_written: Box<[AtomicBool]>,
}

impl Watch {
    pub(super) fn new(start: usize, bytes: usize) -> Arc<Self> {
        Arc::new(Self { start, is_written: (0..bytes).map(|_| AtomicBool::new(false)).collect() })
    }

    /// Notes an access to the scalar at `address`, and says whether that has been written by now.
    pub(super) fn access(&self, address: usize, writes: bool) -> bool {
        self.is_written[address - self.start].fetch_or(writes, Ordering::Relaxed) | writes
    }
}

type ByAddress = BTreeMap<usize, Arc<Watch>>;

/// The buffers that are watched.
static BUFFERS: Lazy<PerProcess<Mutex<ByAddress>>> = Lazy::new(PerProcess::default);

/// Takes these bytes of a buffer as unwritten.
pub fn watch(address: u64, bytes: usize) {
    lock(BUFFERS.get()).insert(address as usize, Watch::new(address as usize, bytes));
}

/// Takes the buffer at `address` as written, or as gone.
pub fn forget(address: u64) {
    lock(BUFFERS.get()).remove(&(address as usize));
}

/// The watch on the buffer that `address` lies in.
pub(super) fn find(address: usize) -> Option<Arc<Watch>> {
    let buffers = lock(BUFFERS.get());
    let (_, watch) = buffers.range(..=address).next_back()?;
    (address - watch.start < watch.is_written.len()).then(|| watch.clone())
}
