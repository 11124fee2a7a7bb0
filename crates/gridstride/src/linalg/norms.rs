//! Norms, in which nothing overflows or vanishes where the result fits.

use gridstride_kernels::elementwise::Reduce;

use super::svdvals;
use crate::DType;
use crate::array::promotion::inexact;
use crate::array::trace::fused;
use crate::array::{self, Array, ArrayLike, Axes, Result, fail, where_};
use crate::routines::ops;
use crate::routines::statistics::roomy;

/// A norm of matrices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MatrixNorm {
    /// The square root of the sum of the squares.
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
    /// The greatest sum of a column for 1, singular value for 2, and sum of a row for infinity. A
    /// negative order takes the least.
    Order(f64),
}

/// `sum(abs(x) ** order) ** (1 / order)` over the axes, with its limits at the infinities. Order 0
/// counts the elements that are not zero. The orders 0, 1, 2 and ±∞ can close a fused function.
pub fn vector_norm(x: &Array, axes: impl Into<Axes>, order: f64) -> Result<Array> {
    const NAME: &str = "vector_norm";
    let (axes, dtype) = (axes.into(), inexact(x.dtype()).real());
    let magnitudes = |x: &Array| x.astype(roomy(x.dtype()))?.abs();
    if [0.0, 1.0, 2.0].contains(&order) || order.is_infinite() {
        return fused(NAME, [x], |[x]| {
            let extreme = |reduce| magnitudes(x)?.reduced(NAME, reduce, &axes, roomy(dtype));
            match order {
                0.0 => x.count_nonzero(axes),
                1.0 => magnitudes(x)?.sum(axes),
                2.0 if dtype == DType::F64 => euclidean(&x.astype(roomy(x.dtype()))?, &axes),
                2.0 => {
                    x.astype(roomy(x.dtype()))?.squares(|it| Ok(it.clone()))?.sum(axes)?.norm_root()
                }
                f64::INFINITY => array::maximum(extreme(Reduce::Max)?, 0),
                _ => extreme(Reduce::Min),
            }?
            .astype(dtype)
        });
    }
    x.storage(NAME)?;
    // The term that counts most becomes 1.
    let extreme =
        vector_norm(&x.detach(), Axes::kept(axes.clone()), f64::INFINITY.copysign(order))?;
    let scales = where_(&(extreme.isfinite()? & array::greater(&extreme, 0))?, &extreme, 1)?;
    fused(NAME, [x], |[x]| {
        let total = power(&(magnitudes(x)? / &scales)?, order)?.sum(axes)?;
        (power(&total, order.recip())? * scales.reshaped(total.shape()))?.astype(dtype)
    })
}

fn power(base: &Array, exponent: f64) -> Result<Array> {
    array::eager::apply(&ops::norm_power, &[base.operand(), exponent.operand()])
}

/// No wider type holds the squares of doubles, so one pass adds them up at three scales (Blue, 1978).
fn euclidean(x: &Array, axes: &Axes) -> Result<Array> {
    const SCALE: f64 = f64::from_bits((1023 + 600) << 52);
    /// Below this, squares that vanished may have mattered.
    const LEAST: f64 = 1e-140;
    let at = |scale: f64, is_small: bool| {
        // Where the small scale is not chosen, an infinity in it would still spoil the gradient.
        let squares = x.squares(|part| match is_small {
            true => where_(&array::less(part.abs()?, LEAST)?, part, 0)? * scale,
            false => part * scale,
        })?;
        squares.sum(axes.clone())?.norm_root()? / scale
    };
    let plain = at(1.0, false)?;
    where_(
        &plain.isinf()?,
        at(SCALE.recip(), false)?,
        where_(&array::less(&plain, LEAST)?, at(SCALE, true)?, plain)?,
    )
}

/// A norm of each matrix.
pub fn matrix_norm(x: &Array, norm: MatrixNorm) -> Result<Array> {
    x.matrix_shape("matrix_norm")?;
    let wide = || x.astype(inexact(x.dtype()).wide());
    let (values, order) = match norm {
        MatrixNorm::Frobenius => return vector_norm(x, [-2, -1], 2.0),
        MatrixNorm::Nuclear => (svdvals(&wide()?)?, 1.0),
        MatrixNorm::Order(order) => {
            let values = match order.abs() {
                1.0 => vector_norm(&wide()?, -2, 1.0)?,
                2.0 => svdvals(&wide()?)?,
                f64::INFINITY => vector_norm(&wide()?, -1, 1.0)?,
                _ => fail!(Value, "matrix_norm: the order {order} is none of ±1, ±2 and ±inf"),
            };
            (values, f64::INFINITY.copysign(order))
        }
    };
    vector_norm(&values, -1, order)?.astype(inexact(x.dtype()).real())
}
