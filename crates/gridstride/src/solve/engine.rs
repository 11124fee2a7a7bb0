//! Picks and sets up the code that runs the rounds of a solve.

use gridstride_sparse::krylov::cg::Vectors;
use gridstride_sparse::{Blend, Multiply, Scaling, vectors};

use super::diagnosis::Ending;
use super::entries::Entries;
use super::krylov::{Apply, Krylov};
use super::round::Round;
use super::{
    Method, Multigrid, MultigridOptions, Operator, Options, Precision, Preconditioner, fused,
    precondition,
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
    let Some(entries) = Entries::of(a) else {
        return match preconditioner {
            Preconditioner::None => general(None, Precision::F64),
            Preconditioner::Custom(m) => general(Some(Inverse::Borrowed(m)), Precision::F64),
            _ => Err(Error::InvalidArgument(format!(
                "solve: the preconditioner `{preconditioner}` needs a matrix's entries: pick `none`, or give your own"
            ))),
        };
    };
    let laid_out = |m, precision| entries.inner.in_double().and_then(|_| general(m, precision));
    let owned = |m: Box<dyn Operator>| laid_out(Some(Inverse::Owned(m)), precision);
    let weights = match preconditioner {
        Preconditioner::None => None,
        Preconditioner::Jacobi if takes_any && a.is_complex() => {
            let m = precondition::complex_jacobi(&entries.own_block()?.csr)?;
            return laid_out(Some(Inverse::Owned(m)), Precision::F64);
        }
        Preconditioner::Jacobi => Some(entries.inverse_diagonal(method != Method::Minres)?),
        Preconditioner::Chebyshev => return owned(precondition::chebyshev(entries, precision)?),
        Preconditioner::Sgs => {
            return owned(precondition::gauss_seidel(&entries.own_block()?.csr, precision)?);
        }
        Preconditioner::Amg => {
            let options = MultigridOptions::default().precision(precision);
            return owned(Box::new(Multigrid::build(&entries.own_block()?, None, options)?));
        }
        Preconditioner::Custom(m) => {
            let is_diagonal = m.matrix().map_or(Ok(false), |it| it.csr.is_diagonal());
            let [others] =
                entries.totals.sum([(!entries.totals.group.agree(is_diagonal)?).into()])?;
            let Some(m) = m.matrix().filter(|_| others == 0.0) else {
                return laid_out(Some(Inverse::Borrowed(m)), Precision::F64);
            };
            Some(entries.totals.group.agree(m.csr.diagonal((0, 0), 1, m.csr.rows()))?)
        }
    };
    let engine: Box<dyn Engine> = match (method, precision, entries.split) {
        (Method::Cg, Precision::F64, None) => Box::new(fused::Wide::new(entries.inner, weights)?),
        (Method::Cg, Precision::F64, Some(a)) => Box::new(fused::Shared::new(a, weights)?),
        (Method::Cg, ..) => Box::new(fused::Narrow::new(a, entries, weights, precision)?),
        (_, Precision::F64, _) => return laid_out(weights.map(Inverse::Diagonal), precision),
        _ => {
            let (scaled, is_complex) = (entries.scaled(weights, true)?, a.is_complex());
            let a = scaled.matrix(precision.stored())?;
            Box::new(Narrow { a, is_complex, scaling: scaled.scaling, options })
        }
    };
    Ok((engine, precision))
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
        let unit =
            vectors::filled(stream, 1, round.tally.totals.greatest(scaling.unit(r)?.read()?)?)?;
        let (mut scaled, mut y) =
            (Buffer::zeros(stream, r.len())?, Buffer::zeros(stream, r.len())?);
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
