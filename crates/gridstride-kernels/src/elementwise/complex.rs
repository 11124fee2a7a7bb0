//! Functions of complex numbers, with the branch cuts and special values of C99's Annex G. The
//! inverse functions follow Kahan, "Branch cuts for complex elementary functions" (1987).

use std::f64::consts::{FRAC_PI_2, LN_2};

use gridstride_lang::Complex;
use gridstride_macros::device;

pub type C = Complex<f64>;

/// Beyond this magnitude a square overflows, and swallows 1 long before.
const HUGE: f64 = 1e150;
/// Below this magnitude a square underflows.
const TINY: f64 = 1e-150;
/// Up to this whole exponent, repeated squaring is the more accurate.
const SMALL: f64 = 100.0;
/// From here on `tanh` rounds to 1.
const FLAT: f64 = 22.0;

#[device]
pub fn times_i(z: C) -> C {
    C::new(-z.im, z.re)
}

/// `-i f(i z)`, which makes a circular function of a hyperbolic one.
#[device]
pub fn turned(z: C, f: impl Fn(C) -> C) -> C {
    let value = f(times_i(z));
    C::new(value.im, -value.re)
}

#[device]
fn is_huge(z: C) -> bool {
    (z.re.abs() > HUGE) | (z.im.abs() > HUGE)
}

#[device]
pub fn sign(z: C) -> C {
    if (z.re == 0.0) & (z.im == 0.0) {
        return C::new(0.0, 0.0);
    }
    let z = if is_huge(z) { z.scale(0.5) } else { z };
    z.unscale(z.norm())
}

#[device]
pub fn sqrt(z: C) -> C {
    if z.im.is_infinite() {
        return C::new(f64::INFINITY, z.im);
    }
    if z.re.is_infinite() {
        let small = if z.im.is_nan() { z.im } else { 0.0 };
        let (re, im) = if z.re > 0.0 { (z.re, small) } else { (small, f64::INFINITY) };
        return C::new(re, im.copysign(z.im));
    }
    // A power of four keeps the sum of the parts from overflowing, or from losing digits.
    let is_tiny = (z.re.abs() < TINY) & (z.im.abs() < TINY);
    let root = if is_huge(z) {
        0.5
    } else if is_tiny {
        const { (1_u64 << 60) as f64 }
    } else {
        1.0
    };
    z.scale(root * root).sqrt().unscale(root)
}

/// `magnitude * factor`, where `magnitude` is `half * half` and may overflow by itself.
#[device]
fn grown(magnitude: f64, half: f64, factor: f64) -> f64 {
    if magnitude.is_finite() {
        magnitude * factor
    } else {
        (half * factor) * half.copysign(magnitude)
    }
}

#[device]
pub fn exp(z: C) -> C {
    if z.re.is_infinite() & !z.im.is_finite() {
        return if z.re < 0.0 { C::new(0.0, 0.0) } else { C::new(z.re, f64::NAN) };
    }
    let (radius, half, (sine, cosine)) = (z.re.exp(), (0.5 * z.re).exp(), z.im.sin_cos());
    C::new(grown(radius, half, cosine), if z.im == 0.0 { z.im } else { grown(radius, half, sine) })
}

#[device]
pub fn expm1(z: C) -> C {
    let value = exp(z);
    if z.re.abs() < 1.0 {
        let sine = (0.5 * z.im).sin();
        return C::new(z.re.exp_m1() * z.im.cos() - 2.0 * sine * sine + 0.0, value.im);
    }
    C::new(value.re - 1.0, value.im)
}

/// `ln |z|`.
#[device]
fn log_norm(z: C) -> f64 {
    if is_huge(z) { z.scale(0.5).norm().ln() + LN_2 } else { z.norm().ln() }
}

#[device]
pub fn log(z: C) -> C {
    let (large, small) = (z.re.abs().max(z.im.abs()), z.re.abs().min(z.im.abs()));
    let is_near_circle = (large > 0.5) & (large < 1.5) & (z == z);
    let near = 0.5 * ((large - 1.0) * (large + 1.0) + small * small).ln_1p();
    C::new(if is_near_circle { near } else { log_norm(z) }, z.arg())
}

#[device]
pub fn log1p(z: C) -> C {
    let sum = C::new(1.0 + z.re, z.im);
    if (z.re.abs() < 0.5) & (z.im.abs() < 0.5) {
        return C::new(0.5 * (z.re * (2.0 + z.re) + z.im * z.im).ln_1p(), sum.arg());
    }
    log(sum)
}

#[device]
pub fn power(base: C, exponent: C) -> C {
    if (exponent.im == 0.0) & (exponent.re.abs() < SMALL) & (exponent.re.trunc() == exponent.re) {
        let (mut result, mut square, mut count) =
            (C::new(1.0, 0.0), base, exponent.re.abs() as u32);
        while count != 0 {
            result = if count & 1 == 1 { result * square } else { result };
            (square, count) = (square * square, count >> 1);
        }
        return if exponent.re < 0.0 { result.inv() } else { result };
    }
    if (base == C::new(0.0, 0.0)) & (exponent.re > 0.0) {
        return C::new(0.0, 0.0);
    }
    exp(exponent * log(base))
}

/// `sinh(x) * odd` and `cosh(x) * even`, where a zero or an infinity outweighs a NaN.
#[device]
fn hyperbolic(x: f64, odd: f64, even: f64) -> (f64, f64) {
    let half = (0.5 * (x.abs() - LN_2)).exp();
    let sinh = if (x == 0.0) & odd.is_nan() { x } else { grown(x.sinh(), half, odd) };
    (sinh, grown(x.cosh(), half, even))
}

#[device]
pub fn sinh(z: C) -> C {
    let (re, im) = hyperbolic(z.re, z.im.cos(), z.im.sin());
    let re = if z.re.is_infinite() & !z.im.is_finite() { z.re } else { re };
    C::new(re, if z.im == 0.0 { z.im } else { im })
}

#[device]
pub fn cosh(z: C) -> C {
    let (im, re) = hyperbolic(z.re, z.im.sin(), z.im.cos());
    let re = if z.re.is_infinite() & !z.im.is_finite() { f64::INFINITY } else { re };
    C::new(re, if z.im == 0.0 { z.im * 1.0.copysign(z.re) } else { im })
}

#[device]
pub fn tanh(z: C) -> C {
    let C { re: x, im: y } = z;
    if (y == 0.0) | x.is_infinite() {
        return C::new(x.tanh(), 0.0.copysign(y));
    }
    if (x.abs() > FLAT) & y.is_finite() {
        return C::new(1.0.copysign(x), 4.0 * y.sin() * y.cos() * (-2.0 * x.abs()).exp());
    }
    let (tangent, sinh) = (y.tan(), x.sinh());
    let secant_squared = 1.0 + tangent * tangent;
    let divisor = 1.0 + secant_squared * sinh * sinh;
    let re = secant_squared * (1.0 + sinh * sinh).sqrt() * sinh / divisor;
    C::new(if x == 0.0 { x } else { re }, tangent / divisor)
}

#[device]
pub fn acos(z: C) -> C {
    if is_huge(z) {
        return C::new(z.im.abs().atan2(z.re), (log_norm(z) + LN_2).copysign(-z.im));
    }
    let (below, above) = (sqrt(C::new(1.0 - z.re, -z.im)), sqrt(C::new(1.0 + z.re, z.im)));
    let re = if z.re == 0.0 { FRAC_PI_2 } else { 2.0 * below.re.atan2(above.re) };
    C::new(re, (above.re * below.im - above.im * below.re).asinh())
}

#[device]
pub fn acosh(z: C) -> C {
    let value = acos(z);
    C::new(value.im.abs(), value.re.copysign(z.im))
}

#[device]
pub fn asinh(z: C) -> C {
    if is_huge(z) {
        return C::new((log_norm(z) + LN_2).copysign(z.re), z.im.atan2(z.re.abs()));
    }
    let (above, below) = (sqrt(C::new(1.0 + z.im, -z.re)), sqrt(C::new(1.0 - z.im, z.re)));
    let im = z.im.atan2(above.re * below.re - above.im * below.im);
    C::new((above.re * below.im - below.re * above.im).asinh(), if z.im == 0.0 { z.im } else { im })
}

#[device]
pub fn atanh(z: C) -> C {
    let (x, y) = (z.re.abs(), z.im);
    if is_huge(z) {
        let half = z.scale(0.5).norm();
        let re = if half.is_infinite() { 0.0 } else { 0.25 * x / half / half };
        return C::new(re.copysign(z.re), if y.is_nan() { y } else { FRAC_PI_2.copysign(y) });
    }
    let re = if x == 0.0 {
        x
    } else if x == 1.0 {
        0.5 * (2.0.hypot(y).ln() - y.abs().ln())
    } else {
        0.25 * (4.0 * x / ((1.0 - x) * (1.0 - x) + y * y)).ln_1p()
    };
    C::new(re.copysign(z.re), 0.5 * (2.0 * y).atan2((1.0 - x) * (1.0 + x) - y * y))
}
