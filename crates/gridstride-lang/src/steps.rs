//! What `for` can run over.
#![allow(missing_docs)]

use std::iter::Chain;
use std::ops::{Range, RangeInclusive};
use std::option;

use gridstride_macros::device;

use crate::Int;
use crate::lower::Value;

/// Lowering knows these by their fields: `start` with `end`, `end` and `step`, or `last`; or
/// `first`, `stride` and `count`.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot loop over `{Self}`",
    note = "loop over a range of indices, as in `for i in 0..x.len()`"
)]
pub trait Steps {
    type Iter: Iterator<Item: Int>;
    fn iter(self) -> Self::Iter;
}

/// Counts up from `start`, while below `end`. `end + step` must not overflow, unless `step` is one.
#[derive(Clone, Copy)]
pub struct Counter<T> {
    pub start: T,
    pub end: T,
    pub step: T,
}

/// `count` values from `first` on, each `stride` after the last. The arithmetic wraps.
#[derive(Clone, Copy)]
pub struct Progression<T> {
    first: T,
    stride: T,
    count: u64,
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

impl<T: Int> Iterator for Progression<T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        self.count = self.count.checked_sub(1)?;
        let next = self.first.native_add(self.stride);
        Some(std::mem::replace(&mut self.first, next))
    }
}

macro_rules! steps {
    ($($ty:ty => $iter:ty, |$it:ident| $body:expr;)*) => {$(
        impl<T: Int> Steps for $ty {
            type Iter = $iter;

            #[inline(always)]
            fn iter(self) -> $iter {
                let $it = self;
                $body
            }
        }
    )*};
}

steps! {
    Counter<T> => Self, |it| it;
    Progression<T> => Self, |it| it;
    Range<T> => Counter<T>, |it| Counter { start: it.start, end: it.end, step: T::ONE };
    RangeInclusive<T> => Chain<Counter<T>, option::IntoIter<T>>, |it| {
        let (start, last) = it.into_inner();
        (start..last).iter().chain((start <= last).then_some(last))
    };
}

#[device]
#[track_caller]
pub trait RangeMethods<T: Int> {
    #[doc(hidden)]
    fn progression(self) -> Progression<T>;

    fn step_by(self, step: usize) -> Progression<T> {
        assert!(step != 0, "the step is zero");
        let Progression { first, stride, count } = self.progression();
        Progression { first, stride: stride * step as T, count: count.div_ceil(step as u64) }
    }

    fn rev(self) -> Progression<T> {
        let Progression { first, stride, count } = self.progression();
        Progression { first: first + (count - 1) as T * stride, stride: -stride, count }
    }
}

#[device]
impl<T: Int> RangeMethods<T> for Progression<T> {
    fn progression(self) -> Self {
        self
    }
}

#[device]
impl<T: Int> RangeMethods<T> for Range<T> {
    fn progression(self) -> Progression<T> {
        let count = if self.start < self.end { self.end as u64 - self.start as u64 } else { 0 };
        Progression { first: self.start, stride: T::ONE, count }
    }
}

#[device]
impl<T: Int> RangeMethods<T> for RangeInclusive<T> {
    fn progression(self) -> Progression<T> {
        let (first, last) = ends(self);
        // A range of all 2⁶⁴ values loses its last, which no loop upwards ever gets to.
        let count = if first <= last { (last as u64 - first as u64).saturating_add(1) } else { 0 };
        Progression { first, stride: T::ONE, count }
    }
}

#[device]
#[lower(|_, args| Ok(Value::tuple([args[0].get("start"), args[0].get("last")])))]
fn ends<T: Int>(range: RangeInclusive<T>) -> (T, T) {
    range.into_inner()
}
