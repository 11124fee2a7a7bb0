//! A scan over a grid, in one pass, that groups its values the same way whatever the timing.
//!
//! Each block scans one tile. The tiles are the leaves of a tree with 32 children to a node, and
//! the last child of a node publishes the node's total. What comes before a tile is then its
//! earlier siblings on each level, so no tile waits in a chain.

use gridstride_lang::cell::Order;
use gridstride_lang::reducer::{Reducer, Scan};
use gridstride_lang::{Element, SharedSlice, element};
use gridstride_macros::device;

use super::{Grid, WARP_SIZE};

/// The most items that a thread holds.
const MAX_ITEMS: usize = 16;

/// How many items of type `V` a thread holds: about 16 registers' worth.
const fn items<V>() -> usize {
    match size_of::<V>() {
        0..=4 => MAX_ITEMS,
        size => 64_usize.div_ceil(size),
    }
}

/// The number of items that a block scans.
pub fn tile_len<V>(threads: usize) -> usize {
    threads * items::<V>()
}

/// Room for the nodes of all levels.
pub fn tree_len(tiles: usize) -> usize {
    tiles + tiles / (WARP_SIZE - 1) + 8
}

/// Scans this block's tile of `item(index)` into `out`.
///
/// # Safety
///
/// Every thread of the grid gets here once, and there is a block for each tile, at least one.
/// `tree` and `flags` have one element more than [`tree_len`], and the flags are zero. Nothing else
/// uses them or `out`. The first flag counts the tiles taken, and the first node gets the total.
#[device]
pub unsafe fn scan_tile<T: Element, R: Reducer<T::Widened>>(
    grid: Grid,
    scan: Scan<R>,
    item: impl Fn(usize) -> T::Widened,
    out: SharedSlice<T>,
    (tree, flags): (SharedSlice<T::Widened>, SharedSlice<u32>),
) {
    let (reducer, warp, items) =
        (scan.reducer, grid.lanes(WARP_SIZE), const { items::<T::Widened>() });
    // A block takes its tile once it runs, so that it never waits for one that has yet to start.
    let ticket =
        if grid.thread() == 0 { flags.atomics()[0].fetch_add(1, Order::RELAXED) } else { 0 };
    // SAFETY: every thread gets here, once.
    let tile = unsafe { grid.hand_out(ticket, 0) } as usize;
    let first = (tile * grid.warps() + grid.warp()) * items * WARP_SIZE + grid.lane();

    let mut values = [reducer.identity(); MAX_ITEMS];
    for k in 0..items {
        if first + k * WARP_SIZE < out.len() {
            values[k] = item(first + k * WARP_SIZE);
        }
    }
    let mut sum = reducer.identity();
    for k in 0..items {
        values[k] = reducer.combine(sum, warp.inclusive_scan(reducer, values[k]));
        sum = warp.shuffle(values[k], WARP_SIZE - 1);
    }
    let (start, total) = grid.scan_warps(reducer, sum);

    // SAFETY: the caller's promise, and each index has one thread.
    unsafe {
        let before = if grid.warp() == 0 {
            look_back(grid, reducer, tile, total, tree, flags)
        } else {
            total
        };
        let start = reducer.combine(grid.hand_out(before, 0), start);
        let mut previous = start;
        for k in 0..items {
            let index = first + k * WARP_SIZE;
            let prefix = warp.prefix(previous, reducer.combine(start, values[k]));
            previous = warp.shuffle(prefix.inclusive, WARP_SIZE - 1);
            if index < out.len() {
                out.set(
                    index,
                    element::narrow(if scan.is_inclusive {
                        prefix.inclusive
                    } else {
                        prefix.exclusive
                    }),
                );
            }
            if index + 1 == out.len().max(1) {
                tree.set(0, prefix.inclusive);
            }
        }
    }
}

/// Publishes a tile's total, and those of the nodes that it completes. Returns what comes before it.
///
/// # Safety
///
/// One whole warp of the tile gets here, with the tree and the flags of [`scan_tile`].
#[device]
unsafe fn look_back<V: Element>(
    grid: Grid,
    reducer: impl Reducer<V>,
    tile: usize,
    mut total: V,
    tree: SharedSlice<V>,
    flags: SharedSlice<u32>,
) -> V {
    let (warp, flags) = (grid.lanes(WARP_SIZE), flags.atomics());
    let (mut before, mut completes) = (reducer.identity(), true);
    // The tile's ancestor on this level, where the level starts, and its number of nodes.
    let (mut node, mut level, mut nodes) = (tile, 1, grid.blocks());
    loop {
        if completes && warp.rank() == 0 {
            // SAFETY: only this tile completes the node, and others read it after its flag.
            unsafe { tree.set(level + node, total) };
            flags[level + node].store(1, Order::RELEASE);
        }
        if node == 0 {
            return before;
        }
        let (rank, mut sibling) = (node % WARP_SIZE, reducer.identity());
        if warp.rank() < rank {
            let place = level + node - rank + warp.rank();
            while flags[place].load(Order::ACQUIRE) == 0 {}
            // SAFETY: the flag says that it has been written.
            sibling = unsafe { tree.get(place) };
        }
        let siblings = warp.reduce(reducer, sibling);
        (before, total) = (reducer.combine(siblings, before), reducer.combine(siblings, total));
        completes &= rank == WARP_SIZE - 1;
        (node, level, nodes) = (node / WARP_SIZE, level + nodes, nodes.div_ceil(WARP_SIZE));
    }
}
