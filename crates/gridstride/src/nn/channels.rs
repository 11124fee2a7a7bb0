//! Batch norm and group norm, whose weights are for channels.

use super::norm::{moments, normalised};
use super::{common_float, real};
use crate::array::axes::axes_where;
use crate::array::trace::fused;
use crate::array::{Array, Axes, PerAxis, Result, Shape, ensure, fail};
use crate::autograd::{draws, no_grad};

/// How [`batch_norm`] finds and keeps its statistics.
#[derive(Clone, Copy, Debug)]
pub struct BatchOptions<'a> {
    running: Option<[&'a Array; 2]>,
    is_training: bool,
    momentum: f64,
    epsilon: f64,
}

impl Default for BatchOptions<'_> {
    fn default() -> Self {
        Self { running: None, is_training: false, momentum: 0.1, epsilon: 1e-5 }
    }
}

impl<'a> BatchOptions<'a> {
    /// The running mean and variance of each channel, which have no gradient.
    #[must_use]
    pub fn running(self, mean: &'a Array, variance: &'a Array) -> Self {
        Self { running: Some([mean, variance]), ..self }
    }

    /// Normalises by the batch's own statistics, and moves the running ones towards those in place.
    #[must_use]
    pub fn training(self, is_training: bool) -> Self {
        Self { is_training, ..self }
    }

    /// How far they move, by default 0.1 of the way.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// What is added to the variance, by default 1e-5.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }
}

/// Fails unless `x` has channels, and each of the named arrays a float for each.
fn check(name: &str, x: &Array, epsilon: f64, arrays: &[(&str, Option<&Array>)]) -> Result<()> {
    common_float(name, arrays.iter().filter_map(|it| it.1).chain([x]))?;
    let given = Shape(&x.shape);
    ensure!(epsilon >= 0.0, Value, "{name}: eps must be at least 0, not {epsilon}");
    ensure!(x.ndim() >= 2, Shape, "{name}: an input of shape {given} is not (items, channels, …)");
    for (what, array) in arrays.iter().filter_map(|(what, it)| Some((what, (*it)?))) {
        let found = Shape(&array.shape);
        ensure!(
            found.0 == [x.shape[1]],
            Shape,
            "{name}: an input of shape {given} does not fit a {what} of shape {found}"
        );
    }
    Ok(())
}

/// Normalises each channel of `x`, which is (items, channels, …), over all other axes. Then it multiplies by
/// `weight` and adds `bias`. The result has the dtype of `x`, whatever the others have.
pub fn batch_norm(
    x: &Array,
    weight: Option<&Array>,
    bias: Option<&Array>,
    options: BatchOptions<'_>,
) -> Result<Array> {
    const NAME: &str = "batch_norm";
    let BatchOptions { running, is_training, momentum, epsilon } = options;
    let [mean, variance] = [0, 1].map(|k| running.map(|it| it[k]));
    check(
        NAME,
        x,
        epsilon,
        &[
            ("weight", weight),
            ("bias", bias),
            ("running mean", mean),
            ("running variance", variance),
        ],
    )?;
    ensure!(
        (0.0..=1.0).contains(&momentum),
        Value,
        "{NAME}: the momentum {momentum} is not within 0 and 1"
    );
    let (x, kept) = (
        real(NAME, x)?,
        PerAxis::from_iter((0..x.ndim()).map(|k| if k == 1 { x.shape[1] } else { 1 })),
    );
    let per_channel = |it: Option<&Array>| it.map(|it| it.reshaped(&kept)).transpose();
    let count = x.size() / x.shape[1].max(1);
    let statistics = match running {
        _ if is_training => {
            ensure!(
                count != 1,
                Shape,
                "{NAME}: an input of shape {} has one value in each channel, and so no variance",
                Shape(&x.shape)
            );
            moments(NAME, &x, &Axes::kept(&axes_where(x.ndim(), |axis| axis != 1)[..]), true)?
        }
        Some([mean, variance]) => {
            [mean.detach().reshaped(&kept)?, variance.detach().reshaped(&kept)?]
        }
        None => fail!(Value, "{NAME}: outside training it needs the running mean and variance"),
    };
    if let Some(running) = running.filter(|_| is_training && count > 0 && !draws::is_repeating()) {
        running.iter().try_for_each(|it| it.check_writable(NAME))?;
        for ((old, new), unbiasing) in
            running.into_iter().zip(&statistics).zip([1.0, count as f64 / (count - 1) as f64])
        {
            no_grad(|| {
                let moved = fused(NAME, [old, &new.flattened()?], |[old, new]| {
                    (old.astype(old.dtype.wide())? * (1.0 - momentum))?
                        + (new * (momentum * unbiasing))
                });
                old.assign(moved?)
            })?;
        }
    }
    normalised(NAME, &x, statistics, epsilon, [per_channel(weight)?, per_channel(bias)?])
}

/// Parts the channels of `x` into `groups`, and normalises each group of each item. The rest is as for
/// [`batch_norm`].
pub fn group_norm(
    x: &Array,
    groups: usize,
    weight: Option<&Array>,
    bias: Option<&Array>,
    epsilon: f64,
) -> Result<Array> {
    const NAME: &str = "group_norm";
    check(NAME, x, epsilon, &[("weight", weight), ("bias", bias)])?;
    ensure!(
        groups > 0 && x.shape[1].is_multiple_of(groups),
        Shape,
        "{NAME}: the channels of an input of shape {} do not part into {groups} groups",
        Shape(&x.shape)
    );
    let each = x.shape[1] / groups;
    let grouped =
        real(NAME, x)?.reshaped(&[x.shape[0], groups, each, x.shape[2..].iter().product()])?;
    let per_channel = |it: Option<&Array>| it.map(|it| it.reshaped(&[groups, each, 1])).transpose();
    let statistics = moments(NAME, &grouped, &Axes::kept([2, 3]), true)?;
    normalised(NAME, &grouped, statistics, epsilon, [per_channel(weight)?, per_channel(bias)?])?
        .reshaped(&x.shape)
}
