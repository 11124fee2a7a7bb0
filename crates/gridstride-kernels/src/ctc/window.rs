//! A window of pairs, in registers. On a GPU it is a warp, whose lanes have one pair each. On a CPU
//! it is a few vectors.

use gridstride_lang::reducer::Sum;
use gridstride_lang::{Float, SharedSlice};
use gridstride_macros::device;
use gridstride_runtime::level::{Tile, WARP_SIZE, has_lanes};

use super::emissions::Emissions;
use super::targets::{BLANK, Plan};
use super::weight::Weight;

/// The frames that a window goes through alone.
pub const SEGMENT: usize = 8;
/// A CPU's window has a multiple of this many pairs.
const VECTOR: usize = 16;

/// Evaluates `$body` with `$n` as the pairs of a CPU's window: the fewest that hold a target of so many
/// `$pairs`, up to the most that pay.
macro_rules! with_cpu_window {
    ($pairs:expr, $n:ident => $body:expr) => {
        match $pairs {
            ..=32 => with_cpu_window!($n = 32, $body),
            ..=48 => with_cpu_window!($n = 48, $body),
            _ => with_cpu_window!($n = 64, $body),
        }
    };
    ($n:ident = $width:literal, $body:expr) => {{
        const $n: usize = $width;
        $body
    }};
}
pub(super) use with_cpu_window;

/// How many segments hold these frames, and at least one neutral one.
#[device]
pub fn segments(frames: usize) -> usize {
    frames / SEGMENT + 1
}

/// The pairs of a window, of which each thread has `N`.
#[device]
pub fn width<const N: usize>() -> usize {
    if has_lanes() { WARP_SIZE } else { N }
}

/// How many of a window's pairs go wrong in a segment. On a CPU none does, if it has all of these `pairs`.
#[device]
pub fn halo<const N: usize>(pairs: usize) -> usize {
    if !has_lanes() && pairs <= N { 0 } else { SEGMENT }
}

/// The place in its window of this thread's pair `k`.
#[device]
pub fn place(tile: Tile, k: usize) -> usize {
    if has_lanes() { tile.grid().lane() } else { k }
}

/// The sum over a window. Zeros at the end do not change its bits, and so neither does `N`.
#[device]
pub fn total<W: Float<Wide = W>, const N: usize>(tile: Tile, mut values: [W; N]) -> W {
    if has_lanes() {
        return tile.grid().lanes(WARP_SIZE).reduce(Sum, values[0]);
    }
    for k in VECTOR..N {
        values[k % VECTOR] += values[k];
    }
    let mut half = VECTOR / 2;
    while half > 0 {
        for k in 0..half {
            values[k] += values[k + half];
        }
        half /= 2;
    }
    values[0]
}

/// A weight for each of a thread's pairs.
#[device]
#[derive(Clone, Copy)]
pub struct Weights<W: Float, const N: usize> {
    mantissas: [W; N],
    exponents: [W; N],
}

#[device]
impl<W: Float<Wide = W>, const N: usize> Weights<W, N> {
    pub fn zero() -> Self {
        Self { mantissas: [W::ONE; N], exponents: [W::LOWEST; N] }
    }

    pub fn get(&self, k: usize) -> Weight<W> {
        Weight { mantissa: self.mantissas[k], exponent: self.exponents[k] }
    }

    fn set(&mut self, k: usize, weight: Weight<W>) {
        self.mantissas[k] = weight.mantissa;
        self.exponents[k] = weight.exponent;
    }

    /// The weight of the pair before each, or of the one after. Beyond a CPU's window it is zero.
    fn neighbours(&self, tile: Tile, are_before: bool) -> Self {
        let mut moved = Self::zero();
        if has_lanes() {
            let (warp, own) = (tile.grid().lanes(WARP_SIZE), self.get(0));
            moved.set(
                0,
                if are_before { warp.shuffle_up(own, 1) } else { warp.shuffle_down(own, 1) },
            );
        } else {
            for k in 0..N - 1 {
                moved.set(k + are_before as usize, self.get(k + !are_before as usize));
            }
        }
        moved
    }
}

/// One frame's weights for a thread's pairs.
#[device]
#[derive(Clone, Copy)]
pub struct Emission<W: Float, const N: usize> {
    blank: Weight<W>,
    labels: [Weight<W>; N],
}

/// Room for the emissions of a segment.
#[device]
pub fn room<W: Float<Wide = W>, const N: usize>() -> [Emission<W, N>; SEGMENT] {
    let nothing = Weight::<W>::of(false);
    [Emission { blank: nothing, labels: [nothing; N] }; SEGMENT]
}

/// Which pairs a window has. No path both reaches and leaves a state that its item lacks, so
/// such a state may have any emission.
#[derive(Clone, Copy)]
pub struct Window<const N: usize> {
    tile: Tile,
    item: usize,
    labels: usize,
    /// It wraps below zero.
    first: usize,
    links: [u32; N],
}

/// The weight of each state of a window: that of the paths up to it, or of those from it on.
#[device]
#[derive(Clone, Copy)]
pub struct States<W: Float, const N: usize> {
    pub blanks: Weights<W, N>,
    pub labels: Weights<W, N>,
}

#[device]
impl<W: Float<Wide = W>, const N: usize> States<W, N> {
    pub fn zero() -> Self {
        Self { blanks: Weights::<W, N>::zero(), labels: Weights::<W, N>::zero() }
    }
}

/// In memory, an item's states are the mantissas of its blanks, their exponents, and then the same
/// of its labels.
pub const PLANES: usize = 4;

#[device]
impl<const N: usize> Window<N> {
    pub fn new(tile: Tile, plan: &Plan, item: usize, first: usize) -> Self {
        let labels = plan.items[item].labels;
        let all = &plan.links[item * plan.pitch..item * plan.pitch + labels];
        let mut links = [2 * BLANK as u32; N];
        for k in 0..N {
            let pair = first + place(tile, k);
            if pair < all.len() {
                links[k] = all[pair];
            }
        }
        Self { tile, item, labels, first, links }
    }

    /// Calls `visit(k, pair)` for this thread's pairs below `end`, at the `count` places from `from` on.
    pub fn for_each(
        &self,
        (from, count): (usize, usize),
        end: usize,
        mut visit: impl FnMut(usize, usize),
    ) {
        if has_lanes() {
            let place = place(self.tile, 0);
            if place - from < count && self.first + place < end {
                visit(0, self.first + place);
            }
        } else {
            let first = self.first as isize;
            let places =
                (from as isize).max(-first)..((from + count) as isize).min(end as isize - first);
            for k in places.start as usize..(places.end.max(0) as usize).min(N) {
                visit(k, self.first + k);
            }
        }
    }

    fn skips(&self, k: usize) -> bool {
        self.links[k] & 1 != 0
    }

    /// # Safety
    ///
    /// The table was made for this plan, and has this segment of the item.
    pub unsafe fn gather<W: Float<Wide = W>>(
        &self,
        (table, segment): (&Emissions<W>, usize),
        out: &mut [Emission<W, N>; SEGMENT],
    ) {
        let (weights, slots) = (table.weights, table.slots);
        let first = table.place(self.item, segment * SEGMENT);
        // SAFETY: the caller's promise.
        let weight = move |step: usize, slot: usize| unsafe {
            *weights.get_unchecked(first + step * slots + slot)
        };
        #[unroll]
        for step in 0..SEGMENT {
            out[step].blank = weight(step, BLANK);
        }
        self.for_each((0, width::<N>()), self.labels, |k, _| {
            let slot = (self.links[k] / 2) as usize;
            #[unroll]
            for step in 0..SEGMENT {
                out[step].labels[k] = weight(step, slot);
            }
        });
    }

    /// Takes the paths up to each state through one more frame.
    pub fn advance<W: Float<Wide = W>>(
        &self,
        states: &mut States<W, N>,
        emission: &Emission<W, N>,
    ) {
        let before = states.labels.neighbours(self.tile, true);
        for k in 0..N {
            let blank = states.blanks.get(k);
            let reached = blank.plus(before.get(k));
            let label = states.labels.get(k).plus(blank.or(self.skips(k), reached));
            states.blanks.set(k, reached.times(emission.blank));
            states.labels.set(k, label.times(emission.labels[k]));
        }
    }

    /// Starts the paths from each state one frame earlier. This is the transpose of `advance`.
    pub fn retreat<W: Float<Wide = W>>(
        &self,
        states: &mut States<W, N>,
        emission: &Emission<W, N>,
    ) {
        let mut entries = Weights::<W, N>::zero();
        for k in 0..N {
            let blank = states.blanks.get(k).times(emission.blank);
            let label = states.labels.get(k).times(emission.labels[k]);
            let both = blank.plus(label);
            entries.set(k, blank.or(self.skips(k), both));
            states.blanks.set(k, both);
            states.labels.set(k, label);
        }
        let after = entries.neighbours(self.tile, false);
        for k in 0..N {
            states.labels.set(k, states.labels.get(k).plus(after.get(k)));
        }
    }

    /// The states that start at `start`, in planes of `pitch`.
    pub fn load<W: Float<Wide = W>>(
        &self,
        read: impl Fn(usize) -> W,
        (start, pitch): (usize, usize),
    ) -> States<W, N> {
        let mut states = States::<W, N>::zero();
        self.for_each((0, width::<N>()), self.labels + 1, |k, pair| {
            let at = |plane: usize| read(start + plane * pitch + pair);
            states.blanks.set(k, Weight { mantissa: at(0), exponent: at(1) });
            states.labels.set(k, Weight { mantissa: at(2), exponent: at(3) });
        });
        states
    }

    /// Writes the pairs at the `count` places from `from` on.
    ///
    /// # Safety
    ///
    /// Nothing else uses those.
    pub unsafe fn store<W: Float<Wide = W>>(
        &self,
        states: &States<W, N>,
        (from, count): (usize, usize),
        out: SharedSlice<W>,
        (start, pitch): (usize, usize),
    ) {
        let mut normal = *states;
        for k in 0..N {
            normal.blanks.set(k, states.blanks.get(k).normalised());
            normal.labels.set(k, states.labels.get(k).normalised());
        }
        // SAFETY: the caller's promise.
        self.for_each((from, count), self.labels + 1, |k, pair| unsafe {
            out.set(start + pair, normal.blanks.mantissas[k]);
            out.set(start + pitch + pair, normal.blanks.exponents[k]);
            out.set(start + 2 * pitch + pair, normal.labels.mantissas[k]);
            out.set(start + 3 * pitch + pair, normal.labels.exponents[k]);
        });
    }
}
