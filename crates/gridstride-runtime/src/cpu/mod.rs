//! The `cpu` back end: kernels run as native code, on a pool of threads, with vector instructions.

mod memory;
mod pool;
mod schedule;
mod simd;
pub(crate) mod tiles;

pub(crate) use memory::{HostMemory, read_word, write_word};
pub use memory::{check_memory, filled_vec, memory_size, reserved_vec};
pub use pool::install;
pub use schedule::{Accumulator, team_reduce};
pub(crate) use schedule::{launch_reduce, launch_team};

/// The threads and instructions that kernels use here.
pub(crate) fn describe() -> crate::Result<String> {
    let threads = pool::threads()?;
    let plural = if threads == 1 { "" } else { "s" };
    Ok(format!("{threads} thread{plural}, {}", simd::Level::detect().name()))
}
