//! A team's passes over one frame's scores.

use gridstride_lang::reducer::{Max, Reducer, Sum};
use gridstride_lang::{Float, Num, SharedSlice};
use gridstride_macros::device;
use gridstride_runtime::level::{Team, has_lanes, read_run, write_run};

/// The most scores that a GPU moves in one access.
pub const PACK: usize = 8;
/// The scores that a CPU takes at a time from a short row. With fewer, the compiler unrolls the loop
/// over them and does not vectorise it.
const VECTOR: usize = 16;
/// In a row of up to this many, a CPU's plain loop spends most of its time starting and ending.
const SHORT: usize = 64;

/// Whether a CPU takes such a row in whole vectors.
#[device]
fn is_short(len: usize) -> bool {
    VECTOR <= len && len <= SHORT
}

/// Where this vector of a short row starts. The last overlaps the one before it.
#[device]
fn vector_start(number: usize, len: usize) -> usize {
    (number * VECTOR).min(len - VECTOR)
}

/// The logarithm of a frame's softmax is `(x - peak) - log_total`. Kept apart, the two lose nothing
/// where the logits are large.
#[device]
#[derive(Clone, Copy)]
pub struct Softmax<W: Float> {
    pub peak: W,
    pub log_total: W,
}

/// The sum is taken in groups of `widths.0` scores, which are read in packs of `widths.1`. So its
/// bits need not depend on where the row lies.
///
/// # Safety
///
/// The row is whole groups and whole packs, and is aligned to a pack.
#[device]
pub unsafe fn softmax<T: Float>(
    team: &mut Team,
    row: &[T],
    widths: (usize, usize),
) -> Softmax<T::Wide> {
    // SAFETY: the caller's promise.
    unsafe {
        let peak = reduce_packs(team, (row, widths), Max, |x| x);
        let total = reduce_packs(team, (row, widths), Sum, |x| (x - peak).exp());
        Softmax { peak, log_total: total.ln() }
    }
}

/// # Safety
///
/// As for [`softmax()`].
#[device]
unsafe fn reduce_packs<T: Float>(
    team: &mut Team,
    (row, (group, pack)): (&[T], (usize, usize)),
    reducer: impl Reducer<T::Wide>,
    term: impl Fn(T::Wide) -> T::Wide,
) -> T::Wide {
    if !has_lanes() && is_short(row.len()) {
        return reduce_short(row, reducer, term);
    }
    let (group, pack) = if has_lanes() { (group, pack) } else { (1, 1) };
    team.reduce(0..row.len() / group, reducer, |k| {
        let mut terms = [T::Wide::ZERO; PACK];
        if pack == group {
            // SAFETY: the caller's promise.
            unsafe { read_run(row, (k * pack, 1), &mut terms[..pack], |_, x: T| term(x.wide())) };
        } else {
            #[unroll]
            for place in 0..group {
                terms[place] = term(row[k * group + place].wide());
            }
        }
        let mut total = terms[0];
        #[unroll]
        for other in 1..group {
            total = reducer.combine(total, terms[other]);
        }
        total
    })
}

#[device]
fn reduce_short<T: Float>(
    row: &[T],
    reducer: impl Reducer<T::Wide>,
    term: impl Fn(T::Wide) -> T::Wide,
) -> T::Wide {
    let mut lanes = [reducer.identity(); VECTOR];
    for number in 0..row.len().div_ceil(VECTOR) {
        let start = vector_start(number, row.len());
        let (scores, repeated) = (&row[start..start + VECTOR], (number * VECTOR - start) as u32);
        for k in 0..VECTOR {
            let combined = reducer.combine(lanes[k], term(scores[k].wide()));
            lanes[k] = if (k as u32) < repeated { lanes[k] } else { combined };
        }
    }
    let mut half = VECTOR / 2;
    while half > 0 {
        for k in 0..half {
            lanes[k] = reducer.combine(lanes[k], lanes[k + half]);
        }
        half /= 2;
    }
    lanes[0]
}

/// Writes a frame's softmax times `factor`, from `start` on.
///
/// # Safety
///
/// Both sides are whole packs and are aligned to one, and nothing else uses those places.
#[device]
pub unsafe fn write_softmax<T: Float>(
    team: &mut Team,
    (row, pack): (&[T], usize),
    (softmax, factor): (Softmax<T::Wide>, T::Wide),
    (out, start): (SharedSlice<T>, usize),
) {
    let (factor, pack) = (factor * (-softmax.log_total).exp(), if has_lanes() { pack } else { 1 });
    let convert = |_, x: T| T::narrow(factor * (x.wide() - softmax.peak).exp());
    if !has_lanes() && is_short(row.len()) {
        for number in 0..row.len().div_ceil(VECTOR) {
            let (first, mut values) = (vector_start(number, row.len()), [T::ZERO; VECTOR]);
            // SAFETY: the caller's promise, and the vector is within the row.
            unsafe {
                read_run(row, (first, 1), &mut values, convert);
                write_run(out, (start + first, 1), &values, |_, it| it);
            }
        }
        return;
    }
    // SAFETY: the caller's promise.
    team.for_each(0..row.len() / pack, |k| unsafe {
        let mut values = [T::ZERO; PACK];
        read_run(row, (k * pack, 1), &mut values[..pack], convert);
        write_run(out, (start + k * pack, 1), &values[..pack], |_, it| it);
    });
}
