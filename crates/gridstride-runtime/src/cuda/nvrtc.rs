//! Finds NVRTC, and compiles CUDA C with it.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::sync::OnceLock;
use std::{env, ptr};

use libloading::Library;

use super::search::{candidates, file_of, matches};
use crate::{Error, Result};

pub const OLDEST_MAJOR: u32 = 12;
pub const NEWEST_MAJOR: u32 = 13;
/// NVRTC 13 dropped the architectures before this one.
const OLDEST_ARCHITECTURE_OF_13: u32 = 75;

/// What a cubin is made for.
#[derive(Clone, Copy)]
pub struct Target {
    /// 90 for `sm_90`.
    pub architecture: u32,
    /// The newest NVRTC that knows the architecture and whose cubins the driver loads.
    pub newest_major: u32,
    pub fast_math: bool,
}

impl Target {
    pub fn new(architecture: u32, driver_major: u32) -> Self {
        let newest =
            if architecture < OLDEST_ARCHITECTURE_OF_13 { OLDEST_MAJOR } else { NEWEST_MAJOR };
        Self { architecture, newest_major: newest.min(driver_major), fast_math: false }
    }

    pub fn options(self) -> [String; 3] {
        // Unless the kernel asks, only `mul_add` may fuse, or the devices would disagree.
        [
            format!("--gpu-architecture=sm_{}", self.architecture),
            if self.fast_math { "--use_fast_math" } else { "--fmad=false" }.into(),
            "--std=c++17".into(),
        ]
    }
}

pub struct Nvrtc {
    library: Library,
    /// NVRTC opens this by name, and finds it in a pip package only if it is loaded already.
    _builtins: Option<Library>,
}

type Program = *mut c_void;
type Strings = *const *const c_char;
type Create = unsafe extern "C" fn(
    *mut Program,
    *const c_char,
    *const c_char,
    c_int,
    Strings,
    Strings,
) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, Strings) -> c_int;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> c_int;
type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;

impl Nvrtc {
    /// The newest NVRTC for `target`.
    pub fn get(target: Target) -> Result<&'static Self> {
        static FOUND: [OnceLock<Result<Nvrtc>>; 2] = [const { OnceLock::new() }; 2];
        let found = &FOUND[(target.newest_major - OLDEST_MAJOR) as usize];
        found.get_or_init(|| Self::find(target.newest_major)).as_ref().map_err(Error::clone)
    }

    fn find(newest_major: u32) -> Result<Self> {
        if let Some(path) = env::var_os("GRIDSTRIDE_NVRTC").filter(|path| !path.is_empty()) {
            return Self::open(Path::new(&path)).ok_or_else(|| {
                Error::Unavailable(format!(
                    "cannot load NVRTC from {path:?}: \
                     set GRIDSTRIDE_NVRTC to the path of libnvrtc.so.{newest_major}"
                ))
            });
        }
        let mut paths = (OLDEST_MAJOR..=newest_major)
            .rev()
            .flat_map(|major| candidates(format!("libnvrtc.so.{major}")));
        paths.find_map(|path| Self::open(&path)).ok_or_else(|| {
            let suffix = if newest_major == OLDEST_MAJOR { "-cu12" } else { "" };
            Error::Unavailable(format!(
                "cannot find NVRTC (libnvrtc.so.{newest_major}), which compiles kernels for the GPU: \
                 run `pip install nvidia-cuda-nvrtc{suffix}`, \
                 or set GRIDSTRIDE_NVRTC to the library's path"
            ))
        })
    }

    fn open(path: &Path) -> Option<Self> {
        // SAFETY: these are NVIDIA's libraries, from where the user installed or named them.
        unsafe {
            let library = Library::new(path).ok()?;
            // A bare name does not say where the loader found it.
            let file = file_of(*library.get::<Create>(b"nvrtcCreateProgram").ok()? as _);
            let builtins =
                file.and_then(|it| matches(it.parent()?, "libnvrtc-builtins.so*").next());
            Some(Self { library, _builtins: builtins.and_then(|path| Library::new(&path).ok()) })
        }
    }

    /// The cubin of `source`, or the compiler's complaint.
    pub fn compile(&self, source: &str, target: Target) -> Result<Vec<u8>, String> {
        let c_string = |text: &str| CString::new(text).expect("the emitter writes no NUL");
        let (source, options) =
            (c_string(source), target.options().map(|option| c_string(&option)));
        let options = options.each_ref().map(|option| option.as_ptr());
        // SAFETY: each function has the type that nvrtc.h gives it, and each output is as long as
        // NVRTC said it would be.
        unsafe {
            let (create, destroy) = (
                self.function::<Create>("nvrtcCreateProgram")?,
                self.function::<Destroy>("nvrtcDestroyProgram")?,
            );
            let mut program = ptr::null_mut();
            succeed(create(
                &mut program,
                source.as_ptr(),
                c"kernel.cu".as_ptr(),
                0,
                ptr::null(),
                ptr::null(),
            ))?;
            let output = |what: &str| {
                let mut size = 0;
                succeed(self.function::<GetSize>(&format!("nvrtcGet{what}Size"))?(
                    program, &mut size,
                ))?;
                let mut bytes = vec![0; size];
                succeed(self.function::<GetBytes>(&format!("nvrtcGet{what}"))?(
                    program,
                    bytes.as_mut_ptr(),
                ))?;
                Ok(bytes)
            };
            let cubin = self.function::<Compile>("nvrtcCompileProgram").and_then(|compile| {
                if compile(program, options.len() as c_int, options.as_ptr()) == 0 {
                    return output("CUBIN");
                }
                let log = output("ProgramLog")?;
                let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
                Err(format!("NVRTC failed for sm_{}:\n{}", target.architecture, log.trim_end()))
            });
            destroy(&mut program);
            cubin
        }
    }

    /// # Safety
    ///
    /// The function `name` has type `F`.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller's promise. The library is never unloaded.
        let symbol = unsafe { self.library.get::<F>(name) };
        symbol.map(|function| *function).map_err(|_| format!("this NVRTC has no {name}"))
    }
}

fn succeed(status: c_int) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("NVRTC failed with status {status}")) }
}
