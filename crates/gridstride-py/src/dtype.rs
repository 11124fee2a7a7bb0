//! One Python object for each dtype.

use gridstride::DType;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;

/// The type of an array's elements.
#[pyclass(name = "DType", module = "gridstride", frozen)]
pub struct PyDType(DType);

#[pymethods]
impl PyDType {
    /// Its name, as in `float32`.
    #[getter]
    fn name(&self) -> &'static str {
        self.0.name()
    }

    /// The size of an element in bytes.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.size()
    }

    /// NumPy takes this for the dtype.
    #[getter]
    fn __numpy_dtype__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("numpy")?.call_method1("dtype", (self.0.name(),))
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> bool {
        extract(other).is_ok_and(|dtype| dtype == self.0)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        PyString::new(py, self.0.name()).hash()
    }

    fn __str__(&self) -> &'static str {
        self.0.name()
    }

    fn __repr__(&self) -> String {
        format!("gridstride.{}", self.0)
    }

    fn __reduce__(&self) -> &'static str {
        self.0.name()
    }
}

pub fn object(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyDType>> {
    static OBJECTS: PyOnceLock<Vec<Py<PyDType>>> = PyOnceLock::new();
    let all = OBJECTS
        .get_or_try_init(py, || DType::ALL.iter().map(|it| Py::new(py, PyDType(*it))).collect())?;
    Ok(all[dtype as usize].bind(py).clone())
}

/// One of ours, or a name, or whatever NumPy takes for a dtype.
pub fn extract(object: &Bound<'_, PyAny>) -> PyResult<DType> {
    if let Ok(dtype) = object.cast::<PyDType>() {
        return Ok(dtype.get().0);
    }
    let named = |name: &Bound<'_, PyAny>| {
        let name = name.cast::<PyString>().ok()?;
        DType::ALL.iter().copied().find(|dtype| name == dtype.name())
    };
    let numpy = || object.py().import("numpy")?.call_method1("dtype", (object,))?.getattr("name");
    let dtype = named(object).or_else(|| named(&numpy().ok().filter(|_| !object.is_none())?));
    dtype.ok_or_else(|| {
        PyTypeError::new_err(format!("{object:?} is not one of gridstride's dtypes"))
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyDType>()?;
    DType::ALL.iter().try_for_each(|&dtype| module.add(dtype.name(), object(module.py(), dtype)?))
}
