//! Buffers that the host fills in place.

use std::ops::{Deref, DerefMut};
use std::slice;

use gridstride_lang::Element;

use super::Buffer;
use crate::{Device, Result, Stream, guest};

impl<T: Element> Buffer<T> {
    /// `len` zeros in host memory, to be filled and [`finish`](Staged::finish)ed. On `cpu` that
    /// memory becomes the buffer, with no copy.
    pub fn stage(stream: &Stream, len: usize) -> Result<Staged<T>> {
        stream.check_not_capturing("copy from the host")?;
        let is_elsewhere = stream.as_cuda().is_some() || guest::Call::on(stream)?.is_some();
        let host = if is_elsewhere { &Device::cpu() } else { stream };
        Ok(Staged { host: Self::allocate(host, len)?, target: stream.clone() })
    }
}

/// The elements of a future [`Buffer`], as a slice on the host.
pub struct Staged<T> {
    host: Buffer<T>,
    target: Stream,
}

impl<T: Element> Staged<T> {
    /// Moves the elements to their device.
    pub fn finish(self) -> Result<Buffer<T>> {
        if self.host.memory.home.is(&self.target) {
            Ok(self.host)
        } else {
            Buffer::from_slice(&self.target, &self)
        }
    }
}

impl<T: Element> Deref for Staged<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the memory is the host's, aligned and initialised, and no launch has seen it.
        unsafe { slice::from_raw_parts(self.host.memory.address as *const T, self.host.len) }
    }
}

impl<T: Element> DerefMut for Staged<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above, and `self` is borrowed uniquely.
        unsafe { slice::from_raw_parts_mut(self.host.memory.address as *mut T, self.host.len) }
    }
}
