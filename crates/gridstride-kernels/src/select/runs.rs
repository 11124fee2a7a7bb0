//! Reduces each run of equal keys, as one scan that also counts the runs.

use gridstride_lang::element::{narrow, widen};
use gridstride_lang::param::{Storage, StorageMut};
use gridstride_lang::reducer::{Reducer, Scan, Sum};
use gridstride_lang::{Element, Scalar, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Reduced, Result, Stream, Tiles, Tuning};

use super::is_head;
use crate::arguments::{Operation, len};

const TUNING: Tuning = Tuning { threads: 256, items: 64, is_staged: false, cpu_bytes: 64 << 10 };
/// Each lane scans this many neighbours on its own, which spares shuffles.
const WIDTH: usize = 4;

fn chain<V: Element>(stream: &Stream, len: usize) -> Tiles {
    let tiling = TUNING.tiling(stream, len, size_of::<(usize, V)>());
    tiling.in_runs(WIDTH.min(tiling.items)).chains::<(usize, V)>(1, len)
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
    keys: &dyn Storage<K>,
    values: &dyn Storage<T>,
    reducer: R,
    out_keys: &mut dyn StorageMut<K>,
    out_values: &mut dyn StorageMut<S>,
) -> Result<Reduced<usize>> {
    let (operation, len) = (Operation("reduce_by_key"), len(keys));
    operation.has_len("values", values, len)?;
    operation.has_room("out_keys", out_keys, len)?;
    operation.has_room("out_values", out_values, len)?;
    // SAFETY: the tiles cover the keys, and the lengths were just checked.
    Reduced::written_by(stream, |count| unsafe {
        let tiles = chain::<T::Widened>(stream, len);
        reduce_values::launch::<K, T, R, S>(
            stream,
            tiles,
            (keys, values, reducer, out_keys, out_values, count),
        )
    })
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
pub fn run_length_encode<T: Scalar>(
    stream: &Stream,
    x: &dyn Storage<T>,
    out_items: &mut dyn StorageMut<T>,
    out_lengths: &mut dyn StorageMut<usize>,
) -> Result<Reduced<usize>> {
    let (operation, len) = (Operation("run_length_encode"), len(x));
    operation.has_room("out_items", out_items, len)?;
    operation.has_room("out_lengths", out_lengths, len)?;
    // SAFETY: the tiles cover `x`, and the lengths were just checked.
    Reduced::written_by(stream, |count| unsafe {
        count_runs::launch(stream, chain::<usize>(stream, len), (x, out_items, out_lengths, count))
    })
}

#[kernel]
unsafe fn count_runs<T: Scalar>(
    tile: Tile,
    x: &[T],
    out_items: SharedSlice<T>,
    out_lengths: SharedSlice<usize>,
    count: SharedSlice<usize>,
) {
    // SAFETY: the caller's promise.
    unsafe { reduce_runs(tile, x, |_| 1_usize, Sum, (out_items, out_lengths, count)) }
}

/// Combines pairs of a number of heads and the values from the last head on.
#[device]
#[derive(Clone, Copy)]
struct ByRun<R: Element>(R);

#[device]
impl<V, R: Reducer<V>> Reducer<(usize, V)> for ByRun<R> {
    fn identity(self) -> (usize, V) {
        (0, self.0.identity())
    }

    fn combine(self, a: (usize, V), b: (usize, V)) -> (usize, V) {
        (a.0 + b.0, if b.0 != 0 { b.1 } else { self.0.combine(a.1, b.1) })
    }
}

/// # Safety
///
/// As for [`Tile::scan`] over the keys, and the outputs have room for all of them.
#[device]
unsafe fn reduce_runs<K: Scalar, S: Element>(
    tile: Tile,
    keys: &[K],
    value: impl Fn(usize) -> S::Widened,
    reducer: impl Reducer<S::Widened>,
    (out_keys, out_values, count): (SharedSlice<K>, SharedSlice<S>, SharedSlice<usize>),
) {
    tile.prefetch(keys, tile.part(tile.index(), keys.len()).0, false);
    // SAFETY: the caller's promise. A run has one head and one last item.
    unsafe {
        let read = |first: usize, run: &mut [(usize, S::Widened)]| {
            #[unroll]
            for k in 0..run.len() {
                run[k] = (is_head(keys, first + k) as usize, value(first + k));
            }
        };
        let write = |first: usize, run: &[(usize, S::Widened)]| {
            #[unroll]
            for k in 0..run.len() {
                let (index, (runs, total)) = (first + k, run[k]);
                if is_head(keys, index) {
                    out_keys.set(runs - 1, *keys.get_unchecked(index));
                }
                if index + 1 == keys.len() {
                    count.set(0, runs);
                }
                if index + 1 == keys.len() || is_head(keys, index + 1) {
                    out_values.set(runs - 1, narrow(total));
                }
            }
        };
        tile.scan(Scan::inclusive(ByRun(reducer)), keys.len(), read, write);
    }
}
