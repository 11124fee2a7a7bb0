//! Notices `fork`, after which neither threads nor CUDA carry over.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// A number that differs in every child forked after this call. Cheaper than asking for the pid.
#[inline]
pub fn generation() -> usize {
    #[cfg(unix)]
    {
        extern "C" fn before() {
            crate::cpu::finish_setting_up();
        }
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Ordering::Relaxed);
        }
        static WATCH: std::sync::Once = std::sync::Once::new();
        // SAFETY: the child's handler only touches an atomic, which is allowed in a forked child.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before), None, Some(in_child)) });
    }
    GENERATION.load(Ordering::Relaxed)
}

/// A value that starts anew in each forked child. So a lock in it is never one that another thread of
/// the parent held.
pub struct PerProcess<T> {
    generation: usize,
    value: T,
    heir: OnceLock<Box<Self>>,
}

impl<T: Default> Default for PerProcess<T> {
    #[inline]
    fn default() -> Self {
        Self { generation: generation(), value: T::default(), heir: OnceLock::new() }
    }
}

impl<T: Default> PerProcess<T> {
    /// This process's value.
    #[inline]
    pub fn get(&self) -> &T {
        let mut own = self;
        while own.generation != generation() {
            own = own.heir.get_or_init(Box::default);
        }
        &own.value
    }
}
