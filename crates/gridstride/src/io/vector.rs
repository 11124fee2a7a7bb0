//! Vectors as `.mtx` and `.npy` files.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use gridstride_runtime::cpu;
use npyz::{DType, NpyFile, TypeChar, WriterBuilder};
use tempfile::NamedTempFile;

use super::{FileError, read_matrix};
use crate::Scalar;

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

/// Reads a vector: a NumPy file of floats or integers if the name ends in `.npy`, else a Matrix
/// Market file. It may be stored as one row or as one column.
pub fn read_vector(path: impl AsRef<Path>) -> Result<Vec<f64>, FileError> {
    let path = path.as_ref();
    if has_extension(path, "npy") {
        return read_npy(path).map_err(|error| FileError::new(path, error));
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

fn read_npy(path: &Path) -> io::Result<Vec<f64>> {
    fn widen<T: npyz::Deserialize + Scalar>(file: NpyFile<impl io::Read>) -> io::Result<Vec<f64>> {
        // The vector grows with what the file holds, not with what it promises.
        let mut vector = Vec::new();
        for value in file.data::<T>().map_err(io::Error::other)? {
            vector.push(
                value.map_err(|_| io::Error::other("the file ends before its last value"))?.cast(),
            );
        }
        Ok(vector)
    }

    let file = NpyFile::new(BufReader::new(File::open(path)?))
        .map_err(|error| io::Error::other(format!("not a NumPy file: {error}")))?;
    if file.shape().iter().filter(|extent| **extent != 1).count() > 1 {
        return Err(io::Error::other(format!(
            "expected one row or one column, but the shape is {:?}",
            file.shape()
        )));
    }
    let dtype = file.dtype();
    let kind = if let DType::Plain(plain) = &dtype {
        Some((plain.type_char(), plain.size_field()))
    } else {
        None
    };
    match kind {
        Some((TypeChar::Float, 8)) => widen::<f64>(file),
        Some((TypeChar::Float, 4)) => widen::<f32>(file),
        Some((TypeChar::Int, 8)) => widen::<i64>(file),
        Some((TypeChar::Int, 4)) => widen::<i32>(file),
        _ => Err(io::Error::other(format!(
            "the dtype is {}, not float64, float32, int64 or int32",
            dtype.descr()
        ))),
    }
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
        if path.is_dir() {
            return Err(FileError::new(path, "cannot write: it is a directory"));
        }
        let file = Self(path.to_owned());
        file.draft().map_err(|error| file.cannot_write(&error))?;
        Ok(file)
    }

    /// Writes `vector`. Reading it gives the same bits.
    pub fn write(&self, vector: &[f64]) -> Result<(), FileError> {
        let write = || {
            let draft = self.draft()?;
            let mut writer = BufWriter::new(draft.as_file());
            if has_extension(&self.0, "npy") {
                write_npy(&mut writer, vector)?
            } else {
                write_market(&mut writer, vector)?
            }
            writer.into_inner()?.sync_all()?;
            draft.persist(self.target())?;
            Ok(())
        };
        write().map_err(|error| self.cannot_write(&error))
    }

    /// The file itself, if the path is a link to it.
    fn target(&self) -> PathBuf {
        fs::canonicalize(&self.0).unwrap_or_else(|_| self.0.clone())
    }

    /// An empty file beside the target, with the target's permissions, that goes when it is dropped.
    fn draft(&self) -> io::Result<NamedTempFile> {
        let target = std::path::absolute(self.target())?;
        let directory = target.parent().unwrap_or(&target);
        let draft = tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
        if let Ok(old) = fs::metadata(&target) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        Ok(draft)
    }

    fn cannot_write(&self, error: &io::Error) -> FileError {
        FileError::new(&self.0, format!("cannot write: {error}"))
    }
}

fn write_market(mut writer: impl Write, vector: &[f64]) -> io::Result<()> {
    writeln!(writer, "%%MatrixMarket matrix array real general\n{} 1", vector.len())?;
    vector.iter().try_for_each(|value| writeln!(writer, "{value:e}"))
}

fn write_npy(writer: impl Write, vector: &[f64]) -> io::Result<()> {
    let options = npyz::WriteOptions::new().default_dtype().shape(&[vector.len() as u64]);
    let mut writer = options.writer(writer).begin_nd()?;
    writer.extend(vector.iter().copied())?;
    writer.finish()
}
