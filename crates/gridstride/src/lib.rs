//! Write a kernel once in stable Rust, test it without a GPU, and run it on NVIDIA GPUs and CPUs.
//!
//! ```
//! use gridstride::{Buffer, Device, Float, Sum, kernel};
//!
//! #[kernel]
//! fn axpy<T: Float>(a: T, x: T, y: T) -> T {
//!     a.mul_add(x, y)
//! }
//!
//! let device = Device::from_env()?;
//! let x = Buffer::from_slice(&device, &[1.0_f32, 2.0, 3.0])?;
//! let mut y = Buffer::<f32>::zeros(&device, 3)?;
//!
//! axpy::map(&device, (2.0, &x, 0.5), &mut y)?;
//! assert_eq!(y.to_vec()?, [2.5, 4.5, 6.5]);
//! assert_eq!(axpy::reduce(&device, Sum, (1.0, &x, &y))?.read()?, 19.5);
//! # Ok::<(), gridstride::Error>(())
//! ```
//!
//! [`macro@kernel`] describes the kernel language. [`primitives`] reduce, scan, select, sort and
//! merge buffers. [`mod@array`] has arrays like NumPy's, with [`linalg`], [`fft`] and [`random`].
//! [`autograd`] differentiates them, [`nn`] has the layers and losses of neural networks, and
//! [`optim`] trains those.
//! [`solve`] solves [`sparse`] linear systems. [`ctc`] has the CTC loss, alignment and decoding.
//! [`io`] reads and writes files, and [`library`] loads operators that were built elsewhere.
//! [`dist`] spreads solves and training over the ranks of an MPI job.

pub mod array;
pub mod autograd;
pub mod ctc;
pub mod dist;
pub mod fft;
pub mod io;
pub mod library;
pub mod linalg;
pub mod nn;
pub mod optim;
pub mod primitives;
pub mod random;
mod routines;
pub mod solve;
pub mod sparse;
pub mod vector;

pub use array::Array;
// These come first, so that in rustdoc they replace the page's own links to files.
/// [parameters]: crate::manual::parameters
/// [reductions]: crate::manual::reductions
/// [teams]: crate::manual::teams
/// [atomics]: crate::manual::atomics
/// [lanes]: crate::manual::lanes
/// [language]: crate::manual::language
/// [debugging]: crate::manual::debugging
///
#[doc = include_str!("../docs/kernels.md")]
pub use gridstride_macros::kernel;
#[doc(hidden)]
pub use gridstride_runtime::__private;
pub use gridstride_runtime::language::*;

/// The pages that follow [`macro@kernel`]. They hold no code.
#[cfg(any(doc, doctest))]
pub mod manual {
    #[doc = include_str!("../docs/kernels/parameters.md")]
    pub mod parameters {}
    #[doc = include_str!("../docs/kernels/reductions.md")]
    pub mod reductions {}
    #[doc = include_str!("../docs/kernels/teams.md")]
    pub mod teams {}
    #[doc = include_str!("../docs/kernels/atomics.md")]
    pub mod atomics {}
    #[doc = include_str!("../docs/kernels/lanes.md")]
    pub mod lanes {}
    #[doc = include_str!("../docs/kernels/language.md")]
    pub mod language {}
    #[doc = include_str!("../docs/kernels/debugging.md")]
    pub mod debugging {}
}

#[cfg(doctest)]
#[doc = include_str!("../docs/devices.md")]
struct DeviceExamples;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct ReadmeExamples;

/// Fails unless a vector has the length that `operation` needs.
fn check_len(operation: &str, name: &str, found: usize, needed: usize, what: &str) -> Result<()> {
    if found == needed {
        return Ok(());
    }
    Err(Error::InvalidArgument(format!(
        "{operation}: {name} has {found} elements, but the matrix has {needed} {what}"
    )))
}
