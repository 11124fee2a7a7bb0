//! Memory that several threads write.

use std::marker::PhantomData;

use gridstride_macros::device;

use crate::Scalar;
use crate::ir::{Access, Expr};
use crate::lower::{Builder, Value};
use crate::param::{Binding, Param, RawSlice, Storage};

/// A slice that other threads may write while this one runs.
///
/// Safe code reaches its elements through a team's collectives, which keep the threads apart.
#[derive(Clone, Copy)]
pub struct SharedSlice<'a, T> {
    raw: RawSlice<T>,
    lifetime: PhantomData<&'a mut [T]>,
}

#[device]
impl<T: Scalar> SharedSlice<'_, T> {
    /// The number of elements.
    #[lower(|_, args| Ok(args[0].slice().len.into()))]
    pub fn len(&self) -> usize {
        self.raw.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements, for reading.
    ///
    /// # Safety
    ///
    /// No thread writes an element while the slice lives.
    #[lower(|_, args| Ok(Value::Slice(args[0].slice())))]
    pub unsafe fn as_slice(&self) -> &[T] {
        // SAFETY: the launch bound this memory, and the caller rules out writes.
        unsafe { std::slice::from_raw_parts(self.raw.pointer, self.raw.len) }
    }

    /// Reads an element.
    ///
    /// # Safety
    ///
    /// `index` is below the length, and every write to the element is ordered with this read.
    #[lower(|builder, args| {
        let element = builder.element(&args[0], args[1].scalar());
        Ok(builder.read(&Value::Element(element)))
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
        let element = builder.element(&args[0], args[1].scalar());
        builder.write(&Value::Element(element), &args[2])
    })]
    pub unsafe fn set(&self, index: usize, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.raw.pointer.add(index).write(value) }
    }
}

// SAFETY: one buffer is declared and one is bound.
unsafe impl<'a, T: Scalar> Param for SharedSlice<'a, T> {
    type Arg = &'a mut dyn Storage<T>;
    type Raw = RawSlice<T>;

    fn declare(builder: &mut Builder, name: &str, _: &Expr) -> Value {
        Value::Slice(builder.buffer_param(name, T::TYPE, Access::Shared))
    }

    fn bind(arg: &Self::Arg, visit: &mut dyn FnMut(Binding<'_>)) -> Self::Raw {
        RawSlice::bind(&**arg, Access::Shared, visit)
    }

    #[inline(always)]
    unsafe fn from_raw(raw: Self::Raw, _: usize) -> Self {
        Self { raw, lifetime: PhantomData }
    }
}
