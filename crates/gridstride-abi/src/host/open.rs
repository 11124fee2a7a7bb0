//! Loads a library's file. It is never unloaded, since a GPU or a thread may still run its code.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use gridstride_runtime::{Lazy, PerProcess};

use super::describe::{Description, describe};
use crate::sys::{self, ABI_VERSION, ENTRY};

/// Why a library cannot be loaded. Nothing of it stays.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The file cannot be read.
    #[error("cannot load {}: {source}", path.display())]
    Io {
        /// As it was given.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// It is no shared library, has no entry point, or describes itself wrongly.
    #[error("cannot load {}: {problem}", path.display())]
    Invalid {
        /// As it was given.
        path: PathBuf,
        /// What is wrong.
        problem: String,
    },
    /// It was made for a later gridstride.
    #[error(
        "cannot load {}: it needs ABI version {version}, but this gridstride has version \
         {ABI_VERSION}: upgrade gridstride",
        path.display()
    )]
    NewerAbi {
        /// As it was given.
        path: PathBuf,
        /// The library's.
        version: u32,
    },
}

/// A file's real path, and what changes when it is built again.
type Version = (PathBuf, Option<SystemTime>, u64);

/// The library in this file. One that has been built again since it was loaded is loaded anew.
///
/// # Safety
///
/// The file's code runs, and keeps to the ABI.
pub unsafe fn open(path: &Path) -> Result<&'static Description, LoadError> {
    type Loaded = Vec<(Version, &'static Description)>;
    static LOADED: Lazy<PerProcess<Mutex<Loaded>>> = Lazy::new(PerProcess::default);
    let failed = |source| LoadError::Io { path: path.into(), source };
    let invalid = |problem| LoadError::Invalid { path: path.into(), problem };

    // A bare name would make the loader search other folders.
    let real = fs::canonicalize(path).map_err(failed)?;
    let facts = fs::metadata(&real).map_err(failed)?;
    if !facts.is_file() {
        return Err(invalid("it is not a file".to_owned()));
    }
    let version = (real.clone(), facts.modified().ok(), facts.len());
    let mut loaded = LOADED.get().lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, known)) = loaded.iter().find(|(known, _)| *known == version) {
        return Ok(known);
    }
    if is_cut_short(&real, facts.len()).map_err(failed)? {
        return Err(invalid("the file is cut short".to_owned()));
    }
    // SAFETY: the caller's promise.
    let library = unsafe { link(&unused_spelling(&real)) }.map_err(invalid)?;
    // SAFETY: the ABI gives the entry point this type.
    let entry = unsafe { library.get::<extern "C" fn() -> *const sys::Library>(ENTRY) };
    let entry = entry.map_err(|_| {
        invalid(format!("it is no operator library, since it does not export `{ENTRY}`"))
    })?;
    let raw = entry();
    if raw.is_null() {
        return Err(invalid(format!("its `{ENTRY}` failed")));
    }
    // SAFETY: every version starts with these fields.
    let abi_version = unsafe { (*raw).abi_version };
    if abi_version > ABI_VERSION {
        return Err(LoadError::NewerAbi { path: path.into(), version: abi_version });
    }
    // SAFETY: the caller's promise, and the library is kept if this succeeds.
    let description = Box::leak(Box::new(unsafe { describe(raw) }.map_err(invalid)?));
    std::mem::forget(library);
    loaded.push((version, description));
    Ok(description)
}

/// The loader knows a file by the text of its path, and would hand back an older build.
fn unused_spelling(real: &Path) -> PathBuf {
    static OPENED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    let mut spelling = real.parent().expect("a file is in a folder").as_os_str().to_owned();
    opened.iter().filter(|it| *it == real).for_each(|_| spelling.push("/."));
    opened.push(real.into());
    Path::new(&spelling).join(real.file_name().expect("a file has a name"))
}

/// Whether a 64-bit ELF file ends before its table of sections does. The loader would map what is
/// missing, and the first access would kill the process.
fn is_cut_short(path: &Path, len: u64) -> io::Result<bool> {
    let mut header = Vec::new();
    File::open(path)?.take(64).read_to_end(&mut header)?;
    let field = |start: usize, bytes| {
        header[start..][..bytes].iter().rev().fold(0, |all, byte| all << 8 | u128::from(*byte))
    };
    Ok(header.starts_with(b"\x7fELF\x02\x01")
        && (header.len() < 64 || field(40, 8) + field(58, 2) * field(60, 2) > len.into()))
}

/// Its symbols stay its own, and one that it lacks is an error now, not a crash in a later call.
unsafe fn link(path: &Path) -> Result<libloading::Library, String> {
    #[cfg(unix)]
    // SAFETY: the caller's promise.
    let library = unsafe {
        use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
        Library::open(Some(path), RTLD_NOW | RTLD_LOCAL).map(Into::into)
    };
    #[cfg(not(unix))]
    // SAFETY: the caller's promise.
    let library = unsafe { libloading::Library::new(path) };
    library.map_err(|error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error).to_string();
        let cause = cause.trim_start_matches(&format!("{}: ", path.display()));
        format!("it is no shared library that works here ({cause})")
    })
}
