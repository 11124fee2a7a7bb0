//! The routines that take indices, or give them.

use gridstride_kernels::by_dtype;

use super::selection::{Lookup, Selection};
use crate::array::storage::reading;
use crate::array::trace::fused;
use crate::array::{self, Array, Index, Result, Shape, ensure};
use crate::autograd::records;
use crate::{DType, s};

impl Array {
    /// The elements of a vector at these `indices`, with no check.
    ///
    /// # Safety
    ///
    /// They are `I64`s within it, which nothing writes.
    pub(crate) unsafe fn permuted_by(&self, indices: &Self) -> Result<Self> {
        if records([self]) {
            return self.take(indices, 0);
        }
        let base = self.with_axes("take", indices.shape.iter().map(|extent| (*extent, 0)), 0)?;
        // SAFETY: the caller's promise.
        unsafe { base.gathered(&(indices.traced() * self.strides[0] as i64)?)?.evaluated("gather") }
    }

    /// The elements at these `indices` along `axis`. It waits, to check their bounds.
    pub fn take(&self, indices: &Self, axis: isize) -> Result<Self> {
        if indices.size() == 0 && !indices.dtype.is_integer() {
            return self.take(&indices.astype(DType::I64)?, axis);
        }
        ensure!(
            indices.dtype.is_integer(),
            DType,
            "take: the indices are {}, not integers",
            indices.dtype
        );
        self.index_axis(self.axis("take", axis)?, Index::from(indices))
    }

    /// Along `axis`, each line's elements at that line's `indices`. It waits, to check their bounds.
    pub fn take_along_axis(&self, indices: &Self, axis: isize) -> Result<Self> {
        const NAME: &str = "take_along_axis";
        ensure!(
            indices.dtype.is_integer(),
            DType,
            "{NAME}: the indices are {}, not integers",
            indices.dtype
        );
        let (axis, own, its) = (self.axis(NAME, axis)?, Shape(&self.shape), Shape(&indices.shape));
        ensure!(
            indices.ndim() == self.ndim(),
            Shape,
            "{NAME}: the shapes {own} and {its} have different numbers of axes"
        );
        self.storage(NAME)?;
        let lookup = Lookup::along(self, axis, indices.to_device(self.stream())?);
        Selection::along_lines(NAME, self, lookup)?.read()
    }

    /// For each axis, the indices of the elements that are not zero, in order. It waits, to count them.
    pub fn nonzero(&self) -> Result<Vec<Self>> {
        ensure!(self.ndim() > 0, Shape, "nonzero: the array has no axes");
        let flat = self.true_indices()?;
        if self.ndim() == 1 {
            return Ok(vec![flat]);
        }
        let steps = array::dense_strides(&self.shape)?;
        let along = |(&step, &extent): (&isize, &usize)| {
            fused("nonzero", [&flat], |[flat]| array::floor_divide(flat, step)? % extent as i64)
        };
        steps.iter().zip(&self.shape).map(along).collect()
    }

    /// The flat indices of the elements that are not zero.
    pub(crate) fn true_indices(&self) -> Result<Self> {
        // SAFETY: the selection writes the elements that are kept, and nothing else has them.
        unsafe {
            let all = Self::uninit(self.stream(), &[self.size()], DType::I64)?;
            let flags = self.astype(DType::Bool)?;
            let count = reading("nonzero", [&flags], |[flags]| {
                by_dtype::true_indices(self.stream(), flags, all.run())
            })?;
            all.cut_to(count)
        }
    }

    /// Whether this is a mask over all of `x`.
    pub(super) fn has_flag_for_each(&self, x: &Self) -> bool {
        (self.dtype, &self.shape, self.device()) == (DType::Bool, &x.shape, x.device())
    }

    /// `self[mask]` in one pass and with no indices, if this has no gaps and the mask a flag for each element.
    pub(super) fn flagged(&self, mask: &Self) -> Result<Option<Self>> {
        let is_plain =
            self.is_contiguous() && !self.is_traced() && !mask.is_traced() && !records([self]);
        if !mask.has_flag_for_each(self) || !is_plain || self.dtype.is_complex() {
            return Ok(None);
        }
        // SAFETY: the selection writes the elements that are kept, and nothing else has them.
        unsafe {
            let all = Self::uninit(self.stream(), &[self.size()], self.dtype)?;
            let count = reading("index", [self, mask], |[x, flags]| {
                by_dtype::flagged(self.stream(), [x, flags, all.run()])
            })?;
            all.cut_to(count).map(Some)
        }
    }

    /// The first elements of a new vector. They are copied if a view would keep much more memory.
    fn cut_to(self, count: usize) -> Result<Self> {
        let kept = self.index(s![..count])?;
        if count > self.size() / 3 { Ok(kept) } else { kept.copy() }
    }
}
