//! Atomic accesses on the CPU, through the standard library's integer of the same size.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::{Atomic, Order};
use crate::Scalar;
use crate::ir::Op;

/// Evaluates `$body` with `$cell` as an atomic integer, and returns that integer as a `T`.
macro_rules! with_integer {
    ($atomic:expr, |$cell:ident| $body:expr) => {
        with_integer!($atomic, $cell, $body, 1 AtomicU8, 2 AtomicU16, 4 AtomicU32, 8 AtomicU64)
    };
    ($atomic:expr, $cell:ident, $body:expr, $($size:literal $integer:ty),*) => {
        T::from_word(match size_of::<T>() {
            $($size => {
                // SAFETY: a scalar is aligned to its size, and all accesses to a cell come here.
                let $cell = unsafe { <$integer>::from_ptr($atomic.0.get().cast()) };
                ($body) as u64
            })*
            _ => unreachable!("a scalar has 1, 2, 4 or 8 bytes"),
        })
    };
}

#[allow(clippy::unnecessary_cast)]
impl<T: Scalar> Atomic<T> {
    #[inline(always)]
    pub(super) fn native_load(&self, order: Order) -> T {
        with_integer!(self, |cell| cell.load(order.native(true, false)))
    }

    #[inline(always)]
    pub(super) fn native_store(&self, value: T, order: Order) {
        with_integer!(self, |cell| {
            cell.store(value.to_word() as _, order.native(false, true));
            0
        });
    }

    #[inline(always)]
    pub(super) fn native_swap(&self, value: T, order: Order) -> T {
        with_integer!(self, |cell| cell.swap(value.to_word() as _, order.native(true, true)))
    }

    #[inline(always)]
    pub(super) fn native_compare_swap(&self, expected: T, new: T, order: Order) -> T {
        let (success, failure) = (order.native(true, true), order.native(true, false));
        with_integer!(self, |cell| cell
            .compare_exchange(expected.to_word() as _, new.to_word() as _, success, failure)
            .unwrap_or_else(|found| found))
    }

    /// Replaces the value by `apply(it, operand)`, which is `op` if it has a name.
    #[inline(always)]
    pub(super) fn native_update<V: Scalar>(
        &self,
        op: Option<Op>,
        operand: V,
        order: Order,
        apply: impl Fn(T, V) -> T,
    ) -> T {
        let (both, word) = (order.native(true, true), operand.to_word());
        with_integer!(self, |cell| match op.filter(|_| !T::TYPE.is_float()) {
            Some(Op::Add) => cell.fetch_add(word as _, both),
            Some(Op::Sub) => cell.fetch_sub(word as _, both),
            Some(Op::And) => cell.fetch_and(word as _, both),
            Some(Op::Or) => cell.fetch_or(word as _, both),
            Some(Op::Xor) => cell.fetch_xor(word as _, both),
            _ => cell.update(both, order.native(true, false), |old| {
                apply(T::from_word(old as u64), operand).to_word() as _
            }),
        })
    }
}
