//! What can go wrong with arrays.

/// The result of an operation on arrays.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on arrays failed. Each text starts with the operation.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Shapes do not fit each other, or the operation.
    #[error("{0}")]
    Shape(String),
    /// An array has no such axis.
    #[error("{0}")]
    Axis(String),
    /// The operation does not take this dtype.
    #[error("{0}")]
    DType(String),
    /// An index is out of bounds, or is no index.
    #[error("{0}")]
    Index(String),
    /// A number does not fit its dtype.
    #[error("{0}")]
    Overflow(String),
    /// Another argument makes no sense, or arrays are on different devices.
    #[error("{0}")]
    Value(String),
    /// The array is a broadcast, or its memory was lent for reading.
    #[error("{0}")]
    ReadOnly(String),
    /// The storage is borrowed by a [`Reading`](super::Reading) or a [`Writing`](super::Writing).
    #[error("{0}")]
    Borrowed(String),
    /// A function that is being fused does what one kernel cannot.
    #[error("{0}")]
    Fusion(String),
    /// A matrix is singular or not positive definite, or a factorisation does not converge.
    #[error("{0}")]
    LinAlg(String),
    /// A gradient cannot be computed, or would be wrong.
    #[error("{0}")]
    Gradient(String),
    /// A function of the user's failed with an error of its own.
    #[error(transparent)]
    Custom(std::sync::Arc<dyn std::error::Error + Send + Sync>),
    /// The device failed.
    #[error(transparent)]
    Device(#[from] crate::Error),
}

impl From<crate::ViewError> for Error {
    fn from(error: crate::ViewError) -> Self {
        Self::Shape(error.to_string())
    }
}

/// Returns an error of this kind, with a formatted text.
macro_rules! fail {
    ($kind:ident, $($text:tt)*) => {
        return Err($crate::array::Error::$kind(format!($($text)*)))
    };
}

/// As `fail!`, unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($error:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            $crate::array::fail!($($error)*);
        }
    };
}

pub(crate) use {ensure, fail};
