//! The weight of a set of paths, with an exponent of its own.
//!
//! It cannot underflow, as a float soon would. Unlike a logarithm it keeps all its digits however
//! small it gets, and a sum needs neither `exp` nor `ln`.

use std::f64::consts::{LN_2, LOG2_E};

use gridstride_lang::Float;
use gridstride_macros::device;

/// `mantissa * 2^exponent`. The exponent is a whole number, or minus infinity for a weight of zero.
#[device]
#[derive(Clone, Copy)]
pub struct Weight<W: Float> {
    pub mantissa: W,
    pub exponent: W,
}

/// The bits of the fraction, and the bias of the exponent.
#[device]
fn format<W: Float<Wide = W>>() -> (u32, W) {
    if const { size_of::<W>() == 4 } { (23, 127 as W) } else { (52, 1023 as W) }
}

/// A number whose last bit counts 1.
#[device]
fn shifter<W: Float<Wide = W>>() -> W {
    (1_u64 << format::<W>().0) as W
}

/// `2^power` for a whole power up to the bias. It is zero if that is too small, or for NaN.
#[device]
fn two_to<W: Float<Wide = W>>(power: W) -> W {
    let (fraction, bias) = format::<W>();
    let power = if power > -bias { power } else { -bias };
    W::from_bits((power + (shifter::<W>() + bias)).to_bits() << fraction)
}

#[device]
impl<W: Float<Wide = W>> Weight<W> {
    /// 1 or 0.
    pub fn of(holds: bool) -> Self {
        Self { mantissa: W::ONE, exponent: if holds { W::ZERO } else { W::LOWEST } }
    }

    /// `e^x`, for `x` up to 0.
    pub fn exp(x: W) -> Self {
        let exponent = (x * LOG2_E as W).round_ties_even();
        let (high, low) = (LN_2 as W, (LN_2 - LN_2 as W as f64) as W);
        let rest = exponent.mul_add(-low, exponent.mul_add(-high, x));
        // It is larger only where the exponent has lost its last digits, or is infinite.
        Self { mantissa: if rest.abs() < W::ONE { rest.exp() } else { W::ONE }, exponent }
    }

    pub fn ln(self) -> f64 {
        (self.exponent as f64).mul_add(LN_2, (self.mantissa as f64).ln())
    }

    pub fn plus(self, other: Self) -> Self {
        let gap = self.exponent - other.exponent;
        let (greater, lesser) = (self.or(gap < W::ZERO, other), other.or(gap < W::ZERO, self));
        let mantissa = lesser.mantissa.mul_add(two_to(-gap.abs()), greater.mantissa);
        Self { mantissa, exponent: greater.exponent }
    }

    pub fn times(self, other: Self) -> Self {
        Self { mantissa: self.mantissa * other.mantissa, exponent: self.exponent + other.exponent }
    }

    /// `other` if it `is_other`, with no branch.
    pub fn or(self, is_other: bool, other: Self) -> Self {
        Self {
            mantissa: if is_other { other.mantissa } else { self.mantissa },
            exponent: if is_other { other.exponent } else { self.exponent },
        }
    }

    /// The same weight with a mantissa from 1 to 2. The other operations let it drift.
    pub fn normalised(self) -> Self {
        let ((fraction, bias), shifter) = (format::<W>(), shifter::<W>());
        let field = self.mantissa.to_bits() >> fraction;
        let excess = W::from_bits(shifter.to_bits() | field) - (shifter + bias);
        Self { mantissa: self.mantissa * two_to(-excess), exponent: self.exponent + excess }
    }

    /// In units of `2^exponent`, which is about that of a whole that this is a part of.
    pub fn share(self, exponent: W) -> W {
        let (power, most) = (self.exponent - exponent, 32 as W);
        self.mantissa * two_to(if power > most { most } else { power })
    }
}
