//! Teams: nested parallelism that is the same on every device.

use std::ops::Range;

use gridstride_lang::cell::{Atomics, Volatiles};
use gridstride_lang::lower::Value;
use gridstride_lang::reducer::{Prefix, Reducer, Scan};
use gridstride_lang::steps::Counter;
use gridstride_lang::{Element, Scalar, element};
use gridstride_macros::device;

use super::{Grid, TeamSlice, fold_short, has_lanes};
use crate::cpu::{Accumulator, STRETCH};

/// Threads that run a kernel as one sequential program, in which each *collective* is a parallel
/// step. On a GPU they are a block. On a CPU one thread runs the program, and a collective is a
/// loop with vector instructions.
///
/// Outside the collectives the kernel cannot tell its threads apart: an atomic update or a
/// `println!` there happens once. Each collective sees all that came before it, and ends with a
/// barrier. So a team has no race, and no barrier that only some threads reach.
pub struct Team {
    grid: Grid,
    index: usize,
    count: usize,
}

impl Team {
    #[inline(always)]
    pub(crate) fn native(index: usize, count: usize) -> Self {
        Self { grid: Grid::UNUSED, index, count }
    }

    pub(crate) fn lowered(index: Value, count: Value) -> Value {
        Value::Record(vec![("grid", Grid::LOWERED), ("index", index), ("count", count)])
    }
}

#[device]
#[track_caller]
impl Team {
    /// This team's number.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The number of teams.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Waits for all threads. Every collective does, so code from Kokkos can drop its barriers.
    pub fn barrier(&mut self) {
        if has_lanes() {
            // SAFETY: all threads of a team take the same path.
            unsafe { self.grid.barrier() };
        }
    }

    /// Has one thread compute a value, and gives it to all.
    #[lower(|builder, args| builder.once(V::ELEMENT, |builder| builder.apply(&args[1], &[])))]
    pub fn broadcast<V: Element>(&mut self, value: impl Fn() -> V) -> V {
        value()
    }

    /// Calls `body` for each index.
    pub fn for_each(&mut self, range: Range<usize>, body: impl Fn(usize)) {
        let (Range { start, end }, grid) = (range, self.grid);
        if has_lanes() {
            let steps = grid.block_members().stride(end.saturating_sub(start));
            in_parallel(move || {
                for offset in steps {
                    body(start + offset);
                }
            });
        } else {
            for index in start..end {
                body(index);
            }
        }
        self.barrier();
    }

    /// Combines `item(index)` for each index. Half types are widened first.
    pub fn reduce<T: Element>(
        &mut self,
        range: Range<usize>,
        reducer: impl Reducer<T::Widened>,
        item: impl Fn(usize) -> T,
    ) -> T::Widened {
        let (Range { start, end }, grid) = (range, self.grid);
        if !has_lanes() {
            return reduce_natively(start..end, reducer, move |index| element::widen(item(index)));
        }
        let total = in_parallel(move || {
            let item = move |offset| element::widen(item(start + offset));
            grid.block_reduce(
                reducer,
                fold_short(grid.block_members(), end.saturating_sub(start), reducer, item),
            )
        });
        // A larger block has just passed one.
        if grid.warps() == 1 {
            self.barrier();
        }
        total
    }

    /// Calls `visit` with each index and the items up to it, combined. Returns the total.
    pub fn scan<T: Element>(
        &mut self,
        range: Range<usize>,
        reducer: impl Reducer<T::Widened>,
        item: impl Fn(usize) -> T,
        visit: impl Fn(usize, Prefix<T::Widened>),
    ) -> T::Widened {
        let (Range { start, end }, grid) = (range, self.grid);
        let total = in_parallel(move || {
            let (mut total, len) = (reducer.identity(), end.saturating_sub(start));
            if !has_lanes() {
                for first in (Counter { start: 0, end: len, step: STRETCH }) {
                    let (before, mut sum) = (total, reducer.identity());
                    for index in start + first..start + len.min(first + STRETCH) {
                        sum = reducer.combine(sum, element::widen(item(index)));
                        let inclusive = reducer.combine(before, sum);
                        visit(index, Prefix { exclusive: total, inclusive });
                        total = inclusive;
                    }
                }
                return total;
            }
            for first in (Counter { start: 0, end: len, step: grid.threads() }) {
                let (index, is_item) = (start + first + grid.thread(), first + grid.thread() < len);
                let value = if is_item { element::widen(item(index)) } else { reducer.identity() };
                let (Prefix { exclusive, inclusive }, sum) = grid.block_scan(reducer, value);
                if is_item {
                    let exclusive = reducer.combine(total, exclusive);
                    visit(
                        index,
                        Prefix { exclusive, inclusive: reducer.combine(total, inclusive) },
                    );
                }
                total = reducer.combine(total, sum);
            }
            total
        });
        self.barrier();
        total
    }

    /// Sets each element to `item(its index)`.
    pub fn map<T: Element, S>(&mut self, out: &mut TeamSlice<'_, T, S>, item: impl Fn(usize) -> T) {
        let out = out.share();
        self.barrier();
        // SAFETY: each element has one thread, between two barriers, and `item` cannot borrow `out`.
        self.for_each(0..out.len(), move |index| unsafe { out.set(index, item(index)) });
    }

    /// Calls `body` with each index and its element.
    pub fn update<T: Element, S>(
        &mut self,
        out: &mut TeamSlice<'_, T, S>,
        body: impl Fn(usize, &mut T),
    ) {
        let out = out.share();
        self.barrier();
        // SAFETY: as above.
        self.for_each(0..out.len(), move |index| body(index, unsafe { out.at(index) }));
    }

    /// Replaces the elements by their scan, and returns the total.
    pub fn scan_in_place<T: Element, S, R: Reducer<T::Widened>>(
        &mut self,
        out: &mut TeamSlice<'_, T, S>,
        scan: Scan<R>,
    ) -> T::Widened {
        let out = out.share();
        self.barrier();
        // SAFETY: as above, and one thread reads an element and then writes it.
        unsafe {
            let index = move |turn| scan.index(turn, out.len());
            let store = move |turn, prefix: Prefix<T::Widened>| {
                let result = if scan.is_inclusive.0 { prefix.inclusive } else { prefix.exclusive };
                out.set(index(turn), element::narrow(result));
            };
            self.scan(0..out.len(), scan.reducer, move |turn| out.get(index(turn)), store)
        }
    }

    /// Sets one element.
    pub fn set<T: Element, S>(&mut self, out: &mut TeamSlice<'_, T, S>, index: usize, value: T) {
        assert!(index < out.len(), "the index is outside the team's slice");
        let out = out.share();
        // SAFETY: the index was just checked, and one thread writes between two barriers.
        self.broadcast(move || unsafe { out.set(index, value) });
    }

    /// The elements as atomic cells, which any step of a collective may write.
    pub fn atomics<'s, T: Scalar, S>(
        &mut self,
        cells: &'s mut TeamSlice<'_, T, S>,
    ) -> Atomics<'s, T> {
        self.barrier();
        cells.share().atomics()
    }

    /// The elements as volatile cells, which any step of a collective may write.
    pub fn volatiles<'s, T: Scalar, S>(
        &mut self,
        cells: &'s mut TeamSlice<'_, T, S>,
    ) -> Volatiles<'s, T> {
        self.barrier();
        cells.share().volatiles()
    }
}

/// Runs `step` with each thread acting for itself.
#[device]
#[lower(|builder, args| builder.sequentially(false, |builder| builder.apply(&args[0], &[])))]
fn in_parallel<R>(step: impl FnOnce() -> R) -> R {
    step()
}

#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
fn reduce_natively<V: Element>(
    range: Range<usize>,
    reducer: impl Reducer<V>,
    item: impl Fn(usize) -> V,
) -> V {
    Accumulator::<_, _>::reduce(reducer, range, item)
}
