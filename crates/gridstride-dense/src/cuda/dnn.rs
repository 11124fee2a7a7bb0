//! Convolutions, by those of cuDNN's engines that narrow nothing and give the same bits in every run.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};

use gridstride_kernels::DType;
use gridstride_kernels::by_dtype::Run;
use gridstride_runtime::libraries::{self, Handle};
use gridstride_runtime::{Memory, Result, Stream};

use super::dnn_graph::{CUDNN, Context, Descriptor, Kind, Note, Value, attribute, unless_refused};
use crate::{Convolution, Unknown};

/// An engine may take this many bytes, and twice as many as its three tensors have. The fastest copy
/// those into another layout.
const WORKSPACE: usize = 256 << 20;
/// A stream forgets its plans when it has this many, as it may with inputs of any length.
const MOST_PLANS: usize = 1024;
/// The heuristic that ranks engines, and the one that lists those which take anything.
const HEURISTICS: [c_int; 2] = [0, 2];
/// The outputs of a group from which products can beat cuDNN, for the weight and for the input.
const OUTPUTS: (usize, usize) = (32, 384);
const CROSS_CORRELATION: c_int = 1;
/// What cuDNN knows the input, the weight and the output by.
const IDS: [i64; 3] = [1, 2, 3];

struct Plan {
    execution: Descriptor,
    workspace: usize,
    /// What it was made from, which it may refer to.
    _sources: Vec<Descriptor>,
}

struct Dnn {
    /// `None` where no engine suits.
    plans: HashMap<(Convolution, Unknown, DType), Option<Plan>>,
    context: Context,
}

impl Handle for Dnn {
    fn new(stream: *mut c_void) -> Result<Self> {
        Ok(Self { plans: HashMap::new(), context: Context::new(stream)? })
    }
}

fn data_type(dtype: DType) -> Value<'static> {
    Value::DataType(match dtype {
        DType::F32 => 0,
        DType::F64 => 1,
        DType::F16 => 2,
        DType::BF16 => 9,
        _ => unreachable!("no convolution has {dtype}"),
    })
}

/// cuDNN needs two axes in space, so a single one gets the `filler` before it.
fn sizes(it: &Convolution, values: &[usize], filler: i64) -> Vec<i64> {
    let mut all = Vec::from_iter(values.iter().map(|it| *it as i64));
    if it.stride.len() == 1 {
        all.insert(all.len() - 1, filler);
    }
    all
}

/// The graph of the one operation, and then its parts. The groups follow from the shapes.
fn graph(
    context: &Context,
    it: &Convolution,
    unknown: Unknown,
    dtype: DType,
) -> Result<[Descriptor; 6]> {
    use attribute::*;
    let tensor = |k: usize| {
        let extents = sizes(it, &it.shapes[k], 1);
        let strides = Vec::from_iter((1..=extents.len()).map(|k| extents[k..].iter().product()));
        Descriptor::with(
            Kind::Tensor,
            &[
                (TENSOR_DATA_TYPE, data_type(dtype)),
                (TENSOR_DIMENSIONS, Value::Ints(&extents)),
                (TENSOR_STRIDES, Value::Ints(&strides)),
                (TENSOR_UNIQUE_ID, Value::Ints(&[IDS[k]])),
                (TENSOR_BYTE_ALIGNMENT, Value::Ints(&[16])),
            ],
        )
    };
    let (input, weight, output) = (tensor(0)?, tensor(1)?, tensor(2)?);
    let padding = sizes(it, &it.padding, 0);
    let slide = Descriptor::with(
        Kind::Convolution,
        &[
            (CONVOLUTION_COMP_TYPE, data_type(dtype.wide())),
            (CONVOLUTION_CONV_MODE, Value::ConvolutionMode(CROSS_CORRELATION)),
            (CONVOLUTION_SPATIAL_DIMS, Value::Ints(&[padding.len() as i64])),
            (CONVOLUTION_PRE_PADDINGS, Value::Ints(&padding)),
            (CONVOLUTION_POST_PADDINGS, Value::Ints(&padding)),
            (CONVOLUTION_DILATIONS, Value::Ints(&sizes(it, &it.dilation, 1))),
            (CONVOLUTION_FILTER_STRIDES, Value::Ints(&sizes(it, &it.stride, 1))),
        ],
    )?;
    let (kind, first) = match unknown {
        Unknown::Output => (Kind::Forward, FORWARD_ALPHA),
        Unknown::Input => (Kind::BackwardData, BWD_DATA_ALPHA),
        Unknown::Weight => (Kind::BackwardFilter, BWD_FILTER_ALPHA),
    };
    let factor = |it| if dtype == DType::F64 { Value::Double(it) } else { Value::Float(it as f32) };
    // Each kind of operation numbers its attributes in this order.
    let parts = [&slide, &weight, &input, &output].map(Value::Descriptor);
    let attributes = (first..).zip([factor(1.0), factor(0.0)].into_iter().chain(parts));
    let operation = Descriptor::with(kind, &Vec::from_iter(attributes))?;
    let graph = Descriptor::with(
        Kind::Graph,
        &[
            (OPERATIONGRAPH_OPS, Value::Descriptor(&operation)),
            (OPERATIONGRAPH_HANDLE, Value::Context(context)),
        ],
    )?;
    Ok([graph, operation, slide, input, weight, output])
}

/// Where cuDNN's first choice for a gradient does not repeat its bits, its others are slow. Matrix
/// products then win, if each window feeds so many outputs that they are bound by arithmetic.
fn suits_products(it: &Convolution, unknown: Unknown, dtype: DType) -> bool {
    let least = if unknown == Unknown::Weight { OUTPUTS.0 } else { OUTPUTS.1 };
    dtype == dtype.wide() && it.shapes[1][0] / it.groups >= least
}

/// With the best-ranked such engine that is not too greedy. Timing the engines instead would
/// make the choice, and so the bits, differ between runs.
fn plan(
    context: &Context,
    it: &Convolution,
    unknown: Unknown,
    dtype: DType,
) -> Result<Option<Plan>> {
    use attribute::*;
    let Some(parts) = unless_refused(graph(context, it, unknown, dtype))? else { return Ok(None) };
    let elements: usize = it.shapes.iter().map(|it| it.iter().product::<usize>()).sum();
    for mode in HEURISTICS {
        let question = [
            (ENGINEHEUR_OPERATION_GRAPH, Value::Descriptor(&parts[0])),
            (ENGINEHEUR_MODE, Value::HeuristicMode(mode)),
        ];
        let Some(heuristic) = unless_refused(Descriptor::with(Kind::Heuristic, &question))? else {
            continue;
        };
        for configuration in heuristic.children(ENGINEHEUR_RESULTS, Kind::Configuration)? {
            let mut notes = configuration.child(ENGINECFG_ENGINE, Kind::Engine)?.notes()?;
            // Only for `f32` do tensor cores lose anything: they mean TF32.
            notes.retain(|it| *it != Note::TensorCore || dtype == DType::F32);
            let is_plain = !notes.contains(&Note::TensorCore);
            if is_plain && notes.contains(&Note::Unrepeatable) && suits_products(it, unknown, dtype)
            {
                return Ok(None);
            } else if !notes.is_empty() {
                continue;
            }
            let choice = [
                (EXECUTION_PLAN_ENGINE_CONFIG, Value::Descriptor(&configuration)),
                (EXECUTION_PLAN_HANDLE, Value::Context(context)),
            ];
            // An engine may only now find that it does not take these shapes.
            let Some(execution) = unless_refused(Descriptor::with(Kind::Execution, &choice))?
            else {
                continue;
            };
            let workspace = execution.size(EXECUTION_PLAN_WORKSPACE_SIZE)?;
            if workspace <= WORKSPACE + 2 * elements * dtype.size() {
                let _sources = [configuration, heuristic].into_iter().chain(parts).collect();
                return Ok(Some(Plan { execution, workspace, _sources }));
            }
        }
    }
    Ok(None)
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
    let (dtype, mut has_run) = (runs[0].dtype, false);
    let uses = [0, 1, 2].map(|k| (runs[k].memory, k == unknown as usize));
    libraries::call(stream, "convolution", &uses, |Dnn { plans, context }: &mut Dnn| {
        let key = (it.clone(), unknown, dtype);
        if !plans.contains_key(&key) {
            if plans.len() == MOST_PLANS {
                plans.clear();
            }
            plans.insert(key.clone(), plan(context, it, unknown, dtype)?);
        }
        let Some(Plan { execution, workspace, .. }) = &plans[&key] else { return Ok(()) };
        let workspace = Memory::uninit(stream, *workspace as u128)?;
        let addresses = runs.map(|it| it.address(0));
        let arguments = Descriptor::with(
            Kind::Arguments,
            &[
                (attribute::VARIANT_PACK_UNIQUE_IDS, Value::Ints(&IDS)),
                (attribute::VARIANT_PACK_DATA_POINTERS, Value::Addresses(&addresses)),
                (attribute::VARIANT_PACK_WORKSPACE, Value::Addresses(&[workspace.address()])),
            ],
        )?;
        has_run = true;
        // SAFETY: the caller's promise.
        unsafe { context.execute(execution, &arguments) }
    })?;
    Ok(has_run)
}
