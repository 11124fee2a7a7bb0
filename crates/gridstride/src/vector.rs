//! Operations on buffers of floats. Half types are widened to `f32`, and results rounded once.

use gridstride_kernels::blas::{Axpby, Dot, Norm};
use gridstride_kernels::call_kernel;

use crate::{Buffer, Float, Reduced, Result, Stream};

/// `y = a * x + b * y`.
pub fn axpby<T: Float>(
    stream: &Stream,
    a: T::Wide,
    x: &Buffer<T>,
    b: T::Wide,
    y: &mut Buffer<T>,
) -> Result<()> {
    call_kernel(stream, Axpby { a, x, b, y })
}

/// The sum of `x[i] * y[i]`, with the same bits in every run on one kind of device.
pub fn dot<T: Float>(stream: &Stream, x: &Buffer<T>, y: &Buffer<T>) -> Result<Reduced<T::Wide>> {
    call_kernel(stream, Dot { x, y })
}

/// The Euclidean norm, which neither overflows nor underflows where the result fits. It waits.
pub fn norm<T: Float>(stream: &Stream, x: &Buffer<T>) -> Result<f64> {
    call_kernel(stream, Norm { x })
}
