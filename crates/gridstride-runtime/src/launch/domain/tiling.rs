//! How a domain is cut into tiles. Here the fastest axis comes first.

use std::ops::Range;

use crate::Limits;
use crate::level::WARP_SIZE;

/// The most indices in a CPU's tile, unless the user chose it.
const NATIVE_TILE: usize = 4096;
/// The most indices that a GPU's thread takes in one tile, unless the user chose it.
const DEPTH: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct Axis {
    pub start: usize,
    pub end: usize,
    /// How far before `start` the first tile begins.
    pub lead: usize,
    /// The number of indices in a tile.
    pub tile: usize,
    /// On a GPU, the number of threads side by side in a tile: a power of two.
    pub threads: usize,
}

impl Axis {
    pub fn extent(self) -> usize {
        self.end - self.start
    }

    pub fn tiles(self) -> usize {
        (self.lead + self.extent()).div_ceil(self.tile)
    }

    /// The most indices that a GPU's thread takes in one tile.
    pub fn steps(self) -> usize {
        self.tile.div_ceil(self.threads)
    }

    /// The indices in a CPU's tile, which has no lead.
    #[inline(always)]
    pub fn range_of(self, tile: usize) -> Range<usize> {
        let start = self.start + tile * self.tile;
        start..self.end.min(start + self.tile)
    }
}

pub fn count(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.tiles()).product()
}

/// Picks tiles for `len` indices that keep their order: part of a row, or whole rows, and so on.
pub fn for_cpu(axes: &mut [Axis], len: usize) {
    let mut room = (len / 64).clamp(1, NATIVE_TILE);
    for axis in axes {
        axis.tile = axis.extent().clamp(1, room);
        room /= axis.tile;
    }
}

/// Lays a block's threads over the tile, and returns their number.
pub fn spread_threads(axes: &mut [Axis], limits: Limits) -> usize {
    let mut threads = 1;
    for axis in axes.iter_mut() {
        axis.threads = axis.tile.min(limits.usual_threads / threads).next_power_of_two();
        threads *= axis.threads;
    }
    axes[0].threads *= WARP_SIZE.div_ceil(threads);
    threads.max(WARP_SIZE)
}

/// Picks tiles for a GPU: a few rows, and in a large domain several steps along the slowest axis,
/// over which a thread spreads the cost of finding its place.
pub fn for_gpu(axes: &mut [Axis], limits: Limits) {
    let mut room = limits.usual_threads;
    // Rows that are narrow waste few threads at the domain's edge, and have neighbours in the cache.
    let widest = if axes.len() > 1 { 2 * WARP_SIZE } else { room };
    for (position, axis) in axes.iter_mut().enumerate() {
        let most = if position == 0 { room.min(widest) } else { room };
        axis.tile = axis.extent().min(most).next_power_of_two();
        room /= axis.tile;
    }
    axes[0].tile = (axes[0].tile * room).min(axes[0].extent().next_power_of_two());
    // Where rows start at whole cache lines, so do the warps' parts of them.
    if axes[0].extent() >= 4 * WARP_SIZE {
        axes[0].lead = axes[0].start % WARP_SIZE;
    }
    let depth = (count(axes) / (4 * limits.reducing_blocks)).clamp(1, DEPTH);
    if let Some(slowest) = axes.iter_mut().rfind(|axis| axis.tiles() > 1) {
        slowest.tile <<= depth.ilog2();
    }
}
