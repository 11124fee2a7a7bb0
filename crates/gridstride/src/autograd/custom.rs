//! Gradients that users define.

use std::cell::Cell;

use super::mode::is_recording;
use super::step::{Backward, Grads, Step, records};
use crate::array::{Array, Result, Shape, ensure};

const OPAQUE: &str = "has no second derivative, since its gradient is not computed from its inputs \
                      and outputs by routines alone";

thread_local!(static HAS_ESCAPED: Cell<bool> = const { Cell::new(false) });

/// Notes that the elements of an array go where nothing records what becomes of them.
#[inline]
pub fn note_escape(array: &Array) {
    if records([array]) {
        HAS_ESCAPED.set(true);
    }
}

/// Gives `outputs` a gradient with respect to `inputs`, however they were computed, and returns them.
///
/// `backward` returns one gradient for each input, with its shape, or `None` for zeros. It gets the
/// `saved` arrays back, which are checked for changes in place. If it uses only routines, and those
/// only on inputs, outputs and constants, the result can be differentiated again. If not, that is
/// an error.
pub fn custom(
    name: &'static str,
    inputs: &[&Array],
    outputs: &[&Array],
    saved: &[&Array],
    backward: impl Fn(&Backward) -> Result<Vec<Option<Array>>> + Send + Sync + 'static,
) -> Result<Vec<Array>> {
    [inputs, outputs, saved].concat().iter().try_for_each(|it| it.storage(name).map(drop))?;
    let results = separated(outputs, inputs)?;
    if !records(inputs.iter().copied()) {
        return Ok(results);
    }
    let restated = |array: &&Array| {
        let is_input = inputs.iter().any(|it| it.is_twin(array));
        match outputs.iter().position(|it| it.is_twin(array)) {
            Some(output) if !is_input => results[output].clone(),
            _ if is_input || !array.is_inexact() => (*array).clone(),
            // It may depend on the inputs, in a way that nothing has recorded.
            _ => Step::new(name, inputs).end_refusing(array, OPAQUE),
        }
    };
    let saved = Vec::from_iter(saved.iter().map(restated));
    let shapes = Vec::from_iter(inputs.iter().map(|it| it.shape.clone()));
    let rule = move |it: Backward| {
        let before = HAS_ESCAPED.replace(false);
        let (grads, has_escaped) = (backward(&it), HAS_ESCAPED.replace(before));
        let grads = grads?;
        ensure!(
            grads.len() == shapes.len(),
            Value,
            "backward: `{name}` gave {} gradients for {} inputs",
            grads.len(),
            shapes.len()
        );
        for (position, (gradient, shape)) in grads.iter().zip(&shapes).enumerate() {
            let Some(gradient) = gradient else { continue };
            gradient.storage(name)?;
            ensure!(
                gradient.shape == *shape,
                Shape,
                "backward: `{name}` gave a gradient of shape {} for input {position}, of shape {}",
                Shape(&gradient.shape),
                Shape(shape)
            );
        }
        if has_escaped && is_recording() { opaque(name, &it, grads) } else { Ok(grads) }
    };
    Ok(Step::new(name, inputs).end_all(&Vec::from_iter(&results), &Vec::from_iter(&saved), rule))
}

/// The same gradients, as ones that refuse to be differentiated.
fn opaque(name: &'static str, from: &Backward, grads: Grads) -> Result<Grads> {
    let sources = Vec::from_iter(from.grads.iter().flatten().chain(&from.saved));
    let refusing = |it: Array| {
        Ok(Step::new(name, &sources).end_refusing(&it.without_shared_elements()?, OPAQUE))
    };
    grads.into_iter().map(|it| it.map(refusing).transpose()).collect()
}

/// Each of the `outputs` in a family of its own. One that shares memory with another, or with one of
/// the `inputs`, cannot be written, since the other's history would miss that.
pub(super) fn separated(outputs: &[&Array], inputs: &[&Array]) -> Result<Vec<Array>> {
    let separate = |(position, output): (usize, &&Array)| {
        let output = output.detach().without_shared_elements()?;
        let mut others = inputs.iter().chain(&outputs[..position]).chain(&outputs[position + 1..]);
        let is_writable = output.is_writable && !others.any(|it| it.may_overlap(&output));
        Ok(Array { is_writable, ..output })
    };
    outputs.iter().enumerate().map(separate).collect()
}
