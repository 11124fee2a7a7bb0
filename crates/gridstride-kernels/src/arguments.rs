//! Checks and cuts the buffers that a primitive is given.

use gridstride_lang::param::{Storage, StorageMut};
use gridstride_lang::reducer::{Max, Reducer};
use gridstride_lang::view::{BufferView, BufferViewMut};
use gridstride_lang::{Element, Int, Scalar};
use gridstride_macros::kernel;
use gridstride_runtime::{Buffer, Error, Offsets, Result, Stream};

/// Consecutive elements, which can be cut further.
pub type Span<'a, T> = BufferView<'a, T, 1>;
pub type SpanMut<'a, T> = BufferViewMut<'a, T, 1>;

pub fn len<T>(x: &dyn Storage<T>) -> usize {
    x.region().len
}

pub fn span<T: Element>(x: &dyn Storage<T>) -> Result<Span<'_, T>> {
    // SAFETY: the region is the storage's.
    Ok(unsafe { BufferView::dense(x.region(), [len(x)]) }?)
}

pub fn span_mut<T: Element>(x: &mut dyn StorageMut<T>) -> Result<SpanMut<'_, T>> {
    let region = (*x).region();
    // SAFETY: the region is the storage's, which is borrowed uniquely.
    Ok(unsafe { BufferView::dense(region, [region.len]) }?)
}

/// The bits of the scalars.
pub fn bits<T: Scalar>(x: &dyn Storage<T>) -> Result<Span<'_, T::Unsigned>> {
    // SAFETY: the two types have one size, and any bits are an integer.
    Ok(unsafe { BufferView::dense(x.region(), [len(x)]) }?)
}

/// # Safety
///
/// Only the bits of a `T` are written.
pub unsafe fn bits_mut<T: Scalar>(x: &mut dyn StorageMut<T>) -> Result<SpanMut<'_, T::Unsigned>> {
    let region = (*x).region();
    // SAFETY: as above, and the caller's promise.
    Ok(unsafe { BufferView::dense(region, [region.len]) }?)
}

/// The most elements that a GPU moves in one access from the start of `x`, and from any place whose
/// distance from there has only bits that are in `distances`.
pub fn pack_width<T: Element>(x: &dyn Storage<T>, distances: usize) -> usize {
    const PACK_BYTES: usize = 16;
    let Some(ty) = T::ELEMENT.as_scalar() else { return 1 };
    1 << (distances | ((x.region().address as usize | PACK_BYTES) / ty.size())).trailing_zeros()
}

/// The values of keys that have none.
pub fn nothing(stream: &Stream, len: usize) -> Result<Buffer<()>> {
    Buffer::zeros(stream, len)
}

#[kernel]
fn element<I: Int>(_: usize, x: &[I], index: usize) -> I {
    x[index]
}

/// Waits for one element, which an error is about.
pub fn peek<I: Int>(stream: &Stream, x: &dyn Storage<I>, index: usize) -> Result<I> {
    element::reduce(stream, 1, Max, (x, index))?.read()
}

/// The name of a primitive, with which its errors start.
#[derive(Clone, Copy)]
pub struct Operation(pub &'static str);

impl Operation {
    pub fn error(self, problem: impl std::fmt::Display) -> Error {
        Error::InvalidArgument(format!("{}: {problem}", self.0))
    }

    pub fn require(self, holds: bool, problem: impl FnOnce() -> String) -> Result<()> {
        if holds { Ok(()) } else { Err(self.error(problem())) }
    }

    /// Fails unless `x` has exactly this many elements.
    pub fn has_len<T>(self, name: &str, x: &dyn Storage<T>, needed: usize) -> Result<()> {
        self.require(len(x) == needed, || {
            format!("`{name}` has {} elements, but must have {needed}", len(x))
        })
    }

    /// Fails unless `out` has room for the most results that there can be.
    pub fn has_room<T>(self, name: &str, out: &dyn Storage<T>, most: usize) -> Result<()> {
        self.require(len(out) >= most, || {
            format!("`{name}` has {} elements, but needs room for {most}", len(out))
        })
    }

    /// Fails unless `x` has the elements of this shape.
    pub fn has_shape<T>(self, name: &str, x: &dyn Storage<T>, shape: [usize; 2]) -> Result<()> {
        self.require(shape[0].checked_mul(shape[1]) == Some(len(x)), || {
            format!("`{name}` has {} elements, so it cannot have shape {shape:?}", len(x))
        })
    }

    /// Fails unless `I` holds every number below `limit`.
    pub fn can_number<I: Int>(self, limit: usize) -> Result<()> {
        self.require(limit.saturating_sub(1) <= I::HIGHEST.cast(), || {
            format!("a result can be {}, which the type {} cannot hold", limit - 1, I::TYPE)
        })
    }

    /// Fails unless the segments are all of `len` items.
    pub fn is_cut_by(self, len: usize, offsets: &Offsets) -> Result<()> {
        let (start, end) = (offsets.start(), offsets.end());
        self.require((start, end) == (0, len), || {
            format!("the offsets run from {start} to {end}, not from 0 to {len}")
        })
    }

    /// Fails if `R` has no result for no values, and there are none.
    pub fn has_values<V, R: Reducer<V>>(self, len: usize) -> Result<()> {
        self.require(len > 0 || !R::NEEDS_VALUES, || {
            "there are no values, and this reducer has no result without one".to_owned()
        })
    }
}
