//! gridstride's side of `benchmarks/primitives.py`, which times the peers on the same inputs.
//!
//! Usage: `primitives DEVICE CASE...`. For each case it prints a line of JSON with the median time in
//! microseconds, and a check of the result.

mod inputs;
mod tasks;

use std::env;
use std::time::Instant;

use gridstride::Device;
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A sample has as many calls as take about this long, with one wait at its end.
const SAMPLE_SECONDS: f64 = 0.005;
const SAMPLES: usize = 11;

/// The median microseconds of one call of `work`, after a warm-up.
fn time(device: &Device, mut work: impl FnMut() -> gridstride::Result<()>) -> Result<f64> {
    let mut sample = |calls: usize| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| work()).and_then(|()| device.wait())?;
        Ok(start.elapsed().as_secs_f64() / calls as f64)
    };
    sample(1)?;
    let calls = (SAMPLE_SECONDS / sample(1)?).clamp(1.0, 200.0) as usize;
    let mut samples = (0..SAMPLES).map(|_| sample(calls)).collect::<Result<Vec<_>>>()?;
    samples.sort_by(f64::total_cmp);
    Ok(samples[SAMPLES / 2] * 1e6)
}

fn main() -> Result<()> {
    let args = Vec::from_iter(env::args().skip(1).filter(|arg| arg != "--bench"));
    let Some((device, cases)) = args.split_first() else {
        eprintln!("run this benchmark through scripts/bench");
        return Ok(());
    };
    let device = Device::open(device)?;
    for case in cases {
        let mut parts = case.split(':');
        let task = parts.next().unwrap_or_default();
        let sizes = parts.map(str::parse).collect::<std::result::Result<Vec<_>, _>>()?;
        let (microseconds, check) = tasks::run(&device, task, &sizes)?;
        println!("{}", json!({ "case": case, "microseconds": microseconds, "check": check }));
    }
    Ok(())
}
