//! Where NVIDIA's libraries may be.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The folders from which the Python that has loaded us imports its packages.
pub static PACKAGE_FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// The files below `directory` that match `pattern`.
pub fn matches(directory: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let directory = glob::Pattern::escape(&directory.to_string_lossy());
    glob::glob(&format!("{directory}/{pattern}")).into_iter().flatten().flatten()
}

/// Where the file `name` may be: on the library path, among a Python's packages, or in a toolkit.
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
    let mut places = Vec::from_iter(packages.map(|folder| (folder.clone(), in_package.clone())));
    places.extend(prefixes.flat_map(|prefix| patterns.clone().map(|it| (prefix.clone(), it))));
    // A relative folder would load code from wherever the program happens to run.
    places.retain(|(folder, _)| folder.is_absolute());
    let found = places.into_iter().flat_map(|(folder, pattern)| matches(&folder, &pattern));
    [PathBuf::from(name)].into_iter().chain(found)
}
