//! Reduces each run of equal keys.
//!
//! A run's total is complete at the head of the next. Each thread goes through its own neighbouring
//! keys, and a scan that also counts the heads brings it what the run had before.

use gridstride_lang::element::{choose, narrow, widen, zero};
use gridstride_lang::param::{Storage, StorageMut};
use gridstride_lang::reducer::{Prefix, Reducer, Sum};
use gridstride_lang::{Element, Int, Scalar, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Reduced, Result, Stream, Tiles, Tuning};

use super::counted;
use crate::arguments::{Operation, len};

const TUNING: Tuning = Tuning { threads: 256, items: 34, is_staged: true, cpu_bytes: 64 << 10 };

fn chain<K, V: Element>(stream: &Stream, len: usize) -> Tiles {
    let size = size_of::<K>().max(4) + size_of::<V>().max(4);
    TUNING.tiling(stream, len, size).chains::<(usize, V)>(1, len)
}

/// For each run of equal `keys`, writes the first of them and its `values`, combined in their order.
/// Returns the number of runs. Both outputs have room for all keys.
///
/// Keys are compared as by [`unique`](super::unique). Half types are combined in `f32`.
pub fn reduce_by_key<
    K: Scalar,
    T: Element,
    S: Element<Widened = T::Widened>,
    R: Reducer<T::Widened>,
>(
    stream: &Stream,
    (keys, values): (&dyn Storage<K>, &dyn Storage<T>),
    reducer: R,
    (out_keys, out_values): (&mut dyn StorageMut<K>, &mut dyn StorageMut<S>),
) -> Result<Reduced<usize>> {
    let (operation, len) = (Operation("reduce_by_key"), len(keys));
    operation.has_len("values", values, len)?;
    operation.has_room("out_keys", out_keys, len)?;
    operation.has_room("out_values", out_values, len)?;
    // SAFETY: the tiles cover the keys, and the lengths were just checked.
    unsafe {
        counted(stream, len, |count| {
            let tiles = chain::<K, T::Widened>(stream, len);
            reduce_values::launch::<K, T, R, S>(
                stream,
                tiles,
                (keys, values, reducer, out_keys, out_values, count),
            )
        })
    }
}

#[kernel]
unsafe fn reduce_values<K: Scalar, T: Element, R: Reducer<T::Widened>, S>(
    tile: Tile,
    keys: &[K],
    values: &[T],
    reducer: R,
    out_keys: SharedSlice<K>,
    out_values: SharedSlice<S>,
    count: SharedSlice<usize>,
) where
    S: Element<Widened = T::Widened>,
{
    tile.prefetch(values, tile.part(tile.index(), keys.len()).0, false);
    // SAFETY: the caller's promise.
    unsafe {
        let value = |index: usize| widen(*values.get_unchecked(index));
        reduce_runs(tile, keys, value, reducer, (out_keys, out_values, count));
    }
}

/// Writes the first item of each run of equal ones, and the run's length. Returns the number of
/// runs. Both outputs have room for all items.
///
/// Items are compared as by [`unique`](super::unique).
pub fn run_length_encode<T: Scalar, I: Int>(
    stream: &Stream,
    x: &dyn Storage<T>,
    (out_items, out_lengths): (&mut dyn StorageMut<T>, &mut dyn StorageMut<I>),
) -> Result<Reduced<usize>> {
    let (operation, len) = (Operation("run_length_encode"), len(x));
    operation.can_number::<I>(len + 1)?;
    operation.has_room("out_items", out_items, len)?;
    operation.has_room("out_lengths", out_lengths, len)?;
    // SAFETY: the tiles cover `x`, and the lengths were just checked.
    unsafe {
        counted(stream, len, |count| {
            count_runs::launch(
                stream,
                chain::<T, I>(stream, len),
                (x, out_items, out_lengths, count),
            )
        })
    }
}

#[kernel]
unsafe fn count_runs<T: Scalar, I: Int>(
    tile: Tile,
    x: &[T],
    out_items: SharedSlice<T>,
    out_lengths: SharedSlice<I>,
    count: SharedSlice<usize>,
) {
    // SAFETY: the caller's promise.
    unsafe { reduce_runs(tile, x, |_| I::ONE, Sum, (out_items, out_lengths, count)) }
}

/// Combines pairs of a number of heads and the values from the last head on.
#[device]
#[derive(Clone, Copy)]
struct ByRun<R: Element>(R);

#[device]
impl<I: Int, V, R: Reducer<V>> Reducer<(I, V)> for ByRun<R> {
    fn identity(self) -> (I, V) {
        (I::ZERO, self.0.identity())
    }

    fn combine(self, a: (I, V), b: (I, V)) -> (I, V) {
        (a.0 + b.0, if b.0 != I::ZERO { b.1 } else { self.0.combine(a.1, b.1) })
    }
}

/// # Safety
///
/// The tiles are one chain over the keys, for a count and a value. Every thread gets here once. The
/// outputs have room for all keys.
#[device]
unsafe fn reduce_runs<K: Scalar, S: Element>(
    tile: Tile,
    keys: &[K],
    value: impl Fn(usize) -> S::Widened,
    reducer: impl Reducer<S::Widened>,
    (out_keys, out_values, count): (SharedSlice<K>, SharedSlice<S>, SharedSlice<usize>),
) {
    let ((start, len), items) = (tile.part(tile.index(), keys.len()), tile.items());
    let (tile_keys, values) = (tile.shared::<K>(tile.len()), tile.shared::<S::Widened>(tile.len()));
    // For each of this thread's keys: whether it is a head, itself, and its run's total before it.
    let own = tile.local((false, zero::<K>(), reducer.identity()), items);
    let first = tile.thread() * items as u32;
    tile.prefetch(keys, start, false);
    // SAFETY: the caller's promise. Barriers part the writes to each array from its reads.
    unsafe {
        let get = |place: u32| {
            (*keys.get_unchecked(start + place as usize), value(start + place as usize))
        };
        tile.transfer(len, get, |place, (key, value)| {
            tile_keys.set(place, key);
            values.set(place, value);
        });
        let mut previous = *keys.get_unchecked(start.saturating_sub(1));
        tile.barrier();
        if first > 0 {
            previous = tile_keys.get(first.min(len) - 1);
        }
        let (mut heads, mut total) = (0_u32, reducer.identity());
        #[unroll]
        for k in 0..items {
            if first + (k as u32) < len {
                let (key, value) = (tile_keys.get(first + k as u32), values.get(first + k as u32));
                let is_head = (key != previous) | (k == 0 && start + first as usize == 0);
                (own[k], previous, heads) = ((is_head, key, total), key, heads + is_head as u32);
                total = reducer.combine(choose(is_head, reducer.identity(), total), value);
            }
        }
        let (Prefix { exclusive: (earlier, carried), inclusive: _ }, (tile_heads, rest)) =
            tile.scan_threads(ByRun(reducer), (heads, total));
        tile.barrier();

        // The tile's memory now gets each head, with the total of the run that ends there.
        let mut rank = earlier;
        #[unroll]
        for k in 0..items {
            let (is_head, key, total) = own[k];
            if is_head {
                tile_keys.set(rank, key);
                values.set(
                    rank,
                    if rank == earlier { reducer.combine(carried, total) } else { total },
                );
                rank += 1;
            }
        }
        let (runs, carried) = tile.before(ByRun(reducer), (tile_heads as usize, rest));
        tile.for_each(tile_heads, |rank| {
            let (run, total) = (runs + rank as usize, values.get(rank));
            out_keys.set(run, tile_keys.get(rank));
            if run > 0 {
                let total = if rank == 0 { reducer.combine(carried, total) } else { total };
                out_values.set(run - 1, narrow(total));
            }
        });
        if tile.index() + 1 == tile.chain_len() && tile.thread() == 0 {
            let (runs, total) =
                ByRun(reducer).combine((runs, carried), (tile_heads as usize, rest));
            out_values.set(runs - 1, narrow(total));
            count.set(0, runs);
        }
    }
}
