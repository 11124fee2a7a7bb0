//! Discrete Fourier transforms, by cuFFT on a GPU and by `rustfft` on the host.
//!
//! Each takes a list of [`Along`]: the axes, with the length that the signal is cut or padded to along
//! each. Half types give `C64` or `F32`, and integers `C128` or `F64`.
//!
//! ```
//! use gridstride::fft::{Along, Norm, irfft, rfft};
//! use gridstride::{Array, Device};
//!
//! let device = Device::from_env()?;
//! let signal = Array::from_slice(&device, &[4], &[1.0, 2.0, 3.0, 4.0])?;
//! let spectrum = rfft(&signal, &[Along::LAST], Norm::Backward)?;
//! assert_eq!(spectrum.to_string(), "[10.+0.j -2.+2.j -2.+0.j]");
//! assert_eq!(irfft(&spectrum, &[Along::LAST], Norm::Backward)?.to_string(), "[1. 2. 3. 4.]");
//! # Ok::<(), gridstride::array::Error>(())
//! ```

use gridstride_dense::{self as dense, Transform};

use crate::array::axes::{has, resolve_all};
use crate::array::promotion::inexact;
use crate::array::storage::reading;
use crate::array::trace::fused;
use crate::array::{self, Array, Axes, Index, Result, ensure, fail, promote_types, where_};
use crate::autograd::Step;
use crate::{DType, DeviceId, Stream, s};

/// One axis of a transform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Along {
    /// The axis.
    pub axis: isize,
    /// The length of the signal. By default it is the axis's, or for a half spectrum of `m` elements,
    /// `2 (m - 1)`.
    pub len: Option<usize>,
}

impl Along {
    /// The last axis, as it is.
    pub const LAST: Self = Self { axis: -1, len: None };
}

impl From<isize> for Along {
    fn from(axis: isize) -> Self {
        Self { axis, len: None }
    }
}

/// Which transform is divided by the signal's number of elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Norm {
    /// The inverse one.
    Backward,
    /// Both, by its square root.
    Ortho,
    /// The forward one.
    Forward,
}

impl Norm {
    fn swapped(self) -> Self {
        match self {
            Self::Backward => Self::Forward,
            Self::Ortho => self,
            Self::Forward => Self::Backward,
        }
    }
}

/// The spectrum.
pub fn fft(x: &Array, axes: &[Along], norm: Norm) -> Result<Array> {
    transform("fft", x, Transform::Forward, axes, norm)
}

/// The inverse of [`fft`].
pub fn ifft(x: &Array, axes: &[Along], norm: Norm) -> Result<Array> {
    transform("ifft", x, Transform::Inverse, axes, norm)
}

/// The spectrum of a real signal, without the negative frequencies of the last of the `axes`.
pub fn rfft(x: &Array, axes: &[Along], norm: Norm) -> Result<Array> {
    transform("rfft", x, Transform::FromReal, axes, norm)
}

/// The inverse of [`rfft`].
pub fn irfft(x: &Array, axes: &[Along], norm: Norm) -> Result<Array> {
    transform("irfft", x, Transform::ToReal, axes, norm)
}

/// The real spectrum of a signal with Hermitian symmetry, of which `x` is the first half.
pub fn hfft(x: &Array, axes: &[Along], norm: Norm) -> Result<Array> {
    transform("hfft", &x.conj()?, Transform::ToReal, axes, norm.swapped())
}

/// The inverse of [`hfft`].
pub fn ihfft(x: &Array, axes: &[Along], norm: Norm) -> Result<Array> {
    transform("ihfft", x, Transform::FromReal, axes, norm.swapped())?.conj()
}

fn transform(name: &str, x: &Array, kind: Transform, along: &[Along], norm: Norm) -> Result<Array> {
    x.storage(name)?;
    let axes = resolve_all(name, &Vec::from_iter(along.iter().map(|it| it.axis)), x.ndim())?;
    let mut steps = Vec::new();
    for (position, (&axis, along)) in axes.iter().zip(along).enumerate() {
        let is_half = kind == Transform::ToReal && position + 1 == axes.len();
        let len = along.len.unwrap_or(if is_half {
            2 * x.shape[axis].saturating_sub(1)
        } else {
            x.shape[axis]
        });
        ensure!(len > 0, Shape, "{name}: the signal has no elements along axis {axis}");
        steps.push((axis, len));
    }
    let (real, complex) = (inexact(x.dtype).wide(), promote_types(inexact(x.dtype), DType::C64));
    let is_forward = matches!(kind, Transform::Forward | Transform::FromReal);
    let complex_steps = |x: Array, steps: &[(usize, usize)]| {
        let (kind, rank) = (
            if is_forward { Transform::Forward } else { Transform::Inverse },
            dense::transform_rank(x.stream()),
        );
        steps.rchunks(rank).try_fold(x, |x, group| pass(name, &x, kind, group, complex))
    };
    let result = match (kind, steps.split_last()) {
        (Transform::FromReal, _) if x.dtype.is_complex() => {
            fail!(DType, "{name}: takes a real signal, not {}", x.dtype)
        }
        (Transform::FromReal, Some((last, rest))) => {
            complex_steps(pass(name, x, kind, &[*last], real)?, rest)?
        }
        (Transform::ToReal, Some((last, rest))) => {
            pass(name, &complex_steps(x.clone(), rest)?, kind, &[*last], complex)?
        }
        (Transform::Forward | Transform::Inverse, None) => x.copy_as(complex)?,
        (_, None) => fail!(Value, "{name}: there must be at least one axis"),
        _ => complex_steps(x.clone(), &steps)?,
    };
    let count = steps.iter().map(|(_, len)| *len as f64).product::<f64>();
    match if is_forward { norm } else { norm.swapped() } {
        Norm::Backward => {}
        Norm::Ortho => result.divide_in_place(count.sqrt())?,
        Norm::Forward => result.divide_in_place(count)?,
    }
    Ok(result)
}

/// One call of a library, for these axes with their signals' lengths. It takes `x` in this dtype.
fn pass(
    name: &str,
    x: &Array,
    kind: Transform,
    steps: &[(usize, usize)],
    dtype: DType,
) -> Result<Array> {
    let (axes, sizes): (Vec<_>, Vec<_>) =
        steps.iter().map(|&(axis, len)| (axis as isize, len)).unzip();
    let (last, len) = (Vec::from_iter(-(axes.len() as isize)..0), sizes[sizes.len() - 1]);
    let x = x.moveaxis(&axes, &last)?;
    let whole = [&x.shape[..x.ndim() - sizes.len()], &sizes].concat();
    let half = [&whole[..whole.len() - 1], &[len / 2 + 1]].concat();
    let (from, to, result) = match kind {
        Transform::FromReal => (whole, half, promote_types(dtype, DType::C64)),
        Transform::ToReal => (half, whole, dtype.real()),
        _ => (whole.clone(), whole, dtype),
    };
    let input = fitted(&x, &from, dtype, kind == Transform::ToReal)?;
    if kind == Transform::ToReal {
        // These frequencies of a real signal are real.
        for frequency in [Some(0), len.is_multiple_of(2).then_some(len / 2)].into_iter().flatten() {
            input.set(s![..., frequency], input.index(s![..., frequency])?.real()?)?;
        }
    }
    let step = Step::new("fft", &[&input]);
    let out = transformed(name, &input, kind, &sizes, (&to, result))?;
    let out = step.end(&out, [], move |gradient, [], _| adjoint(gradient, kind, &sizes));
    out.moveaxis(&last, &axes)
}

/// Applies the conjugate transpose of a transform of the last axes, whose signal has these `sizes`.
fn adjoint(x: &Array, kind: Transform, sizes: &[usize]) -> Result<Array> {
    let steps = Vec::from_iter((x.ndim() - sizes.len()..).zip(sizes.iter().copied()));
    let apply = |kind| pass("fft", x, kind, &steps, x.dtype);
    match kind {
        Transform::Forward | Transform::FromReal => apply(Transform::Inverse),
        Transform::Inverse => apply(Transform::Forward),
        // Each frequency stands also for its negative, unless it is that itself.
        Transform::ToReal => {
            let twice = (Array::places(x.stream(), &[sizes[0] / 2 + 1])? * 2)?;
            let is_paired = array::not_equal((twice % sizes[0] as i64)?, 0)?;
            fused("fft", [&apply(Transform::FromReal)?], |[it]| where_(&is_paired, (it * 2)?, it))
        }
    }
}

/// The transform of the last axes of a [`fitted`] input, with this shape and dtype.
fn transformed(
    name: &str,
    input: &Array,
    kind: Transform,
    sizes: &[usize],
    (to, result): (&[usize], DType),
) -> Result<Array> {
    if input.size() == 0 || sizes.iter().all(|len| *len == 1) {
        let same = if kind == Transform::ToReal { input.real()? } else { input.clone() };
        return match same.size() {
            0 => Array::zeros(input.stream(), to, result),
            _ => same.copy_as(result),
        };
    }
    // SAFETY: the library writes each element, which `sim` does not see. Nothing else has them, nor an
    // input that is overwritten.
    unsafe {
        let out = if input.device() == DeviceId::Sim {
            Array::zeros(input.stream(), to, result)?
        } else {
            Array::uninit(input.stream(), to, result)?
        };
        reading(name, [input], |[run]| {
            dense::transform(input.stream(), kind, sizes, run, out.run())
        })?;
        Ok(out)
    }
}

/// `x`, cut or padded with zeros to this shape, contiguous and aligned.
fn fitted(x: &Array, shape: &[usize], dtype: DType, is_copy: bool) -> Result<Array> {
    let common = Vec::from_iter(
        x.shape.iter().zip(shape).map(|(own, other)| Index::from(..*own.min(other))),
    );
    let kept = x.index(&common)?;
    if kept.shape() != shape {
        let padded = Array::zeros(x.stream(), shape, dtype)?;
        return padded.set(&common, kept).map(|()| padded);
    }
    let is_aligned = kept.address(kept.origin).is_some_and(|it| it.is_multiple_of(16));
    if is_copy || !is_aligned { kept.copy_as(dtype) } else { kept.contiguous_as(dtype) }
}

/// The frequency of each element of the spectrum of `len` samples that are `spacing` apart.
pub fn fftfreq(stream: &Stream, len: usize, spacing: f64, dtype: DType) -> Result<Array> {
    let places = Array::places(stream, &[len])?;
    let signed = where_(&array::less(&places, len.div_ceil(2))?, &places, (&places - len as i64)?)?;
    frequencies("fftfreq", signed, len, spacing, dtype)
}

/// As [`fftfreq`], for the spectrum that [`rfft`] gives.
pub fn rfftfreq(stream: &Stream, len: usize, spacing: f64, dtype: DType) -> Result<Array> {
    frequencies("rfftfreq", Array::places(stream, &[len / 2 + 1])?, len, spacing, dtype)
}

fn frequencies(
    name: &'static str,
    cycles: Array,
    len: usize,
    spacing: f64,
    dtype: DType,
) -> Result<Array> {
    ensure!(dtype.is_float(), DType, "{name}: {dtype} is not a real floating-point type");
    ensure!(len > 0, Value, "{name}: there are no samples");
    (cycles * (len as f64 * spacing).recip())?.astype(dtype)?.evaluated(name)
}

/// Moves the frequency zero to the middle of each of the axes.
pub fn fftshift(x: &Array, axes: impl Into<Axes>) -> Result<Array> {
    shifted("fftshift", x, &axes.into(), 1)
}

/// The inverse of [`fftshift`].
pub fn ifftshift(x: &Array, axes: impl Into<Axes>) -> Result<Array> {
    shifted("ifftshift", x, &axes.into(), -1)
}

fn shifted(name: &str, x: &Array, axes: &Axes, sign: isize) -> Result<Array> {
    let mask = axes.mask(name, x.ndim())?;
    let start = if mask == 0 { x.copy()? } else { x.clone() };
    let mut axes = (0..x.ndim()).filter(|axis| has(mask, *axis));
    axes.try_fold(start, |x, axis| x.roll(sign * (x.shape[axis] / 2) as isize, axis as isize))
}
