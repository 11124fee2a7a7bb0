//! Sparse matrices and their files.

use std::path::{Path, PathBuf};

use gridstride::array::{Result, raw};
use gridstride::io::{self, Field, Format, MarketOptions, Symmetry};
use gridstride::sparse::{CsrArray, CsrMatrix};
use gridstride::{Array, DType, Device, Error};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arguments::{Either, Give, Take, bindings, choices};
use crate::device::PyDevice;
use crate::errors::{OrRaise, exception};
use crate::files;

/// What a `gridstride.sparse.csr_array` holds.
#[pyclass(name = "Csr", module = "gridstride._core", frozen)]
pub struct PyCsr(pub CsrArray);

#[pymethods]
impl PyCsr {
    #[getter]
    fn shape(&self) -> (usize, usize) {
        self.0.shape()
    }

    #[getter]
    fn requires_grad(&self) -> bool {
        self.0.requires_grad()
    }

    #[getter]
    fn nnz(&self) -> usize {
        self.0.nnz()
    }

    #[getter]
    fn dtype(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.0.dtype().give(py)
    }

    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice(self.0.device())
    }
}

impl Take for CsrArray {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(object.cast::<PyCsr>()?.get().0.clone())
    }
}

impl Give for CsrArray {
    fn give(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        PyCsr(self).into_py_any(py)
    }
}

choices! {
    Field: "real" => Field::Real, "integer" => Field::Integer, "pattern" => Field::Pattern, "complex" => Field::Complex;
    Symmetry: "general" => Symmetry::General, "symmetric" => Symmetry::Symmetric, "skew-symmetric" => Symmetry::Skew, "hermitian" => Symmetry::Hermitian;
}

type Shape = (usize, usize);

bindings! {
    exception;
    read_only(x: Array) -> Array = Result::<_>::Ok(raw::read_only(x));
    csr_from_coo(shape: Shape, rows: Array, columns: Array, data: Array) -> CsrArray = CsrArray::from_coo(shape, &rows, &columns, &data);
    csr_from_csr(shape: Shape, indptr: Array, indices: Array, data: Array) -> CsrArray = CsrArray::from_csr(shape, &indptr, &indices, &data);
    csr_from_csc(shape: Shape, indptr: Array, indices: Array, data: Array) -> CsrArray = CsrArray::from_csc(shape, &indptr, &indices, &data);
    csr_from_dense(dense: Array) -> CsrArray = CsrArray::from_dense(&dense);
    csr_with_data(a: CsrArray, data: Array) -> CsrArray = a.with_data(&data);
    csr_astype(a: CsrArray, dtype: DType) -> CsrArray = a.astype(dtype);
    csr_to_device(a: CsrArray, device: Device) -> CsrArray = a.to_device(&device);
    csr_detach(a: CsrArray) -> CsrArray = Result::<_>::Ok(a.detach());
    csr_data(a: CsrArray) -> Array = a.data();
    csr_indices(a: CsrArray) -> Array = a.indices();
    csr_indptr(a: CsrArray) -> Array = a.indptr();
    csr_to_dense(a: CsrArray) -> Array = a.to_dense();
    csr_transpose(a: CsrArray) -> CsrArray = a.transpose();
    csr_conj(a: CsrArray) -> CsrArray = a.conj();
    csr_scale(a: CsrArray, factor: Either) -> CsrArray = a.scale(factor.operand());
    csr_add(a: CsrArray, b: CsrArray) -> CsrArray = a.add(&b);
    csr_matmul(a: CsrArray, x: Array) -> Array = a.matmul(&x);
    csr_matmul_sparse(a: CsrArray, b: CsrArray) -> CsrArray = a.matmul_sparse(&b);
    csr_diagonal(a: CsrArray, offset: isize) -> Array = a.diagonal(offset);
    csr_take_rows(a: CsrArray, rows: Array) -> CsrArray = a.take_rows(&rows);
}

/// The matrix that was read from `path`, on a device.
pub fn placed(matrix: CsrMatrix, path: &Path, device: &Device) -> PyResult<CsrArray> {
    let named = |error| match error {
        Error::InvalidArgument(text) => {
            Error::InvalidArgument(format!("{}: {text}", path.display()))
        }
        other => other,
    };
    matrix.into_device(device).map_err(named).or_raise()
}

/// The matrix of a file, and whether that was an array.
#[pyfunction]
#[pyo3(signature = (device, path, /))]
fn read_matrix(
    py: Python<'_>,
    device: &Bound<'_, PyAny>,
    path: PathBuf,
) -> PyResult<(PyCsr, bool)> {
    let device = Device::take(device)?;
    py.detach(|| {
        let file = io::read_matrix_file(&path).map_err(|error| files::exception(&error))?;
        Ok((PyCsr(placed(file.matrix, &path, &device)?), file.format == Format::Array))
    })
}

/// `banner` is the field and the symmetry.
#[pyfunction]
#[pyo3(signature = (path, a, is_dense, banner, digits, comment, /))]
fn write_market(
    path: PathBuf,
    a: &Bound<'_, PyCsr>,
    is_dense: bool,
    banner: &Bound<'_, PyAny>,
    digits: Option<usize>,
    comment: String,
) -> PyResult<()> {
    let (matrix, mut options) = (&a.get().0, MarketOptions::default());
    (options.field, options.symmetry) = Take::take(banner)?;
    (options.digits, options.comment) = (digits, comment);
    options.format = if is_dense { Format::Array } else { Format::Coordinate };
    a.py().detach(|| {
        io::write_market(path, &matrix.to_host().or_raise()?, &options)
            .map_err(|error| files::exception(&error))
    })
}

pub fn register_rest(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyCsr>()?;
    module.add_function(wrap_pyfunction!(read_matrix, module)?)?;
    module.add_function(wrap_pyfunction!(write_market, module)?)
}
