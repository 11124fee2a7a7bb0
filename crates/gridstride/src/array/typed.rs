//! Borrows of an array's elements with their Rust type, for kernels and primitives.

use std::marker::PhantomData;

use gridstride_lang::param::{Axes, Output, Region};
use gridstride_lang::view::{ReadOnly, Writable};

use super::storage::Storage;
use super::{Array, Result, Shape, ensure};
use crate::{BufferView, BufferViewMut, HasDType, Layout, RowMajor};

/// An array's elements, which nothing can write while this lives. [`Array::read`] makes one.
pub struct Reading<'a, T>(Loan<'a, T>);

/// An array's elements, which nothing else can use while this lives. [`Array::write`] makes one.
pub struct Writing<'a, T>(Loan<'a, T>);

struct Loan<'a, T> {
    array: &'a Array,
    storage: &'a Storage,
    writes: bool,
    element: PhantomData<T>,
}

impl Array {
    /// Borrows the elements for kernels to read. `T` is the dtype. Until the borrow is dropped, a
    /// write to any view of the same storage is an error.
    pub fn read<T: HasDType>(&self) -> Result<Reading<'_, T>> {
        crate::autograd::note_escape(self);
        Loan::new("read", self, false).map(Reading)
    }

    /// Borrows the elements for kernels to write. Until the borrow is dropped, any other use of a
    /// view of the same storage is an error.
    pub fn write<T: HasDType>(&self) -> Result<Writing<'_, T>> {
        self.check_writable("write")?;
        ensure!(
            !crate::autograd::records([self]),
            Gradient,
            "write: the array requires a gradient, which would miss what a kernel writes: write it \
             under `no_grad`, or give a new array a `custom` gradient"
        );
        Loan::new("write", self, true).map(Writing)
    }
}

impl<'a, T: HasDType> Loan<'a, T> {
    fn new(name: &str, array: &'a Array, writes: bool) -> Result<Self> {
        array.check_dtype(name, T::DTYPE)?;
        let storage = array.storage(name)?;
        let mut loans = storage.loans();
        loans.allow(name, writes)?;
        if writes {
            storage.note_write();
        }
        loans.has_writer = writes;
        loans.readers += usize::from(!writes);
        Ok(Self { array, storage, writes, element: PhantomData })
    }

    /// The place of the element whose indices are zero.
    fn origin(&self) -> usize {
        if self.array.size() == 0 { 0 } else { self.array.origin as usize }
    }

    fn view<const N: usize, L: Layout, A>(&self) -> Result<BufferView<'_, T, N, L, A>> {
        let Array { shape, strides, .. } = self.array;
        ensure!(
            shape.len() == N,
            Shape,
            "view: the kernel takes {N} axes, but the shape is {}",
            Shape(shape)
        );
        let (shape, strides) =
            (std::array::from_fn(|k| shape[k]), std::array::from_fn(|k| strides[k]));
        // SAFETY: the loan allows the access, and the indices of a writable array share no element.
        let view = unsafe {
            BufferView::<T, N, crate::Strided, A>::within(
                self.region(),
                self.origin(),
                shape,
                strides,
            )?
        };
        Ok(view.with_layout()?)
    }

    fn slice<A>(&self) -> Result<BufferView<'_, T, 1, RowMajor, A>> {
        ensure!(
            self.array.is_contiguous(),
            Shape,
            "slice: the array has gaps or another order: take `contiguous()`, or a view"
        );
        // SAFETY: the loan allows the access.
        Ok(unsafe { self.storage.memory.span(self.origin(), self.array.size()) }?)
    }

    fn region(&self) -> Region<'_> {
        self.storage.memory.region(size_of::<T>())
    }
}

impl<T> Drop for Loan<'_, T> {
    fn drop(&mut self) {
        let mut loans = self.storage.loans();
        loans.has_writer = false;
        // A forked child has forgotten the loan.
        loans.readers = loans.readers.saturating_sub((!self.writes).into());
    }
}

impl<T: HasDType> Reading<'_, T> {
    /// For a parameter [`View<T, N, L>`](crate::View), if the array has `N` axes and its strides fit
    /// the layout. Any fit [`Strided`](crate::Strided).
    pub fn view<const N: usize, L: Layout>(&self) -> Result<BufferView<'_, T, N, L>> {
        self.0.view::<N, L, ReadOnly>()
    }

    /// For a parameter `&[T]`, or a primitive's input, if the array is contiguous.
    pub fn slice(&self) -> Result<BufferView<'_, T, 1>> {
        self.0.slice::<ReadOnly>()
    }
}

impl<T: HasDType> Writing<'_, T> {
    /// As [`Reading::view`], for a kernel to write. A parameter `&mut T` also takes `&mut self`.
    pub fn view<const N: usize, L: Layout>(&mut self) -> Result<BufferViewMut<'_, T, N, L>> {
        self.0.view::<N, L, Writable>()
    }

    /// As [`Reading::slice`], for a kernel or a primitive to write.
    pub fn slice(&mut self) -> Result<BufferViewMut<'_, T, 1>> {
        self.0.slice::<Writable>()
    }
}

// SAFETY: the loan excludes all other access, and the indices of a writable array share no element.
unsafe impl<T: HasDType> Output<T> for Writing<'_, T> {
    fn geometry(&self) -> (Region<'_>, usize, Option<Axes<'_>>) {
        (self.0.region(), self.0.origin(), Some((&self.0.array.shape, &self.0.array.strides)))
    }
}
