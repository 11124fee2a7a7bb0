//! The correlation layer of FlowNet (Dosovitskiy and others, 2015).
//!
//! Places are signed, and count from the images' first pixel, so padding is never made. Each pixel
//! gathers its own gradient, which needs no atomics.

use gridstride::library::{Argument, Backward, Call, Forward, Infer, Operator, Result, Signature};
use gridstride::{Float, HasDType, Num, View, device, ensure, kernel};

/// For each attribute, so that no place can overflow.
const MOST: usize = 1 << 15;

#[derive(Default)]
pub struct Correlation;

#[device]
#[derive(Clone, Copy)]
struct Plan {
    input: [usize; 4],
    output: [usize; 4],
    /// The side of a patch.
    patch: i64,
    /// Where the first patch starts, and how far apart the patches are.
    origin: i64,
    stride: i64,
    /// The number of displacements to each side, and how far apart they are.
    radius: i64,
    step: i64,
    multiplies: bool,
}

impl Plan {
    fn of(call: &Call) -> Result<Self> {
        let size = |name, least| {
            let size = call.size(name, least)?;
            ensure!(size <= MOST, Value, "`{name}` is {size}, but the limit is {MOST}");
            Ok(size)
        };
        let (patch, reach, padding) =
            (size("kernel_size", 1)?, size("max_displacement", 0)?, size("pad_size", 0)?);
        let (stride, step) = (size("stride1", 1)?, size("stride2", 1)?);
        ensure!(patch % 2 == 1, Value, "`kernel_size` is {patch}, but must be odd");
        let (input @ [images, channels, rows, columns], other) =
            (call.shape("a")?, call.shape("b")?);
        ensure!(input == other, Shape, "`a` has shape {input:?}, but `b` has {other:?}");
        let patches = |extent: usize| {
            (extent + 2 * padding).saturating_sub(2 * reach + patch - 1).div_ceil(stride)
        };
        let output = [images, (2 * (reach / step) + 1).pow(2), patches(rows), patches(columns)];
        ensure!(
            channels > 0 && !output[2..].contains(&0),
            Shape,
            "images of shape {input:?} have no room for a patch of {patch} that moves by {reach}"
        );
        let [patch, reach, padding, stride, step] =
            [patch, reach, padding, stride, step].map(|it| it as i64);
        let multiplies = call.bool("is_multiply")?;
        Ok(Self {
            input,
            output,
            patch,
            origin: reach - padding,
            stride,
            radius: reach / step,
            step,
            multiplies,
        })
    }
}

#[device]
impl Plan {
    /// The rows and the columns by which an output's channel moves the second patch.
    fn displacement(self, channel: usize) -> (i64, i64) {
        let (channel, side) = (channel as i64, 2 * self.radius + 1);
        ((channel / side - self.radius) * self.step, (channel % side - self.radius) * self.step)
    }

    /// Zero outside the image.
    fn pixel<T: Float>(
        self,
        images: View<T, 4>,
        image: usize,
        channel: usize,
        y: i64,
        x: i64,
    ) -> T::Wide {
        let (y, x) = (y as usize, x as usize);
        if y < self.input[2] && x < self.input[3] {
            images[[image, channel, y, x]].wide()
        } else {
            T::Wide::ZERO
        }
    }

    /// The numbers of the patches along an axis that cover this place: the first, and the end.
    fn covering(self, place: i64, axis: usize) -> (usize, usize) {
        let before =
            |place: i64| (((place - self.origin).max(0) + self.stride - 1) / self.stride) as usize;
        (before(place + 1 - self.patch), before(place + 1).min(self.output[axis]))
    }

    fn terms(self) -> usize {
        (self.patch * self.patch) as usize * self.input[1]
    }
}

#[kernel]
fn correlation<T: Float>(
    [image, moved, row, column]: [usize; 4],
    plan: Plan,
    a: View<T, 4>,
    b: View<T, 4>,
    output: &mut T,
) {
    let ((dy, dx), mut sum) = (plan.displacement(moved), T::Wide::ZERO);
    let (top, left) =
        (plan.origin + row as i64 * plan.stride, plan.origin + column as i64 * plan.stride);
    for y in top..top + plan.patch {
        for x in left..left + plan.patch {
            for channel in 0..plan.input[1] {
                let (p, q) = (
                    plan.pixel(a, image, channel, y, x),
                    plan.pixel(b, image, channel, y + dy, x + dx),
                );
                sum += if plan.multiplies { p * q } else { (p - q).abs() };
            }
        }
    }
    *output = T::narrow(sum / plan.terms() as T::Wide);
}

/// For the images `own`, which are `b` if they `are_moved`.
#[kernel]
fn correlation_gradient<T: Float>(
    index: [usize; 4],
    plan: Plan,
    are_moved: bool,
    own: View<T, 4>,
    other: View<T, 4>,
    gradient: View<T, 4>,
    result: &mut T,
) {
    let [image, channel, y, x] = index;
    let (y, x, zero, mut sum) = (y as i64, x as i64, T::Wide::ZERO, T::Wide::ZERO);
    for moved in 0..plan.output[1] {
        let (dy, dx) = plan.displacement(moved);
        let (there, in_a) = if are_moved {
            ((y - dy, x - dx), (y - dy, x - dx))
        } else {
            ((y + dy, x + dx), (y, x))
        };
        let mut slope = plan.pixel(other, image, channel, there.0, there.1);
        if !plan.multiplies {
            let gap = own[index].wide() - slope;
            slope = if gap == zero { zero } else { gap.signum() };
        }
        let ((top, bottom), (left, right)) = (plan.covering(in_a.0, 2), plan.covering(in_a.1, 3));
        for row in top..bottom {
            for column in left..right {
                sum += gradient[[image, moved, row, column]].wide() * slope;
            }
        }
    }
    *result = T::narrow(sum / plan.terms() as T::Wide);
}

impl Operator for Correlation {
    fn signature() -> Signature {
        let doc = "Compares each patch of a with the patches of b around it, as MXNet's Correlation.\n\
                   Both are (images, channels, rows, columns). The output has a channel for each displacement.";
        let images = |name| Argument::new(name).saved().example(&[2, 2, 4, 5]);
        Signature::new("correlation", doc)
            .input(images("a"))
            .input(images("b"))
            .attribute("kernel_size", 1)
            .attribute("max_displacement", 1)
            .attribute("stride1", 1)
            .attribute("stride2", 1)
            .attribute("pad_size", 0)
            .attribute("is_multiply", true)
            .output("output")
    }

    fn infer(call: &Infer) -> Result<()> {
        call.declare("output", call.dtype("a")?, &Plan::of(call)?.output)
    }

    fn forward<T: Float + HasDType>(&mut self, call: &Forward) -> Result<()> {
        let (plan, a, b) = (Plan::of(call)?, call.input::<T>("a")?, call.input::<T>("b")?);
        let (a, b) = (a.view(plan.input)?, b.view(plan.input)?);
        Ok(correlation::launch(
            call.stream(),
            plan.output,
            (plan, a, b, &mut call.output("output")?),
        )?)
    }

    fn backward<T: Float + HasDType>(&mut self, call: &Backward) -> Result<()> {
        let (plan, a, b) = (Plan::of(call)?, call.saved::<T>("a")?, call.saved::<T>("b")?);
        let gradient = call.output_gradient::<T>("output")?;
        let (a, b, gradient) =
            (a.view(plan.input)?, b.view(plan.input)?, gradient.view(plan.output)?);
        for (name, own, other) in [("a", a, b), ("b", b, a)] {
            if let Some(mut result) = call.input_gradient(name)? {
                let arguments = (plan, name == "b", own, other, gradient, &mut result as _);
                correlation_gradient::launch(call.stream(), plan.input, arguments)?;
            }
        }
        Ok(())
    }
}
