#![doc = include_str!("../../docs/nn.md")]

mod activations;
mod attention;
mod channels;
mod classes;
mod conv;
mod dropout;
mod embedding;
mod losses;
mod norm;
mod pool;
mod recurrent;
mod rows;
mod softmax;
mod windows;

pub use activations::*;
pub use attention::{AttentionOptions, attention};
pub use channels::{BatchOptions, batch_norm, group_norm};
pub use classes::{ClassOptions, cross_entropy, nll_loss};
pub use conv::{ConvOptions, conv, conv_transpose};
pub use dropout::dropout;
pub use embedding::embedding;
pub use losses::{
    Reduction, binary_cross_entropy_with_logits, huber_loss, l1_loss, mse_loss, smooth_l1_loss,
};
pub use norm::{layer_norm, rms_norm};
pub use pool::{PoolOptions, avg_pool, max_pool, max_pool_with_indices};
pub use recurrent::{RecurrentOptions, RecurrentWeights, gru, lstm};
pub use softmax::{log_softmax, softmax};

use crate::DType;
use crate::array::axes::broadcasts_to;
use crate::array::promotion::floating;
use crate::array::storage::same_device;
use crate::array::trace::fused;
use crate::array::{Array, Result, Shape, ensure, matmul, promote_types};
use crate::autograd::records;
use crate::optim::autocast;

/// `x weightᵀ + bias`, along the last axis of `x`. The weight has a row for each output.
pub fn linear(x: &Array, weight: &Array, bias: Option<&Array>) -> Result<Array> {
    ensure!(
        x.ndim() > 0 && matches!(weight.ndim(), 1 | 2) && x.shape.last() == weight.shape.last(),
        Shape,
        "linear: an input of shape {} does not fit a weight of shape {}: that is (outputs, inputs)",
        Shape(&x.shape),
        Shape(&weight.shape)
    );
    if let Some(bias) = bias {
        ensure!(
            broadcasts_to(&bias.shape, &weight.shape[..weight.ndim() - 1]),
            Shape,
            "linear: a bias of shape {} does not fit a weight of shape {}",
            Shape(&bias.shape),
            Shape(&weight.shape)
        );
    }
    let product = matmul(x, &weight.permuted("linear", (0..weight.ndim()).rev())?)?;
    match bias {
        Some(bias)
            if autocast::current().is_none()
                && promote_types(product.dtype, bias.dtype) != product.dtype =>
        {
            product + bias
        }
        _ => with_bias("linear", product, bias),
    }
}

/// A new product plus a bias that broadcasts to it, in the product's dtype.
fn with_bias(name: &'static str, product: Array, bias: Option<&Array>) -> Result<Array> {
    match bias {
        None => Ok(product),
        Some(bias) if !records([&product, bias]) => product.add_in_place(bias).map(|()| product),
        Some(bias) if bias.dtype == product.dtype => product + bias,
        Some(bias) => {
            fused(name, [&product, bias], |[product, bias]| (product + bias)?.astype(product.dtype))
        }
    }
}

/// The float dtype that the arrays promote to, if they are real, stored and on one device.
fn common_float<'a>(
    name: &str,
    arrays: impl IntoIterator<Item = &'a Array, IntoIter: Clone>,
) -> Result<DType> {
    let arrays = arrays.into_iter();
    arrays.clone().try_for_each(|it| it.storage(name).map(drop))?;
    same_device(name, arrays.clone())?;
    let dtype = arrays.map(Array::dtype).reduce(promote_types).expect("there is an array");
    ensure!(!dtype.is_complex(), DType, "{name}: does not take {dtype}");
    Ok(floating(dtype))
}

/// The array in the least float dtype that holds it.
fn real(name: &str, x: &Array) -> Result<Array> {
    ensure!(!x.dtype.is_complex(), DType, "{name}: does not take {}", x.dtype);
    x.astype(floating(x.dtype))
}
