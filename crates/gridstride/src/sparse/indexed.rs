//! Compressed sparse rows in host memory, with indices of one width.

use crate::{Error, Int, Result, Scalar};

mod sealed {
    pub trait Sealed {}
    impl Sealed for u32 {}
    impl Sealed for u64 {}
}

/// The type of a sparse matrix's stored indices: `u32` or `u64`.
pub trait SparseIndex: sealed::Sealed + Int {}

impl SparseIndex for u32 {}
impl SparseIndex for u64 {}

/// A matrix whose structure has been checked. In each row the columns ascend, and none occurs
/// twice.
#[derive(Clone, Debug)]
pub struct HostCsr<I> {
    cols: usize,
    offsets: Vec<I>,
    columns: Vec<I>,
    values: Vec<f64>,
}

impl<I: SparseIndex> HostCsr<I> {
    /// Checks the structure. Row `i` has the entries from `offsets[i]` up to `offsets[i + 1]`.
    /// They may come in any order, and those in one column are added up.
    pub fn new(
        (rows, cols): (usize, usize),
        offsets: Vec<I>,
        columns: Vec<I>,
        values: Vec<f64>,
    ) -> Result<Self> {
        let mut matrix = Self { cols, offsets, columns, values };
        matrix.check(rows).map_err(|problem| Error::InvalidArgument(format!("csr: {problem}")))?;
        if !(0..rows).all(|row| matrix.row(row).0.is_sorted_by(|a, b| a < b)) {
            matrix.merge_rows();
        }
        Ok(matrix)
    }

    fn check(&self, rows: usize) -> Result<(), String> {
        let Self { cols, offsets, columns, values } = self;
        if offsets.len().checked_sub(1) != Some(rows) {
            return Err(format!(
                "{rows} rows need one more offset than that, not {}",
                offsets.len()
            ));
        }
        if columns.len() != values.len() {
            return Err(format!("there are {} columns for {} values", columns.len(), values.len()));
        }
        let (first, last): (usize, usize) = (offsets[0].cast(), offsets[rows].cast());
        if (first, last) != (0, values.len()) {
            return Err(format!(
                "the offsets run from {first} to {last}, not from 0 to {}",
                values.len()
            ));
        }
        if let Some(row) = offsets.windows(2).position(|pair| pair[0] > pair[1]) {
            return Err(format!("the offsets do not ascend at row {row}"));
        }
        match columns.iter().position(|column| column.cast::<usize>() >= *cols) {
            Some(at) => Err(format!(
                "entry {at} is in column {:?}, outside the {cols} columns",
                columns[at]
            )),
            None => Ok(()),
        }
    }

    /// Sorts each row, and adds up the entries of one column in the order that they came in.
    fn merge_rows(&mut self) {
        let (mut entries, mut start, mut kept) = (Vec::new(), 0, 0);
        for offset in &mut self.offsets[1..] {
            let end = offset.cast();
            entries.clear();
            entries.extend((start..end).map(|at| (self.columns[at], self.values[at])));
            entries.sort_by_key(|(column, _)| *column);
            for equal in entries.chunk_by(|a, b| a.0 == b.0) {
                self.columns[kept] = equal[0].0;
                self.values[kept] =
                    equal[1..].iter().fold(equal[0].1, |sum, (_, value)| sum + value);
                kept += 1;
            }
            (start, *offset) = (end, kept.cast());
        }
        self.columns.truncate(kept);
        self.columns.shrink_to_fit();
        self.values.truncate(kept);
        self.values.shrink_to_fit();
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// Where each row starts, and where the last one ends.
    pub fn offsets(&self) -> &[I] {
        &self.offsets
    }

    /// The column of each entry.
    pub fn columns(&self) -> &[I] {
        &self.columns
    }

    /// The value of each entry.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The offsets, the columns and the values.
    pub fn into_arrays(self) -> (Vec<I>, Vec<I>, Vec<f64>) {
        (self.offsets, self.columns, self.values)
    }

    /// The columns and the values of one row.
    #[inline]
    pub fn row(&self, row: usize) -> (&[I], &[f64]) {
        let entries = self.offsets[row].cast()..self.offsets[row + 1].cast::<usize>();
        (&self.columns[entries.clone()], &self.values[entries])
    }
}
