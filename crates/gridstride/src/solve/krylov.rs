//! The methods as loops on the host, for any operator and any preconditioner.

use std::mem::swap;

use gridstride_sparse::{Real, complex, vectors};

use super::diagnosis::Ending;
use super::least_squares::LeastSquares;
use super::round::Round;
use super::{Method, Options};
use crate::dist::totals::Totals;
use crate::{Buffer, Complex, Reduced, Result, Stream};

/// An iterate is saved when its residual is below this share of the last saved one's.
const WORTH_SAVING: f64 = 0.9;

/// A coefficient of BiCGSTAB or GMRES. Those of a real system stay real.
type Number = Complex<f64>;

/// Overwrites its second argument with the image of its first.
pub type Apply<'a, X, Y = X> = &'a dyn Fn(&Buffer<X>, &mut Buffer<Y>) -> Result<()>;

/// One round, with vectors of `W`.
pub struct Krylov<'k, 'r, 'a, W> {
    round: &'k mut Round<'r, 'a>,
    stream: &'a Stream,
    totals: &'a Totals,
    a: Apply<'k, W>,
    m: Apply<'k, W>,
    is_complex: bool,
    /// Turns the iterate into the round's correction.
    export: Apply<'k, W, f64>,
    best: &'k mut Buffer<f64>,
    saved: f64,
    /// What a residual of 1 is to the round.
    per_own: f64,
}

impl<'k, 'r, 'a, W: Real> Krylov<'k, 'r, 'a, W> {
    pub fn new(
        round: &'k mut Round<'r, 'a>,
        (a, m): (Apply<'k, W>, Apply<'k, W>),
        is_complex: bool,
        export: Apply<'k, W, f64>,
        best: &'k mut Buffer<f64>,
    ) -> Self {
        Self {
            stream: round.tally.stream,
            totals: round.tally.totals,
            saved: round.start,
            round,
            a,
            m,
            is_complex,
            export,
            best,
            per_own: 1.0,
        }
    }

    /// Solves `a x = r`, where `x` is zero. It destroys `r`.
    pub fn run(
        mut self,
        options: Options<'_>,
        r: &mut Buffer<W>,
        x: &mut Buffer<W>,
    ) -> Result<Ending> {
        let start = self.dot(r, r)?.sqrt();
        self.per_own = self.round.start / start;
        let restart = options.restart.min(self.round.tally.size);
        match options.method {
            Method::Cg if self.totals.is_alone() => self.cg(r, x),
            Method::Cg => self.cg_with_one_sum(r, x),
            Method::Minres => self.minres(r, x),
            Method::Bicgstab => self.bicgstab(r, x),
            Method::Gmres => self.gmres(restart, (r, start), x),
        }
    }

    fn vectors<const N: usize>(&self) -> Result<[Buffer<W>; N]> {
        let all = (0..N)
            .map(|_| Buffer::zeros(self.stream, self.best.len()))
            .collect::<Result<Vec<_>>>()?;
        Ok(all.try_into().expect("there are that many"))
    }

    fn dot(&self, x: &Buffer<W>, y: &Buffer<W>) -> Result<f64> {
        Ok(self.dots(x, [y, y])?[0])
    }

    fn dots(&self, x: &Buffer<W>, others: [&Buffer<W>; 2]) -> Result<[f64; 2]> {
        self.totals.sum(vectors::dots(self.stream, x, others)?)
    }

    fn norm(&self, squares: &Reduced<W>) -> Result<f64> {
        Ok(self.totals.sum([squares.read()?.cast()])?[0].sqrt())
    }

    /// `y = a * x + b * y`.
    fn combine(&self, a: f64, x: &Buffer<W>, b: f64, y: &mut Buffer<W>) -> Result<Reduced<W>> {
        vectors::combine(self.stream, (a, x), (b, y))
    }

    /// The sum of `conj(x) * y`.
    fn inner(&self, x: &Buffer<W>, y: &Buffer<W>) -> Result<Number> {
        match self.is_complex {
            true => self
                .totals
                .sum(complex::dot(self.stream, x, y)?)
                .map(|[re, im]| Number::new(re, im)),
            false => self.dot(x, y).map(Number::from),
        }
    }

    /// As `combine`, with coefficients that may be complex.
    fn mix(&self, a: Number, x: &Buffer<W>, b: Number, y: &mut Buffer<W>) -> Result<Reduced<W>> {
        match self.is_complex {
            true => complex::combine(self.stream, ([a.re, a.im], x), ([b.re, b.im], y)),
            false => self.combine(a.re, x, b.re, y),
        }
    }

    /// Takes from `w` its parts along the `basis`, and returns them, and last the size of the rest.
    fn orthogonalise(&self, basis: &[Buffer<W>], w: &mut Buffer<W>) -> Result<Vec<Number>> {
        if !self.is_complex && self.totals.is_alone() {
            let parts = vectors::orthogonalise(self.stream, basis, w)?;
            return Ok(parts.into_iter().map(Number::from).collect());
        }
        let mut parts = Vec::new();
        for vector in basis {
            let part = self.inner(vector, w)?;
            self.mix(-part, vector, Number::ONE, w)?;
            parts.push(part);
        }
        parts.push(self.dot(w, w)?.sqrt().into());
        Ok(parts)
    }

    /// Ends an iteration. If `x` has this residual, it may be saved.
    fn step(&mut self, residual: f64, x: &Buffer<W>, is_current: bool) -> Result<Option<Ending>> {
        let (residual, export) = (residual * self.per_own, self.export);
        let ending = self.round.advance(1, (residual, residual), &|out| export(x, out))?;
        if is_current && ending.is_none() && residual < WORTH_SAVING * self.saved {
            self.saved = residual;
            export(x, self.best)?;
        }
        Ok(ending)
    }

    /// With the turn of Polak and Ribière, which bears a preconditioner that rounds (Notay, 2000).
    fn cg(&mut self, r: &mut Buffer<W>, x: &mut Buffer<W>) -> Result<Ending> {
        let ([mut z, mut p, mut q], mut last_pq) = (self.vectors()?, f64::INFINITY);
        loop {
            (self.m)(r, &mut z)?;
            let [rz, qz] = self.dots(&z, [r, &q])?;
            self.combine(1.0, &z, -qz / last_pq, &mut p)?;
            (self.a)(&p, &mut q)?;
            let [pq, pp] = self.dots(&p, [&q, &p])?;
            if (pq / pp).is_finite() {
                self.round.tally.evidence.note_curvature((pq / pp, pq / pp));
            }
            let alpha = rz / pq;
            if !alpha.is_normal() {
                return Ok(Ending::Breakdown);
            }
            self.combine(alpha, &p, 1.0, x)?;
            if let Some(ending) =
                self.step(self.norm(&self.combine(-alpha, &q, 1.0, r)?)?, x, true)?
            {
                return Ok(ending);
            }
            last_pq = pq;
        }
    }

    /// The same with one sum across the ranks for each iteration. It multiplies the preconditioned
    /// residual, and carries the direction's image by a recurrence (Notay and Napov, 2015).
    fn cg_with_one_sum(&mut self, r: &mut Buffer<W>, x: &mut Buffer<W>) -> Result<Ending> {
        let ([mut z, mut image, mut p, mut q], mut pq) = (self.vectors()?, f64::INFINITY);
        // This rank's parts of `r · r` and `p · p`, after the last step.
        let mut last: Option<[Reduced<W>; 2]> = None;
        loop {
            (self.m)(r, &mut z)?;
            (self.a)(&z, &mut image)?;
            let [rz, qz] = vectors::dots(self.stream, &z, [r, &q])?;
            let [energy, _] = vectors::dots(self.stream, &z, [&image, &image])?;
            let own = |k: usize| last.as_ref().map_or(Ok(0.0), |it| it[k].read().map(W::cast));
            let [rz, qz, energy, rr, pp] = self.totals.sum([rz, qz, energy, own(0)?, own(1)?])?;
            if last.is_some() {
                if (pq / pp).is_finite() {
                    self.round.tally.evidence.note_curvature((pq / pp, pq / pp));
                }
                if let Some(ending) = self.step(rr.sqrt(), x, true)? {
                    return Ok(ending);
                }
            }
            let beta = -qz / pq;
            pq = beta.mul_add(qz, energy);
            let alpha = rz / pq;
            if !alpha.is_normal() {
                if pq == 0.0 {
                    self.round.tally.evidence.note_curvature((pq, pq));
                }
                return Ok(Ending::Breakdown);
            }
            let pp = self.combine(1.0, &z, beta, &mut p)?;
            self.combine(1.0, &image, beta, &mut q)?;
            self.combine(alpha, &p, 1.0, x)?;
            last = Some([self.combine(-alpha, &q, 1.0, r)?, pp]);
        }
    }

    /// Paige and Saunders (1975). It also carries the residual, since what the method minimises is
    /// a norm that depends on the preconditioner.
    fn minres(&mut self, r: &mut Buffer<W>, x: &mut Buffer<W>) -> Result<Ending> {
        // The last two Lanczos vectors, times their `beta`; the last one, preconditioned; and the
        // last two directions.
        let [mut older, mut newer, mut v, mut product, mut w_older, mut w] = self.vectors()?;
        vectors::copy(self.stream, r, &mut newer)?;
        (self.m)(&newer, &mut v)?;
        let rz = self.dot(&newer, &v)?;
        let (sign, mut beta, mut last_beta) = (rz.signum(), rz.abs().sqrt(), f64::INFINITY);
        let (mut cosine, mut sine, mut rest) = (-1.0, 0.0, beta);
        // The next column of the tridiagonal matrix, as far as the rotations have reached it.
        let (mut above, mut beside) = (0.0, 0.0);
        loop {
            vectors::scale(self.stream, sign / beta, &mut v)?;
            (self.a)(&v, &mut product)?;
            self.combine(1.0, &product, -beta / last_beta, &mut older)?;
            let alpha = self.dot(&v, &older)?;
            self.combine(-alpha / beta, &newer, 1.0, &mut older)?;
            swap(&mut older, &mut newer);
            (self.m)(&newer, &mut product)?;
            (last_beta, beta) = (beta, (sign * self.dot(&newer, &product)?).sqrt());

            let (delta, pivot) = (cosine * beside + sine * alpha, sine * beside - cosine * alpha);
            let gamma = pivot.hypot(beta);
            if !gamma.is_normal() {
                return Ok(Ending::Breakdown);
            }
            self.combine(1.0 / gamma, &v, -above / gamma, &mut w_older)?;
            self.combine(-delta / gamma, &w, 1.0, &mut w_older)?;
            swap(&mut w_older, &mut w);
            (above, beside) = (sine * beta, -cosine * beta);
            (cosine, sine) = (pivot / gamma, beta / gamma);
            let length = cosine * rest;
            rest *= sine;
            self.combine(length, &w, 1.0, x)?;
            if let Some(ending) = self.step(
                self.norm(&self.combine(-length / gamma, &newer, sine * sine, r)?)?,
                x,
                true,
            )? {
                return Ok(ending);
            }
            swap(&mut v, &mut product);
        }
    }

    /// Van der Vorst (1992), preconditioned from the right.
    fn bicgstab(&mut self, r: &mut Buffer<W>, x: &mut Buffer<W>) -> Result<Ending> {
        let [mut shadow, mut p, mut v, mut z, mut t] = self.vectors()?;
        vectors::copy(self.stream, r, &mut shadow)?;
        let one = Number::ONE;
        let (mut last_rho, mut alpha, mut omega) = (one, Number::ZERO, one);
        loop {
            let rho = self.inner(&shadow, r)?;
            self.mix(-omega, &v, one, &mut p)?;
            self.mix(one, r, rho.fdiv(last_rho) * alpha.fdiv(omega), &mut p)?;
            (self.m)(&p, &mut z)?;
            (self.a)(&z, &mut v)?;
            (last_rho, alpha) = (rho, rho.fdiv(self.inner(&shadow, &v)?));
            if !alpha.norm().is_normal() {
                return Ok(Ending::Breakdown);
            }
            self.mix(alpha, &z, one, x)?;
            self.mix(-alpha, &v, one, r)?;
            (self.m)(r, &mut z)?;
            (self.a)(&z, &mut t)?;
            let [tr, tt] = self.dots(&t, [r, &t])?;
            let tr = if self.is_complex { self.inner(&t, r)? } else { tr.into() };
            omega = if tt > 0.0 { tr / tt } else { Number::ZERO };
            self.mix(omega, &z, one, x)?;
            if let Some(ending) = self.step(self.norm(&self.mix(-omega, &t, one, r)?)?, x, true)? {
                return Ok(ending);
            }
        }
    }

    /// Saad and Schultz (1986), preconditioned from the right, so that it minimises the true
    /// residual.
    fn gmres(
        &mut self,
        restart: usize,
        (r, mut size): (&mut Buffer<W>, f64),
        x: &mut Buffer<W>,
    ) -> Result<Ending> {
        let ([mut z, mut w], mut basis) = (self.vectors()?, Vec::new());
        loop {
            let mut problem = LeastSquares::new(size);
            vectors::copy(self.stream, r, &mut w)?;
            for len in 1..=restart {
                if basis.len() < len {
                    basis.extend(self.vectors::<1>()?);
                }
                self.combine(size.recip(), &w, 0.0, &mut basis[len - 1])?;
                (self.m)(&basis[len - 1], &mut z)?;
                (self.a)(&z, &mut w)?;
                let column = self.orthogonalise(&basis[..len], &mut w)?;
                size = column[len].re;
                let is_sound = problem.push(column);
                let residual = problem.residual();
                let is_last =
                    len == restart || !is_sound || residual * self.per_own <= self.round.target();
                let mut settle = |this: &Self, x: &mut Buffer<W>| {
                    vectors::fill(this.stream, 0.0, &mut w)?;
                    for (weight, vector) in problem.solution().into_iter().zip(&basis) {
                        this.mix(weight, vector, Number::ONE, &mut w)?;
                    }
                    (this.m)(&w, &mut z)?;
                    (this.a)(&z, &mut w)?;
                    this.combine(1.0, &z, 1.0, x)?;
                    this.norm(&this.combine(-1.0, &w, 1.0, r)?)
                };
                if is_last {
                    size = settle(self, x)?;
                }
                match self.step(residual, x, is_last)? {
                    Some(ending) if is_last => return Ok(ending),
                    Some(ending) => return settle(self, x).map(|_| ending),
                    None if !is_sound => return Ok(Ending::Breakdown),
                    None => {}
                }
            }
        }
    }
}
