//! The routines of arrays, by family. A routine checks its arguments, broadcasts, promotes and
//! allocates, and leaves the computing to the kernel layer.

pub mod counting;
pub mod creation;
pub mod einsum;
pub mod elementwise;
mod gather;
pub mod indexing;
pub mod joining;
mod operators;
pub mod ops;
pub mod padding;
pub mod products;
pub mod reductions;
pub mod scans;
mod selection;
pub mod sets;
pub mod sorting;
pub mod statistics;
mod transfer;
pub mod views;
