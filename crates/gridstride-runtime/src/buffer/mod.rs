//! Typed device memory.

mod allocation;
mod cuts;
mod memory;
mod offsets;
mod staged;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use gridstride_lang::param::{Axes, Output, Region, Storage, StorageMut};
use gridstride_lang::{Element, element};

pub(crate) use allocation::Allocation;
pub use memory::{Lender, Memory};
pub use offsets::Offsets;
pub use staged::Staged;

use crate::{DeviceId, Error, Result, Stream, cpu};

/// An array of [`Element`]s in a device's memory: scalars, or your own structs.
///
/// A kernel's `&[T]` parameter takes `&buffer`, and its `&mut T` parameter takes `&mut buffer`.
pub struct Buffer<T> {
    memory: Arc<Allocation>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> Buffer<T> {
    /// `len` elements whose scalars are zero.
    pub fn zeros(stream: &Stream, len: usize) -> Result<Self> {
        Ok(Self::over(Allocation::zeroed(stream, Self::bytes_for(len))?, len))
    }

    /// `len` elements that cost no time to fill. `sim` reports a kernel that reads one too early.
    ///
    /// # Safety
    ///
    /// Each element is written before it is read, by a kernel or by the host.
    pub unsafe fn uninit(stream: &Stream, len: usize) -> Result<Self> {
        // A kernel that faults leaves elements unwritten, and stale bytes are no `bool`.
        if stream.device() != DeviceId::Sim && const { T::ELEMENT.has_bool() } {
            let memory = Allocation::new(stream, Self::bytes_for(len))?;
            return memory.zero_from(0).map(|()| Self::over(memory, len));
        }
        Ok(Self::over(Allocation::uninit(stream, Self::bytes_for(len))?, len))
    }

    /// A copy of `values`.
    pub fn from_slice(stream: &Stream, values: &[T]) -> Result<Self> {
        stream.check_not_capturing("copy from the host")?;
        let mut buffer = Self::allocate(stream, values.len())?;
        buffer.copy_from_slice(values)?;
        Ok(buffer)
    }

    /// The first `len` elements of `memory`.
    pub(crate) fn over(memory: Arc<Allocation>, len: usize) -> Self {
        const { assert!(align_of::<T>() <= cpu::ALIGNMENT, "an element is aligned to 64 bytes at most") };
        Self { memory, len, element: PhantomData }
    }

    fn bytes_for(len: usize) -> u128 {
        len as u128 * size_of::<T>() as u128
    }

    /// Zeros on the host. On a GPU, the caller must write every element before any is read.
    fn allocate(stream: &Stream, len: usize) -> Result<Self> {
        let buffer = Self::over(Allocation::new(stream, Self::bytes_for(len))?, len);
        buffer.memory.zero_from(buffer.bytes())?;
        Ok(buffer)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Keeps the first `len` elements, if there are more. The memory stays as large as it is.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// The device that holds the elements.
    pub fn device(&self) -> DeviceId {
        self.memory.home.device()
    }

    /// Overwrites the elements with as many `values`.
    pub fn copy_from_slice(&mut self, values: &[T]) -> Result<()> {
        self.check_len("copy_from_slice", values.len())?;
        // SAFETY: both sides have these bytes.
        unsafe { self.memory.upload(values.as_ptr().cast(), self.bytes()) }
    }

    /// Waits for the work on this buffer, and copies the elements into as many `values`.
    pub fn copy_to_slice(&self, values: &mut [T]) -> Result<()> {
        self.check_len("copy_to_slice", values.len())?;
        // SAFETY: both sides have these bytes, and the buffer holds valid elements.
        unsafe { self.memory.download(0, values.as_mut_ptr().cast(), self.bytes()) }
    }

    /// Waits for the work on this buffer, and returns its elements.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = cpu::filled_vec(self.len, element::zero())?;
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
}

/// The name of `T` without its path.
fn short_name<T>() -> String {
    let parts = std::any::type_name::<T>().split_inclusive(|it: char| "<([, ".contains(it));
    parts.filter_map(|part| part.rsplit("::").next()).collect()
}

impl<T: Element> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer([{}; {}] on {})", short_name::<T>(), self.len, self.device())
    }
}

// SAFETY: the buffer owns its elements. A graph that shares them takes turns with other work.
unsafe impl<T: Element> Storage<T> for Buffer<T> {
    fn region(&self) -> Region<'_> {
        self.memory.region(0, self.len)
    }
}

// SAFETY: as above.
unsafe impl<T: Element> StorageMut<T> for Buffer<T> {}

// SAFETY: as above.
unsafe impl<T: Element> Output<T> for Buffer<T> {
    fn geometry(&self) -> (Region<'_>, usize, Option<Axes<'_>>) {
        (self.region(), 0, None)
    }
}

/// The result of a reduction. It stays on the device until it is read.
///
/// It can be passed to an element-wise kernel as a scalar, and to any other as a slice of one.
pub struct Reduced<T>(pub(crate) Buffer<T>);

impl<T: Element> Reduced<T> {
    /// The value that `write` leaves in a buffer of one element.
    ///
    /// # Safety
    ///
    /// It writes that element, or fails, and does not read it.
    #[doc(hidden)]
    pub unsafe fn written_by(
        stream: &Stream,
        write: impl FnOnce(&mut dyn StorageMut<T>) -> Result<()>,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let mut buffer = unsafe { Buffer::uninit(stream, 1)? };
        write(&mut buffer).map(|()| Self(buffer))
    }

    /// Zero.
    #[doc(hidden)]
    pub fn zero(stream: &Stream) -> Result<Self> {
        Buffer::zeros(stream, 1).map(Self)
    }

    /// Waits for the reduction, and returns its value.
    pub fn read(&self) -> Result<T> {
        let mut value = [element::zero()];
        self.0.copy_to_slice(&mut value)?;
        Ok(value[0])
    }
}

impl<T: Element> fmt::Debug for Reduced<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reduced({} on {})", short_name::<T>(), self.0.device())
    }
}

// SAFETY: as for the buffer inside.
unsafe impl<T: Element> Storage<T> for Reduced<T> {
    fn region(&self) -> Region<'_> {
        self.0.region()
    }
}
