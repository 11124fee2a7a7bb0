//! Merges the keys between two cuts in a tile's memory.

use gridstride_lang::Element;
use gridstride_lang::element::zero;
use gridstride_lang::param::Storage;
use gridstride_lang::reducer::check_size;
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Tile, TileArray};
use gridstride_runtime::{Buffer, Result, Stream, Tiling, Tuning};

use super::{Cut, merge_path};
use crate::arguments::len;
use crate::functions::Compare;

const TUNING: Tuning = Tuning { threads: 256, items: 17, is_staged: true, cpu_bytes: 32 << 10 };

/// The tiles in which `len` keys are merged.
pub fn tiling<K>(stream: &Stream, len: usize) -> Tiling {
    const { check_size::<K>() };
    TUNING.tiling(stream, len, size_of::<K>())
}

/// The tiles for a merge of `a` and `b`, and the cuts before and after each.
pub fn cuts<K: Element, C: Compare<K>>(
    stream: &Stream,
    a: &dyn Storage<K>,
    b: &dyn Storage<K>,
    order: C,
) -> Result<(Tiling, Buffer<Cut>)> {
    let (steps, tiling) = (len(a) + len(b), tiling::<K>(stream, len(a) + len(b)));
    // SAFETY: the launch writes each.
    let mut cuts = unsafe { Buffer::uninit(stream, tiling.covering(steps).count() + 1)? };
    merge_cuts::launch::<K, C>(stream, cuts.len(), (a, b, order, tiling.len(), &mut cuts))?;
    Ok((tiling, cuts))
}

#[kernel]
fn merge_cuts<K: Element, C: Compare<K>>(
    tile: usize,
    a: &[K],
    b: &[K],
    order: C,
    tile_len: usize,
    cut: &mut Cut,
) {
    *cut = find_cut(a, b, order, (tile * tile_len).min(a.len() + b.len()));
}

/// The cut after this many steps. Where keys are equal, those of `a` go first.
#[device]
pub fn find_cut<K: Element>(a: &[K], b: &[K], order: impl Compare<K>, steps: usize) -> Cut {
    let i = merge_path(steps, (a.len(), b.len()), |i, j| order.precedes(b[j], a[i]));
    // The tiles check all other neighbours.
    let ascends = |keys: &[K], at: usize| {
        at == 0 || at == keys.len() || !order.precedes(keys[at], keys[at - 1])
    };
    assert!(ascends(a, i) && ascends(b, steps - i), "the keys are not sorted");
    Cut { a: i, b: steps - i }
}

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

/// Merges the keys between the cuts. The steps are known only if it `has_steps`, a constant.
///
/// # Safety
///
/// The cuts are from [`find_cut()`], a tile apart at most. Every thread gets here once.
#[device]
pub unsafe fn merge_tile<K: Element>(
    tile: Tile,
    (a, b): (&[K], &[K]),
    (from, to): (Cut, Cut),
    order: impl Compare<K>,
    has_steps: bool,
) -> Merged<K> {
    assert!(from.a <= to.a && from.b <= to.b, "the keys are not sorted");
    let (a_len, len) = ((to.a - from.a) as u32, (to.a - from.a + to.b - from.b) as u32);
    let (keys, items) = (tile.shared::<K>(tile.len()), tile.items());
    let sources = tile.shared::<u16>(if has_steps { tile.len() } else { 0 });
    let (own_keys, own_sources) = (tile.local(zero::<K>(), items), tile.local(0_u32, items));
    let first = tile.thread() * items as u32;
    // SAFETY: the cuts lie within the keys. Barriers part the writes to each array from its reads.
    unsafe {
        let get = |place: u32| {
            let (keys, index) = match place < a_len {
                true => (a, from.a + place as usize),
                false => (b, from.b + (place - a_len) as usize),
            };
            *keys.get_unchecked(index)
        };
        tile.transfer(len, get, |place, key| keys.set(place, key));
        tile.barrier();

        // Where each sequence ascends, each thread's keys do, and its last goes before the next.
        let mut descends = false;
        #[unroll]
        for k in 0..items as u32 {
            let place = k * tile.threads() + tile.thread() + 1;
            let is_inside = (place < len) & (place != a_len);
            let pair = (keys.get((place - 1).min(len - 1)), keys.get(place.min(len - 1)));
            descends |= is_inside & order.precedes(pair.1, pair.0);
        }
        assert!(!descends, "the keys are not sorted");

        let takes_b = |_, _, a: K, b: K| order.precedes(b, a);
        merge_own(keys, (0, a_len, len), first.min(len), takes_b, own_keys, own_sources);
        tile.barrier();
        #[unroll]
        for k in 0..items {
            keys.set(first + k as u32, own_keys[k]);
            if has_steps {
                sources.set(first + k as u32, own_sources[k] as u16);
            }
        }
        tile.barrier();
    }
    Merged { len, keys, sources, from, a_len }
}

/// One thread's part of the merge of `keys[start..middle]` and `keys[middle..end]`, from the place
/// `first` on. It fills `own_keys`, and `own_sources` with the places that they came from. Past the
/// end both get places that mean nothing, but have been written.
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
) {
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
}

/// `if first { a } else { b }`, without the branch that a CPU would guess wrong half of the time.
#[device]
#[lower(|builder, args| {
    use gridstride_lang::ir::{Expr, Op};
    let [a, b] = [1, 2].map(|k| builder.flatten(V::ELEMENT, &args[k]));
    let chosen = a.into_iter().zip(b).map(|(a, b)| Expr::op(Op::Select, [args[0].scalar(), a, b]));
    Ok(gridstride_lang::lower::Value::assemble(V::ELEMENT, &mut { chosen }))
})]
fn choose<V: Element>(first: bool, a: V, b: V) -> V {
    std::hint::select_unpredictable(first, a, b)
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
        (out_keys, out_values): (gridstride_lang::SharedSlice<K>, gridstride_lang::SharedSlice<V>),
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

/// The cuts before and after this tile, which exist.
#[device]
pub unsafe fn cuts_of(tile: Tile, cuts: &[Cut]) -> (Cut, Cut) {
    // SAFETY: the caller's promise.
    unsafe { (*cuts.get_unchecked(tile.index()), *cuts.get_unchecked(tile.index() + 1)) }
}
