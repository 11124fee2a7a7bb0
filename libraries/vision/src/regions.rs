//! What the operators on regions of interest share.

use std::any::Any;

use gridstride::library::{Argument, Backward, Call, Error, Result, Signature};
use gridstride::{Buffer, Float, HasDType, Num, device, ensure, kernel};

/// A signature that starts with images of so many channels, their regions, and the bins of each.
pub fn signature(name: &'static str, doc: &'static str, channels: usize) -> Signature {
    // Within the image, and partly outside it.
    let regions = [1.0, 0.75, 1.25, 4.5, 3.75, 0.0, -2.25, 2.0, 3.25, 8.0];
    Signature::new(name, doc)
        .input(Argument::new("input").zeroed().example(&[2, channels, 5, 6]))
        .input(Argument::new("rois").constant().saved().example_with(&[2, 5], &regions))
        .required("output_size", [2, 2])
        .attribute("spatial_scale", 1.0)
        .output("output")
}

/// The sizes of a call.
#[device]
#[derive(Clone, Copy)]
pub struct Sizes {
    pub images: usize,
    pub channels: usize,
    /// The rows and the columns of an image.
    pub plane: [usize; 2],
    pub regions: usize,
    /// Those of a region's output.
    pub bins: [usize; 2],
    pub scale: f64,
}

impl Sizes {
    pub fn of(call: &Call) -> Result<Self> {
        let ([images, channels, rows, columns], [regions, width]) =
            (call.shape("input")?, call.shape("rois")?);
        ensure!(
            width == 5,
            Shape,
            "a row of `rois` is an image's index, x1, y1, x2 and y2, not {width} numbers"
        );
        ensure!(rows > 0 && columns > 0, Shape, "the images are {rows} by {columns}");
        ensure!(images > 0 || regions == 0, Shape, "there are regions, but no images");
        let given = call.ints("output_size")?;
        let bins = match *given {
            [both] if both > 0 => [both as usize; 2],
            [rows, columns] if rows > 0 && columns > 0 => [rows as usize, columns as usize],
            _ => {
                return Err(Error::Value(format!(
                    "`output_size` is {given:?}, not one or two sizes above 0"
                )));
            }
        };
        let scale = call.float("spatial_scale")?;
        ensure!(
            scale > 0.0 && scale.is_finite(),
            Value,
            "`spatial_scale` is {scale}, but must be above 0"
        );
        Ok(Self { images, channels, plane: [rows, columns], regions, bins, scale })
    }

    /// The shape of an output whose channels each have `groups` of the input's.
    pub fn output(self, groups: usize) -> Result<[usize; 4]> {
        let Self { channels, regions, bins, .. } = self;
        ensure!(
            channels.is_multiple_of(groups),
            Shape,
            "the {channels} channels are no multiple of {groups} positions"
        );
        Ok([regions, channels / groups, bins[0], bins[1]])
    }
}

#[device]
impl Sizes {
    /// Where a channel of a region's image starts.
    pub fn start<T: Float>(self, rois: &[T], region: usize, channel: usize) -> usize {
        let image = rois[5 * region].wide();
        assert!(
            image >= T::Wide::ZERO && (image as usize) < self.images,
            "a region names an image that is not there"
        );
        (image as usize * self.channels + channel) * self.plane[0] * self.plane[1]
    }
}

/// A region's two ends along the rows, which are axis 0, or the columns.
#[device]
pub fn ends<T: Float>(rois: &[T], region: usize, axis: usize) -> (T::Wide, T::Wide) {
    (rois[5 * region + 2 - axis].wide(), rois[5 * region + 4 - axis].wide())
}

/// A place between two pixels of an axis.
#[device]
#[derive(Clone, Copy)]
pub struct Between<W: Float> {
    pub low: usize,
    pub high: usize,
    /// The share of `high`.
    pub share: W,
}

#[device]
impl<W: Float> Between<W> {
    /// Beyond the first or the last pixel, it is that pixel.
    pub fn new(place: W, extent: usize) -> Self {
        let place = place.max(W::ZERO).min((extent - 1) as W);
        let low = (place as usize).min(extent - 1);
        Self { low, high: (low + 1).min(extent - 1), share: place - low as W }
    }

    /// The places and the weights of the four pixels around this row and that column.
    pub fn corners(self, x: Self, columns: usize) -> ([usize; 4], [W; 4]) {
        let (above, below) = (self.low * columns, self.high * columns);
        let (up, left) = (W::ONE - self.share, W::ONE - x.share);
        (
            [above + x.low, above + x.high, below + x.low, below + x.high],
            [up * left, up * x.share, self.share * left, self.share * x.share],
        )
    }
}

#[kernel]
fn narrow<W: Float>(sum: W) -> W {
    sum
}

/// Lets `add` add up the zeroed gradient of an input, if that is wanted. A sum of halves would stall, so
/// theirs is made in `f32`.
pub fn sum_gradient<T: Float + HasDType>(
    call: &Backward,
    name: &str,
    add: impl FnOnce(&mut Buffer<T::Wide>) -> gridstride::Result<()>,
) -> Result<()> {
    let Some(mut gradient) = call.input_gradient::<T>(name)? else { return Ok(()) };
    if let Some(wide) = (&mut gradient as &mut dyn Any).downcast_mut() {
        return Ok(add(wide)?);
    }
    let mut sums = Buffer::zeros(call.stream(), gradient.len())?;
    add(&mut sums)?;
    Ok(narrow::map(call.stream(), (&sums,), &mut gradient)?)
}
