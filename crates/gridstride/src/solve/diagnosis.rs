//! Names the reason why conjugate gradients failed.
//!
//! Nothing here runs before a solve. Real systems are often asymmetric by rounding or in their
//! boundary rows, negated, or singular, and the method solves them all the same.

use super::Reason;
use crate::sparse::CsrMatrix;
use crate::{Buffer, Result};

/// Relative to the largest of their kind, numbers this small may be nothing but rounding errors.
const ROUNDING: f64 = 1e-12;

const INDEFINITE: &str = "x·Ax takes both signs: the matrix is indefinite";
const SINGULAR: &str = "the matrix is singular and b is outside its range, \
    or it is too ill-conditioned for this preconditioner";
const AT_FLOOR: &str =
    "rounding errors keep the residual above the tolerance: ask for a larger one";
const OUT_OF_RANGE: &str = "the numbers leave the range of f64: scale the system";

/// What stopped the iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// A step was zero, or a step or a residual was not finite.
    Breakdown,
    /// The residual grew far beyond its least value, or stayed above it for very long.
    Divergence,
    /// The iteration's own residual reached its target, and the true one did not follow.
    Stagnation,
    IterationLimit,
}

/// A reason, and the evidence for it.
pub type Verdict = (Reason, String);

/// What is known against a matrix.
pub struct Evidence<'a> {
    matrix: &'a CsrMatrix,
    /// What its entries show, once they have been looked at.
    in_entries: Option<Option<Verdict>>,
    /// The least and the greatest `p · A p / p · p` of the search directions so far.
    curvature: (f64, f64),
}

impl<'a> Evidence<'a> {
    pub fn new(matrix: &'a CsrMatrix) -> Self {
        Self { matrix, in_entries: None, curvature: (f64::INFINITY, f64::NEG_INFINITY) }
    }

    pub fn note_curvature(&mut self, (least, greatest): (f64, f64)) {
        self.curvature = (self.curvature.0.min(least), self.curvature.1.max(greatest));
    }

    /// Whether the matrix is known to have a property that voids the method's guarantee.
    pub fn has_defect(&mut self) -> Result<bool> {
        Ok(self.asymmetric_or_indefinite()?.is_some() || self.curvature_reaches_zero())
    }

    fn asymmetric_or_indefinite(&mut self) -> Result<Option<Verdict>> {
        if self.in_entries.is_none() {
            self.in_entries =
                Some(asymmetry(self.matrix)?.or_else(|| indefinite_diagonal(self.matrix)));
        }
        let (least, greatest) = self.curvature;
        let noise = ROUNDING * least.abs().max(greatest.abs());
        let in_iteration = (least < -noise && greatest > noise)
            .then(|| (Reason::NotPositiveDefinite, INDEFINITE.to_owned()));
        Ok(self.in_entries.clone().flatten().or(in_iteration))
    }

    fn curvature_reaches_zero(&self) -> bool {
        self.curvature.0 <= 0.0 && self.curvature.1 >= 0.0
    }

    /// Whether the curvature along some direction was lost in the rounding of that along another.
    fn has_flat_direction(&self) -> bool {
        let (a, b) = (self.curvature.0.abs(), self.curvature.1.abs());
        a.min(b) < 4.0 * f64::EPSILON * a.max(b)
    }

    /// The verdict on a solve whose input is finite, and which got down to `relative_residual`.
    pub fn verdict(&mut self, ending: Ending, relative_residual: f64) -> Result<Verdict> {
        if let Some(verdict) = self.asymmetric_or_indefinite()? {
            return Ok(verdict);
        }
        let is_singular = self.curvature_reaches_zero()
            || ending == Ending::Divergence
            || (ending == Ending::Stagnation && self.has_flat_direction());
        let (reason, detail) = match ending {
            // A singular system that was solved this well had a solution, and met rounding errors.
            _ if is_singular && relative_residual <= ROUNDING => (Reason::Stagnation, AT_FLOOR),
            _ if is_singular => (Reason::NotPositiveDefinite, SINGULAR),
            Ending::Divergence | Ending::Stagnation => (Reason::Stagnation, AT_FLOOR),
            Ending::Breakdown => (Reason::Stagnation, OUT_OF_RANGE),
            Ending::IterationLimit => (Reason::IterationLimit, "the tolerance was not met in time"),
        };
        Ok((reason, detail.to_owned()))
    }
}

/// The first NaN or infinity in the system, if there is one.
pub fn non_finite(
    matrix: &CsrMatrix,
    b: &Buffer<f64>,
    start: &Buffer<f64>,
) -> Result<Option<Verdict>> {
    if let Some((row, column, value)) = matrix.entries().find(|(.., value)| !value.is_finite()) {
        return Ok(Some((Reason::NotFinite, format!("A({}, {}) is {value}", row + 1, column + 1))));
    }
    for (name, vector) in [("b", b), ("x0", start)] {
        if let Some((row, value)) =
            vector.to_vec()?.into_iter().enumerate().find(|(_, it)| !it.is_finite())
        {
            return Ok(Some((Reason::NotFinite, format!("{name}({}) is {value}", row + 1))));
        }
    }
    Ok(None)
}

fn asymmetry(matrix: &CsrMatrix) -> Result<Option<Verdict>> {
    Ok(matrix.asymmetry()?.filter(|worst| !worst.is_rounding()).map(|worst| {
        let (value, mirror) =
            (matrix.get(worst.row, worst.column), matrix.get(worst.column, worst.row));
        let (row, column) = (worst.row + 1, worst.column + 1);
        (
            Reason::NotSymmetric,
            format!("A({row}, {column}) is {value:?}, but A({column}, {row}) is {mirror:?}"),
        )
    }))
}

/// A semidefinite matrix's diagonal has one sign, and is zero only in rows of zeros.
fn indefinite_diagonal(matrix: &CsrMatrix) -> Option<Verdict> {
    let find = |test: &dyn Fn(usize, f64) -> bool| {
        (0..matrix.shape().0).find(|&row| test(row, matrix.get(row, row))).map(|row| row + 1)
    };
    let hollow = |row, diagonal| diagonal == 0.0 && matrix.row(row).any(|(_, value)| value != 0.0);
    let detail = match (find(&|_, it| it > 0.0), find(&|_, it| it < 0.0), find(&hollow)) {
        (Some(up), Some(down), _) => {
            format!("A({up}, {up}) is positive and A({down}, {down}) is negative")
        }
        (.., Some(row)) => format!("A({row}, {row}) is zero, and the rest of its row is not"),
        _ => return None,
    };
    Some((Reason::NotPositiveDefinite, format!("{detail}: the matrix is indefinite")))
}
