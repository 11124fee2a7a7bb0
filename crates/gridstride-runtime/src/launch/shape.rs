//! How many threads a launch gets.

use crate::level::{DeviceTeam, WARP_SIZE};

/// The size of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The number of blocks.
    pub blocks: usize,
    /// The number of threads in each: a multiple of 32, up to 1024.
    pub threads: usize,
}

impl Shape {
    /// The most blocks in a grid.
    pub(super) const MAX_BLOCKS: usize = i32::MAX as usize;
    /// The most threads in a block.
    pub(super) const MAX_THREADS: usize = 1024;
    /// The threads in a block, where the launch chooses.
    pub(super) const USUAL_THREADS: usize = 256;
}

/// The size of the largest collective in a team's kernel.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    /// How many GPU threads it can keep busy.
    pub lanes: usize,
    /// About how many elements it reads.
    pub steps: usize,
}

/// The size of a GPU, real or simulated.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    multiprocessors: usize,
    usual_threads: usize,
    team_threads: usize,
    /// Many short-lived blocks stream memory a little faster than a few that loop.
    streaming_blocks: usize,
    /// As many as are resident at once, so that the blocks' totals are few.
    reducing_blocks: usize,
}

impl Limits {
    /// Small, so that small tests have several blocks and several steps in each thread.
    pub(crate) const SIM: Self = Self {
        multiprocessors: 2,
        usual_threads: 64,
        team_threads: 64,
        streaming_blocks: 5,
        reducing_blocks: 3,
    };

    pub(crate) fn gpu(multiprocessors: usize) -> Self {
        Self {
            multiprocessors,
            usual_threads: Shape::USUAL_THREADS,
            team_threads: Shape::MAX_THREADS,
            streaming_blocks: 1024 * multiprocessors,
            reducing_blocks: 8 * multiprocessors,
        }
    }

    /// The number of threads in the largest team.
    pub fn team_lanes(self) -> usize {
        self.multiprocessors * self.team_threads
    }

    /// A grid for `len` independent items.
    pub fn streaming(self, len: usize) -> Shape {
        self.covering(len, self.streaming_blocks)
    }

    pub(super) fn reducing(self, len: usize) -> Shape {
        self.covering(len, self.reducing_blocks)
    }

    fn covering(self, len: usize, most_blocks: usize) -> Shape {
        let threads = self.usual_threads;
        Shape { blocks: len.div_ceil(threads).clamp(1, most_blocks), threads }
    }

    /// At most one block on each multiprocessor: that always fits, and meetings are cheapest.
    pub(super) fn team(self, lanes: usize) -> Shape {
        let most_blocks = self.multiprocessors.min(DeviceTeam::MAX_BLOCKS);
        let blocks =
            if lanes <= self.team_threads { 1 } else { self.covering(lanes, most_blocks).blocks };
        let threads =
            lanes.div_ceil(blocks).clamp(1, self.team_threads).next_multiple_of(WARP_SIZE);
        Shape { blocks, threads }
    }
}
