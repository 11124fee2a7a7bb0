//! Calls an operator's functions.

use std::cell::RefCell;
use std::ptr;
use std::sync::PoisonError;

use gridstride_runtime::{Loan, Memory};
use smallvec::SmallVec;

use super::few;
use super::operator::Operator;
use super::services::{Frame, SERVICES, Stage};
use crate::error::{Error, Result};
use crate::value::Value;
use crate::{DType, DeviceId, Stream, ensure, sys};

/// Which way an operator runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// From the inputs to the outputs.
    Forward,
    /// From the outputs' gradients to the inputs'.
    Backward,
}

/// An array, as an operator sees it.
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    /// The type of its elements.
    pub dtype: DType,
    /// Its extents.
    pub shape: &'a [usize],
    /// Its steps, in elements.
    pub strides: &'a [isize],
    /// Its memory, and the address of the element whose indices are zero, unless it is an outline.
    pub place: Option<(&'a Memory, u64)>,
}

/// The inputs, the outputs, the outputs' gradients and the inputs'. A forward pass has no gradients.
pub type Tensors<'a> = [&'a [Option<Tensor<'a>>]; 4];

/// What an output will be. One that is sized at run time may have [`UNKNOWN`](sys::UNKNOWN) extents.
#[derive(Clone, Debug)]
pub struct Outline {
    /// The type of its elements.
    pub dtype: DType,
    /// Its extents.
    pub shape: SmallVec<[usize; 4]>,
}

/// One for each output.
pub type Outlines = SmallVec<[Outline; 2]>;

/// Makes the output at this position with this shape, and returns its address.
pub type Allocate<'a> = &'a dyn Fn(usize, &[usize]) -> Result<u64>;

/// The tensors of a call in C's form, which point into the originals.
struct Flat {
    tensors: SmallVec<[Option<sys::Tensor>; 4]>,
    counts: [usize; 4],
}

/// The same with shapes and strides of its own, for a graph to keep.
struct Kept(Flat, #[allow(dead_code, reason = "it is pointed to")] Vec<(Vec<usize>, Vec<isize>)>);

// SAFETY: it points only into itself, and to memory that the graph keeps.
unsafe impl Send for Kept {}
// SAFETY: as above, and nothing changes it.
unsafe impl Sync for Kept {}

impl Flat {
    #[inline(always)]
    fn new(device: DeviceId, all: Tensors<'_>) -> Self {
        let mut tensors = SmallVec::new();
        for list in all {
            for tensor in list {
                tensors.push(tensor.as_ref().map(|&Tensor { dtype, shape, strides, place }| {
                    sys::Tensor::new(place.map_or(0, |it| it.1), device, dtype, (shape, strides))
                }));
            }
        }
        Self { tensors, counts: [all[0].len(), all[1].len(), all[2].len(), all[3].len()] }
    }

    fn kept(mut self) -> Kept {
        let own = |tensor: &mut sys::Tensor| {
            let ndim = tensor.ndim as usize;
            // SAFETY: the originals are still there.
            let axes = unsafe {
                (sys::items(tensor.shape, ndim).to_vec(), sys::items(tensor.strides, ndim).to_vec())
            };
            (tensor.shape, tensor.strides) = (axes.0.as_ptr(), axes.1.as_ptr());
            axes
        };
        let axes = self.tensors.iter_mut().flatten().map(own).collect();
        Kept(self, axes)
    }
}

impl Operator {
    /// Checks the inputs, and says what the outputs will be.
    pub fn infer(
        &self,
        device: DeviceId,
        inputs: &[Option<Tensor<'_>>],
        values: &[Value],
    ) -> Result<Outlines> {
        // A bit for each output that has been declared.
        let (signature, mut declared) = (self.signature(), RefCell::new((0_u64, Outlines::new())));
        let mut infer = || {
            self.check_inputs(inputs)?;
            let Tensor { dtype, shape, .. } = inputs[0].expect("the first is not optional");
            for _ in &signature.outputs {
                declared.get_mut().1.push(Outline { dtype, shape: SmallVec::from_slice(shape) });
            }
            let Some(infer) = self.entry.raw.infer else { return Ok(()) };
            let mut flat = Flat::new(device, [inputs, &[], &[], &[]]);
            flat.tensors.iter_mut().flatten().for_each(|it| it.data = 0);
            // SAFETY: it has the inputs that it takes, and no memory.
            self.enter(&flat, values, Stage::Infer(&declared), |call| unsafe { infer(call) })?;
            match signature.outputs.get(declared.get_mut().0.trailing_ones() as usize) {
                Some(it) => {
                    Err(Error::Failed(format!("its `infer` does not declare `{}`", it.name)))
                }
                None => Ok(()),
            }
        };
        infer().map_err(|error: Error| error.of(signature.name))?;
        Ok(declared.into_inner().1)
    }

    /// Runs or queues a pass, or adds it to the stream's capture.
    ///
    /// # Safety
    ///
    /// The tensors are those that [`infer`](Self::infer) took and gave for these values, and their
    /// gradients. They are on the stream's device, and as the arguments' flags want them. What the
    /// pass writes overlaps nothing else, and nothing else writes the rest.
    pub unsafe fn run(
        &self,
        pass: Pass,
        stream: &Stream,
        tensors: Tensors<'_>,
        values: &[Value],
        allocate: Allocate<'_>,
    ) -> Result<()> {
        let (signature, device) = (self.signature(), stream.device());
        let Some(function) = self.function(pass, device) else {
            let what = if pass == Pass::Forward { "does not run" } else { "has no gradient" };
            return Err(Error::Failed(format!("{what} on {device}")).of(signature.name));
        };
        let is_written = |list: usize, position: usize| match pass {
            Pass::Forward => list == 1 || signature.inputs[position].is_mutated(),
            Pass::Backward => list == 3,
        };
        let uses = tensors.into_iter().enumerate().flat_map(|(list, all)| {
            let places =
                all.iter().enumerate().filter_map(|(k, it)| Some((k, it.as_ref()?.place?)));
            places.map(move |(position, (memory, _))| (memory, is_written(list, position)))
        });
        let flat = Flat::new(device, tensors);
        if stream.is_capturing() {
            ensure!(
                !signature.outputs.iter().any(|it| it.is_sized_at_run_time()),
                Value,
                "{}: cannot be captured, since an output is sized at run time",
                signature.name
            );
            let (operator, kept, values) = (self.clone(), flat.kept(), values.to_vec());
            return Ok(stream.lend_later(signature.name, uses, move |loan| {
                let (kept, never) = (&kept, |_, _: &[_]| unreachable!("no output is sized late"));
                // SAFETY: the caller's promise, and the graph keeps the memory.
                let outcome = unsafe { operator.run_on(loan, function, &kept.0, &values, &never) };
                outcome.map_err(|error| match error {
                    Error::Device(error) => error,
                    other => crate::Error::Operator(other.to_string()),
                })
            })?);
        }
        let mut outcome = Ok(());
        let lent = stream.lend(signature.name, uses, |loan| {
            // SAFETY: the caller's promise.
            outcome = unsafe { self.run_on(loan, function, &flat, values, allocate) };
            Ok(())
        });
        outcome.and(lent.map_err(Error::Device))
    }

    unsafe fn run_on(
        &self,
        loan: &Loan<'_>,
        function: sys::Function,
        flat: &Flat,
        values: &[Value],
        allocate: Allocate<'_>,
    ) -> Result<()> {
        let mut state =
            self.state.as_ref().map(|it| it.lock().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: the caller's promise, and the lock.
        let run = |call: &mut sys::Call| unsafe {
            if let Some((state, create)) = state.as_mut().zip(self.entry.raw.create) {
                if state.pointer.is_none() {
                    let mut pointer = ptr::null_mut();
                    match create(call, &mut pointer) {
                        sys::OK => state.pointer = Some(pointer),
                        failure => return failure,
                    }
                }
                call.state = state.pointer.unwrap_or_default();
            }
            function(call)
        };
        self.enter(flat, values, Stage::Run(loan, allocate), run)
            .map_err(|error| error.of(self.signature().name))
    }

    /// Gives `function` a call, and returns why it has failed.
    #[inline]
    fn enter(
        &self,
        flat: &Flat,
        values: &[Value],
        stage: Stage<'_>,
        function: impl FnOnce(&mut sys::Call) -> sys::Status,
    ) -> Result<()> {
        let mut texts = Vec::new();
        let attributes = few::<[_; 8]>(values.iter().map(|it| it.to_raw(&mut texts)));
        let pointers = flat.tensors.iter().map(|it| it.as_ref().map_or(ptr::null(), ptr::from_ref));
        let (pointers, mut tensors, mut start) = (few::<[_; 8]>(pointers), [ptr::null(); 4], 0);
        for (list, &count) in tensors.iter_mut().zip(&flat.counts).filter(|it| *it.1 > 0) {
            *list = pointers[start..].as_ptr();
            start += count;
        }
        let frame = Frame { entry: self.entry, stage, failure: RefCell::default() };
        let mut call = sys::Call {
            size: size_of::<sys::Call>(),
            host: &SERVICES,
            context: ptr::from_ref(&frame).cast(),
            data: self.entry.raw.data,
            state: ptr::null_mut(),
            attributes: attributes.as_ptr(),
            tensors,
            seed: match values.last() {
                Some(Value::Int(seed)) if self.signature().is_random => seed.cast_unsigned(),
                _ => 0,
            },
            stream: 0,
            multiprocessors: 0,
            shared_bytes: 0,
        };
        if let Stage::Run(loan, _) = stage
            && let Some(handle) = loan.handle()
        {
            let limits = loan.stream().limits();
            (call.stream, call.multiprocessors, call.shared_bytes) =
                (handle, limits.multiprocessors(), limits.shared_bytes());
        }
        // A failure counts even if the function overlooks it.
        match (function(&mut call), frame.failure.into_inner()) {
            (sys::OK, None) => Ok(()),
            (_, Some(error)) => Err(error),
            (status, None) => {
                Err(Error::from_status(status, format!("failed with status {status}")))
            }
        }
    }
}
