//! Vectors as `.mtx` and `.npy` files.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gridstride_runtime::cpu;

use super::draft::Draft;
use super::{FileError, has_extension, load_npy, npy, read_matrix};
use crate::{Array, DType, Device};

/// Reads a vector: a NumPy file of floats or integers if the name ends in `.npy`, else a Matrix
/// Market file. It may be stored as one row or as one column.
pub fn read_vector(path: impl AsRef<Path>) -> Result<Vec<f64>, FileError> {
    let path = path.as_ref();
    if has_extension(path, "npy") {
        return read_npy(path);
    }
    let matrix = read_matrix(path)?;
    let len = match matrix.shape() {
        (len, 1) | (1, len) => len,
        shape => {
            return Err(FileError::new(
                path,
                format!("expected one row or one column, but the shape is {shape:?}"),
            ));
        }
    };
    let mut vector = cpu::filled_vec(len, 0.0).map_err(|error| FileError::new(path, error))?;
    matrix.entries().for_each(|(row, column, value)| vector[row + column] = value);
    Ok(vector)
}

fn read_npy(path: &Path) -> Result<Vec<f64>, FileError> {
    let array = load_npy(&Device::cpu(), path)?;
    let (shape, dtype) = (array.shape(), array.dtype());
    if shape.iter().filter(|extent| **extent != 1).count() > 1 {
        return Err(FileError::new(
            path,
            format!("expected one row or one column, but the shape is {shape:?}"),
        ));
    }
    if dtype.is_complex() {
        return Err(FileError::new(path, format!("the dtype is {dtype}, not a real one")));
    }
    array.astype(DType::F64).and_then(|it| it.to_vec()).map_err(|error| FileError::new(path, error))
}

/// A `.mtx` or `.npy` file that a vector is going to be written to.
///
/// Making it first shows a bad path before the work is done. A file of that name is replaced only
/// when the new one is whole.
#[derive(Debug)]
pub struct VectorFile(PathBuf);

impl VectorFile {
    /// Checks that `path` has one of the two extensions, and that it can be written.
    pub fn new(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        if !has_extension(path, "mtx") && !has_extension(path, "npy") {
            return Err(FileError::new(
                path,
                "cannot tell the format: end the name in .mtx or .npy",
            ));
        }
        Draft::new(path).map(|_| Self(path.to_owned()))
    }

    /// Writes `vector`. Reading it gives the same bits.
    pub fn write(&self, vector: &[f64]) -> Result<(), FileError> {
        Draft::new(&self.0)?.finish(|file| {
            if has_extension(&self.0, "mtx") {
                return write_market(file, vector);
            }
            npy::write(
                file,
                &Array::from_slice(&Device::cpu(), &[vector.len()], vector)
                    .map_err(io::Error::other)?,
            )
        })
    }
}

fn write_market(mut writer: impl Write, vector: &[f64]) -> io::Result<()> {
    writeln!(writer, "%%MatrixMarket matrix array real general\n{} 1", vector.len())?;
    vector.iter().try_for_each(|value| writeln!(writer, "{value:e}"))
}
