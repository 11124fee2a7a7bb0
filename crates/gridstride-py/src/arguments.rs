//! Python's values as the routines' arguments, and their results as Python's values.

use std::path::PathBuf;
use std::sync::Arc;

use gridstride::array::{Axes, Error, MAX_AXES, Number, Operand};
use gridstride::autograd::is_recording;
use gridstride::{Array, Complex, DType, Device, DeviceId};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBool, PyBytes, PyComplex, PyDict, PyFloat, PyInt, PyList, PyRange, PyTuple, PyType,
};

use crate::array::PyArray;
use crate::device::{self, PyDevice};
use crate::dtype;

fn is_numpy_scalar(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    static NUMPY_SCALAR: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    object.is_instance(NUMPY_SCALAR.import(object.py(), "numpy", "generic")?)
}

/// A Python number, or the value of a NumPy scalar.
#[inline]
pub fn number(object: &Bound<'_, PyAny>) -> PyResult<Option<Number>> {
    Ok(Some(if let Ok(value) = object.cast::<PyFloat>() {
        Number::Float(value.value())
    } else if let Ok(value) = object.cast::<PyBool>() {
        Number::Bool(value.is_true())
    } else if object.is_instance_of::<PyInt>() {
        let wide = |_| {
            object
                .extract()
                .map_err(|_| PyOverflowError::new_err("an integer has more than 127 bits"))
        };
        Number::Int(object.extract::<i64>().map(i128::from).or_else(wide)?)
    } else if let Ok(value) = object.cast::<PyComplex>() {
        Number::Complex(Complex::new(value.real(), value.imag()))
    } else if is_numpy_scalar(object)? {
        // A long double's item is itself.
        let item = object.call_method0("item")?;
        return if item.get_type().is(object.get_type()) { Ok(None) } else { number(&item) };
    } else {
        return Ok(None);
    }))
}

/// What `asarray` makes of something else than one of our arrays.
pub fn converted(
    object: &Bound<'_, PyAny>,
    device: Option<DeviceId>,
    dtype: Option<DType>,
) -> PyResult<Array> {
    static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let (py, options) = (object.py(), PyDict::new(object.py()));
    options.set_item("device", device.map(PyDevice))?;
    options.set_item("dtype", dtype.map(DType::name))?;
    let array = AS_ARRAY.import(py, "gridstride", "asarray")?.call((object,), Some(&options))?;
    Ok(array.cast::<PyArray>()?.get().array().clone())
}

pub fn is_list(object: &Bound<'_, PyAny>) -> bool {
    object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyTuple>()
        || object.is_instance_of::<PyRange>()
}

/// An operand of an element-wise function.
pub enum Held<'a> {
    Operand(Operand<'a>),
    Converted(Box<Array>),
}

impl<'a> Held<'a> {
    /// `None` if it is not an array, a number or a list. What is converted goes to `device`.
    #[inline]
    pub fn new(
        object: &'a Bound<'_, PyAny>,
        device: impl FnOnce() -> Option<DeviceId>,
    ) -> PyResult<Option<Self>> {
        if let Ok(array) = object.cast_exact::<PyArray>() {
            return Ok(Some(Self::Operand(Operand::Array(array.get().array()))));
        }
        // As in NumPy, its scalars have a dtype, and Python's numbers have none.
        let is_plain =
            object.is_exact_instance_of::<PyFloat>() || object.is_exact_instance_of::<PyInt>();
        let is_scalar = !is_plain && is_numpy_scalar(object)?;
        if !is_scalar && let Some(number) = number(object)? {
            return Ok(Some(Self::Operand(Operand::Number(number))));
        }
        // Another library's array stays where it is, so that it is not copied unasked.
        let device = match is_scalar || is_list(object) {
            true => device(),
            false if object.hasattr("__array_interface__")? => Some(DeviceId::Cpu),
            false if object.hasattr("__dlpack__")? => None,
            false => return Ok(None),
        };
        Ok(Some(Self::Converted(Box::new(converted(object, device, None)?))))
    }

    #[inline]
    pub fn required(
        object: &'a Bound<'_, PyAny>,
        device: impl FnOnce() -> Option<DeviceId>,
    ) -> PyResult<Self> {
        let refusal = || {
            PyTypeError::new_err(format!(
                "expected an array or a number, not {:?}",
                object.get_type()
            ))
        };
        Self::new(object, device)?.ok_or_else(refusal)
    }

    pub fn into_array(self) -> Option<Array> {
        self.array().cloned()
    }

    #[inline]
    pub fn array(&self) -> Option<&Array> {
        if let Operand::Array(array) = self.operand() { Some(array) } else { None }
    }

    #[inline]
    pub fn operand(&self) -> Operand<'_> {
        match self {
            Self::Operand(operand) => *operand,
            Self::Converted(array) => Operand::Array(array),
        }
    }
}

/// The first of our arrays in nested lists.
#[pyfunction]
#[pyo3(signature = (object, /))]
pub fn first_array<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    fn within<'py>(object: Bound<'py, PyAny>, depth: usize) -> Option<Bound<'py, PyAny>> {
        let inner = |item| within(item, depth + 1);
        match (object.cast::<PyList>(), object.cast::<PyTuple>()) {
            _ if depth > MAX_AXES => None,
            (Ok(list), _) => list.iter().find_map(inner),
            (_, Ok(tuple)) => tuple.iter().find_map(inner),
            _ => object.is_exact_instance_of::<PyArray>().then_some(object),
        }
    }
    within(object.clone(), 0)
}

/// What is taken as a plain number must have no gradient to lose.
fn constant<'a, 'py>(object: &'a Bound<'py, PyAny>) -> PyResult<&'a Bound<'py, PyAny>> {
    match object.cast::<PyArray>().is_ok_and(|it| it.get().array().requires_grad())
        && is_recording()
    {
        true => Err(PyTypeError::new_err(
            "takes a number here, which has no gradient: compute with the array, or `detach` it",
        )),
        false => Ok(object),
    }
}

/// An argument of a routine.
pub trait Take: Sized {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self>;
}

/// An array or a number.
pub enum Either {
    Array(Array),
    Number(Number),
}

impl Either {
    pub fn operand(&self) -> Operand<'_> {
        match self {
            Self::Array(array) => Operand::Array(array),
            Self::Number(number) => Operand::Number(*number),
        }
    }
}

pub struct Bytes(pub Vec<u8>);

/// A Python function of tuples of arrays.
pub struct Callback(Py<PyAny>);

impl Callback {
    /// An exception comes back as an error that is raised again.
    pub fn call<T: Take>(&self, arguments: &[&[Array]]) -> Result<T, Error> {
        let call = |py: Python<'_>| {
            let tuples = arguments.iter().map(|it| it.to_vec().give(py));
            let tuples = PyTuple::new(py, tuples.collect::<PyResult<Vec<_>>>()?)?;
            T::take(&self.0.bind(py).call1(tuples)?)
        };
        Python::attach(call).map_err(|error| Error::Custom(Arc::new(error)))
    }
}

macro_rules! arguments {
    ($($($ty:ty),* => |$object:ident| $value:expr;)*) => {$($(
        impl Take for $ty {
            fn take($object: &Bound<'_, PyAny>) -> PyResult<Self> {
                $value
            }
        }
    )*)*};
}

arguments! {
    isize, i64, i128, String, PathBuf => |object| object.extract();
    f64 => |object| constant(object)?.extract();
    bool => |object| object.is_truthy();
    usize => |object| {
        let value: i128 = object.extract()?;
        value.try_into().map_err(|_| PyValueError::new_err(format!("{value} is not a size: it is negative or too large")))
    };
    DType => |object| dtype::extract(object);
    Device => |object| device::extract(object);
    Callback => |object| Ok(Callback(object.clone().unbind()));
    Bytes => |object| Ok(Bytes(object.cast::<PyBytes>()?.as_bytes().to_vec()));
    Array => |object| object.cast::<PyArray>().map_or_else(|_| converted(object, None, None), |array| Ok(array.get().array().clone()));
    Either => |object| number(object)?.map_or_else(|| <Array as Take>::take(object).map(Either::Array), |it| Ok(Either::Number(it)));
    Number => |object| match (number(object)?, constant(object)?.cast::<PyArray>()) {
        (Some(number), _) => Ok(number),
        (None, Ok(array)) => array.get().number(object.py()),
        _ => Err(PyTypeError::new_err(format!("expected a number, not {:?}", object.get_type()))),
    };
    // From `(axis, keepdims)`.
    Axes => |object| {
        let (axes, keeps) = <(Option<Vec<isize>>, bool)>::take(object)?;
        let axes = axes.map_or(Axes::from(..), |axes| Axes::from(&axes[..]));
        Ok(if keeps { Axes::kept(axes) } else { axes })
    };
}

impl<T: Take> Take for Option<T> {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        (!object.is_none()).then(|| T::take(object)).transpose()
    }
}

/// From any iterable; and for an axis or a shape, from one integer.
impl<T: Take> Take for Vec<T> {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        match object.try_iter() {
            Ok(items) => items.map(|item| T::take(&item?)).collect(),
            Err(_) => Ok(vec![T::take(object)?]),
        }
    }
}

impl<A: Take, B: Take> Take for (A, B) {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (a, b): (Bound<'_, PyAny>, Bound<'_, PyAny>) = object.extract()?;
        Ok((A::take(&a)?, B::take(&b)?))
    }
}

/// Arguments that Python gives as one of a few strings.
macro_rules! choices {
    ($($ty:ty: $($word:literal => $value:expr),*;)*) => {$(
        impl $crate::arguments::Take for $ty {
            fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
                match object.extract::<String>().as_deref() {
                    $(Ok($word) => Ok($value),)*
                    _ => Err(pyo3::exceptions::PyValueError::new_err(format!("{object:?} is not one of {:?}", [$($word),*]))),
                }
            }
        }
    )*};
}
pub(crate) use choices;

/// A result of a routine.
pub trait Give {
    fn give(self, py: Python<'_>) -> PyResult<Py<PyAny>>;
}

macro_rules! results {
    ($($($ty:ty),* => |$value:ident, $py:ident| $object:expr;)*) => {$($(
        impl Give for $ty {
            #[inline]
            fn give(self, $py: Python<'_>) -> PyResult<Py<PyAny>> {
                let $value = self;
                $object.into_py_any($py)
            }
        }
    )*)*};
}

results! {
    bool, usize, f64, String => |value, py| value;
    () => |_nothing, py| py.None();
    Array => |array, py| PyArray::from(array);
    DType => |dtype, py| dtype::object(py, dtype)?;
    Number => |number, py| match number {
        Number::Bool(value) => value.into_py_any(py)?,
        Number::Int(value) => value.into_py_any(py)?,
        Number::Float(value) => value.into_py_any(py)?,
        Number::Complex(value) => PyComplex::from_doubles(py, value.re, value.im).into_py_any(py)?,
    };
}

impl<T: Give> Give for Option<T> {
    fn give(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.map_or_else(|| Ok(py.None()), |it| it.give(py))
    }
}

/// As a tuple.
impl<T: Give> Give for Vec<T> {
    fn give(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        PyTuple::new(py, self.into_iter().map(|item| item.give(py)).collect::<PyResult<Vec<_>>>()?)?
            .into_py_any(py)
    }
}

impl<A: Give, B: Give> Give for (A, B) {
    fn give(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        (self.0.give(py)?, self.1.give(py)?).into_py_any(py)
    }
}

/// A bad argument's error, which starts with the function.
#[cold]
pub fn in_function(py: Python<'_>, name: &str, error: PyErr) -> PyErr {
    let (kind, name) = (error.get_type(py), if name.starts_with("ctc_") { "ctc" } else { name });
    let is_plain = kind.is(py.get_type::<PyValueError>()) || kind.is(py.get_type::<PyTypeError>());
    if is_plain { PyErr::from_type(kind, format!("{name}: {}", error.value(py))) } else { error }
}

/// Declares `register`, which adds a function for each row. Its body runs without the GIL, and `raise`
/// turns its error into an exception.
macro_rules! bindings {
    ($raise:expr; $($name:ident($($arg:ident: $ty:ty),*) -> $output:ty = $body:expr;)*) => {
        pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {$(
            #[pyfunction]
            #[pyo3(signature = ($($arg,)* /))]
            #[allow(clippy::needless_question_mark, clippy::too_many_arguments)]
            fn $name(py: Python<'_>, $($arg: &Bound<'_, PyAny>),*) -> PyResult<Py<PyAny>> {
                $(let $arg = <$ty as $crate::arguments::Take>::take($arg)
                    .map_err(|error| $crate::arguments::in_function(py, stringify!($name), error))?;)*
                let result: Result<$output, _> = py.detach(move || $body);
                $crate::arguments::Give::give(result.map_err(|error| $raise(&error))?, py)
            }
            module.add_function(wrap_pyfunction!($name, module)?)?;
        )* Ok(()) }
    };
}
pub(crate) use bindings;
