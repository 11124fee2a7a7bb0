//! Layer norm and RMS norm.

use gridstride_kernels::by_dtype::Run;
use gridstride_kernels::nn::{self as kernels, Norm};

use super::common_float;
use super::rows::Rows;
use crate::DType;
use crate::array::trace::{fuse_as, fused};
use crate::array::{Array, Axes, Result, Shape, ensure};
use crate::autograd::{Backward, Step, records};
use crate::routines::statistics::roomy;

/// Takes the mean off the last axes of `x`, which have this `shape`, and divides by the square root of
/// their variance plus `epsilon`. Then it multiplies by `weight` and adds `bias`, which have that shape.
pub fn layer_norm(
    x: &Array,
    shape: &[usize],
    weight: Option<&Array>,
    bias: Option<&Array>,
    epsilon: f64,
) -> Result<Array> {
    Kind { name: "layer_norm", is_centred: true, epsilon }.apply(x, shape, [weight, bias])
}

/// As [`layer_norm`], with the mean square for the variance, and with no mean and no bias.
pub fn rms_norm(x: &Array, shape: &[usize], weight: Option<&Array>, epsilon: f64) -> Result<Array> {
    Kind { name: "rms_norm", is_centred: false, epsilon }.apply(x, shape, [weight, None])
}

/// The mean along these axes, or else zero, and the mean square of what is left without it.
pub(super) fn moments(
    name: &'static str,
    x: &Array,
    axes: &Axes,
    is_centred: bool,
) -> Result<[Array; 2]> {
    let mean = match is_centred {
        true => fused(name, [x], |[x]| x.astype(x.dtype.wide())?.mean(axes.clone()))?,
        false => Array::zeros(x.stream(), &[], x.dtype.wide())?,
    };
    let square =
        fused(name, [x], |[x]| (x.astype(roomy(x.dtype))? - &mean)?.square()?.mean(axes.clone()))?;
    Ok([mean, square])
}

fn scale(name: &'static str, variance: &Array, epsilon: f64, dtype: DType) -> Result<Array> {
    fused(name, [variance], |[it]| {
        (it.astype(it.dtype.wide())? + epsilon)?.sqrt()?.reciprocal()?.astype(dtype)
    })
}

/// `x` with this mean and variance taken out, times a weight and plus a bias.
pub(super) fn normalised(
    name: &'static str,
    x: &Array,
    [mean, variance]: [Array; 2],
    epsilon: f64,
    [weight, bias]: [Option<Array>; 2],
) -> Result<Array> {
    let (wide, scale) = (x.dtype.wide(), scale(name, &variance, epsilon, x.dtype.wide())?);
    fused(name, [x], |[x]| {
        let y = weight.into_iter().fold((x.astype(wide)? - mean)? * scale, |y, weight| y * weight);
        bias.into_iter().fold(y, |y, bias| y + bias)?.astype(x.dtype)
    })
}

#[derive(Clone, Copy)]
struct Kind {
    name: &'static str,
    is_centred: bool,
    epsilon: f64,
}

impl Kind {
    fn apply(self, x: &Array, shape: &[usize], affine: [Option<&Array>; 2]) -> Result<Array> {
        let Self { name, epsilon, .. } = self;
        let dtype = common_float(name, affine.into_iter().flatten().chain([x]))?;
        ensure!(epsilon >= 0.0, Value, "{name}: eps must be at least 0, not {epsilon}");
        ensure!(
            !shape.is_empty() && x.shape.ends_with(shape),
            Shape,
            "{name}: the input's shape {} does not end with the normalised shape {}",
            Shape(&x.shape),
            Shape(shape)
        );
        for (what, array) in ["weight", "bias"].into_iter().zip(affine) {
            let found = array.map_or(shape, Array::shape);
            let (found, wanted) = (Shape(found), Shape(shape));
            ensure!(found.0 == shape, Shape, "{name}: the {what} has shape {found}, not {wanted}");
        }
        let matrix = x.astype(dtype)?;
        let rows = Rows::of(&matrix, shape.len());
        let [weight, bias] = affine.map(|it| it.map(Array::flattened).transpose());
        self.on_rows(rows, &matrix.reshaped(&rows.shape)?, [weight?, bias?])?.reshaped(&x.shape)
    }

    fn for_kernel<'a>(self, [weight, bias]: [Option<Run<'a>>; 2]) -> Norm<'a> {
        Norm { is_centred: self.is_centred, epsilon: self.epsilon, weight, bias }
    }

    fn on_rows(self, rows: Rows, x: &Array, affine: [Option<Array>; 2]) -> Result<Array> {
        if !rows.fit(1) {
            let statistics = moments(self.name, x, &Axes::kept(1), self.is_centred)?;
            return normalised(self.name, x, statistics, self.epsilon, affine);
        }
        let has = affine.each_ref().map(Option::is_some);
        let [weight, bias] = affine.map(|it| it.unwrap_or_else(|| x.detach()));
        let step = Step::new(self.name, &[x, &weight, &bias]);
        let input = rows.aligned(x)?;
        let ready = |it: &Array, has: bool| if has { rows.aligned(it) } else { Ok(input.clone()) };
        let inputs = [&input, &ready(&weight, has[0])?, &ready(&bias, has[1])?];
        let outputs = [(&rows.shape[..], x.dtype), (&[rows.shape[0], 2], x.dtype.wide())];
        // SAFETY: the rows are aligned, and the kernel writes both results.
        let [y, moments] = unsafe {
            Rows::launch(self.name, inputs, outputs, |[run, weight, bias], [y, moments]| {
                let norm = self.for_kernel([has[0].then_some(weight), has[1].then_some(bias)]);
                kernels::norm(x.stream(), rows.shape, norm, [run, y, moments])
            })?
        };
        let saved = &[x, &moments, &weight][..2 + usize::from(has[0])];
        let [y] = step.end_jointly([&y], saved, move |it| self.gradients(rows, &it));
        Ok(y)
    }

    /// For each row, its mean and the scale of what is left without that, as routines compute them.
    fn moments(self, x: &Array) -> Result<[Array; 2]> {
        let [mean, variance] = moments(self.name, x, &Axes::kept(1), self.is_centred)?;
        Ok([mean, scale(self.name, &variance, self.epsilon, x.dtype.wide())?])
    }

    fn gradients(self, rows: Rows, from: &Backward) -> Result<Vec<Option<Array>>> {
        let (name, g, saved) = (self.name, from.only(), from.saved());
        let (x, moments, weight) = (&saved[0], &saved[1], saved.get(2));
        let is_recorded = records(saved.iter().chain([g]));
        let [mean, scale] = match is_recorded {
            true => self.moments(x)?,
            false => [0, 1]
                .map(|k| moments.index_axis(1, (k..k + 1).into()).expect("it has two columns")),
        };
        let normalised = |x: &Array| (x - &mean)? * &scale;
        let of_x = match from.wants(0) {
            false => None,
            true if rows.fit(2) && !is_recorded => {
                Some(self.by_kernel(rows, [x, moments, g], weight)?)
            }
            true => {
                let weighted =
                    |g: &Array| weight.into_iter().fold(g.astype(scale.dtype), |g, it| g * it);
                let [shift, slope] = fuse_as(name, [x, g], |[x, g]| {
                    let shift = (weighted(g)?.mean(Axes::kept(1))? * i64::from(self.is_centred))?;
                    Ok([shift, (weighted(g)? * normalised(x))?.mean(Axes::kept(1))?])
                })?;
                Some(fused(name, [x, g], |[x, g]| {
                    ((weighted(g)? - shift - (normalised(x) * slope)?)? * &scale)?.astype(x.dtype)
                })?)
            }
        };
        if !from.wants(1) && !from.wants(2) {
            return Ok(vec![of_x, None, None]);
        }
        // One pass down the columns gives both.
        let [of_weight, of_bias] = fuse_as(name, [x, g], |[x, g]| {
            let total = |terms: Array, input: usize| match from.wants(input) {
                true => terms.sum_as(0, scale.dtype)?.astype(from.input(input).dtype),
                false => Ok(g.clone()),
            };
            Ok([total((g * normalised(x))?, 1)?, total(g.clone(), 2)?])
        })?;
        Ok(vec![of_x, Some(of_weight), Some(of_bias)])
    }

    /// The gradient of `x`.
    fn by_kernel(
        self,
        rows: Rows,
        [x, moments, g]: [&Array; 3],
        weight: Option<&Array>,
    ) -> Result<Array> {
        let x = rows.aligned(x)?;
        let inputs = [&x, moments, &rows.aligned(g)?, &rows.aligned(weight.unwrap_or(&x))?];
        let outputs = [(x.shape(), x.dtype)];
        // SAFETY: the rows are aligned, and the kernel writes them all.
        let [out] = unsafe {
            Rows::launch(self.name, inputs, outputs, |[run, moments, g, factors], [out]| {
                let norm = self.for_kernel([weight.map(|_| factors), None]);
                kernels::norm_gradient(x.stream(), rows.shape, norm, [run, moments, g, out])
            })?
        };
        Ok(out)
    }
}
