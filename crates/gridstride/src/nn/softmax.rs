//! The softmax and its logarithm.

use gridstride_kernels::elementwise::Reduce;
use gridstride_kernels::nn as kernels;

use super::real;
use super::rows::Rows;
use crate::array::trace::fused;
use crate::array::{Array, Axes, Result};
use crate::autograd::{Step, records};

/// `exp(x)`, divided by its sum along `axis`.
pub fn softmax(x: &Array, axis: isize) -> Result<Array> {
    along("softmax", x, axis, false)
}

/// The logarithm of [`softmax`], which stays finite where that vanishes.
pub fn log_softmax(x: &Array, axis: isize) -> Result<Array> {
    along("log_softmax", x, axis, true)
}

fn along(name: &'static str, x: &Array, axis: isize, is_log: bool) -> Result<Array> {
    x.storage(name)?;
    let (x, is_last) = (real(name, x)?, x.axis(name, axis)? + 1 == x.ndim());
    let lines = if is_last { x.clone() } else { x.moveaxis(&[axis], &[-1])? };
    let rows = Rows::of(&lines, 1);
    if !(rows.fit(1) && (is_last || lines.is_contiguous())) {
        return in_passes(name, &x, axis, is_log);
    }
    let step = Step::new(name, &[&lines]);
    // SAFETY: the rows are aligned, and the kernel writes them all.
    let [y] = unsafe {
        Rows::launch(name, [&rows.aligned(&lines)?], [(&lines.shape, x.dtype)], |[run], [y]| {
            kernels::softmax(x.stream(), rows.shape, is_log, [run, y])
        })?
    };
    let y = step.end(&y, [&y], move |g, [y], _| gradient(name, g, y, is_log));
    if is_last { Ok(y) } else { y.moveaxis(&[-1], &[axis]) }
}

/// For lines that are very long, or whose elements are not neighbours.
fn in_passes(name: &'static str, x: &Array, axis: isize, is_log: bool) -> Result<Array> {
    let (axes, wide) = (Axes::kept(axis), x.dtype.wide());
    let peak = fused(name, [&x.detach()], |[x]| x.reduced(name, Reduce::Max, &axes, wide))?;
    let total = fused(name, [x], |[x]| {
        let total = (x - &peak)?.exp()?.sum(axes)?;
        if is_log { total.log() } else { Ok(total) }
    })?;
    fused(name, [x], |[x]| {
        if is_log { x - &peak - total } else { (x - &peak)?.exp() / total }?.astype(x.dtype)
    })
}

fn gradient(name: &'static str, g: &Array, y: &Array, is_log: bool) -> Result<Array> {
    let rows = Rows::of(y, 1);
    if rows.fit(2) && !records([g, y]) {
        // SAFETY: the rows are aligned, and the kernel writes them all.
        let [out] = unsafe {
            Rows::launch(name, [y, &rows.aligned(g)?], [(&y.shape, y.dtype)], |[run, g], [out]| {
                kernels::softmax_gradient(y.stream(), rows.shape, is_log, [run, g, out])
            })?
        };
        return Ok(out);
    }
    let total = fused(name, [g, y], |[g, y]| {
        if is_log { g.clone() } else { (g * y)? }.sum_as(Axes::kept(-1), y.dtype.wide())
    })?;
    fused(name, [g, y], |[g, y]| {
        if is_log { g - y.exp() * total } else { y * (g - total) }?.astype(y.dtype)
    })
}
