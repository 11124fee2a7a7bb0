//! Losses that compare two arrays element by element. Each is one kernel, and so is its gradient.

use super::{log_sigmoid, real};
use crate::array::promotion::floating;
use crate::array::trace::fused;
use crate::array::{self, Array, Result, Shape, ensure, promote_types, where_};
use crate::optim::autocast::loss_dtype;

/// How the losses of the items make the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reduction {
    /// They stay as they are.
    None,
    /// Their mean.
    #[default]
    Mean,
    /// Their sum.
    Sum,
}

impl Reduction {
    pub(super) fn of(self, losses: &Array) -> Result<Array> {
        match self {
            Self::None => Ok(losses.clone()),
            Self::Mean => losses.mean(..),
            Self::Sum => losses.sum(..),
        }
    }
}

/// Shapes that only broadcast are refused: a column beside a row is nearly always a mistake.
fn compared(
    name: &'static str,
    [x, target]: [&Array; 2],
    reduction: Reduction,
    loss: impl FnOnce(&Array, &Array) -> Result<Array>,
) -> Result<Array> {
    ensure!(
        x.shape == target.shape,
        Shape,
        "{name}: the input has shape {}, but the target has {}",
        Shape(&x.shape),
        Shape(&target.shape)
    );
    let dtype = floating(if target.dtype.is_float() {
        promote_types(x.dtype, target.dtype)
    } else {
        x.dtype
    });
    fused(name, [x, target], |[x, target]| {
        let wide = |it: &Array| real(name, it)?.astype(dtype.wide());
        reduction.of(&loss(&wide(x)?, &wide(target)?)?)?.astype(loss_dtype(dtype))
    })
}

/// `(x - target)²`.
pub fn mse_loss(x: &Array, target: &Array, reduction: Reduction) -> Result<Array> {
    compared("mse_loss", [x, target], reduction, |x, target| (x - target)?.square())
}

/// `abs(x - target)`.
pub fn l1_loss(x: &Array, target: &Array, reduction: Reduction) -> Result<Array> {
    compared("l1_loss", [x, target], reduction, |x, target| (x - target)?.abs())
}

fn huber(gap: &Array, delta: f64) -> Result<Array> {
    let size = gap.abs()?;
    where_(&array::less(&size, delta)?, (gap.square()? * 0.5)?, ((size - 0.5 * delta)? * delta)?)
}

/// Half the square of a difference up to `delta`, and from there on a straight line.
pub fn huber_loss(x: &Array, target: &Array, reduction: Reduction, delta: f64) -> Result<Array> {
    ensure!(delta > 0.0, Value, "huber_loss: delta must be above 0, not {delta}");
    compared("huber_loss", [x, target], reduction, |x, target| huber(&(x - target)?, delta))
}

/// [`huber_loss`] divided by `beta`, which for 0 is [`l1_loss`].
pub fn smooth_l1_loss(x: &Array, target: &Array, reduction: Reduction, beta: f64) -> Result<Array> {
    ensure!(beta >= 0.0, Value, "smooth_l1_loss: beta must be at least 0, not {beta}");
    compared("smooth_l1_loss", [x, target], reduction, |x, target| {
        if beta == 0.0 { (x - target)?.abs() } else { huber(&(x - target)?, beta)? / beta }
    })
}

/// The cross-entropy of `sigmoid(logits)` with probabilities. Each loss is multiplied by `weight`, and
/// its term for the positive class by `pos_weight`. Both broadcast to the logits.
pub fn binary_cross_entropy_with_logits(
    logits: &Array,
    target: &Array,
    reduction: Reduction,
    [weight, pos_weight]: [Option<&Array>; 2],
) -> Result<Array> {
    compared("binary_cross_entropy_with_logits", [logits, target], reduction, |x, target| {
        let times = |terms: Result<Array>, factor: Option<&Array>| match factor {
            Some(factor) => terms? * factor.traced().broadcast_to(&x.shape),
            None => terms,
        };
        let positive = times(target * log_sigmoid(x), pos_weight)?;
        times((target - 1)? * log_sigmoid(&(-x)?) - positive, weight)
    })
}
