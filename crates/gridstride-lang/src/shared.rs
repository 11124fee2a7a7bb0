//! Memory that several threads write.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use gridstride_macros::device;

use crate::cell::{self, Atomic, Atomics, Volatile, Volatiles};
use crate::ir::{Access, Expr, Op};
use crate::lower::{Builder, Slice, Value};
use crate::param::{Binder, Param, RawSlice, StorageMut, Visit};
use crate::{Element, Scalar};

/// Elements that other threads may write while this one runs: a block's shared memory, or a buffer,
/// for which the launch takes `&mut buffer`.
///
/// Plain access is `unsafe`, and `sim` checks it for races and for its bounds. Two accesses to an
/// element, one of which writes, must be *ordered*: made by one thread, or with a barrier between
/// them, or a release and an acquire. A team's kernel uses it only inside collectives.
#[derive(Clone, Copy)]
pub struct SharedSlice<'a, T> {
    raw: RawSlice<T>,
    lifetime: PhantomData<&'a mut [T]>,
}

impl<'a, T> SharedSlice<'a, T> {
    /// Host memory whose elements are each written before they are read.
    #[doc(hidden)]
    pub fn uninit(elements: &'a mut [MaybeUninit<T>]) -> Self {
        let raw = RawSlice { pointer: elements.as_mut_ptr().cast(), len: elements.len() };
        Self { raw, lifetime: PhantomData }
    }

    /// The address of the first element, for native code.
    #[doc(hidden)]
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.raw.pointer
    }
}

#[device]
#[track_caller]
impl<'a, T: Element> SharedSlice<'a, T> {
    /// Gives up the unique borrow of `elements`.
    #[doc(hidden)]
    #[lower(|_, args| Ok(Value::Slice(args[0].slice())))]
    pub fn new(elements: &'a mut [T]) -> Self {
        let raw = RawSlice { pointer: elements.as_mut_ptr(), len: elements.len() };
        Self { raw, lifetime: PhantomData }
    }

    /// The number of elements.
    #[lower(|_, args| Ok(args[0].slice().len.into()))]
    pub fn len(&self) -> usize {
        self.raw.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements, for reading with bounds checks.
    ///
    /// # Safety
    ///
    /// No thread writes an element while the slice lives.
    #[lower(|_, args| Ok(Value::Slice(args[0].slice())))]
    pub unsafe fn as_slice(&self) -> &'a [T] {
        // SAFETY: the launch bound this memory, and the caller rules out writes.
        unsafe { std::slice::from_raw_parts(self.raw.pointer, self.raw.len) }
    }

    /// The `len` elements from `first` on, for reading.
    ///
    /// # Safety
    ///
    /// They exist, and no thread writes one while the slice lives.
    #[doc(hidden)]
    #[lower(|_, args| {
        let pointer = Expr::op(Op::Offset, [args[0].slice().pointer, args[1].scalar()]);
        Ok(Value::Slice(Slice { pointer, len: args[2].scalar() }))
    })]
    pub unsafe fn part(&self, first: usize, len: usize) -> &'a [T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.raw.pointer.add(first), len) }
    }

    /// An element as a place, as in `*tile.at(i) += x`.
    ///
    /// # Safety
    ///
    /// `index` is below the length, and nothing else uses the element while the reference lives.
    #[lower(|builder, args| {
        let element = builder.element(&args[0].slice(), args[1].scalar());
        builder.borrow(element)
    })]
    pub unsafe fn at(&self, index: usize) -> &'a mut T {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.raw.pointer.add(index) }
    }

    /// Reads an element.
    ///
    /// # Safety
    ///
    /// `index` is below the length, and every write to the element is ordered with this read.
    #[lower(|builder, args| {
        let element = builder.element(&args[0].slice(), args[1].scalar());
        Ok(builder.read(&element))
    })]
    pub unsafe fn get(&self, index: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.raw.pointer.add(index).read() }
    }

    /// Writes an element.
    ///
    /// # Safety
    ///
    /// `index` is below the length, and every other access to the element is ordered with this one.
    #[lower(|builder, args| {
        let element = builder.element(&args[0].slice(), args[1].scalar());
        builder.write(&element, &args[2])
    })]
    pub unsafe fn set(&self, index: usize, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.raw.pointer.add(index).write(value) }
    }
}

#[device]
impl<'a, T: Scalar> SharedSlice<'a, T> {
    /// Reads the `N` elements from `first` on in one access of 2, 4, 8 or 16 bytes.
    ///
    /// # Safety
    ///
    /// As for [`get`](Self::get), and their address is a multiple of their size. A whole buffer and
    /// shared memory start at a multiple of 16 bytes.
    #[lower(|builder, args| Ok(builder.load_pack(&args[0].slice(), args[1].scalar(), N)))]
    pub unsafe fn get_pack<const N: usize>(&self, first: usize) -> [T; N] {
        const { check_pack::<T, N>() };
        // SAFETY: the caller's promise.
        unsafe { self.raw.pointer.add(first).cast::<[T; N]>().read() }
    }

    /// Writes the `N` elements from `first` on in one access of 2, 4, 8 or 16 bytes.
    ///
    /// # Safety
    ///
    /// As for [`set`](Self::set), and aligned as for [`get_pack`](Self::get_pack).
    #[lower(|builder, args| {
        let values = builder.flatten(<[T; N]>::ELEMENT, &args[2]);
        Ok(builder.store_pack(&args[0].slice(), args[1].scalar(), values))
    })]
    pub unsafe fn set_pack<const N: usize>(&self, first: usize, values: [T; N]) {
        const { check_pack::<T, N>() };
        // SAFETY: the caller's promise.
        unsafe { self.raw.pointer.add(first).cast::<[T; N]>().write(values) }
    }

    /// The elements as atomic cells.
    #[lower(|_, args| cell::retyped(&args[0], Atomic::<T>::ELEMENT))]
    pub fn atomics(&self) -> Atomics<'a, T> {
        // SAFETY: a cell is laid out as its scalar, and whoever makes a plain access answers for it.
        Atomics(unsafe { std::slice::from_raw_parts(self.raw.pointer.cast(), self.raw.len) })
    }

    /// One of the [`atomics`](Self::atomics), with no bounds check on a GPU.
    ///
    /// # Safety
    ///
    /// `index` is below the length.
    #[doc(hidden)]
    pub unsafe fn cell(&self, index: usize) -> &'a Atomic<T> {
        // SAFETY: the caller's promise.
        unsafe { self.atomics().as_slice().get_unchecked(index) }
    }

    /// The elements as volatile cells.
    #[lower(|_, args| cell::retyped(&args[0], Volatile::<T>::ELEMENT))]
    pub fn volatiles(&self) -> Volatiles<'a, T> {
        // SAFETY: as above.
        Volatiles(unsafe { std::slice::from_raw_parts(self.raw.pointer.cast(), self.raw.len) })
    }
}

pub(crate) const fn check_pack<T, const N: usize>() {
    assert!(matches!(N * size_of::<T>(), 1 | 2 | 4 | 8 | 16), "a pack has 1, 2, 4, 8 or 16 bytes");
}

// SAFETY: one buffer is declared and one is bound.
unsafe impl<'a, T: Element> Param for SharedSlice<'a, T> {
    type Arg = &'a mut dyn StorageMut<T>;
    type Raw = RawSlice<T>;

    fn declare(builder: &mut Builder, name: &str, _: usize) -> Value {
        Value::Slice(builder.buffer_param(name, T::ELEMENT, Access::Shared))
    }

    fn bind(arg: &Self::Arg, binder: &mut dyn Binder) -> Self::Raw {
        RawSlice::bind(arg.region(), Access::Shared, binder)
    }

    #[inline(always)]
    unsafe fn from_raw(raw: &Self::Raw, _: Visit<'_>) -> Self {
        Self { raw: *raw, lifetime: PhantomData }
    }
}
