//! Reductions of a buffer, and along an axis of a view.
//!
//! Long lines are reduced in chunks, and the chunks' totals in turn. The cuts depend only on the
//! shape, the strides, the view's alignment and the kind of device, so the bits are the same in every run.

pub(crate) mod across;
pub(crate) mod along;

use gridstride_lang::Element;
use gridstride_lang::param::{Output, Storage, StorageMut};
use gridstride_lang::reducer::{Reducer, check_size};
use gridstride_lang::view::{BufferView, Layout};
use gridstride_runtime::{Buffer, Reduced, Result, Stream};

use crate::arguments::{Operation, span};
use crate::functions::{Map, Unchanged};
use crate::lines::Operands;

/// Combines the items of `x`, in their order. Half types are combined in `f32`.
///
/// With no items, it fails for a reducer such as `Max` that has no result then.
pub fn reduce<T: Element>(
    stream: &Stream,
    x: &dyn Storage<T>,
    reducer: impl Reducer<T::Widened>,
) -> Result<Reduced<T::Widened>> {
    whole(Operation("reduce"), stream, x, Unchanged, reducer)
}

/// As [`reduce`], for what `map` makes of each item.
pub fn map_reduce<T: Element, M: Map<T::Widened>>(
    stream: &Stream,
    x: &dyn Storage<T>,
    map: M,
    reducer: impl Reducer<M::Output>,
) -> Result<Reduced<M::Output>> {
    whole(Operation("map_reduce"), stream, x, map, reducer)
}

/// Combines the items of `x` along `axis`.
///
/// `out` has the shape of `x` without that axis: it is a writable view, or a buffer whose last index
/// runs fastest. If it has a half type, each total is rounded once.
pub fn reduce_axis<T: Element, S: Element<Widened = T::Widened>, const N: usize>(
    stream: &Stream,
    x: BufferView<'_, T, N, impl Layout>,
    axis: usize,
    reducer: impl Reducer<T::Widened>,
    out: &mut dyn Output<S>,
) -> Result<()> {
    checked(Operation("reduce_axis"), stream, (x, axis), Unchanged, reducer, out)
}

/// As [`reduce_axis`], for what `map` makes of each item.
pub fn map_reduce_axis<T, M, S, const N: usize>(
    stream: &Stream,
    x: BufferView<'_, T, N, impl Layout>,
    axis: usize,
    map: M,
    reducer: impl Reducer<M::Output>,
    out: &mut dyn Output<S>,
) -> Result<()>
where
    T: Element,
    M: Map<T::Widened>,
    S: Element<Widened = M::Output>,
{
    checked(Operation("map_reduce_axis"), stream, (x, axis), map, reducer, out)
}

fn whole<T: Element, M: Map<T::Widened>, R: Reducer<M::Output>>(
    operation: Operation,
    stream: &Stream,
    x: &dyn Storage<T>,
    map: M,
    reducer: R,
) -> Result<Reduced<M::Output>> {
    let x = span(x)?;
    operation.has_values::<_, R>(x.shape()[0])?;
    let write = |total: &mut dyn StorageMut<M::Output>| {
        along::reduce(stream, Operands::new(operation, (x, 0), (total, false))?, map, reducer)
    };
    // SAFETY: the one line has a total.
    unsafe { Reduced::written_by(stream, write) }
}

fn checked<T, M, R, S, const N: usize>(
    operation: Operation,
    stream: &Stream,
    x: (BufferView<'_, T, N, impl Layout>, usize),
    map: M,
    reducer: R,
    out: &mut dyn Output<S>,
) -> Result<()>
where
    T: Element,
    M: Map<T::Widened>,
    R: Reducer<M::Output>,
    S: Element<Widened = M::Output>,
{
    let operands = Operands::new(operation, x, (out, false))?;
    operation.has_values::<_, R>(operands.lines.along.extent)?;
    match operands.lines.goes_across(stream) {
        true => across::reduce(stream, operands, map, reducer),
        false => along::reduce(stream, operands, map, reducer),
    }
}

/// Room for the totals of `chunks` chunks.
///
/// # Safety
///
/// Each is written before it is read.
pub(crate) unsafe fn totals<V: Element>(stream: &Stream, chunks: usize) -> Result<Buffer<V>> {
    const { check_size::<V>() };
    // SAFETY: the caller's promise.
    unsafe { Buffer::uninit(stream, chunks) }
}
