//! Ranks the items that a chain of tiles keeps.

use gridstride_lang::element::zero;
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::device;
use gridstride_runtime::Sum;
use gridstride_runtime::level::{Tile, WARP_SIZE, has_lanes};

/// For each place below `len`, `item(place)` says whether to keep a value. Then `keep(rank, value)`
/// or `reject(rank, value)` is called, with the number of earlier ones in the chain that fared the
/// same. `count` gets the number kept.
///
/// # Safety
///
/// The tiles are one chain for `usize`, with at most 64 items a lane, and all but the last are
/// whole. Every thread gets here once.
#[device]
pub unsafe fn compact<V: Element>(
    tile: Tile,
    len: u32,
    item: impl Fn(u32) -> (bool, V),
    keep: impl Fn(usize, V),
    reject: impl Fn(usize, V),
    count: SharedSlice<usize>,
) {
    // SAFETY: the caller's promise, and one tile is the last.
    unsafe {
        let so_far = if has_lanes() {
            in_lanes(tile, len, item, keep, reject)
        } else {
            without_branches(tile, len, item, keep, reject)
        };
        if tile.index() + 1 == tile.chain_len() && tile.thread() == 0 {
            count.set(0, so_far);
        }
    }
}

/// Neighbouring lanes hold neighbouring items, so that a vote ranks them, and those that are kept go
/// to neighbouring places. The GPU's cache joins these short writes.
#[device]
unsafe fn in_lanes<V: Element>(
    tile: Tile,
    len: u32,
    item: impl Fn(u32) -> (bool, V),
    keep: impl Fn(usize, V),
    reject: impl Fn(usize, V),
) -> usize {
    let (grid, items) = (tile.grid(), tile.items());
    let (warp, first) =
        (grid.lanes(WARP_SIZE), (grid.warp() * WARP_SIZE * items + grid.lane()) as u32);
    let place = |k: usize| first + (k * WARP_SIZE) as u32;
    let (values, mut flags) = (tile.local(zero::<V>(), items), 0_u64);
    let mut take = |k: usize| {
        let (is_kept, value) = item(place(k));
        (values[k], flags) = (value, flags | (is_kept as u64) << k);
    };
    // With no branch between them, the loads overlap.
    if len == tile.len() {
        #[unroll]
        for k in 0..items {
            take(k);
        }
    } else {
        #[unroll]
        for k in 0..items {
            if place(k) < len {
                take(k);
            }
        }
    }

    let own = warp.reduce(Sum, flags.count_ones()) as usize;
    // SAFETY: the caller's promise.
    let (before_warp, before, total) = unsafe { tile.before_warp(Sum, own) };
    let (start, lower) = (tile.part(tile.index(), usize::MAX).0, (1_u32 << grid.lane()) - 1);
    let mut earlier = 0;
    #[unroll]
    for k in 0..items {
        let is_kept = flags & 1 << k != 0;
        let votes = warp.ballot(is_kept);
        let rank = before_warp + (earlier + (votes & lower).count_ones()) as usize;
        if is_kept {
            keep(rank, values[k]);
        } else if place(k) < len {
            reject(start + place(k) as usize - rank, values[k]);
        }
        earlier += votes.count_ones();
    }
    before + total
}

/// A CPU would guess half of the branches wrong. So each value is written to the next free place at
/// both ends of an array, and the end that it belongs to moves on.
#[device]
unsafe fn without_branches<V: Element>(
    tile: Tile,
    len: u32,
    item: impl Fn(u32) -> (bool, V),
    keep: impl Fn(usize, V),
    reject: impl Fn(usize, V),
) -> usize {
    let (values, mut kept) = (tile.shared::<V>(len), 0);
    // SAFETY: the caller's promise, and the two ends meet only after the last value.
    unsafe {
        for place in 0..len {
            let (is_kept, value) = item(place);
            values.set(kept, value);
            values.set(len - 1 - (place - kept), value);
            kept += is_kept as u32;
        }
        let before = tile.before(Sum, kept as usize);
        let rejected_before = tile.part(tile.index(), usize::MAX).0 - before;
        for rank in 0..kept as usize {
            keep(before + rank, values.0.get(rank));
        }
        for rank in 0..len - kept {
            reject(rejected_before + rank as usize, values.get(len - 1 - rank));
        }
        before + kept as usize
    }
}
