//! The norm of many gradients together, and clipping to it.

use crate::DType;
use crate::array::trace::fused;
use crate::array::{self, Array, Result, ensure};
use crate::autograd::no_grad;

/// The 2-norm of all elements, as an `f64` on the first one's device, if there are any gradients.
pub fn total_norm<'a>(gradients: impl Iterator<Item = &'a Array>) -> Result<Option<Array>> {
    let square =
        |it: &Array| fused("norm", [&it.detach()], |[it]| it.astype(DType::F64)?.square()?.sum(..));
    let squares = gradients.map(square).collect::<Result<Vec<_>>>()?;
    let Some(stream) = squares.first().map(Array::stream) else { return Ok(None) };
    let squares = squares.iter().map(|it| it.to_device(stream)).collect::<Result<Vec<_>>>()?;
    fused("norm", [&array::stack(&squares, 0)?], |[all]| all.sum(..)?.sqrt()).map(Some)
}

/// What brings gradients of this norm within `most`.
pub fn shrinking(norm: &Array, most: f64) -> Result<Array> {
    fused("clip", [norm], |[norm]| array::minimum(array::divide(most, (norm + 1e-6)?)?, 1.0))
}

pub fn check_most(name: &str, most: f64) -> Result<()> {
    ensure!(most > 0.0, Value, "{name}: the greatest norm is {most}, but must be above 0");
    Ok(())
}

/// Shrinks the gradients of these leaves, so that their norm together is at most `most`. Returns what it
/// was, unless none has a gradient. It does not wait for the device.
///
/// [`Optimizer::clip`](super::Optimizer::clip) does the same within its step, and knows the loss scale.
pub fn clip_grad_norm(parameters: &[Array], most: f64) -> Result<Option<Array>> {
    const NAME: &str = "clip_grad_norm";
    check_most(NAME, most)?;
    let leaves = Vec::from_iter(parameters.iter().filter_map(|it| Some((it, it.grad()?))));
    no_grad(|| {
        let Some(norm) = total_norm(leaves.iter().map(|it| &it.1))? else { return Ok(None) };
        let factor = shrinking(&norm, most)?;
        for (leaf, gradient) in &leaves {
            let factor = factor.to_device(gradient.stream())?;
            let shrunk = fused(NAME, [gradient, &factor], |[it, factor]| {
                (it * factor.astype(it.dtype.wide()))?.astype(it.dtype)
            })?;
            leaf.set_grad(Some(&shrunk))?;
        }
        Ok(Some(norm))
    })
}
