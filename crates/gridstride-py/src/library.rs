//! Loaded operators as Python functions.

use std::path::PathBuf;
use std::sync::Arc;

use gridstride::array::{Error, Number};
use gridstride::library::passes::{Passes, SEED, Slots};
use gridstride::library::{self, Argument, LoadError, Operator, Signature, Value};
use gridstride::{Array, DType, Stream};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOSError, PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::arguments::{Give, Held, Take, converted, is_list, number};
use crate::array::PyArray;
use crate::errors::OrRaise;

type Any<'py> = Bound<'py, PyAny>;

/// A function of arrays, from a library that `load_library` has loaded.
#[pyclass(name = "Operator", module = "gridstride", frozen, dict, weakref)]
pub struct PyOperator(Operator);

/// A number, text or a list of numbers as the value of an attribute.
fn value(signature: &Signature, name: &str, object: &Any<'_>) -> PyResult<Value> {
    let operator = signature.name;
    let takes_floats = || {
        signature
            .attributes
            .iter()
            .any(|it| it.name == name && matches!(it.value, Value::Float(_) | Value::Floats(_)))
    };
    let plain = |object: &Any<'_>| match number(object)? {
        Some(Number::Bool(it)) => Ok(Value::Bool(it)),
        Some(Number::Float(it)) => Ok(Value::Float(it)),
        Some(Number::Int(it)) if name == SEED && u64::try_from(it).is_ok() => {
            Ok(Value::Int(it as i64))
        }
        Some(Number::Int(it)) if i64::try_from(it).is_err() && takes_floats() => {
            Ok(Value::Float(it as f64))
        }
        Some(Number::Int(it)) => it.try_into().map(Value::Int).map_err(|_| {
            PyOverflowError::new_err(format!("{operator}: `{name}` is {it}, which is no int64"))
        }),
        _ => Err(PyTypeError::new_err(format!(
            "{operator}: `{name}` cannot be {object:?}, in {signature}"
        ))),
    };
    if let Ok(text) = object.cast::<PyString>() {
        return Ok(Value::Text(text.to_str()?.to_owned()));
    }
    if !is_list(object) {
        return plain(object);
    }
    let items = object.try_iter()?.map(|it| plain(&it?)).collect::<PyResult<Vec<_>>>()?;
    let int = |it: &Value| if let Value::Int(it) = it { Some(*it) } else { None };
    let float = |it: &Value| {
        if let Value::Float(it) = it { Some(*it) } else { int(it).map(|it| it as f64) }
    };
    let ints = items.iter().map(int).collect::<Option<_>>().map(Value::Ints);
    ints.or_else(|| items.iter().map(float).collect::<Option<_>>().map(Value::Floats))
        .map_or_else(|| plain(object), Ok)
}

/// The signature's own spelling of a keyword, which may have a `_` after one of Python's.
#[inline]
fn spelled(signature: &Signature, keyword: &Any<'_>) -> PyResult<&'static str> {
    let keyword = keyword.cast::<PyString>()?.to_str()?;
    let names = || {
        signature
            .attributes
            .iter()
            .map(|it| it.name)
            .chain(signature.inputs.iter().map(|it| it.name))
    };
    let found = names()
        .find(|it| *it == keyword)
        .or_else(|| names().find(|it| Some(*it) == keyword.strip_suffix('_')));
    found.ok_or_else(|| {
        PyTypeError::new_err(format!("{}: there is no `{keyword}` in {signature}", signature.name))
    })
}

fn to_python(py: Python<'_>, value: &Value) -> PyResult<Py<PyAny>> {
    match value {
        Value::Bool(it) => it.into_py_any(py),
        Value::Int(it) => it.into_py_any(py),
        Value::Float(it) => it.into_py_any(py),
        Value::Text(it) => it.into_py_any(py),
        Value::Ints(all) => PyTuple::new(py, all)?.into_py_any(py),
        Value::Floats(all) => PyTuple::new(py, all)?.into_py_any(py),
        _ => unreachable!("there is no other type"),
    }
}

fn arrays(objects: &[Any<'_>]) -> PyResult<Vec<Option<Array>>> {
    objects.iter().map(Take::take).collect()
}

fn borrowed(arrays: &[Option<Array>]) -> Slots<&Array> {
    arrays.iter().map(Option::as_ref).collect()
}

/// Has a Python function of a shape, a dtype's name and whether zeros are needed make the arrays.
fn allocating(
    function: &Py<PyAny>,
) -> impl Fn(&Stream, &[usize], DType, bool) -> Result<Array, Error> {
    move |_, shape, dtype, is_zero| {
        Python::attach(|py| Take::take(&function.bind(py).call1((shape, dtype.name(), is_zero))?))
            .map_err(|error| Error::Custom(Arc::new(error)))
    }
}

/// PyTorch's waits know nothing of our kernels' faults.
fn glance_at_faults(py: Python<'_>, inputs: &[Option<Array>]) -> PyResult<()> {
    let first = inputs[0].as_ref().expect("the first is not optional");
    py.detach(|| first.stream().glance_at_faults()).or_raise()
}

impl PyOperator {
    fn passes(&self, attributes: &[Any<'_>]) -> PyResult<Passes> {
        let signature = self.0.signature();
        let named = signature.attributes.iter().zip(attributes);
        let named = named.map(|(it, object)| Ok((it.name, value(signature, it.name, object)?)));
        Passes::new(&self.0, named.collect::<PyResult<Vec<_>>>()?).or_raise()
    }
}

#[pymethods]
impl PyOperator {
    #[pyo3(signature = (*inputs, **keywords))]
    fn __call__(
        &self,
        inputs: &Bound<'_, PyTuple>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Py<PyAny>> {
        let (py, signature) = (inputs.py(), self.0.signature());
        // The call borrows these, so they come first.
        let mut named = Slots::new();
        let mut held = Slots::new();
        let (operator, mut call, mut has_seed) = (signature.name, self.0.call(&[]), false);
        if inputs.len() > signature.inputs.len() {
            let given = inputs.len();
            return Err(PyTypeError::new_err(format!(
                "{operator}: {given} inputs are too many for {signature}"
            )));
        }
        for (input, object) in signature.inputs.iter().zip(inputs) {
            named.push(Some((input.name, object)));
        }
        for (keyword, object) in keywords.into_iter().flatten() {
            let name = spelled(signature, &keyword)?;
            if signature.inputs.iter().any(|it| it.name == name) {
                named.push(Some((name, object)));
            } else if !(name == SEED && object.is_none()) {
                has_seed |= name == SEED;
                call = call.attribute(name, value(signature, name, &object)?);
            }
        }
        if signature.is_random && !has_seed {
            static NEXT_SEED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            let seed = NEXT_SEED.import(py, "gridstride.random", "_next_seed")?.call0()?;
            call = call.attribute(SEED, value(signature, SEED, &seed)?);
        }

        let given = || named.iter().flatten().filter(|it| !it.1.is_none());
        let device = || {
            given().find_map(|it| it.1.cast::<PyArray>().ok()).map(|it| it.get().array().device())
        };
        for (name, object) in given() {
            held.push(Some((
                *name,
                match Held::new(object, device)? {
                    Some(it) if it.array().is_some() => it,
                    Some(_) => Held::Converted(Box::new(converted(object, device(), None)?)),
                    None => {
                        return Err(PyTypeError::new_err(format!(
                            "{operator}: `{name}` is no array, but {:?}",
                            object.get_type()
                        )));
                    }
                },
            )));
        }
        for (name, held) in held.iter().flatten() {
            call = call.input(name, held.array().expect("a number was converted"));
        }
        let mut outputs = py.detach(|| call.run()).or_raise()?;
        match outputs.len() {
            0 | 1 => outputs.pop().give(py),
            _ => outputs.give(py),
        }
    }

    /// The same operator with a new state.
    fn fresh<'py>(own: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        let fresh = Bound::new(own.py(), Self(own.get().0.fresh()))?;
        fresh.getattr("__dict__")?.call_method1("update", (own.getattr("__dict__")?,))?;
        Ok(fresh)
    }

    fn __repr__(&self) -> String {
        format!("<operator {:?}>", self.0)
    }

    /// Like a function, it is its own copy.
    fn __deepcopy__<'py>(own: &Bound<'py, Self>, _memo: &Any<'py>) -> Bound<'py, Self> {
        own.clone()
    }

    fn _describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let Signature { name, doc, inputs, outputs, attributes, is_random, .. } =
            self.0.signature();
        let argument = |it: &Argument| {
            (
                it.name,
                it.is_optional(),
                it.is_mutated(),
                it.is_constant(),
                it.is_saved(),
                it.is_hidden(),
            )
        };
        let [inputs, outputs] =
            [inputs, outputs].map(|all| Vec::from_iter(all.iter().map(argument)));
        let attributes = attributes.iter().map(|it| {
            Ok((it.name, it.value.type_name(), it.is_required, to_python(py, &it.value)?))
        });
        (
            self.0.library(),
            name,
            doc,
            inputs,
            outputs,
            attributes.collect::<PyResult<Vec<_>>>()?,
            is_random,
        )
            .into_pyobject(py)
    }

    /// The dtype's name and the shape of each output, with -1 for an unknown extent.
    fn _infer(
        &self,
        inputs: Vec<Any<'_>>,
        attributes: Vec<Any<'_>>,
    ) -> PyResult<Vec<(&'static str, Vec<isize>)>> {
        let outlines = self.passes(&attributes)?.infer(&borrowed(&arrays(&inputs)?)).or_raise()?;
        Ok(outlines
            .iter()
            .map(|it| (it.dtype.name(), it.shape.iter().map(|it| it.cast_signed()).collect()))
            .collect())
    }

    /// The forward pass into what `allocate` makes. Returns for each output which of its calls did.
    fn _forward(
        &self,
        py: Python<'_>,
        inputs: Vec<Any<'_>>,
        attributes: Vec<Any<'_>>,
        allocate: Py<PyAny>,
    ) -> PyResult<Vec<usize>> {
        let (passes, inputs) = (self.passes(&attributes)?, arrays(&inputs)?);
        let order =
            py.detach(|| passes.forward_in_order(&borrowed(&inputs), &allocating(&allocate)));
        order.or_raise().and_then(|order| glance_at_faults(py, &inputs).map(|()| order))
    }

    /// The backward pass, likewise, from the inputs, the outputs and their gradients.
    fn _backward(
        &self,
        py: Python<'_>,
        lists: [Vec<Any<'_>>; 3],
        wanted: Vec<bool>,
        attributes: Vec<Any<'_>>,
        allocate: Py<PyAny>,
    ) -> PyResult<()> {
        let passes = self.passes(&attributes)?;
        let held = [arrays(&lists[0])?, arrays(&lists[1])?, arrays(&lists[2])?];
        let lists = held.each_ref().map(|it| borrowed(it));
        py.detach(|| {
            passes
                .backward(lists.each_ref().map(|it| &it[..]), &wanted, &allocating(&allocate))
                .map(drop)
        })
        .or_raise()?;
        glance_at_faults(py, &held[0])
    }
}

/// A library's name, its doc and its operators.
#[pyfunction]
fn load_library(
    py: Python<'_>,
    path: PathBuf,
) -> PyResult<(&'static str, &'static str, Vec<PyOperator>)> {
    // SAFETY: in Python, naming the file is the promise.
    let library = py.detach(|| unsafe { library::load(&path) }).map_err(|error| match &error {
        LoadError::Io { source, .. } => {
            std::io::Error::new(source.kind(), error.to_string()).into()
        }
        _ => PyOSError::new_err(error.to_string()),
    })?;
    Ok((
        library.name(),
        library.doc(),
        library.operators().iter().cloned().map(PyOperator).collect(),
    ))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyOperator>()?;
    module.add_function(wrap_pyfunction!(load_library, module)?)
}
