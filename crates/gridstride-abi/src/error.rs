//! Why an operator's call fails, on both sides of the ABI.

use gridstride_lang::view::ViewError;

use crate::sys;

/// The result of an operator's function.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operator refuses or fails. The host puts the operator's name before the text.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The shapes do not suit it.
    #[error("{0}")]
    Shape(String),
    /// A dtype, the number of inputs, or an attribute's name or type is wrong.
    #[error("{0}")]
    Type(String),
    /// An attribute, or the values of an input, make no sense.
    #[error("{0}")]
    Value(String),
    /// Anything else.
    #[error("{0}")]
    Failed(String),
    /// A launch or the device failed.
    #[error(transparent)]
    Device(#[from] crate::Error),
}

impl From<ViewError> for Error {
    fn from(error: ViewError) -> Self {
        Self::Shape(error.to_string())
    }
}

impl Error {
    pub(crate) fn status(&self) -> sys::Status {
        match self {
            Self::Shape(_) => sys::BAD_SHAPE,
            Self::Type(_) => sys::BAD_DTYPE,
            Self::Value(_) => sys::BAD_VALUE,
            Self::Failed(_) | Self::Device(_) => sys::FAILED,
        }
    }

    pub(crate) fn from_status(status: sys::Status, text: String) -> Self {
        match status {
            sys::BAD_SHAPE => Self::Shape(text),
            sys::BAD_DTYPE => Self::Type(text),
            sys::BAD_VALUE => Self::Value(text),
            _ => Self::Failed(text),
        }
    }

    /// The same, as an error of this operator. The device's errors say where they come from.
    #[cold]
    pub(crate) fn of(self, operator: &str) -> Self {
        match self {
            Self::Device(_) => self,
            _ => Self::from_status(self.status(), format!("{operator}: {self}")),
        }
    }
}

/// Returns an error of this kind, with a formatted text, unless the condition holds.
///
/// `ensure!(rows > 0, Shape, "there are {rows} rows")` gives [`Error::Shape`].
#[macro_export]
macro_rules! ensure {
    ($holds:expr, $kind:ident, $($text:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::library::Error::$kind(format!($($text)*)));
        }
    };
}
