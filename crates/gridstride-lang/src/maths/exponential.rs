//! The exponential and its kin: `exp(x)` is `2^k exp(r)`, with `r` small enough for Taylor's series.

use std::f64::consts::{LN_2, LOG2_E};

use super::real::{Real, inverse_factorials};

/// `exp(r) - 1`, for `r` within `ln(2) / 2` of zero.
#[inline(always)]
fn series<T: Real>(r: T) -> T {
    const COEFFICIENTS: [f64; 12] = inverse_factorials(2, 1);
    (r * r).fma(r.polynomial(&COEFFICIENTS[..T::TERMS.0]), r)
}

/// Beyond this power of two, either way, a result is infinite or zero.
#[inline(always)]
fn farthest<T: Real>() -> f64 {
    f64::from(T::BIAS + T::FRACTION + 2)
}

/// `k` and `exp(r) - 1`.
#[inline(always)]
fn split<T: Real>(x: T) -> (T, T) {
    let x = x.limited(-farthest::<T>() * LN_2, farthest::<T>() * LN_2);
    let k = (x * T::of(LOG2_E)).nearest();
    (k, series(k.fma(T::of(-T::LN_2_REST), k.fma(T::of(-LN_2), x))))
}

/// `value * 2^k`, in two steps, since `2^k` itself may not fit.
#[inline(always)]
fn scaled<T: Real>(value: T, k: T) -> T {
    let half = (k * T::of(0.5)).nearest();
    value * half.two_to_this() * (k - half).two_to_this()
}

#[inline(always)]
pub fn exp<T: Real>(x: T) -> T {
    let (k, rest) = split(x);
    scaled(T::ONE + rest, k)
}

#[inline(always)]
pub fn exp2<T: Real>(x: T) -> T {
    let x = x.limited(-farthest::<T>(), farthest::<T>());
    let k = x.nearest();
    scaled(T::ONE + series((x - k) * T::of(LN_2)), k)
}

/// Below `exp` of this, 1 swallows a number; above it, a number swallows 1.
const SWALLOWED: f64 = 40.0;

/// `exp(x) - 1`, for `x` within [`SWALLOWED`] of zero.
#[inline(always)]
fn moderate_exp_m1<T: Real>((k, rest): (T, T)) -> T {
    let power = k.two_to_this();
    rest.fma(power, power - T::ONE)
}

#[inline(always)]
pub fn exp_m1<T: Real>(x: T) -> T {
    let (k, rest) = split(x.limited(-SWALLOWED, f64::INFINITY));
    let result =
        if x > T::of(SWALLOWED) { scaled(T::ONE + rest, k) } else { moderate_exp_m1((k, rest)) };
    if x == T::ZERO { x } else { result }
}

#[inline(always)]
pub fn sinh<T: Real>(x: T) -> T {
    let (k, rest) = split(x.native_abs());
    let grown = moderate_exp_m1((k, rest));
    let moderate = T::of(0.5) * (grown + grown / (grown + T::ONE));
    let large = scaled(T::ONE + rest, k - T::ONE);
    (if x.native_abs() > T::of(SWALLOWED) { large } else { moderate }).signed_as(x)
}

#[inline(always)]
pub fn cosh<T: Real>(x: T) -> T {
    let (k, rest) = split(x.native_abs());
    let half = scaled(T::ONE + rest, k - T::ONE);
    half + T::of(0.25) / half
}

#[inline(always)]
pub fn tanh<T: Real>(x: T) -> T {
    let grown = moderate_exp_m1(split((x + x).native_abs().limited(0.0, SWALLOWED)));
    (grown / (grown + T::of(2.0))).signed_as(x)
}
