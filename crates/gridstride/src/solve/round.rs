//! A round solves `A d = r` from zero, for the true residual `r` brought near 1. This part of it
//! counts, reports and decides when to end, for every method.

use gridstride_sparse::krylov::cg::Until;
use gridstride_sparse::vectors;

use super::diagnosis::{Ending, Evidence};
use super::{Control, Progress};
use crate::dist::totals::Totals;
use crate::{Buffer, Result, Stream};

/// Growth of the residual over its least value. A definite matrix allows the square root of its
/// condition number. Beyond the first bound the matrix is examined; beyond the second it is
/// singular.
const SUSPECT_GROWTH: f64 = 1e6;
const FATAL_GROWTH: f64 = 1e14;
/// How far the iteration's own residual may fall before the true one is looked at: from the start,
/// and after it has once drifted away from the true one.
const FIRST_DESCENT: f64 = f64::EPSILON;
const LATER_DESCENT: f64 = 1e-4;
/// What a later round may spend on getting further below the tolerance than it must.
const FEW_ITERATIONS: usize = 100;
/// A residual counts as a new least one when it is below this share of the last.
const PROGRESS: f64 = 0.99;

pub type Monitor<'a> = &'a mut dyn FnMut(Progress<'_>) -> Control;

/// What lasts from round to round.
pub struct Tally<'a> {
    pub stream: &'a Stream,
    pub totals: &'a Totals,
    /// The length of a vector, over all ranks.
    pub size: usize,
    pub monitor: Monitor<'a>,
    pub control: Control,
    pub evidence: Evidence<'a>,
    pub b_norm: f64,
    pub tolerance: f64,
    pub limit: usize,
    pub iterations: usize,
}

impl Tally<'_> {
    /// Tells the monitor. `iterate` makes a copy of `x`.
    pub fn report(&mut self, residual: f64, iterate: &dyn Fn() -> Result<Buffer<f64>>) {
        let (relative_residual, target) = (residual / self.b_norm, self.tolerance / self.b_norm);
        let progress = Progress { iterations: self.iterations, relative_residual, target, iterate };
        self.control = self.totals.control((self.monitor)(progress));
    }
}

/// Its residuals are in the units of `r`.
pub struct Round<'r, 'a> {
    pub tally: &'r mut Tally<'a>,
    /// The iterate that `d * unit` will be added to.
    x: &'r Buffer<f64>,
    unit: f64,
    /// The norm of `r`.
    pub start: f64,
    /// The target until `few` iterations have been made, and that afterwards.
    targets: [f64; 2],
    few: usize,
    least: f64,
    growth: f64,
    /// The residual that last counted as progress, and when that was.
    mark: (f64, usize),
    /// How long it waits for progress, before it suspects the matrix.
    pub patience: usize,
    /// Whether a suspicion ends it only if the matrix proves to have a defect.
    pub trusts: bool,
}

impl<'r, 'a> Round<'r, 'a> {
    /// `residual` is the true one of `x`, and `r` is that over `unit`.
    pub fn new(
        tally: &'r mut Tally<'a>,
        x: &'r Buffer<f64>,
        (residual, unit): (f64, f64),
        is_first: bool,
    ) -> Self {
        let (start, tolerance) = (residual / unit, tally.tolerance / unit);
        // The further the last round missed, the more room for drift is worth a few iterations.
        let enough = 0.5 * tolerance;
        let targets = match is_first {
            true => [tolerance.max(FIRST_DESCENT * start); 2],
            false => [enough * (tolerance / start).powi(8), enough]
                .map(|it| it.max(LATER_DESCENT * start)),
        };
        let (few, mark) = (
            if is_first { 0 } else { tally.iterations + FEW_ITERATIONS },
            (start, tally.iterations),
        );
        // Exact arithmetic would finish in as many iterations as there are rows.
        let patience = 2 * tally.size + 100;
        Self {
            tally,
            x,
            unit,
            start,
            targets,
            few,
            least: start,
            growth: SUSPECT_GROWTH,
            mark,
            patience,
            trusts: true,
        }
    }

    /// Aims no lower than this share of the start.
    pub fn limit_descent(&mut self, share: f64) {
        self.targets = [(0.5 * self.targets[1]).max(share * self.start); 2];
    }

    pub fn target(&self) -> f64 {
        self.targets[usize::from(self.tally.iterations >= self.few)]
    }

    /// The bounds of a launch of up to `batch` iterations, whose residuals count `per_own` times.
    pub fn until(&self, batch: usize, per_own: f64) -> Until {
        let Tally { control, limit, iterations, .. } = *self.tally;
        let asked = if let Control::Within(asked) = control { asked.max(1) } else { batch };
        let end = if iterations < self.few { self.few.min(limit) } else { limit };
        Until {
            iterations: batch.min(asked).min(self.patience).min(end - iterations),
            low_rr: (self.target() / per_own).powi(2),
            high_rr: (self.least * self.growth / per_own).powi(2),
        }
    }

    /// Takes in some iterations, with their last and their least residual, and says whether they
    /// end the round. `correction` overwrites a vector with `d`.
    pub fn advance(
        &mut self,
        iterations: usize,
        (residual, least): (f64, f64),
        correction: &dyn Fn(&mut Buffer<f64>) -> Result<()>,
    ) -> Result<Option<Ending>> {
        let (stream, x, unit) = (self.tally.stream, self.x, self.unit);
        self.tally.iterations += iterations;
        if iterations > 0 {
            self.tally.report(residual * unit, &|| {
                let mut iterate = Buffer::zeros(stream, x.len())?;
                correction(&mut iterate)?;
                vectors::combine(stream, (1.0, x), (unit, &mut iterate)).map(|_| iterate)
            });
        }
        self.least = self.least.min(least);
        if least < PROGRESS * self.mark.0 {
            self.mark = (least, self.tally.iterations);
        }
        let has_grown = residual > self.least * self.growth;
        let is_suspect = has_grown || self.tally.iterations - self.mark.1 >= self.patience;
        let ending = match self.tally.control {
            _ if !residual.is_finite() => Ending::Breakdown,
            Control::Stop => Ending::Interrupted,
            _ if residual <= self.target() => Ending::Reached,
            _ if has_grown && self.growth == FATAL_GROWTH => Ending::Divergence,
            _ if is_suspect && (!self.trusts || self.tally.evidence.has_defect()?) => {
                Ending::Divergence
            }
            _ if self.tally.iterations >= self.tally.limit => Ending::IterationLimit,
            _ => {
                self.growth = if has_grown { FATAL_GROWTH } else { self.growth };
                return Ok(None);
            }
        };
        Ok(Some(ending))
    }
}
