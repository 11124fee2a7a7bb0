//! The kernel layer for sparse matrices: their structure, their products, and the steps of solvers.
//!
//! This crate knows nothing of `Array`, of files or of what a failure means. Depend on
//! `gridstride`, not on this.

// Lets the macros' paths resolve here as they do in a user's crate.
extern crate gridstride_runtime as gridstride;

pub mod complex;
mod csr;
pub mod krylov;
mod layout;
pub mod precondition;
mod scaled;
pub mod vectors;

pub use csr::{Csr, MAX_EXTENT};
pub use layout::{Blend, Layout, Matrix, Multiply, Real};
pub use scaled::{Scaled, Scaling};
