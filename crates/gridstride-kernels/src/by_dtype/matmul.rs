//! The portable product of matrices, in tiles that pass through shared memory.

use gridstride_lang::element::zero;
use gridstride_lang::param::Fixed;
use gridstride_lang::steps::Counter;
use gridstride_lang::view::ReadOnly;
use gridstride_lang::{Arithmetic, Complex, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Tile, WARP_SIZE};
use gridstride_runtime::{DeviceId, Memory, Result, Stream, Tiling};

use super::Run;
use crate::with_dtype;

/// The least and the greatest side of a tile of results.
const SIDES: (usize, usize) = (8, 64);
/// How many terms of each sum a step takes.
const DEPTH: u32 = 16;
const THREADS: usize = 256;

/// A stack of matrices.
#[derive(Clone, Copy)]
pub struct Matrices<'a> {
    /// Where they are.
    pub memory: &'a Memory,
    /// The place of the first element of the first.
    pub origin: usize,
    /// The steps from matrix to matrix, from row to row, and from column to column.
    pub strides: [isize; 3],
}

/// The products of two stacks of matrices, none of whose sizes is zero.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    /// The number of matrices in each stack.
    pub count: usize,
    /// The rows of a result, the terms of each sum, and the columns of a result.
    pub sizes: [usize; 3],
    /// The left factors and the right ones, which have the results' dtype.
    pub factors: [Matrices<'a>; 2],
    /// The results, row by row.
    pub out: Run<'a>,
}

#[device]
#[derive(Clone, Copy)]
struct Factor {
    origin: usize,
    /// They are signed, and wrap.
    strides: [usize; 3],
}

/// Multiplies matrices of `I64`, `F32`, `F64`, `C64` or `C128`.
pub unsafe fn multiply(stream: &Stream, product: Product<'_>) -> Result<()> {
    let Product { count, sizes: sizes @ [rows, _, columns], factors, out } = product;
    let side = rows.min(columns).next_power_of_two().clamp(SIDES.0, SIDES.1);
    let threads =
        if stream.device() == DeviceId::Cpu { 1 } else { (side * side).clamp(WARP_SIZE, THREADS) };
    let tiles = Tiling::new(threads, side * side / threads, 1)
        .tiles(count * rows.div_ceil(side) * columns.div_ceil(side));
    let plans = factors
        .map(|it| Factor { origin: it.origin, strides: it.strides.map(isize::cast_unsigned) });
    with_dtype!(out.dtype, T in [I64 i64, F32 f32, F64 f64, C64 Complex<f32>, C128 Complex<f64>] => {
        // SAFETY: the caller's promise. The plans lead only to the factors' own elements.
        unsafe {
            let [a, b] = factors.map(|it| it.memory.span::<T, ReadOnly>(0, it.memory.region(size_of::<T>()).len));
            multiply_tiles::launch::<T>(stream, tiles, (Fixed(side.ilog2()), sizes, plans, &a?, &b?, &mut out.write()?))
        }
    })
}

#[kernel]
unsafe fn multiply_tiles<T: Arithmetic>(
    tile: Tile,
    Fixed(bits): Fixed<u32>,
    [rows, terms, columns]: [usize; 3],
    [left, right]: [Factor; 2],
    a: &[T],
    b: &[T],
    out: SharedSlice<T>,
) {
    let (side, split) = (1_u32 << bits, |place: u32| (place >> bits, place & ((1 << bits) - 1)));
    let (down, across) = (rows.div_ceil(side as usize), columns.div_ceil(side as usize));
    let (strip, first_column) = (tile.index() / across, (tile.index() % across) << bits);
    let (matrix, first_row) = (strip / down, (strip % down) << bits);
    let (lefts, rights) = (tile.shared::<T>(DEPTH * side), tile.shared::<T>(DEPTH * side));
    let sums = tile.local(zero::<T>(), tile.items());
    let own = |k: usize| split(k as u32 * tile.threads() + tile.thread());
    let at = |it: Factor, row: usize, column: usize| {
        it.origin + matrix * it.strides[0] + row * it.strides[1] + column * it.strides[2]
    };
    // SAFETY: the caller's promise. A tile beyond the edge repeats the last row or column, and
    // barriers part the writes of a step from its reads and from those of the step before.
    unsafe {
        for first in (Counter { start: 0, end: terms, step: DEPTH as usize }) {
            let depth = (terms - first).min(DEPTH as usize) as u32;
            tile.barrier();
            tile.for_each(depth * side, |place| {
                let (term, line) = (first + split(place).0 as usize, split(place).1 as usize);
                lefts
                    .set(place, *a.get_unchecked(at(left, (first_row + line).min(rows - 1), term)));
                rights.set(
                    place,
                    *b.get_unchecked(at(right, term, (first_column + line).min(columns - 1))),
                );
            });
            tile.barrier();
            for term in 0..depth {
                #[unroll]
                for k in 0..tile.items() {
                    sums[k] +=
                        lefts.get(term * side + own(k).0) * rights.get(term * side + own(k).1);
                }
            }
        }
        #[unroll]
        for k in 0..tile.items() {
            let (row, column) = (first_row + own(k).0 as usize, first_column + own(k).1 as usize);
            if row < rows && column < columns {
                out.set((matrix * rows + row) * columns + column, sums[k]);
            }
        }
    }
}
