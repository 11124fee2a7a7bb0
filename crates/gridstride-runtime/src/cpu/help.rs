//! Shares work between the calling thread and the pool.
//!
//! Waking a thread can take as long as a small launch. So the caller starts at once and never waits
//! for a helper that has not begun, and both sides stay awake for a moment before they sleep.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use rayon::ThreadPool;

use super::runs::Runs;
use crate::lock;

/// How long a thread stays awake for others: about what a program does between two launches.
const VIGIL: Duration = Duration::from_micros(300);
/// A thread may start to help while it waits in `rayon::join`. So that callers cannot keep it from
/// going on there, it hands its place back to the pool after this long.
const STINT: Duration = Duration::from_millis(5);

type Work<'a> = &'a (dyn Fn(usize) + Sync);
/// Work that helpers do under a read lock, until its caller takes it away.
type Offer = Arc<RwLock<Option<Work<'static>>>>;

/// A pool whose threads help callers. One of them never does, since a caller takes its place.
pub struct Helpers {
    threads: ThreadPool,
    /// The most that take part in one call, which may be lowered at any time.
    limit: &'static AtomicUsize,
    board: Mutex<Board>,
    /// Spares idle helpers the lock.
    has_requests: AtomicBool,
    /// Has a clone for each call of `install`, whose jobs only a thread that is not helping sees.
    installed: Arc<()>,
}

#[derive(Default)]
struct Board {
    /// Each is for one helper, and has its number.
    requests: Vec<(Offer, usize)>,
    /// The helpers that will look at the requests again.
    awake: usize,
}

/// Withdraws an offer when it is dropped, and waits for the helpers that have taken it.
struct Posted<'a>(&'a Helpers, Offer);

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        let Self(helpers, offer) = self;
        lock(&helpers.board).requests.retain(|it| !Arc::ptr_eq(&it.0, offer));
        // To yield here could cost the caller another program's whole turn.
        stay_awake_until(|| offer.try_write().is_ok(), hint::spin_loop);
        *offer.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Gives up after `VIGIL`.
fn stay_awake_until(is_true: impl Fn() -> bool, pause: fn()) {
    let start = Instant::now();
    while !is_true() && start.elapsed() < VIGIL {
        pause();
    }
}

impl Helpers {
    pub fn new(threads: ThreadPool, limit: &'static AtomicUsize) -> Self {
        let (board, has_requests, installed) = Default::default();
        Self { threads, limit, board, has_requests, installed }
    }

    /// Runs `work` in the pool, so that its `rayon` calls use the pool's threads.
    pub fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        let _counted = self.installed.clone();
        self.threads.install(work)
    }

    /// The most threads that can share these jobs, with the caller.
    fn most(&self, jobs: usize) -> usize {
        self.limit.load(Ordering::Relaxed).min(jobs).max(1)
    }

    /// Calls `work(0)`, and meanwhile `work(k)` for each other `k` below `threads` for which a helper
    /// comes in time. So each call must go on until nothing is left to start. None may unwind.
    pub fn together(&'static self, threads: usize, work: Work<'_>) {
        // SAFETY: only the lifetime changes. Helpers use the reference under the offer's lock alone,
        // and `posted` takes it away before this function ends.
        let lasting = unsafe { mem::transmute::<Work<'_>, Work<'static>>(work) };
        let (posted, wanted) =
            (Posted(self, Arc::new(Some(lasting).into())), self.most(threads) - 1);
        let mut board = lock(&self.board);
        board.requests.extend((1..=wanted).map(|number| (posted.1.clone(), number)));
        self.has_requests.store(true, Ordering::Relaxed);
        let missing = wanted.saturating_sub(board.awake);
        board.awake += missing;
        drop(board);
        (0..missing).for_each(|_| self.threads.spawn(|| self.help()));
        work(0);
    }

    /// Serves requests until none has come for a while.
    fn help(&'static self) {
        let start = Instant::now();
        while start.elapsed() < STINT {
            let has_news = || self.has_requests.load(Ordering::Relaxed);
            let is_needed_elsewhere = || Arc::strong_count(&self.installed) > 1;
            stay_awake_until(|| has_news() || is_needed_elsewhere(), thread::yield_now);
            let has_news = has_news();
            let mut board = lock(&self.board);
            let request = board.requests.pop();
            self.has_requests.store(!board.requests.is_empty(), Ordering::Relaxed);
            if request.is_none() && !has_news {
                board.awake -= 1;
                return;
            }
            drop(board);
            if let Some((offer, number)) = request
                && let Ok(Some(work)) = offer.try_read().as_deref()
            {
                work(number);
            }
        }
        self.threads.spawn(|| self.help());
    }

    /// Calls `work` for each of `0..jobs`. Of the jobs that unwind, the first does so here.
    pub fn share(&'static self, jobs: usize, work: Work<'_>) {
        let threads = self.most(jobs);
        let (runs, failure) = (Runs::new(jobs, threads), Mutex::new(None));
        self.together(threads, &|own| {
            for job in runs.take(own) {
                if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| work(job))) {
                    let mut first = lock(&failure);
                    first.take_if(|(other, _)| *other > job);
                    first.get_or_insert((job, payload));
                }
            }
        });
        if let Some((_, payload)) = lock(&failure).take() {
            panic::resume_unwind(payload);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use rayon::ThreadPoolBuilder;

    use super::*;

    fn pool(threads: usize) -> &'static Helpers {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        Box::leak(Box::new(Helpers::new(pool, Box::leak(Box::new(threads.into())))))
    }

    #[test]
    fn each_job_runs_once() {
        for pool in [1, 2, 7].map(pool) {
            for jobs in [0, 1, 2, 5, 1000] {
                let counts = Vec::from_iter((0..jobs).map(|_| AtomicUsize::new(0)));
                pool.share(jobs, &|job| _ = counts[job].fetch_add(1, Ordering::Relaxed));
                assert!(counts.into_iter().all(|it| it.into_inner() == 1));
            }
        }
    }

    #[test]
    fn callers_may_come_at_once_and_from_inside_a_job() {
        let (pool, done) = (pool(3), AtomicUsize::new(0));
        let inner = |_| pool.share(5, &|_| _ = done.fetch_add(1, Ordering::Relaxed));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..100).for_each(|_| pool.share(10, &inner)));
            }
        });
        assert_eq!(done.into_inner(), 4 * 100 * 10 * 5);
    }

    #[test]
    fn the_caller_waits_for_a_helper_that_has_begun() {
        let (pool, both) = (pool(2), Barrier::new(2));
        // The helper is awake for some launches, about to leave for others, and then gone.
        for pause in 0..40 {
            let ended = AtomicUsize::new(0);
            pool.together(2, &|number| {
                both.wait();
                thread::sleep(2 * VIGIL * number as u32);
                ended.fetch_add(1, Ordering::Relaxed);
            });
            assert_eq!(ended.into_inner(), 2);
            thread::sleep(VIGIL * pause / 20);
        }
    }

    #[test]
    fn the_caller_does_not_wait_for_a_busy_pool() {
        let (pool, all) = (pool(2), Arc::new(Barrier::new(3)));
        let theirs = all.clone();
        pool.threads.spawn_broadcast(move |_| (0..2).for_each(|_| _ = theirs.wait()));
        all.wait();
        let done = AtomicUsize::new(0);
        pool.share(10, &|_| _ = done.fetch_add(1, Ordering::Relaxed));
        all.wait();
        assert_eq!(done.into_inner(), 10);
    }

    #[test]
    fn steady_calls_do_not_hold_up_the_pool() {
        let (pool, has_ended) = (pool(2), AtomicBool::new(false));
        let (split, helped, released) = (Barrier::new(3), Barrier::new(2), Barrier::new(2));
        thread::scope(|scope| {
            scope.spawn(|| {
                pool.threads.join(|| split.wait(), || (split.wait(), released.wait()));
                has_ended.store(true, Ordering::Relaxed);
            });
            split.wait();
            // Only the thread that waits in `join` is free to help.
            pool.together(2, &|_| _ = helped.wait());
            released.wait();
            while !has_ended.load(Ordering::Relaxed) {
                pool.share(2, &|_| {});
            }
        });
    }

    #[test]
    fn the_first_failure_is_reported() {
        let fail_late = |job: usize| {
            if job >= 40 {
                panic::resume_unwind(Box::new(job));
            }
            thread::sleep(VIGIL);
        };
        let outcome = panic::catch_unwind(|| pool(3).share(100, &fail_late));
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&40_usize));
    }
}
