//! Matrix products, factorisations and Fourier transforms, which other libraries compute: `faer` and
//! `rustfft` on the host, and cuBLAS, cuSOLVER and cuFFT on a GPU. There, cuDNN also convolves.
//!
//! This crate knows nothing of `Array`. Depend on `gridstride`, not on this.
//!
//! # Safety
//!
//! For every function: the inputs hold values of their dtypes, which nothing writes, and nothing else
//! uses the outputs, which have the sizes that the operation gives.
#![allow(clippy::missing_safety_doc)]

// Lets the macros' paths resolve here as they do in a user's crate.
extern crate gridstride_runtime as gridstride;

mod cuda;
mod host;

use gridstride_kernels::DType;
use gridstride_kernels::by_dtype::{self, Product, Run};
use gridstride_kernels::nn::Unknown;
use gridstride_runtime::{DeviceId, Memory, Result, Stream};

fn is_gpu(stream: &Stream) -> bool {
    matches!(stream.device(), DeviceId::Cuda(_))
}

/// Whether the device has a library that multiplies matrices of this dtype.
fn has_blas(stream: &Stream, dtype: DType) -> bool {
    match stream.device() {
        _ if !dtype.part().is_float() => false,
        DeviceId::Cpu => dtype == dtype.wide(),
        DeviceId::Cuda(_) => cuda::blas::takes(stream, dtype),
        _ => false,
    }
}

/// The dtype in which the device multiplies matrices of this one.
pub fn product_dtype(stream: &Stream, dtype: DType) -> DType {
    match dtype {
        _ if has_blas(stream, dtype) => dtype,
        _ if dtype.part().is_float() => dtype.wide(),
        _ => DType::I64,
    }
}

/// Whether the device takes matrices with this shape and these strides as they are.
pub fn takes_strides(stream: &Stream, shape: [usize; 2], strides: [isize; 3]) -> bool {
    !is_gpu(stream) || cuda::blas::layout(shape, strides).is_some()
}

/// Multiplies matrices that have such a dtype and such strides.
pub unsafe fn multiply(stream: &Stream, product: Product<'_>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match has_blas(stream, product.out.dtype) {
            false => by_dtype::multiply(stream, product),
            true if is_gpu(stream) => cuda::blas::multiply(stream, product),
            true => Memory::use_on_host("matmul", product.factors.map(|it| it.memory), || {
                host::multiply(product)
            }),
        }
    }
}

/// A convolution with channels before space.
#[derive(Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Convolution {
    /// Those of the input, the weight and the output.
    pub shapes: [Vec<usize>; 3],
    pub stride: Vec<usize>,
    pub padding: Vec<usize>,
    pub dilation: Vec<usize>,
    pub groups: usize,
}

/// Whether the device has a library that may take this convolution.
pub fn convolves(stream: &Stream, convolution: &Convolution) -> bool {
    let is_empty = convolution.shapes.iter().any(|it| it.contains(&0));
    is_gpu(stream) && !is_empty && cuda::dnn::takes(stream, convolution)
}

/// Computes the unknown one of its three runs, which have one float dtype and are aligned to 16 bytes.
/// Returns `false` if the library has no good way to that is repeatable.
pub unsafe fn convolve(
    stream: &Stream,
    convolution: &Convolution,
    unknown: Unknown,
    runs: [Run<'_>; 3],
) -> Result<bool> {
    // SAFETY: the caller's promise.
    unsafe { cuda::dnn::convolve(stream, convolution, unknown, runs) }
}

/// The dtype in which the device factorises matrices of this floating-point one.
pub fn factor_dtype(stream: &Stream, dtype: DType) -> DType {
    match is_gpu(stream) {
        true => dtype.wide(),
        false if dtype.is_complex() => DType::C128,
        false => DType::F64,
    }
}

/// A stack of matrices, each of which lies column by column. A vector has one column.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    /// The elements.
    pub run: Run<'a>,
    /// The rows of each matrix.
    pub rows: usize,
    /// Its columns.
    pub columns: usize,
}

impl Stack<'_> {
    fn count(self) -> usize {
        self.run.len / (self.rows * self.columns)
    }

    fn address(self, matrix: usize) -> u64 {
        self.run.address(matrix * self.rows * self.columns)
    }
}

/// What to make of each matrix of a stack, which it overwrites, and where the results go.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Task<'a> {
    /// Reads the lower triangle, and leaves the factor there.
    Cholesky,
    /// Leaves the upper factor in the upper triangle.
    Lu,
    /// Replaces the right-hand sides with the solutions.
    Solve(Stack<'a>),
    /// Leaves R in the upper triangle. The stack, which starts as zeros, gets Q.
    Qr(Stack<'a>),
    /// For matrices that are not wide: descending values, and U with the adjoint of V.
    Svd { values: Stack<'a>, vectors: Option<[Stack<'a>; 2]> },
    /// Reads the lower triangle. Gives ascending values, and leaves the vectors in its place.
    Eigh { values: Stack<'a>, has_vectors: bool },
    /// The values and the vectors are complex.
    Eig { values: Stack<'a>, vectors: Option<Stack<'a>> },
}

/// What became of one matrix.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    /// Whether it is singular or not positive definite, or the iteration did not converge.
    pub has_failed: bool,
    /// For [`Task::Lu`]: whether the rows were swapped an odd number of times.
    pub is_odd: bool,
}

/// Does `task` for each of the `matrices`, which have a [`factor_dtype`], and waits. No stack is
/// empty, and on `sim` each has been written.
pub unsafe fn factorise(
    stream: &Stream,
    matrices: Stack<'_>,
    task: Task<'_>,
) -> Result<Vec<Outcome>> {
    // SAFETY: the caller's promise.
    unsafe {
        if is_gpu(stream) {
            cuda::solver::factorise(stream, matrices, task)
        } else {
            Memory::use_on_host("factorise", [matrices.run.memory], || {
                host::factorise(matrices, task)
            })
        }
    }
}

/// A kind of discrete Fourier transform. None is scaled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transform {
    /// Complex to complex.
    Forward,
    /// Its inverse.
    Inverse,
    /// Real values to the first half of their spectrum.
    FromReal,
    /// Its inverse, which overwrites its input. The parts that must be zero are.
    ToReal,
}

/// The most axes that the device takes in one complex transform.
pub fn transform_rank(stream: &Stream) -> usize {
    if is_gpu(stream) { 3 } else { 1 }
}

/// Transforms each block of `x`, which has these `sizes` as a complex or real signal. Both runs are
/// aligned to 16 bytes and not empty, and on `sim` both have been written.
pub unsafe fn transform(
    stream: &Stream,
    kind: Transform,
    sizes: &[usize],
    x: Run<'_>,
    out: Run<'_>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if is_gpu(stream) {
            cuda::fft::transform(stream, kind, sizes, x, out)
        } else {
            Memory::use_on_host("fft", [x.memory], || host::transform(kind, sizes[0], x, out))
        }
    }
}
