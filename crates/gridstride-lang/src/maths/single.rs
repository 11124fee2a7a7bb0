//! The functions that are ours only for `f32`. Most take their hard step in `f64`.

use std::f64::consts::{FRAC_PI_2, LOG10_E};

use super::exponential::exp2;
use super::logarithm::{ln, log2};
use super::real::{Real, inverse_factorials};

#[inline(always)]
pub fn log10(x: f32) -> f32 {
    (ln(f64::from(x)) * LOG10_E) as f32
}

#[inline(always)]
pub fn pow(x: f32, y: f32) -> f32 {
    let power = exp2(f64::from(y) * log2(f64::from(x.abs()))) as f32;
    let magnitude =
        if (y == 0.0) | (x.abs() == 1.0) & (y.is_infinite() | (x == 1.0)) { 1.0 } else { power };
    let is_whole = y.trunc() == y;
    let is_odd = is_whole & ((0.5 * y).trunc() != 0.5 * y);
    let signed = if is_odd { magnitude.copysign(x) } else { magnitude };
    if (x < 0.0) & x.is_finite() & !is_whole { f32::NAN } else { signed }
}

/// `x` as whole quarter turns, of which only the last two bits count, and the rest in radians.
#[inline(always)]
fn quarter_turns(x: f32) -> (u32, f32) {
    /// The first bits of 2/π, 28 at a time, so that each product with an `f32` is exact.
    const DIGITS: [u32; 7] =
        [0xa2f_9836, 0xe4e_4415, 0x29f_c275, 0x7d1_f534, 0xddc_0db6, 0x295_993c, 0x439_041f];
    let (mut turns, mut rest, mut weight) = (0.0, 0.0, 1.0);
    for digit in DIGITS {
        weight /= f64::from(1_u32 << 28);
        let product = f64::from(x) * (f64::from(digit) * weight);
        rest += (0.25 * product).round_ties_even().fma(-4.0, product);
        // Taking the whole part out at once leaves room for the later digits.
        let whole = rest.round_ties_even();
        (turns, rest) = (turns + whole, rest - whole);
    }
    ((turns + f64::shifter()).to_bits() as u32, (rest * FRAC_PI_2) as f32)
}

/// The sine of `turns` quarter turns and `r` radians.
#[inline(always)]
fn sine(turns: u32, r: f32) -> f32 {
    const ODD: [f64; 4] = inverse_factorials(3, 2);
    const EVEN: [f64; 6] = inverse_factorials(0, 2);
    let square = -r * r;
    let (sine, cosine) = ((r * square).fma(square.polynomial(&ODD), r), square.polynomial(&EVEN));
    let magnitude = if turns & 1 == 0 { sine } else { cosine };
    if turns & 2 == 0 { magnitude } else { -magnitude }
}

#[inline(always)]
pub fn sin(x: f32) -> f32 {
    let (turns, rest) = quarter_turns(x);
    let result = sine(turns, rest);
    if x == 0.0 { x } else { result }
}

#[inline(always)]
pub fn cos(x: f32) -> f32 {
    let (turns, rest) = quarter_turns(x);
    sine(turns.wrapping_add(1), rest)
}

/// Both polynomials interpolate at Chebyshev's points.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    /// `erf(x) / x - 1`, in `x²` from 0 to 1.
    const NEAR: [f64; 7] = [
        0.12837917,
        -0.37612626,
        0.11283594,
        -0.026854211,
        0.0051890872,
        -0.00080168643,
        7.875875e-05,
    ];
    /// The root of `1 - erf(x)`, in `x - 1.5`, for `x` from 1 to 4. From there on `erf` rounds to 1.
    const FAR: [f64; 13] = [
        0.18410555,
        -0.32299492,
        0.20116119,
        -0.02390859,
        -0.03072616,
        0.012591578,
        0.0016563744,
        -0.002020301,
        0.00014366265,
        0.00025225995,
        -0.00010397857,
        1.7552138e-05,
        -1.1617491e-06,
    ];
    let root = (x.abs().limited(1.0, 4.0) - 1.5).polynomial(&FAR);
    let (near, far) = (x.fma((x * x).polynomial(&NEAR), x), root.fma(-root, 1.0).copysign(x));
    if x.abs() < 1.0 { near } else { far }
}
