//! The methods of scalars, apart from the maths functions.

use gridstride_macros::device;

use crate::ir::{Expr, Op};
use crate::lower::{Lowered, Value};
use crate::{Float, Int, Num, Scalar, ScalarType};

#[device]
#[allow(clippy::eq_op)]
pub trait NumMethods: Num {
    /// The lesser value. As in Rust, a NaN loses to any number.
    fn min(self, other: Self) -> Self {
        if other < self || (const { Self::TYPE.is_float() } && self != self) { other } else { self }
    }

    /// The greater value. As in Rust, a NaN loses to any number.
    fn max(self, other: Self) -> Self {
        if other > self || (const { Self::TYPE.is_float() } && self != self) { other } else { self }
    }

    #[track_caller]
    fn clamp(self, least: Self, most: Self) -> Self {
        assert!(least <= most, "the bounds of `clamp` are reversed or NaN");
        let raised = if self < least { least } else { self };
        if raised > most { most } else { raised }
    }

    #[lower(|builder, args| builder.apply_op(Op::Abs, args))]
    fn abs(self) -> Self {
        self.native_abs()
    }

    /// For a float, 1 with the value's sign, or NaN. For an integer, −1, 0 or 1.
    fn signum(self) -> Self {
        let is_negative = if const { Self::TYPE.is_float() } {
            bits(self) >> const { 8 * size_of::<Self>() - 1 } != 0
        } else {
            self < Self::ZERO
        };
        let keeps = self != self || (const { Self::TYPE.is_int() } && self == Self::ZERO);
        if keeps {
            self
        } else if is_negative {
            -Self::ONE
        } else {
            Self::ONE
        }
    }

    #[track_caller]
    fn rem_euclid(self, divisor: Self) -> Self {
        let remainder = self % divisor;
        if remainder < Self::ZERO { remainder + divisor.abs() } else { remainder }
    }
}

impl<T: Num> NumMethods for T {}

/// The bits of `value`, padded with zeros.
#[device]
#[lower(|_, args| Ok(args[0].scalar().bitcast(T::TYPE.bits()).cast(ScalarType::U64).into()))]
fn bits<T: Scalar>(value: T) -> u64 {
    value.to_word()
}

#[device]
pub(crate) fn same_bits<T: Scalar>(a: T, b: T) -> bool {
    bits(a) == bits(b)
}

/// Applies `op`, which takes 32 or 64 bits, to an integer that is padded with zeros.
fn on_bits(op: Op, value: &Value) -> Expr {
    let (value, ty) = (value.scalar(), value.scalar().ty().scalar());
    let word = if ty.size() == 8 { ScalarType::U64 } else { ScalarType::U32 };
    Expr::op(op, [value.bitcast(ty.bits()).cast(word)])
}

fn padding<T>() -> Expr {
    Expr::constant(32_u32.saturating_sub(8 * size_of::<T>() as u32))
}

fn leading_zeros<T>(args: &[Value]) -> Lowered {
    let zeros = on_bits(Op::LeadingZeros, &args[0]).cast(ScalarType::U32);
    Ok(Expr::op(Op::Sub, [zeros, padding::<T>()]).into())
}

fn reverse_bits<T: Int>(args: &[Value]) -> Lowered {
    let reversed = on_bits(Op::ReverseBits, &args[0]);
    Ok(Expr::op(Op::Shr, [reversed, padding::<T>()]).cast(T::TYPE).into())
}

#[device]
#[track_caller]
#[allow(clippy::wrong_self_convention)]
pub trait IntMethods: Int {
    fn wrapping_add(self, other: Self) -> Self {
        self + other
    }

    fn wrapping_sub(self, other: Self) -> Self {
        self - other
    }

    fn wrapping_mul(self, other: Self) -> Self {
        self * other
    }

    fn wrapping_neg(self) -> Self {
        -self
    }

    fn saturating_add(self, other: Self) -> Self {
        let (sum, falls) = (self + other, other < Self::ZERO);
        let limit = if falls { Self::LOWEST } else { Self::HIGHEST };
        if (sum < self) != falls { limit } else { sum }
    }

    fn saturating_sub(self, other: Self) -> Self {
        let (difference, rises) = (self - other, other < Self::ZERO);
        let limit = if rises { Self::HIGHEST } else { Self::LOWEST };
        if (difference > self) != rises { limit } else { difference }
    }

    fn div_ceil(self, divisor: Self) -> Self {
        let remainder = self % divisor;
        let rounds_up =
            remainder != Self::ZERO && (remainder > Self::ZERO) == (divisor > Self::ZERO);
        self / divisor + rounds_up as Self
    }

    fn next_multiple_of(self, factor: Self) -> Self {
        self.div_ceil(factor) * factor
    }

    fn is_multiple_of(self, factor: Self) -> bool {
        if factor == Self::ZERO { self == Self::ZERO } else { self % factor == Self::ZERO }
    }

    fn is_power_of_two(self) -> bool {
        self > Self::ZERO && self & (self - Self::ONE) == Self::ZERO
    }

    fn pow(self, exponent: u32) -> Self {
        power(self, exponent)
    }

    #[lower(|_, args| Ok(on_bits(Op::CountOnes, &args[0]).cast(ScalarType::U32).into()))]
    fn count_ones(self) -> u32 {
        self.to_word().count_ones()
    }

    #[lower(|_, args| leading_zeros::<Self>(args))]
    fn leading_zeros(self) -> u32 {
        self.to_word().leading_zeros() - (64 - 8 * size_of::<Self>() as u32)
    }

    fn trailing_zeros(self) -> u32 {
        (!self & (self - Self::ONE)).count_ones()
    }

    #[lower(|_, args| reverse_bits::<Self>(args))]
    fn reverse_bits(self) -> Self {
        Self::from_word(self.to_word().reverse_bits() >> (64 - 8 * size_of::<Self>()))
    }

    fn rotate_left(self, count: u32) -> Self {
        let width = const { 8 * size_of::<Self>() as u32 };
        self << count | (bits(self) >> (-count % width)) as Self
    }

    fn rotate_right(self, count: u32) -> Self {
        self.rotate_left(-count)
    }
}

impl<T: Int> IntMethods for T {}

#[device]
fn power<T: Num>(mut base: T, mut exponent: u32) -> T {
    let mut result = T::ONE;
    while exponent != 0 {
        result = if exponent & 1 == 1 { result * base } else { result };
        (base, exponent) = (base * base, exponent >> 1);
    }
    result
}

#[device]
#[allow(clippy::wrong_self_convention, clippy::eq_op)]
pub trait FloatMethods: Float {
    #[lower(|builder, args| builder.apply_op(Op::MulAdd, args))]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.native_mul_add(factor, addend)
    }

    #[lower(|builder, args| builder.apply_op(Op::Sqrt, args))]
    fn sqrt(self) -> Self {
        self.native_sqrt()
    }

    fn recip(self) -> Self {
        Self::ONE / self
    }

    /// By repeated squaring, in the wide type.
    fn powi(self, exponent: i32) -> Self {
        let magnitude = power(self.wide(), exponent.abs() as u32);
        Self::narrow(if exponent < 0 { magnitude.recip() } else { magnitude })
    }

    /// On the bits, since widening a NaN may lose its sign.
    fn copysign(self, sign: Self) -> Self {
        let mask = Self::Bits::HIGHEST >> 1;
        Self::from_bits(self.to_bits() & mask | sign.to_bits() & !mask)
    }

    fn fract(self) -> Self {
        self - self.trunc()
    }

    fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }

    #[lower(|_, args| Ok(args[0].scalar().bitcast(Self::Bits::TYPE).into()))]
    fn to_bits(self) -> Self::Bits {
        Scalar::from_word(self.to_word())
    }

    #[lower(|_, args| Ok(args[0].scalar().bitcast(Self::TYPE).into()))]
    fn from_bits(bits: Self::Bits) -> Self {
        Self::from_word(bits.to_word())
    }

    fn is_nan(self) -> bool {
        self != self
    }

    fn is_finite(self) -> bool {
        self.abs() < Self::HIGHEST
    }

    fn is_infinite(self) -> bool {
        self.abs() == Self::HIGHEST
    }

    fn is_sign_negative(self) -> bool {
        self.to_bits().leading_zeros() == 0
    }

    fn is_sign_positive(self) -> bool {
        !self.is_sign_negative()
    }

    fn wide(self) -> Self::Wide {
        self as Self::Wide
    }

    fn narrow(value: Self::Wide) -> Self {
        value as Self
    }
}

impl<T: Float> FloatMethods for T {}
