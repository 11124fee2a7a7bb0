//! Reads and writes the elements that arrays of indices name.

use gridstride_kernels::by_dtype;
use gridstride_runtime::formula::NOWHERE;

use super::transfer::check_conversion;
use crate::array::axes::{broadcast, broadcasts_to};
use crate::array::storage::{reading, same_device};
use crate::array::trace::{Term, fuse_as, fused};
use crate::array::{
    self, Array, Error, Operand, PerAxis, Result, Shape, SortOrder, ensure, fail, where_,
};
use crate::autograd::Step;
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
    /// The elements from the first to the last that it may have, in a row. Gradients are with respect
    /// to these.
    span: Array,
    /// It does not move along the axes that are looked up.
    base: Array,
    /// A new, contiguous array that broadcasts to `base`.
    offsets: Array,
    may_repeat: bool,
    /// It has whole rows of this length, when the span is cut into such.
    width: usize,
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
    /// `view` is of `source`, and lacks the axes that are looked up. It gets those of the indices at
    /// `place`.
    pub fn new(
        name: &str,
        [source, view]: [&Array; 2],
        place: usize,
        lookups: &[Lookup],
    ) -> Result<Self> {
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
        Self::within(source, base, offsets.reshaped(&shape)?, may_repeat)
    }

    /// From each line of `source` along the lookup's axis, the elements at that line's indices.
    pub fn along_lines(name: &str, source: &Array, lookup: Lookup) -> Result<Self> {
        let axes =
            source.axes().enumerate().map(|(k, it)| if k == lookup.axis { (1, 0) } else { it });
        let lines = source.with_axes(name, axes, 0)?;
        let shape = broadcast(name, [lines.shape(), lookup.indices.shape()].into_iter())?;
        let offsets = offsets(name, &[lookup])?;
        Ok(Self { width: 1, ..Self::within(source, lines.broadcast_to(&shape)?, offsets, true)? })
    }

    fn within(source: &Array, base: Array, offsets: Array, may_repeat: bool) -> Result<Self> {
        let reach = source.reach();
        let span = source.with_axes("index", [(reach.len(), 1)], reach.start - source.origin)?;
        let whole = source.axes().rev().zip(base.axes().rev()).take_while(|(own, its)| own == its);
        let width = whole.map(|(axis, _)| axis.0).product::<usize>();
        let width = if source.is_contiguous() && offsets.size() > 0 { width.max(1) } else { 1 };
        let may_repeat = may_repeat || source.may_repeat_elements();
        Ok(Self { span, base, offsets, may_repeat, width })
    }

    /// The same places in another span.
    fn moved(&self, span: &Array, offsets: &Array) -> Result<Self> {
        let span = span.contiguous()?;
        let base =
            span.with_axes("index", self.base.axes(), self.base.origin - self.span.origin)?;
        Ok(Self { span, base, offsets: offsets.clone(), ..*self })
    }

    /// What a gradient needs of it, beside the offsets.
    fn outline(&self) -> Self {
        let [span, base, offsets] = [&self.span, &self.base, &self.offsets].map(Array::outline);
        Self { span, base, offsets, ..*self }
    }

    pub fn read(&self) -> Result<Array> {
        let step = Step::new("index", &[&self.span]);
        // SAFETY: the offsets have been checked, and nothing else has them.
        let values = unsafe { self.base.gathered(&self.offsets)?.evaluated("gather")? };
        if !step.is_recorded() {
            return Ok(values);
        }
        let places = self.outline();
        Ok(step.end(&values, [&self.offsets], move |gradient, [offsets], _| {
            places.spread(gradient, offsets)
        }))
    }

    /// The transpose of a read: a new span, in which each element is the sum of the values for it.
    fn spread(&self, values: &Array, offsets: &Array) -> Result<Array> {
        let step = Step::new("scatter_add", &[values]);
        let sums = match self.may_repeat && values.size() > 0 {
            true if values.dtype.is_complex() => array::from_parts(
                self.sums(&values.real()?, offsets)?,
                self.sums(&values.imag()?, offsets)?,
            )?,
            true => self.sums(values, offsets)?,
            false => {
                let sums = Array::zeros(values.stream(), &self.span.shape, values.dtype)?;
                self.moved(&sums, offsets)?.overwrite(Operand::Array(values)).map(|()| sums)?
            }
        };
        let places = self.outline();
        Ok(step.end(&sums, [offsets], move |gradient, [offsets], _| {
            places.moved(gradient, offsets)?.read()
        }))
    }

    /// The same for real values, in `F64`.
    fn sums(&self, values: &Array, offsets: &Array) -> Result<Array> {
        let (stream, width) = (values.stream(), self.width);
        let mut starts = Array { dtype: DType::I64, ..self.base.outline() };
        starts.origin -= self.span.origin;
        let mut left = width;
        for extent in starts.shape.iter_mut().rev() {
            if left > 1 {
                left /= std::mem::replace(extent, 1);
            }
        }
        let rows = array::floor_divide((starts + offsets)?, width)?.evaluated("offsets")?;
        let sums = Array::zeros(stream, &self.span.shape, DType::F64)?;
        // SAFETY: nothing else has the sums, and the kernel checks the rows.
        reading("scatter_add", [&rows, &values.astype(DType::F64)?], |[rows, values]| unsafe {
            by_dtype::scatter_add(stream, rows, (values, width), sums.run())
        })?;
        Ok(sums)
    }

    pub fn write(&self, value: Operand<'_>) -> Result<()> {
        if !self.span.records_write("assign", value.array())? {
            return self.overwrite(value);
        }
        let source =
            value.array().map(|it| it.without_leading_ones(self.base.ndim())).transpose()?;
        let step = Step::new("assign", &[&self.span, source.as_ref().unwrap_or(&self.offsets)]);
        self.overwrite(value)?;
        let places = self.outline();
        let after = step.end(&self.span, [&self.offsets], move |gradient, [offsets], input| {
            if input == 0 {
                let rest = gradient.copy()?;
                return places
                    .moved(&rest, offsets)?
                    .write(Operand::Number(0.into()))
                    .map(|()| rest);
            }
            let taken = places.moved(gradient, offsets)?.read()?;
            match places.may_repeat {
                true => where_(&array::not_equal(last_of_each(offsets)?, NOWHERE)?, taken, 0),
                false => Ok(taken),
            }
        });
        self.span.note_write("assign", Some(&after))
    }

    fn overwrite(&self, value: Operand<'_>) -> Result<()> {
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
                let whole = base.whole_storage("assign")?;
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
