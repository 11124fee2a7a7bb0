//! Multicolour symmetric Gauss-Seidel. Rows of one colour share no entry, so they are swept at
//! once.

use gridstride_lang::Float;
use gridstride_lang::cell::Volatiles;
use gridstride_lang::param::Storage;
use gridstride_macros::{device, kernel};
use gridstride_runtime::{Buffer, Max, Result, Sum};

use super::priority;
use crate::csr::{Csr, Entries, Filter, NONE, group_by};
use crate::layout::{Blend, Multiply};
use crate::vectors;

/// The two triangles of a matrix with a unit diagonal, when its rows are in the order of their
/// colours.
pub struct Sweeps<T> {
    /// The rows in that order, and where each colour starts.
    order: Buffer<usize>,
    starts: Vec<usize>,
    /// The rows of the lower triangle in that order, and then those of the upper one.
    triangles: Csr,
    values: Buffer<T>,
}

impl<T: Float> Sweeps<T> {
    pub fn new(a: &Csr) -> Result<Self> {
        let (colours, count) = colour(a)?;
        let (starts, order) = group_by(a.stream(), &colours, count)?;
        let mut triangles = a.filtered::<Triangles<'_>>(2 * a.rows(), || TrianglesArg {
            order: &order,
            colours: &colours,
        })?;
        let values = vectors::converted(a.stream(), triangles.values())?;
        triangles.values = Buffer::zeros(a.stream(), 0)?.into();
        Ok(Self { order, starts: starts.to_vec()?, triangles, values })
    }
}

impl<T: Float> Multiply<T::Wide> for Sweeps<T> {
    fn multiply(
        &self,
        _: Blend<'_, T::Wide>,
        b: &dyn Storage<T::Wide>,
        x: &mut Buffer<T::Wide>,
    ) -> Result<()> {
        let Self { order, starts, triangles, values } = self;
        let colours = starts.windows(2).map(|pair| pair[0]..pair[1]);
        let forward = colours.clone().map(|rows| (rows, false));
        // The last colour has no upper triangle.
        for (rows, is_backward) in forward.chain(colours.rev().skip(1).map(|rows| (rows, true))) {
            let triangle = (triangles.offsets() as _, triangles.columns() as _, values as _);
            sweep::launch::<T>(
                triangles.stream(),
                rows.len(),
                (rows.start, is_backward, order, triangle, b, x),
            )?;
        }
        Ok(())
    }
}

#[kernel]
fn sweep<T: Float>(
    k: usize,
    first: usize,
    is_backward: bool,
    order: &[usize],
    triangles: (&[usize], &[u32], &[T]),
    b: &[T::Wide],
    x: Volatiles<T::Wide>,
) {
    let ((offsets, columns, values), row) = (triangles, order[first + k]);
    let stored = first + k + if is_backward { order.len() } else { 0 };
    let mut rest = if is_backward { x[row].load() } else { b[row] };
    for at in offsets[stored]..offsets[stored + 1] {
        rest = values[at].wide().mul_add(-x[columns[at] as usize].load(), rest);
    }
    x[row] = rest;
}

/// If an entry has no mirror image, its row and its column may have one colour. It is then left
/// out.
#[device]
#[derive(Clone, Copy)]
struct Triangles<'a> {
    order: &'a [usize],
    colours: &'a [u32],
}

#[device]
impl Filter for Triangles<'_> {
    fn source(self, row: usize) -> usize {
        self.order[if row < self.order.len() { row } else { row - self.order.len() }]
    }

    fn keeps(self, row: usize, column: usize) -> bool {
        let (own, other) = (self.colours[self.source(row)], self.colours[column]);
        if row < self.order.len() { other < own } else { other > own }
    }
}

/// A colour for each row, and their number (Jones and Plassmann, 1993).
fn colour(a: &Csr) -> Result<(Buffer<u32>, usize)> {
    let (stream, rows) = (a.stream(), a.rows());
    // Until the end, a colour counts from 1.
    let (mut colours, mut next) = (Buffer::zeros(stream, rows)?, Buffer::zeros(stream, rows)?);
    loop {
        let (open, count) =
            pick_colour::reduce(stream, rows, (Sum, Max), (a.entries(), &colours, &mut next))?
                .read()?;
        std::mem::swap(&mut colours, &mut next);
        if open == 0 {
            count_from_zero::launch(stream, rows, (&mut colours,))?;
            return Ok((colours, count as usize));
        }
    }
}

/// The first colour that no neighbour has, or [`NONE`] while one with a greater priority has none.
#[device]
fn first_free(a: Entries, row: usize, colours: &[u32]) -> u32 {
    let mut first = 1;
    loop {
        let mut taken = 0_u64;
        for at in a.offsets[row]..a.offsets[row + 1] {
            let neighbour = a.columns[at] as usize;
            let colour = colours[neighbour];
            if colour == 0 && priority(neighbour) > priority(row) {
                return NONE;
            }
            if colour - first < 64 {
                taken |= 1 << (colour - first);
            }
        }
        if taken != u64::MAX {
            return first + (!taken).trailing_zeros();
        }
        first += 64;
    }
}

/// Returns whether the row still has no colour, and its colour.
#[kernel]
fn pick_colour(row: usize, a: Entries, colours: &[u32], next: &mut u32) -> (u32, u32) {
    let colour = if colours[row] == 0 { first_free(a, row, colours) } else { colours[row] };
    *next = if colour == NONE { 0 } else { colour };
    ((*next == 0) as u32, *next)
}

#[kernel]
fn count_from_zero(_: usize, colour: &mut u32) {
    *colour -= 1;
}
