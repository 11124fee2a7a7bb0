//! The collectives of a warp.

use gridstride_lang::reducer::{Max, Prefix, Reducer, Segmented};
use gridstride_lang::{Element, Num, Scalar};
use gridstride_macros::device;

use super::{Grid, WARP_SIZE};

/// How many doublings span a warp.
pub(super) const STEPS: usize = WARP_SIZE.ilog2() as usize;

/// Neighbouring lanes of a warp, which work together. [`Grid::lanes`] makes them.
///
/// All of them must come to each call, and `sim` reports it if they do not. Different groups of one
/// warp may take different paths. Operands are combined in the order of their ranks.
#[derive(Clone, Copy)]
pub struct Lanes {
    grid: Grid,
    width: usize,
    len: usize,
}

#[device]
#[track_caller]
impl Grid {
    /// This thread's group, when its warp is cut into groups of `width`: a power of two up to 32.
    pub fn lanes(self, width: usize) -> Lanes {
        let is_valid = (width - 1 < WARP_SIZE) & (width & (width - 1) == 0);
        assert!(is_valid, "the width is not a power of two up to 32");
        Lanes { grid: self, width, len: width }
    }
}

#[device]
#[track_caller]
#[allow(clippy::len_without_is_empty)]
impl Lanes {
    /// The first `count` of the group: a partial warp. The others make no calls on it.
    pub fn first(self, count: usize) -> Self {
        Self { len: count.min(self.len), ..self }
    }

    /// This lane's number in the group.
    pub fn rank(self) -> usize {
        self.grid.lane() & (self.width - 1)
    }

    /// The number of lanes.
    pub fn len(self) -> usize {
        self.len
    }

    /// The lanes, as bits of their warp.
    pub fn mask(self) -> u32 {
        (((1_u64 << self.len) - 1) as u32) << self.start()
    }

    fn start(self) -> usize {
        if self.width == WARP_SIZE { 0 } else { self.grid.lane() - self.rank() }
    }

    /// The mask, for a lane that is in it.
    fn own_mask(self) -> u32 {
        assert!(self.len == self.width || self.rank() < self.len, "this lane is not in the group");
        self.mask()
    }

    /// `operand` if it leads to a lane of the group, else the one that leads to this lane.
    fn towards(self, operand: usize, rank: usize) -> usize {
        if operand < self.width && (self.len == self.width || rank < self.len) {
            operand
        } else {
            0
        }
    }

    /// The `value` of the lane with this rank, or this lane's own if there is none.
    pub fn shuffle<V: Element>(self, value: V, rank: usize) -> V {
        let rank = if rank < self.len { rank } else { self.rank() };
        // SAFETY: the mask has this lane and the one that is read.
        unsafe { self.grid.shuffle(self.own_mask(), value, rank, self.width) }
    }

    /// The `value` of the lane `delta` below, or this lane's own if there is none.
    pub fn shuffle_up<V: Element>(self, value: V, delta: usize) -> V {
        // SAFETY: as above.
        unsafe { self.grid.shuffle_up(self.own_mask(), value, self.towards(delta, 0), self.width) }
    }

    /// The `value` of the lane `delta` above, or this lane's own if there is none.
    pub fn shuffle_down<V: Element>(self, value: V, delta: usize) -> V {
        let delta = self.towards(delta, self.rank() + delta);
        // SAFETY: as above.
        unsafe { self.grid.shuffle_down(self.own_mask(), value, delta, self.width) }
    }

    /// The `value` of the lane whose rank differs in `bits`, or this lane's own if there is none.
    pub fn shuffle_xor<V: Element>(self, value: V, bits: usize) -> V {
        let bits = self.towards(bits, self.rank() ^ bits);
        // SAFETY: as above.
        unsafe { self.grid.shuffle_xor(self.own_mask(), value, bits, self.width) }
    }

    /// The ranks for which `holds` is true, as bits.
    pub fn ballot(self, holds: bool) -> u32 {
        // SAFETY: the mask has this lane.
        let lanes = unsafe { self.grid.ballot(self.own_mask(), holds) };
        // A GPU also counts the votes of other groups that run this at the same time.
        (lanes & self.mask()) >> self.start()
    }

    /// Whether `holds` is true for a lane.
    pub fn any(self, holds: bool) -> bool {
        self.ballot(holds) != 0
    }

    /// Whether `holds` is true for every lane.
    pub fn all(self, holds: bool) -> bool {
        self.ballot(!holds) == 0
    }

    /// The ranks whose `value` has the same bits as this lane's.
    pub fn match_any<T: Scalar>(self, value: T) -> u32 {
        // SAFETY: the mask has this lane.
        let lanes = unsafe { self.grid.match_any(self.own_mask(), value) };
        (lanes & self.mask()) >> self.start()
    }

    /// Waits for the lanes, and orders their accesses to memory.
    pub fn sync(self) {
        // SAFETY: the mask has this lane.
        unsafe { self.grid.sync_warp(self.own_mask()) }
    }

    /// One step of a scan: combines the `value` of the lane `delta` below, if any, with this one's.
    pub fn scan_step<V: Element>(self, reducer: impl Reducer<V>, value: V, delta: usize) -> V {
        let other = self.shuffle_up(value, delta);
        if self.rank() >= delta { reducer.combine(other, value) } else { value }
    }

    /// A [step](Self::scan_step) with `+`, which rounds a half type to that type.
    pub fn shfl_add<T: Num>(self, value: T, delta: usize) -> T {
        let other = self.shuffle_up(value, delta);
        if self.rank() >= delta { other + value } else { value }
    }

    /// A [step](Self::scan_step) with [`Max`].
    pub fn shfl_max<T: Num>(self, value: T, delta: usize) -> T {
        self.scan_step(Max, value, delta)
    }

    /// The lanes' values, combined. Each lane gets the same bits.
    pub fn reduce<V: Element>(self, reducer: impl Reducer<V>, value: V) -> V {
        self.shuffle(self.reduce_to_first(reducer, value), 0)
    }

    /// As [`reduce`](Self::reduce) with one shuffle less, but only the first lane has the total.
    pub fn reduce_to_first<V: Element, R: Reducer<V>>(self, reducer: R, mut value: V) -> V {
        #[unroll]
        for step in 0..STEPS {
            let delta = 1 << step;
            if delta < self.len {
                let other = self.shuffle_down(value, delta);
                // An operator that cares for order sees only neighbouring runs.
                if (R::COMMUTES && self.len == self.width) || self.rank() + delta < self.len {
                    value = reducer.combine(value, other);
                }
            }
        }
        value
    }

    /// The values of the lanes up to and with this one, combined.
    pub fn inclusive_scan<V: Element>(self, reducer: impl Reducer<V>, mut value: V) -> V {
        #[unroll]
        for step in 0..STEPS {
            if 1 << step < self.len {
                value = self.scan_step(reducer, value, 1 << step);
            }
        }
        value
    }

    /// The values of the lanes before this one, combined, without and with its own.
    pub fn scan<V: Element>(self, reducer: impl Reducer<V>, value: V) -> Prefix<V> {
        self.prefix(reducer.identity(), self.inclusive_scan(reducer, value))
    }

    /// As [`scan`](Self::scan), but it starts anew at each lane that `is_head`.
    pub fn segmented_scan<V: Element>(
        self,
        reducer: impl Reducer<V>,
        value: V,
        is_head: bool,
    ) -> Prefix<V> {
        within_segment(reducer, self.scan(Segmented(reducer), (value, is_head)), is_head)
    }

    /// Completes the result of an inclusive scan that began at `start`.
    pub(super) fn prefix<V: Element>(self, start: V, inclusive: V) -> Prefix<V> {
        let before = self.shuffle_up(inclusive, 1);
        Prefix { exclusive: if self.rank() == 0 { start } else { before }, inclusive }
    }
}

/// The result of a [`Segmented`] scan, without its flags.
#[device]
pub(super) fn within_segment<V: Element>(
    reducer: impl Reducer<V>,
    prefix: Prefix<(V, bool)>,
    is_head: bool,
) -> Prefix<V> {
    let exclusive = if is_head { reducer.identity() } else { prefix.exclusive.0 };
    Prefix { exclusive, inclusive: prefix.inclusive.0 }
}

/// Combines `value` over each group of `width` lanes. The first of them has the total. Unlike
/// [`Lanes`], it uses the whole warp's mask, which is faster if `width` is not a constant.
///
/// # Safety
///
/// Every lane of the warp gets here with the same `width`, a power of two up to the warp's size.
#[device]
pub unsafe fn warp_reduce<V: Element, R: Reducer<V>>(
    grid: Grid,
    width: usize,
    reducer: R,
    mut value: V,
) -> V {
    const { assert!(R::COMMUTES) };
    #[unroll]
    for step in 0..STEPS {
        // In 64 bits, the comparison slows a sparse product by a tenth.
        if 1 << step < width as u32 {
            // SAFETY: `width` is the same in all lanes, so all take this branch.
            let other = unsafe { grid.shuffle_xor(u32::MAX, value, 1 << step, WARP_SIZE) };
            value = reducer.combine(value, other);
        }
    }
    value
}
