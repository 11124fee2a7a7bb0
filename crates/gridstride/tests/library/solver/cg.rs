//! Conjugate gradients: what it solves, and what it says when it cannot.

use gridstride::Device;
use gridstride::io::read_matrix;
use gridstride::solve::{Info, Options, Params, Preconditioner, Reason, Solver, cg};
use gridstride::sparse::{CsrMatrix, models};

use super::{K, relative_residual, solve_with, times};
use crate::support::{assert_fails, buffer, data, dense, for_all, reseeded, size};

const BOTH: [Preconditioner<'_>; 2] = [Preconditioner::None, Preconditioner::Jacobi];

#[track_caller]
fn solve(
    device: &Device,
    a: &CsrMatrix,
    b: &[f64],
    preconditioner: Preconditioner<'_>,
    params: Params,
) -> (Vec<f64>, Info) {
    solve_with(device, a, b, Options::default().preconditioner(preconditioner), params)
}

#[track_caller]
fn assert_solves(device: &Device, a: &CsrMatrix, b: &[f64], expected: &[f64]) {
    let peak = expected.iter().fold(0.0, |peak, it| it.abs().max(peak));
    for preconditioner in BOTH {
        let (x, info) = solve(device, a, b, preconditioner, Params::default());
        assert!(info.converged(), "{info:?}");
        assert!(x.iter().zip(expected).all(|(x, it)| (x - it).abs() <= 1e-7 * peak), "{x:?}");
    }
}

#[track_caller]
fn assert_reason(device: &Device, a: &CsrMatrix, b: &[f64], reason: Reason) {
    for preconditioner in BOTH {
        let (_, info) = solve(device, a, b, preconditioner, Params::default());
        assert_eq!(info.reason, reason, "{info:?}");
        assert!(info.iterations < 1000, "it did not stop early: {info:?}");
        assert!(info.relative_residual <= 1.0 || reason == Reason::NotFinite, "{info:?}");
    }
}

/// The textbook method, with the relative residual of each iterate.
fn textbook_residuals(a: &CsrMatrix, b: &[f64], iterations: usize) -> Vec<f64> {
    let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    let (mut r, mut p) = (b.to_vec(), b.to_vec());
    let step = |_| {
        let (q, rr) = (times(a, &p), dot(&r, &r));
        let alpha = rr / dot(&p, &q);
        r.iter_mut().zip(&q).for_each(|(r, q)| *r -= alpha * q);
        let beta = dot(&r, &r) / rr;
        p.iter_mut().zip(&r).for_each(|(p, r)| *p = r + beta * *p);
        (dot(&r, &r) / dot(b, b)).sqrt()
    };
    [1.0].into_iter().chain((0..iterations).map(step)).collect()
}

on_every_device!(
    fn a_solved_start_takes_no_iteration(device: &Device) {
        let (a, exact) = (dense(&K).to_device(device)?, Params::default().rtol(0.0));
        let mut solver = Solver::new(&a, Options::default())?;
        for (b, start, solution) in
            [([0.0; 3], [5.0; 3], [0.0; 3]), ([6.0, 10.0, 8.0], [1.0, 2.0, 3.0], [1.0, 2.0, 3.0])]
        {
            let mut x = buffer(device, start);
            let info = solver.solve(&buffer(device, b), &mut x, &exact)?;
            assert_eq!(
                (info.reason, info.iterations, info.relative_residual),
                (Reason::Converged, 0, 0.0)
            );
            assert_eq!(x.to_vec()?, solution);
        }
        assert!(cg(device, &dense::<0>(&[]), &[], Preconditioner::Jacobi, &exact)?.1.converged());
    }

    fn imperfect_systems_are_solved(device: &Device) {
        let boundary_row = dense(&[[1.0, 0.0, 0.0], [-1.0, 2.0, -1.0], [0.0, -1.0, 2.0]]);
        assert_solves(device, &boundary_row, &[0.0, 1.0, 1.0], &[0.0, 1.0, 1.0]);
        assert_solves(
            device,
            &dense(&K.map(|row| row.map(|it| -it))),
            &[-6.0, -10.0, -8.0],
            &[1.0, 2.0, 3.0],
        );
        let cycle = dense(&[
            [2.0, -1.0, 0.0, -1.0],
            [-1.0, 2.0, -1.0, 0.0],
            [0.0, -1.0, 2.0, -1.0],
            [-1.0, 0.0, -1.0, 2.0],
        ]);
        assert_solves(device, &cycle, &[4.0, 0.0, -4.0, 0.0], &[2.0, 0.0, -2.0, 0.0]);
        let zero_diagonal = dense(&[[2.0, 0.0], [0.0, 0.0]]);
        assert_solves(device, &zero_diagonal, &[4.0, 0.0], &[2.0, 0.0]);
    }

    fn the_units_do_not_matter(device: &Device) {
        for (of_a, of_x) in
            [(1.0, 1e-25), (1.0, 1e-200), (1.0, 1e200), (1e-150, 1.0), (1e150, 1e-150)]
        {
            let a = dense(&K.map(|row| row.map(|it| it * of_a)));
            assert_solves(
                device,
                &a,
                &[6.0, 10.0, 8.0].map(|it| it * of_a * of_x),
                &[1.0, 2.0, 3.0].map(|it| it * of_x),
            );
        }
    }

    fn a_failure_is_named(device: &Device) {
        let upper = dense(&[[2.0, 3.0, 0.0], [0.0, 2.0, 3.0], [0.0, 0.0, 2.0]]);
        assert_reason(device, &upper, &[5.0, 5.0, 2.0], Reason::NotSymmetric);
        assert_reason(
            device,
            &dense(&[[2.0, 0.0], [0.0, -2.0]]),
            &[2.0, 2.0],
            Reason::NotPositiveDefinite,
        );
        assert_reason(
            device,
            &dense(&[[1.0, -1.0], [-1.0, 1.0]]),
            &[1.0, 0.0],
            Reason::NotPositiveDefinite,
        );
        assert_reason(device, &dense(&[[0.0]]), &[1.0], Reason::NotPositiveDefinite);
        assert_reason(device, &upper, &[5.0, f64::NAN, 2.0], Reason::NotFinite);
        assert_reason(
            device,
            &dense(&[[1.0, f64::INFINITY], [0.0, 1.0]]),
            &[1.0, 1.0],
            Reason::NotFinite,
        );
        assert_reason(device, &dense(&[[1e-300]]), &[1e300], Reason::Stagnation);
    }

    fn a_nan_in_the_start_is_named_even_in_an_empty_column(device: &Device) {
        let (a, mut x) = (dense(&[[1.0, 0.0], [0.0, 0.0]]), buffer(device, [1.0, f64::NAN]));
        let info = Solver::new(&a.to_device(device)?, Options::default().preconditioner(BOTH[0]))?
            .solve(&buffer(device, [1.0, 0.0]), &mut x, &Params::default())?;
        assert_eq!(
            (info.reason, info.detail.as_deref()),
            (Reason::NotFinite, Some("x0(2) is NaN"))
        );
        assert_eq!(x.to_vec()?, [0.0; 2]);
    }

    fn an_unreachable_tolerance_ends_in_stagnation(device: &Device) {
        // The asymmetry is that of rounding, and must not take the blame.
        let model = models::diffusion3d(size(device, 3, 10))?;
        let entries = model.entries().map(|(row, column, value)| {
            (row, column, if row < column { value.next_up() } else { value })
        });
        let a = CsrMatrix::from_entries(model.shape(), entries)?;
        let (_, info) = solve(
            device,
            &a,
            &vec![0.1; a.shape().0],
            Preconditioner::Jacobi,
            Params::default().rtol(0.0),
        );
        assert_eq!(info.reason, Reason::Stagnation);
        assert!(info.relative_residual < 1e-13 && info.iterations < 1000, "{info:?}");
    }

    fn a_singular_system_is_not_called_indefinite_and_keeps_its_best_x(device: &Device) {
        // The grid's Laplacian with a free boundary, whose range is the vectors that sum to zero.
        let grid = models::poisson2d(size(device, 5, 30))?;
        let rows = grid.shape().0;
        let free = (0..rows).map(|row| (row, row, -grid.row(row).map(|it| it.1).sum::<f64>()));
        let a = CsrMatrix::from_entries((rows, rows), grid.entries().chain(free))?;
        let b = times(&a, &Vec::from_iter((0..rows).map(|i| ((i * i) as f64).sin())));
        for preconditioner in BOTH {
            for offset in [0.05, 1e-7] {
                let b = Vec::from_iter(b.iter().map(|it| it + offset));
                let (_, info) = solve(device, &a, &b, preconditioner, Params::default());
                assert!(info.detail.as_ref().is_some_and(|it| it.contains("singular")), "{info:?}");
                assert!(info.relative_residual < 3.0 * offset, "{info:?}");
            }
            let (_, info) = solve(device, &a, &b, preconditioner, Params::default().rtol(0.0));
            assert_eq!(info.reason, Reason::Stagnation, "{info:?}");
        }
    }

    fn cancellation_does_not_fake_convergence(device: &Device) {
        // The product rounds to `b` exactly, and differs from it by 2⁻⁶⁰.
        let near_one = 1.0 + 2_f64.powi(-30);
        let (a, b, mut x) = (dense(&[[near_one]]), near_one * near_one, buffer(device, [near_one]));
        let info = Solver::new(&a.to_device(device)?, Options::default().preconditioner(BOTH[0]))?
            .solve(&buffer(device, [b]), &mut x, &Params::default().rtol(1e-19))?;
        assert_eq!(
            (info.reason, info.relative_residual),
            (Reason::Stagnation, 2_f64.powi(-60) / b)
        );
    }

    fn a_far_start_is_mended_from_the_true_residual(device: &Device) {
        let (a, mut x) = (dense(&K), buffer(device, [1e15, -3e14, 7e15]));
        let info = Solver::new(&a.to_device(device)?, Options::default().preconditioner(BOTH[0]))?
            .solve(&buffer(device, [0.6, 1.0, 0.8]), &mut x, &Params::default())?;
        assert!(
            info.converged() && relative_residual(&a, &x.to_vec()?, &[0.6, 1.0, 0.8]) <= 1e-8,
            "{info:?}"
        );
    }

    fn at_the_limit_the_best_iterate_is_returned(device: &Device) {
        let a = CsrMatrix::from_entries((12, 12), (0..12).map(|i| (i, i, 2_f64.powi(i as i32))))?;
        let residuals = textbook_residuals(&a, &[1.0; 12], 7);
        assert!(!residuals.iter().rev().is_sorted(), "the residual should rise somewhere");
        for limit in 0..8 {
            let (_, info) = solve(
                device,
                &a,
                &[1.0; 12],
                Preconditioner::None,
                Params::default().max_iterations(limit),
            );
            let least = residuals[..=limit].iter().copied().fold(1.0, f64::min);
            assert_eq!((info.reason, info.iterations), (Reason::IterationLimit, limit));
            assert!((info.relative_residual / least - 1.0).abs() < 1e-6, "{info:?} for {least}");
        }
    }

    fn it_takes_as_many_iterations_as_the_textbook(device: &Device) {
        for a in [models::poisson3d(size(device, 6, 40))?, models::poisson2d(size(device, 9, 70))?]
        {
            let b = Vec::from_iter((0..a.shape().0).map(|i| (i as f64).sin()));
            let (_, info) = solve(device, &a, &b, Preconditioner::None, Params::default());
            let expected =
                textbook_residuals(&a, &b, info.iterations + 2).iter().position(|it| *it <= 1e-8);
            assert!(
                info.converged() && info.iterations.abs_diff(expected.unwrap()) <= 1,
                "{info:?}"
            );
        }
    }

    fn random_graph_laplacians_are_solved(device: &Device) {
        let (cases, most) = size(device, (3, 90_usize), (12, 4000));
        for_all(cases, (0..u64::MAX, 1..most, 1..30_usize), |(seed, rows, degree)| {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut entries = Vec::from_iter((0..rows).map(|i| (i, i, 0.1 + rng.f64())));
            for _ in 0..rows * degree / 2 {
                let (i, j, weight) =
                    (rng.usize(..rows), rng.usize(..rows).min(rng.usize(..rows)), rng.f64());
                entries.extend([(i, i, weight), (j, j, weight), (i, j, -weight), (j, i, -weight)]);
            }
            let (a, x) = (
                CsrMatrix::from_entries((rows, rows), entries)?,
                Vec::from_iter((0..rows).map(|_| rng.f64())),
            );
            let (found, info) =
                solve(device, &a, &times(&a, &x), BOTH[degree % 2], Params::default().rtol(1e-11));
            assert!(
                info.converged() && found.iter().zip(&x).all(|(a, b)| (a - b).abs() < 1e-6),
                "{info:?}"
            );
            Ok(())
        });
    }

    fn a_solve_has_the_same_bits_in_every_run(device: &Device) {
        let a = models::diffusion3d(size(device, 6, 36))?;
        let run = |seed| {
            let device = &reseeded(device, seed);
            solve(device, &a, &vec![1.0; a.shape().0], Preconditioner::Jacobi, Params::default()).0
        };
        assert!(run(1) == run(2));
    }

    fn bad_arguments_are_errors(device: &Device) {
        let solve =
            |a: &CsrMatrix, b: &[f64], params| cg(device, a, b, Preconditioner::None, &params);
        assert_fails(solve(&dense(&[[1.0, 2.0]]), &[1.0], Params::default()), "must be square");
        assert_fails(
            solve(&dense(&K), &[1.0], Params::default()),
            "b has 1 elements, but the matrix has 3 rows",
        );
        assert_fails(
            solve(&dense(&K), &[1.0; 3], Params::default().rtol(f64::NAN)),
            "rtol must be",
        );
        assert_fails(solve(&dense(&K), &[1.0; 3], Params::default().atol(-1.0)), "atol must be");
    }

    fn real_matrices_converge_as_in_scipy(device: &Device) {
        let Some((folder, files)) = data("matrices") else { return Ok(()) };
        let is_in_reach =
            |rows: &serde_json::Value| rows.as_u64() <= size(device, Some(300), Some(u64::MAX));
        for (name, reference) in files.iter().filter(|(_, it)| is_in_reach(&it["rows"])) {
            let a = read_matrix(folder.join(name))?;
            let b = times(&a, &vec![1.0; a.shape().0]);
            let (x, info) = cg(device, &a, &b, Preconditioner::Jacobi, &Params::default())?;
            let (scipy, residual) =
                (reference["cg_jacobi"]["iterations"].as_f64(), relative_residual(&a, &x, &b));
            let is_right = match reference["kind"].as_str().unwrap() {
                "non-symmetric" => info.reason == Reason::NotSymmetric && info.iterations < 100,
                "symmetric indefinite" => info.reason == Reason::NotPositiveDefinite,
                // SciPy stops early here, on a residual that is not the true one.
                _ if name == "nos7.mtx" => info.converged() && residual <= 1e-8,
                _ => {
                    info.converged()
                        && residual <= 1e-8
                        && info.iterations as f64 <= 1.1 * scipy.unwrap() + 5.0
                }
            };
            assert!(is_right, "{name}: {info:?}, true residual {residual:e}");
        }
    }
);
