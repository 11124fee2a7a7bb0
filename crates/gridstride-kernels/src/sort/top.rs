//! The first `k` keys of each row, in a time that does not depend on the keys.
//!
//! Cut a row into groups, and let each be led by its best key. The `k` best keys then lie in the `k`
//! groups with the best leaders, since each of those groups has a key that beats any in the others.
//! So one pass over the row leaves two much smaller problems of the same kind.

use gridstride_lang::param::{Storage, StorageMut};
use gridstride_lang::reducer::Min;
use gridstride_lang::{Int, Scalar};
use gridstride_macros::kernel;
use gridstride_runtime::{Buffer, Result, Stream};

use super::encoding::Encoding;
use super::pairs::{Source, Target, spare};
use super::{by_rank, sort_rows};
use crate::arguments::{Operation, Span, bits, span, span_mut};
use crate::functions::{Ascending, Direction};
use crate::lines::{Axis, Lines, Operands};
use crate::reduce::along::reduce_chunks;

/// With smaller groups, it is faster to sort the whole row.
const LEAST_GROUP: usize = 4;

/// For each row of `keys`, which has the shape `[rows, len]`: the first `k` keys that a stable sort
/// would give, and their indices in the row. Both outputs have the shape `[rows, k]`.
///
/// `Descending` gives the greatest. NaNs come last in both directions.
pub fn top_k<K: Scalar, I: Int>(
    stream: &Stream,
    keys: &dyn Storage<K>,
    [rows, len]: [usize; 2],
    k: usize,
    direction: impl Direction,
    (out_keys, out_indices): (&mut dyn StorageMut<K>, &mut dyn StorageMut<I>),
) -> Result<()> {
    let operation = Operation("top_k");
    operation.has_shape("keys", keys, [rows, len])?;
    operation.require(k <= len, || format!("cannot take {k} keys from rows of {len}"))?;
    operation.has_shape("out_keys", out_keys, [rows, k])?;
    operation.has_shape("out_indices", out_indices, [rows, k])?;
    operation.can_number::<I>(len)?;
    if rows * k == 0 {
        return Ok(());
    }
    let best =
        Rows { count: rows, k }.best(stream, bits(keys)?, Encoding::new::<K, _>(direction))?;
    take_keys::launch(
        stream,
        rows * k,
        (keys, (len, k), &best.indices, best.step, out_keys, out_indices),
    )
}

#[derive(Clone, Copy)]
struct Rows {
    count: usize,
    k: usize,
}

/// Each row has `step` indices, of which the first `k` are those of its best keys, in order.
struct Best {
    indices: Buffer<usize>,
    step: usize,
}

impl Rows {
    fn best<B: Int>(
        self,
        stream: &Stream,
        keys: Span<'_, B>,
        encoding: Encoding<B>,
    ) -> Result<Best> {
        let (Self { count, k }, all) = (self, keys.shape()[0]);
        let len = all / count;
        let group = 1 << (len / k).isqrt().ilog2();
        // SAFETY: each buffer is written whole by the call that follows it.
        unsafe {
            if group < LEAST_GROUP {
                let (mut sorted, mut indices) = spare(stream, all)?;
                let (source, out) =
                    (Source { keys, values: None }, Target::new(&mut sorted, &mut indices)?);
                by_rank(stream, source, len, encoding, out)?;
                return Ok(Best { indices, step: len });
            }
            let groups = len.div_ceil(group);
            let mut leaders = Buffer::<B>::uninit(stream, count * groups)?;
            let rows = Axis { extent: count, from: len, to: groups };
            let lines = Lines::new(Axis { extent: len, from: 1, to: 1 }, [rows]).in_chunks(group);
            let mut operands = Operands { lines, x: keys, out: span_mut(&mut leaders)? };
            reduce_chunks(stream, &mut operands, encoding, Min)?;
            let best = self.best(stream, span(&leaders)?, Encoding::PLAIN)?;

            // Among equal keys the earlier wins, so the groups must keep their order.
            let (mut unordered, mut chosen) = spare(stream, count * k)?;
            take_indices::launch(
                stream,
                count * k,
                (&best.indices, (best.step, k), &mut unordered),
            )?;
            sort_rows::<usize>(stream, &unordered, [count, k], Ascending, &mut chosen)?;
            let mut members = Buffer::<B>::uninit(stream, count * k * group)?;
            let sizes = (len, k, group.ilog2());
            gather_groups::launch(
                stream,
                members.len(),
                (&keys, encoding, &chosen, sizes, &mut members),
            )?;
            let best = self.best(stream, span(&members)?, Encoding::PLAIN)?;

            let mut indices = unordered;
            find_members::launch(
                stream,
                count * k,
                (&best.indices, best.step, &chosen, sizes, &mut indices),
            )?;
            Ok(Best { indices, step: k })
        }
    }
}

#[kernel]
fn take_indices(i: usize, indices: &[usize], (step, k): (usize, usize), out: &mut usize) {
    *out = indices[i / k * step + i % k];
}

/// The ranks of the chosen groups' keys. The last group of a row may need padding, which comes last.
#[kernel]
fn gather_groups<B: Int>(
    i: usize,
    keys: &[B],
    encoding: Encoding<B>,
    chosen: &[usize],
    (len, k, group_bits): (usize, usize, u32),
    out: &mut B,
) {
    let (slot, member) = (i >> group_bits, i & ((1 << group_bits) - 1));
    let index = chosen[slot] << group_bits | member;
    *out = if index < len { encoding.rank(keys[slot / k * len + index]) } else { B::HIGHEST };
}

/// Turns indices among the chosen groups' keys into indices in the row.
#[kernel]
fn find_members(
    i: usize,
    indices: &[usize],
    step: usize,
    chosen: &[usize],
    (_, k, group_bits): (usize, usize, u32),
    out: &mut usize,
) {
    let index = indices[i / k * step + i % k];
    *out =
        chosen[i / k * k + (index >> group_bits)] << group_bits | index & ((1 << group_bits) - 1);
}

#[kernel]
fn take_keys<K: Scalar, I: Int>(
    i: usize,
    keys: &[K],
    (len, k): (usize, usize),
    indices: &[usize],
    step: usize,
    out_key: &mut K,
    out_index: &mut I,
) {
    let index = indices[i / k * step + i % k];
    (*out_key, *out_index) = (keys[i / k * len + index], index as I);
}
