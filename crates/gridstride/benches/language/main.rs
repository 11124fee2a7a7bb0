//! Times kernels beside the same ones written by hand, and prints a Markdown table.
//!
//! Usage: `language cpu|cuda [CASE...]`. The peer is rayon with intrinsics, or CUDA C, which needs nvcc.

#[path = "../../examples/nbody/gravity.rs"]
mod gravity;
#[cfg(target_arch = "x86_64")]
mod intrinsics;
mod kernels;

use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use gridstride::{Device, DeviceId};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Each case is a task and its size.
const CPU_CASES: &[&str] = &[
    "axpy_f32:33554432",
    "axpy_f32:262144",
    "axpy_f16:33554432",
    "axpy_f16:262144",
    "stencil:256",
    "rows_f32:4096",
    "rows_f16:4096",
    "nbody:8192",
];
const GPU_CASES: &[&str] = &[
    "axpy_f32:268435456",
    "axpy_f16:268435456",
    "stencil:512",
    "stencil:301",
    "rows_f32:4096",
    "rows_f32:1000",
    "rows_f16:4096",
    "nbody:135168",
    "launch:1",
];

/// Work that is ready to be timed.
trait Job {
    fn run(&mut self, count: usize) -> Result<()>;

    /// The sum of the output's magnitudes, which shows that both sides did the same.
    fn check(&self) -> Result<f64>;
}

/// Input number `i`, between −1 and 1. The CUDA C has the same.
fn input(i: usize) -> f32 {
    ((i as u32).wrapping_mul(2_654_435_761) >> 8) as f32 / (1 << 23) as f32 - 1.0
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Each job's check after one run, and its median microseconds. They take turns, 21 times.
fn measure<const N: usize>(mut jobs: [Box<dyn Job>; N]) -> Result<[(f64, f64); N]> {
    let time = |job: &mut Box<dyn Job>, count| {
        let start = Instant::now();
        job.run(count).map(|()| start.elapsed().as_secs_f64() * 1e6 / count as f64)
    };
    let (mut checks, mut samples) = ([0.0; N], [const { Vec::new() }; N]);
    for (job, check) in jobs.iter_mut().zip(&mut checks) {
        *check = job.run(1).and_then(|()| job.check())?;
    }
    let count = (20_000.0 / time(&mut jobs[0], 3)?).clamp(1.0, 500.0) as usize;
    for k in (0..21).flat_map(|_| 0..N) {
        samples[k].push(time(&mut jobs[k], count)?);
    }
    Ok(std::array::from_fn(|k| (checks[k], median(samples[k].clone()))))
}

fn output(command: &mut Command) -> Result<Vec<f64>> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    String::from_utf8(output.stdout)?.split_whitespace().map(|word| Ok(word.parse()?)).collect()
}

fn build_peer(folder: &Path) -> Result<()> {
    fs::write(folder.join("by_hand.cu"), include_str!("by_hand.cu"))?;
    let options = ["by_hand.cu", "-o", "by_hand", "-O3", "-std=c++17", "-arch=native", "-lcuda"];
    output(Command::new("nvcc").args(options).current_dir(folder)).map(|_| ())
}

fn compare(device: &Device, peer: &Path, task: &str, size: usize) -> Result<[(f64, f64); 2]> {
    let ours = kernels::job(device, task, size)?;
    if device.id() == DeviceId::Cpu {
        #[cfg(target_arch = "x86_64")]
        return measure([ours, intrinsics::job(task, size)?]);
        #[cfg(not(target_arch = "x86_64"))]
        return Err("the CPU's peer is written for x86-64".into());
    }
    let ([ours], theirs) =
        (measure([ours])?, output(Command::new(peer).args([task, &size.to_string()]))?);
    Ok([ours, (theirs[0], theirs[1])])
}

/// The seconds that a new process with an empty cache takes for its first launch.
fn first_call(folder: &Path) -> Result<f64> {
    let run = |attempt: u32| {
        let mut child = Command::new(env::current_exe()?);
        child
            .args(["cuda", "--first-call"])
            .env("GRIDSTRIDE_CACHE_DIR", folder.join(attempt.to_string()));
        Ok(output(child.env("CUDA_CACHE_DISABLE", "1"))?[0])
    };
    (0..5).map(run).collect::<Result<_>>().map(median)
}

fn main() -> Result<()> {
    let args = Vec::from_iter(env::args().skip(1).filter(|arg| arg != "--bench"));
    let args = Vec::from_iter(args.iter().map(String::as_str));
    let device = Device::open(args.first().unwrap_or(&"cpu"))?;
    let (is_gpu, folder) = (device.id() != DeviceId::Cpu, tempfile::tempdir()?);
    let cases = match args.get(1..).unwrap_or_default() {
        ["--first-call"] => {
            let (mut job, start) = (kernels::job(&device, "axpy_f32", 1000)?, Instant::now());
            return job.run(1).map(|()| println!("{}", start.elapsed().as_secs_f64()));
        }
        [] if is_gpu => GPU_CASES,
        [] => CPU_CASES,
        cases => cases,
    };
    if is_gpu {
        build_peer(folder.path())?;
        println!("\n<!-- a kernel's first call on cuda -->\n\n| First call | s |\n|---|--:|");
        println!("| In a new process, with an empty cache | {:.3} |", first_call(folder.path())?);
    }
    println!("\n<!-- kernel language on {} -->\n", if is_gpu { "cuda" } else { "cpu" });
    println!("| Task | gridstride, µs | By hand, µs | Speed-up |\n|---|--:|--:|--:|");
    for case in cases {
        let (task, size) = case.split_once(':').ok_or("a case is TASK:SIZE")?;
        let [(check, ours), (expected, theirs)] =
            compare(&device, &folder.path().join("by_hand"), task, size.parse()?)?;
        if (check / expected - 1.0).abs() > 1e-4 || check.is_nan() {
            return Err(format!("{case}: the results do not agree: {check} and {expected}").into());
        }
        println!("| {case} | {ours:.1} | {theirs:.1} | {:.2}× |", theirs / ours);
    }
    Ok(())
}
