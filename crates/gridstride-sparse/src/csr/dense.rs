//! A sparse matrix with dense operands.

use gridstride_lang::param::Storage;
use gridstride_macros::{device, kernel};
use gridstride_runtime::{Buffer, Result, Sum};

use super::{Csr, Entries, len};

/// How many columns of a dense matrix a CPU's thread takes at once. On a GPU each has a lane.
const CPU_COLUMNS: usize = 16;

impl Csr {
    /// The product with a dense matrix of `width` columns. Both are stored row after row.
    pub fn times_dense(&self, x: &dyn Storage<f64>, width: usize) -> Result<Buffer<f64>> {
        assert_eq!(len(x), self.cols * width, "the routine checks the shapes");
        let mut y = Buffer::zeros(&self.stream, self.rows().saturating_mul(width))?;
        let most =
            if self.stream.device() == gridstride_runtime::DeviceId::Cpu { CPU_COLUMNS } else { 1 };
        let run = (1..=most).rfind(|run| width.is_multiple_of(*run)).unwrap_or(1);
        combine_rows::launch(&self.stream, y.len() / run, (self.entries(), x, width, y.rows(run)))?;
        Ok(y)
    }

    /// Sets `r` to `b - self * x`, as if computed with twice the digits, and returns `r · r`. It
    /// waits.
    ///
    /// Near a solution the terms cancel. A plain sum can then be wrong by more than the tolerance,
    /// so that it would neither prove convergence nor tell how to get there.
    pub fn residual(&self, b: &Buffer<f64>, x: &Buffer<f64>, r: &mut Buffer<f64>) -> Result<f64> {
        accurate_residual::reduce(&self.stream, self.rows(), Sum, (self.entries(), b, x, r))?.read()
    }
}

#[kernel]
fn combine_rows(part: usize, a: Entries, x: &[f64], width: usize, y: &mut [f64]) {
    let (row, first) = (part * y.len() / width, part * y.len() % width);
    if y.len() == 1 {
        let mut sum = 0.0;
        a.for_each(row, |column, value| sum = value.mul_add(x[column * width + first], sum));
        y[0] = sum;
        return;
    }
    a.for_each(row, |column, value| {
        let source = &x[column * width + first..column * width + first + y.len()];
        for k in 0..y.len() {
            y[k] = value.mul_add(source[k], y[k]);
        }
    });
}

/// `b - a[row] * x`, by the method of Ogita, Rump and Oishi (2005).
#[device]
pub(crate) fn accurate_gap(a: Entries, row: usize, b: f64, x: impl Fn(usize) -> f64) -> f64 {
    let (mut sum, mut lost) = (b, 0.0);
    a.for_each(row, |column, value| {
        let factor = -x(column);
        let term = value * factor;
        let next = sum + term;
        let taken = next - sum;
        lost += value.mul_add(factor, -term) + ((sum - (next - taken)) + (term - taken));
        sum = next;
    });
    sum + lost
}

#[kernel]
fn accurate_residual(row: usize, a: Entries, b: &[f64], x: &[f64], r: &mut f64) -> f64 {
    // `0 * x` makes the residual NaN for an `x` that is not finite, even in an empty column.
    *r = x[row].mul_add(0.0, accurate_gap(a, row, b[row], |column| x[column]));
    *r * *r
}
