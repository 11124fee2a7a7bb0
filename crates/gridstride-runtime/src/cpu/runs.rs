//! Deals out numbered jobs. Each thread starts on a run of its own, so that it goes through memory in
//! order, and then helps with the others.

use std::iter;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Jobs that have yet to start, in a line of the cache of their own.
#[repr(align(64))]
struct Run {
    next: AtomicUsize,
    end: usize,
}

impl Run {
    fn take(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Ordering::Relaxed)).filter(|job| *job < self.end)
    }
}

pub struct Runs(Vec<Run>);

impl Runs {
    /// Cuts `0..jobs` into `count` even runs.
    pub fn new(jobs: usize, count: usize) -> Self {
        let start = |run: usize| run * jobs / count;
        Self((0..count).map(|run| Run { next: start(run).into(), end: start(run + 1) }).collect())
    }

    /// The jobs that the thread with this number gets. No other gets them.
    pub fn take(&self, thread: usize) -> impl Iterator<Item = usize> {
        let runs = self.0.iter().cycle().skip(thread).take(self.0.len());
        runs.flat_map(|run| iter::from_fn(|| run.take()))
    }
}
