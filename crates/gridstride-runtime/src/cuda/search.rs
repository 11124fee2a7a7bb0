//! Where NVIDIA's libraries may be.

use std::env;
use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The folders from which the Python that has loaded us imports its packages.
pub static PACKAGE_FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// The files below `directory` that match `pattern`.
pub fn matches(directory: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let directory = glob::Pattern::escape(&directory.to_string_lossy());
    glob::glob(&format!("{directory}/{pattern}")).into_iter().flatten().flatten()
}

fn is_loaded(name: &str) -> bool {
    #[cfg(unix)]
    // SAFETY: with this flag nothing is loaded, so no code runs.
    return unsafe {
        libloading::os::unix::Library::open(Some(name), libc::RTLD_NOLOAD | libc::RTLD_LAZY).is_ok()
    };
    #[cfg(not(unix))]
    false
}

/// The file of the loaded library that has this function.
pub fn file_of(function: *const c_void) -> Option<PathBuf> {
    #[cfg(unix)]
    // SAFETY: `dladdr` only compares the address. If it knows that, it gives a C string.
    return unsafe {
        use std::ffi::{CStr, OsStr};
        use std::os::unix::ffi::OsStrExt;
        let mut info = std::mem::zeroed();
        let is_known = libc::dladdr(function, &mut info) != 0;
        is_known.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    };
    #[cfg(not(unix))]
    None
}

/// Where the file `name` may be, best first.
///
/// A process has one library of each name, and whoever comes later gets that. So those of our Python's
/// packages, which its PyTorch or JAX was built for, come before the system's.
pub fn candidates(name: String) -> impl Iterator<Item = PathBuf> {
    let in_package = format!("nvidia/*/lib/{name}");
    let patterns = [
        format!("lib64/{name}"),
        format!("lib/{name}"),
        format!("lib/python3*/*-packages/{in_package}"),
    ];
    let named = ["VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"]
        .into_iter()
        .filter_map(env::var_os);
    let programs = env::var_os("PATH").unwrap_or_default();
    let installed = env::split_paths(&programs).filter_map(|bin| Some(bin.parent()?.to_owned()));
    let usual = [dirs::home_dir().map(|home| home.join(".local")), Some("/usr/local/cuda".into())];
    let prefixes = named.map(PathBuf::from).chain(installed).chain(usual.into_iter().flatten());

    let packages = PACKAGE_FOLDERS.get().into_iter().flatten();
    let packages = packages.map(|folder| (folder.clone(), in_package.clone()));
    let toolkits = prefixes.flat_map(|prefix| patterns.clone().map(|it| (prefix.clone(), it)));
    // The loader looks for a bare name among what it has, and then on the library path.
    let bare = PathBuf::from(&name);
    let loaded = is_loaded(&name).then(|| bare.clone());
    loaded
        .into_iter()
        .chain(files(packages.collect()))
        .chain([bare])
        .chain(files(toolkits.collect()))
}

/// What matches each pattern below its folder.
fn files(mut places: Vec<(PathBuf, String)>) -> impl Iterator<Item = PathBuf> {
    // A relative folder would load code from wherever the program happens to run.
    places.retain(|(folder, _)| folder.is_absolute());
    places.into_iter().flat_map(|(folder, pattern)| matches(&folder, &pattern))
}

#[cfg(all(test, target_os = "linux", target_env = "gnu"))]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn what_is_loaded_comes_first_and_then_the_packages() {
        let site = tempfile::tempdir().unwrap();
        let folder = site.path().join("nvidia/cu13/lib");
        fs::create_dir_all(&folder).unwrap();
        PACKAGE_FOLDERS.set(vec!["relative".into(), site.path().into()]).unwrap();
        let first_two = |name: &str| {
            fs::write(folder.join(name), "").unwrap();
            Vec::from_iter(candidates(name.into()).take(2))
        };
        let (loaded, other) = ("libc.so.6", "libcunothing.so.13");
        assert_eq!(first_two(loaded), [loaded.into(), folder.join(loaded)]);
        assert_eq!(first_two(other), [folder.join(other), other.into()]);
    }
}
