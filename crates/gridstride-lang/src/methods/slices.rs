//! The methods of slices.

use gridstride_macros::device;

use crate::ir::{Expr, Op};
use crate::shared::check_pack;
use crate::{Element, Scalar};

#[device]
pub trait SliceMethods<'a, T: 'a> {
    fn len(self) -> usize;

    fn is_empty(self) -> bool;

    /// # Safety
    ///
    /// `index` is below the length.
    unsafe fn get_unchecked(self, index: usize) -> &'a T;

    /// The `N` elements from `first` on, which have 2, 4, 8 or 16 bytes. If their address is a
    /// multiple of that, a GPU reads them in one access.
    fn get_pack<const N: usize>(self, first: usize) -> [T; N]
    where
        T: Scalar;
}

#[device]
#[track_caller]
impl<'a, T> SliceMethods<'a, T> for &'a [T] {
    #[lower(|_, args| Ok(args[0].slice().len.into()))]
    fn len(self) -> usize {
        <[T]>::len(self)
    }

    fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[lower(|builder, args| {
        let element = builder.element(&args[0].slice(), args[1].scalar());
        builder.borrow(element)
    })]
    unsafe fn get_unchecked(self, index: usize) -> &'a T {
        // SAFETY: the caller's promise.
        unsafe { <[T]>::get_unchecked(self, index) }
    }

    fn get_pack<const N: usize>(self, first: usize) -> [T; N]
    where
        T: Scalar,
    {
        assert!(N <= self.len() && first <= self.len() - N, "the pack is out of bounds");
        let part = &self[first..];
        if is_aligned::<T, N>(part) {
            return load_aligned(part);
        }
        let mut values = [part[0]; N];
        for k in 1..N {
            values[k] = part[k];
        }
        values
    }
}

#[device]
pub trait SliceMethodsMut<'a, T: Element> {
    /// # Safety
    ///
    /// `index` is below the length.
    unsafe fn get_unchecked_mut(self, index: usize) -> &'a mut T;

    fn fill(self, value: T);

    fn swap(self, a: usize, b: usize);

    /// Writes elements as [`get_pack`](SliceMethods::get_pack) reads them.
    fn set_pack<const N: usize>(self, first: usize, values: [T; N])
    where
        T: Scalar;
}

#[device]
#[track_caller]
impl<'a, T: Element> SliceMethodsMut<'a, T> for &'a mut [T] {
    #[lower(|builder, args| {
        let element = builder.element(&args[0].slice(), args[1].scalar());
        builder.borrow(element)
    })]
    unsafe fn get_unchecked_mut(self, index: usize) -> &'a mut T {
        // SAFETY: the caller's promise.
        unsafe { <[T]>::get_unchecked_mut(self, index) }
    }

    fn fill(self, value: T) {
        for k in 0..self.len() {
            self[k] = value;
        }
    }

    fn swap(self, a: usize, b: usize) {
        assert!(a < self.len() && b < self.len(), "an index of `swap` is out of bounds");
        (self[a], self[b]) = (self[b], self[a]);
    }

    fn set_pack<const N: usize>(self, first: usize, values: [T; N])
    where
        T: Scalar,
    {
        assert!(N <= self.len() && first <= self.len() - N, "the pack is out of bounds");
        let part = &mut self[first..];
        if is_aligned::<T, N>(part) {
            return store_aligned(part, values);
        }
        for k in 0..N {
            part[k] = values[k];
        }
    }
}

/// Whether a pack can start where `elements` do. Natively any can.
#[device]
#[lower(|_, args| {
    let excess = Expr::op(Op::Misalignment, [args[0].slice().pointer]);
    let excess = Expr::op(Op::Rem, [excess, Expr::constant(size_of::<[T; N]>())]);
    Ok(Expr::op(Op::Eq, [excess, Expr::constant(0_usize)]).into())
})]
fn is_aligned<T, const N: usize>(_elements: &[T]) -> bool {
    const { check_pack::<T, N>() };
    true
}

#[device]
#[lower(|builder, args| Ok(builder.load_pack(&args[0].slice(), Expr::constant(0_usize), N)))]
fn load_aligned<T: Scalar, const N: usize>(elements: &[T]) -> [T; N] {
    *elements.first_chunk().expect("the caller checked the length")
}

#[device]
#[lower(|builder, args| {
    let values = builder.flatten(<[T; N]>::ELEMENT, &args[1]);
    Ok(builder.store_pack(&args[0].slice(), Expr::constant(0_usize), values))
})]
fn store_aligned<T: Scalar, const N: usize>(elements: &mut [T], values: [T; N]) {
    elements[..N].copy_from_slice(&values);
}
