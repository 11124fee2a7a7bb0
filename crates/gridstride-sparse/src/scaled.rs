//! Brings a matrix's entries near 1, and rounds them so that its small eigenvalues survive.

use gridstride_kernels::call_kernel;
use gridstride_lang::Float;
use gridstride_lang::param::Storage;
use gridstride_macros::kernel;
use gridstride_runtime::{Buffer, Max, Result, Stream};

use crate::csr::{Csr, Entries, OffDiagonal};
use crate::layout::{Blend, Matrix, Multiply, Product};
use crate::vectors;

/// Factors `f` for the rows of a square matrix, whose magnitudes are those for its columns. They
/// turn `A x = b` into `(f A |f|) y = f b`, with `x = |f| y`.
pub struct Scaling {
    stream: Stream,
    /// One for each row.
    pub factors: Buffer<f64>,
}

impl Scaling {
    /// The one that makes the diagonal of `a` 1, except where that is zero.
    pub fn to_unit_diagonal(a: &Csr) -> Result<Self> {
        Self::like(a.stream(), vectors::inverse_diagonal(a, true)?)
    }

    /// Gives a factor of zero to the rows whose diagonal was below `least`.
    pub fn without_rows_below(mut self, least: f64) -> Result<Self> {
        let most = least.sqrt().recip();
        drop_factor::launch(&self.stream, self.factors.len(), (most, &mut self.factors))?;
        Ok(self)
    }

    /// The one that does what a diagonal preconditioner does.
    pub fn like(stream: &Stream, mut weights: Buffer<f64>) -> Result<Self> {
        signed_root::launch(stream, weights.len(), (&mut weights,))?;
        Ok(Self::new(stream, weights))
    }

    /// One with these factors.
    pub fn new(stream: &Stream, factors: Buffer<f64>) -> Self {
        Self { stream: stream.clone(), factors }
    }

    /// The largest magnitude in `f a |f|`. It waits.
    pub fn peak(&self, a: &Csr) -> Result<f64> {
        largest_scaled::reduce(a.stream(), a.rows(), Max, (a.entries(), &self.factors))?.read()
    }

    /// Makes the entries that were `peak` come out as 1.
    pub fn normalise(&mut self, peak: f64) -> Result<()> {
        let factor = if peak.is_normal() { peak.sqrt().recip() } else { 1.0 };
        vectors::scale(&self.stream, factor, &mut self.factors)
    }

    /// `f a |f|`.
    pub fn of_matrix(&self, a: &Csr) -> Result<Csr> {
        self.scaled(a, &self.factors, &self.factors)
    }

    /// `f a`.
    pub fn of_rows(&self, a: &Csr) -> Result<Csr> {
        self.scaled(a, &self.factors, &Buffer::zeros(&self.stream, 0)?)
    }

    /// `a |f|`.
    pub fn of_columns(&self, a: &Csr) -> Result<Csr> {
        self.scaled(a, &Buffer::zeros(&self.stream, 0)?, &self.factors)
    }

    /// Empty factors count as ones.
    fn scaled(&self, a: &Csr, of_rows: &Buffer<f64>, of_columns: &Buffer<f64>) -> Result<Csr> {
        let mut values = Buffer::zeros(&self.stream, a.nnz())?;
        scale_row::launch(
            &self.stream,
            a.rows(),
            (a.entries(), of_rows, of_columns, values.segments(a.offsets())),
        )?;
        Ok(a.with_values(values))
    }

    /// Turns each of the `width` columns of a dense matrix from an `x` into its `y`.
    pub fn of_solutions(&self, mut solutions: Buffer<f64>, width: usize) -> Result<Buffer<f64>> {
        divide_row::launch(
            &self.stream,
            self.factors.len(),
            (&self.factors, solutions.rows(width)),
        )?;
        Ok(solutions)
    }

    /// The `y` of a constant `x`.
    pub fn of_constant(&self) -> Result<Buffer<f64>> {
        self.of_solutions(vectors::filled(&self.stream, self.factors.len(), 1.0)?, 1)
    }

    /// The largest magnitude in `f b`, which is the unit of [`enter`](Self::enter).
    pub fn unit(&self, b: &Buffer<f64>) -> Result<gridstride_runtime::Reduced<f64>> {
        scaled_magnitude::reduce(&self.stream, b.len(), Max, (&self.factors, b))
    }

    /// `out = f b / unit`, or zero if the unit is.
    pub fn enter<W: Float>(
        &self,
        b: &Buffer<f64>,
        unit: &dyn Storage<f64>,
        out: &mut Buffer<W>,
    ) -> Result<()> {
        enter_scaled::launch::<W>(&self.stream, b.len(), (&self.factors, unit, b, out))
    }

    /// `x = |f| y * unit`, or with `adds`, `x +=` that.
    pub fn leave<W: Float>(
        &self,
        y: &Buffer<W>,
        unit: &dyn Storage<f64>,
        adds: bool,
        x: &mut Buffer<f64>,
    ) -> Result<()> {
        leave_scaled::launch::<W>(&self.stream, y.len(), (&self.factors, unit, y, adds, x))
    }
}

#[kernel]
fn signed_root(_: usize, weight: &mut f64) {
    *weight = if *weight == 0.0 { 1.0 } else { weight.abs().sqrt().copysign(*weight) };
}

#[kernel]
fn drop_factor(_: usize, most: f64, factor: &mut f64) {
    if factor.abs() > most {
        *factor = 0.0;
    }
}

#[kernel]
fn largest_scaled(row: usize, a: Entries, factors: &[f64]) -> f64 {
    let mut peak = 0.0;
    a.for_each(row, |column, value| {
        peak = (factors[row] * value * factors[column]).abs().max(peak)
    });
    peak
}

#[kernel]
fn scale_row(row: usize, a: Entries, of_rows: &[f64], of_columns: &[f64], values: &mut [f64]) {
    let own = if of_rows.is_empty() { 1.0 } else { of_rows[row] };
    for k in 0..values.len() {
        let at = a.offsets[row] + k;
        let other =
            if of_columns.is_empty() { 1.0 } else { of_columns[a.columns[at] as usize].abs() };
        // In this order, a symmetric matrix stays exactly so.
        values[k] = a.values[at] * (own * other);
    }
}

#[kernel]
fn divide_row(row: usize, factors: &[f64], values: &mut [f64]) {
    for k in 0..values.len() {
        values[k] = if factors[row] == 0.0 { 0.0 } else { values[k] / factors[row].abs() };
    }
}

#[kernel]
fn scaled_magnitude(i: usize, factors: &[f64], b: &[f64]) -> f64 {
    (factors[i] * b[i]).abs()
}

#[kernel]
fn enter_scaled<W: Float>(i: usize, factors: &[f64], unit: &[f64], b: &[f64], out: &mut W) {
    *out = (factors[i] * b[i] * unit[0].max(f64::MIN_POSITIVE).recip()) as W;
}

#[kernel]
fn leave_scaled<W: Float>(
    i: usize,
    factors: &[f64],
    unit: &[f64],
    y: &[W],
    adds: bool,
    x: &mut f64,
) {
    *x = (factors[i].abs() * unit[0]).mul_add(y[i] as f64, if adds { *x } else { 0.0 });
}

/// A scaled matrix, with no more rows than columns, whose diagonal is wide, and whose other entries are `T`.
///
/// Plain rounding moves every eigenvalue by about an ulp of the largest, which ruins the small
/// ones. So the diagonal takes up the errors of its row, such that the product with one *smooth*
/// vector stays exact. For diffusion and a constant, the result is the exact matrix of slightly
/// different coefficients, each of whose eigenvalues is within an ulp of its own size.
pub struct Scaled<T: Float> {
    pub(crate) rest: Matrix<T>,
    pub(crate) diagonal: Buffer<T::Wide>,
}

impl<T: Float> Scaled<T> {
    /// Rounds `source`. `smooth` has a row for each of its columns, of which the first element counts.
    pub fn new(source: &Csr, smooth: &Buffer<f64>) -> Result<Self> {
        let (stream, rows) = (source.stream(), source.rows());
        let mut diagonal = Buffer::zeros(stream, rows)?;
        let width = smooth.len() / source.shape().1.max(1);
        compensate::launch::<T>(stream, rows, (source.entries(), smooth, width, &mut diagonal))?;
        Ok(Self {
            rest: Matrix::new(&source.filtered::<OffDiagonal>(rows, || OffDiagonal)?)?,
            diagonal,
        })
    }
}

#[kernel]
fn compensate<T: Float>(row: usize, a: Entries, smooth: &[f64], width: usize, out: &mut T::Wide) {
    let (mut diagonal, mut lost, mut weight) = (0.0, 0.0, 0.0);
    a.for_each(row, |column, value| {
        if column == row {
            diagonal = value;
        } else {
            lost += (value - (value as T) as f64) * smooth[column * width];
            weight += (value * smooth[column * width]).abs();
        }
    });
    // Where the row is far from balancing that vector, the cure would be worse than the error.
    let own = smooth[row * width];
    *out = (if weight < 4.0 * (diagonal * own).abs() { diagonal + lost / own } else { diagonal })
        as T::Wide;
}

impl<T: Float> Multiply<T::Wide> for Scaled<T> {
    fn multiply(
        &self,
        blend: Blend<'_, T::Wide>,
        x: &dyn Storage<T::Wide>,
        y: &mut Buffer<T::Wide>,
    ) -> Result<()> {
        call_kernel(
            &self.rest.stream,
            Product { a: &self.rest, diagonal: &self.diagonal, blend, x, y },
        )
    }
}
