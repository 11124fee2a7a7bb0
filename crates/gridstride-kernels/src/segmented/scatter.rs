//! Adds rows to the rows that their indices name, with no atomics.
//!
//! A stable sort brings equal indices together. A thread then adds up a chunk of the sorted rows in
//! one column. It finishes the runs that lie within the chunk, and hands on its first and its last,
//! so that a much shorter list is left to treat in the same way.

use gridstride_lang::element::{narrow, widen};
use gridstride_lang::param::{Storage, StorageMut};
use gridstride_lang::reducer::{Max, Reducer, Sum};
use gridstride_lang::{Element, Int, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::{Buffer, Reduced, Result, Stream};

use crate::arguments::{Operation, len};
use crate::sort::sort_indices;

/// The rows that one thread adds up.
const CHUNK: usize = 32;
/// The index of a row that holds nothing.
const NONE: usize = usize::MAX;

/// Adds row `i` of `values` to row `indices[i]` of `out`, where a row has `width` elements.
///
/// The bits are the same in every run. Half types are summed in `f32`, and each element of `out` is
/// rounded once. An index that is out of range is a fault, and leaves `out` as it was.
pub fn scatter_add<T: Element, I: Int>(
    stream: &Stream,
    indices: &dyn Storage<I>,
    values: &dyn Storage<T>,
    width: usize,
    out: &mut dyn StorageMut<T>,
) -> Result<()>
where
    Sum: Reducer<T::Widened>,
{
    let (operation, count) = (Operation("scatter_add"), len(indices));
    operation.has_shape("values", values, [count, width])?;
    let rows = len(out).checked_div(width).unwrap_or(0);
    operation.require(rows * width == len(out), || {
        format!("`out` has {} elements, which are no whole rows of {width}", len(out))
    })?;
    if count == 0 || width == 0 {
        return Ok(());
    }
    let greatest = as_usize::reduce(stream, count, Max, (indices,))?;
    // SAFETY: the sort writes both.
    let (mut sorted, mut order) =
        unsafe { (Buffer::uninit(stream, count)?, Buffer::uninit(stream, count)?) };
    sort_indices(stream, indices, rows, &mut sorted, &mut order)?;

    let target = Target { greatest: &greatest, rows, width };
    let mut rest = target.add(stream, (&sorted, &order), values, out)?;
    let in_order = Buffer::zeros(stream, 0)?;
    while !rest.0.is_empty() {
        rest = target.add::<usize, T::Widened, T>(stream, (&rest.0, &in_order), &rest.1, out)?;
    }
    Ok(())
}

/// What is negative wraps.
#[kernel]
fn as_usize<I: Int>(i: usize, indices: &[I]) -> usize {
    indices[i] as usize
}

#[derive(Clone, Copy)]
struct Target<'a> {
    greatest: &'a Reduced<usize>,
    rows: usize,
    width: usize,
}

impl Target<'_> {
    /// Adds the rows of `values` in this `order`, or in their own if it is empty. Equal `indices`
    /// are neighbours. Returns the indices and the rows that are left.
    fn add<I: Int, T: Element, S: Element<Widened = T::Widened>>(
        self,
        stream: &Stream,
        (indices, order): (&Buffer<I>, &Buffer<usize>),
        values: &dyn Storage<T>,
        out: &mut dyn StorageMut<S>,
    ) -> Result<(Buffer<usize>, Buffer<T::Widened>)>
    where
        Sum: Reducer<T::Widened>,
    {
        let chunks = indices.len().div_ceil(CHUNK);
        let left = if chunks > 1 { 2 * chunks } else { 0 };
        let mut rest = (Buffer::zeros(stream, left)?, Buffer::zeros(stream, left * self.width)?);
        let (sizes, threads) = ((self.rows, self.width), chunks * self.width);
        // SAFETY: the lengths fit, and `greatest` is the greatest of the first indices.
        unsafe {
            add_chunks::launch(
                stream,
                threads,
                (self.greatest, sizes, (indices, order), values, out, (&mut rest.0, &mut rest.1)),
            )?;
        }
        Ok(rest)
    }
}

#[device]
fn add<V>(a: V, b: V) -> V
where
    Sum: Reducer<V>,
{
    <Sum as Reducer<V>>::combine(Sum, a, b)
}

#[kernel]
unsafe fn add_chunks<I: Int, T: Element, S: Element<Widened = T::Widened>>(
    thread: usize,
    greatest: &[usize],
    (rows, width): (usize, usize),
    (indices, order): (&[I], &[usize]),
    values: &[T],
    out: SharedSlice<S>,
    (rest_indices, rest_values): (SharedSlice<usize>, SharedSlice<T::Widened>),
) where
    Sum: Reducer<T::Widened>,
{
    assert!(greatest[0] < rows, "an index is out of range");
    let (chunk, column) = (thread / width, thread % width);
    let (start, end) = (chunk * CHUNK, indices.len().min((chunk + 1) * CHUNK));
    let index = |at: usize| if at < indices.len() { indices[at] as usize } else { NONE };
    let value = |at: usize| {
        let row = if order.is_empty() { at } else { order[at] };
        widen(values[row * width + column])
    };
    let (first, last) = (index(start), index(end - 1));
    let (began_earlier, goes_on) = (index(start - 1) == first, index(end) == last);
    // SAFETY: a run that lies within the chunk has no rows elsewhere, and its index is in range. The
    // chunk has two of the rows that are left, unless it is the only one.
    unsafe {
        if column == 0 && !rest_indices.is_empty() {
            let is_loose =
                |index: usize| (began_earlier && index == first) || (goes_on && index == last);
            rest_indices.set(2 * chunk, if is_loose(first) { first } else { NONE });
            rest_indices.set(2 * chunk + 1, if is_loose(last) { last } else { NONE });
        }
        let mut at = start;
        while at < end {
            let (row, mut sum) = (index(at), value(at));
            at += 1;
            while at < end && index(at) == row {
                sum = add(sum, value(at));
                at += 1;
            }
            if row == NONE {
                continue;
            }
            if began_earlier && row == first {
                rest_values.set(2 * chunk * width + column, sum);
            } else if goes_on && row == last {
                rest_values.set((2 * chunk + 1) * width + column, sum);
            } else {
                let place = row * width + column;
                out.set(place, narrow(add(widen(out.get(place)), sum)));
            }
        }
    }
}
