//! A buffer as a view, as rows or as segments.

use std::fmt;

use gridstride_lang::param::{Parts, Region, Storage};
use gridstride_lang::view::{BufferView, BufferViewMut, ColumnMajor};
use gridstride_lang::{Element, Int};

use super::Buffer;
use crate::{Error, Result, Stream};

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
        unsafe { Parts::segments(self, offsets, offsets.end) }
    }
}

/// The bounds of consecutive segments, on a device and known to ascend.
///
/// They cut a buffer into [`segments`](Buffer::segments), and a kernel can read them as `&[usize]`.
pub struct Offsets {
    buffer: Buffer<usize>,
    end: usize,
}

impl Offsets {
    /// Segment `i` is `offsets[i]..offsets[i + 1]`, and may be empty.
    pub fn new<I: Int>(stream: &Stream, offsets: &[I]) -> Result<Self> {
        let invalid =
            |problem: String| Err(Error::InvalidArgument(format!("Offsets::new: {problem}")));
        let (Some(first), Some(last)) = (offsets.first(), offsets.last()) else {
            return invalid("there are none, but no segments still have one offset".to_owned());
        };
        if *first < I::ZERO {
            return invalid(format!("the first is {first:?}, which is negative"));
        }
        if let Some(at) = offsets.windows(2).position(|pair| pair[0] > pair[1]) {
            let (start, end) = (offsets[at], offsets[at + 1]);
            return invalid(format!("they do not ascend: segment {at} is {start:?}..{end:?}"));
        }
        let mut staged = Buffer::stage(stream, offsets.len())?;
        staged.iter_mut().zip(offsets).for_each(|(wide, offset)| *wide = offset.cast());
        Ok(Self { buffer: staged.finish()?, end: last.cast() })
    }

    /// The number of segments.
    pub fn segments(&self) -> usize {
        self.buffer.len() - 1
    }

    /// Where the last segment ends.
    pub fn end(&self) -> usize {
        self.end
    }
}

impl fmt::Debug for Offsets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Offsets({} segments on {})", self.segments(), self.buffer.device())
    }
}

// SAFETY: as for the buffer inside.
unsafe impl Storage<usize> for Offsets {
    fn region(&self) -> Region<'_> {
        self.buffer.region()
    }
}
