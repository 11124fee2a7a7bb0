//! Reduces on one thread.

use std::hint::assert_unchecked;
use std::mem::MaybeUninit;
use std::ops::Range;

use gridstride_lang::Element;
use gridstride_lang::reducer::Reducer;

/// How many values one running total takes before it joins a larger one. A sum that took them all
/// would drift, and then stall.
pub const STRETCH: usize = 1024;

/// Combines values in `N` independent lanes, which vectorises and keeps rounding errors small.
pub struct Accumulator<V, R, const N: usize = 64> {
    /// Transposed: the first word of every lane, then the second, and so on. So each field of a
    /// struct fills vectors of its own.
    lanes: MaybeUninit<[V; N]>,
    reducer: R,
}

impl<V: Element, R: Reducer<V>, const N: usize> Accumulator<V, R, N> {
    /// With one lane, the order matters, or a value has nothing to vectorise or is a vector already.
    const LANES: usize = if R::COMMUTES && matches!(size_of::<V>(), 1..=32) { N } else { 1 };
    const WORD: usize = align_of::<V>();

    /// Starts with nothing.
    #[inline(always)]
    pub fn new(reducer: R) -> Self {
        const { assert!(N.is_power_of_two()) };
        let mut accumulator = Self { lanes: MaybeUninit::uninit(), reducer };
        for lane in 0..Self::LANES {
            accumulator.set(lane, reducer.identity());
        }
        accumulator
    }

    /// Combines `item(index)` for each index in `range`.
    #[inline(always)]
    pub fn reduce(reducer: R, range: Range<usize>, item: impl Fn(usize) -> V) -> V {
        if const { Self::LANES == 1 && N > 1 } {
            // Room for lanes that are not used could overflow the stack of an unoptimised build.
            return Accumulator::<V, R, 1>::reduce(reducer, range, item);
        }
        let (mut total, stretch) = (reducer.identity(), STRETCH * Self::LANES);
        for start in range.clone().step_by(stretch) {
            let mut accumulator = Self::new(reducer);
            // A reference to the closure would be called through a shim that is not inlined.
            #[allow(clippy::redundant_closure)]
            accumulator.add(
                start..range.end.min(start.saturating_add(stretch)),
                #[inline(always)]
                |index| item(index),
            );
            total = reducer.combine(total, accumulator.total());
        }
        total
    }

    /// Takes in `item(index)` for each index in `range`.
    #[inline(always)]
    pub fn add(&mut self, range: Range<usize>, item: impl Fn(usize) -> V) {
        if const { Self::LANES == 1 } {
            return self.add_in_order(range, item);
        }
        // The last goes first. Once it has passed its bounds checks, the compiler sees that the
        // others will, and they no longer keep the loop from being vectorised.
        if let Some(last) = range.clone().next_back() {
            let value = item(last);
            self.add_in_order(range.start..last, item);
            self.combine((last - range.start) % N, value);
        }
    }

    /// As [`add`](Self::add), for items that check no bounds.
    #[inline(always)]
    pub fn add_in_order(
        &mut self,
        Range { mut start, end }: Range<usize>,
        item: impl Fn(usize) -> V,
    ) {
        if const { Self::LANES == 1 } {
            let mut total = self.get(0);
            for index in start..end {
                total = self.reducer.combine(total, item(index));
            }
            return self.set(0, total);
        }
        // With a constant count, the lanes stay in registers.
        while end.saturating_sub(start) >= N {
            self.add_round(start, N, end, &item);
            start += N;
        }
        self.add_round(start, end.saturating_sub(start), end, &item);
    }

    #[inline(always)]
    fn add_round(&mut self, first: usize, count: usize, end: usize, item: &impl Fn(usize) -> V) {
        for lane in 0..count {
            // SAFETY: both callers keep the round within the range.
            unsafe { assert_unchecked(first + lane < end) };
            self.combine(lane, (*item)(first + lane));
        }
    }

    /// All values, combined.
    #[inline(always)]
    pub fn total(mut self) -> V {
        let mut width = Self::LANES;
        while width > 1 {
            width /= 2;
            for lane in 0..width {
                self.combine(lane, self.get(lane + width));
            }
        }
        self.get(0)
    }

    #[inline(always)]
    fn combine(&mut self, lane: usize, value: V) {
        self.set(lane, self.reducer.combine(self.get(lane), value));
    }

    #[inline(always)]
    fn get(&self, lane: usize) -> V {
        let (mut value, lanes) = (MaybeUninit::<V>::uninit(), self.lanes.as_ptr().cast::<u8>());
        // SAFETY: callers stay below `LANES`, and `new` has set each of those lanes.
        unsafe {
            for word in 0..size_of::<V>() / Self::WORD {
                let to = value.as_mut_ptr().cast::<u8>().add(word * Self::WORD);
                to.copy_from_nonoverlapping(
                    lanes.add((word * Self::LANES + lane) * Self::WORD),
                    Self::WORD,
                );
            }
            value.assume_init()
        }
    }

    #[inline(always)]
    fn set(&mut self, lane: usize, value: V) {
        let lanes = self.lanes.as_mut_ptr().cast::<u8>();
        for word in 0..size_of::<V>() / Self::WORD {
            // SAFETY: callers stay below `LANES`.
            unsafe {
                let from = (&raw const value).cast::<u8>().add(word * Self::WORD);
                from.copy_to_nonoverlapping(
                    lanes.add((word * Self::LANES + lane) * Self::WORD),
                    Self::WORD,
                );
            }
        }
    }
}
