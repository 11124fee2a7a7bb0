//! Operators and casts on every scalar type, against plain Rust, bit for bit.

use gridstride::{Buffer, Device, Float, Int, Scalar, bf16, f16, kernel};

use crate::support::{Outcome, buffer};

const INTEGER_OPS: usize = 16;
const FLOAT_OPS: usize = 12;

/// Applies operator `i % OPS` to the pair `i / OPS` of `values`.
#[kernel]
fn integer_ops<T: Int>(i: usize, values: &[T], out: &mut T) {
    let (op, pair) = (i % INTEGER_OPS, i / INTEGER_OPS);
    let (a, b) = (values[pair / values.len()], values[pair % values.len()]);
    let divisor = if b == T::ZERO { T::ONE } else { b };
    let order =
        (a < b) as u8 | ((a <= b) as u8) << 1 | ((a == b) as u8) << 2 | ((a > b) as u8) << 3;
    let results = [
        a + b,
        a - b,
        a * b,
        a / divisor,
        a % divisor,
        -a,
        a.abs(),
        a & b,
        a | b,
        a ^ b,
        !a,
        a << b,
        a >> b,
        a.min(b),
        a.max(b),
        order as T,
    ];
    *out = results[op];
}

#[kernel]
fn float_ops<T: Float>(i: usize, values: &[T], out: &mut T) {
    let (op, pair) = (i % FLOAT_OPS, i / FLOAT_OPS);
    let (a, b) = (values[pair / values.len()], values[pair % values.len()]);
    let order = (a < b) as u8 | ((a >= b) as u8) << 1 | ((a != b) as u8) << 2;
    let kind = a.is_nan() as u8 | (a.is_finite() as u8) << 1;
    let results = [
        a + b,
        a - b,
        a * b,
        a / b,
        a % b,
        -a,
        a.abs().sqrt(),
        a * a - b,
        a.mul_add(a, -b),
        a.min(b).abs(),
        T::from_bits(b.to_bits()),
        (order | kind << 3) as T,
    ];
    *out = results[op];
}

#[kernel]
fn convert<From: Scalar, To: Scalar>(i: usize, from: &[From], to: &mut To) {
    *to = from[i] as To;
}

/// To every primitive type at once, each result as the bits of a `u64`.
#[kernel]
fn convert_to_all<T: Scalar>(i: usize, from: &[T], out: &mut u64) {
    let x = from[i / 10];
    let results = [
        x as i8 as u64,
        x as i16 as u64,
        x as i32 as u64,
        x as i64 as u64,
        x as u8 as u64,
        x as u16 as u64,
        x as u32 as u64,
        x as u64,
        if (x as f32).is_nan() { 0 } else { (x as f32).to_bits() as u64 },
        if (x as f64).is_nan() { 0 } else { (x as f64).to_bits() },
    ];
    *out = results[i % 10];
}

fn pairs<T: Copy>(values: &[T]) -> impl Iterator<Item = (T, T)> {
    values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b)))
}

/// The printed form tells the zeros apart, and makes all NaNs equal.
#[track_caller]
fn assert_same<T: Scalar>(found: &Buffer<T>, expected: impl IntoIterator<Item = T>) {
    let (found, expected) = (found.to_vec().unwrap(), Vec::from_iter(expected));
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(&expected).enumerate() {
        assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{} number {at}", T::TYPE);
    }
}

macro_rules! check_integers {
    ($device:expr, $($ty:ty),*) => {$({
        let values = [0, 1, 2, 7, 33, 65, 100, <$ty>::MAX, <$ty>::MAX / 3, <$ty>::MIN, !0, !6];
        let expected = pairs(&values).flat_map(|(a, b): ($ty, $ty)| {
            let divisor = if b == 0 { 1 } else { b };
            let order = u8::from(a < b) | u8::from(a <= b) << 1 | u8::from(a == b) << 2 | u8::from(a > b) << 3;
            [
                a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), a.wrapping_div(divisor),
                a.wrapping_rem(divisor), a.wrapping_neg(), (a as i128).unsigned_abs() as $ty, a & b, a | b,
                a ^ b, !a, a.wrapping_shl(b as u32), a.wrapping_shr(b as u32), a.min(b), a.max(b),
                order as $ty,
            ]
        });
        let mut out = Buffer::zeros($device, values.len().pow(2) * INTEGER_OPS)?;
        integer_ops::launch($device, out.len(), (&buffer($device, values), &mut out))?;
        assert_same(&out, expected);
        check_casts!($device, values);
    })*};
}

macro_rules! check_casts {
    ($device:expr, $values:expr) => {
        let expected = $values.into_iter().flat_map(|x| {
            [
                x as i8 as u64,
                x as i16 as u64,
                x as i32 as u64,
                x as i64 as u64,
                x as u8 as u64,
                x as u16 as u64,
                x as u32 as u64,
                x as u64,
                if (x as f32).is_nan() { 0 } else { (x as f32).to_bits().into() },
                if (x as f64).is_nan() { 0 } else { (x as f64).to_bits() },
            ]
        });
        let mut out = Buffer::zeros($device, $values.len() * 10)?;
        convert_to_all::launch($device, out.len(), (&buffer($device, $values), &mut out))?;
        assert_same(&out, expected);
    };
}

/// `$round` takes a result in `$wide` to `$ty`.
macro_rules! check_floats {
    ($device:expr, $ty:ty, $wide:ty, $round:expr) => {{
        let round = $round;
        let special =
            [<$ty>::MAX, <$ty>::MIN_POSITIVE, <$ty>::from_bits(1), <$ty>::INFINITY, <$ty>::NAN];
        let usual =
            [0.0, -0.0, 1.0, -2.5, 0.1, 1.0 / 3.0, 1.0 + <$wide>::from(<$ty>::EPSILON), 2049.0];
        let values = Vec::from_iter(usual.map(round).into_iter().chain(special));
        let expected = pairs(&values).flat_map(|(a, b)| {
            let (a, b) = (<$wide>::from(a), <$wide>::from(b));
            let order = u8::from(a < b) | u8::from(a >= b) << 1 | u8::from(a != b) << 2;
            let kind = u8::from(a.is_nan()) | u8::from(a.is_finite()) << 1;
            let results = [
                a + b,
                a - b,
                a * b,
                a / b,
                a % b,
                -a,
                a.abs().sqrt(),
                <$wide>::from(round(a * a)) - b,
                a.mul_add(a, -b),
                a.min(b).abs(),
                b,
                (order | kind << 3).into(),
            ];
            results.map(round)
        });
        let mut out = Buffer::zeros($device, values.len().pow(2) * FLOAT_OPS)?;
        float_ops::launch($device, out.len(), (&buffer($device, values.clone()), &mut out))?;
        assert_same(&out, expected);
    }};
}

fn check_conversion<From: Scalar, To: Scalar>(device: &Device, cases: &[(From, To)]) -> Outcome {
    let mut to = Buffer::zeros(device, cases.len())?;
    convert::launch(device, cases.len(), (&buffer(device, cases.iter().map(|it| it.0)), &mut to))?;
    assert_same(&to, cases.iter().map(|it| it.1));
    Ok(())
}

/// Around the midpoint of each pair of neighbours in `grid`, which ascends from an even value.
fn around_ties<T: Copy + Into<f64>>(grid: impl Iterator<Item = T>) -> Vec<(f64, T)> {
    let grid = Vec::from_iter(grid);
    let cases = grid.windows(2).enumerate().step_by(7).flat_map(|(at, pair)| {
        let tie = (pair[0].into() + pair[1].into()) / 2.0;
        [(tie.next_down(), pair[0]), (tie, pair[at % 2]), (tie.next_up(), pair[1])]
    });
    cases.collect()
}

on_every_device!(
    fn integers_wrap(device: &Device) {
        check_integers!(device, i8, i16, i32, i64, u8, u16, u32, u64, usize);
    }

    fn floats_round_each_operator_and_fuse_only_when_asked(device: &Device) {
        check_floats!(device, f64, f64, |it: f64| it);
        check_floats!(device, f32, f32, |it: f32| it);
        check_floats!(device, f16, f32, f16::from_f32);
        check_floats!(device, bf16, f32, bf16::from_f32);
    }

    fn casts_from_floats_saturate(device: &Device) {
        let values = [
            0.9,
            -0.9,
            -1.0,
            127.5,
            255.9,
            256.0,
            -129.0,
            7e4,
            2147483648.0,
            -2147483649.0,
            4294967296.0,
            9.3e18,
            -9.3e18,
            2e19,
            1e300,
            1e-46,
            f64::INFINITY,
            f64::NEG_INFINITY,
            f64::NAN,
        ];
        check_casts!(device, values);
        check_casts!(device, values.map(|it| it as f32));
        check_conversion(device, &[(0.0, false), (-0.0, false), (0.5, true), (f32::NAN, true)])?;
        check_conversion(
            device,
            &[(f16::MAX, 32767_i16), (f16::NAN, 0), (f16::from_f32(-1.5), -1)],
        )?;
        check_conversion(device, &[(true, f16::ONE), (false, f16::ZERO)])?;
    }

    fn casts_to_half_round_once(device: &Device) {
        check_conversion(device, &around_ties((0..0x7c00).map(f16::from_bits)))?;
        check_conversion(device, &around_ties((0..0x7f80).map(bf16::from_bits)))?;
        let just_above_tie = 1.0 + 2_f64.powi(-11) + 2_f64.powi(-40);
        let cases = [
            (just_above_tie, f16::from_bits(0x3c01)),
            (65520.0, f16::INFINITY),
            (-1e300, f16::NEG_INFINITY),
            (f64::NAN, f16::NAN),
        ];
        check_conversion(device, &cases)?;

        let (tie, below, above) =
            ((1 << 60) + (1 << 52), bf16::from_bits(0x5d80), bf16::from_bits(0x5d81));
        check_conversion(
            device,
            &[(tie as u64, below), (tie as u64 + 1, above), (u64::MAX, bf16::from_bits(0x5f80))],
        )?;
        check_conversion::<i64, _>(device, &[(-tie, -below), (-tie - 1, -above), (0, bf16::ZERO)])?;
        check_conversion(device, &[((1 << 30) + (1 << 22) + 1_i32, bf16::from_bits(0x4e81))])?;
        check_conversion(device, &[(bf16::MAX, f16::INFINITY), (bf16::ONE, f16::ONE)])?;
    }
);
