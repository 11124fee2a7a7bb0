//! Matrices in host memory.

use std::any::Any;

use gridstride_runtime::cpu;
use rayon::prelude::*;

use super::indexed::{HostCsr, SparseIndex};
use crate::{Complex, Error, Result, Scalar};

/// A sparse matrix in host memory, as compressed rows.
///
/// In each row the columns ascend and none occurs twice. A zero that was given is a stored entry.
/// Of a complex matrix, the methods give the real part unless they say otherwise.
#[derive(Clone, Debug)]
pub struct CsrMatrix {
    pub(super) real: Indexed,
    pub(super) imaginary: Option<Vec<f64>>,
}

#[derive(Clone, Debug)]
pub(super) enum Indexed {
    Narrow(HostCsr<u32>),
    Wide(HostCsr<u64>),
}

/// Evaluates `$body` with `$csr` as the `HostCsr` inside `$matrix`.
macro_rules! with_csr {
    ($matrix:expr, $csr:ident => $body:expr) => {
        match &$matrix.real {
            $crate::sparse::csr::Indexed::Narrow($csr) => $body,
            $crate::sparse::csr::Indexed::Wide($csr) => $body,
        }
    };
}

/// Whether 32-bit indices do for a matrix of this size.
pub(super) fn fits_narrow(cols: usize, entries: usize) -> bool {
    u32::try_from(cols.max(entries)).is_ok()
}

/// Adds to an index, which wraps, and returns what it was.
fn advance<I: SparseIndex>(index: &mut I, by: usize) -> usize {
    let before: usize = index.cast();
    *index = (before + by).cast();
    before
}

/// The number of entries in each row, after two zeros, and the number in all.
fn count_rows<I: SparseIndex>(
    (rows, cols): (usize, usize),
    entries: impl Iterator<Item = (usize, usize, f64)>,
) -> Result<(Vec<I>, usize)> {
    let (mut counts, mut stray) = (fresh(rows.saturating_add(2), I::ZERO)?, None);
    let all = entries.fold(0, |all, (row, column, _)| {
        if row < rows && column < cols {
            advance(&mut counts[row + 2], 1);
        } else {
            stray.get_or_insert((row, column));
        }
        all + 1
    });
    match stray {
        Some((row, column)) => Err(Error::InvalidArgument(format!(
            "csr: the entry ({row}, {column}) is outside the shape ({rows}, {cols})"
        ))),
        None => Ok((counts, all)),
    }
}

/// `vec![value; len]`. The first touch of a page is slow, so all threads fill a long one.
fn fresh<T: Scalar>(len: usize, value: T) -> Result<Vec<T>> {
    const LONG: usize = 1 << 20;
    if len < LONG {
        return cpu::filled_vec(len, value);
    }
    let mut values = cpu::reserved_vec(len)?;
    cpu::install(|| values.par_extend(rayon::iter::repeat_n(value, len)))?;
    Ok(values)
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
        let csr: Box<dyn Any> = Box::new(HostCsr::new(shape, offsets, columns, values)?);
        let real = match csr.downcast() {
            Ok(narrow) => Indexed::Narrow(*narrow),
            Err(csr) => Indexed::Wide(*csr.downcast().expect("an index is u32 or u64")),
        };
        Ok(Self { real, imaginary: None })
    }

    /// The complex matrix with this real part, and an imaginary one for each of its
    /// [`values`](Self::values).
    pub fn with_imaginary(self, imaginary: Vec<f64>) -> Result<Self> {
        crate::check_len("csr", "the imaginary part", imaginary.len(), self.nnz(), "entries")?;
        Ok(Self { imaginary: Some(imaginary), ..self })
    }

    /// As [`from_entries`](Self::from_entries) for the real part of some entries, and with
    /// `is_complex` for their imaginary part too. `entries` gives the one that it is asked for.
    pub(crate) fn from_planes<E: Iterator<Item = (usize, usize, f64)> + Clone>(
        shape: (usize, usize),
        is_complex: bool,
        entries: impl Fn(usize) -> E,
    ) -> Result<Self> {
        let into_values = |matrix: Self| match matrix.real {
            Indexed::Narrow(csr) => csr.into_arrays().2,
            Indexed::Wide(csr) => csr.into_arrays().2,
        };
        let imaginary = is_complex
            .then(|| Self::from_entries(shape, entries(1)).map(into_values))
            .transpose()?;
        Ok(Self { imaginary, ..Self::from_entries(shape, entries(0))? })
    }

    /// Takes `(row, column, value)` in any order, counted from 0. Duplicates are added up.
    pub fn from_entries(
        shape: (usize, usize),
        entries: impl IntoIterator<Item = (usize, usize, f64), IntoIter: Clone>,
    ) -> Result<Self> {
        let entries = entries.into_iter();
        match count_rows::<u32>(shape, entries.clone())? {
            (counts, all) if fits_narrow(shape.1, all) => {
                Self::sort_into_rows(shape, (counts, all), entries)
            }
            _ => Self::sort_into_rows(shape, count_rows::<u64>(shape, entries.clone())?, entries),
        }
    }

    /// The rest of a counting sort, after [`count_rows`].
    fn sort_into_rows<I: SparseIndex>(
        shape: (usize, usize),
        (mut offsets, count): (Vec<I>, usize),
        entries: impl Iterator<Item = (usize, usize, f64)>,
    ) -> Result<Self> {
        let (mut columns, mut values) = (fresh(count, I::ZERO)?, fresh(count, 0.0)?);
        // `offsets[row + 1]` is first the start of `row`, and ends up as its end.
        offsets.iter_mut().fold(0, |total, offset| total + advance(offset, total));
        entries.for_each(|(row, column, value)| {
            let at = advance(&mut offsets[row + 1], 1);
            (columns[at], values[at]) = (column.cast(), value);
        });
        offsets.pop();
        Self::from_parts(shape, offsets, columns, values)
    }

    /// Takes the `(column, value)` that `row` gives for each row.
    pub(crate) fn from_rows<R: ExactSizeIterator<Item = (usize, f64)>>(
        shape: (usize, usize),
        row: impl Fn(usize) -> R,
    ) -> Result<Self> {
        fn collect<I: SparseIndex>(
            (shape, count): ((usize, usize), usize),
            rows: impl Iterator<Item: Iterator<Item = (usize, f64)>>,
        ) -> Result<CsrMatrix> {
            let mut offsets = cpu::reserved_vec::<I>(shape.0 + 1)?;
            let (mut columns, mut values) = (cpu::reserved_vec(count)?, cpu::reserved_vec(count)?);
            offsets.push(I::ZERO);
            for row in rows {
                row.for_each(|(column, value)| {
                    columns.push(column.cast());
                    values.push(value);
                });
                offsets.push(values.len().cast());
            }
            CsrMatrix::from_parts(shape, offsets, columns, values)
        }
        let count = (0..shape.0).map(|it| row(it).len()).sum();
        match fits_narrow(shape.1, count) {
            true => collect::<u32>((shape, count), (0..shape.0).map(row)),
            false => collect::<u64>((shape, count), (0..shape.0).map(row)),
        }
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

    /// Their imaginary parts, if the matrix is complex.
    pub fn imaginary(&self) -> Option<&[f64]> {
        self.imaginary.as_deref()
    }

    /// The entry in `row` and `column`: zero if none is stored there.
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.get_complex(row, column).re
    }

    /// The same, with its imaginary part.
    pub fn get_complex(&self, row: usize, column: usize) -> Complex<f64> {
        let place = with_csr!(self, csr => (row < csr.rows()).then(|| {
            let rank = csr.row(row).0.binary_search_by_key(&column, |it| it.cast()).ok()?;
            Some(csr.offsets()[row].cast::<usize>() + rank)
        }));
        place.flatten().map_or(Complex::new(0.0, 0.0), |at| {
            Complex::new(self.values()[at], self.imaginary().map_or(0.0, |it| it[at]))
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
