//! The operators of the kernel language, as the macros spell them in native code.
//!
//! They are functions so that integers wrap whatever the user's `overflow-checks` say, and so that
//! a fault knows its line.
#![allow(missing_docs)]

use std::ops::{BitAnd, BitOr, BitXor, Index, IndexMut, Not, Range};

use crate::fault::{FaultKind, Site, raise};
use crate::ir::Op;
use crate::steps::Steps;
use crate::{Arithmetic, Complex, Element, Float, Int, Num, Scalar};

macro_rules! operators {
    ($($name:ident<$($generic:ident: [$($bound:tt)*]),*>($($arg:ident: $ty:ty),*) -> $output:ty = $body:expr;)*) => {$(
        #[inline(always)]
        pub fn $name<$($generic: $($bound)*),*>($($arg: $ty),*) -> $output { $body }
    )*};
}

operators! {
    add<T: [Arithmetic]>(a: T, b: T) -> T = a.native_add(b);
    sub<T: [Arithmetic]>(a: T, b: T) -> T = a.native_sub(b);
    mul<T: [Arithmetic]>(a: T, b: T) -> T = a.native_mul(b);
    div<T: [Arithmetic]>(a: T, b: T, site: &Site) -> T = a.native_div(divisor(b, site));
    rem<T: [Num]>(a: T, b: T, site: &Site) -> T = a.native_rem(divisor(b, site));
    neg<T: [Arithmetic]>(a: T) -> T = a.native_neg();
    and<T: [Scalar + BitAnd<Output = T>]>(a: T, b: T) -> T = a & b;
    or<T: [Scalar + BitOr<Output = T>]>(a: T, b: T) -> T = a | b;
    xor<T: [Scalar + BitXor<Output = T>]>(a: T, b: T) -> T = a ^ b;
    not<T: [Scalar + Not<Output = T>]>(a: T) -> T = !a;
    shl<T: [Int], N: [Int]>(a: T, bits: N) -> T = a.native_shl(bits.cast());
    shr<T: [Int], N: [Int]>(a: T, bits: N) -> T = a.native_shr(bits.cast());
    eq<T: [Equality]>(a: T, b: T) -> bool = a.equals(b);
    ne<T: [Equality]>(a: T, b: T) -> bool = !a.equals(b);
    lt<T: [Scalar]>(a: T, b: T) -> bool = a.to_widened() < b.to_widened();
    le<T: [Scalar]>(a: T, b: T) -> bool = a.to_widened() <= b.to_widened();
    gt<T: [Scalar]>(a: T, b: T) -> bool = a.to_widened() > b.to_widened();
    ge<T: [Scalar]>(a: T, b: T) -> bool = a.to_widened() >= b.to_widened();
    cast<From: [Scalar], To: [Scalar]>(a: From) -> To = a.cast();
    steps<S: [Steps]>(range: S) -> S::Iter = range.iter();
}

/// A type that has `==`.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot compare values of type `{Self}`",
    note = "compare scalars or complex numbers; for an enum, use `match`"
)]
pub trait Equality {
    fn equals(self, other: Self) -> bool;
}

impl<T: Scalar> Equality for T {
    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        self.to_widened() == other.to_widened()
    }
}

impl<T: Float> Equality for Complex<T> {
    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        self.re.equals(other.re) & self.im.equals(other.im)
    }
}

/// `x[i] = value` and `x[i] += value` become these method calls, so that a cell can answer them
/// through a shared reference.
pub trait Assign: Element {
    #[inline(always)]
    fn assign_in_kernel(&mut self, value: Self) {
        *self = value;
    }

    #[inline(always)]
    fn update_in_kernel<V>(&mut self, _: Op, value: V, apply: impl Fn(Self, V) -> Self) {
        *self = apply(*self, value);
    }
}

impl<T: Element> Assign for T {}

#[inline(always)]
fn divisor<T: Arithmetic>(value: T, site: &Site) -> T {
    if value.is_integer_zero() {
        raise(FaultKind::DivisionByZero, site, []);
    }
    value
}

#[inline(always)]
pub fn assert(holds: bool, text: &'static str, site: Site) {
    if !holds {
        fail(text, site);
    }
}

#[inline(always)]
pub fn fail(text: &'static str, site: Site) -> ! {
    raise(FaultKind::Assertion(text), &site, [])
}

/// `x[i]` becomes `x[At(i, site)]`, which is still a place.
pub struct At<I>(pub I, pub &'static Site);

/// `x[a..b]` becomes `x[Part(Some(a), Some(b), site)]`.
pub struct Part(pub Option<usize>, pub Option<usize>, pub &'static Site);

impl At<usize> {
    #[inline(always)]
    pub(crate) fn within(self, len: usize) -> usize {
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
        impl<T> Index<$subscript> for [T] {
            type Output = $output;

            #[inline(always)]
            fn index(&self, subscript: $subscript) -> &$output {
                &self[subscript.within(self.len())]
            }
        }

        impl<T> IndexMut<$subscript> for [T] {
            #[inline(always)]
            fn index_mut(&mut self, subscript: $subscript) -> &mut $output {
                let checked = subscript.within(self.len());
                &mut self[checked]
            }
        }
    )*};
}
subscripts!(At<usize> => T, Part => [T]);
