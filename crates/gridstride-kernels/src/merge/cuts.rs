//! Finds where the tiles of a merge start.

use gridstride_lang::Element;
use gridstride_lang::param::Storage;
use gridstride_lang::reducer::check_size;
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Buffer, Result, Stream, Tiling, Tuning};

use super::{Cut, gallop, merge_path, partition_point};
use crate::arguments::len;
use crate::functions::Compare;

/// Each step of a bisection is a miss in the cache, and many tiles have more misses than memory can
/// serve in a short time. So one cut in this many is found first, and the others between those.
const SPACING: usize = 32;
/// That takes a second launch, which pays from this part of a device's threads on.
const LEAST_BUSY: usize = 16;
/// A guess between two cuts is seldom much closer than this.
const GRAIN: usize = 64;

/// The tiles for a merge of `a` and `b`, and the cuts before and after each.
pub fn cuts<K: Element, C: Compare<K>>(
    stream: &Stream,
    tuning: Tuning,
    (a, b): (&dyn Storage<K>, &dyn Storage<K>),
    order: C,
) -> Result<(Tiling, Buffer<Cut>)> {
    const { check_size::<K>() };
    let steps = len(a) + len(b);
    let tiling = tuning.tiling(stream, steps, size_of::<K>());
    let find = |spacing: usize, known: &Buffer<Cut>| {
        // SAFETY: the launch writes each.
        let mut cuts = unsafe { Buffer::uninit(stream, steps.div_ceil(spacing) + 1)? };
        merge_cuts::launch::<K, C>(stream, cuts.len(), (a, b, order, spacing, known, &mut cuts))?;
        Result::<_>::Ok(cuts)
    };
    let mut known = Buffer::zeros(stream, 0)?;
    if tiling.covering(steps).count() * LEAST_BUSY >= stream.limits().team_lanes() {
        known = find(SPACING * tiling.len(), &known)?;
    }
    Ok((tiling, find(tiling.len(), &known)?))
}

/// `known` has every [`SPACING`]th cut and the last, or none.
#[kernel]
fn merge_cuts<K: Element, C: Compare<K>>(
    number: usize,
    a: &[K],
    b: &[K],
    order: C,
    spacing: usize,
    known: &[Cut],
    cut: &mut Cut,
) {
    let steps = (number * spacing).min(a.len() + b.len());
    if known.is_empty() {
        *cut = find_cut(a, b, order, steps);
        return;
    }
    let (before, after) =
        (known[number / SPACING], known[(number / SPACING + 1).min(known.len() - 1)]);
    require_sorted(before.a <= after.a && before.b <= after.b);
    let (taken, a_len, b_len) =
        (steps - before.a - before.b, after.a - before.a, after.b - before.b);
    let least = before.a + taken.saturating_sub(b_len);
    let most = before.a + taken.min(a_len);
    let guess = (before.a + taken * a_len / (a_len + b_len).max(1)).max(least).min(most);

    // Strides that double lead from the guess to a short range that has the cut.
    let takes_a = |i: usize| !order.precedes(b[steps - 1 - i], a[i]);
    let rises = guess < most && takes_a(guess);
    let room = if rises { (most - guess - 1) / GRAIN } else { (guess - least) / GRAIN };
    let probe =
        |strides: usize| if rises { guess + strides * GRAIN } else { guess - strides * GRAIN };
    let strides = gallop(room, |strides| takes_a(probe(strides + 1)) == rises);
    let near = probe(strides);
    let range = match rises {
        true => (near + 1, most.min(near + GRAIN)),
        false => (least.max(near.saturating_sub(GRAIN)), near),
    };
    *cut = checked(a, b, order, steps, partition_point(range.0, range.1, takes_a));
}

/// The cut after this many steps. Where keys are equal, those of `a` go first.
#[device]
pub fn find_cut<K: Element>(a: &[K], b: &[K], order: impl Compare<K>, steps: usize) -> Cut {
    let taken = merge_path(steps, (a.len(), b.len()), |i, j| order.precedes(b[j], a[i]));
    checked(a, b, order, steps, taken)
}

/// The cut that has `taken` keys of `a`, if the keys around it ascend. The tiles check all others.
#[device]
fn checked<K: Element>(
    a: &[K],
    b: &[K],
    order: impl Compare<K>,
    steps: usize,
    taken: usize,
) -> Cut {
    let ascends = |keys: &[K], at: usize| {
        at == 0 || at == keys.len() || !order.precedes(keys[at], keys[at - 1])
    };
    require_sorted(ascends(a, taken) && ascends(b, steps - taken));
    Cut { a: taken, b: steps - taken }
}

#[device]
pub fn require_sorted(holds: bool) {
    assert!(holds, "the keys are not sorted, or their order contradicts itself");
}

/// The cuts before and after this tile, which exist.
#[device]
pub unsafe fn cuts_of(tile: Tile, cuts: &[Cut]) -> (Cut, Cut) {
    // SAFETY: the caller's promise.
    unsafe { (*cuts.get_unchecked(tile.index()), *cuts.get_unchecked(tile.index() + 1)) }
}
