//! Deformable position-sensitive ROI pooling (Dai, Qi, Xiong, Li, Zhang, Hu and Wei, 2017).

use gridstride::library::{Argument, Backward, Call, Forward, Infer, Operator, Result, Signature};
use gridstride::{Atomics, Buffer, Float, HasDType, Num, View, device, ensure, kernel};

use crate::regions::{self, Between, Sizes, ends, sum_gradient};

const MOST_SAMPLES: usize = 1024;

#[derive(Default)]
pub struct DeformablePsRoiPool;

#[device]
#[derive(Clone, Copy)]
struct Plan {
    sizes: Sizes,
    output: [usize; 4],
    /// The positions along each axis, each of which has channels of its own.
    groups: [usize; 2],
    /// The parts along each axis, each of which has an offset of its own.
    parts: [usize; 2],
    /// Each has offsets for an equal share of the channels. There are none without offsets.
    classes: usize,
    samples: usize,
    offset_scale: f64,
}

impl Plan {
    fn of(call: &Call) -> Result<Self> {
        let (sizes, samples) = (Sizes::of(call)?, call.size("sample_per_part", 1)?);
        ensure!(
            samples <= MOST_SAMPLES,
            Value,
            "`sample_per_part` is {samples}, but the limit is {MOST_SAMPLES}"
        );
        let groups = match call.size("group_size", 0)? {
            0 => sizes.bins,
            size => [size; 2],
        };
        let output = sizes.output(groups[0].saturating_mul(groups[1]))?;
        let (mut parts, mut classes) = ([1; 2], 0);
        if call.has("offsets") {
            let shape @ [regions, pairs, rows, columns] = call.shape("offsets")?;
            (parts, classes) = ([rows, columns], pairs / 2);
            ensure!(
                regions == sizes.regions
                    && pairs % 2 == 0
                    && !shape[1..].contains(&0)
                    && output[1] % classes == 0,
                Shape,
                "`offsets` has shape {shape:?}, but needs {} regions, an x and a y for each of some classes that \
                 share {} channels, and rows and columns",
                sizes.regions,
                output[1]
            );
        }
        Ok(Self {
            sizes,
            output,
            groups,
            parts,
            classes,
            samples,
            offset_scale: call.float("trans_std")?,
        })
    }
}

/// The samples of a bin along one axis.
#[device]
#[derive(Clone, Copy)]
struct Samples<W: Float> {
    start: W,
    step: W,
    extent: usize,
    /// Where its offset is, and how far a unit of that moves the samples.
    offset: usize,
    reach: W,
}

#[device]
impl<W: Float> Samples<W> {
    fn place(self, k: usize) -> W {
        self.start + k as W * self.step
    }

    fn is_inside(self, k: usize) -> bool {
        self.place(k) >= -0.5 as W && self.place(k) <= self.extent as W - 0.5 as W
    }

    fn inside(self, samples: usize) -> usize {
        let mut count = 0;
        for k in 0..samples {
            count += self.is_inside(k) as usize;
        }
        count
    }

    /// How a sample moves with the offset. Beyond the first or the last pixel, it does not.
    fn slope(self, k: usize) -> W {
        if self.place(k) >= W::ZERO { self.reach } else { W::ZERO }
    }
}

#[device]
#[derive(Clone, Copy)]
struct Bin<W: Float> {
    rows: Samples<W>,
    columns: Samples<W>,
    /// Where its channel starts in the input.
    source: usize,
    samples: usize,
}

#[device]
impl Plan {
    fn along<T: Float>(
        self,
        rois: &[T],
        offsets: &[T],
        index: [usize; 4],
        axis: usize,
    ) -> Samples<T::Wide> {
        let (sizes, one, half) = (self.sizes, T::Wide::ONE, 0.5 as T::Wide);
        let ((low, high), scale) = (ends(rois, index[0], axis), sizes.scale as T::Wide);
        let (low, high) = (low.round() * scale - half, (high.round() + one) * scale - half);
        let size = (high - low).max(0.1 as T::Wide);
        let (bin, reach) =
            (size / sizes.bins[axis] as T::Wide, size * self.offset_scale as T::Wide);
        let (mut start, mut offset) = (low + index[2 + axis] as T::Wide * bin, 0);
        if self.classes > 0 {
            let class = index[0] * self.classes + index[1] / (self.output[1] / self.classes);
            let row =
                (2 * class + 1 - axis) * self.parts[0] + index[2] * self.parts[0] / sizes.bins[0];
            offset = row * self.parts[1] + index[3] * self.parts[1] / sizes.bins[1];
            start += offsets[offset].wide() * reach;
        }
        Samples {
            start,
            step: bin / self.samples as T::Wide,
            extent: sizes.plane[axis],
            offset,
            reach,
        }
    }

    fn bin<T: Float>(self, rois: &[T], offsets: &[T], index: [usize; 4]) -> Bin<T::Wide> {
        let (groups, bins) = (self.groups, self.sizes.bins);
        let row = index[1] * groups[0] + index[2] * groups[0] / bins[0];
        Bin {
            rows: self.along(rois, offsets, index, 0),
            columns: self.along(rois, offsets, index, 1),
            source: self.sizes.start(
                rois,
                index[0],
                row * groups[1] + index[3] * groups[1] / bins[1],
            ),
            samples: self.samples,
        }
    }
}

#[device]
impl<W: Float> Bin<W> {
    /// That of each sample.
    fn weight(self) -> W {
        ((self.rows.inside(self.samples) * self.columns.inside(self.samples)).max(1) as W).recip()
    }

    /// Visits each sample in the image, with its numbers along both axes.
    fn for_each_sample(self, mut visit: impl FnMut([usize; 2], Between<W>, Between<W>)) {
        let (rows, columns) = (self.rows, self.columns);
        for i in 0..self.samples {
            for j in 0..self.samples {
                if rows.is_inside(i) && columns.is_inside(j) {
                    visit(
                        [i, j],
                        Between::new(rows.place(i), rows.extent),
                        Between::new(columns.place(j), columns.extent),
                    );
                }
            }
        }
    }
}

#[kernel]
fn deformable_pool<T: Float>(
    index: [usize; 4],
    plan: Plan,
    input: &[T],
    rois: &[T],
    offsets: &[T],
    output: &mut T,
) {
    let (bin, mut sum) = (plan.bin(rois, offsets, index), T::Wide::ZERO);
    bin.for_each_sample(|_, y, x| {
        let (places, weights) = y.corners(x, bin.columns.extent);
        #[unroll]
        for k in 0..4 {
            sum += weights[k] * input[bin.source + places[k]].wide();
        }
    });
    *output = T::narrow(sum * bin.weight());
}

#[kernel]
fn deformable_input_gradient<T: Float>(
    index: [usize; 4],
    plan: Plan,
    rois: &[T],
    offsets: &[T],
    gradient: View<T, 4>,
    sums: Atomics<T::Wide>,
) {
    let bin = plan.bin(rois, offsets, index);
    let share = gradient[index].wide() * bin.weight();
    bin.for_each_sample(|_, y, x| {
        let (places, weights) = y.corners(x, bin.columns.extent);
        #[unroll]
        for k in 0..4 {
            sums[bin.source + places[k]] += weights[k] * share;
        }
    });
}

#[kernel]
fn deformable_offset_gradient<T: Float>(
    index: [usize; 4],
    plan: Plan,
    input: &[T],
    rois: &[T],
    offsets: &[T],
    gradient: View<T, 4>,
    sums: Atomics<T::Wide>,
) {
    let (bin, one) = (plan.bin(rois, offsets, index), T::Wide::ONE);
    let (mut down, mut across) = (T::Wide::ZERO, T::Wide::ZERO);
    bin.for_each_sample(|[i, j], y, x| {
        let (places, _) = y.corners(x, bin.columns.extent);
        let pixel = |k: usize| input[bin.source + places[k]].wide();
        let (a, b, c, d) = (pixel(0), pixel(1), pixel(2), pixel(3));
        down += ((c - a) * (one - x.share) + (d - b) * x.share) * bin.rows.slope(i);
        across += ((b - a) * (one - y.share) + (d - c) * y.share) * bin.columns.slope(j);
    });
    let share = gradient[index].wide() * bin.weight();
    sums[bin.rows.offset] += down * share;
    sums[bin.columns.offset] += across * share;
}

impl Operator for DeformablePsRoiPool {
    fn signature() -> Signature {
        let doc = "Position-sensitive pooling of bilinear samples, in bins that learned offsets move, as MXNet's \
                   DeformablePSROIPooling.\n\
                   offsets is (regions, 2 * classes, rows, columns): x and y, in units of trans_std times a region's size.";
        let mut signature = regions::signature("deformable_ps_roi_pool", doc, 8)
            .input(Argument::new("offsets").optional().saved().zeroed().example(&[2, 4, 2, 2]))
            .attribute("group_size", 0)
            .attribute("sample_per_part", 4)
            .attribute("trans_std", 0.1);
        signature.inputs[0] = signature.inputs[0].clone().saved();
        signature
    }

    fn infer(call: &Infer) -> Result<()> {
        call.declare("output", call.dtype("input")?, &Plan::of(call)?.output)
    }

    fn forward<T: Float + HasDType>(&mut self, call: &Forward) -> Result<()> {
        let (plan, stream, input, rois) =
            (Plan::of(call)?, call.stream(), call.input::<T>("input")?, call.input("rois")?);
        let offsets =
            if call.has("offsets") { call.input("offsets")? } else { Buffer::zeros(stream, 0)? };
        Ok(deformable_pool::launch(
            stream,
            plan.output,
            (plan, &input, &rois, &offsets, &mut call.output("output")?),
        )?)
    }

    fn backward<T: Float + HasDType>(&mut self, call: &Backward) -> Result<()> {
        let (plan, stream, input, rois) =
            (Plan::of(call)?, call.stream(), call.saved::<T>("input")?, call.saved("rois")?);
        let offsets =
            if call.has("offsets") { call.saved("offsets")? } else { Buffer::zeros(stream, 0)? };
        let gradient = call.output_gradient::<T>("output")?;
        let (shape, gradient) = (plan.output, gradient.view(plan.output)?);
        sum_gradient::<T>(call, "input", |sums| {
            deformable_input_gradient::launch(
                stream,
                shape,
                (plan, &rois, &offsets, gradient, sums),
            )
        })?;
        sum_gradient::<T>(call, "offsets", |sums| {
            deformable_offset_gradient::launch(
                stream,
                shape,
                (plan, &input, &rois, &offsets, gradient, sums),
            )
        })
    }
}
