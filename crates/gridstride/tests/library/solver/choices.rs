//! Every method, precision and preconditioner, and the ways to call them.

use gridstride::io::read_matrix;
use gridstride::solve::{
    Control, MatrixFree, Method, Options, Params, Precision, Preconditioner, Reason, Solver,
    solve_batch,
};
use gridstride::sparse::{CsrMatrix, models};
use gridstride::{Array, Buffer, Complex, Device, kernel};

use super::{K, random, relative_residual, solve_with, times};
use crate::support::{Outcome, assert_fails, buffer, data, dense, reseeded, size};

fn all<T: std::str::FromStr<Err = gridstride::Error>>(names: &[&str]) -> Vec<T> {
    names.iter().map(|name| name.parse().unwrap()).collect()
}

fn changed(a: &CsrMatrix, change: impl Fn(usize, usize, f64) -> f64) -> CsrMatrix {
    let entries = Vec::from_iter(
        a.entries().map(|(row, column, value)| (row, column, change(row, column, value))),
    );
    CsrMatrix::from_entries(a.shape(), entries).unwrap()
}

#[kernel]
fn second_difference(i: usize, x: &[f64], y: &mut f64) {
    *y = 2.0 * x[i]
        - (if i > 0 { x[i - 1] } else { 0.0 })
        - (if i + 1 < x.len() { x[i + 1] } else { 0.0 });
}

fn second_differences(rows: usize) -> CsrMatrix {
    let ties = (1..rows).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]);
    CsrMatrix::from_entries((rows, rows), ties.chain((0..rows).map(|i| (i, i, 2.0)))).unwrap()
}

on_every_device!(
    fn every_precision_and_preconditioner_reaches_the_tolerance(device: &Device) {
        let a = models::diffusion3d(size(device, 3, 12))?;
        for precision in all::<Precision>(Precision::NAMES) {
            for preconditioner in all(Preconditioner::NAMES) {
                let options =
                    Options::default().precision(precision).preconditioner(preconditioner);
                let (_, info) = solve_with(
                    device,
                    &a,
                    &random(a.shape().0),
                    options,
                    Params::default().rtol(1e-12),
                );
                assert!(
                    info.converged() && info.final_precision == precision,
                    "{options:?}: {info:?}"
                );
            }
        }
    }

    fn each_method_solves_its_kind_of_matrix(device: &Device) {
        let grid = models::poisson2d(size(device, 4, 14))?;
        let indefinite = changed(
            &grid,
            |row, column, value| if row == column && row % 3 == 0 { -value } else { value },
        );
        let convection = changed(&grid, |row, column, value| {
            if column + 1 == row {
                1.9 * value
            } else if row + 1 == column {
                0.1 * value
            } else {
                value
            }
        });
        let b = random(grid.shape().0);
        for (method, a, others) in [
            (Method::Minres, &indefinite, 2),
            (Method::Bicgstab, &convection, 5),
            (Method::Gmres, &convection, 5),
        ] {
            let options = Options::default().method(method).restart(9);
            let narrow = [Precision::F32, Precision::F16].map(|it| options.precision(it));
            for options in all(&Preconditioner::NAMES[..others])
                .into_iter()
                .map(|it| options.preconditioner(it))
                .chain(narrow)
            {
                let (_, info) = solve_with(device, a, &b, options, Params::default().rtol(1e-11));
                assert!(info.converged(), "{options:?}: {info:?}");
            }
        }
    }

    fn a_failure_names_a_method_that_succeeds(device: &Device) {
        let cases = [
            (
                dense(&[[2.0, 3.0, 0.0], [0.0, 2.0, 3.0], [0.0, 0.0, 2.0]]),
                vec![5.0, 5.0, 2.0],
                Method::Cg,
                Method::Gmres,
            ),
            (dense(&[[2.0, 0.0], [0.0, -2.0]]), vec![2.0, 2.0], Method::Cg, Method::Minres),
            (dense(&[[0.0, 1.0], [-1.0, 0.0]]), vec![1.0, 2.0], Method::Bicgstab, Method::Gmres),
            (dense(&[[0.0, 1.0], [-1.0, 0.0]]), vec![1.0, 2.0], Method::Minres, Method::Gmres),
        ];
        for (a, b, method, other) in cases {
            let solve = |method| {
                solve_with(device, &a, &b, Options::default().method(method), Params::default()).1
            };
            assert_eq!(solve(method).alternative, Some(other), "{:?}", solve(method));
            assert!(solve(method).detail.unwrap().ends_with(&format!("try the method {other}")));
            assert!(solve(other).converged());
        }
        for method in all(Method::NAMES) {
            let singular = dense(&[[1.0, -1.0], [-1.0, 1.0]]);
            let (_, info) = solve_with(
                device,
                &singular,
                &[1.0, 0.0],
                Options::default().method(method),
                Params::default(),
            );
            assert!(!info.converged() && info.iterations < 500, "{info:?}");
        }
    }

    fn half_costs_few_iterations_whatever_the_units(device: &Device) {
        let model = models::diffusion3d(size(device, 5, 24))?;
        let unit = |row: usize| 1e20 * 10_f64.powi(row as i32 % 3 - 1);
        let (a, b) = (
            changed(&model, |row, column, value| value * (unit(row) * unit(column))),
            random(model.shape().0),
        );
        let tiny = Vec::from_iter(b.iter().map(|it| it * 1e-25));
        for (a, b) in [(&model, &b), (&a, &tiny)] {
            let [wide, half] = [Precision::F64, Precision::F16].map(|it| {
                solve_with(device, a, b, Options::default().precision(it), Params::default()).1
            });
            assert!(half.converged() && half.final_precision == Precision::F16, "{half:?}");
            assert!(
                half.iterations as f64 <= 1.4 * wide.iterations as f64,
                "{half:?} for {wide:?}"
            );
        }
    }

    fn a_type_that_is_too_narrow_is_left_behind(device: &Device) {
        // The small eigenvalue is along (1, -1), which no rounding of the entry keeps.
        for (gap, expected) in [(1e-5, Precision::F32), (1e-9, Precision::F64)] {
            let a = dense(&[[1.0, 1.0 - gap], [1.0 - gap, 1.0]]);
            for precision in [Precision::F16, Precision::Bf16] {
                let (_, info) = solve_with(
                    device,
                    &a,
                    &[1.0, 0.3],
                    Options::default().precision(precision),
                    Params::default().rtol(1e-6),
                );
                assert!(info.converged() && info.final_precision == expected, "{info:?}");
            }
        }
    }

    fn chebyshev_is_safe_from_an_eigenvalue_that_hides(device: &Device) {
        // One clique has an eigenvalue four times the rest's largest, in few of very many rows.
        let (grid, clique) = (models::poisson2d(size(device, 4, 50))?, 9);
        let rows = grid.shape().0;
        let ties = (0..clique * clique).map(|k| {
            (rows + k / clique, rows + k % clique, if k % (clique + 1) == 0 { 1.0 } else { 0.95 })
        });
        let a =
            CsrMatrix::from_entries((rows + clique, rows + clique), grid.entries().chain(ties))?;
        let options = Options::default().preconditioner(Preconditioner::Chebyshev);
        let [plain, with] = [Options::default(), options]
            .map(|it| solve_with(device, &a, &random(rows + clique), it, Params::default()).1);
        assert!(with.converged() && with.iterations <= plain.iterations, "{with:?} for {plain:?}");
    }

    fn sweeps_and_cycles_have_the_same_bits_in_every_run(device: &Device) {
        let a = models::diffusion3d(size(device, 6, 20))?;
        for preconditioner in [Preconditioner::Sgs, Preconditioner::Amg] {
            let (options, few) = (
                Options::default().preconditioner(preconditioner),
                Params::default().max_iterations(2),
            );
            let run = |seed| {
                solve_with(&reseeded(device, seed), &a, &random(a.shape().0), options, few).0
            };
            assert!(run(1) == run(2));
        }
    }

    fn a_kernel_serves_as_the_matrix_and_a_matrix_as_the_preconditioner(device: &Device) {
        let (rows, exact) = (12, second_differences(12));
        let a =
            MatrixFree::new(device, rows, |x, y| second_difference::launch(device, rows, (x, y)));
        let (b, m) = (
            random(rows),
            CsrMatrix::from_entries((rows, rows), (0..rows).map(|i| (i, i, 1.0 + i as f64)))?
                .to_device(device)?,
        );
        let options = Options::default().preconditioner(Preconditioner::Custom(&m));
        let mut x = Buffer::zeros(device, rows)?;
        assert!(
            Solver::new(&a, options)?
                .solve(&buffer(device, b.clone()), &mut x, &Params::default())?
                .converged()
        );
        assert!(relative_residual(&exact, &x.to_vec()?, &b) <= 1e-8);
        // A diagonal one keeps to the fused kernels, which alone can store the matrix narrow.
        let (_, info) =
            solve_with(device, &exact, &b, options.precision(Precision::F32), Params::default());
        assert!(info.converged() && info.final_precision == Precision::F32, "{info:?}");
        assert_fails(Solver::new(&a, Options::default()), "needs a matrix's entries");
        assert_fails(
            Solver::new(&dense(&K).to_device(device)?, options),
            "but the preconditioner 12",
        );
    }

    fn a_monitor_sees_each_iterate_and_can_stop(device: &Device) {
        let (a, b) = (models::diffusion3d(4)?, random(64));
        let there = a.to_device(device)?;
        for options in [
            Options::default(),
            Options::default().precision(Precision::F32),
            Options::default().method(Method::Minres),
        ] {
            let (mut seen, mut x) = (Vec::new(), Buffer::zeros(device, 64)?);
            let info = Solver::new(&there, options)?.solve_monitored(
                &buffer(device, b.clone()),
                &mut x,
                &Params::default(),
                |progress| {
                    seen.push(relative_residual(&a, &progress.x().unwrap().to_vec().unwrap(), &b));
                    assert!(
                        (progress.relative_residual / seen[progress.iterations]).ln().abs() < 0.7
                    );
                    if progress.iterations < 5 { Control::Within(1) } else { Control::Stop }
                },
            )?;
            assert_eq!((info.reason, info.iterations, seen.len()), (Reason::Interrupted, 5, 6));
            assert!(info.relative_residual <= 1.001 * seen[5] && seen[5] < 0.5);
        }
    }

    fn several_right_hand_sides_each_get_their_verdict(device: &Device) {
        let (a, columns) =
            (dense(&K).to_device(device)?, [6.0, 0.0, f64::NAN, 10.0, 0.0, 1.0, 8.0, 0.0, 1.0]);
        let b = Array::from_slice(device, &[3, 3], &columns)?;
        for options in [Options::default(), Options::default().method(Method::Gmres)] {
            let (x, infos) =
                Solver::new(&a, options)?
                    .solve_array(&b, None, &Params::default(), |_| Control::Continue)?;
            assert_eq!(
                Vec::from_iter(infos.iter().map(|it| it.reason)),
                [Reason::Converged, Reason::Converged, Reason::NotFinite]
            );
            let expected = [1.0, 0.0, 0.0, 2.0, 0.0, 0.0, 3.0, 0.0, 0.0];
            assert!(
                x.to_vec::<f64>()?.iter().zip(expected).all(|(x, it)| (x - it).abs() < 1e-7),
                "{x}"
            );
        }
    }

    fn a_batch_solves_each_system_apart(device: &Device) {
        let blocks =
            [second_differences(size(device, 9, 300)), dense::<0>(&[]), dense(&[[0.0]]), dense(&K)];
        let (sizes, mut entries, mut rows) =
            (blocks.each_ref().map(|it| it.shape().0), Vec::new(), 0);
        for block in &blocks {
            entries.extend(
                block.entries().map(|(row, column, value)| (rows + row, rows + column, value)),
            );
            rows += block.shape().0;
        }
        let (a, b) =
            (CsrMatrix::from_entries((rows, rows), entries)?.to_device(device)?, random(rows));
        let solve = |sizes: &[usize]| {
            solve_batch(&a, sizes, &Array::from_slice(device, &[rows], &b)?, &Params::default())
        };
        let (x, infos) = solve(&sizes)?;
        assert_eq!(
            Vec::from_iter(infos.iter().map(|it| it.converged())),
            [true, true, false, true]
        );
        let x = x.to_vec::<f64>()?;
        assert!(relative_residual(&blocks[0], &x[..sizes[0]], &b[..sizes[0]]) <= 1e-8);
        assert!(relative_residual(&blocks[3], &x[rows - 3..], &b[rows - 3..]) <= 1e-8);
        assert_fails(solve(&[rows - 1, 1]), "outside its system");
        assert_fails(solve(&[rows - 1]), "the sizes add up to");
    }

    fn a_hermitian_system_is_solved(device: &Device) {
        let real = models::poisson2d(size(device, 3, 15))?;
        let turn =
            changed(&real, |row, column, _| 0.05 * (row as f64 - column as f64).clamp(-1.0, 1.0));
        let real = changed(&real, |row, column, value| value + f64::from(row == column));
        let (rows, a) = (
            real.shape().0,
            real.clone().with_imaginary(turn.values().to_vec())?.into_device(device)?,
        );
        let expected = random(rows);
        // The solution is (1 + 2i) times that.
        let b = times(&real, &expected)
            .into_iter()
            .zip(times(&turn, &expected))
            .map(|(re, im)| Complex::new(re, im) * Complex::new(1.0, 2.0));
        let b = Array::from_slice(device, &[rows], &Vec::from_iter(b))?;
        for preconditioner in [Preconditioner::Jacobi, Preconditioner::Amg] {
            let mut solver = Solver::new(&a, Options::default().preconditioner(preconditioner))?;
            let (x, infos) =
                solver.solve_array(&b, None, &Params::default(), |_| Control::Continue)?;
            assert!(infos[0].converged());
            assert!(
                x.to_vec::<Complex<f64>>()?
                    .iter()
                    .zip(&expected)
                    .all(|(x, it)| (x - Complex::new(*it, 2.0 * it)).norm() < 1e-6)
            );
        }
    }

    fn a_complex_system_takes_complex_steps(device: &Device) {
        // It has two eigenvalues, but its real form has four, and stalls a short restart.
        let real = dense(&[[1e-3, 1e-9], [0.0, 1e-3]]);
        let a = real.with_imaginary(vec![2.0, 1.0, -5.0])?.into_device(device)?;
        let b = Array::from_slice(device, &[2], &[Complex::new(1.0, 2.0), Complex::new(3.0, 0.0)])?;
        for method in [Method::Bicgstab, Method::Gmres] {
            let options = Options::default().method(method).restart(2);
            let plain = options.preconditioner(Preconditioner::None);
            for (options, most) in [(options, 2), (plain, 2), (plain.precision(Precision::F32), 6)]
            {
                let mut solver = Solver::new(&a, options)?;
                let (_, infos) =
                    solver.solve_array(&b, None, &Params::default(), |_| Control::Continue)?;
                assert!(infos[0].converged() && infos[0].iterations <= most, "{infos:?}");
            }
        }
    }

    fn a_stalled_gmres_asks_for_a_longer_restart(device: &Device) {
        let shift = CsrMatrix::from_entries((4, 4), (0..4).map(|i| (i, (i + 1) % 4, 1.0)))?;
        let (options, b) = (Options::default().method(Method::Gmres), [1.0, 0.0, 0.0, 0.0]);
        let solve =
            |restart| solve_with(device, &shift, &b, options.restart(restart), Params::default()).1;
        assert!(solve(2).detail.unwrap().contains("try a restart above 2") && solve(4).converged());
    }

    fn small_real_matrices_converge_in_every_way(device: &Device) {
        check_real_matrices(device, size(device, 0, 300))?;
    }

    #[ignore = "it takes a million iterations"]
    fn all_real_matrices_converge_in_every_way(device: &Device) {
        check_real_matrices(device, size(device, 0, u64::MAX))?;
    }
);

fn check_real_matrices(device: &Device, most_rows: u64) -> Outcome {
    let Some((folder, files)) = data("matrices") else { return Ok(()) };
    for (name, reference) in files
        .iter()
        .filter(|(name, it)| it["rows"].as_u64() <= Some(most_rows) && *name != "nos7.mtx")
    {
        let a = read_matrix(folder.join(name))?;
        let b = times(&a, &vec![1.0; a.shape().0]);
        let solve = |options| solve_with(device, &a, &b, options, Params::default()).1;
        if reference["kind"] != "spd" {
            // Whatever they claim is checked.
            assert!(solve(Options::default()).alternative.is_some(), "{name}");
            let gmres = Options::default().method(Method::Gmres).restart(a.shape().0);
            assert!(solve(gmres).converged(), "{name}");
            all(Method::NAMES)
                .into_iter()
                .for_each(|method| _ = solve(Options::default().method(method)));
            continue;
        }
        for precision in all(Precision::NAMES) {
            for preconditioner in all(Preconditioner::NAMES) {
                let options =
                    Options::default().precision(precision).preconditioner(preconditioner);
                let info = solve(options);
                assert!(info.converged(), "{name}, {options:?}: {info:?}");
            }
        }
    }
    Ok(())
}
