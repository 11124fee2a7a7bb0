//! Preconditioners that work on a scaled matrix, in any precision.

use std::mem::swap;
use std::sync::{Mutex, PoisonError};

use gridstride_sparse::{Blend, Csr, Multiply, Real, Scaling, complex, vectors};

use super::entries::Entries;
use super::{MatrixFree, Operator, Precision};
use crate::{Buffer, Result, ScalarType, Storage, Stream, check_len};

/// As a preconditioner, the polynomial has this many terms and damps this part of the spectrum.
const DEGREE: usize = 4;
const SPAN: f64 = 30.0;

/// An approximate solve with a scaled matrix.
pub trait Cycle<W>: Send {
    /// Overwrites `x`, or swaps it for a buffer of its own.
    fn solve(&mut self, b: &Buffer<W>, x: &mut Buffer<W>) -> Result<()>;
}

/// A [`Cycle`] as a preconditioner for the matrix itself.
pub struct Unscaled<W> {
    stream: Stream,
    scaling: Scaling,
    /// What 1 stands for in the cycle, unless each vector's largest element does.
    unit: Option<Buffer<f64>>,
    cycle: Mutex<WithVectors<W>>,
}

/// A cycle, its `b` and its `x`.
type WithVectors<W> = (Box<dyn Cycle<W>>, [Buffer<W>; 2]);

impl<W: Real> Unscaled<W> {
    pub fn new(stream: &Stream, scaling: Scaling, cycle: Box<dyn Cycle<W>>) -> Result<Self> {
        let vectors = [
            Buffer::zeros(stream, scaling.factors.len())?,
            Buffer::zeros(stream, scaling.factors.len())?,
        ];
        Ok(Self {
            stream: stream.clone(),
            scaling,
            unit: None,
            cycle: Mutex::new((cycle, vectors)),
        })
    }
}

impl<W: Real> Operator for Unscaled<W> {
    fn stream(&self) -> &Stream {
        &self.stream
    }

    fn size(&self) -> usize {
        self.scaling.factors.len()
    }

    fn apply(&self, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()> {
        check_len("apply", "x", x.len(), self.size(), "columns")?;
        check_len("apply", "y", y.len(), self.size(), "rows")?;
        let (cycle, [b, solution]) =
            &mut *self.cycle.lock().unwrap_or_else(PoisonError::into_inner);
        let unit: &dyn Storage<f64> = match &self.unit {
            Some(fixed) => fixed,
            None => &self.scaling.unit(x)?,
        };
        self.scaling.enter(x, unit, b)?;
        cycle.solve(b, solution)?;
        self.scaling.leave(solution, unit, false, y)
    }
}

/// Chebyshev's iteration. It is definite since no eigenvalue lies above its interval.
pub struct Chebyshev<W> {
    pub a: Box<dyn Multiply<W>>,
    /// For each step, the weights of the last change in `x` and of the residual.
    steps: Vec<(f64, f64)>,
    /// The iterate before the last.
    pub spare: Buffer<W>,
}

impl<W: Real> Chebyshev<W> {
    /// What bounds the eigenvalues of a matrix that has been rounded, if `exact` does so before.
    pub fn bound(exact: f64, stored: ScalarType) -> f64 {
        // Rounding moves each entry by less than this share.
        exact * if stored == ScalarType::BF16 { 1.02 } else { 1.005 }
    }

    /// It takes `degree` steps, at least two, and damps the eigenvalues from `bound / span` to
    /// `bound`. The `spare` vector fits the matrix.
    pub fn new(
        a: Box<dyn Multiply<W>>,
        bound: f64,
        (degree, span): (usize, f64),
        spare: Buffer<W>,
    ) -> Self {
        let (centre, radius) = (0.5 * (bound + bound / span), 0.5 * (bound - bound / span));
        let (mut steps, mut rho) = (vec![(0.0, centre.recip())], radius / centre);
        while steps.len() < degree {
            let next = (2.0 * centre / radius - rho).recip();
            steps.push((next * rho, 2.0 * next / radius));
            rho = next;
        }
        Self { a, steps, spare }
    }

    /// Improves `x`, with one pass over the matrix for each step.
    pub fn improve(&mut self, b: &Buffer<W>, x: &mut Buffer<W>) -> Result<()> {
        (0..self.steps.len()).try_for_each(|step| self.step(step, b, x, None))
    }

    /// If the iterate before the last is a multiple of `b`, that is `of_b`, and it need not be
    /// stored.
    fn step(
        &mut self,
        step: usize,
        b: &Buffer<W>,
        x: &mut Buffer<W>,
        of_b: Option<f64>,
    ) -> Result<()> {
        let (momentum, weight) = self.steps[step];
        let (of_b, of_y) = of_b.map_or((weight, -momentum), |it| (weight - momentum * it, 0.0));
        let blend = Blend { of_product: -weight, of_x: 1.0 + momentum, b: Some((of_b, b)), of_y };
        self.a.multiply(blend, x, &mut self.spare)?;
        swap(x, &mut self.spare);
        Ok(())
    }
}

impl<W: Real> Cycle<W> for Chebyshev<W> {
    /// From zero the first step only scales `b`, so it goes with the second.
    fn solve(&mut self, b: &Buffer<W>, x: &mut Buffer<W>) -> Result<()> {
        let (first, (momentum, weight)) = (self.steps[0].1, self.steps[1]);
        let blend = Blend {
            of_product: -weight * first,
            of_x: (1.0 + momentum) * first + weight,
            ..Blend::PLAIN
        };
        self.a.multiply(blend, b, x)?;
        (2..self.steps.len())
            .try_for_each(|step| self.step(step, b, x, (step == 2).then_some(first)))
    }
}

/// A stored inverse, or sweeps that stand for one.
impl<W: Real> Cycle<W> for Box<dyn Multiply<W>> {
    fn solve(&mut self, b: &Buffer<W>, x: &mut Buffer<W>) -> Result<()> {
        self.multiply(Blend::PLAIN, b, x)
    }
}

/// Evaluates `$body` with `$wide` as the type that a precision computes in.
macro_rules! with_wide {
    ($precision:expr, $wide:ident => $body:expr) => {
        if $precision == Precision::F64 {
            type $wide = f64;
            $body
        } else {
            type $wide = f32;
            $body
        }
    };
}
pub(super) use with_wide;

/// Among several ranks, it is the polynomial of the whole matrix.
pub fn chebyshev(a: Entries<'_>, precision: Precision) -> Result<Box<dyn Operator>> {
    let (stream, stored) = (a.inner.stream(), precision.stored());
    let scaled = a.scaled(Some(a.inverse_diagonal(true)?), false)?;
    // The ranks need one unit, and would have to meet to find each vector's. A round's are about 1.
    let own_unit =
        || scaled.scaling.unit(&vectors::filled(stream, a.inner.csr.rows(), 1.0)?)?.read();
    let unit = a.split.map(|_| a.totals.agreed_greatest(own_unit())).transpose()?;
    let exact = scaled.spectral_bound()?;
    let unit = unit.map(|it| vectors::filled(stream, 1, it)).transpose()?;
    with_wide!(precision, W => {
        let (bound, spare) = (Chebyshev::<W>::bound(exact, stored), Buffer::zeros(stream, a.inner.csr.rows())?);
        let cycle = Chebyshev::<W>::new(scaled.matrix(stored)?, bound, (DEGREE, SPAN), spare);
        Ok(Box::new(Unscaled { unit, ..Unscaled::new(stream, { scaled }.scaling, Box::new(cycle))? }))
    })
}

/// Divides by the diagonal of a complex matrix.
pub fn complex_jacobi(a: &Csr) -> Result<Box<dyn Operator>> {
    let part = |row| a.diagonal((row, 0), 2, a.rows() / 2);
    let (stream, diagonal) = (a.stream().clone(), [part(0)?, part(1)?]);
    let divide = move |x: &_, y: &mut _| complex::divide(&stream, x, &diagonal, y);
    Ok(Box::new(MatrixFree::complex(a.stream(), a.rows() / 2, divide)))
}

pub fn gauss_seidel(a: &Csr, precision: Precision) -> Result<Box<dyn Operator>> {
    let scaling = Scaling::to_unit_diagonal(a)?;
    with_wide!(precision, W => {
        let cycle = W::sweeps(&scaling.of_matrix(a)?, precision.stored())?;
        Ok(Box::new(Unscaled::new(a.stream(), scaling, Box::new(cycle))?))
    })
}
