//! Lives through `fork`, after which neither threads nor CUDA carry over.
//!
//! A child that waits for another thread of its parent waits forever. So the statics that work on the CPU
//! needs are [`Lazy`], not `LazyLock` or `OnceLock`, and their locks are [`PerProcess`].

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};

use once_cell::race::OnceBox;

static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// A number that differs in every child forked after this call. Cheaper than asking for the pid.
#[inline]
pub fn generation() -> usize {
    #[cfg(unix)]
    {
        extern "C" fn before() {
            // The pool's threads share this, and wait for the one that sets it up.
            crossbeam_epoch::default_collector();
        }
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Ordering::Relaxed);
        }
        // SAFETY: the child's handler only touches an atomic, which is allowed in a forked child.
        static WATCH: Lazy<i32> =
            Lazy::new(|| unsafe { libc::pthread_atfork(Some(before), None, Some(in_child)) });
        let _status = *WATCH;
    }
    GENERATION.load(Ordering::Relaxed)
}

/// A value that is made at its first use. No thread waits for it: if several come at once, each makes
/// one, and all get the first that is ready.
pub struct Lazy<T> {
    value: OnceBox<T>,
    make: fn() -> T,
}

impl<T> Lazy<T> {
    /// `make` may run more than once.
    pub const fn new(make: fn() -> T) -> Self {
        Self { value: OnceBox::new(), make }
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value.get_or_init(|| Box::new((self.make)()))
    }
}

/// A value that starts anew in each forked child. So a lock in it is never one that another thread of
/// the parent held.
pub struct PerProcess<T> {
    generation: usize,
    value: T,
    heir: OnceBox<Self>,
}

impl<T: Default> Default for PerProcess<T> {
    #[inline]
    fn default() -> Self {
        Self { generation: generation(), value: T::default(), heir: OnceBox::new() }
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

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    #[test]
    fn nobody_waits_for_a_thread_that_is_stuck_making_a_lazy_value() {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        static STEP: Barrier = Barrier::new(2);
        static VALUE: Lazy<usize> = Lazy::new(|| {
            let call = CALLS.fetch_add(1, Ordering::Relaxed);
            if call == 0 {
                STEP.wait();
                STEP.wait();
            }
            call
        });
        let stuck = thread::spawn(|| *VALUE);
        STEP.wait();
        assert_eq!(*VALUE, 1);
        STEP.wait();
        assert_eq!(stuck.join().unwrap(), 1);
    }
}
