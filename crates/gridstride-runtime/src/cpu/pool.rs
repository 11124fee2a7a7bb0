//! The threads that kernels run on: a pool of our own, made anew after `fork`.

use std::cell::Cell;
use std::num::NonZero;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::{env, ptr, thread};

use gridstride_lang::fault;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::help::Helpers;
use crate::{Error, Result, fork};

const MAX_THREADS: usize = 4096;

struct Pool {
    helpers: Helpers,
    generation: usize,
}

/// Never freed, and behind no lock that a `fork` could leave held.
static POOL: AtomicPtr<Pool> = AtomicPtr::new(ptr::null_mut());

static PROCESSES: AtomicUsize = AtomicUsize::new(1);
/// 0 until it is known. It is behind no lock: finding it out takes long enough for another thread
/// to `fork` meanwhile.
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// From now on, leaves cores and memory for so many `processes` on this machine.
pub fn share_machine(processes: usize) {
    let has_grown = PROCESSES.fetch_max(processes, Ordering::Relaxed) < processes;
    // A bad setting is the error of the first launch.
    if has_grown && let Ok(wanted) = wanted_threads() {
        THREADS.fetch_min(wanted, Ordering::Relaxed);
    }
}

pub(super) fn processes() -> usize {
    PROCESSES.load(Ordering::Relaxed)
}

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread belongs to the pool.
pub fn is_worker() -> bool {
    IS_WORKER.get()
}

/// The most threads that a launch takes.
pub fn threads() -> Result<usize> {
    if THREADS.load(Ordering::Relaxed) == 0 {
        let wanted = wanted_threads()?;
        _ = THREADS.compare_exchange(0, wanted, Ordering::Relaxed, Ordering::Relaxed);
    }
    Ok(THREADS.load(Ordering::Relaxed))
}

/// The machine's cores, of which a launcher may have bound this process to a few.
fn online_cores() -> Option<usize> {
    #[cfg(unix)]
    // SAFETY: `sysconf` only reads.
    return usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).ok();
    #[cfg(not(unix))]
    None
}

fn wanted_threads() -> Result<usize> {
    let Some(text) = env::var_os("GRIDSTRIDE_THREADS").filter(|text| !text.is_empty()) else {
        let allowed = thread::available_parallelism().map_or(1, NonZero::get);
        return Ok((online_cores().unwrap_or(allowed) / processes()).clamp(1, allowed));
    };
    let count = text.to_str().and_then(|text| text.trim().parse().ok());
    count.filter(|count| (1..=MAX_THREADS).contains(count)).ok_or_else(|| {
        Error::InvalidArgument(format!(
            "GRIDSTRIDE_THREADS is {text:?}: set it to a number from 1 to {MAX_THREADS}"
        ))
    })
}

/// Runs `work` in the pool, so that its `rayon` calls use the pool's threads.
pub fn install<R: Send>(work: impl FnOnce() -> R + Send) -> Result<R> {
    Ok(pool()?.install(work))
}

pub(super) fn pool() -> Result<&'static Helpers> {
    let generation = fork::generation();
    loop {
        let known = POOL.load(Ordering::Acquire);
        // SAFETY: a published pool is never freed.
        if let Some(pool) = unsafe { known.as_ref() }.filter(|it| it.generation == generation) {
            return Ok(&pool.helpers);
        }
        let helpers = Helpers::new(start_threads()?, &THREADS);
        let fresh = Box::into_raw(Box::new(Pool { helpers, generation }));
        if POOL.compare_exchange(known, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: another thread was first, so this pool was never published.
            drop(unsafe { Box::from_raw(fresh) });
        }
    }
}

fn start_threads() -> Result<ThreadPool> {
    ThreadPoolBuilder::new()
        .num_threads(threads()?)
        .thread_name(|number| format!("gridstride-{number}"))
        .start_handler(|_| {
            IS_WORKER.set(true);
            fault::enlist_thread();
        })
        .build()
        .map_err(|error| Error::Unavailable(format!("cannot start the CPU's threads: {error}")))
}
