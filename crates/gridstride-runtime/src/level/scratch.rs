//! The parameters for memory that a team or a block has to itself.

use std::marker::PhantomData;
use std::ops::Index;

use gridstride_lang::ir::Access;
use gridstride_lang::lower::{Builder, Value};
use gridstride_lang::op::At;
use gridstride_lang::param::{Binder, Form, Param, Parts, RawParts, Visit};
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::device;

use super::grid::lanes_only;

/// Elements that one [`Team`](super::Team) owns. It reads them as a slice, and writes them through
/// its collectives.
///
/// The launch takes [`rows`](crate::Buffer::rows) or [`segments`](crate::Buffer::segments) of a
/// buffer for it, one for each team.
pub struct TeamSlice<'a, T, Source = InBuffer>(&'a mut [T], PhantomData<Source>);

/// A [`TeamSlice`] of zeros in a GPU's shared memory, for which the launch takes a length.
pub type Scratch<T> = TeamSlice<'static, T, InScratch>;

/// Marks a [`TeamSlice`] that is part of a buffer.
pub struct InBuffer;

/// Marks a [`TeamSlice`] that is [`Scratch`].
pub struct InScratch;

#[device]
impl<T: Element, Source> TeamSlice<'_, T, Source> {
    /// The elements.
    #[lower(|_, args| Ok(Value::Slice(args[0].slice())))]
    pub fn as_slice(&self) -> &[T] {
        self.0
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.as_slice().len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[lower(|_, args| Ok(Value::Slice(args[0].slice())))]
    pub(super) fn share(&mut self) -> SharedSlice<'_, T> {
        SharedSlice::new(self.0)
    }
}

impl<T, Source> Index<At<usize>> for TeamSlice<'_, T, Source> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: At<usize>) -> &T {
        &self.0[index]
    }
}

/// The number of teams. Any other launch is refused.
fn teams(binder: &mut dyn Binder) -> usize {
    if let Form::Teams(count) = binder.form() {
        return count;
    }
    binder.refuse("belongs to a team: start the kernel's parameters with a `Team`".to_owned());
    0
}

// SAFETY: `RawParts` binds what it declares.
unsafe impl<'a, T: Element> Param for TeamSlice<'a, T> {
    type Arg = Parts<'a, T>;
    type Raw = RawParts<T>;

    fn declare(builder: &mut Builder, name: &str, _: usize) -> Value {
        RawParts::<T>::declare(builder, name, Access::Shared)
    }

    fn bind(arg: &Self::Arg, binder: &mut dyn Binder) -> Self::Raw {
        RawParts::bind(arg, teams(binder), Access::Shared, binder)
    }

    #[inline(always)]
    unsafe fn from_raw(raw: &Self::Raw, visit: Visit<'_>) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { raw.part(visit.index[0]) }, PhantomData)
    }
}

// SAFETY: one stretch of scratch memory is declared and one is bound.
unsafe impl<T: Element> Param for Scratch<T> {
    type Arg = usize;
    /// The offset in bytes, and the length.
    type Raw = (usize, usize);

    fn declare(builder: &mut Builder, name: &str, _: usize) -> Value {
        Value::Slice(builder.scratch_param(name, T::ELEMENT))
    }

    fn bind(&len: &usize, binder: &mut dyn Binder) -> Self::Raw {
        teams(binder);
        (binder.scratch(T::ELEMENT, len), len)
    }

    #[inline(always)]
    unsafe fn from_raw(&(offset, len): &Self::Raw, visit: Visit<'_>) -> Self {
        // SAFETY: the stretch was set aside, and is zero. A kernel has nowhere to keep the borrow.
        Self(
            unsafe { std::slice::from_raw_parts_mut(visit.scratch.add(offset).cast(), len) },
            PhantomData,
        )
    }
}

/// Shared memory for each block of a [`Grid`](super::Grid), for which the launch takes a length.
#[derive(Clone, Copy)]
pub struct DynamicShared<T>(PhantomData<T>);

#[device]
impl<T: Element> DynamicShared<T> {
    /// The elements, which are not initialised.
    #[lower(|_, args| Ok(Value::Slice(args[0].slice())))]
    pub fn slice(self) -> SharedSlice<'static, T> {
        lanes_only()
    }
}

// SAFETY: one stretch of scratch memory is declared and one is bound.
unsafe impl<T: Element> Param for DynamicShared<T> {
    type Arg = usize;
    type Raw = ();

    fn declare(builder: &mut Builder, name: &str, _: usize) -> Value {
        Value::Slice(builder.scratch_param(name, T::ELEMENT))
    }

    fn bind(&len: &usize, binder: &mut dyn Binder) {
        if !matches!(binder.form(), Form::Grid) {
            binder.refuse("belongs to the blocks of a `Grid`: a team takes `Scratch`".to_owned());
        }
        binder.scratch(T::ELEMENT, len);
    }

    unsafe fn from_raw((): &(), _: Visit<'_>) -> Self {
        lanes_only()
    }
}
