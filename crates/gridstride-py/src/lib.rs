//! `gridstride._core`: the array type and the element-wise functions, whose calls must be cheap,
//! and plain bindings of the other routines, which the Python package gives their signatures.

mod arguments;
mod array;
mod autograd;
mod buffer;
mod ctc;
mod device;
mod dist;
mod dlpack;
mod dtype;
mod elementwise;
mod errors;
mod files;
mod indexing;
mod library;
mod nn;
mod optim;
mod random;
mod routines;
mod solve;
mod sparse;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;

/// Runs the `gridstride` command, and returns its exit status.
#[pyfunction]
fn command(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| gridstride_cli::main(args, &dist::world))
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let folders = module.py().import("sys")?.getattr("path")?.try_iter()?;
    let folders = folders.filter_map(|folder| folder.ok()?.extract::<PathBuf>().ok());
    gridstride_runtime::libraries::search_packages_in(folders.collect());

    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<array::PyArray>()?;
    module.add_class::<autograd::PyPullback>()?;
    module.add_class::<optim::Shared>()?;
    module.add_class::<random::PyGenerator>()?;
    module.add_function(wrap_pyfunction!(arguments::first_array, module)?)?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(dlpack::from_capsule, module)?)?;
    module.add_function(wrap_pyfunction!(dlpack::borrow, module)?)?;
    autograd::register(module)?;
    ctc::register(module)?;
    ctc::register_classes(module)?;
    device::register(module)?;
    dist::register(module)?;
    dist::register_rest(module)?;
    dtype::register(module)?;
    elementwise::register(module)?;
    files::register(module)?;
    library::register(module)?;
    nn::register(module)?;
    optim::register(module)?;
    optim::register_files(module)?;
    random::register(module)?;
    routines::register(module)?;
    solve::register(module)?;
    sparse::register(module)?;
    sparse::register_rest(module)?;
    // The package says what is public.
    module.delattr("__all__")
}
