//! Means, spreads and `logsumexp`, in which nothing overflows where the result fits.

use gridstride_kernels::elementwise::Reduce;

use crate::DType;
use crate::array::promotion::{double, inexact};
use crate::array::trace::fused;
use crate::array::{self, Array, Axes, Result, ensure, where_};

/// The dtype in which neither a sum of these nor one of their squares overflows, if there is one.
pub fn roomy(dtype: DType) -> DType {
    if dtype == DType::F16 { DType::F32 } else { double(dtype) }
}

/// Which elements count.
#[derive(Clone, Copy)]
enum Counted {
    All,
    Numbers,
}

impl Array {
    /// Traces the sum of the `terms` for the elements that count, divided by their number less
    /// `correction`. If that is not positive, the result is NaN.
    fn average(
        &self,
        name: &str,
        terms: Self,
        (axes, counted): (&Axes, Counted),
        correction: f64,
    ) -> Result<Self> {
        if let Counted::All = counted {
            let count = self.count_along(name, axes)? as f64 - correction;
            return terms.sum(axes.clone())? / if count > 0.0 { count } else { f64::NAN };
        }
        let counts = (!self.isnan()?)?;
        let count = (counts.sum(axes.clone())? - correction)?;
        where_(&counts, terms, 0)?.sum(axes.clone())?
            / where_(&array::greater(&count, 0)?, count, f64::NAN)
    }

    /// The squared magnitudes, after a `change` to each real part. Unlike those of `abs`, they are
    /// smooth at zero.
    pub(crate) fn squares(&self, change: impl Fn(&Self) -> Result<Self>) -> Result<Self> {
        match self.dtype.is_complex() {
            true => change(&self.real()?)?.square()? + change(&self.imag()?)?.square(),
            false => change(self)?.square(),
        }
    }

    /// The square root, with no gradient at zero.
    pub(crate) fn norm_root(&self) -> Result<Self> {
        array::eager::apply(&super::ops::norm_root, &[array::Operand::Array(self)])
    }

    fn mean_as(&self, name: &'static str, over: (&Axes, Counted), dtype: DType) -> Result<Self> {
        fused(name, [self], |[x]| {
            x.average(name, x.astype(roomy(x.dtype))?, over, 0.0)?.astype(dtype)
        })
    }

    /// What `finish` makes of the variance. It takes two passes, so that a large mean costs no digits.
    fn spread(
        &self,
        name: &'static str,
        over @ (axes, counted): (&Axes, Counted),
        correction: f64,
        finish: fn(&Self) -> Result<Self>,
    ) -> Result<Self> {
        self.storage(name)?;
        let mean = self.mean_as(name, (&Axes::kept(axes.clone()), counted), roomy(self.dtype))?;
        fused(name, [self], |[x]| {
            let gaps = (x - mean)?;
            // A NaN that does not count must not reach the gradient either.
            let gaps = match counted {
                Counted::Numbers => where_(&x.isnan()?, 0, gaps)?,
                Counted::All => gaps,
            };
            let squares = gaps.squares(|it| Ok(it.clone()))?;
            finish(&x.average(name, squares, over, correction)?)?.astype(inexact(x.dtype).real())
        })
    }

    /// The mean. That of integers is `F64`.
    pub fn mean(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.mean_as("mean", (&axes.into(), Counted::All), inexact(self.dtype))
    }

    /// The sum of the squared distances from the mean, divided by their number less `correction`.
    pub fn var(&self, axes: impl Into<Axes>, correction: f64) -> Result<Self> {
        self.spread("var", (&axes.into(), Counted::All), correction, |it| Ok(it.clone()))
    }

    /// The square root of [`var`](Self::var).
    pub fn std(&self, axes: impl Into<Axes>, correction: f64) -> Result<Self> {
        self.spread("std", (&axes.into(), Counted::All), correction, Self::norm_root)
    }

    /// The mean of the elements that are not NaN.
    pub fn nanmean(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.mean_as("nanmean", (&axes.into(), Counted::Numbers), inexact(self.dtype))
    }

    /// The variance of the elements that are not NaN.
    pub fn nanvar(&self, axes: impl Into<Axes>, correction: f64) -> Result<Self> {
        self.spread("nanvar", (&axes.into(), Counted::Numbers), correction, |it| Ok(it.clone()))
    }

    /// The square root of [`nanvar`](Self::nanvar).
    pub fn nanstd(&self, axes: impl Into<Axes>, correction: f64) -> Result<Self> {
        self.spread("nanstd", (&axes.into(), Counted::Numbers), correction, Self::norm_root)
    }

    /// `log(sum(exp(self)))`.
    pub fn logsumexp(&self, axes: impl Into<Axes>) -> Result<Self> {
        const NAME: &str = "logsumexp";
        ensure!(!self.dtype.is_complex(), DType, "{NAME}: does not take {}", self.dtype);
        self.storage(NAME)?;
        let (axes, dtype) = (axes.into(), inexact(self.dtype));
        let shift = fused(NAME, [self], |[x]| {
            let most = x.detach().astype(dtype.wide())?.reduced(
                NAME,
                Reduce::Max,
                &Axes::kept(axes.clone()),
                dtype.wide(),
            )?;
            where_(&most.isfinite()?, most, 0)
        })?;
        fused(NAME, [self], |[x]| {
            let total = (x.astype(dtype.wide())? - &shift)?.exp()?.sum(axes)?;
            (total.log()? + shift.reshaped(&total.shape)?)?.astype(dtype)
        })
    }
}
