//! Convolution and its transpose.
//!
//! An input, a weight and an output's gradient make one form that is linear in each. Its derivative by any
//! one is a function of the other two, so three such functions give both layers and all their gradients.

mod depthwise;
mod products;

use std::sync::Arc;

use gridstride_dense as dense;
use gridstride_kernels::nn::Unknown;

use super::windows::{Windows, per_axis};
use super::{common_float, with_bias};
use crate::array::storage::reading;
use crate::array::{Array, Number, Padding, PerAxis, Result, Shape, ensure, fail};
use crate::autograd::Step;
use crate::optim::autocast::Scope;

/// How a kernel slides. Each list has a size for each axis in space, or one for all.
#[derive(Clone, Copy, Debug)]
pub struct ConvOptions<'a> {
    stride: &'a [usize],
    /// `None` keeps the input's extents.
    padding: Option<&'a [usize]>,
    dilation: &'a [usize],
    output_padding: &'a [usize],
    groups: usize,
}

impl Default for ConvOptions<'_> {
    fn default() -> Self {
        Self { stride: &[1], padding: Some(&[0]), dilation: &[1], output_padding: &[0], groups: 1 }
    }
}

impl<'a> ConvOptions<'a> {
    /// The distance between windows, by default 1.
    #[must_use]
    pub fn stride(self, stride: &'a [usize]) -> Self {
        Self { stride, ..self }
    }

    /// The zeros on each side of the input, by default none. The transpose takes them off its output.
    #[must_use]
    pub fn padding(self, padding: &'a [usize]) -> Self {
        Self { padding: Some(padding), ..self }
    }

    /// As many zeros as keep the extents, for a convolution with a stride of 1. An odd one goes last.
    #[must_use]
    pub fn same_padding(self) -> Self {
        Self { padding: None, ..self }
    }

    /// The distance between a window's elements, by default 1.
    #[must_use]
    pub fn dilation(self, dilation: &'a [usize]) -> Self {
        Self { dilation, ..self }
    }

    /// For the transpose: more elements at the end of its output, fewer than the stride or the dilation.
    #[must_use]
    pub fn output_padding(self, output_padding: &'a [usize]) -> Self {
        Self { output_padding, ..self }
    }

    /// Parts the channels into so many groups, each of which sees only its own.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }
}

/// Slides `weight`, which is (outputs, inputs / groups, kernel…), over `x`, which is (items, inputs,
/// space…) or one item. There are 1 to 3 axes in space. As is usual, the kernel is not flipped.
pub fn conv(
    x: &Array,
    weight: &Array,
    bias: Option<&Array>,
    options: ConvOptions<'_>,
) -> Result<Array> {
    let layer = Layer::new(["conv", "conv1d", "conv2d", "conv3d"], [x, weight], options.groups)?;
    let (name, mut x) = (layer.name, layer.x.clone());
    ensure!(
        options.output_padding.iter().all(|it| *it == 0),
        Value,
        "{name}: only its transpose has output padding"
    );
    if weight.shape[1].checked_mul(options.groups) != Some(x.shape[1]) {
        return layer
            .refuse("the channels differ: the weight is (outputs, inputs / groups, kernel…)");
    }
    let mut windows = layer.windows(options)?;
    if options.padding.is_none() {
        ensure!(
            windows.slides.iter().all(|it| it.stride == 1),
            Value,
            "{name}: the same padding needs a stride of 1"
        );
        let mut odd = vec![[0; 2]; 2];
        for slide in &mut windows.slides {
            odd.push([0, (slide.span() - 1) % 2]);
            (slide.padding, slide.input) =
                ((slide.span() - 1) / 2, slide.input + (slide.span() - 1) % 2);
        }
        if odd.contains(&[0, 1]) {
            x = x.pad(&odd, Padding::Constant(Number::Int(0)))?;
        }
    }
    for slide in &mut windows.slides {
        let Some(room) = slide.room() else {
            return layer.refuse("the kernel is larger than the padded input");
        };
        slide.output = room / slide.stride + 1;
    }
    layer.finish(windows, x, Unknown::Output, bias)
}

/// The transpose of [`conv`] with the same weight and options, which maps that one's outputs to its inputs.
/// So the weight is (inputs, outputs / groups, kernel…).
pub fn conv_transpose(
    x: &Array,
    weight: &Array,
    bias: Option<&Array>,
    options: ConvOptions<'_>,
) -> Result<Array> {
    let names = ["conv_transpose", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"];
    let layer = Layer::new(names, [x, weight], options.groups)?;
    let name = layer.name;
    ensure!(options.padding.is_some(), Value, "{name}: the padding must be sizes");
    if weight.shape[0] != layer.x.shape[1] {
        return layer
            .refuse("the channels differ: the weight is (inputs, outputs / groups, kernel…)");
    }
    let mut windows = layer.windows(options)?;
    let extras = per_axis(name, "output padding", options.output_padding, windows.rank(), 0)?;
    for (slide, extra) in windows.slides.iter_mut().zip(extras) {
        ensure!(
            extra < slide.stride.max(slide.dilation),
            Value,
            "{name}: the output padding {extra} is not below the stride or the dilation"
        );
        slide.output = slide.input;
        if slide.output.checked_mul(slide.stride).is_none_or(|it| it >> 60 > 0)
            || slide.reach() + extra <= 2 * slide.padding
            || slide.output == 0
        {
            return layer.refuse("the output would be empty or too large");
        }
        slide.input = slide.reach() + extra - 2 * slide.padding;
    }
    layer.finish(windows, layer.x.clone(), Unknown::Input, bias)
}

/// What both layers do with their arguments.
struct Layer<'a> {
    name: &'static str,
    given: [&'a Array; 2],
    /// With an axis for the items.
    x: Array,
    groups: usize,
}

impl<'a> Layer<'a> {
    fn new(
        names: [&'static str; 4],
        given @ [x, weight]: [&'a Array; 2],
        groups: usize,
    ) -> Result<Self> {
        let rank = weight.ndim().saturating_sub(2);
        let mut layer =
            Self { name: names.get(rank).unwrap_or(&names[0]), given, x: x.clone(), groups };
        x.storage(layer.name)?;
        if !(1..=3).contains(&rank) || !(rank + 1..=rank + 2).contains(&x.ndim()) {
            return layer.refuse("both need 1 to 3 axes in space, after their channels");
        }
        if groups == 0 || !weight.shape[0].is_multiple_of(groups) {
            return layer.refuse("the groups do not divide the weight's first axis");
        }
        if x.ndim() == rank + 1 {
            layer.x = x.expand_dims(&[0])?;
        }
        Ok(layer)
    }

    fn refuse<T>(&self, reason: &str) -> Result<T> {
        let ([x, weight], name) = (self.given.map(|it| Shape(&it.shape)), self.name);
        let groups =
            if self.groups == 1 { String::new() } else { format!(" in {} groups", self.groups) };
        fail!(
            Shape,
            "{name}: an input of shape {x} does not fit a weight of shape {weight}{groups}: {reason}"
        )
    }

    fn windows(
        &self,
        ConvOptions { stride, padding, dilation, .. }: ConvOptions<'_>,
    ) -> Result<Windows> {
        Windows::new(
            self.name,
            &self.x.shape[2..],
            [&self.given[1].shape[2..], stride, padding.unwrap_or(&[0]), dilation],
        )
    }

    fn finish(
        &self,
        windows: Windows,
        x: Array,
        unknown: Unknown,
        bias: Option<&Array>,
    ) -> Result<Array> {
        let (name, weight, scope) = (self.name, self.given[1], Scope::off());
        let dtype = scope.dtype_for(common_float(name, [&x, weight].into_iter().chain(bias))?);
        let (items, inputs, outputs) =
            (x.shape[0], weight.shape[1].saturating_mul(self.groups), weight.shape[0]);
        let shapes = [
            windows.shape(&[items, inputs], |it| it.input),
            weight.shape.clone(),
            windows.shape(&[items, outputs], |it| it.output),
        ];
        if let Some(bias) = bias.filter(|it| it.shape() != &shapes[unknown as usize][1..2]) {
            fail!(
                Shape,
                "{name}: a bias of shape {} does not fit a weight of shape {}",
                Shape(&bias.shape),
                Shape(&weight.shape)
            );
        }
        let (form, x, weight) = (
            Arc::new(Form { windows, shapes, groups: self.groups }),
            x.astype(dtype)?,
            weight.astype(dtype)?,
        );
        let y = form.solve(
            unknown,
            if unknown == Unknown::Output { [&x, &weight] } else { [&weight, &x] },
        )?;
        let per_channel =
            PerAxis::from_iter((1..y.ndim()).map(|axis| if axis == 1 { y.shape[1] } else { 1 }));
        let y = with_bias(name, y, bias.map(|it| it.reshaped(&per_channel)).transpose()?.as_ref())?;
        if self.given[0].ndim() < y.ndim() { y.squeeze(&[0]) } else { Ok(y) }
    }
}

/// One convolution.
struct Form {
    windows: Windows,
    /// Those of the input, the weight and the output.
    shapes: [PerAxis<usize>; 3],
    groups: usize,
}

const ROLES: [Unknown; 3] = [Unknown::Input, Unknown::Weight, Unknown::Output];

/// The other two, in order.
fn known(unknown: Unknown) -> [Unknown; 2] {
    std::array::from_fn(|k| ROLES[k + usize::from(k >= unknown as usize)])
}

/// The input, the weight and the output.
fn in_order<T: Copy>(unknown: Unknown, result: T, given: [T; 2]) -> [T; 3] {
    let mut all = [result; 3];
    known(unknown).into_iter().zip(given).for_each(|(role, it)| all[role as usize] = it);
    all
}

impl Form {
    /// One of the three from the other two, which have one float dtype.
    fn solve(self: &Arc<Self>, unknown: Unknown, given @ [a, b]: [&Array; 2]) -> Result<Array> {
        let step = Step::new(self.windows.name, &given);
        let result = match self.by_library(unknown, given)? {
            _ if self.shapes.iter().any(|it| it.contains(&0)) => {
                Array::zeros(a.stream(), &self.shapes[unknown as usize], a.dtype)?
            }
            Some(result) => result,
            None if self.is_depthwise_on(a.device()) => {
                self.depthwise(unknown, [&a.detach(), &b.detach()])?
            }
            None => self.by_products(unknown, [&a.detach(), &b.detach()])?,
        };
        let (form, saved) = (self.clone(), [&step.needed_by(1, a), &step.needed_by(0, b)]);
        Ok(step.end(&result, saved, move |gradient, saved, input| {
            let (wanted, other) = (known(unknown)[input], saved[1 - input]);
            form.solve(
                wanted,
                known(wanted).map(|role| if role == unknown { gradient } else { other }),
            )
        }))
    }

    fn by_library(&self, unknown: Unknown, given @ [a, _]: [&Array; 2]) -> Result<Option<Array>> {
        let (Windows { name, slides }, stream) = (&self.windows, a.stream());
        let convolution = || dense::Convolution {
            shapes: self.shapes.each_ref().map(|it| it.to_vec()),
            stride: self.windows.each(|it| it.stride).into_vec(),
            padding: self.windows.each(|it| it.padding).into_vec(),
            dilation: self.windows.each(|it| it.dilation).into_vec(),
            groups: self.groups,
        };
        // Output padding can leave room for windows that are not there.
        let is_usual =
            slides.iter().all(|it| it.room().map(|room| room / it.stride + 1) == Some(it.output));
        let Some(convolution) =
            is_usual.then(convolution).filter(|it| dense::convolves(stream, it))
        else {
            return Ok(None);
        };
        let aligned =
            |it: &Array| match it.address(it.origin).is_some_and(|it| it.is_multiple_of(16)) {
                true => it.contiguous(),
                false => it.copy(),
            };
        // SAFETY: the library writes each element, or the array is dropped.
        unsafe {
            let result = Array::uninit(stream, &self.shapes[unknown as usize], a.dtype)?;
            let has_run = reading(name, [&aligned(given[0])?, &aligned(given[1])?], |given| {
                dense::convolve(
                    stream,
                    &convolution,
                    unknown,
                    in_order(unknown, result.run(), given),
                )
            })?;
            Ok(has_run.then_some(result))
        }
    }
}
