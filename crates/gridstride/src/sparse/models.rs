//! Model problems: diffusion on a regular grid that is held at zero on its boundary.
//!
//! Each matrix is symmetric and positive definite. The grid's last axis varies fastest.

use std::ops::Range;

use gridstride_runtime::cpu;

use super::csr::fits_narrow;
use super::{CsrMatrix, Share, SparseIndex};
use crate::{Result, Scalar};

/// The Laplacian on `side`² points: 4 on the diagonal, and −1 for each neighbour.
pub fn poisson2d(side: usize) -> Result<CsrMatrix> {
    Model::Poisson2d.rows(side, Share::WHOLE)
}

/// The Laplacian on `side`³ points: 6 on the diagonal, and −1 for each neighbour.
pub fn poisson3d(side: usize) -> Result<CsrMatrix> {
    Model::Poisson3d.rows(side, Share::WHOLE)
}

/// As [`poisson3d`], with a weight on each edge that is log-uniform between 0.1 and 10. The weights
/// are the same in every run.
pub fn diffusion3d(side: usize) -> Result<CsrMatrix> {
    Model::Diffusion3d.rows(side, Share::WHOLE)
}

/// The matrices of the functions with these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Model {
    Poisson2d,
    Poisson3d,
    Diffusion3d,
}

impl Model {
    /// One share of the rows, with all columns.
    pub fn rows(self, side: usize, share: Share) -> Result<CsrMatrix> {
        let random = |edge| (std::f64::consts::LN_10 * (2.0 * uniform(edge) - 1.0)).exp();
        match self {
            Self::Poisson2d => grid::<2>(side, share, |_| 1.0),
            Self::Poisson3d => grid::<3>(side, share, |_| 1.0),
            Self::Diffusion3d => grid::<3>(side, share, random),
        }
    }
}

/// Output `index` of the SplitMix64 generator, as a number from 0 up to 1.
fn uniform(index: usize) -> f64 {
    let mix = |bits: u64, shift: u32, factor: u64| (bits ^ (bits >> shift)).wrapping_mul(factor);
    let state = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = mix(mix(mix(state, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb), 31, 1);
    (bits >> 11) as f64 / (1_u64 << 53) as f64
}

/// How many entries the rows before `point` have.
fn entries_before<const AXES: usize>(side: usize, point: usize) -> u128 {
    let (side, point) = (side.max(1) as u128, point as u128);
    // A point on a face lacks one neighbour.
    let on_faces = (0..AXES as u32).map(|axis| side.pow(axis)).map(|stride| {
        let (laps, rest) = (point / (stride * side), point % (stride * side));
        2 * laps * stride + rest.min(stride) + rest.saturating_sub((side - 1) * stride)
    });
    point * (2 * AXES as u128 + 1) - on_faces.sum::<u128>()
}

fn grid<const AXES: usize>(
    side: usize,
    share: Share,
    weight: impl Fn(usize) -> f64,
) -> Result<CsrMatrix> {
    let points = (side as u128).saturating_pow(AXES as u32);
    let most_entries = points.saturating_mul(2 * AXES as u128 + 1) / share.count() as u128;
    cpu::check_share_of_memory(
        most_entries.saturating_mul((size_of::<f64>() + size_of::<u32>()) as u128),
        share.count(),
    )?;
    let (points, before) = (points as usize, |point| entries_before::<AXES>(side, point));
    let rows = share.of(points, before);
    let entries = (before(rows.end) - before(rows.start)) as usize;
    match fits_narrow(points, entries) {
        true => assemble::<AXES, u32>(side, (rows, entries), weight),
        false => assemble::<AXES, u64>(side, (rows, entries), weight),
    }
}

fn assemble<const AXES: usize, I: SparseIndex>(
    side: usize,
    (rows, entries): (Range<usize>, usize),
    weight: impl Fn(usize) -> f64,
) -> Result<CsrMatrix> {
    let shape = (rows.len(), side.pow(AXES as u32));
    let (mut offsets, mut columns, mut values) = (
        cpu::reserved_vec::<I>(rows.len() + 1)?,
        cpu::reserved_vec(entries)?,
        cpu::reserved_vec(entries)?,
    );
    let strides = |side: usize| -> [usize; AXES] {
        std::array::from_fn(|axis| side.pow((AXES - 1 - axis) as u32))
    };
    // An edge is named by its upper end, on a grid that has one more point along each axis.
    let (strides, edge_strides) = (strides(side), strides(side + 1));

    offsets.push(I::ZERO);
    for point in rows {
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
    CsrMatrix::from_parts(shape, offsets, columns, values)
}
