//! The operators of the kernel language, as the macros spell them in native code.
//!
//! They are functions so that integers wrap whatever the user's `overflow-checks` say, and so that
//! a fault knows its line.
#![allow(missing_docs)]

use std::iter::Chain;
use std::ops::{BitAnd, BitOr, BitXor, Index, IndexMut, Not, Range, RangeInclusive};
use std::option;

use crate::fault::{FaultKind, Site, raise};
use crate::{Int, Num, Scalar};

macro_rules! operators {
    ($($name:ident<$($generic:ident: [$($bound:tt)*]),*>($($arg:ident: $ty:ty),*) -> $output:ty = $body:expr;)*) => {$(
        #[inline(always)]
        pub fn $name<$($generic: $($bound)*),*>($($arg: $ty),*) -> $output { $body }
    )*};
}

operators! {
    add<T: [Num]>(a: T, b: T) -> T = a.native_add(b);
    sub<T: [Num]>(a: T, b: T) -> T = a.native_sub(b);
    mul<T: [Num]>(a: T, b: T) -> T = a.native_mul(b);
    div<T: [Num]>(a: T, b: T, site: &Site) -> T = a.native_div(divisor(b, site));
    rem<T: [Num]>(a: T, b: T, site: &Site) -> T = a.native_rem(divisor(b, site));
    neg<T: [Num]>(a: T) -> T = a.native_neg();
    and<T: [Scalar + BitAnd<Output = T>]>(a: T, b: T) -> T = a & b;
    or<T: [Scalar + BitOr<Output = T>]>(a: T, b: T) -> T = a | b;
    xor<T: [Scalar + BitXor<Output = T>]>(a: T, b: T) -> T = a ^ b;
    not<T: [Scalar + Not<Output = T>]>(a: T) -> T = !a;
    shl<T: [Int], N: [Int]>(a: T, bits: N) -> T = a.native_shl(bits.cast());
    shr<T: [Int], N: [Int]>(a: T, bits: N) -> T = a.native_shr(bits.cast());
    eq<T: [Scalar]>(a: T, b: T) -> bool = a == b;
    ne<T: [Scalar]>(a: T, b: T) -> bool = a != b;
    lt<T: [Scalar]>(a: T, b: T) -> bool = a < b;
    le<T: [Scalar]>(a: T, b: T) -> bool = a <= b;
    gt<T: [Scalar]>(a: T, b: T) -> bool = a > b;
    ge<T: [Scalar]>(a: T, b: T) -> bool = a >= b;
    cast<From: [Scalar], To: [Scalar]>(a: From) -> To = a.cast();
    steps<S: [Steps]>(range: S) -> S::Iter = range.iter();
}

#[inline(always)]
fn divisor<T: Num>(value: T, site: &Site) -> T {
    if T::TYPE.is_int() && value == T::ZERO {
        raise(FaultKind::DivisionByZero, site, []);
    }
    value
}

#[inline(always)]
pub fn assert(holds: bool, text: &'static str, site: &Site) {
    if !holds {
        raise(FaultKind::Assertion(text), site, []);
    }
}

/// `x[i]` becomes `x[At(i, site)]`, which is still a place.
pub struct At(pub usize, pub &'static Site);

/// `x[a..b]` becomes `x[Part(Some(a), Some(b), site)]`.
pub struct Part(pub Option<usize>, pub Option<usize>, pub &'static Site);

impl At {
    #[inline(always)]
    fn within(self, len: usize) -> usize {
        let Self(index, site) = self;
        if index < len { index } else { raise(FaultKind::Index, site, [index, len]) }
    }
}

impl Part {
    #[inline(always)]
    fn within(self, len: usize) -> Range<usize> {
        let (start, end) = (self.0.unwrap_or(0), self.1.unwrap_or(len));
        if start > end || end > len {
            raise(FaultKind::Range, self.2, [start, end, len]);
        }
        start..end
    }
}

macro_rules! subscripts {
    ($($subscript:ty => $output:ty),*) => {$(
        impl<T: Scalar> Index<$subscript> for [T] {
            type Output = $output;

            #[inline(always)]
            fn index(&self, subscript: $subscript) -> &$output {
                &self[subscript.within(self.len())]
            }
        }

        impl<T: Scalar> IndexMut<$subscript> for [T] {
            #[inline(always)]
            fn index_mut(&mut self, subscript: $subscript) -> &mut $output {
                let checked = subscript.within(self.len());
                &mut self[checked]
            }
        }
    )*};
}
subscripts!(At => T, Part => [T]);

/// What `for` can run over. Lowering knows it by its fields: `start`, and then `end`, `end` and
/// `step`, or `last`.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot loop over `{Self}`",
    note = "loop over a range of indices, as in `for i in 0..x.len()`"
)]
pub trait Steps {
    type Iter: Iterator<Item: Int>;
    fn iter(self) -> Self::Iter;
}

impl<T: Int> Steps for Range<T> {
    type Iter = Counter<T>;

    #[inline(always)]
    fn iter(self) -> Counter<T> {
        Counter { start: self.start, end: self.end, step: T::ONE }
    }
}

/// Counts up from `start`, while below `end`. `end + step` must not overflow, unless `step` is one.
#[derive(Clone, Copy)]
pub struct Counter<T> {
    pub start: T,
    pub end: T,
    pub step: T,
}

impl<T: Int> Steps for Counter<T> {
    type Iter = Counter<T>;

    #[inline(always)]
    fn iter(self) -> Self {
        self
    }
}

impl<T: Int> Iterator for Counter<T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        let current = self.start;
        if current >= self.end {
            return None;
        }
        self.start = current.native_add(self.step);
        Some(current)
    }
}

impl<T: Int> Steps for RangeInclusive<T> {
    type Iter = Chain<Counter<T>, option::IntoIter<T>>;

    #[inline(always)]
    fn iter(self) -> Self::Iter {
        let (start, last) = self.into_inner();
        (start..last).iter().chain((start <= last).then_some(last))
    }
}
