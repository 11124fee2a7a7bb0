//! Python's subscripts as indices.

use gridstride::array::{Index, Number};
use gridstride::{Array, DType};
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PySlice, PyTuple};

use crate::arguments::{Held, is_list, number};
use crate::errors::OrRaise;

/// The items of `array[key]`.
pub fn items(array: &Array, key: &Bound<'_, PyAny>) -> PyResult<Vec<Index>> {
    match key.cast::<PyTuple>() {
        Ok(tuple) => tuple.iter().map(|it| item(array, &it)).collect(),
        Err(_) => Ok(vec![item(array, key)?]),
    }
}

fn item(array: &Array, object: &Bound<'_, PyAny>) -> PyResult<Index> {
    if object.is_none() {
        return Ok(Index::NewAxis);
    }
    if object.is_instance_of::<PyEllipsis>() {
        return Ok(Index::Ellipsis);
    }
    if let Ok(slice) = object.cast::<PySlice>() {
        let part = |name| {
            slice.getattr(name).and_then(|it| (!it.is_none()).then(|| saturated(&it)).transpose())
        };
        return Ok(Index::Slice {
            start: part("start")?,
            stop: part("stop")?,
            step: part("step")?.unwrap_or(1),
        });
    }
    match number(object) {
        Ok(Some(Number::Bool(value))) => {
            return Array::full(array.stream(), &[], value, DType::Bool)
                .map(Index::Array)
                .or_raise();
        }
        Ok(Some(Number::Int(_))) => return saturated(object).map(Index::At),
        _ => {}
    }
    let is_list = is_list(object);
    match Held::new(object, || Some(array.device())).map(|held| held.and_then(Held::into_array)) {
        Ok(Some(indices)) if is_list && indices.size() == 0 => indices.astype(DType::I64).map(Index::Array).or_raise(),
        Ok(Some(indices)) => Ok(Index::Array(indices)),
        Err(error) if is_list => Err(error),
        _ => saturated(object).map(Index::At).map_err(|_| {
            PyIndexError::new_err(format!(
                "{object:?} is no index: use integers, slices, `...`, None, and arrays of integers or bools"
            ))
        }),
    }
}

/// An integer, which beyond the range of indices is as good as its end.
pub fn saturated(object: &Bound<'_, PyAny>) -> PyResult<isize> {
    object.extract().or_else(|error: PyErr| {
        match error.is_instance_of::<PyTypeError>(object.py()) {
            true => Err(error),
            false => Ok(if object.lt(0)? { -isize::MAX } else { isize::MAX }),
        }
    })
}
