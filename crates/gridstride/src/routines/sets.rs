//! Distinct elements. −0 equals +0, and each NaN is distinct.

use crate::array::trace::{Term, fused};
use crate::array::{self, Array, Result, Side, SortOrder, concat, promote_types};
use crate::{DType, s};

/// What [`Array::unique_all`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique {
    /// The distinct elements, ascending.
    pub values: Array,
    /// The flat index at which each occurs first.
    pub indices: Array,
    /// For each element of the array, and in its shape, the index of its value.
    pub inverse_indices: Array,
    /// How often each occurs.
    pub counts: Array,
}

/// Each waits for the device, to count the values.
impl Array {
    /// The distinct elements, ascending.
    pub fn unique_values(&self) -> Result<Self> {
        let sorted = self.flattened()?.sort(0, SortOrder::Ascending)?;
        sorted.index(s![sorted.heads()?])
    }

    /// Those, and how often each occurs.
    pub fn unique_counts(&self) -> Result<(Self, Self)> {
        let sorted = self.flattened()?.sort(0, SortOrder::Ascending)?;
        let starts = sorted.heads()?.true_indices()?;
        // SAFETY: they are indices of its elements, which nothing else has.
        Ok((unsafe { sorted.permuted_by(&starts)? }, lengths(starts, self.size())?))
    }

    /// Those, and where they occur.
    pub fn unique_all(&self) -> Result<Unique> {
        let flat = self.flattened()?;
        let order = flat.argsort(0, SortOrder::Ascending)?;
        // SAFETY: the order names each element once, the starts are among those, and nothing else has
        // either. So the scatter writes each element of the inverse.
        unsafe {
            let sorted = flat.permuted_by(&order)?;
            let heads = sorted.heads()?;
            let (starts, numbers) = (heads.true_indices()?, (heads.cumulative_sum(0, false)? - 1)?);
            let inverse_indices = Self::uninit(self.stream(), &self.shape, DType::I64)?;
            let base = inverse_indices.with_axes("unique", [(self.size(), 0)], 0)?;
            base.store("scatter", &Term::Array(numbers), Some(&order))?;
            let (values, indices) = (sorted.permuted_by(&starts)?, order.permuted_by(&starts)?);
            Ok(Unique { values, indices, inverse_indices, counts: lengths(starts, self.size())? })
        }
    }

    /// Whether each element of a vector differs from the one before it.
    fn heads(&self) -> Result<Self> {
        let first = Self::ones(self.stream(), &[self.size().min(1)], DType::Bool)?;
        concat(&[first, array::not_equal(self.index(s![1..])?, self.index(s![..-1])?)?], 0)
    }
}

/// The lengths of the runs with these `starts`, of which the last goes to `end`.
fn lengths(starts: Array, end: usize) -> Result<Array> {
    let end = Array::full(starts.stream(), &[1], end, DType::I64)?;
    concat(&[starts, end], 0)?.diff(1, 0)
}

/// Whether each element of `x` equals one of the `members`.
pub fn isin(x: &Array, members: &Array) -> Result<Array> {
    let dtype = promote_types(x.dtype, members.dtype);
    if members.size() == 0 {
        return Array::zeros(x.stream(), &x.shape, DType::Bool);
    }
    if dtype.is_float() && x.dtype.is_integer() && members.dtype.is_integer() {
        // No dtype holds both, and members that `x` cannot hold do not matter.
        let converted = members.astype(x.dtype)?;
        return isin(x, &converted.index(s![array::equal(&converted, members)?])?);
    }
    if dtype.is_complex() {
        let numbers =
            concat(&[x.flattened()?, members.flattened()?], 0)?.unique_all()?.inverse_indices;
        return isin(
            &numbers.index(s![..x.size()])?.reshaped(&x.shape)?,
            &numbers.index(s![x.size()..])?,
        );
    }
    let sorted = members.flattened()?.sort(0, SortOrder::Ascending)?;
    let places = sorted.searchsorted(x, Side::Left)?;
    let places = fused("isin", [&places], |[places]| array::minimum(places, sorted.size() - 1))?;
    // SAFETY: each place is within the vector, and nothing else has them.
    array::equal(x, unsafe { sorted.permuted_by(&places)? })
}
