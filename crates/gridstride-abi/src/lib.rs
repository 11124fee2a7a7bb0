//! The kit for writing operator libraries in Rust.
//!
//! A library depends on this crate under the name `gridstride`. It has the whole kernel language, as
//! that crate does, and [`library`] in place of the arrays. `gridstride library new` writes a start.

// Lets the macros' paths resolve here as they do in a user's crate.
extern crate self as gridstride;

mod error;
#[doc(hidden)]
pub mod host;
mod kit;
mod signature;
mod sys;
mod value;

pub use gridstride_macros::kernel;
#[doc(hidden)]
pub use gridstride_runtime::__private;
pub use gridstride_runtime::language::*;

/// Operators: implement [`Operator`](library::Operator) for each, and list them in [`export!`].
pub mod library {
    pub use crate::error::{Error, Result};
    #[doc(hidden)]
    pub use crate::kit::export::{Exported, describe};
    pub use crate::kit::{Backward, Call, Forward, Infer, Operator, Trial};
    pub use crate::signature::{Argument, Attribute, Signature};
    pub use crate::value::Value;
}
