//! What the host can pass for a slice.

use std::any::Any;

use super::Binder;
use crate::Element;
use crate::ir::Access;

/// A stretch of some device's memory.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    /// The address of the first element, on that device.
    pub address: u64,
    /// The number of elements.
    pub len: usize,
    /// What the runtime knows the memory by.
    pub owner: &'a (dyn Any + Send + Sync),
}

/// Consecutive elements on a device, which a kernel reads as `&[T]`: a `Buffer`, a `Reduced`,
/// `Offsets`, or a view with one axis.
///
/// # Safety
///
/// The region holds aligned, initialised elements, and nothing writes them while `self` is borrowed.
pub unsafe trait Storage<T> {
    #[doc(hidden)]
    fn region(&self) -> Region<'_>;
}

/// [`Storage`] that a kernel can write: a `Buffer`, or a mutable view with one axis.
///
/// # Safety
///
/// A unique borrow of `self` excludes all other access to the elements.
pub unsafe trait StorageMut<T>: Storage<T> + Output<T> {}

/// What a kernel can own the elements of, as `&mut T`: a `Buffer`, or any mutable view.
///
/// # Safety
///
/// Each index has an aligned, initialised element of its own in the region, and a unique borrow of
/// `self` excludes all other access to it.
pub unsafe trait Output<T> {
    /// The memory, the place in it of the first element, and the shape and strides if it is a view.
    #[doc(hidden)]
    fn geometry(&self) -> (Region<'_>, usize, Option<Axes<'_>>);
}

/// A view's shape and strides.
pub type Axes<'a> = (&'a [usize], &'a [isize]);

/// A buffer's address and length.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct RawSlice<T> {
    pub pointer: *mut T,
    pub len: usize,
}

// SAFETY: elements are `Send` and `Sync`, and only unsafe code follows the pointer.
unsafe impl<T: Element> Send for RawSlice<T> {}
// SAFETY: as above.
unsafe impl<T: Element> Sync for RawSlice<T> {}

impl<T> RawSlice<T> {
    /// Binds `region` as one buffer.
    pub fn bind(region: Region<'_>, access: Access, binder: &mut dyn Binder) -> Self {
        binder.buffer(region, access);
        Self { pointer: region.address as *mut T, len: region.len }
    }
}
