//! Counts the items in each bin.
//!
//! A tile counts in its own memory if the bins fit there, and adds that to the result at its end.

use std::ops::RangeInclusive;

use gridstride_lang::element::zero;
use gridstride_lang::param::{Fixed, Storage, StorageMut};
use gridstride_lang::reducer::Min;
use gridstride_lang::{Element, Int, Num, Scalar, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Runs, Tile, TileArray, has_lanes, read_run};
use gridstride_runtime::{DeviceId, Result, Stream, Tiles, Tuning};

use crate::arguments::{Operation, len};
use crate::merge::partition_point;

const TUNING: Tuning = Tuning { threads: 512, items: 16, is_staged: false, cpu_bytes: 16 << 10 };
/// The most bins that a GPU's tile counts itself, and a CPU's.
const GPU_BINS: usize = 8 << 10;
const CPU_BINS: usize = 256 << 10;
/// A tile counts at least this many items for each of its bins, and too few to overflow one.
const ITEMS_PER_BIN: usize = 16;
const MAX_ITEMS: usize = 1 << 30;
/// A GPU should get this many times the threads that it runs at once, and a CPU this many tiles.
const WAVES: usize = 2;
const CPU_TILES: usize = 256;

/// Sets `counts` to the number of items in each of as many equal parts of `range`.
///
/// As in NumPy, a bin includes its lower edge, the last also its upper one, and NaNs and items
/// outside the range are not counted. Items are compared as `f64`.
pub fn histogram<T: Num>(
    stream: &Stream,
    x: &dyn Storage<T>,
    range: RangeInclusive<f64>,
    counts: &mut dyn StorageMut<usize>,
) -> Result<()> {
    let (operation, (low, high), bins) = (Operation("histogram"), range.into_inner(), len(counts));
    operation.require(bins > 0, || "`counts` is empty, so there are no bins".to_owned())?;
    let step = (high - low) / bins as f64;
    operation.require(step.is_normal() && step > 0.0, || {
        format!("cannot cut {low:?}..={high:?} into {bins} bins: it must be finite, and ascend")
    })?;
    let (tiles, plan) = Plan::new(stream, x, counts)?;
    // SAFETY: the plan is for these buffers.
    unsafe { count_evenly::launch(stream, tiles, (plan, x, (low, high, step), counts)) }
}

#[kernel]
unsafe fn count_evenly<T: Num>(
    tile: Tile,
    plan: Plan,
    x: &[T],
    (low, high, step): (f64, f64, f64),
    counts: SharedSlice<usize>,
) {
    let (scale, last) = (1.0 / step, (counts.len() - 1) as f64);
    // SAFETY: the caller's promise, and the bin is at most the last.
    unsafe {
        plan.count(tile, x, counts, |item, bins| {
            let item = item as f64;
            if item >= low && item <= high {
                // Rounding may leave the guess one bin off from the edges, which decide.
                let guess = ((item - low) * scale).floor().min(last);
                let is_below = item < guess * step + low;
                let is_above = item >= (guess + 1.0) * step + low && guess < last;
                bins.add(guess as usize - is_below as usize + is_above as usize);
            }
        });
    }
}

/// As [`histogram`], where bin `i` reaches from `edges[i]` to `edges[i + 1]`. It waits, to check that
/// they ascend.
pub fn histogram_with_edges<T: Num>(
    stream: &Stream,
    x: &dyn Storage<T>,
    edges: &dyn Storage<T>,
    counts: &mut dyn StorageMut<usize>,
) -> Result<()> {
    let (operation, bins) = (Operation("histogram_with_edges"), len(counts));
    operation.require(bins > 0, || "`counts` is empty, so there are no bins".to_owned())?;
    operation.has_len("edges", edges, bins + 1)?;
    let bin = reversed_bin::reduce(stream, bins, Min, (edges,))?.read()?;
    operation.require(bin == usize::MAX, || format!("the edges of bin {bin} do not ascend"))?;
    let (tiles, plan) = Plan::new(stream, x, counts)?;
    // SAFETY: the plan is for these buffers, and there is one more edge than bins.
    unsafe { count_between::launch(stream, tiles, (plan, x, edges, counts)) }
}

#[kernel]
fn reversed_bin<T: Num>(bin: usize, edges: &[T]) -> usize {
    if edges[bin] <= edges[bin + 1] { usize::MAX } else { bin }
}

#[kernel]
unsafe fn count_between<T: Num>(
    tile: Tile,
    plan: Plan,
    x: &[T],
    edges: &[T],
    counts: SharedSlice<usize>,
) {
    // SAFETY: the caller's promise, and the search ends at the last bin.
    unsafe {
        let edge = |k: usize| *edges.get_unchecked(k);
        plan.count(tile, x, counts, |item, bins| {
            if item >= edge(0) && item <= edge(counts.len()) {
                bins.add(partition_point(0, counts.len() - 1, |bin| item >= edge(bin + 1)));
            }
        });
    }
}

/// Sets `counts[i]` to the number of `indices` that are `i`. One that is out of range is a fault.
pub fn bincount<I: Int>(
    stream: &Stream,
    indices: &dyn Storage<I>,
    counts: &mut dyn StorageMut<usize>,
) -> Result<()> {
    let (tiles, plan) = Plan::new(stream, indices, counts)?;
    // SAFETY: the plan is for these buffers.
    unsafe { count_indices::launch(stream, tiles, (plan, indices, counts)) }
}

#[kernel]
unsafe fn count_indices<I: Int>(tile: Tile, plan: Plan, indices: &[I], counts: SharedSlice<usize>) {
    // SAFETY: the caller's promise, and the bin is checked.
    unsafe {
        plan.count(tile, indices, counts, |index, bins| {
            assert!((index as usize) < counts.len(), "an index is out of range");
            bins.add(index as usize);
        });
    }
}

/// How the tiles of a launch count.
#[device]
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    /// How many times a tile is filled.
    rounds: usize,
    /// The room for a tile's own bins, or 0 if it has none.
    own_bins: Fixed<u32>,
}

#[kernel]
fn clear(_: usize, count: &mut usize) {
    *count = 0;
}

impl Plan {
    /// Also sets the counts to zero.
    pub(crate) fn new<T: Scalar>(
        stream: &Stream,
        x: &dyn Storage<T>,
        counts: &mut dyn StorageMut<usize>,
    ) -> Result<(Tiles, Self)> {
        let (items, bins, size) = (len(x), len(counts), size_of::<T>());
        clear::launch(stream, bins, (counts,))?;
        let width = if x.region().address.is_multiple_of(16) { 16 / size } else { 1 };
        let tiling = TUNING.tiling(stream, items, size).in_runs(width);
        let (most_bins, tiles) = match stream.device() {
            DeviceId::Cpu => (CPU_BINS, CPU_TILES),
            _ => (GPU_BINS, WAVES * stream.limits().team_lanes() / tiling.threads),
        };
        let own_bins = if bins <= most_bins { bins.next_power_of_two().max(256) } else { 0 };
        let share = (items / tiles).max(ITEMS_PER_BIN * bins.min(own_bins)).clamp(1, MAX_ITEMS);
        let rounds = share.div_ceil(tiling.len());
        let plan = Self { rounds, own_bins: Fixed(own_bins as u32) };
        Ok((tiling.tiles(items.div_ceil(rounds * tiling.len())), plan))
    }
}

#[device]
impl Plan {
    /// Calls `visit` for each of this tile's items.
    ///
    /// # Safety
    ///
    /// The plan and the tiles were made for `x` and `counts`, and every thread gets here once.
    pub(crate) unsafe fn count<T: Element>(
        self,
        tile: Tile,
        x: &[T],
        counts: SharedSlice<usize>,
        visit: impl Fn(T, Bins),
    ) {
        let has_own = self.own_bins.0 > 0;
        let bins = Bins { own: tile.shared(self.own_bins.0), counts, has_own };
        let own_bins = if has_own { counts.len() as u32 } else { 0 };
        let (tile_len, items) = (tile.len() as usize, tile.local(zero::<T>(), tile.items()));
        let start = tile.index() * self.rounds * tile_len;
        let end = x.len().min(start + self.rounds * tile_len);
        // SAFETY: the caller's promise. Barriers part the plain accesses from the atomic ones.
        unsafe {
            tile.for_each(own_bins, |bin| bins.own.set(bin, 0));
            tile.barrier();
            if has_lanes() {
                for first in (start..end).step_by(tile_len) {
                    let lanes = (tile.thread() as usize, tile.threads() as usize);
                    let runs = Runs::new((first, end), lanes, (tile.items(), tile.width()), false);
                    runs.for_each(items, |first, run| read_run(x, (first, 1), run, |_, item| item));
                    runs.for_each(items, |_, run| {
                        #[unroll]
                        for k in 0..run.len() {
                            visit(run[k], bins);
                        }
                    });
                }
            } else {
                for index in start..end {
                    visit(*x.get_unchecked(index), bins);
                }
            }
            tile.barrier();
            tile.for_each(own_bins, |bin| {
                if bins.own.get(bin) > 0 {
                    add(counts, bin as usize, bins.own.get(bin) as usize);
                }
            });
        }
    }
}

/// Where a tile counts.
#[derive(Clone, Copy)]
pub(crate) struct Bins<'a> {
    own: TileArray<u32>,
    counts: SharedSlice<'a, usize>,
    has_own: bool,
}

#[device]
impl Bins<'_> {
    /// # Safety
    ///
    /// The bin exists.
    pub(crate) unsafe fn add(self, bin: usize) {
        // SAFETY: the caller's promise, and natively the tile has one thread.
        unsafe {
            if !self.has_own {
                add(self.counts, bin, 1);
            } else if has_lanes() {
                add(self.own.0, bin, 1);
            } else {
                *self.own.0.at(bin) += 1;
            }
        }
    }
}

/// Adds to a cell, which exists, atomically.
#[device]
pub(crate) unsafe fn add<I: Int>(cells: SharedSlice<I>, index: usize, amount: I) {
    // SAFETY: the caller's promise.
    let cell = unsafe { cells.atomics().as_slice().get_unchecked(index) };
    cell.fetch_add(amount, gridstride_lang::cell::Order::RELAXED);
}
