//! Layer norm and RMS norm.

use gridstride_lang::param::Fixed;
use gridstride_lang::reducer::{Max, Sum};
use gridstride_lang::{Float, Num, Scalar, ScalarType, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Result, Stream};

use super::rows::{Row, Rows};
use crate::by_dtype::Run;
use crate::with_float;

/// Keeps a row whose huge elements are all equal from being divided by zero.
const LEAST_SQUARE: f32 = f32::MIN_POSITIVE;

/// How each row is normalised.
#[derive(Clone, Copy)]
pub struct Norm<'a> {
    /// Whether its mean is taken off first.
    pub is_centred: bool,
    /// What is added to its mean square.
    pub epsilon: f64,
    /// A factor for each column.
    pub weight: Option<Run<'a>>,
    /// A term for each column.
    pub bias: Option<Run<'a>>,
}

/// Whether rows are centred, weighted and biased.
type Steps = Fixed<(bool, bool, bool)>;

impl Norm<'_> {
    fn steps(self) -> Steps {
        Fixed((self.is_centred, self.weight.is_some(), self.bias.is_some()))
    }
}

/// Sets `y`, and two `moments` for each row: its mean, and the scale of what is left without that.
/// Rows are no longer than [`longest`](super::longest) allows for one copy.
pub unsafe fn norm(
    stream: &Stream,
    shape: [usize; 2],
    norm: Norm<'_>,
    [x, y, moments]: [Run<'_>; 3],
) -> Result<()> {
    let (rows, tiles) = Rows::plan(stream, x.dtype, shape, 1);
    let [weight, bias] = [norm.weight, norm.bias].map(|it| it.unwrap_or(x));
    // SAFETY: the caller's promise.
    with_float!(x.dtype, unsafe {
        norm_rows::launch::<T>(
            stream,
            tiles,
            (
                (rows, norm.steps(), norm.epsilon.cast()),
                (&x.read()?, &weight.read()?, &bias.read()?),
                &mut y.write()?,
                &mut moments.write()?,
            ),
        )
    })
}

/// The mean, or zero, and the mean square of what is left without that.
#[device]
fn spread<T: Float>(row: Row, values: &[T::Wide], is_centred: bool) -> (T::Wide, T::Wide) {
    let len = row.len as T::Wide;
    let mean = if is_centred { row.reduce(values, Sum, |x| x) / len } else { T::Wide::ZERO };
    (mean, row.reduce(values, Sum, |x| (x - mean) * (x - mean)) / len)
}

#[kernel]
unsafe fn norm_rows<T: Float>(
    tile: Tile,
    (rows, steps, epsilon): (Rows, Steps, T::Wide),
    (x, weight, bias): (&[T], &[T], &[T]),
    y: SharedSlice<T>,
    moments: SharedSlice<T::Wide>,
) {
    let (values, (is_centred, is_weighted, is_biased)) =
        (tile.local(T::Wide::ZERO, tile.items()), steps.0);
    // SAFETY: the caller's promise.
    rows.for_each(tile, |row| unsafe {
        row.read(values, x);
        let (mut mean, mut square) = spread::<T>(row, values, is_centred);
        let (mut unit, mut floor) = (T::Wide::ONE, epsilon);
        // If the squares overflow, the row is measured in its greatest magnitude. Those of f16 cannot.
        if const { !matches!(T::TYPE, ScalarType::F16) } && !square.is_finite() {
            unit = row.reduce(values, Max, |x| x.abs());
            floor = (epsilon / unit / unit).max(LEAST_SQUARE as T::Wide);
            row.map(values, move |x| x / unit);
            (mean, square) = spread::<T>(row, values, is_centred);
        }
        let scale = (square + floor).sqrt().recip();
        if is_weighted {
            row.combine(values, (weight, 0), move |x, weight| (x - mean) * scale * weight);
        } else {
            row.map(values, move |x| (x - mean) * scale);
        }
        if is_biased {
            row.combine(values, (bias, 0), |x, bias| x + bias);
        }
        row.write(y, values, |it, _| it);
        if row.leads() {
            moments.set(2 * row.index, mean * unit);
            moments.set(2 * row.index + 1, scale / unit);
        }
    });
}

/// Sets `out` to the gradient of `x`, from `g`, that of the result. It holds two copies of a row.
pub unsafe fn norm_gradient(
    stream: &Stream,
    shape: [usize; 2],
    norm: Norm<'_>,
    [x, moments, g, out]: [Run<'_>; 4],
) -> Result<()> {
    let ((rows, tiles), weight) = (Rows::plan(stream, x.dtype, shape, 2), norm.weight.unwrap_or(x));
    // SAFETY: the caller's promise.
    with_float!(x.dtype, unsafe {
        norm_gradient_rows::launch::<T>(
            stream,
            tiles,
            (
                (rows, norm.steps()),
                (&x.read()?, &weight.read()?, &g.read()?),
                &moments.read()?,
                &mut out.write()?,
            ),
        )
    })
}

#[kernel]
unsafe fn norm_gradient_rows<T: Float>(
    tile: Tile,
    (rows, steps): (Rows, Steps),
    (x, weight, g): (&[T], &[T], &[T]),
    moments: &[T::Wide],
    out: SharedSlice<T>,
) {
    let (xs, gs) =
        (tile.local(T::Wide::ZERO, tile.items()), tile.local(T::Wide::ZERO, tile.items()));
    let (is_centred, is_weighted, _) = steps.0;
    // SAFETY: the caller's promise.
    rows.for_each(tile, |row| unsafe {
        let (mean, scale) = (moments[2 * row.index], moments[2 * row.index + 1]);
        row.combine(xs, (x, row.start), move |_, x| (x - mean) * scale);
        row.read(gs, g);
        if is_weighted {
            row.combine(gs, (weight, 0), |g, weight| g * weight);
        }
        let (total, moment) = row.reduce_pairs((xs, gs), (Sum, Sum), |x, g| (g, g * x));
        let len = row.len as T::Wide;
        let (shift, slope) = (if is_centred { total / len } else { T::Wide::ZERO }, moment / len);
        row.write_pairs(out, (xs, gs), move |x, g, _| (g - shift - x * slope) * scale);
    });
}
