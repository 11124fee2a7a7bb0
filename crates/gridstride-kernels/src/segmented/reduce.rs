//! Reduces each segment (after Merrill and Garland, 2016).
//!
//! A tile finishes the segments that end in it, but for the first, which may have begun earlier. A
//! scan over the tiles' loose ends then finishes those.
//!
//! Where no segment is much longer than the mean, a GPU needs neither the path nor the second pass:
//! a group of lanes takes each segment.

use gridstride_lang::element::{narrow, widen};
use gridstride_lang::param::{Fixed, Storage, StorageMut};
use gridstride_lang::reducer::{Reducer, Scan, Segmented};
use gridstride_lang::{Element, Int, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Tile, WARP_SIZE, has_lanes, prefetch};
use gridstride_runtime::{Buffer, DeviceId, Offsets, Result, Stream, Tuning};

use super::path::{Path, Stretch, slack};
use crate::arguments::{Operation, len};
use crate::lines::lanes_along;
use crate::merge::Cut;
use crate::reduce::along::{reduce_in_group, reduce_range};

const TUNING: Tuning = Tuning { threads: 128, items: 27, is_staged: true, cpu_bytes: 128 << 10 };
const GROUPS: Tuning = Tuning { threads: 64, items: 16, is_staged: false, cpu_bytes: 0 };
/// Segments are even if their mean is at least this, and none is this many times the mean.
const LEAST_EVEN_MEAN: usize = 64;
const UNEVEN: usize = 4;
/// A warp gets through a segment of the first length in no time, and over the second a sum drifts.
const LONG: (usize, usize) = (2 << 10, 128 << 10);
const LOOSE_ENDS: Tuning = Tuning { threads: 256, items: 4, is_staged: false, cpu_bytes: 32 << 10 };

/// Sets `out[i]` to the items of segment `i`, combined in their order. An empty segment gives the
/// reducer's identity. Half types are combined in `f32`.
pub fn segmented_reduce<T: Element, S: Element<Widened = T::Widened>, R: Reducer<T::Widened>>(
    stream: &Stream,
    x: &dyn Storage<T>,
    offsets: &Offsets,
    reducer: R,
    out: &mut dyn StorageMut<S>,
) -> Result<()> {
    let operation = Operation("segmented_reduce");
    operation.is_cut_by(len(x), offsets)?;
    operation.has_len("out", out, offsets.segments())?;
    let mean = len(x) / offsets.segments().max(1);
    if stream.device() != DeviceId::Cpu && R::COMMUTES && are_even(stream, offsets, mean) {
        let tiling = GROUPS.tiling(stream, len(x), size_of::<T::Widened>());
        let (lanes, tiling) = lanes_along(tiling, mean.max(1));
        let tiles = tiling.tiles(offsets.segments().div_ceil(tiling.threads / lanes));
        // SAFETY: the lengths were just checked, and a run has one item.
        return unsafe {
            reduce_even::launch::<T, R, S>(stream, tiles, (Fixed(lanes), offsets, x, reducer, out))
        };
    }
    let path = Path::new(stream, (TUNING, size_of::<T::Widened>()), offsets, len(x))?;
    // SAFETY: the path is that of the offsets, and the lengths were just checked.
    unsafe {
        in_two_passes(stream, &path, reducer, out, |out, loose| {
            reduce_items::launch::<T, R, S>(
                stream,
                path.tiles(),
                (&path.cuts, offsets, x, reducer, out, loose),
            )
        })
    }
}

/// Whether a group would neither keep its warp waiting, nor the device at the end.
fn are_even(stream: &Stream, offsets: &Offsets, mean: usize) -> bool {
    let per_warp = offsets.end() / stream.limits().team_lanes() * WARP_SIZE;
    mean >= LEAST_EVEN_MEAN
        && offsets.longest() <= (UNEVEN * mean).min((per_warp / UNEVEN).clamp(LONG.0, LONG.1))
}

#[kernel]
unsafe fn reduce_even<T: Element, R: Reducer<T::Widened>, S: Element<Widened = T::Widened>>(
    tile: Tile,
    Fixed(lanes): Fixed<usize>,
    offsets: &[usize],
    x: &[T],
    reducer: R,
    out: SharedSlice<S>,
) {
    let (group, segment) = (tile.grid().lanes(lanes), tile.grid().index() / lanes);
    // SAFETY: the caller's promise, and each segment has one group.
    unsafe {
        if segment < out.len() {
            let range = (*offsets.get_unchecked(segment), *offsets.get_unchecked(segment + 1));
            let read =
                |index: usize, run: &mut [T::Widened]| run[0] = widen(*x.get_unchecked(index));
            let total = reduce_in_group(tile, group, range, reducer, read);
            if group.rank() == 0 {
                out.set(segment, narrow(total));
            }
        }
    }
}

#[kernel]
unsafe fn reduce_items<T: Element, R: Reducer<T::Widened>, S: Element<Widened = T::Widened>>(
    tile: Tile,
    cuts: &[Cut],
    offsets: &[usize],
    x: &[T],
    reducer: R,
    out: SharedSlice<S>,
    loose: SharedSlice<T::Widened>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let stretch = Stretch::new(tile, cuts);
        tile.prefetch(x, stretch.first.b, false);
        let item = |index: usize| widen(*x.get_unchecked(index));
        reduce_stretch(tile, stretch, offsets, item, reducer, (out, loose));
    }
}

/// Has `first_pass` launch [`reduce_stretch()`] over the path, and finishes what that leaves.
///
/// # Safety
///
/// It does so, and `out` has an element for each segment.
pub unsafe fn in_two_passes<S: Element, R: Reducer<S::Widened>>(
    stream: &Stream,
    path: &Path,
    reducer: R,
    out: &mut dyn StorageMut<S>,
    first_pass: impl FnOnce(&mut dyn StorageMut<S>, &mut Buffer<S::Widened>) -> Result<()>,
) -> Result<()> {
    let tiles = path.tiles().count();
    // SAFETY: the caller's promise. The first pass writes each loose end that the second reads.
    unsafe {
        let mut loose = crate::reduce::totals(stream, 2 * tiles)?;
        first_pass(out, &mut loose)?;
        let tiling = LOOSE_ENDS.tiling(stream, tiles, size_of::<S::Widened>());
        let chain = tiling.chains::<(S::Widened, bool)>(1, tiles);
        join_loose_ends::launch::<S, R>(stream, chain, (&path.cuts, &loose, reducer, out))
    }
}

/// Combines `item(index)` for this tile's segments. Two elements of `loose` get the part of the
/// first segment that ends here, if one does, and what follows the last end.
///
/// # Safety
///
/// As for [`Stretch::walk`]. `out` has an element for each segment, and `loose` two for each tile.
#[device]
pub unsafe fn reduce_stretch<I: Int, S: Element>(
    tile: Tile,
    stretch: Stretch,
    offsets: &[I],
    item: impl Fn(usize) -> S::Widened,
    reducer: impl Reducer<S::Widened>,
    (out, loose): (SharedSlice<S>, SharedSlice<S::Widened>),
) {
    // SAFETY: the caller's promise. Each segment ends in one thread.
    unsafe {
        let finish = |segment: u32, total: S::Widened| match segment {
            0 => loose.set(2 * tile.index(), total),
            _ => out.set(stretch.first.a + segment as usize, narrow(total)),
        };
        if !has_lanes() {
            let rest = one_by_one(stretch, offsets, item, reducer, finish);
            return loose.set(2 * tile.index() + 1, rest);
        }
        let values = tile.shared::<S::Widened>(tile.len());
        // Loads that start with a cache line take fewer requests, so a few earlier items come too.
        let extra = stretch.first.b as u32 % slack(tile.threads() as usize) as u32;
        let get = |place: u32| item(stretch.first.b - extra as usize + place as usize);
        if tile.thread() == 0 {
            prefetch(offsets, stretch.first.a + 1);
        }
        tile.transfer(extra + stretch.items, get, |place, value| values.set(place, value));

        // The first segment that ends in a thread may have begun in an earlier one.
        let (mut total, mut first_total, mut first_end) =
            (reducer.identity(), reducer.identity(), NONE);
        stretch.walk(tile, offsets, |is_end, segment, place| {
            if !is_end {
                total = reducer.combine(total, values.get(extra + place));
                return;
            }
            if first_end == NONE {
                (first_end, first_total) = (segment, total);
            } else {
                out.set(stretch.first.a + segment as usize, narrow(total));
            }
            total = reducer.identity();
        });
        let (prefix, rest) = tile.scan_threads(Segmented(reducer), (total, first_end != NONE));
        if first_end != NONE {
            finish(first_end, reducer.combine(prefix.exclusive.0, first_total));
        }
        if tile.thread() == 0 {
            loose.set(2 * tile.index() + 1, rest.0);
        }
    }
}

const NONE: u32 = u32::MAX;

/// A CPU's way: calls `finish` for each segment that ends, and returns what follows the last.
#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
fn one_by_one<I: Int, V: Element>(
    stretch: Stretch,
    offsets: &[I],
    item: impl Fn(usize) -> V,
    reducer: impl Reducer<V>,
    finish: impl Fn(u32, V),
) -> V {
    // A reference to the closure would be called through a shim that is not inlined.
    #[allow(clippy::redundant_closure)]
    let total = |items| {
        reduce_range(
            reducer,
            items,
            #[inline(always)]
            |index| item(index),
        )
    };
    let mut start = stretch.first.b;
    for (segment, end) in (0..stretch.ends).zip(&offsets[stretch.first.a + 1..]) {
        finish(segment, total(start..end.cast()));
        start = end.cast();
    }
    total(start..stretch.first.b + stretch.items as usize)
}

#[kernel]
unsafe fn join_loose_ends<S: Element, R: Reducer<S::Widened>>(
    tile: Tile,
    cuts: &[Cut],
    loose: &[S::Widened],
    reducer: R,
    out: SharedSlice<S>,
) {
    // SAFETY: the caller's promise. Each segment is the first to end in one tile at most.
    unsafe {
        let segment = |number: usize| cuts.get_unchecked(number).a;
        let read = |first: usize, run: &mut [(S::Widened, bool)]| {
            #[unroll]
            for k in 0..run.len() {
                let number = first + k;
                run[k] =
                    (*loose.get_unchecked(2 * number + 1), segment(number) < segment(number + 1));
            }
        };
        let write = |first: usize, run: &[(S::Widened, bool)]| {
            #[unroll]
            for k in 0..run.len() {
                let number = first + k;
                if segment(number) < segment(number + 1) {
                    let total = reducer.combine(run[k].0, *loose.get_unchecked(2 * number));
                    out.set(segment(number), narrow(total));
                }
            }
        };
        tile.scan(Scan::exclusive(Segmented(reducer)), cuts.len() - 1, read, write);
    }
}
