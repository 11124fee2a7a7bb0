//! A GPU's memory, allocated and freed in the order of a stream's work.

use cudarc::driver::sys::{self, CUresult};
use rustc_hash::FxHashMap;

use super::Stream;
use super::driver::{call, check, check_not_forked};
use super::gpu::Entered;
use crate::{Result, lock};

/// A block of up to this many bytes is kept for the stream's next allocation of that size, since the
/// driver's pool takes about as long as a small kernel's launch.
const SMALL: usize = 1 << 20;
/// A stream keeps at most this many bytes, and this many blocks.
const SPARE_LIMITS: (usize, usize) = (32 << 20, 4096);

/// Small blocks that a stream has freed, by their size.
#[derive(Default)]
pub struct Spare {
    blocks: FxHashMap<usize, Vec<u64>>,
    bytes: usize,
    count: usize,
}

impl Spare {
    fn take(&mut self, bytes: usize) -> Option<u64> {
        let address = self.blocks.get_mut(&bytes)?.pop()?;
        (self.bytes, self.count) = (self.bytes - bytes, self.count - 1);
        Some(address)
    }

    /// Returns whether it is full now.
    fn keep(&mut self, address: u64, bytes: usize) -> bool {
        self.blocks.entry(bytes).or_default().push(address);
        (self.bytes, self.count) = (self.bytes + bytes, self.count + 1);
        self.bytes > SPARE_LIMITS.0 || self.count.max(self.blocks.len()) > SPARE_LIMITS.1
    }
}

impl Stream {
    /// The address of `bytes` bytes for this stream's later work, or `None` if they do not fit.
    pub fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        check_not_forked()?;
        if let Some(address) = lock(&self.spare).take(bytes) {
            return Ok(Some(address));
        }
        let entered = self.gpu().enter()?;
        if bytes as u64 > self.gpu().memory {
            return Ok(None);
        }
        let first_try = self.try_allocate(&entered, bytes)?;
        let (None, Some(pool)) = (first_try, entered.pool) else { return Ok(first_try) };
        // Memory that other streams are about to free, or that is in pieces, may make it fit.
        self.release_spare();
        // SAFETY: the context is current.
        unsafe { call!(cuCtxSynchronize()).and(call!(cuMemPoolTrimTo(pool, 0)))? };
        self.try_allocate(&entered, bytes)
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
    /// `address` is from [`allocate`](Self::allocate) for `bytes`, and no later work uses it.
    pub unsafe fn free(&self, address: u64, bytes: usize) {
        if bytes > SMALL {
            // SAFETY: the caller's promise.
            unsafe { self.release(address) }
        } else if check_not_forked().is_ok() && lock(&self.spare).keep(address, bytes) {
            self.release_spare();
        }
    }

    pub(super) fn release_spare(&self) {
        let Spare { blocks, .. } = std::mem::take(&mut *lock(&self.spare));
        // SAFETY: each was freed.
        blocks.into_values().flatten().for_each(|address| unsafe { self.release(address) });
    }

    unsafe fn release(&self, address: u64) {
        let Ok(entered) = self.gpu().enter() else { return };
        // SAFETY: the caller's promise. A failure here shows again at the next wait.
        _ = unsafe {
            match entered.pool {
                Some(_) => call!(cuMemFreeAsync(address, self.handle)),
                None => call!(cuStreamSynchronize(self.handle)).and(call!(cuMemFree_v2(address))),
            }
        };
    }
}
