//! What can be told about a matrix from its entries.

use gridstride_runtime::cpu;
use rayon::prelude::*;

use super::CsrMatrix;
use crate::Result;

/// The place where a matrix differs most from its transpose.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Asymmetry {
    /// The row, counted from 0.
    pub row: usize,
    /// The column, counted from 0.
    pub column: usize,
    /// The difference between that entry and its mirror image, relative to the largest of the two
    /// and the geometric mean of their diagonal entries.
    pub size: f64,
}

impl Asymmetry {
    /// Whether rounding the entries, to single precision at worst, can explain it.
    pub fn is_rounding(&self) -> bool {
        self.size <= 1e-6
    }
}

impl CsrMatrix {
    /// Where the matrix is least symmetric, or `None` if it equals its transpose. A matrix that is
    /// not square is taken to be padded with zeros.
    pub fn asymmetry(&self) -> Result<Option<Asymmetry>> {
        let compare = |row: usize, (column, value): (usize, f64)| {
            let mirror = self.get(column, row);
            if value == mirror || (value.is_nan() && mirror.is_nan()) {
                return None;
            }
            let diagonal = self.get(row, row).abs().sqrt() * self.get(column, column).abs().sqrt();
            let size = (value - mirror).abs() / value.abs().max(mirror.abs()).max(diagonal);
            Some(Asymmetry { row, column, size: if size.is_nan() { f64::INFINITY } else { size } })
        };
        let rows = (0..self.shape().0).into_par_iter();
        let all =
            rows.flat_map_iter(|row| self.row(row).filter_map(move |entry| compare(row, entry)));
        cpu::install(|| all.min_by(|a, b| b.size.total_cmp(&a.size)))
    }

    /// The sum of the entries.
    pub fn sum(&self) -> f64 {
        compensated_sum(self.values().iter().copied())
    }

    /// The square root of the sum of the entries' squares.
    pub fn frobenius_norm(&self) -> f64 {
        let magnitudes = self.values().iter().map(|value| value.abs());
        match magnitudes.clone().max_by(f64::total_cmp) {
            Some(peak) if peak > 0.0 && peak.is_finite() => {
                peak * compensated_sum(magnitudes.map(|it| (it / peak).powi(2))).sqrt()
            }
            peak => peak.unwrap_or(0.0),
        }
    }
}

/// Neumaier's sum. A stiffness matrix's entries nearly cancel, so a plain sum loses many digits.
fn compensated_sum(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, lost) = values.fold((0.0_f64, 0.0), |(sum, lost), value| {
        let (large, small) = if sum.abs() >= value.abs() { (sum, value) } else { (value, sum) };
        let next = large + small;
        (next, lost + (large - next + small))
    });
    if sum.is_finite() { sum + lost } else { sum }
}
