//! The collectives of a block.
//!
//! Each writes its shared memory before one barrier and between that and a second, and reads it
//! after the barrier that follows the write. So a loop can come round to it at once.

use gridstride_lang::ir::{Position, Space};
use gridstride_lang::lower::Value;
use gridstride_lang::reducer::{Prefix, Reducer, Segmented, check_size};
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::device;

use super::grid::lanes_only;
use super::lanes::{STEPS, within_segment};
use super::{Grid, WARP_SIZE};

/// All threads of the block must come to each of these, and `sim` reports it if they do not.
/// Operands are combined in the order of the threads. None of them stands in for a barrier.
#[device]
#[track_caller]
impl Grid {
    /// The threads' values, combined. Each thread gets the same bits.
    pub fn block_reduce<V: Element>(self, reducer: impl Reducer<V>, value: V) -> V {
        if self.warps() == 1 {
            return self.lanes(WARP_SIZE).reduce(reducer, value);
        }
        // SAFETY: each of the two has a barrier.
        unsafe { self.hand_out(self.block_total(reducer, value), 0) }
    }

    /// The values of the threads before this one, combined, without and with its own; and the
    /// block's total.
    pub fn block_scan<V: Element>(self, reducer: impl Reducer<V>, value: V) -> (Prefix<V>, V) {
        let warp = self.lanes(WARP_SIZE);
        let inclusive = warp.inclusive_scan(reducer, value);
        let (start, total) = self.scan_warps(reducer, warp.shuffle(inclusive, WARP_SIZE - 1));
        (warp.prefix(start, reducer.combine(start, inclusive)), total)
    }

    /// As [`block_scan`](Self::block_scan), but it starts anew at each thread that `is_head`.
    pub fn block_segmented_scan<V: Element>(
        self,
        reducer: impl Reducer<V>,
        value: V,
        is_head: bool,
    ) -> Prefix<V> {
        within_segment(reducer, self.block_scan(Segmented(reducer), (value, is_head)).0, is_head)
    }

    /// The `value` of the thread with this number. If the threads name different ones, that of
    /// thread 0 counts.
    pub fn block_broadcast<V: Element>(self, value: V, thread: usize) -> V {
        assert!(thread < self.threads(), "the block has no such thread");
        // SAFETY: each of the two has a barrier.
        unsafe { self.hand_out(value, self.hand_out(thread, 0)) }
    }

    /// The second half of a collective: gives all threads the `value` of one.
    ///
    /// # Safety
    ///
    /// Every thread gets here with the same `thread`, and passes another barrier before it gets here again.
    pub(super) unsafe fn hand_out<V: Element>(self, value: V, thread: usize) -> V {
        let cell = self.shared::<V, 1>();
        // SAFETY: one thread writes before the barrier, and all read after it.
        unsafe {
            if self.thread() == thread {
                cell.set(0, value);
            }
            self.barrier();
            cell.get(0)
        }
    }

    /// The first half of a reduction, after which thread 0 has the total.
    ///
    /// # Safety
    ///
    /// As for [`hand_out`](Self::hand_out).
    pub(crate) unsafe fn block_total<V: Element, R: Reducer<V>>(self, reducer: R, value: V) -> V {
        let (warp, totals) = (self.lanes(WARP_SIZE), self.per_warp::<V>());
        let mut total = warp.reduce_to_first(reducer, value);
        // SAFETY: each warp writes its own element before the barrier, and they are read after it.
        unsafe {
            if self.lane() == 0 {
                totals.set(self.warp(), total);
            }
            self.barrier();
            if self.warp() == 0 {
                total = if self.lane() < self.warps() {
                    totals.get(self.lane())
                } else {
                    reducer.identity()
                };
                // The first lane's result needs no more steps than span the warps.
                #[unroll]
                for step in 0..STEPS {
                    if 1 << step < self.warps() {
                        let next = warp.shuffle_down(total, 1 << step);
                        if R::COMMUTES || self.lane() + (1 << step) < self.warps() {
                            total = reducer.combine(total, next);
                        }
                    }
                }
            }
        }
        total
    }

    /// Given each warp's total in its lanes: those of the warps before this one, and of all.
    pub(super) fn scan_warps<V: Element>(self, reducer: impl Reducer<V>, own: V) -> (V, V) {
        if self.warps() == 1 {
            return (reducer.identity(), own);
        }
        let (totals, sums) = (self.per_warp::<V>(), self.per_warp::<V>());
        // SAFETY: each element has one writer, and a barrier before its readers.
        unsafe {
            if self.lane() == 0 {
                totals.set(self.warp(), own);
            }
            self.barrier();
            if self.thread() < self.warps() {
                let lanes = self.lanes(WARP_SIZE).first(self.warps());
                sums.set(self.thread(), lanes.inclusive_scan(reducer, totals.get(self.thread())));
            }
            self.barrier();
            let start =
                if self.warp() == 0 { reducer.identity() } else { sums.get(self.warp() - 1) };
            (start, sums.get(self.warps() - 1))
        }
    }

    /// Shared memory with an element for each warp.
    #[lower(|builder, _| {
        const { check_size::<V>() };
        let threads = builder.position(Position::Threads).as_const();
        let warps = threads.map_or(WARP_SIZE, |threads| threads as usize / WARP_SIZE);
        Ok(Value::Slice(builder.array(V::ELEMENT, warps, Space::Block)))
    })]
    fn per_warp<V: Element>(self) -> SharedSlice<'static, V> {
        lanes_only()
    }
}
