//! An operator's passes over arrays, apart from autograd. The Python module also gives them PyTorch's.

use std::cell::RefCell;

use gridstride_abi::host::{Outline, Outlines, Pass, Tensor, Values, few};
pub use gridstride_abi::host::{SEED, UNKNOWN};
use gridstride_abi::library::Error as OwnError;
use gridstride_runtime::Memory;
use smallvec::SmallVec;

use super::{Argument, Operator, Value};
use crate::array::storage::{Storage, locked, same_device};
use crate::array::{Array, Data, Result, Shape, ensure, fail};
use crate::{DType, DeviceId, Stream};

/// A place for each input or output.
pub type Slots<T> = SmallVec<[Option<T>; 4]>;

/// Makes a contiguous array on the stream's device, which is zeros if it says so.
pub type Allocate<'a> = &'a dyn Fn(&Stream, &[usize], DType, bool) -> Result<Array>;

/// One of ours, also during a capture.
#[inline]
pub fn allocate(stream: &Stream, shape: &[usize], dtype: DType, is_zero: bool) -> Result<Array> {
    // Stale bytes are no `bool`, and our simulator does not see what a library writes.
    let is_zero = is_zero || dtype == DType::Bool || stream.device() == DeviceId::Sim;
    let memory = if is_zero { Memory::zeros } else { Memory::uninit };
    match stream.is_capturing() {
        true => Array::allocated(&stream.direct(), shape, dtype, |_, bytes| memory(stream, bytes)),
        false => Array::allocated(stream, shape, dtype, memory),
    }
}

/// An operator with the values of its attributes.
pub struct Passes {
    pub(super) operator: Operator,
    values: Values,
}

#[inline]
fn tensor(array: &Array) -> Tensor<'_> {
    let place = match &array.data {
        Data::Stored(storage) if array.size() == 0 => Some((&storage.memory, 0)),
        Data::Stored(storage) => array.address(array.origin).map(|it| (&storage.memory, it)),
        _ => None,
    };
    Tensor { dtype: array.dtype, shape: &array.shape, strides: &array.strides, place }
}

#[inline(always)]
fn tensors<'a>(arrays: impl IntoIterator<Item = Option<&'a Array>>) -> Slots<Tensor<'a>> {
    few(arrays.into_iter().map(|it| it.map(tensor)))
}

#[inline]
fn device(inputs: &[Option<&Array>]) -> DeviceId {
    inputs.iter().flatten().next().map_or(DeviceId::Cpu, |it| it.device())
}

/// The array, or a copy if the operator cannot take it as it is.
fn suited(argument: &Argument, array: &Array) -> Result<Array> {
    array.storage(argument.name)?;
    if argument.is_strided() { Ok(array.detach()) } else { array.detach().contiguous() }
}

impl Passes {
    /// Checks the attributes.
    #[inline]
    pub fn new<'a>(
        operator: &Operator,
        attributes: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Result<Self> {
        Ok(Self { operator: operator.clone(), values: operator.0.bind(attributes)? })
    }

    /// The dtype and the shape of each output. Only the inputs' dtypes and shapes count.
    #[inline]
    pub fn infer(&self, inputs: &[Option<&Array>]) -> Result<Outlines> {
        Ok(self.operator.0.infer(device(inputs), &tensors(inputs.iter().copied()), &self.values)?)
    }

    /// All outputs, the hidden ones too.
    pub fn forward(
        &self,
        given: &[Option<&Array>],
        stream: Option<&Stream>,
        allocate: Allocate<'_>,
    ) -> Result<Vec<Array>> {
        // The tensors borrow these, so they come first.
        let copies;
        let (signature, device) = (self.operator.signature(), device(given));
        let mut read = tensors(given.iter().copied());
        let outlines = self.operator.0.infer(device, &read, &self.values)?;
        let (name, first) = (signature.name, given[0].expect("the first is not optional"));
        same_device(name, given.iter().flatten().copied())?;
        let stream = stream.unwrap_or(first.stream());
        ensure!(
            stream.device() == device,
            Value,
            "{name}: the arrays are on {device}, but the stream is on {}",
            stream.device()
        );
        copies = self.copies(given, stream)?;
        copies.iter().for_each(|(position, copy)| read[*position] = Some(tensor(copy)));
        let input = |k: usize| copies.iter().find(|it| it.0 == k).map(|it| &it.1).or(given[k]);

        let mut outputs = Vec::with_capacity(outlines.len());
        for (output, Outline { dtype, shape }) in signature.outputs.iter().zip(&outlines) {
            outputs.push(match output.is_sized_at_run_time() {
                true => {
                    let strides = SmallVec::from_elem(0, shape.len());
                    Array { dtype: *dtype, shape: shape.clone(), strides, ..first.outline() }
                }
                false => allocate(stream, shape, *dtype, output.is_zeroed())?,
            });
        }
        let (late, failure) = (RefCell::new(Vec::<(usize, Array)>::new()), RefCell::new(None));
        let allocate_late = |position: usize, shape: &[usize]| {
            let (output, mut late) = (&signature.outputs[position], late.borrow_mut());
            if late.iter().any(|it| it.0 == position) {
                return Err(OwnError::Failed(format!("it allocates `{}` twice", output.name)));
            }
            let made = allocate(stream, shape, outlines[position].dtype, output.is_zeroed());
            let made =
                made.map_err(|it| OwnError::Failed(failure.borrow_mut().insert(it).to_string()))?;
            Ok(tensor(&late.push_mut((position, made)).1).place.map_or(0, |it| it.1))
        };

        let mut uses = SmallVec::<[(&Storage, bool); 4]>::new();
        for (position, argument) in signature.inputs.iter().enumerate() {
            if let Some(input) = input(position) {
                uses.push((input.storage(name)?, argument.is_mutated()));
            }
        }
        let written = tensors(outputs.iter().map(Some));
        let all = [&read[..], &written, &[], &[]];
        // SAFETY: the outputs are new, and the copies and the locks keep the inputs apart.
        let outcome = locked(name, &mut uses, || unsafe {
            Ok(self.operator.0.run(Pass::Forward, stream, all, &self.values, &allocate_late)?)
        });
        outcome.map_err(|error| failure.take().unwrap_or(error))?;
        drop(written);

        for (position, copy) in copies.iter().filter(|it| signature.inputs[it.0].is_mutated()) {
            given[*position].expect("it was copied").detach().assign(copy)?;
        }
        for (position, made) in late.into_inner() {
            outputs[position] = made;
        }
        match outputs.iter().position(Array::is_traced).map(|k| signature.outputs[k].name) {
            Some(missing) => {
                Err(crate::Error::Operator(format!("{name}: it does not allocate `{missing}`"))
                    .into())
            }
            None => Ok(outputs),
        }
    }

    /// The same, for a caller that keeps what `allocate` makes: which of its calls made each output.
    pub fn forward_in_order(
        &self,
        inputs: &[Option<&Array>],
        allocate: Allocate<'_>,
    ) -> Result<Vec<usize>> {
        let made = RefCell::new(Vec::new());
        let noting = |stream: &Stream, shape: &[usize], dtype, is_zero| {
            allocate(stream, shape, dtype, is_zero).inspect(|it| made.borrow_mut().push(it.clone()))
        };
        let (outputs, made) = (self.forward(inputs, None, &noting)?, made.take());
        Ok(outputs
            .iter()
            .filter_map(|output| made.iter().position(|it| it.shares_storage(output)))
            .collect())
    }

    /// A copy of each input that has gaps, or shares memory with one that is written.
    #[inline]
    fn copies(&self, given: &[Option<&Array>], stream: &Stream) -> Result<Vec<(usize, Array)>> {
        let (signature, mut copies) = (self.operator.signature(), Vec::new());
        let name = signature.name;
        let inputs = signature.inputs.iter().zip(given).enumerate();
        let inputs = inputs.filter_map(|(k, (argument, array))| Some((k, argument, (*array)?)));
        for (position, argument, array) in inputs.clone() {
            array.storage(name)?;
            let mut written = inputs.clone().filter(|it| it.0 != position && it.1.is_mutated());
            let overlapping = written.find(|it| it.2.may_overlap(array)).map(|it| it.1.name);
            if argument.is_mutated() {
                array.check_writable(name)?;
                if let Some(other) = overlapping {
                    fail!(
                        Value,
                        "{name}: it writes `{}` and `{other}`, which may share memory",
                        argument.name
                    );
                }
            }
            if overlapping.is_some() || !(argument.is_strided() || array.is_contiguous()) {
                ensure!(
                    !stream.is_capturing(),
                    Value,
                    "{name}: a capture cannot copy `{}`, which has gaps or shares memory that is written",
                    argument.name
                );
                copies.push((position, array.detach().copy()?));
            }
        }
        Ok(copies)
    }

    /// The gradient of each input that is `wanted`. Of an input or an output that is not saved, only
    /// the dtype and the shape count. An output's missing gradient is zero.
    pub fn backward(
        &self,
        [inputs, outputs, gradients]: [&[Option<&Array>]; 3],
        wanted: &[bool],
        allocate: Allocate<'_>,
    ) -> Result<Slots<Array>> {
        let signature = self.operator.signature();
        self.check_outputs(inputs, outputs)?;
        let (name, stream) =
            (signature.name, inputs[0].expect("the first is not optional").stream());
        ensure!(
            gradients.len() == outputs.len() && wanted.len() == inputs.len(),
            Value,
            "{name}: each output needs a place for its gradient, and each input a wish"
        );
        let saved = |arguments: &[Argument], arrays: &[Option<&Array>]| {
            let save = |(argument, array): (&Argument, &Option<&Array>)| {
                let keep = |it| {
                    if argument.is_saved() { suited(argument, it) } else { Ok(Array::outline(it)) }
                };
                array.map(keep).transpose()
            };
            arguments.iter().zip(arrays).map(save).collect::<Result<Slots<_>>>()
        };
        let has_gradient =
            |argument: &Argument, array: &&Array| !argument.is_constant() && array.is_inexact();
        let mut lists = [
            saved(&signature.inputs, inputs)?,
            saved(&signature.outputs, outputs)?,
            Slots::new(),
            Slots::new(),
        ];
        for ((argument, output), gradient) in signature.outputs.iter().zip(outputs).zip(gradients) {
            let dense = |output: &Array| {
                let Some(gradient) = gradient else {
                    return Array::zeros(stream, &output.shape, output.dtype);
                };
                ensure!(
                    gradient.shape == output.shape,
                    Shape,
                    "{name}: `{}` has shape {}, but its gradient {}",
                    argument.name,
                    Shape(&output.shape),
                    Shape(&gradient.shape)
                );
                gradient.detach().astype(output.dtype)?.contiguous()
            };
            lists[2].push(output.filter(|it| has_gradient(argument, it)).map(dense).transpose()?);
        }
        for ((argument, input), is_wanted) in signature.inputs.iter().zip(inputs).zip(wanted) {
            let room = |it: &Array| allocate(stream, &it.shape, it.dtype, argument.is_zeroed());
            lists[3].push(
                input
                    .filter(|it| *is_wanted && has_gradient(argument, it))
                    .map(room)
                    .transpose()?,
            );
        }

        let read = lists[..3].iter().flatten().flatten();
        same_device(name, read.clone())?;
        let mut uses = SmallVec::<[_; 4]>::from_iter(read.filter_map(|it| match &it.data {
            Data::Stored(storage) => Some((&**storage, false)),
            _ => None,
        }));
        let all = lists.each_ref().map(|list| tensors(list.iter().map(Option::as_ref)));
        let never =
            |_, _: &[_]| Err(OwnError::Failed("only a forward pass can allocate".to_owned()));
        // SAFETY: the outputs fit the inputs. The inputs' gradients are new, and the rest is locked.
        locked(name, &mut uses, || unsafe {
            Ok(self.operator.0.run(
                Pass::Backward,
                stream,
                all.each_ref().map(|it| &it[..]),
                &self.values,
                &never,
            )?)
        })?;
        drop((all, uses));
        let [.., gradients] = lists;
        Ok(gradients)
    }

    /// Fails unless a forward pass could have made these outputs.
    fn check_outputs(&self, inputs: &[Option<&Array>], outputs: &[Option<&Array>]) -> Result<()> {
        let fits = |(outline, output): (&Outline, &Option<&Array>)| {
            output.is_some_and(|it| {
                let mut extents = outline.shape.iter().zip(&it.shape);
                (it.dtype, it.ndim()) == (outline.dtype, outline.shape.len())
                    && extents.all(|(declared, found)| [*found, UNKNOWN].contains(declared))
            })
        };
        let outlines = self.infer(inputs)?;
        ensure!(
            outlines.len() == outputs.len() && outlines.iter().zip(outputs).all(fits),
            Shape,
            "{}: the outputs are not those of these inputs",
            self.operator.signature().name
        );
        Ok(())
    }
}
