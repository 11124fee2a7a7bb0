//! What the functions need of `f32` and `f64`, so that each is written once for both.

use std::f64::consts::LN_2;
use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::{Float, Scalar};

pub trait Real:
    Float
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The number of bits after the point.
    const FRACTION: u32;
    /// The stored exponent of 1.
    const BIAS: u32;
    /// ln 2, less the nearest value of this type.
    const LN_2_REST: f64;
    /// How many terms the series for the exponential and the logarithm need.
    const TERMS: (usize, usize);

    #[inline(always)]
    fn of(value: f64) -> Self {
        value.cast()
    }

    #[inline(always)]
    fn fma(self, factor: Self, addend: Self) -> Self {
        self.native_mul_add(factor, addend)
    }

    /// Keeps a NaN.
    #[inline(always)]
    fn limited(self, least: f64, most: f64) -> Self {
        let raised = if self < Self::of(least) { Self::of(least) } else { self };
        if raised > Self::of(most) { Self::of(most) } else { raised }
    }

    /// Adding this leaves no bits after the point, and the integer in the lowest bits.
    #[inline(always)]
    fn shifter() -> Self {
        Self::of(1.5 * (1_u64 << Self::FRACTION) as f64)
    }

    /// The nearest integer to a small value.
    #[inline(always)]
    fn nearest(self) -> Self {
        (self + Self::shifter()) - Self::shifter()
    }

    /// 2 to the power of an integer, which must give a normal number.
    #[inline(always)]
    fn two_to_this(self) -> Self {
        let biased = self + (Self::shifter() + Self::of(Self::BIAS.into()));
        Self::from_word(biased.to_word() << Self::FRACTION)
    }

    /// This magnitude with the sign of `other`.
    #[inline(always)]
    fn signed_as(self, other: Self) -> Self {
        Self::from_word(self.to_word() | (other.to_word() & Self::of(-0.0).to_word()))
    }

    /// The polynomial with these coefficients, the constant one first.
    #[inline(always)]
    fn polynomial(self, coefficients: &[f64]) -> Self {
        let (last, mut position) = (coefficients.len() - 1, coefficients.len() - 1);
        let mut sum = Self::of(coefficients[last]);
        while position > 0 {
            position -= 1;
            sum = sum.fma(self, Self::of(coefficients[position]));
        }
        sum
    }
}

impl Real for f32 {
    const FRACTION: u32 = 23;
    const BIAS: u32 = 127;
    const LN_2_REST: f64 = LN_2 - LN_2 as f32 as f64;
    const TERMS: (usize, usize) = (6, 4);
}

impl Real for f64 {
    const FRACTION: u32 = 52;
    const BIAS: u32 = 1023;
    const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
    const TERMS: (usize, usize) = (12, 10);
}

/// `1 / first!`, then `1 / (first + step)!` and so on.
pub const fn inverse_factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let (mut table, mut factorial, mut n) = ([0.0; N], 1.0, 0);
    while n <= first + (N - 1) * step {
        if n >= first && (n - first).is_multiple_of(step) {
            table[(n - first) / step] = 1.0 / factorial;
        }
        n += 1;
        factorial *= n as f64;
    }
    table
}

#[inline(always)]
pub fn rsqrt<T: Real>(x: T) -> T {
    T::ONE / x.native_sqrt()
}
