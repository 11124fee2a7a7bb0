#![doc = include_str!("../../docs/distributed.md")]

mod collectives;
mod communicator;
mod group;
pub(crate) mod halo;
mod link;
mod matrix;
#[cfg(feature = "mpi")]
mod mpi;
mod nccl;
mod parallel;
mod pieces;
pub(crate) mod totals;

pub use communicator::{Communicator, Message, Pattern, Place, Reduction, Request, Transfer, Word};
pub use group::Group;
pub use matrix::SplitMatrix;
#[cfg(feature = "mpi")]
pub use mpi::Mpi;
pub use parallel::DataParallel;
