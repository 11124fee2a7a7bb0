//! The kernel language: its types, its typed IR, and the pass from one to the other.
//!
//! This crate knows nothing of devices or threads. Depend on `gridstride`, not on this.

// Lets the macros' paths resolve here as they do in a user's crate.
extern crate self as gridstride;

pub mod call;
pub mod cell;
mod complex;
mod dtype;
pub mod element;
pub mod fault;
pub mod ir;
pub mod lower;
pub mod maths;
pub mod methods;
pub mod op;
pub mod param;
mod random;
pub mod reducer;
mod scalar;
mod shared;
pub mod steps;
pub mod tree;
pub mod view;

pub use dtype::{DType, HasDType};
pub use element::Element;
pub use half::{bf16, f16};
pub use num_complex::Complex;
pub use random::Philox;
pub use scalar::{Arithmetic, Float, Int, Num, Scalar, ScalarType};
pub use shared::SharedSlice;

/// What the macros' expansions refer to.
#[doc(hidden)]
pub mod __private {
    pub use crate::call::{Call, Constant, Function, Witness, pending};
    pub use crate::element::{ElementType, Field, Kind};
    pub use crate::fault::Site;
    pub use crate::lower::{Builder, Value};
    pub use crate::param::{Binder, OwnedPart, Param, Visit};
    pub use crate::{Element, Scalar, methods, op, steps, tree};
}
