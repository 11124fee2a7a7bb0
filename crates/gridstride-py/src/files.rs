//! Arrays in files.

use std::io::ErrorKind;
use std::path::PathBuf;

use gridstride::io::{self, FileError, Tensors};
use gridstride::{Array, Device};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::bindings;

type Named<T> = Vec<(String, T)>;

pub fn exception(error: &FileError) -> PyErr {
    match error.kind() {
        ErrorKind::InvalidData | ErrorKind::UnexpectedEof | ErrorKind::InvalidInput => {
            PyValueError::new_err(error.to_string())
        }
        kind => std::io::Error::new(kind, error.to_string()).into(),
    }
}

bindings! {
    exception;
    load_npy(device: Device, path: PathBuf) -> Array = io::load_npy(&device, path);
    load_npz(device: Device, path: PathBuf, names: Option<Vec<String>>) -> Named<Array> = io::load_npz(&device, path, names.as_deref());
    load_safetensors(device: Device, path: PathBuf, names: Option<Vec<String>>) -> (Named<Array>, Named<String>) =
        io::load_safetensors(&device, path, names.as_deref()).map(|it| (it.arrays, Vec::from_iter(it.metadata)));
    save_npy(path: PathBuf, x: Array) -> () = io::save_npy(path, &x);
    save_npz(path: PathBuf, arrays: Named<Array>, compresses: bool) -> () = io::save_npz(path, &arrays, compresses);
    save_safetensors(path: PathBuf, arrays: Named<Array>, metadata: Named<String>) -> () =
        io::save_safetensors(path, &Tensors { arrays, metadata: metadata.into_iter().collect() });
}
