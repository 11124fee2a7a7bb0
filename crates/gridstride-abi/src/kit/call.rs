//! What an operator's functions are given.

use std::cell::Cell;
use std::ffi::CStr;
use std::ops::Deref;

use gridstride_runtime::guest;

use super::services::succeeded;
use crate::error::{Error, Result};
use crate::host::shape_text;
use crate::signature::{Argument, Signature};
use crate::{Buffer, DType, HasDType, Stream, ensure, sys};

const INPUTS: usize = 0;
const OUTPUTS: usize = 1;
const OUTPUT_GRADIENTS: usize = 2;
const INPUT_GRADIENTS: usize = 3;

/// The attributes, shapes and dtypes of a call, by their names in the [`Signature`].
pub struct Call<'a> {
    raw: &'a sys::Call,
    signature: &'static Signature,
    /// A bit for each tensor of each list that has been handed out for writing.
    taken: [Cell<u64>; 4],
}

/// A call before there are outputs. It has no elements.
pub struct Infer<'a>(pub(super) Call<'a>);

/// A forward pass. Its buffers are contiguous, and only this thread can use them, until the call ends.
pub struct Forward<'a>(pub(super) Call<'a>, pub(super) &'a Stream);

/// A backward pass, with buffers like those of a [`Forward`].
pub struct Backward<'a>(pub(super) Call<'a>, pub(super) &'a Stream);

macro_rules! stages {
    ($($stage:ident),*) => {$(
        impl<'a> Deref for $stage<'a> {
            type Target = Call<'a>;

            fn deref(&self) -> &Call<'a> {
                &self.0
            }
        }
    )*};
}
stages!(Infer, Forward, Backward);

#[inline]
fn position(arguments: &[Argument], name: &str) -> Option<usize> {
    arguments.iter().position(|it| it.name == name)
}

#[cold]
fn undeclared(what: &str, name: &str) -> Error {
    Error::Failed(format!("its signature has no {what} `{name}`"))
}

impl<'a> Call<'a> {
    /// # Safety
    ///
    /// A host has made `raw` for an operator with this signature.
    #[inline]
    pub(super) unsafe fn new(raw: &'a sys::Call, signature: &'static Signature) -> Self {
        Self { raw, signature, taken: Default::default() }
    }

    /// The operator's.
    pub fn signature(&self) -> &'static Signature {
        self.signature
    }

    /// Whether this input was given.
    pub fn has(&self, name: &str) -> bool {
        self.named(name).is_ok()
    }

    /// The dtype of an input or an output.
    #[inline]
    pub fn dtype(&self, name: &str) -> Result<DType> {
        dtype(name, self.named(name)?)
    }

    /// The shape of an input or an output, which must have `N` axes.
    pub fn shape<const N: usize>(&self, name: &str) -> Result<[usize; N]> {
        let extents = self.extents(name)?;
        extents.try_into().map_err(|_| {
            Error::Shape(format!("`{name}` has shape {}, but needs {N} axes", shape_text(extents)))
        })
    }

    /// The same, with any number of axes.
    #[inline]
    pub fn extents(&self, name: &str) -> Result<&'a [usize]> {
        self.named(name).map(extents)
    }

    /// An attribute whose default is a `bool`.
    #[inline]
    pub fn bool(&self, name: &str) -> Result<bool> {
        Ok(self.value(name, "bool")?.integer != 0)
    }

    /// An attribute whose default is an integer.
    #[inline]
    pub fn int(&self, name: &str) -> Result<i64> {
        Ok(self.value(name, "int")?.integer)
    }

    /// The same, which is refused if it is below `least`.
    pub fn size(&self, name: &str, least: usize) -> Result<usize> {
        let value = self.int(name)?;
        let size = usize::try_from(value).ok().filter(|it| *it >= least);
        size.ok_or_else(|| {
            Error::Value(format!("`{name}` is {value}, but must be at least {least}"))
        })
    }

    /// An attribute whose default is a float.
    #[inline]
    pub fn float(&self, name: &str) -> Result<f64> {
        Ok(self.value(name, "float")?.real)
    }

    /// An attribute whose default is text.
    pub fn text(&self, name: &str) -> Result<&'a str> {
        // SAFETY: the host has given such a value.
        let text = unsafe { CStr::from_ptr(self.value(name, "str")?.text) };
        text.to_str().map_err(|_| Error::Value(format!("`{name}` is not UTF-8")))
    }

    /// An attribute whose default is a list of integers.
    pub fn ints(&self, name: &str) -> Result<&'a [i64]> {
        // SAFETY: the host has given such a value.
        self.value(name, "list[int]").map(|it| unsafe { sys::items(it.integers, it.count) })
    }

    /// An attribute whose default is a list of floats.
    pub fn floats(&self, name: &str) -> Result<&'a [f64]> {
        // SAFETY: the host has given such a value.
        self.value(name, "list[float]").map(|it| unsafe { sys::items(it.reals, it.count) })
    }

    /// For a [`random`](Signature::random) operator: a seed, which the backward pass gets again.
    pub fn seed(&self) -> u64 {
        self.raw.seed
    }

    /// The dtype that `T` stands for.
    #[inline]
    pub(super) fn common_dtype(&self) -> Result<DType> {
        let common = self.signature.inputs.iter().enumerate().filter(|it| it.1.has_common_dtype());
        let mut given = common.filter_map(|(k, it)| Some(dtype(it.name, self.at(INPUTS, k)?)));
        given.next().unwrap_or(Ok(DType::F32))
    }

    #[inline]
    fn value(&self, name: &str, ty: &str) -> Result<&'a sys::Value> {
        let mut attributes = self.signature.attributes.iter();
        let position = attributes.position(|it| it.name == name && it.value.type_name() == ty);
        let position = position.ok_or_else(|| undeclared(&format!("{ty} attribute"), name))?;
        // SAFETY: the host has given a value for each.
        Ok(unsafe { &*self.raw.attributes.add(position) })
    }

    /// The list and the position of an input or an output.
    #[inline]
    fn find(&self, name: &str) -> Result<(usize, usize)> {
        let input = position(&self.signature.inputs, name).map(|it| (INPUTS, it));
        let output = || position(&self.signature.outputs, name).map(|it| (OUTPUTS, it));
        input.or_else(output).ok_or_else(|| undeclared("input or output", name))
    }

    #[inline]
    fn position_in(&self, list: usize, name: &str) -> Result<usize> {
        let (arguments, what) = match list {
            INPUTS => (&self.signature.inputs, "input"),
            _ => (&self.signature.outputs, "output"),
        };
        position(arguments, name).ok_or_else(|| undeclared(what, name))
    }

    #[inline]
    fn at(&self, list: usize, position: usize) -> Option<&'a sys::Tensor> {
        let list = self.raw.tensors[list];
        // SAFETY: a list is null, or has a pointer for each of the signature's positions.
        (!list.is_null()).then(|| unsafe { (*list.add(position)).as_ref() }).flatten()
    }

    #[inline]
    fn named(&self, name: &str) -> Result<&'a sys::Tensor> {
        let (list, position) = self.find(name)?;
        self.at(list, position).ok_or_else(|| absent(name))
    }

    /// The elements of a tensor that has some. It is handed out for writing only once.
    fn buffer<T: HasDType>(
        &self,
        name: &str,
        (list, position): (usize, usize),
        is_writable: bool,
    ) -> Result<Buffer<T>> {
        let tensor = self.at(list, position).ok_or_else(|| absent(name))?;
        self.claim::<T>(name, (list, position), tensor, is_writable)?;
        // SAFETY: the host lends these elements, apart from all others if they are written.
        Ok(unsafe { guest::buffer(tensor.data, extents(tensor).iter().product(), is_writable) })
    }

    fn claim<T: HasDType>(
        &self,
        name: &str,
        (list, position): (usize, usize),
        tensor: &sys::Tensor,
        is_writable: bool,
    ) -> Result<()> {
        let found = dtype(name, tensor)?;
        ensure!(found == T::DTYPE, Type, "`{name}` is {found}, but it takes that as {}", T::DTYPE);
        let (taken, bit) = (&self.taken[list], u64::from(is_writable) << position);
        ensure!(taken.replace(taken.get() | bit) & bit == 0, Failed, "it takes `{name}` twice");
        Ok(())
    }
}

#[cold]
fn absent(name: &str) -> Error {
    Error::Failed(format!("this call has no `{name}`"))
}

#[inline]
fn extents(tensor: &sys::Tensor) -> &[usize] {
    // SAFETY: a host's tensor has so many.
    unsafe { sys::items(tensor.shape, tensor.ndim as usize) }
}

#[inline]
fn dtype(name: &str, tensor: &sys::Tensor) -> Result<DType> {
    tensor.dtype().ok_or_else(|| Error::Type(format!("`{name}` has a dtype that it does not know")))
}

impl Infer<'_> {
    /// An extent that only the forward pass can know.
    pub const UNKNOWN: usize = sys::UNKNOWN;

    /// Says what an output will be.
    pub fn declare(&self, name: &str, dtype: DType, shape: &[usize]) -> Result<()> {
        self.declare_at(self.position_in(OUTPUTS, name)?, dtype, shape)
    }

    pub(super) fn declare_like_first(&self) -> Result<()> {
        let (name, first) = (self.signature.inputs[0].name, self.at(INPUTS, 0));
        let first = first.ok_or_else(|| absent(name))?;
        let dtype = dtype(name, first)?;
        (0..self.signature.outputs.len())
            .try_for_each(|k| self.declare_at(k, dtype, extents(first)))
    }

    fn declare_at(&self, position: usize, dtype: DType, shape: &[usize]) -> Result<()> {
        let raw = self.raw;
        let ndim = shape.len().try_into().unwrap_or(i32::MAX);
        // SAFETY: this thread is in the call.
        Ok(succeeded(unsafe {
            ((*raw.host).declare_output)(raw, position, sys::bit(dtype), ndim, shape.as_ptr())
        })?)
    }
}

impl Forward<'_> {
    /// Where the kernels run. A buffer that is made on it is scratch, which cannot outlast the call.
    pub fn stream(&self) -> &Stream {
        self.1
    }

    /// An input's elements. They can be written if it is [`mutated`](Argument::mutated).
    pub fn input<T: HasDType>(&self, name: &str) -> Result<Buffer<T>> {
        let position = self.position_in(INPUTS, name)?;
        self.buffer(name, (INPUTS, position), self.signature.inputs[position].is_mutated())
    }

    /// An output's elements. Unless it is [`zeroed`](Argument::zeroed), they are whatever its memory held.
    pub fn output<T: HasDType>(&self, name: &str) -> Result<Buffer<T>> {
        let position = self.position_in(OUTPUTS, name)?;
        let is_late = self.signature.outputs[position].is_sized_at_run_time();
        ensure!(!is_late, Failed, "`{name}` is sized at run time: take it with `allocate`");
        self.buffer(name, (OUTPUTS, position), true)
    }

    /// The same for one that is [`sized_at_run_time`](Argument::sized_at_run_time).
    pub fn allocate<T: HasDType>(&self, name: &str, shape: &[usize]) -> Result<Buffer<T>> {
        let (position, declared) = (self.position_in(OUTPUTS, name)?, self.named(name)?);
        let (raw, ndim, mut data) = (self.raw, declared.ndim as usize, 0);
        ensure!(shape.len() == ndim, Failed, "it declares `{name}` with {ndim} axes");
        self.claim::<T>(name, (OUTPUTS, position), declared, true)?;
        // SAFETY: this thread is in the call, and the memory is new.
        unsafe {
            succeeded(((*raw.host).allocate_output)(raw, position, shape.as_ptr(), &mut data))?;
            Ok(guest::buffer(data, shape.iter().product(), true))
        }
    }
}

impl Backward<'_> {
    /// As in a [`Forward`].
    pub fn stream(&self) -> &Stream {
        self.1
    }

    /// The elements of an input or an output that is [`saved`](Argument::saved).
    pub fn saved<T: HasDType>(&self, name: &str) -> Result<Buffer<T>> {
        let place @ (list, position) = self.find(name)?;
        let argument = &[&self.signature.inputs, &self.signature.outputs][list][position];
        let is_saved = argument.is_saved() || argument.is_hidden();
        ensure!(is_saved, Failed, "it reads `{name}`, which its signature must declare as `saved`");
        self.buffer(name, place, false)
    }

    /// The gradient of an output that is not constant.
    pub fn output_gradient<T: HasDType>(&self, name: &str) -> Result<Buffer<T>> {
        self.buffer(name, (OUTPUT_GRADIENTS, self.position_in(OUTPUTS, name)?), false)
    }

    /// Room for an input's gradient, if that is wanted. Its values are as a new output's.
    pub fn input_gradient<T: HasDType>(&self, name: &str) -> Result<Option<Buffer<T>>> {
        let position = self.position_in(INPUTS, name)?;
        let wanted = self.at(INPUT_GRADIENTS, position);
        wanted.map(|_| self.buffer(name, (INPUT_GRADIENTS, position), true)).transpose()
    }
}
