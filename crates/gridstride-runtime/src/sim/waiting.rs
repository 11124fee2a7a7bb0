//! Tells a thread that waits from one that works.
//!
//! A thread waits by going round a `while` or a `loop`, where it looks at the same cells again and
//! again, or meets threads that do. When all that can run have done so for long, while no shared
//! memory changed and no thread ended, they are taken to be deadlocked.

use gridstride_lang::fault::Site;
use rustc_hash::FxHashSet;

/// How many laps make a deadlock.
const PATIENCE: u32 = 10_000;

/// Goes up whenever something happens that could end a wait.
pub type Progress = u64;

/// What a thread has done since the last progress.
#[derive(Default)]
pub struct Waiting {
    progress: Progress,
    /// The addresses of the cells that it has read.
    cells: FxHashSet<usize>,
    /// Where it read the last.
    site: Option<Site>,
    idle_laps: u32,
    /// In this lap: whether it has read a cell or met threads, and whether a cell was a new one.
    has_looked: bool,
    has_moved: bool,
}

impl Waiting {
    pub fn catch_up(&mut self, progress: Progress) {
        if self.progress != progress {
            self.cells.clear();
            (self.progress, self.site, self.idle_laps) = (progress, None, 0);
        }
    }

    pub fn read_cell(&mut self, address: usize, site: Site) {
        self.has_moved |= self.cells.insert(address);
        (self.has_looked, self.site) = (true, Some(site));
    }

    pub fn meet(&mut self) {
        self.has_looked = true;
    }

    /// Ends a lap, and says whether that was idle.
    pub fn lap(&mut self) -> bool {
        let is_idle = std::mem::take(&mut self.has_looked) & !std::mem::take(&mut self.has_moved);
        self.idle_laps += u32::from(is_idle);
        is_idle
    }

    pub fn is_hopeless(&self, progress: Progress) -> bool {
        self.progress == progress && self.idle_laps >= PATIENCE
    }

    pub fn site(&self) -> Option<Site> {
        self.site
    }
}
