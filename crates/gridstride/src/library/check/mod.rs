//! Tests any operator on its own example, for the mistakes that operators usually have.

mod example;

use super::Operator;
use crate::array::{Array, Result};
use crate::autograd::{Check, no_grad};
use crate::{DType, Device, DeviceId, Stream};
use example::Example;

/// The outcome of one test of [`Operator::check`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// What was tested: `runs`, `written`, `strided`, `empty`, `agrees` or `gradients`.
    pub test: &'static str,
    /// Where.
    pub device: DeviceId,
    /// How it ended.
    pub verdict: Verdict,
}

/// How a test ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It found nothing wrong.
    Passed,
    /// It does not apply, for this reason.
    Skipped(String),
    /// It found this.
    Failed(String),
}

impl Operator {
    /// Tests it on the example in its signature, on each device and in each dtype that it takes.
    ///
    /// | Test | Fails if |
    /// |---|---|
    /// | `runs` | A pass fails, also without the optional inputs, or changes what it only reads |
    /// | `written` | A result depends on what its memory held before |
    /// | `strided` | Inputs with gaps, or at odd addresses, give other results |
    /// | `empty` | An input with an empty axis is neither taken nor refused for its shape |
    /// | `agrees` | The results differ from the first device's |
    /// | `gradients` | They differ from central differences |
    ///
    /// `starting` is told of each test before it runs, since an operator in C may crash.
    pub fn check(
        &self,
        devices: &[Device],
        mut starting: impl FnMut(&str, DeviceId),
    ) -> Vec<Finding> {
        let (mut findings, mut first) = (Vec::new(), None::<&Device>);
        for device in devices {
            let mut passes = |test, run: &dyn Fn() -> Verdict| {
                starting(test, device.id());
                findings.push_mut(Finding { test, device: device.id(), verdict: run() }).verdict
                    == Verdict::Passed
            };
            let runs = || match self.runs_on(device.id()) {
                true => self.in_each_dtype(device, &|it| it.runs()),
                false => Verdict::Skipped("it has no code for this device".to_owned()),
            };
            if !passes("runs", &runs) {
                continue;
            }
            passes("written", &|| self.in_each_dtype(device, &|it| it.is_written()));
            passes("strided", &|| self.in_each_dtype(device, &|it| it.takes_strides()));
            passes("empty", &|| self.in_each_dtype(device, &|it| it.takes_empty_axes()));
            match first {
                Some(first) => {
                    _ = passes("agrees", &|| {
                        self.in_each_dtype(device, &|it| it.agrees_with(first))
                    })
                }
                None => first = Some(device),
            }
            passes("gradients", &|| {
                self.check_gradients(device).unwrap_or_else(|it| Verdict::Failed(it.to_string()))
            });
        }
        findings
    }

    /// Those of the first input that has a choice of floats, or else of the first.
    fn dtypes(&self) -> &'static [DType] {
        let inputs = &self.signature().inputs;
        &inputs.iter().find(|it| it.has_common_dtype()).unwrap_or(&inputs[0]).dtypes
    }

    fn in_each_dtype(&self, stream: &Stream, test: &dyn Fn(&Example<'_>) -> Result<()>) -> Verdict {
        let failure = self.dtypes().iter().find_map(|&dtype| {
            let outcome = no_grad(|| test(&Example::new(self, stream, dtype)?));
            outcome.err().map(|error| format!("in {dtype}: {error}"))
        });
        failure.map_or(Verdict::Passed, Verdict::Failed)
    }

    fn check_gradients(&self, stream: &Stream) -> Result<Verdict> {
        let (signature, skipped) =
            (self.signature(), |why: &str| Ok(Verdict::Skipped(why.to_owned())));
        if !self.has_gradient_on(stream.device()) {
            return skipped("it has no gradient here");
        }
        let widest = [DType::F64, DType::C128, DType::F32, DType::C64];
        let Some(dtype) = widest.into_iter().find(|it| self.dtypes().contains(it)).or(
            // The inputs that vary then have dtypes of their own.
            self.dtypes().iter().copied().find(|it| !it.real().is_float()),
        ) else {
            return skipped("differences need float32 or float64");
        };
        let example = Example::new(self, stream, dtype)?;
        let is_single = example
            .inputs
            .iter()
            .flatten()
            .any(|it| it.is_inexact() && it.dtype.real() != DType::F64);
        let check = match is_single {
            true => Check::default().step(1e-2).tolerances(2e-2, 2e-3),
            false => Check::default(),
        };
        for (position, argument) in signature.inputs.iter().enumerate() {
            let Some(input) = example.inputs[position]
                .as_ref()
                .filter(|it| it.is_inexact() && !argument.is_constant())
            else {
                continue;
            };
            let wide = |it: &Array| {
                it.astype(if it.dtype.is_complex() { DType::C128 } else { DType::F64 })
            };
            let outcome = check.probes(16).run(&[wide(input)?], |moved| {
                let (mut inputs, operator) = (example.copied()?.inputs, self.fresh());
                inputs[position] = Some(moved[0].astype(input.dtype)?);
                let named = signature
                    .inputs
                    .iter()
                    .zip(&inputs)
                    .filter_map(|(it, array)| Some((it.name, array.as_ref()?)));
                let call =
                    named.fold(operator.call(&[]), |call, (name, array)| call.input(name, array));
                let outputs = example
                    .attributes()
                    .fold(call, |call, (name, value)| call.attribute(name, value))
                    .run()?;
                let shown = signature.outputs.iter().filter(|it| !it.is_hidden()).zip(&outputs);
                shown
                    .filter(|(it, array)| !it.is_constant() && array.is_inexact())
                    .map(|(_, it)| wide(it))
                    .collect()
            });
            if let Err(error) = outcome {
                return Ok(Verdict::Failed(format!("for `{}`: {error}", argument.name)));
            }
        }
        Ok(Verdict::Passed)
    }
}
