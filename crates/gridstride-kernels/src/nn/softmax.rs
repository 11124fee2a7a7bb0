//! The softmax of each row, or its logarithm.

use gridstride_lang::param::Fixed;
use gridstride_lang::reducer::{Max, Sum};
use gridstride_lang::{Float, Num, SharedSlice};
use gridstride_macros::kernel;
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Result, Stream};

use super::rows::Rows;
use crate::by_dtype::Run;
use crate::with_float;

/// Sets `y` from `x`, whose rows are no longer than [`longest`](super::longest) allows for one copy.
pub unsafe fn softmax(
    stream: &Stream,
    shape: [usize; 2],
    is_log: bool,
    [x, y]: [Run<'_>; 2],
) -> Result<()> {
    let (rows, tiles) = Rows::plan(stream, x.dtype, shape, 1);
    // SAFETY: the caller's promise.
    with_float!(x.dtype, unsafe {
        softmax_rows::launch::<T>(stream, tiles, (rows, Fixed(is_log), &x.read()?, &mut y.write()?))
    })
}

#[kernel]
unsafe fn softmax_rows<T: Float>(
    tile: Tile,
    rows: Rows,
    is_log: Fixed<bool>,
    x: &[T],
    y: SharedSlice<T>,
) {
    let values = tile.local(T::Wide::ZERO, tile.items());
    // SAFETY: the caller's promise.
    rows.for_each(tile, |row| unsafe {
        row.read(values, x);
        let peak = row.reduce(values, Max, |x| x);
        if is_log.0 {
            let log_total = row.reduce(values, Sum, |x| (x - peak).exp()).ln();
            row.write(y, values, move |x, _| (x - peak) - log_total);
        } else {
            row.map(values, move |x| (x - peak).exp());
            let scale = row.reduce(values, Sum, |it| it).recip();
            row.write(y, values, move |it, _| it * scale);
        }
    });
}

/// Sets `out` to the gradient of `x`, from `y` and its gradient `g`. It holds two copies of a row.
pub unsafe fn softmax_gradient(
    stream: &Stream,
    shape: [usize; 2],
    is_log: bool,
    [y, g, out]: [Run<'_>; 3],
) -> Result<()> {
    let (rows, tiles) = Rows::plan(stream, y.dtype, shape, 2);
    // SAFETY: the caller's promise.
    with_float!(y.dtype, unsafe {
        softmax_gradient_rows::launch::<T>(
            stream,
            tiles,
            (rows, Fixed(is_log), &y.read()?, &g.read()?, &mut out.write()?),
        )
    })
}

#[kernel]
unsafe fn softmax_gradient_rows<T: Float>(
    tile: Tile,
    rows: Rows,
    is_log: Fixed<bool>,
    y: &[T],
    g: &[T],
    out: SharedSlice<T>,
) {
    let (ys, gs) =
        (tile.local(T::Wide::ZERO, tile.items()), tile.local(T::Wide::ZERO, tile.items()));
    // SAFETY: the caller's promise.
    rows.for_each(tile, |row| unsafe {
        row.read(ys, y);
        row.read(gs, g);
        if is_log.0 {
            let total = row.reduce(gs, Sum, |g| g);
            row.write_pairs(out, (ys, gs), move |y, g, _| g - y.exp() * total);
        } else {
            let mean = row.reduce_pairs((ys, gs), Sum, |y, g| y * g);
            row.write_pairs(out, (ys, gs), move |y, g, _| y * (g - mean));
        }
    });
}
