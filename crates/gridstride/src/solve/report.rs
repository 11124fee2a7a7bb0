//! What a solve tells, while it runs and afterwards.

use std::fmt;

use super::{Method, Precision};
use crate::{Buffer, Result};

/// Why a solve ended. After a failure, the first of these that applies is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The recomputed residual meets the tolerance.
    Converged,
    /// The monitor stopped it.
    Interrupted,
    /// The matrix, `b` or the starting point holds a NaN or an infinity.
    NotFinite,
    /// The matrix differs from its conjugate transpose by more than rounding explains.
    NotSymmetric,
    /// The matrix is indefinite, or singular with no solution for this `b`.
    NotPositiveDefinite,
    /// A method other than conjugate gradients met a step that it cannot take.
    Breakdown,
    /// Rounding errors, the range of `f64` or the method allow no more progress.
    Stagnation,
    /// The iterations ran out.
    IterationLimit,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Converged => "converged",
            Self::Interrupted => "interrupted",
            Self::NotFinite => "NaN or infinity in the input",
            Self::NotSymmetric => "not symmetric",
            Self::NotPositiveDefinite => "not positive definite",
            Self::Breakdown => "breakdown",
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
    /// After a failure, the method that may succeed. The detail names it too.
    pub alternative: Option<Method>,
    /// How many iterations it made.
    pub iterations: usize,
    /// `‖b − A x‖ / ‖b‖`, recomputed from the returned `x`. It is 0 if both norms are.
    pub relative_residual: f64,
    /// The precision that it ended in.
    pub final_precision: Precision,
}

impl Info {
    /// Whether the returned `x` meets the tolerance.
    pub fn converged(&self) -> bool {
        self.reason == Reason::Converged
    }
}

/// How far a solve has come.
#[derive(Clone, Copy)]
pub struct Progress<'a> {
    /// How many iterations it has made.
    pub iterations: usize,
    /// The iteration's own estimate of `‖b − A x‖ / ‖b‖`.
    pub relative_residual: f64,
    /// The value at which that meets the tolerance.
    pub target: f64,
    pub(super) iterate: &'a dyn Fn() -> Result<Buffer<f64>>,
}

impl Progress<'_> {
    /// A copy of the current iterate. That of GMRES changes only where it restarts or ends.
    pub fn x(&self) -> Result<Buffer<f64>> {
        (self.iterate)()
    }
}

/// What a monitor answers to some [`Progress`]. It is first asked before any iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Control {
    /// Go on, and ask again when that costs nothing: within a fraction of a second.
    Continue,
    /// Go on, and ask again after this many iterations at most.
    Within(usize),
    /// End with the best `x` so far.
    Stop,
}
