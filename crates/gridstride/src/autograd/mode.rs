//! Whether a thread records what it computes.

use std::cell::Cell;
use std::marker::PhantomData;

thread_local!(static IS_RECORDING: Cell<bool> = const { Cell::new(true) });

/// Whether this thread records operations on arrays that require gradients.
#[inline]
pub fn is_recording() -> bool {
    IS_RECORDING.get()
}

/// Runs `work` without recording. What it computes requires no gradient, and it may update leaves.
pub fn no_grad<T>(work: impl FnOnce() -> T) -> T {
    let _mode = Mode::new(false);
    work()
}

/// Returns whether the thread recorded before.
pub fn set_recording(records: bool) -> bool {
    IS_RECORDING.replace(records)
}

/// Sets its thread's mode, until it is dropped.
pub struct Mode {
    before: bool,
    thread: PhantomData<*const ()>,
}

impl Mode {
    pub fn new(records: bool) -> Self {
        Self { before: set_recording(records), thread: PhantomData }
    }
}

impl Drop for Mode {
    fn drop(&mut self) {
        set_recording(self.before);
    }
}
