//! Mixed work from many threads on several streams, for a long time.
#![cfg(target_os = "linux")]

use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{fs, thread};

use fastrand::Rng;
use gridstride::array::{SortOrder, add, matmul, multiply};
use gridstride::solve::{Params, Preconditioner, cg};
use gridstride::sparse::models;
use gridstride::{Array, Buffer, DType, Device, DeviceId, Error, Stream, autograd, nn};

use crate::support::{Outcome, alone, cuda};

const THREADS: u64 = 8;
const STREAMS: usize = 3;
const LONGEST: usize = 200_000;

/// One job of a random kind and size, with its check. `shared` holds ones, on another stream.
fn work(stream: &Stream, shared: &Array, rng: &mut Rng) -> Outcome {
    let len = 1 + (LONGEST as f64).powf(rng.f64()) as usize % LONGEST;
    let mut values = Vec::from_iter((0..len).map(|_| rng.i64(-99..100)));
    let (x, total) = (Array::from_slice(stream, &[len], &values)?, values.iter().sum::<i64>());
    match rng.u8(..8) {
        0 => {
            let ones = shared.index(gridstride::s![..len])?;
            assert_eq!(add(&x, &ones)?.sum(..)?.item::<i64>()?, total + len as i64);
        }
        1 => {
            values.sort_unstable();
            assert!(x.sort(0, SortOrder::Ascending)?.to_vec::<i64>()? == values);
        }
        2 => assert_eq!(x.cumulative_sum(0, false)?.to_vec::<i64>()?[len - 1], total),
        3 => {
            let x = x.astype(DType::F64)?;
            let squares: i64 = values.iter().map(|it| it * it).sum();
            assert_eq!(matmul(&x, &x)?.item::<f64>()?, squares as f64);
        }
        4 => {
            let x = x.astype(DType::F64)?;
            let [slopes] = autograd::grad([&x], |[x]| multiply(x, x)?.sum(..))?;
            assert_eq!(slopes.sum(..)?.item::<f64>()?, 2.0 * total as f64);
        }
        5 => {
            let sum: f32 = nn::softmax(&x.astype(DType::F32)?, 0)?.sum(..)?.item()?;
            assert!((sum - 1.0).abs() < 1e-4, "{sum}");
        }
        6 => {
            let a = models::poisson3d(rng.usize(2..16))?;
            let b = Vec::from_iter((0..a.shape().0).map(|row| a.row(row).map(|it| it.1).sum()));
            let kind = [Preconditioner::Jacobi, Preconditioner::Amg][rng.usize(..2)];
            let (x, _) = cg(stream, &a, &b, kind, &Params::default())?;
            assert!(x.iter().all(|it| (it - 1.0).abs() < 1e-5));
        }
        _ => {
            let refused = Buffer::<u8>::zeros(stream, 1 << 60);
            assert!(matches!(refused, Err(Error::OutOfMemory { .. })));
        }
    }
    Ok(())
}

/// The MiB that this process holds on the host, and on the GPU unless a container hides that.
fn memory(device: &Device) -> [Option<u64>; 2] {
    let number_after = |text: &str, start: &str| -> Option<u64> {
        let rest = text.lines().find_map(|line| line.strip_prefix(start))?;
        rest.split_whitespace().next()?.parse().ok()
    };
    let host = number_after(&fs::read_to_string("/proc/self/status").unwrap(), "VmRSS:").unwrap();
    let on_gpu = || {
        let query = ["--query-compute-apps=pid,used_memory", "--format=csv,noheader"];
        let listed = Command::new("nvidia-smi").args(query).output().ok()?.stdout;
        number_after(str::from_utf8(&listed).ok()?, &format!("{},", process::id()))
    };
    [Some(host >> 10), (device.id() != DeviceId::Cpu).then(on_gpu).flatten()]
}

/// Returns the memory after each fifth of the time.
fn keep_busy(device: &Device, time: Duration) -> gridstride::array::Result<[[Option<u64>; 2]; 5]> {
    let streams = (0..STREAMS).map(|_| device.new_stream()).collect::<Result<Vec<_>, _>>()?;
    let shared = Array::ones(device, &[LONGEST], DType::I64)?;
    Ok(std::array::from_fn(|fifth| {
        let (end, streams, shared) = (Instant::now() + time / 5, &streams, &shared);
        let run = move |mut rng: Rng| {
            while Instant::now() < end {
                work(&streams[rng.usize(..STREAMS)], shared, &mut rng).unwrap();
            }
        };
        let seeds = (0..THREADS).map(|k| Rng::with_seed(fifth as u64 * THREADS + k));
        thread::scope(|scope| seeds.for_each(|rng| _ = scope.spawn(move || run(rng))));
        memory(device)
    }))
}

#[test]
fn mixed_work_from_eight_threads_is_right() -> Outcome {
    for device in [Device::cpu()].into_iter().chain(cuda()) {
        keep_busy(&device, Duration::from_secs(2))?;
    }
    Ok(())
}

#[test]
#[ignore = "takes five minutes"]
fn memory_stays_flat_under_it() -> Outcome {
    alone(|| {
        let sizes = keep_busy(&cuda().unwrap_or_else(Device::cpu), Duration::from_secs(300))?;
        eprintln!("MiB on the host and the GPU after each minute: {sizes:?}");
        // Pools and caches fill at first.
        let ([_, early, .., last], slack) = (sizes, 32);
        assert!((0..2).all(|k| last[k] <= early[k].map(|it| it + it / 10 + slack)), "{sizes:?}");
        Ok(())
    })
}
