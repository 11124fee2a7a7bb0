//! Reductions over a range. Each groups its values the same way in every run.

use gridstride_lang::cell::Order;
use gridstride_lang::reducer::Reducer;
use gridstride_lang::steps::Counter;
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::device;

use super::{Grid, WARP_SIZE};

/// How many items a thread takes at once, so that their loads overlap.
const BATCH: usize = 4;

/// The whole warps that share a range, as one of their threads sees them.
#[derive(Clone, Copy)]
pub struct Members {
    grid: Grid,
    rank: usize,
    count: usize,
}

#[device]
impl Grid {
    pub(crate) fn members(self) -> Members {
        Members { grid: self, rank: self.index(), count: self.blocks() * self.threads() }
    }

    pub(super) fn block_members(self) -> Members {
        Members { grid: self, rank: self.thread(), count: self.threads() }
    }
}

#[device]
impl Members {
    pub(super) fn stride(self, len: usize) -> Counter<usize> {
        Counter { start: self.rank, end: len, step: self.count }
    }
}

/// This thread's part of `item(index)` for each index below `len`, combined. The parts, combined in
/// the order of the threads, give the whole. Every member gets here.
#[device]
pub fn fold<V: Element, R: Reducer<V>>(
    members: Members,
    len: usize,
    reducer: R,
    item: impl Fn(usize) -> V,
) -> V {
    if !R::COMMUTES {
        return fold_in_order(members, len, reducer, item);
    }
    let (mut total, mut rest) = (reducer.identity(), members.stride(len));
    if const { size_of::<V>() > 0 } {
        let step = rest.step;
        let batches =
            Counter { end: len.saturating_sub((BATCH - 1) * step), step: BATCH * step, ..rest };
        for first in batches {
            #[unroll]
            for k in 0..BATCH {
                total = reducer.combine(total, item(first + k * step));
            }
            rest.start = first + BATCH * step;
        }
    }
    for index in rest {
        total = reducer.combine(total, item(index));
    }
    total
}

/// As [`fold()`], for a range that gives each thread a few items. All batches are loaded at once,
/// the last too, at the cost of a comparison for each item.
#[device]
pub fn fold_short<V: Element, R: Reducer<V>>(
    members: Members,
    len: usize,
    reducer: R,
    item: impl Fn(usize) -> V,
) -> V {
    if !R::COMMUTES {
        return fold_in_order(members, len, reducer, item);
    }
    let (mut total, batch) =
        (reducer.identity(), const { if size_of::<V>() <= 8 { 2 * BATCH } else { BATCH } });
    for first in (Counter { start: members.rank, end: len, step: batch * members.count }) {
        for k in 0..batch {
            let index = first + k * members.count;
            total =
                reducer.combine(total, if index < len { item(index) } else { reducer.identity() });
        }
    }
    total
}

/// Each warp takes one run of the range, and its first lane has the total.
#[device]
fn fold_in_order<V: Element>(
    members: Members,
    len: usize,
    reducer: impl Reducer<V>,
    item: impl Fn(usize) -> V,
) -> V {
    let (warp, step) = (members.grid.lanes(WARP_SIZE), BATCH * WARP_SIZE);
    let share = len.div_ceil(members.count * BATCH) * step;
    let start = members.rank / WARP_SIZE * share;
    let mut total = reducer.identity();
    for first in (Counter { start, end: len.min(start + share), step }) {
        let (first, mut run) = (first + warp.rank() * BATCH, reducer.identity());
        for k in 0..BATCH {
            if first + k < len {
                run = reducer.combine(run, item(first + k));
            }
        }
        run = warp.reduce_to_first(reducer, run);
        if warp.rank() == 0 {
            total = reducer.combine(total, run);
        }
    }
    total
}

/// Combines the blocks' totals, which their first threads have, into `totals[0]`. No block waits
/// for another: the one that finishes last adds them up, in the order of their numbers.
///
/// # Safety
///
/// Every thread of the grid gets here once. `totals` has one more element than there are blocks,
/// `arrivals` has one that is zero, and nothing else uses either.
#[device]
pub unsafe fn gather_totals<V: Element>(
    grid: Grid,
    reducer: impl Reducer<V>,
    own: V,
    totals: SharedSlice<V>,
    arrivals: SharedSlice<u32>,
) {
    // SAFETY: each block's total is published by its addition to the counter. The last addition
    // acquires all of them, and the barrier passes that on to the rest of its block.
    unsafe {
        let mut is_last = false;
        if grid.thread() == 0 {
            totals.set(1 + grid.block(), own);
            let earlier =
                arrivals.atomics().as_slice().get_unchecked(0).fetch_add(1, Order::ACQ_REL);
            is_last = earlier as usize + 1 == grid.blocks();
        }
        if grid.hand_out(is_last, 0) {
            let part =
                fold(grid.block_members(), grid.blocks(), reducer, |block| totals.get(1 + block));
            let total = grid.block_total(reducer, part);
            if grid.thread() == 0 {
                totals.set(0, total);
            }
        }
    }
}
