//! Sorts each segment of one piece, within a tile.

use std::cmp::Ordering;
use std::panic::{self, AssertUnwindSafe};

use gridstride_lang::Element;
use gridstride_lang::element::zero;
use gridstride_lang::fault::Fault;
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Tile, has_lanes};

use super::pairs::{Out, Pairs};
use super::pieces::{Piece, Segments};
use crate::functions::Compare;
use crate::merge::cuts::require_sorted;
use crate::merge::tile::merge_own;

/// A piece goes to `out` if its merges, which go back and forth, will end there. Else to `spare`.
///
/// # Safety
///
/// The pieces are those of the keys, with one for each tile, and a lane has at most 32 items. The
/// outputs are as long as the keys, but `spare` may be empty if no piece needs a merge.
#[kernel]
pub unsafe fn sort_pieces<K: Element, V: Element, C: Compare<K>>(
    tile: Tile,
    pieces: &[Piece],
    segments: Segments,
    from: Pairs<K, V>,
    order: C,
    out: Out<K, V>,
    spare: Out<K, V>,
) {
    // SAFETY: the caller's promise, and pieces do not overlap.
    unsafe {
        let piece = *pieces.get_unchecked(tile.index());
        let out = if piece.merges % 2 == 0 { out } else { spare };
        if piece.len == 0 {
        } else if has_lanes() {
            in_lanes(tile, piece, segments, from, order, out);
        } else {
            natively(tile, piece, segments, from, order, out);
        }
    }
}

/// Each thread sorts its own keys, and then runs of threads merge in pairs. Only the segment that
/// lies across the middle of a pair has keys to move.
#[device]
unsafe fn in_lanes<K: Element, V: Element>(
    tile: Tile,
    piece: Piece,
    segments: Segments,
    from: Pairs<K, V>,
    order: impl Compare<K>,
    out: Out<K, V>,
) {
    let (items, len, thread) = (tile.items(), piece.len, tile.thread());
    let (has_values, can_share) = (const { size_of::<V>() > 0 }, segments.can_share.0);
    let (keys, own_keys) = (tile.shared::<K>(tile.len()), tile.local(zero::<K>(), items));
    // Each key carries the place that it came from, where its value is fetched at the end.
    let origins = tile.shared::<u16>(if has_values { tile.len() } else { 0 });
    let (own_origins, sources) = (tile.local(0_u32, items), tile.local(0_u32, items));
    // The segment of each thread's first key.
    let bounds = tile.shared::<(u16, u16)>(if can_share { tile.threads() } else { 0 });
    let (first, index) = (thread * items as u32, |place: u32| piece.first + place as usize);
    // SAFETY: the caller's promise. Barriers part the writes to each array from its reads.
    unsafe {
        tile.transfer(
            len,
            |place| *from.keys.get_unchecked(index(place)),
            |place, key| keys.set(place, key),
        );
        let (heads, own_bounds) = heads_of(piece, segments, first, items as u32);
        if can_share {
            bounds.set(thread, own_bounds);
        }
        tile.barrier();
        #[unroll]
        for k in 0..items {
            (own_keys[k], own_origins[k]) =
                (keys.get((first + k as u32).min(len - 1)), first + k as u32);
        }
        sort_own(own_keys, own_origins, heads, order);

        let mut threads = 1;
        loop {
            tile.barrier();
            #[unroll]
            for k in 0..items {
                keys.set(first + k as u32, own_keys[k]);
                if has_values {
                    origins.set(first + k as u32, own_origins[k] as u16);
                }
            }
            tile.barrier();
            if threads * items as u32 >= len {
                break;
            }
            let middle_thread = thread & !(2 * threads - 1) | threads;
            let (middle, half) = (middle_thread * items as u32, threads * items as u32);
            threads *= 2;
            if middle >= len {
                continue;
            }
            let (start, end) = (middle - half, len.min(middle + half));
            let (low, high) = match can_share {
                true => (bounds.get(middle_thread).0 as u32, bounds.get(middle_thread).1 as u32),
                false => (0, len),
            };
            if low < middle && low < first + items as u32 && first < high {
                let takes_b = |i: u32, j: u32, a: K, b: K| {
                    (!can_share | (i >= low) & (j < high)) & order.precedes(b, a)
                };
                merge_own(keys, (start, middle, end), first, takes_b, own_keys, sources);
                if has_values {
                    #[unroll]
                    for k in 0..items {
                        own_origins[k] = origins.get(sources[k]) as u32;
                    }
                }
            }
        }

        tile.transfer(len, |place| keys.get(place), |place, key| out.0.set(index(place), key));
        if has_values {
            let value = |place: u32| {
                let origin = origins.get(place) as u32;
                let is_later = from.are_numbered.0 && can_share;
                let start = if is_later {
                    segments.around(index(origin), piece.segment).1
                } else {
                    piece.start
                };
                from.value(index(origin), start)
            };
            tile.transfer(len, value, |place, value| out.1.set(index(place), value));
        }
    }
}

/// For the `items` places from `first` on: a bit for each that starts a segment or lies beyond the
/// piece, and the places at which the segment of the first starts and ends.
#[device]
fn heads_of(piece: Piece, segments: Segments, first: u32, items: u32) -> (u32, (u16, u16)) {
    let inside = piece.len.saturating_sub(first);
    let mut heads = if inside < items { u32::MAX << inside } else { 0 };
    if !segments.can_share.0 || inside == 0 {
        return (heads, (0, 0));
    }
    let place = |index: usize| index.saturating_sub(piece.first).min(piece.len as usize) as u32;
    let (mut segment, start, mut end) =
        segments.around(piece.first + first as usize, piece.segment);
    let bounds = (place(start) as u16, place(end) as u16);
    while place(end) < first + inside.min(items) {
        heads |= 1 << (place(end) - first);
        let next = segments.around(end, segment);
        (segment, end) = (next.0, next.2);
    }
    (heads, bounds)
}

/// Odd-even transposition, which is stable, and never moves a key past a head.
#[device]
fn sort_own<K: Element>(keys: &mut [K], origins: &mut [u32], heads: u32, order: impl Compare<K>) {
    #[unroll]
    for round in 0..keys.len() {
        #[unroll]
        for pair in 0..(keys.len() - round % 2) / 2 {
            let (k, next) = (2 * pair + round % 2, 2 * pair + round % 2 + 1);
            if (heads & 1 << next == 0) & order.precedes(keys[next], keys[k]) {
                (keys[k], keys[next]) = (keys[next], keys[k]);
                (origins[k], origins[next]) = (origins[next], origins[k]);
            }
        }
    }
}

#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
unsafe fn natively<K: Element, V: Element>(
    tile: Tile,
    piece: Piece,
    segments: Segments,
    from: Pairs<K, V>,
    order: impl Compare<K>,
    out: Out<K, V>,
) {
    let room = tile.local(zero::<(K, V)>(), piece.len as usize);
    let (mut first, mut segment, last) = (piece.first, piece.segment, piece.first + room.len());
    while first < last {
        let (start, end);
        (segment, start, end) = segments.around(first, segment);
        let pairs = &mut room[..end.min(last) - first];
        for (pair, index) in pairs.iter_mut().zip(first..) {
            // SAFETY: the key exists.
            *pair = (from.keys[index], unsafe { from.value(index, start) });
        }
        // The standard library panics if it notices an order that contradicts itself.
        let compare = |a: &(K, V), b: &(K, V)| {
            if order.precedes(a.0, b.0) { Ordering::Less } else { Ordering::Greater }
        };
        match panic::catch_unwind(AssertUnwindSafe(|| pairs.sort_by(compare))) {
            Err(payload) if payload.is::<Fault>() => panic::resume_unwind(payload),
            outcome => require_sorted(outcome.is_ok()),
        }
        for (pair, index) in pairs.iter().zip(first..) {
            // SAFETY: the caller's promise.
            unsafe {
                out.0.set(index, pair.0);
                out.1.set(index, pair.1);
            }
        }
        first += pairs.len();
    }
}
