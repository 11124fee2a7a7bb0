//! The functions that a primitive takes from its caller.
//!
//! Like a [`Reducer`](gridstride_lang::reducer::Reducer), each is a `Copy` struct, which may have
//! fields, with `#[device]` on it and on its `impl`.

use gridstride_lang::{Element, Scalar};
use gridstride_macros::device;

/// What an item becomes before it is reduced or scanned. It may be called more than once for one.
#[device]
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot map items of type `{T}`",
    note = "half is storage: a map takes `f32` for items of `f16` or `bf16`"
)]
pub trait Map<T>: Element {
    /// What is combined. It has no half type, except inside a struct.
    type Output: Element<Widened = Self::Output>;

    /// The value for the `item` with this `index` along the axis.
    fn apply(self, item: T, index: usize) -> Self::Output;
}

/// The [`Map`] that leaves an item as it is.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Unchanged;

#[device]
impl<T: Element<Widened = T>> Map<T> for Unchanged {
    type Output = T;

    fn apply(self, item: T, _: usize) -> T {
        item
    }
}

/// The [`Map`] that gives `(item, index)`, as `MinAt` and `MaxAt` take them.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct WithIndex;

#[device]
impl<T: Element<Widened = T>> Map<T> for WithIndex {
    type Output = (T, usize);

    fn apply(self, item: T, index: usize) -> (T, usize) {
        (item, index)
    }
}

/// Which items to keep. It may be called more than once for one.
#[device]
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot test items of type `{T}`",
    note = "half is storage: a predicate takes `f32` for items of `f16` or `bf16`"
)]
pub trait Predicate<T>: Element {
    /// Whether `item` is kept.
    fn holds(self, item: T) -> bool;
}

/// The [`Predicate`] that holds for `true`, and for every number but zero.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct NonZero;

#[device]
impl<T: Scalar> Predicate<T> for NonZero {
    fn holds(self, item: T) -> bool {
        item as bool
    }
}

/// An order of keys. Two keys of which neither precedes the other count as equal.
///
/// It must be a strict weak order, as `<` is on integers but not on floats with a NaN among them.
/// With any other, a primitive fails or gives unspecified results.
#[device]
#[diagnostic::on_unimplemented(message = "`{Self}` cannot compare keys of type `{K}`")]
pub trait Compare<K>: Element {
    /// Whether `a` must come before `b`.
    fn precedes(self, a: K, b: K) -> bool;
}

/// [`Ascending`] or [`Descending`].
pub trait Direction: sealed::Direction {}

pub(crate) mod sealed {
    pub trait Direction: Copy {
        const DESCENDS: bool;
    }
}

macro_rules! directions {
    ($($(#[$doc:meta])* $name:ident: $descends:literal;)*) => {$(
        $(#[$doc])*
        #[device]
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl Direction for $name {}

        impl sealed::Direction for $name {
            const DESCENDS: bool = $descends;
        }

        #[device]
        impl<K: Scalar> Compare<K> for $name {
            fn precedes(self, a: K, b: K) -> bool {
                precedes(a, b, $descends)
            }
        }
    )*};
}

directions! {
    /// The least key comes first. −0 equals +0, and NaNs of either sign are equal and come last.
    Ascending: false;
    /// The greatest key comes first. −0 equals +0, and NaNs are equal and come last here too.
    Descending: true;
}

#[device]
#[allow(clippy::eq_op)]
fn precedes<K: Scalar>(a: K, b: K, descends: bool) -> bool {
    let follows_or_ties = if descends { a <= b } else { a >= b };
    !follows_or_ties & (a == a)
}
