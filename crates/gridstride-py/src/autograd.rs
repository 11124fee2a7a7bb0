//! Gradients, with Python functions of lists of arrays.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use gridstride::Array;
use gridstride::array::{Error, Result, raw};
use gridstride::autograd::{self, Backward, Check, Pullback};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arguments::{Callback, Give, Take, bindings};
use crate::errors::exception;

/// What `vjp` keeps for the gradients.
#[pyclass(name = "Pullback", module = "gridstride._core", frozen)]
pub struct PyPullback(Arc<Pullback>);

impl Take for Arc<Pullback> {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(object.cast::<PyPullback>()?.get().0.clone())
    }
}

impl Give for Pullback {
    fn give(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        PyPullback(Arc::new(self)).into_py_any(py)
    }
}

/// The names of custom functions, each of which is kept once.
fn interned(name: String) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let known = names.get(&*name).copied().unwrap_or_else(|| name.leak());
    names.insert(known);
    known
}

fn with_gradient(name: String, arrays: [Vec<Array>; 3], backward: Callback) -> Result<Vec<Array>> {
    let [inputs, outputs, saved] = arrays.each_ref().map(Vec::from_iter);
    let count = outputs.len();
    autograd::custom(interned(name), &inputs, &outputs, &saved, move |it: &Backward| {
        let grads = (0..count).map(|k| it.grad_or_zeros(k)).collect::<Result<_, Error>>()?;
        backward.call(&[it.saved(), &Vec::into_boxed_slice(grads)])
    })
}

bindings! {
    exception;
    is_recording() -> bool = Result::<_>::Ok(autograd::is_recording());
    set_recording(records: bool) -> bool = Result::<_>::Ok(raw::set_recording(records));
    note_lost_history() -> () = { raw::note_lost_history(); Result::<_>::Ok(()) };
    vjp(function: Callback, arrays: Vec<Array>) -> (Vec<Array>, Pullback) = autograd::vjp(&arrays, |it| function.call(&[it]));
    pull_back(pullback: Arc<Pullback>, gradients: Vec<Array>) -> Vec<Array> = pullback.apply(&gradients);
    grad_of_first(pullback: Arc<Pullback>) -> Vec<Array> = raw::grad_of_first(&pullback);
    custom(name: String, inputs: Vec<Array>, outputs: Vec<Array>, saved: Vec<Array>, backward: Callback) -> Vec<Array> =
        with_gradient(name, [inputs, outputs, saved], backward);
    checkpoint(function: Callback, arrays: Vec<Array>) -> Vec<Array> = autograd::checkpoint(&arrays, move |it| function.call(&[it]));
    check_gradients(function: Callback, arrays: Vec<Array>, order: usize, step: f64, tolerances: (f64, f64), probes: usize) -> () =
        Check::default().order(order).step(step).tolerances(tolerances.0, tolerances.1).probes(probes).run(&arrays, |it| function.call(&[it]));
}
