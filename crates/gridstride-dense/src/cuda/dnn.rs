//! Convolutions, by those of cuDNN's algorithms that give the same bits in every run.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};

use gridstride_kernels::DType;
use gridstride_kernels::by_dtype::Run;
use gridstride_runtime::libraries::{self, Handle, Library};
use gridstride_runtime::{Memory, Result, Stream};

use crate::{Convolution, Unknown};

static CUDNN: Library = Library::new("cuDNN", [9, 9], &[]);

const CHANNELS_FIRST: c_int = 0;
const CROSS_CORRELATION: c_int = 1;
const TENSOR_CORES: c_int = 1;
/// It rules out TF32.
const PLAIN_ARITHMETIC: c_int = 3;
/// More than cuDNN has for any pass.
const ALGORITHMS: usize = 16;
/// An algorithm may take this many bytes, or else as many as its three tensors have.
const WORKSPACE: usize = 256 << 20;
/// A stream forgets its plans when it has this many, as it may with inputs of any length.
const MOST_PLANS: usize = 1024;

/// The names of a pass's functions: for ranking the algorithms, for one's workspace, and for running.
fn functions(unknown: Unknown) -> [&'static str; 3] {
    match unknown {
        Unknown::Output => [
            "cudnnGetConvolutionForwardAlgorithm_v7",
            "cudnnGetConvolutionForwardWorkspaceSize",
            "cudnnConvolutionForward",
        ],
        Unknown::Input => [
            "cudnnGetConvolutionBackwardDataAlgorithm_v7",
            "cudnnGetConvolutionBackwardDataWorkspaceSize",
            "cudnnConvolutionBackwardData",
        ],
        Unknown::Weight => [
            "cudnnGetConvolutionBackwardFilterAlgorithm_v7",
            "cudnnGetConvolutionBackwardFilterWorkspaceSize",
            "cudnnConvolutionBackwardFilter",
        ],
    }
}

/// The positions among input, weight and output that cuDNN takes first and second, and that it writes.
fn order(unknown: Unknown) -> [usize; 3] {
    match unknown {
        Unknown::Output => [0, 1, 2],
        Unknown::Input => [1, 2, 0],
        Unknown::Weight => [0, 2, 1],
    }
}

/// `cudnnConvolutionFwdAlgoPerf_t`, and its likes for the other passes.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Ranked {
    algorithm: c_int,
    status: c_int,
    time: f32,
    memory: usize,
    is_deterministic: c_int,
    arithmetic: c_int,
    reserved: [c_int; 3],
}

/// One of cuDNN's objects, with the function that destroys it.
struct Owned(usize, &'static str);

impl Owned {
    fn new(create: &'static str, destroy: &'static str) -> Result<Self> {
        let mut handle = 0_usize;
        // SAFETY: each such function takes a pointer to a handle.
        unsafe { call!(CUDNN[create, create](&raw mut handle)) }.map(|()| Self(handle, destroy))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        _ = unsafe { call!(CUDNN[self.1, self.1](self.0)) };
    }
}

struct Plan {
    /// The input, the weight and the output.
    tensors: [Owned; 3],
    convolution: Owned,
    algorithm: c_int,
    workspace: usize,
}

struct Dnn {
    /// `None` where no algorithm suits.
    plans: HashMap<(Convolution, Unknown, DType), Option<Plan>>,
    handle: Owned,
}

impl Handle for Dnn {
    fn new(stream: *mut c_void) -> Result<Self> {
        let handle = Owned::new("cudnnCreate", "cudnnDestroy")?;
        // SAFETY: the arguments have the types of cudnn.h.
        unsafe { call!(CUDNN.cudnnSetStream(handle.0, stream))? };
        Ok(Self { plans: HashMap::new(), handle })
    }
}

fn data_type(dtype: DType) -> c_int {
    match dtype {
        DType::F32 => 0,
        DType::F64 => 1,
        DType::F16 => 2,
        DType::BF16 => 9,
        _ => unreachable!("no convolution has {dtype}"),
    }
}

/// cuDNN needs two axes in space, so a single one gets this before it.
fn ints(values: &[usize], spatial: usize, filler: c_int) -> Vec<c_int> {
    let mut all = Vec::from_iter(values.iter().map(|it| *it as c_int));
    if spatial == 1 {
        all.insert(all.len() - 1, filler);
    }
    all
}

/// The descriptors, and the best-ranked algorithm that is repeatable and not too greedy.
fn plan(handle: usize, it: &Convolution, unknown: Unknown, dtype: DType) -> Result<Option<Plan>> {
    let (ty, spatial) = (data_type(dtype), it.stride.len());
    let arithmetic = if dtype == dtype.wide() { PLAIN_ARITHMETIC } else { TENSOR_CORES };
    // SAFETY: the arguments have the types of cudnn.h, and each array is as long as it is said to be.
    unsafe {
        let tensor = |shape: &[usize]| {
            let own = Owned::new("cudnnCreateTensorDescriptor", "cudnnDestroyTensorDescriptor")?;
            let extents = ints(shape, spatial, 1);
            let strides =
                Vec::from_iter((1..=extents.len()).map(|k| extents[k..].iter().product::<c_int>()));
            let rank = extents.len() as c_int;
            call!(CUDNN.cudnnSetTensorNdDescriptor(
                own.0,
                ty,
                rank,
                extents.as_ptr(),
                strides.as_ptr()
            ))
            .map(|()| own)
        };
        let (weight, extents) = (
            Owned::new("cudnnCreateFilterDescriptor", "cudnnDestroyFilterDescriptor")?,
            ints(&it.shapes[1], spatial, 1),
        );
        call!(CUDNN.cudnnSetFilterNdDescriptor(
            weight.0,
            ty,
            CHANNELS_FIRST,
            extents.len() as c_int,
            extents.as_ptr()
        ))?;
        let tensors = [tensor(&it.shapes[0])?, weight, tensor(&it.shapes[2])?];

        let convolution =
            Owned::new("cudnnCreateConvolutionDescriptor", "cudnnDestroyConvolutionDescriptor")?;
        let [padding, stride, dilation] = [(&it.padding, 0), (&it.stride, 1), (&it.dilation, 1)]
            .map(|(all, filler)| ints(all, spatial, filler));
        call!(CUDNN.cudnnSetConvolutionNdDescriptor(
            convolution.0,
            stride.len() as c_int,
            padding.as_ptr(),
            stride.as_ptr(),
            dilation.as_ptr(),
            CROSS_CORRELATION,
            data_type(dtype.wide()),
        ))?;
        call!(CUDNN.cudnnSetConvolutionGroupCount(convolution.0, it.groups as c_int))?;
        call!(CUDNN.cudnnSetConvolutionMathType(convolution.0, arithmetic))?;

        let ([rank, measure, _], [first, second, out]) =
            (functions(unknown), order(unknown).map(|k| tensors[k].0));
        let (mut ranked, mut count) = ([Ranked::default(); ALGORITHMS], 0 as c_int);
        let most = ALGORITHMS as c_int;
        if call!(CUDNN[rank, rank](handle, first, second, convolution.0, out, most, &raw mut count, ranked.as_mut_ptr())).is_err() {
            return Ok(None);
        }
        let room = WORKSPACE
            .max(it.shapes.iter().map(|it| it.iter().product::<usize>() * dtype.size()).sum());
        for found in
            ranked[..count as usize].iter().filter(|it| it.status == 0 && it.is_deterministic == 1)
        {
            let (algorithm, mut workspace) = (found.algorithm, 0_usize);
            let measured = call!(CUDNN[measure, measure](handle, first, second, convolution.0, out, algorithm, &raw mut workspace));
            if measured.is_ok() && workspace <= room {
                return Ok(Some(Plan { tensors, convolution, algorithm, workspace }));
            }
        }
        Ok(None)
    }
}

/// Whether cuDNN is there, and can count the elements.
pub fn takes(stream: &Stream, it: &Convolution) -> bool {
    let counts = it.shapes.iter().map(|shape| shape.iter().product());
    let mut all =
        counts.chain([&it.stride, &it.padding, &it.dilation].into_iter().flatten().copied());
    all.all(|it: usize| c_int::try_from(it).is_ok()) && CUDNN.load(stream).is_ok()
}

pub unsafe fn convolve(
    stream: &Stream,
    it: &Convolution,
    unknown: Unknown,
    runs: [Run<'_>; 3],
) -> Result<bool> {
    let (positions @ [.., written], dtype, mut has_run) = (order(unknown), runs[0].dtype, false);
    let uses = positions.map(|k| (runs[k].memory, k == written));
    libraries::call(stream, "convolution", &uses, |Dnn { plans, handle }: &mut Dnn| {
        let key = (it.clone(), unknown, dtype);
        if !plans.contains_key(&key) {
            if plans.len() == MOST_PLANS {
                plans.clear();
            }
            plans.insert(key.clone(), plan(handle.0, it, unknown, dtype)?);
        }
        let Some(Plan { tensors, convolution, algorithm, workspace }) = &plans[&key] else {
            return Ok(());
        };
        let [first, second, out] = positions.map(|k| (tensors[k].0, runs[k].address(0)));
        let (one, zero) =
            (if dtype == DType::F64 { 1_f64.to_bits() } else { 1_f32.to_bits().into() }, 0_u64);
        let (memory, [.., run]) = (Memory::uninit(stream, *workspace as u128)?, functions(unknown));
        has_run = true;
        // SAFETY: the caller's promise, and the arguments have the types of cudnn.h.
        unsafe {
            call!(CUDNN[run, run](
                handle.0,
                &raw const one,
                first.0,
                first.1,
                second.0,
                second.1,
                convolution.0,
                *algorithm,
                memory.address(),
                *workspace,
                &raw const zero,
                out.0,
                out.1,
            ))
        }
    })?;
    Ok(has_run)
}
