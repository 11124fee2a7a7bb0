//! Gradients that users define.

use super::escapes::Escapes;
use super::mode::is_recording;
use super::step::{Backward, Grads, Step, records};
use crate::array::{Array, Result, Shape, ensure};

const OPAQUE: &str = "has no second derivative, since its gradient is not computed from its inputs \
                      and outputs by routines alone";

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
    let rule = move |mut it: Backward| {
        // Other steps may have got the same gradients.
        it.grads.iter_mut().flatten().for_each(|gradient| gradient.is_writable = false);
        let (grads, escapes) = Escapes::Watched.during(|| backward(&it));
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
        if escapes == Escapes::Seen && is_recording() {
            opaque(name, &it, grads)
        } else {
            Ok(grads)
        }
    };
    Ok(Step::new(name, inputs).holding().end_all(
        &Vec::from_iter(&results),
        &Vec::from_iter(&saved),
        rule,
    ))
}

/// The same gradients, as ones that refuse to be differentiated.
pub fn opaque(name: &'static str, from: &Backward, grads: Grads) -> Result<Grads> {
    let refusing = |it: Array| {
        Ok(Step::along(name, from.sources()).end_refusing(&it.without_shared_elements()?, OPAQUE))
    };
    grads.into_iter().map(|it| it.map(refusing).transpose()).collect()
}

/// Each of the `outputs` in a family of its own. One that shares memory with another, or with one of
/// the `inputs`, is copied, since a write to either would be missing from the other's history.
fn separated(outputs: &[&Array], inputs: &[&Array]) -> Result<Vec<Array>> {
    let separate = |(position, output): (usize, &&Array)| {
        let is_shared = inputs.iter().chain(&outputs[..position]).any(|it| it.may_overlap(output));
        if is_shared { output.detach().copy() } else { output.detach().without_shared_elements() }
    };
    outputs.iter().enumerate().map(separate).collect()
}
