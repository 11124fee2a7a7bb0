//! Keeps some items and drops the rest, in their order and in one pass.
//!
//! The number of results stays on the device. They are the first elements of their output, and the
//! others are left as they were.

mod ranks;
mod runs;

use gridstride_lang::element::widen;
use gridstride_lang::param::{Storage, StorageMut};
use gridstride_lang::reducer::check_size;
use gridstride_lang::{Element, Int, Scalar, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Reduced, Result, Stream, Sum, Tiles, Tuning};

use crate::arguments::{Operation, len};
use crate::functions::{Map, Predicate};
use crate::reduce::map_reduce;

pub(crate) use ranks::{compact, counted};
pub use runs::{reduce_by_key, run_length_encode};

const TUNING: Tuning = Tuning { threads: 256, items: 33, is_staged: true, cpu_bytes: 32 << 10 };

fn chain<T>(stream: &Stream, len: usize) -> Tiles {
    const { check_size::<T>() };
    TUNING.tiling(stream, len, size_of::<T>()).chains::<usize>(1, len)
}

/// Copies the items for which `predicate` holds to `out`, which has room for all, and counts them.
pub fn select<T: Element, P: Predicate<T::Widened>>(
    stream: &Stream,
    x: &dyn Storage<T>,
    predicate: P,
    out: &mut dyn StorageMut<T>,
) -> Result<Reduced<usize>> {
    Operation("select").has_room("out", out, len(x))?;
    // SAFETY: the tiles cover `x`, and `out` has room.
    unsafe {
        counted(stream, len(x), |count| {
            select_items::launch::<T, P>(
                stream,
                chain::<T>(stream, len(x)),
                (x, predicate, out, count),
            )
        })
    }
}

#[kernel]
unsafe fn select_items<T: Element, P: Predicate<T::Widened>>(
    tile: Tile,
    x: &[T],
    predicate: P,
    out: SharedSlice<T>,
    count: SharedSlice<usize>,
) {
    let (first, len) = tile.part(tile.index(), x.len());
    tile.prefetch(x, first, false);
    // SAFETY: the caller's promise.
    unsafe {
        let item = |place: u32| {
            let item = *x.get_unchecked(first + place as usize);
            (predicate.holds(widen(item)), item)
        };
        compact(tile, len, item, |rank, item| out.set(rank, item), (false, |_, _| {}), count);
    }
}

/// As [`select`], for the items whose flag is set.
pub fn select_flagged<T: Element>(
    stream: &Stream,
    x: &dyn Storage<T>,
    flags: &dyn Storage<bool>,
    out: &mut dyn StorageMut<T>,
) -> Result<Reduced<usize>> {
    select_by_bytes(stream, x, flags, out)
}

/// The same for flags of one byte that need not be 0 or 1, as another library's are.
pub(crate) fn select_by_bytes<T: Element, F: Scalar>(
    stream: &Stream,
    x: &dyn Storage<T>,
    flags: &dyn Storage<F>,
    out: &mut dyn StorageMut<T>,
) -> Result<Reduced<usize>> {
    let operation = Operation("select_flagged");
    operation.has_len("flags", flags, len(x))?;
    operation.has_room("out", out, len(x))?;
    // SAFETY: the tiles cover `x` and `flags`, and `out` has room.
    unsafe {
        counted(stream, len(x), |count| {
            select_by_flag::launch(stream, chain::<T>(stream, len(x)), (x, flags, out, count))
        })
    }
}

#[kernel]
unsafe fn select_by_flag<T: Element, F: Scalar>(
    tile: Tile,
    x: &[T],
    flags: &[F],
    out: SharedSlice<T>,
    count: SharedSlice<usize>,
) {
    let (first, len) = tile.part(tile.index(), x.len());
    tile.prefetch(x, first, false);
    tile.prefetch(flags, first, false);
    // SAFETY: the caller's promise.
    unsafe {
        let item = |place: u32| {
            let index = first + place as usize;
            (*flags.get_unchecked(index) as u8 != 0, *x.get_unchecked(index))
        };
        compact(tile, len, item, |rank, item| out.set(rank, item), (false, |_, _| {}), count);
    }
}

/// As [`select`], but `out` gets the indices of the items.
pub fn select_indices<T: Element, I: Int, P: Predicate<T::Widened>>(
    stream: &Stream,
    x: &dyn Storage<T>,
    predicate: P,
    out: &mut dyn StorageMut<I>,
) -> Result<Reduced<usize>> {
    let operation = Operation("select_indices");
    operation.can_number::<I>(len(x))?;
    operation.has_room("out", out, len(x))?;
    // SAFETY: the tiles cover `x`, and `out` has room.
    unsafe {
        counted(stream, len(x), |count| {
            select_places::launch::<T, P, I>(
                stream,
                chain::<T>(stream, len(x)),
                (x, predicate, out, count),
            )
        })
    }
}

#[kernel]
unsafe fn select_places<T: Element, P: Predicate<T::Widened>, I: Int>(
    tile: Tile,
    x: &[T],
    predicate: P,
    out: SharedSlice<I>,
    count: SharedSlice<usize>,
) {
    let (first, len) = tile.part(tile.index(), x.len());
    tile.prefetch(x, first, false);
    // SAFETY: the caller's promise.
    unsafe {
        let item =
            |place: u32| (predicate.holds(widen(*x.get_unchecked(first + place as usize))), place);
        let keep = |rank: usize, place: u32| out.set(rank, (first + place as usize) as I);
        compact(tile, len, item, keep, (false, |_, _| {}), count);
    }
}

/// Copies the items for which `predicate` holds to `out`, and then the others, both in their order.
/// Returns the number of the first. It makes two passes.
pub fn partition<T: Element, P: Predicate<T::Widened>>(
    stream: &Stream,
    x: &dyn Storage<T>,
    predicate: P,
    out: &mut dyn StorageMut<T>,
) -> Result<Reduced<usize>> {
    Operation("partition").has_len("out", out, len(x))?;
    let kept = map_reduce(stream, x, Count(predicate), Sum)?;
    // SAFETY: the tiles cover `x`, and `kept` is the number of its items that are kept.
    unsafe {
        counted(stream, len(x), |count| {
            let tiles = chain::<T>(stream, len(x));
            partition_items::launch::<T, P>(stream, tiles, (x, predicate, &kept, out, count))
        })
    }
}

#[device]
#[derive(Clone, Copy)]
struct Count<P: Element>(P);

#[device]
impl<T, P: Predicate<T>> Map<T> for Count<P> {
    type Output = usize;

    fn apply(self, item: T, _: usize) -> usize {
        self.0.holds(item) as usize
    }
}

#[kernel]
unsafe fn partition_items<T: Element, P: Predicate<T::Widened>>(
    tile: Tile,
    x: &[T],
    predicate: P,
    kept: &[usize],
    out: SharedSlice<T>,
    count: SharedSlice<usize>,
) {
    let (first, len) = tile.part(tile.index(), x.len());
    tile.prefetch(x, first, false);
    // SAFETY: the caller's promise. Were the predicate to change its mind, as one with a native body
    // could, items would be dropped and none written twice.
    unsafe {
        let kept = *kept.get_unchecked(0);
        let item = |place: u32| {
            let item = *x.get_unchecked(first + place as usize);
            (predicate.holds(widen(item)), item)
        };
        let put = |index: usize, end: usize, item: T| {
            if index < end {
                out.set(index, item);
            }
        };
        let reject = |rank: usize, item: T| put(kept + rank, out.len(), item);
        compact(tile, len, item, |rank, item| put(rank, kept, item), (true, reject), count);
    }
}

/// Copies the first of each run of equal items to `out`, which has room for all, and counts them.
///
/// Items are compared with `==`, so −0 equals +0, and each NaN is a run of its own. Sort first for
/// the distinct items of the whole buffer.
pub fn unique<T: Scalar>(
    stream: &Stream,
    x: &dyn Storage<T>,
    out: &mut dyn StorageMut<T>,
) -> Result<Reduced<usize>> {
    Operation("unique").has_room("out", out, len(x))?;
    // SAFETY: the tiles cover `x`, and `out` has room.
    unsafe {
        counted(stream, len(x), |count| {
            select_heads::launch(stream, chain::<T>(stream, len(x)), (x, out, count))
        })
    }
}

/// Whether the key at `index`, which exists, starts a run.
#[device]
unsafe fn is_head<K: Scalar>(keys: &[K], index: usize) -> bool {
    // SAFETY: the caller's promise.
    let key = |index: usize| unsafe { *keys.get_unchecked(index) };
    (index == 0) | (key(index - (index > 0) as usize) != key(index))
}

#[kernel]
unsafe fn select_heads<T: Scalar>(
    tile: Tile,
    x: &[T],
    out: SharedSlice<T>,
    count: SharedSlice<usize>,
) {
    let (first, len) = tile.part(tile.index(), x.len());
    tile.prefetch(x, first, false);
    // SAFETY: the caller's promise.
    unsafe {
        let item = |place: u32| {
            let index = first + place as usize;
            (is_head(x, index), *x.get_unchecked(index))
        };
        compact(tile, len, item, |rank, item| out.set(rank, item), (false, |_, _| {}), count);
    }
}
