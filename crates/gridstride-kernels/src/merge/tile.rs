//! Merges the keys between two cuts in a tile's memory.

use gridstride_lang::element::{choose, zero};
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::device;
use gridstride_runtime::Tuning;
use gridstride_runtime::level::{Tile, TileArray};

use super::cuts::require_sorted;
use super::{Cut, merge_path};
use crate::functions::Compare;

/// For a merge that gives only its keys, and for one whose steps are used too.
pub const ONLY_KEYS: Tuning =
    Tuning { threads: 256, items: 23, is_staged: true, cpu_bytes: 32 << 10 };
pub const WITH_STEPS: Tuning = Tuning { items: 17, ..ONLY_KEYS };

/// A tile's part of a merge.
#[derive(Clone, Copy)]
pub struct Merged<K: 'static> {
    /// The number of steps.
    pub len: u32,
    keys: TileArray<K>,
    /// Where each key came from: its place among the tile's keys of `a`, and then of `b`.
    sources: TileArray<u16>,
    from: Cut,
    a_len: u32,
}

/// One step of a merge.
#[derive(Clone, Copy)]
pub struct Step {
    pub takes_a: bool,
    /// The point before the step, which has the index of its key.
    pub before: Cut,
}

/// Merges the `len` keys between the cuts. The steps are known only if it `has_steps`, a constant.
///
/// The cuts may be anything: a GPU runs this even after the launch that was to find them has failed.
///
/// # Safety
///
/// `len` is from 1 to the tile's length, and every thread gets here once.
#[device]
pub unsafe fn merge_tile<K: Element>(
    tile: Tile,
    (a, b): (&[K], &[K]),
    (from, to): (Cut, Cut),
    len: u32,
    order: impl Compare<K>,
    has_steps: bool,
) -> Merged<K> {
    let is_inside = from.a <= to.a && to.a <= a.len() && from.b <= to.b && to.b <= b.len();
    require_sorted(is_inside && to.a - from.a + to.b - from.b == len as usize);
    let a_len = (to.a - from.a) as u32;
    let (keys, items) = (tile.shared::<K>(tile.len()), tile.items());
    let sources = tile.shared::<u16>(if has_steps { tile.len() } else { 0 });
    let (own_keys, own_sources) = (tile.local(zero::<K>(), items), tile.local(0_u32, items));
    let (starts, first) = (tile.shared::<u16>(tile.threads()), tile.thread() * items as u32);
    // SAFETY: the cuts lie within the keys. Barriers part the writes to each array from its reads.
    unsafe {
        tile.prefetch(a, from.a, false);
        tile.prefetch(b, from.b, false);
        let b_start = from.b - a_len as usize;
        let get = |place: u32| match place < a_len {
            true => *a.get_unchecked(from.a + place as usize),
            false => *b.get_unchecked(b_start + place as usize),
        };
        tile.transfer(len, get, |place, key| keys.set(place, key));
        tile.barrier();

        let takes_b = |_, _, a: K, b: K| order.precedes(b, a);
        let (start, end) =
            merge_own(keys, (0, a_len, len), first.min(len), takes_b, own_keys, own_sources);
        tile.barrier();
        #[unroll]
        for k in 0..items {
            keys.set(first + k as u32, own_keys[k]);
            if has_steps {
                sources.set(first + k as u32, own_sources[k] as u16);
            }
        }
        starts.set(tile.thread(), start as u16);
        tile.barrier();

        // If each thread goes on where the last one stopped, the result has the keys of both
        // sequences in their order. Then it ascends only if they do.
        let (own, mut is_sorted) = (len.saturating_sub(first), true);
        #[unroll]
        for k in 1..items {
            is_sorted &= (k as u32 >= own) | !order.precedes(own_keys[k], own_keys[k - 1]);
        }
        if own > items as u32 {
            is_sorted &= starts.get(tile.thread() + 1) as u32 == end;
            is_sorted &= !order.precedes(keys.get(first + items as u32), own_keys[items - 1]);
        }
        require_sorted(is_sorted);
    }
    Merged { len, keys, sources, from, a_len }
}

/// One thread's part of the merge of `keys[start..middle]` and `keys[middle..end]`, from the place
/// `first` on. It fills `own_keys`, and `own_sources` with the places that they came from. Past the
/// end both get places that mean nothing, but have been written. Returns the places among the first keys
/// at which it started and stopped.
///
/// `takes_b(i, j, keys[i], keys[j])` says whether the key at `j` goes before that at `i`.
///
/// # Safety
///
/// There is a key, `first` is within `start..=end`, and no thread writes the keys.
#[device]
pub unsafe fn merge_own<K: Element>(
    keys: TileArray<K>,
    (start, middle, end): (u32, u32, u32),
    first: u32,
    takes_b: impl Fn(u32, u32, K, K) -> bool,
    own_keys: &mut [K],
    own_sources: &mut [u32],
) -> (u32, u32) {
    // SAFETY: the caller's promise, and no place is beyond the last.
    let key = |place: u32| unsafe { keys.get(place) };
    let taken = merge_path(first - start, (middle - start, end - middle), |i, j| {
        takes_b(start + i, middle + j, key(start + i), key(middle + j))
    });
    let (mut i, mut j) = (start + taken, middle + (first - start - taken));
    let (mut a, mut b) = (key(i.min(end - 1)), key(j.min(end - 1)));
    #[unroll]
    for k in 0..own_keys.len() {
        let is_b = (j < end) & ((i >= middle) | takes_b(i, j, a, b));
        let source = choose(is_b, j, i);
        (own_keys[k], own_sources[k]) = (choose(is_b, b, a), source.min(end - 1));
        let next = key((source + 1).min(end - 1));
        (a, b) = (choose(is_b, a, next), choose(is_b, next, b));
        (i, j) = (i + !is_b as u32, j + is_b as u32);
    }
    (start + taken, i)
}

/// `place` is below the length.
#[device]
impl<K: Element> Merged<K> {
    pub unsafe fn key(self, place: u32) -> K {
        // SAFETY: the caller's promise, and nothing writes the array any more.
        unsafe { self.keys.get(place) }
    }

    pub unsafe fn step(self, place: u32) -> Step {
        // SAFETY: as above.
        let source = unsafe { self.sources.get(place) } as u32;
        let takes_a = source < self.a_len;
        let a = choose(takes_a, source, place - (source - self.a_len));
        Step {
            takes_a,
            before: Cut { a: self.from.a + a as usize, b: self.from.b + (place - a) as usize },
        }
    }

    /// Writes the keys from `first` on, and with them their values.
    ///
    /// # Safety
    ///
    /// The values go with the merged keys, the outputs have room, and the steps are known if there
    /// are values.
    pub unsafe fn write<V: Element>(
        self,
        tile: Tile,
        (a_values, b_values): (&[V], &[V]),
        first: usize,
        (out_keys, out_values): (SharedSlice<K>, SharedSlice<V>),
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let index = |place: u32| first + place as usize;
            tile.transfer(
                self.len,
                |place| self.key(place),
                |place, it| out_keys.set(index(place), it),
            );
            if const { size_of::<V>() > 0 } {
                let value = |place: u32| {
                    let Step { takes_a, before } = self.step(place);
                    let values = if takes_a { a_values } else { b_values };
                    *values.get_unchecked(choose(takes_a, before.a, before.b))
                };
                tile.transfer(self.len, value, |place, it| out_values.set(index(place), it));
            }
        }
    }
}
