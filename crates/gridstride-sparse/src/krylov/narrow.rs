//! Conjugate gradients on a [`Scaled`] matrix, whose entries and vectors are stored narrow.
//!
//! Rounding breaks the orthogonality that the textbook's formulas assume. So each step is an exact
//! line search, and the turn is that of Polak and Ribière. The steps are summed in `f32`, until the
//! caller adds them to its iterate and hands in the true residual (van der Vorst and Ye, 2000).

use std::sync::Arc;

use gridstride_lang::{Float, ScalarType, SharedSlice, bf16, f16};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{DeviceTeam, Indices};
use gridstride_runtime::{Buffer, Result, Sum};

use super::cg::Until;
use super::passes::{Passes, Peers, Sums, System};
use super::{REPORT_LEN, read_report};
use crate::layout::{Rows, Stored, multiply, with_buffers};
use crate::{Csr, Scaled, Scaling, vectors};

/// The largest element of a new residual. In `f16` the direction can grow 8000-fold from there, and
/// the residual can fall as far before it meets the subnormals.
const PEAK: f64 = 8.0;

/// The scalars that one iteration hands to the next.
#[device]
#[derive(Clone, Copy, Debug, Default)]
pub struct State {
    /// `r · r`.
    pub rr: f32,
    /// `r · p`.
    rp: f32,
    /// The first `p · a p`, whose sign the others must have.
    first_pq: f32,
}

/// What a run of iterations came to.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// How many it made.
    pub iterations: usize,
    /// Whether it ended on a direction along which rounding hides the curvature, or on an overflow.
    pub broke_down: bool,
}

/// A matrix of some narrow type, with the vectors and the state of a search.
pub trait Search: Send {
    /// Takes in the true residual, and returns how far off its own was, relative to that. The
    /// search goes on in its direction, unless it `is_new`. No step may be waiting to be settled.
    fn refresh(&mut self, scaling: &Scaling, residual: &Buffer<f64>, is_new: bool) -> Result<f64>;

    /// The square of its own residual's norm, in its own units.
    fn rr(&self) -> f64;

    /// Iterates, and waits. Among several ranks it makes one iteration at most.
    fn iterate(&mut self, until: Until) -> Result<Run>;

    /// Adds the steps since the last [`refresh`](Self::refresh) to `x`.
    fn settle(&self, scaling: &Scaling, x: &mut Buffer<f64>) -> Result<()>;
}

/// A search on `source`, which is scaled and keeps its product with `smooth` when it is rounded.
/// With `peers`, those are the inner rows of one rank.
pub fn search(
    (source, smooth): (&Csr, &Buffer<f64>),
    peers: Option<Arc<dyn Peers<f32>>>,
    stored: ScalarType,
) -> Result<Box<dyn Search>> {
    let passes = peers.map(|it| Passes::new(source.stream(), it)).transpose()?;
    match stored {
        ScalarType::F16 => Workspace::<f16>::boxed(source, smooth, passes, f16::EPSILON.into()),
        ScalarType::BF16 => Workspace::<bf16>::boxed(source, smooth, passes, bf16::EPSILON.into()),
        _ => Workspace::<f32>::boxed(source, smooth, passes, f32::EPSILON),
    }
}

struct Workspace<T: Float<Wide = f32>> {
    a: Scaled<T>,
    /// The residual, the search direction, and the matrix times that.
    vectors: [Buffer<T>; 3],
    steps: Buffer<f32>,
    report: Buffer<f64>,
    state: State,
    /// What 1 in the vectors stands for.
    unit: f64,
    /// The curvature below which a direction's energy is mostly that of its rounding errors.
    flat: f32,
    /// Among several ranks: their passes, and the sums of the last one since a refresh.
    shared: Option<(Passes<f32>, Option<Sums>)>,
}

/// The vectors, as a kernel sees them.
#[device]
struct Space<'a, T: Float> {
    diagonal: &'a [f32],
    r: SharedSlice<'a, T>,
    p: SharedSlice<'a, T>,
    q: SharedSlice<'a, T>,
    steps: SharedSlice<'a, f32>,
    report: SharedSlice<'a, f64>,
}

impl<T: Float<Wide = f32>> Workspace<T> {
    fn boxed(
        source: &Csr,
        smooth: &Buffer<f64>,
        passes: Option<Passes<f32>>,
        epsilon: f32,
    ) -> Result<Box<dyn Search>> {
        let (stream, rows) = (source.stream(), source.rows());
        Ok(Box::new(Self {
            a: Scaled::new(source, smooth)?,
            vectors: [
                Buffer::zeros(stream, rows)?,
                Buffer::zeros(stream, rows)?,
                Buffer::zeros(stream, rows)?,
            ],
            steps: Buffer::zeros(stream, rows)?,
            report: Buffer::zeros(stream, REPORT_LEN)?,
            state: State::default(),
            unit: 1.0,
            flat: epsilon * epsilon,
            shared: passes.map(|it| (it, None)),
        }))
    }

    /// Makes one iteration with the other ranks, if there are any.
    fn iterate_with_peers(&mut self) -> Option<Result<Run>> {
        let Self { a, vectors, steps, state, flat, shared, .. } = self;
        let (passes, known) = shared.as_mut()?;
        let mut advance = |last| {
            let vectors = vectors.each_mut();
            passes.advance(System { a: &a.rest, diagonal: &a.diagonal, vectors, x: steps }, last)
        };
        let mut iterate = || {
            let sums = known.map_or_else(|| advance(None), Ok)?;
            if state.first_pq == 0.0 {
                state.first_pq = sums.pq as f32;
            }
            let is_curved =
                sums.pq * f64::from(state.first_pq.signum()) > f64::from(*flat) * sums.pp;
            if !is_curved || !sums.alpha().is_finite() {
                return Ok(Run { iterations: 0, broke_down: true });
            }
            state.rr = known.insert(advance(Some(sums))?).rr as f32;
            Ok(Run { iterations: 1, broke_down: false })
        };
        Some(iterate())
    }
}

impl<T: Float<Wide = f32>> Search for Workspace<T> {
    fn refresh(&mut self, scaling: &Scaling, residual: &Buffer<f64>, is_new: bool) -> Result<f64> {
        let (stream, [r, p, _]) = (&self.a.rest.stream, &mut self.vectors);
        let peers = self.shared.as_mut().map(|(passes, known)| {
            *known = None;
            &passes.peers
        });
        let peak = scaling.unit(residual)?.read()?;
        let unit = peers.map_or(Ok(peak), |it| it.greatest(peak))?.max(f64::MIN_POSITIVE) / PEAK;
        let of_old = if is_new { 0.0 } else { (self.unit / unit) as f32 };
        let sums = replace_residual::reduce::<T>(
            stream,
            residual.len(),
            (Sum, Sum, Sum),
            ((&scaling.factors, residual), unit.recip(), of_old, r, p, &mut self.steps),
        );
        let mut sums = <[f32; 3]>::from(sums?.read()?).map(f64::from);
        peers.map_or(Ok(()), |it| it.add_up(&mut sums))?;
        let [rr, rp, gap] = sums.map(|it| it as f32);
        (self.unit, self.state) = (unit, State { rr, rp, ..self.state });
        Ok(f64::from(gap / rr).sqrt())
    }

    fn rr(&self) -> f64 {
        self.state.rr.into()
    }

    fn iterate(&mut self, until: Until) -> Result<Run> {
        fn launch<T: Float<Wide = f32>, S: Stored<T>>(
            (a, stored): (&Scaled<T>, &S),
            space: SpaceArg<'_, T>,
            (state, until, flat): (State, Until, f32),
        ) -> Result<()> {
            narrow_iterate::launch::<T, S::View<'_>>(
                &a.rest.stream,
                a.rest.work(),
                (stored.view(), space, state, until, flat),
            )
        }
        let is_due = until.iterations > 0 && self.rr() > until.low_rr && self.rr() <= until.high_rr;
        if !is_due {
            return Ok(Run { iterations: 0, broke_down: false });
        }
        if let Some(run) = self.iterate_with_peers() {
            return run;
        }
        let Self { a, vectors: [r, p, q], steps, report, state, flat, .. } = self;
        let space = SpaceArg { diagonal: &a.diagonal, r, p, q, steps, report };
        with_buffers!(a.rest, stored => launch((a, stored), space, (*state, until, *flat)))?;
        let [rr, rp, first_pq, iterations, broke_down, ..] = read_report(report)?;
        *state = State { rr: rr as f32, rp: rp as f32, first_pq: first_pq as f32 };
        Ok(Run { iterations: iterations as usize, broke_down: broke_down != 0.0 })
    }

    fn settle(&self, scaling: &Scaling, x: &mut Buffer<f64>) -> Result<()> {
        scaling.leave(&self.steps, &vectors::filled(&self.a.rest.stream, 1, self.unit)?, true, x)
    }
}

/// Returns the terms of `r · r`, of `r · p`, and of the squared change in `r`.
#[kernel]
fn replace_residual<T: Float<Wide = f32>>(
    i: usize,
    (factors, residual): (&[f64], &[f64]),
    per_unit: f64,
    of_old: f32,
    r: &mut T,
    p: &mut T,
    step: &mut f32,
) -> (f32, f32, f32) {
    let (old_r, old_p) =
        if of_old == 0.0 { (0.0, 0.0) } else { (of_old * r.wide(), of_old * p.wide()) };
    *r = T::narrow((factors[i] * residual[i] * per_unit) as f32);
    let change = r.wide() - old_r;
    *p = T::narrow(old_p + change);
    *step = 0.0;
    (r.wide() * r.wide(), r.wide() * p.wide(), change * change)
}

#[kernel]
fn narrow_iterate<T: Float<Wide = f32>, A: Rows<T>>(
    mut team: DeviceTeam,
    a: A,
    space: Space<T>,
    mut state: State,
    until: Until,
    flat: f32,
) {
    let (diagonal, r, p, q) = (space.diagonal, space.r, space.p, space.q);
    let (rows, mut iterations, mut broke_down) = (p.len(), 0, false);
    assert!(diagonal.len() == rows, "the diagonal does not fit the matrix");

    while iterations < until.iterations
        && state.rr as f64 > until.low_rr
        && state.rr as f64 <= until.high_rr
    {
        // SAFETY: `p` and the diagonal have an element for each row, and neither is written here.
        let (pq, pp) = unsafe {
            multiply(&mut team, a, p.as_slice(), q, (Sum, Sum), move |row, sum: f32| {
                let p = p.get(row).wide();
                let ap = diagonal.get_unchecked(row).mul_add(p, sum);
                (T::narrow(ap), (p * ap, p * p))
            })
        };
        let first_pq = if state.first_pq == 0.0 { pq } else { state.first_pq };
        let is_curved = pq * first_pq.signum() > flat * pp;
        let alpha = state.rp / pq;
        if !is_curved || !alpha.is_finite() {
            broke_down = true;
            break;
        }
        let (rr, turn) = team.update_reduce(rows, r, q, (Sum, Sum), move |old: T, q: T| {
            let new = T::narrow(q.wide().mul_add(-alpha, old.wide()));
            (new, (new.wide() * new.wide(), new.wide() * (new.wide() - old.wide())))
        });
        let beta = (turn / state.rr).max(0.0);
        let rp =
            team.update_reduce(rows, (space.steps, p), r, Sum, move |(step, p): (f32, T), r: T| {
                let next = T::narrow(beta.mul_add(p.wide(), r.wide()));
                ((alpha.mul_add(p.wide(), step), next), r.wide() * next.wide())
            });
        state = State { rr, rp, first_pq };
        iterations += 1;
    }

    let scalars = [
        state.rr as f64,
        state.rp as f64,
        state.first_pq as f64,
        iterations as f64,
        broke_down as f64,
    ];
    team.update(scalars.len(), space.report, Indices, move |_, k| scalars[k]);
}
