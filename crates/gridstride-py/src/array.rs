//! The array type.
#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "PyO3's expansion within a macro of ours counts as our code"
)]

use std::ffi::c_int;
use std::sync::OnceLock;

use gridstride::array::raw::{self, Op, ops};
use gridstride::array::{Error, Index, Number, Operand, matmul};
use gridstride::autograd::Keep;
use gridstride::{Array, DType, DeviceId};
use pyo3::basic::CompareOp;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyComplex, PyDict, PyFloat, PyInt, PyTuple};
use pyo3::{IntoPyObjectExt, ffi};

use crate::arguments::{Give, Held, Take, converted, is_list, number};
use crate::device::{self, PyDevice};
use crate::dtype::{self, PyDType};
use crate::elementwise::{apply, run};
use crate::errors::OrRaise;
use crate::{buffer, dlpack, indexing};

type Any<'py> = Bound<'py, PyAny>;

/// Elements of one dtype on one device, with any number of axes. `asarray` makes one.
#[pyclass(name = "Array", module = "gridstride", frozen, weakref)]
pub struct PyArray {
    first: Array,
    /// What replaces that when it first becomes a leaf, which the views around it must not.
    leaf: OnceLock<Box<Array>>,
}

impl From<Array> for PyArray {
    #[inline]
    fn from(first: Array) -> Self {
        Self { first, leaf: OnceLock::new() }
    }
}

impl PyArray {
    #[inline]
    pub fn array(&self) -> &Array {
        self.leaf.get().map_or(&self.first, |leaf| leaf)
    }

    fn set_leaf(&self, is_leaf: bool) -> Result<(), Error> {
        let array = self.array();
        match (array.requires_grad(), is_leaf) {
            (true, false) if !raw::is_leaf(array) => {
                let problem = "requires_grad: only that of a leaf can be turned off: use `detach`";
                return Err(Error::Gradient(problem.to_owned()));
            }
            (false, true) if self.leaf.get().is_none() => {
                _ = self.leaf.set(array.with_grad()?.into())
            }
            (was, is) if was != is => raw::set_leaf(array, is),
            _ => {}
        }
        Ok(())
    }

    /// Waits for the only element.
    pub fn number(&self, py: Python<'_>) -> PyResult<Number> {
        if self.array().size() != 1 {
            return Err(PyTypeError::new_err(format!(
                "an array of shape {} is not one number",
                self.shape(py)?
            )));
        }
        py.detach(|| self.array().to_number()).or_raise()
    }

    #[inline]
    fn binary(&self, op: &'static Op, other: &Any<'_>, is_reflected: bool) -> PyResult<Py<PyAny>> {
        let py = other.py();
        let Some(other) = Held::new(other, || Some(self.array().device()))? else {
            return Ok(py.NotImplemented());
        };
        let (own, other) = (Operand::Array(self.array()), other.operand());
        apply(py, op, &if is_reflected { [other, own] } else { [own, other] })?.into_py_any(py)
    }

    fn divmod(&self, other: &Any<'_>, is_reflected: bool) -> PyResult<Py<PyAny>> {
        let quotient = self.binary(&ops::floor_divide, other, is_reflected)?;
        match quotient.is(other.py().NotImplemented()) {
            true => Ok(quotient),
            false => (quotient, self.binary(&ops::remainder, other, is_reflected)?)
                .into_py_any(other.py()),
        }
    }

    fn update(&self, op: &'static Op, other: &Any<'_>) -> PyResult<()> {
        let (py, other) = (other.py(), Held::required(other, || Some(self.array().device()))?);
        run(py, &[Operand::Array(self.array())], || raw::update(op, self.array(), other.operand()))
            .or_raise()
    }

    fn product(
        &self,
        other: &Any<'_>,
        multiply: impl FnOnce(&Array) -> gridstride::array::Result<Array> + Send,
    ) -> PyResult<Py<PyAny>> {
        let py = other.py();
        match Held::new(other, || Some(self.array().device()))?.and_then(Held::into_array) {
            Some(other) => py.detach(|| multiply(&other)).or_raise()?.give(py),
            None => Ok(py.NotImplemented()),
        }
    }

    fn to_python<'py, T: pyo3::PyTypeInfo>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        py.get_type::<T>().call1((self.number(py)?.give(py)?,))
    }
}

/// Adds the methods of the operators to the others, since a class has one block of methods.
macro_rules! with_operators {
    ([$($op:ident: $plain:ident $reflected:ident $in_place:ident;)*] [$($unary:ident: $method:ident;)*] $($others:tt)*) => {
        #[pymethods]
        impl PyArray {
            $(
                fn $plain(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
                    self.binary(&ops::$op, other, false)
                }

                fn $reflected(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
                    self.binary(&ops::$op, other, true)
                }

                fn $in_place(&self, other: &Any<'_>) -> PyResult<()> {
                    self.update(&ops::$op, other)
                }
            )*
            $(
                fn $method(&self, py: Python<'_>) -> PyResult<Self> {
                    apply(py, &ops::$unary, &[Operand::Array(self.array())])
                }
            )*
            $($others)*
        }
    };
}

with_operators! {
    [
        add: __add__ __radd__ __iadd__;
        subtract: __sub__ __rsub__ __isub__;
        multiply: __mul__ __rmul__ __imul__;
        divide: __truediv__ __rtruediv__ __itruediv__;
        floor_divide: __floordiv__ __rfloordiv__ __ifloordiv__;
        remainder: __mod__ __rmod__ __imod__;
        bitwise_and: __and__ __rand__ __iand__;
        bitwise_or: __or__ __ror__ __ior__;
        bitwise_xor: __xor__ __rxor__ __ixor__;
        bitwise_left_shift: __lshift__ __rlshift__ __ilshift__;
        bitwise_right_shift: __rshift__ __rrshift__ __irshift__;
    ]
    [abs: __abs__; negative: __neg__; positive: __pos__; bitwise_invert: __invert__;]

    /// NumPy's operators leave the work to ours.
    #[classattr]
    fn __array_priority__() -> f64 {
        100.0
    }

    /// The type of the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDType>> {
        dtype::object(py, self.array().dtype())
    }

    /// The device that holds the elements.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice(self.array().device())
    }

    /// The number of indices along each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.array().shape())
    }

    /// The step in bytes along each axis.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, buffer::byte_strides(self.array()))
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.array().ndim()
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> usize {
        self.array().size()
    }

    /// The view with the last two axes swapped.
    #[getter(mT)]
    fn matrix_transpose(&self) -> PyResult<Self> {
        self.array().matrix_transpose().map(Self::from).or_raise()
    }

    /// The transposed view of a matrix.
    #[getter(T)]
    fn transpose(&self) -> PyResult<Self> {
        match self.array().ndim() {
            2 => self.matrix_transpose(),
            ndim => Err(PyValueError::new_err(format!("T: the array has {ndim} axes, not 2: use mT or permute_dims"))),
        }
    }

    /// The same elements on `device`: this array itself, if it is there already.
    #[pyo3(signature = (device, /, *, stream=None))]
    fn to_device(&self, device: &Any<'_>, stream: Option<&Any<'_>>) -> PyResult<Self> {
        if stream.is_some() {
            return Err(PyValueError::new_err("to_device: takes no stream"));
        }
        let (py, device) = (device.py(), device::extract(device)?);
        py.detach(|| self.array().to_device(&device)).map(Self::from).or_raise()
    }

    /// Whether it is a leaf, or has been recorded as coming from one. Setting it makes a leaf.
    #[getter]
    fn requires_grad(&self) -> bool {
        self.array().requires_grad()
    }

    #[setter]
    fn set_requires_grad(&self, requires_grad: bool) -> PyResult<()> {
        self.set_leaf(requires_grad).or_raise()
    }

    /// Whether it has no history: it is a leaf, or requires no gradient.
    #[getter]
    fn is_leaf(&self) -> bool {
        !self.requires_grad() || raw::is_leaf(self.array())
    }

    /// Sets `requires_grad`, and returns this array.
    #[pyo3(signature = (requires_grad=true))]
    fn requires_grad_(this: Bound<'_, Self>, requires_grad: bool) -> PyResult<Bound<'_, Self>> {
        this.get().set_leaf(requires_grad).map(|()| this).or_raise()
    }

    /// For a leaf, the sum of its gradients so far. Set it to None to start anew.
    #[getter]
    fn grad(&self) -> Option<Self> {
        self.array().grad().map(Self::from)
    }

    #[setter]
    fn set_grad(&self, gradient: Option<&Bound<'_, Self>>) -> PyResult<()> {
        self.array().set_grad(gradient.map(|it| it.get().array())).or_raise()
    }

    /// The same elements, through which no gradient flows.
    fn detach(&self) -> Self {
        self.array().detach().into()
    }

    /// Adds its gradient to the `grad` of each leaf. Unless it is one real number, give the `gradient`
    /// with respect to it. `retain_graph` allows another pass, and `create_graph` records this one.
    #[pyo3(signature = (gradient=None, retain_graph=false, create_graph=false))]
    fn backward(&self, py: Python<'_>, gradient: Option<&Any<'_>>, retain_graph: bool, create_graph: bool) -> PyResult<()> {
        let gradient = gradient.map(<Array as Take>::take).transpose()?;
        let keep = if create_graph { Keep::Everything } else if retain_graph { Keep::Graph } else { Keep::Nothing };
        py.detach(|| self.array().backward_with(gradient.as_ref(), keep)).or_raise()
    }

    /// The only element, as a Python number.
    fn item(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.number(py)?.give(py)
    }

    /// The elements as nested lists of Python numbers.
    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        let cpu = device::open("cpu")?;
        let wide = py.detach(|| self.array().detach().to_device(&cpu)?.astype(self.array().dtype().wide())).or_raise()?;
        py.import("numpy")?.call_method1("asarray", (Self::from(wide),))?.call_method0("tolist")
    }

    fn __pow__(&self, other: &Any<'_>, modulus: Option<&Any<'_>>) -> PyResult<Py<PyAny>> {
        modulus.map_or_else(|| self.binary(&ops::pow, other, false), |_| Ok(other.py().NotImplemented()))
    }

    fn __rpow__(&self, other: &Any<'_>, modulus: Option<&Any<'_>>) -> PyResult<Py<PyAny>> {
        modulus.map_or_else(|| self.binary(&ops::pow, other, true), |_| Ok(other.py().NotImplemented()))
    }

    fn __ipow__(&self, other: &Any<'_>, _modulus: Option<&Any<'_>>) -> PyResult<()> {
        self.update(&ops::pow, other)
    }

    fn __divmod__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.divmod(other, false)
    }

    fn __rdivmod__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.divmod(other, true)
    }

    fn __matmul__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.product(other, |other| matmul(self.array(), other))
    }

    fn __rmatmul__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.product(other, |other| matmul(other, self.array()))
    }

    fn __imatmul__(&self, other: &Any<'_>) -> PyResult<()> {
        // What a gradient needs must outlast the write.
        let multiply = |other: &Array| match self.requires_grad() || other.requires_grad() {
            true => matmul(&self.array().copy()?, &other.copy()?),
            false => matmul(self.array(), other),
        };
        let (py, product) = (other.py(), self.product(other, multiply)?);
        let product = product.bind(py).cast::<Self>()?.get().array();
        if (product.shape(), product.dtype()) != (self.array().shape(), self.array().dtype()) {
            return Err(PyValueError::new_err("matmul: the product has another shape or dtype, so it cannot be stored in place"));
        }
        py.detach(|| self.array().assign(product)).or_raise()
    }

    fn __richcmp__(&self, other: &Any<'_>, comparison: CompareOp) -> PyResult<Py<PyAny>> {
        let op = match comparison {
            CompareOp::Lt => &ops::less,
            CompareOp::Le => &ops::less_equal,
            CompareOp::Eq => &ops::equal,
            CompareOp::Ne => &ops::not_equal,
            CompareOp::Gt => &ops::greater,
            CompareOp::Ge => &ops::greater_equal,
        };
        self.binary(op, other, false)
    }

    fn __getitem__(&self, key: &Any<'_>) -> PyResult<Self> {
        let index = indexing::items(self.array(), key)?;
        let is_view = !index.iter().any(|it| matches!(it, Index::Array(_)));
        if is_view { self.array().index(&index) } else { key.py().detach(|| self.array().index(&index)) }.map(Self::from).or_raise()
    }

    fn __setitem__(&self, key: &Any<'_>, value: &Any<'_>) -> PyResult<()> {
        let (index, device) = (indexing::items(self.array(), key)?, Some(self.array().device()));
        // What is not ours is converted for its destination, so that an integer must fit.
        let value = if value.is_instance_of::<Self>() || number(value)?.is_some() {
            Held::required(value, || device)?
        } else {
            let dtype = is_list(value).then_some(self.array().dtype());
            Held::Converted(Box::new(converted(value, device, dtype)?))
        };
        key.py().detach(|| self.array().set(&index, value.operand())).or_raise()
    }

    fn __len__(&self) -> PyResult<usize> {
        self.array().shape().first().copied().ok_or_else(|| PyTypeError::new_err("an array without axes has no length"))
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        let builtins = this.py().import("builtins")?;
        let indices = builtins.call_method1("range", (this.get().__len__()?,))?;
        builtins.call_method1("map", (this.getattr("__getitem__")?, indices))
    }

    fn __contains__(&self, value: &Any<'_>) -> PyResult<bool> {
        let matches = self.binary(&ops::equal, value, false)?;
        let Ok(matches) = matches.bind(value.py()).cast::<Self>().map(|it| it.get().array()) else { return Ok(false) };
        value.py().detach(|| matches.any(..)?.item()).or_raise()
    }

    fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
        if self.array().size() != 1 {
            let shape = self.shape(py)?;
            return Err(PyValueError::new_err(format!("an array of shape {shape} is neither true nor false: use any or all")));
        }
        self.item(py)?.is_truthy(py)
    }

    fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.to_python::<PyInt>(py)
    }

    fn __float__<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.to_python::<PyFloat>(py)
    }

    fn __complex__<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.to_python::<PyComplex>(py)
    }

    fn __index__<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        if !self.array().dtype().is_integer() || self.array().ndim() > 0 {
            return Err(PyTypeError::new_err("only an array of integers without axes is an integer"));
        }
        self.__int__(py)
    }

    fn __str__(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.array().stream().wait().map(|()| self.array().to_string())).or_raise()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.array().stream().wait().map(|()| format!("{:?}", self.array()))).or_raise()
    }

    fn __format__<'py>(&self, py: Python<'py>, spec: &str) -> PyResult<Any<'py>> {
        match spec {
            "" => self.__str__(py)?.into_bound_py_any(py),
            _ => self.item(py)?.bind(py).call_method1("__format__", (spec,)),
        }
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        let bytes = PyBytes::new(py, &py.detach(|| raw::to_bytes(self.array())).or_raise()?);
        let arguments = (self.array().device().to_string(), self.shape(py)?, self.array().dtype().name(), bytes, self.requires_grad());
        (py.import("gridstride")?.getattr("_unpickle")?, arguments).into_bound_py_any(py)
    }

    /// The module `gridstride`.
    #[pyo3(signature = (*, api_version=None))]
    fn __array_namespace__<'py>(&self, py: Python<'py>, api_version: Option<&str>) -> PyResult<Bound<'py, PyModule>> {
        match api_version {
            None | Some("2021.12" | "2022.12" | "2023.12" | "2024.12" | "2025.12") => py.import("gridstride"),
            Some(other) => Err(PyValueError::new_err(format!("gridstride follows revision 2025.12 of the standard, not {other}"))),
        }
    }

    /// NumPy calls this when there is no buffer, so it mostly says why.
    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(this: &Bound<'py, Self>, dtype: Option<&Any<'py>>, copy: Option<bool>) -> PyResult<Any<'py>> {
        let (array, options) = (this.get().array(), PyDict::new(this.py()));
        match (array.device(), array.dtype()) {
            (DeviceId::Cpu, DType::BF16) => Err(PyTypeError::new_err("NumPy has no bfloat16: use astype first")),
            (DeviceId::Cpu, _) => {
                options.set_item("copy", copy)?;
                let view = this.py().import("builtins")?.call_method1("memoryview", (this,))?;
                this.py().import("numpy")?.call_method("array", (view, dtype), Some(&options))
            }
            (device, _) => Err(PyTypeError::new_err(format!("the array is on {device}: use to_device(\"cpu\") first"))),
        }
    }

    /// A DLPack capsule, whose elements are ready for work on the consumer's `stream`.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Any<'py>> {
        dlpack::export(py, self.array(), dlpack::Request { stream, max_version, dl_device, copy })
    }

    /// DLPack's type and number of the device.
    fn __dlpack_device__(&self) -> (u32, i32) {
        dlpack::device_of(self.array())
    }

    unsafe fn __getbuffer__(this: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        // SAFETY: Python passes a view to fill.
        unsafe { buffer::fill(this, view, flags) }
    }

    unsafe fn __releasebuffer__(&self, view: *mut ffi::Py_buffer) {
        // SAFETY: Python passes a view that `fill` has filled.
        unsafe { buffer::release(view) }
    }
}
