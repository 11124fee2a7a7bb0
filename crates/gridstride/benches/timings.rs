//! gridstride's side of `benchmarks/run.py`, which writes the system and times the peers.
//!
//! Usage: `timings DEVICE FOLDER product|cg`. It prints the median time in microseconds as JSON.

use std::error::Error;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use gridstride::solve::{Cg, Params, Preconditioner};
use gridstride::sparse::CsrMatrix;
use gridstride::{Buffer, Device, vector};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn read<T, const N: usize>(path: &Path, decode: fn([u8; N]) -> T) -> Result<Vec<T>> {
    Ok(fs::read(path)?.as_chunks().0.iter().copied().map(decode).collect())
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

fn time_product(device: &Device, a: &CsrMatrix, x: &Buffer<f64>) -> Result<Value> {
    const PRODUCTS: usize = 50;
    let (matrix, mut y) = (a.to_device(device)?, Buffer::zeros(device, a.shape().0)?);
    let microseconds = median(|| {
        let start = Instant::now();
        (0..PRODUCTS).try_for_each(|_| matrix.multiply(x, &mut y))?;
        device.wait()?;
        Ok(microseconds_each(start, PRODUCTS))
    })?;
    Ok(json!({ "microseconds": microseconds, "check": vector::norm(device, &y)? }))
}

/// Times whole solves, with their waits and their checks of the true residual.
fn time_cg(device: &Device, a: &CsrMatrix, b: &Buffer<f64>) -> Result<Value> {
    let (mut solver, mut iterations) = (Cg::new(device, a, Preconditioner::None)?, 0);
    let mut x = Buffer::zeros(device, b.len())?;
    let microseconds = median(|| {
        vector::axpby(device, 0.0, b, 0.0, &mut x)?;
        device.wait()?;
        let start = Instant::now();
        let info = solver.solve(b, &mut x, &Params::default())?;
        iterations = info.iterations;
        if info.converged() {
            Ok(microseconds_each(start, iterations))
        } else {
            Err(info.reason.to_string().into())
        }
    })?;
    Ok(json!({ "microseconds": microseconds, "iterations": iterations }))
}

fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    let [device, folder, task] = &args[..] else {
        eprintln!("run this benchmark through scripts/bench");
        return Ok(());
    };
    let (device, folder) = (Device::open(device)?, Path::new(folder));
    let b = read(&folder.join("b"), f64::from_le_bytes)?;
    let a = CsrMatrix::from_parts(
        (b.len(), b.len()),
        read(&folder.join("offsets"), u32::from_le_bytes)?,
        read(&folder.join("columns"), u32::from_le_bytes)?,
        read(&folder.join("values"), f64::from_le_bytes)?,
    )?;
    let time = if task == "cg" { time_cg } else { time_product };
    println!("{}", time(&device, &a, &Buffer::from_slice(&device, &b)?)?);
    Ok(())
}
