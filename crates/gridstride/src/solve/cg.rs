//! Conjugate gradients: the host's part, which decides when to check, to restart and to give up.

use gridstride_kernels::blas::{Assign, Axpby, Fill, Norm};
use gridstride_kernels::call_kernel;
use gridstride_kernels::sparse::cg::{Iterate, Restart, State, Until, Workspace};
use gridstride_runtime::cpu;

use super::diagnosis::{self, Ending, Evidence, Verdict};
use super::{Info, Params, Preconditioner, Progress, Reason};
use crate::sparse::CsrMatrix;
use crate::{Buffer, DeviceId, Error, Result, Stream, check_len};

/// `b`, `x`, the best `x`, the preconditioner, and three that the iteration works in.
const VECTORS: usize = 7;
/// A launch reads about this many entries: enough to hide the wait after it, and few enough for a
/// progress bar and for a display driver's watchdog.
const ENTRIES_PER_LAUNCH: usize = 1 << 28;
/// Growth of the residual over its least value. A definite matrix allows the square root of its
/// condition number. Beyond the first bound the matrix is examined; beyond the second it is singular.
const SUSPECT_GROWTH: f64 = 1e6;
const FATAL_GROWTH: f64 = 1e14;
/// How far the iteration's own residual may fall before the true one is looked at: from the start,
/// and after it has once drifted away from the true one.
const FIRST_DESCENT: f64 = f64::EPSILON;
const LATER_DESCENT: f64 = 1e-4;
/// What a refinement may spend on getting further below the tolerance than it must.
const FEW_ITERATIONS: usize = 100;
/// A solve has stagnated when a descent does not get the true residual below this share.
const LEAST_GAIN: f64 = 0.9;

/// Solves `a x = b` from `x = 0`, and returns `x`. After a failure that is the best one found.
///
/// [`Cg`] keeps the vectors on the device, takes a starting point, and solves many times.
pub fn cg(
    stream: &Stream,
    a: &CsrMatrix,
    b: &[f64],
    preconditioner: Preconditioner,
    params: &Params,
) -> Result<(Vec<f64>, Info)> {
    check_len("cg", "b", b.len(), a.shape().0, "rows")?;
    let mut x = Buffer::zeros(stream, b.len())?;
    let info = Cg::new(stream, a, preconditioner)?.solve(
        &Buffer::from_slice(stream, b)?,
        &mut x,
        params,
    )?;
    Ok((x.to_vec()?, info))
}

/// Conjugate gradients, set up for one matrix on one device.
pub struct Cg<'a> {
    stream: Stream,
    matrix: &'a CsrMatrix,
    space: Workspace,
    /// The iterate with the least residual, unless that is the current one.
    best: Buffer<f64>,
}

impl<'a> Cg<'a> {
    /// Copies `matrix` to the device, and gets the kernels ready. It must be square.
    pub fn new(
        stream: &Stream,
        matrix: &'a CsrMatrix,
        preconditioner: Preconditioner,
    ) -> Result<Self> {
        let (rows, cols) = matrix.shape();
        if rows != cols {
            let message =
                format!("cg: the matrix must be square, but has {rows} rows and {cols} columns");
            return Err(Error::InvalidArgument(message));
        }
        if !matches!(stream.device(), DeviceId::Cuda(_)) {
            // Each would be granted alone, and the process killed when it came to use them.
            cpu::check_memory((size_of::<f64>() * (VECTORS * rows + 2 * matrix.nnz())) as u128)?;
        }
        let weights = match preconditioner {
            Preconditioner::None => None,
            Preconditioner::Jacobi => Some(inverse_diagonal(stream, matrix)?),
        };
        let space = Workspace::new(stream, matrix.to_device(stream)?.matrix, weights)?;
        let mut solver =
            Self { stream: stream.clone(), matrix, space, best: Buffer::zeros(stream, rows)? };
        solver.load_kernels()?;
        Ok(solver)
    }

    /// Runs each kernel of a usual solve once, so that compiling is a part of the set-up.
    fn load_kernels(&mut self) -> Result<()> {
        let Self { stream, space, best, .. } = self;
        let (one, mut x) = (Buffer::from_slice(stream, &[1.0])?, Buffer::zeros(stream, 1)?);
        call_kernel(stream, Norm { x: &one })?;
        call_kernel(stream, Assign { x: &one, y: &mut x })?;
        let state = call_kernel(stream, Restart { space, b: best, x: best })?;
        let until = Until { iterations: 0, low_rr: 0.0, high_rr: 0.0 };
        call_kernel(stream, Iterate { space, state, until, x: &mut x, best, keeps_best: false })
            .map(drop)
    }

    /// Solves `a x = b`, starting from `x`. After a failure, `x` is the best finite iterate.
    pub fn solve(&mut self, b: &Buffer<f64>, x: &mut Buffer<f64>, params: &Params) -> Result<Info> {
        self.solve_with_progress(b, x, params, |_| ())
    }

    /// As [`solve`](Self::solve), and calls `report` after each batch of iterations.
    pub fn solve_with_progress(
        &mut self,
        b: &Buffer<f64>,
        x: &mut Buffer<f64>,
        params: &Params,
        mut report: impl FnMut(Progress),
    ) -> Result<Info> {
        let rows = self.matrix.shape().0;
        check_len("cg", "b", b.len(), rows, "rows")?;
        check_len("cg", "x", x.len(), rows, "columns")?;
        for (name, value) in [("rtol", params.rtol), ("atol", params.atol)] {
            if !(0.0..f64::INFINITY).contains(&value) {
                return Err(Error::InvalidArgument(format!(
                    "cg: {name} must be finite and at least 0, not {value}"
                )));
            }
        }
        let b_norm = call_kernel(&self.stream, Norm { x: b })?;
        let solve = Solve {
            evidence: Evidence::new(self.matrix),
            solver: self,
            b,
            x,
            report: &mut report,
            b_norm,
            tolerance: (params.rtol * b_norm).max(params.atol).min(f64::MAX),
            limit: params.max_iterations.unwrap_or((10 * rows).max(1000)),
            iterations: 0,
        };
        solve.run()
    }
}

fn inverse_diagonal(stream: &Stream, matrix: &CsrMatrix) -> Result<Buffer<f64>> {
    let mut weights = Buffer::stage(stream, matrix.shape().0)?;
    for (row, weight) in weights.iter_mut().enumerate() {
        let inverse = matrix.get(row, row).recip();
        *weight = if inverse.is_finite() { inverse } else { 1.0 };
    }
    weights.finish()
}

/// The norm of the residual. A NaN counts as infinite, so that it loses every comparison.
fn residual(state: &State) -> f64 {
    (state.rr.sqrt() / state.scale).min(f64::INFINITY)
}

/// One solve in progress.
struct Solve<'s, 'a> {
    solver: &'s mut Cg<'a>,
    b: &'s Buffer<f64>,
    x: &'s mut Buffer<f64>,
    report: &'s mut dyn FnMut(Progress),
    evidence: Evidence<'a>,
    b_norm: f64,
    tolerance: f64,
    limit: usize,
    iterations: usize,
}

impl Solve<'_, '_> {
    fn run(mut self) -> Result<Info> {
        if self.b_norm == 0.0 {
            self.clear_x()?;
        }
        let mut state = self.restart()?;
        if !(residual(&state).is_finite() && self.b_norm.is_finite()) {
            return self.refuse_start();
        }
        let (mut ending, mut is_first) = (None, true);
        while residual(&state) > self.tolerance {
            if let Some(ending) = ending {
                let relative_residual = residual(&state) / self.b_norm;
                let verdict = self.evidence.verdict(ending, relative_residual)?;
                return self.fail(residual(&state), verdict);
            }
            let before = residual(&state);
            call_kernel(&self.solver.stream, Assign { x: self.x, y: &mut self.solver.best })?;
            ending = if is_first {
                let target = self.tolerance.max(FIRST_DESCENT * before);
                self.descend(&mut state, target, self.limit, true)?
            } else {
                self.refine(state)?
            };
            state = self.restart_from_better()?;
            if !is_first && residual(&state) > LEAST_GAIN * before {
                ending = ending.or(Some(Ending::Stagnation));
            }
            is_first = false;
        }
        Ok(self.info(residual(&state), None))
    }

    /// Restarts from `x`, unless that falls short and the saved iterate is better.
    fn restart_from_better(&mut self) -> Result<State> {
        let current = self.restart()?;
        if residual(&current) <= self.tolerance {
            return Ok(current);
        }
        let Cg { stream, space, best, .. } = &mut *self.solver;
        let saved = call_kernel(stream, Restart { space, b: self.b, x: best })?;
        if residual(&current) <= residual(&saved) {
            return self.restart();
        }
        call_kernel(stream, Assign { x: best, y: self.x })?;
        Ok(saved)
    }

    /// Goes on after the iteration's own residual has drifted away from the true one.
    ///
    /// Steps this small would mostly be rounded away in `x`, of which `best` has a copy. So they
    /// are summed from zero, and added once.
    fn refine(&mut self, mut state: State) -> Result<Option<Ending>> {
        // The further the last descent missed, the more room for drift is worth a few iterations.
        let (start, enough) = (residual(&state), 0.5 * self.tolerance);
        let ample = enough * (self.tolerance / start).powi(8);
        let [ample, enough] = [ample, enough].map(|target| target.max(LATER_DESCENT * start));
        let few = self.limit.min(self.iterations + FEW_ITERATIONS);

        self.clear_x()?;
        let mut ending = self.descend(&mut state, ample, few, false)?;
        if ending == Some(Ending::IterationLimit) {
            ending = self.descend(&mut state, enough, self.limit, false)?;
        }
        let Cg { stream, best, .. } = &*self.solver;
        call_kernel(stream, Axpby { a: 1.0, x: best, b: 1.0, y: self.x })?;
        Ok(ending)
    }

    fn clear_x(&mut self) -> Result<()> {
        call_kernel(&self.solver.stream, Fill { value: 0.0, y: self.x })
    }

    /// Starts a search from the true residual of `x`.
    fn restart(&mut self) -> Result<State> {
        call_kernel(
            &self.solver.stream,
            Restart { space: &mut self.solver.space, b: self.b, x: self.x },
        )
    }

    /// Iterates until the iteration's own residual is down to `target`, or returns why it is not.
    /// With `keeps_best`, that residual is trusted to pick the best iterate.
    fn descend(
        &mut self,
        state: &mut State,
        target: f64,
        limit: usize,
        keeps_best: bool,
    ) -> Result<Option<Ending>> {
        let Cg { stream, matrix, space, best } = &mut *self.solver;
        // Exact arithmetic would finish in as many iterations as there are rows.
        let patience = 2 * matrix.shape().0 + 100;
        let batch =
            (ENTRIES_PER_LAUNCH / (matrix.shape().0 + matrix.nnz())).clamp(16, 4096).min(patience);
        let low_rr = (target * state.scale).powi(2);
        let (mut growth, mut improved_at) = (SUSPECT_GROWTH, self.iterations);
        while self.iterations < limit {
            let iterations = batch.min(limit - self.iterations);
            let until = Until { iterations, low_rr, high_rr: state.least_rr * growth.powi(2) };
            let run = call_kernel(
                stream,
                Iterate { space, state: *state, until, x: self.x, best, keeps_best },
            )?;
            self.iterations += run.iterations;
            self.evidence.note_curvature(run.state.curvature);
            if run.state.least_rr < state.least_rr {
                improved_at = self.iterations;
            }
            *state = run.state;
            let (relative_residual, target) =
                (residual(state) / self.b_norm, self.tolerance / self.b_norm);
            (self.report)(Progress { iterations: self.iterations, relative_residual, target });

            if run.broke_down || !state.rr.is_finite() {
                return Ok(Some(Ending::Breakdown));
            }
            if state.rr <= low_rr {
                return Ok(None);
            }
            let has_grown = state.rr > until.high_rr;
            let is_suspect = has_grown || self.iterations - improved_at >= patience;
            if (has_grown && growth == FATAL_GROWTH)
                || (is_suspect && self.evidence.has_defect()?)
            {
                return Ok(Some(Ending::Divergence));
            }
            if has_grown {
                growth = FATAL_GROWTH;
            }
        }
        Ok(Some(Ending::IterationLimit))
    }

    /// Ends a solve whose first residual is not a finite number.
    fn refuse_start(mut self) -> Result<Info> {
        let verdict = match diagnosis::non_finite(self.solver.matrix, self.b, self.x)? {
            Some(verdict) => verdict,
            None => self.evidence.verdict(Ending::Breakdown, f64::NAN)?,
        };
        self.clear_x()?;
        let state = self.restart()?;
        Ok(self.info(residual(&state), Some(verdict)))
    }

    /// Ends a failed solve with `x`, or with zero if that is better.
    fn fail(mut self, residual: f64, verdict: Verdict) -> Result<Info> {
        if residual > self.b_norm {
            self.clear_x()?;
        }
        Ok(self.info(residual.min(self.b_norm), Some(verdict)))
    }

    fn info(&self, residual: f64, failure: Option<Verdict>) -> Info {
        let (reason, detail) =
            failure.map_or((Reason::Converged, None), |(reason, it)| (reason, Some(it)));
        let relative_residual = if residual == 0.0 { 0.0 } else { residual / self.b_norm };
        Info { reason, detail, iterations: self.iterations, relative_residual }
    }
}
