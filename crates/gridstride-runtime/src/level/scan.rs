//! Scans over a group of lanes, and in one pass over a chain of tiles.

use gridstride_lang::element::narrow;
use gridstride_lang::reducer::{Reducer, Scan};
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::device;

use super::{Lanes, Runs, Tile, WARP_SIZE, has_lanes, write_run};
use crate::cpu;

/// A CPU scans this many items on their own, so that memory and arithmetic overlap, and a sum does
/// not drift.
const CPU_BLOCK: usize = 256;

/// Replaces the `values` of the lanes, which hold them as [`Runs`], with the scan's results.
/// Returns their total.
#[device]
pub fn scan_runs<V: Element, R: Reducer<V>>(
    lanes: Lanes,
    scan: Scan<R>,
    values: &mut [V],
    width: usize,
) -> V {
    let reducer = scan.reducer;
    let mut total = reducer.identity();
    #[unroll]
    for run in 0..values.len() / width {
        let slot = |turn: usize| run * width + scan.index(turn, width);
        #[unroll]
        for turn in 1..width {
            values[slot(turn)] = reducer.combine(values[slot(turn - 1)], values[slot(turn)]);
        }
        let prefix = lanes.scan(reducer, values[slot(width - 1)]);
        let before = reducer.combine(total, prefix.exclusive);
        let mut previous = before;
        #[unroll]
        for turn in 0..width {
            let inclusive = reducer.combine(before, values[slot(turn)]);
            values[slot(turn)] = if scan.is_inclusive.0 { inclusive } else { previous };
            previous = inclusive;
        }
        total = reducer.combine(total, lanes.shuffle(prefix.inclusive, lanes.len() - 1));
    }
    total
}

#[device]
impl Tile {
    /// Scans this tile's part of the `len` items of its chain. `read(first, run)` fills a run with
    /// the items from `first` on, and `write(first, run)` takes their results. Each item comes once.
    /// Returns the total up to the end of the tile.
    ///
    /// # Safety
    ///
    /// The tiles are chains of `len` items for `V`, and every thread of each gets here once.
    pub unsafe fn scan<V: Element, R: Reducer<V>>(
        self,
        scan: Scan<R>,
        len: usize,
        read: impl Fn(usize, &mut [V]),
        write: impl Fn(usize, &[V]),
    ) -> V {
        let (reducer, (first, count)) = (scan.reducer, self.scan_part(scan, len));
        // SAFETY: the caller's promise.
        unsafe {
            if !has_lanes() {
                return self.scan_natively(scan, (first, count as usize), read, write);
            }
            let (grid, items) = (self.grid(), self.items());
            let start = first + scan.index(grid.warp(), grid.warps()) * WARP_SIZE * items;
            let (lane, sizes) = ((grid.lane(), WARP_SIZE), (items, self.width()));
            let runs = Runs::new((start, len), lane, sizes, scan.is_reversed.0);
            let values = self.local(reducer.identity(), items);
            runs.for_each(values, read);
            let own = scan_runs(grid.lanes(WARP_SIZE), scan, values, self.width());
            let (before_warp, before, total) = self.before_warp(reducer, own);
            #[unroll]
            for k in 0..items {
                values[k] = reducer.combine(before_warp, values[k]);
            }
            runs.for_each(values, |first, run| write(first, run));
            reducer.combine(before, total)
        }
    }

    /// The first of the items that this tile [`scan`](Self::scan)s, and their number.
    pub fn scan_part<R: Element>(self, scan: Scan<R>, len: usize) -> (usize, u32) {
        self.part(scan.index(self.link().1, self.chain_len), len)
    }

    /// Given each warp's total in its lanes: what comes before this warp in the chain, what comes
    /// before this tile, and the tile's total.
    ///
    /// # Safety
    ///
    /// As for [`before`](Self::before).
    pub unsafe fn before_warp<V: Element>(self, reducer: impl Reducer<V>, own: V) -> (V, V, V) {
        if !has_lanes() {
            // SAFETY: the caller's promise.
            let before = unsafe { self.before(reducer, own) };
            return (before, before, own);
        }
        let (grid, warps) = (self.grid(), self.grid().warps());
        let (warp, totals) = (grid.lanes(WARP_SIZE), self.shared::<V>(warps as u32));
        // SAFETY: the caller's promise. Each total has one writer, before the barrier.
        unsafe {
            if grid.lane() == 0 {
                totals.0.set(grid.warp(), own);
            }
            grid.barrier();
            let own =
                if grid.lane() < warps { totals.0.get(grid.lane()) } else { reducer.identity() };
            let prefix = warp.scan(reducer, own);
            let total = warp.shuffle(prefix.inclusive, warps - 1);
            let (in_tile, before) =
                (warp.shuffle(prefix.exclusive, grid.warp()), self.before(reducer, total));
            (reducer.combine(before, in_tile), before, total)
        }
    }

    #[lower(|builder, _| builder.fail("this runs only natively"))]
    unsafe fn scan_natively<V: Element, R: Reducer<V>>(
        self,
        scan: Scan<R>,
        (first, count): (usize, usize),
        read: impl Fn(usize, &mut [V]),
        write: impl Fn(usize, &[V]),
    ) -> V {
        cpu::vectorised(
            #[inline(always)]
            || {
                let (reducer, blocks) = (scan.reducer, count.div_ceil(CPU_BLOCK));
                let (values, mut total) =
                    (self.local(reducer.identity(), count), reducer.identity());
                let starts = self.local(reducer.identity(), blocks);
                for number in (0..blocks).map(|turn| scan.index(turn, blocks)) {
                    let start = number * CPU_BLOCK;
                    let block = &mut values[start..count.min(start + CPU_BLOCK)];
                    read(first + start, block);
                    starts[number] = total;
                    total = reducer.combine(total, cpu::scan_in_place(scan, block));
                }
                // SAFETY: the caller's promise.
                let before = unsafe { self.before(reducer, total) };
                for (number, block) in values.chunks_mut(CPU_BLOCK).enumerate() {
                    let before = reducer.combine(before, starts[number]);
                    block.iter_mut().for_each(|value| *value = reducer.combine(before, *value));
                    write(first + number * CPU_BLOCK, block);
                }
                reducer.combine(before, total)
            },
        )
    }
}

/// A kernel's `scan`: scans `item(index)` into `out`, and leaves the total in `total`.
///
/// # Safety
///
/// As for [`Tile::scan`], with one chain of at least one item, and runs of one.
#[device]
pub unsafe fn scan_launch<T: Element, R: Reducer<T::Widened>>(
    tile: Tile,
    scan: Scan<R>,
    item: impl Fn(usize) -> T::Widened,
    (out, total): (SharedSlice<T>, SharedSlice<T::Widened>),
) {
    let read = |first: usize, run: &mut [T::Widened]| {
        #[unroll]
        for k in 0..run.len() {
            if first + k < out.len() {
                run[k] = item(first + k);
            }
        }
    };
    // SAFETY: the caller's promise. Each item comes once, and one tile is the last.
    unsafe {
        let write = |first: usize, run: &[T::Widened]| {
            if !out.is_empty() {
                write_run(out, (first, 1), run, |_, value| narrow(value));
            }
        };
        let so_far = tile.scan(scan, out.len().max(1), read, write);
        if tile.index() + 1 == tile.chain_len() && tile.thread() == 0 {
            total.set(0, so_far);
        }
    }
}
