//! Copies many intervals of any lengths at once.
//!
//! Interval `i` is as long as segment `i` of the offsets. Those that take indices wait, to check
//! them before anything is written.

use gridstride_lang::param::{Fixed, Storage, StorageMut};
use gridstride_lang::reducer::Min;
use gridstride_lang::{Element, Int, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Buffer, Offsets, Result, Stream};

use super::Item;
use super::items::{Items, path};
use crate::arguments::{Operation, len, peek};
use crate::functions::Ascending;
use crate::merge::Cut;
use crate::sort::argsort;

/// Fills segment `i` of `out` with `values[i]`.
pub fn interval_expand<T: Element>(
    stream: &Stream,
    values: &dyn Storage<T>,
    offsets: &Offsets,
    out: &mut dyn StorageMut<T>,
) -> Result<()> {
    let operation = Operation("interval_expand");
    operation.has_len("values", values, offsets.segments())?;
    operation.is_cut_by(len(out), offsets)?;
    let (from, to) = (places(offsets, BY_SEGMENT), places(offsets, BY_INDEX));
    // SAFETY: the lengths were just checked.
    unsafe { copy(stream, offsets, (values, from), (out, to)) }
}

/// Copies the interval of `x` that starts at `starts[i]` to segment `i` of `out`.
pub fn interval_gather<T: Element, I: Int>(
    stream: &Stream,
    x: &dyn Storage<T>,
    starts: &dyn Storage<I>,
    offsets: &Offsets,
    out: &mut dyn StorageMut<T>,
) -> Result<()> {
    let operation = Operation("interval_gather");
    operation.is_cut_by(len(out), offsets)?;
    operation.lie_within(stream, ("starts", starts), offsets, ("x", len(x)))?;
    // SAFETY: the intervals were just checked.
    unsafe { copy(stream, offsets, (x, places(starts, BY_START)), (out, places(starts, BY_INDEX))) }
}

/// Copies segment `i` of `x` to the interval of `out` that starts at `starts[i]`. These intervals
/// may not overlap. The rest of `out` stays as it is.
pub fn interval_scatter<T: Element, I: Int>(
    stream: &Stream,
    x: &dyn Storage<T>,
    starts: &dyn Storage<I>,
    offsets: &Offsets,
    out: &mut dyn StorageMut<T>,
) -> Result<()> {
    let operation = Operation("interval_scatter");
    operation.is_cut_by(len(x), offsets)?;
    operation.lie_within(stream, ("starts", starts), offsets, ("out", len(out)))?;
    operation.lie_apart(stream, starts, offsets)?;
    // SAFETY: the intervals were just checked.
    unsafe { copy(stream, offsets, (x, places(starts, BY_INDEX)), (out, places(starts, BY_START))) }
}

/// Copies the interval of `x` that starts at `from[i]` to that of `out` that starts at `to[i]`.
/// Those of `out` may not overlap. The rest of it stays as it is.
pub fn interval_move<T: Element, I: Int>(
    stream: &Stream,
    x: &dyn Storage<T>,
    from: &dyn Storage<I>,
    to: &dyn Storage<I>,
    offsets: &Offsets,
    out: &mut dyn StorageMut<T>,
) -> Result<()> {
    let operation = Operation("interval_move");
    operation.is_cut_by(offsets.end(), offsets)?;
    operation.lie_within(stream, ("from", from), offsets, ("x", len(x)))?;
    operation.lie_within(stream, ("to", to), offsets, ("out", len(out)))?;
    operation.lie_apart(stream, to, offsets)?;
    // SAFETY: the intervals were just checked.
    unsafe { copy(stream, offsets, (x, places(from, BY_START)), (out, places(to, BY_START))) }
}

/// What an item's place is the sum of: its interval's start and its rank; its index; its segment.
pub(super) type Terms = (bool, bool, bool);
const BY_START: Terms = (true, false, false);
pub(super) const BY_INDEX: Terms = (false, true, false);
const BY_SEGMENT: Terms = (false, false, true);
pub(super) const WITH_GAPS: Terms = (false, true, true);

/// Where the items lie in a buffer.
#[device]
pub(super) struct Places<'a, I: Int> {
    starts: &'a [I],
    terms: Fixed<Terms>,
}

/// The `starts` are read only if the terms have them.
pub(super) fn places<I: Int>(starts: &dyn Storage<I>, terms: Terms) -> PlacesArg<'_, I> {
    PlacesArg { starts, terms: Fixed(terms) }
}

#[device]
impl<I: Int> Places<'_, I> {
    unsafe fn of(&self, item: Item) -> usize {
        let (has_start, has_index, has_segment) = self.terms.0;
        if has_start {
            // SAFETY: the caller's promise that the segment has a start.
            return unsafe { *self.starts.get_unchecked(item.segment) as usize + item.rank };
        }
        has_index as usize * item.index + has_segment as usize * item.segment
    }
}

/// # Safety
///
/// The offsets start at 0. Each item's places are within `x` and `out`, and the second is its own.
pub(super) unsafe fn copy<T: Element, I: Int>(
    stream: &Stream,
    offsets: &Offsets,
    (x, from): (&dyn Storage<T>, PlacesArg<'_, I>),
    (out, to): (&mut dyn StorageMut<T>, PlacesArg<'_, I>),
) -> Result<()> {
    let path = path(stream, offsets)?;
    // SAFETY: the caller's promise.
    unsafe { copy_items::launch(stream, path.tiles(), (&path.cuts, offsets, x, from, out, to)) }
}

#[kernel]
unsafe fn copy_items<T: Element, I: Int>(
    tile: Tile,
    cuts: &[Cut],
    offsets: &[usize],
    x: &[T],
    from: Places<I>,
    out: SharedSlice<T>,
    to: Places<I>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let items = Items::new(tile, cuts, offsets);
        let get =
            |place: u32| (*x.get_unchecked(from.of(items.get(place))), to.of(items.get(place)));
        tile.transfer(items.len(), get, |_, (item, index)| out.set(index, item));
    }
}

/// What a check's kernel returns where it has no complaint.
pub(super) const FINE: usize = usize::MAX;

impl Operation {
    /// Fails unless the intervals lie within a buffer of this name and length.
    fn lie_within<I: Int>(
        self,
        stream: &Stream,
        (name, starts): (&str, &dyn Storage<I>),
        offsets: &Offsets,
        (buffer, items): (&str, usize),
    ) -> Result<()> {
        stream.check_not_capturing("check intervals")?;
        self.has_len(name, starts, offsets.segments())?;
        let at = if_outside::reduce(stream, len(starts), Min, (starts, offsets, items))?.read()?;
        if at == FINE {
            return Ok(());
        }
        let length = peek(stream, offsets, at + 1)? - peek(stream, offsets, at)?;
        Err(self.error(format!(
            "interval {at} has {length} items from {:?} on, but `{buffer}` has {items}",
            peek(stream, starts, at)?
        )))
    }

    /// Fails if two of the intervals, which lie within a buffer, share an item.
    fn lie_apart<I: Int>(
        self,
        stream: &Stream,
        starts: &dyn Storage<I>,
        offsets: &Offsets,
    ) -> Result<()> {
        let count = len(starts);
        let (mut keys, mut order) = (Buffer::zeros(stream, count)?, Buffer::zeros(stream, count)?);
        start_unless_empty::launch(stream, count, (starts, offsets, &mut keys))?;
        argsort::<usize, usize>(stream, &keys, Ascending, &mut order)?;
        let pairs = count.saturating_sub(1);
        let at = if_overlapping::reduce(stream, pairs, Min, (&order, &keys, offsets))?.read()?;
        if at == FINE {
            return Ok(());
        }
        let (first, second) = (peek(stream, &order, at)?, peek(stream, &order, at + 1)?);
        Err(self.error(format!("intervals {first} and {second} overlap in `out`")))
    }
}

#[kernel]
fn if_outside<I: Int>(i: usize, starts: &[I], offsets: &[usize], items: usize) -> usize {
    let (start, len) = (starts[i] as usize, offsets[i + 1] - offsets[i]);
    if start <= items && len <= items - start { FINE } else { i }
}

#[kernel]
fn start_unless_empty<I: Int>(i: usize, starts: &[I], offsets: &[usize], key: &mut usize) {
    *key = if offsets[i] < offsets[i + 1] { starts[i] as usize } else { usize::MAX };
}

#[kernel]
fn if_overlapping(turn: usize, order: &[usize], starts: &[usize], offsets: &[usize]) -> usize {
    let (i, next) = (order[turn], order[turn + 1]);
    if starts[next] - starts[i] >= offsets[i + 1] - offsets[i] { FINE } else { turn }
}
