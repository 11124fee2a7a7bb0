//! The cross-entropy of each row of logits with one class. Rows may have any length.

use gridstride_lang::reducer::{Max, Sum};
use gridstride_lang::{Float, Num, SharedSlice};
use gridstride_macros::kernel;
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Result, Stream};

use super::rows::Rows;
use crate::by_dtype::Run;
use crate::with_float;

/// A class for each row.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    /// They are `I64`. One that is neither a class nor ignored is a fault.
    pub classes: Run<'a>,
    /// A row with this label has no loss and no gradient, and is not read.
    pub ignored: i64,
}

/// Sets the `losses`, and two `moments` for each row: its peak, and the logarithm of its total below
/// that. Kept apart, the two lose nothing where the logits are large.
pub unsafe fn cross_entropy(
    stream: &Stream,
    shape: [usize; 2],
    Labels { classes, ignored }: Labels<'_>,
    [x, losses, moments]: [Run<'_>; 3],
) -> Result<()> {
    let (rows, tiles) = Rows::plan(stream, x.dtype, shape, 1);
    // SAFETY: the caller's promise.
    with_float!(x.dtype, unsafe {
        cross_entropy_rows::launch::<T>(
            stream,
            tiles,
            (
                rows,
                &x.read()?,
                (&classes.read()?, ignored),
                &mut losses.write()?,
                &mut moments.write()?,
            ),
        )
    })
}

#[kernel]
unsafe fn cross_entropy_rows<T: Float>(
    tile: Tile,
    rows: Rows,
    x: &[T],
    (classes, ignored): (&[i64], i64),
    losses: SharedSlice<T::Wide>,
    moments: SharedSlice<T::Wide>,
) {
    let values = tile.local(T::Wide::ZERO, tile.items());
    // SAFETY: the caller's promise.
    rows.for_each(tile, |row| unsafe {
        let class = classes[row.index];
        let (mut peak, mut total, mut loss) = (T::Wide::LOWEST, T::Wide::ZERO, T::Wide::ZERO);
        if class != ignored {
            row.for_each_piece(|piece| {
                piece.read(values, x);
                let higher = peak.max(piece.reduce(values, Max, |x| x));
                // Where all so far are minus infinity, their total is still zero.
                let shift = if higher == T::Wide::LOWEST { T::Wide::ZERO } else { higher };
                total =
                    total * (peak - shift).exp() + piece.reduce(values, Sum, |x| (x - shift).exp());
                peak = higher;
            });
        }
        if row.leads() {
            if class != ignored {
                assert!((class as usize) < row.len, "a target is neither a class nor ignored");
                loss = (peak - x[row.start + class as usize].wide()) + total.ln();
            }
            losses.set(row.index, loss);
            moments.set(2 * row.index, peak);
            moments.set(2 * row.index + 1, total.ln());
        }
    });
}

/// Sets `out` to the gradient of the logits, from that of the losses: one for each row, or for all.
pub unsafe fn cross_entropy_gradient(
    stream: &Stream,
    shape: [usize; 2],
    Labels { classes, ignored }: Labels<'_>,
    [x, moments, g, out]: [Run<'_>; 4],
) -> Result<()> {
    let (rows, tiles) = Rows::plan(stream, x.dtype, shape, 1);
    // SAFETY: the caller's promise.
    with_float!(x.dtype, unsafe {
        cross_entropy_gradient_rows::launch::<T>(
            stream,
            tiles,
            (
                rows,
                &x.read()?,
                (&classes.read()?, ignored),
                (&moments.read()?, &g.read()?),
                &mut out.write()?,
            ),
        )
    })
}

#[kernel]
unsafe fn cross_entropy_gradient_rows<T: Float>(
    tile: Tile,
    rows: Rows,
    x: &[T],
    (classes, ignored): (&[i64], i64),
    (moments, g): (&[T::Wide], &[T::Wide]),
    out: SharedSlice<T>,
) {
    let values = tile.local(T::Wide::ZERO, tile.items());
    // SAFETY: the caller's promise.
    rows.for_each(tile, |row| unsafe {
        let (class, factor) = (classes[row.index], g[row.index.min(g.len() - 1)]);
        let (peak, log_total) = (moments[2 * row.index], moments[2 * row.index + 1]);
        let scale = factor * (-log_total).exp();
        row.for_each_piece(|piece| {
            if class == ignored {
                piece.write(out, values, |_, _| T::Wide::ZERO);
            } else {
                let place = (row.start + class as usize - piece.start).min(piece.len) as u32;
                piece.read(values, x);
                piece.write(out, values, move |x, column| {
                    (x - peak).exp() * scale - if column == place { factor } else { T::Wide::ZERO }
                });
            }
        });
    });
}
