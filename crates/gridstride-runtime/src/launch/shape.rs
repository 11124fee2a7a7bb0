//! How many threads a launch gets.

use super::Signature;
use super::arguments::MAX_SCRATCH;
use crate::Result;
use crate::level::{DeviceTeam, WARP_SIZE};

/// The blocks of a [`Grid`](crate::level::Grid). Each has a multiple of 32 threads, up to 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// If none, as many as are resident at once.
    pub(super) blocks: Option<usize>,
    pub(super) threads: usize,
    pub(super) is_cooperative: bool,
}

impl Shape {
    /// The most blocks in a grid.
    const MAX_BLOCKS: usize = i32::MAX as usize;
    /// The most threads in a block.
    pub(super) const MAX_THREADS: usize = 1024;
    /// The threads in a block, where the launch chooses.
    pub(super) const USUAL_THREADS: usize = 256;

    /// This many blocks, from 1 to 2³¹ − 1, of this many threads.
    pub fn new(blocks: usize, threads: usize) -> Self {
        Self { blocks: Some(blocks), threads, is_cooperative: false }
    }

    /// The fewest blocks that have a thread for each of `len` items, and at least one.
    pub fn covering(len: usize, threads: usize) -> Self {
        Self::new(len.div_ceil(threads.max(1)).max(1), threads)
    }

    /// As many blocks as the device can run at once, given the kernel's registers and shared memory.
    pub fn resident(threads: usize) -> Self {
        Self { blocks: None, threads, is_cooperative: false }
    }

    /// Runs all blocks at once, so that one may wait for another, or else fails the launch.
    #[must_use]
    pub fn cooperative(self) -> Self {
        Self { is_cooperative: true, ..self }
    }

    /// The same shape, if a GPU and the kernel allow it.
    pub(super) fn checked(self, signature: &Signature) -> Result<Self> {
        let Self { blocks, threads, .. } = self;
        let most = signature.max_threads.unwrap_or(Self::MAX_THREADS).min(Self::MAX_THREADS);
        if !(1..=most).contains(&threads) || !threads.is_multiple_of(WARP_SIZE) {
            return Err(signature.invalid(format!(
                "cannot launch blocks of {threads} threads: pick a multiple of 32, up to {most}"
            )));
        }
        match blocks.filter(|blocks| !(1..=Self::MAX_BLOCKS).contains(blocks)) {
            Some(blocks) => Err(signature
                .invalid(format!("cannot launch {blocks} blocks: a grid has 1 to 2^31 - 1"))),
            None => Ok(self),
        }
    }
}

/// A grid that fits its device.
#[derive(Clone, Copy)]
pub struct Geometry {
    /// The number of blocks.
    pub blocks: usize,
    /// The threads of each.
    pub threads: usize,
    /// The dynamic shared memory of each.
    pub scratch_bytes: usize,
    /// Whether all run at once.
    pub is_cooperative: bool,
}

impl Geometry {
    /// For the profile.
    pub fn details(self) -> String {
        let Self { blocks, threads, scratch_bytes, .. } = self;
        format!(r#""blocks":{blocks},"threads":{threads},"dynamic_shared_bytes":{scratch_bytes}"#)
    }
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
    shared_bytes: usize,
    pub(super) usual_threads: usize,
    pub(super) usual_team: usize,
    team_threads: usize,
    /// Many short-lived blocks stream memory a little faster than a few that loop.
    pub(super) streaming_blocks: usize,
    /// As many as are resident at once, so that the blocks' totals are few.
    pub(super) reducing_blocks: usize,
}

impl Limits {
    /// Small, so that small tests have several blocks and several steps in each thread. Indices
    /// that share a thread cannot race, so the seed changes which do.
    pub(crate) fn sim(seed: u64) -> Self {
        Self {
            multiprocessors: 2,
            shared_bytes: MAX_SCRATCH,
            usual_threads: 64,
            usual_team: 64,
            team_threads: 64,
            streaming_blocks: [5, 7, 11, 13][seed as usize % 4],
            reducing_blocks: 3,
        }
    }

    pub(crate) fn gpu(multiprocessors: usize, shared_bytes: usize) -> Self {
        Self {
            multiprocessors,
            shared_bytes,
            usual_threads: Shape::USUAL_THREADS,
            usual_team: 128,
            team_threads: Shape::MAX_THREADS,
            streaming_blocks: 1024 * multiprocessors,
            reducing_blocks: 8 * multiprocessors,
        }
    }

    /// The number of multiprocessors.
    pub fn multiprocessors(self) -> usize {
        self.multiprocessors
    }

    /// The most shared memory that a block can have.
    pub fn shared_bytes(self) -> usize {
        self.shared_bytes
    }

    /// The number of threads in the largest team.
    pub fn team_lanes(self) -> usize {
        self.multiprocessors * self.team_threads
    }

    /// The same, where the launch chooses blocks of half the usual size.
    pub(super) fn with_small_blocks(self) -> Self {
        Self { usual_threads: self.usual_threads / 2, ..self }
    }

    /// A grid for `len` independent items.
    pub fn streaming(self, len: usize) -> Shape {
        self.covering(len, self.streaming_blocks)
    }

    pub(super) fn covering(self, len: usize, most_blocks: usize) -> Shape {
        Shape::new(len.div_ceil(self.usual_threads).clamp(1, most_blocks), self.usual_threads)
    }

    /// At most one block on each multiprocessor: that always fits, and meetings are cheapest.
    pub(super) fn team(self, lanes: usize) -> Shape {
        let most_blocks = self.multiprocessors.min(DeviceTeam::MAX_BLOCKS);
        let blocks = if lanes <= self.team_threads {
            1
        } else {
            lanes.div_ceil(self.usual_threads).min(most_blocks)
        };
        let threads =
            lanes.div_ceil(blocks).clamp(1, self.team_threads).next_multiple_of(WARP_SIZE);
        Shape::new(blocks, threads).cooperative()
    }
}
