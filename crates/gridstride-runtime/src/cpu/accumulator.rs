//! Reduces on one thread.

use std::ops::Range;

use gridstride_lang::Element;
use gridstride_lang::reducer::Reducer;

/// Combines values in `N` independent lanes, which vectorises and keeps rounding errors small.
pub struct Accumulator<V, R, const N: usize = 64> {
    lanes: [V; N],
    reducer: R,
}

impl<V: Element, R: Reducer<V>, const N: usize> Accumulator<V, R, N> {
    /// Otherwise the first lane takes all: the order matters, or a value has nothing to vectorise
    /// or is a vector already.
    const USES_LANES: bool = R::COMMUTES && matches!(size_of::<V>(), 1..=32);

    /// Starts with nothing.
    #[inline(always)]
    pub fn new(reducer: R) -> Self {
        const { assert!(N.is_power_of_two()) };
        Self { lanes: [reducer.identity(); N], reducer }
    }

    /// Combines `item(index)` for each index in `range`.
    #[inline(always)]
    pub fn reduce(reducer: R, range: Range<usize>, item: impl Fn(usize) -> V) -> V {
        if !Self::USES_LANES {
            return in_order(reducer, reducer.identity(), range, item);
        }
        let mut accumulator = Self::new(reducer);
        accumulator.add(range, item);
        accumulator.total()
    }

    /// Takes in `item(index)` for each index in `range`.
    #[inline(always)]
    pub fn add(&mut self, range: Range<usize>, item: impl Fn(usize) -> V) {
        if !Self::USES_LANES {
            self.lanes[0] = in_order(self.reducer, self.lanes[0], range, item);
            return;
        }
        let mut first = range.start;
        while first < range.end {
            let count = N.min(range.end - first);
            for lane in 0..count {
                self.lanes[lane] = self.reducer.combine(self.lanes[lane], item(first + lane));
            }
            first += count;
        }
    }

    /// All values, combined.
    #[inline(always)]
    pub fn total(mut self) -> V {
        let mut width = if Self::USES_LANES { N } else { 1 };
        while width > 1 {
            width /= 2;
            for lane in 0..width {
                self.lanes[lane] = self.reducer.combine(self.lanes[lane], self.lanes[lane + width]);
            }
        }
        self.lanes[0]
    }
}

#[inline(always)]
fn in_order<V>(
    reducer: impl Reducer<V>,
    mut total: V,
    range: Range<usize>,
    item: impl Fn(usize) -> V,
) -> V {
    for index in range {
        total = reducer.combine(total, item(index));
    }
    total
}
