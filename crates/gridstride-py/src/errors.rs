//! Our errors as Python's usual exceptions.

use gridstride::array::Error;
use gridstride::{Error as DeviceError, FaultKind};
use pyo3::exceptions::{
    PyBufferError, PyIndexError, PyMemoryError, PyOverflowError, PyRuntimeError, PyTypeError,
    PyValueError,
};
use pyo3::{PyErr, PyResult, Python, import_exception};

import_exception!(numpy.exceptions, AxisError);
import_exception!(numpy.linalg, LinAlgError);

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(&error.into()))
    }
}

#[cold]
pub fn exception(error: &Error) -> PyErr {
    let text = error.to_string();
    match error {
        Error::Axis(_) => AxisError::new_err(text),
        Error::DType(_) | Error::Fusion(_) => PyTypeError::new_err(text),
        Error::Index(_) => PyIndexError::new_err(text),
        Error::Overflow(_) => PyOverflowError::new_err(text),
        Error::Borrowed(_) => PyBufferError::new_err(text),
        Error::LinAlg(_) => LinAlgError::new_err(text),
        Error::Device(DeviceError::OutOfMemory { .. }) => PyMemoryError::new_err(text),
        Error::Device(DeviceError::InvalidArgument(_) | DeviceError::Rank { .. }) => {
            PyValueError::new_err(text)
        }
        Error::Device(DeviceError::Communication(_))
            if let Some(raised) = crate::dist::RAISED.take() =>
        {
            raised
        }
        Error::Device(DeviceError::Fault { kernel, fault })
            if let FaultKind::Assertion(problem) = fault.kind =>
        {
            PyValueError::new_err(format!("{kernel}: {problem}"))
        }
        Error::Custom(error) if let Some(error) = error.downcast_ref::<PyErr>() => {
            Python::attach(|py| error.clone_ref(py))
        }
        Error::Device(_) | Error::Gradient(_) => PyRuntimeError::new_err(text),
        _ => PyValueError::new_err(text),
    }
}
