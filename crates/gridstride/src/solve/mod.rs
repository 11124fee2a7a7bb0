#![doc = include_str!("../../../../docs/solver.md")]

mod cg;
mod diagnosis;

use std::fmt;

pub use cg::{Cg, cg};

/// What the residual is multiplied by before it steers the search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preconditioner {
    /// Nothing.
    None,
    /// The inverse of the diagonal, where a zero is taken as 1.
    #[default]
    Jacobi,
}

/// When a solve stops. It has converged when `‖b − A x‖ ≤ max(rtol ‖b‖, atol)`.
#[derive(Clone, Copy, Debug)]
pub struct Params {
    rtol: f64,
    atol: f64,
    max_iterations: Option<usize>,
}

impl Default for Params {
    fn default() -> Self {
        Self { rtol: 1e-8, atol: 0.0, max_iterations: None }
    }
}

impl Params {
    /// Sets the tolerance relative to `‖b‖`. The default is 1e-8.
    #[must_use]
    pub fn rtol(self, rtol: f64) -> Self {
        Self { rtol, ..self }
    }

    /// Sets the absolute tolerance. The default is 0.
    #[must_use]
    pub fn atol(self, atol: f64) -> Self {
        Self { atol, ..self }
    }

    /// Sets the most iterations. The default is ten for each row, and at least 1000.
    #[must_use]
    pub fn max_iterations(self, limit: usize) -> Self {
        Self { max_iterations: Some(limit), ..self }
    }
}

/// Why a solve ended. After a failure, the first of these that applies is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The recomputed residual meets the tolerance.
    Converged,
    /// The matrix, `b` or the starting point holds a NaN or an infinity.
    NotFinite,
    /// The matrix differs from its transpose by more than rounding explains.
    NotSymmetric,
    /// The matrix is indefinite, or singular with no solution for this `b`.
    NotPositiveDefinite,
    /// Rounding errors, or the range of `f64`, allow no more progress.
    Stagnation,
    /// The iterations ran out.
    IterationLimit,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Converged => "converged",
            Self::NotFinite => "NaN or infinity in the input",
            Self::NotSymmetric => "not symmetric",
            Self::NotPositiveDefinite => "not positive definite",
            Self::Stagnation => "stagnation",
            Self::IterationLimit => "iteration limit",
        })
    }
}

/// How a solve went.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "a solve that did not converge is no error: check `converged`"]
pub struct Info {
    /// Why it ended.
    pub reason: Reason,
    /// After a failure, the evidence for the reason. It counts rows and columns from 1.
    pub detail: Option<String>,
    /// How many iterations it made.
    pub iterations: usize,
    /// `‖b − A x‖ / ‖b‖`, recomputed from the returned `x`. It is 0 if both norms are.
    pub relative_residual: f64,
}

impl Info {
    /// Whether the returned `x` meets the tolerance.
    pub fn converged(&self) -> bool {
        self.reason == Reason::Converged
    }
}

/// How far a solve has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// How many iterations it has made.
    pub iterations: usize,
    /// The iteration's own estimate of `‖b − A x‖ / ‖b‖`.
    pub relative_residual: f64,
    /// The value at which that meets the tolerance.
    pub target: f64,
}
