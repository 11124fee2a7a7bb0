//! Names the reason why a solve failed, and the method to try.
//!
//! Nothing here runs before a solve. Real systems are often asymmetric by rounding or in their
//! boundary rows, negated, or singular, and conjugate gradients solves them all the same.

use gridstride_sparse::precondition::noise;
use gridstride_sparse::vectors;

use super::entries::totals;
use super::{Method, Operator, Options, Preconditioner, Reason};
use crate::dist::SplitMatrix;
use crate::sparse::{Asymmetry, CsrMatrix};
use crate::{Buffer, Complex, Result};

/// Relative to the largest of their kind, numbers this small may be nothing but rounding errors.
const ROUNDING: f64 = 1e-12;

/// What stopped the iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The iteration's own residual reached its target.
    Reached,
    /// It did, and the true one did not follow.
    Stagnation,
    /// A step was zero, or a step or a residual was not finite.
    Breakdown,
    /// The residual grew far beyond its least value, or stayed above it for very long.
    Divergence,
    IterationLimit,
    Interrupted,
}

/// Why a solve failed. A text is the evidence.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Verdict {
    #[error("it was told to stop")]
    Interrupted,
    #[error("{0}")]
    NotFinite(String),
    #[error("{0}")]
    NotSymmetric(String),
    #[error("{0}: the matrix is indefinite")]
    Indefinite(String),
    #[error(
        "the matrix is singular and b is outside its range, \
        or it is too ill-conditioned for this preconditioner"
    )]
    Singular,
    #[error("rounding errors keep the residual above the tolerance: ask for a larger one")]
    AtFloor,
    #[error("the numbers leave the range of f64: scale the system")]
    OutOfRange,
    #[error("the method broke down: the matrix or the preconditioner does not suit it")]
    BrokeDown,
    #[error("the residual no longer falls")]
    Stalled,
    #[error("the tolerance was not met in time")]
    TooSlow,
}

impl Verdict {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Interrupted => Reason::Interrupted,
            Self::NotFinite(_) => Reason::NotFinite,
            Self::NotSymmetric(_) => Reason::NotSymmetric,
            Self::Indefinite(_) | Self::Singular => Reason::NotPositiveDefinite,
            Self::BrokeDown => Reason::Breakdown,
            Self::AtFloor | Self::OutOfRange | Self::Stalled => Reason::Stagnation,
            Self::TooSlow => Reason::IterationLimit,
        }
    }

    /// The method that may succeed where `method` has failed.
    pub fn alternative(&self, method: Method) -> Option<Method> {
        match (self, method) {
            (Self::Indefinite(_), _) => Some(Method::Minres),
            (Self::BrokeDown | Self::Stalled, Method::Gmres) => Some(Method::Bicgstab),
            (Self::NotSymmetric(_) | Self::BrokeDown | Self::Stalled, _) => Some(Method::Gmres),
            _ => None,
        }
    }

    /// The evidence, and what to try, for a system of `size` unknowns.
    pub fn detail(&self, options: Options<'_>, size: usize) -> String {
        let Options { method, preconditioner, restart, .. } = options;
        let is_stuck = matches!(self, Self::BrokeDown | Self::Stalled | Self::TooSlow);
        let assumes_definite = matches!(
            preconditioner,
            Preconditioner::Chebyshev | Preconditioner::Sgs | Preconditioner::Amg
        );
        let advice = [
            matches!(self, Self::TooSlow).then(|| "more iterations".to_owned()),
            (is_stuck && method == Method::Gmres && restart < size)
                .then(|| format!("a restart above {restart}")),
            (is_stuck && method != Method::Cg && assumes_definite)
                .then(|| format!("jacobi, as {preconditioner} is for definite matrices")),
            self.alternative(method).map(|it| format!("the method {it}")),
        ];
        match Vec::from_iter(advice.into_iter().flatten()).join(", or ") {
            advice if advice.is_empty() => self.to_string(),
            advice => format!("{self}; try {advice}"),
        }
    }
}

/// What is known against a matrix, as one for some method.
pub struct Evidence<'a> {
    a: &'a dyn Operator,
    method: Method,
    /// What its entries show, once they have been looked at.
    in_entries: Option<Option<Verdict>>,
    /// The least and the greatest `p · A p / p · p` of the search directions so far.
    curvature: (f64, f64),
}

impl<'a> Evidence<'a> {
    pub fn new(a: &'a dyn Operator, method: Method) -> Self {
        Self { a, method, in_entries: None, curvature: (f64::INFINITY, f64::NEG_INFINITY) }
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
            self.in_entries = Some(self.examine_entries()?);
        }
        let (least, greatest) = self.curvature;
        let noise = ROUNDING * least.abs().max(greatest.abs());
        let in_iteration = (least < -noise && greatest > noise)
            .then(|| Verdict::Indefinite("x·Ax takes both signs".to_owned()));
        Ok(self.in_entries.clone().flatten().or(in_iteration))
    }

    fn examine_entries(&self) -> Result<Option<Verdict>> {
        let needs_symmetry = matches!(self.method, Method::Cg | Method::Minres);
        if let Some(a) = self.a.split().filter(|_| needs_symmetry) {
            return asymmetric_product(a);
        }
        let Some(matrix) = self.a.matrix().filter(|_| needs_symmetry) else { return Ok(None) };
        // It sees the two parts of a complex entry apart, so each gets half of the slack.
        if matrix.csr.looks_definite(0.5 * Asymmetry::ROUNDING)? {
            return Ok(None);
        }
        let matrix = matrix.to_host()?;
        let is_cg = self.method == Method::Cg;
        Ok(asymmetry(&matrix)?.or_else(|| indefinite_diagonal(&matrix).filter(|_| is_cg)))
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
        if ending == Ending::Interrupted {
            return Ok(Verdict::Interrupted);
        }
        if let Some(verdict) = self.asymmetric_or_indefinite()? {
            return Ok(verdict);
        }
        if self.method != Method::Cg {
            return Ok(match ending {
                Ending::IterationLimit => Verdict::TooSlow,
                Ending::Stagnation if relative_residual <= ROUNDING.sqrt() => Verdict::AtFloor,
                Ending::Breakdown => Verdict::BrokeDown,
                _ => Verdict::Stalled,
            });
        }
        let is_singular = self.curvature_reaches_zero()
            || ending == Ending::Divergence
            || (ending == Ending::Stagnation && self.has_flat_direction());
        Ok(match ending {
            // A singular system that was solved this well had a solution, and met rounding errors.
            _ if is_singular && relative_residual <= ROUNDING => Verdict::AtFloor,
            _ if is_singular => Verdict::Singular,
            Ending::Breakdown => Verdict::OutOfRange,
            Ending::IterationLimit => Verdict::TooSlow,
            _ => Verdict::AtFloor,
        })
    }
}

/// The first NaN or infinity in the system, if there is one.
pub fn non_finite(
    a: &dyn Operator,
    b: &Buffer<f64>,
    start: &Buffer<f64>,
) -> Result<Option<Verdict>> {
    let (first, parts) =
        (a.split().map_or(0, |it| it.own_rows().start), 1 + usize::from(a.is_complex()));
    let in_matrix = match a.matrix() {
        Some(matrix) => matrix.to_host()?.first_non_finite(),
        None => a.split().and_then(|it| it.flaw),
    };
    let in_matrix = in_matrix
        .map(|(row, column, it)| format!("A({}, {}) is {}", row + 1, column + 1, spelled(it)));
    let in_vector = |name: &str, vector: &Buffer<f64>| {
        let flaw = vector.to_vec()?.into_iter().enumerate().find(|(_, it)| !it.is_finite());
        Result::<_>::Ok(
            flaw.map(|(at, value)| format!("{name}({}) is {value}", first + at / parts + 1)),
        )
    };
    for own in [in_matrix, in_vector("b", b)?, in_vector("x0", start)?] {
        if let Some(flaw) = totals(a).group.first_text(own)? {
            return Ok(Some(Verdict::NotFinite(flaw)));
        }
    }
    Ok(None)
}

/// No rank has the mirror images of all its entries, so this compares `u · A v` with `v · A u`.
fn asymmetric_product(a: &SplitMatrix) -> Result<Option<Verdict>> {
    let (stream, u) = (a.stream(), noise(a.stream(), a.size())?);
    let (mut v, mut image) = (Buffer::zeros(stream, a.size())?, Buffer::zeros(stream, a.size())?);
    a.apply(&u, &mut v)?;
    a.apply(&v, &mut image)?;
    let own =
        [vectors::dots(stream, &v, [&v, &v])?[0], vectors::dots(stream, &u, [&image, &image])?[0]];
    let [direct, mirrored] = totals(a).sum(own)?;
    let gap = (direct - mirrored).abs() / direct;
    let detail = format!("u·Av and v·Au differ by {gap:.1e} of their size, for some u and v");
    Ok((gap > Asymmetry::ROUNDING).then_some(Verdict::NotSymmetric(detail)))
}

fn spelled(Complex { re, im }: Complex<f64>) -> String {
    if im == 0.0 { format!("{re:?}") } else { format!("{re:?}{im:+?}i") }
}

fn asymmetry(matrix: &CsrMatrix) -> Result<Option<Verdict>> {
    let Some(worst) = matrix.asymmetry()?.filter(|worst| !worst.is_rounding()) else {
        return Ok(None);
    };
    let entry = |row: usize, column: usize| {
        (format!("A({}, {})", row + 1, column + 1), spelled(matrix.get_complex(row, column)))
    };
    let (place, value) = entry(worst.row, worst.column);
    let (opposite, mirror) = entry(worst.column, worst.row);
    Ok(Some(Verdict::NotSymmetric(match matrix.imaginary() {
        None => format!("{place} is {value}, but {opposite} is {mirror}"),
        Some(_) => {
            format!("{place} is {value}, which is not the conjugate of {opposite}, {mirror}")
        }
    })))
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
    Some(Verdict::Indefinite(detail))
}
