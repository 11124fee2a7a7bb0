//! Remembers which parts of a new buffer or of shared memory have been written.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::lock;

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

/// The buffers that are watched, by their addresses.
static BUFFERS: Mutex<BTreeMap<usize, Arc<Watch>>> = Mutex::new(BTreeMap::new());

/// Takes these bytes of a buffer as unwritten.
pub fn watch(address: u64, bytes: usize) {
    lock(&BUFFERS).insert(address as usize, Watch::new(address as usize, bytes));
}

/// Takes the buffer at `address` as written, or as gone.
pub fn forget(address: u64) {
    lock(&BUFFERS).remove(&(address as usize));
}

/// The watch on the buffer that `address` lies in.
pub(super) fn find(address: usize) -> Option<Arc<Watch>> {
    let buffers = lock(&BUFFERS);
    let (_, watch) = buffers.range(..=address).next_back()?;
    (address - watch.start < watch.is_written.len()).then(|| watch.clone())
}
