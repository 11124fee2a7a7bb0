//! Ways to combine values.

use gridstride_macros::device;

use crate::param::Fixed;
use crate::{Complex, Element, Float, Int, Num};

/// An associative operation on values of type `V`, for reductions and scans.
///
/// Operands keep their order unless the operation [commutes](Self::COMMUTES). Their grouping is the
/// same in every run on one kind of device. To write your own, put `#[device]` on a `Copy` struct,
/// which may have fields, and on its `impl`.
#[device]
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot reduce values of type `{V}`",
    note = "half is storage: combine `x.wide()`, not `x`",
    note = "`MinAt` and `MaxAt` take `(value, index)`, and a tuple of reducers takes a tuple"
)]
pub trait Reducer<V>: Element {
    /// Whether operands may change places, which is faster.
    const COMMUTES: bool = false;

    /// Whether the identity only stands in for a result that does not exist, as the greatest of no
    /// values does not. A primitive that reduces no values then fails.
    const NEEDS_VALUES: bool = false;

    /// The result for no values. Combining it with a value gives that value.
    fn identity(self) -> V;

    /// The result for two values, of which `a` comes first.
    fn combine(self, a: V, b: V) -> V;
}

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[device]
        #[derive(Clone, Copy, Debug)]
        pub struct $name;
    )*};
}

names! {
    /// Adds numbers, or arrays of them item by item. Integers wrap.
    Sum;
    /// Multiplies numbers, or arrays of them item by item. Integers wrap.
    Product;
    /// Takes the least number, or a NaN if there is one. Arrays go item by item.
    Min;
    /// Takes the greatest number, or a NaN if there is one. Arrays go item by item.
    Max;
    /// Of pairs `(value, index)`, takes the one that [`Min`] would, with the lowest index among
    /// equals. No pairs give the index `usize::MAX`.
    MinAt;
    /// As [`MinAt`], for [`Max`].
    MaxAt;
    /// Applies `&` to `bool`s or integers.
    And;
    /// Applies `|` to `bool`s or integers.
    Or;
}

macro_rules! commuting {
    ($needs_values:literal; $($name:ident $(<$t:ident: [$($bound:tt)*]>)? on $value:ty = $identity:expr, |$a:ident, $b:ident| $combine:expr;)*) => {$(
        #[device]
        #[diagnostic::do_not_recommend]
        impl$(<$t: $($bound)*>)? Reducer<$value> for $name {
            const COMMUTES: bool = true;
            const NEEDS_VALUES: bool = $needs_values;

            fn identity(self) -> $value {
                $identity
            }

            fn combine(self, $a: $value, $b: $value) -> $value {
                $combine
            }
        }
    )*};
}

// `Compute = T` leaves out the half types, whose sums would stall.
commuting! {
    false;
    Sum<T: [Num<Compute = T>]> on T = T::ZERO, |a, b| a + b;
    Product<T: [Num<Compute = T>]> on T = T::ONE, |a, b| a * b;
    Sum<T: [Float<Wide = T>]> on Complex<T> = Complex { re: T::ZERO, im: T::ZERO }, |a, b| a + b;
    Product<T: [Float<Wide = T>]> on Complex<T> = Complex { re: T::ONE, im: T::ZERO }, |a, b| a * b;
    And on bool = true, |a, b| a & b;
    Or on bool = false, |a, b| a | b;
    And<T: [Int]> on T = !T::ZERO, |a, b| a & b;
    Or<T: [Int]> on T = T::ZERO, |a, b| a | b;
}

commuting! {
    true;
    Min<T: [Num]> on T = T::HIGHEST, |a, b| if (a < b) | is_nan(a) { a } else { b };
    Max<T: [Num]> on T = T::LOWEST, |a, b| if (a > b) | is_nan(a) { a } else { b };
    MinAt<T: [Num]> on (T, usize) = (T::HIGHEST, usize::MAX), |a, b| extreme(a, b, a.0 < b.0, b.0 < a.0);
    MaxAt<T: [Num]> on (T, usize) = (T::LOWEST, usize::MAX), |a, b| extreme(a, b, a.0 > b.0, b.0 > a.0);
}

#[device]
#[allow(clippy::eq_op)]
fn is_nan<T: Num>(value: T) -> bool {
    value != value
}

/// The pair whose value beats the other's or is the only NaN; else the one with the lower index.
#[device]
fn extreme<T: Num>(a: (T, usize), b: (T, usize), a_beats: bool, b_beats: bool) -> (T, usize) {
    let a_wins = a_beats | (is_nan(a.0) & !is_nan(b.0));
    let b_wins = b_beats | (is_nan(b.0) & !is_nan(a.0));
    let takes_a = a_wins | (!b_wins & (a.1 <= b.1));
    (if takes_a { a.0 } else { b.0 }, if takes_a { a.1 } else { b.1 })
}

macro_rules! item_by_item {
    ($($name:ident)*) => {$(
        #[device]
        impl<T: Num, const N: usize> Reducer<[T; N]> for $name
        where
            Self: Reducer<T>,
        {
            const COMMUTES: bool = true;
            const NEEDS_VALUES: bool = <Self as Reducer<T>>::NEEDS_VALUES;

            fn identity(self) -> [T; N] {
                [<Self as Reducer<T>>::identity(self); N]
            }

            fn combine(self, mut a: [T; N], b: [T; N]) -> [T; N] {
                for k in 0..N {
                    a[k] = <Self as Reducer<T>>::combine(self, a[k], b[k]);
                }
                a
            }
        }
    )*};
}
item_by_item!(Sum Product Min Max);

/// Reduces nothing.
#[device]
impl Reducer<()> for () {
    const COMMUTES: bool = true;

    fn identity(self) {}

    fn combine(self, _: (), _: ()) {}
}

macro_rules! several {
    ($($($reducer:ident $value:ident $position:tt),*;)*) => {$(
        /// Several reductions at once.
        #[device]
        impl<$($value, $reducer: Reducer<$value>),*> Reducer<($($value,)*)> for ($($reducer,)*) {
            const COMMUTES: bool = $($reducer::COMMUTES)&&*;
            const NEEDS_VALUES: bool = $($reducer::NEEDS_VALUES)||*;

            fn identity(self) -> ($($value,)*) {
                ($(self.$position.identity(),)*)
            }

            fn combine(self, a: ($($value,)*), b: ($($value,)*)) -> ($($value,)*) {
                ($(self.$position.combine(a.$position, b.$position),)*)
            }
        }
    )*};
}

several! {
    R0 V0 0, R1 V1 1;
    R0 V0 0, R1 V1 1, R2 V2 2;
    R0 V0 0, R1 V1 1, R2 V2 2, R3 V3 3;
}

/// Combines pairs `(value, is_head)` with `R`, and starts anew at each head.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Segmented<R: Element>(pub R);

#[device]
impl<V, R: Reducer<V>> Reducer<(V, bool)> for Segmented<R> {
    fn identity(self) -> (V, bool) {
        (self.0.identity(), false)
    }

    fn combine(self, a: (V, bool), b: (V, bool)) -> (V, bool) {
        if b.1 { b } else { (self.0.combine(a.0, b.0), a.1) }
    }
}

/// A reducer, whether each result of a scan takes in its own item, and from which end it starts.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Scan<R: Element> {
    #[doc(hidden)]
    pub reducer: R,
    #[doc(hidden)]
    pub is_inclusive: Fixed<bool>,
    #[doc(hidden)]
    pub is_reversed: Fixed<bool>,
}

#[device]
impl<R: Element> Scan<R> {
    /// Result `i` combines the items up to and with `i`.
    pub fn inclusive(reducer: R) -> Self {
        Self { reducer, is_inclusive: Fixed(true), is_reversed: Fixed(false) }
    }

    /// Result `i` combines the items before `i`, so the first is the identity.
    pub fn exclusive(reducer: R) -> Self {
        Self { reducer, is_inclusive: Fixed(false), is_reversed: Fixed(false) }
    }

    /// The same from the other end. The last item is then the first operand, as if the items and
    /// the results were both reversed.
    #[must_use]
    pub fn reversed(self) -> Self {
        let is_reversed = Fixed(!self.is_reversed.0);
        Self { reducer: self.reducer, is_inclusive: self.is_inclusive, is_reversed }
    }

    #[doc(hidden)]
    pub fn with_reducer<Other: Element>(self, reducer: Other) -> Scan<Other> {
        Scan { reducer, is_inclusive: self.is_inclusive, is_reversed: self.is_reversed }
    }

    /// The index that has this `turn` among `len`.
    #[doc(hidden)]
    pub fn index(self, turn: usize, len: usize) -> usize {
        if self.is_reversed.0 { len - 1 - turn } else { turn }
    }
}

/// What a scan gives for one item.
#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prefix<V: Element> {
    /// The items before this one, combined.
    pub exclusive: V,
    /// Those and this one.
    pub inclusive: V,
}

/// The most bytes in a value that is reduced or scanned.
pub const MAX_BYTES: usize = 1024;

/// Refuses, at compile time, a value of which a block cannot hold one for each warp.
pub const fn check_size<V>() {
    assert!(size_of::<V>() <= MAX_BYTES, "a value that is reduced or scanned has at most 1 KiB");
}
