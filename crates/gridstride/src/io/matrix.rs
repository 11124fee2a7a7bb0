//! Finds the sparse matrix in a file of any kind.

use std::io;
use std::path::{Path, PathBuf};

use super::elements::invalid;
use super::market::lines::{Lines, open_inflated};
use super::market::{self, Format, MatrixFile};
use super::{FileError, has_extension, scipy};
use crate::sparse::CsrMatrix;

/// Reads a sparse matrix. Duplicates are added up.
///
/// By its name, the file is SciPy's `.npz`, an archive of the SuiteSparse collection (`.tar.gz`,
/// `.tgz` or `.tar`), or else Matrix Market in any form, which may be gzipped.
pub fn read_matrix(path: impl AsRef<Path>) -> Result<CsrMatrix, FileError> {
    read_matrix_file(path).map(|it| it.matrix)
}

/// As [`read_matrix`], and tells how the file stored the matrix.
pub fn read_matrix_file(path: impl AsRef<Path>) -> Result<MatrixFile, FileError> {
    let path = path.as_ref();
    if has_extension(path, "npz") {
        return Ok(MatrixFile { matrix: scipy::read(path)?, format: Format::Coordinate });
    }
    with_lines(path, &mut market::read)
}

/// Reads a Matrix Market file, from the start of its lines.
type Reader<'a, T> = &'a mut dyn FnMut(&mut Lines<'_>) -> Result<T, FileError>;

/// Lets `read` have the Matrix Market file that `path` is, or that is the matrix of an archive.
pub(super) fn with_lines<T>(path: &Path, read: Reader<'_, T>) -> Result<T, FileError> {
    // The collection puts the matrix in NAME/NAME.mtx, beside right-hand sides and coordinates.
    if is_archive(path) { read_archive(path, "", read) } else { read(&mut Lines::open(path)?) }
}

/// The file `NAME/NAME{suffix}.mtx` of an archive. Without a suffix, any sole `.mtx` file will do.
pub(super) fn read_archive<T>(
    path: &Path,
    suffix: &str,
    read: Reader<'_, T>,
) -> Result<T, FileError> {
    let is_wanted = |name: &Path| {
        let stem = name.file_stem().and_then(|it| it.to_str()?.strip_suffix(suffix));
        stem.is_some_and(|stem| name.parent().is_some_and(|it| it.ends_with(stem)))
    };
    let names = match read_member(path, is_wanted, read)? {
        Ok(file) => return Ok(file),
        Err(names) => names,
    };
    let sole = if names.len() == 1 && suffix.is_empty() {
        read_member(path, |_| true, read)?.ok()
    } else {
        None
    };
    sole.ok_or_else(|| {
        let shown = &names[..names.len().min(5)];
        FileError::new(
            path,
            format!("the archive has no NAME/NAME{suffix}.mtx: its .mtx files are {shown:?}"),
        )
    })
}

pub(super) fn is_archive(path: &Path) -> bool {
    let unpacked = if has_extension(path, "gz") { &path.with_extension("") } else { path };
    has_extension(unpacked, "tar") || has_extension(path, "tgz")
}

/// The first `.mtx` file of an archive that `is_wanted`, or else the names of all.
fn read_member<T>(
    path: &Path,
    is_wanted: impl Fn(&Path) -> bool,
    read: Reader<'_, T>,
) -> Result<Result<T, Vec<PathBuf>>, FileError> {
    let damaged = |error: io::Error| {
        FileError::new(
            path,
            invalid(format!("not a whole tar archive: {}", error.to_string().escape_debug())),
        )
    };
    let (mut archive, mut names) = (tar::Archive::new(open_inflated(path)?.0), Vec::new());
    for member in archive.entries().map_err(damaged)? {
        let member = member.map_err(damaged)?;
        let (name, len) = (member.path().map_err(damaged)?.into_owned(), member.size());
        // macOS adds a hidden twin to each file.
        if !has_extension(&name, "mtx")
            || name.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
        {
            continue;
        }
        if is_wanted(&name) {
            let inside = path.join(name.file_name().unwrap_or_default());
            return read(&mut Lines::new(&inside, member, len)).map(Ok);
        }
        names.push(name);
    }
    Ok(Err(names))
}
