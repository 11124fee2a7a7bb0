//! What stands on the merge of two sorted sequences: merges, searches, multisets and joins.
//!
//! Keys that are not sorted by the order given are a fault.

pub(crate) mod cuts;
mod join;
mod path;
mod search;
mod sets;
pub(crate) mod tile;

use gridstride_lang::param::{Storage, StorageMut};
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::kernel;
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Result, Stream};

use crate::arguments::{Operation, len, nothing};
use crate::functions::Compare;
use cuts::{cuts, cuts_of};
use tile::{ONLY_KEYS, WITH_STEPS, merge_tile};

pub use join::{Join, JoinKind, join};
#[doc(hidden)]
pub use path::{Cut, partition_point};
pub(crate) use path::{gallop, merge_path};
pub use search::{lower_bounds, upper_bounds};
pub use sets::{set_difference, set_intersection, set_symmetric_difference, set_union};

/// Merges `a` and `b`, which are sorted, into `out`. Where keys are equal, those of `a` go first.
pub fn merge<K: Element>(
    stream: &Stream,
    a: &dyn Storage<K>,
    b: &dyn Storage<K>,
    order: impl Compare<K>,
    out: &mut dyn StorageMut<K>,
) -> Result<()> {
    Operation("merge").has_len("out", out, len(a) + len(b))?;
    let (a_values, b_values) = (nothing(stream, len(a))?, nothing(stream, len(b))?);
    let mut out_values = nothing(stream, len(out))?;
    merge_pairs(stream, (a, &a_values), (b, &b_values), order, (out, &mut out_values))
}

/// As [`merge`], with a value for each key. The three pairs are `(a_keys, a_values)`,
/// `(b_keys, b_values)` and `(out_keys, out_values)`.
pub fn merge_pairs<K: Element, V: Element, C: Compare<K>>(
    stream: &Stream,
    a: (&dyn Storage<K>, &dyn Storage<V>),
    b: (&dyn Storage<K>, &dyn Storage<V>),
    order: C,
    out: (&mut dyn StorageMut<K>, &mut dyn StorageMut<V>),
) -> Result<()> {
    let (operation, steps) = (Operation("merge_pairs"), len(a.0) + len(b.0));
    operation.has_len("a_values", a.1, len(a.0))?;
    operation.has_len("b_values", b.1, len(b.0))?;
    operation.has_len("out_keys", out.0, steps)?;
    operation.has_len("out_values", out.1, steps)?;
    let tuning = if size_of::<V>() == 0 { ONLY_KEYS } else { WITH_STEPS };
    let (tiling, cuts) = cuts(stream, tuning, (a.0, b.0), order)?;
    let tiles = tiling.covering(steps);
    // SAFETY: the cuts are those of the tiles, and the lengths were just checked.
    unsafe {
        merge_tiles::launch::<K, V, C>(
            stream,
            tiles,
            (&cuts, (a.0, b.0), (a.1, b.1), order, (out.0, out.1)),
        )
    }
}

#[kernel]
unsafe fn merge_tiles<K: Element, V: Element, C: Compare<K>>(
    tile: Tile,
    cuts: &[Cut],
    keys: (&[K], &[K]),
    values: (&[V], &[V]),
    order: C,
    out: (SharedSlice<K>, SharedSlice<V>),
) {
    // SAFETY: the caller's promise.
    unsafe {
        let (first, len) = tile.part(tile.index(), out.0.len());
        let merged =
            merge_tile(tile, keys, cuts_of(tile, cuts), len, order, const { size_of::<V>() > 0 });
        merged.write(tile, values, first, out);
    }
}
