//! Prefix beam search, with a team for each item.
//!
//! In each frame a prefix stays as it is, or grows by a class. With both the prefixes and the classes
//! in order, prefix `i` with class `r` comes after at least `(i + 1)(r - 1)` other candidates, so for a
//! beam of `B` only about `B ln B` need a look, however many classes there are.

use gridstride_lang::reducer::{Min, Sum};
use gridstride_lang::{Float, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Team, WARP_SIZE};
use gridstride_runtime::{Buffer, Result, Stream, Teams};

use super::{Frame, Rows, Scores};
use crate::by_dtype::Run;
use crate::with_float;

/// The widest beam.
pub const MAX_BEAM: usize = 4096;
const NONE: u32 = u32::MAX;
const NEVER: f64 = f64::NEG_INFINITY;

/// The paths that spell the same tokens.
#[device]
#[derive(Clone, Copy)]
pub struct Prefix {
    /// The log-probability of them all. It is minus infinity where the beam is not full.
    pub total: f64,
    /// That of those which end in a blank, and in the last token.
    blank: f64,
    token: f64,
    /// A hash of the tokens, and one of all but the last.
    name: u64,
    parent: u64,
    last: u32,
}

const MISSING: Prefix =
    Prefix { total: NEVER, blank: NEVER, token: NEVER, name: 0, parent: 0, last: NONE };

/// Where a prefix came from in one frame.
#[device]
#[derive(Clone, Copy)]
pub struct Step {
    /// The place in the beam that it had, or that its parent had if it grew.
    pub source: u32,
    token: u32,
}

impl Step {
    /// The token that it grew by.
    pub fn token(self) -> Option<usize> {
        (self.token != NONE).then_some(self.token as usize)
    }
}

/// The beams of a batch, which go on from one call to the next.
pub struct Beams {
    width: usize,
    /// For each item, the best first.
    prefixes: Buffer<Prefix>,
    /// The candidates that grow: where those of each prefix start, and the prefix of each.
    starts: Buffer<u32>,
    growers: Buffer<u32>,
    ranks: usize,
}

impl Beams {
    /// Beams of up to [`MAX_BEAM`] that have the empty prefix.
    pub fn new(stream: &Stream, items: usize, width: usize, classes: usize) -> Result<Self> {
        let empty = Prefix { total: 0.0, blank: 0.0, name: 1, ..MISSING };
        let prefixes = (0..items * width).map(|k| if k % width == 0 { empty } else { MISSING });
        let (ranks, mut starts, mut growers) = (classes.min(width + 2), vec![0], Vec::new());
        for prefix in 0..width {
            growers.extend(std::iter::repeat_n(prefix as u32, ranks.min(width / (prefix + 1) + 2)));
            starts.push(growers.len() as u32);
        }
        Ok(Self {
            width,
            prefixes: Buffer::from_slice(stream, &Vec::from_iter(prefixes))?,
            starts: Buffer::from_slice(stream, &starts)?,
            growers: Buffer::from_slice(stream, &growers)?,
            ranks,
        })
    }

    /// How many of each frame's best classes [`search`](Self::search) needs.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// Waits for the prefixes of the first item, then those of the second, and so on.
    pub fn prefixes(&self) -> Result<Vec<Prefix>> {
        self.prefixes.to_vec()
    }

    /// Goes through more frames, whose best classes are `ranked` for each frame and item. It waits,
    /// and returns a step for each item, frame and prefix.
    pub unsafe fn search(
        &mut self,
        stream: &Stream,
        (scores, frames): (Scores<'_>, &Buffer<Frame>),
        (lengths, blank): (&Buffer<usize>, usize),
        ranked: Run<'_>,
    ) -> Result<Vec<Step>> {
        let (items, width) = (scores.rows.items, self.width);
        let room = items * (width + self.growers.len());
        let mut steps = Buffer::zeros(stream, frames.len() * width)?;
        let teams = Teams::new(items).size((4 * width).next_power_of_two().clamp(WARP_SIZE, 512));
        // SAFETY: the caller's promise, and each frame writes the rest before it reads it.
        unsafe {
            let mut candidates = Buffer::uninit(stream, room)?;
            let mut totals = Buffer::uninit(stream, room)?;
            let mut survivors = Buffer::uninit(stream, room)?;
            with_float!(
                scores.dtype,
                search::launch::<T>(
                    stream,
                    teams,
                    (
                        (&scores.read()?, scores.rows, frames),
                        (lengths, blank),
                        (&ranked.read()?, self.ranks),
                        (&self.starts, &self.growers),
                        (&mut candidates, &mut totals, &mut survivors),
                        (&mut self.prefixes, &mut steps),
                    ),
                )?
            );
        }
        steps.to_vec()
    }
}

/// A hash that stands for the prefix with this `name` and one more token. The mixing is SplitMix64's.
#[device]
pub fn name_after(name: u64, token: usize) -> u64 {
    let mut name = name + (token as u64 + 1) * 0x9e37_79b9_7f4a_7c15;
    name = (name ^ name >> 30) * 0xbf58_476d_1ce4_e5b9;
    name = (name ^ name >> 27) * 0x94d0_49bb_1331_11eb;
    name ^ name >> 31
}

/// `ln(exp(a) + exp(b))`.
#[device]
pub fn log_sum(a: f64, b: f64) -> f64 {
    let (greater, lesser) = (a.max(b), a.min(b));
    if lesser == NEVER { greater } else { greater + (lesser - greater).exp().ln_1p() }
}

#[device]
impl Prefix {
    /// The log-probability of the paths that a new `token` can follow.
    fn before(self, token: u32) -> f64 {
        if token == self.last { self.blank } else { self.total }
    }

    fn with(self, token: u32, total: f64) -> Self {
        let (name, parent) = (name_after(self.name, token as usize), self.name);
        Self { total, blank: NEVER, token: total, name, parent, last: token }
    }
}

/// # Safety
///
/// Each item has room for its prefixes and its candidates, and for its steps in each frame.
#[kernel]
unsafe fn search<T: Float>(
    mut team: Team,
    (x, rows, frames): (&[T], Rows, &[Frame]),
    (lengths, blank): (&[usize], usize),
    (ranked, ranks): (&[i64], usize),
    (starts, growers): (&[u32], &[u32]),
    (candidates, totals, survivors): (
        SharedSlice<(Prefix, Step)>,
        SharedSlice<f64>,
        SharedSlice<u32>,
    ),
    (prefixes, steps): (SharedSlice<Prefix>, SharedSlice<Step>),
) {
    let (item, width) = (team.index(), starts.len() - 1);
    let (beam, count) = (item * width, width + growers.len());
    let own = item * count;
    for frame in 0..lengths[item] {
        let (row, shift) = (rows.of(x, item, frame), frames[item * rows.frames + frame].shift);
        let score = |class: usize| row[class].wide() as f64 + shift;
        let classes = &ranked[(frame * rows.items + item) * ranks..];
        // SAFETY: the caller's promise. In each collective a place has one writer and no other reader.
        unsafe {
            team.for_each(0..growers.len(), |k| {
                let source = growers[k];
                let token = classes[k - starts[source as usize] as usize] as u32;
                let prefix = prefixes.get(beam + source as usize);
                let is_token = token as usize != blank;
                let total =
                    if is_token { prefix.before(token) + score(token as usize) } else { NEVER };
                candidates
                    .set(own + width + k, (prefix.with(token, total), Step { source, token }));
            });
            team.for_each(0..width, |k| {
                let (prefix, mut step) =
                    (prefixes.get(beam + k), Step { source: k as u32, token: NONE });
                let (blank, mut token) = (prefix.total + score(blank), NEVER);
                if prefix.last != NONE && prefix.total > NEVER {
                    token = prefix.token + score(prefix.last as usize);
                    for source in 0..width {
                        if prefixes.at(beam + source).name != prefix.parent {
                            continue;
                        }
                        // Its parent grows into it, and so is no candidate with that token.
                        for grower in starts[source]..starts[source + 1] {
                            if classes[(grower - starts[source]) as usize] as u32 == prefix.last {
                                candidates.at(own + width + grower as usize).0.total = NEVER;
                            }
                        }
                        let parent = prefixes.get(beam + source);
                        let grown = parent.before(prefix.last) + score(prefix.last as usize);
                        // The token's time is that of the likelier paths.
                        if grown > token.max(blank) {
                            step = Step { source: source as u32, token: prefix.last };
                        }
                        token = log_sum(token, grown);
                    }
                }
                let total = log_sum(blank, token);
                candidates.set(own + k, (Prefix { total, blank, token, ..prefix }, step));
            });

            // What is worse than every prefix that stays cannot get into the beam.
            let total = |k: usize| candidates.get(own + k).0.total;
            let bar = team.reduce(0..width, Min, total);
            let survives = |k: usize| total(k) >= bar && total(k) > NEVER;
            let alive = team.scan(
                0..count,
                Sum,
                |k| survives(k) as u32,
                |k, earlier| {
                    if survives(k) {
                        survivors.set(own + earlier.exclusive as usize, k as u32);
                        totals.set(own + earlier.exclusive as usize, total(k));
                    }
                },
            ) as usize;
            team.for_each(0..alive.max(width), |k| {
                if k >= alive {
                    return prefixes.set(beam + k, MISSING);
                }
                let (total, mut rank) = (totals.get(own + k), 0);
                for other in 0..alive {
                    let theirs = totals.get(own + other);
                    rank += ((theirs > total) | (theirs == total) & (other < k)) as usize;
                }
                if rank < width {
                    let (prefix, step) = candidates.get(own + survivors.get(own + k) as usize);
                    prefixes.set(beam + rank, prefix);
                    steps.set((item * rows.frames + frame) * width + rank, step);
                }
            });
        }
    }
}
