//! Loads and starts the driver. `cudarc` panics on what is missing, so everything is probed first.

use std::path::Path;
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUresult};

use crate::{Error, Result, fork};

/// The oldest driver that has every function we call, as CUDA spells versions.
const OLDEST_DRIVER: i32 = 12_000;

/// Every function that we call.
const FUNCTIONS: &str = "\
    cuCtxGetCurrent cuCtxPopCurrent_v2 cuCtxPushCurrent_v2 cuCtxSynchronize cuDeviceGet cuDeviceGetAttribute \
    cuDeviceGetCount cuDeviceGetName cuDeviceGetUuid_v2 cuDevicePrimaryCtxRetain cuDeviceTotalMem_v2 \
    cuDriverGetVersion cuEventCreate cuEventDestroy_v2 cuEventElapsedTime cuEventRecord \
    cuEventSynchronize cuFuncGetAttribute cuFuncSetAttribute cuGraphDestroy cuGraphExecDestroy \
    cuGraphInstantiateWithFlags cuGraphLaunch cuInit cuLaunchCooperativeKernel cuLaunchKernel \
    cuMemAllocFromPoolAsync cuMemAlloc_v2 cuMemFreeAsync cuMemFreeHost cuMemFree_v2 \
    cuMemHostAlloc cuMemPoolCreate cuMemPoolSetAttribute cuMemPoolTrimTo cuMemcpyDtoHAsync_v2 \
    cuMemcpyDtoDAsync_v2 cuMemcpyHtoDAsync_v2 cuMemsetD8Async cuModuleGetFunction cuModuleLoadData \
    cuOccupancyMaxActiveBlocksPerMultiprocessor cuStreamBeginCapture_v2 cuStreamCreate \
    cuStreamDestroy_v2 cuStreamEndCapture cuStreamSynchronize cuStreamWaitEvent";

/// Calls a function of the driver and turns its status into a `Result`.
macro_rules! call {
    ($function:ident($($arg:expr),* $(,)?)) => {
        $crate::cuda::driver::check(stringify!($function), cudarc::driver::sys::$function($($arg),*))
    };
}

/// As `call!`, for a function that returns a value through its first argument.
macro_rules! query {
    ($function:ident($($arg:expr),* $(,)?)) => {{
        let mut value = std::mem::MaybeUninit::uninit();
        let outcome = $crate::cuda::driver::call!($function(value.as_mut_ptr() $(, $arg)*));
        outcome.map(|()| value.assume_init())
    }};
}

pub(super) use {call, query};

pub fn check(call: &'static str, status: CUresult) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        failure => Err(Error::Driver { call, status: format!("{failure:?}") }),
    }
}

/// The driver, started.
pub struct Driver {
    /// The major version of the newest CUDA that it runs.
    pub major: u32,
    pub gpus: usize,
    generation: usize,
}

enum Failure {
    /// The driver works, and finds no GPU that this process may use.
    NoGpu,
    Other(String),
}

static DRIVER: OnceLock<Result<Driver, Failure>> = OnceLock::new();

pub fn driver() -> Result<&'static Driver> {
    check_not_forked()?;
    DRIVER.get_or_init(start).as_ref().map_err(|failure| {
        let reason = match failure {
            Failure::NoGpu => "the NVIDIA driver finds no GPU (is CUDA_VISIBLE_DEVICES set?)",
            Failure::Other(reason) => reason,
        };
        Error::Unavailable(format!("cannot use cuda: {reason}"))
    })
}

/// Fails in a child of a process that had started the driver.
pub fn check_not_forked() -> Result<()> {
    match DRIVER.get() {
        Some(Ok(driver)) if driver.generation != fork::generation() => Err(Error::Forked),
        _ => Ok(()),
    }
}

/// Whether this process seems to have a GPU, usable or not.
pub fn is_gpu_visible() -> bool {
    match DRIVER.get_or_init(start) {
        Ok(_) => true,
        Err(Failure::NoGpu) => false,
        Err(Failure::Other(_)) => Path::new("/dev/nvidiactl").exists(),
    }
}

fn start() -> Result<Driver, Failure> {
    const STUB: &str = "the libcuda that was found is a stub, not the NVIDIA driver: \
        install the driver, and take CUDA's `stubs` folder off the library path";
    let fail = |reason: &str| Failure::Other(reason.to_owned());

    // SAFETY: these load the system's driver, and call functions that it is seen to export.
    unsafe {
        if !sys::is_culib_present() {
            return Err(fail("the NVIDIA driver (libcuda) is not installed"));
        }
        let exports = |name: &str| sys::culib().get::<extern "C" fn()>(name.as_bytes()).is_ok();
        if !exports("cuInit") || !exports("cuDriverGetVersion") {
            return Err(fail(STUB));
        }
        match sys::cuInit(0) {
            CUresult::CUDA_SUCCESS => {}
            CUresult::CUDA_ERROR_NO_DEVICE => return Err(Failure::NoGpu),
            CUresult::CUDA_ERROR_STUB_LIBRARY => return Err(fail(STUB)),
            status => return Err(fail(&format!("the NVIDIA driver does not start ({status:?})"))),
        }
        let version = query!(cuDriverGetVersion()).map_err(|error| fail(&error.to_string()))?;
        if version < OLDEST_DRIVER {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(fail(&format!(
                "the NVIDIA driver is for CUDA {major}.{minor}: install one for CUDA 12 or newer"
            )));
        }
        if let Some(missing) = FUNCTIONS.split_whitespace().find(|name| !exports(name)) {
            return Err(fail(&format!(
                "the libcuda that was found lacks {missing}: install the NVIDIA driver"
            )));
        }
        match query!(cuDeviceGetCount()).map_err(|error| fail(&error.to_string()))? {
            0 => Err(Failure::NoGpu),
            gpus => Ok(Driver {
                major: version as u32 / 1000,
                gpus: gpus as usize,
                generation: fork::generation(),
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_function_that_is_called_is_probed() {
        let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/src/cuda/*.rs");
        for path in glob::glob(sources).unwrap() {
            let source = std::fs::read_to_string(path.unwrap()).unwrap();
            let callees =
                source.split('(').filter_map(|before| before.rsplit([' ', ':', '!']).next());
            for name in callees.filter(|it| {
                it.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase))
            }) {
                assert!(super::FUNCTIONS.split_whitespace().any(|it| it == name), "{name}");
            }
        }
    }
}
