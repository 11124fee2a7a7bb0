//! The entries that a solve is set up from: those of a matrix, or this rank's of a split one.
//!
//! Among several ranks, each step that may run out of memory ends in an agreement, so that no rank
//! waits in the next exchange for one that has left.

use std::sync::Arc;

use gridstride_sparse::krylov::narrow::{self, Search};
use gridstride_sparse::krylov::passes::Peers;
use gridstride_sparse::precondition::{bound_by_steps, power_step, power_vectors, spectral_bound};
use gridstride_sparse::{Csr, Multiply, Real, Scaling, vectors};

use super::Operator;
use crate::dist::SplitMatrix;
use crate::dist::halo::{Border, Halo, Joined};
use crate::dist::totals::Totals;
use crate::sparse::CsrArray;
use crate::{Buffer, HasDType, Result, ScalarType};

#[derive(Clone, Copy)]
pub struct Entries<'a> {
    /// The rows that need no other rank.
    pub inner: &'a CsrArray,
    pub split: Option<&'a SplitMatrix>,
    pub totals: &'a Totals,
}

/// The scalars of a solve with `a` go through this.
pub fn totals(a: &dyn Operator) -> &Totals {
    a.split().map_or_else(|| Totals::alone(), |it| &it.halo().totals)
}

impl<'a> Entries<'a> {
    pub fn of(a: &'a dyn Operator) -> Option<Self> {
        let inner = a.split().map(|it| &it.inner).or_else(|| a.matrix())?;
        Some(Self { inner, split: a.split(), totals: totals(a) })
    }

    /// Those in this rank's rows and columns.
    pub fn own_block(self) -> Result<CsrArray> {
        self.split.map_or_else(|| Ok(self.inner.clone()), SplitMatrix::own_block)
    }

    /// As [`vectors::inverse_diagonal`].
    pub fn inverse_diagonal(self, is_signed: bool) -> Result<Buffer<f64>> {
        let invert = || {
            let mut weights = vectors::inverse_diagonal(&self.inner.csr, is_signed)?;
            if let Some(a) = self.split {
                let at_border = vectors::inverse_diagonal(&a.border, is_signed)?;
                a.halo().set_border(&at_border, &mut weights)?;
            }
            Ok(weights)
        };
        self.totals.group.agree(invert())
    }

    /// With the scaling that does what the preconditioner `weights` does. If it `normalises`, the
    /// largest entry then is 1.
    pub fn scaled(self, weights: Option<Buffer<f64>>, normalises: bool) -> Result<Scaled> {
        let (inner, group) = (&self.inner.csr, &self.totals.group);
        let weights =
            weights.map_or_else(|| vectors::filled(inner.stream(), inner.rows(), 1.0), Ok);
        let mut scaling = group.agree(weights.and_then(|it| Scaling::like(inner.stream(), it)))?;
        let at_rim = |a: &'a SplitMatrix| {
            let factors = a.halo().agreed_rim_of(&scaling.factors)?;
            Result::<_>::Ok((a, Scaling::new(inner.stream(), factors)))
        };
        let mut rim = self.split.map(at_rim).transpose()?;
        let own_peak = || {
            let at_border = rim.as_ref().map_or(Ok(0.0), |(a, rim)| rim.peak(&a.border))?;
            Ok(scaling.peak(inner)?.max(at_border))
        };
        let peak = normalises.then(|| self.totals.agreed_greatest(own_peak())).transpose()?;
        let scale = || {
            if let Some(peak) = peak {
                scaling.normalise(peak)?;
                rim.as_mut().map_or(Ok(()), |it| it.1.normalise(peak))?;
            }
            let border = rim
                .map(|(a, rim)| Result::<_>::Ok((Rows::new(&a.border, &rim)?, a.halo().clone())));
            Ok(Scaled { inner: Rows::new(inner, &scaling)?, border: border.transpose()?, scaling })
        };
        group.agree(scale())
    }
}

/// Scaled rows, and what a constant solution has become.
struct Rows {
    a: Csr,
    smooth: Buffer<f64>,
}

impl Rows {
    fn new(a: &Csr, scaling: &Scaling) -> Result<Self> {
        Ok(Self { a: scaling.of_matrix(a)?, smooth: scaling.of_constant()? })
    }
}

/// Entries after a scaling, from which narrow copies are made.
pub struct Scaled {
    pub scaling: Scaling,
    inner: Rows,
    border: Option<(Rows, Arc<Halo>)>,
}

impl Scaled {
    fn border<W: Real>(&self, stored: ScalarType) -> Result<Option<Border<W>>> {
        let Some((Rows { a, smooth }, halo)) = &self.border else { return Ok(None) };
        Ok(Some(Border { halo: halo.clone(), rows: W::scaled(a, smooth, stored)? }))
    }

    /// For products, with its entries `stored` so.
    pub fn matrix<W: Real + HasDType>(&self, stored: ScalarType) -> Result<Box<dyn Multiply<W>>> {
        let inner = W::scaled(&self.inner.a, &self.inner.smooth, stored)?;
        Ok(match self.border(stored)? {
            Some(border) => Box::new(Joined(inner, border)),
            None => inner,
        })
    }

    /// For conjugate gradients, with its vectors `stored` so too.
    pub fn search(&self, stored: ScalarType) -> Result<Box<dyn Search>> {
        let peers = self.border(stored)?.map(|it| Arc::new(it) as Arc<dyn Peers<f32>>);
        narrow::search((&self.inner.a, &self.inner.smooth), peers, stored)
    }

    /// As [`spectral_bound`], for the whole matrix.
    pub fn spectral_bound(&self) -> Result<f64> {
        let inner = &self.inner.a;
        let Some((Rows { a: border, .. }, halo)) = &self.border else {
            return spectral_bound(inner);
        };
        bound_by_steps(halo.totals.group.agree(power_vectors(inner))?, |v, next| {
            let rim = halo.agreed_rim_of(v)?;
            let mut step = || {
                let mut at_border = Buffer::zeros(inner.stream(), border.rows())?;
                let growth =
                    power_step(border, &rim, &mut at_border)?.max(power_step(inner, v, next)?);
                halo.set_border(&at_border, next).map(|()| growth)
            };
            halo.totals.agreed_greatest(step())
        })
    }
}
