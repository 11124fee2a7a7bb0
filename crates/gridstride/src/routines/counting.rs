//! Counts or weights for each bin.

use gridstride_kernels::by_dtype;

use crate::array::promotion::{Kind, inexact};
use crate::array::storage::{reading, same_device};
use crate::array::trace::{fuse_as, fused};
use crate::array::{self, Array, Result, Shape, Side, ensure, promote_types, where_};
use crate::autograd::Step;
use crate::{DType, s};

/// The bins of a histogram. Each includes its lower edge, and the last also its upper one.
#[derive(Clone, Copy, Debug)]
pub enum Bins<'a> {
    /// So many equal parts of a range, or else of that from the least element to the greatest.
    Even(usize, Option<[f64; 2]>),
    /// Those between these edges, which ascend.
    Edges(&'a Array),
}

/// Each waits for the device, to check its arguments.
impl Array {
    /// How often each number occurs in this vector, from 0 to the greatest, and for at least
    /// `min_len` numbers. With `weights`, their sums in `F64`, which are the same in every run.
    pub fn bincount(&self, weights: Option<&Self>, min_len: usize) -> Result<Self> {
        ensure!(Kind::of(self.dtype) <= Kind::Int, DType, "bincount: does not take {}", self.dtype);
        ensure!(
            self.ndim() == 1,
            Shape,
            "bincount: shape {} is not that of a vector",
            Shape(&self.shape)
        );
        self.storage("bincount")?;
        let (indices, mut len) = (self.astype(DType::I64)?, min_len);
        if self.size() > 0 {
            let (least, most) = indices.extremes::<i64>()?;
            ensure!(
                least >= 0 || self.dtype != DType::U64,
                Overflow,
                "bincount: a number is 2^63 or more"
            );
            ensure!(least >= 0, Value, "bincount: {least} is negative");
            len = len.max(most as usize + 1);
        }
        let totals = Self::zeros(
            self.stream(),
            &[len],
            if weights.is_some() { DType::F64 } else { DType::I64 },
        )?;
        match weights.map(|weights| self.weights("bincount", weights)).transpose()? {
            _ if self.size() == 0 => {}
            Some(weights) => {
                let step = Step::new("bincount", &[&weights]);
                // SAFETY: nothing else has the totals, and the kernel checks the indices again.
                reading("bincount", [&indices, &weights], |[indices, weights]| unsafe {
                    by_dtype::scatter_add(self.stream(), indices, (weights, 1), totals.run())
                })?;
                return Ok(step
                    .end(&totals, [&indices], |gradient, [indices], _| gradient.take(indices, 0)));
            }
            // SAFETY: as above.
            None => reading("bincount", [&indices], |[indices]| unsafe {
                by_dtype::bincount(self.stream(), indices, totals.run())
            })?,
        }
        Ok(totals)
    }

    /// The number of elements in each bin, or the sum of their `weights`; and the edges. NaNs and
    /// elements outside the bins do not count.
    pub fn histogram(&self, bins: Bins<'_>, weights: Option<&Self>) -> Result<(Self, Self)> {
        ensure!(!self.dtype.is_complex(), DType, "histogram: {} has no order", self.dtype);
        self.storage("histogram")?;
        let edges = match bins {
            Bins::Even(count, range) => self.even_edges(count, range)?,
            Bins::Edges(edges) => edges.to_device(self.stream())?,
        };
        ensure!(
            edges.ndim() == 1 && edges.size() > 1 && !edges.dtype.is_complex(),
            Value,
            "histogram: there must be at least one bin, with real edges in a vector"
        );
        let (dtype, count) =
            (inexact(promote_types(self.dtype, edges.dtype)).wide(), edges.size() - 1);
        let (x, wide) = (self.flattened()?.astype(dtype)?, edges.astype(dtype)?);
        let ascend =
            array::less_equal(wide.index(s![..-1])?, wide.index(s![1..])?)?.all(..)?.item()?;
        ensure!(ascend, Value, "histogram: the edges do not ascend");
        let Some(weights) = weights else {
            let counts = Self::zeros(self.stream(), &[count], DType::I64)?;
            // SAFETY: nothing else has the counts.
            reading("histogram", [&x, &wide], |[x, edges]| unsafe {
                by_dtype::histogram(self.stream(), x, edges, counts.run())
            })?;
            return Ok((counts, edges));
        };
        // The first and the last bin here are for what lies outside.
        let (places, last) = (wide.searchsorted(&x, Side::Right)?, wide.index(s![-1])?);
        let places =
            fused("histogram", [&x], |[x]| where_(&array::equal(x, last)?, count, places))?;
        let totals =
            places.bincount(Some(&self.weights("histogram", weights)?.flattened()?), count + 2)?;
        Ok((totals.index(s![1..=count])?, edges))
    }

    fn weights(&self, name: &str, weights: &Self) -> Result<Self> {
        same_device(name, [self, weights].into_iter())?;
        ensure!(
            weights.shape == self.shape,
            Shape,
            "{name}: the weights have shape {}, not {}",
            Shape(&weights.shape),
            Shape(&self.shape)
        );
        weights.astype(DType::F64)
    }

    fn extremes<T: crate::HasDType>(&self) -> Result<(T, T)> {
        let [least, most] = fuse_as("extremes", [self], |[x]| {
            Ok([x.min(..)?.astype(T::DTYPE)?, x.max(..)?.astype(T::DTYPE)?])
        })?;
        Ok((least.item()?, most.item()?))
    }

    fn even_edges(&self, count: usize, range: Option<[f64; 2]>) -> Result<Self> {
        let [low, high] = match range {
            Some(range) => range,
            None if self.size() == 0 => [0.0, 1.0],
            None => self.extremes()?.into(),
        };
        ensure!(
            low.is_finite() && high.is_finite() && low <= high,
            Value,
            "histogram: the range [{low}, {high}] is not finite, or descends"
        );
        let margin = if low == high { 0.5 } else { 0.0 };
        Self::linspace(
            self.stream(),
            low - margin,
            high + margin,
            count.saturating_add(1),
            true,
            inexact(self.dtype).wide(),
        )
    }
}
