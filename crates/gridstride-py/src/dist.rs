//! The ranks of an mpi4py communicator, their collectives, and what is built on those.

use gridstride::dist::{
    Communicator, DataParallel, Group, Message, Pattern, Place, Reduction, Request, SplitMatrix,
    Transfer,
};
use gridstride::solve::Operator;
use gridstride::sparse::CsrArray;
use gridstride::{Array, Device, Error};
use pyo3::prelude::*;

use crate::arguments::{Give, Take, bindings, choices};
use crate::device::PyDevice;
use crate::errors::{OrRaise, exception};

/// A `gridstride.dist._mpi.Engine`.
struct Mpi4py {
    engine: Py<PyAny>,
    place: Place,
}

thread_local! {
    /// What the engine has raised, such as `KeyboardInterrupt`, until that is raised again.
    pub static RAISED: std::cell::Cell<Option<PyErr>> = const { std::cell::Cell::new(None) };
}

fn attached<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> gridstride::Result<T> {
    Python::attach(work).map_err(|error| {
        let text = format!("dist: {error}");
        RAISED.set(Some(error));
        Error::Communication(text)
    })
}

impl Communicator for Mpi4py {
    fn place(&self) -> Place {
        self.place
    }

    unsafe fn start(&self, transfer: &Transfer<'_>) -> gridstride::Result<Request<'_>> {
        let (Transfer { sent, received, .. }, word) = (transfer, format!("{:?}", transfer.word));
        let (sent, received) = ((sent.addr(), sent.len()), (received.addr(), received.len()));
        let is_done = attached(|py| {
            let (engine, name) = (self.engine.bind(py), |it: Reduction| format!("{it:?}"));
            let is_done = match transfer.pattern {
                Pattern::AllReduce { reduction, .. } => {
                    engine.call_method1("all_reduce", (word, received, name(reduction)))
                }
                Pattern::Broadcast { root, .. } => {
                    engine.call_method1("broadcast", (word, received, root))
                }
                Pattern::AllGather { .. } => {
                    engine.call_method1("all_gather", (word, sent, received))
                }
                Pattern::ReduceScatter { reduction, .. } => {
                    engine.call_method1("reduce_scatter", (word, sent, received, name(reduction)))
                }
                Pattern::Exchange { sends, receives } => {
                    let bytes = |it: &Message| it.count * transfer.word.size();
                    let sends =
                        sends.iter().map(|it| (it.peer, (transfer.source(it).addr(), bytes(it))));
                    let receives = receives
                        .iter()
                        .map(|it| (it.peer, (transfer.target(it).addr(), bytes(it))));
                    engine.call_method1(
                        "exchange",
                        (word, Vec::from_iter(sends), Vec::from_iter(receives)),
                    )
                }
            };
            is_done.map(Bound::unbind)
        })?;
        Ok(Box::new(move || attached(|py| is_done.call0(py)?.is_truthy(py))))
    }
}

/// What `gridstride.dist` keeps for each communicator.
#[pyclass(name = "Group", module = "gridstride._core", frozen)]
pub struct PyGroup(pub Group);

#[pymethods]
impl PyGroup {
    #[new]
    fn new(engine: Bound<'_, PyAny>) -> PyResult<Self> {
        let (rank, size, local_rank, local_size) = engine.getattr("place")?.extract()?;
        let place = Place { rank, size, local_rank, local_size };
        Ok(Self(Group::new(Mpi4py { engine: engine.unbind(), place })))
    }

    fn device(&self, name: &str) -> PyResult<PyDevice> {
        Ok(PyDevice(self.0.device(name).or_raise()?.id()))
    }

    /// The first rank that has a failure, and that, unless none has one or all have the same.
    fn first_failure(
        &self,
        py: Python<'_>,
        own: Option<String>,
    ) -> PyResult<Option<(usize, String)>> {
        let has_failed = own.is_some();
        match py.detach(|| self.0.agree(own.map_or(Ok(()), |it| Err(Error::InvalidArgument(it))))) {
            Err(Error::Rank { rank, message }) => Ok(Some((rank, message))),
            Err(Error::InvalidArgument(_)) if has_failed => Ok(None),
            other => other.map(|()| None).or_raise(),
        }
    }

    #[getter]
    fn uses_nccl(&self) -> bool {
        self.0.uses_nccl()
    }
}

impl Take for Group {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(object.cast::<PyGroup>()?.get().0.clone())
    }
}

/// The ranks of the job, for the command.
pub fn world() -> Result<Group, String> {
    let connect =
        |py: Python<'_>| Group::take(&py.import("gridstride.dist._mpi")?.call_method0("world")?);
    Python::attach(|py| connect(py).map_err(|error| error.value(py).to_string()))
}

/// What a `gridstride.dist.SplitMatrix` holds.
#[pyclass(name = "Split", module = "gridstride._core", frozen)]
pub struct PySplit(pub SplitMatrix);

#[pymethods]
impl PySplit {
    #[new]
    fn new(
        group: &Bound<'_, PyGroup>,
        rows: &Bound<'_, PyAny>,
        device: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let (py, group, rows, device) =
            (group.py(), &group.get().0, CsrArray::take(rows)?, Device::take(device)?);
        py.detach(|| SplitMatrix::new(group, &device, group.agree(rows.to_host())?))
            .map(Self)
            .or_raise()
    }

    #[getter]
    fn nnz(&self) -> usize {
        self.0.nnz()
    }

    #[getter]
    fn is_complex(&self) -> bool {
        self.0.is_complex()
    }

    #[getter]
    fn own_rows(&self) -> (usize, usize) {
        (self.0.own_rows().start, self.0.own_rows().end)
    }

    #[getter]
    fn halo_len(&self) -> usize {
        self.0.halo_len()
    }

    /// The product with a vector that is complex if the matrix is.
    fn multiply(&self, x: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        let vector = <Array as Take>::take(x)?;
        x.py()
            .detach(|| crate::solve::applied(&self.0, &vector, self.0.is_complex()))
            .or_raise()?
            .give(x.py())
    }
}

/// What a `gridstride.dist.DataParallel` holds.
#[pyclass(name = "DataParallel", module = "gridstride._core", frozen)]
struct PyDataParallel(DataParallel);

#[pymethods]
impl PyDataParallel {
    #[new]
    fn new(
        group: &Bound<'_, PyGroup>,
        parameters: &Bound<'_, PyAny>,
        bytes: usize,
    ) -> PyResult<Self> {
        let (py, group, parameters) = (group.py(), &group.get().0, Vec::<Array>::take(parameters)?);
        py.detach(|| DataParallel::with_buckets(group, parameters, bytes)).map(Self).or_raise()
    }

    fn backward(&self, loss: &Bound<'_, PyAny>) -> PyResult<()> {
        let array = <Array as Take>::take(loss)?;
        loss.py().detach(|| self.0.backward(&array)).or_raise()
    }
}

choices! {
    Reduction: "sum" => Reduction::Sum, "min" => Reduction::Min, "max" => Reduction::Max;
}

bindings! {
    exception;
    all_reduce(group: Group, x: Array, op: Reduction) -> Array = group.all_reduce(&x, op);
    reduce_scatter(group: Group, x: Array, op: Reduction) -> Array = group.reduce_scatter(&x, op);
    broadcast_from(group: Group, x: Array, root: usize) -> Array = group.broadcast(&x, root);
    all_gather(group: Group, x: Array) -> Array = group.all_gather(&x);
    all_to_all(group: Group, x: Array, lengths: Vec<usize>) -> Array = group.all_to_all(&x, &lengths).map(|it| it.0);
}

/// This rank's rows of the matrix in a file, on the CPU.
#[pyfunction]
#[pyo3(signature = (group, path, /))]
fn read_matrix_share(group: &Bound<'_, PyGroup>, path: std::path::PathBuf) -> PyResult<Py<PyAny>> {
    let (py, share, cpu) = (group.py(), group.get().0.share(), crate::device::open("cpu")?);
    let rows = py.detach(|| gridstride::io::read_matrix_share(&path, share));
    let rows = rows.map_err(|error| crate::files::exception(&error))?;
    py.detach(|| crate::sparse::placed(rows, &path, &cpu))?.give(py)
}

pub fn register_rest(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyGroup>()?;
    module.add_class::<PySplit>()?;
    module.add_class::<PyDataParallel>()?;
    module.add_function(wrap_pyfunction!(read_matrix_share, module)?)
}
