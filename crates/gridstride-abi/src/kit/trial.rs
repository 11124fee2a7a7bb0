//! A small host, for an operator's own tests.

use std::cell::RefCell;

use gridstride_lang::element;
use gridstride_lang::view::dense;
use gridstride_runtime::Memory;

use super::Operator;
use super::export::{describe, library};
use crate::error::{Error, Result};
use crate::host::{self, Pass, Tensor};
use crate::signature::Argument;
use crate::value::Value;
use crate::{Buffer, DType, HasDType, Stream, ensure};

/// Calls an operator through the ABI, as a host does, with values from slices.
///
/// On [`Device::sim`](crate::Device::sim) it runs the GPU's code, and finds races and accesses out of
/// bounds.
pub struct Trial {
    operator: host::Operator,
    stream: Stream,
    attributes: Vec<(String, Value)>,
    /// As in [`host::Tensors`].
    lists: [Vec<Option<Held>>; 4],
}

struct Held {
    dtype: DType,
    shape: Vec<usize>,
    strides: Vec<isize>,
    memory: Option<Memory>,
}

impl Held {
    fn new(dtype: DType, shape: &[usize], memory: Option<Memory>) -> Self {
        let mut strides = vec![0; shape.len()];
        dense(shape, false, &mut strides);
        Self { dtype, shape: shape.into(), strides, memory }
    }

    fn zeros(stream: &Stream, dtype: DType, shape: &[usize]) -> Result<Self> {
        let bytes =
            shape.iter().fold(dtype.size() as u128, |all, it| all.saturating_mul(*it as u128));
        Ok(Self::new(dtype, shape, Some(Memory::zeros(stream, bytes.min(u64::MAX.into()))?)))
    }

    fn with<T: HasDType>(stream: &Stream, shape: &[usize], values: &[T]) -> Result<Self> {
        let len = shape.iter().try_fold(1_usize, |all, it| all.checked_mul(*it));
        ensure!(
            len == Some(values.len()),
            Shape,
            "{} values cannot have shape {shape:?}",
            values.len()
        );
        Ok(Self::new(T::DTYPE, shape, Some(Buffer::from_slice(stream, values)?.into())))
    }

    fn tensor(&self) -> Tensor<'_> {
        let place = self.memory.as_ref().map(|it| (it, it.address()));
        Tensor { dtype: self.dtype, shape: &self.shape, strides: &self.strides, place }
    }
}

fn tensors(list: &[Option<Held>]) -> Vec<Option<Tensor<'_>>> {
    list.iter().map(|it| it.as_ref().map(Held::tensor)).collect()
}

impl Trial {
    /// A call of `O` on this device, with no inputs yet.
    pub fn new<O: Operator>(stream: &Stream) -> Result<Self> {
        let raw = library("trial", "", vec![describe::<O>()]);
        // SAFETY: the kit keeps to the ABI.
        let description =
            Box::leak(Box::new(unsafe { host::describe(&raw) }.map_err(Error::Failed)?));
        let operator = host::Operator::new(&description.entries[0]);
        let mut lists: [Vec<_>; 4] = Default::default();
        lists[0].resize_with(operator.signature().inputs.len(), || None);
        Ok(Self { operator, stream: stream.direct(), attributes: Vec::new(), lists })
    }

    /// Sets an input.
    pub fn input<T: HasDType>(
        &mut self,
        name: &str,
        shape: &[usize],
        values: &[T],
    ) -> Result<&mut Self> {
        let position = position(&self.operator.signature().inputs, name)?;
        self.lists[0][position] = Some(Held::with(&self.stream, shape, values)?);
        Ok(self.changed())
    }

    /// Sets an attribute.
    pub fn attribute(&mut self, name: &str, value: impl Into<Value>) -> &mut Self {
        self.attributes.push((name.to_owned(), value.into()));
        self.changed()
    }

    fn changed(&mut self) -> &mut Self {
        self.lists[1..].iter_mut().for_each(Vec::clear);
        self
    }

    /// Computes the outputs.
    pub fn forward(&mut self) -> Result<&mut Self> {
        let (signature, values) = (self.operator.signature(), self.changed().values()?);
        let outlines =
            self.operator.infer(self.stream.device(), &tensors(&self.lists[0]), &values)?;
        let output =
            |(it, argument): (&host::Outline, &Argument)| match argument.is_sized_at_run_time() {
                true => Ok(Some(Held::new(it.dtype, &it.shape, None))),
                false => Held::zeros(&self.stream, it.dtype, &it.shape).map(Some),
            };
        let mut outputs =
            outlines.iter().zip(&signature.outputs).map(output).collect::<Result<Vec<_>>>()?;
        let late = RefCell::new(Vec::new());
        let allocate = |position: usize, shape: &[usize]| {
            let held = Held::zeros(&self.stream, outlines[position].dtype, shape)?;
            let address = held.memory.as_ref().map_or(0, Memory::address);
            late.borrow_mut().push((position, held));
            Ok(address)
        };
        let all = [&tensors(&self.lists[0])[..], &tensors(&outputs), &[], &[]];
        // SAFETY: each tensor has memory of its own.
        unsafe { self.operator.run(Pass::Forward, &self.stream, all, &values, &allocate)? };
        late.into_inner().into_iter().for_each(|(position, held)| outputs[position] = Some(held));
        let is_whole = outputs.iter().flatten().all(|it| it.memory.is_some());
        ensure!(is_whole, Failed, "an output that is sized at run time was not allocated");
        self.lists[1] = outputs;
        Ok(self)
    }

    /// Computes the inputs' gradients from those of these outputs. The others' are zero.
    pub fn backward<T: HasDType>(&mut self, gradients: &[(&str, &[T])]) -> Result<&mut Self> {
        let (signature, values) = (self.operator.signature(), self.values()?);
        let zeros = |list: &[Option<Held>], arguments: &[Argument]| {
            let gradient = |(held, argument): (&Option<Held>, &Argument)| {
                let held = held
                    .as_ref()
                    .filter(|it| !argument.is_constant() && it.dtype.real().is_float());
                held.map(|it| Held::zeros(&self.stream, it.dtype, &it.shape)).transpose()
            };
            list.iter().zip(arguments).map(gradient).collect::<Result<Vec<_>>>()
        };
        let mut given = zeros(&self.lists[1], &signature.outputs)?;
        for (name, values) in gradients {
            let position = position(&signature.outputs, name)?;
            let Some(Some(held)) = given
                .get_mut(position)
                .filter(|it| it.as_ref().is_some_and(|it| it.dtype == T::DTYPE))
            else {
                return Err(Error::Type(format!(
                    "no forward pass gave `{name}` a gradient of {}",
                    T::DTYPE
                )));
            };
            *held = Held::with(&self.stream, &held.shape, values)?;
        }
        ensure!(!given.is_empty(), Failed, "there has been no forward pass");
        (self.lists[3], self.lists[2]) = (zeros(&self.lists[0], &signature.inputs)?, given);
        let (all, late) = (self.lists.each_ref().map(|it| tensors(it)), |_, _: &[_]| Ok(0));
        // SAFETY: each tensor has memory of its own, and the outputs are those of these inputs.
        unsafe {
            self.operator.run(
                Pass::Backward,
                &self.stream,
                all.each_ref().map(|it| &it[..]),
                &values,
                &late,
            )?
        };
        Ok(self)
    }

    /// The elements of an output, or of an input.
    pub fn read<T: HasDType>(&self, name: &str) -> Result<Vec<T>> {
        let signature = self.operator.signature();
        match position(&signature.inputs, name) {
            Ok(position) => self.download(0, position, name),
            Err(_) => self.download(1, position(&signature.outputs, name)?, name),
        }
    }

    /// The elements of an input's gradient.
    pub fn gradient<T: HasDType>(&self, name: &str) -> Result<Vec<T>> {
        self.download(3, position(&self.operator.signature().inputs, name)?, name)
    }

    fn values(&self) -> Result<host::Values> {
        self.operator.bind(self.attributes.iter().map(|(name, value)| (&**name, value.clone())))
    }

    fn download<T: HasDType>(&self, list: usize, position: usize, name: &str) -> Result<Vec<T>> {
        let Some(Some(Held { dtype, shape, memory: Some(memory), .. })) =
            self.lists[list].get(position)
        else {
            return Err(Error::Failed(format!("nothing has been computed for `{name}`")));
        };
        ensure!(*dtype == T::DTYPE, Type, "`{name}` is {dtype}, not {}", T::DTYPE);
        let mut values = vec![element::zero::<T>(); shape.iter().product()];
        // SAFETY: both sides have these elements.
        unsafe { memory.download(0, values.as_mut_ptr().cast(), size_of_val(&values[..]))? };
        Ok(values)
    }
}

fn position(arguments: &[Argument], name: &str) -> Result<usize> {
    let position = arguments.iter().position(|it| it.name == name);
    position.ok_or_else(|| Error::Type(format!("the signature has no such `{name}`")))
}
