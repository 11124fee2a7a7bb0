//! Random arrays.

use std::sync::Arc;

use gridstride::random::Generator;
use gridstride::{Array, DType, Device};
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::arguments::{Take, bindings};
use crate::errors::exception;

/// A generator's state, which threads can share.
#[pyclass(name = "Generator", module = "gridstride._core", frozen)]
pub struct PyGenerator(Arc<Generator>);

#[pymethods]
impl PyGenerator {
    #[new]
    fn new(seed: u64, position: u64) -> Self {
        Self(Arc::new(Generator::resume([seed, position])))
    }

    fn next_seed(&self) -> u64 {
        self.0.next_seed()
    }

    #[getter]
    fn state(&self) -> (u64, u64) {
        self.0.state().into()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (u64, u64)) {
        (py.get_type::<Self>(), self.0.state().into())
    }
}

pub type Shared = Arc<Generator>;

impl Take for Shared {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(object.cast::<PyGenerator>()?.get().0.clone())
    }
}

bindings! {
    exception;
    uniform(source: Shared, device: Device, shape: Vec<usize>, low: f64, high: f64, dtype: DType) -> Array =
        source.uniform(&device, &shape, low, high, dtype);
    normal(source: Shared, device: Device, shape: Vec<usize>, mean: f64, deviation: f64, dtype: DType) -> Array =
        source.normal(&device, &shape, mean, deviation, dtype);
    integers(source: Shared, device: Device, shape: Vec<usize>, low: i128, high: i128, dtype: DType) -> Array =
        source.integers(&device, &shape, low..=high, dtype);
    permutation(source: Shared, device: Device, len: usize) -> Array = source.permutation(&device, len);
}
