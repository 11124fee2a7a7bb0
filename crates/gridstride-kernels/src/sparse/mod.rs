//! Sparse matrices: their layouts on a device, their product, and conjugate gradients on it.

mod balanced;
pub mod cg;
mod csr;
mod host;
mod matrix;
mod product;
mod sliced;
mod slicing;

pub use host::{HostCsr, SparseIndex};
pub use matrix::{Layout, Matrix};
pub use product::Product;
