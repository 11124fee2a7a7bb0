//! ROI align (He, Gkioxari, Dollár and Girshick, 2017).
//!
//! An index takes one bin of several channels, which share the places and the weights of its samples.

use gridstride::library::{Backward, Call, Forward, Infer, Operator, Result, Signature};
use gridstride::{Atomics, DeviceId, Float, HasDType, Num, Volatiles, device, ensure, kernel};

use crate::regions::{self, Between, Sizes, ends, sum_gradient};

/// The channels of an index.
const GROUP: usize = 8;
const MOST_SAMPLES: i64 = 1024;

#[derive(Default)]
pub struct RoiAlign;

#[device]
#[derive(Clone, Copy)]
struct Plan {
    sizes: Sizes,
    /// Along each axis of a bin, or 0 for one in each pixel.
    samples: usize,
    is_aligned: bool,
}

impl Plan {
    fn of(call: &Call) -> Result<Self> {
        let samples = call.int("sampling_ratio")?;
        ensure!(
            samples <= MOST_SAMPLES,
            Value,
            "`sampling_ratio` is {samples}, but the limit is {MOST_SAMPLES}"
        );
        Ok(Self {
            sizes: Sizes::of(call)?,
            samples: samples.max(0) as usize,
            is_aligned: call.bool("aligned")?,
        })
    }

    fn indices(self) -> usize {
        self.sizes.regions * self.groups() * self.sizes.bins[0] * self.sizes.bins[1]
    }
}

/// The samples of a bin along one axis: `start + k * step` for each `k` below `count`, of which only
/// those from `first` to `end` can be in the image.
#[device]
#[derive(Clone, Copy)]
struct Samples<W: Float> {
    start: W,
    step: W,
    count: W,
    first: usize,
    end: usize,
}

/// One bin of a group of channels.
#[device]
#[derive(Clone, Copy)]
struct Bin<W: Float> {
    rows: Samples<W>,
    columns: Samples<W>,
    /// Where the first channel starts in the input, and where its bin is in the output.
    source: usize,
    target: usize,
    /// Fewer than a group only at the end.
    channels: usize,
}

#[device]
impl Plan {
    fn groups(self) -> usize {
        self.sizes.channels.div_ceil(GROUP)
    }

    fn along<W: Float>(
        self,
        (low, high): (W, W),
        bins: usize,
        bin: usize,
        extent: usize,
    ) -> Samples<W> {
        let (scale, shift) =
            (self.sizes.scale as W, if self.is_aligned { 0.5 as W } else { W::ZERO });
        let (low, high) = (low * scale - shift, high * scale - shift);
        let size = if self.is_aligned { high - low } else { (high - low).max(W::ONE) } / bins as W;
        let count = if self.samples > 0 { self.samples as W } else { size.ceil().max(W::ZERO) };
        let step = size / count;
        let start = low + bin as W * size + 0.5 as W * step;
        let (mut first, mut end) = (0, count as usize);
        // However large a region is, its samples are over half a pixel apart, and few are in the image.
        if self.samples == 0 && end > 2 * extent + 8 {
            first = ((-W::ONE - start) / step - W::ONE) as usize;
            end = end.min(first.saturating_add(2 * extent + 8));
        }
        Samples { start, step, count, first, end }
    }

    fn bin<T: Float>(
        self,
        rois: &[T],
        region: usize,
        group: usize,
        [row, column]: [usize; 2],
    ) -> Bin<T::Wide> {
        let (sizes, channel) = (self.sizes, group * GROUP);
        Bin {
            rows: self.along(ends(rois, region, 0), sizes.bins[0], row, sizes.plane[0]),
            columns: self.along(ends(rois, region, 1), sizes.bins[1], column, sizes.plane[1]),
            source: sizes.start(rois, region, channel),
            target: ((region * sizes.channels + channel) * sizes.bins[0] + row) * sizes.bins[1]
                + column,
            channels: (sizes.channels - channel).min(GROUP),
        }
    }

    fn bin_at<T: Float>(self, rois: &[T], index: usize) -> Bin<T::Wide> {
        let [rows, columns] = self.sizes.bins;
        let (part, place) = (index / (rows * columns), index % (rows * columns));
        // All regions of a group come in a row, while its channels are in the cache.
        let (group, region) = (part / self.sizes.regions, part % self.sizes.regions);
        self.bin(rois, region, group, [place / columns, place % columns])
    }

    /// Has `add` add a bin's gradient to each pixel that it was made from.
    fn spread<T: Float>(self, bin: Bin<T::Wide>, gradient: &[T], add: impl Fn(usize, T::Wide)) {
        let Sizes { plane, bins, .. } = self.sizes;
        let (mut shares, weight) = ([T::Wide::ZERO; GROUP], bin.weight());
        #[unroll]
        for k in 0..GROUP {
            shares[k] =
                gradient[bin.target + k.min(bin.channels - 1) * bins[0] * bins[1]].wide() * weight;
        }
        let (rows, columns) = (bin.rows.inside(plane[0]), bin.columns.inside(plane[1]));
        rows.for_each_pixel(plane[0], |row, of_row| {
            columns.for_each_pixel(plane[1], |column, of_column| {
                let (place, weight) = (bin.source + row * plane[1] + column, of_row * of_column);
                #[unroll]
                for k in 0..GROUP {
                    if k < bin.channels {
                        add(place + k * plane[0] * plane[1], weight * shares[k]);
                    }
                }
            });
        });
    }
}

#[device]
impl<W: Float> Samples<W> {
    fn at(self, k: usize) -> W {
        self.start + k as W * self.step
    }

    /// Whether this one is at most one pixel outside the image.
    fn counts(self, k: usize, extent: usize) -> bool {
        self.at(k) >= -W::ONE && self.at(k) <= extent as W
    }

    /// Only those that count.
    fn inside(self, extent: usize) -> Self {
        let (mut first, mut end) = (self.first, self.end);
        while first < end && !self.counts(first, extent) {
            first += 1;
        }
        while first < end && !self.counts(end - 1, extent) {
            end -= 1;
        }
        Samples { start: self.start, step: self.step, count: self.count, first, end }
    }

    /// Visits the pixels around them, each with its weight in all samples that it is beside. Close
    /// samples so take half as many visits along each axis.
    fn for_each_pixel(self, extent: usize, mut visit: impl FnMut(usize, W)) {
        let (mut k, mut next) = (self.first, Between::new(self.at(self.first), extent));
        // What the samples before `pixel` leave for it.
        let (mut pixel, mut carried, mut is_carried) = (0, W::ZERO, false);
        while k < self.end || is_carried {
            pixel = if is_carried { pixel + 1 } else { next.low };
            let mut weight = carried;
            carried = W::ZERO;
            is_carried = false;
            while k < self.end && next.low == pixel {
                weight += W::ONE - next.share;
                carried += next.share;
                is_carried = next.high > pixel;
                k += 1;
                next = Between::new(self.at(k), extent);
            }
            visit(pixel, weight);
        }
    }
}

#[device]
impl<W: Float> Bin<W> {
    /// That of each sample.
    fn weight(self) -> W {
        (self.rows.count * self.columns.count).max(W::ONE).recip()
    }

    /// Visits the four pixels around each sample that counts.
    fn for_each_sample(
        self,
        [rows, columns]: [usize; 2],
        mut visit: impl FnMut([usize; 4], [W; 4]),
    ) {
        for i in self.rows.first..self.rows.end {
            if !self.rows.counts(i, rows) {
                continue;
            }
            let row = Between::new(self.rows.at(i), rows);
            for j in self.columns.first..self.columns.end {
                if self.columns.counts(j, columns) {
                    let column = Between::new(self.columns.at(j), columns);
                    let (places, weights) = row.corners(column, columns);
                    visit(places, weights);
                }
            }
        }
    }
}

#[kernel]
fn roi_align<T: Float>(index: usize, plan: Plan, input: &[T], rois: &[T], output: Volatiles<T>) {
    let (bin, mut sums) = (plan.bin_at(rois, index), [T::Wide::ZERO; GROUP]);
    let Sizes { plane, bins, .. } = plan.sizes;
    let area = plane[0] * plane[1];
    bin.for_each_sample(plane, |places, weights| {
        #[unroll]
        for k in 0..GROUP {
            // A short group reads its last channel again, which spares most branches between the reads.
            if k < GROUP / 2 || bin.channels > GROUP / 2 {
                let start = bin.source + k.min(bin.channels - 1) * area;
                let pixels = &input[start..start + area];
                #[unroll]
                for corner in 0..4 {
                    sums[k] = weights[corner].mul_add(pixels[places[corner]].wide(), sums[k]);
                }
            }
        }
    });
    let weight = bin.weight();
    #[unroll]
    for k in 0..GROUP {
        if k < bin.channels {
            output[bin.target + k * bins[0] * bins[1]] = T::narrow(sums[k] * weight);
        }
    }
}

#[kernel]
fn roi_align_gradient<T: Float>(
    index: usize,
    plan: Plan,
    rois: &[T],
    gradient: &[T],
    sums: Atomics<T::Wide>,
) {
    plan.spread(plan.bin_at(rois, index), gradient, |place, share| sums[place] += share);
}

/// A CPU's atomics are slow, so there an index has its channels to itself, in all regions.
#[kernel]
fn roi_align_gradient_by_group<T: Float>(
    group: usize,
    plan: Plan,
    rois: &[T],
    gradient: &[T],
    sums: Volatiles<T::Wide>,
) {
    for region in 0..plan.sizes.regions {
        for row in 0..plan.sizes.bins[0] {
            for column in 0..plan.sizes.bins[1] {
                let bin = plan.bin(rois, region, group, [row, column]);
                plan.spread(bin, gradient, |place, share| sums[place] += share);
            }
        }
    }
}

impl Operator for RoiAlign {
    fn signature() -> Signature {
        let doc = "The mean of bilinear samples in each bin of each region, as torchvision's roi_align.\n\
                   input is (images, channels, rows, columns). A row of rois is an image's index, x1, y1, x2, y2.";
        regions::signature("roi_align", doc, 9)
            .attribute("sampling_ratio", -1)
            .attribute("aligned", false)
    }

    fn infer(call: &Infer) -> Result<()> {
        call.declare("output", call.dtype("input")?, &Plan::of(call)?.sizes.output(1)?)
    }

    fn forward<T: Float + HasDType>(&mut self, call: &Forward) -> Result<()> {
        let (plan, input, rois) = (Plan::of(call)?, call.input::<T>("input")?, call.input("rois")?);
        Ok(roi_align::launch(
            call.stream(),
            plan.indices(),
            (plan, &input, &rois, &mut call.output("output")?),
        )?)
    }

    fn backward<T: Float + HasDType>(&mut self, call: &Backward) -> Result<()> {
        let (plan, stream) = (Plan::of(call)?, call.stream());
        let (rois, gradient) = (call.saved::<T>("rois")?, call.output_gradient("output")?);
        sum_gradient::<T>(call, "input", |sums| match stream.device() {
            DeviceId::Cpu => roi_align_gradient_by_group::launch(
                stream,
                plan.groups(),
                (plan, &rois, &gradient, sums),
            ),
            _ => roi_align_gradient::launch(stream, plan.indices(), (plan, &rois, &gradient, sums)),
        })
    }
}
