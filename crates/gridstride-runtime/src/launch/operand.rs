//! What an element-wise kernel can be given.

use gridstride_lang::param::{Region, Storage};
use gridstride_lang::{Scalar, ScalarType};

use crate::{Buffer, Reduced};

/// How an operand is stored. A program is built for each combination that occurs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// One value, from the host.
    Scalar(ScalarType),
    /// One value, in the device's memory.
    Reduced(ScalarType),
    /// A value for each element.
    Array(ScalarType),
    /// The output's old values.
    InPlace,
    /// The output itself, which comes after the operands.
    Output(ScalarType),
}

/// An operand of any type.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Scalar(ScalarType, u64),
    Reduced(ScalarType, Region<'a>),
    Array(ScalarType, Region<'a>),
    InPlace,
}

/// The part of [`Operand`] that does not depend on the kernel. It cannot be named from outside.
pub trait AsSource {
    fn source(&self) -> Source<'_>;
}

/// What can be passed for a parameter of type `T` of an element-wise kernel: a `T`, a
/// [`&Buffer`](Buffer) of a type that computes as `T`, a [`&Reduced<T>`](Reduced), or [`InPlace`].
#[diagnostic::on_unimplemented(
    message = "cannot pass `{Self}` for an element-wise parameter of type `{T}`",
    note = "pass a scalar, a `&Buffer`, a `&Reduced` or `InPlace`",
    note = "half is storage: a kernel takes buffers of f16 and bf16 as f32"
)]
pub trait Operand<T>: AsSource {}

/// A type of element that can hold the results of a kernel that returns `T`.
#[diagnostic::on_unimplemented(message = "a buffer of `{Self}` cannot hold results of type `{T}`")]
pub trait Stores<T>: Scalar<Compute = T> {}

impl<S: Scalar> Stores<S::Compute> for S {}

/// An operand that stands for the output's old values, as in `y = a * x + y`.
#[derive(Clone, Copy, Debug)]
pub struct InPlace;

impl<T: Scalar<Compute = T>> Operand<T> for T {}
impl<S: Scalar> Operand<S::Compute> for &Buffer<S> {}
impl<T: Scalar> Operand<T> for &Reduced<T> {}
impl<T: Scalar<Compute = T>> Operand<T> for InPlace {}

impl<T: Scalar> AsSource for T {
    fn source(&self) -> Source<'_> {
        Source::Scalar(T::TYPE, self.to_word())
    }
}

impl<S: Scalar> AsSource for &Buffer<S> {
    fn source(&self) -> Source<'_> {
        Source::Array(S::TYPE, self.region())
    }
}

impl<T: Scalar> AsSource for &Reduced<T> {
    fn source(&self) -> Source<'_> {
        Source::Reduced(T::TYPE, self.region())
    }
}

impl AsSource for InPlace {
    fn source(&self) -> Source<'_> {
        Source::InPlace
    }
}

/// A tuple of `N` operands.
pub trait Operands<const N: usize> {
    fn sources(&self) -> [Source<'_>; N];
}

macro_rules! tuples {
    ($count:expr, $($ty:ident $position:tt)*) => {
        impl<$($ty: AsSource),*> Operands<{ $count }> for ($($ty,)*) {
            fn sources(&self) -> [Source<'_>; $count] {
                [$(self.$position.source()),*]
            }
        }
    };
}
gridstride_lang::for_each_tuple!(tuples);
