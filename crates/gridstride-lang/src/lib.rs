//! The kernel language: its scalar types, its typed IR, and the pass from one to the other.
//!
//! This crate knows nothing of devices or threads. Depend on `gridstride`, not on this.

// Lets the macros' paths resolve here as they do in a user's crate.
extern crate self as gridstride;

pub mod call;
pub mod fault;
pub mod ir;
pub mod lower;
pub mod methods;
pub mod op;
pub mod param;
mod scalar;
mod shared;
pub mod tree;
mod words;

pub use half::{bf16, f16};
pub use scalar::{Float, Int, Num, Scalar, ScalarType};
pub use shared::SharedSlice;
pub use words::Words;

/// What the macros' expansions refer to.
#[doc(hidden)]
pub mod __private {
    pub use crate::call::{Call, Constant, Function, Witness, pending};
    pub use crate::fault::Site;
    pub use crate::ir::Expr;
    pub use crate::lower::{Builder, Value};
    pub use crate::param::{Binding, Param};
    pub use crate::{Scalar, methods, op, tree};
}
