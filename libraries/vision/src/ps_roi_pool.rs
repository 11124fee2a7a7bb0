//! Position-sensitive ROI pooling (Dai, Li, He and Sun, 2016).

use gridstride::library::{Backward, Call, Forward, Infer, Operator, Result, Signature};
use gridstride::{Atomics, Float, HasDType, Num, View, device, kernel};

use crate::regions::{self, Sizes, ends, sum_gradient};

#[derive(Default)]
pub struct PsRoiPool;

/// The sizes, and the output's shape.
fn plan(call: &Call) -> Result<(Sizes, [usize; 4])> {
    let sizes = Sizes::of(call)?;
    Ok((sizes, sizes.output(sizes.bins[0].saturating_mul(sizes.bins[1]))?))
}

/// The first pixel of a bin along one axis, and the end. As in torchvision, none has the image's last.
#[device]
fn along<T: Float>(
    sizes: Sizes,
    rois: &[T],
    region: usize,
    axis: usize,
    bin: usize,
) -> (usize, usize) {
    let ((low, high), scale) = (ends(rois, region, axis), sizes.scale as T::Wide);
    let (low, high) = ((low * scale).round(), (high * scale).round());
    let size = (high - low).max(T::Wide::ONE) / sizes.bins[axis] as T::Wide;
    let (first, end) = ((bin as T::Wide * size).floor(), ((bin + 1) as T::Wide * size).ceil());
    let last = sizes.plane[axis] - 1;
    (((low + first) as usize).min(last), ((low + end) as usize).min(last))
}

/// Visits each pixel of a bin, with the number of all.
#[device]
fn for_each_pixel<T: Float>(
    sizes: Sizes,
    rois: &[T],
    [region, channel, row, column]: [usize; 4],
    mut visit: impl FnMut(usize, usize),
) {
    let start = sizes.start(rois, region, (channel * sizes.bins[0] + row) * sizes.bins[1] + column);
    let ((top, bottom), (left, right)) =
        (along(sizes, rois, region, 0, row), along(sizes, rois, region, 1, column));
    for y in top..bottom {
        for x in left..right {
            visit(start + y * sizes.plane[1] + x, (bottom - top) * (right - left));
        }
    }
}

#[kernel]
fn ps_roi_pool<T: Float>(index: [usize; 4], sizes: Sizes, input: &[T], rois: &[T], output: &mut T) {
    let (mut sum, mut count) = (T::Wide::ZERO, 1);
    for_each_pixel(sizes, rois, index, |place, pixels| {
        sum += input[place].wide();
        count = pixels;
    });
    *output = T::narrow(sum / count as T::Wide);
}

#[kernel]
fn ps_roi_pool_gradient<T: Float>(
    index: [usize; 4],
    sizes: Sizes,
    rois: &[T],
    gradient: View<T, 4>,
    sums: Atomics<T::Wide>,
) {
    let own = gradient[index].wide();
    for_each_pixel(sizes, rois, index, |place, pixels| sums[place] += own / pixels as T::Wide);
}

impl Operator for PsRoiPool {
    fn signature() -> Signature {
        let doc = "The mean of each bin of each region in a channel of its own, as torchvision's ps_roi_pool.\n\
                   The input's channels are a multiple of the number of bins.";
        regions::signature("ps_roi_pool", doc, 8)
    }

    fn infer(call: &Infer) -> Result<()> {
        call.declare("output", call.dtype("input")?, &plan(call)?.1)
    }

    fn forward<T: Float + HasDType>(&mut self, call: &Forward) -> Result<()> {
        let ((sizes, shape), input, rois) =
            (plan(call)?, call.input::<T>("input")?, call.input("rois")?);
        Ok(ps_roi_pool::launch(
            call.stream(),
            shape,
            (sizes, &input, &rois, &mut call.output("output")?),
        )?)
    }

    fn backward<T: Float + HasDType>(&mut self, call: &Backward) -> Result<()> {
        let ((sizes, shape), rois, gradient) =
            (plan(call)?, call.saved::<T>("rois")?, call.output_gradient("output")?);
        sum_gradient::<T>(call, "input", |sums| {
            ps_roi_pool_gradient::launch(
                call.stream(),
                shape,
                (sizes, &rois, gradient.view(shape)?, sums),
            )
        })
    }
}
