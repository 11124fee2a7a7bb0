//! Running totals and differences along an axis.

use std::ops::Range;

use gridstride_kernels::by_dtype::{cumulate, cumulated_dtype};

use crate::DType;
use crate::array::promotion::{double, of_total};
use crate::array::storage::reading;
use crate::array::{self, Array, Index, Result, Shape, concat, ensure, fail};
use crate::autograd::Step;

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
        name: &'static str,
        multiplies: bool,
        axis: isize,
        has_initial: bool,
    ) -> Result<Self> {
        let (position, dtype) = (self.axis(name, axis)?, cumulated_dtype(self.dtype, multiplies));
        let (before, rest) = self.shape.split_at(position);
        let shape = [before.iter().product(), rest[0], rest[1..].iter().product()];
        let step = Step::new(name, &[self]);
        // SAFETY: the scan writes each element, and nothing else has them.
        let totals = unsafe {
            let totals = Self::uninit(self.stream(), &self.shape, dtype)?;
            reading(name, [&self.astype(dtype)?], |[x]| {
                cumulate(self.stream(), x, shape, multiplies, totals.run())
            })?;
            totals.astype(of_total(self.dtype))?
        };
        let totals = match multiplies {
            true => step.end(&totals, [self], move |g, [x], _| gradient_of_products(g, x, axis)),
            false => step.end(&totals, [], move |g, [], _| {
                g.flip(axis)?.cumulative_sum(axis, false)?.flip(axis)
            }),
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

/// The product before each element, times `s[i] = g[i] + x[i + 1] s[i + 1]`. It divides by nothing, so
/// it is right at zeros.
fn gradient_of_products(g: &Array, x: &Array, axis: isize) -> Result<Array> {
    let x = x.conjugated()?.astype(double(x.dtype))?;
    let maps = [x.roll(-1, axis)?.flip(axis)?, g.astype(x.dtype)?.flip(axis)?];
    let sums = associative_scan(&maps, axis, |earlier, later| {
        Ok::<_, array::Error>(vec![
            (&earlier[0] * &later[0])?,
            (&earlier[1] * &later[0] + &later[1])?,
        ])
    })?;
    let before = x.cumulative_prod(axis, true)?;
    before.index_axis(x.axis("cumulative_prod", axis)?, Index::from(..-1))? * sums[1].flip(axis)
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
    let items = arrays.iter().map(|it| it.astype(it.dtype.wide())).collect::<Result<Vec<_>>>()?;
    let totals = scanned(&items, axis, &mut combine)?;
    Ok(totals
        .iter()
        .zip(arrays)
        .map(|(total, it)| total.astype(it.dtype))
        .collect::<Result<_>>()?)
}

type Combine<'a, E> = &'a mut dyn FnMut(&[Array], &[Array]) -> Result<Vec<Array>, E>;

/// Brent and Kung's scan: that of the pairs gives every other total, and one more step the rest. What
/// the operator has seen is never written, since its gradient may need that.
fn scanned<E: From<array::Error>>(
    items: &[Array],
    axis: usize,
    combine: Combine<'_, E>,
) -> Result<Vec<Array>, E> {
    let len = items[0].shape[axis];
    let part = |arrays: &[Array], range: Range<usize>, step| {
        let index = Index::from(range).step_by(step);
        arrays.iter().map(|it| it.index_axis(axis, index.clone())).collect::<Result<Vec<_>>>()
    };
    // SAFETY: the first, the odd and the other even places are each stored below.
    let room = |it: &Array| unsafe { Array::uninit(it.stream(), &it.shape, it.dtype) };
    let totals = items.iter().map(room).collect::<Result<Vec<_>>>()?;
    let store = |places, values: &[Array]| {
        part(&totals, places, 2)?.iter().zip(values).try_for_each(|(place, it)| place.assign(it))
    };
    store(0..1, &part(items, 0..1, 1)?)?;
    if len > 1 {
        let later = part(items, 1..len, 2)?;
        let pairs = fitting(combine(&part(items, 0..len - 1, 2)?, &later)?, &later)?;
        let odd = scanned(&pairs, axis, combine)?;
        store(1..len, &odd)?;
        if len > 2 {
            let later = part(items, 2..len, 2)?;
            store(2..len, &fitting(combine(&part(&odd, 0..(len - 1) / 2, 1)?, &later)?, &later)?)?;
        }
    }
    Ok(totals)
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

/// What the operator gave, as arrays like those that it got.
fn fitting(results: Vec<Array>, places: &[Array]) -> Result<Vec<Array>> {
    ensure!(
        results.len() == places.len(),
        Value,
        "associative_scan: the operator gave {} arrays for {}",
        results.len(),
        places.len()
    );
    for (result, place) in results.iter().zip(places) {
        ensure!(
            result.shape == place.shape && array::can_cast(result.dtype, place.dtype),
            Value,
            "associative_scan: the operator gave {} of shape {} for {} of shape {}",
            result.dtype,
            Shape(&result.shape),
            place.dtype,
            Shape(&place.shape)
        );
    }
    results.iter().zip(places).map(|(result, place)| result.astype(place.dtype)).collect()
}
