//! The `cpu` back end: kernels run as native code, on a pool of threads, with vector instructions.

mod accumulator;
pub(crate) mod formula;
#[cfg(target_arch = "x86_64")]
pub mod fused;
mod halves;
mod help;
mod memory;
mod pool;
mod runs;
mod scan;
mod schedule;
mod simd;
pub(crate) mod tiles;
mod workers;

pub use accumulator::{Accumulator, STRETCH};
pub(crate) use halves::convert;
pub(crate) use memory::{ALIGNMENT, HostMemory, Line};
pub use memory::{check_memory, check_share_of_memory, filled_vec, memory_size, reserved_vec};
pub use pool::{install, share_machine};
pub use scan::scan_in_place;
use schedule::catch;
pub(crate) use schedule::{Split, launch, launch_team};
pub use schedule::{for_each_job, team_reduce};
pub(crate) use simd::prefetch;
pub use simd::vectorised;
pub(crate) use workers::{Worker, run_tiles};

/// The threads and instructions that kernels use here.
pub(crate) fn describe() -> crate::Result<String> {
    let threads = pool::threads()?;
    let plural = if threads == 1 { "" } else { "s" };
    Ok(format!("{threads} thread{plural}, {}", simd::Level::detect().name()))
}
