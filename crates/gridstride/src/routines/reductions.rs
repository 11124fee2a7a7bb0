//! Sums, products and extremes over axes. Each can close a fused function.

use gridstride_kernels::elementwise::Reduce;

use crate::array::axes::{axes_where, has};
use crate::array::promotion::of_total;
use crate::array::trace::fused;
use crate::array::{self, Array, Axes, Result, Shape, ensure, where_};
use crate::{DType, s};

/// Reductions. Half types are combined in `f32`, and the bits are the same in every run.
impl Array {
    fn reduce(
        &self,
        name: &'static str,
        reduce: Reduce,
        axes: &Axes,
        dtype: DType,
    ) -> Result<Self> {
        fused(name, [self], |[x]| x.reduced(name, reduce, axes, dtype))
    }

    /// Takes an extreme, which needs an order and at least one element.
    fn extreme(&self, name: &'static str, reduce: Reduce, axes: &Axes) -> Result<Self> {
        ensure!(!self.dtype.is_complex(), DType, "{name}: {} has no order", self.dtype);
        let count = self.count_along(name, axes)?;
        ensure!(
            count > 0,
            Shape,
            "{name}: an array of shape {} has no elements along these axes",
            Shape(&self.shape)
        );
        self.reduce(name, reduce, axes, if reduce.finds_index() { DType::I64 } else { self.dtype })
    }

    /// The sum. That of integers or bools has 64 bits.
    pub fn sum(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.reduce("sum", Reduce::Sum, &axes.into(), of_total(self.dtype))
    }

    /// The sum of the elements, converted to this dtype.
    pub fn sum_as(&self, axes: impl Into<Axes>, dtype: DType) -> Result<Self> {
        fused("sum", [self], |[x]| x.astype(dtype)?.reduce("sum", Reduce::Sum, &axes.into(), dtype))
    }

    /// The product. That of integers or bools has 64 bits.
    pub fn prod(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.reduce("prod", Reduce::Product, &axes.into(), of_total(self.dtype))
    }

    /// The product of the elements, converted to this dtype.
    pub fn prod_as(&self, axes: impl Into<Axes>, dtype: DType) -> Result<Self> {
        fused("prod", [self], |[x]| {
            x.astype(dtype)?.reduce("prod", Reduce::Product, &axes.into(), dtype)
        })
    }

    /// The least element, or a NaN if there is one.
    pub fn min(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.extreme("min", Reduce::Min, &axes.into())
    }

    /// The greatest element, or a NaN if there is one.
    pub fn max(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.extreme("max", Reduce::Max, &axes.into())
    }

    /// The first index of what [`min`](Self::min) gives. With several axes, it counts through them.
    pub fn argmin(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.extreme("argmin", Reduce::ArgMin, &axes.into())
    }

    /// The first index of what [`max`](Self::max) gives. With several axes, it counts through them.
    pub fn argmax(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.extreme("argmax", Reduce::ArgMax, &axes.into())
    }

    /// Whether no element is zero.
    pub fn all(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.reduce("all", Reduce::All, &axes.into(), DType::Bool)
    }

    /// Whether an element is not zero.
    pub fn any(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.reduce("any", Reduce::Any, &axes.into(), DType::Bool)
    }

    /// The number of elements that are not zero.
    pub fn count_nonzero(&self, axes: impl Into<Axes>) -> Result<Self> {
        fused("count_nonzero", [self], |[x]| x.astype(DType::Bool)?.sum(axes))
    }

    /// The elements, with `value` for each NaN.
    pub(super) fn without_nans(&self, value: f64) -> Result<Self> {
        if self.dtype.part().is_float() {
            where_(&self.isnan()?, value, self)
        } else {
            Ok(self.clone())
        }
    }

    /// The sum of the elements that are not NaN.
    pub fn nansum(&self, axes: impl Into<Axes>) -> Result<Self> {
        fused("nansum", [self], |[x]| x.without_nans(0.0)?.sum(axes))
    }

    /// The product of the elements that are not NaN.
    pub fn nanprod(&self, axes: impl Into<Axes>) -> Result<Self> {
        fused("nanprod", [self], |[x]| x.without_nans(1.0)?.prod(axes))
    }

    /// The least element that is not NaN, or NaN if there is none.
    pub fn nanmin(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.nan_extreme("nanmin", Reduce::Min, &axes.into())
    }

    /// The greatest element that is not NaN, or NaN if there is none.
    pub fn nanmax(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.nan_extreme("nanmax", Reduce::Max, &axes.into())
    }

    /// The first index of what [`nanmin`](Self::nanmin) gives. It waits, and fails if that is NaN.
    pub fn nanargmin(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.nan_index("nanargmin", Reduce::Min, axes.into())
    }

    /// The first index of what [`nanmax`](Self::nanmax) gives. It waits, and fails if that is NaN.
    pub fn nanargmax(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.nan_index("nanargmax", Reduce::Max, axes.into())
    }

    fn nan_extreme(&self, name: &'static str, reduce: Reduce, axes: &Axes) -> Result<Self> {
        let loser = if reduce == Reduce::Min { f64::INFINITY } else { f64::NEG_INFINITY };
        fused(name, [self], |[x]| {
            let extreme = x.without_nans(loser)?.extreme(name, reduce, axes)?;
            if x.dtype.is_float() {
                where_(&x.isnan()?.all(axes.clone())?, f64::NAN, extreme)
            } else {
                Ok(extreme)
            }
        })
    }

    fn nan_index(&self, name: &'static str, reduce: Reduce, axes: Axes) -> Result<Self> {
        self.storage(name)?;
        let extreme = self.nan_extreme(name, reduce, &Axes::kept(axes.clone()))?;
        ensure!(
            !extreme.isnan()?.any(..)?.item()?,
            Value,
            "{name}: all elements along the axes are NaN"
        );
        fused(name, [self], |[x]| array::equal(x, &extreme)?.argmax(axes))
    }
}

/// Traces each element's share in the gradient of an extreme over the axes in `mask`. Equal ones
/// have equal shares.
pub fn shares_of_extreme(x: &Array, reduce: Reduce, mask: u64) -> Result<Array> {
    let axes = Axes::kept(&axes_where(x.ndim(), |axis| has(mask, axis))[..]);
    let x = x.detach().astype(x.dtype.wide())?;
    let extreme = x.reduced("gradient", reduce, &axes, x.dtype)?.evaluated("gradient")?;
    let is_extreme = (array::equal(&x, extreme)? | x.isnan())?;
    let count = is_extreme.sum(axes)?.astype(x.dtype)?.evaluated("gradient")?;
    is_extreme / count
}

/// For each element, the product of the others over the axes in `mask`. It divides by nothing, so it
/// and its own gradients are right at zeros.
pub fn cofactors(x: &Array, mask: u64) -> Result<Array> {
    let axes = axes_where(x.ndim(), |axis| has(mask, axis));
    let last = Vec::from_iter(-(axes.len() as isize)..0);
    let moved = x.astype(x.dtype.wide())?.evaluated("gradient")?.moveaxis(&axes, &last)?;
    let (others, reduced) = moved.shape.split_at(x.ndim() - axes.len());
    let lines = moved.reshaped(&[others.iter().product(), reduced.iter().product()])?;
    let before = |lines: &Array| lines.cumulative_prod(1, true)?.index(s![.., ..-1]);
    (before(&lines)? * before(&lines.flip(1)?)?.flip(1))?
        .reshaped(&moved.shape)?
        .moveaxis(&last, &axes)
}
