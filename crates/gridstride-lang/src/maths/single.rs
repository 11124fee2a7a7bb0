//! The functions of `f32` that take their hard step in `f64`.

use std::f64::consts::{FRAC_2_SQRT_PI, FRAC_PI_2, LOG10_E};

use super::exponential::{exp, exp2};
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

/// From the series whose terms are all positive: `2/√π exp(-x²) Σ x (2x²)ⁿ / (2n + 1)!!`.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    const COEFFICIENTS: [f64; 44] = {
        let (mut table, mut n) = ([FRAC_2_SQRT_PI; 44], 1);
        while n < table.len() {
            table[n] = table[n - 1] * 2.0 / (2 * n + 1) as f64;
            n += 1;
        }
        table
    };
    // From 4 on it rounds to 1.
    let x = f64::from(x).limited(-4.0, 4.0);
    (x * exp(-x * x) * (x * x).polynomial(&COEFFICIENTS)) as f32
}
