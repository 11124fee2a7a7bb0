//! A Python function for each row of the table of element-wise operations.

use gridstride::Array;
use gridstride::array::Operand;
use gridstride::array::raw::{self, Op, ops};
use gridstride_kernels::for_each_op;
use pyo3::prelude::*;

use crate::arguments::{Held, converted};
use crate::array::PyArray;
use crate::errors::OrRaise;

/// With fewer elements, giving up the GIL would take longer than the work.
const LONG: usize = 1 << 13;

/// Runs `work` on these operands, without the GIL if it may take long.
#[inline]
pub fn run<T: Send>(
    py: Python<'_>,
    operands: &[Operand<'_>],
    work: impl FnOnce() -> T + Send,
) -> T {
    let (mut size, mut shape) = (1_usize, None);
    for operand in operands {
        if let Operand::Array(array) = operand
            && shape.replace(array.shape()) != Some(array.shape())
        {
            size = size.saturating_mul(array.size());
        }
    }
    if size < LONG { work() } else { py.detach(work) }
}

#[inline]
pub fn apply(py: Python<'_>, op: &'static Op, operands: &[Operand<'_>]) -> PyResult<PyArray> {
    run(py, operands, || raw::apply(op, operands)).map(PyArray::from).or_raise()
}

fn call(op: &'static Op, objects: &[&Bound<'_, PyAny>]) -> PyResult<PyArray> {
    let device = || {
        objects.iter().find_map(|it| it.cast::<PyArray>().ok()).map(|it| it.get().array().device())
    };
    let mut held = [const { None }; 3];
    for (held, object) in held.iter_mut().zip(objects) {
        *held = Some(Held::required(object, device)?);
    }
    let first: Array;
    let mut operands =
        held.each_ref().map(|it| it.as_ref().map_or(Operand::Number(false.into()), Held::operand));
    // A condition is always an array, and among numbers alone the first becomes one.
    let is_array = |it: &Operand<'_>| matches!(it, Operand::Array(_));
    if !is_array(&operands[0]) && (objects.len() == 3 || !operands.iter().any(is_array)) {
        first = converted(objects[0], device(), None)?;
        operands[0] = Operand::Array(&first);
    }
    apply(objects[0].py(), op, &operands[..objects.len()])
}

/// `x1` where the condition is true, and `x2` elsewhere.
#[pyfunction]
#[pyo3(name = "where", signature = (condition, x1, x2, /))]
fn where_(
    condition: &Bound<'_, PyAny>,
    x1: &Bound<'_, PyAny>,
    x2: &Bound<'_, PyAny>,
) -> PyResult<PyArray> {
    call(&ops::where_, &[condition, x1, x2])
}

macro_rules! functions {
    ($($(#[doc = $doc:tt])* $name:ident($($arg:ident),*) $rule:ident $bodies:tt $partials:tt)*) => {
        pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(
                $(#[doc = $doc])*
                #[pyfunction]
                #[pyo3(signature = ($($arg,)* /))]
                fn $name($($arg: &Bound<'_, PyAny>),*) -> PyResult<PyArray> {
                    call(&ops::$name, &[$($arg),*])
                }
                module.add_function(wrap_pyfunction!($name, module)?)?;
            )*
            module.add_function(wrap_pyfunction!(where_, module)?)
        }
    };
}
for_each_op!(functions);
