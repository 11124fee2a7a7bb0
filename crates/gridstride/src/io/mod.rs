//! Matrices and vectors in files.

mod market;
mod vector;

use std::fmt;
use std::path::{Path, PathBuf};

pub use market::read_matrix;
pub use vector::{VectorFile, read_vector};

/// A file that cannot be read or written. It prints as `path:line: problem`.
#[derive(Debug, thiserror::Error)]
pub struct FileError {
    path: PathBuf,
    line: Option<u64>,
    problem: String,
}

impl FileError {
    fn new(path: &Path, problem: impl ToString) -> Self {
        Self { path: path.to_owned(), line: None, problem: problem.to_string() }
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
