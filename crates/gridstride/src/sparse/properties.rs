//! What can be told about a matrix from its entries.

use gridstride_runtime::cpu;
use rayon::prelude::*;

use super::CsrMatrix;
use crate::{Complex, Result};

/// The place where a matrix differs most from its conjugate transpose.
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
    pub(crate) const ROUNDING: f64 = 1e-6;

    /// Whether rounding the entries, to single precision at worst, can explain it.
    pub fn is_rounding(&self) -> bool {
        self.size <= Self::ROUNDING
    }
}

impl CsrMatrix {
    /// Where the matrix is least symmetric or, if it is complex, least Hermitian. `None` if it is
    /// exactly so. A matrix that is not square is taken to be padded with zeros.
    pub fn asymmetry(&self) -> Result<Option<Asymmetry>> {
        self.differs_from(|value| value.conj())
    }

    /// Whether it is square, and each entry is `image` of the one across the diagonal.
    pub(crate) fn mirrors(&self, image: fn(Complex<f64>) -> Complex<f64>) -> Result<bool> {
        Ok(self.shape().0 == self.shape().1 && self.differs_from(image)?.is_none())
    }

    /// Whether it equals its transpose exactly, with no conjugation.
    pub fn is_symmetric(&self) -> Result<bool> {
        self.mirrors(|value| value)
    }

    fn differs_from(&self, image: fn(Complex<f64>) -> Complex<f64>) -> Result<Option<Asymmetry>> {
        let compare = |row: usize, (column, real): (usize, f64)| {
            let value = if self.imaginary.is_some() {
                self.get_complex(row, column)
            } else {
                Complex::new(real, 0.0)
            };
            let mirror = image(self.get_complex(column, row));
            if value == mirror || (value.re.is_nan() && mirror.re.is_nan()) {
                return None;
            }
            let diagonal = self.get(row, row).abs().sqrt() * self.get(column, column).abs().sqrt();
            let size = (value - mirror).norm() / value.norm().max(mirror.norm()).max(diagonal);
            Some(Asymmetry { row, column, size: if size.is_nan() { f64::INFINITY } else { size } })
        };
        let rows = (0..self.shape().0).into_par_iter();
        let all =
            rows.flat_map_iter(|row| self.row(row).filter_map(move |entry| compare(row, entry)));
        cpu::install(|| all.min_by(|a, b| b.size.total_cmp(&a.size)))
    }

    /// The row, the column and the value of the first entry that is not finite.
    pub(crate) fn first_non_finite(&self) -> Option<(usize, usize, Complex<f64>)> {
        let mut parts = self.values().iter().chain(self.imaginary().unwrap_or_default());
        parts.find(|it| !it.is_finite())?;
        let mut entries =
            self.entries().map(|(row, column, _)| (row, column, self.get_complex(row, column)));
        entries.find(|(.., value)| !value.is_finite())
    }

    /// The real part of the sum of the entries.
    pub fn sum(&self) -> f64 {
        compensated_sum(self.values().iter().copied())
    }

    /// The square root of the sum of the entries' squared magnitudes.
    pub fn frobenius_norm(&self) -> f64 {
        let magnitudes = self
            .values()
            .iter()
            .chain(self.imaginary().unwrap_or_default())
            .map(|value| value.abs());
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
