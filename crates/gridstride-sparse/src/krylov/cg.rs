//! Conjugate gradients in `f64`, with a diagonal preconditioner or none.
//!
//! Many iterations are one launch. Each makes three passes over the vectors, with the dot products
//! fused in. The caller brings the residual near 1, so that its squares neither overflow nor
//! underflow.

use gridstride_lang::SharedSlice;
use gridstride_lang::param::Param;
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Columns, DeviceTeam, Indices};
use gridstride_runtime::{Buffer, Result, Stream, Sum};

use super::{REPORT_LEN, read_report};
use crate::layout::{Matrix, Rows, Stored, multiply, with_buffers};

/// A preconditioner, and the vectors that the iteration works in.
pub struct Workspace {
    /// The preconditioner's diagonal, which multiplies the residual.
    weights: Option<Buffer<f64>>,
    /// The search direction, the matrix times that, and the report.
    vectors: [Buffer<f64>; 3],
}

/// The vectors of a solve that its caller holds.
pub struct Vectors<'a> {
    /// The residual.
    pub r: &'a mut Buffer<f64>,
    /// The iterate.
    pub x: &'a mut Buffer<f64>,
    /// Gets the iterate with the least residual, before that is lost.
    pub best: &'a mut Buffer<f64>,
}

/// All vectors, as a kernel sees them.
#[device]
struct Space<'a> {
    r: SharedSlice<'a, f64>,
    x: SharedSlice<'a, f64>,
    best: SharedSlice<'a, f64>,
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

impl Workspace {
    /// Allocates two vectors.
    pub fn new(stream: &Stream, rows: usize, weights: Option<Buffer<f64>>) -> Result<Self> {
        let vectors = [
            Buffer::zeros(stream, rows)?,
            Buffer::zeros(stream, rows)?,
            Buffer::zeros(stream, REPORT_LEN)?,
        ];
        Ok(Self { weights, vectors })
    }

    /// Iterates from `state`, which the last run on these vectors returned, or is [`State::START`].
    /// It waits.
    pub fn iterate(
        &mut self,
        a: &Matrix<f64>,
        vectors: Vectors<'_>,
        state: State,
        until: Until,
    ) -> Result<Run> {
        fn launch<S: Stored<f64>>(
            (a, stored): (&Matrix<f64>, &S),
            weights: Option<&Buffer<f64>>,
            space: SpaceArg<'_>,
            (state, until): (State, Until),
        ) -> Result<()> {
            let (stream, work, a) = (&a.stream, a.work(), stored.view());
            match weights {
                Some(weights) => cg_iterate::launch::<S::View<'_>, &[f64]>(
                    stream,
                    work,
                    (a, weights, space, state, until),
                ),
                None => cg_iterate::launch::<S::View<'_>, Ones>(
                    stream,
                    work,
                    (a, Ones, space, state, until),
                ),
            }
        }
        let (Vectors { r, x, best }, [p, q, report]) = (vectors, &mut self.vectors);
        let space = SpaceArg { r, x, best, p, q, report };
        with_buffers!(a, stored => launch((a, stored), self.weights.as_ref(), space, (state, until)))?;
        let [rr, rz, least_rr, least, greatest, drift, iterations, broke_down] =
            read_report(&self.vectors[2])?;
        Ok(Run {
            state: State {
                is_started: true,
                rr,
                rz,
                least_rr,
                curvature: (least, greatest),
                drift,
            },
            iterations: iterations as usize,
            broke_down: broke_down != 0.0,
        })
    }
}

/// The scalars that one iteration hands to the next.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct State {
    /// Whether there is a search direction yet.
    is_started: bool,
    /// `r · r`.
    pub rr: f64,
    /// `r · z`, where `z` is the preconditioned residual.
    rz: f64,
    /// The least `rr` so far.
    pub least_rr: f64,
    /// The least and the greatest `p · a p / p · p` so far. Eigenvalues lie beyond both.
    pub curvature: (f64, f64),
    /// About how far rounding has taken `r` from the true residual.
    drift: f64,
}

impl State {
    /// For a search that starts along the residual.
    pub const START: Self = Self {
        is_started: false,
        rr: f64::NAN,
        rz: f64::NAN,
        least_rr: f64::NAN,
        curvature: (f64::INFINITY, f64::NEG_INFINITY),
        drift: 0.0,
    };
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
        Self { is_started: true, rr, rz, least_rr: self.least_rr.min(rr), curvature, drift }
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
    a: A,
    weights: W,
    space: Space,
    mut state: State,
    until: Until,
) {
    let (r, x, best, p, q) = (space.r, space.x, space.best, space.p, space.q);
    let (rows, mut iterations, mut broke_down) = (p.len(), 0, false);
    if !state.is_started {
        let (rr, rz) = team.update_reduce(rows, p, (r, weights), (Sum, Sum), |_, (r, weight)| {
            (weight * r, (r * r, r * (weight * r)))
        });
        state = State {
            is_started: true,
            rr,
            rz,
            least_rr: rr,
            curvature: state.curvature,
            drift: 0.0,
        };
    }

    while iterations < until.iterations && state.rr > until.low_rr && state.rr <= until.high_rr {
        // SAFETY: `p` has an element for each row, does not overlap `q`, and is not written here.
        let (pq, pp) = unsafe {
            multiply(&mut team, a, p.as_slice(), q, (Sum, Sum), move |row, ap| {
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
        if before.is_record() && !state.is_record() {
            team.update(rows, best, x, |_, x| x);
        }

        let beta = rz / before.rz;
        team.update(rows, (x, p), (r, weights), move |(x, p), (r, weight)| {
            (alpha.mul_add(p, x), beta.mul_add(p, weight * r))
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
