//! Buffers of cells, as a kernel's parameters.

use std::ops::Index;

use gridstride_macros::device;

use super::{Atomic, Volatile};
use crate::Scalar;
use crate::ir::Access;
use crate::lower::{Builder, Value};
use crate::op::At;
use crate::param::{Binder, Param, RawSlice, StorageMut, Visit};
use crate::view::{BufferViewMut, Layout, RawView, RowMajor, View};

macro_rules! slices {
    ($($(#[$doc:meta])* $name:ident of $cell:ident;)*) => {$(
        $(#[$doc])*
        // Not `&[Cell<T>]`: beside the parameter `&[T]`, that would keep rustc from inferring `T`.
        #[derive(Clone, Copy)]
        pub struct $name<'a, T>(pub(crate) &'a [$cell<T>]);

        #[device]
        impl<'a, T: Scalar> $name<'a, T> {
            /// The cells as a slice, which can be cut into parts.
            #[lower(|_, args| Ok(Value::Slice(args[0].slice())))]
            pub fn as_slice(&self) -> &'a [$cell<T>] {
                self.0
            }

            /// The number of cells.
            pub fn len(&self) -> usize {
                self.as_slice().len()
            }

            /// Whether there are no cells.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }
        }

        impl<T> Index<At<usize>> for $name<'_, T> {
            type Output = $cell<T>;

            #[inline(always)]
            fn index(&self, index: At<usize>) -> &$cell<T> {
                &self.0[index]
            }
        }

        // SAFETY: one buffer is declared and one is bound.
        unsafe impl<'a, T: Scalar> Param for $name<'a, T> {
            type Arg = &'a mut dyn StorageMut<T>;
            type Raw = RawSlice<T>;

            fn declare(builder: &mut Builder, name: &str, _: usize) -> Value {
                Value::Slice(builder.buffer_param(name, $cell::<T>::ELEMENT, Access::Shared))
            }

            fn bind(arg: &Self::Arg, binder: &mut dyn Binder) -> Self::Raw {
                RawSlice::bind(arg.region(), Access::Shared, binder)
            }

            #[inline(always)]
            unsafe fn from_raw(raw: &Self::Raw, _: Visit<'_>) -> Self {
                // SAFETY: a cell is laid out as its scalar, and the launch has the only borrow.
                Self(unsafe { std::slice::from_raw_parts(raw.pointer.cast(), raw.len) })
            }
        }
    )*};
}

slices! {
    /// A buffer of [`Atomic`] cells, any of which any thread may write. The launch takes
    /// `&mut buffer` for it.
    Atomics of Atomic;
    /// A buffer of [`Volatile`] cells, any of which any thread may write. The launch takes
    /// `&mut buffer` for it.
    Volatiles of Volatile;
}

/// A [`View`] of [`Atomic`] cells. The launch takes a [`BufferViewMut`] for it.
#[derive(Clone, Copy)]
pub struct AtomicView<'a, T, const N: usize, L = RowMajor>(View<'a, Atomic<T>, N, L>);

#[device]
impl<'a, T: Scalar, const N: usize, L: Layout> AtomicView<'a, T, N, L> {
    /// The cells as a view, which can be cut into parts.
    #[lower(|_, args| Ok(args[0].pointee().clone()))]
    pub fn as_view(&self) -> View<'a, Atomic<T>, N, L> {
        self.0
    }

    /// The number of indices along each axis.
    pub fn shape(&self) -> [usize; N] {
        self.as_view().shape()
    }
}

impl<T, const N: usize, L: Layout> Index<At<[usize; N]>> for AtomicView<'_, T, N, L> {
    type Output = Atomic<T>;

    #[inline(always)]
    fn index(&self, index: At<[usize; N]>) -> &Atomic<T> {
        &self.0[index]
    }
}

// SAFETY: `RawView` binds what it declares.
unsafe impl<'a, T: Scalar, const N: usize, L: Layout> Param for AtomicView<'a, T, N, L> {
    type Arg = BufferViewMut<'a, T, N, L>;
    type Raw = RawView<T, N>;

    fn declare(builder: &mut Builder, name: &str, _: usize) -> Value {
        RawView::<T, N>::declare::<L>(builder, name, Atomic::<T>::ELEMENT, Access::Shared)
    }

    fn bind(arg: &Self::Arg, binder: &mut dyn Binder) -> Self::Raw {
        RawView::bind(arg, Access::Shared, binder)
    }

    #[inline(always)]
    unsafe fn from_raw(raw: &Self::Raw, _: Visit<'_>) -> Self {
        Self(raw.view())
    }
}
