//! Conjugate gradients in `f64`, with a diagonal preconditioner or none.
//!
//! Many iterations are one launch. Each makes three passes over the vectors, with the dot products
//! fused in. The residual is kept times a power of two that brings it near 1, so that its squares
//! neither overflow nor underflow, whatever the units of the system.

use gridstride_lang::SharedSlice;
use gridstride_lang::param::Param;
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Columns, DeviceTeam, Indices};
use gridstride_runtime::{Buffer, Max, Result, Stream, Sum, Work};

use super::Matrix;
use super::matrix::{Stored, with_buffers};
use super::product::{Rows, multiply};
use crate::Kernel;

/// The most scalars that a kernel leaves for the host.
const REPORT_LEN: usize = 8;

/// A system's matrix and preconditioner, and the vectors that the iteration works in.
pub struct Workspace {
    a: Matrix<f64>,
    /// The preconditioner's diagonal, which multiplies the residual.
    weights: Option<Buffer<f64>>,
    /// The residual, the search direction, the matrix times that, and the report.
    vectors: [Buffer<f64>; 4],
}

/// A workspace, as a kernel sees it.
#[device]
struct Space<'a, A: Rows<f64>, W: Weights> {
    a: A,
    weights: W,
    r: SharedSlice<'a, f64>,
    p: SharedSlice<'a, f64>,
    q: SharedSlice<'a, f64>,
    report: SharedSlice<'a, f64>,
}

/// A diagonal preconditioner.
trait Weights: Columns<Row = f64> + Param {}

impl Weights for &[f64] {}
impl Weights for Ones {}

/// The preconditioner that does nothing, and costs nothing.
#[device]
#[derive(Clone, Copy)]
struct Ones;

#[device]
impl Columns for Ones {
    type Row = f64;

    fn covers(self, _: usize) -> bool {
        true
    }

    unsafe fn load(self, _: usize) -> f64 {
        1.0
    }
}

/// A launch that works for every layout and preconditioner.
trait Launch {
    fn on<A: Rows<f64>, W: Weights>(
        self,
        stream: &Stream,
        work: Work,
        space: SpaceArg<A, W>,
    ) -> Result<()>;
}

impl Workspace {
    /// Allocates three vectors.
    pub fn new(stream: &Stream, a: Matrix<f64>, weights: Option<Buffer<f64>>) -> Result<Self> {
        assert_eq!(a.shape().0, a.shape().1, "the routine checks that the matrix is square");
        let vector = || Buffer::zeros(stream, a.shape().0);
        let vectors = [vector()?, vector()?, vector()?, Buffer::zeros(stream, REPORT_LEN)?];
        Ok(Self { a, weights, vectors })
    }

    /// Runs the instance of a kernel that fits this workspace, and waits for its report.
    fn run(&mut self, stream: &Stream, launch: impl Launch) -> Result<[f64; REPORT_LEN]> {
        fn on<S: Stored<f64>>(
            (stream, work, launch): (&Stream, Work, impl Launch),
            stored: &S,
            weights: Option<&Buffer<f64>>,
            [r, p, q, report]: &mut [Buffer<f64>; 4],
        ) -> Result<()> {
            let a = stored.view();
            match weights {
                Some(weights) => launch.on::<S::View<'_>, &[f64]>(
                    stream,
                    work,
                    SpaceArg { a, weights, r, p, q, report },
                ),
                None => launch.on::<S::View<'_>, Ones>(
                    stream,
                    work,
                    SpaceArg { a, weights: Ones, r, p, q, report },
                ),
            }
        }
        let call = (stream, self.a.work(), launch);
        with_buffers!(self.a, stored => on(call, stored, self.weights.as_ref(), &mut self.vectors))?;
        let mut report = [0.0; REPORT_LEN];
        self.vectors[3].copy_to_slice(&mut report)?;
        Ok(report)
    }
}

/// The scalars that one iteration hands to the next.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct State {
    /// The power of two that the residual `r` is multiplied by.
    pub scale: f64,
    /// `r · r`.
    pub rr: f64,
    /// `r · z`, where `z` is the preconditioned residual.
    pub rz: f64,
    /// The least `rr` so far.
    pub least_rr: f64,
    /// The least and the greatest `p · a p / p · p` so far. Eigenvalues lie beyond both.
    pub curvature: (f64, f64),
    /// About how far rounding has taken `r` from the true residual.
    pub drift: f64,
}

#[device]
impl State {
    /// Whether the current iterate is the best so far, by a residual that can be believed.
    fn is_record(self) -> bool {
        self.rr <= self.least_rr && 100.0 * self.drift * self.drift <= self.rr
    }

    /// The state after a step of `alpha * p`, given `p · a p`, `p · p` and the new residual.
    fn after(self, alpha: f64, (pq, pp): (f64, f64), (rr, rz): (f64, f64)) -> Self {
        let (mut curvature, mut drift) = (self.curvature, self.drift);
        if pp > 0.0 && pp.is_finite() {
            curvature = (curvature.0.min(pq / pp), curvature.1.max(pq / pp));
            // The step is rounded into `x`, and the matrix magnifies that error.
            drift += f64::EPSILON * alpha.abs() * pp.sqrt() * curvature.1.max(-curvature.0);
        }
        Self { scale: self.scale, rr, rz, least_rr: self.least_rr.min(rr), curvature, drift }
    }
}

/// Computes the residual `b - a * x`, and starts a search along it. It waits.
#[allow(missing_docs)]
pub struct Restart<'a> {
    pub space: &'a mut Workspace,
    pub b: &'a Buffer<f64>,
    pub x: &'a Buffer<f64>,
}

/// A power of two that brings `value` near 1.
#[device]
fn normaliser(value: f64) -> f64 {
    let exponent = (value.to_bits() >> 52) & 0x7ff;
    f64::from_bits((2046 - exponent.max(1).min(2045)) << 52)
}

/// `b - a[row] * x`, as if computed with twice the digits (Ogita, Rump and Oishi, 2005).
///
/// Near a solution the terms cancel. A plain sum can then be wrong by more than the tolerance, so
/// that it would neither prove convergence nor tell how to get there.
///
/// # Safety
///
/// The row exists, and `x` has an element for each column.
#[device]
unsafe fn accurate_residual(a: impl Rows<f64>, row: usize, b: f64, x: &[f64]) -> f64 {
    let (mut sum, mut lost) = (b, 0.0);
    // SAFETY: the caller's promise.
    unsafe {
        a.for_each_entry(row, |column, value| {
            let factor = -*x.get_unchecked(column);
            let term = value * factor;
            let next = sum + term;
            let taken = next - sum;
            lost += value.mul_add(factor, -term) + ((sum - (next - taken)) + (term - taken));
            sum = next;
        });
    }
    sum + lost
}

#[kernel]
fn cg_restart<A: Rows<f64>, W: Weights>(
    mut team: DeviceTeam,
    space: Space<A, W>,
    b: &[f64],
    x: &[f64],
) {
    let (a, r, p) = (space.a, space.r, space.p);
    assert!(a.shape().0 == x.len() && a.shape().1 == x.len(), "x does not fit the matrix");
    let peak = team.update_reduce(x.len(), r, (Indices, (b, x)), Max, move |_, (row, (b, own))| {
        // SAFETY: the lengths were just checked.
        let gap = unsafe { accurate_residual(a, row, b, x) };
        // `0 * x` makes the residual NaN for an `x` that is not finite, even in an empty column.
        let gap = own.mul_add(0.0, gap);
        (gap, gap.abs())
    });
    let scale = normaliser(peak);
    let (rr, rz) =
        team.update_reduce(r.len(), (r, p), space.weights, (Sum, Sum), move |(gap, _), weight| {
            let r = gap * scale;
            let z = weight * r;
            ((r, z), (r * r, r * z))
        });
    let scalars = [scale, rr, rz];
    team.update(scalars.len(), space.report, Indices, move |_, k| scalars[k]);
}

impl Launch for (&Buffer<f64>, &Buffer<f64>) {
    fn on<A: Rows<f64>, W: Weights>(
        self,
        stream: &Stream,
        work: Work,
        space: SpaceArg<A, W>,
    ) -> Result<()> {
        cg_restart::launch(stream, work, (space, self.0, self.1))
    }
}

impl Kernel for Restart<'_> {
    type Output = State;

    fn portable(self, stream: &Stream) -> Result<State> {
        let [scale, rr, rz, ..] = self.space.run(stream, (self.b, self.x))?;
        let curvature = (f64::INFINITY, f64::NEG_INFINITY);
        Ok(State { scale, rr, rz, least_rr: rr, curvature, drift: 0.0 })
    }
}

/// When a run of iterations ends.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Until {
    /// After this many iterations.
    pub iterations: usize,
    /// When `rr` is this or less.
    pub low_rr: f64,
    /// When `rr` is more than this.
    pub high_rr: f64,
}

/// Iterates from `state`, which the last kernel on the workspace returned. It waits.
#[allow(missing_docs)]
pub struct Iterate<'a> {
    pub space: &'a mut Workspace,
    pub state: State,
    pub until: Until,
    pub x: &'a mut Buffer<f64>,
    pub best: &'a mut Buffer<f64>,
    /// Whether to copy the iterate with the least residual to `best` before it is lost.
    pub keeps_best: bool,
}

/// What a run of iterations came to.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// The state after it. After a breakdown, only its curvature has a meaning.
    pub state: State,
    /// How many it made.
    pub iterations: usize,
    /// Whether it ended on a step that is zero or not finite. `x` is from before that step.
    pub broke_down: bool,
}

#[kernel]
fn cg_iterate<A: Rows<f64>, W: Weights>(
    mut team: DeviceTeam,
    space: Space<A, W>,
    mut state: State,
    until: Until,
    x: SharedSlice<f64>,
    best: SharedSlice<f64>,
    keeps_best: bool,
) {
    let (weights, r, p, q) = (space.weights, space.r, space.p, space.q);
    let (rows, mut iterations, mut broke_down) = (p.len(), 0, false);

    while iterations < until.iterations && state.rr > until.low_rr && state.rr <= until.high_rr {
        // SAFETY: `p` has an element for each row, does not overlap `q`, and is not written here.
        let (pq, pp) = unsafe {
            multiply(&mut team, space.a, p.as_slice(), q, (Sum, Sum), move |row, ap| {
                let p = p.get(row);
                (ap, (p * ap, p * p))
            })
        };
        let alpha = state.rz / pq;
        let (rr, rz) =
            team.update_reduce(rows, r, (q, weights), (Sum, Sum), move |r, (q, weight)| {
                let r = q.mul_add(-alpha, r);
                (r, (r * r, r * (weight * r)))
            });

        let before = state;
        state = before.after(alpha, (pq, pp), (rr, rz));
        if alpha == 0.0 || !rr.is_finite() {
            broke_down = true;
            break;
        }
        if keeps_best && before.is_record() && !state.is_record() {
            team.update(rows, best, x, |_, x| x);
        }

        let (step, beta) = (alpha / state.scale, rz / before.rz);
        team.update(rows, (x, p), (r, weights), move |(x, p), (r, weight)| {
            (step.mul_add(p, x), beta.mul_add(p, weight * r))
        });
        iterations += 1;
    }

    let scalars = [
        state.rr,
        state.rz,
        state.least_rr,
        state.curvature.0,
        state.curvature.1,
        state.drift,
        iterations as f64,
        broke_down as f64,
    ];
    team.update(scalars.len(), space.report, Indices, move |_, k| scalars[k]);
}

impl Launch for (State, Until, &mut Buffer<f64>, &mut Buffer<f64>, bool) {
    fn on<A: Rows<f64>, W: Weights>(
        self,
        stream: &Stream,
        work: Work,
        space: SpaceArg<A, W>,
    ) -> Result<()> {
        cg_iterate::launch(stream, work, (space, self.0, self.1, self.2, self.3, self.4))
    }
}

impl Kernel for Iterate<'_> {
    type Output = Run;

    fn portable(self, stream: &Stream) -> Result<Run> {
        let Self { space, state, until, x, best, keeps_best } = self;
        let [rr, rz, least_rr, least, greatest, drift, iterations, broke_down] =
            space.run(stream, (state, until, x, best, keeps_best))?;
        Ok(Run {
            state: State { rr, rz, least_rr, curvature: (least, greatest), drift, ..state },
            iterations: iterations as usize,
            broke_down: broke_down != 0.0,
        })
    }
}
