//! Keys as unsigned integers of the same order.

use gridstride_lang::param::Fixed;
use gridstride_lang::{Int, Scalar};
use gridstride_macros::device;

use crate::functions::{Compare, Direction, Map};

/// What the bits of a key mean. Sorts work on the bits, so all keys of one size share their code.
#[device]
#[derive(Clone, Copy)]
pub struct Encoding<B: Int> {
    /// The bits that are inverted first.
    flips: Fixed<B>,
    /// For a float, the bits of infinity. For an integer, zero.
    infinity: Fixed<B>,
}

impl<B: Int> Encoding<B> {
    /// For bits that are in order as they are.
    pub const PLAIN: Self = Self { flips: Fixed(B::ZERO), infinity: Fixed(B::ZERO) };

    pub fn new<K: Scalar<Unsigned = B>, D: Direction>(_: D) -> Self {
        let sign = 1_u64 << (8 * size_of::<B>() - 1);
        let (flips, infinity) = if K::TYPE.is_float() {
            (if D::DESCENDS { sign } else { 0 }, f32::INFINITY.cast::<K>().to_word())
        } else {
            let flips = if K::TYPE.is_signed() { sign } else { 0 };
            (if D::DESCENDS { !flips } else { flips }, 0)
        };
        Self { flips: Fixed(flips.cast()), infinity: Fixed(infinity.cast()) }
    }
}

#[device]
impl<B: Int> Encoding<B> {
    /// An integer that is less for a key that comes earlier, and the same for equal keys.
    pub fn rank(self, bits: B) -> B {
        let (bits, magnitude) = (bits ^ self.flips.0, B::HIGHEST >> 1_u32);
        if self.infinity.0 == B::ZERO {
            return bits;
        }
        // Both zeros go to the middle.
        let rank = if bits > magnitude { -bits } else { bits | !magnitude };
        if bits & magnitude > self.infinity.0 { B::HIGHEST } else { rank }
    }

    /// The bits of a key of the highest rank.
    pub fn last(self) -> B {
        !self.flips.0
    }
}

#[device]
impl<B: Int> Compare<B> for Encoding<B> {
    fn precedes(self, a: B, b: B) -> bool {
        self.rank(a) < self.rank(b)
    }
}

#[device]
impl<B: Int> Map<B> for Encoding<B> {
    type Output = B;

    fn apply(self, bits: B, _: usize) -> B {
        self.rank(bits)
    }
}
