//! The team that is a whole device.

use gridstride_lang::ir::Expr;
use gridstride_lang::lower::Value;
use gridstride_lang::{SharedSlice, Words};
use gridstride_macros::device;

use super::reduce::{MAX_WORDS, TOTALS, block_reduce};
use super::{Columns, ColumnsMut, Grid, Reducer, WARP_SIZE, has_lanes, warp_reduce};
use crate::cpu::{self, Accumulator};

/// All threads of a device, which run a kernel as one sequential program with parallel steps.
///
/// An iterative method can thus be a single launch that keeps its scalars in variables. On a GPU
/// every thread runs the sequential part, with the same values, and the threads meet at the end of
/// each collective. On a CPU one thread runs it, and each collective is a parallel loop.
///
/// Safe code cannot tell the threads apart, and touches a [`SharedSlice`] only through collectives.
/// So all threads take the same path, and none races with another.
pub struct DeviceTeam {
    grid: Grid,
    /// A counter of arrivals, then two banks of the blocks' totals.
    scratch: SharedSlice<'static, u64>,
    /// How many times the blocks have met.
    meetings: u64,
}

impl DeviceTeam {
    /// The most blocks in a team.
    pub(crate) const MAX_BLOCKS: usize = 5 * WARP_SIZE;
    const BANK: usize = Self::MAX_BLOCKS * MAX_WORDS;
    /// The length of `scratch`, which must start out zero.
    pub(crate) const SCRATCH: usize = TOTALS + 2 * Self::BANK;

    pub(crate) fn native(scratch: SharedSlice<'static, u64>) -> Self {
        Self { grid: Grid::UNUSED, scratch, meetings: 0 }
    }

    pub(crate) fn lowered(scratch: Value) -> Value {
        let meetings = Expr::constant(0_u64).into();
        Value::Record(vec![("grid", Value::UNIT), ("scratch", scratch), ("meetings", meetings)])
    }
}

#[device]
impl DeviceTeam {
    /// Replaces each of the first `len` rows of `outputs` by `step(that row, the row of inputs)`.
    pub fn update<O: ColumnsMut, I: Columns>(
        &mut self,
        len: usize,
        outputs: O,
        inputs: I,
        step: impl Fn(O::Row, I::Row) -> O::Row + Copy + Sync,
    ) {
        self.update_reduce(len, outputs, inputs, (), move |old, row| (step(old, row), ()));
    }

    /// As [`update`](Self::update), and combines a second value from each step.
    pub fn update_reduce<O: ColumnsMut, I: Columns, V: Words>(
        &mut self,
        len: usize,
        outputs: O,
        inputs: I,
        reducer: impl Reducer<V>,
        step: impl Fn(O::Row, I::Row) -> (O::Row, V) + Copy + Sync,
    ) -> V {
        assert!(outputs.covers(len) && inputs.covers(len), "a collective's slice is too short");
        // SAFETY: each row below `len` is visited by one thread, and the threads meet afterwards.
        unsafe {
            let compute = move |outputs: O, index| step(outputs.load(index), inputs.load(index));
            let commit = |outputs: O, index, (row, value)| {
                outputs.store(index, row);
                value
            };
            // With one copy of `outputs`, the vectoriser sees that a row goes back where it was.
            let single = move |index| commit(outputs, index, compute(outputs, index));
            if !has_lanes() {
                return native_reduce(len, reducer, single);
            }

            // Two rows at a time, loaded before either is stored, keep the memory bus full.
            let half = len.div_ceil(2 * WARP_SIZE) * WARP_SIZE;
            let mut total = reducer.identity();
            for index in self.grid.stride(half.min(len)) {
                if index + half < len {
                    let (first, second) = (compute(outputs, index), compute(outputs, index + half));
                    total = reducer.combine(total, commit(outputs, index, first));
                    total = reducer.combine(total, commit(outputs, index + half, second));
                } else {
                    total = reducer.combine(total, single(index));
                }
            }
            self.meet(reducer, total)
        }
    }

    /// The lane level under the team, for building a collective.
    ///
    /// # Safety
    ///
    /// The code runs in lanes, and no value that differs between threads outlives the collective.
    pub unsafe fn grid(&self) -> Grid {
        self.grid
    }

    /// Ends a collective: waits for all threads, orders their accesses to memory, and gives each
    /// their values, combined.
    ///
    /// # Safety
    ///
    /// The code runs in lanes, and every thread gets here.
    pub unsafe fn meet<V: Words>(&mut self, reducer: impl Reducer<V>, value: V) -> V {
        let grid = self.grid;
        let result = grid.shared::<u64, MAX_WORDS>();
        self.meetings += 1;
        // SAFETY: `result` is written between the two barriers, and read after the second.
        unsafe {
            let mut total = block_reduce(grid, reducer, value);
            if grid.warp() == 0 {
                if grid.blocks() > 1 {
                    total = self.exchange(reducer, total);
                }
                if grid.lane() == 0 {
                    grid.put(result, 0, total);
                }
            }
            grid.barrier();
            grid.take(result, 0, total)
        }
    }

    /// Trades this block's total, which lane 0 has, for that of all blocks.
    ///
    /// # Safety
    ///
    /// The first warp of every block gets here, just after a barrier.
    unsafe fn exchange<V: Words>(&self, reducer: impl Reducer<V>, own: V) -> V {
        let (grid, scratch) = (self.grid, self.scratch);
        // A block may be a meeting ahead of another, but not two, so two banks are enough.
        let bank = TOTALS + (self.meetings % 2) as usize * Self::BANK;
        // SAFETY: the release covers this block's writes, which the barrier ordered before it, and
        // every lane acquires for itself. The launch keeps all blocks resident, so the wait ends.
        unsafe {
            if grid.lane() == 0 {
                grid.put(scratch, bank + grid.block() * V::COUNT, own);
                grid.add_release(scratch, 0, 1);
            }
            while grid.load_acquire(scratch, 0) < self.meetings * grid.blocks() as u64 {}

            // A fixed count and no branch, so that the loads overlap.
            let mut total = reducer.identity();
            for round in 0..const { Self::MAX_BLOCKS / WARP_SIZE } {
                let block = round * WARP_SIZE + grid.lane();
                let other = grid.take(scratch, bank + block * V::COUNT, own);
                let other = if block < grid.blocks() { other } else { reducer.identity() };
                total = reducer.combine(total, other);
            }
            warp_reduce(grid, WARP_SIZE, reducer, total)
        }
    }
}

#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
fn native_reduce<V: Words>(
    len: usize,
    reducer: impl Reducer<V>,
    item: impl Fn(usize) -> V + Copy + Sync,
) -> V {
    cpu::team_reduce(
        len,
        reducer,
        #[inline(always)]
        move |range| Accumulator::<_, _>::reduce(reducer, range, item),
    )
}
