//! Notices `fork`, after which neither threads nor CUDA carry over.

use std::sync::atomic::{AtomicUsize, Ordering};

static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// A number that differs in every child forked after this call. Cheaper than asking for the pid.
pub fn generation() -> usize {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Ordering::Relaxed);
        }
        static WATCH: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only touches an atomic, which is allowed in a forked child.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }
    GENERATION.load(Ordering::Relaxed)
}
