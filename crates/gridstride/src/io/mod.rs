//! Arrays, sparse matrices and vectors in files.
//!
//! A save replaces the old file only when the new one is whole. A header that promises more than
//! its file holds is refused before anything is allocated.

mod dense;
mod draft;
mod elements;
mod market;
mod matrix;
mod npy;
mod safetensors;
mod scipy;
mod scipy_stream;
mod share;
mod text;

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::{fmt, io};

pub use dense::{DenseFile, read_dense};
#[doc(hidden)]
pub use draft::Draft;
pub(crate) use elements::read_elements;
pub use market::{Field, Format, MarketOptions, MatrixFile, Symmetry, write_market};
pub use matrix::{read_matrix, read_matrix_file};
pub use npy::{load_npy, load_npz, save_npy, save_npz};
pub use safetensors::{Tensors, load_safetensors, save_safetensors};
pub use share::read_matrix_share;
pub use text::read_text;

/// A file that cannot be read or written. It prints as `path:line: problem`.
#[derive(Debug, thiserror::Error)]
pub struct FileError {
    path: PathBuf,
    line: Option<u64>,
    problem: String,
    kind: io::ErrorKind,
}

impl FileError {
    pub(crate) fn new(path: &Path, problem: impl ToString) -> Self {
        Self {
            path: path.to_owned(),
            line: None,
            problem: problem.to_string(),
            kind: io::ErrorKind::InvalidData,
        }
    }

    fn of_kind(self, kind: io::ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// What the system refused, or `InvalidData` if the contents are at fault.
    pub fn kind(&self) -> io::ErrorKind {
        self.kind
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line at fault, counted from 1, if one is.
    pub fn line(&self) -> Option<u64> {
        self.line
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.path.display(), self.problem)
    }
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

/// Lets `read` have the file and its length.
fn reading<T>(path: &Path, read: impl FnOnce(File, u64) -> io::Result<T>) -> Result<T, FileError> {
    let outcome = File::open(path).and_then(|file| match file.metadata()? {
        it if it.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        it => read(file, it.len()),
    });
    outcome.map_err(|error| FileError::new(path, &error).of_kind(error.kind()))
}

fn check_names(arrays: &[(impl AsRef<str>, crate::Array)]) -> io::Result<()> {
    let mut seen = HashSet::new();
    match arrays.iter().map(|(name, _)| name.as_ref()).find(|name| !seen.insert(*name)) {
        Some(name) => Err(elements::invalid(format!("two arrays are named `{name}`"))),
        None => Ok(()),
    }
}

fn check_found(arrays: &[(String, crate::Array)], names: Option<&[String]>) -> io::Result<()> {
    match names.into_iter().flatten().find(|name| arrays.iter().all(|it| it.0 != **name)) {
        Some(name) => Err(elements::invalid(format!("it has no array named `{name}`"))),
        None => Ok(()),
    }
}
