//! The `sim` back end: an interpreter of the IR that behaves like a small GPU.
//!
//! It runs the GPU's programs and launch shapes. Threads take turns in an order drawn from a seed,
//! with no lockstep in a warp. It reports accesses out of bounds, unchecked ones too; races; reads
//! of unwritten memory; barriers that some threads miss; wrong masks; and deadlock.

mod assemble;
mod clock;
mod code;
mod launch;
mod memory;
mod races;
mod thread;
pub(crate) mod unwritten;
mod waiting;
mod wave;

pub(crate) use code::Code;
pub(crate) use launch::{MAX_RESIDENT_THREADS, RESIDENT_BLOCKS, run};

/// How the simulated GPU behaves.
#[derive(Clone, Debug, Default)]
pub struct SimOptions {
    pub(crate) seed: u64,
    pub(crate) compile_for: Vec<u32>,
}

impl SimOptions {
    /// Draws the order in which threads take turns from `seed`.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Also compiles each kernel with NVRTC for these architectures, such as 90 for `sm_90`, and
    /// fails the launch if that fails. It needs no GPU.
    #[must_use]
    pub fn compile_for(self, architectures: impl IntoIterator<Item = u32>) -> Self {
        Self { compile_for: architectures.into_iter().collect(), ..self }
    }
}
