//! Operations on sorted multisets.
//!
//! The first copy of a key in one set is *matched* with the first in the other, the second with the
//! second, and so on. Each operation is a merge that keeps some keys, by their set and by whether
//! they have a match.

use gridstride_lang::param::{Fixed, Storage, StorageMut};
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Reduced, Result, Stream};

use super::cuts::{cuts, cuts_of};
use super::tile::{Step, WITH_STEPS, merge_tile};
use super::{Cut, gallop};
use crate::arguments::{Operation, len};
use crate::functions::Compare;
use crate::select::{compact, counted};

/// Which keys an operation keeps. Of a match it keeps the key of `a`, if any.
#[device]
#[derive(Clone, Copy)]
struct Keeps {
    only_in_a: bool,
    in_both: bool,
    only_in_b: bool,
}

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident: $only_in_a:literal, $in_both:literal, $only_in_b:literal;)*) => {$(
        $(#[$doc])*
        ///
        /// `a` and `b` are sorted, and so is the result. Returns its length.
        pub fn $name<K: Element>(
            stream: &Stream,
            a: &dyn Storage<K>,
            b: &dyn Storage<K>,
            order: impl Compare<K>,
            out: &mut dyn StorageMut<K>,
        ) -> Result<Reduced<usize>> {
            let keeps = Keeps { only_in_a: $only_in_a, in_both: $in_both, only_in_b: $only_in_b };
            combine(Operation(stringify!($name)), stream, (a, b), keeps, order, out)
        }
    )*};
}

operations! {
    /// Each key as often as it is in the set that has more of it. `out` has room for both.
    set_union: true, true, true;
    /// Each key as often as it is in the set that has fewer of it. `out` has room for the shorter.
    set_intersection: false, true, false;
    /// Each key as many times as `a` has more of it than `b`. `out` has room for `a`.
    set_difference: true, false, false;
    /// Each key as many times as one set has more of it than the other. `out` has room for both.
    set_symmetric_difference: true, false, true;
}

fn combine<K: Element, C: Compare<K>>(
    operation: Operation,
    stream: &Stream,
    (a, b): (&dyn Storage<K>, &dyn Storage<K>),
    keeps: Keeps,
    order: C,
    out: &mut dyn StorageMut<K>,
) -> Result<Reduced<usize>> {
    let most = match keeps {
        Keeps { only_in_b: true, .. } => len(a) + len(b),
        Keeps { only_in_a: true, .. } => len(a),
        _ => len(a).min(len(b)),
    };
    operation.has_room("out", out, most)?;
    let (tiling, cuts) = cuts(stream, WITH_STEPS, (a, b), order)?;
    let tiles = tiling.chains::<usize>(1, len(a) + len(b));
    // SAFETY: the cuts are those of the tiles.
    unsafe {
        counted(stream, len(a) + len(b), |count| {
            combine_sets::launch::<K, C>(
                stream,
                tiles,
                (&cuts, (a, b), Fixed(keeps), order, out, count),
            )
        })
    }
}

#[kernel]
unsafe fn combine_sets<K: Element, C: Compare<K>>(
    tile: Tile,
    cuts: &[Cut],
    (a, b): (&[K], &[K]),
    Fixed(keeps): Fixed<Keeps>,
    order: C,
    out: SharedSlice<K>,
    count: SharedSlice<usize>,
) {
    // SAFETY: the caller's promise. Steps lead to keys that exist, and each rank comes once.
    unsafe {
        let (from, to) = cuts_of(tile, cuts);
        let len = tile.part(tile.index(), a.len() + b.len()).1;
        let merged = merge_tile(tile, (a, b), (from, to), len, order, true);
        let reaches = |keys: &[K], at: usize, key: K| !order.precedes(*keys.get_unchecked(at), key);
        let copies_before =
            |keys: &[K], at: usize, key: K| gallop(at, |back| reaches(keys, at - 1 - back, key));
        // Only the copies of the tile's first key can reach far back, so those are counted once.
        let first_key = merged.key(0);
        let starts = Cut {
            a: from.a - copies_before(a, from.a, first_key),
            b: from.b - copies_before(b, from.b, first_key),
        };
        let item = |place: u32| {
            let (key, Step { takes_a, before }) = (merged.key(place), merged.step(place));
            let is_first = !order.precedes(first_key, key);
            // The merge takes all copies of `a`, and then all of `b`.
            let is_kept = if takes_a {
                let rank =
                    if is_first { before.a - starts.a } else { copies_before(a, before.a, key) };
                let twin = before.b + rank;
                let has_twin = twin < b.len() && !order.precedes(key, *b.get_unchecked(twin));
                if has_twin { keeps.in_both } else { keeps.only_in_a }
            } else if keeps.only_in_b {
                let rank =
                    if is_first { before.b - starts.b } else { copies_before(b, before.b, key) };
                rank >= before.a || !reaches(a, before.a - 1 - rank, key)
            } else {
                false
            };
            (is_kept, place as u16)
        };
        // Keys that are not sorted could give more results than there is room for.
        let keep = |rank: usize, place: u16| {
            if rank < out.len() {
                out.set(rank, merged.key(place as u32));
            }
        };
        compact(tile, merged.len, item, keep, (false, |_, _| {}), count);
    }
}
