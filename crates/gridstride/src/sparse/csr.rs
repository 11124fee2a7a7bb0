//! Matrices in host memory.

use std::any::Any;

use gridstride_kernels::sparse::{HostCsr, SparseIndex};
use gridstride_runtime::cpu;

use crate::{Error, Result, Scalar};

/// A sparse matrix in host memory, as compressed rows.
///
/// In each row the columns ascend and none occurs twice. A zero that was given is a stored entry.
#[derive(Clone, Debug)]
pub struct CsrMatrix(pub(super) Indexed);

#[derive(Clone, Debug)]
pub(super) enum Indexed {
    Narrow(HostCsr<f64, u32>),
    Wide(HostCsr<f64, u64>),
}

/// Evaluates `$body` with `$csr` as the `HostCsr` inside `$matrix`.
macro_rules! with_csr {
    ($matrix:expr, $csr:ident => $body:expr) => {
        match &$matrix.0 {
            $crate::sparse::csr::Indexed::Narrow($csr) => $body,
            $crate::sparse::csr::Indexed::Wide($csr) => $body,
        }
    };
}
pub(super) use with_csr;

/// Whether 32-bit indices do for a matrix of this size.
pub(super) fn fits_narrow(cols: usize, entries: usize) -> bool {
    u32::try_from(cols.max(entries)).is_ok()
}

impl CsrMatrix {
    /// Takes compressed rows with 32- or 64-bit indices, and checks them.
    ///
    /// Row `i` has the entries from `offsets[i]` up to `offsets[i + 1]`. Within a row they may come
    /// in any order, and those in one column are added up.
    pub fn from_parts<I: SparseIndex>(
        shape: (usize, usize),
        offsets: Vec<I>,
        columns: Vec<I>,
        values: Vec<f64>,
    ) -> Result<Self> {
        let csr: Box<dyn Any> =
            Box::new(HostCsr::new(shape, offsets, columns, values, |a, b| a + b)?);
        Ok(Self(match csr.downcast() {
            Ok(narrow) => Indexed::Narrow(*narrow),
            Err(csr) => Indexed::Wide(*csr.downcast().expect("an index is u32 or u64")),
        }))
    }

    /// Takes `(row, column, value)` in any order, counted from 0. Duplicates are added up.
    pub fn from_entries(
        shape: (usize, usize),
        entries: impl IntoIterator<Item = (usize, usize, f64), IntoIter: Clone>,
    ) -> Result<Self> {
        let (entries, (rows, cols)) = (entries.into_iter(), shape);
        if let Some((row, column, _)) = entries.clone().find(|it| it.0 >= rows || it.1 >= cols) {
            return Err(Error::InvalidArgument(format!(
                "csr: the entry ({row}, {column}) is outside the shape ({rows}, {cols})"
            )));
        }
        let count = entries.clone().count();
        match fits_narrow(cols, count) {
            true => Self::sort_into_rows::<u32>(shape, count, entries),
            false => Self::sort_into_rows::<u64>(shape, count, entries),
        }
    }

    /// A counting sort of `count` entries.
    fn sort_into_rows<I: SparseIndex>(
        shape: (usize, usize),
        count: usize,
        entries: impl Iterator<Item = (usize, usize, f64)> + Clone,
    ) -> Result<Self> {
        let mut offsets = cpu::filled_vec(shape.0.saturating_add(2), I::ZERO)?;
        let (mut columns, mut values) =
            (cpu::filled_vec(count, I::ZERO)?, cpu::filled_vec(count, 0.0)?);
        let advance = |offset: &mut I, by: usize| {
            let before: usize = offset.cast();
            *offset = (before + by).cast();
            before
        };
        // `offsets[row + 1]` is first the start of `row`, and ends up as its end.
        entries.clone().for_each(|(row, ..)| _ = advance(&mut offsets[row + 2], 1));
        offsets.iter_mut().fold(0, |total, offset| total + advance(offset, total));
        for (row, column, value) in entries {
            let at = advance(&mut offsets[row + 1], 1);
            (columns[at], values[at]) = (column.cast(), value);
        }
        offsets.pop();
        Self::from_parts(shape, offsets, columns, values)
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        with_csr!(self, csr => (csr.rows(), csr.cols()))
    }

    /// The number of stored entries.
    pub fn nnz(&self) -> usize {
        self.values().len()
    }

    /// The stored values, row after row.
    pub fn values(&self) -> &[f64] {
        with_csr!(self, csr => csr.values())
    }

    /// The entry in `row` and `column`: zero if none is stored there.
    pub fn get(&self, row: usize, column: usize) -> f64 {
        with_csr!(self, csr => {
            let (columns, values) = if row < csr.rows() { csr.row(row) } else { return 0.0 };
            columns.binary_search_by_key(&column, |it| it.cast()).map_or(0.0, |at| values[at])
        })
    }

    /// The stored `(column, value)` of one row, in order. A row that does not exist has none.
    pub fn row(&self, row: usize) -> impl ExactSizeIterator<Item = (usize, f64)> + Clone {
        let entries = with_csr!(self, csr => match csr.offsets().get(row..) {
            Some([start, end, ..]) => start.cast()..end.cast::<usize>(),
            _ => 0..0,
        });
        entries.map(|at| with_csr!(self, csr => (csr.columns()[at].cast(), csr.values()[at])))
    }

    /// The stored `(row, column, value)`, in order.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> + Clone {
        (0..self.shape().0)
            .flat_map(|row| self.row(row).map(move |(column, value)| (row, column, value)))
    }
}
