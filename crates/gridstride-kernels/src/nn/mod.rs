//! The operators of neural networks that work on each row of a matrix. A row is read once, and stays
//! in a GPU's registers, or in a CPU's nearest cache, between its passes. With them are the optimisers' updates,
//! and a CPU's depthwise convolution.
//!
//! # Safety
//!
//! As for [`by_dtype`](crate::by_dtype). Also, the runs that are matrices or rows have one float dtype
//! and start at a multiple of [`alignment`]. Those with a value for each row have its wide dtype.
#![allow(clippy::missing_safety_doc)]

mod depthwise;
mod entropy;
mod norm;
mod rows;
mod softmax;
mod update;

pub use depthwise::{Depthwise, Unknown};
pub use entropy::{Labels, cross_entropy, cross_entropy_gradient};
pub use norm::{Norm, norm, norm_gradient};
pub use rows::{alignment, longest};
pub use softmax::{softmax, softmax_gradient};
pub use update::{Adam, Descent, Update, update};
