//! A CUDA stream: copies, waiting, and its order with other streams.

use std::any::Any;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use cudarc::driver::sys;
use once_cell::sync::OnceCell;

use super::driver::{call, query};
use super::faults::FaultCell;
use super::mailbox::Mailbox;
use super::memory::Spare;
use super::timing::Timing;
use super::transfer::Staging;
use super::{Gpu, log};
use crate::{Result, lock, profile};

/// `CU_STREAM_LEGACY`.
const LEGACY: usize = 1;

pub struct Stream {
    gpu: &'static Gpu,
    pub(super) handle: sys::CUstream,
    /// Whether we made the handle, and so destroy it.
    is_ours: bool,
    /// How many streams were made before it.
    pub(super) number: usize,
    /// Where this stream's kernels record a fault.
    pub(super) fault_cell: Arc<FaultCell>,
    /// The cells that the next wait must look at: its own after a kernel that can fault, and those
    /// of the streams whose results it uses.
    suspects: Mutex<Vec<Arc<FaultCell>>>,
    pub(super) mailboxes: Mutex<Vec<Mailbox>>,
    /// A recent copy of the fault cell.
    pub(super) glimpse: Mutex<Option<Mailbox>>,
    staging: Mutex<Option<Staging>>,
    /// The address of the log, once a kernel has needed one.
    log: OnceCell<u64>,
    has_printed: AtomicBool,
    queueing: Mutex<()>,
    pub(super) timings: Mutex<Vec<Timing>>,
    pub(super) spare: Mutex<Spare>,
    /// What NVIDIA's libraries keep for this stream.
    pub(super) handles: Mutex<Vec<Box<dyn Any + Send>>>,
}

// SAFETY: the driver's handles may be used from any thread, and the staging memory is locked.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}

impl Stream {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let _entered = gpu.enter()?;
        // SAFETY: the context is current.
        let handle =
            unsafe { query!(cuStreamCreate(sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))? };
        Self::over(gpu, handle, true)
    }

    /// CUDA's legacy default stream, on which other libraries work unless they are told otherwise.
    pub fn legacy(gpu: &'static Gpu) -> Result<Self> {
        // SAFETY: every GPU has it.
        unsafe { Self::foreign(gpu, LEGACY) }
    }

    /// # Safety
    ///
    /// `handle` is a stream of this GPU, which outlasts every use of the result.
    pub unsafe fn foreign(gpu: &'static Gpu, handle: usize) -> Result<Self> {
        let _entered = gpu.enter()?;
        Self::over(gpu, handle as sys::CUstream, false)
    }

    fn over(gpu: &'static Gpu, handle: sys::CUstream, is_ours: bool) -> Result<Self> {
        let fault_cell = Arc::new(FaultCell::new(gpu)?);
        static STREAMS: AtomicUsize = AtomicUsize::new(0);
        let number = STREAMS.fetch_add(1, Ordering::Relaxed);
        let (suspects, mailboxes, staging, log, has_printed, queueing, timings, spare, handles) =
            Default::default();
        let stream = Self {
            gpu,
            handle,
            is_ours,
            number,
            fault_cell,
            suspects,
            mailboxes,
            glimpse: Mutex::default(),
            staging,
            log,
            has_printed,
            queueing,
            timings,
            spare,
            handles,
        };
        // SAFETY: the cell is one word, and lives as long as the stream.
        unsafe { stream.zero(stream.fault_cell.address, size_of::<u64>())? };
        Ok(stream)
    }

    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    /// # Safety
    ///
    /// This stream may write `bytes` bytes at `address`.
    pub(super) unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()> {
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
        self.with_staging(|staging| {
            // SAFETY: the caller's promise.
            let copy = || unsafe { staging.upload(self.handle, from, to, bytes) };
            self.timed("copy", "upload", || profile::size(bytes), copy)
        })
    }

    /// Waits as [`wait`](Self::wait) does, and copies from the device.
    ///
    /// # Safety
    ///
    /// This stream may read `from` and `to` can be written, for `bytes` bytes.
    pub unsafe fn download(&self, from: u64, to: *mut u8, bytes: usize) -> Result<()> {
        self.with_staging(|staging| {
            self.print_log(staging)?;
            // SAFETY: the caller's promise.
            let mut copy = || unsafe { self.download_with_faults(staging, from, to, bytes) };
            let outcome = match bytes {
                0 => copy(),
                _ => self.timed("copy", "download", || profile::size(bytes), copy),
            };
            outcome.and(self.report_timings())
        })
    }

    unsafe fn download_with_faults(
        &self,
        staging: &mut Staging,
        from: u64,
        to: *mut u8,
        mut bytes: usize,
    ) -> Result<()> {
        let mut suspects = std::mem::take(&mut *lock(&self.suspects));
        // One cell rides along with the data, which saves a wait in the usual case.
        loop {
            let cell = suspects.pop();
            let word = cell.as_ref().map(|cell| cell.address);
            // SAFETY: the caller's promise, and the cell is kept alive.
            let record = unsafe { staging.download(self.handle, from, to, bytes, word)? };
            if let Some(cell) = cell.filter(|_| record != 0) {
                self.suspect(&suspects);
                return Err(cell.take(self, record));
            }
            if suspects.is_empty() {
                return self.fault_cell.claim().and_then(|()| self.empty_mailboxes());
            }
            bytes = 0;
        }
    }

    /// Keeps other threads from queueing what must not come between two commands.
    pub(super) fn hold(&self) -> MutexGuard<'_, ()> {
        lock(&self.queueing)
    }

    /// Says what the next wait must look for.
    pub(super) fn expect(&self, fault: bool, lines: bool) {
        if fault {
            self.suspect(std::slice::from_ref(&self.fault_cell));
        }
        if lines {
            self.has_printed.store(true, Ordering::Relaxed);
        }
    }

    /// The address of the log. The context is current.
    pub(super) fn log(&self) -> Result<u64> {
        // SAFETY: the memory has room for the header, which the driver copies before it returns.
        let create = || unsafe {
            let address = query!(cuMemAlloc_v2((log::HEADER + log::CAPACITY) * size_of::<u64>()))?;
            let header: [u64; log::HEADER] = [log::CAPACITY as u64, 0];
            call!(cuMemcpyHtoDAsync_v2(
                address,
                header.as_ptr().cast(),
                size_of_val(&header),
                self.handle
            ))?;
            Ok(address)
        };
        self.log.get_or_try_init(create).copied()
    }

    fn print_log(&self, staging: &mut Staging) -> Result<()> {
        if !self.has_printed.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let (_queueing, word) = (self.hold(), size_of::<u64>());
        let (count, lines) = (self.log()? + word as u64, self.log()? + (log::HEADER * word) as u64);
        // SAFETY: these words lie in the log, and `words` has room for them.
        unsafe {
            let wanted =
                staging.download(self.handle, 0, ptr::null_mut(), 0, Some(count))? as usize;
            let mut words = vec![0_u64; wanted.min(log::CAPACITY)];
            staging.download(
                self.handle,
                lines,
                words.as_mut_ptr().cast(),
                words.len() * word,
                None,
            )?;
            log::print(&words, wanted);
            self.zero(count, word)
        }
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
        // SAFETY: both streams are alive.
        unsafe { order(other.handle, self.handle)? };
        self.suspect(&theirs);
        Ok(())
    }

    pub fn address(&self) -> usize {
        self.handle as usize
    }

    /// Holds back the later work of another library's stream until this one's earlier work is done.
    ///
    /// # Safety
    ///
    /// `other` is a stream of this GPU.
    pub unsafe fn precede(&self, other: usize) -> Result<()> {
        let _entered = self.gpu.enter()?;
        // SAFETY: the caller's promise.
        unsafe { order(self.handle, other as sys::CUstream) }
    }

    /// Waits for the work queued so far, and leaves its faults to the next [`wait`](Self::wait).
    pub fn drain(&self) -> Result<()> {
        let _entered = self.gpu.enter()?;
        // SAFETY: the context is current.
        unsafe { call!(cuStreamSynchronize(self.handle)) }
    }
}

/// # Safety
///
/// Both are streams of the current context.
unsafe fn order(earlier: sys::CUstream, later: sys::CUstream) -> Result<()> {
    // SAFETY: the caller's promise. The driver keeps the event until it has been waited for.
    unsafe {
        let event = query!(cuEventCreate(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
        let queued =
            call!(cuEventRecord(event, earlier)).and(call!(cuStreamWaitEvent(later, event, 0)));
        call!(cuEventDestroy_v2(event)).and(queued)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let Ok(_entered) = self.gpu.enter() else {
            // A forked child must not touch the parent's events and handles.
            std::mem::forget(std::mem::take(&mut self.handles));
            return std::mem::forget(std::mem::take(&mut self.timings));
        };
        if *self.has_printed.get_mut() {
            _ = self.with_staging(|staging| self.print_log(staging));
        }
        _ = self.report_timings();
        _ = self.drain();
        lock(&self.handles).clear();
        self.release_spare();
        // SAFETY: these are ours, and the work that used them has ended.
        unsafe {
            if self.is_ours {
                _ = call!(cuStreamDestroy_v2(self.handle));
            }
            if let Some(log) = self.log.get() {
                _ = call!(cuMemFree_v2(*log));
            }
        }
    }
}
