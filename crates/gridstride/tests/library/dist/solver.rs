use std::error::Error;
use std::ops::Range;

use gridstride::dist::{Group, SplitMatrix};
use gridstride::solve::{
    Control, Info, Method, Operator, Options, Params, Precision, Preconditioner, Reason, Solver,
};
use gridstride::sparse::{CsrMatrix, models};
use gridstride::{Array, Buffer, Complex, Device, io};

use super::{assert_all_fail, on_ranks, take_log};
use crate::support::{Outcome, data, dense, for_all, size};

const PRECISIONS: [Precision; 4] =
    [Precision::F64, Precision::F32, Precision::F16, Precision::Bf16];

fn rows_of(a: &CsrMatrix, own: Range<usize>) -> CsrMatrix {
    let shape = (own.len(), a.shape().1);
    let kept = a.entries().filter(|it| own.contains(&it.0));
    let part =
        CsrMatrix::from_entries(shape, kept.clone().map(|it| (it.0 - own.start, it.1, it.2)))
            .unwrap();
    match a.imaginary() {
        Some(_) => {
            part.with_imaginary(kept.map(|it| a.get_complex(it.0, it.1).im).collect()).unwrap()
        }
        None => part,
    }
}

/// Where each of so many ranks starts, and the end.
fn evenly(a: &CsrMatrix, ranks: usize) -> Vec<usize> {
    (0..=ranks).map(|rank| rank * a.shape().0 / ranks).collect()
}

fn split(
    group: &Group,
    device: &Device,
    a: &CsrMatrix,
    cuts: &[usize],
) -> gridstride::array::Result<SplitMatrix> {
    SplitMatrix::new(group, device, rows_of(a, cuts[group.rank()]..cuts[group.rank() + 1]))
}

fn random(len: usize) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..len).map(|_| rng.f64() - 0.5).collect()
}

fn times(a: &CsrMatrix, x: &[f64]) -> Vec<f64> {
    (0..a.shape().0).map(|row| a.row(row).map(|(column, value)| value * x[column]).sum()).collect()
}

fn norm(x: impl IntoIterator<Item = f64>) -> f64 {
    x.into_iter().map(|it| it * it).sum::<f64>().sqrt()
}

/// How a solve goes, on which all ranks agree. If it has converged, that is checked here.
fn solve(
    device: &Device,
    (a, b): (&CsrMatrix, &[f64]),
    cuts: &[usize],
    options: impl Fn() -> Options<'static> + Sync,
) -> Info {
    let ranks = on_ranks(cuts.len() - 1, |group| {
        let a = split(group, device, a, cuts)?;
        let (b, mut x) =
            (Buffer::from_slice(device, &b[a.own_rows()])?, Buffer::zeros(device, a.size())?);
        let info = Solver::new(&a, options())?.solve(&b, &mut x, &Params::default())?;
        Ok((x.to_vec()?, info))
    });
    let (x, info) = (Vec::from_iter(ranks.iter().flat_map(|it| it.0.clone())), &ranks[0].1);
    assert!(ranks.iter().all(|it| format!("{:?}", it.1) == format!("{info:?}")));
    let residual = norm(times(a, &x).iter().zip(b).map(|(ax, b)| ax - b)) / norm(b.iter().copied());
    assert!(!info.converged() || residual <= 1.001e-8, "{residual} with {:?}", options());
    info.clone()
}

fn iterations_alone(
    device: &Device,
    (a, b): (&CsrMatrix, &[f64]),
    options: Options<'_>,
) -> Result<usize, Box<dyn Error>> {
    let (a, mut x) = (a.to_device(device)?, Buffer::zeros(device, b.len())?);
    Ok(Solver::new(&a, options)?
        .solve(&Buffer::from_slice(device, b)?, &mut x, &Params::default())?
        .iterations)
}

on_every_device!(
    fn a_split_product_is_that_of_the_whole(device: &Device) {
        for_all(size(device, 4, 60), proptest::num::u64::ANY, |seed| {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (rows, ranks) = (rng.usize(1..90), rng.usize(1..=4));
            let reach = [2, 9, rows][rng.usize(..3)];
            let entry =
                |k: usize| (k % rows, (k % rows + rng.usize(..reach)) % rows, rng.i8(..).into());
            let a = CsrMatrix::from_entries(
                (rows, rows),
                Vec::from_iter((0..3 * rows - 2).map(entry)),
            )?;
            let mut cuts =
                Vec::from_iter([0, rows].into_iter().chain((1..ranks).map(|_| rng.usize(..=rows))));
            cuts.sort_unstable();
            let x = Vec::from_iter((0..rows).map(|_| f64::from(rng.i8(..))));
            let parts = on_ranks(ranks, |group| {
                let split = split(group, device, &a, &cuts)?;
                let (own, mut y) = (split.own_rows(), Buffer::zeros(device, split.size())?);
                let ghosts = rows_of(&a, own.clone())
                    .entries()
                    .map(|it| it.1)
                    .filter(|it| !own.contains(it))
                    .collect::<std::collections::HashSet<_>>();
                assert_eq!(
                    (split.shape(), split.nnz(), split.halo_len()),
                    (a.shape(), a.nnz(), ghosts.len())
                );
                split.apply(&Buffer::from_slice(device, &x[own])?, &mut y)?;
                Ok(y.to_vec()?)
            });
            assert_eq!(parts.concat(), times(&a, &x));
            Ok(())
        });
    }

    fn every_precision_converges_like_one_process_though_a_rank_has_no_rows(device: &Device) {
        let a = models::diffusion3d(size(device, 3, 14))?;
        let (rows, b) = (a.shape().0, random(a.shape().0));
        for precision in PRECISIONS {
            let options = || Options::default().precision(precision);
            let info = solve(device, (&a, &b), &[0, 2 * rows / 3, 2 * rows / 3, rows], options);
            assert!(info.converged() && info.final_precision == precision, "{info:?}");
            let alone = iterations_alone(&Device::cpu(), (&a, &b), options())?;
            assert!(info.iterations <= alone + alone / 10 + 3, "{info:?} against {alone}");
        }
    }

    fn every_preconditioner_and_method_converges(device: &Device) {
        let a = models::diffusion3d(size(device, 2, 5))?;
        let (rows, b) = (a.shape().0, random(a.shape().0));
        for method in size(device, &Method::NAMES[..1], Method::NAMES) {
            for name in Preconditioner::NAMES {
                for precision in size(device, &PRECISIONS[..1], &[Precision::F64, Precision::F16]) {
                    let options = || {
                        let options = Options::default().method(method.parse().unwrap());
                        options.preconditioner(name.parse().unwrap()).precision(*precision)
                    };
                    let info = solve(device, (&a, &b), &[0, 0, rows / 3, rows], options);
                    assert!(info.converged(), "{info:?} with {:?}", options());
                }
            }
        }
    }
);

#[test]
fn chebyshev_is_the_polynomial_of_the_whole_matrix_and_multigrid_gains() -> Outcome {
    let (cpu, a) = (Device::cpu(), models::diffusion3d(16)?);
    let system = (&a, &random(a.shape().0)[..]);
    let with = |it| move || Options::default().preconditioner(it);
    let by_name = |name: &'static str| move || with(name.parse().unwrap())();
    let [jacobi, chebyshev, amg] = ["jacobi", "chebyshev", "amg"]
        .map(|it| solve(&cpu, system, &evenly(&a, 3), by_name(it)).iterations);
    assert!(chebyshev.abs_diff(iterations_alone(&cpu, system, by_name("chebyshev")())?) <= 1);
    assert!(2 * amg < jacobi, "{amg} against {jacobi}");
    Ok(())
}

#[test]
fn real_matrices_need_the_iterations_of_one_process() -> Outcome {
    let Some((folder, files)) = data("matrices") else { return Ok(()) };
    let names = files.keys().filter(|it| !it.contains('/') && !it.starts_with("nos7"));
    for (name, ranks) in names.zip([2, 3, 4].into_iter().cycle()) {
        let (cpu, a) = (Device::cpu(), io::read_matrix(folder.join(name))?);
        let b = times(&a, &vec![1.0; a.shape().0]);
        let info = solve(&cpu, (&a, &b), &evenly(&a, ranks), Options::default);
        let alone = iterations_alone(&cpu, (&a, &b), Options::default())?;
        assert!(
            info.converged() && info.iterations.abs_diff(alone) <= alone / 20 + 2,
            "{name}: {info:?} against {alone}"
        );
    }
    Ok(())
}

#[test]
fn an_iteration_has_one_sum_and_exchanges_for_each_product() -> Outcome {
    let (cpu, a) = (Device::cpu(), models::poisson3d(12)?);
    let b = random(a.shape().0);
    on_ranks(2, |group| {
        let a = split(group, &cpu, &a, &evenly(&a, 2))?;
        for (name, products) in [("jacobi", 1), ("chebyshev", 4), ("amg", 1)] {
            for precision in PRECISIONS {
                let mut solver = Solver::new(
                    &a,
                    Options::default().preconditioner(name.parse()?).precision(precision),
                )?;
                let (b, mut x) =
                    (Buffer::from_slice(&cpu, &b[a.own_rows()])?, Buffer::zeros(&cpu, a.size())?);
                let mut logs = Vec::new();
                let info = solver.solve_monitored(&b, &mut x, &Params::default(), |_| {
                    logs.push(take_log());
                    Control::Continue
                })?;
                let usual = [vec!["exchange"; products], vec!["all_gather"]].concat();
                // A narrow search also takes in the true residual now and then.
                let others = if name == "jacobi" && precision != Precision::F64 { 14 } else { 2 };
                let unusual = logs.iter().filter(|it| **it != usual).count();
                assert!(
                    logs.len() == info.iterations + 1 && unusual <= others,
                    "{name} in {precision}: {logs:?}"
                );
            }
        }
        Ok(())
    });
    Ok(())
}

#[test]
fn one_monitor_stops_all_ranks_and_the_solver_goes_on_afterwards() -> Outcome {
    let (cpu, a) = (Device::cpu(), models::poisson2d(30)?);
    let b = random(a.shape().0);
    on_ranks(3, |group| {
        let a = split(group, &cpu, &a, &evenly(&a, 3))?;
        let (b, mut x) =
            (Buffer::from_slice(&cpu, &b[a.own_rows()])?, Buffer::zeros(&cpu, a.size())?);
        let mut solver = Solver::new(&a, Options::default())?;
        let info = solver.solve_monitored(&b, &mut x, &Params::default(), |it| {
            if (group.rank(), it.iterations) == (1, 20) {
                Control::Stop
            } else {
                Control::Within(group.rank() + 1)
            }
        })?;
        assert_eq!((info.reason, info.iterations), (Reason::Interrupted, 21));
        assert!(
            info.relative_residual < 0.5
                && solver.solve(&b, &mut x, &Params::default())?.converged()
        );
        Ok(())
    });
    Ok(())
}

#[test]
fn a_hermitian_system_with_two_right_hand_sides_is_solved() -> Outcome {
    let (cpu, real) = (Device::cpu(), models::poisson2d(6)?);
    let parts =
        real.entries().map(|(row, column, _)| 0.05 * (row as f64 - column as f64).clamp(-1.0, 1.0));
    let a = real.clone().with_imaginary(parts.collect())?;
    let values = Vec::from_iter(random(144).chunks(2).map(|it| Complex::new(it[0], it[1])));
    let b = Array::from_slice(&cpu, &[36, 2], &values)?;
    for (method, name) in [(Method::Cg, "jacobi"), (Method::Cg, "amg"), (Method::Gmres, "jacobi")] {
        let found = on_ranks(3, |group| {
            let split = split(group, &cpu, &a, &[0, 10, 10, 36])?;
            let mut solver = Solver::new(
                &split,
                Options::default().method(method).preconditioner(name.parse()?),
            )?;
            let own = b.index(gridstride::s![split.own_rows()])?;
            Ok(group.all_gather(
                &solver.solve_array(&own, None, &Params::default(), |_| Control::Continue)?.0,
            )?)
        });
        let gap = (a.to_device(&cpu)?.matmul(&found[0])? - &b)?.abs()?.max(..)?.item::<f64>()?;
        assert!(gap < 1e-7, "{gap}");
    }
    Ok(())
}

#[test]
fn failures_have_their_reasons_on_all_ranks() {
    let fails = |rows: &[[f64; 3]], b: [f64; 3], reason: Reason, detail: &str| {
        for name in ["jacobi", "chebyshev"] {
            let options = || Options::default().preconditioner(name.parse().unwrap());
            let info = solve(&Device::cpu(), (&dense(rows), &b), &[0, 1, 3], options);
            assert!(
                info.reason == reason && info.detail.as_ref().unwrap().contains(detail),
                "{info:?}"
            );
        }
    };
    let sound = [[2.0, 1.0, 0.0], [1.0, 2.0, 1.0], [0.0, 1.0, 2.0]];
    fails(&sound, [1.0, 1.0, f64::NAN], Reason::NotFinite, "b(3) is NaN");
    fails(
        &[sound[0], sound[1], [f64::INFINITY, 1.0, 2.0]],
        [1.0; 3],
        Reason::NotFinite,
        "A(3, 1) is inf",
    );
    fails(
        &[[1.0, 9.0, 0.0], [-9.0, 1.0, 9.0], [0.0, -9.0, 1.0]],
        [1.0; 3],
        Reason::NotSymmetric,
        "gmres",
    );
    fails(
        &[[1.0, -1.0, 0.0], [-1.0, 2.0, -1.0], [0.0, -1.0, 1.0]],
        [1.0; 3],
        Reason::NotPositiveDefinite,
        "",
    );
}

#[test]
fn bad_input_on_one_rank_is_the_error_of_all() {
    let (cpu, a) = (Device::cpu(), models::poisson2d(3).unwrap());
    let odd = |group: &Group| usize::from(group.rank() == 1);
    assert_all_fail(2, "has 8 rows on all ranks, and 9 columns", |it| {
        split(it, &cpu, &a, &[0, 4, 8])
    });
    assert_all_fail(2, "9 columns on cpu, but rank 1 at a split matrix of 4 columns", |it| {
        SplitMatrix::new(it, &cpu, models::poisson2d(3 - odd(it))?)
    });
    let solve = |group: &Group, extra: usize, precision: Precision, rtol: f64| {
        let a = split(group, &cpu, &a, &[0, 4, 9])?;
        let (b, mut x) = (Buffer::zeros(&cpu, a.size() + extra)?, Buffer::zeros(&cpu, a.size())?);
        let mut solver = Solver::new(&a, Options::default().precision(precision))?;
        gridstride::array::Result::<_>::Ok(solver.solve(
            &b,
            &mut x,
            &Params::default().rtol(rtol),
        )?)
    };
    assert_all_fail(2, "rank 1: solve: b has 6 elements", |it| {
        solve(it, odd(it), Precision::F64, 0.1)
    });
    assert_all_fail(2, "rank 1 at solve of matrix 0 by cg in f32", |it| {
        solve(it, 0, PRECISIONS[odd(it)], 0.1)
    });
    assert_all_fail(2, "rank 1: solve: rtol must", |it| {
        solve(it, 0, Precision::F64, [0.1, -1.0][odd(it)])
    });
    assert_all_fail(2, "the ranks differ", |it| solve(it, 0, Precision::F64, [0.1, 0.2][odd(it)]));
}
