//! The steps that solvers take on whole vectors. Sums have the same bits in every run.

use gridstride_lang::param::{Output, Storage};
use gridstride_lang::{Float, Scalar};
use gridstride_macros::kernel;
use gridstride_runtime::{Buffer, Offsets, Reduced, Result, Stream, Sum};

use crate::{Csr, Real};

/// `len` copies of `value`.
pub fn filled(stream: &Stream, len: usize, value: f64) -> Result<Buffer<f64>> {
    let mut y = Buffer::zeros(stream, len)?;
    fill(stream, value, &mut y).map(|()| y)
}

/// `y = value`, everywhere.
pub fn fill<W: Real>(stream: &Stream, value: f64, y: &mut Buffer<W>) -> Result<()> {
    set_element::launch::<W>(stream, y.len(), (value.cast(), y))
}

/// A copy of `x`, cast to another type.
pub fn converted<X: Scalar, Y: Scalar>(stream: &Stream, x: &dyn Storage<X>) -> Result<Buffer<Y>> {
    let mut y = Buffer::zeros(stream, x.region().len)?;
    copy(stream, x, &mut y).map(|()| y)
}

/// `y = x`, cast.
pub fn copy<X: Scalar, Y: Scalar>(
    stream: &Stream,
    x: &dyn Storage<X>,
    y: &mut Buffer<Y>,
) -> Result<()> {
    cast_element::launch::<X, Y>(stream, y.len(), (x, y))
}

/// Fills `out` with the elements of `x` at `places`, cast, and if it is longer, then with the `rest`.
pub fn gather<X: Scalar, Y: Scalar>(
    stream: &Stream,
    (x, places): (&dyn Storage<X>, &Buffer<u32>),
    rest: &dyn Storage<Y>,
    out: &mut dyn Output<Y>,
) -> Result<()> {
    let len = out.geometry().0.len;
    gather_element::launch::<X, Y>(stream, len, (x, places, rest, out))
}

/// Sets the first element of each segment of `y` to `factor` times a value, or with `adds`, adds that.
pub fn scatter<W: Real>(
    stream: &Stream,
    (factor, values): (f64, &Buffer<W>),
    segments: &Offsets,
    (adds, y): (bool, &mut Buffer<W>),
) -> Result<()> {
    scatter_element::launch::<W>(
        stream,
        values.len(),
        (factor.cast(), values, adds, y.segments(segments)),
    )
}

/// `y *= factor`.
pub fn scale<W: Real>(stream: &Stream, factor: f64, y: &mut Buffer<W>) -> Result<()> {
    scale_element::launch::<W>(stream, y.len(), (factor.cast(), y))
}

/// `y = a * x + b * y`, where a `b` of zero ignores even a NaN. Its result is the new `y · y`.
pub fn combine<W: Real>(
    stream: &Stream,
    (a, x): (f64, &Buffer<W>),
    (b, y): (f64, &mut Buffer<W>),
) -> Result<Reduced<W>> {
    combine_elements::reduce::<W>(stream, y.len(), Sum, (a.cast(), x, b.cast(), y))
}

/// `y = weights * x`, element by element.
pub fn weigh(
    stream: &Stream,
    weights: &Buffer<f64>,
    x: &Buffer<f64>,
    y: &mut Buffer<f64>,
) -> Result<()> {
    weigh_element::launch(stream, y.len(), (weights, x, y))
}

/// `x · u` and `x · v`. It waits.
pub fn dots<W: Real>(stream: &Stream, x: &Buffer<W>, [u, v]: [&Buffer<W>; 2]) -> Result<[f64; 2]> {
    let (xu, xv) = two_products::reduce::<W>(stream, x.len(), (Sum, Sum), (x, u, v))?.read()?;
    Ok([xu.cast(), xv.cast()])
}

/// Takes from `w` its part along each of the orthonormal `basis` vectors in turn, and returns the
/// sizes of those parts, and last that of the rest. It waits, but only at its end.
pub fn orthogonalise<W: Real>(
    stream: &Stream,
    basis: &[Buffer<W>],
    w: &mut Buffer<W>,
) -> Result<Vec<f64>> {
    let (nothing, mut parts) = (Buffer::zeros(stream, 0)?, Vec::<Reduced<W>>::new());
    for k in 0..=basis.len() {
        let (part, along): (&dyn Storage<W>, _) = match parts.last() {
            Some(part) => (part, &basis[k - 1]),
            None => (&nothing, &nothing),
        };
        let next = basis.get(k).unwrap_or(&nothing);
        parts.push(remove_part::reduce::<W>(stream, w.len(), Sum, (part, along, next, w))?);
    }
    let mut sizes =
        parts.iter().map(|part| Ok(part.read()?.cast())).collect::<Result<Vec<f64>>>()?;
    sizes[basis.len()] = sizes[basis.len()].sqrt();
    Ok(sizes)
}

/// One over each entry of the diagonal, or 1 where that is not finite. Its sign stays if
/// `is_signed`.
pub fn inverse_diagonal(a: &Csr, is_signed: bool) -> Result<Buffer<f64>> {
    let mut diagonal = a.diagonal((0, 0), 1, a.rows())?;
    invert_element::launch(a.stream(), a.rows(), (is_signed, &mut diagonal))?;
    Ok(diagonal)
}

#[kernel]
fn set_element<W: Float>(_: usize, value: W, y: &mut W) {
    *y = value;
}

#[kernel]
fn cast_element<X: Scalar, Y: Scalar>(i: usize, x: &[X], y: &mut Y) {
    *y = x[i] as Y;
}

#[kernel]
fn gather_element<X: Scalar, Y: Scalar>(i: usize, x: &[X], places: &[u32], rest: &[Y], y: &mut Y) {
    *y = if i < places.len() { x[places[i] as usize] as Y } else { rest[i - places.len()] };
}

#[kernel]
fn scatter_element<W: Float>(k: usize, factor: W, values: &[W], adds: bool, y: &mut [W]) {
    y[0] = factor.mul_add(values[k], if adds { y[0] } else { W::ZERO });
}

#[kernel]
fn scale_element<W: Float>(_: usize, factor: W, y: &mut W) {
    *y *= factor;
}

#[kernel]
fn combine_elements<W: Float>(i: usize, a: W, x: &[W], b: W, y: &mut W) -> W {
    *y = a.mul_add(x[i], if b == W::ZERO { W::ZERO } else { b * *y });
    *y * *y
}

#[kernel]
fn weigh_element(i: usize, weights: &[f64], x: &[f64], y: &mut f64) {
    *y = weights[i] * x[i];
}

#[kernel]
fn two_products<W: Float>(i: usize, x: &[W], u: &[W], v: &[W]) -> (W, W) {
    (x[i] * u[i], x[i] * v[i])
}

/// Returns the term of the product with `next`, or if that is empty, with `w` itself.
#[kernel]
fn remove_part<W: Float>(i: usize, part: &[W], along: &[W], next: &[W], w: &mut W) -> W {
    if !part.is_empty() {
        *w = along[i].mul_add(-part[0], *w);
    }
    *w * if next.is_empty() { *w } else { next[i] }
}

#[kernel]
fn invert_element(_: usize, is_signed: bool, value: &mut f64) {
    let inverse = (if is_signed { *value } else { value.abs() }).recip();
    *value = if inverse.is_finite() { inverse } else { 1.0 };
}
