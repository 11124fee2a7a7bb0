//! Inserts or removes many items at once, by copying the intervals between them. Each waits, to check
//! its indices before anything is written.

use gridstride_lang::param::{Storage, StorageMut};
use gridstride_lang::reducer::Min;
use gridstride_lang::{Element, Int, SharedSlice};
use gridstride_macros::kernel;
use gridstride_runtime::{Buffer, Offsets, Result, Stream};

use super::intervals::{BY_INDEX, FINE, WITH_GAPS, copy, places};
use crate::arguments::{Operation, len, peek};

/// Copies `x` to `out` without the items at `indices`, which ascend and do not repeat.
pub fn bulk_remove<T: Element, I: Int>(
    stream: &Stream,
    x: &dyn Storage<T>,
    indices: &dyn Storage<I>,
    out: &mut dyn StorageMut<T>,
) -> Result<()> {
    let operation = Operation("bulk_remove");
    let kept = operation.between(stream, indices, len(x), true)?;
    operation.has_len("out", out, kept.end())?;
    // SAFETY: one item is left out after each segment but the last.
    unsafe { copy(stream, &kept, (x, places(&kept, WITH_GAPS)), (out, places(&kept, BY_INDEX))) }
}

/// Copies `x` to `out`, with `values[i]` before the item at `indices[i]`. The indices ascend, may
/// repeat, and may be the length of `x`.
pub fn bulk_insert<T: Element, I: Int>(
    stream: &Stream,
    x: &dyn Storage<T>,
    indices: &dyn Storage<I>,
    values: &dyn Storage<T>,
    out: &mut dyn StorageMut<T>,
) -> Result<()> {
    let operation = Operation("bulk_insert");
    operation.has_len("values", values, len(indices))?;
    operation.has_len("out", out, len(x) + len(values))?;
    let old = operation.between(stream, indices, len(x), false)?;
    // SAFETY: there is one gap after each segment but the last, and a value for each.
    unsafe {
        fill_gaps::launch(stream, len(values), (&old, values, out))?;
        copy(stream, &old, (x, places(&old, BY_INDEX)), (out, places(&old, WITH_GAPS)))
    }
}

#[kernel]
unsafe fn fill_gaps<T: Element>(gap: usize, offsets: &[usize], values: &[T], out: SharedSlice<T>) {
    // SAFETY: the caller's promise.
    unsafe { out.set(offsets[gap + 1] + gap, values[gap]) };
}

impl Operation {
    /// The segments between `indices` among these `items`, without the items there if it `removes`.
    fn between<I: Int>(
        self,
        stream: &Stream,
        indices: &dyn Storage<I>,
        items: usize,
        removes: bool,
    ) -> Result<Offsets> {
        stream.check_not_capturing("check indices")?;
        let (count, limit) = (len(indices), items + usize::from(!removes));
        let at = if_out_of_turn::reduce(stream, count, Min, (indices, limit, removes))?.read()?;
        if at != FINE {
            let index = peek(stream, indices, at)?;
            self.require(index.cast::<usize>() < limit, || {
                format!("index {index:?} is out of range for {items} items")
            })?;
            let earlier = peek(stream, indices, at - 1)?;
            self.require(index != earlier, || format!("index {index:?} is given twice"))?;
            return Err(
                self.error(format!("the indices do not ascend: {index:?} follows {earlier:?}"))
            );
        }
        let mut offsets = Buffer::zeros(stream, count + 2)?;
        offset_between::launch(stream, count + 2, (indices, items, removes, &mut offsets))?;
        Offsets::from_buffer::<usize>(stream, &offsets)
    }
}

#[kernel]
fn if_out_of_turn<I: Int>(i: usize, indices: &[I], limit: usize, is_strict: bool) -> usize {
    let ascends =
        i == 0 || indices[i - 1] < indices[i] || !is_strict && indices[i - 1] == indices[i];
    if ascends && (indices[i] as usize) < limit { FINE } else { i }
}

#[kernel]
fn offset_between<I: Int>(
    i: usize,
    indices: &[I],
    items: usize,
    removes: bool,
    offset: &mut usize,
) {
    if i > 0 {
        let end = if i <= indices.len() { indices[i - 1] as usize } else { items };
        *offset = end - removes as usize * (i - 1);
    }
}
