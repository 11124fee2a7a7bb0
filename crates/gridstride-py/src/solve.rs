//! The solvers, with Python functions as operators and as monitors.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use gridstride::array::{Result, raw};
use gridstride::solve::{
    Control, Info, MatrixFree, Multigrid, MultigridOptions, Operator, Options, Params,
    Preconditioner, Progress, Solver,
};
use gridstride::sparse::CsrArray;
use gridstride::{Array, Buffer, Error};
use pyo3::prelude::*;

use crate::arguments::Take;
use crate::array::PyArray;
use crate::dist::PySplit;
use crate::errors::OrRaise;
use crate::sparse::PyCsr;

/// How often a solve takes the GIL to look for Ctrl-C.
const SIGNAL_PERIOD: Duration = Duration::from_millis(50);

/// What a `gridstride.sparse.linalg.Multigrid` holds.
#[pyclass(name = "Multigrid", module = "gridstride._core", frozen)]
struct PyMultigrid {
    cycle: Multigrid,
    is_complex: bool,
}

#[pymethods]
impl PyMultigrid {
    #[new]
    fn new(
        a: &Bound<'_, PyCsr>,
        near_null_space: &Bound<'_, PyAny>,
        precision: &str,
    ) -> PyResult<Self> {
        let (matrix, modes) = (&a.get().0, <Option<Array> as Take>::take(near_null_space)?);
        let options = MultigridOptions::default().precision(precision.parse().or_raise()?);
        let options = modes.as_ref().map_or(options, |modes| options.near_null_space(modes));
        let cycle = a.py().detach(|| Multigrid::new(matrix, options)).or_raise()?;
        Ok(Self { cycle, is_complex: matrix.dtype().is_complex() })
    }

    #[getter]
    fn levels(&self) -> Vec<(usize, usize)> {
        self.cycle.levels().to_vec()
    }

    /// One cycle, for a vector that is complex if the matrix is.
    fn apply(&self, x: &Bound<'_, PyArray>) -> PyResult<PyArray> {
        let vector = x.get().array();
        x.py()
            .detach(|| applied(&self.cycle, vector, self.is_complex))
            .map(PyArray::from)
            .or_raise()
    }
}

/// The image of a vector.
pub fn applied(operator: &dyn Operator, vector: &Array, is_complex: bool) -> Result<Array> {
    let mut y = Buffer::zeros(operator.stream(), operator.size())?;
    operator.apply(&raw::to_parts(vector, is_complex)?, &mut y)?;
    raw::from_parts(&y, operator.stream(), is_complex)
}

/// A matrix or a preconditioner.
#[derive(FromPyObject)]
enum Given {
    Name(String),
    Matrix(Py<PyCsr>),
    Split(Py<PySplit>),
    Multigrid(Py<PyMultigrid>),
    Function(Py<PyAny>),
}

/// The calls back into Python of one solve, and the first exception from them.
struct Calls<'a> {
    b: &'a Array,
    raised: RefCell<Option<PyErr>>,
}

impl Calls<'_> {
    fn attached<T>(&self, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> gridstride::Result<T> {
        Python::attach(work).map_err(|error| {
            self.raised.borrow_mut().get_or_insert(error);
            Error::InvalidArgument("solve: a Python function failed".to_owned())
        })
    }

    fn vector(&self, parts: &Buffer<f64>) -> PyResult<PyArray> {
        raw::from_parts(parts, self.b.stream(), self.b.dtype().is_complex())
            .map(PyArray::from)
            .or_raise()
    }

    fn operator<'a>(&'a self, function: &'a Py<PyAny>) -> Box<dyn Operator + 'a> {
        let is_complex = self.b.dtype().is_complex();
        let apply = move |x: &Buffer<f64>, y: &mut Buffer<f64>| {
            self.attached(|py| {
                let image = <Array as Take>::take(&function.bind(py).call1((self.vector(x)?,))?)?;
                *y = raw::to_parts(&image, is_complex).or_raise()?;
                Ok(())
            })
        };
        let new = if is_complex { MatrixFree::complex } else { MatrixFree::new };
        Box::new(new(self.b.stream(), self.b.shape()[0], apply))
    }
}

/// The reason, the detail, the iterations, the relative residual and the final precision.
type Outcome = (String, Option<String>, usize, f64, String);

fn outcomes((x, infos): (Array, Vec<Info>)) -> (PyArray, Vec<Outcome>) {
    let outcome = |it: Info| {
        (
            it.reason.to_string(),
            it.detail,
            it.iterations,
            it.relative_residual,
            it.final_precision.to_string(),
        )
    };
    (x.into(), infos.into_iter().map(outcome).collect())
}

/// The method, the precision and the restart.
type Choices = (String, String, usize);
/// `rtol`, `atol`, the most iterations, and whether the last of those gives the result.
type Limits = (f64, f64, Option<usize>, bool);

fn params((rtol, atol, limit, keeps_last): Limits) -> Params {
    let params = Params::default().rtol(rtol).atol(atol).keep_last(keeps_last);
    limit.map_or(params, |limit| params.max_iterations(limit))
}

fn options<'a>((method, precision, restart): &Choices) -> gridstride::Result<Options<'a>> {
    Ok(Options::default().method(method.parse()?).precision(precision.parse()?).restart(*restart))
}

/// Fails if a solve could not take these, so that ranks can agree on that before they start one.
#[pyfunction]
#[pyo3(signature = (preconditioner, choices, _limits, /))]
fn check_solve(preconditioner: Option<&str>, choices: Choices, _limits: Limits) -> PyResult<()> {
    let named = preconditioner.map(str::parse::<Preconditioner<'_>>).transpose();
    named.and(options(&choices)).map(drop).or_raise()
}

/// Solves, and returns `x`, how each column went, and the seconds of the set-up.
///
/// `b` is complex if anything is. A function takes and gives a vector like it. `watch` is a
/// function of the iterations, the relative residual and, if asked, `x`, which it calls after each
/// iteration.
#[pyfunction]
#[pyo3(signature = (operators, vectors, choices, limits, watch, /))]
fn solve_sparse(
    py: Python<'_>,
    operators: (Given, Given),
    vectors: &Bound<'_, PyAny>,
    choices: Choices,
    limits: Limits,
    watch: Option<(Py<PyAny>, bool)>,
) -> PyResult<((PyArray, Vec<Outcome>), f64)> {
    let (b, x0) = <(Array, Option<Array>)>::take(vectors)?;
    py.detach(|| {
        let calls = Calls { b: &b, raised: RefCell::new(None) };
        let (start, given) = (Instant::now(), [&operators.0, &operators.1]);
        let functions = given.map(|it| {
            if let Given::Function(function) = it { Some(calls.operator(function)) } else { None }
        });
        let operator = |k: usize| -> Result<&dyn Operator> {
            match (given[k], &functions[k]) {
                (Given::Matrix(matrix), _) => Ok(&matrix.get().0),
                (Given::Split(matrix), _) => Ok(&matrix.get().0),
                (Given::Multigrid(multigrid), _) => Ok(&multigrid.get().cycle),
                (_, Some(function)) => Ok(&**function),
                _ => Err(gridstride::array::Error::DType("solve: a name is no matrix".to_owned())),
            }
        };
        let mut last_look = start;
        let monitor = |progress: Progress<'_>| {
            let went_on = match &watch {
                Some((function, wants_x)) if progress.iterations > 0 => calls.attached(|py| {
                    let x = wants_x.then(|| calls.vector(&progress.x().or_raise()?)).transpose()?;
                    function
                        .call1(py, (progress.iterations, progress.relative_residual, x))
                        .map(drop)
                }),
                _ if last_look.elapsed() > SIGNAL_PERIOD => {
                    last_look = Instant::now();
                    calls.attached(|py| py.check_signals())
                }
                _ => Ok(()),
            };
            match (went_on.is_ok() && calls.raised.borrow().is_none(), &watch) {
                (false, _) => Control::Stop,
                (_, Some(_)) => Control::Within(1),
                (_, None) => Control::Continue,
            }
        };
        let solve = || -> Result<_> {
            let preconditioner = match given[1] {
                Given::Name(name) => name.parse()?,
                _ => Preconditioner::Custom(operator(1)?),
            };
            let options = options(&choices)?;
            let mut solver = Solver::new(operator(0)?, options.preconditioner(preconditioner))?;
            b.stream().wait()?;
            let setup_seconds = start.elapsed().as_secs_f64();
            Ok((
                outcomes(solver.solve_array(&b, x0.as_ref(), &params(limits), monitor)?),
                setup_seconds,
            ))
        };
        let result = solve();
        calls.raised.take().map_or_else(|| result.or_raise(), Err)
    })
}

#[pyfunction]
#[pyo3(signature = (system, sizes, limits, /))]
fn solve_batch(
    system: &Bound<'_, PyAny>,
    sizes: Vec<usize>,
    limits: Limits,
) -> PyResult<(PyArray, Vec<Outcome>)> {
    let (a, b) = <(CsrArray, Array)>::take(system)?;
    system
        .py()
        .detach(|| gridstride::solve::solve_batch(&a, &sizes, &b, &params(limits)))
        .map(outcomes)
        .or_raise()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyMultigrid>()?;
    module.add_function(wrap_pyfunction!(check_solve, module)?)?;
    module.add_function(wrap_pyfunction!(solve_sparse, module)?)?;
    module.add_function(wrap_pyfunction!(solve_batch, module)?)
}
