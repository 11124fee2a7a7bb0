//! `gridstride bench`.

use std::time::Instant;

use gridstride::array::{self, SortOrder, add, greater};
use gridstride::random::Generator;
use gridstride::sparse::models;
use gridstride::{Buffer, DType, Device, DeviceId, nn, s};
use serde_json::json;

use crate::Result;
use crate::input::DeviceArg;
use crate::output::{Report, duration};

const SAMPLES: usize = 7;
const SAMPLE_SECONDS: f64 = 0.02;
const MOST_CALLS: usize = 1000;
/// The elements of a row.
const ROW: usize = 4096;

#[derive(clap::Args)]
pub struct Args {
    /// The rows of each array, of 4096 elements each [default: enough to outgrow the caches]
    #[arg(long, value_parser = clap::value_parser!(u32).range(2..))]
    rows: Option<u32>,

    #[command(flatten)]
    device: DeviceArg,
}

struct Timing {
    kernel: &'static str,
    /// The fewest that it can move: each input and each output once.
    bytes: usize,
    seconds: f64,
}

impl Timing {
    /// The median of calls that follow each other, after one that compiles.
    fn of<T>(
        (device, kernel): (&Device, &'static str),
        bytes: usize,
        mut work: impl FnMut() -> array::Result<T>,
    ) -> Result<Self> {
        let mut sample = |calls: usize| -> Result<f64> {
            let start = Instant::now();
            (0..calls).try_for_each(|_| work().map(drop))?;
            device.wait()?;
            Ok(start.elapsed().as_secs_f64() / calls as f64)
        };
        sample(1)?;
        let calls = ((SAMPLE_SECONDS / sample(1)?) as usize).clamp(1, MOST_CALLS);
        let mut samples = (0..SAMPLES).map(|_| sample(calls)).collect::<Result<Vec<_>>>()?;
        samples.sort_by(f64::total_cmp);
        Ok(Self { kernel, bytes, seconds: samples[SAMPLES / 2] })
    }

    fn bandwidth(&self) -> f64 {
        self.bytes as f64 / self.seconds
    }
}

/// The first is the copy.
fn of_arrays(device: &Device, rows: usize) -> Result<Vec<Timing>> {
    let random = Generator::new(0);
    let normal = |dtype| random.normal(device, &[rows, ROW], 0.0, 1.0, dtype);
    let (x, y, half) = (normal(DType::F32)?, normal(DType::F32)?, normal(DType::F16)?);
    let (flat, size, on) = (x.reshape(&[-1])?, 4 * x.size(), |kernel| (device, kernel));
    let is_kept = greater(&flat, 0.0)?;
    Ok(vec![
        Timing::of(on("copy"), 2 * size, || x.copy())?,
        Timing::of(on("add"), 3 * size, || add(&x, &y))?,
        Timing::of(on("exp of float16"), size, || half.exp())?,
        Timing::of(on("transposed copy"), 2 * size, || x.matrix_transpose()?.contiguous())?,
        Timing::of(on("sum"), size, || x.sum(..))?,
        Timing::of(on("sum of each row"), size, || x.sum(1))?,
        Timing::of(on("sum of each column"), size, || x.sum(0))?,
        Timing::of(on("cumulative sum"), 2 * size, || flat.cumulative_sum(0, false))?,
        Timing::of(on("select by a mask"), 7 * size / 4, || flat.index(s![&is_kept]))?,
        Timing::of(on("sort"), 2 * size, || flat.sort(0, SortOrder::Ascending))?,
        Timing::of(on("softmax"), 2 * size, || nn::softmax(&x, -1))?,
        Timing::of(on("layer norm"), 2 * size, || nn::layer_norm(&x, &[ROW], None, None, 1e-5))?,
    ])
}

/// Poisson's matrix, in about as many bytes as an array. It is counted as plain compressed rows,
/// which may be more than its layout has.
fn of_sparse_product(device: &Device, rows: usize) -> Result<Timing> {
    let side = ((rows * ROW / 24) as f64).cbrt() as usize;
    let a = models::poisson3d(side)?.into_device(device)?;
    let len = a.shape().0;
    let (x, mut y) = (Buffer::from_slice(device, &vec![1.0; len])?, Buffer::zeros(device, len)?);
    let bytes = 12 * a.nnz() + (4 + 2 * size_of::<f64>()) * len;
    Timing::of((device, "sparse product"), bytes, || Ok(a.multiply(&x, &mut y)?))
}

pub fn run(args: &Args) -> Result<Report> {
    let device = args.device.open()?;
    let usual = match device.id() {
        DeviceId::Cuda(_) => 1 << 15,
        DeviceId::Cpu => 1 << 13,
        _ => 2,
    };
    let rows = args.rows.map_or(usual, |it| it as usize);
    let mut timings = of_arrays(&device, rows)?;
    timings.push(of_sparse_product(&device, rows)?);

    let mut summary = vec![
        ("device", format!("{}, with arrays of {rows} × {ROW} float32", device.id())),
        ("", format!("{:>8} {:>8}  {:>9}", "time", "GB/s", "of a copy")),
    ];
    let mut kernels = Vec::new();
    for timing in &timings {
        let (bandwidth, time) = (timing.bandwidth(), duration(timing.seconds));
        let share = bandwidth / timings[0].bandwidth();
        summary.push((timing.kernel, format!("{time:>8} {:8.1}  {share:9.2}", bandwidth / 1e9)));
        kernels.push(json!({
            "name": timing.kernel,
            "seconds": timing.seconds,
            "bytes": timing.bytes,
            "share_of_copy": share,
        }));
    }
    let json = json!({ "device": device.id().to_string(), "rows": rows, "kernels": kernels });
    Ok(Report::new(json, summary))
}
