//! Compressed rows of `f64` on a device: the form in which matrices are built and taken apart.

mod assemble;
mod dense;
mod product;
mod rows;
mod screen;

use std::sync::Arc;

use gridstride_lang::param::Storage;
use gridstride_macros::device;
use gridstride_runtime::{Buffer, Error, Offsets, Result, Stream};

pub(crate) use assemble::group_by;
pub(crate) use dense::accurate_gap;
pub(crate) use rows::{Filter, OffDiagonal};

/// An index that no row or column has.
pub(crate) const NONE: u32 = u32::MAX;
/// The most rows, and the most columns.
pub const MAX_EXTENT: usize = NONE as usize - 1;

/// A matrix whose columns are within its shape, and distinct in each row. Clones share its arrays.
///
/// The columns of a row ascend, except in a [`product`](Self::product).
#[derive(Clone)]
pub struct Csr {
    pub(crate) stream: Stream,
    pub(crate) cols: usize,
    pub(crate) offsets: Arc<Offsets>,
    pub(crate) columns: Arc<Buffer<u32>>,
    pub(crate) values: Arc<Buffer<f64>>,
}

/// A [`Csr`], as a kernel sees it.
#[device]
#[derive(Clone, Copy)]
pub(crate) struct Entries<'a> {
    pub offsets: &'a [usize],
    pub columns: &'a [u32],
    pub values: &'a [f64],
}

#[device]
impl Entries<'_> {
    pub fn rows(self) -> usize {
        self.offsets.len() - 1
    }

    pub fn len_of(self, row: usize) -> usize {
        self.offsets[row + 1] - self.offsets[row]
    }

    /// Calls `visit(column, value)` for each entry of `row`, in order.
    pub fn for_each(self, row: usize, mut visit: impl FnMut(usize, f64)) {
        for at in self.offsets[row]..self.offsets[row + 1] {
            visit(self.columns[at] as usize, self.values[at]);
        }
    }
}

/// The arrays of a matrix whose rows have been counted, and are still to be filled.
pub(crate) struct Draft {
    pub offsets: Offsets,
    pub columns: Buffer<u32>,
    pub values: Buffer<f64>,
}

impl Draft {
    pub fn new(stream: &Stream, offsets: Offsets) -> Result<Self> {
        let entries = offsets.end();
        Ok(Self {
            offsets,
            columns: Buffer::zeros(stream, entries)?,
            values: Buffer::zeros(stream, entries)?,
        })
    }

    /// For `rows` rows, whose lengths `count` writes.
    pub fn counted(
        stream: &Stream,
        rows: usize,
        count: impl FnOnce(&mut Buffer<usize>) -> Result<()>,
    ) -> Result<Self> {
        let mut lengths = Buffer::zeros(stream, rows)?;
        count(&mut lengths)?;
        Self::new(stream, Offsets::from_lengths(stream, &lengths)?)
    }

    /// # Safety
    ///
    /// The columns are below `cols`, which is at most [`MAX_EXTENT`], and distinct in each row.
    pub unsafe fn finish(self, stream: &Stream, cols: usize) -> Csr {
        let Self { offsets, columns, values } = self;
        Csr {
            stream: stream.clone(),
            cols,
            offsets: offsets.into(),
            columns: columns.into(),
            values: values.into(),
        }
    }
}

impl Csr {
    /// Fails unless a matrix can have this shape.
    pub fn check_shape((rows, cols): (usize, usize)) -> Result<()> {
        if rows.max(cols) <= MAX_EXTENT {
            return Ok(());
        }
        Err(Error::InvalidArgument(format!(
            "csr: the shape is ({rows}, {cols}), but on a device the limit is 2^32 - 2 rows and columns"
        )))
    }

    /// Takes arrays that have been checked.
    ///
    /// # Safety
    ///
    /// The offsets run from 0 to the length of the other two, and in each row the columns ascend
    /// strictly and are below `cols`.
    pub unsafe fn from_checked(
        stream: &Stream,
        cols: usize,
        offsets: Offsets,
        columns: Buffer<u32>,
        values: Buffer<f64>,
    ) -> Result<Self> {
        Self::check_shape((offsets.segments(), cols))?;
        // SAFETY: the caller's promise.
        Ok(unsafe { Draft { offsets, columns, values }.finish(stream, cols) })
    }

    /// The same places with other values.
    pub fn with_values(&self, values: Buffer<f64>) -> Self {
        assert_eq!(values.len(), self.nnz(), "there is a value for each place");
        Self { values: values.into(), ..self.clone() }
    }

    /// The queue that it works on.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows(), self.cols)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.offsets.segments()
    }

    /// The number of stored entries.
    pub fn nnz(&self) -> usize {
        self.values.len()
    }

    /// Where each row starts, and where the last one ends.
    pub fn offsets(&self) -> &Offsets {
        &self.offsets
    }

    /// The column of each entry.
    pub fn columns(&self) -> &Buffer<u32> {
        &self.columns
    }

    /// The value of each entry.
    pub fn values(&self) -> &Buffer<f64> {
        &self.values
    }

    pub(crate) fn entries(&self) -> EntriesArg<'_> {
        EntriesArg { offsets: &*self.offsets, columns: &*self.columns, values: &*self.values }
    }
}

fn len<T>(storage: &dyn Storage<T>) -> usize {
    storage.region().len
}
