//! Launches: what the methods that `#[kernel]` generates call.
//!
//! On `cpu` a launch calls the kernel's native body. Elsewhere it wraps the kernel in a grid-stride
//! loop, lowers that to a [`Program`](program::Program) once, and runs the program.

mod arguments;
mod debugging;
mod elementwise;
mod indexed;
mod operand;
mod program;
mod shape;
mod skeleton;
mod together;

pub use elementwise::{map, map_reduce};
pub use indexed::{for_each, reduce};
pub use operand::{InPlace, Operand, Stores};
pub use shape::{Limits, Shape, Work};
pub use together::{lanes, team};

use crate::Error;

/// The names in a kernel's declaration.
pub struct Signature {
    /// The kernel's.
    pub name: &'static str,
    /// Those of the parameters that the caller supplies.
    pub params: &'static [&'static str],
}

impl Signature {
    fn invalid(&self, problem: impl std::fmt::Display) -> Error {
        Error::InvalidArgument(format!("{}: {problem}", self.name))
    }
}
