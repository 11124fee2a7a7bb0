//! Conjugate gradients with a diagonal preconditioner or none: the host's part, between launches of
//! many iterations.

use gridstride_sparse::krylov::cg::{State, Until, Vectors, Workspace};
use gridstride_sparse::krylov::narrow::Search;
use gridstride_sparse::krylov::passes::{Passes, System};
use gridstride_sparse::{Csr, Matrix, Scaling, vectors};

use super::diagnosis::Ending;
use super::engine::Engine;
use super::entries::Entries;
use super::round::Round;
use super::solver::true_residual;
use super::{Operator, Precision};
use crate::dist::SplitMatrix;
use crate::sparse::CsrArray;
use crate::{Buffer, Result};

/// A launch reads about this many entries: enough to hide the wait after it, and few enough for a
/// progress bar and for a display driver's watchdog.
const ENTRIES_PER_LAUNCH: usize = 1 << 28;
/// A narrow search takes in the true residual when its own has fallen this far.
const HALF_DESCENT: f64 = 0.2;
const SINGLE_DESCENT: f64 = 0.01;
/// The type is too narrow for the matrix when its own residual is off by this much of the true one,
/// or has grown this much.
const MOST_GAP: f64 = 0.5;
const MOST_GROWTH: f64 = 1e3;
/// Among several ranks, an iterate is saved when its residual is below this share of the last saved one's.
const WORTH_SAVING: f64 = 0.25;

fn batch(a: &Csr) -> usize {
    (ENTRIES_PER_LAUNCH / (a.rows() + a.nnz()).max(1)).clamp(16, 4096)
}

/// In `f64`.
pub struct Wide<'a> {
    a: &'a Matrix<f64>,
    space: Workspace,
    batch: usize,
}

impl<'a> Wide<'a> {
    pub fn new(a: &'a CsrArray, weights: Option<Buffer<f64>>) -> Result<Self> {
        Ok(Self {
            a: a.in_double()?,
            space: Workspace::new(a.stream(), a.csr.rows(), weights)?,
            batch: batch(&a.csr),
        })
    }
}

impl Engine for Wide<'_> {
    fn run(
        &mut self,
        Vectors { r, x, best }: Vectors<'_>,
        round: &mut Round<'_, '_>,
    ) -> Result<Ending> {
        let (stream, mut state) = (round.tally.stream, State::START);
        loop {
            let run = self.space.iterate(
                self.a,
                Vectors { r, x, best },
                state,
                round.until(self.batch, 1.0),
            )?;
            state = run.state;
            round.tally.evidence.note_curvature(state.curvature);
            let residual = if run.broke_down { f64::NAN } else { state.rr.sqrt() };
            match round.advance(run.iterations, (residual, state.least_rr.sqrt()), &|out| {
                vectors::copy(stream, x, out)
            })? {
                Some(ending) => return Ok(ending),
                // The kernel compares squares, which may round the other way.
                None if run.iterations == 0 => return Ok(Ending::Reached),
                None => {}
            }
        }
    }
}

/// In `f64`, among several ranks.
pub struct Shared<'a> {
    inner: &'a Matrix<f64>,
    passes: Passes<f64>,
    /// The preconditioner's diagonal, the search direction, and the matrix times that.
    vectors: [Buffer<f64>; 3],
}

impl<'a> Shared<'a> {
    pub fn new(a: &'a SplitMatrix, weights: Option<Buffer<f64>>) -> Result<Self> {
        let (stream, len) = (a.stream(), a.size());
        let weights = weights.map_or_else(|| vectors::filled(stream, len, 1.0), Ok)?;
        Ok(Self {
            inner: a.inner.in_double()?,
            passes: Passes::new(stream, a.laid_out.clone())?,
            vectors: [weights, Buffer::zeros(stream, len)?, Buffer::zeros(stream, len)?],
        })
    }
}

impl Engine for Shared<'_> {
    fn run(
        &mut self,
        Vectors { r, x, best }: Vectors<'_>,
        round: &mut Round<'_, '_>,
    ) -> Result<Ending> {
        let (stream, Self { inner: a, passes, vectors: [weights, p, q] }) =
            (round.tally.stream, self);
        vectors::weigh(stream, weights, r, p)?;
        let mut advance = |x: &mut Buffer<f64>, last| {
            passes.advance(System { a, diagonal: weights, vectors: [r, p, q], x }, last)
        };
        let (mut sums, mut saved) = (advance(x, None)?, round.start);
        loop {
            let curvature = sums.pq / sums.pp;
            if curvature.is_finite() {
                round.tally.evidence.note_curvature((curvature, curvature));
            }
            if !sums.alpha().is_normal() {
                return Ok(Ending::Breakdown);
            }
            sums = advance(x, Some(sums))?;
            let (residual, correction) =
                (sums.rr.sqrt(), |out: &mut _| vectors::copy(stream, x, out));
            if let Some(ending) = round.advance(1, (residual, residual), &correction)? {
                return Ok(ending);
            }
            if residual < WORTH_SAVING * saved {
                saved = residual;
                correction(best)?;
            }
        }
    }
}

/// With the matrix and the vectors in a narrower type.
pub struct Narrow<'a> {
    exact: &'a dyn Operator,
    scaling: Scaling,
    search: Box<dyn Search>,
    /// The true residual of the correction.
    residual: Buffer<f64>,
    descent: f64,
    batch: usize,
}

impl<'a> Narrow<'a> {
    pub fn new(
        exact: &'a dyn Operator,
        entries: Entries<'_>,
        weights: Option<Buffer<f64>>,
        precision: Precision,
    ) -> Result<Self> {
        let scaled = entries.scaled(weights, true)?;
        let (search, scaling) = (scaled.search(precision.stored())?, { scaled }.scaling);
        Ok(Self {
            exact,
            scaling,
            search,
            residual: Buffer::zeros(exact.stream(), exact.size())?,
            descent: if precision == Precision::F32 { SINGLE_DESCENT } else { HALF_DESCENT },
            batch: batch(&entries.inner.csr),
        })
    }

    /// Iterates from a true residual of this norm, until another is due or the round ends.
    fn descend(&mut self, norm: f64, x: &Buffer<f64>, round: &mut Round<'_, '_>) -> Result<Ending> {
        let (stream, first_rr) = (self.exact.stream(), self.search.rr());
        // The scaled residual stands for the true one, in their last proportion.
        let per_own = norm / first_rr.sqrt();
        loop {
            let until = round.until(self.batch, per_own);
            let low_rr = (0.95 * until.low_rr).max(self.descent.powi(2) * first_rr);
            let high_rr = MOST_GROWTH.powi(2) * first_rr;
            let run = self.search.iterate(Until { low_rr, high_rr, ..until })?;
            let (rr, correction) = (self.search.rr(), |out: &mut Buffer<f64>| {
                vectors::copy(stream, x, out)?;
                self.search.settle(&self.scaling, out)
            });
            let residual = per_own * rr.sqrt();
            match round.advance(run.iterations, (residual, residual), &correction)? {
                Some(ending) if ending != Ending::Reached => return Ok(ending),
                _ if run.broke_down || rr > high_rr || run.iterations == 0 => {
                    return Ok(Ending::Breakdown);
                }
                _ if round.tally.iterations == round.tally.limit => {
                    return Ok(Ending::IterationLimit);
                }
                _ if rr <= low_rr => return Ok(Ending::Reached),
                _ => {}
            }
        }
    }
}

impl Engine for Narrow<'_> {
    fn run(
        &mut self,
        Vectors { r, x, best }: Vectors<'_>,
        round: &mut Round<'_, '_>,
    ) -> Result<Ending> {
        (round.trusts, round.patience) = (false, round.patience / 4);
        self.search.refresh(&self.scaling, r, true)?;
        let (mut norm, mut least) = (round.start, round.start);
        loop {
            let ending = self.descend(norm, x, round)?;
            self.search.settle(&self.scaling, x)?;
            if ending != Ending::Reached {
                return Ok(ending);
            }
            let aim = self.descent * norm;
            norm = true_residual(self.exact, r, x, &mut self.residual)?;
            if norm <= round.target() {
                return Ok(ending);
            }
            match self.search.refresh(&self.scaling, &self.residual, false)? {
                ..=MOST_GAP => {}
                // Its own fell beyond what the type resolves, in one step. Only the direction is lost.
                _ if norm <= aim => _ = self.search.refresh(&self.scaling, &self.residual, true)?,
                _ => return Ok(Ending::Stagnation),
            }
            if norm < least {
                least = norm;
                vectors::copy(self.exact.stream(), x, best)?;
            }
        }
    }
}
