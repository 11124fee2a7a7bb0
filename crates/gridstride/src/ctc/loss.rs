//! The loss and its gradient.

use gridstride_kernels::by_dtype::Run;
use gridstride_kernels::ctc::{self as kernels, Reduction, Wanted};
use smallvec::SmallVec;

use super::scores::{Batch, Held, Layout, Scores, has_rows};
use super::targets::{Labels, Targets};
use crate::DType;
use crate::array::storage::{locked, same_device};
use crate::array::{Array, Result, Shape, ensure};
use crate::autograd::Step;

const NAME: &str = "ctc.loss";
const ONCE: &str = "has no second derivative";

/// How the items' losses make the result.
#[derive(Clone, Copy, Debug, Default)]
pub struct LossOptions {
    reduction: Reduction,
    zero_infinity: bool,
}

impl LossOptions {
    /// By default there is a loss for each item.
    #[must_use]
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// Whether the loss of an impossible target is zero, and not infinity.
    #[must_use]
    pub fn zero_infinity(self, zero_infinity: bool) -> Self {
        Self { zero_infinity, ..self }
    }

    fn shape(self, items: usize) -> SmallVec<[usize; 1]> {
        (self.reduction == Reduction::None).then_some(items).into_iter().collect()
    }
}

/// Minus the logarithm of the weight of all paths that spell the target: in `f64` for such scores,
/// and else in `f32`. It has a gradient with respect to the scores, but no second derivative.
pub fn loss(scores: &Scores<'_>, targets: &Targets<'_>, options: LossOptions) -> Result<Array> {
    let step = Step::new(NAME, &[scores.array]);
    let (loss, lattice) = with_lattice(scores, targets, (options, step.is_recorded()), None)?;
    let Some(lattice) = lattice else { return Ok(loss) };
    Ok(step.end(&loss, [scores.array], move |factors, [scores], _| {
        let step = Step::new(NAME, &[scores, factors]);
        // SAFETY: each element is written.
        let gradient = unsafe { room_for_gradient(scores)? };
        lattice.gradient_into(scores, factors, &gradient)?;
        Ok(step.end_refusing(&gradient, ONCE))
    }))
}

/// # Safety
///
/// As for [`Array::uninit`].
unsafe fn room_for_gradient(scores: &Array) -> Result<Array> {
    // SAFETY: the caller's promise.
    let mut gradient = unsafe { Array::uninit(scores.stream(), scores.shape(), scores.dtype())? };
    if scores.strides().last() == Some(&1) {
        gradient.follow([(scores.shape(), scores.strides())].into_iter());
    }
    Ok(gradient)
}

/// The [`loss`], and the gradient of its sum, which has the shape and the dtype of the scores. Neither
/// requires a gradient itself.
pub fn loss_and_grad(
    scores: &Scores<'_>,
    targets: &Targets<'_>,
    options: LossOptions,
) -> Result<(Array, Array)> {
    // SAFETY: as `forward` says. The gradient is new, and each of its elements is written.
    forward(scores, targets, (options, None), |batch, inputs, wanted, out| unsafe {
        let (gradient, stream) = (room_for_gradient(scores.array)?, batch.array.stream());
        let rows = Batch { array: scores.layout.frames_first(NAME, &gradient)?, ..*batch };
        kernels::loss_and_gradient(stream, inputs, wanted, (out, rows.for_kernel()?))?;
        Ok(gradient)
    })
}

/// Writes the loss into a contiguous array, and returns the lattice if it `wants_gradient`.
pub fn loss_into(
    scores: &Scores<'_>,
    targets: &Targets<'_>,
    (options, wants_gradient): (LossOptions, bool),
    out: &Array,
) -> Result<Option<Lattice>> {
    Ok(with_lattice(scores, targets, (options, wants_gradient), Some(out))?.1)
}

fn with_lattice(
    scores: &Scores<'_>,
    targets: &Targets<'_>,
    (options, wants_gradient): (LossOptions, bool),
    out: Option<&Array>,
) -> Result<(Array, Option<Lattice>)> {
    let work = |batch: &Batch, inputs: Inputs<'_>, wanted, out: Run<'_>| {
        let Batch { array, are_logits, .. } = batch;
        // SAFETY: as `forward` says.
        let saved =
            unsafe { kernels::loss(array.stream(), inputs, (wanted, wants_gradient), out) }?;
        let (shape, dtype, layout) = (array.shape().to_vec(), array.dtype(), scores.layout);
        Ok(saved.map(|saved| Lattice { saved, shape, dtype, layout, are_logits: *are_logits }))
    };
    forward(scores, targets, (options, out), work)
}

type Inputs<'a> = (kernels::Scores<'a>, kernels::Targets<'a>);

/// Checks the arguments, and returns the loss that `work` writes. That gets inputs which nothing
/// writes, and an output which nothing else uses.
fn forward<T>(
    scores: &Scores<'_>,
    targets: &Targets<'_>,
    (options, out): (LossOptions, Option<&Array>),
    work: impl FnOnce(&Batch, Inputs<'_>, Wanted, Run<'_>) -> Result<T>,
) -> Result<(Array, T)> {
    let (batch, frames) = scores.checked(NAME, false)?;
    let Labels { labels, lengths, starts, longest } = targets.checked(&batch, false, None)?;
    let (stream, dtype) = (batch.array.stream(), batch.array.dtype());
    let shape = options.shape(batch.rows().items);
    let out = match out {
        Some(out) => check_output(&batch, out, &shape, dtype.wide()).map(|()| out.clone())?,
        // SAFETY: the loss writes each element.
        None => unsafe { Array::uninit(stream, &shape, dtype.wide())? },
    };
    ensure!(out.is_contiguous(), Shape, "{NAME}: the array for the loss has gaps");

    // What is on the host goes to the device in one copy.
    let (parts, mut together) = ([labels, Held::Host(starts), lengths, frames], Vec::new());
    let mut uses = SmallVec::<[_; 6]>::new();
    uses.extend([(batch.array.storage(NAME)?, false), (out.storage(NAME)?, true)]);
    let mut firsts = [0; 4];
    for (part, first) in parts.iter().zip(&mut firsts) {
        *first = together.len();
        match part {
            Held::Host(values) => together.extend_from_slice(values),
            Held::Device(array) => uses.push((array.storage(NAME)?, false)),
        }
    }
    let uploaded = match together.len() {
        // SAFETY: it has no elements.
        0 => unsafe { Array::uninit(stream, &[0], DType::I64)? },
        len => Array::from_slice(stream, &[len], &together)?,
    };
    let [labels, starts, lengths, frames] = std::array::from_fn(|k| match &parts[k] {
        Held::Host(values) => Run { first: firsts[k], len: values.len(), ..uploaded.run() },
        Held::Device(array) => array.run(),
    });
    let targets = kernels::Targets { labels, starts, lengths, frames, longest, blank: batch.blank };
    let LossOptions { reduction, zero_infinity } = options;
    let (inputs, wanted) = ((batch.for_kernel()?, targets), Wanted { reduction, zero_infinity });
    let result = locked(NAME, &mut uses, || work(&batch, inputs, wanted, out.run()))?;
    Ok((out.clone(), result))
}

fn check_output(batch: &Batch, out: &Array, shape: &[usize], dtype: DType) -> Result<()> {
    same_device(NAME, [&batch.array, out].into_iter())?;
    out.check_writable(NAME)?;
    out.check_dtype(NAME, dtype)?;
    ensure!(
        out.shape() == shape && !out.may_overlap(&batch.array),
        Shape,
        "{NAME}: an output must have shape {}, and memory of its own",
        Shape(shape)
    );
    Ok(())
}

/// What the gradient of a loss is made from, beside the scores.
pub struct Lattice {
    saved: Box<dyn kernels::Lattice>,
    shape: Vec<usize>,
    dtype: DType,
    layout: Layout,
    are_logits: bool,
}

impl Lattice {
    /// Writes the gradient of the loss times `factors`, summed, for the scores that it had.
    pub fn gradient_into(&self, scores: &Array, factors: &Array, out: &Array) -> Result<()> {
        let (batch, _) = Scores::logits(scores).layout(self.layout).checked(NAME, false)?;
        same_device(NAME, [scores, factors].into_iter())?;
        ensure!(
            (batch.array.shape(), scores.dtype()) == (&self.shape, self.dtype)
                && [1, self.shape[1]].contains(&factors.size()),
            Shape,
            "{NAME}: the scores or the factors do not belong to this loss"
        );
        let factors = factors.contiguous_as(self.dtype.wide())?;
        let batch = Batch { are_logits: self.are_logits, ..batch };
        let out = Batch { array: self.layout.frames_first(NAME, out)?, ..batch };
        check_output(&batch, &out.array, &self.shape, self.dtype)?;
        ensure!(has_rows(&out.array), Shape, "{NAME}: the gradient's classes are not neighbours");
        let [x, weights, gradient] =
            [&batch.array, &factors, &out.array].map(|it| it.storage(NAME));
        let (stream, scores, out) = (batch.array.stream(), batch.for_kernel()?, out.for_kernel()?);
        // SAFETY: the arrays are locked, and the output shares nothing with the scores.
        locked(NAME, &mut [(x?, false), (weights?, false), (gradient?, true)], || unsafe {
            Ok(self.saved.gradient(stream, scores, factors.run(), out)?)
        })
    }
}
