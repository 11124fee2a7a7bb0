//! Other views of the same elements.

use std::sync::Arc;

use crate::array::axes::{broadcast, broadcasts_to, has, resolve_all};
use crate::array::{Array, Axes, PerAxis, Result, Shape, dense_strides, ensure, fail};
use crate::autograd::graph::History;
use crate::autograd::is_recording;

impl Array {
    /// The view with these axes, each an extent and a stride, which starts `shift` elements further.
    pub(crate) fn with_axes(
        &self,
        name: &str,
        axes: impl IntoIterator<Item = (usize, isize)>,
        shift: isize,
    ) -> Result<Self> {
        ensure!(
            self.node().is_none(),
            Fusion,
            "{name}: a value that a fused function has computed has no views: take them of its arguments"
        );
        let (shape, strides): (PerAxis<_>, _) = axes.into_iter().unzip();
        dense_strides(&shape)?;
        let origin = if shape.contains(&0) { self.origin } else { self.origin + shift };
        let is_cut_off = self.requires_grad() && !is_recording();
        Ok(Self {
            data: self.data.clone(),
            history: if is_cut_off {
                Some(Arc::new(History::cut_off()))
            } else {
                self.history.clone()
            },
            dtype: self.dtype,
            shape,
            strides,
            origin,
            is_writable: self.is_writable,
        })
    }

    /// The extent and the stride of each axis.
    pub(crate) fn axes(
        &self,
    ) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator + Clone {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The view whose axis `k` is the old axis `order[k]`.
    pub(crate) fn permuted(
        &self,
        name: &str,
        order: impl IntoIterator<Item = usize>,
    ) -> Result<Self> {
        self.with_axes(
            name,
            order.into_iter().map(|axis| (self.shape[axis], self.strides[axis])),
            0,
        )
    }

    /// The elements in their order, with another shape. One extent may be -1, for whatever is left.
    /// It is a view if strides allow that, and else a copy.
    pub fn reshape(&self, shape: &[isize]) -> Result<Self> {
        self.reshaped(&self.inferred(shape)?)
    }

    /// As [`reshape`](Self::reshape), but it fails where that would copy.
    pub fn reshape_view(&self, shape: &[isize]) -> Result<Self> {
        let shape = self.inferred(shape)?;
        match self.strides_for(&shape)? {
            Some(strides) => self.with_axes("reshape", shape.into_iter().zip(strides), 0),
            None => fail!(
                Value,
                "reshape: these strides have no view of shape {}: it needs a copy",
                Shape(&shape)
            ),
        }
    }

    fn inferred(&self, shape: &[isize]) -> Result<PerAxis<usize>> {
        let mut known = shape.iter().filter(|it| **it != -1);
        let len = known.try_fold(1_usize, |all, it| all.checked_mul(usize::try_from(*it).ok()?));
        let rest = match shape.iter().filter(|it| **it == -1).count() {
            0 if len == Some(self.size()) => 1,
            1 if let Some(len @ 1..) = len
                && self.size().is_multiple_of(len) =>
            {
                self.size() / len
            }
            _ => fail!(
                Shape,
                "reshape: cannot give an array of shape {} the shape {}",
                Shape(&self.shape),
                Shape(shape)
            ),
        };
        Ok(shape.iter().map(|&it| usize::try_from(it).unwrap_or(rest)).collect())
    }

    /// As [`reshape`](Self::reshape), for a shape with as many elements.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        if *self.shape == *shape {
            return Ok(self.clone());
        }
        match self.strides_for(shape)? {
            Some(strides) => self.with_axes("reshape", shape.iter().copied().zip(strides), 0),
            None => self.copy()?.reshaped(shape),
        }
    }

    pub(crate) fn flattened(&self) -> Result<Self> {
        self.reshaped(&[self.size()])
    }

    fn strides_for(&self, shape: &[usize]) -> Result<Option<PerAxis<isize>>> {
        let mut strides = dense_strides(shape)?;
        if self.is_contiguous() {
            return Ok(Some(strides));
        }
        // From the fastest on, each new axis takes a part of a run of old ones that continue each other.
        let (mut old, mut left, mut stride) =
            (self.axes().rev().filter(|it| it.0 != 1), 1_usize, 1);
        for (axis, &extent) in shape.iter().enumerate().rev() {
            while !left.is_multiple_of(extent) {
                match old.next() {
                    Some(next) if left == 1 => (left, stride) = next,
                    Some(next) if next.1 == stride * left as isize => left *= next.0,
                    _ => return Ok(None),
                }
            }
            strides[axis] = stride;
            (left, stride) = (left / extent, stride * extent as isize);
        }
        Ok(Some(strides))
    }

    /// The view whose axis `k` is the old axis `axes[k]`.
    pub fn permute_dims(&self, axes: &[isize]) -> Result<Self> {
        ensure!(
            axes.len() == self.ndim(),
            Value,
            "permute_dims: {} does not name each of {} axes",
            Shape(axes),
            self.ndim()
        );
        self.permuted("permute_dims", resolve_all("permute_dims", axes, self.ndim())?)
    }

    /// The view with the last two axes swapped.
    pub fn matrix_transpose(&self) -> Result<Self> {
        let ndim = self.matrix_shape("matrix_transpose").map(|_| self.ndim())?;
        self.permuted("matrix_transpose", (0..ndim - 2).chain([ndim - 1, ndim - 2]))
    }

    /// The view in which each axis of `source` has the position in `destination`.
    pub fn moveaxis(&self, source: &[isize], destination: &[isize]) -> Result<Self> {
        ensure!(
            source.len() == destination.len(),
            Value,
            "moveaxis: {} and {} differ in length",
            Shape(source),
            Shape(destination)
        );
        let (source, destination) = (
            resolve_all("moveaxis", source, self.ndim())?,
            resolve_all("moveaxis", destination, self.ndim())?,
        );
        let mut others = (0..self.ndim()).filter(|axis| !source.contains(axis));
        let moved = |place| destination.iter().position(|it| *it == place).map(|it| source[it]);
        self.permuted(
            "moveaxis",
            (0..self.ndim()).filter_map(|place| moved(place).or_else(|| others.next())),
        )
    }

    /// The view with a new axis of one index at each of these positions of the result.
    pub fn expand_dims(&self, axes: &[isize]) -> Result<Self> {
        let (ndim, mut old) = (self.ndim() + axes.len(), self.axes());
        let new = resolve_all("expand_dims", axes, ndim)?;
        let all = (0..ndim)
            .filter_map(|axis| if new.contains(&axis) { Some((1, 1)) } else { old.next() });
        self.with_axes("expand_dims", all, 0)
    }

    /// The view without these axes, each of which has one index.
    pub fn squeeze(&self, axes: &[isize]) -> Result<Self> {
        let gone = resolve_all("squeeze", axes, self.ndim())?;
        if let Some(axis) = gone.iter().find(|axis| self.shape[**axis] != 1) {
            fail!(
                Shape,
                "squeeze: axis {axis} of shape {} does not have one index",
                Shape(&self.shape)
            );
        }
        self.permuted("squeeze", (0..self.ndim()).filter(|axis| !gone.contains(axis)))
    }

    /// The view with the order along these axes reversed.
    pub fn flip(&self, axes: impl Into<Axes>) -> Result<Self> {
        let mask = axes.into().mask("flip", self.ndim())?;
        let flipped = self.axes().enumerate().filter(|(axis, _)| has(mask, *axis));
        let shift = flipped.map(|(_, (extent, stride))| (extent as isize - 1) * stride).sum();
        let axes = self
            .axes()
            .enumerate()
            .map(|(axis, it)| if has(mask, axis) { (it.0, -it.1) } else { it });
        self.with_axes("flip", axes, shift)
    }

    /// The view with this shape, which repeats the elements along new axes and those with one index.
    /// If it repeats any, it cannot be written.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        ensure!(
            broadcasts_to(&self.shape, shape),
            Shape,
            "broadcast_to: cannot broadcast shape {} to {}",
            Shape(&self.shape),
            Shape(shape)
        );
        if *self.shape == *shape {
            return Ok(self.clone());
        }
        let old = std::iter::repeat_n((1, 0), shape.len() - self.ndim()).chain(self.axes());
        let axes = shape
            .iter()
            .zip(old)
            .map(|(&extent, old)| (extent, if old.0 == extent { old.1 } else { 0 }));
        let view = self.with_axes("broadcast_to", axes, 0)?;
        Ok(Self { is_writable: view.is_writable && view.size() <= self.size(), ..view })
    }

    /// The view of each matrix's diagonal that is `offset` places above the main one.
    pub fn diagonal(&self, offset: isize) -> Result<Self> {
        let ([rows, columns], rest) = (self.matrix_shape("diagonal")?, self.ndim() - 2);
        let (row, column) =
            (offset.min(0).unsigned_abs().min(rows), (offset.max(0) as usize).min(columns));
        let (down, across) = (self.strides[rest], self.strides[rest + 1]);
        let axes =
            self.axes().take(rest).chain([((rows - row).min(columns - column), down + across)]);
        self.with_axes("diagonal", axes, row as isize * down + column as isize * across)
    }

    /// A view for each index along `axis`.
    pub fn unstack(&self, axis: isize) -> Result<Vec<Self>> {
        let axis = self.axis("unstack", axis)?;
        (0..self.shape[axis] as isize).map(|index| self.index_axis(axis, index.into())).collect()
    }
}

/// Views of the arrays with the shape that they broadcast to.
pub fn broadcast_arrays(arrays: &[Array]) -> Result<Vec<Array>> {
    let shape = broadcast("broadcast_arrays", arrays.iter().map(Array::shape))?;
    arrays.iter().map(|array| array.broadcast_to(&shape)).collect()
}
