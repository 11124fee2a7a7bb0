//! A loaded operator as a step of autograd.

use super::passes::{Passes, Slots, allocate};
use crate::Stream;
use crate::array::{Array, Result, ensure};
use crate::autograd::{Backward, Step, is_recording, opaque};

/// All outputs of a forward pass, which is recorded.
pub fn recorded(
    passes: Passes,
    inputs: &[Option<&Array>],
    stream: Option<&Stream>,
) -> Result<Vec<Array>> {
    let signature = passes.operator.signature();
    let name = signature.name;
    let places = signature.inputs.iter().zip(inputs).enumerate();
    let (varying, sources): (Vec<_>, Vec<_>) = places
        .filter(|(_, (it, _))| !it.is_constant())
        .filter_map(|(k, (_, it))| Some((k, (*it)?)))
        .unzip();
    let step = Step::new(name, &sources).holding();
    let mut outputs = passes.forward(inputs, stream, &allocate)?;

    // The inputs and then the outputs, each saved or else as its outline.
    let arguments = signature.inputs.iter().chain(&signature.outputs);
    let arrays = arguments.zip(inputs.iter().copied().chain(outputs.iter().map(Some)));
    let is_given = Vec::from_iter(arrays.clone().map(|(_, it)| it.is_some()));
    let kept = arrays.filter_map(|(argument, array)| {
        array.map(|it| if argument.is_saved() { it.clone() } else { it.outline() })
    });
    let kept = Vec::from_iter(kept);
    let results =
        Vec::from_iter((0..outputs.len()).filter(|k| !signature.outputs[*k].is_constant()));

    let positions = results.clone();
    let rule = move |it: Backward| {
        let mut saved = it.saved().iter();
        let arrays = Slots::from_iter(
            is_given.iter().map(|is_given| is_given.then(|| saved.next()).flatten()),
        );
        let (inputs, outputs) = arrays.split_at(signature.inputs.len());
        let device = inputs[0].expect("the first is not optional").device();
        ensure!(
            passes.operator.has_gradient_on(device),
            Gradient,
            "backward: `{name}` has no gradient on {device}"
        );
        let (mut given, mut wanted) =
            (Slots::from_elem(None, outputs.len()), vec![false; inputs.len()]);
        positions.iter().enumerate().for_each(|(k, position)| given[*position] = it.grad(k));
        varying.iter().enumerate().for_each(|(k, position)| wanted[*position] = it.wants(k));
        let mut found = passes.backward([inputs, outputs, &given], &wanted, &allocate)?;
        let grads = varying.iter().map(|position| found[*position].take()).collect();
        if is_recording() { opaque(name, &it, grads) } else { Ok(grads) }
    };
    let linked = step.end_all(
        &Vec::from_iter(results.iter().map(|k| &outputs[*k])),
        &Vec::from_iter(&kept),
        rule,
    );
    results.into_iter().zip(linked).for_each(|(position, output)| outputs[position] = output);
    Ok(outputs)
}
