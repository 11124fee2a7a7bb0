//! Typed device memory.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::{fmt, slice};

use gridstride_lang::Scalar;
use gridstride_lang::param::{Region, Storage};

use crate::cpu::HostMemory;
use crate::{Device, DeviceId, Error, Result, Stream};

/// An array of scalars in a device's memory.
///
/// A kernel's `&[T]` parameter takes `&buffer`, and its `&mut T` parameter takes `&mut buffer`.
pub struct Buffer<T> {
    /// Where it was allocated and will be freed. All work on the buffer is ordered with this.
    stream: Stream,
    address: u64,
    len: usize,
    /// The allocation, on `cpu` and `sim`.
    host: Option<HostMemory>,
    element: PhantomData<T>,
}

impl<T: Scalar> Buffer<T> {
    /// `len` zeros.
    pub fn zeros(stream: &Stream, len: usize) -> Result<Self> {
        let buffer = Self::allocate(stream, len)?;
        if let Some(cuda) = stream.as_cuda() {
            // SAFETY: the buffer was just allocated on this stream, with this size.
            unsafe { cuda.zero(buffer.address, buffer.bytes())? };
        }
        Ok(buffer)
    }

    /// A copy of `values`.
    pub fn from_slice(stream: &Stream, values: &[T]) -> Result<Self> {
        let mut buffer = Self::allocate(stream, values.len())?;
        buffer.copy_from_slice(values)?;
        Ok(buffer)
    }

    /// `len` zeros in host memory, to be filled and [`finish`](Staged::finish)ed. On `cpu` that
    /// memory becomes the buffer, with no copy.
    pub fn stage(stream: &Stream, len: usize) -> Result<Staged<T>> {
        let host = if stream.as_cuda().is_some() { &Device::cpu() } else { stream };
        Ok(Staged { host: Self::allocate(host, len)?, target: stream.clone() })
    }

    /// Zeros on the host. On a GPU, the caller must write every element before any is read.
    fn allocate(stream: &Stream, len: usize) -> Result<Self> {
        let bytes = len as u128 * size_of::<T>() as u128;
        let too_large = || Error::OutOfMemory { device: stream.device(), bytes };
        let bytes = usize::try_from(bytes).map_err(|_| too_large())?;
        let (address, host) = match stream.as_cuda() {
            Some(cuda) => (cuda.allocate(bytes)?.ok_or_else(too_large)?, None),
            None => {
                let memory = HostMemory::zeroed(bytes).ok_or_else(too_large)?;
                (memory.address(), Some(memory))
            }
        };
        Ok(Self { stream: stream.clone(), address, len, host, element: PhantomData })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device that holds the elements.
    pub fn device(&self) -> DeviceId {
        self.stream.device()
    }

    /// Overwrites the elements with as many `values`.
    pub fn copy_from_slice(&mut self, values: &[T]) -> Result<()> {
        self.check_len("copy_from_slice", values.len())?;
        if let Some(cuda) = self.stream.as_cuda() {
            // SAFETY: both sides have `bytes` bytes, and scalars have no padding.
            return unsafe { cuda.upload(values.as_ptr().cast(), self.address, self.bytes()) };
        }
        self.as_host_mut().expect("not on a GPU").copy_from_slice(values);
        Ok(())
    }

    /// Waits for the work on this buffer, and copies the elements into as many `values`.
    pub fn copy_to_slice(&self, values: &mut [T]) -> Result<()> {
        self.check_len("copy_to_slice", values.len())?;
        if let Some(cuda) = self.stream.as_cuda() {
            // SAFETY: both sides have `bytes` bytes, and the buffer holds valid scalars.
            return unsafe {
                cuda.download(self.address, values.as_mut_ptr().cast(), self.bytes())
            };
        }
        values.copy_from_slice(self.as_host().expect("not on a GPU"));
        Ok(())
    }

    /// Waits for the work on this buffer, and returns its elements.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = crate::cpu::filled_vec(self.len, T::default())?;
        self.copy_to_slice(&mut values)?;
        Ok(values)
    }

    fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    fn check_len(&self, operation: &str, len: usize) -> Result<()> {
        if len == self.len {
            return Ok(());
        }
        let message = format!("{operation}: the buffer has {} elements, the slice {len}", self.len);
        Err(Error::InvalidArgument(message))
    }

    fn as_host(&self) -> Option<&[T]> {
        self.host.as_ref()?;
        // SAFETY: the allocation is aligned and initialised, and work on the host is synchronous.
        Some(unsafe { slice::from_raw_parts(self.address as *const T, self.len) })
    }

    fn as_host_mut(&mut self) -> Option<&mut [T]> {
        self.host.as_ref()?;
        // SAFETY: as above, and `self` is borrowed uniquely.
        Some(unsafe { slice::from_raw_parts_mut(self.address as *mut T, self.len) })
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if let Some(cuda) = self.stream.as_cuda() {
            // SAFETY: this stream allocated the address, and is ordered after all work on it.
            unsafe { cuda.free(self.address) };
        }
    }
}

impl<T: Scalar> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer([{}; {}] on {})", T::TYPE, self.len, self.device())
    }
}

// SAFETY: the buffer owns its elements, and every constructor initialises them.
unsafe impl<T: Scalar> Storage<T> for Buffer<T> {
    fn region(&self) -> Region<'_> {
        Region { address: self.address, len: self.len, owner: &self.stream }
    }
}

/// The elements of a future [`Buffer`], as a slice on the host.
pub struct Staged<T> {
    host: Buffer<T>,
    target: Stream,
}

impl<T: Scalar> Staged<T> {
    /// Moves the elements to their device.
    pub fn finish(self) -> Result<Buffer<T>> {
        if self.host.stream.is(&self.target) {
            Ok(self.host)
        } else {
            Buffer::from_slice(&self.target, &self)
        }
    }
}

impl<T: Scalar> Deref for Staged<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.host.as_host().expect("staged on the host")
    }
}

impl<T: Scalar> DerefMut for Staged<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.host.as_host_mut().expect("staged on the host")
    }
}

/// The result of a reduction. It stays on the device until it is read.
///
/// It can be passed to an element-wise kernel as a scalar, and to any other as a slice of one.
pub struct Reduced<T>(pub(crate) Buffer<T>);

impl<T: Scalar> Reduced<T> {
    /// Waits for the reduction, and returns its value.
    pub fn read(&self) -> Result<T> {
        let mut value = [T::default()];
        self.0.copy_to_slice(&mut value)?;
        Ok(value[0])
    }
}

impl<T: Scalar> fmt::Debug for Reduced<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reduced({} on {})", T::TYPE, self.0.device())
    }
}

// SAFETY: as for the buffer inside.
unsafe impl<T: Scalar> Storage<T> for Reduced<T> {
    fn region(&self) -> Region<'_> {
        self.0.region()
    }
}
