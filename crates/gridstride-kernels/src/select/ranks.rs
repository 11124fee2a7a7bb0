//! Ranks the items that a chain of tiles keeps.

use gridstride_lang::element::zero;
use gridstride_lang::param::StorageMut;
use gridstride_lang::steps::Counter;
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::device;
use gridstride_runtime::level::{Tile, TileArray, WARP_SIZE, has_lanes};
use gridstride_runtime::{Reduced, Result, Stream, Sum};

/// How many items a lane has in flight. With more, fewer tiles would have registers.
const BATCH: usize = 11;

/// The count that `launch` writes, or zero if there are no `items` and so no tiles.
///
/// # Safety
///
/// With items, it writes the count.
pub unsafe fn counted(
    stream: &Stream,
    items: usize,
    launch: impl FnOnce(&mut dyn StorageMut<usize>) -> Result<()>,
) -> Result<Reduced<usize>> {
    // SAFETY: the caller's promise.
    if items == 0 { Reduced::zero(stream) } else { unsafe { Reduced::written_by(stream, launch) } }
}

/// For each place below `len`, `item(place)` says whether to keep a value. Then `keep(rank, value)`
/// is called, or if it `rejects`, which is a constant, `reject(rank, value)`. The rank is the number
/// of earlier ones in the chain that fared the same. `count` gets the number kept.
///
/// Each warp first sorts its values into the two ends of its part of the tile's memory. So they leave
/// in runs, and take no registers while the tile waits for those before it.
///
/// # Safety
///
/// The tiles are one chain for `usize`, and all but the last are whole. Every thread gets here once.
#[device]
pub unsafe fn compact<V: Element>(
    tile: Tile,
    len: u32,
    item: impl Fn(u32) -> (bool, V),
    keep: impl Fn(usize, V),
    (rejects, reject): (bool, impl Fn(usize, V)),
    count: SharedSlice<usize>,
) {
    let lanes = if has_lanes() { WARP_SIZE as u32 } else { 1 };
    let (lane, room) = (tile.thread() % lanes, lanes * tile.items() as u32);
    let start = tile.thread() / lanes * room;
    let part = Part {
        values: tile.shared::<V>(tile.len()),
        start,
        len: len.saturating_sub(start).min(room),
        rejects,
    };
    // SAFETY: the caller's promise. The values are read after a barrier, and one tile is the last.
    unsafe {
        let kept = if has_lanes() {
            part.sort_by_votes(tile, item)
        } else {
            part.sort_without_branches(item)
        };
        let (before_part, before, total) = tile.before_warp(Sum, kept as usize);
        let rejected_before = tile.index() * tile.len() as usize + start as usize - before_part;
        let each = |count: u32| Counter { start: lane, end: count, step: lanes };
        #[unroll(4)]
        for rank in each(kept) {
            keep(before_part + rank as usize, part.values.get(start + rank));
        }
        if rejects {
            #[unroll(4)]
            for rank in each(part.len - kept) {
                reject(
                    rejected_before + rank as usize,
                    part.values.get(start + part.len - 1 - rank),
                );
            }
        }
        if tile.index() + 1 == tile.chain_len() && tile.thread() == 0 {
            count.set(0, before + total);
        }
    }
}

/// The places of a warp, or of a CPU's thread.
#[derive(Clone, Copy)]
struct Part<V: 'static> {
    values: TileArray<V>,
    start: u32,
    len: u32,
    rejects: bool,
}

/// Each puts the values that are kept at the start and the others at the end, and counts the first.
#[device]
impl<V: Element> Part<V> {
    /// Neighbouring lanes hold neighbouring items, so that a vote ranks them.
    unsafe fn sort_by_votes(self, tile: Tile, item: impl Fn(u32) -> (bool, V)) -> u32 {
        let (warp, items) = (tile.grid().lanes(WARP_SIZE), tile.items());
        let place = |k: usize| (k * WARP_SIZE + warp.rank()) as u32;
        let own = tile.local((false, zero::<V>()), BATCH);
        let (lower, mut kept) = ((1_u32 << warp.rank()) - 1, 0);
        let mut sort = |first: usize, is_whole: bool| {
            let (exists, count) =
                (|k: usize| is_whole || place(k) < self.len, BATCH.min(items - first));
            #[unroll]
            for k in 0..count {
                own[k] = if exists(first + k) {
                    item(self.start + place(first + k))
                } else {
                    (false, zero())
                };
            }
            #[unroll]
            for k in 0..count {
                let ((is_kept, value), votes) = (own[k], warp.ballot(own[k].0));
                let rank = kept + (votes & lower).count_ones();
                let to = if !self.rejects || is_kept {
                    rank
                } else {
                    self.len - 1 - (place(first + k) - rank)
                };
                if is_kept || self.rejects && exists(first + k) {
                    // SAFETY: each value has a place of its own in the part.
                    unsafe { self.values.set(self.start + to, value) };
                }
                kept += votes.count_ones();
            }
        };
        let is_whole = self.len as usize == WARP_SIZE * items;
        #[unroll]
        for round in 0..items.div_ceil(BATCH) {
            // With no branch between them, the loads overlap.
            if is_whole {
                sort(round * BATCH, true)
            } else {
                sort(round * BATCH, false)
            };
        }
        kept
    }

    /// A CPU would guess half of the branches wrong. So each value is written at both ends, and the
    /// end that it belongs to moves on.
    unsafe fn sort_without_branches(self, item: impl Fn(u32) -> (bool, V)) -> u32 {
        let mut kept = 0;
        for place in 0..self.len {
            let (is_kept, value) = item(place);
            // SAFETY: the two ends meet only at the last value.
            unsafe {
                self.values.set(kept, value);
                if self.rejects {
                    self.values.set(self.len - 1 - (place - kept), value);
                }
            }
            kept += is_kept as u32;
        }
        kept
    }
}
