//! Launches: what the methods that `#[kernel]` generates call.
//!
//! On `cpu` a launch calls the kernel's native body. Elsewhere it wraps the kernel in a loop, lowers
//! that to a [`Program`](program::Program) once, and runs the program. A program's parameters are
//! the launch's own, then the kernel's, then those of its [`Sink`](sink::Sink).

mod arguments;
mod body;
pub(crate) mod debugging;
pub mod device_team;
pub mod domain;
pub mod elementwise;
pub mod formula;
pub mod indexed;
pub mod lanes;
mod operand;
mod program;
mod scan;
mod shape;
mod sink;
mod step;
pub mod teams;
pub mod tiles;
mod tiling;

pub use domain::{Domain, IntoDomain};
pub use operand::{InPlace, Operand, Stores};
pub use shape::{Geometry, Limits, Shape, Work};
pub(crate) use step::Step;
pub use teams::Teams;
pub use tiling::{Tiles, Tiling, Tuning};

use crate::{Error, Result};

/// What a kernel's declaration says.
pub struct Signature {
    /// The kernel's name.
    pub name: &'static str,
    /// Those of the parameters that the caller supplies.
    pub params: &'static [&'static str],
    /// Whether a GPU may trade accuracy for speed.
    pub fast_math: bool,
    /// The most threads in a block.
    pub max_threads: Option<usize>,
    /// How many blocks must fit on a multiprocessor.
    pub min_blocks: Option<usize>,
}

impl Signature {
    fn invalid(&self, problem: impl std::fmt::Display) -> Error {
        Error::InvalidArgument(format!("{}: {problem}", self.name))
    }

    /// Refuses so many indices that adding a stride to one could wrap.
    fn check_len(&self, len: usize) -> Result<()> {
        match isize::try_from(len) {
            Ok(_) => Ok(()),
            Err(_) => {
                Err(self
                    .invalid(format!("cannot launch over {len} indices: the limit is 2^63 - 1")))
            }
        }
    }
}
