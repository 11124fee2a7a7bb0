//! Counts the items in each bin.

pub(crate) mod count;

use std::ops::RangeInclusive;

use gridstride_lang::param::{Storage, StorageMut};
use gridstride_lang::reducer::Min;
use gridstride_lang::{Float, Int, Num, SharedSlice};
use gridstride_macros::kernel;
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Buffer, Result, Stream};

use crate::arguments::{Operation, len};
use crate::merge::partition_point;
use count::Plan;

/// Sets `counts` to the number of items in each of as many equal parts of `range`.
///
/// A bin includes its lower edge, and the last also its upper one. NaNs and items outside the range
/// are not counted. The edges are rounded to `f32` for items of `f32` or a half type, so that an item
/// of 0.7 lies on an edge of 0.7. All other items are compared as `f64`.
pub fn histogram<T: Num>(
    stream: &Stream,
    x: &dyn Storage<T>,
    range: RangeInclusive<f64>,
    counts: &mut dyn StorageMut<usize>,
) -> Result<()> {
    let (operation, (low, high), bins) = (Operation("histogram"), range.into_inner(), len(counts));
    operation.require(bins > 0, || "`counts` is empty, so there are no bins".to_owned())?;
    let step = (high - low) / bins as f64;
    operation.require(step.is_normal() && step > 0.0, || {
        format!("cannot cut {low:?}..={high:?} into {bins} bins: it must be finite, and ascend")
    })?;
    if const { T::TYPE.is_float() && size_of::<T>() <= size_of::<f32>() } {
        count_between(stream, x, &even_edges::<f32>(stream, bins, (low, high, step))?, counts)
    } else {
        count_between(stream, x, &even_edges::<f64>(stream, bins, (low, high, step))?, counts)
    }
}

fn even_edges<E: Float>(stream: &Stream, bins: usize, range: (f64, f64, f64)) -> Result<Buffer<E>> {
    // SAFETY: the launch writes each.
    let mut edges = unsafe { Buffer::uninit(stream, bins + 1)? };
    even_edge::launch(stream, bins + 1, (bins, range, &mut edges)).map(|()| edges)
}

#[kernel]
fn even_edge<E: Float>(k: usize, bins: usize, (low, high, step): (f64, f64, f64), edge: &mut E) {
    *edge = (if k == bins { high } else { k as f64 * step + low }) as E;
}

/// As [`histogram`], where bin `i` reaches from `edges[i]` to `edges[i + 1]`. It waits, to check that
/// they ascend.
pub fn histogram_with_edges<T: Num>(
    stream: &Stream,
    x: &dyn Storage<T>,
    edges: &dyn Storage<T>,
    counts: &mut dyn StorageMut<usize>,
) -> Result<()> {
    let (operation, bins) = (Operation("histogram_with_edges"), len(counts));
    operation.require(bins > 0, || "`counts` is empty, so there are no bins".to_owned())?;
    operation.has_len("edges", edges, bins + 1)?;
    stream.check_not_capturing("check edges")?;
    let bin = reversed_bin::reduce(stream, bins, Min, (edges,))?.read()?;
    operation.require(bin == usize::MAX, || format!("the edges of bin {bin} do not ascend"))?;
    count_between(stream, x, edges, counts)
}

#[kernel]
fn reversed_bin<T: Num>(bin: usize, edges: &[T]) -> usize {
    if edges[bin] <= edges[bin + 1] { usize::MAX } else { bin }
}

/// There is a bin, and one more edge.
fn count_between<T: Num, E: Num>(
    stream: &Stream,
    x: &dyn Storage<T>,
    edges: &dyn Storage<E>,
    counts: &mut dyn StorageMut<usize>,
) -> Result<()> {
    let (tiles, plan) = Plan::new(stream, x, counts)?;
    // SAFETY: the plan is for these buffers, and the callers have checked the lengths.
    unsafe { count_items::launch(stream, tiles, (plan, x, edges, counts)) }
}

#[kernel]
unsafe fn count_items<T: Num, E: Num>(
    tile: Tile,
    plan: Plan,
    x: &[T],
    edges: &[E],
    counts: SharedSlice<usize>,
) {
    // SAFETY: the caller's promise. Neither the guess nor the search goes beyond the last bin.
    unsafe {
        let (edge, last) = (|k: usize| *edges.get_unchecked(k), counts.len() - 1);
        let (low, high) = (edge(0), edge(last + 1));
        // An `f32` holds every number up to the greatest guess.
        let (scale, most) =
            (counts.len() as f32 / (high as f32 - low as f32), last.min(1 << 24) as f32);
        plan.count(tile, x, counts, |item, bins| {
            let item = item as E;
            if item >= low && item <= high {
                // Where the edges are even, the guess is nearly always right.
                let guess = ((item as f32 - low as f32) * scale).min(most) as u32 as usize;
                let is_right = (edge(guess) <= item) & (item < edge(guess + 1));
                let search = || partition_point(0, last, |bin| item >= edge(bin + 1));
                bins.add(if is_right { guess } else { search() });
            }
        });
    }
}

/// Sets `counts[i]` to the number of `indices` that are `i`. One that is out of range is a fault.
pub fn bincount<I: Int>(
    stream: &Stream,
    indices: &dyn Storage<I>,
    counts: &mut dyn StorageMut<usize>,
) -> Result<()> {
    let (tiles, plan) = Plan::new(stream, indices, counts)?;
    // SAFETY: the plan is for these buffers.
    unsafe { count_indices::launch(stream, tiles, (plan, indices, counts)) }
}

#[kernel]
unsafe fn count_indices<I: Int>(tile: Tile, plan: Plan, indices: &[I], counts: SharedSlice<usize>) {
    // SAFETY: the caller's promise, and the bin is checked.
    unsafe {
        plan.count(tile, indices, counts, |index, bins| {
            assert!((index as usize) < counts.len(), "an index of `bincount` is out of range");
            bins.add(index as usize);
        });
    }
}
