//! Loads NVIDIA's libraries when they are first needed, and queues their work on a stream.

use std::any::Any;
use std::env;
use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::nvrtc::OLDEST_MAJOR;
use super::search::{PACKAGE_FOLDERS, candidates, matches};
use crate::{Error, Memory, Result, Stream, lock};

/// The variable that names the one folder to take libraries from.
const FOLDER: &str = "GRIDSTRIDE_CUDA_LIBRARIES";

/// Makes the search for libraries look among the packages in these folders. The first call counts.
pub fn search_packages_in(folders: Vec<PathBuf>) {
    _ = PACKAGE_FOLDERS.set(folders);
}

/// One of NVIDIA's libraries.
pub struct Library {
    /// NVIDIA's name for it, which in lower case is that of its file and of its package.
    name: &'static str,
    /// The version in its file's name, in CUDA 12 and in CUDA 13.
    versions: [u32; 2],
    /// The libraries that it needs, which it may not find by itself in a package of pip's.
    needs: &'static [&'static str],
    loaded: OnceLock<Result<Vec<libloading::Library>>>,
}

impl Library {
    /// A library that has not been looked for yet.
    pub const fn new(
        name: &'static str,
        versions: [u32; 2],
        needs: &'static [&'static str],
    ) -> Self {
        Self { name, versions, needs, loaded: OnceLock::new() }
    }

    /// Loads the library for the stream's GPU, or says how to install it.
    pub fn load(&self, stream: &Stream) -> Result<()> {
        let newest = stream.as_cuda().expect("the stream is a GPU's").gpu().target.newest_major;
        let find = || {
            let folder = env::var_os(FOLDER).filter(|it| !it.is_empty());
            self.find(newest, folder.as_deref().map(Path::new))
        };
        self.loaded.get_or_init(find).as_ref().map(drop).map_err(Error::clone)
    }

    /// In the `folder` alone, if there is one.
    fn find(&self, newest_major: u32, folder: Option<&Path>) -> Result<Vec<libloading::Library>> {
        let (name, package) = (self.name, self.name.to_lowercase());
        let file = |major: u32| {
            format!("lib{package}.so.{}", self.versions[(major - OLDEST_MAJOR) as usize])
        };
        let mut files = (OLDEST_MAJOR..=newest_major).rev().map(file);
        let found = match folder {
            Some(folder) => files.find_map(|file| self.open(&folder.join(file))),
            None => files.flat_map(candidates).find_map(|path| self.open(&path)),
        };
        found.ok_or_else(|| {
            let suffix = if newest_major == OLDEST_MAJOR { "-cu12" } else { "" };
            let advice = match folder {
                Some(folder) => format!("put it in {folder:?}, or unset {FOLDER}"),
                None => format!(
                    "run `pip install nvidia-{package}{suffix}`, or install the CUDA toolkit"
                ),
            };
            Error::Unavailable(format!("cannot find {name} ({}): {advice}", file(newest_major)))
        })
    }

    /// What it needs, and then the library itself.
    fn open(&self, path: &Path) -> Option<Vec<libloading::Library>> {
        let folder =
            path.parent().filter(|it| it.components().any(|it| it.as_os_str() == "nvidia"));
        let needed = self.needs.iter().filter_map(|name| {
            let beside = matches(folder?, &format!("lib{name}.so.*"));
            beside.chain(matches(folder?, &format!("../../*/lib/lib{name}.so.*"))).next()
        });
        // SAFETY: these are NVIDIA's libraries, from where the user installed them.
        let open = |path: &Path| unsafe { libloading::Library::new(path) }.ok();
        let mut all = Vec::from_iter(needed.filter_map(|path| open(&path)));
        all.push(open(path)?);
        Some(all)
    }

    /// The function with this name, of the library that has been loaded.
    ///
    /// # Safety
    ///
    /// It has the type `F`.
    pub unsafe fn function<F: Copy>(&self, function: &str) -> Result<F> {
        let library = self.loaded.get().and_then(|it| it.as_ref().ok()?.last());
        // SAFETY: the caller's promise. The library is never unloaded.
        let symbol = unsafe { library.expect("it was loaded").get::<F>(function) };
        symbol.map(|it| *it).map_err(|_| {
            Error::Unavailable(format!("this {} lacks {function}: install a newer one", self.name))
        })
    }
}

/// What a library keeps for one stream. It is made and dropped with the GPU's context current.
pub trait Handle: Any + Send + Sized {
    /// A handle whose work goes to this `CUstream`.
    fn new(stream: *mut c_void) -> Result<Self>;
}

/// Lets `work` queue calls of a library on the stream of a GPU, in order with all other work on the
/// memory that it `uses`. Each says whether it is written.
pub fn call<H: Handle>(
    stream: &Stream,
    name: &'static str,
    uses: &[(&Memory, bool)],
    work: impl FnOnce(&mut H) -> Result<()>,
) -> Result<()> {
    let mut foreign = Vec::new();
    for (memory, writes) in uses {
        memory.0.note_if_foreign(stream, *writes, &mut foreign);
    }
    stream.ordered_with(&foreign, |queue| {
        let _entered = queue.gpu().enter()?;
        let mut handles = lock(&queue.handles);
        let handle = match handles.iter().position(|it| it.is::<H>()) {
            Some(position) => &mut handles[position],
            None => handles.push_mut(Box::new(H::new(queue.handle.cast())?)),
        };
        let handle = handle.downcast_mut().expect("it has that type");
        queue.timed("kernel", name, String::new, || work(handle))
    })
}

/// The architecture of the stream's GPU: 90 for `sm_90`.
pub fn architecture(stream: &Stream) -> u32 {
    stream.as_cuda().expect("the stream is a GPU's").gpu().target.architecture
}

/// What tells the stream's GPU from all others, on any machine.
pub fn identity(stream: &Stream) -> Result<[u8; 16]> {
    stream.as_cuda().expect("the stream is a GPU's").gpu().identity()
}

/// Holds back the later work of `stream` until the earlier work of `other` is done.
pub fn follow(stream: &Stream, other: &Stream) -> Result<()> {
    let [stream, other] = [stream, other].map(|it| it.as_cuda().expect("the stream is a GPU's"));
    stream.follow(other, false)
}

/// Queues a copy within the GPU, between the calls of a library.
///
/// # Safety
///
/// The stream may read the one stretch of memory, and write the other.
pub unsafe fn copy(stream: &Stream, from: u64, to: u64, bytes: usize) -> Result<()> {
    let queue = stream.as_cuda().expect("the stream is a GPU's");
    let _entered = queue.gpu().enter()?;
    // SAFETY: the caller's promise.
    unsafe { super::driver::call!(cuMemcpyDtoDAsync_v2(to, from, bytes, queue.handle)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_library_says_how_to_install_it() {
        let library = Library::new("cuNothing", [11, 12], &["cublasLt"]);
        let message = |major, folder| library.find(major, folder).unwrap_err().to_string();
        assert_eq!(
            message(13, None),
            "cannot find cuNothing (libcunothing.so.12): \
             run `pip install nvidia-cunothing`, or install the CUDA toolkit"
        );
        assert!(message(12, None).contains(".so.11): run `pip install nvidia-cunothing-cu12`"));
        let in_folder = message(13, Some(Path::new("/no/such")));
        assert!(in_folder.ends_with(r#"put it in "/no/such", or unset GRIDSTRIDE_CUDA_LIBRARIES"#));
    }
}
