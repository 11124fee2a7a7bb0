//! The layers and losses of neural networks, with positional arguments and no defaults.

use gridstride::Array;
use gridstride::nn::{self, ClassOptions, Reduction};
use pyo3::prelude::*;

use crate::arguments::{bindings, choices};
use crate::errors::exception;

choices! {
    Reduction: "none" => Reduction::None, "mean" => Reduction::Mean, "sum" => Reduction::Sum;
}

fn options(weight: &Option<Array>, ignored: i64, reduction: Reduction) -> ClassOptions<'_> {
    ClassOptions::default().weight(weight.as_ref()).ignore_index(ignored).reduction(reduction)
}

bindings! {
    exception;
    linear(x: Array, weight: Array, bias: Option<Array>) -> Array = nn::linear(&x, &weight, bias.as_ref());
    softmax(x: Array, axis: isize) -> Array = nn::softmax(&x, axis);
    log_softmax(x: Array, axis: isize) -> Array = nn::log_softmax(&x, axis);
    layer_norm(x: Array, shape: Vec<usize>, weight: Option<Array>, bias: Option<Array>, eps: f64) -> Array =
        nn::layer_norm(&x, &shape, weight.as_ref(), bias.as_ref(), eps);
    rms_norm(x: Array, shape: Vec<usize>, weight: Option<Array>, eps: f64) -> Array = nn::rms_norm(&x, &shape, weight.as_ref(), eps);

    relu(x: Array) -> Array = nn::relu(&x);
    sigmoid(x: Array) -> Array = nn::sigmoid(&x);
    logsigmoid(x: Array) -> Array = nn::log_sigmoid(&x);
    leaky_relu(x: Array, slope: f64) -> Array = nn::leaky_relu(&x, slope);
    hardtanh(x: Array, low: f64, high: f64) -> Array = nn::hardtanh(&x, low, high);
    hardsigmoid(x: Array) -> Array = nn::hardsigmoid(&x);
    hardswish(x: Array) -> Array = nn::hardswish(&x);
    elu(x: Array, alpha: f64) -> Array = nn::elu(&x, alpha);
    selu(x: Array) -> Array = nn::selu(&x);
    gelu(x: Array) -> Array = nn::gelu(&x);
    gelu_tanh(x: Array) -> Array = nn::gelu_tanh(&x);
    silu(x: Array) -> Array = nn::silu(&x);
    softplus(x: Array, beta: f64, threshold: f64) -> Array = nn::softplus(&x, beta, threshold);
    mish(x: Array) -> Array = nn::mish(&x);
    glu(x: Array, axis: isize) -> Array = nn::glu(&x, axis);

    cross_entropy(x: Array, target: Array, weight: Option<Array>, ignored: i64, reduction: Reduction, smoothing: f64) -> Array =
        nn::cross_entropy(&x, &target, options(&weight, ignored, reduction).label_smoothing(smoothing));
    nll_loss(x: Array, target: Array, weight: Option<Array>, ignored: i64, reduction: Reduction) -> Array =
        nn::nll_loss(&x, &target, options(&weight, ignored, reduction));
    mse_loss(x: Array, target: Array, reduction: Reduction) -> Array = nn::mse_loss(&x, &target, reduction);
    l1_loss(x: Array, target: Array, reduction: Reduction) -> Array = nn::l1_loss(&x, &target, reduction);
    huber_loss(x: Array, target: Array, reduction: Reduction, delta: f64) -> Array = nn::huber_loss(&x, &target, reduction, delta);
    smooth_l1_loss(x: Array, target: Array, reduction: Reduction, beta: f64) -> Array = nn::smooth_l1_loss(&x, &target, reduction, beta);
    binary_cross_entropy_with_logits(x: Array, target: Array, reduction: Reduction, weight: Option<Array>, pos_weight: Option<Array>) -> Array =
        nn::binary_cross_entropy_with_logits(&x, &target, reduction, [weight.as_ref(), pos_weight.as_ref()]);
}
