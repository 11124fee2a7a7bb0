//! gridstride's side of `benchmarks/sparse.py` and `benchmarks/solvers.py`, which time the peers.
//!
//! Usage: `timings DEVICE FOLDER TASK`. It prints median times in microseconds as JSON.
//!
//! | Task | Does |
//! |---|---|
//! | `poisson3d:N`, `diffusion3d:N` | Writes that system into the folder, with a random `b` |
//! | `product`, `cg` | Times one product, or one plain iteration, on the folder's system |
//! | `PRECONDITIONER/PRECISION,...` | Times each set-up and each whole solve |
//! | `read` | Times reading its `a.mtx` |

use std::error::Error;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use gridstride::solve::{Info, Options, Params, Preconditioner, Solver};
use gridstride::sparse::{CsrArray, CsrMatrix, models};
use gridstride::{Buffer, Device, io, vector};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn read<T, const N: usize>(path: &Path, decode: fn([u8; N]) -> T) -> Result<Vec<T>> {
    Ok(fs::read(path)?.as_chunks().0.iter().copied().map(decode).collect())
}

fn write<const N: usize>(path: &Path, items: impl Iterator<Item = [u8; N]>) -> Result<()> {
    Ok(fs::write(path, Vec::from_iter(items).as_flattened())?)
}

/// The median of what `run` measures, after a warm-up: of 3 to 101 runs, in about a second.
fn median(mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
    run()?;
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < 3 || (samples.len() < 101 && start.elapsed().as_secs() < 1) {
        samples.push(run()?);
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}

fn microseconds_each(start: Instant, count: usize) -> f64 {
    start.elapsed().as_secs_f64() * 1e6 / count as f64
}

fn time_product(device: &Device, a: &CsrArray, x: &Buffer<f64>) -> Result<Value> {
    const PRODUCTS: usize = 50;
    let mut y = Buffer::zeros(device, a.shape().0)?;
    let microseconds = median(|| {
        let start = Instant::now();
        (0..PRODUCTS).try_for_each(|_| a.multiply(x, &mut y))?;
        device.wait()?;
        Ok(microseconds_each(start, PRODUCTS))
    })?;
    Ok(json!({ "microseconds": microseconds, "check": vector::norm(device, &y)? }))
}

/// The time of a whole solve, with its waits and its checks of the true residual.
fn time_solve(device: &Device, solver: &mut Solver<'_>, b: &Buffer<f64>) -> Result<(f64, Info)> {
    let (mut x, mut last) = (Buffer::zeros(device, b.len())?, None);
    let microseconds = median(|| {
        vector::axpby(device, 0.0, b, 0.0, &mut x)?;
        device.wait()?;
        let start = Instant::now();
        last = Some(solver.solve(b, &mut x, &Params::default())?);
        Ok(microseconds_each(start, 1))
    })?;
    Ok((microseconds, last.filter(Info::converged).ok_or("the solve did not converge")?))
}

fn time_cg(device: &Device, a: &CsrArray, b: &Buffer<f64>) -> Result<Value> {
    let mut solver = Solver::new(a, Options::default().preconditioner(Preconditioner::None))?;
    let (microseconds, Info { iterations, .. }) = time_solve(device, &mut solver, b)?;
    Ok(json!({ "microseconds": microseconds / iterations as f64, "iterations": iterations }))
}

fn time_setting(device: &Device, a: &CsrArray, b: &Buffer<f64>, setting: &str) -> Result<Value> {
    let (preconditioner, precision) = setting.split_once('/').ok_or("there is no such task")?;
    let options =
        Options::default().preconditioner(preconditioner.parse()?).precision(precision.parse()?);
    let setup = median(|| {
        // A matrix keeps its layout, so each set-up gets a new one.
        let a = a.with_data(&a.data()?)?;
        device.wait()?;
        let start = Instant::now();
        let _solver = Solver::new(&a, options)?;
        device.wait()?;
        Ok(microseconds_each(start, 1))
    })?;
    let (microseconds, info) = time_solve(device, &mut Solver::new(a, options)?, b)?;
    Ok(json!({
        "setup": setup,
        "microseconds": microseconds,
        "iterations": info.iterations,
        "final_precision": info.final_precision.to_string(),
    }))
}

fn time_reading(path: &Path) -> Result<Value> {
    let mut check = 0.0;
    let microseconds = median(|| {
        let start = Instant::now();
        let matrix = io::read_matrix(path)?;
        let elapsed = microseconds_each(start, 1);
        check = matrix.values().iter().map(|it| it.abs()).sum();
        Ok(elapsed)
    })?;
    Ok(json!({ "microseconds": microseconds, "check": check }))
}

fn write_system(folder: &Path, a: &CsrMatrix) -> Result<Value> {
    let (rows, mut rng, mut end) = (0..a.shape().0, fastrand::Rng::with_seed(0), 0);
    let ends = rows.clone().map(|row| {
        end += a.row(row).len() as u32;
        end
    });
    write(&folder.join("offsets"), [0].into_iter().chain(ends).map(u32::to_le_bytes))?;
    write(&folder.join("columns"), a.entries().map(|it| (it.1 as u32).to_le_bytes()))?;
    write(&folder.join("values"), a.values().iter().map(|it| it.to_le_bytes()))?;
    write(&folder.join("b"), rows.map(|_| (2.0 * rng.f64() - 1.0).to_le_bytes()))?;
    Ok(json!({ "nnz": a.nnz() }))
}

fn time_system(device: &Device, folder: &Path, task: &str) -> Result<Value> {
    let b = Buffer::from_slice(device, &read(&folder.join("b"), f64::from_le_bytes)?)?;
    let a = CsrMatrix::from_parts(
        (b.len(), b.len()),
        read(&folder.join("offsets"), u32::from_le_bytes)?,
        read(&folder.join("columns"), u32::from_le_bytes)?,
        read(&folder.join("values"), f64::from_le_bytes)?,
    )?
    .into_device(device)?;
    match task {
        "product" => time_product(device, &a, &b),
        "cg" => time_cg(device, &a, &b),
        settings => {
            settings.split(',').map(|it| Ok((it, time_setting(device, &a, &b, it)?))).collect()
        }
    }
}

fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    let [device, folder, task] = &args[..] else {
        eprintln!("run this benchmark through scripts/bench");
        return Ok(());
    };
    let folder = Path::new(folder);
    let result = match task.split_once(':') {
        Some(("poisson3d", side)) => write_system(folder, &models::poisson3d(side.parse()?)?),
        Some(("diffusion3d", side)) => write_system(folder, &models::diffusion3d(side.parse()?)?),
        _ if task == "read" => time_reading(&folder.join("a.mtx")),
        _ => time_system(&Device::open(device)?, folder, task),
    };
    println!("{}", result?);
    Ok(())
}
