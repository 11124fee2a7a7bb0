//! Many small systems in one launch: a team solves each by conjugate gradients with Jacobi, in
//! `f64`.

use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Team, TeamSlice};
use gridstride_runtime::{Buffer, Max, Offsets, Result, Sum};

use crate::csr::{Csr, Entries, accurate_gap};
use crate::vectors;

/// When the solve of a system ends.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// When the residual's norm is at most this share of that of `b`.
    pub rtol: f64,
    /// When it is at most this.
    pub atol: f64,
    /// After this many iterations.
    pub iterations: usize,
}

/// How one went.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// How many iterations it made.
    pub iterations: usize,
    /// The norm of the true residual.
    pub residual: f64,
    /// That of `b`.
    pub b_norm: f64,
}

/// Solves from `x` for each of the `systems`, which are segments of `b` and `x`. It waits.
///
/// The matrix of a system is that diagonal block of `a`. Where the vectors are longer than `a`, its
/// blocks repeat. An entry outside its block is a fault.
pub fn solve(
    a: &Csr,
    systems: &Offsets,
    (b, x): (&Buffer<f64>, &mut Buffer<f64>),
    limits: Limits,
) -> Result<Vec<Outcome>> {
    let (stream, count) = (a.stream(), systems.segments());
    let weights = vectors::inverse_diagonal(a, true)?;
    let [r, p, q] = [(); 3].map(|()| Buffer::zeros(stream, b.len()));
    let (mut r, mut p, mut q, mut outcomes) = (r?, p?, q?, Buffer::zeros(stream, count)?);
    let system = SystemsArg { a: a.entries(), weights: &weights, starts: systems, b };
    let (x, r, p, q) =
        (x.segments(systems), r.segments(systems), p.segments(systems), q.segments(systems));
    solve_in_team::launch(stream, count, ((system, limits), x, r, p, q, &mut outcomes))?;
    outcomes.to_vec()
}

#[device]
#[derive(Clone, Copy)]
struct Systems<'a> {
    a: Entries<'a>,
    weights: &'a [f64],
    starts: &'a [usize],
    b: &'a [f64],
}

#[kernel]
fn solve_in_team(
    mut team: Team,
    (systems, limits): (Systems, Limits),
    mut x: TeamSlice<f64>,
    mut r: TeamSlice<f64>,
    mut p: TeamSlice<f64>,
    mut q: TeamSlice<f64>,
    outcome: &mut Outcome,
) {
    let (a, rows, start) = (systems.a, x.len(), systems.starts[team.index()]);
    let first = start % a.rows().max(1);
    let (b, weights) = (&systems.b[start..start + rows], &systems.weights[first..first + rows]);
    team.for_each(0..rows, |i| {
        a.for_each(first + i, |column, _| {
            assert!(column - first < rows, "an entry lies outside its system")
        });
    });
    // The residual is kept in this unit, so that its squares neither overflow nor underflow.
    let peak = team.reduce(0..rows, Max, |i| b[i].abs());
    let unit = if peak >= f64::MIN_POSITIVE { peak } else { 1.0 };
    let b_norm = team.reduce(0..rows, Sum, |i| (b[i] / unit) * (b[i] / unit)).sqrt();
    let tolerance = (limits.rtol * b_norm).max(limits.atol / unit);

    let (mut iterations, mut residual) = (0, f64::INFINITY);
    loop {
        team.map(&mut r, |i| accurate_gap(a, first + i, b[i], |column| x[column - first]) / unit);
        let before = residual;
        residual = team.reduce(0..rows, Sum, |i| r[i] * r[i]).sqrt();
        let gains = residual < 0.9 * before;
        if residual <= tolerance || iterations == limits.iterations || !gains {
            break;
        }
        team.map(&mut p, |i| weights[i] * r[i]);
        let mut rz = team.reduce(0..rows, Sum, |i| r[i] * p[i]);
        let target = (0.9 * tolerance).max(f64::EPSILON * residual);
        while iterations < limits.iterations {
            team.map(&mut q, |i| {
                let mut sum = 0.0;
                a.for_each(first + i, |column, value| sum = value.mul_add(p[column - first], sum));
                sum
            });
            let alpha = rz / team.reduce(0..rows, Sum, |i| p[i] * q[i]);
            if alpha == 0.0 || !alpha.is_finite() {
                break;
            }
            team.update(&mut x, |i, x| *x = (alpha * unit).mul_add(p[i], *x));
            team.update(&mut r, |i, r| *r = q[i].mul_add(-alpha, *r));
            let (rr, next_rz) =
                team.reduce(0..rows, (Sum, Sum), |i| (r[i] * r[i], r[i] * (weights[i] * r[i])));
            iterations += 1;
            if rr <= target * target {
                break;
            }
            let beta = next_rz / rz;
            team.update(&mut p, |i, p| *p = beta.mul_add(*p, weights[i] * r[i]));
            rz = next_rz;
        }
    }
    *outcome = Outcome { iterations, residual: residual * unit, b_norm: b_norm * unit };
}
