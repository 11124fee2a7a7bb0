//! One pass of the radix sort on a CPU.
//!
//! A tile is sorted within the cache and copied out in runs, so that memory sees a few long writes
//! and not 256 streams of short ones.

use gridstride_lang::param::StorageMut;
use gridstride_lang::{Element, Int, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Result, Stream, Tuning};

use super::pairs::{Out, Pairs, PairsArg, Target};
use super::radix::{DIGITS, Digit};
use crate::arguments::len;

const TUNING: Tuning = Tuning { threads: 1, items: 1, is_staged: false, cpu_bytes: 256 << 10 };
/// Digits are counted in this many tables in turn, so that equal ones do not wait for each other.
const TABLES: usize = 4;

/// # Safety
///
/// The source and the target are equally long, and `counts` are those of the keys' digits.
pub unsafe fn pass<B: Int, V: Element>(
    stream: &Stream,
    from: PairsArg<'_, B, V>,
    digit: Digit<B>,
    counts: &mut dyn StorageMut<usize>,
    to: &mut Target<'_, B, V>,
) -> Result<()> {
    let len = len(from.keys);
    let tiles = TUNING.tiling(stream, len, size_of::<(B, V)>()).covering(len).in_turns();
    // SAFETY: the caller's promise.
    unsafe { sort_by_digit::launch(stream, tiles, (from, digit, counts, to.arg())) }
}

#[kernel]
unsafe fn sort_by_digit<B: Int, V: Element>(
    tile: Tile,
    from: Pairs<B, V>,
    digit: Digit<B>,
    counts: SharedSlice<usize>,
    out: Out<B, V>,
) {
    // SAFETY: the caller's promise.
    unsafe { natively(tile, from, digit, counts, out) }
}

#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
unsafe fn natively<B: Int, V: Element>(
    tile: Tile,
    from: Pairs<B, V>,
    digit: Digit<B>,
    counts: SharedSlice<usize>,
    out: Out<B, V>,
) {
    let (first, len) = tile.part(tile.index(), from.keys.len());
    let keys = &from.keys[first..][..len as usize];
    let digits = digits_of(tile, keys, digit);
    let lengths = count(digits);
    // SAFETY: the counts are this tile's in its turn. The first makes them the starts of the digits.
    let places: [usize; DIGITS] = tile.in_turn(|| unsafe {
        let next = &mut *counts.as_ptr().cast::<[usize; DIGITS]>();
        if tile.index() == 0 {
            next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        }
        let places = *next;
        next.iter_mut().zip(lengths).for_each(|(place, length)| *place += length as usize);
        places
    });

    // With a key beside its value, a store that misses the cache brings in the place of both.
    let sorted = tile.shared::<(B, V)>(len);
    let mut ends = lengths;
    ends.iter_mut().fold(0, |start, length| start + std::mem::replace(length, start));
    // SAFETY: each digit has as many places, here and in the output, as were counted for it.
    unsafe {
        for (k, (key, digit)) in keys.iter().zip(digits).enumerate() {
            let end = &mut ends[usize::from(*digit)];
            let place = *end;
            *end = place + 1;
            sorted.set(place, (*key, from.value(first + k, 0)));
        }
        tile.vectorised(
            #[inline(always)]
            || {
                for ((end, length), to) in ends.into_iter().zip(lengths).zip(places) {
                    let run = sorted.0.part((end - length) as usize, length as usize);
                    run.iter().zip(to..).for_each(|(pair, to)| out.0.set(to, pair.0));
                    run.iter().zip(to..).for_each(|(pair, to)| out.1.set(to, pair.1));
                }
            },
        );
    }
}

fn digits_of<B: Int>(tile: Tile, keys: &[B], digit: Digit<B>) -> &'static [u8] {
    let digits = tile.local(0_u8, keys.len());
    tile.vectorised(
        #[inline(always)]
        || digits.iter_mut().zip(keys).for_each(|(to, key)| *to = digit.of(*key) as u8),
    );
    digits
}

fn count(digits: &[u8]) -> [u32; DIGITS] {
    let (mut tables, (rounds, rest)) = ([[0; DIGITS]; TABLES], digits.as_chunks::<TABLES>());
    for round in rounds {
        tables.iter_mut().zip(round).for_each(|(table, digit)| table[usize::from(*digit)] += 1);
    }
    rest.iter().for_each(|digit| tables[0][usize::from(*digit)] += 1);
    std::array::from_fn(|digit| tables.iter().map(|table| table[digit]).sum())
}
