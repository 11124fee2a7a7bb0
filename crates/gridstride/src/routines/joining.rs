//! New arrays that are put together from the elements of others.

use crate::array::storage::same_device;
use crate::array::{Array, Index, PerAxis, Result, Shape, Side, axes, ensure, fail, result_type};
use crate::autograd::Step;
use crate::{DType, s};

/// The arrays one after the other along `axis`, in the dtype that they promote to.
pub fn concat(arrays: &[Array], axis: isize) -> Result<Array> {
    let Some(first) = arrays.first() else { fail!(Value, "concat: there are no arrays") };
    let (axis, mut shape) = (first.axis("concat", axis)?, first.shape.clone());
    same_device("concat", arrays.iter())?;
    shape[axis] = 0;
    for array in arrays {
        array.storage("concat")?;
        ensure!(
            array.ndim() == shape.len()
                && (0..shape.len()).all(|k| k == axis || array.shape[k] == shape[k]),
            Shape,
            "concat: shapes {} and {} differ in more than axis {axis}",
            Shape(&first.shape),
            Shape(&array.shape)
        );
        shape[axis] = shape[axis].saturating_add(array.shape[axis]);
    }
    let dtype =
        result_type(&Vec::from_iter(arrays.iter().map(Array::dtype)), &[]).unwrap_or(first.dtype);
    let step = Step::new("concat", &Vec::from_iter(arrays));
    // SAFETY: the parts cover it.
    let out = unsafe { Array::uninit(first.stream(), &shape, dtype)? };
    let mut cuts = vec![0];
    for (position, array) in arrays.iter().enumerate() {
        cuts.push(cuts[position] + array.shape[axis]);
    }
    let part =
        move |whole: &Array, k: usize| whole.index_axis(axis, Index::from(cuts[k]..cuts[k + 1]));
    arrays.iter().enumerate().try_for_each(|(k, array)| part(&out, k)?.assign(array))?;
    Ok(step.end(&out, [], move |gradient, [], k| part(gradient, k)))
}

/// The arrays, which have one shape, one after the other along a new axis.
pub fn stack(arrays: &[Array], axis: isize) -> Result<Array> {
    let Some(first) = arrays.first() else { fail!(Value, "stack: there are no arrays") };
    axes::resolve("stack", axis, first.ndim() + 1)?;
    if let Some(other) = arrays.iter().find(|it| it.shape != first.shape) {
        fail!(Shape, "stack: shapes {} and {} differ", Shape(&first.shape), Shape(&other.shape));
    }
    concat(
        &arrays.iter().map(|array| array.expand_dims(&[axis])).collect::<Result<Vec<_>>>()?,
        axis,
    )
}

impl Array {
    /// The whole array, repeated so many times along each of the last axes.
    pub fn tile(&self, repetitions: &[usize]) -> Result<Self> {
        let ndim = self.ndim().max(repetitions.len());
        let counts =
            std::iter::repeat_n(1, ndim - repetitions.len()).chain(repetitions.iter().copied());
        let own = std::iter::repeat_n((1, 0), ndim - self.ndim()).chain(self.axes());
        self.repeated("tile", counts.zip(own).map(|(count, axis)| [(count, 0), axis]))
    }

    /// Each element, `count` times in a row along `axis`.
    pub fn repeat(&self, count: usize, axis: isize) -> Result<Self> {
        let axis = self.axis("repeat", axis)?;
        self.repeated(
            "repeat",
            self.axes().enumerate().map(|(k, it)| [it, (if k == axis { count } else { 1 }, 0)]),
        )
    }

    /// A copy in which each pair of axes has become one.
    fn repeated(
        &self,
        name: &str,
        pairs: impl Iterator<Item = [(usize, isize); 2]> + Clone,
    ) -> Result<Self> {
        let shape = PerAxis::from_iter(pairs.clone().map(|[a, b]| a.0.saturating_mul(b.0)));
        self.with_axes(name, pairs.flatten().filter(|axis| axis.0 != 1), 0)?
            .copy()?
            .reshaped(&shape)
    }

    /// As [`repeat`](Self::repeat), with a count for each index of the axis. It waits for their sum.
    pub fn repeat_each(&self, counts: &Self, axis: isize) -> Result<Self> {
        ensure!(
            counts.dtype.is_integer(),
            DType,
            "repeat: the counts are {}, not integers",
            counts.dtype
        );
        let extent = self.shape[self.axis("repeat", axis)?];
        ensure!(
            axes::broadcasts_to(&counts.shape, &[extent]),
            Shape,
            "repeat: counts of shape {} do not fit an axis with size {extent}",
            Shape(&counts.shape)
        );
        let counts =
            counts.to_device(self.stream())?.astype(DType::I64)?.broadcast_to(&[extent])?;
        let ends = counts.cumulative_sum(0, true)?;
        let is_wrong =
            (crate::array::less(&counts, 0)? | crate::array::less(ends.index(s![1..])?, 0))?;
        ensure!(!is_wrong.any(..)?.item()?, Value, "repeat: a count is negative or too large");
        let places =
            Self::arange(self.stream(), 0, ends.index(s![-1])?.item::<i64>()?, 1, DType::I64)?;
        self.take(&ends.index(s![1..])?.searchsorted(&places, Side::Right)?, axis)
    }

    /// The elements, moved `shift` places up along `axis`. Those that leave come back at the start.
    pub fn roll(&self, shift: isize, axis: isize) -> Result<Self> {
        let position = self.axis("roll", axis)?;
        let extent = self.shape[position] as isize;
        let cut = extent - shift.checked_rem_euclid(extent).unwrap_or(0);
        concat(
            &[
                self.index_axis(position, Index::from(cut..))?,
                self.index_axis(position, Index::from(..cut))?,
            ],
            axis,
        )
    }
}
