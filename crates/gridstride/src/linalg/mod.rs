//! Linear algebra on stacks of matrices, which are the last two axes of an array.
//!
//! Factorisations go to cuSOLVER on a GPU and to `faer` on the host, and wait for the device. Integers
//! give `F64`. Half types are factorised in `f32`, and on the host everything is in `f64`.

mod factors;
mod gradients;
mod norms;
mod solving;
mod spectra;

pub use factors::{QrMode, cholesky, qr};
pub use norms::{MatrixNorm, matrix_norm, vector_norm};
pub use solving::{det, inv, matrix_power, slogdet, solve};
pub use spectra::{eig, eigh, eigvals, eigvalsh, matrix_rank, pinv, svd, svdvals};

use crate::array::{self, Array, Index, Result, Shape, ensure, stack};
pub use crate::array::{matmul, tensordot, vecdot};

/// The product of each element of one vector with each of another.
pub fn outer(a: &Array, b: &Array) -> Result<Array> {
    ensure!(
        a.ndim() == 1 && b.ndim() == 1,
        Shape,
        "outer: shapes {} and {} are not both vectors",
        Shape(a.shape()),
        Shape(b.shape())
    );
    a.expand_dims(&[1])? * b
}

/// The sum of each matrix's diagonal that is `offset` places above the main one.
pub fn trace(x: &Array, offset: isize) -> Result<Array> {
    x.matrix_shape("trace")?;
    x.diagonal(offset)?.sum(-1)
}

/// The cross products of the vectors along `axis`, which counts from the end and has three indices.
pub fn cross(a: &Array, b: &Array, axis: isize) -> Result<Array> {
    let (own, its) = (a.axis("cross", axis)?, b.axis("cross", axis)?);
    ensure!(
        a.shape()[own] == 3 && b.shape()[its] == 3 && a.ndim() - own == b.ndim() - its,
        Shape,
        "cross: shapes {} and {} do not both have size 3 along axis {axis}",
        Shape(a.shape()),
        Shape(b.shape())
    );
    let parts = array::trace::fuse_as("cross", [a, b], |[a, b]| {
        let term = |j: usize, k: usize| {
            a.index_axis(own, Index::from(j % 3))? * b.index_axis(its, Index::from(k % 3))
        };
        let part = |k: usize| term(k + 1, k + 2)? - term(k + 2, k + 1);
        Ok([part(0)?, part(1)?, part(2)?])
    })?;
    stack(&parts, own as isize - a.ndim() as isize)
}
