//! Matrices in a device's memory.

use std::fmt;

use gridstride_kernels::call_kernel;
use gridstride_kernels::sparse::{Matrix, Product};

use super::CsrMatrix;
use super::csr::with_csr;
use crate::{Buffer, Result, Stream, check_len};

/// A sparse matrix on a device, laid out for fast products.
pub struct DeviceMatrix {
    stream: Stream,
    pub(crate) matrix: Matrix<f64>,
}

impl CsrMatrix {
    /// Copies the matrix to a device. The layout there depends on the lengths of the rows.
    pub fn to_device(&self, stream: &Stream) -> Result<DeviceMatrix> {
        let matrix = with_csr!(self, csr => Matrix::new(stream, csr))?;
        Ok(DeviceMatrix { stream: stream.clone(), matrix })
    }
}

impl DeviceMatrix {
    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        self.matrix.shape()
    }

    /// Queues `y = self * x` on the matrix's stream. The bits are the same in every run.
    pub fn multiply(&self, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()> {
        check_len("multiply", "x", x.len(), self.shape().1, "columns")?;
        check_len("multiply", "y", y.len(), self.shape().0, "rows")?;
        call_kernel(&self.stream, Product { a: &self.matrix, x, y })
    }
}

impl fmt::Debug for DeviceMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceMatrix({:?} on {})", self.shape(), self.stream.device())
    }
}
