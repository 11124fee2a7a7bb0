//! Splits a range among threads.
//!
//! A range is halved down to pieces whose size depends on its length alone, and values are combined
//! up the same tree. Threads only decide who does which piece, so the bits never depend on them.

use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use gridstride_lang::reducer::Reducer;
use gridstride_lang::{Element, fault};

use super::help::Helpers;
use super::pool;
use super::simd::vectorised;
use crate::{Error, Result, guest};

/// This many steps are worth waking threads for, however light they are.
const ALWAYS_PARALLEL: usize = 1 << 17;
/// Fewer start on the calling thread, and get help once they will take, or have taken, this long.
const PATIENCE: Duration = Duration::from_micros(50);
/// The most pieces that are shared out at once, since each needs room for its value.
const MOST_SHARED: usize = 1 << 14;
/// The least work for which a team, whose members meet again and again, is more than one thread.
const TEAM_PARALLEL: usize = 1 << 17;

/// The items of a launch.
#[derive(Clone, Copy)]
pub struct Split {
    pub len: usize,
    /// The fewest that a thread takes at a time: a power of two.
    pub least: usize,
    /// How many steps each is known to have.
    pub weight: usize,
}

impl Split {
    /// The size of the pieces: a power of two.
    fn piece(self) -> usize {
        let most = (1_usize << 15).div_ceil(self.weight.max(1)).next_power_of_two();
        (self.len / 64).next_power_of_two().min(most).max(self.least)
    }
}

struct Tree<'a, V> {
    piece: usize,
    leaf: &'a (dyn Fn(Range<usize>) -> V + Sync),
    combine: &'a (dyn Fn(V, V) -> V + Sync),
    /// The first piece's value, if it has been run.
    first: Option<V>,
    /// The pool to ask for help, and when.
    help: Option<(&'static Helpers, Instant)>,
}

impl<V: Element> Tree<'_, V> {
    fn run(&self, range: Range<usize>) -> V {
        if range.len() <= self.piece {
            return self.first.filter(|_| range.start == 0).unwrap_or_else(|| (self.leaf)(range));
        }
        let pieces = range.len().div_ceil(self.piece);
        let middle = range.start + pieces / 2 * self.piece;
        let (left, right) = (|| self.run(range.start..middle), || self.run(middle..range.end));
        let (left, right) = match self.help {
            _ if pool::is_worker() => rayon::join(left, right),
            Some((pool, due)) if pieces <= MOST_SHARED && Instant::now() >= due => {
                let values = self.room(&range);
                pool.share(pieces, &|k| self.run_piece(&range, k, &values));
                return self.combined(range, &values);
            }
            _ => (left(), right()),
        };
        (self.combine)(left, right)
    }

    /// Room for the value of each piece of `range`.
    fn room(&self, range: &Range<usize>) -> Vec<OnceLock<V>> {
        Vec::from_iter((0..range.len().div_ceil(self.piece)).map(|_| OnceLock::new()))
    }

    fn run_piece(&self, range: &Range<usize>, number: usize, values: &[OnceLock<V>]) {
        let start = range.start + number * self.piece;
        _ = values[number].set(self.run(start..range.end.min(start + self.piece)));
    }

    /// What `run` gives, from the values of all pieces.
    fn combined(&self, range: Range<usize>, values: &[OnceLock<V>]) -> V {
        let (first, piece) = (range.start, self.piece);
        let leaf =
            |it: Range<usize>| *values[(it.start - first) / piece].get().expect("it has run");
        Tree { leaf: &leaf, help: None, ..*self }.run(range)
    }

    fn launch(mut self, kernel: &'static str, Split { len, weight, .. }: Split) -> Result<V> {
        if let Some(call) = guest::Call::current().filter(|_| len > self.piece) {
            return catch(kernel, || self.run_on_host(call, len, weight))?;
        }
        let pool = (pool::threads()? > 1 && len > self.piece).then(pool::pool).transpose()?;
        catch(kernel, || {
            if let Some(pool) = pool {
                let mut due = Instant::now();
                if len.saturating_mul(weight) < ALWAYS_PARALLEL {
                    self.first = Some((self.leaf)(0..self.piece));
                    if due.elapsed() * (len / self.piece) as u32 <= PATIENCE {
                        due += PATIENCE;
                    }
                }
                self.help = Some((pool, due));
            }
            self.run(0..len)
        })
    }

    /// In an operator library, the host's threads run the pieces.
    fn run_on_host(&self, call: guest::Call, len: usize, weight: usize) -> Result<V> {
        let values = self.room(&(0..len));
        call.for_each(values.len(), self.piece.saturating_mul(weight), &|numbers| {
            numbers.for_each(|k| self.run_piece(&(0..len), k, &values));
        })?;
        Ok(self.combined(0..len, &values))
    }
}

#[inline(always)]
fn with_tree<V: Element, T>(
    split: Split,
    reducer: impl Reducer<V>,
    leaf: impl Fn(Range<usize>) -> V + Copy + Sync,
    run: impl FnOnce(Tree<'_, V>) -> T,
) -> T {
    // With its own copy of `leaf`, a piece keeps the captures in registers across its stores.
    let leaf = |range| {
        vectorised(
            #[inline(always)]
            move || leaf(range),
        )
    };
    run(Tree {
        piece: split.piece(),
        leaf: &leaf,
        combine: &|a, b| reducer.combine(a, b),
        first: None,
        help: None,
    })
}

/// A whole launch: combines `leaf`'s values for the pieces of `split`.
#[inline(always)]
pub fn launch<V: Element>(
    kernel: &'static str,
    split: Split,
    reducer: impl Reducer<V>,
    leaf: impl Fn(Range<usize>) -> V + Copy + Sync,
) -> Result<V> {
    with_tree(split, reducer, leaf, |tree| tree.launch(kernel, split))
}

/// Calls `work` for pieces of `0..jobs`, where each job takes about `weight` steps.
pub fn for_each_job(
    kernel: &'static str,
    jobs: usize,
    weight: usize,
    work: &(dyn Fn(Range<usize>) + Sync),
) -> Result<()> {
    if jobs <= 1 {
        return catch(kernel, || work(0..jobs));
    }
    let split = Split { len: jobs, least: 1, weight };
    Tree { piece: split.piece(), leaf: work, combine: &|(), ()| (), first: None, help: None }
        .launch(kernel, split)
}

/// Runs code of `kernel`'s, and turns its fault into an error.
pub fn catch<T>(kernel: &'static str, code: impl FnOnce() -> T) -> Result<T> {
    fault::catch(code).map_err(|fault| Error::fault(kernel, fault))
}

/// Runs a team's kernel, which takes about `steps` steps between meetings, on one thread.
pub fn launch_team(kernel: &'static str, steps: usize, body: impl FnOnce() + Send) -> Result<()> {
    let body = || catch(kernel, body);
    if pool::threads()? > 1 && steps >= TEAM_PARALLEL { pool::install(body)? } else { body() }
}

/// One collective of a team: combines `leaf`'s values for pieces of `0..len`, each of which starts
/// at a multiple of 1024. `leaf` must be `#[inline(always)]` to get vector instructions.
#[inline(always)]
pub fn team_reduce<V: Element>(
    len: usize,
    reducer: impl Reducer<V>,
    leaf: impl Fn(Range<usize>) -> V + Copy + Sync,
) -> V {
    with_tree(Split { len, least: 1024, weight: 4 }, reducer, leaf, |tree| tree.run(0..len))
}
