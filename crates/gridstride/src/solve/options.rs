//! What a caller chooses.

use std::fmt;
use std::str::FromStr;

use super::Operator;
use crate::{Error, Result, ScalarType};

/// The iteration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Conjugate gradients, for a symmetric or Hermitian matrix that is definite.
    #[default]
    Cg,
    /// For one that may be indefinite. Its preconditioner must be definite.
    Minres,
    /// For any matrix, in fixed memory. An iteration has two products.
    Bicgstab,
    /// For any matrix. It holds a vector for each iteration, until it restarts.
    Gmres,
}

/// The type that most of the data of an iteration is stored in. The result is as accurate in each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Precision {
    #[default]
    F64,
    F32,
    F16,
    Bf16,
}

impl Precision {
    pub(super) fn stored(self) -> ScalarType {
        match self {
            Self::F64 => ScalarType::F64,
            Self::F32 => ScalarType::F32,
            Self::F16 => ScalarType::F16,
            Self::Bf16 => ScalarType::BF16,
        }
    }

    /// The one to step up to.
    pub(super) fn next(self) -> Self {
        if self.stored().is_half() { Self::F32 } else { Self::F64 }
    }
}

/// What the residual is multiplied by before it steers the search.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub enum Preconditioner<'a> {
    /// Nothing.
    None,
    /// The inverse of the diagonal, where a zero is taken as 1. For MINRES, its magnitude.
    #[default]
    Jacobi,
    /// A polynomial in the matrix, which trades sums across the device for products.
    Chebyshev,
    /// Multicolour symmetric Gauss-Seidel.
    Sgs,
    /// A [`Multigrid`](super::Multigrid) with the default options.
    Amg,
    /// Any approximation of the inverse. A diagonal matrix is as fast as Jacobi.
    Custom(&'a dyn Operator),
}

/// `NAMES`, `Display` and `FromStr`, which spell the choices as the command's options do.
macro_rules! names {
    ($($ty:ty, $what:literal: $($variant:ident $name:literal),*;)*) => {$(
        impl $ty {
            /// The names that it is parsed from.
            pub const NAMES: &'static [&'static str] = &[$($name),*];
        }

        impl fmt::Display for $ty {
            #[allow(unreachable_patterns)]
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $name,)* _ => "custom" })
            }
        }

        impl FromStr for $ty {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(Error::InvalidArgument(format!("solve: there is no {} `{name}`: pick one of {}", $what, Self::NAMES.join(", ")))),
                }
            }
        }
    )*};
}

names! {
    Method, "method": Cg "cg", Minres "minres", Bicgstab "bicgstab", Gmres "gmres";
    Precision, "precision": F64 "f64", F32 "f32", F16 "f16", Bf16 "bf16";
    Preconditioner<'_>, "preconditioner": None "none", Jacobi "jacobi", Chebyshev "chebyshev", Sgs "sgs", Amg "amg";
}

impl fmt::Debug for Preconditioner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// How a [`Solver`](super::Solver) is set up. The default is conjugate gradients with Jacobi, in
/// `f64`.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    pub(super) method: Method,
    pub(super) precision: Precision,
    pub(super) preconditioner: Preconditioner<'a>,
    pub(super) restart: usize,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            method: Method::Cg,
            precision: Precision::F64,
            preconditioner: Preconditioner::Jacobi,
            restart: 30,
        }
    }
}

impl<'a> Options<'a> {
    /// Sets the iteration.
    #[must_use]
    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Sets the precision to start in.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Sets the preconditioner.
    #[must_use]
    pub fn preconditioner(self, preconditioner: Preconditioner<'a>) -> Self {
        Self { preconditioner, ..self }
    }

    /// Sets after how many iterations GMRES restarts. The default is 30.
    #[must_use]
    pub fn restart(self, restart: usize) -> Self {
        Self { restart, ..self }
    }
}

/// When a solve stops. It has converged when `‖b − A x‖ ≤ max(rtol ‖b‖, atol)`.
#[derive(Clone, Copy, Debug)]
pub struct Params {
    pub(super) rtol: f64,
    pub(super) atol: f64,
    max_iterations: Option<usize>,
    pub(super) keeps_last: bool,
}

impl Default for Params {
    fn default() -> Self {
        Self { rtol: 1e-8, atol: 0.0, max_iterations: None, keeps_last: false }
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

    /// Sets whether a solve that runs out of iterations returns its last iterate, rather than that
    /// with the least residual. For conjugate gradients, the last has the least error in energy.
    #[must_use]
    pub fn keep_last(self, keeps_last: bool) -> Self {
        Self { keeps_last, ..self }
    }

    pub(super) fn limit(&self, rows: usize) -> usize {
        self.max_iterations.unwrap_or((10 * rows).max(1000))
    }

    pub(super) fn check(&self) -> Result<()> {
        match [("rtol", self.rtol), ("atol", self.atol)]
            .into_iter()
            .find(|(_, it)| !(0.0..f64::INFINITY).contains(it))
        {
            Some((name, value)) => Err(Error::InvalidArgument(format!(
                "solve: {name} must be finite and at least 0, not {value}"
            ))),
            None => Ok(()),
        }
    }
}
