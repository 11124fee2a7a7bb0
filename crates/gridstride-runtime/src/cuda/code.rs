//! A kernel's CUDA C, and the functions that it has been loaded as.

use std::ffi::CString;
use std::sync::Mutex;

use cudarc::driver::sys;
use gridstride_lang::ir::Kernel;

use super::cache::Entry;
use super::driver::query;
use super::nvrtc::{Nvrtc, Target};
use super::stream::lock;
use super::{Gpu, emit, faults};
use crate::{Error, Result};

pub struct Code {
    name: &'static str,
    symbol: CString,
    source: String,
    fault_tag: Option<u64>,
    /// The function on each GPU that has run it. Modules are never unloaded.
    loaded: Mutex<Vec<(usize, sys::CUfunction)>>,
    /// The architectures that it is known to compile for.
    checked: Mutex<Vec<u32>>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Code {}
// SAFETY: as above.
unsafe impl Sync for Code {}

impl Code {
    pub fn new(kernel: &Kernel, max_threads: usize) -> Self {
        let emit::Source { symbol, text, checks } = emit::source(kernel, max_threads);
        Self {
            name: kernel.name,
            symbol: CString::new(symbol).expect("an identifier has no NUL"),
            source: text,
            fault_tag: (!checks.is_empty()).then(|| faults::register(kernel.name, checks)),
            loaded: Mutex::default(),
            checked: Mutex::default(),
        }
    }

    /// If the kernel can fault, it takes a fault cell and this as its last arguments.
    pub(super) fn fault_tag(&self) -> Option<u64> {
        self.fault_tag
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

    /// The function on `gpu`, whose context must be current.
    pub(super) fn function(&self, gpu: &Gpu) -> Result<sys::CUfunction> {
        let mut loaded = lock(&self.loaded);
        if let Some((_, function)) = loaded.iter().find(|(ordinal, _)| *ordinal == gpu.ordinal) {
            return Ok(*function);
        }
        // SAFETY: the cubin is whole, as NVRTC made it or as its checksum shows.
        let function = self.with_cubin(gpu.target, |cubin| unsafe {
            let module = query!(cuModuleLoadData(cubin.as_ptr().cast()))?;
            query!(cuModuleGetFunction(module, self.symbol.as_ptr()))
        })?;
        loaded.push((gpu.ordinal, function));
        Ok(function)
    }

    /// Hands `load` the cached cubin. If there is none, or `load` refuses it, compiles a new one.
    fn with_cubin<T>(&self, target: Target, load: impl Fn(&[u8]) -> Result<T>) -> Result<T> {
        let entry =
            Entry::new(self.symbol.to_str().expect("an ASCII identifier"), &self.source, target);
        if let Some(Ok(loaded)) = entry.read().map(|cubin| load(&cubin)) {
            return Ok(loaded);
        }
        let cubin = Nvrtc::get(target)?
            .compile(&self.source, target)
            .map_err(|message| Error::Compile { kernel: self.name, message })?;
        entry.write(&cubin);
        load(&cubin)
    }
}
