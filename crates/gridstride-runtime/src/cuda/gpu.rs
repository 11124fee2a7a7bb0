//! A GPU: its properties, its context and its memory pool.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use once_cell::sync::OnceCell;

use super::driver::{call, check_not_forked, driver, query};
use super::nvrtc::{Nvrtc, Target};
use crate::{Error, Result};

/// Older GPUs do not schedule lanes independently, and lack atomics with memory orders.
const OLDEST_ARCHITECTURE: u32 = 70;

/// One GPU. It lives as long as the process.
pub struct Gpu {
    pub ordinal: usize,
    pub multiprocessors: usize,
    pub memory: u64,
    /// The most bytes that a block can share.
    pub shared_memory: usize,
    pub(super) target: Target,
    name: String,
    has_pools: bool,
    handle: sys::CUdevice,
    /// Made on first use, since a context takes time and memory. If another process has all of that, the
    /// next use tries again.
    context: OnceCell<Context>,
}

struct Context {
    /// The primary context, which other CUDA libraries in the process share.
    handle: sys::CUcontext,
    /// Keeps freed memory for the next allocation, in the order of streams.
    pool: Option<sys::CUmemoryPool>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Gpu {
    pub fn count() -> Result<usize> {
        Ok(driver()?.gpus)
    }

    pub fn get(ordinal: usize) -> Result<&'static Self> {
        static GPUS: OnceLock<Vec<Result<Gpu>>> = OnceLock::new();
        let count = Self::count()?;
        let gpus = GPUS.get_or_init(|| (0..count).map(Self::inspect).collect());
        let gpu = gpus.get(ordinal).ok_or_else(|| {
            Error::Unavailable(format!(
                "cannot use cuda:{ordinal}: the last GPU is cuda:{}",
                count - 1
            ))
        })?;
        gpu.as_ref().map_err(Error::clone)
    }

    fn inspect(ordinal: usize) -> Result<Self> {
        let driver_major = driver()?.major;
        // SAFETY: the driver has started, and `name` is as long as the call is told.
        let gpu = unsafe {
            let handle = query!(cuDeviceGet(ordinal as i32))?;
            let get =
                |attribute| query!(cuDeviceGetAttribute(attribute, handle)).map(|it| it as u32);
            let mut name = [0_u8; 256];
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, handle))?;
            let architecture = 10 * get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            Self {
                ordinal,
                multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
                memory: query!(cuDeviceTotalMem_v2(handle))? as u64,
                shared_memory: get(
                    Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                )? as usize,
                target: Target::new(architecture, driver_major),
                name: CStr::from_bytes_until_nul(&name)
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into(),
                has_pools: get(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
                handle,
                context: OnceCell::new(),
            }
        };
        if gpu.target.architecture < OLDEST_ARCHITECTURE {
            return Err(Error::Unavailable(format!(
                "cannot use cuda:{ordinal} ({}): gridstride needs sm_{OLDEST_ARCHITECTURE} or newer",
                gpu.describe()
            )));
        }
        Ok(gpu)
    }

    pub fn describe(&self) -> String {
        format!(
            "{}, sm_{}, {} multiprocessors",
            self.name, self.target.architecture, self.multiprocessors
        )
    }

    /// What tells it from every other GPU, and from the other instances of one that is partitioned.
    pub fn identity(&self) -> Result<[u8; 16]> {
        // SAFETY: this only asks.
        Ok(unsafe { query!(cuDeviceGetUuid_v2(self.handle))? }.bytes.map(|it| it as u8))
    }

    /// Fails if no kernel could be compiled for this GPU.
    pub fn check_compiler(&self) -> Result<()> {
        Nvrtc::get(self.target).map(drop)
    }

    /// Waits for the work of all streams, other libraries' too.
    pub fn drain(&self) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: the context is current.
        unsafe { call!(cuCtxSynchronize()) }
    }

    /// Makes this GPU the calling thread's, until the result is dropped.
    pub(super) fn enter(&self) -> Result<Entered> {
        check_not_forked()?;
        let context = self.context.get_or_try_init(|| self.create_context())?;
        // SAFETY: this only asks.
        let is_pushed = unsafe { query!(cuCtxGetCurrent())? } != context.handle;
        if is_pushed {
            // SAFETY: the context is never released.
            unsafe { call!(cuCtxPushCurrent_v2(context.handle))? };
        }
        Ok(Entered { pool: context.pool, is_pushed, bound_to_thread: PhantomData })
    }

    fn create_context(&self) -> Result<Context> {
        // SAFETY: zeros are valid properties, and the threshold is the `u64` that the call expects.
        unsafe {
            let handle = query!(cuDevicePrimaryCtxRetain(self.handle))?;
            if !self.has_pools {
                return Ok(Context { handle, pool: None });
            }
            let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            properties.location.id = self.handle;
            let pool = query!(cuMemPoolCreate(&properties))?;
            let mut keep_everything = u64::MAX;
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            call!(cuMemPoolSetAttribute(pool, threshold, (&raw mut keep_everything).cast()))?;
            Ok(Context { handle, pool: Some(pool) })
        }
    }
}

/// Proof that a GPU's context is current. The thread's earlier context returns afterwards.
pub struct Entered {
    pub pool: Option<sys::CUmemoryPool>,
    is_pushed: bool,
    bound_to_thread: PhantomData<*const ()>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        if self.is_pushed {
            // SAFETY: `enter` pushed a context on this thread.
            _ = unsafe { query!(cuCtxPopCurrent_v2()) };
        }
    }
}
