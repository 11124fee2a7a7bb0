//! The methods that scalars and slices have inside a kernel. Every device function imports these.
#![allow(missing_docs)]

use gridstride_macros::device;

use crate::ir::Op;
use crate::lower::Value;
use crate::{Float, Int, Num, Scalar};

#[device]
pub trait NumMethods: Num {
    /// The lesser value. As in Rust, a NaN loses to any number.
    #[allow(clippy::eq_op)]
    fn min(self, other: Self) -> Self {
        if other < self || self != self { other } else { self }
    }

    /// The greater value. As in Rust, a NaN loses to any number.
    #[allow(clippy::eq_op)]
    fn max(self, other: Self) -> Self {
        if other > self || self != self { other } else { self }
    }

    #[lower(|builder, args| builder.apply_op(Op::Abs, args))]
    fn abs(self) -> Self {
        self.native_abs()
    }
}

impl<T: Num> NumMethods for T {}

#[device]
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

    fn div_ceil(self, divisor: Self) -> Self {
        let remainder = self % divisor;
        let rounds_up =
            remainder != Self::ZERO && (remainder > Self::ZERO) == (divisor > Self::ZERO);
        self / divisor + rounds_up as Self
    }
}

impl<T: Int> IntMethods for T {}

#[device]
#[allow(clippy::wrong_self_convention)]
pub trait FloatMethods: Float {
    #[lower(|builder, args| builder.apply_op(Op::MulAdd, args))]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.native_mul_add(factor, addend)
    }

    #[lower(|builder, args| builder.apply_op(Op::Sqrt, args))]
    fn sqrt(self) -> Self {
        self.native_sqrt()
    }

    #[lower(|_, args| Ok(args[0].scalar().bitcast(Self::Bits::TYPE).into()))]
    fn to_bits(self) -> Self::Bits {
        Scalar::from_word(self.to_word())
    }

    #[lower(|_, args| Ok(args[0].scalar().bitcast(Self::TYPE).into()))]
    fn from_bits(bits: Self::Bits) -> Self {
        Self::from_word(bits.to_word())
    }

    #[allow(clippy::eq_op)]
    fn is_nan(self) -> bool {
        self != self
    }

    fn is_finite(self) -> bool {
        self.abs() < Self::HIGHEST
    }

    fn wide(self) -> Self::Wide {
        self as Self::Wide
    }

    fn narrow(value: Self::Wide) -> Self {
        value as Self
    }
}

impl<T: Float> FloatMethods for T {}

#[device]
pub trait SliceMethods<'a, T: Scalar> {
    fn len(self) -> usize;

    fn is_empty(self) -> bool;

    /// # Safety
    ///
    /// `index` is below the length.
    unsafe fn get_unchecked(self, index: usize) -> &'a T;
}

#[device]
impl<'a, T: Scalar> SliceMethods<'a, T> for &'a [T] {
    #[lower(|_, args| Ok(args[0].slice().len.into()))]
    fn len(self) -> usize {
        <[T]>::len(self)
    }

    fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[lower(|builder, args| {
        let element = builder.element(&args[0], args[1].scalar());
        builder.borrow(Value::Element(element))
    })]
    unsafe fn get_unchecked(self, index: usize) -> &'a T {
        // SAFETY: the caller's promise.
        unsafe { <[T]>::get_unchecked(self, index) }
    }
}
