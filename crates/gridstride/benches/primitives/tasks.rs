//! The tasks. Each writes into an output that exists, and allocates its own scratch memory.

use gridstride::primitives::{self as p, Ascending, Descending, Predicate};
use gridstride::{Buffer, Device, Num, Reduced, Reducer, Scalar, Scan, Sum, device, f16};

use super::inputs::{ALL_BITS, check, segments, uniform};
use super::{Result, time};

/// The time and the check.
type Outcome = Result<(f64, f64)>;

#[device]
#[derive(Clone, Copy)]
struct IsOdd;

#[device]
impl Predicate<u32> for IsOdd {
    fn holds(self, item: u32) -> bool {
        item & 1 == 1
    }
}

/// Times `work`, which writes `len` elements.
fn writing<T: Scalar>(
    device: &Device,
    len: usize,
    mut work: impl FnMut(&mut Buffer<T>) -> gridstride::Result<()>,
) -> Outcome {
    let mut out = Buffer::zeros(device, len)?;
    Ok((time(device, || work(&mut out))?, check(device, &out, len)?))
}

/// Times `work`, which writes up to `len` elements and counts them.
fn counting<T: Scalar>(
    device: &Device,
    len: usize,
    mut work: impl FnMut(&mut Buffer<T>) -> gridstride::Result<Reduced<usize>>,
) -> Outcome {
    let mut out = Buffer::zeros(device, len)?;
    let count = work(&mut out)?.read()?;
    Ok((time(device, || work(&mut out).map(drop))?, check(device, &out, count)?))
}

/// Items whose sum fits their type.
fn summands<T: Num>(device: &Device, len: usize, line: usize) -> gridstride::Result<Buffer<T>> {
    let limit = if T::TYPE.is_int() { ALL_BITS } else { (32768.0 / line as f64).min(1.0) };
    uniform(device, 0, len, limit)
}

fn sums<T: Num>(device: &Device, task: &str, sizes: &[usize]) -> Outcome
where
    Sum: Reducer<T::Compute>,
{
    match (task, sizes) {
        ("sum", &[len]) => {
            let x = summands::<T>(device, len, len)?;
            let total = check(device, &p::reduce(device, &x, Sum)?, 1)?;
            Ok((time(device, || p::reduce(device, &x, Sum).map(drop))?, total))
        }
        ("scan" | "cumsum", &[len]) => {
            let x = summands::<T>(device, len, len)?;
            writing::<T>(device, len, |out| p::scan(device, &x, Scan::inclusive(Sum), out))
        }
        ("cumsum_fresh", &[len]) => {
            let x = summands::<T>(device, len, len)?;
            let fresh = || {
                let mut out = Buffer::<T>::zeros(device, len)?;
                p::scan(device, &x, Scan::inclusive(Sum), &mut out).map(|()| out)
            };
            Ok((time(device, || fresh().map(drop))?, check(device, &fresh()?, len)?))
        }
        ("sum", &[rows, columns, axis]) => {
            let x = summands::<T>(device, rows * columns, [rows, columns][axis])?;
            let x = x.view([rows, columns])?;
            writing::<T>(device, [columns, rows][axis], |out| {
                p::reduce_axis(device, x, axis, Sum, out)
            })
        }
        ("cumsum", &[rows, columns, axis]) => {
            let x = summands::<T>(device, rows * columns, [rows, columns][axis])?;
            let (x, scan) = (x.view([rows, columns])?, Scan::inclusive(Sum));
            writing::<T>(device, rows * columns, |out| p::scan_axis(device, x, axis, scan, out))
        }
        _ => Err(format!("there is no task {task} with {} sizes", sizes.len()).into()),
    }
}

fn sorted(device: &Device, first: usize, len: usize, limit: f64) -> Result<Buffer<u32>> {
    let mut out = Buffer::zeros(device, len)?;
    p::sort(device, &uniform::<u32>(device, first, len, limit)?, Ascending, &mut out)?;
    Ok(out)
}

fn sort<K: Scalar>(device: &Device, shape: [usize; 2], limit: f64) -> Outcome {
    let keys = uniform::<K>(device, 0, shape[0] * shape[1], limit)?;
    writing(device, keys.len(), |out| p::sort_rows(device, &keys, shape, Ascending, out))
}

pub fn run(device: &Device, task: &str, sizes: &[usize]) -> Outcome {
    let words = |first, len| uniform::<u32>(device, first, len, ALL_BITS);
    let floats = |len| uniform::<f32>(device, 0, len, 1.0);
    match (task, sizes) {
        ("select", &[len]) => {
            let x = words(0, len)?;
            counting(device, len, |out| p::select(device, &x, IsOdd, out))
        }
        ("unique", &[len]) => {
            let x = uniform::<u32>(device, 0, len, 2.0)?;
            counting(device, len, |out| p::unique(device, &x, out))
        }
        ("reduce_by_key", &[len, mean]) => {
            let (keys, x) = (sorted(device, 0, len, (len / mean) as f64)?, floats(len)?);
            let mut heads = Buffer::zeros(device, len)?;
            counting::<f32>(device, len, |out| {
                p::reduce_by_key(device, (&keys, &x), Sum, (&mut heads, out))
            })
        }
        ("histogram", &[len, bins]) => {
            let x = floats(len)?;
            writing(device, bins, |out| p::histogram(device, &x, 0.0..=1.0, out))
        }
        ("merge", &[len]) => {
            let (a, b) =
                (sorted(device, 0, len / 2, ALL_BITS)?, sorted(device, len, len / 2, ALL_BITS)?);
            writing(device, len, |out| p::merge(device, &a, &b, Ascending, out))
        }
        ("segmented_sum", &[len, mean]) => {
            let (x, offsets) = (floats(len)?, segments(device, len, mean)?);
            writing::<f32>(device, offsets.segments(), |out| {
                p::segmented_reduce(device, &x, &offsets, Sum, out)
            })
        }
        ("segmented_sort", &[len, mean]) => {
            let (x, offsets) = (words(0, len)?, segments(device, len, mean)?);
            writing(device, len, |out| p::segmented_sort(device, &x, &offsets, Ascending, out))
        }
        ("sort_u32", &[len]) => sort::<u32>(device, [1, len], ALL_BITS),
        ("sort_u64", &[len]) => sort::<u64>(device, [1, len], ALL_BITS * (ALL_BITS - 1.0)),
        ("sort_f32", &[len]) => sort::<f32>(device, [1, len], 1.0),
        ("sort_rows", &[rows, len]) => sort::<f32>(device, [rows, len], 1.0),
        ("sort_pairs", &[len]) => {
            let (keys, values, mut sorted) =
                (words(0, len)?, words(len, len)?, Buffer::zeros(device, len)?);
            writing(device, len, |out| {
                p::sort_pairs(device, (&keys, &values), Ascending, (&mut sorted, out))
            })
        }
        ("argsort", &[len]) => {
            let keys = floats(len)?;
            writing::<i64>(device, len, |out| p::argsort(device, &keys, Ascending, out))
        }
        ("merge_sort", &[len]) => {
            let keys = words(0, len)?;
            writing(device, len, |out| p::merge_sort(device, &keys, Ascending, out))
        }
        ("top_k", &[rows, len, k]) => {
            let (keys, mut indices) =
                (floats(rows * len)?, Buffer::<i64>::zeros(device, rows * k)?);
            writing(device, rows * k, |out| {
                p::top_k(device, &keys, [rows, len], k, Descending, (out, &mut indices))
            })
        }
        ("scatter_add", &[len, width, rows]) => {
            let (indices, x) =
                (uniform::<i64>(device, len * width, len, rows as f64)?, floats(len * width)?);
            let mut out = Buffer::zeros(device, rows * width)?;
            p::scatter_add(device, &x, &indices, width, &mut out)?;
            let once = check(device, &out, out.len())?;
            Ok((time(device, || p::scatter_add(device, &x, &indices, width, &mut out))?, once))
        }
        _ => match task.rsplit_once('_') {
            Some((task, "u32")) => sums::<u32>(device, task, sizes),
            Some((task, "f32")) => sums::<f32>(device, task, sizes),
            Some((task, "f16")) => sums::<f16>(device, task, sizes),
            _ => Err(format!("there is no task {task} with {} sizes", sizes.len()).into()),
        },
    }
}
