//! The methods that values have inside a kernel. Every device function imports these.
#![allow(missing_docs)]

mod numbers;
mod slices;

pub(crate) use numbers::same_bits;
pub use numbers::{FloatMethods, IntMethods, NumMethods};
pub use slices::{SliceMethods, SliceMethodsMut};

pub use crate::complex::ComplexMethods;
pub use crate::maths::MathsMethods;
pub use crate::op::Assign as _;
pub use crate::steps::RangeMethods;
