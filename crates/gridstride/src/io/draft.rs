//! Replaces a file only when the new one is whole.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::FileError;

/// An empty file beside the one that it will replace, which goes when it is dropped.
pub struct Draft<'a> {
    path: &'a Path,
    /// The file itself, if the path is a link to it.
    target: PathBuf,
    file: NamedTempFile,
}

fn cannot_write(path: &Path, error: &io::Error) -> FileError {
    FileError::new(path, format!("cannot write: {error}")).of_kind(error.kind())
}

impl<'a> Draft<'a> {
    /// It has the permissions of the old file, if there is one.
    pub fn new(path: &'a Path) -> Result<Self, FileError> {
        let create = || {
            if path.is_dir() {
                return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a directory"));
            }
            let target =
                std::path::absolute(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()))?;
            let directory = target.parent().unwrap_or(&target);
            let file =
                tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
            if let Ok(old) = fs::metadata(&target) {
                file.as_file().set_permissions(old.permissions())?;
            }
            Ok(Self { path, target, file })
        };
        create().map_err(|error| cannot_write(path, &error))
    }

    /// Lets `write` fill it, and puts it in the old file's place.
    pub fn finish(
        self,
        write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> Result<(), FileError> {
        let Self { path, target, file } = self;
        let finish = || {
            let mut writer = BufWriter::new(file.as_file());
            write(&mut writer)?;
            writer.into_inner()?.sync_all()?;
            file.persist(target)?;
            Ok(())
        };
        finish().map_err(|error| cannot_write(path, &error))
    }
}
