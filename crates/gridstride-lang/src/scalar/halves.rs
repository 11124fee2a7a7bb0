//! Conversions between `f32` and the half types. They have no branch, so that loops over them
//! vectorise, which loops over `half`'s own do not.

use half::{bf16, f16};

/// What turns the exponent of an `f16` into that of an `f32`.
const REBIAS: u32 = (127 - 15) << 23;
/// The least normal `f16`.
const LEAST_NORMAL: f32 = 1.0 / 16384.0;

#[inline(always)]
pub fn widen_f16(value: f16) -> f32 {
    let bits = (i32::from(value.to_bits() as i16) << 13) as u32;
    // The greatest exponent becomes that of infinity, and the product brings the others down.
    let normal = f32::from_bits((bits & 0x0fff_ffff) | (2 * REBIAS)) * f32::from_bits(15 << 23);
    // This takes away the leading one that a subnormal lacks. For other numbers it is no less.
    let subnormal = normal + normal - LEAST_NORMAL;
    let magnitude = if subnormal < normal { subnormal } else { normal };
    f32::from_bits(magnitude.to_bits() | (bits & 0x8000_0000))
}

#[inline(always)]
pub fn narrow_f16(value: f32) -> f16 {
    let (sign, magnitude) = (value.to_bits() >> 16 & 0x8000, value.abs());
    let normal = drop_bits(magnitude.to_bits().wrapping_sub(REBIAS), 13).min(0x7c00);
    // Beside one half, an `f32` has the spacing of the subnormals, so the addition rounds to them.
    let subnormal = (magnitude + 0.5).to_bits().wrapping_sub(0.5_f32.to_bits());
    let bits = if magnitude < LEAST_NORMAL { subnormal } else { normal };
    f16::from_bits((sign | if value.is_nan() { 0x7e00 } else { bits }) as u16)
}

#[inline(always)]
pub fn widen_bf16(value: bf16) -> f32 {
    f32::from_bits(u32::from(value.to_bits()) << 16)
}

#[inline(always)]
pub fn narrow_bf16(value: f32) -> bf16 {
    let bits = value.to_bits();
    bf16::from_bits(if value.is_nan() { bits >> 16 | 0x40 } else { drop_bits(bits, 16) } as u16)
}

/// Shifts right, and rounds to nearest even.
#[inline(always)]
fn drop_bits(bits: u32, count: u32) -> u32 {
    bits.wrapping_add((1 << (count - 1)) - 1 + (bits >> count & 1)) >> count
}
