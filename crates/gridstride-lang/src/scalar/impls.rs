//! The table of scalar types. These bodies define what each operation means on every back end.

use half::{bf16, f16};

use super::{Arithmetic, Float, Int, Num, Scalar, ScalarType, halves, methods, rounding, sealed};
use crate::call::Constant;
use crate::element::{Element, ElementType, Kind};
use crate::ir::Expr;
use crate::lower::{Builder, Value};
use crate::param::{Binder, Param, Visit};

const _: () = assert!(usize::BITS == 64, "gridstride needs a 64-bit target");

macro_rules! scalars {
    ($($ty:ty),*) => {$(
        impl sealed::Sealed for $ty {}

        // SAFETY: zero bits are a value of every scalar type.
        unsafe impl Element for $ty {
            type Widened = <Self as Scalar>::Compute;
            const ELEMENT: &'static ElementType = &ElementType::of::<Self>(Kind::Scalar(Self::TYPE));
            methods! {
                fn to_widened(self) -> Self::Widened = self.cast();
                fn from_widened(value: Self::Widened) -> Self = value.cast();
            }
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

            fn declare(builder: &mut Builder, name: &str, _: usize) -> Value {
                Value::Scalar(builder.scalar_param(name, Self::TYPE))
            }

            fn bind(arg: &Self, binder: &mut dyn Binder) -> Self {
                binder.scalar(arg.to_word());
                *arg
            }

            #[inline(always)]
            unsafe fn from_raw(raw: &Self, _: Visit<'_>) -> Self {
                *raw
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
    type Unsigned = u8;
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
            type Unsigned = $bits;
            const TYPE: ScalarType = ScalarType::$variant;
            primitive_casts!();
            methods! {
                fn cast<To>(self) -> To = To::$cast(self as _);
                fn to_word(self) -> u64 = self as $bits as u64;
                fn from_word(word: u64) -> Self = word as Self;
            }
        }

        impl Arithmetic for $ty {
            methods! {
                fn native_add(self, other: Self) -> Self = self.wrapping_add(other);
                fn native_sub(self, other: Self) -> Self = self.wrapping_sub(other);
                fn native_mul(self, other: Self) -> Self = self.wrapping_mul(other);
                fn native_div(self, other: Self) -> Self = self.wrapping_div(other);
                fn native_neg(self) -> Self = self.wrapping_neg();
                fn is_integer_zero(self) -> bool = self == 0;
            }
        }

        impl Num for $ty {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;
            methods! {
                fn native_rem(self, other: Self) -> Self = self.wrapping_rem(other);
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
        impl Arithmetic for $ty {
            methods! {
                fn native_add(self, other: Self) -> Self = (self.to_widened() + other.to_widened()).cast();
                fn native_sub(self, other: Self) -> Self = (self.to_widened() - other.to_widened()).cast();
                fn native_mul(self, other: Self) -> Self = (self.to_widened() * other.to_widened()).cast();
                fn native_div(self, other: Self) -> Self = (self.to_widened() / other.to_widened()).cast();
                fn native_neg(self) -> Self = -self;
            }
        }

        impl Num for $ty {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;
            methods! {
                fn native_rem(self, other: Self) -> Self = (self.to_widened() % other.to_widened()).cast();
                fn native_abs(self) -> Self = self.to_widened().abs().cast();
            }
        }

        impl Float for $ty {
            type Wide = $wide;
            type Bits = $bits;
            methods! {
                fn native_sqrt(self) -> Self = self.to_widened().sqrt().cast();
                fn native_mul_add(self, factor: Self, addend: Self) -> Self =
                    self.to_widened().mul_add(factor.to_widened(), addend.to_widened()).cast();
            }
        }
    };
}

macro_rules! wide_floats {
    ($($ty:ident: $variant:ident, $bits:ty, $cast:ident;)*) => {$(
        impl Scalar for $ty {
            type Compute = Self;
            type Unsigned = $bits;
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
    ($($ty:ident: $variant:ident, $widen:ident, $narrow:ident;)*) => {$(
        impl Scalar for $ty {
            type Compute = f32;
            type Unsigned = u16;
            const TYPE: ScalarType = ScalarType::$variant;
            methods! {
                fn cast<To>(self) -> To = To::cast_from_f32(halves::$widen(self));
                fn to_word(self) -> u64 = self.to_bits().into();
                fn from_word(word: u64) -> Self = Self::from_bits(word as u16);
                fn cast_from_i64(value: i64) -> Self = halves::$narrow(rounding::i64_to_odd(value));
                fn cast_from_u64(value: u64) -> Self = halves::$narrow(rounding::u64_to_odd(value));
                fn cast_from_f32(value: f32) -> Self = halves::$narrow(value);
                fn cast_from_f64(value: f64) -> Self = halves::$narrow(rounding::f64_to_odd(value));
            }
        }
        float_arithmetic!($ty: f32, u16, $ty::ZERO, $ty::ONE);
    )*};
}
half_floats! {
    f16: F16, widen_f16, narrow_f16;
    bf16: BF16, widen_bf16, narrow_bf16;
}
