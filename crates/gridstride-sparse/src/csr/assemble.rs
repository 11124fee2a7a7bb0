//! Sorts entries into rows.

use gridstride_kernels::functions::Ascending;
use gridstride_kernels::merge::partition_point;
use gridstride_kernels::sort::argsort_rows;
use gridstride_lang::Scalar;
use gridstride_lang::cell::Volatiles;
use gridstride_lang::param::Storage;
use gridstride_macros::kernel;
use gridstride_runtime::{Buffer, Error, Min, Offsets, Result, Scan, Stream, Sum};

use super::{Csr, Draft, Entries, len};

impl Csr {
    /// Takes entries in any order, and adds up those in one place in the order that they came in.
    pub fn from_coordinates(
        stream: &Stream,
        (rows, cols): (usize, usize),
        [row_indices, column_indices]: [&dyn Storage<i64>; 2],
        values: &dyn Storage<f64>,
    ) -> Result<Self> {
        Self::check_shape((rows, cols))?;
        let count = len(values);
        let mut keys = Buffer::zeros(stream, count)?;
        let stray = place_of_entry::reduce(
            stream,
            count,
            Min,
            (row_indices, column_indices, rows, cols, &mut keys),
        )?;
        if let stray @ ..usize::MAX = stray.read()? {
            return Err(Error::InvalidArgument(format!(
                "csr: entry {stray} is outside the shape ({rows}, {cols})"
            )));
        }
        let order = sorted_order(stream, &keys)?;
        let mut ranks = Buffer::zeros(stream, count + 1)?;
        starts_run::scan(stream, Scan::exclusive(Sum), (&keys, &order), &mut ranks)?;
        let mut starts = Buffer::zeros(stream, rows + 1)?;
        first_run_of_row::launch(stream, rows + 1, (&keys, &order, &ranks, cols, &mut starts))?;
        let mut draft = Draft::new(stream, Offsets::from_buffer(stream, &starts)?)?;
        add_run::launch(
            stream,
            count,
            ((&keys, &order, &ranks), values, cols, &mut draft.columns, &mut draft.values),
        )?;
        // SAFETY: each distinct place within the shape gave one entry.
        Ok(unsafe { draft.finish(stream, cols) })
    }

    /// The same for entries that are in rows already, which these `offsets` cut from 0 to their
    /// end.
    pub fn from_compressed(
        stream: &Stream,
        cols: usize,
        offsets: Offsets,
        indices: &dyn Storage<i64>,
        values: &dyn Storage<f64>,
    ) -> Result<Self> {
        let (rows, count) = (offsets.segments(), len(values));
        assert_eq!((offsets.start(), offsets.end()), (0, count), "the routine checks the offsets");
        Self::check_shape((rows, cols))?;
        let mut columns = Buffer::zeros(stream, count)?;
        let disorder = narrow_row::reduce(
            stream,
            rows,
            Sum,
            (&offsets, indices, cols, columns.segments(&offsets)),
        )?;
        if disorder.read()? > 0 {
            return Self::from_coordinates(
                stream,
                (rows, cols),
                [&Self::expand(stream, &offsets)?, indices],
                values,
            );
        }
        // SAFETY: that was just checked.
        unsafe {
            Self::from_checked(
                stream,
                cols,
                offsets,
                columns,
                crate::vectors::converted(stream, values)?,
            )
        }
    }

    /// The transpose.
    pub fn transposed(&self) -> Result<Self> {
        let stream = &self.stream;
        let (offsets, order) = group_by(stream, &self.columns, self.cols)?;
        let mut rows = Buffer::zeros(stream, self.nnz())?;
        label_row::launch::<u32>(stream, self.rows(), (rows.segments(&self.offsets),))?;
        let mut draft = Draft::new(stream, offsets)?;
        move_entry::launch(
            stream,
            self.nnz(),
            (&order, &rows, self.entries(), &mut draft.columns, &mut draft.values),
        )?;
        // SAFETY: a column had one entry at most from each row.
        Ok(unsafe { draft.finish(stream, self.rows()) })
    }

    /// For each item that these `offsets` cut into segments, the number of its segment.
    pub fn expand(stream: &Stream, offsets: &Offsets) -> Result<Buffer<i64>> {
        let mut rows = Buffer::zeros(stream, offsets.end())?;
        label_row::launch::<i64>(stream, offsets.segments(), (rows.segments(offsets),))?;
        Ok(rows)
    }
}

/// The indices of the `labels` in stable order, and where those of each label below `count` start.
/// Greater labels come after the last of these groups.
pub(crate) fn group_by(
    stream: &Stream,
    labels: &Buffer<u32>,
    count: usize,
) -> Result<(Offsets, Buffer<usize>)> {
    let order = sorted_order(stream, labels)?;
    let mut starts = Buffer::zeros(stream, count + 1)?;
    first_with_label::launch(stream, count + 1, (labels, &order, &mut starts))?;
    Ok((Offsets::from_buffer(stream, &starts)?, order))
}

fn sorted_order<K: Scalar>(stream: &Stream, keys: &Buffer<K>) -> Result<Buffer<usize>> {
    let mut order = Buffer::zeros(stream, keys.len())?;
    argsort_rows::<K, usize>(stream, keys, [1, keys.len()], Ascending, &mut order).map(|()| order)
}

/// Returns the entry's number if it is outside the shape.
#[kernel]
fn place_of_entry(
    at: usize,
    row_indices: &[i64],
    column_indices: &[i64],
    rows: usize,
    cols: usize,
    key: &mut u64,
) -> usize {
    let (row, column) = (row_indices[at] as usize, column_indices[at] as usize);
    *key = (row * cols + column) as u64;
    if row < rows && column < cols { usize::MAX } else { at }
}

/// Returns how many columns are out of order or outside the shape.
#[kernel]
fn narrow_row(
    row: usize,
    offsets: &[usize],
    indices: &[i64],
    cols: usize,
    columns: &mut [u32],
) -> usize {
    let (mut least, mut wrong) = (0, 0);
    for k in 0..columns.len() {
        let column = indices[offsets[row] + k] as usize;
        wrong += (column < least || column >= cols) as usize;
        columns[k] = column as u32;
        least = column + 1;
    }
    wrong
}

#[kernel]
fn starts_run(k: usize, keys: &[u64], order: &[usize]) -> usize {
    (k < order.len() && (k == 0 || keys[order[k]] != keys[order[k - 1]])) as usize
}

#[kernel]
fn first_run_of_row(
    row: usize,
    keys: &[u64],
    order: &[usize],
    ranks: &[usize],
    cols: usize,
    start: &mut usize,
) {
    *start =
        ranks[partition_point(0, order.len(), |k: usize| keys[order[k]] < (row * cols) as u64)];
}

#[kernel]
fn add_run(
    first: usize,
    sorted: (&[u64], &[usize], &[usize]),
    values: &[f64],
    cols: usize,
    columns: Volatiles<u32>,
    sums: Volatiles<f64>,
) {
    let (keys, order, ranks) = sorted;
    if ranks[first + 1] > ranks[first] {
        let (mut sum, mut k) = (values[order[first]], first + 1);
        while k < order.len() && ranks[k + 1] == ranks[k] {
            sum += values[order[k]];
            k += 1;
        }
        columns[ranks[first]] = (keys[order[first]] as usize % cols) as u32;
        sums[ranks[first]] = sum;
    }
}

#[kernel]
fn first_with_label(label: usize, labels: &[u32], order: &[usize], start: &mut usize) {
    *start = partition_point(0, order.len(), |k: usize| (labels[order[k]] as usize) < label);
}

#[kernel]
fn label_row<I: Scalar>(row: usize, labels: &mut [I]) {
    labels.fill(row as I);
}

#[kernel]
fn move_entry(
    k: usize,
    order: &[usize],
    rows: &[u32],
    a: Entries,
    column: &mut u32,
    value: &mut f64,
) {
    *column = rows[order[k]];
    *value = a.values[order[k]];
}
