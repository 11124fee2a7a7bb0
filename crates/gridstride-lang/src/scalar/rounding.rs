//! Conversions to the half types that round once.
//!
//! Rounding to nearest twice, first to `f32`, can end on the wrong side of a tie. Rounding *to odd*
//! in every step but the last cannot (Boldo and Melquiond, 2008): an inexact result keeps its lowest
//! bit set, so it never looks like a tie.

/// Rounds to odd.
#[inline]
pub fn f64_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || value.is_nan() {
        return nearest;
    }
    let went_outward = f64::from(nearest).abs() > value.abs();
    f32::from_bits((nearest.to_bits() - u32::from(went_outward)) | 1)
}

/// Rounds to odd.
#[inline]
pub fn u64_to_odd(value: u64) -> f32 {
    let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(f32::MANTISSA_DIGITS);
    let inexact = value & ((1 << dropped) - 1) != 0;
    ((value >> dropped | u64::from(inexact)) << dropped) as f32
}

/// Rounds to odd.
#[inline]
pub fn i64_to_odd(value: i64) -> f32 {
    u64_to_odd(value.unsigned_abs()).copysign(value as f32)
}
