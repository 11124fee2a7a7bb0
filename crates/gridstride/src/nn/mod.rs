#![doc = include_str!("../../../../docs/nn.md")]

mod activations;
mod classes;
mod losses;
mod norm;
mod rows;
mod softmax;

pub use activations::*;
pub use classes::{ClassOptions, cross_entropy, nll_loss};
pub use losses::{
    Reduction, binary_cross_entropy_with_logits, huber_loss, l1_loss, mse_loss, smooth_l1_loss,
};
pub use norm::{layer_norm, rms_norm};
pub use softmax::{log_softmax, softmax};

use crate::array::axes::broadcasts_to;
use crate::array::promotion::floating;
use crate::array::{Array, Result, Shape, ensure, matmul};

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
    if let Some(bias) = bias { product + bias } else { Ok(product) }
}

/// The array in the least float dtype that holds it.
fn real(name: &str, x: &Array) -> Result<Array> {
    ensure!(!x.dtype.is_complex(), DType, "{name}: does not take {}", x.dtype);
    x.astype(floating(x.dtype))
}
