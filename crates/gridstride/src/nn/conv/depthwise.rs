//! A convolution on a CPU whose groups each have one input channel, and few outputs.

use gridstride_kernels::nn::{Depthwise, Unknown};

use super::{Form, in_order};
use crate::DeviceId;
use crate::array::storage::reading;
use crate::array::{Array, Result, dense_strides};
use crate::nn::windows::Slide;

/// With twice as many outputs for each input, matrix products are faster on small planes.
const MOST_OUTPUTS: usize = 4;

/// The place of each index of a grid with these extents and steps, in order.
fn places(axes: impl Iterator<Item = (usize, usize)>) -> Vec<usize> {
    axes.fold(vec![0], |outer, (extent, step)| {
        outer.iter().flat_map(|start| (0..extent).map(move |k| start + k * step)).collect()
    })
}

impl Form {
    pub(super) fn is_depthwise_on(&self, device: DeviceId) -> bool {
        let weight = &self.shapes[1];
        device == DeviceId::Cpu && weight[1] == 1 && weight[0] / self.groups <= MOST_OUTPUTS
    }

    /// It sums in the wide dtype, and rounds once. Nothing is empty or recorded.
    pub(super) fn depthwise(&self, unknown: Unknown, [a, b]: [&Array; 2]) -> Result<Array> {
        let (windows, dtype, wide) = (&self.windows, a.dtype, a.dtype.wide());
        let (a, b, shape) = (a.astype(wide)?, b.astype(wide)?, &self.shapes[unknown as usize]);
        let (a, shape) = match unknown {
            Unknown::Input => (a, windows.padded_shape(&shape[..2])),
            _ => (windows.padded(&a, 0.0)?, shape.clone()),
        };
        // SAFETY: the kernel writes each element.
        let result = unsafe { Array::uninit(a.stream(), &shape, wide)? };
        let space = &(if unknown == Unknown::Input { &result } else { &a }).shape[2..];
        let steps = dense_strides(space)?;
        let axes = |part: fn(&Slide) -> (usize, usize)| {
            let steps = steps.iter().map(|it| *it as usize);
            windows.slides.iter().map(part).zip(steps).map(|((n, by), step)| (n, by * step))
        };
        let last = windows.slides[windows.rank() - 1];
        let kernel = Depthwise {
            channels: self.groups,
            multiplier: self.shapes[1][0] / self.groups,
            plane: space.iter().product(),
            lines: &places(axes(|it| (it.output, it.stride)).take(windows.rank() - 1)),
            line: (last.output, last.stride),
            taps: &places(axes(|it| (it.kernel, it.dilation))),
        };
        reading(windows.name, [&a, &b], |given| {
            // SAFETY: the two are locked, and nothing else has the result.
            unsafe { kernel.solve(unknown, in_order(unknown, result.run(), given)) }
        })?;
        if unknown == Unknown::Input {
            windows.unpadded(&result, dtype)
        } else {
            result.astype(dtype)
        }
    }
}
