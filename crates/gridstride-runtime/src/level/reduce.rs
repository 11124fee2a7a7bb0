//! Reductions over a warp, a block and a grid. Each groups its values the same way in every run.

use gridstride_lang::{Scalar, SharedSlice, Words};
use gridstride_macros::device;

use super::{Grid, Reducer, WARP_SIZE};

/// The most scalars that one reduction carries.
pub const MAX_WORDS: usize = 4;

/// Where the blocks' totals start in a grid's scratch memory. Before them is a counter, which has
/// a cache line to itself.
pub const TOTALS: usize = 16;

/// Combines `value` over each group of `width` neighbouring lanes. The first of them has the total.
///
/// # Safety
///
/// Every lane of the warp gets here with the same `width`, a power of two up to the warp's size.
#[device]
pub unsafe fn warp_reduce<V: Words>(
    grid: Grid,
    width: usize,
    reducer: impl Reducer<V>,
    mut value: V,
) -> V {
    for step in 0..5 {
        let distance = 1_u32 << step;
        if distance < width as u32 {
            // SAFETY: `width` is the same in all lanes, so all take this branch.
            value = reducer.combine(value, unsafe { grid.shuffle_xor(value, distance) });
        }
    }
    value
}

/// Combines `value` over the block, with a barrier on the way. Thread 0 has the total.
///
/// # Safety
///
/// Every thread of the block gets here, and passes another barrier before it gets here again.
#[device]
pub unsafe fn block_reduce<V: Words>(grid: Grid, reducer: impl Reducer<V>, value: V) -> V {
    assert!(const { V::COUNT <= MAX_WORDS });
    let totals = grid.shared::<u64, { WARP_SIZE * MAX_WORDS }>();
    // SAFETY: a block has at most as many warps as a warp has lanes. Each warp writes its own
    // words before the barrier, and they are read after it.
    unsafe {
        let mut total = warp_reduce(grid, WARP_SIZE, reducer, value);
        if grid.lane() == 0 {
            grid.put(totals, grid.warp() * V::COUNT, total);
        }
        grid.barrier();
        if grid.warp() == 0 {
            total = reducer.identity();
            if grid.lane() < grid.threads() / WARP_SIZE {
                total = grid.take(totals, grid.lane() * V::COUNT, total);
            }
            total = warp_reduce(grid, WARP_SIZE, reducer, total);
        }
        total
    }
}

/// How many words of scratch memory [`grid_reduce`] needs.
pub fn grid_reduce_scratch(blocks: usize) -> usize {
    TOTALS + blocks
}

/// Combines `value` over the grid into `result[0]`. No block waits for another: the one that
/// finishes last adds up the blocks' totals, in the order of their numbers.
///
/// # Safety
///
/// Every thread of the grid gets here once. `scratch` is large enough and starts out zero, `result`
/// is not empty, and nothing else uses either.
#[device]
pub unsafe fn grid_reduce<T: Scalar>(
    grid: Grid,
    reducer: impl Reducer<T>,
    value: T,
    scratch: SharedSlice<u64>,
    result: SharedSlice<T>,
) {
    let is_last = grid.shared::<bool, 1>();
    // SAFETY: each block's total is published by its addition to the counter. The last addition
    // acquires all of them, and the barrier passes that on to the rest of its block.
    unsafe {
        let total = block_reduce(grid, reducer, value);
        if grid.thread() == 0 {
            grid.put(scratch, TOTALS + grid.block(), total);
            is_last.set(0, grid.fetch_add(scratch, 0, 1) + 1 == grid.blocks() as u64);
        }
        grid.barrier();
        if is_last.get(0) {
            let (mut total, mut block) = (reducer.identity(), grid.thread());
            while block < grid.blocks() {
                total = reducer.combine(total, grid.take(scratch, TOTALS + block, total));
                block += grid.threads();
            }
            total = block_reduce(grid, reducer, total);
            if grid.thread() == 0 {
                result.set(0, total);
            }
        }
    }
}
