//! Copies between host and device, through pinned memory.
//!
//! There are two pinned chunks: while the GPU moves one, the host fills or empties the other.

use cudarc::driver::sys;

use super::Gpu;
use super::driver::{call, query};
use crate::Result;

const CHUNK: usize = 2 << 20;
/// The driver puts up to this many bytes into the queue itself, and so waits for nothing.
const INLINE: usize = 64 << 10;

/// The pinned memory of one stream. Its methods need the GPU's context to be current.
pub struct Staging {
    gpu: &'static Gpu,
    /// Two chunks and one more word.
    memory: *mut u8,
    /// For each chunk, the end of the last copy that used it.
    done: Vec<sys::CUevent>,
}

/// The offset and the size of each chunk of a copy.
fn chunks(bytes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..bytes).step_by(CHUNK).map(move |offset| (offset, CHUNK.min(bytes - offset)))
}

impl Staging {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        // SAFETY: the context is current.
        unsafe {
            let memory = query!(cuMemHostAlloc(2 * CHUNK + size_of::<u64>(), 0))?.cast();
            let mut staging = Self { gpu, memory, done: Vec::new() };
            for _ in 0..2 {
                staging.done.push(query!(cuEventCreate(
                    sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32
                ))?);
            }
            Ok(staging)
        }
    }

    /// The chunk that carries the bytes at `offset`, and its event.
    fn chunk(&self, offset: usize) -> (*mut u8, sys::CUevent) {
        let side = offset / CHUNK % 2;
        (self.memory.wrapping_add(side * CHUNK), self.done[side])
    }

    /// # Safety
    ///
    /// `from` can be read and `stream` may write `to`, for `bytes` bytes.
    pub unsafe fn upload(
        &mut self,
        stream: sys::CUstream,
        from: *const u8,
        to: u64,
        bytes: usize,
    ) -> Result<()> {
        if (1..=INLINE).contains(&bytes) {
            let mut pageable = Vec::<u8>::with_capacity(bytes);
            // SAFETY: the caller's promise. The driver reads pageable memory before it returns, which
            // it would not do if `from` were pinned.
            return unsafe {
                pageable.as_mut_ptr().copy_from_nonoverlapping(from, bytes);
                call!(cuMemcpyHtoDAsync_v2(to, pageable.as_ptr().cast(), bytes, stream))
            };
        }
        for (offset, size) in chunks(bytes) {
            let (chunk, done) = self.chunk(offset);
            // SAFETY: the caller's promise; and the chunk is written only after its last copy.
            unsafe {
                call!(cuEventSynchronize(done))?;
                chunk.copy_from_nonoverlapping(from.add(offset), size);
                call!(cuMemcpyHtoDAsync_v2(to + offset as u64, chunk.cast(), size, stream))?;
                call!(cuEventRecord(done, stream))?;
            }
        }
        Ok(())
    }

    /// Waits for `stream`, and copies. Also returns the word at `extra`, or else 0.
    ///
    /// # Safety
    ///
    /// `stream` may read `from` and `to` can be written, for `bytes` bytes. It may read `extra`.
    pub unsafe fn download(
        &mut self,
        stream: sys::CUstream,
        from: u64,
        to: *mut u8,
        bytes: usize,
        extra: Option<u64>,
    ) -> Result<u64> {
        // SAFETY: the caller's promise; and pinned memory is read only after the copy into it.
        unsafe {
            let word = self.memory.add(2 * CHUNK).cast::<u64>();
            if let Some(address) = extra {
                call!(cuMemcpyDtoHAsync_v2(word.cast(), address, size_of::<u64>(), stream))?;
            }
            let empty = |(offset, size)| {
                to.add(offset).copy_from_nonoverlapping(self.chunk(offset).0, size)
            };
            let mut in_flight = None;
            for (offset, size) in chunks(bytes) {
                let (chunk, done) = self.chunk(offset);
                call!(cuMemcpyDtoHAsync_v2(chunk.cast(), from + offset as u64, size, stream))?;
                call!(cuEventRecord(done, stream))?;
                if let Some(previous) = in_flight.replace((offset, size)) {
                    call!(cuEventSynchronize(self.chunk(previous.0).1))?;
                    empty(previous);
                }
            }
            call!(cuStreamSynchronize(stream))?;
            in_flight.into_iter().for_each(empty);
            Ok(extra.map_or(0, |_| word.read()))
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let Ok(_entered) = self.gpu.enter() else { return };
        // SAFETY: these are ours, and the stream that used them has finished.
        unsafe {
            self.done.iter().for_each(|event| _ = call!(cuEventDestroy_v2(*event)));
            _ = call!(cuMemFreeHost(self.memory.cast()));
        }
    }
}
