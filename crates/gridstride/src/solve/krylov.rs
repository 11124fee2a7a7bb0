//! The methods as loops on the host, for any operator and any preconditioner.

use std::mem::swap;

use gridstride_sparse::{Real, vectors};

use super::diagnosis::Ending;
use super::round::Round;
use super::{Method, Options};
use crate::{Buffer, Reduced, Result, Stream};

/// An iterate is saved when its residual is below this share of the last saved one's.
const WORTH_SAVING: f64 = 0.9;

/// Overwrites its second argument with the image of its first.
pub type Apply<'a, X, Y = X> = &'a dyn Fn(&Buffer<X>, &mut Buffer<Y>) -> Result<()>;

/// One round, with vectors of `W`.
pub struct Krylov<'k, 'r, 'a, W> {
    round: &'k mut Round<'r, 'a>,
    stream: &'a Stream,
    a: Apply<'k, W>,
    m: Apply<'k, W>,
    /// Turns the iterate into the round's correction.
    export: Apply<'k, W, f64>,
    best: &'k mut Buffer<f64>,
    saved: f64,
    /// What a residual of 1 is to the round.
    per_own: f64,
}

fn norm<W: Real>(squares: &Reduced<W>) -> Result<f64> {
    Ok(squares.read()?.cast::<f64>().sqrt())
}

impl<'k, 'r, 'a, W: Real> Krylov<'k, 'r, 'a, W> {
    pub fn new(
        round: &'k mut Round<'r, 'a>,
        (a, m): (Apply<'k, W>, Apply<'k, W>),
        export: Apply<'k, W, f64>,
        best: &'k mut Buffer<f64>,
    ) -> Self {
        Self {
            stream: round.tally.stream,
            saved: round.start,
            round,
            a,
            m,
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
        match options.method {
            Method::Cg => self.cg(r, x),
            Method::Minres => self.minres(r, x),
            Method::Bicgstab => self.bicgstab(r, x),
            Method::Gmres => self.gmres(options.restart.min(r.len()), (r, start), x),
        }
    }

    fn vectors<const N: usize>(&self) -> Result<[Buffer<W>; N]> {
        let all = (0..N)
            .map(|_| Buffer::zeros(self.stream, self.best.len()))
            .collect::<Result<Vec<_>>>()?;
        Ok(all.try_into().expect("there are that many"))
    }

    fn dot(&self, x: &Buffer<W>, y: &Buffer<W>) -> Result<f64> {
        Ok(vectors::dots(self.stream, x, [y, y])?[0])
    }

    /// `y = a * x + b * y`.
    fn combine(&self, a: f64, x: &Buffer<W>, b: f64, y: &mut Buffer<W>) -> Result<Reduced<W>> {
        vectors::combine(self.stream, (a, x), (b, y))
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
            let [rz, qz] = vectors::dots(self.stream, &z, [r, &q])?;
            self.combine(1.0, &z, -qz / last_pq, &mut p)?;
            (self.a)(&p, &mut q)?;
            let [pq, pp] = vectors::dots(self.stream, &p, [&q, &p])?;
            if (pq / pp).is_finite() {
                self.round.tally.evidence.note_curvature((pq / pp, pq / pp));
            }
            let alpha = rz / pq;
            if !alpha.is_normal() {
                return Ok(Ending::Breakdown);
            }
            self.combine(alpha, &p, 1.0, x)?;
            if let Some(ending) = self.step(norm(&self.combine(-alpha, &q, 1.0, r)?)?, x, true)? {
                return Ok(ending);
            }
            last_pq = pq;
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
            if let Some(ending) =
                self.step(norm(&self.combine(-length / gamma, &newer, sine * sine, r)?)?, x, true)?
            {
                return Ok(ending);
            }
            swap(&mut v, &mut product);
        }
    }

    /// Van der Vorst (1992), preconditioned from the right.
    fn bicgstab(&mut self, r: &mut Buffer<W>, x: &mut Buffer<W>) -> Result<Ending> {
        let [mut shadow, mut p, mut v, mut z, mut t] = self.vectors()?;
        vectors::copy(self.stream, r, &mut shadow)?;
        let (mut last_rho, mut alpha, mut omega) = (1.0, 0.0, 1.0);
        loop {
            let rho = self.dot(&shadow, r)?;
            self.combine(-omega, &v, 1.0, &mut p)?;
            self.combine(1.0, r, rho / last_rho * (alpha / omega), &mut p)?;
            (self.m)(&p, &mut z)?;
            (self.a)(&z, &mut v)?;
            (last_rho, alpha) = (rho, rho / self.dot(&shadow, &v)?);
            if !alpha.is_normal() {
                return Ok(Ending::Breakdown);
            }
            self.combine(alpha, &z, 1.0, x)?;
            self.combine(-alpha, &v, 1.0, r)?;
            (self.m)(r, &mut z)?;
            (self.a)(&z, &mut t)?;
            let [tr, tt] = vectors::dots(self.stream, &t, [r, &t])?;
            omega = if tt > 0.0 { tr / tt } else { 0.0 };
            self.combine(omega, &z, 1.0, x)?;
            if let Some(ending) = self.step(norm(&self.combine(-omega, &t, 1.0, r)?)?, x, true)? {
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
                let column = vectors::orthogonalise(self.stream, &basis[..len], &mut w)?;
                size = column[len];
                let is_sound = problem.push(column);
                let residual = problem.residual();
                let is_last =
                    len == restart || !is_sound || residual * self.per_own <= self.round.target();
                let mut settle = |this: &Self, x: &mut Buffer<W>| {
                    vectors::fill(this.stream, 0.0, &mut w)?;
                    for (weight, vector) in problem.solution().into_iter().zip(&basis) {
                        this.combine(weight, vector, 1.0, &mut w)?;
                    }
                    (this.m)(&w, &mut z)?;
                    (this.a)(&z, &mut w)?;
                    this.combine(1.0, &z, 1.0, x)?;
                    norm(&this.combine(-1.0, &w, 1.0, r)?)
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

/// The small problem of GMRES, which Givens rotations keep triangular.
struct LeastSquares {
    columns: Vec<Vec<f64>>,
    rotations: Vec<(f64, f64)>,
    target: Vec<f64>,
}

impl LeastSquares {
    fn new(residual: f64) -> Self {
        Self { columns: Vec::new(), rotations: Vec::new(), target: vec![residual] }
    }

    /// Takes the next column of the Hessenberg matrix, unless that depends on the others.
    fn push(&mut self, mut column: Vec<f64>) -> bool {
        let (last, size) = (self.columns.len(), column.iter().copied().fold(0.0, f64::hypot));
        for (k, (cosine, sine)) in self.rotations.iter().enumerate() {
            (column[k], column[k + 1]) = (
                cosine * column[k] + sine * column[k + 1],
                cosine * column[k + 1] - sine * column[k],
            );
        }
        let pivot = column[last].hypot(column[last + 1]);
        let is_sound = pivot > f64::EPSILON * size;
        if is_sound {
            let (cosine, sine) = (column[last] / pivot, column[last + 1] / pivot);
            column[last] = pivot;
            self.target.push(-sine * self.target[last]);
            self.target[last] *= cosine;
            self.rotations.push((cosine, sine));
            self.columns.push(column);
        }
        is_sound
    }

    fn residual(&self) -> f64 {
        self.target[self.columns.len()].abs()
    }

    fn solution(&self) -> Vec<f64> {
        let mut y = self.target[..self.columns.len()].to_vec();
        for (k, column) in self.columns.iter().enumerate().rev() {
            y[k] /= column[k];
            (0..k).for_each(|row| y[row] -= column[row] * y[k]);
        }
        y
    }
}
