//! Sorting and searching. Sorts are stable, −0 equals +0, and NaNs come last in both orders.

use gridstride_kernels::by_dtype::{self, Run, key_dtype};

use crate::DType;
use crate::array::storage::reading;
use crate::array::{Array, PerAxis, Result, Shape, ensure, promote_types};
use crate::autograd::records;

/// Which end comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SortOrder {
    /// The least.
    Ascending,
    /// The greatest.
    Descending,
}

/// Where a value goes among those that equal it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Before them.
    Left,
    /// After them.
    Right,
}

impl Array {
    /// Lets `work` make `N` results of `len` elements from each line along `axis`, which it gets as
    /// the rows of a matrix of keys. Their dtypes are that of the keys where there is none.
    fn by_lines<const N: usize>(
        &self,
        name: &str,
        (axis, len): (isize, Option<usize>),
        dtypes: [Option<DType>; N],
        work: impl FnOnce(Run<'_>, [usize; 2], [Run<'_>; N]) -> crate::Result<()>,
    ) -> Result<[Self; N]> {
        let (last, key) = (self.ndim() as isize - 1, key_dtype(self.dtype));
        let keys = self.detach().moveaxis(&[self.axis(name, axis)? as isize], &[last])?;
        keys.storage(name)?;
        let (&extent, others) = keys.shape.split_last().expect("it has the axis");
        let shape = PerAxis::from_iter(others.iter().copied().chain([len.unwrap_or(extent)]));
        // SAFETY: `work` writes each element, and nothing else has them.
        let results = dtypes
            .map(|dtype| unsafe { Self::uninit(self.stream(), &shape, dtype.unwrap_or(key)) });
        let results = results.into_iter().collect::<Result<Vec<_>>>()?;
        if !shape.contains(&0) {
            let runs = std::array::from_fn(|k| results[k].run());
            reading(name, [&keys.contiguous_as(key)?], |[keys]| {
                work(keys, [others.iter().product(), extent], runs)
            })?;
        }
        let restored = |(it, dtype): (&Self, Option<DType>)| {
            it.astype(dtype.unwrap_or(self.dtype))?.moveaxis(&[last], &[axis])
        };
        let results = results.iter().zip(dtypes).map(restored).collect::<Result<Vec<_>>>()?;
        Ok(results.try_into().expect("there is one for each dtype"))
    }

    /// The elements of each line along `axis`, in order. Complex ones go by their real parts first.
    pub fn sort(&self, axis: isize, order: SortOrder) -> Result<Self> {
        if self.dtype.is_complex() || records([self]) {
            return self.take_along_axis(&self.argsort(axis, order)?, axis);
        }
        // SAFETY: the runs are the routine's own, or locked.
        let [sorted] =
            self.by_lines("sort", (axis, None), [None], |keys, shape, [out]| unsafe {
                by_dtype::sort_rows(self.stream(), keys, shape, order == SortOrder::Descending, out)
            })?;
        Ok(sorted)
    }

    /// The indices that [`sort`](Self::sort) takes its elements from.
    pub fn argsort(&self, axis: isize, order: SortOrder) -> Result<Self> {
        if self.dtype.is_complex() {
            let major = crate::array::where_(&self.isnan()?, f64::NAN, self.real()?)?;
            let minor = self.imag()?.argsort(axis, order)?;
            return minor.take_along_axis(
                &major.take_along_axis(&minor, axis)?.argsort(axis, order)?,
                axis,
            );
        }
        // SAFETY: the runs are the routine's own, or locked.
        let [indices] = self.by_lines(
            "argsort",
            (axis, None),
            [Some(DType::I64)],
            |keys, shape, [out]| unsafe {
                by_dtype::argsort_rows(
                    self.stream(),
                    keys,
                    shape,
                    order == SortOrder::Descending,
                    out,
                )
            },
        )?;
        Ok(indices)
    }

    /// The first `k` elements that [`sort`](Self::sort) would give, and their indices.
    pub fn top_k(&self, k: usize, axis: isize, order: SortOrder) -> Result<(Self, Self)> {
        ensure!(!self.dtype.is_complex(), DType, "top_k: {} has no order", self.dtype);
        let extent = self.shape[self.axis("top_k", axis)?];
        ensure!(
            k <= extent,
            Value,
            "top_k: cannot take {k} elements from an axis with size {extent}"
        );
        // SAFETY: the runs are the routine's own, or locked.
        let results = self.by_lines(
            "top_k",
            (axis, Some(k)),
            [None, Some(DType::I64)],
            |keys, shape, out| unsafe {
                by_dtype::top_k(
                    self.stream(),
                    keys,
                    (shape, k),
                    order == SortOrder::Descending,
                    out,
                )
            },
        )?;
        let [values, indices] = results;
        Ok((if records([self]) { self.take_along_axis(&indices, axis)? } else { values }, indices))
    }

    /// For each of the `values`, the index at which it would go into this ascending vector.
    pub fn searchsorted(&self, values: &Self, side: Side) -> Result<Self> {
        ensure!(
            self.ndim() == 1,
            Shape,
            "searchsorted: shape {} is not that of a vector",
            Shape(&self.shape)
        );
        let dtype = promote_types(self.dtype, values.dtype);
        ensure!(!dtype.is_complex(), DType, "searchsorted: {dtype} has no order");
        let [keys, needles] = [self, values].map(|it| it.astype(key_dtype(dtype)));
        // SAFETY: the search writes each element, and nothing else has them.
        unsafe {
            let out = Self::uninit(self.stream(), &values.shape, DType::I64)?;
            reading("searchsorted", [&keys?, &needles?], |[keys, needles]| {
                by_dtype::search(self.stream(), keys, needles, side == Side::Right, out.run())
            })?;
            Ok(out)
        }
    }
}
