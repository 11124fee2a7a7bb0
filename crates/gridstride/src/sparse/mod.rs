#![doc = include_str!("../../docs/sparse.md")]

mod algebra;
mod array;
mod convert;
mod csr;
mod indexed;
pub mod models;
pub(crate) mod planes;
mod properties;
mod share;
mod tracking;

pub use array::CsrArray;
pub(crate) use array::download;
pub use csr::CsrMatrix;
pub use indexed::SparseIndex;
pub use properties::Asymmetry;
pub use share::Share;
