//! Scans of a buffer, and along an axis of a view. The bits are the same in every run.

mod across;
pub(crate) mod along;

use gridstride_lang::Element;
use gridstride_lang::param::{Output, Storage, StorageMut};
use gridstride_lang::reducer::{Reducer, Scan};
use gridstride_lang::view::{BufferView, Layout};
use gridstride_runtime::{Result, Stream};

use crate::arguments::{Operation, len, span};
use crate::functions::{Map, Unchanged};
use crate::lines::Operands;

/// Sets each element of `out` to the items of `x` so far, combined. It makes one pass.
///
/// Half types are combined in `f32`. If `out` has a half type, each result is rounded once.
pub fn scan<T: Element, S: Element<Widened = T::Widened>>(
    stream: &Stream,
    x: &dyn Storage<T>,
    scan: Scan<impl Reducer<T::Widened>>,
    out: &mut dyn StorageMut<S>,
) -> Result<()> {
    whole(Operation("scan"), stream, x, Unchanged, scan, out)
}

/// As [`scan`], for what `map` makes of each item.
pub fn map_scan<T: Element, M: Map<T::Widened>, S: Element<Widened = M::Output>>(
    stream: &Stream,
    x: &dyn Storage<T>,
    map: M,
    scan: Scan<impl Reducer<M::Output>>,
    out: &mut dyn StorageMut<S>,
) -> Result<()> {
    whole(Operation("map_scan"), stream, x, map, scan, out)
}

/// Scans `x` along `axis`.
///
/// `out` has the shape of `x`: it is a writable view, or a buffer whose last index runs fastest.
pub fn scan_axis<T: Element, S: Element<Widened = T::Widened>, const N: usize>(
    stream: &Stream,
    x: BufferView<'_, T, N, impl Layout>,
    axis: usize,
    scan: Scan<impl Reducer<T::Widened>>,
    out: &mut dyn Output<S>,
) -> Result<()> {
    let operands = Operands::new(Operation("scan_axis"), (x, axis), (out, true))?;
    scan_lines(stream, operands, Unchanged, scan)
}

/// As [`scan_axis`], for what `map` makes of each item.
pub fn map_scan_axis<T, M, S, const N: usize>(
    stream: &Stream,
    x: BufferView<'_, T, N, impl Layout>,
    axis: usize,
    map: M,
    scan: Scan<impl Reducer<M::Output>>,
    out: &mut dyn Output<S>,
) -> Result<()>
where
    T: Element,
    M: Map<T::Widened>,
    S: Element<Widened = M::Output>,
{
    let operands = Operands::new(Operation("map_scan_axis"), (x, axis), (out, true))?;
    scan_lines(stream, operands, map, scan)
}

fn whole<T: Element, M: Map<T::Widened>, S: Element<Widened = M::Output>>(
    operation: Operation,
    stream: &Stream,
    x: &dyn Storage<T>,
    map: M,
    scan: Scan<impl Reducer<M::Output>>,
    out: &mut dyn StorageMut<S>,
) -> Result<()> {
    operation.has_len("out", out, len(x))?;
    let mut operands = Operands::new(operation, (span(x)?, 0), (out, true))?;
    along::scan_in_chains(stream, &mut operands, map, scan)
}

fn scan_lines<T: Element, M: Map<T::Widened>, S: Element<Widened = M::Output>>(
    stream: &Stream,
    mut operands: Operands<'_, T, S>,
    map: M,
    scan: Scan<impl Reducer<M::Output>>,
) -> Result<()> {
    let lines = operands.lines;
    if lines.count() == 0 || lines.along.extent == 0 {
        Ok(())
    } else if lines.goes_across(stream) {
        across::scan(stream, &mut operands, map, scan)
    } else {
        along::scan(stream, &mut operands, map, scan)
    }
}
