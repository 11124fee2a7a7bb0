//! Searches for many sorted keys at once, in the time of a merge.

use gridstride_lang::cell::Volatiles;
use gridstride_lang::param::{Fixed, Storage, StorageMut};
use gridstride_lang::{Element, Int};
use gridstride_macros::kernel;
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Result, Stream};

use super::Cut;
use super::cuts::{cuts, cuts_of};
use super::tile::{Step, WITH_STEPS, merge_tile};
use crate::arguments::{Operation, len};
use crate::functions::Compare;

/// For each of the `needles`, the number of keys in `haystack` that precede it. Both are sorted.
pub fn lower_bounds<K: Element, I: Int>(
    stream: &Stream,
    haystack: &dyn Storage<K>,
    needles: &dyn Storage<K>,
    order: impl Compare<K>,
    out: &mut dyn StorageMut<I>,
) -> Result<()> {
    search(Operation("lower_bounds"), stream, (needles, haystack), true, order, out)
}

/// For each of the `needles`, the number of keys in `haystack` that precede or equal it. Both are
/// sorted.
pub fn upper_bounds<K: Element, I: Int>(
    stream: &Stream,
    haystack: &dyn Storage<K>,
    needles: &dyn Storage<K>,
    order: impl Compare<K>,
    out: &mut dyn StorageMut<I>,
) -> Result<()> {
    search(Operation("upper_bounds"), stream, (haystack, needles), false, order, out)
}

/// A needle's bound is the number of keys that a merge takes before it.
fn search<K: Element, I: Int, C: Compare<K>>(
    operation: Operation,
    stream: &Stream,
    (a, b): (&dyn Storage<K>, &dyn Storage<K>),
    a_has_needles: bool,
    order: C,
    out: &mut dyn StorageMut<I>,
) -> Result<()> {
    let (needles, haystack) = if a_has_needles { (a, b) } else { (b, a) };
    operation.has_len("out", out, len(needles))?;
    operation.can_number::<I>(len(haystack) + 1)?;
    let (tiling, cuts) = cuts(stream, WITH_STEPS, (a, b), order)?;
    let tiles = tiling.covering(len(a) + len(b));
    // SAFETY: the cuts are those of the tiles.
    unsafe {
        search_tiles::launch::<K, I, C>(
            stream,
            tiles,
            (&cuts, (a, b), Fixed(a_has_needles), order, out),
        )
    }
}

/// If the keys are not sorted, two tiles may get the same needle, so `out` is made of cells.
#[kernel]
unsafe fn search_tiles<K: Element, I: Int, C: Compare<K>>(
    tile: Tile,
    cuts: &[Cut],
    keys: (&[K], &[K]),
    Fixed(a_has_needles): Fixed<bool>,
    order: C,
    out: Volatiles<I>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let len = tile.part(tile.index(), keys.0.len() + keys.1.len()).1;
        let merged = merge_tile(tile, keys, cuts_of(tile, cuts), len, order, true);
        tile.for_each(merged.len, |place| {
            let Step { takes_a, before: Cut { a, b } } = merged.step(place);
            if takes_a == a_has_needles {
                let (needle, bound) = if a_has_needles { (a, b) } else { (b, a) };
                out[needle] = bound as I;
            }
        });
    }
}
