//! A kernel's CUDA C, and the functions that it has been loaded as.

use std::ffi::CString;
use std::sync::Mutex;

use cudarc::driver::sys::{self, CUfunction_attribute as Attribute};
use gridstride_lang::ir::Kernel;

use super::cache::Entry;
use super::driver::{call, query};
use super::emit::{self, Bounds};
use super::nvrtc::{Nvrtc, Target};
use super::{Gpu, faults, log};
use crate::{Error, Result, lock, profile};

pub struct Code {
    pub name: &'static str,
    symbol: CString,
    source: String,
    fast_math: bool,
    /// What it adds to the numbers of its checks, if it can fault.
    pub(super) fault_tag: Option<u64>,
    /// What it adds to the numbers of its lines, if it prints.
    pub(super) line_tag: Option<u64>,
    pub(super) has_grid_barrier: bool,
    /// The function on each GPU that has run it. Modules are never unloaded.
    loaded: Mutex<Vec<Loaded>>,
    /// The architectures that it is known to compile for.
    checked: Mutex<Vec<u32>>,
}

#[derive(Clone, Copy)]
struct Loaded {
    gpu: usize,
    function: sys::CUfunction,
    /// What its own arrays leave of a block's shared memory.
    most_scratch: usize,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Code {}
// SAFETY: as above.
unsafe impl Sync for Code {}

impl Code {
    pub fn new(kernel: &Kernel, bounds: Bounds, fast_math: bool) -> Self {
        let emit::Source { symbol, text, can_fault, checks, has_grid_barrier, lines } =
            emit::source(kernel, bounds);
        let checks = checks.into_iter().map(|fault| Error::fault(kernel.name, fault));
        Self {
            fault_tag: can_fault.then(|| faults::register(checks)),
            line_tag: (!lines.is_empty()).then(|| log::register(lines)),
            has_grid_barrier,
            ..Self::plain(kernel.name, &symbol, text, fast_math)
        }
    }

    /// A library's kernel, which can fault if it has checks.
    pub fn foreign(name: &'static str, text: String, fast_math: bool, checks: Vec<Error>) -> Self {
        let fault_tag = (!checks.is_empty()).then(|| faults::register(checks));
        Self { fault_tag, ..Self::plain(name, name, text, fast_math) }
    }

    fn plain(name: &'static str, symbol: &str, source: String, fast_math: bool) -> Self {
        Self {
            name,
            symbol: CString::new(symbol).expect("an identifier has no NUL"),
            source,
            fast_math,
            fault_tag: None,
            line_tag: None,
            has_grid_barrier: false,
            loaded: Mutex::default(),
            checked: Mutex::default(),
        }
    }

    /// Compiles the kernel for `sm_{architecture}`, which needs no GPU.
    pub fn check_compiles(&self, architecture: u32) -> Result<()> {
        let mut checked = lock(&self.checked);
        if !checked.contains(&architecture) {
            self.with_cubin(Target::new(architecture, u32::MAX), |_| Ok(()))?;
            checked.push(architecture);
        }
        Ok(())
    }

    /// The most bytes of scratch memory that a block can have on `gpu`.
    pub fn most_scratch(&self, gpu: &Gpu) -> Result<usize> {
        let _entered = gpu.enter()?;
        Ok(self.load(gpu)?.most_scratch)
    }

    /// How many blocks of this size fit on `gpu` at once.
    pub fn resident_blocks(
        &self,
        gpu: &Gpu,
        threads: usize,
        scratch_bytes: usize,
    ) -> Result<usize> {
        let _entered = gpu.enter()?;
        let (function, threads) = (self.function(gpu)?, threads as i32);
        // SAFETY: the function is loaded in the current context.
        let each = unsafe {
            query!(cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads, scratch_bytes))?
        };
        Ok(each as usize * gpu.multiprocessors)
    }

    /// The function on `gpu`, whose context must be current.
    pub(super) fn function(&self, gpu: &Gpu) -> Result<sys::CUfunction> {
        Ok(self.load(gpu)?.function)
    }

    fn load(&self, gpu: &Gpu) -> Result<Loaded> {
        let mut all = lock(&self.loaded);
        if let Some(loaded) = all.iter().find(|loaded| loaded.gpu == gpu.ordinal) {
            return Ok(*loaded);
        }
        // SAFETY: the cubin is whole, as NVRTC made it or as its checksum shows.
        let loaded = self.with_cubin(gpu.target, |cubin| unsafe {
            let module = query!(cuModuleLoadData(cubin.as_ptr().cast()))?;
            let function = query!(cuModuleGetFunction(module, self.symbol.as_ptr()))?;
            let own = query!(cuFuncGetAttribute(
                Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                function
            ))?;
            let most_scratch = gpu.shared_memory.saturating_sub(own as usize);
            let limit = Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            call!(cuFuncSetAttribute(function, limit, most_scratch as i32))?;
            Ok(Loaded { gpu: gpu.ordinal, function, most_scratch })
        })?;
        Ok(*all.push_mut(loaded))
    }

    /// Hands `load` the cached cubin. If there is none, or `load` refuses it, compiles a new one.
    fn with_cubin<T>(&self, target: Target, load: impl Fn(&[u8]) -> Result<T>) -> Result<T> {
        let target = Target { fast_math: self.fast_math, ..target };
        let entry =
            Entry::new(self.symbol.to_str().expect("an ASCII identifier"), &self.source, target);
        if let Some(Ok(loaded)) = entry.read().map(|cubin| load(&cubin)) {
            return Ok(loaded);
        }
        let nvrtc = Nvrtc::get(target)?;
        let cubin = profile::on_host("compile", self.name, String::new, || {
            nvrtc.compile(&self.source, target)
        })
        .map_err(|message| Error::Compile { kernel: self.name, message })?;
        entry.write(&cubin);
        load(&cubin)
    }
}
