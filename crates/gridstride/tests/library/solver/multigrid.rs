//! Algebraic multigrid.

use gridstride::solve::{
    Multigrid, MultigridOptions, Operator, Options, Params, Precision, Preconditioner,
};
use gridstride::sparse::{CsrMatrix, models};
use gridstride::{Array, Buffer, Device};

use super::{random, solve_with, times};
use crate::support::{assert_fails, buffer, size};

/// A square truss of springs along its edges and diagonals, held at its left side, and the three
/// motions of a rigid body.
fn truss(side: usize) -> (CsrMatrix, Vec<f64>) {
    let (mut entries, mut modes) = (Vec::new(), Vec::new());
    for (x, y) in (0..side * side).map(|node| (node % side, node / side)) {
        modes.extend([1.0, 0.0, -(y as f64), 0.0, 1.0, x as f64]);
        let own = 2 * (y * side + x);
        entries.extend([own, own + 1].map(|k| (k, k, f64::from(x == 0))));
        for (dx, dy) in [(1, 0), (0, 1), (1, 1), (-1, 1)] {
            let (far_x, far_y) = (x.wrapping_add_signed(dx), y + dy);
            if far_x < side && far_y < side {
                let (far, along) = (2 * (far_y * side + far_x), [dx as f64, dy as f64]);
                let stretch =
                    [(own, -along[0]), (own + 1, -along[1]), (far, along[0]), (far + 1, along[1])];
                entries.extend(stretch.iter().flat_map(|a| stretch.map(|b| (a.0, b.0, a.1 * b.1))));
            }
        }
    }
    (CsrMatrix::from_entries((2 * side * side, 2 * side * side), entries).unwrap(), modes)
}

fn laplacian(rows: usize, edges: impl Iterator<Item = (usize, usize)>) -> CsrMatrix {
    let entries = edges.flat_map(|(i, j)| [(i, i, 1.0), (j, j, 1.0), (i, j, -1.0), (j, i, -1.0)]);
    CsrMatrix::from_entries((rows, rows), Vec::from_iter(entries)).unwrap()
}

on_every_device!(
    fn the_models_take_few_iterations_and_little_memory(device: &Device) {
        let (cube, square) = size(device, (6, 15), (32, 150));
        for a in [models::poisson3d(cube)?, models::diffusion3d(cube)?, models::poisson2d(square)?]
            .iter()
            .skip(size(device, 2, 0))
        {
            for precision in [Precision::F64, Precision::F16] {
                let m = Multigrid::new(
                    &a.to_device(device)?,
                    MultigridOptions::default().precision(precision),
                )?;
                let coarse: usize = m.levels()[1..].iter().map(|(_, entries)| entries).sum();
                assert!((1..a.nnz()).contains(&coarse), "{m:?}");
                let options = Options::default().preconditioner(Preconditioner::Custom(&m));
                let (_, info) =
                    solve_with(device, a, &random(a.shape().0), options, Params::default());
                assert!(info.converged() && info.iterations <= 25, "{info:?}");
            }
        }
    }

    fn a_cycle_is_symmetric_and_definite(device: &Device) {
        let a = models::diffusion3d(size(device, 6, 17))?.into_device(device)?;
        let (m, rows) = (Multigrid::new(&a, MultigridOptions::default())?, a.shape().0);
        let (both, mut y) = (random(2 * rows), Buffer::zeros(device, rows)?);
        let mut form = |u: &[f64], v: &[f64]| {
            m.apply(&buffer(device, v.to_vec()), &mut y).unwrap();
            y.to_vec().unwrap().iter().zip(u).map(|(y, u)| y * u).sum::<f64>()
        };
        let (u, v) = both.split_at(rows);
        assert!(form(u, u) > 0.0 && (form(u, v) - form(v, u)).abs() < 1e-12 * form(u, u));
    }

    fn rigid_motions_make_elasticity_easy(device: &Device) {
        let (a, modes) = truss(size(device, 11, 60));
        let (rows, there) = (a.shape().0, a.to_device(device)?);
        let modes = Array::from_slice(device, &[rows, 3], &modes)?;
        let iterations = |options| {
            let m = Multigrid::new(&there, options).unwrap();
            let options = Options::default().preconditioner(Preconditioner::Custom(&m));
            let (_, info) = solve_with(
                device,
                &a,
                &random(rows),
                options,
                Params::default().rtol(size(device, 1e-3, 1e-8)),
            );
            assert!(info.converged(), "{info:?}");
            info.iterations
        };
        let (with, without) = (
            iterations(MultigridOptions::default().near_null_space(&modes)),
            iterations(MultigridOptions::default()),
        );
        assert!(with <= 30 && size(device, 1, 2) * with < without, "{with} and {without}");
        assert_fails(
            Multigrid::new(
                &there,
                MultigridOptions::default().near_null_space(&modes.matrix_transpose()?),
            ),
            "near-null space has shape",
        );
    }

    fn parts_that_float_free_do_not_upset_a_narrow_cycle(device: &Device) {
        let star = laplacian(300, (1..300).map(|leaf| (0, leaf)));
        let paths = laplacian(300, (0..299).filter(|i| i % 3 != 2).map(|i| (i, i + 1)));
        for a in [star, paths] {
            let options = Options::default().preconditioner(Preconditioner::Amg);
            let (options, b) = (options.precision(Precision::F32), times(&a, &random(300)));
            let (_, info) = solve_with(device, &a, &b, options, Params::default());
            assert!(info.converged() && info.iterations <= 25, "{info:?}");
        }
    }

    fn hubs_do_not_fill_in(device: &Device) {
        // Each new node ties itself to three ends of earlier edges.
        let (rows, mut rng) = (size(device, 0, 5000), fastrand::Rng::with_seed(2));
        let mut edges = Vec::<(usize, usize)>::new();
        for node in (1..rows).flat_map(|node| [node; 3]) {
            let (from, to) = rng.choice(&edges).copied().unwrap_or_default();
            edges.push((node, if rng.bool() { from } else { to }));
        }
        let a = laplacian(rows, edges.into_iter());
        let m = Multigrid::new(&a.to_device(device)?, MultigridOptions::default())?;
        assert!(m.levels()[1..].iter().map(|it| it.1).sum::<usize>() <= a.nnz(), "{m:?}");
    }

    fn singular_and_uncoupled_matrices_are_taken(device: &Device) {
        let grid = models::poisson2d(size(device, 15, 50))?;
        let rows = grid.shape().0;
        let free = (0..rows).map(|row| (row, row, -grid.row(row).map(|it| it.1).sum::<f64>()));
        let singular = CsrMatrix::from_entries((rows, rows), grid.entries().chain(free))?;
        let diagonal =
            CsrMatrix::from_entries((rows, rows), (0..rows).map(|row| (row, row, -(row as f64))))?;
        for a in [singular, diagonal] {
            let options = Options::default().preconditioner(Preconditioner::Amg);
            let (_, info) =
                solve_with(device, &a, &times(&a, &random(rows)), options, Params::default());
            assert!(info.converged() && info.iterations <= 25, "{info:?}");
        }
    }
);
