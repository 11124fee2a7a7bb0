//! Max and average pooling.

use std::sync::Arc;

use super::real;
use super::windows::{Slide, Windows};
use crate::DType;
use crate::array::axes::axes_where;
use crate::array::trace::fused;
use crate::array::{self, Array, PerAxis, Result, Shape, ensure, where_};
use crate::autograd::{Step, no_grad, records};

/// How a pooling's window slides. Each list has a size for each axis in space, or one for all.
#[derive(Clone, Copy, Debug)]
pub struct PoolOptions<'a> {
    stride: Option<&'a [usize]>,
    padding: &'a [usize],
    dilation: &'a [usize],
    rounds_up: bool,
    counts_padding: bool,
    divisor: Option<f64>,
}

impl Default for PoolOptions<'_> {
    fn default() -> Self {
        Self {
            stride: None,
            padding: &[0],
            dilation: &[1],
            rounds_up: false,
            counts_padding: true,
            divisor: None,
        }
    }
}

impl<'a> PoolOptions<'a> {
    /// The distance between windows, by default the kernel's size.
    #[must_use]
    pub fn stride(self, stride: &'a [usize]) -> Self {
        Self { stride: Some(stride), ..self }
    }

    /// How far windows reach beyond each side of the input: at most half the kernel.
    #[must_use]
    pub fn padding(self, padding: &'a [usize]) -> Self {
        Self { padding, ..self }
    }

    /// The distance between a window's elements, by default 1.
    #[must_use]
    pub fn dilation(self, dilation: &'a [usize]) -> Self {
        Self { dilation, ..self }
    }

    /// Keeps a last window that does not fit wholly.
    #[must_use]
    pub fn ceil_mode(self, rounds_up: bool) -> Self {
        Self { rounds_up, ..self }
    }

    /// Whether a mean counts the padding as zeros, as it does by default.
    #[must_use]
    pub fn count_padding(self, counts_padding: bool) -> Self {
        Self { counts_padding, ..self }
    }

    /// Has a mean divide by this, whatever its window holds.
    #[must_use]
    pub fn divisor(self, divisor: impl Into<Option<f64>>) -> Self {
        Self { divisor: divisor.into(), ..self }
    }

    fn windows(
        self,
        names: [&'static str; 3],
        x: &Array,
        kernel: &[usize],
    ) -> Result<Arc<Windows>> {
        let (rank, shapes) = (kernel.len(), || {
            format!(
                "an input of shape {} does not fit a kernel of shape {}",
                Shape(&x.shape),
                Shape(kernel)
            )
        });
        let name = names[rank.clamp(1, 3) - 1];
        x.storage(name)?;
        ensure!(
            (1..=3).contains(&rank) && (rank + 1..=rank + 2).contains(&x.ndim()),
            Shape,
            "{name}: {}: both need 1 to 3 axes in space, the input after its channels",
            shapes()
        );
        let sizes = [kernel, self.stride.unwrap_or(kernel), self.padding, self.dilation];
        let mut windows = Windows::new(name, &x.shape[x.ndim() - rank..], sizes)?;
        for slide in &mut windows.slides {
            let Slide { input, kernel, stride, padding, .. } = *slide;
            ensure!(
                2 * padding <= kernel,
                Value,
                "{name}: the padding {padding} is more than half the kernel's {kernel}"
            );
            let room = (input + 2 * padding + usize::from(self.rounds_up) * (stride - 1))
                .checked_sub(slide.span());
            ensure!(
                input > 0 && room.is_some(),
                Shape,
                "{name}: {}: the kernel is larger than the padded input",
                shapes()
            );
            // No window starts after the input.
            slide.output = room.unwrap_or_default().min(input + padding - 1) / stride + 1;
        }
        Ok(Arc::new(windows))
    }
}

const MAX_NAMES: [&str; 3] = ["max_pool1d", "max_pool2d", "max_pool3d"];

/// The greatest element in each window of `x`, which is (items, channels, space…) or one item. The `kernel`
/// has a size for each of 1 to 3 axes in space. Among equal elements, the first gets the gradient.
pub fn max_pool(x: &Array, kernel: &[usize], options: PoolOptions<'_>) -> Result<Array> {
    let windows = options.windows(MAX_NAMES, x, kernel)?;
    greatest(&windows, x, records([x])).map(|(y, _)| y)
}

/// The same, and the place of each in its channel, as an `I64` that counts through the axes in space.
pub fn max_pool_with_indices(
    x: &Array,
    kernel: &[usize],
    options: PoolOptions<'_>,
) -> Result<[Array; 2]> {
    let windows = options.windows(MAX_NAMES, x, kernel)?;
    let (y, chosen) = greatest(&windows, x, true)?;
    let places = Array::places(x.stream(), &windows.each(|it| it.input))?
        .astype(DType::F64)?
        .evaluated(windows.name)?;
    Ok([
        y,
        sum(&windows, &places.broadcast_to(&x.shape)?, chosen.as_ref(), DType::F64)?
            .astype(DType::I64)?,
    ])
}

/// The mean of each such window.
pub fn avg_pool(x: &Array, kernel: &[usize], options: PoolOptions<'_>) -> Result<Array> {
    let windows = options.windows(["avg_pool1d", "avg_pool2d", "avg_pool3d"], x, kernel)?;
    let (name, x) = (windows.name, real(windows.name, x)?);
    ensure!(options.divisor != Some(0.0), Value, "{name}: the divisor is 0");
    let sums = sum(&windows, &x, None, x.dtype.wide())?;
    fused(name, [&sums], |[sums]| {
        let counts = |(axis, slide): (usize, &Slide)| {
            let extents = PerAxis::from_iter(
                (axis..windows.rank()).map(|k| if k == axis { slide.output } else { 1 }),
            );
            let (first, end) = match options.counts_padding {
                true => (0, slide.input + 2 * slide.padding),
                false => (slide.padding, slide.input + slide.padding),
            };
            let start = (Array::places(x.stream(), &extents)? * slide.stride as i64)?;
            // The number of a window's elements that lie before a place.
            let before = |place: usize| {
                let ahead = array::subtract((place + slide.dilation - 1) as i64, &start)?;
                array::minimum(
                    array::maximum(array::floor_divide(ahead, slide.dilation as i64)?, 0)?,
                    slide.kernel as i64,
                )
            };
            before(end)? - before(first)?
        };
        let is_whole = |it: &Slide| {
            it.reach() <= it.input + 2 * it.padding && (options.counts_padding || it.padding == 0)
        };
        let means = match options.divisor {
            Some(divisor) => sums / divisor,
            None if windows.slides.iter().all(is_whole) => {
                sums / kernel.iter().map(|it| *it as f64).product::<f64>()
            }
            None => {
                let mut all = windows.slides.iter().enumerate().map(counts);
                let first = all.next().expect("there is an axis");
                sums / all.fold(first, |product, count| product * count?)?.astype(sums.dtype)
            }
        };
        means?.astype(x.dtype)
    })
}

/// The view of each window of `x`, and the kernel's axes in that.
fn unfolded(windows: &Windows, x: &Array, filler: f64) -> Result<(Array, PerAxis<isize>)> {
    let view =
        windows.unfolded(&windows.padded(&x.detach(), filler)?, 0..windows.slides[0].output)?;
    let axes =
        axes_where(view.ndim(), |axis| (x.ndim() - windows.rank()..x.ndim()).contains(&axis));
    Ok((view, axes))
}

/// The greatest elements, and if asked for, the number of each within its window.
fn greatest(windows: &Arc<Windows>, x: &Array, finds: bool) -> Result<(Array, Option<Array>)> {
    let x = real(windows.name, x)?;
    let step = Step::new(windows.name, &[&x]);
    let (view, axes) = unfolded(windows, &x, f64::NEG_INFINITY)?;
    let y = view.max(&axes[..])?;
    if !finds {
        return Ok((y, None));
    }
    // Padding must lose also to minus infinity.
    let lowest = if x.dtype == DType::F64 { f64::MIN } else { f32::MIN.into() };
    let is_padded = windows.slides.iter().any(|it| it.padding > 0);
    let raised = if is_padded {
        fused(windows.name, [&x.detach()], |[x]| array::maximum(x.astype(x.dtype.wide())?, lowest))?
    } else {
        x.clone()
    };
    let chosen = if is_padded { unfolded(windows, &raised, f64::NEG_INFINITY)?.0 } else { view }
        .argmax(&axes[..])?;
    let windows = windows.clone();
    let y = step
        .end(&y, [&chosen], move |gradient, [chosen], _| spread(&windows, gradient, Some(chosen)));
    Ok((y, Some(chosen)))
}

/// A value for each window with axes for the kernel, along which only the `chosen` element stays.
fn masked(windows: &Windows, values: &Array, chosen: Option<&Array>) -> Result<Array> {
    let Some(chosen) = chosen else { return Ok(values.clone()) };
    let extents =
        PerAxis::from_iter(windows.each(|it| it.kernel).into_iter().chain(windows.each(|_| 1)));
    let is_chosen = array::equal(
        Array::places(values.stream(), &extents)?,
        with_kernel_axes(windows, chosen)?,
    )?;
    where_(&is_chosen, values, 0)
}

fn with_kernel_axes(windows: &Windows, y: &Array) -> Result<Array> {
    y.expand_dims(&axes_where(y.ndim(), |axis| axis >= y.ndim() - windows.rank()))
}

/// The sum of each window, or its `chosen` element. It is linear, and [`spread`] is its transpose.
fn sum(windows: &Arc<Windows>, x: &Array, chosen: Option<&Array>, dtype: DType) -> Result<Array> {
    let step = Step::new(windows.name, &[x]);
    let (view, axes) = unfolded(windows, x, 0.0)?;
    let y = fused(windows.name, [&view], |[view]| {
        masked(windows, view, chosen)?.sum_as(&axes[..], dtype)
    })?;
    let (windows, chosen) = (windows.clone(), chosen.cloned());
    Ok(step
        .holding()
        .end(&y, [], move |gradient, [], _| spread(&windows, gradient, chosen.as_ref())))
}

/// Adds each value to the elements of its window, or to the `chosen` one.
fn spread(windows: &Arc<Windows>, y: &Array, chosen: Option<&Array>) -> Result<Array> {
    let (step, outer) = (Step::new(windows.name, &[y]), windows.outer(y));
    let x = no_grad(|| {
        let shape =
            [&windows.shape(outer, |it| it.kernel)[..], &windows.each(|it| it.output)].concat();
        let parts = masked(windows, &with_kernel_axes(windows, &y.detach())?, chosen)?
            .evaluated(windows.name)?;
        let padded = windows.padded_zeros(y, outer, y.dtype.wide())?;
        windows.add_to(&padded, 0..windows.slides[0].output, &parts.broadcast_to(&shape)?)?;
        windows.unpadded(&padded, y.dtype)
    })?;
    let (windows, chosen) = (windows.clone(), chosen.cloned());
    Ok(step.holding().end(&x, [], move |gradient, [], _| {
        sum(&windows, gradient, chosen.as_ref(), gradient.dtype)
    }))
}
