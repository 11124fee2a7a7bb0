//! Operations that make each row of their result from one row of each operand.

use gridstride_lang::param::{Param, Storage};
use gridstride_macros::{device, kernel};
use gridstride_runtime::{Buffer, Result, Sum};

use super::{Csr, Draft, Entries, NONE, len};

/// Says what becomes of rows and entries.
#[device]
pub(crate) trait Filter: Param + Copy {
    /// The row that `row` of the result comes from.
    fn source(self, row: usize) -> usize;

    /// Whether `row` of the result has the entry in `column`.
    fn keeps(self, row: usize, column: usize) -> bool;
}

/// Keeps all but the diagonal.
#[device]
#[derive(Clone, Copy)]
pub(crate) struct OffDiagonal;

#[device]
impl Filter for OffDiagonal {
    fn source(self, row: usize) -> usize {
        row
    }

    fn keeps(self, row: usize, column: usize) -> bool {
        row != column
    }
}

#[device]
#[derive(Clone, Copy)]
struct Chosen<'a> {
    rows: &'a [i64],
}

#[device]
impl Filter for Chosen<'_> {
    fn source(self, row: usize) -> usize {
        self.rows[row] as usize
    }

    fn keeps(self, _: usize, _: usize) -> bool {
        true
    }
}

impl Csr {
    /// A matrix of `rows` rows, with what `filter` leaves.
    pub(crate) fn filtered<F: Filter>(
        &self,
        rows: usize,
        filter: impl Fn() -> F::Arg,
    ) -> Result<Self> {
        let stream = &self.stream;
        Self::check_shape((rows, self.cols))?;
        let mut draft = Draft::counted(stream, rows, |lengths| {
            count_kept::launch::<F>(stream, rows, (self.entries(), filter(), lengths))
        })?;
        let Draft { offsets, columns, values } = &mut draft;
        copy_kept::launch::<F>(
            stream,
            rows,
            (self.entries(), filter(), columns.segments(offsets), values.segments(offsets)),
        )?;
        // SAFETY: each row is a part of one of this matrix.
        Ok(unsafe { draft.finish(stream, self.cols) })
    }

    /// These rows, in this order. One that does not exist is a fault.
    pub fn take_rows(&self, rows: &dyn Storage<i64>) -> Result<Self> {
        self.filtered::<Chosen<'_>>(len(rows), || ChosenArg { rows })
    }

    /// The sum with a matrix of the same shape. The columns of both ascend.
    pub fn sum(&self, other: &Self) -> Result<Self> {
        assert_eq!(self.shape(), other.shape(), "the routine checks the shapes");
        let (stream, rows) = (&self.stream, self.rows());
        let mut draft = Draft::counted(stream, rows, |lengths| {
            count_union::launch(stream, rows, (self.entries(), other.entries(), lengths))
        })?;
        let Draft { offsets, columns, values } = &mut draft;
        add_rows::launch(
            stream,
            rows,
            (self.entries(), other.entries(), columns.segments(offsets), values.segments(offsets)),
        )?;
        // SAFETY: the merge gives each column of either row once.
        Ok(unsafe { draft.finish(stream, self.cols) })
    }

    /// The entry `(first.0 + k * step, first.1 + k * step)` for each `k` below `count`, or zero.
    pub fn diagonal(
        &self,
        first: (usize, usize),
        step: usize,
        count: usize,
    ) -> Result<Buffer<f64>> {
        let mut diagonal = Buffer::zeros(&self.stream, count)?;
        find_entry::launch(&self.stream, count, (self.entries(), first, step, &mut diagonal))?;
        Ok(diagonal)
    }

    /// Whether all entries off the diagonal are zero. It waits.
    pub fn is_diagonal(&self) -> Result<bool> {
        Ok(count_ties::reduce(&self.stream, self.rows(), Sum, (self.entries(),))?.read()? == 0)
    }

    /// A complex matrix with this real part, in *real form*: each entry is a block `[[re, -im],
    /// [im, re]]`. That acts on vectors of interleaved parts, and has the same sums and products.
    pub fn real_form(&self, imaginary: &dyn Storage<f64>) -> Result<Self> {
        let (stream, rows) = (&self.stream, 2 * self.rows());
        Self::check_shape((rows, 2 * self.cols))?;
        let mut draft = Draft::counted(stream, rows, |lengths| {
            count_doubled::launch(stream, rows, (self.entries(), lengths))
        })?;
        let Draft { offsets, columns, values } = &mut draft;
        fill_blocks::launch(
            stream,
            rows,
            (self.entries(), imaginary, columns.segments(offsets), values.segments(offsets)),
        )?;
        // SAFETY: each column became two of its own.
        Ok(unsafe { draft.finish(stream, 2 * self.cols) })
    }

    /// The real part, and the imaginary values, of a matrix in real form whose columns ascend.
    pub fn parts(&self) -> Result<(Self, Buffer<f64>)> {
        let (stream, rows) = (&self.stream, self.rows() / 2);
        let mut draft = Draft::counted(stream, rows, |lengths| {
            count_blocks::launch(stream, rows, (self.entries(), lengths))
        })?;
        let Draft { offsets, columns, values } = &mut draft;
        let mut imaginary = Buffer::zeros(stream, values.len())?;
        let outputs =
            (columns.segments(offsets), values.segments(offsets), imaginary.segments(offsets));
        split_blocks::launch(stream, rows, (self.entries(), outputs.0, outputs.1, outputs.2))?;
        // SAFETY: the columns ascend, so every other one has a half of its own.
        Ok((unsafe { draft.finish(stream, self.cols.div_ceil(2)) }, imaginary))
    }
}

#[kernel]
fn count_kept<F: Filter>(row: usize, a: Entries, filter: F, count: &mut usize) {
    let mut kept = 0;
    a.for_each(filter.source(row), |column, _| kept += filter.keeps(row, column) as usize);
    *count = kept;
}

#[kernel]
fn copy_kept<F: Filter>(
    row: usize,
    a: Entries,
    filter: F,
    columns: &mut [u32],
    values: &mut [f64],
) {
    let mut kept = 0;
    a.for_each(filter.source(row), |column, value| {
        if filter.keeps(row, column) {
            columns[kept] = column as u32;
            values[kept] = value;
            kept += 1;
        }
    });
}

/// Calls `visit(column, sum)` for each column that `row` has in either matrix.
#[device]
fn merge_rows(a: Entries, b: Entries, row: usize, mut visit: impl FnMut(u32, f64)) {
    let (mut i, mut j) = (a.offsets[row], b.offsets[row]);
    loop {
        let left = if i < a.offsets[row + 1] { a.columns[i] } else { NONE };
        let right = if j < b.offsets[row + 1] { b.columns[j] } else { NONE };
        let column = left.min(right);
        if column == NONE {
            break;
        }
        let first = if left == column { a.values[i] } else { 0.0 };
        visit(column, first + if right == column { b.values[j] } else { 0.0 });
        i += (left == column) as usize;
        j += (right == column) as usize;
    }
}

#[kernel]
fn count_union(row: usize, a: Entries, b: Entries, count: &mut usize) {
    let mut seen = 0;
    merge_rows(a, b, row, |_, _| seen += 1);
    *count = seen;
}

#[kernel]
fn add_rows(row: usize, a: Entries, b: Entries, columns: &mut [u32], values: &mut [f64]) {
    let mut seen = 0;
    merge_rows(a, b, row, |column, sum| {
        columns[seen] = column;
        values[seen] = sum;
        seen += 1;
    });
}

#[kernel]
fn find_entry(k: usize, a: Entries, first: (usize, usize), step: usize, found: &mut f64) {
    let row = first.0 + k * step;
    for at in a.offsets[row]..a.offsets[row + 1] {
        if a.columns[at] as usize == first.1 + k * step {
            *found = a.values[at];
            break;
        }
    }
}

#[kernel]
fn count_ties(row: usize, a: Entries) -> usize {
    let mut ties = 0;
    a.for_each(row, |column, value| ties += (column != row && value != 0.0) as usize);
    ties
}

#[kernel]
fn count_doubled(row: usize, a: Entries, count: &mut usize) {
    *count = 2 * a.len_of(row / 2);
}

#[kernel]
fn fill_blocks(row: usize, a: Entries, imaginary: &[f64], columns: &mut [u32], values: &mut [f64]) {
    for k in 0..columns.len() {
        let at = a.offsets[row / 2] + k / 2;
        columns[k] = 2 * a.columns[at] + k as u32 % 2;
        values[k] = match (row % 2) * 2 + k % 2 {
            1 => -imaginary[at],
            2 => imaginary[at],
            _ => a.values[at],
        };
    }
}

#[kernel]
fn count_blocks(row: usize, a: Entries, count: &mut usize) {
    *count = a.len_of(2 * row + 1) / 2;
}

#[kernel]
fn split_blocks(
    row: usize,
    a: Entries,
    columns: &mut [u32],
    real: &mut [f64],
    imaginary: &mut [f64],
) {
    for k in 0..columns.len() {
        let at = a.offsets[2 * row + 1] + 2 * k;
        columns[k] = a.columns[at] / 2;
        imaginary[k] = a.values[at];
        real[k] = a.values[at + 1];
    }
}
