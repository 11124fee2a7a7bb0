//! Stable sorts, which leave their input as it is. Keys keep their bits, a zero's sign included.
//!
//! Scalars in either [`Direction`] are sorted by radix, or by merging where rows are short. Any
//! other order is a [`Compare`], for the merge sorts.

mod block;
mod encoding;
mod merge;
mod pairs;
mod pieces;
mod radix;
mod radix_cpu;
mod radix_gpu;
mod top;

use gridstride_lang::param::{Storage, StorageMut};
use gridstride_lang::{Element, Int, Scalar};
use gridstride_runtime::{Buffer, DeviceId, Offsets, Result, Stream};

use crate::arguments::{Operation, bits, bits_mut, len, nothing, span, span_mut};
use crate::functions::{Compare, Direction};
use encoding::Encoding;
use pairs::{Source, Target};
use pieces::Parts;

pub use top::top_k;

/// Keys and their values, as inputs and as outputs.
type Input<'a, K, V> = (&'a dyn Storage<K>, &'a dyn Storage<V>);
type Output<'a, K, V> = (&'a mut dyn StorageMut<K>, &'a mut dyn StorageMut<V>);

/// The least length from which a radix sort is faster than merging: for one row, and for each of
/// several, which it takes one at a time.
fn least_for_radix(device: DeviceId) -> (usize, usize) {
    match device {
        DeviceId::Cpu => (1 << 9, 1 << 12),
        DeviceId::Sim => (1 << 9, 1 << 10),
        _ => (1 << 14, 1 << 22),
    }
}

/// Sorts `keys` into `out`.
pub fn sort<K: Scalar>(
    stream: &Stream,
    keys: &dyn Storage<K>,
    direction: impl Direction,
    out: &mut dyn StorageMut<K>,
) -> Result<()> {
    only_keys(Operation("sort"), stream, keys, [1, len(keys)], direction, out)
}

/// Sorts keys with their values. `pairs` is `(keys, values)`, and `out` is `(out_keys, out_values)`.
pub fn sort_pairs<K: Scalar, V: Element>(
    stream: &Stream,
    pairs: Input<'_, K, V>,
    direction: impl Direction,
    out: Output<'_, K, V>,
) -> Result<()> {
    with_values(Operation("sort_pairs"), stream, pairs, [1, len(pairs.0)], direction, out)
}

/// Sets `out` to the indices of the `keys`, in their sorted order.
pub fn argsort<K: Scalar, I: Int>(
    stream: &Stream,
    keys: &dyn Storage<K>,
    direction: impl Direction,
    out: &mut dyn StorageMut<I>,
) -> Result<()> {
    only_indices(Operation("argsort"), stream, keys, [1, len(keys)], direction, out)
}

/// As [`sort`], for each row of the `shape`, which is `[rows, len]`.
pub fn sort_rows<K: Scalar>(
    stream: &Stream,
    keys: &dyn Storage<K>,
    shape: [usize; 2],
    direction: impl Direction,
    out: &mut dyn StorageMut<K>,
) -> Result<()> {
    only_keys(Operation("sort_rows"), stream, keys, shape, direction, out)
}

/// As [`sort_pairs`], for each row of the `shape`, which is `[rows, len]`.
pub fn sort_rows_pairs<K: Scalar, V: Element>(
    stream: &Stream,
    pairs: Input<'_, K, V>,
    shape: [usize; 2],
    direction: impl Direction,
    out: Output<'_, K, V>,
) -> Result<()> {
    with_values(Operation("sort_rows_pairs"), stream, pairs, shape, direction, out)
}

/// As [`argsort`], for each row of the `shape`, which is `[rows, len]`. Indices count within a row.
pub fn argsort_rows<K: Scalar, I: Int>(
    stream: &Stream,
    keys: &dyn Storage<K>,
    shape: [usize; 2],
    direction: impl Direction,
    out: &mut dyn StorageMut<I>,
) -> Result<()> {
    only_indices(Operation("argsort_rows"), stream, keys, shape, direction, out)
}

/// Sorts `keys` of any type, up to 1 KiB, into `out`.
pub fn merge_sort<K: Element>(
    stream: &Stream,
    keys: &dyn Storage<K>,
    order: impl Compare<K>,
    out: &mut dyn StorageMut<K>,
) -> Result<()> {
    Operation("merge_sort").has_len("out", out, len(keys))?;
    let (values, mut out_values) = (nothing(stream, len(keys))?, nothing(stream, len(keys))?);
    merge_sort_pairs(stream, (keys, &values), order, (out, &mut out_values))
}

/// As [`merge_sort`], with a value for each key, as [`sort_pairs`] takes them.
pub fn merge_sort_pairs<K: Element, V: Element>(
    stream: &Stream,
    pairs: Input<'_, K, V>,
    order: impl Compare<K>,
    out: Output<'_, K, V>,
) -> Result<()> {
    Operation("merge_sort_pairs").are_pairs(pairs, &out)?;
    let source = Source { keys: span(pairs.0)?, values: Some(span(pairs.1)?) };
    merge::sort(stream, source, Parts::Rows(source.len()), order, &mut Target::new(out.0, out.1)?)
}

/// As [`merge_sort`], for each segment on its own.
pub fn segmented_sort<K: Element>(
    stream: &Stream,
    keys: &dyn Storage<K>,
    offsets: &Offsets,
    order: impl Compare<K>,
    out: &mut dyn StorageMut<K>,
) -> Result<()> {
    let operation = Operation("segmented_sort");
    operation.is_cut_by(len(keys), offsets)?;
    operation.has_len("out", out, len(keys))?;
    let (values, mut out_values) = (nothing(stream, len(keys))?, nothing(stream, len(keys))?);
    segmented_sort_pairs(stream, (keys, &values), offsets, order, (out, &mut out_values))
}

/// As [`merge_sort_pairs`], for each segment on its own.
pub fn segmented_sort_pairs<K: Element, V: Element>(
    stream: &Stream,
    pairs: Input<'_, K, V>,
    offsets: &Offsets,
    order: impl Compare<K>,
    out: Output<'_, K, V>,
) -> Result<()> {
    let operation = Operation("segmented_sort_pairs");
    operation.is_cut_by(len(pairs.0), offsets)?;
    operation.are_pairs(pairs, &out)?;
    let source = Source { keys: span(pairs.0)?, values: Some(span(pairs.1)?) };
    merge::sort(stream, source, Parts::Offsets(offsets), order, &mut Target::new(out.0, out.1)?)
}

impl Operation {
    fn are_pairs<K, V>(self, pairs: Input<'_, K, V>, out: &Output<'_, K, V>) -> Result<()> {
        self.has_len("values", pairs.1, len(pairs.0))?;
        self.has_len("out_keys", out.0, len(pairs.0))?;
        self.has_len("out_values", out.1, len(pairs.0))
    }
}

fn only_keys<K: Scalar>(
    operation: Operation,
    stream: &Stream,
    keys: &dyn Storage<K>,
    shape: [usize; 2],
    direction: impl Direction,
    out: &mut dyn StorageMut<K>,
) -> Result<()> {
    operation.has_shape("keys", keys, shape)?;
    operation.has_len("out", out, len(keys))?;
    let (values, mut out_values) = (nothing(stream, len(keys))?, nothing(stream, len(keys))?);
    with_values(operation, stream, (keys, &values), shape, direction, (out, &mut out_values))
}

fn with_values<K: Scalar, V: Element>(
    operation: Operation,
    stream: &Stream,
    pairs: Input<'_, K, V>,
    shape: [usize; 2],
    direction: impl Direction,
    out: Output<'_, K, V>,
) -> Result<()> {
    operation.has_shape("keys", pairs.0, shape)?;
    operation.are_pairs(pairs, &out)?;
    let source = Source { keys: bits(pairs.0)?, values: Some(span(pairs.1)?) };
    // SAFETY: a sort only moves the keys.
    let out = Target { keys: unsafe { bits_mut(out.0)? }, values: span_mut(out.1)? };
    by_rank(stream, source, shape[1], Encoding::new::<K, _>(direction), out)
}

fn only_indices<K: Scalar, I: Int>(
    operation: Operation,
    stream: &Stream,
    keys: &dyn Storage<K>,
    shape: [usize; 2],
    direction: impl Direction,
    out: &mut dyn StorageMut<I>,
) -> Result<()> {
    operation.has_shape("keys", keys, shape)?;
    operation.has_len("out", out, len(keys))?;
    operation.can_number::<I>(shape[1])?;
    // SAFETY: the sort writes each key before it reads it, and any bits are an integer.
    let (mut sorted, values) = unsafe { (Buffer::uninit(stream, len(keys))?, bits_mut(out)?) };
    let out = Target { keys: span_mut(&mut sorted)?, values };
    let source = Source { keys: bits(keys)?, values: None };
    by_rank(stream, source, shape[1], Encoding::new::<K, _>(direction), out)
}

/// Sorts each row of `row_len` keys by their ranks.
fn by_rank<B: Int, V: Element>(
    stream: &Stream,
    source: Source<'_, B, V>,
    row_len: usize,
    encoding: Encoding<B>,
    mut out: Target<'_, B, V>,
) -> Result<()> {
    let (for_one, for_several) = least_for_radix(stream.device());
    if row_len < if row_len == source.len() { for_one } else { for_several } {
        return merge::sort(stream, source, Parts::Rows(row_len), encoding, &mut out);
    }
    (0..source.len()).step_by(row_len).try_for_each(|start| {
        let (row, ranks) = (start..start + row_len, (encoding, size_of::<B>()));
        radix::sort(stream, source.part(row.clone())?, ranks, &mut out.part(row)?)
    })
}

/// Sorts `indices`, of which there is at least one, as far as they are below `limit`. `order` gets the place
/// that each came from. All three are equally long.
pub(crate) fn sort_indices<I: Int>(
    stream: &Stream,
    indices: &dyn Storage<I>,
    limit: usize,
    sorted: &mut Buffer<I::Unsigned>,
    order: &mut Buffer<usize>,
) -> Result<()> {
    let bytes = limit.saturating_sub(1).max(1).ilog2() as usize / radix::DIGIT_BITS + 1;
    let (source, ranks) =
        (Source { keys: bits(indices)?, values: None }, bytes.min(size_of::<I>()));
    radix::sort(stream, source, (Encoding::PLAIN, ranks), &mut Target::new(sorted, order)?)
}
