//! Running totals and differences along an axis.

use gridstride_kernels::by_dtype::{cumulate, cumulated_dtype};

use crate::DType;
use crate::array::promotion::of_total;
use crate::array::storage::reading;
use crate::array::{self, Array, Index, Result, Shape, concat, ensure, fail};

impl Array {
    /// The sums so far along `axis`, after a first one of nothing if `has_initial`. Those of integers
    /// or bools have 64 bits, and those of half types are kept in `f32` and rounded once each.
    pub fn cumulative_sum(&self, axis: isize, has_initial: bool) -> Result<Self> {
        self.cumulated("cumulative_sum", false, axis, has_initial)
    }

    /// As [`cumulative_sum`](Self::cumulative_sum), for products.
    pub fn cumulative_prod(&self, axis: isize, has_initial: bool) -> Result<Self> {
        self.cumulated("cumulative_prod", true, axis, has_initial)
    }

    fn cumulated(
        &self,
        name: &str,
        multiplies: bool,
        axis: isize,
        has_initial: bool,
    ) -> Result<Self> {
        let (position, dtype) = (self.axis(name, axis)?, cumulated_dtype(self.dtype, multiplies));
        let (before, rest) = self.shape.split_at(position);
        let shape = [before.iter().product(), rest[0], rest[1..].iter().product()];
        // SAFETY: the scan writes each element, and nothing else has them.
        let totals = unsafe {
            let totals = Self::uninit(self.stream(), &self.shape, dtype)?;
            reading(name, [&self.astype(dtype)?], |[x]| {
                cumulate(self.stream(), x, shape, multiplies, totals.run())
            })?;
            totals.astype(of_total(self.dtype))?
        };
        if !has_initial {
            return Ok(totals);
        }
        let mut shape = self.shape.clone();
        shape[position] = 1;
        concat(&[Self::full(self.stream(), &shape, multiplies, totals.dtype)?, totals], axis)
    }

    /// The differences between neighbours along `axis`, taken `n` times. For bools, whether they differ.
    pub fn diff(&self, n: usize, axis: isize) -> Result<Self> {
        let axis = self.axis("diff", axis)?;
        let start = if n.min(self.shape[axis]) == 0 { self.copy()? } else { self.clone() };
        (0..n.min(self.shape[axis])).try_fold(start, |x, _| {
            let (later, earlier) =
                (x.index_axis(axis, Index::from(1..))?, x.index_axis(axis, Index::from(..-1))?);
            if x.dtype == DType::Bool { array::not_equal(later, earlier) } else { later - earlier }
        })
    }
}

/// Scans along `axis` with your own associative operator, which need not commute.
///
/// An item is one element of each of the `arrays`. `combine` gets many earlier items and as many later
/// ones, and returns what each pair makes. It is called about `2 log₂ n` times, on fewer than `2 n`
/// items in all, and gains from [`fuse`](crate::array::fuse). For one pass with a
/// [`Reducer`](crate::Reducer), give a [typed view](Array::read) to
/// [`scan_axis`](crate::primitives::scan_axis).
pub fn associative_scan<E: From<array::Error>>(
    arrays: &[Array],
    axis: isize,
    mut combine: impl FnMut(&[Array], &[Array]) -> Result<Vec<Array>, E>,
) -> Result<Vec<Array>, E> {
    let axis = scanned_axis(arrays, axis)?;
    // Half types are combined in `f32`, and rounded once.
    let totals = arrays.iter().map(|it| it.copy_as(it.dtype.wide())).collect::<Result<Vec<_>>>()?;
    let (len, levels) = (totals[0].shape[axis], totals[0].shape[axis].max(1).ilog2());
    // Brent and Kung's two sweeps: up through ever longer blocks, and down to what lies between them.
    let up = (0..levels).map(|level| (1_usize << level, (2 << level) - 1));
    let down = (0..levels).rev().map(|level| (1 << level, (3 << level) - 1));
    for (distance, first) in up.chain(down).filter(|(_, first)| *first < len) {
        let part = |range: std::ops::Range<usize>| {
            let index = Index::from(range).step_by(2 * distance as isize);
            totals.iter().map(|it| it.index_axis(axis, index.clone())).collect::<Result<Vec<_>>>()
        };
        let later = part(first..len)?;
        store(&later, combine(&part(first - distance..len - distance)?, &later)?)?;
    }
    Ok(totals
        .iter()
        .zip(arrays)
        .map(|(total, array)| total.astype(array.dtype))
        .collect::<Result<_>>()?)
}

fn scanned_axis(arrays: &[Array], axis: isize) -> Result<usize> {
    let Some(first) = arrays.first() else { fail!(Value, "associative_scan: there are no arrays") };
    let axis = first.axis("associative_scan", axis)?;
    if let Some(other) = arrays.iter().find(|it| it.shape.get(axis) != first.shape.get(axis)) {
        fail!(
            Shape,
            "associative_scan: shapes {} and {} differ along axis {axis}",
            Shape(&first.shape),
            Shape(&other.shape)
        );
    }
    Ok(axis)
}

fn store(places: &[Array], mut results: Vec<Array>) -> Result<()> {
    ensure!(
        results.len() == places.len(),
        Value,
        "associative_scan: the operator gave {} arrays for {}",
        results.len(),
        places.len()
    );
    for (result, place) in results.iter_mut().zip(places) {
        ensure!(
            result.shape == place.shape && array::can_cast(result.dtype, place.dtype),
            Value,
            "associative_scan: the operator gave {} of shape {} for {} of shape {}",
            result.dtype,
            Shape(&result.shape),
            place.dtype,
            Shape(&place.shape)
        );
        // It may be one of the operands, which an earlier result is about to replace.
        if places.iter().any(|it| it.may_overlap(result)) {
            *result = result.copy()?;
        }
    }
    places.iter().zip(results).try_for_each(|(place, result)| place.assign(result))
}
