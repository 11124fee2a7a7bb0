//! Linear maps: matrices, preconditioners, and kernels that store no matrix.

use super::Preconditioner;
use crate::dist::SplitMatrix;
use crate::sparse::CsrArray;
use crate::{Buffer, Result, Stream};

/// A linear map from vectors on a device to others of the same length.
///
/// A complex one takes vectors with a real and an imaginary part for each element.
pub trait Operator {
    /// The queue that it works on.
    fn stream(&self) -> &Stream;

    /// The length of the vectors.
    fn size(&self) -> usize;

    /// Queues the work that overwrites `y` with the image of `x`.
    fn apply(&self, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()>;

    /// Whether it is linear over the complex numbers. BiCGSTAB and GMRES take complex steps if the
    /// matrix and the preconditioner are, and may need many more iterations without them.
    fn is_complex(&self) -> bool {
        self.matrix().is_some_and(CsrArray::is_complex)
    }

    /// Its entries, if it has them. The built-in preconditioners and the narrow precisions need
    /// them.
    fn matrix(&self) -> Option<&CsrArray> {
        None
    }

    /// Itself, if it is one rank's rows of a matrix.
    #[doc(hidden)]
    fn split(&self) -> Option<&SplitMatrix> {
        None
    }

    /// The built-in preconditioner that stands in for this one in the gradient of a solve, which may
    /// be computed when it is gone.
    fn stand_in(&self) -> Preconditioner<'static> {
        Preconditioner::Jacobi
    }
}

impl Operator for CsrArray {
    fn stream(&self) -> &Stream {
        self.stream()
    }

    fn size(&self) -> usize {
        self.csr.rows()
    }

    fn apply(&self, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()> {
        self.multiply(x, y)
    }

    fn matrix(&self) -> Option<&CsrArray> {
        Some(self)
    }
}

/// An [`Operator`] that is a function, such as the launch of a kernel.
pub struct MatrixFree<F> {
    stream: Stream,
    size: usize,
    is_complex: bool,
    apply: F,
}

impl<F: Fn(&Buffer<f64>, &mut Buffer<f64>) -> Result<()>> MatrixFree<F> {
    /// For vectors of this `size`.
    pub fn new(stream: &Stream, size: usize, apply: F) -> Self {
        Self { stream: stream.clone(), size, is_complex: false, apply }
    }

    /// For vectors of `len` complex elements, and so of twice that size.
    pub fn complex(stream: &Stream, len: usize, apply: F) -> Self {
        Self { is_complex: true, ..Self::new(stream, 2 * len, apply) }
    }
}

impl<F: Fn(&Buffer<f64>, &mut Buffer<f64>) -> Result<()>> Operator for MatrixFree<F> {
    fn stream(&self) -> &Stream {
        &self.stream
    }

    fn size(&self) -> usize {
        self.size
    }

    fn apply(&self, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()> {
        (self.apply)(x, y)
    }

    fn is_complex(&self) -> bool {
        self.is_complex
    }
}
