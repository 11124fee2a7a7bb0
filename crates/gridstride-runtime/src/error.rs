//! What can go wrong on a device.

use gridstride_lang::fault::Fault;
use gridstride_lang::view::ViewError;

use crate::DeviceId;

/// The result of work on a device.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why work on a device failed. After all but a [`Driver`](Self::Driver) error it stays usable.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The caller asked for something that makes no sense. The text starts with the operation.
    #[error("{0}")]
    InvalidArgument(String),

    /// An allocation does not fit.
    #[error("{device} is out of memory: cannot allocate {bytes} bytes")]
    OutOfMemory {
        /// Where it was wanted.
        device: DeviceId,
        /// Its size.
        bytes: u128,
    },

    /// A device, or a library that it needs, cannot be used. The text says what to do.
    #[error("{0}")]
    Unavailable(String),

    /// A kernel failed a check. Its outputs hold unspecified values.
    #[error("kernel `{kernel}` failed at {fault}")]
    Fault {
        /// The kernel's name.
        kernel: &'static str,
        /// What failed, and on which line.
        fault: Box<Fault>,
    },

    /// A kernel cannot be compiled for the device.
    #[error("cannot compile kernel `{kernel}`: {message}")]
    Compile {
        /// The kernel's name.
        kernel: &'static str,
        /// The compiler's complaint.
        message: String,
    },

    /// An operator of a loaded library failed. The text starts with its name, or its kernel's.
    #[error("{0}")]
    Operator(String),

    /// One rank of a job has failed, and every rank gets this error.
    #[error("rank {rank}: {message}")]
    Rank {
        /// The first that has.
        rank: usize,
        /// Its error.
        message: String,
    },

    /// What carries data between the ranks of a job has failed.
    #[error("{0}")]
    Communication(String),

    /// The CUDA driver reported a failure.
    #[error("{call} failed with {status}")]
    Driver {
        /// The driver's function.
        call: &'static str,
        /// The name of the status that it returned.
        status: String,
    },

    /// The process was forked from one that had used CUDA.
    #[error(
        "CUDA cannot be used in a process forked from one that has used it: \
         start child processes with spawn, not fork"
    )]
    Forked,
}

impl Error {
    pub(crate) fn fault(kernel: &'static str, fault: Fault) -> Self {
        Self::Fault { kernel, fault: Box::new(fault) }
    }
}

impl From<ViewError> for Error {
    fn from(error: ViewError) -> Self {
        Self::InvalidArgument(error.to_string())
    }
}
