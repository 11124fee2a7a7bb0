//! Model problems: diffusion on a regular grid that is held at zero on its boundary.
//!
//! Each matrix is symmetric and positive definite. The grid's last axis varies fastest.

use gridstride_runtime::cpu;

use super::csr::fits_narrow;
use super::{CsrMatrix, SparseIndex};
use crate::{Result, Scalar};

/// The Laplacian on `side`² points: 4 on the diagonal, and −1 for each neighbour.
pub fn poisson2d(side: usize) -> Result<CsrMatrix> {
    grid::<2>(side, |_| 1.0)
}

/// The Laplacian on `side`³ points: 6 on the diagonal, and −1 for each neighbour.
pub fn poisson3d(side: usize) -> Result<CsrMatrix> {
    grid::<3>(side, |_| 1.0)
}

/// As [`poisson3d`], with a weight on each edge that is log-uniform between 0.1 and 10. The weights
/// are the same in every run.
pub fn diffusion3d(side: usize) -> Result<CsrMatrix> {
    grid::<3>(side, |edge| (std::f64::consts::LN_10 * (2.0 * uniform(edge) - 1.0)).exp())
}

/// Output `index` of the SplitMix64 generator, as a number from 0 up to 1.
fn uniform(index: usize) -> f64 {
    let mix = |bits: u64, shift: u32, factor: u64| (bits ^ (bits >> shift)).wrapping_mul(factor);
    let state = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = mix(mix(mix(state, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb), 31, 1);
    (bits >> 11) as f64 / (1_u64 << 53) as f64
}

fn grid<const AXES: usize>(side: usize, weight: impl Fn(usize) -> f64) -> Result<CsrMatrix> {
    let points = (side as u128).saturating_pow(AXES as u32);
    let most_entries = points.saturating_mul(2 * AXES as u128 + 1);
    cpu::check_memory(most_entries.saturating_mul((size_of::<f64>() + size_of::<u32>()) as u128))?;
    let (points, most_entries) = (points as usize, most_entries as usize);
    match fits_narrow(points, most_entries) {
        true => assemble::<AXES, u32>(side, points, weight),
        false => assemble::<AXES, u64>(side, points, weight),
    }
}

fn assemble<const AXES: usize, I: SparseIndex>(
    side: usize,
    points: usize,
    weight: impl Fn(usize) -> f64,
) -> Result<CsrMatrix> {
    let entries = points + 2 * AXES * (points - points / side.max(1));
    let (mut offsets, mut columns, mut values) = (
        cpu::reserved_vec::<I>(points + 1)?,
        cpu::reserved_vec(entries)?,
        cpu::reserved_vec(entries)?,
    );
    let strides = |side: usize| -> [usize; AXES] {
        std::array::from_fn(|axis| side.pow((AXES - 1 - axis) as u32))
    };
    // An edge is named by its upper end, on a grid that has one more point along each axis.
    let (strides, edge_strides) = (strides(side), strides(side + 1));

    offsets.push(I::ZERO);
    for point in 0..points {
        let position = strides.map(|stride| point / stride % side);
        let corner: usize = (0..AXES).map(|axis| position[axis] * edge_strides[axis]).sum();
        let below: [f64; AXES] = std::array::from_fn(|axis| weight(AXES * corner + axis));
        let above: [f64; AXES] =
            std::array::from_fn(|axis| weight(AXES * (corner + edge_strides[axis]) + axis));
        let mut push = |column: usize, value| {
            columns.push(column.cast());
            values.push(value);
        };
        for axis in (0..AXES).filter(|&axis| position[axis] > 0) {
            push(point - strides[axis], -below[axis]);
        }
        push(point, below.iter().chain(&above).sum());
        for axis in (0..AXES).rev().filter(|&axis| position[axis] + 1 < side) {
            push(point + strides[axis], -above[axis]);
        }
        offsets.push(values.len().cast());
    }
    CsrMatrix::from_parts((points, points), offsets, columns, values)
}
