//! Matrix products, by `faer`.

use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par, c32, c64};
use gridstride_kernels::by_dtype::{Matrices, Product};
use gridstride_kernels::with_dtype;
use gridstride_runtime::Result;
use gridstride_runtime::cpu::for_each_job;

/// The heights and widths of the tile of results that a thread takes. A larger one reads the factors
/// less often. Each packs its columns of the right factor, so the width shrinks first.
const TILES: [[usize; 2]; 5] = [[256, 256], [256, 128], [256, 64], [128, 64], [64, 64]];
/// So many tiles keep a few threads evenly busy. It is fixed, since the bits depend on the tiles.
const ENOUGH_TILES: usize = 8;
/// A vector unit does about this many multiplications in the time of one simple step.
const PER_STEP: usize = 16;

pub unsafe fn multiply(product: Product<'_>) -> Result<()> {
    // SAFETY: the caller's promise.
    with_dtype!(product.out.dtype, T in [F32 f32, F64 f64, C64 c32, C128 c64] => unsafe { in_tiles::<T>(product) })
}

unsafe fn in_tiles<T: ComplexField>(product: Product<'_>) -> Result<()> {
    let Product { count, sizes: [rows, terms, columns], factors: [a, b], out } = product;
    let grid = |[height, width]: [usize; 2]| (rows.div_ceil(height), columns.div_ceil(width));
    let [larger @ .., smallest] = TILES;
    let is_small_enough = |tile: &_| grid(*tile).0 * grid(*tile).1 >= ENOUGH_TILES;
    let tile @ [height, width] = larger.into_iter().find(is_small_enough).unwrap_or(smallest);
    let (down, across) = grid(tile);
    let weight = (rows.min(height) * terms * columns.min(width)).div_ceil(PER_STEP);
    for_each_job("matmul", count * down * across, weight, &|tiles| {
        for tile in tiles {
            let (matrix, row, column) =
                (tile / across / down, tile / across % down * height, tile % across * width);
            let (height, width) = (height.min(rows - row), width.min(columns - column));
            // SAFETY: the caller's promise, and tiles share no result.
            unsafe {
                let factor = |it: Matrices<'_>, rows, columns| {
                    let place = it.origin as isize + matrix as isize * it.strides[0];
                    let start = (it.memory.address() as *const T).offset(place);
                    MatRef::from_raw_parts(start, rows, columns, it.strides[1], it.strides[2])
                };
                let start = out.address((matrix * rows + row) * columns + column) as *mut T;
                let results = MatMut::from_raw_parts_mut(start, height, width, columns as isize, 1);
                let left = factor(a, rows, terms).subrows(row, height);
                let right = factor(b, terms, columns).subcols(column, width);
                faer::linalg::matmul::matmul(
                    results,
                    Accum::Replace,
                    left,
                    right,
                    T::one_impl(),
                    Par::Seq,
                );
            }
        }
    })
}
