//! Reads and writes the elements that arrays of indices name.

use gridstride_kernels::by_dtype;
use gridstride_runtime::formula::NOWHERE;

use super::transfer::check_conversion;
use crate::array::axes::{broadcast, broadcasts_to};
use crate::array::storage::{reading, same_device};
use crate::array::trace::{Term, fuse_as, fused};
use crate::array::{
    self, Array, Error, Index, Operand, PerAxis, Result, Shape, SortOrder, ensure, fail, where_,
};
use crate::{DType, s};

/// Indices for one axis.
pub struct Lookup {
    pub indices: Array,
    pub axis: usize,
    pub extent: usize,
    pub stride: isize,
    /// If so, they are within the axis, and together with the others of their mask they all differ.
    pub is_from_mask: bool,
}

impl Lookup {
    pub fn along(array: &Array, axis: usize, indices: Array) -> Self {
        Self {
            indices,
            axis,
            extent: array.shape[axis],
            stride: array.strides[axis],
            is_from_mask: false,
        }
    }

    /// Traces the distance of each element from that with index 0, and whether its index is outside.
    fn trace(&self) -> Result<(Array, Array)> {
        let (indices, extent) = (self.indices.traced(), self.extent as i64);
        let is_outside =
            (array::less(&indices, -extent)? | array::greater_equal(&indices, extent))?;
        let indices = indices.astype(DType::I64)?;
        Ok((
            (where_(&array::less(&indices, 0)?, (&indices + extent)?, &indices)?
                * self.stride as i64)?,
            is_outside,
        ))
    }

    /// Fails with the first index that is outside.
    fn check(&self, name: &str) -> Result<()> {
        let is_outside = self.trace()?.1.evaluated("index")?;
        if let Some(index) =
            self.indices.index(s![is_outside])?.index(s![..1])?.numbers(name)?.first()
        {
            let (index, Self { axis, extent, .. }) = (index.to_int().unwrap_or(0), self);
            fail!(Index, "{name}: {index} is out of bounds for axis {axis} with size {extent}");
        }
        Ok(())
    }
}

/// Elements that lie `offsets` beyond those of `base`. Each is in the storage.
pub struct Selection {
    /// It does not move along the axes that are looked up.
    base: Array,
    /// A new, contiguous array that broadcasts to `base`.
    offsets: Array,
    may_repeat: bool,
}

/// Adds up the distances for the lookups, which broadcast together, and waits to check their bounds.
fn offsets(name: &str, lookups: &[Lookup]) -> Result<Array> {
    broadcast(name, lookups.iter().map(|it| it.indices.shape()))
        .map_err(|error| Error::Index(error.to_string()))?;
    lookups.iter().try_for_each(|it| it.indices.storage(name).map(drop))?;
    let add = |sum: Result<(Array, Array)>, next: Result<(Array, Array)>| {
        let (sum, next) = (sum?, next?);
        Ok(((sum.0 + next.0)?, (sum.1 | next.1)?))
    };
    let (offsets, is_outside) =
        lookups.iter().map(Lookup::trace).reduce(add).expect("there is a lookup")?;
    if lookups.iter().all(|it| it.is_from_mask) {
        return offsets.evaluated("offsets")?.contiguous();
    }
    let [offsets, is_outside] = fuse_as("offsets", [], |[]| Ok([offsets, is_outside.any(..)?]))?;
    if is_outside.item()? {
        lookups.iter().try_for_each(|lookup| lookup.check(name))?;
        fail!(Index, "{name}: an index is out of bounds");
    }
    offsets.contiguous()
}

impl Selection {
    /// `view` lacks the axes that are looked up, and gets those of the indices at `place`.
    pub fn new(name: &str, view: &Array, place: usize, lookups: &[Lookup]) -> Result<Self> {
        view.storage(name)?;
        let offsets = offsets(name, lookups)?;
        let new = offsets.shape.iter().map(|extent| (*extent, 0));
        let base = view.with_axes(
            name,
            view.axes().take(place).chain(new).chain(view.axes().skip(place)),
            0,
        )?;
        let shape = PerAxis::from_iter(
            offsets.shape.iter().copied().chain((place..view.ndim()).map(|_| 1)),
        );
        let may_repeat = offsets.size() > 1 && lookups.iter().any(|it| !it.is_from_mask);
        Ok(Self { base, offsets: offsets.reshaped(&shape)?, may_repeat })
    }

    pub fn read(&self) -> Result<Array> {
        // SAFETY: the offsets have been checked, and nothing else has them.
        unsafe { self.base.gathered(&self.offsets)?.evaluated("gather") }
    }

    pub fn write(&self, value: Operand<'_>) -> Result<()> {
        let Self { base, .. } = self;
        let value = match value {
            Operand::Number(number) => {
                Term::Scalar(base.dtype, number.to_words("assign", base.dtype)?)
            }
            Operand::Array(value) => {
                same_device("assign", [base, value].into_iter())?;
                check_conversion("assign", value.dtype, base.dtype)?;
                let value = value.without_leading_ones(base.ndim())?;
                let (from, to) = (Shape(&value.shape), Shape(&base.shape));
                ensure!(
                    broadcasts_to(from.0, to.0),
                    Shape,
                    "assign: cannot broadcast shape {from} to the selection's shape {to}"
                );
                let reach = base.storage("assign")?.memory.region(base.dtype.size()).len;
                let whole = Array { origin: 0, ..base.with_axes("assign", [(reach, 1)], 0)? };
                value.storage("assign")?;
                Term::Array(if value.may_overlap(&whole) { value.copy()? } else { value })
            }
        };
        let offsets =
            if self.may_repeat { last_of_each(&self.offsets)? } else { self.offsets.clone() };
        // SAFETY: the caller has checked that the array can be written, and the rest is checked above.
        unsafe { base.store("scatter", &value, Some(&offsets)) }
    }
}

/// The offsets, of which those that come again later lead nowhere.
fn last_of_each(offsets: &Array) -> Result<Array> {
    let order = offsets.flattened()?.argsort(0, SortOrder::Ascending)?;
    // SAFETY: a sort's order names each element once. Nothing else has these arrays.
    unsafe {
        let sorted = offsets.flattened()?.permuted_by(&order)?;
        let (earlier, later) = (sorted.index(s![..-1])?, sorted.index(s![1..])?);
        let kept =
            fused("offsets", [&earlier], |[it]| where_(&array::equal(it, &later)?, NOWHERE, it))?;
        let result = offsets.copy()?;
        let base = result.with_axes("assign", [(kept.size(), 0)], 0)?;
        base.store("scatter", &Term::Array(kept), Some(&order.index(s![..-1])?)).map(|()| result)
    }
}

impl Array {
    /// The elements of a vector at these `indices`, with no check.
    ///
    /// # Safety
    ///
    /// They are `I64`s within it, which nothing writes.
    pub(crate) unsafe fn permuted_by(&self, indices: &Self) -> Result<Self> {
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
        let lines = self.with_axes(
            NAME,
            self.axes().enumerate().map(|(k, it)| if k == axis { (1, 0) } else { it }),
            0,
        )?;
        let base =
            lines.broadcast_to(&broadcast(NAME, [lines.shape(), indices.shape()].into_iter())?)?;
        let offsets =
            offsets(NAME, &[Lookup::along(self, axis, indices.to_device(self.stream())?)])?;
        Selection { base, offsets, may_repeat: true }.read()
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
            let kept = all.index(s![..count])?;
            // A view would keep room for every element.
            if count > self.size() / 2 { Ok(kept) } else { kept.copy() }
        }
    }
}
