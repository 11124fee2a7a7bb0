//! The scalar types, and the traits that generic kernels bound them by.

mod halves;
mod impls;
mod rounding;
mod types;

use std::fmt::Debug;
use std::ops::{BitAnd, BitOr, BitXor, Not};

pub use types::ScalarType;

use crate::Element;
use crate::maths::Maths;

pub(crate) mod sealed {
    pub trait Sealed {}
}

/// Inlined methods, one a line.
macro_rules! methods {
    ($(fn $name:ident $(<$generic:ident>)? ($($params:tt)*) -> $output:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name $(<$generic: Scalar>)? ($($params)*) -> $output { $body }
    )*};
}
pub(crate) use methods;

/// A single value: `bool`, an integer, `f16`, `bf16`, `f32` or `f64`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a scalar of the kernel language",
    note = "the scalars are bool, the integers up to 64 bits, f16, bf16, f32 and f64"
)]
pub trait Scalar:
    sealed::Sealed + Element<Widened = <Self as Scalar>::Compute> + PartialOrd + Debug + Default
{
    /// The type in which launches compute with this one: `f32` for the half types, else itself.
    type Compute: Scalar<Compute = Self::Compute> + Element<Widened = Self::Compute>;

    /// The unsigned integer of the same size.
    #[doc(hidden)]
    type Unsigned: Int;

    /// This type as a value.
    const TYPE: ScalarType;

    /// Converts as `as` does in a kernel: integers wrap, floats round to nearest even, a float
    /// saturates into an integer, and everything but zero is `true`.
    fn cast<To: Scalar>(self) -> To;

    /// The value's bits, padded with zeros.
    #[doc(hidden)]
    fn to_word(self) -> u64;
    #[doc(hidden)]
    fn from_word(word: u64) -> Self;

    // Every cast goes through one of these four types, which holds its source exactly.
    #[doc(hidden)]
    fn cast_from_i64(value: i64) -> Self;
    #[doc(hidden)]
    fn cast_from_u64(value: u64) -> Self;
    #[doc(hidden)]
    fn cast_from_f32(value: f32) -> Self;
    #[doc(hidden)]
    fn cast_from_f64(value: f64) -> Self;
}

/// A number with `+ - * /` in a kernel: a [`Num`], or a [`Complex`](crate::Complex) of a [`Float`].
#[diagnostic::on_unimplemented(
    message = "a kernel cannot do arithmetic on `{Self}`",
    note = "bound a generic type by `Num`, `Int` or `Float`",
    note = "operators take two scalars or complex numbers of one type: give your own type methods"
)]
pub trait Arithmetic: sealed::Sealed + Element {
    #[doc(hidden)]
    fn native_add(self, other: Self) -> Self;
    #[doc(hidden)]
    fn native_sub(self, other: Self) -> Self;
    #[doc(hidden)]
    fn native_mul(self, other: Self) -> Self;
    #[doc(hidden)]
    fn native_div(self, other: Self) -> Self;
    #[doc(hidden)]
    fn native_neg(self) -> Self;

    /// Whether dividing by this is a fault.
    #[doc(hidden)]
    #[inline(always)]
    fn is_integer_zero(self) -> bool {
        false
    }
}

/// A scalar with arithmetic: an [`Int`] or a [`Float`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer or a float",
    note = "bound a generic type by `Num`, `Int` or `Float`"
)]
pub trait Num: Scalar + Arithmetic {
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;
    /// The least value: minus infinity for a float.
    const LOWEST: Self;
    /// The greatest value: infinity for a float.
    const HIGHEST: Self;

    #[doc(hidden)]
    fn native_rem(self, other: Self) -> Self;
    #[doc(hidden)]
    fn native_abs(self) -> Self;
}

/// An integer, which has the bit operators, shifts and ranges in a kernel.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer of the kernel language")]
pub trait Int:
    Num<Compute = Self>
    + Ord
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
{
    #[doc(hidden)]
    fn native_shl(self, bits: u32) -> Self;
    #[doc(hidden)]
    fn native_shr(self, bits: u32) -> Self;
}

/// A floating-point number, which has the maths functions in a kernel.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a floating-point type")]
pub trait Float: Num<Compute = <Self as Float>::Wide> {
    /// The type to add and multiply in: `f32` for the half types, else this type.
    type Wide: Float<Wide = Self::Wide, Compute = Self::Wide>
        + Element<Widened = Self::Wide>
        + Maths;
    /// The unsigned integer of the same size.
    type Bits: Int;

    #[doc(hidden)]
    fn native_mul_add(self, factor: Self, addend: Self) -> Self;
    #[doc(hidden)]
    fn native_sqrt(self) -> Self;
}
