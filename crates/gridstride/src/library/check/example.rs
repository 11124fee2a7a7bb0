//! A call with an operator's example, and the tests that vary it.

use crate::array::{self, Array, Error, Result, ensure, raw, stack};
use crate::library::passes::{Passes, allocate};
use crate::library::{Argument, Operator, Value};
use crate::random::Generator;
use crate::{Complex, DType, Device, Stream, s};

/// The outputs, the mutated inputs and the gradients of a run, each with words for it.
type Results = Vec<(String, Array)>;

/// The inputs of a call.
#[derive(Clone)]
pub struct Example<'a> {
    operator: &'a Operator,
    pub inputs: Vec<Option<Array>>,
}

impl<'a> Example<'a> {
    pub fn new(operator: &'a Operator, stream: &Stream, dtype: DType) -> Result<Self> {
        let random = Generator::new(1);
        let input = |argument: &Argument| {
            let (shape, own) = (&argument.example_shape, &argument.dtypes);
            let dtype = if own.contains(&dtype) { dtype } else { own[own.len() - 1] };
            let values = match &argument.example_values {
                Some(values) => Array::from_slice(stream, shape, values)?,
                None if dtype.real().is_float() => {
                    random.uniform(stream, shape, -1.0, 1.0, DType::F64)?
                }
                None => random.integers(stream, shape, 0..=1, DType::I64)?,
            };
            values.astype(dtype).map(Some)
        };
        Ok(Self {
            operator,
            inputs: operator.signature().inputs.iter().map(input).collect::<Result<_>>()?,
        })
    }

    pub fn attributes(&self) -> impl Iterator<Item = (&'static str, Value)> {
        self.operator.signature().attributes.iter().map(|it| (it.name, it.value.clone()))
    }

    fn with(&self, mut change: impl FnMut(usize, &Array) -> Result<Array>) -> Result<Self> {
        let inputs = self
            .inputs
            .iter()
            .enumerate()
            .map(|(k, it)| it.as_ref().map(|it| change(k, it)).transpose());
        Ok(Self { operator: self.operator, inputs: inputs.collect::<Result<_>>()? })
    }

    pub fn copied(&self) -> Result<Self> {
        self.with(|_, it| it.copy())
    }

    /// Runs both passes, with new state, into memory whose bytes are all `fill`.
    fn run(self, fill: u8) -> Result<Results> {
        let filled = |stream: &Stream, shape: &[usize], dtype: DType, is_zero: bool| {
            let (zeros, fill) = (
                allocate(stream, shape, dtype, true)?,
                fill >> if dtype == DType::Bool { 7 } else { 0 },
            );
            if is_zero {
                Ok(zeros)
            } else {
                raw::from_bytes(stream, shape, dtype, &vec![fill; zeros.size() * dtype.size()])
            }
        };
        let signature = self.operator.signature();
        let (passes, inputs) = (
            Passes::new(&self.operator.fresh(), self.attributes())?,
            Vec::from_iter(self.inputs.iter().map(Option::as_ref)),
        );
        let (outputs, first) = (
            passes.forward(&inputs, None, &filled)?,
            inputs[0].expect("the first is not optional"),
        );
        let mut results = Results::new();
        let named = signature.outputs.iter().zip(outputs.iter().map(Some));
        for (argument, array) in named.chain(
            signature.inputs.iter().zip(inputs.iter().copied()).filter(|it| it.0.is_mutated()),
        ) {
            results.extend(array.map(|it| (format!("`{}`", argument.name), it.clone())));
        }
        if self.operator.has_gradient_on(first.device()) {
            let random = Generator::new(2);
            let noise =
                |it: &Array| random.uniform(first.stream(), &it.shape, -1.0, 1.0, DType::F64);
            let given = outputs.iter().map(noise).collect::<Result<Vec<_>>>()?;
            let [outputs, given] =
                [&outputs[..], &given].map(|all| Vec::from_iter(all.iter().map(Some)));
            let found =
                passes.backward([&inputs, &outputs, &given], &vec![true; inputs.len()], &filled)?;
            let named = signature.inputs.iter().zip(found);
            results.extend(named.filter_map(|(it, array)| {
                Some((format!("the gradient of `{}`", it.name), array?))
            }));
        }
        first.stream().wait()?;
        Ok(results)
    }

    pub fn runs(&self) -> Result<()> {
        let (arguments, used) = (&self.operator.signature().inputs, self.copied()?);
        used.clone().run(0)?;
        for ((argument, before), after) in
            arguments.iter().zip(self.inputs.iter().flatten()).zip(used.inputs.iter().flatten())
        {
            let is_kept = argument.is_mutated() || raw::to_bytes(before)? == raw::to_bytes(after)?;
            ensure!(
                is_kept,
                Value,
                "it writes `{}`, which it does not declare as mutated",
                argument.name
            );
        }
        let mut fewer = self.copied()?;
        arguments
            .iter()
            .zip(&mut fewer.inputs)
            .filter(|it| it.0.is_optional())
            .for_each(|it| *it.1 = None);
        if fewer.inputs.iter().any(Option::is_none) { fewer.run(0).map(drop) } else { Ok(()) }
    }

    pub fn is_written(&self) -> Result<()> {
        let problem = "is not wholly written, or is added to without being declared as zeroed";
        compare(&self.copied()?.run(0)?, &self.copied()?.run(0xff)?, problem)
    }

    pub fn takes_strides(&self) -> Result<()> {
        let with_gaps = |_, it: &Array| stack(&[it.clone(), it.clone()], -1)?.index(s![..., 1]);
        let shifted = |_, it: &Array| {
            let flat = it.flattened()?;
            array::concat(&[Array::zeros(it.stream(), &[1], it.dtype)?, flat], 0)?
                .index(s![1..])?
                .reshaped(&it.shape)
        };
        let expected = self.copied()?.run(0)?;
        compare(&expected, &self.with(with_gaps)?.run(0)?, "changes if the inputs have gaps")?;
        compare(
            &expected,
            &self.with(shifted)?.run(0)?,
            "changes if the inputs start at an odd address",
        )
    }

    /// Each axis of each input in turn, and that axis of all at once.
    pub fn takes_empty_axes(&self) -> Result<()> {
        let axes = self.inputs.iter().flatten().map(Array::ndim).max().unwrap_or(0);
        let choices = (0..self.inputs.len()).map(Some).chain([None]);
        for (chosen, axis) in choices.flat_map(|it| (0..axes).map(move |axis| (it, axis))) {
            let emptied = self.with(|position, it| {
                let mut shape = it.shape.clone();
                match shape.get_mut(axis).filter(|_| chosen.is_none_or(|it| it == position)) {
                    Some(extent) => *extent = 0,
                    None => return it.copy(),
                }
                Array::zeros(it.stream(), &shape, it.dtype)
            })?;
            let shapes = Vec::from_iter(
                emptied.inputs.iter().flatten().map(|it| array::Shape(&it.shape).to_string()),
            );
            let both = || {
                compare(
                    &emptied.copied()?.run(0)?,
                    &emptied.copied()?.run(0xff)?,
                    "is not wholly written",
                )
            };
            // What `infer` refuses never runs.
            let inputs = Vec::from_iter(emptied.inputs.iter().map(Option::as_ref));
            match Passes::new(self.operator, self.attributes())?.infer(&inputs) {
                Err(Error::Shape(_) | Error::Value(_)) => Ok(()),
                outcome => outcome.and_then(|_| both()),
            }
            .map_err(|error| Error::Value(format!("with shapes {}: {error}", shapes.join(", "))))?;
        }
        Ok(())
    }

    pub fn agrees_with(&self, other: &Device) -> Result<()> {
        let expected = self.with(|_, it| it.to_device(other)?.copy())?.run(0)?;
        compare(&expected, &self.copied()?.run(0)?, &format!("is not as on {}", other.id()))
    }
}

/// Sums may be grouped in any way, so floats may differ by some roundings of the largest element.
fn compare(expected: &Results, found: &Results, problem: &str) -> Result<()> {
    for (what, expected) in expected {
        let Some((_, found)) = found.iter().find(|it| it.0 == *what) else { continue };
        let (first, second) = (array::Shape(&expected.shape), array::Shape(&found.shape));
        ensure!(
            expected.shape == found.shape,
            Value,
            "{what} {problem}: it has shape {first} or {second}"
        );
        let (dtype, expected, found) =
            (expected.dtype, expected.numbers("check")?, found.numbers("check")?);
        let largest = expected
            .iter()
            .map(|it| it.to_complex().norm())
            .filter(|it| it.is_finite())
            .fold(0.0, f64::max);
        let shown = |it: Complex<f64>| {
            if dtype.is_complex() { it.to_string() } else { format!("{:?}", it.re) }
        };
        let tolerance = largest * tolerance(dtype);
        for (place, (a, b)) in expected.into_iter().zip(found).enumerate() {
            let (x, y) = (a.to_complex(), b.to_complex());
            let is_close = a == b
                || tolerance > 0.0 && (x - y).norm() <= tolerance
                || x.is_nan() && y.is_nan();
            ensure!(
                is_close,
                Value,
                "{what} {problem}: element {place} is {} or {}",
                shown(x),
                shown(y)
            );
        }
    }
    Ok(())
}

fn tolerance(dtype: DType) -> f64 {
    match dtype.real() {
        DType::BF16 => 3e-2,
        DType::F16 => 4e-3,
        DType::F32 => 1e-4,
        DType::F64 => 1e-10,
        _ => 0.0,
    }
}
