//! How large a matrix's eigenvalues can be.

use gridstride_lang::Float;
use gridstride_macros::kernel;
use gridstride_runtime::{Buffer, Max, Result, Stream};

use super::priority;
use crate::csr::{Csr, Entries};
use crate::vectors;

/// The most steps that improve the bound, and the gain that is worth another.
const STEPS: usize = 6;
const LEAST_GAIN: f64 = 0.98;

/// A number that no eigenvalue exceeds in magnitude. It waits.
///
/// For any positive `v`, the largest `(|a| v)[i] / v[i]` is one (Collatz and Wielandt). A constant
/// gives Gershgorin's, and each step of a power iteration on `|a|` a better one. An iteration on
/// `a` itself comes from below, and can miss an eigenvalue by any factor.
pub fn spectral_bound(a: &Csr) -> Result<f64> {
    bound_by_steps(power_vectors(a)?, |v, next| power_step(a, v, next))
}

/// One step of that: sets `next` to `|a| v`, and returns the largest ratio. It waits.
pub fn power_step(a: &Csr, v: &Buffer<f64>, next: &mut Buffer<f64>) -> Result<f64> {
    absolute_product::reduce(a.stream(), a.rows(), Max, (a.entries(), v, next))?.read()
}

/// The two vectors that the first such step takes.
pub fn power_vectors(a: &Csr) -> Result<[Buffer<f64>; 2]> {
    Ok([vectors::filled(a.stream(), a.rows(), 1.0)?, Buffer::zeros(a.stream(), a.rows())?])
}

/// The bound for a matrix whose [`power_step`] is `step`.
pub fn bound_by_steps(
    [mut v, mut next]: [Buffer<f64>; 2],
    step: impl Fn(&Buffer<f64>, &mut Buffer<f64>) -> Result<f64>,
) -> Result<f64> {
    let mut bound = f64::INFINITY;
    for _ in 0..STEPS {
        let before = bound;
        bound = bound.min(step(&v, &mut next)?);
        if bound >= LEAST_GAIN * before {
            break;
        }
        std::mem::swap(&mut v, &mut next);
    }
    Ok(bound.max(1.0))
}

/// Returns how much this element grew.
#[kernel]
fn absolute_product(row: usize, a: Entries, v: &[f64], next: &mut f64) -> f64 {
    let mut sum = 0.0;
    a.for_each(row, |column, value| sum = value.abs().mul_add(v[column], sum));
    // An empty row must not make the vector zero.
    *next = sum.max(v[row]);
    sum / v[row]
}

/// Numbers from −1 to 1 that look random, and are the same on every device.
pub fn noise<W: Float>(stream: &Stream, len: usize) -> Result<Buffer<W>> {
    let mut noise = Buffer::zeros(stream, len)?;
    hash_element::launch::<W>(stream, len, (&mut noise,)).map(|()| noise)
}

#[kernel]
fn hash_element<W: Float>(i: usize, out: &mut W) {
    *out = (priority(i) as i32 as f64 / 2_147_483_648.0) as W;
}
