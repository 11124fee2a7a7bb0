//! The load-balancing search: the merge path of the segments' ends and the items' indices.
//!
//! Each end and each item is one step, so neither a long segment nor many empty ones load one tile
//! more than another. In a [`Cut`], `a` counts segments and `b` items.

use gridstride_lang::Int;
use gridstride_lang::param::Storage;
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Tile, TileArray};
use gridstride_runtime::{Buffer, Result, Stream, Tiles, Tiling, Tuning};

use crate::arguments::len;
use crate::merge::cuts::cuts_of;
use crate::merge::{Cut, merge_path};

/// The tiles for some segments, and the cuts before and after each.
pub struct Path {
    pub tiling: Tiling,
    pub cuts: Buffer<Cut>,
}

impl Path {
    /// For `offsets` that ascend from 0 to `items`, each of which has this `size` in a tile.
    pub fn new<I: Int>(
        stream: &Stream,
        (tuning, size): (Tuning, usize),
        offsets: &dyn Storage<I>,
        items: usize,
    ) -> Result<Self> {
        let steps = len(offsets) - 1 + items;
        let tiling = tuning.tiling(stream, steps, size);
        let tile_len = tiling.len() - slack(tiling.threads);
        // SAFETY: the launch writes each.
        let mut cuts = unsafe { Buffer::uninit(stream, steps.div_ceil(tile_len) + 1)? };
        segment_cuts::launch(stream, cuts.len(), (offsets, items, tile_len, &mut cuts))?;
        Ok(Self { tiling, cuts })
    }

    pub fn tiles(&self) -> Tiles {
        self.tiling.tiles(self.cuts.len() - 1)
    }
}

/// The room that a tile keeps beside its steps, for loads that start early. It is a power of two, or
/// on a CPU zero.
#[device]
pub fn slack(threads: usize) -> usize {
    threads / 8
}

#[kernel]
fn segment_cuts<I: Int>(tile: usize, offsets: &[I], items: usize, tile_len: usize, cut: &mut Cut) {
    let segments = offsets.len() - 1;
    let steps = (tile * tile_len).min(segments + items);
    let a =
        merge_path(steps, (segments, items), |segment, item| item < offsets[segment + 1] as usize);
    *cut = Cut { a, b: steps - a };
}

/// A tile's part of a [`Path`]. Its segments and items are numbered from its first.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub first: Cut,
    /// How many segments end here. The items after the last end belong to one more.
    pub ends: u32,
    pub items: u32,
}

#[device]
impl Stretch {
    /// # Safety
    ///
    /// The cuts are those of the tiles.
    pub unsafe fn new(tile: Tile, cuts: &[Cut]) -> Self {
        // SAFETY: the caller's promise.
        let (first, last) = unsafe { cuts_of(tile, cuts) };
        Self { first, ends: (last.a - first.a) as u32, items: (last.b - first.b) as u32 }
    }

    /// Calls `step(is_end, segment, item)` for each of this thread's steps, in order. It starts with
    /// a barrier.
    ///
    /// # Safety
    ///
    /// The offsets are those of the path, and every thread gets here once.
    pub unsafe fn walk<I: Int>(
        self,
        tile: Tile,
        offsets: &[I],
        mut step: impl FnMut(bool, u32, u32),
    ) {
        let (steps, own) = (self.ends + self.items, tile.items() as u32);
        let bounds: TileArray<u16> = tile.shared(tile.len() + 1);
        // SAFETY: the caller's promise. Each bound has one writer, before the barrier.
        unsafe {
            tile.for_each(self.ends, |segment| {
                let end = *offsets.get_unchecked(self.first.a + segment as usize + 1) as usize;
                bounds.set(segment, (end - self.first.b) as u16);
            });
            if tile.thread() == 0 {
                bounds.set(self.ends, self.items as u16);
            }
            tile.barrier();
            let first = (tile.thread() * own).min(steps);
            let is_inside = |segment: u32, item: u32| item < bounds.get(segment) as u32;
            let mut segment = merge_path(first, (self.ends, self.items), is_inside);
            let (mut item, mut bound) = (first - segment, bounds.get(segment) as u32);
            if item + own <= bound {
                #[unroll]
                for k in 0..own {
                    step(false, segment, item + k);
                }
                return;
            }
            #[unroll]
            for _ in 0..own {
                if item < bound {
                    step(false, segment, item);
                    item += 1;
                } else if segment < self.ends {
                    step(true, segment, item);
                    segment += 1;
                    bound = bounds.get(segment) as u32;
                }
            }
        }
    }
}
