//! The team that is a whole device.

use gridstride_lang::cell::Order;
use gridstride_lang::ir::{Expr, Op};
use gridstride_lang::lower::{Builder, Value};
use gridstride_lang::reducer::Reducer;
use gridstride_lang::{Element, ScalarType, SharedSlice};
use gridstride_macros::device;

use super::grid::lanes_only;
use super::{Columns, ColumnsMut, Grid, WARP_SIZE, has_lanes, warp_reduce};
use crate::cpu::{self, Accumulator};

/// The most scalars that one collective combines.
const MAX_WORDS: usize = 4;
/// Where the blocks' totals start in the scratch memory. The counter has a cache line to itself.
const TOTALS: usize = 16;

/// All threads of a device, which run a kernel as one sequential program with parallel steps.
///
/// An iterative method can thus be a single launch that keeps its scalars in variables. On a GPU
/// every thread runs the sequential part, with the same values, and the threads meet at the end of
/// each collective. On a CPU one thread runs it, and each collective is a parallel loop.
///
/// Safe code cannot tell the threads apart, and touches a [`SharedSlice`] only through collectives.
/// So all threads take the same path, and none races with another. Its reducers must commute.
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

    pub(crate) fn native() -> Self {
        Self { grid: Grid::UNUSED, scratch: SharedSlice::new(&mut []), meetings: 0 }
    }

    pub(crate) fn lowered(scratch: Value) -> Value {
        let meetings = Expr::constant(0_u64).into();
        Value::Record(vec![("grid", Grid::LOWERED), ("scratch", scratch), ("meetings", meetings)])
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
    pub fn update_reduce<O: ColumnsMut, I: Columns, V: Element>(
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

            // Two rows at a time, or four small ones, loaded before any is stored, keep the memory
            // bus full.
            let parts =
                const { if size_of::<O::Row>() + size_of::<I::Row>() <= 12 { 4 } else { 2 } };
            let part = len.div_ceil(parts * WARP_SIZE) * WARP_SIZE;
            let both = |index| (compute(outputs, index), compute(outputs, index + part));
            let commit_both = |total, index, (first, second)| {
                let total = reducer.combine(total, commit(outputs, index, first));
                reducer.combine(total, commit(outputs, index + part, second))
            };
            let mut total = reducer.identity();
            for mut index in self.grid.stride(part.min(len)) {
                if index + (parts - 1) * part >= len {
                    while index < len {
                        total = reducer.combine(total, single(index));
                        index += part;
                    }
                } else if parts == 2 {
                    total = commit_both(total, index, both(index));
                } else {
                    let (near, far) = (both(index), both(index + 2 * part));
                    total = commit_both(commit_both(total, index, near), index + 2 * part, far);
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
    pub unsafe fn meet<V: Element>(&mut self, reducer: impl Reducer<V>, value: V) -> V {
        const { assert!(V::ELEMENT.count() <= MAX_WORDS) };
        let grid = self.grid;
        self.meetings += 1;
        // SAFETY: each half of the collective has a barrier.
        unsafe {
            let mut total = grid.block_total(reducer, value);
            if grid.warp() == 0 && grid.blocks() > 1 {
                total = self.exchange(reducer, total);
            }
            grid.hand_out(total, 0)
        }
    }

    /// Trades this block's total, which lane 0 has, for that of all blocks.
    ///
    /// # Safety
    ///
    /// The first warp of every block gets here, just after a barrier.
    unsafe fn exchange<V: Element>(&self, reducer: impl Reducer<V>, own: V) -> V {
        let (grid, scratch) = (self.grid, self.scratch);
        // A block may be a meeting ahead of another, but not two, so two banks are enough.
        let bank = TOTALS + (self.meetings % 2) as usize * Self::BANK;
        // SAFETY: the release covers this block's writes, which the barrier ordered before it, and
        // every lane acquires for itself. The launch keeps all blocks resident, so the wait ends.
        unsafe {
            let (arrivals, words) =
                (scratch.atomics().as_slice().get_unchecked(0), const { V::ELEMENT.count() });
            if grid.lane() == 0 {
                put(scratch, bank + grid.block() * words, own);
                arrivals.fetch_add(1, Order::RELEASE);
            }
            while arrivals.load(Order::ACQUIRE) < self.meetings * grid.blocks() as u64 {}

            // A fixed count and no branch, so that the loads overlap.
            let mut total = reducer.identity();
            for round in 0..const { Self::MAX_BLOCKS / WARP_SIZE } {
                let block = round * WARP_SIZE + grid.lane();
                let other = take(scratch, bank + block * words);
                let other = if block < grid.blocks() { other } else { reducer.identity() };
                total = reducer.combine(total, other);
            }
            warp_reduce(grid, WARP_SIZE, reducer, total)
        }
    }
}

#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
fn native_reduce<V: Element>(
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

/// The word at `offset` from where the arguments of `put` or `take` point.
fn word(builder: &Builder, args: &[Value], offset: usize) -> Value {
    builder.element(&args[0].slice(), Expr::op(Op::Add, [args[1].scalar(), Expr::constant(offset)]))
}

/// Writes the scalars of `value` to the words from `first` on.
///
/// # Safety
///
/// As for [`SharedSlice::set`], for each of those words.
#[device]
#[lower(|builder, args| {
    for (offset, scalar) in builder.flatten(V::ELEMENT, &args[2]).into_iter().enumerate() {
        let bits = scalar.clone().bitcast(scalar.ty().scalar().bits());
        builder.write(&word(builder, args, offset), &bits.cast(ScalarType::U64).into())?;
    }
    Ok(Value::UNIT)
})]
unsafe fn put<V: Element>(_words: SharedSlice<u64>, _first: usize, _value: V) {
    lanes_only()
}

/// Reads what [`put()`] wrote.
///
/// # Safety
///
/// As for [`SharedSlice::get`], for each of those words.
#[device]
#[lower(|builder, args| {
    let mut scalars = V::ELEMENT.scalars().into_iter().enumerate().map(|(offset, (_, ty))| {
        let bits = builder.read(&word(builder, args, offset)).scalar();
        if ty.is_float() { bits.cast(ty.bits()).bitcast(ty) } else { bits.cast(ty) }
    });
    Ok(Value::assemble(V::ELEMENT, &mut scalars))
})]
unsafe fn take<V: Element>(_words: SharedSlice<u64>, _first: usize) -> V {
    lanes_only()
}
