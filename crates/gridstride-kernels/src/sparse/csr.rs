//! Compressed sparse rows on a device: the layout for long or uneven rows.
//!
//! On a GPU a group of neighbouring lanes shares each row, so that their loads coalesce.

use gridstride_lang::{Float, Num};
use gridstride_macros::device;
use gridstride_runtime::{Buffer, Result, Stream};

use super::matrix::Stored;
use super::product::{NativeRows, Rows, TILE};
use super::{HostCsr, SparseIndex, balanced};
use crate::segmented::path::Path;

/// How many of its entries a lane, or a CPU thread, has in flight.
pub const BATCH: usize = 4;

pub struct CsrBuffers<T, I> {
    offsets: Buffer<I>,
    columns: Buffer<I>,
    values: Buffer<T>,
    cols: usize,
    lanes: usize,
    /// If the rows are very uneven: how a product deals them out.
    pub path: Option<Path>,
}

impl<T: Float, I: SparseIndex> CsrBuffers<T, I> {
    /// `I` is as wide as `J`.
    pub fn new<J: SparseIndex>(
        stream: &Stream,
        source: &HostCsr<T, J>,
        (lanes, is_balanced): (usize, bool),
    ) -> Result<Self> {
        let indices = |source: &[J]| {
            let mut staged = Buffer::<I>::stage(stream, source.len())?;
            staged.iter_mut().zip(source).for_each(|(index, source)| *index = source.cast());
            staged.finish()
        };
        let mut buffers = Self {
            offsets: indices(source.offsets())?,
            columns: indices(source.columns())?,
            values: Buffer::from_slice(stream, source.values())?,
            cols: source.cols(),
            lanes,
            path: None,
        };
        buffers.path = is_balanced.then(|| balanced::path(stream, buffers.view())).transpose()?;
        Ok(buffers)
    }
}

impl<T: Float, I: SparseIndex> Stored<T> for CsrBuffers<T, I> {
    type View<'a> = Csr<'a, T, I>;

    fn view(&self) -> CsrArg<'_, T, I> {
        let Self { offsets, columns, values, cols, lanes, .. } = self;
        CsrArg { offsets, columns, values, cols: *cols, lanes_log2: lanes.ilog2() }
    }
}

/// The arrays of a [`HostCsr`], whose structure has been checked.
#[device]
#[derive(Clone, Copy)]
pub struct Csr<'a, T: Float, I: SparseIndex> {
    pub offsets: &'a [I],
    pub columns: &'a [I],
    pub values: &'a [T],
    cols: usize,
    lanes_log2: u32,
}

#[device]
impl<T: Float, I: SparseIndex> Rows<T> for Csr<'_, T, I> {
    fn shape(self) -> (usize, usize) {
        (self.offsets.len() - 1, self.cols)
    }

    fn lanes_log2(self) -> u32 {
        self.lanes_log2
    }

    unsafe fn lane_dot(self, row: usize, lane: usize, x: &[T]) -> T::Wide {
        let lanes = 1 << self.lanes_log2;
        let mut sum = T::Wide::ZERO;
        // SAFETY: the row exists, so its entries do, and their columns are within `x`.
        unsafe {
            let mut first = *self.offsets.get_unchecked(row) as usize + lane;
            let end = *self.offsets.get_unchecked(row + 1) as usize;
            while first < end {
                // Each stage issues all its loads before the next one waits for any.
                let (mut columns, mut values) = ([I::ZERO; BATCH], [T::ZERO; BATCH]);
                for k in 0..BATCH {
                    if first + k * lanes < end {
                        columns[k] = *self.columns.get_unchecked(first + k * lanes);
                        values[k] = *self.values.get_unchecked(first + k * lanes);
                    }
                }
                for k in 0..BATCH {
                    let is_inside = first + k * lanes < end;
                    let factor =
                        if is_inside { *x.get_unchecked(columns[k] as usize) } else { T::ZERO };
                    sum = values[k].wide().mul_add(factor.wide(), sum);
                }
                first += BATCH * lanes;
            }
        }
        sum
    }

    unsafe fn for_each_entry(self, row: usize, mut visit: impl FnMut(usize, T)) {
        // SAFETY: the row exists, so its entries do.
        unsafe {
            for at in *self.offsets.get_unchecked(row)..*self.offsets.get_unchecked(row + 1) {
                visit(
                    *self.columns.get_unchecked(at as usize) as usize,
                    *self.values.get_unchecked(at as usize),
                );
            }
        }
    }
}

#[device]
impl<T: Float, I: SparseIndex> Csr<'_, T, I> {
    /// A whole row times `x`, in several chains of additions if it is long.
    ///
    /// # Safety
    ///
    /// As for [`Rows::lane_dot`].
    unsafe fn row_dot(self, row: usize, x: &[T]) -> T::Wide {
        // SAFETY: the row exists, so its entries do, and their columns are within `x`.
        unsafe {
            let add_entry = |at: usize, sum: T::Wide| {
                let factor = *x.get_unchecked(*self.columns.get_unchecked(at) as usize);
                self.values.get_unchecked(at).wide().mul_add(factor.wide(), sum)
            };
            let mut first = *self.offsets.get_unchecked(row) as usize;
            let end = *self.offsets.get_unchecked(row + 1) as usize;
            let mut sums = [T::Wide::ZERO; BATCH];
            while first + BATCH <= end {
                for k in 0..BATCH {
                    sums[k] = add_entry(first + k, sums[k]);
                }
                first += BATCH;
            }
            for at in first..end {
                sums[0] = add_entry(at, sums[0]);
            }
            (sums[0] + sums[1]) + (sums[2] + sums[3])
        }
    }
}

impl<T: Float, I: SparseIndex> NativeRows<T> for Csr<'_, T, I> {
    #[inline(always)]
    unsafe fn tile(self, first: usize, x: &[T]) -> [T::Wide; TILE] {
        let mut sums = [T::Wide::ZERO; TILE];
        for (row, sum) in (first..self.shape().0).zip(&mut sums) {
            // SAFETY: the row exists, and the caller answers for `x`.
            *sum = unsafe { self.row_dot(row, x) };
        }
        sums
    }
}
