//! The layers and losses of neural networks, with positional arguments and no defaults.

use gridstride::Array;
use gridstride::nn::{
    self, AttentionOptions, BatchOptions, ClassOptions, ConvOptions, PoolOptions, RecurrentOptions,
    RecurrentWeights, Reduction,
};
use gridstride::random::Generator;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::arguments::{Take, bindings, choices};
use crate::array::PyArray;
use crate::errors::exception;
use crate::random::Shared;

choices! {
    Reduction: "none" => Reduction::None, "mean" => Reduction::Mean, "sum" => Reduction::Sum;
}

fn options(weight: &Option<Array>, ignored: i64, reduction: Reduction) -> ClassOptions<'_> {
    ClassOptions::default().weight(weight.as_ref()).ignore_index(ignored).reduction(reduction)
}

type Sizes = Vec<usize>;

fn convolving<'a>(
    stride: &'a Sizes,
    padding: &'a Option<Sizes>,
    dilation: &'a Sizes,
    groups: usize,
) -> ConvOptions<'a> {
    let options = ConvOptions::default().stride(stride).dilation(dilation).groups(groups);
    padding.as_ref().map_or(options.same_padding(), |it| options.padding(it))
}

fn pooling<'a>(stride: &'a Sizes, padding: &'a Sizes, rounds_up: bool) -> PoolOptions<'a> {
    PoolOptions::default().stride(stride).padding(padding).ceil_mode(rounds_up)
}

fn recurring<'a>(
    directions: (bool, bool),
    lengths: &'a Option<Array>,
    dropout: f64,
    source: &'a Generator,
) -> RecurrentOptions<'a> {
    let options = RecurrentOptions::default().bidirectional(directions.0).batch_first(directions.1);
    options.lengths(lengths.as_ref()).dropout(dropout, source)
}

impl Take for RecurrentWeights {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        match &<Vec<Array> as Take>::take(object)?[..] {
            [input, hidden, biases @ ..]
                if matches!(biases.len(), 0 | 2) && !object.is_instance_of::<PyArray>() =>
            {
                Ok(Self {
                    input: input.clone(),
                    hidden: hidden.clone(),
                    biases: biases.first_chunk().cloned(),
                })
            }
            _ => Err(PyTypeError::new_err(
                "a set of weights is (w_ih, w_hh) or (w_ih, w_hh, b_ih, b_hh)",
            )),
        }
    }
}

bindings! {
    exception;
    linear(x: Array, weight: Array, bias: Option<Array>) -> Array = nn::linear(&x, &weight, bias.as_ref());
    softmax(x: Array, axis: isize) -> Array = nn::softmax(&x, axis);
    log_softmax(x: Array, axis: isize) -> Array = nn::log_softmax(&x, axis);
    layer_norm(x: Array, shape: Vec<usize>, weight: Option<Array>, bias: Option<Array>, eps: f64) -> Array =
        nn::layer_norm(&x, &shape, weight.as_ref(), bias.as_ref(), eps);
    rms_norm(x: Array, shape: Vec<usize>, weight: Option<Array>, eps: f64) -> Array = nn::rms_norm(&x, &shape, weight.as_ref(), eps);
    group_norm(x: Array, groups: usize, weight: Option<Array>, bias: Option<Array>, eps: f64) -> Array =
        nn::group_norm(&x, groups, weight.as_ref(), bias.as_ref(), eps);
    batch_norm(x: Array, running: Option<(Array, Array)>, weight: Option<Array>, bias: Option<Array>, training: bool, momentum: f64, eps: f64) -> Array = {
        let options = BatchOptions::default().training(training).momentum(momentum).epsilon(eps);
        nn::batch_norm(&x, weight.as_ref(), bias.as_ref(), running.as_ref().map_or(options, |it| options.running(&it.0, &it.1)))
    };
    embedding(indices: Array, weight: Array, padding: Option<usize>) -> Array = nn::embedding(&indices, &weight, padding);
    dropout(x: Array, probability: f64, source: Shared) -> Array = nn::dropout(&x, probability, &source);
    attention(q: Array, k: Array, v: Array, mask: Option<Array>, is_causal: bool, scale: Option<f64>, dropout: f64, source: Shared) -> Array =
        nn::attention(&q, &k, &v, AttentionOptions::default().mask(mask.as_ref()).causal(is_causal).scale(scale).dropout(dropout, &source));
    conv(x: Array, weight: Array, bias: Option<Array>, stride: Sizes, padding: Option<Sizes>, dilation: Sizes, groups: usize) -> Array =
        nn::conv(&x, &weight, bias.as_ref(), convolving(&stride, &padding, &dilation, groups));
    conv_transpose(x: Array, weight: Array, bias: Option<Array>, stride: Sizes, padding: Option<Sizes>, dilation: Sizes, groups: usize, extra: Sizes) -> Array =
        nn::conv_transpose(&x, &weight, bias.as_ref(), convolving(&stride, &padding, &dilation, groups).output_padding(&extra));
    max_pool(x: Array, kernel: Sizes, stride: Sizes, padding: Sizes, rounds_up: bool, dilation: Sizes) -> Array =
        nn::max_pool(&x, &kernel, pooling(&stride, &padding, rounds_up).dilation(&dilation));
    max_pool_with_indices(x: Array, kernel: Sizes, stride: Sizes, padding: Sizes, rounds_up: bool, dilation: Sizes) -> Vec<Array> =
        nn::max_pool_with_indices(&x, &kernel, pooling(&stride, &padding, rounds_up).dilation(&dilation)).map(Vec::from);
    avg_pool(x: Array, kernel: Sizes, stride: Sizes, padding: Sizes, rounds_up: bool, counts_padding: bool, divisor: Option<f64>) -> Array =
        nn::avg_pool(&x, &kernel, pooling(&stride, &padding, rounds_up).count_padding(counts_padding).divisor(divisor));
    lstm(x: Array, weights: Vec<RecurrentWeights>, state: Option<(Array, Array)>, directions: (bool, bool), lengths: Option<Array>, dropout: f64, source: Shared) -> (Array, Vec<Array>) =
        nn::lstm(&x, &weights, state.as_ref().map(|it| [&it.0, &it.1]), recurring(directions, &lengths, dropout, &source)).map(|(y, state)| (y, state.into()));
    gru(x: Array, weights: Vec<RecurrentWeights>, state: Option<Array>, directions: (bool, bool), lengths: Option<Array>, dropout: f64, source: Shared) -> (Array, Array) =
        nn::gru(&x, &weights, state.as_ref(), recurring(directions, &lengths, dropout, &source));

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
