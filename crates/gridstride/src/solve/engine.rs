//! Picks and sets up the code that runs the rounds of a solve.

use gridstride_sparse::krylov::cg::Vectors;
use gridstride_sparse::{Blend, Csr, Multiply, Real, Scaling, complex, vectors};

use super::diagnosis::Ending;
use super::krylov::{Apply, Krylov};
use super::round::Round;
use super::{
    MatrixFree, Method, Multigrid, MultigridOptions, Operator, Options, Precision, Preconditioner,
    fused, precondition,
};
use crate::{Buffer, Error, Result};

/// How far a round in `f32` takes the residual, by the type of its matrix.
const SINGLE_DESCENT: f64 = 1e-4;
const HALF_DESCENT: f64 = 1e-2;

pub trait Engine {
    /// Runs a round. It may destroy `r`, and finds `x` and `best` zero. It leaves its correction in
    /// `x`, and in `best` an earlier one that may be better.
    fn run(&mut self, vectors: Vectors<'_>, round: &mut Round<'_, '_>) -> Result<Ending>;
}

/// An engine, and the precision that it has.
pub fn set_up<'a>(
    a: &'a dyn Operator,
    options: Options<'a>,
) -> Result<(Box<dyn Engine + 'a>, Precision)> {
    let Options { method, precision, preconditioner, .. } = options;
    let general =
        |m: Option<Inverse<'a>>, precision| Ok((Box::new(Wide { a, m, options }) as _, precision));
    let takes_any = matches!(method, Method::Bicgstab | Method::Gmres);
    let Some(matrix) = a.matrix() else {
        return match preconditioner {
            Preconditioner::None => general(None, Precision::F64),
            Preconditioner::Custom(m) => general(Some(Inverse::Borrowed(m)), Precision::F64),
            _ => Err(Error::InvalidArgument(format!(
                "solve: the preconditioner `{preconditioner}` needs a matrix's entries: pick `none`, or give your own"
            ))),
        };
    };
    let csr = &matrix.csr;
    let owned = |m: Box<dyn Operator>| {
        matrix.in_double().and_then(|_| general(Some(Inverse::Owned(m)), precision))
    };
    let weights = match preconditioner {
        Preconditioner::None => None,
        Preconditioner::Jacobi if takes_any && a.is_complex() => {
            let part = |row| csr.diagonal((row, 0), 2, csr.rows() / 2);
            let (stream, diagonal) = (csr.stream().clone(), [part(0)?, part(1)?]);
            let divide = move |x: &_, y: &mut _| complex::divide(&stream, x, &diagonal, y);
            let m = MatrixFree::complex(csr.stream(), csr.rows() / 2, divide);
            return general(Some(Inverse::Owned(Box::new(m))), Precision::F64);
        }
        Preconditioner::Jacobi => Some(vectors::inverse_diagonal(csr, method != Method::Minres)?),
        Preconditioner::Chebyshev => return owned(precondition::chebyshev(csr, precision)?),
        Preconditioner::Sgs => return owned(precondition::gauss_seidel(csr, precision)?),
        Preconditioner::Amg => {
            return owned(Box::new(Multigrid::build(
                matrix,
                None,
                MultigridOptions::default().precision(precision),
            )?));
        }
        Preconditioner::Custom(m) => match m.matrix() {
            Some(m) if m.csr.is_diagonal()? => Some(m.csr.diagonal((0, 0), 1, m.csr.rows())?),
            _ => return general(Some(Inverse::Borrowed(m)), Precision::F64),
        },
    };
    let engine: Box<dyn Engine> = match (method, precision) {
        (Method::Cg, Precision::F64) => Box::new(fused::Wide::new(matrix, weights)?),
        (Method::Cg, _) => Box::new(fused::Narrow::new(csr, scaling(csr, weights)?, precision)?),
        (_, Precision::F64) => {
            return matrix
                .in_double()
                .and_then(|_| general(weights.map(Inverse::Diagonal), precision));
        }
        _ => {
            let scaling = scaling(csr, weights)?;
            let is_complex = a.is_complex();
            let a =
                f32::scaled(&scaling.of_matrix(csr)?, &scaling.of_constant()?, precision.stored())?;
            Box::new(Narrow { a, is_complex, scaling, options })
        }
    };
    Ok((engine, precision))
}

fn scaling(a: &Csr, weights: Option<Buffer<f64>>) -> Result<Scaling> {
    Scaling::like(a, weights.map_or_else(|| vectors::filled(a.stream(), a.rows(), 1.0), Ok)?)
}

/// A preconditioner.
enum Inverse<'a> {
    Diagonal(Buffer<f64>),
    Owned(Box<dyn Operator>),
    Borrowed(&'a dyn Operator),
}

impl Inverse<'_> {
    /// Whether it is linear over the complex numbers, if the matrix is.
    fn is_complex(&self) -> bool {
        match self {
            Self::Diagonal(_) => true,
            Self::Owned(m) => m.is_complex(),
            Self::Borrowed(m) => m.is_complex(),
        }
    }
}

/// Any method on any operators, with vectors of `f64`.
struct Wide<'a> {
    a: &'a dyn Operator,
    m: Option<Inverse<'a>>,
    options: Options<'a>,
}

impl Engine for Wide<'_> {
    fn run(
        &mut self,
        Vectors { r, x, best }: Vectors<'_>,
        round: &mut Round<'_, '_>,
    ) -> Result<Ending> {
        let stream = self.a.stream();
        let a: Apply<'_, f64> = &|x, y| self.a.apply(x, y);
        let m: Apply<'_, f64> = &|x, y| match &self.m {
            None => vectors::copy(stream, x, y),
            Some(Inverse::Diagonal(weights)) => vectors::weigh(stream, weights, x, y),
            Some(Inverse::Owned(m)) => m.apply(x, y),
            Some(Inverse::Borrowed(m)) => m.apply(x, y),
        };
        round.trusts = self.options.method == Method::Cg;
        let is_complex = self.a.is_complex() && self.m.as_ref().is_none_or(Inverse::is_complex);
        let export: Apply<'_, f64> = &|d, out| vectors::copy(stream, d, out);
        Krylov::new(round, (a, m), is_complex, export, best).run(self.options, r, x)
    }
}

/// Any method on a scaled, narrow matrix, with vectors of `f32`.
struct Narrow<'a> {
    a: Box<dyn Multiply<f32>>,
    is_complex: bool,
    scaling: Scaling,
    options: Options<'a>,
}

impl Engine for Narrow<'_> {
    fn run(
        &mut self,
        Vectors { r, x, best }: Vectors<'_>,
        round: &mut Round<'_, '_>,
    ) -> Result<Ending> {
        let (stream, scaling) = (round.tally.stream, &self.scaling);
        let (unit, mut scaled, mut y) =
            (scaling.unit(r)?, Buffer::zeros(stream, r.len())?, Buffer::zeros(stream, r.len())?);
        scaling.enter(r, &unit, &mut scaled)?;
        let a: Apply<'_, f32> = &|x, y| self.a.multiply(Blend::PLAIN, x, y);
        let m: Apply<'_, f32> = &|x, y| vectors::copy(stream, x, y);
        let export = |y: &Buffer<f32>, out: &mut Buffer<f64>| scaling.leave(y, &unit, false, out);

        round.limit_descent(if self.options.precision == Precision::F32 {
            SINGLE_DESCENT
        } else {
            HALF_DESCENT
        });
        (round.trusts, round.patience) = (false, round.patience / 4);
        let ending = Krylov::new(round, (a, m), self.is_complex, &export, best).run(
            self.options,
            &mut scaled,
            &mut y,
        )?;
        export(&y, x).map(|()| ending)
    }
}
