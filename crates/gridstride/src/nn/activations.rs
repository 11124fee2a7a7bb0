//! Activations. Each is one kernel, as is its gradient, and joins a function that is being fused.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::real;
use crate::array::trace::fused;
use crate::array::{self, Array, ArrayLike, Index, Result, eager, ensure, where_};
use crate::routines::ops;

fn activation(
    name: &'static str,
    x: &Array,
    body: impl FnOnce(&Array) -> Result<Array>,
) -> Result<Array> {
    fused(name, [x], |[x]| body(&real(name, x)?))
}

/// `max(x, 0)`. Its gradient at 0 is 0.
pub fn relu(x: &Array) -> Result<Array> {
    eager::apply(&ops::relu, &[x.operand()])
}

/// `1 / (1 + exp(-x))`.
pub fn sigmoid(x: &Array) -> Result<Array> {
    eager::apply(&ops::sigmoid, &[x.operand()])
}

/// The logarithm of [`sigmoid`], which stays finite where that vanishes.
pub fn log_sigmoid(x: &Array) -> Result<Array> {
    activation("log_sigmoid", x, |x| array::logaddexp((-x)?, 0)?.negative())
}

/// `x` above 0, and else `slope` times that.
pub fn leaky_relu(x: &Array, slope: f64) -> Result<Array> {
    activation("leaky_relu", x, |x| where_(&array::greater(x, 0)?, x, (x * slope)?))
}

/// `x`, kept between `low` and `high`. Its gradient at those is 0.
pub fn hardtanh(x: &Array, low: f64, high: f64) -> Result<Array> {
    ensure!(low <= high, Value, "hardtanh: the least value {low} is above the greatest, {high}");
    activation("hardtanh", x, |x| {
        where_(&array::less_equal(x, low)?, low, where_(&array::greater_equal(x, high)?, high, x)?)
    })
}

/// `x / 6 + 1 / 2`, kept between 0 and 1.
pub fn hardsigmoid(x: &Array) -> Result<Array> {
    activation("hardsigmoid", x, |x| hardtanh(&(x + 3)?, 0.0, 6.0)? / 6)
}

/// `x` times its [`hardsigmoid`].
pub fn hardswish(x: &Array) -> Result<Array> {
    activation("hardswish", x, |x| x * hardsigmoid(x))
}

/// `x` above 0, and else `alpha (exp(x) - 1)`.
pub fn elu(x: &Array, alpha: f64) -> Result<Array> {
    activation("elu", x, |x| {
        // An infinity on the side that is not chosen would spoil the gradient.
        let is_positive = array::greater(x, 0)?;
        where_(&is_positive, x, (where_(&is_positive, 0, x)?.expm1()? * alpha)?)
    })
}

/// The [`elu`] whose constants keep a mean of 0 and a variance of 1 (Klambauer and others, 2017).
pub fn selu(x: &Array) -> Result<Array> {
    activation("selu", x, |x| elu(x, 1.673_263_242_354_377_2)? * 1.050_700_987_355_480_5)
}

/// `x` times the normal distribution's probability below it.
pub fn gelu(x: &Array) -> Result<Array> {
    activation("gelu", x, |x| (x * 0.5)? * ((x * FRAC_1_SQRT_2)?.erf()? + 1))
}

/// The usual approximation of [`gelu`] by `tanh`.
pub fn gelu_tanh(x: &Array) -> Result<Array> {
    // `(1 + tanh(u)) / 2` is `sigmoid(2 u)`, which keeps its digits below 0.
    const SLOPE: f64 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    activation("gelu", x, |x| x * sigmoid(&(x * ((x.square()? * (SLOPE * 0.044715))? + SLOPE))?))
}

/// `x` times its [`sigmoid`].
pub fn silu(x: &Array) -> Result<Array> {
    activation("silu", x, |x| x * sigmoid(x))
}

/// `log(1 + exp(beta x)) / beta`, or `x` itself where `beta x` is above the `threshold`.
pub fn softplus(x: &Array, beta: f64, threshold: f64) -> Result<Array> {
    activation("softplus", x, |x| {
        let scaled = (x * beta)?;
        where_(&array::greater(&scaled, threshold)?, x, (array::logaddexp(&scaled, 0)? / beta)?)
    })
}

/// `x tanh(softplus(x))`.
pub fn mish(x: &Array) -> Result<Array> {
    activation("mish", x, |x| x * array::logaddexp(x, 0)?.tanh())
}

/// The first half along `axis`, times the [`sigmoid`] of the second.
pub fn glu(x: &Array, axis: isize) -> Result<Array> {
    let axis = x.axis("glu", axis)?;
    let (len, half) = (x.shape[axis], x.shape[axis] / 2);
    ensure!(len == 2 * half, Shape, "glu: axis {axis} has the odd size {len}");
    let halves =
        [&x.index_axis(axis, Index::from(..half))?, &x.index_axis(axis, Index::from(half..))?];
    fused("glu", halves, |[values, gates]| values * sigmoid(gates))
}
