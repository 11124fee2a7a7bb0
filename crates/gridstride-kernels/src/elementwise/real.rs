//! The longer bodies of operations on real numbers.

use std::f64::consts::LN_2;

use gridstride_lang::{Float, Int};
use gridstride_macros::device;

/// Whether a shift by `count` bits stays within its type.
#[device]
pub fn is_within<T: Int>(count: T) -> bool {
    (count as u64) < const { 8 * size_of::<T>() as u64 }
}

#[device]
pub fn shift_right<T: Int>(x: T, count: T) -> T {
    if is_within(count) { x >> count } else { -((x < T::ZERO) as T) }
}

/// The quotient, rounded down, and the remainder. A divisor of zero gives zeros, as in NumPy.
#[device]
pub fn divide_ints<T: Int>(a: T, b: T) -> (T, T) {
    if b == T::ZERO {
        return (T::ZERO, T::ZERO);
    }
    let (quotient, rest) = (a / b, a % b);
    let went_up = rest != T::ZERO && (rest < T::ZERO) != (b < T::ZERO);
    if went_up { (quotient - T::ONE, rest + b) } else { (quotient, rest) }
}

#[device]
pub fn remainder<T: Float>(a: T, b: T) -> T {
    let rest = a % b;
    if rest == T::ZERO {
        T::ZERO.copysign(b)
    } else if (rest < T::ZERO) != (b < T::ZERO) {
        rest + b
    } else {
        rest
    }
}

/// From the exact remainder, since the rounded quotient may be a whole number that is too great.
#[device]
pub fn floor_divide<T: Float>(a: T, b: T) -> T {
    let (quotient, rest) = (a / b, a % b);
    if !(quotient.is_finite() & b.is_finite()) {
        return quotient;
    }
    let went_up = (rest != T::ZERO) & ((rest < T::ZERO) != (b < T::ZERO));
    (((a - rest) / b).round_ties_even() - went_up as T).copysign(quotient)
}

#[device]
pub fn int_power<T: Int>(mut base: T, mut exponent: T) -> T {
    assert!(exponent >= T::ZERO, "an integer has no negative powers");
    let mut result = T::ONE;
    while exponent != T::ZERO {
        result = if exponent & T::ONE == T::ONE { result * base } else { result };
        (base, exponent) = (base * base, exponent >> 1_u32);
    }
    result
}

/// Squares and cubes are common, and a GPU skips the rest for them.
#[device]
pub fn power<T: Float>(base: T, exponent: T) -> T {
    if exponent == 2.0 as T {
        return base * base;
    }
    if exponent == 3.0 as T { base * base * base } else { base.powf(exponent) }
}

#[device]
pub fn logaddexp<T: Float>(a: T, b: T) -> T {
    // Two equal infinities have no difference.
    let rest = if a == b { LN_2 as T } else { (-(a - b).abs()).exp().ln_1p() };
    a.max(b) + rest
}

#[device]
pub fn nextafter<T: Float>(from: T, to: T) -> T {
    if from.is_nan() | to.is_nan() {
        from + to
    } else if from == to {
        to
    } else if from == T::ZERO {
        T::from_bits(1 as T::Bits).copysign(to)
    } else if (from < to) == (from > T::ZERO) {
        T::from_bits(from.to_bits() + 1 as T::Bits)
    } else {
        T::from_bits(from.to_bits() - 1 as T::Bits)
    }
}

#[device]
pub fn scale_fraction(high: u64, low: u64, limit: u64) -> u64 {
    let (below, carried) = (high * limit, upper_product(low, limit));
    if limit == 0 { high } else { upper_product(high, limit) + (below + carried < below) as u64 }
}

/// The upper 64 bits of the product.
#[device]
fn upper_product(a: u64, b: u64) -> u64 {
    let halves = |word: u64| (word >> 32, word & 0xffff_ffff);
    let (a, b) = (halves(a), halves(b));
    let middle = halves(a.0 * b.1 + ((a.1 * b.1) >> 32));
    a.0 * b.0 + middle.0 + ((a.1 * b.0 + middle.1) >> 32)
}
