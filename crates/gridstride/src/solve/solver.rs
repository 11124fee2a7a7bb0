//! A solve as a sequence of rounds, between which only the true residual counts.

use gridstride_runtime::cpu;
use gridstride_sparse::krylov::cg::Vectors;
use gridstride_sparse::precondition::noise;
use gridstride_sparse::vectors;

use super::diagnosis::{self, Ending, Evidence, Verdict};
use super::engine::{self, Engine};
use super::entries::{Entries, totals};
use super::round::{Round, Tally};
use super::{
    Control, Info, Method, Operator, Options, Params, Precision, Preconditioner, Progress, Reason,
};
use crate::sparse::CsrMatrix;
use crate::{Buffer, DeviceId, Error, Result, Stream, check_len, vector};

/// The fewest that a solve holds: `b`, `x`, three for a round, and three for its method.
const VECTORS: usize = 8;
/// A solve has stagnated when a round does not get the true residual below this share.
const LEAST_GAIN: f64 = 0.9;
/// It steps up when a round in a narrow type does not get below this one.
const LEAST_NARROW_GAIN: f64 = 0.6;

/// Solves `a x = b` by conjugate gradients from `x = 0`, and returns `x`. After a failure that is
/// the best one found. [`Solver`] has all the choices.
pub fn cg(
    stream: &Stream,
    a: &CsrMatrix,
    b: &[f64],
    preconditioner: Preconditioner<'_>,
    params: &Params,
) -> Result<(Vec<f64>, Info)> {
    let (a, mut x) = (a.to_device(stream)?, Buffer::zeros(stream, b.len())?);
    let mut solver = Solver::new(&a, Options::default().preconditioner(preconditioner))?;
    let info = solver.solve(&Buffer::from_slice(stream, b)?, &mut x, params)?;
    Ok((x.to_vec()?, info))
}

/// A method and a preconditioner, set up once for any number of solves with one operator.
pub struct Solver<'a> {
    pub(super) a: &'a dyn Operator,
    /// Its precision is that of the engine.
    pub(super) options: Options<'a>,
    /// None while another is set up, so that the two need not fit at once.
    engine: Option<Box<dyn Engine + 'a>>,
    /// The true residual, a round's correction, and its other candidate.
    vectors: [Buffer<f64>; 3],
}

impl<'a> Solver<'a> {
    /// Sets up on the operator's device.
    ///
    /// With a [`SplitMatrix`](crate::dist::SplitMatrix), all ranks make the same calls with the same
    /// options. A custom preconditioner works on this rank's part of a vector.
    pub fn new(a: &'a dyn Operator, options: Options<'a>) -> Result<Self> {
        let (stream, size, group) = (a.stream(), a.size(), &totals(a).group);
        let Options { method, precision, preconditioner, restart } = options;
        let choices = format!(
            "matrix {} by {method} in {precision} with {preconditioner}, restart {restart}",
            serial(a)
        );
        group.concur("solve", check(a, options).map(|()| ((), choices)))?;
        let (engine, precision) = group.agree(engine::set_up(a, options))?;
        let vector = || Buffer::zeros(stream, size);
        let vectors = group.agree((|| Result::<_>::Ok([vector()?, vector()?, vector()?]))())?;
        Ok(Self { a, options: options.precision(precision), engine: Some(engine), vectors })
    }

    /// On a GPU, makes two iterations on a system of its own, so that no solve has to compile.
    pub fn warm_up(&mut self) -> Result<()> {
        let (stream, size) = (self.a.stream(), self.a.size());
        if matches!(stream.device(), DeviceId::Cuda(_)) {
            _ = self.solve(
                &noise(stream, size)?,
                &mut Buffer::zeros(stream, size)?,
                &Params::default().max_iterations(2),
            )?;
        }
        Ok(())
    }

    /// Solves `a x = b`, starting from `x`. After a failure, `x` is the best finite iterate.
    ///
    /// Once a solve has stepped up to a wider precision, later ones start in that.
    pub fn solve(&mut self, b: &Buffer<f64>, x: &mut Buffer<f64>, params: &Params) -> Result<Info> {
        self.solve_monitored(b, x, params, |_| Control::Continue)
    }

    /// As [`solve`](Self::solve), with a `monitor` that hears of the progress and can stop it.
    pub fn solve_monitored(
        &mut self,
        b: &Buffer<f64>,
        x: &mut Buffer<f64>,
        params: &Params,
        mut monitor: impl FnMut(Progress<'_>) -> Control,
    ) -> Result<Info> {
        let (stream, size) = (self.a.stream(), self.a.size());
        let (totals, whole) = (totals(self.a), whole_size(self.a));
        let checked = check_len("solve", "b", b.len(), size, "rows")
            .and_then(|()| check_len("solve", "x", x.len(), size, "columns"))
            .and_then(|()| params.check());
        let (Params { rtol, atol, .. }, limit) = (params, params.limit(whole));
        let limits = format!(
            "matrix {} to rtol {rtol:e} or atol {atol:e} in {limit} iterations{}",
            serial(self.a),
            if params.keeps_last { ", keeping the last" } else { "" }
        );
        totals.group.concur("solve", checked.map(|()| ((), limits)))?;
        totals.restart();
        let b_norm = totals.norm(vector::norm(stream, b)?)?;
        let tally = Tally {
            stream,
            totals,
            size: whole,
            monitor: &mut monitor,
            control: Control::Continue,
            evidence: Evidence::new(self.a, self.options.method),
            b_norm,
            tolerance: (rtol * b_norm).max(*atol).min(f64::MAX),
            limit,
            iterations: 0,
        };
        self.run(b, x, tally, params.keeps_last)
    }

    fn run(
        &mut self,
        b: &Buffer<f64>,
        x: &mut Buffer<f64>,
        mut tally: Tally<'_>,
        keeps_last: bool,
    ) -> Result<Info> {
        let (a, stream) = (self.a, tally.stream);
        if tally.b_norm == 0.0 {
            vectors::fill(stream, 0.0, x)?;
        }
        let mut residual = true_residual(a, b, x, &mut self.vectors[0])?;
        if !(residual.is_finite() && tally.b_norm.is_finite()) {
            let verdict = match diagnosis::non_finite(a, b, x)? {
                Some(verdict) => verdict,
                None => tally.evidence.verdict(Ending::Breakdown, f64::NAN)?,
            };
            vectors::fill(stream, 0.0, x)?;
            let residual = true_residual(a, b, x, &mut self.vectors[0])?;
            return Ok(self.info(&tally, residual, Some(verdict)));
        }
        tally.report(residual, &|| vectors::converted(stream, x));

        let (mut failure, mut is_first) = (None, true);
        while residual > tally.tolerance {
            let stop = (tally.control == Control::Stop).then_some(Ending::Interrupted);
            if let Some(ending) = stop
                .or(failure)
                .or((tally.iterations >= tally.limit).then_some(Ending::IterationLimit))
            {
                let verdict = tally.evidence.verdict(ending, residual / tally.b_norm)?;
                if residual > tally.b_norm && !(keeps_last && ending == Ending::IterationLimit) {
                    vectors::fill(stream, 0.0, x)?;
                    residual = tally.b_norm;
                }
                return Ok(self.info(&tally, residual, Some(verdict)));
            }
            let (before, unit) = (residual, power_of_two_below(residual));
            let ending =
                self.run_round(&mut Round::new(&mut tally, x, (residual, unit), is_first), unit)?;
            let is_final = keeps_last && ending == Ending::IterationLimit;
            let enough = if is_final { f64::MAX } else { tally.tolerance };
            residual = self.take_better((b, x), (before, unit), enough)?;

            let (is_narrow, has_gained) =
                (self.options.precision != Precision::F64, residual <= LEAST_GAIN * before);
            (failure, is_first) = match ending {
                _ if residual <= tally.tolerance => break,
                Ending::IterationLimit | Ending::Interrupted => (Some(ending), false),
                Ending::Reached if is_narrow && residual <= LEAST_NARROW_GAIN * before => {
                    (None, false)
                }
                _ if is_narrow => {
                    (self.engine, self.options.precision) = (None, self.options.precision.next());
                    (None, true)
                }
                Ending::Reached => {
                    ((!is_first && !has_gained).then_some(Ending::Stagnation), false)
                }
                // It may do better with a new shadow residual.
                _ if has_gained && self.options.method == Method::Bicgstab => (None, true),
                _ => (Some(ending), false),
            };
        }
        Ok(self.info(&tally, residual, None))
    }

    fn run_round(&mut self, round: &mut Round<'_, '_>, unit: f64) -> Result<Ending> {
        let (stream, [r, x, best]) = (self.a.stream(), &mut self.vectors);
        let engine = match &mut self.engine {
            Some(engine) => engine,
            missing => missing
                .insert(round.tally.totals.group.agree(engine::set_up(self.a, self.options))?.0),
        };
        vectors::scale(stream, unit.recip(), r)?;
        vectors::fill(stream, 0.0, x)?;
        vectors::fill(stream, 0.0, best)?;
        engine.run(Vectors { r, x, best }, round)
    }

    /// Adds the better of a round's two corrections to `x`, unless neither improves it, or the
    /// first whose residual is small `enough`. Returns the norm of its residual.
    ///
    /// Near a solution, single steps would mostly be rounded away in `x`, but their sum is not.
    fn take_better(
        &mut self,
        (b, x): (&Buffer<f64>, &mut Buffer<f64>),
        (before, unit): (f64, f64),
        enough: f64,
    ) -> Result<f64> {
        let (a, stream, [r, last, best]) = (self.a, self.a.stream(), &mut self.vectors);
        let (mut least, mut chosen) = (before, None);
        for candidate in [last, best] {
            vectors::combine(stream, (1.0, x), (unit, candidate))?;
            let residual = true_residual(a, b, candidate, r)?;
            if residual <= enough {
                return vectors::copy(stream, candidate, x).map(|()| residual);
            }
            if residual < least {
                (least, chosen) = (residual, Some(candidate));
            }
        }
        chosen.map_or(Ok(()), |candidate| vectors::copy(stream, candidate, x))?;
        true_residual(a, b, x, r)
    }

    fn info(&self, tally: &Tally<'_>, residual: f64, failure: Option<Verdict>) -> Info {
        let failure = failure.as_ref();
        Info {
            reason: failure.map_or(Reason::Converged, Verdict::reason),
            detail: failure.map(|it| it.detail(self.options, tally.size)),
            alternative: failure.and_then(|it| it.alternative(self.options.method)),
            iterations: tally.iterations,
            relative_residual: if residual == 0.0 { 0.0 } else { residual / tally.b_norm },
            final_precision: self.options.precision,
        }
    }
}

/// Fails unless a solver can be set up so.
fn check(a: &dyn Operator, options: Options<'_>) -> Result<()> {
    let invalid = |problem: String| Err(Error::InvalidArgument(format!("solve: {problem}")));
    let (stream, size) = (a.stream(), a.size());
    let m = if let Preconditioner::Custom(m) = options.preconditioner { m } else { a };
    for (name, operator) in [("matrix", a), ("preconditioner", m)] {
        if let Some((rows, cols)) =
            operator.matrix().map(|it| it.shape()).filter(|(rows, cols)| rows != cols)
        {
            return invalid(format!(
                "the {name} must be square, but has {rows} rows and {cols} columns"
            ));
        }
    }
    if m.size() != size || m.stream().device() != stream.device() {
        let describe =
            |it: &dyn Operator| format!("{} real elements on {}", it.size(), it.stream().device());
        return invalid(format!(
            "the matrix takes {}, but the preconditioner {}",
            describe(a),
            describe(m)
        ));
    }
    if options.restart == 0 {
        return invalid("restart must be at least 1".to_owned());
    }
    if matches!(stream.device(), DeviceId::Cuda(_)) {
        return Ok(());
    }
    // Each would be granted alone, and the process killed when it came to use them.
    let basis = if options.method == Method::Gmres { options.restart.min(size) } else { 0 };
    let entries = Entries::of(a).map_or(0, |it| it.inner.csr.nnz());
    let words = (VECTORS + basis) as u128 * size as u128 + 2 * entries as u128;
    cpu::check_share_of_memory(8 * words, totals(a).group.size())
}

fn serial(a: &dyn Operator) -> usize {
    a.split().map_or(0, |it| it.serial)
}

/// The length of a vector, over all ranks.
fn whole_size(a: &dyn Operator) -> usize {
    a.split().map_or(a.size(), |it| it.shape().0 * it.parts())
}

/// Sets `r` to `b - a x`, and returns its norm. A NaN counts as infinite, so that it loses every
/// comparison.
pub(super) fn true_residual(
    a: &dyn Operator,
    b: &Buffer<f64>,
    x: &Buffer<f64>,
    r: &mut Buffer<f64>,
) -> Result<f64> {
    /// Above this, the squares that underflowed cannot have mattered.
    const TRUSTED: f64 = 1e-280;
    let own = match (a.split(), a.matrix()) {
        (Some(split), _) => split.residual(b, x, r)?,
        (_, Some(matrix)) => matrix.csr.residual(b, x, r)?,
        _ => a
            .apply(x, r)
            .and_then(|()| vectors::combine(a.stream(), (1.0, b), (-1.0, r)))?
            .read()?,
    };
    let [squares] = totals(a).sum([own])?;
    let norm = if (TRUSTED..f64::INFINITY).contains(&squares) {
        squares.sqrt()
    } else {
        totals(a).norm(vector::norm(a.stream(), r)?)?
    };
    Ok(norm.min(f64::INFINITY))
}

/// It and its reciprocal are normal numbers.
fn power_of_two_below(value: f64) -> f64 {
    f64::from_bits((value.to_bits() >> 52).clamp(1, 2045) << 52)
}
