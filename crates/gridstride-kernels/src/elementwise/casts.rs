//! Conversions between dtypes.

use gridstride_lang::{Complex, Float, Scalar, bf16, f16};
use gridstride_macros::device;
use gridstride_runtime::formula::ScalarFunction;

use crate::{DType, with_dtype};

#[device]
fn to_complex<T: Float>(x: T) -> Complex<T> {
    Complex::new(x, T::ZERO)
}

#[device]
fn resized<From: Float, To: Float>(z: Complex<From>) -> Complex<To> {
    Complex::new(z.re as To, z.im as To)
}

#[device]
fn is_nonzero<T: Float>(z: Complex<T>) -> bool {
    (z.re != T::ZERO) | (z.im != T::ZERO)
}

#[device]
fn real_part<T: Float>(z: Complex<T>) -> T {
    z.re
}

/// The first step on the way between two dtypes that differ, and the dtype that it leads to. Only
/// the last step rounds.
pub fn first_step(from: DType, to: DType) -> (&'static ScalarFunction, DType) {
    macro_rules! unary {
        ($function:ident $(, $ty:ty)*) => { &const { ScalarFunction::unary($function::on_device::<$($ty),*>) } };
    }
    match (from, to) {
        (DType::F16, _) => (&const { ScalarFunction::cast::<f16, f32>() }, DType::F32),
        (DType::BF16, _) => (&const { ScalarFunction::cast::<bf16, f32>() }, DType::F32),
        (DType::C64, DType::C128) => (unary!(resized, f32, f64), to),
        (DType::C128, DType::C64) => (unary!(resized, f64, f32), to),
        (DType::C64, DType::Bool) => (unary!(is_nonzero, f32), to),
        (DType::C128, DType::Bool) => (unary!(is_nonzero, f64), to),
        (DType::C64, _) => (unary!(real_part, f32), DType::F32),
        (DType::C128, _) => (unary!(real_part, f64), DType::F64),
        (DType::F32, DType::C64) => (unary!(to_complex, f32), to),
        (DType::F64, DType::C128) => (unary!(to_complex, f64), to),
        _ => with_dtype!(from, T in [
            Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64
        ] => (cast_from::<T>(to.real()), to.real())),
    }
}

fn cast_from<From: Scalar>(to: DType) -> &'static ScalarFunction {
    with_dtype!(to, To in [
        Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
        F16 f16, BF16 bf16, F32 f32, F64 f64
    ] => &const { ScalarFunction::cast::<From, To>() })
}
