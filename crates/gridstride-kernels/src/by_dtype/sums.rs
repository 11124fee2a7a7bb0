//! Running totals, and totals for each bin.

use gridstride_lang::reducer::{Product, Scan, Sum};
use gridstride_lang::view::BufferView;
use gridstride_lang::{Complex, bf16, f16};
use gridstride_runtime::{Result, Stream};

use super::Run;
use crate::scan::scan_axis;
use crate::{DType, histogram as bins, segmented, with_dtype};

/// The dtype in which running sums or products of this one are kept.
pub fn cumulated_dtype(dtype: DType, multiplies: bool) -> DType {
    match dtype {
        _ if !dtype.part().is_float() => DType::I64,
        DType::C64 | DType::C128 => DType::C128,
        _ if multiplies => DType::F64,
        _ => dtype,
    }
}

/// The running sums or products along the middle axis of `shape`.
pub unsafe fn cumulate(
    stream: &Stream,
    x: Run<'_>,
    shape: [usize; 3],
    multiplies: bool,
    out: Run<'_>,
) -> Result<()> {
    let strides = [shape[1] * shape[2], shape[2], 1].map(usize::cast_signed);
    macro_rules! scan {
        ($reducer:expr, $types:tt) => {
            // SAFETY: the caller's promise.
            with_dtype!(x.dtype, T in $types => unsafe {
                let (x, mut out) = (x.read::<T>()?, out.write::<T>()?);
                let x = BufferView::with_strides(&x, 0, shape, strides)?;
                let mut out = BufferView::with_strides_mut(&mut out, 0, shape, strides)?;
                scan_axis::<T, T, 3>(stream, x, 1, Scan::inclusive($reducer), &mut out)
            })
        };
    }
    match multiplies {
        true => scan!(Product, [I64 i64, F64 f64, C128 Complex<f64>]),
        false => scan!(Sum, [I64 i64, F16 f16, BF16 bf16, F32 f32, F64 f64, C128 Complex<f64>]),
    }
}

/// As [`bins::bincount`], in `I64`.
pub unsafe fn bincount(stream: &Stream, indices: Run<'_>, counts: Run<'_>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { bins::bincount::<i64>(stream, &indices.read()?, &mut counts.write()?) }
}

/// Adds each row of `width` weights to the row of totals with its index. They are `F64`, and the
/// indices `I64`.
pub unsafe fn scatter_add(
    stream: &Stream,
    indices: Run<'_>,
    (weights, width): (Run<'_>, usize),
    totals: Run<'_>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        segmented::scatter_add::<f64, i64>(
            stream,
            &weights.read()?,
            &indices.read()?,
            width,
            &mut totals.write()?,
        )
    }
}

/// As [`bins::histogram_with_edges`], for `F32` or `F64`.
pub unsafe fn histogram(
    stream: &Stream,
    x: Run<'_>,
    edges: Run<'_>,
    counts: Run<'_>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    with_dtype!(x.dtype, T in [F32 f32, F64 f64] => unsafe {
        bins::histogram_with_edges::<T>(stream, &x.read()?, &edges.read()?, &mut counts.write()?)
    })
}
