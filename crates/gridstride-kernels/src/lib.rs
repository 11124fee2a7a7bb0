//! The kernel layer. A kernel gets ready buffers and computes; it checks only what soundness needs.
//! For a parallel primitive that is all of its arguments, so those are exported as they are.
//!
//! This crate knows nothing of `Array` or gradients. Depend on `gridstride`, not on this.

// Lets the macros' paths resolve here as they do in a user's crate.
extern crate gridstride_runtime as gridstride;

mod arguments;
pub mod blas;
pub mod by_dtype;
pub mod ctc;
mod dispatch;
pub mod elementwise;
pub mod functions;
pub mod histogram;
mod lines;
pub mod merge;
pub mod nn;
pub mod reduce;
pub mod scan;
pub mod segmented;
pub mod select;
pub mod sort;

pub use gridstride_lang::{DType, HasDType};
use gridstride_runtime::{DeviceId, Result, Stream};

/// One typed interface to a computation: the struct holds the arguments.
pub trait Kernel: Sized {
    /// What the computation returns, beside writing its buffers.
    type Output;

    /// The body that runs on every device.
    fn portable(self, stream: &Stream) -> Result<Self::Output>;

    /// The body for `cuda` and `sim`, where one of their own is faster.
    fn in_lanes(self, stream: &Stream) -> Result<Self::Output> {
        self.portable(stream)
    }
}

/// Runs `kernel` on `stream`. This is the only place that picks the body of a [`Kernel`].
pub fn call_kernel<K: Kernel>(stream: &Stream, kernel: K) -> Result<K::Output> {
    match stream.device() {
        DeviceId::Cpu => kernel.portable(stream),
        _ => kernel.in_lanes(stream),
    }
}
