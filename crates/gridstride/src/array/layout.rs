//! Where an array's elements lie, and new arrays.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use gridstride_lang::view::{are_apart, dense};
use gridstride_runtime::Memory;

use super::storage::Storage;
use super::{Array, Data, MAX_AXES, PerAxis, Result, ensure, fail};
use crate::{DType, Stream};

/// Prints a shape as NumPy does.
pub struct Shape<'a, T = usize>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for Shape<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents = Vec::from_iter(self.0.iter().map(T::to_string)).join(", ");
        write!(f, "({extents}{})", if self.0.len() == 1 { "," } else { "" })
    }
}

/// The strides of an array without gaps whose last index runs fastest, if its shape is possible.
#[inline]
pub fn dense_strides(shape: &[usize]) -> Result<PerAxis<isize>> {
    ensure!(
        shape.len() <= MAX_AXES,
        Shape,
        "an array has at most {MAX_AXES} axes, not {}",
        shape.len()
    );
    let mut strides = PerAxis::from_elem(0, shape.len());
    match dense(shape, false, &mut strides) {
        Some(_) => Ok(strides),
        None => fail!(Shape, "shape {} is too large: the limit is 2^63 - 1 elements", Shape(shape)),
    }
}

impl Array {
    /// An array over what `allocate` gives for its number of bytes.
    #[inline]
    pub(crate) fn allocated(
        stream: &Stream,
        shape: &[usize],
        dtype: DType,
        allocate: impl FnOnce(&Stream, u128) -> crate::Result<Memory>,
    ) -> Result<Self> {
        stream.check_not_capturing("make an array")?;
        let (strides, len) = (dense_strides(shape)?, shape.iter().product::<usize>());
        let storage = Storage::new(allocate(stream, len as u128 * dtype.size() as u128)?);
        let data = Data::Stored(Arc::new(storage));
        Ok(Self {
            data,
            history: Some(Arc::default()),
            dtype,
            shape: PerAxis::from_slice(shape),
            strides,
            origin: 0,
            is_writable: true,
        })
    }

    /// # Safety
    ///
    /// Each element is written before it is read, or the array is dropped.
    #[inline]
    pub(crate) unsafe fn uninit(stream: &Stream, shape: &[usize], dtype: DType) -> Result<Self> {
        Self::allocated(stream, shape, dtype, Memory::uninit)
    }

    /// Orders the axes of a new array in memory as those of the `operands` with its shape are, if they
    /// agree. The kernel between them then reads and writes in order.
    #[inline]
    pub(crate) fn follow<'a>(
        &mut self,
        operands: impl Iterator<Item = (&'a [usize], &'a [isize])>,
    ) {
        if self.ndim() < 2 {
            return;
        }
        let mut whole =
            operands.filter(|(shape, strides)| **shape == *self.shape && !strides.contains(&0));
        let Some((_, model)) = whole.next().filter(|it| it.1 != &self.strides[..]) else { return };
        if whole.all(|(_, strides)| strides == model) {
            let mut order = PerAxis::from_iter((0..self.ndim()).rev());
            order.sort_by_key(|&axis| model[axis].unsigned_abs());
            order.iter().fold(1, |stride, &axis| {
                self.strides[axis] = stride;
                stride * self.shape[axis].max(1) as isize
            });
        }
    }

    /// Whether the elements follow each other in memory, with the last index running fastest.
    pub fn is_contiguous(&self) -> bool {
        let axes = self.shape.iter().zip(&self.strides).rev();
        let mut steps = axes.filter(|(extent, _)| **extent != 1);
        let len = steps.try_fold(1, |len, (&extent, &stride)| {
            (stride == len).then_some(len * extent as isize)
        });
        len.is_some() || self.size() == 0
    }

    /// Whether two indices may share an element.
    pub(crate) fn may_repeat_elements(&self) -> bool {
        !(self.is_writable || are_apart(&self.shape, &self.strides))
    }

    /// The view of all elements of the storage, in a row.
    pub(crate) fn whole_storage(&self, name: &str) -> Result<Self> {
        let len = self.storage(name)?.memory.region(self.dtype.size()).len;
        Ok(Self { origin: 0, ..self.with_axes(name, [(len, 1)], 0)? })
    }

    /// The places from the lowest element to the highest.
    pub(crate) fn reach(&self) -> Range<isize> {
        if self.size() == 0 {
            return 0..0;
        }
        let ends = || {
            self.shape
                .iter()
                .zip(&self.strides)
                .map(|(extent, stride)| (*extent as isize - 1) * stride)
        };
        let (below, above): (isize, isize) =
            (ends().map(|it| it.min(0)).sum(), ends().map(|it| it.max(0)).sum());
        self.origin + below..self.origin + above + 1
    }

    /// The address of the element at this place, if the array has memory.
    pub(crate) fn address(&self, place: isize) -> Option<u64> {
        let (Data::Stored(storage) | Data::Argument(storage)) = &self.data else { return None };
        Some(storage.memory.address().wrapping_add_signed(place as i64 * self.dtype.size() as i64))
    }

    /// Whether each index has the same element in both.
    pub(crate) fn is_same_view(&self, other: &Self) -> bool {
        (self.dtype, &self.shape, &self.strides) == (other.dtype, &other.shape, &other.strides)
            && self.address(self.origin).is_some_and(|it| Some(it) == other.address(other.origin))
    }

    /// Whether they may share memory. Addresses decide, since another library may lend it twice.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        let bytes = |it: &Self| Some(it.address(it.reach().start)?..it.address(it.reach().end)?);
        bytes(self).zip(bytes(other)).is_some_and(|(a, b)| a.start < b.end && b.start < a.end)
    }
}
