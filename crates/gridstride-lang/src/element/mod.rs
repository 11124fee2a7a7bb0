//! Plain data: what memory holds, and what threads hand to each other.

mod types;

use std::mem::offset_of;

use gridstride_macros::device;
pub use types::{ElementType, Field, Kind};

use crate::ScalarType;
use crate::call::Constant;
use crate::ir::{Expr, Op};
use crate::lower::Value;
use crate::param::Param;

/// Plain data, which a buffer can hold and threads can hand to each other: a [`Scalar`], a
/// [`Complex`], or an array, a tuple or a `Copy` struct with `#[device]` that is made of elements.
///
/// # Safety
///
/// Only `#[device]` implements it: the layout is true, and all zeros are a value.
///
/// [`Scalar`]: crate::Scalar
/// [`Complex`]: crate::Complex
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data of the kernel language",
    note = "an element is a scalar, a `Complex`, or an array, a tuple or a struct of elements",
    note = "a struct needs #[device] and #[derive(Clone, Copy)]; for an enum, store an integer"
)]
pub unsafe trait Element:
    Param<Arg = Self> + Constant + Copy + Send + Sync + 'static
{
    /// What a launch reduces or scans in its place: the same with `f32` for each half type, except
    /// inside a struct of yours.
    type Widened: Element<Widened = Self::Widened>;

    #[doc(hidden)]
    const ELEMENT: &'static ElementType;

    #[doc(hidden)]
    fn to_widened(self) -> Self::Widened;
    #[doc(hidden)]
    fn from_widened(value: Self::Widened) -> Self;
}

/// `value` as it is reduced.
#[device]
#[lower(|builder, args| Ok(builder.convert(&args[0], T::ELEMENT, T::Widened::ELEMENT)))]
pub fn widen<T: Element>(value: T) -> T::Widened {
    value.to_widened()
}

/// The inverse of [`widen()`], which rounds.
#[device]
#[lower(|builder, args| Ok(builder.convert(&args[0], T::Widened::ELEMENT, T::ELEMENT)))]
pub fn narrow<T: Element>(value: T::Widened) -> T {
    T::from_widened(value)
}

/// The element whose scalars are all zero.
#[device]
#[lower(|_, _| Ok(Value::zero(T::ELEMENT)))]
pub fn zero<T: Element>() -> T {
    // SAFETY: the trait's promise.
    unsafe { std::mem::zeroed() }
}

/// `if first { a } else { b }`, without the branch that a CPU would guess wrong half of the time.
#[device]
#[lower(|builder, args| {
    let [a, b] = [1, 2].map(|k| builder.flatten(T::ELEMENT, &args[k]));
    let chosen = a.into_iter().zip(b).map(|(a, b)| Expr::op(Op::Select, [args[0].scalar(), a, b]));
    Ok(Value::assemble(T::ELEMENT, &mut { chosen }))
})]
pub fn choose<T: Element>(first: bool, a: T, b: T) -> T {
    std::hint::select_unpredictable(first, a, b)
}

/// The element whose scalars have these bits, in the order of declaration.
pub(crate) fn from_words<T: Element>(words: &[u64]) -> T {
    let mut value = zero::<T>();
    for ((offset, ty), &word) in T::ELEMENT.scalars().into_iter().zip(words) {
        let word = if ty == ScalarType::Bool { (word != 0).into() } else { word };
        // SAFETY: the layout is true, and these bits are a value of that scalar type.
        unsafe { ty.write((&raw mut value).cast::<u8>().add(offset), word) };
    }
    value
}

// SAFETY: an array's items follow each other.
unsafe impl<T: Element, const N: usize> Element for [T; N] {
    type Widened = [T::Widened; N];
    const ELEMENT: &'static ElementType = &ElementType::of::<Self>(Kind::Array(T::ELEMENT, N));

    #[inline(always)]
    fn to_widened(self) -> Self::Widened {
        self.map(T::to_widened)
    }

    #[inline(always)]
    fn from_widened(value: Self::Widened) -> Self {
        value.map(T::from_widened)
    }
}

macro_rules! tuples {
    ($count:expr, $($ty:ident $position:tt)*) => {
        // SAFETY: the offsets are rustc's.
        #[allow(unused_variables, clippy::unused_unit)]
        unsafe impl<$($ty: Element),*> Element for ($($ty,)*) {
            type Widened = ($($ty::Widened,)*);
            const ELEMENT: &'static ElementType = &ElementType::of::<Self>(Kind::Record("Tuple", &[$(
                Field { name: stringify!($position), offset: offset_of!(Self, $position), ty: $ty::ELEMENT }
            ),*]));

            #[inline(always)]
            fn to_widened(self) -> Self::Widened {
                ($(self.$position.to_widened(),)*)
            }

            #[inline(always)]
            fn from_widened(value: Self::Widened) -> Self {
                ($($ty::from_widened(value.$position),)*)
            }
        }
    };
}
crate::for_each_tuple!(tuples);
