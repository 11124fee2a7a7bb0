//! Steps on vectors whose elements are pairs of a real and an imaginary part.

use gridstride_lang::{Float, Scalar};
use gridstride_macros::{device, kernel};
use gridstride_runtime::{Buffer, Reduced, Result, Stream, Sum};

use crate::Real;

/// `y = a * x + b * y`. Its result is the new `y · y`.
pub fn combine<W: Real>(
    stream: &Stream,
    (a, x): ([f64; 2], &Buffer<W>),
    (b, y): ([f64; 2], &mut Buffer<W>),
) -> Result<Reduced<W>> {
    let [a, b] = [a, b].map(|[re, im]| (re.cast(), im.cast()));
    combine_pairs::reduce::<W>(stream, y.len() / 2, Sum, (a, x, b, y.rows(2)))
}

/// The sum of `conj(x) * y`. It waits.
pub fn dot<W: Real>(stream: &Stream, x: &Buffer<W>, y: &Buffer<W>) -> Result<[f64; 2]> {
    let (re, im) =
        conjugate_product::reduce::<W>(stream, x.len() / 2, (Sum, Sum), (x, y))?.read()?;
    Ok([re.cast(), im.cast()])
}

/// `y = x / (re + i im)`, where a divisor of zero counts as 1.
pub fn divide(
    stream: &Stream,
    x: &Buffer<f64>,
    [re, im]: &[Buffer<f64>; 2],
    y: &mut Buffer<f64>,
) -> Result<()> {
    divide_pair::launch(stream, re.len(), (x, re, im, y.rows(2)))
}

#[device]
fn times<W: Float>(a: (W, W), b: (W, W)) -> (W, W) {
    (a.0 * b.0 - a.1 * b.1, a.0 * b.1 + a.1 * b.0)
}

#[kernel]
fn combine_pairs<W: Float>(i: usize, a: (W, W), x: &[W], b: (W, W), y: &mut [W]) -> W {
    let (first, second) = (times(a, (x[2 * i], x[2 * i + 1])), times(b, (y[0], y[1])));
    y[0] = first.0 + second.0;
    y[1] = first.1 + second.1;
    y[0] * y[0] + y[1] * y[1]
}

#[kernel]
fn conjugate_product<W: Float>(i: usize, x: &[W], y: &[W]) -> (W, W) {
    times((x[2 * i], -x[2 * i + 1]), (y[2 * i], y[2 * i + 1]))
}

#[kernel]
fn divide_pair(i: usize, x: &[f64], re: &[f64], im: &[f64], y: &mut [f64]) {
    let scale = re[i].hypot(im[i]).recip();
    let inverse = if scale.is_finite() {
        (re[i] * scale * scale, -im[i] * scale * scale)
    } else {
        (1.0, 0.0)
    };
    let quotient = times(inverse, (x[2 * i], x[2 * i + 1]));
    y[0] = quotient.0;
    y[1] = quotient.1;
}
