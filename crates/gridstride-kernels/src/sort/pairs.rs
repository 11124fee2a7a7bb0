//! What a sort reads and writes.

use gridstride_lang::element::zero;
use gridstride_lang::lower::Value;
use gridstride_lang::param::{Fixed, Storage, StorageMut};
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::device;
use gridstride_runtime::{Buffer, Result, Stream};

use crate::arguments::{Span, SpanMut, len, span, span_mut};

/// Keys, and their values. Keys that have none have values of type `()`.
#[device]
#[derive(Clone, Copy)]
pub struct Pairs<'a, K: Element, V: Element> {
    pub keys: &'a [K],
    pub values: &'a [V],
    /// Whether each value is its key's index in its segment, and `values` is not read.
    pub are_numbered: Fixed<bool>,
}

#[device]
impl<K: Element, V: Element> Pairs<'_, K, V> {
    /// The value of the key at `index`, which exists, and whose segment has this `start`.
    pub unsafe fn value(self, index: usize, start: usize) -> V {
        if self.are_numbered.0 {
            number(index - start)
        } else {
            // SAFETY: the caller's promise.
            unsafe { *self.values.get_unchecked(index) }
        }
    }
}

/// `index` as a `V`, if that is an integer.
#[device]
#[lower(|_, args| Ok(match V::ELEMENT.as_scalar() {
    Some(ty) => args[0].scalar().cast(ty).into(),
    None => Value::zero(V::ELEMENT),
}))]
fn number<V: Element>(index: usize) -> V {
    let mut value = zero::<V>();
    if let Some(ty) = V::ELEMENT.as_scalar().filter(|ty| ty.is_int()) {
        // SAFETY: the value is such an integer.
        unsafe { ty.write((&raw mut value).cast(), index as u64) };
    }
    value
}

/// Where keys and values go.
pub type Out<'a, K, V> = (SharedSlice<'a, K>, SharedSlice<'a, V>);

/// The input of a sort, on the host.
#[derive(Clone, Copy)]
pub struct Source<'a, K, V> {
    pub keys: Span<'a, K>,
    /// As many as the keys, or none if they are numbered.
    pub values: Option<Span<'a, V>>,
}

impl<'a, K: Element, V: Element> Source<'a, K, V> {
    pub fn len(&self) -> usize {
        len(&self.keys)
    }

    /// `no_values` is any storage on the device.
    pub fn arg<'b>(&'b self, no_values: &'b dyn Storage<V>) -> PairsArg<'b, K, V> {
        let values = self.values.as_ref().map_or(no_values, |values| values);
        PairsArg { keys: &self.keys, values, are_numbered: Fixed(self.values.is_none()) }
    }

    pub fn part(self, range: std::ops::Range<usize>) -> Result<Self> {
        let values = self.values.map(|values| values.slice(0, range.clone())).transpose()?;
        Ok(Self { keys: self.keys.slice(0, range)?, values })
    }
}

/// The output of a sort, or of one of its passes, on the host.
pub struct Target<'a, K, V> {
    pub keys: SpanMut<'a, K>,
    pub values: SpanMut<'a, V>,
}

impl<'a, K: Element, V: Element> Target<'a, K, V> {
    pub fn new(keys: &'a mut dyn StorageMut<K>, values: &'a mut dyn StorageMut<V>) -> Result<Self> {
        Ok(Self { keys: span_mut(keys)?, values: span_mut(values)? })
    }

    pub fn part(&mut self, range: std::ops::Range<usize>) -> Result<Target<'_, K, V>> {
        let keys = span_mut(&mut self.keys)?.slice(0, range.clone())?;
        Ok(Target { keys, values: span_mut(&mut self.values)?.slice(0, range)? })
    }

    /// The same, as the input of the next pass.
    pub fn source(&self) -> Result<Source<'_, K, V>> {
        Ok(Source { keys: span(&self.keys)?, values: Some(span(&self.values)?) })
    }

    pub fn arg(&mut self) -> (&mut dyn StorageMut<K>, &mut dyn StorageMut<V>) {
        (&mut self.keys, &mut self.values)
    }
}

/// The one copy of the input that a sort needs between its passes.
///
/// # Safety
///
/// Each element is written before it is read.
pub unsafe fn spare<K: Element, V: Element>(
    stream: &Stream,
    len: usize,
) -> Result<(Buffer<K>, Buffer<V>)> {
    // SAFETY: the caller's promise.
    unsafe { Ok((Buffer::uninit(stream, len)?, Buffer::uninit(stream, len)?)) }
}
