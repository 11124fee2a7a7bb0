//! The table of scalar types. These bodies define what each operation means on every back end.

use half::{bf16, f16};

use super::{Float, Int, Num, Scalar, ScalarType, rounding, sealed};
use crate::call::Constant;
use crate::ir::Expr;
use crate::lower::{Builder, Value};
use crate::param::{Binding, Param};
use crate::words::Words;

const _: () = assert!(usize::BITS == 64, "gridstride needs a 64-bit target");

/// Inlined methods, one a line.
macro_rules! methods {
    ($(fn $name:ident $(<$generic:ident>)? ($($params:tt)*) -> $output:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name $(<$generic: Scalar>)? ($($params)*) -> $output { $body }
    )*};
}

macro_rules! scalars {
    ($($ty:ty),*) => {$(
        impl sealed::Sealed for $ty {}

        impl Words for $ty {
            const COUNT: usize = 1;
        }

        impl Constant for $ty {
            fn to_value(&self) -> Value {
                Value::Scalar(Expr::constant(*self))
            }
        }

        // SAFETY: one scalar is declared and one is bound.
        unsafe impl Param for $ty {
            type Arg = Self;
            type Raw = Self;

            fn declare(builder: &mut Builder, name: &str, _: &Expr) -> Value {
                Value::Scalar(builder.scalar_param(name, Self::TYPE))
            }

            fn bind(arg: &Self, visit: &mut dyn FnMut(Binding<'_>)) -> Self {
                visit(Binding::Scalar(arg.to_word()));
                *arg
            }

            #[inline(always)]
            unsafe fn from_raw(raw: Self, _: usize) -> Self {
                raw
            }
        }
    )*};
}
scalars!(bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f16, bf16, f32, f64);

macro_rules! primitive_casts {
    () => {
        methods! {
            fn cast_from_i64(value: i64) -> Self = value as Self;
            fn cast_from_u64(value: u64) -> Self = value as Self;
            fn cast_from_f32(value: f32) -> Self = value as Self;
            fn cast_from_f64(value: f64) -> Self = value as Self;
        }
    };
}

impl Scalar for bool {
    type Compute = Self;
    const TYPE: ScalarType = ScalarType::Bool;
    methods! {
        fn cast<To>(self) -> To = To::cast_from_u64(self.into());
        fn to_word(self) -> u64 = self.into();
        fn from_word(word: u64) -> Self = word != 0;
        fn cast_from_i64(value: i64) -> Self = value != 0;
        fn cast_from_u64(value: u64) -> Self = value != 0;
        fn cast_from_f32(value: f32) -> Self = value != 0.0;
        fn cast_from_f64(value: f64) -> Self = value != 0.0;
    }
}

macro_rules! integers {
    ($($ty:ident: $variant:ident, $bits:ty, $cast:ident;)*) => {$(
        impl Scalar for $ty {
            type Compute = Self;
            const TYPE: ScalarType = ScalarType::$variant;
            primitive_casts!();
            methods! {
                fn cast<To>(self) -> To = To::$cast(self as _);
                fn to_word(self) -> u64 = self as $bits as u64;
                fn from_word(word: u64) -> Self = word as Self;
            }
        }

        impl Num for $ty {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;
            methods! {
                fn native_add(self, other: Self) -> Self = self.wrapping_add(other);
                fn native_sub(self, other: Self) -> Self = self.wrapping_sub(other);
                fn native_mul(self, other: Self) -> Self = self.wrapping_mul(other);
                fn native_div(self, other: Self) -> Self = self.wrapping_div(other);
                fn native_rem(self, other: Self) -> Self = self.wrapping_rem(other);
                fn native_neg(self) -> Self = self.wrapping_neg();
                fn native_abs(self) -> Self = self.abs_diff(0) as Self;
            }
        }

        impl Int for $ty {
            methods! {
                fn native_shl(self, bits: u32) -> Self = self.wrapping_shl(bits);
                fn native_shr(self, bits: u32) -> Self = self.wrapping_shr(bits);
            }
        }
    )*};
}
integers! {
    i8: I8, u8, cast_from_i64;
    i16: I16, u16, cast_from_i64;
    i32: I32, u32, cast_from_i64;
    i64: I64, u64, cast_from_i64;
    isize: I64, u64, cast_from_i64;
    u8: U8, u8, cast_from_u64;
    u16: U16, u16, cast_from_u64;
    u32: U32, u32, cast_from_u64;
    u64: U64, u64, cast_from_u64;
    usize: U64, u64, cast_from_u64;
}

/// Arithmetic in `$wide`, rounded once. For a half type, `+ - * /` and `sqrt` are then correctly
/// rounded too, since `f32` has more than twice the digits.
macro_rules! float_arithmetic {
    ($ty:ident: $wide:ident, $bits:ty, $zero:expr, $one:expr) => {
        impl Num for $ty {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;
            methods! {
                fn native_add(self, other: Self) -> Self = ($wide::from(self) + $wide::from(other)).cast();
                fn native_sub(self, other: Self) -> Self = ($wide::from(self) - $wide::from(other)).cast();
                fn native_mul(self, other: Self) -> Self = ($wide::from(self) * $wide::from(other)).cast();
                fn native_div(self, other: Self) -> Self = ($wide::from(self) / $wide::from(other)).cast();
                fn native_rem(self, other: Self) -> Self = ($wide::from(self) % $wide::from(other)).cast();
                fn native_neg(self) -> Self = -self;
                fn native_abs(self) -> Self = $wide::from(self).abs().cast();
            }
        }

        impl Float for $ty {
            type Wide = $wide;
            type Bits = $bits;
            methods! {
                fn native_sqrt(self) -> Self = $wide::from(self).sqrt().cast();
                fn native_mul_add(self, factor: Self, addend: Self) -> Self =
                    $wide::from(self).mul_add(factor.into(), addend.into()).cast();
            }
        }
    };
}

macro_rules! wide_floats {
    ($($ty:ident: $variant:ident, $bits:ty, $cast:ident;)*) => {$(
        impl Scalar for $ty {
            type Compute = Self;
            const TYPE: ScalarType = ScalarType::$variant;
            primitive_casts!();
            methods! {
                fn cast<To>(self) -> To = To::$cast(self);
                fn to_word(self) -> u64 = self.to_bits().into();
                fn from_word(word: u64) -> Self = Self::from_bits(word as $bits);
            }
        }
        float_arithmetic!($ty: $ty, $bits, 0.0, 1.0);
    )*};
}
wide_floats! {
    f32: F32, u32, cast_from_f32;
    f64: F64, u64, cast_from_f64;
}

macro_rules! half_floats {
    ($($ty:ident: $variant:ident;)*) => {$(
        impl Scalar for $ty {
            type Compute = f32;
            const TYPE: ScalarType = ScalarType::$variant;
            methods! {
                fn cast<To>(self) -> To = To::cast_from_f32(self.to_f32());
                fn to_word(self) -> u64 = self.to_bits().into();
                fn from_word(word: u64) -> Self = Self::from_bits(word as u16);
                fn cast_from_i64(value: i64) -> Self = Self::from_f32(rounding::i64_to_odd(value));
                fn cast_from_u64(value: u64) -> Self = Self::from_f32(rounding::u64_to_odd(value));
                fn cast_from_f32(value: f32) -> Self = Self::from_f32(value);
                fn cast_from_f64(value: f64) -> Self = Self::from_f32(rounding::f64_to_odd(value));
            }
        }
        float_arithmetic!($ty: f32, u16, $ty::ZERO, $ty::ONE);
    )*};
}
half_floats! {
    f16: F16;
    bf16: BF16;
}
