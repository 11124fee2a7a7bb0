//! Devices, each with one stream for the whole process.

use std::sync::{Mutex, PoisonError};

use gridstride::{Device, DeviceId};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

use crate::errors::OrRaise;

/// Where arrays are: `"cpu"`, `"cuda"`, `"cuda:N"`, `"sim"` or `"auto"`.
///
/// Without a name it is what `GRIDSTRIDE_DEVICE` says, or else the CPU.
#[pyclass(name = "Device", module = "gridstride", frozen)]
pub struct PyDevice(pub DeviceId);

#[pymethods]
impl PyDevice {
    #[new]
    #[pyo3(signature = (name=None, /))]
    fn new(name: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        Ok(Self(name.map_or_else(default, extract)?.id()))
    }

    /// Waits until the work so far is done, and raises its first error.
    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        let device = open(&self.0.to_string())?;
        py.detach(|| device.wait()).or_raise()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("Device('{}')", self.0)
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> bool {
        match other.cast::<PyString>() {
            Ok(name) => {
                name == self.0.to_string().as_str()
                    || (name == "cuda" && self.0 == DeviceId::Cuda(0))
            }
            Err(_) => other.cast::<Self>().is_ok_and(|other| other.get().0 == self.0),
        }
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        PyString::new(py, &self.0.to_string()).hash()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (String,)) {
        (py.get_type::<Self>(), (self.0.to_string(),))
    }
}

/// A GPU works on CUDA's default stream, so that it is in order with PyTorch and CuPy.
pub fn open(name: &str) -> PyResult<Device> {
    static OPENED: Mutex<Vec<(String, Device)>> = Mutex::new(Vec::new());
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, device)) = opened.iter().find(|(known, _)| known == name) {
        return Ok(device.clone());
    }
    let found = Device::open(name).or_raise()?;
    let device = match (opened.iter().find(|(_, known)| known.id() == found.id()), found.id()) {
        (Some((_, known)), _) => known.clone(),
        (None, DeviceId::Cuda(ordinal)) => Device::cuda_on_default_stream(ordinal).or_raise()?,
        (None, _) => found,
    };
    opened.push((name.to_owned(), device.clone()));
    Ok(device)
}

/// # Safety
///
/// `handle` is a stream of this GPU, for as long as it is used.
pub unsafe fn on_stream(ordinal: usize, handle: usize) -> PyResult<Device> {
    static OPENED: Mutex<Vec<((usize, usize), Device)>> = Mutex::new(Vec::new());
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, device)) = opened.iter().find(|(known, _)| *known == (ordinal, handle)) {
        return Ok(device.clone());
    }
    // SAFETY: the caller's promise. The device is never dropped.
    let device = unsafe { Device::cuda_on_stream(ordinal, handle) }.or_raise()?;
    Ok(opened.push_mut(((ordinal, handle), device)).1.clone())
}

fn default() -> PyResult<Device> {
    open(
        std::env::var("GRIDSTRIDE_DEVICE")
            .ok()
            .as_deref()
            .filter(|name| !name.is_empty())
            .unwrap_or("cpu"),
    )
}

/// One of ours, or a name, or `None` for the default.
pub fn extract(object: &Bound<'_, PyAny>) -> PyResult<Device> {
    if object.is_none() {
        return default();
    }
    match (object.cast::<PyDevice>(), object.cast::<PyString>()) {
        (Ok(device), _) => open(&device.get().0.to_string()),
        (_, Ok(name)) => open(name.to_str()?),
        _ => {
            Err(PyTypeError::new_err(format!("{object:?} is neither a device nor the name of one")))
        }
    }
}

/// The devices that can be used.
#[pyfunction]
fn devices(py: Python<'_>) -> Vec<PyDevice> {
    py.detach(|| Device::list().into_iter().flatten().map(|info| PyDevice(info.id)).collect())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyDevice>()?;
    module.add_function(wrap_pyfunction!(devices, module)?)
}
