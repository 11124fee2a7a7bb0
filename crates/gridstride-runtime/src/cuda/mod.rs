//! The `cuda` back end: CUDA C, compiled by NVRTC, cached on disk and run through the driver.
//!
//! Both libraries are loaded at run time, so nothing of CUDA is needed to build.

mod cache;
mod code;
mod driver;
mod emit;
mod faults;
mod gpu;
mod launch;
pub mod libraries;
mod log;
mod mailbox;
mod memory;
mod nvrtc;
mod pinned;
mod search;
mod stream;
mod timing;
mod transfer;

pub use code::Code;
pub use driver::{check_not_forked, is_gpu_visible};
pub use emit::{Bounds, source};
pub use gpu::Gpu;
pub use launch::{Command, Graph, Lent};
pub use pinned::Pinned;
pub use stream::Stream;
