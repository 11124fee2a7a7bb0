//! Logarithms: `x` is `2^k m`, with `m` near 1, where the series of `atanh` converges quickly.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::real::Real;

/// `k` and `ln(m)`, for a positive, finite `x`.
#[inline(always)]
fn split<T: Real>(x: T) -> (T, T) {
    const COEFFICIENTS: [f64; 10] = {
        let (mut table, mut n) = ([0.0; 10], 0);
        while n < table.len() {
            table[n] = 2.0 / (2 * n + 3) as f64;
            n += 1;
        }
        table
    };
    let digits = T::of(T::FRACTION.into());
    let is_subnormal = x < T::from_word(1 << T::FRACTION);
    let (x, boost) = if is_subnormal { (x * digits.two_to_this(), digits) } else { (x, T::ZERO) };

    // Moving the bits up makes the exponent change at √½, and not at 1.
    let least = T::of(FRAC_1_SQRT_2).to_word();
    let moved = T::from_word(x.to_word().wrapping_add(T::ONE.to_word() - least)).to_word();
    let exponent = T::from_word(T::shifter().to_word() | moved >> T::FRACTION);
    let k = exponent - (T::shifter() + T::of(T::BIAS.into())) - boost;
    let f = T::from_word(moved % (1 << T::FRACTION) + least) - T::ONE;

    // ln(1 + f) is 2 atanh(s). Its large terms are written in `f`, which is exact.
    let (s, half_square) = (f / (T::of(2.0) + f), T::of(0.5) * f * f);
    let tail = s * s * (s * s).polynomial(&COEFFICIENTS[..T::TERMS.1]);
    (k, f + s.fma(half_square + tail, -half_square))
}

/// `usual`, unless `x` has no finite logarithm.
#[inline(always)]
fn unless_special<T: Real>(x: T, usual: T) -> T {
    let not_positive = if x == T::ZERO { T::LOWEST } else { T::of(f64::NAN) };
    let positive = if x < T::HIGHEST { usual } else { x };
    if x > T::ZERO { positive } else { not_positive }
}

#[inline(always)]
fn join<T: Real>(k: T, rest: T) -> T {
    k.fma(T::of(LN_2), k.fma(T::of(T::LN_2_REST), rest))
}

#[inline(always)]
pub fn ln<T: Real>(x: T) -> T {
    let (k, rest) = split(x);
    unless_special(x, join(k, rest))
}

#[inline(always)]
pub fn log2<T: Real>(x: T) -> T {
    let (k, rest) = split(x);
    unless_special(x, rest.fma(T::of(LOG2_E), k))
}

#[inline(always)]
pub fn ln_1p<T: Real>(x: T) -> T {
    let sum = T::ONE + x;
    let (k, rest) = split(sum);
    // What rounding the sum lost, times the derivative.
    let result = unless_special(sum, join(k, rest + (x - (sum - T::ONE)) / sum));
    if x == T::ZERO { x } else { result }
}

/// `libm`'s function, which gives numbers for some arguments below −1, within its domain.
#[inline(always)]
pub fn acosh<T: Real>(unguarded: fn(T) -> T) -> impl Fn(T) -> T {
    move |x| if x < T::ONE { T::of(f64::NAN) } else { unguarded(x) }
}
