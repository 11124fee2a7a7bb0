//! Compressed sparse rows on a device: the layout for long or uneven rows.
//!
//! On a GPU a group of neighbouring lanes shares each row, so that their loads coalesce.

use std::any::Any;
use std::sync::Arc;

use gridstride_kernels::segmented::path::Path;
use gridstride_lang::{Float, Num};
use gridstride_macros::device;
use gridstride_runtime::{Buffer, Offsets, Result};

use super::product::{MOST_DEPTH, NativeRows, Rows, TILE};
use super::{Stored, balanced};
use crate::{Csr, vectors};

/// How many of its entries a lane, or a CPU thread, has in flight.
pub const BATCH: usize = 4;

/// It shares the arrays of its [`Csr`], in `f64` the values too.
pub struct CompressedBuffers<T> {
    offsets: Arc<Offsets>,
    columns: Arc<Buffer<u32>>,
    values: Arc<Buffer<T>>,
    cols: usize,
    lanes: usize,
    /// If the rows are very uneven: how a product deals them out.
    pub path: Option<Path>,
}

impl<T: Float> CompressedBuffers<T> {
    pub fn new(source: &Csr, lanes: usize, is_balanced: bool) -> Result<Self> {
        let Csr { stream, cols, offsets, columns, values } = source.clone();
        let values = match (values as Arc<dyn Any + Send + Sync>).downcast() {
            Ok(values) => values,
            Err(_) => vectors::converted(&stream, source.values())?.into(),
        };
        let path = is_balanced.then(|| balanced::path::<T>(&stream, &offsets)).transpose()?;
        Ok(Self { offsets, columns, values, cols, lanes, path })
    }
}

impl<T: Float> Stored<T> for CompressedBuffers<T> {
    type View<'a> = Compressed<'a, T>;

    fn view(&self) -> CompressedArg<'_, T> {
        let Self { offsets, columns, values, cols, lanes, .. } = self;
        CompressedArg {
            offsets: &**offsets,
            columns: &**columns,
            values: &**values,
            cols: *cols,
            lanes_log2: lanes.ilog2(),
        }
    }
}

/// The arrays of a [`Csr`], whose structure has been checked.
#[device]
#[derive(Clone, Copy)]
pub struct Compressed<'a, T: Float> {
    pub offsets: &'a [usize],
    pub columns: &'a [u32],
    pub values: &'a [T],
    cols: usize,
    lanes_log2: u32,
}

#[device]
impl<T: Float> Rows<T> for Compressed<'_, T> {
    const DEPTH: usize = 1;

    fn shape(self) -> (usize, usize) {
        (self.offsets.len() - 1, self.cols)
    }

    fn lanes_log2(self) -> u32 {
        self.lanes_log2
    }

    unsafe fn lane_dots<X: Float>(self, row: usize, lane: usize, x: &[X]) -> [T::Wide; MOST_DEPTH] {
        let lanes = 1 << self.lanes_log2;
        let mut sum = T::Wide::ZERO;
        // SAFETY: the row exists, so its entries do, and their columns are within `x`.
        unsafe {
            let mut first = *self.offsets.get_unchecked(row) + lane;
            let end = *self.offsets.get_unchecked(row + 1);
            while first < end {
                // Each stage issues all its loads before the next one waits for any.
                let (mut columns, mut values) = ([0_u32; BATCH], [T::ZERO; BATCH]);
                for k in 0..BATCH {
                    if first + k * lanes < end {
                        columns[k] = *self.columns.get_unchecked(first + k * lanes);
                        values[k] = *self.values.get_unchecked(first + k * lanes);
                    }
                }
                for k in 0..BATCH {
                    let is_inside = first + k * lanes < end;
                    let factor =
                        if is_inside { *x.get_unchecked(columns[k] as usize) } else { X::ZERO };
                    sum = values[k].wide().mul_add(factor as T::Wide, sum);
                }
                first += BATCH * lanes;
            }
        }
        [sum; MOST_DEPTH]
    }
}

#[device]
impl<T: Float> Compressed<'_, T> {
    /// A whole row times `x`, in several chains of additions if it is long.
    ///
    /// # Safety
    ///
    /// As for [`Rows::lane_dots`].
    unsafe fn row_dot<X: Float>(self, row: usize, x: &[X]) -> T::Wide {
        // SAFETY: the row exists, so its entries do, and their columns are within `x`.
        unsafe {
            let add_entry = |at: usize, sum: T::Wide| {
                let factor = *x.get_unchecked(*self.columns.get_unchecked(at) as usize);
                self.values.get_unchecked(at).wide().mul_add(factor as T::Wide, sum)
            };
            let mut first = *self.offsets.get_unchecked(row);
            let end = *self.offsets.get_unchecked(row + 1);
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

impl<T: Float> NativeRows<T> for Compressed<'_, T> {
    #[inline(always)]
    unsafe fn tile<X: Float>(self, first: usize, x: &[X]) -> [T::Wide; TILE] {
        let mut sums = [T::Wide::ZERO; TILE];
        for (row, sum) in (first..self.shape().0).zip(&mut sums) {
            // SAFETY: the row exists, and the caller answers for `x`.
            *sum = unsafe { self.row_dot(row, x) };
        }
        sums
    }
}
