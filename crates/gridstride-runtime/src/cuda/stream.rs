//! A CUDA stream: memory in the order of its work, launches and waiting.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::{self, CUresult};

use super::driver::{call, check, query};
use super::faults::FaultCell;
use super::gpu::Entered;
use super::transfer::Staging;
use super::{Code, Gpu};
use crate::{Result, Shape};

pub struct Stream {
    gpu: &'static Gpu,
    pub(super) handle: sys::CUstream,
    /// Where this stream's kernels record a fault.
    fault_cell: Arc<FaultCell>,
    /// The cells that the next wait must look at: its own after a kernel that can fault, and those
    /// of the streams whose results it uses.
    suspects: Mutex<Vec<Arc<FaultCell>>>,
    staging: Mutex<Option<Staging>>,
}

// SAFETY: the driver's handles may be used from any thread, and the staging memory is locked.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}

/// Nothing behind these locks is left half-changed by a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Stream {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let _entered = gpu.enter()?;
        let fault_cell = Arc::new(FaultCell::new(gpu)?);
        // SAFETY: the context is current.
        let handle =
            unsafe { query!(cuStreamCreate(sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))? };
        let stream =
            Self { gpu, handle, fault_cell, suspects: Mutex::default(), staging: Mutex::default() };
        // SAFETY: the cell is one word, and lives as long as the stream.
        unsafe { stream.zero(stream.fault_cell.address, size_of::<u64>())? };
        Ok(stream)
    }

    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    /// The address of `bytes` bytes for this stream's later work, or `None` if they do not fit.
    pub fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        let entered = self.gpu.enter()?;
        if bytes as u64 > self.gpu.memory {
            return Ok(None);
        }
        let first_try = self.try_allocate(&entered, bytes.max(1))?;
        let (None, Some(pool)) = (first_try, entered.pool) else { return Ok(first_try) };
        // Memory that other streams are about to free, or that is in pieces, may make it fit.
        // SAFETY: the context is current.
        unsafe { call!(cuCtxSynchronize()).and(call!(cuMemPoolTrimTo(pool, 0)))? };
        self.try_allocate(&entered, bytes.max(1))
    }

    fn try_allocate(&self, entered: &Entered, bytes: usize) -> Result<Option<u64>> {
        let mut address = 0;
        // SAFETY: the context is current.
        let status = unsafe {
            match entered.pool {
                Some(pool) => sys::cuMemAllocFromPoolAsync(&mut address, bytes, pool, self.handle),
                None => sys::cuMemAlloc_v2(&mut address, bytes),
            }
        };
        match status {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Ok(None),
            _ => check("cuMemAlloc", status).map(|()| Some(address)),
        }
    }

    /// Frees memory after the work queued so far. In a forked child it does nothing.
    ///
    /// # Safety
    ///
    /// `address` is from [`allocate`](Self::allocate), and no later work uses it.
    pub unsafe fn free(&self, address: u64) {
        let Ok(entered) = self.gpu.enter() else { return };
        // SAFETY: the caller's promise. A failure here shows again at the next wait.
        _ = unsafe {
            match entered.pool {
                Some(_) => call!(cuMemFreeAsync(address, self.handle)),
                None => call!(cuStreamSynchronize(self.handle)).and(call!(cuMemFree_v2(address))),
            }
        };
    }

    /// # Safety
    ///
    /// This stream may write `bytes` bytes at `address`.
    pub unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()> {
        let _entered = self.gpu.enter()?;
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemsetD8Async(address, 0, bytes, self.handle)) }
    }

    /// Queues a copy to the device. The source can be reused at once.
    ///
    /// # Safety
    ///
    /// `from` can be read and this stream may write `to`, for `bytes` bytes.
    pub unsafe fn upload(&self, from: *const u8, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.with_staging(|staging| unsafe { staging.upload(self.handle, from, to, bytes) })
    }

    /// Waits as [`wait`](Self::wait) does, and copies from the device.
    ///
    /// # Safety
    ///
    /// This stream may read `from` and `to` can be written, for `bytes` bytes.
    pub unsafe fn download(&self, from: u64, to: *mut u8, bytes: usize) -> Result<()> {
        self.with_staging(|staging| {
            let mut suspects = std::mem::take(&mut *lock(&self.suspects));
            // One cell rides along with the data, which saves a wait in the usual case.
            let mut transfer = (from, to, bytes);
            loop {
                let cell = suspects.pop();
                let ((from, to, bytes), word) = (transfer, cell.as_ref().map(|cell| cell.address));
                // SAFETY: the caller's promise, and the cell is kept alive.
                let record = unsafe { staging.download(self.handle, from, to, bytes, word)? };
                if let Some(cell) = cell.filter(|_| record != 0) {
                    self.suspect(&suspects);
                    return Err(cell.take(self, record));
                }
                if suspects.is_empty() {
                    return self.fault_cell.claim();
                }
                transfer.2 = 0;
            }
        })
    }

    /// Waits for the work queued so far, and reports its first fault.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: no byte is copied.
        unsafe { self.download(0, ptr::null_mut(), 0) }
    }

    fn with_staging(&self, transfer: impl FnOnce(&mut Staging) -> Result<()>) -> Result<()> {
        let _entered = self.gpu.enter()?;
        match &mut *lock(&self.staging) {
            Some(staging) => transfer(staging),
            empty => transfer(empty.insert(Staging::new(self.gpu)?)),
        }
    }

    pub(super) fn owns(&self, cell: &FaultCell) -> bool {
        ptr::eq(cell, &*self.fault_cell)
    }

    fn suspect(&self, cells: &[Arc<FaultCell>]) {
        let mut suspects = lock(&self.suspects);
        for cell in cells {
            if !suspects.iter().any(|known| Arc::ptr_eq(known, cell)) {
                suspects.push(cell.clone());
            }
        }
    }

    /// Holds back later work until `other`'s earlier work is done. If the later work `uses_results`
    /// of that, a fault in it is this stream's concern too.
    pub fn follow(&self, other: &Self, uses_results: bool) -> Result<()> {
        let _entered = self.gpu.enter()?;
        let theirs = if uses_results { lock(&other.suspects).clone() } else { Vec::new() };
        // SAFETY: the context is current. The driver keeps the event until it has been waited for.
        unsafe {
            let event = query!(cuEventCreate(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
            let queued = call!(cuEventRecord(event, other.handle)).and(call!(cuStreamWaitEvent(
                self.handle,
                event,
                0
            )));
            call!(cuEventDestroy_v2(event)).and(queued)?;
        }
        self.suspect(&theirs);
        Ok(())
    }

    /// Queues a kernel.
    ///
    /// # Safety
    ///
    /// `words` are arguments for `code`'s parameters, and this stream may use their buffers.
    pub unsafe fn launch(
        &self,
        code: &Code,
        shape: Shape,
        cooperative: bool,
        words: &[u64],
    ) -> Result<()> {
        let _entered = self.gpu.enter()?;
        let function = code.function(self.gpu)?;
        let report = code.fault_tag().map(|tag| [self.fault_cell.address, tag]);
        // The driver reads as many bytes as each parameter has, and they come first in a word.
        const { assert!(cfg!(target_endian = "little")) };
        let words = words.iter().chain(report.iter().flatten());
        let mut params: Vec<*mut c_void> =
            words.map(|word| ptr::from_ref(word).cast_mut().cast()).collect();
        let (blocks, threads, params) =
            (shape.blocks as u32, shape.threads as u32, params.as_mut_ptr());
        // SAFETY: the caller's promise.
        unsafe {
            if cooperative {
                call!(cuLaunchCooperativeKernel(
                    function,
                    blocks,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    0,
                    self.handle,
                    params
                ))?;
            } else {
                call!(cuLaunchKernel(
                    function,
                    blocks,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    0,
                    self.handle,
                    params,
                    ptr::null_mut()
                ))?;
            }
        }
        if report.is_some() {
            self.suspect(std::slice::from_ref(&self.fault_cell));
        }
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let Ok(_entered) = self.gpu.enter() else { return };
        // SAFETY: the handle is ours. Its work must end before the cell and the staging are freed.
        _ = unsafe {
            call!(cuStreamSynchronize(self.handle)).and(call!(cuStreamDestroy_v2(self.handle)))
        };
    }
}
