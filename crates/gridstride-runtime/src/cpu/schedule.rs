//! Splits a range among threads.
//!
//! A range is halved down to pieces whose size depends on its length alone, and values are combined
//! up the same tree. Threads only decide who does which piece, so the bits never depend on them.

use std::ops::Range;
use std::time::{Duration, Instant};

use gridstride_lang::{Words, fault};
use rayon::ThreadPool;

use super::pool;
use super::simd::vectorised;
use crate::{Error, Reducer, Result};

/// A range this long is worth waking threads for, however light its items.
const ALWAYS_PARALLEL: usize = 1 << 17;
/// A shorter one starts on the calling thread, and gets help once it has taken this long.
const PATIENCE: Duration = Duration::from_micros(50);
/// The least work for which a team, whose members meet again and again, is more than one thread.
const TEAM_PARALLEL: usize = 1 << 17;

/// The size of the pieces of `len` items: a power of two.
fn piece_size(len: usize, least: usize) -> usize {
    (len / 64).next_power_of_two().clamp(least, 8192)
}

struct Tree<'a, V> {
    piece: usize,
    leaf: &'a (dyn Fn(Range<usize>) -> V + Sync),
    combine: &'a (dyn Fn(V, V) -> V + Sync),
    /// The pool to move to, and when.
    help: Option<(&'static ThreadPool, Instant)>,
}

impl<V: Send> Tree<'_, V> {
    fn run(&self, range: Range<usize>) -> V {
        if range.len() <= self.piece {
            return (self.leaf)(range);
        }
        let middle = range.start + range.len().div_ceil(self.piece) / 2 * self.piece;
        let (left, right) = (|| self.run(range.start..middle), || self.run(middle..range.end));
        let (left, right) = match self.help {
            _ if pool::is_worker() => rayon::join(left, right),
            Some((pool, due)) if Instant::now() >= due => pool.join(left, right),
            _ => (left(), right()),
        };
        (self.combine)(left, right)
    }
}

#[inline(always)]
fn run_tree<V: Words>(
    len: usize,
    piece: usize,
    help: Option<(&'static ThreadPool, Instant)>,
    reducer: impl Reducer<V>,
    leaf: impl Fn(Range<usize>) -> V + Copy + Sync,
) -> V {
    // With its own copy of `leaf`, a piece keeps the captures in registers across its stores.
    let leaf = |range| {
        vectorised(
            #[inline(always)]
            move || leaf(range),
        )
    };
    Tree { piece, leaf: &leaf, combine: &|a, b| reducer.combine(a, b), help }.run(0..len)
}

/// A whole launch: combines `leaf`'s values for pieces of `0..len`, each `least` long or longer.
#[inline(always)]
pub fn launch_reduce<V: Words>(
    kernel: &'static str,
    len: usize,
    least: usize,
    reducer: impl Reducer<V>,
    leaf: impl Fn(Range<usize>) -> V + Copy + Sync,
) -> Result<V> {
    let piece = piece_size(len, least);
    let patience = if len < ALWAYS_PARALLEL { PATIENCE } else { Duration::ZERO };
    let can_share = pool::threads()? > 1 && len > 2 * piece;
    let help = if can_share { Some((pool::pool()?, Instant::now() + patience)) } else { None };
    fault::catch(|| run_tree(len, piece, help, reducer, leaf))
        .map_err(|fault| Error::fault(kernel, fault))
}

/// Runs a team's kernel, which takes about `steps` steps between meetings, on one thread.
pub fn launch_team(kernel: &'static str, steps: usize, body: impl FnOnce() + Send) -> Result<()> {
    let body = || fault::catch(body);
    let outcome =
        if pool::threads()? > 1 && steps >= TEAM_PARALLEL { pool::install(body)? } else { body() };
    outcome.map_err(|fault| Error::fault(kernel, fault))
}

/// One collective of a team: combines `leaf`'s values for pieces of `0..len`, each of which starts
/// at a multiple of 1024. `leaf` must be `#[inline(always)]` to get vector instructions.
#[inline(always)]
pub fn team_reduce<V: Words>(
    len: usize,
    reducer: impl Reducer<V>,
    leaf: impl Fn(Range<usize>) -> V + Copy + Sync,
) -> V {
    run_tree(len, piece_size(len, 1024), None, reducer, leaf)
}

/// Combines values in `N` independent lanes, which vectorises and keeps rounding errors small.
pub struct Accumulator<V, R, const N: usize = 64> {
    lanes: [V; N],
    reducer: R,
}

impl<V: Words, R: Reducer<V>, const N: usize> Accumulator<V, R, N> {
    /// Starts with nothing.
    #[inline(always)]
    pub fn new(reducer: R) -> Self {
        const { assert!(N.is_power_of_two()) };
        Self { lanes: [reducer.identity(); N], reducer }
    }

    /// Combines `item(index)` for each index in `range`.
    #[inline(always)]
    pub fn reduce(reducer: R, range: Range<usize>, item: impl Fn(usize) -> V) -> V {
        let mut accumulator = Self::new(reducer);
        accumulator.add(range, item);
        accumulator.total()
    }

    /// Takes in `item(index)` for each index in `range`.
    #[inline(always)]
    pub fn add(&mut self, range: Range<usize>, item: impl Fn(usize) -> V) {
        let mut first = range.start;
        while first < range.end {
            // Without values there are no lanes, and one long loop is best.
            let count = if V::COUNT == 0 { range.end - first } else { N.min(range.end - first) };
            for lane in 0..count {
                let value = item(first + lane);
                if V::COUNT > 0 {
                    self.lanes[lane] = self.reducer.combine(self.lanes[lane], value);
                }
            }
            first += count;
        }
    }

    /// All values, combined.
    #[inline(always)]
    pub fn total(mut self) -> V {
        let mut width = N;
        while width > 1 {
            width /= 2;
            for lane in 0..width {
                self.lanes[lane] = self.reducer.combine(self.lanes[lane], self.lanes[lane + width]);
            }
        }
        self.lanes[0]
    }
}
