//! A buffer as a view, as rows or as segments.

use gridstride_lang::Element;
use gridstride_lang::param::{Parts, Storage};
use gridstride_lang::view::{BufferView, BufferViewMut, ColumnMajor};

use super::{Buffer, Offsets};
use crate::Result;

impl<T: Element> Buffer<T> {
    /// The elements as an array of this shape, whose last index runs fastest.
    pub fn view<const N: usize>(&self, shape: [usize; N]) -> Result<BufferView<'_, T, N>> {
        // SAFETY: the region is this buffer's.
        Ok(unsafe { BufferView::dense(self.region(), shape) }?)
    }

    /// As [`view`](Self::view), for a kernel to write.
    pub fn view_mut<const N: usize>(
        &mut self,
        shape: [usize; N],
    ) -> Result<BufferViewMut<'_, T, N>> {
        // SAFETY: the region is this buffer's, which is borrowed uniquely.
        Ok(unsafe { BufferView::dense((*self).region(), shape) }?)
    }

    /// The elements as an array of this shape, whose first index runs fastest.
    pub fn column_major<const N: usize>(
        &self,
        shape: [usize; N],
    ) -> Result<BufferView<'_, T, N, ColumnMajor>> {
        // SAFETY: the region is this buffer's.
        Ok(unsafe { BufferView::dense(self.region(), shape) }?)
    }

    /// As [`column_major`](Self::column_major), for a kernel to write.
    pub fn column_major_mut<const N: usize>(
        &mut self,
        shape: [usize; N],
    ) -> Result<BufferViewMut<'_, T, N, ColumnMajor>> {
        // SAFETY: the region is this buffer's, which is borrowed uniquely.
        Ok(unsafe { BufferView::dense((*self).region(), shape) }?)
    }

    /// Gives each index or team of a launch a row of `width` elements, which the kernel takes as
    /// `&mut [T]` or as a [`TeamSlice`](crate::level::TeamSlice).
    pub fn rows(&mut self, width: usize) -> Parts<'_, T> {
        Parts::rows(self, width)
    }

    /// As [`rows`](Self::rows), where part `i` is `offsets[i]..offsets[i + 1]`.
    pub fn segments<'a>(&'a mut self, offsets: &'a Offsets) -> Parts<'a, T> {
        // SAFETY: the offsets were checked when they were made, and nothing can write them.
        unsafe { Parts::segments(self, offsets, offsets.end()) }
    }
}
