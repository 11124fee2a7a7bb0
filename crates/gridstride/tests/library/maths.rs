//! The maths functions against the C library's, and the other methods against Rust's own.

use std::f64::consts::PI;

use gridstride::{Buffer, Complex, Device, Float, Int, Scalar, bf16, f16, kernel};

use crate::support::{Outcome, buffer, size};

mod c {
    unsafe extern "C" {
        pub safe fn asinh(x: f64) -> f64;
        pub safe fn acosh(x: f64) -> f64;
        pub safe fn atanh(x: f64) -> f64;
        pub safe fn erf(x: f64) -> f64;
        pub safe fn erfc(x: f64) -> f64;
        pub safe fn tgamma(x: f64) -> f64;
    }
}

/// A function's name, its greatest error in ulps as the manual has it, and its value in `f64`.
type Reference = (&'static str, f64, fn(f64, f64) -> f64);

macro_rules! functions {
    ($x:ident, $y:ident: $($ulps:literal $name:ident($($other:ident)?) = $reference:expr;)*) => {
        #[allow(unused_variables)]
        const REFERENCES: &[Reference] = &[$((stringify!($name), $ulps as f64, |$x, $y| $reference)),*];
        const COUNT: usize = REFERENCES.len();

        #[kernel]
        fn functions<T: Float>(i: usize, pairs: &[(T, T)], out: &mut [T; COUNT]) {
            let ($x, $y) = pairs[i];
            *out = [$($x.$name($($other)?)),*];
        }
    };
}

functions! {
    x, y:
    0 abs() = x.abs(); 0 floor() = x.floor(); 0 ceil() = x.ceil(); 0 trunc() = x.trunc();
    0 round() = x.round(); 0 round_ties_even() = x.round_ties_even(); 0 fract() = x.fract();
    0 signum() = x.signum(); 0 copysign(y) = x.copysign(y); 0.5 sqrt() = x.sqrt();
    0.5 recip() = x.recip(); 2 rsqrt() = x.sqrt().recip(); 4 cbrt() = x.cbrt();
    4 hypot(y) = x.hypot(y); 2 exp() = x.exp(); 2 exp2() = x.exp2(); 4 exp_m1() = x.exp_m1();
    2 ln() = x.ln(); 2 log2() = x.log2(); 4 log10() = x.log10(); 2 ln_1p() = x.ln_1p();
    4 powf(y) = x.powf(y); 2 sin() = x.sin(); 2 cos() = x.cos(); 4 tan() = x.tan();
    4 asin() = x.asin(); 4 acos() = x.acos(); 4 atan() = x.atan(); 4 atan2(y) = x.atan2(y);
    4 sinh() = x.sinh(); 4 cosh() = x.cosh(); 4 tanh() = x.tanh(); 4 asinh() = c::asinh(x);
    4 acosh() = c::acosh(x); 4 atanh() = c::atanh(x); 2 erf() = c::erf(x); 6 erfc() = c::erfc(x);
    10 gamma() = c::tgamma(x);
}

/// The distance from `found` to `exact`, in units of the last place of `T`.
fn ulps<T: Float>(found: T, exact: f64) -> f64 {
    let (found, rounded) = (found.cast::<f64>(), exact.cast::<T>());
    if found.is_nan() || exact.is_nan() || exact == 0.0 && found == 0.0 || exact.is_infinite() {
        return if format!("{found:?}") == format!("{exact:?}") { 0.0 } else { f64::INFINITY };
    }
    // Infinity counts as the number after the greatest.
    let greatest = T::HIGHEST.to_word() - 1;
    let value = |bits| T::from_word(bits).cast::<f64>();
    let place = exact.abs().cast::<T>().to_word().min(greatest - 1);
    let unit = value(place + 1) - value(place);
    if found == rounded.cast::<f64>() && found.is_infinite() {
        return 0.0;
    }
    (found.clamp(-value(greatest) - unit, value(greatest) + unit) - exact).abs() / unit
}

fn check_functions<T: Float>(device: &Device, pairs: Vec<(T, T)>) -> Outcome {
    let mut out = Buffer::zeros(device, pairs.len())?;
    functions::launch(device, pairs.len(), (&buffer(device, pairs.clone()), &mut out))?;
    let (out, mut failures) = (out.to_vec()?, Vec::new());
    for (k, &(name, bound, reference)) in REFERENCES.iter().enumerate() {
        let bound = match size_of::<T>() {
            2 => bound.min(0.51),
            // The reference has its own error here.
            8 if bound > 0.5 => bound + 1.0,
            _ => bound,
        };
        let errors = pairs.iter().zip(&out).map(|(&(x, y), found)| {
            (ulps(found[k], reference(x.cast(), y.cast())), x, y, found[k])
        });
        let worst = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        failures.extend((worst.0 > bound).then(|| format!("{} {name}: {worst:?}", T::TYPE)));
    }
    assert!(failures.is_empty(), "{failures:#?}");
    Ok(())
}

/// Any bits, everyday sizes, the surroundings of 1, and all pairs of special values.
fn arguments<T: Float>(count: usize) -> Vec<(T, T)> {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut draw = |kind| match kind % 4 {
        0 => T::from_word(rng.u64(..)),
        1 => (200.0 * rng.f64() - 100.0).cast(),
        2 => (8.0 * rng.f64() - 4.0).cast(),
        _ => (1.0 + (rng.f64() - 0.5) * 0.5_f64.powi(rng.i32(0..20))).cast(),
    };
    let special = [
        0.0,
        0.5,
        1.0,
        2.0,
        2.5,
        3.0,
        PI,
        88.7,
        89.4,
        103.5,
        709.7,
        710.4,
        744.0,
        f64::INFINITY,
        f64::NAN,
    ];
    let special = Vec::from_iter(special.iter().flat_map(|it| [it.cast::<T>(), (-it).cast()]));
    let pairs = special.iter().flat_map(|x| special.iter().map(|y| (*x, *y)));
    pairs.chain((0..count).map(|k| (draw(k), draw(k / 4)))).collect()
}

fn all_halves<T: Float>() -> Vec<(T, T)> {
    (0..1 << 16).map(|bits| (T::from_word(bits), T::from_word(bits * 40_503 % (1 << 16)))).collect()
}

#[kernel]
fn half_operators<T: Float>(
    i: usize,
    pairs: &[(T, T)],
    out: &mut ([T; 6], f32, f64, i32, [bool; 3]),
) {
    let (x, y) = pairs[i];
    let results = [x + y, x - y, x * y, x / y, x as f32 as T, x as f64 as T];
    *out = (results, x as f32, x as f64, x as i32, [x < y, x == y, x.is_sign_negative()]);
}

macro_rules! check_half_operators {
    ($device:expr, $ty:ty) => {
        let pairs = all_halves::<$ty>();
        let mut out = Buffer::zeros($device, pairs.len())?;
        half_operators::launch($device, pairs.len(), (&buffer($device, pairs.clone()), &mut out))?;
        for ((x, y), found) in pairs.into_iter().zip(out.to_vec()?) {
            let tests = [x < y, x == y, x.is_sign_negative()];
            let expected = (
                [x + y, x - y, x * y, x / y, x, x],
                x.to_f32(),
                x.to_f64(),
                x.to_f32() as i32,
                tests,
            );
            // The printed form tells the zeros apart, and makes all NaNs equal.
            assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{x:?} and {y:?}");
        }
    };
}

#[kernel]
fn integer_methods<T: Int>(i: usize, x: &[T], out: &mut ([T; 8], [u32; 3])) {
    let (a, b) = (x[i / x.len()], x[i % x.len()]);
    let (count, divisor) = (b as u32, b.clamp(T::ONE, T::HIGHEST));
    let values = [
        a.saturating_add(b),
        a.saturating_sub(b),
        a.pow(count % 9),
        a.reverse_bits(),
        a.rotate_left(count),
        a.rotate_right(count),
        a.rem_euclid(divisor),
        a.div_ceil(divisor),
    ];
    *out = (values, [a.count_ones(), a.leading_zeros(), a.trailing_zeros()]);
}

macro_rules! check_integer_methods {
    ($device:expr, $($ty:ty),*) => {$(
        let x: [$ty; 9] = [0, 1, 3, 64, 77, <$ty>::MAX, <$ty>::MIN, !0, !18];
        let mut out = Buffer::zeros($device, 81)?;
        integer_methods::launch($device, 81, (&buffer($device, x), &mut out))?;
        let expected = x.iter().flat_map(|&a| x.map(|b| {
            let (count, divisor) = (b as u32, b.max(1));
            let ceiling = -(-(a as i128)).div_euclid(divisor as i128) as $ty;
            let values = [
                a.saturating_add(b), a.saturating_sub(b), a.wrapping_pow(count % 9), a.reverse_bits(),
                a.rotate_left(count), a.rotate_right(count), a.rem_euclid(divisor), ceiling,
            ];
            (values, [a.count_ones(), a.leading_zeros(), a.trailing_zeros()])
        }));
        assert_eq!(out.to_vec()?, Vec::from_iter(expected), "{}", stringify!($ty));
    )*};
}

#[kernel]
fn complex_operations<T: Float>(i: usize, z: &[Complex<T>], out: &mut [Complex<T>; 10]) {
    let (a, b) = (z[i / z.len()], z[i % z.len()]);
    let mut c = a;
    c *= b;
    c -= a;
    let polar = Complex::from_polar(a.norm(), a.arg());
    *out = [
        a + b,
        c,
        a / b,
        -a.conj(),
        a.inv(),
        a.exp(),
        a.ln(),
        a.sqrt(),
        polar,
        b.scale(a.norm_sqr()),
    ];
    assert!((a == b) == (i / z.len() == i % z.len()));
}

fn check_complex<T: Float>(device: &Device, tolerance: f64) -> Outcome {
    let z = [(1.5, 0.0), (-4.0, 0.0), (0.0, -2.0), (0.25, 3.0), (-2.5, -0.5)]
        .map(|(re, im)| Complex::new(re, im));
    let mut out = Buffer::zeros(device, 25)?;
    let narrow = z.map(|z| Complex::<T>::new(z.re.cast(), z.im.cast()));
    complex_operations::launch(device, 25, (&buffer(device, narrow), &mut out))?;
    for (i, found) in out.to_vec()?.into_iter().enumerate() {
        let (a, b): (Complex<f64>, _) = (z[i / 5], z[i % 5]);
        let expected = [
            a + b,
            a * b - a,
            a / b,
            -a.conj(),
            a.inv(),
            a.exp(),
            a.ln(),
            a.sqrt(),
            a,
            b * a.norm_sqr(),
        ];
        for (found, expected) in found.iter().zip(expected) {
            let gap = (Complex::new(found.re.cast::<f64>(), found.im.cast()) - expected).norm();
            assert!(gap <= tolerance * expected.norm(), "{found:?} is not {expected}");
        }
    }
    Ok(())
}

#[kernel(fast_math)]
fn hurried(x: f32) -> f32 {
    (x * x + 1.0).rsqrt() + x.sin() / x.exp()
}

on_every_device!(
    fn functions_are_within_their_documented_errors(device: &Device) {
        check_functions(device, arguments::<f32>(size(device, 20_000, 300_000)))?;
        check_functions(device, arguments::<f64>(size(device, 20_000, 300_000)))?;
    }

    fn functions_on_every_half_value(device: &Device) {
        check_functions(device, all_halves::<f16>())?;
        check_functions(device, all_halves::<bf16>())?;
    }

    fn operators_and_conversions_on_every_half_value(device: &Device) {
        check_half_operators!(device, f16);
        check_half_operators!(device, bf16);
    }

    fn integer_methods_are_rusts(device: &Device) {
        check_integer_methods!(device, i8, u16, i32, u32, i64, u64);
    }

    fn complex_numbers_agree_with_num_complex(device: &Device) {
        check_complex::<f64>(device, 2e-15)?;
        check_complex::<f32>(device, 1e-6)?;
        check_complex::<f16>(device, 3e-3)?;
    }

    fn fast_math_stays_close(device: &Device) {
        let x = (0..100).map(|i| i as f32 / 40.0);
        let mut out = Buffer::<f32>::zeros(device, 100)?;
        hurried::map(device, (&buffer(device, x.clone()),), &mut out)?;
        let gap = |(x, y): (f32, f32)| (x.hypot(1.0).recip() + x.sin() * (-x).exp() - y).abs();
        assert!(x.zip(out.to_vec()?).map(gap).all(|gap| gap < 1e-5));
    }
);
