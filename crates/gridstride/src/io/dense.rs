//! Vectors, or several side by side: right-hand sides and solutions.

use std::path::{Path, PathBuf};

use super::draft::Draft;
use super::market::lines::{Lines, quoted, words};
use super::market::{self, Format, MarketOptions, Symmetry, numbers, write_market};
use super::matrix::{is_archive, read_archive};
use super::{FileError, has_extension, load_npy, read_matrix, save_npy};
use crate::array::Shape;
use crate::sparse::{CsrArray, CsrMatrix};
use crate::{Array, DType, Device};

/// Reads a vector, or a matrix of several as its columns, as `F64` or `C128` on the CPU.
///
/// The file is `.npy`, or one that [`read_matrix`] takes, or text with a row of numbers on each
/// line, perhaps under a heading. Of an archive it takes the right-hand side, `NAME/NAME_b.mtx`.
/// One row or one column comes back with one axis.
pub fn read_dense(path: impl AsRef<Path>) -> Result<Array, FileError> {
    let (path, cpu) = (path.as_ref(), Device::cpu());
    let failed = |error| FileError::new(path, error);
    let expanded = |matrix: CsrMatrix| matrix.into_device(&cpu)?.to_dense();
    let array = if has_extension(path, "npy") {
        load_npy(&cpu, path)?
    } else if is_archive(path) {
        expanded(read_archive(path, "_b", &mut market::read)?.matrix).map_err(failed)?
    } else if has_extension(path, "npz") {
        expanded(read_matrix(path)?).map_err(failed)?
    } else {
        let mut lines = Lines::open(path)?;
        match lines.has_banner()? {
            true => expanded(market::read(&mut lines)?.matrix).map_err(failed)?,
            false => read_table(&mut lines)?,
        }
    };
    let shape = match Vec::from_iter(array.shape().iter().copied().filter(|extent| *extent != 1))[..]
    {
        [] | [_] => vec![array.size()],
        [rows, cols] => vec![rows, cols],
        _ => {
            return Err(FileError::new(
                path,
                format!("expected one or two axes, but the shape is {}", Shape(array.shape())),
            ));
        }
    };
    let dtype = if array.dtype().is_complex() { DType::C128 } else { DType::F64 };
    array.astype(dtype).and_then(|it| it.reshaped(&shape)).map_err(failed)
}

/// Whether it heads a column, rather than stands for a number or for a missing one.
fn is_name(word: &[u8]) -> bool {
    let text = String::from_utf8_lossy(word).to_lowercase();
    text.starts_with(|it: char| it.is_alphabetic() || it == char::REPLACEMENT_CHARACTER)
        && !["na", "n/a", "null", "none"].contains(&&*text)
        && numbers::value(word).is_err()
}

fn read_table(lines: &mut Lines<'_>) -> Result<Array, FileError> {
    let (mut values, mut width, mut is_first) = (Vec::new(), None, true);
    while lines.advance_to_data()? {
        if lines.text().starts_with(b"#") {
            continue;
        }
        let row = words(lines.text()).map(|word| {
            word.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(word)
        });
        let (row, may_be_heading) = (Vec::from_iter(row), std::mem::take(&mut is_first));
        if may_be_heading && row.first().is_some_and(|word| is_name(word)) {
            continue;
        }
        for word in &row {
            values.push(numbers::value(word).map_err(|problem| lines.error(problem))?);
        }
        if *width.get_or_insert(row.len()) != row.len() {
            return Err(lines.error(format!(
                "{} has another count of numbers than the lines before",
                quoted(lines.text())
            )));
        }
    }
    let width = width.ok_or_else(|| lines.error("the file holds no numbers"))?;
    Array::from_slice(&Device::cpu(), &[values.len() / width, width], &values)
        .map_err(|error| lines.error(error))
}

/// A `.mtx` or `.npy` file that a vector or a matrix is going to be written to.
///
/// Making it first shows a bad path before the work is done. A file of that name is replaced only
/// when the new one is whole.
#[derive(Debug)]
pub struct DenseFile(PathBuf);

impl DenseFile {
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

    /// Writes `array`. Reading it gives the same numbers.
    pub fn write(&self, array: &Array) -> Result<(), FileError> {
        if has_extension(&self.0, "npy") {
            return save_npy(&self.0, array);
        }
        let columns = array
            .to_device(&Device::cpu())
            .and_then(|it| if it.ndim() == 1 { it.expand_dims(&[1]) } else { Ok(it) });
        let matrix = columns
            .and_then(|it| Ok(CsrArray::from_dense(&it)?.to_host()?))
            .map_err(|error| FileError::new(&self.0, error))?;
        write_market(
            &self.0,
            &matrix,
            &MarketOptions {
                format: Format::Array,
                symmetry: Some(Symmetry::General),
                ..MarketOptions::default()
            },
        )
    }
}
