//! The losses of classifiers. The classes lie along axis 1, or along the only one.

use gridstride_kernels::nn::{self as kernels, Labels};

use super::rows::Rows;
use super::{Reduction, log_softmax, real, softmax};
use crate::DType;
use crate::array::storage::same_device;
use crate::array::trace::fused;
use crate::array::{self, Array, Result, Shape, ensure, where_};
use crate::autograd::{Step, records};
use crate::optim::autocast::loss_dtype;

const NAME: &str = "cross_entropy";

/// The options of [`cross_entropy`] and [`nll_loss`].
#[derive(Clone, Copy, Debug)]
pub struct ClassOptions<'a> {
    weight: Option<&'a Array>,
    ignored: i64,
    reduction: Reduction,
    smoothing: f64,
}

impl Default for ClassOptions<'_> {
    fn default() -> Self {
        Self { weight: None, ignored: -100, reduction: Reduction::Mean, smoothing: 0.0 }
    }
}

impl<'a> ClassOptions<'a> {
    /// A factor for each class. A mean is then divided by the sum of the targets' factors.
    #[must_use]
    pub fn weight(self, weight: Option<&'a Array>) -> Self {
        Self { weight, ..self }
    }

    /// An item with this target does not count. The default is −100.
    #[must_use]
    pub fn ignore_index(self, ignored: i64) -> Self {
        Self { ignored, ..self }
    }

    /// The default is the mean.
    #[must_use]
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// The part of each target that is spread evenly over all classes.
    #[must_use]
    pub fn label_smoothing(self, smoothing: f64) -> Self {
        Self { smoothing, ..self }
    }
}

/// Minus the [`log_softmax`] of the `logits` at the `targets`. Those are classes, with the shape of the
/// other axes, or else probabilities, with that of the logits.
///
/// With classes and the default weight and smoothing, it stores nothing of the logits' size and does not
/// wait. A target that is no class is then an error at the next wait.
pub fn cross_entropy(logits: &Array, targets: &Array, options: ClassOptions<'_>) -> Result<Array> {
    let batch = Batch::new(NAME, logits, targets, options)?;
    if targets.dtype.is_float() || options.smoothing > 0.0 || batch.scores.size() == 0 {
        return batch.weighted(&log_softmax(&batch.scores.astype(batch.scores.dtype.wide())?, -1)?);
    }
    let classes = targets.astype(DType::I64)?;
    let losses = surprises(&batch.scores, &classes, options.ignored)?;
    batch.reduced(&losses, None)
}

/// As [`cross_entropy`], from log-probabilities. It waits, to check the targets.
pub fn nll_loss(log_probs: &Array, targets: &Array, options: ClassOptions<'_>) -> Result<Array> {
    ensure!(
        targets.dtype.is_integer(),
        DType,
        "nll_loss: the targets are {}, not integers",
        targets.dtype
    );
    let batch = Batch::new("nll_loss", log_probs, targets, options)?;
    batch.weighted(&batch.scores)
}

/// Arguments that have been checked.
struct Batch<'a> {
    name: &'static str,
    /// With the classes along the last axis, as are targets that are probabilities.
    scores: Array,
    targets: Array,
    options: ClassOptions<'a>,
}

impl<'a> Batch<'a> {
    fn new(
        name: &'static str,
        scores: &Array,
        targets: &Array,
        options: ClassOptions<'a>,
    ) -> Result<Self> {
        let arrays = || [scores, targets].into_iter().chain(options.weight);
        arrays().try_for_each(|it| it.storage(name).map(drop))?;
        same_device(name, arrays())?;
        let (given, smoothing) = (Shape(&scores.shape), options.smoothing);
        ensure!(scores.ndim() > 0, Shape, "{name}: the input has no axis for the classes");
        ensure!(
            (0.0..=1.0).contains(&smoothing),
            Value,
            "{name}: the smoothing {smoothing} is not within 0 and 1"
        );
        let classes_last =
            |x: &Array| if x.ndim() > 2 { x.moveaxis(&[1], &[-1]) } else { Ok(x.clone()) };
        let moved = classes_last(&real(name, scores)?)?;
        let (&classes, items) = moved.shape.split_last().expect("it has an axis");
        let (wanted, what) = match targets.dtype {
            dtype if dtype.is_integer() => (items, "classes"),
            dtype if dtype.is_float() => (scores.shape(), "probabilities"),
            dtype => array::fail!(DType, "{name}: the targets are {dtype}, not integers or floats"),
        };
        ensure!(
            targets.shape() == wanted,
            Shape,
            "{name}: for an input of shape {given}, targets that are {what} have shape {}, not {}",
            Shape(wanted),
            Shape(&targets.shape)
        );
        if let Some(weight) = options.weight {
            let found = Shape(&weight.shape);
            ensure!(
                found.0 == [classes],
                Shape,
                "{name}: the weight has shape {found}, but there are {classes} classes"
            );
        }
        let targets =
            if targets.dtype.is_float() { classes_last(targets)? } else { targets.clone() };
        Ok(Self { name, scores: moved, targets, options })
    }

    fn counts(&self) -> Result<Array> {
        array::not_equal(self.targets.traced(), self.options.ignored)
    }

    /// The targets, with class 0 for those that do not count. It waits, to check them.
    fn classes(&self) -> Result<Array> {
        let (name, count) = (self.name, self.scores.shape[self.scores.ndim() - 1]);
        let classes = where_(&self.counts()?, &self.targets, 0)?;
        let is_wrong = (array::less(&classes, 0)? | array::greater_equal(&classes, count))?;
        ensure!(
            !is_wrong.any(..)?.evaluated(name)?.item::<bool>()?,
            Value,
            "{name}: a target is neither a class nor ignored"
        );
        classes.evaluated(name)
    }

    /// The loss from log-probabilities.
    fn weighted(&self, log_probs: &Array) -> Result<Array> {
        let (ClassOptions { weight, smoothing, .. }, wide) = (self.options, log_probs.dtype.wide());
        let even = smoothing / log_probs.shape[log_probs.ndim() - 1] as f64;
        let total = |shares: &dyn Fn(Array) -> Result<Array>| {
            fused(self.name, [log_probs], |[it]| {
                weight
                    .into_iter()
                    .fold(shares(it.astype(wide)?), |it, weight| it * weight)?
                    .sum(-1)?
                    .negative()
            })
        };
        if self.targets.dtype.is_float() {
            let losses = total(&|it| it * ((self.targets.traced() * (1.0 - smoothing))? + even))?;
            return fused(self.name, [&losses], |[it]| {
                self.options.reduction.of(it)?.astype(loss_dtype(self.scores.dtype))
            });
        }
        let picked =
            log_probs.take_along_axis(&self.classes()?.expand_dims(&[-1])?, -1)?.squeeze(&[-1])?;
        let spread = (smoothing > 0.0).then(|| total(&|it| it * even)).transpose()?;
        self.reduced(&(picked.astype(wide)? * (smoothing - 1.0))?, spread)
    }

    /// The loss from the items' own, which are yet to be weighted, and from what smoothing adds.
    fn reduced(&self, losses: &Array, spread: Option<Array>) -> Result<Array> {
        let factors = self.options.weight.map(|it| it.take(&self.classes()?, 0)).transpose()?;
        fused(self.name, [losses], |[losses]| {
            let losses = factors.iter().try_fold(losses.clone(), |it, factors| it * factors)?;
            let losses = spread.into_iter().try_fold(losses, |it, spread| it + spread)?;
            let (counts, dtype) = (self.counts()?, losses.dtype);
            let losses = where_(&counts, losses, 0)?;
            match (self.options.reduction, &factors) {
                (Reduction::Mean, None) => losses.sum(..)? / counts.sum(..)?.astype(dtype),
                (Reduction::Mean, Some(it)) => {
                    losses.sum(..)? / where_(&counts, it, 0)?.sum_as(.., dtype)
                }
                (reduction, _) => reduction.of(&losses),
            }?
            .astype(loss_dtype(self.scores.dtype))
        })
    }
}

/// Minus the log-probability of each line's class, in the wide dtype.
fn surprises(logits: &Array, classes: &Array, ignored: i64) -> Result<Array> {
    let (step, rows, wide) = (Step::new(NAME, &[logits]), Rows::of(logits, 1), logits.dtype.wide());
    let outputs = [(classes.shape(), wide), (&[rows.shape[0], 2], wide)];
    // SAFETY: the rows are aligned, and the kernel writes both results.
    let [losses, moments] = unsafe {
        Rows::launch(
            NAME,
            [&rows.aligned(logits)?, classes],
            outputs,
            |[x, classes], [losses, moments]| {
                kernels::cross_entropy(
                    logits.stream(),
                    rows.shape,
                    Labels { classes, ignored },
                    [x, losses, moments],
                )
            },
        )?
    };
    Ok(step.end(&losses, [logits, classes, &moments], move |g, [logits, classes, moments], _| {
        if records([g, logits]) {
            let (classes, g) = (classes.expand_dims(&[-1])?, g.expand_dims(&[-1])?);
            let is_target = array::equal(Array::places(g.stream(), &rows.shape[1..])?, &classes)?;
            let gaps = (softmax(&logits.astype(wide)?, -1)? - is_target.astype(wide))?;
            return where_(&array::equal(classes, ignored)?, 0, (gaps * g)?)?.evaluated(NAME);
        }
        let is_uniform = g.strides.iter().all(|it| *it == 0);
        let g = if is_uniform { g.with_axes(NAME, [], 0)? } else { g.clone() };
        let inputs = [&rows.aligned(logits)?, classes, moments, &g];
        // SAFETY: the rows are aligned, and the kernel writes them all.
        let [out] = unsafe {
            Rows::launch(
                NAME,
                inputs,
                [(&logits.shape, logits.dtype)],
                |[x, classes, moments, g], [out]| {
                    let labels = Labels { classes, ignored };
                    kernels::cross_entropy_gradient(
                        logits.stream(),
                        rows.shape,
                        labels,
                        [x, moments, g, out],
                    )
                },
            )?
        };
        Ok(out)
    }))
}
