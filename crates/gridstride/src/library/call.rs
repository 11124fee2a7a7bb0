//! Gathers the arguments of a call, and records it for gradients.

use gridstride_abi::host::few;
use smallvec::SmallVec;

use super::passes::{Passes, Slots};
use super::{Argument, Operator, Value, gradient};
use crate::Stream;
use crate::array::{Array, Result, ensure, fail};
use crate::autograd::records;

/// A call that has not run yet. [`Operator::call`] starts one.
#[must_use = "nothing happens until `run`"]
pub struct Call<'a> {
    operator: &'a Operator,
    inputs: Slots<&'a Array>,
    attributes: SmallVec<[(&'a str, Value); 2]>,
    stream: Option<&'a Stream>,
    /// The first name that no input has, or that names one twice.
    misnamed: Option<&'a str>,
}

impl<'a> Call<'a> {
    #[inline]
    pub(super) fn new(operator: &'a Operator, given: &[&'a Array]) -> Self {
        let places = 0..operator.signature().inputs.len().max(given.len());
        let inputs = few(places.map(|k| given.get(k).copied()));
        Self { operator, inputs, attributes: SmallVec::new(), stream: None, misnamed: None }
    }

    /// Gives an input by its name.
    #[inline]
    pub fn input(mut self, name: &'a str, array: &'a Array) -> Self {
        let position = self.operator.signature().inputs.iter().position(|it| it.name == name);
        match position.filter(|it| self.inputs[*it].is_none()) {
            Some(position) => self.inputs[position] = Some(array),
            None => _ = self.misnamed.get_or_insert(name),
        }
        self
    }

    /// Gives an attribute. A random operator needs the attribute `seed`.
    #[inline]
    pub fn attribute(mut self, name: &'a str, value: impl Into<Value>) -> Self {
        self.attributes.push((name, value.into()));
        self
    }

    /// Runs it on this stream, and not on that of its first input.
    ///
    /// If the stream is [capturing](Stream::capture), each replay renews the outputs from what the
    /// inputs hold by then. The call then cannot copy an input, nor be recorded for gradients.
    pub fn on(self, stream: &'a Stream) -> Self {
        Self { stream: Some(stream), ..self }
    }

    /// The outputs that are not hidden.
    pub fn run(self) -> Result<Vec<Array>> {
        let Self { operator, inputs, attributes, stream, misnamed } = self;
        let signature = operator.signature();
        let name = signature.name;
        if let Some(input) = misnamed {
            fail!(DType, "{name}: the input `{input}` is given twice, or is not in {signature}");
        }
        let passes = Passes::new(operator, attributes)?;
        let given =
            signature.inputs.iter().zip(&inputs).filter_map(|(it, array)| Some((it, (*array)?)));
        for (argument, array) in given.clone().filter(|(it, _)| it.is_mutated()) {
            ensure!(
                !array.records_write(name, [])?,
                Gradient,
                "{name}: it writes `{}`, which so cannot require a gradient",
                argument.name
            );
        }
        let varying = given.filter(|(it, _)| !it.is_constant()).map(|(_, array)| array);
        let mut outputs = if records(varying) && signature.is_differentiable() {
            ensure!(
                !stream.is_some_and(Stream::is_capturing),
                Gradient,
                "{name}: a capture cannot record gradients: call it under `no_grad`"
            );
            gradient::recorded(passes, &inputs, stream)?
        } else {
            passes.forward(&inputs, stream, &super::passes::allocate)?
        };
        let mut declared = signature.outputs.iter();
        outputs.retain(|_| !declared.next().is_some_and(Argument::is_hidden));
        Ok(outputs)
    }
}
