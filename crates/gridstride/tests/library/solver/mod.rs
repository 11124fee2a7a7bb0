//! The solvers. Their results are judged by residuals that plain loops compute.

mod cg;
mod choices;
mod multigrid;

use gridstride::solve::{Info, Options, Params, Solver};
use gridstride::sparse::CsrMatrix;
use gridstride::{Buffer, Device};

const K: [[f64; 3]; 3] = [[4.0, 1.0, 0.0], [1.0, 3.0, 1.0], [0.0, 1.0, 2.0]];

fn times(a: &CsrMatrix, x: &[f64]) -> Vec<f64> {
    (0..a.shape().0).map(|row| a.row(row).map(|(column, value)| value * x[column]).sum()).collect()
}

fn relative_residual(a: &CsrMatrix, x: &[f64], b: &[f64]) -> f64 {
    let norm = |values: &mut dyn Iterator<Item = f64>| values.fold(0.0, f64::hypot);
    norm(&mut times(a, x).iter().zip(b).map(|(ax, b)| b - ax)) / norm(&mut b.iter().copied())
}

fn random(len: usize) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..len).map(|_| 2.0 * rng.f64() - 1.0).collect()
}

/// Solves, and checks that `x` is finite and that the reported residual is its own.
#[track_caller]
fn solve_with(
    device: &Device,
    a: &CsrMatrix,
    b: &[f64],
    options: Options<'_>,
    params: Params,
) -> (Vec<f64>, Info) {
    let (there, mut x) = (a.to_device(device).unwrap(), Buffer::zeros(device, b.len()).unwrap());
    let info = Solver::new(&there, options)
        .unwrap()
        .solve(&Buffer::from_slice(device, b).unwrap(), &mut x, &params)
        .unwrap();
    let x = x.to_vec().unwrap();
    let (claimed, found) = (info.relative_residual, relative_residual(a, &x, b));
    assert!(x.iter().all(|it| it.is_finite()));
    // The plain loops round, where the solver does not.
    let terms = a.entries().map(|(_, column, value)| value * x[column]).fold(0.0, f64::hypot);
    let slack = 1e-14 + f64::EPSILON * terms / b.iter().copied().fold(0.0, f64::hypot);
    assert!(
        found.is_nan() || (claimed - found).abs() <= 2e-2 * found + slack,
        "{found} for {options:?}: {info:?}"
    );
    (x, info)
}
