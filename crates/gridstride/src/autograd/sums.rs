//! Adds up the gradients that reach one array, through any of its views.

use std::sync::Arc;

use smallvec::SmallVec;

use super::graph::Edge;
use crate::DType;
use crate::array::axes::{axes_where, broadcasts_to};
use crate::array::trace::fused;
use crate::array::{Array, Axes, Data, PerAxis, Result, Shape, ensure};

/// The gradient of one port so far.
#[derive(Default)]
pub struct Sum {
    /// Two of a half type wait for a third, since their sum alone is rounded only once anyway.
    terms: SmallVec<[Array; 1]>,
}

impl Sum {
    /// Adds what the rule of the step `name` gave for an input.
    pub fn add(&mut self, name: &str, edge: &Edge, gradient: Array) -> Result<()> {
        let (base, gradient) = (edge.port.outline(), fitted(name, gradient, edge.outline())?);
        let Some(view) = &edge.view else { return self.push(gradient) };
        let (view, gradient) = without_repeats(view, gradient)?;
        if let Some(whole) = rearranged(&gradient, &view, base)? {
            return self.push(whole);
        }
        // In place, so that a loop over the rows of an array takes no longer than the array has rows.
        let dtype = base.dtype.wide();
        let total = laid_out(self.take(dtype)?, base, dtype)?;
        part(&total, base, &view).add_in_place(gradient)?;
        self.terms.push(total);
        Ok(())
    }

    fn push(&mut self, term: Array) -> Result<()> {
        let wide = term.dtype.wide();
        let total = match &self.terms[..] {
            [] => term,
            [first] if first.dtype != wide && term.dtype != wide => term,
            _ => added(self.take(wide)?.expect("there is a term"), &term)?,
        };
        self.terms.push(total);
        Ok(())
    }

    /// The total, after which this is empty.
    pub fn take(&mut self, dtype: DType) -> Result<Option<Array>> {
        let Some(last) = self.terms.pop() else { return Ok(None) };
        Ok(Some(match self.terms.pop() {
            Some(first) => fused("add", [&first, &last], |[a, b]| (a + b)?.astype(dtype))?,
            None => last.astype(dtype)?,
        }))
    }
}

/// `total + term`, in the memory of `total` if nothing else has that.
pub fn added(total: Array, term: &Array) -> Result<Array> {
    if total.is_exclusive() { total.add_in_place(term).map(|()| total) } else { total + term }
}

/// The gradient as its user gets it: in memory of its own, with no gaps and no reversed axes.
pub fn owned(gradient: Array) -> Result<Array> {
    let is_plain =
        gradient.reach() == (gradient.origin..gradient.origin + gradient.size() as isize);
    if is_plain && gradient.is_exclusive() { Ok(gradient) } else { gradient.copy() }
}

/// Sums a gradient over the axes along which an input was broadcast, and gives it that one's dtype.
/// Those axes stay. It can close a fused function.
pub fn narrowed(gradient: &Array, input: &Array) -> Result<Array> {
    let extra = gradient.ndim() - input.ndim();
    let own = |axis: usize| axis.checked_sub(extra).map_or(1, |axis| input.shape[axis]);
    let mask = axes_where(gradient.ndim(), |axis| gradient.shape[axis] != own(axis));
    let drops_part = gradient.dtype.is_complex() && !input.dtype.is_complex();
    if mask.is_empty() && !drops_part {
        return gradient.astype(input.dtype);
    }
    fused("gradient", [gradient], |[gradient]| {
        let gradient = if drops_part { gradient.real()? } else { gradient.clone() };
        if mask.is_empty() { gradient } else { gradient.sum(Axes::kept(&mask[..]))? }
            .astype(input.dtype)
    })
}

fn fitted(name: &str, gradient: Array, input: &Array) -> Result<Array> {
    if (gradient.dtype, &gradient.shape, gradient.device())
        == (input.dtype, &input.shape, input.device())
    {
        return Ok(gradient);
    }
    ensure!(
        broadcasts_to(&input.shape, &gradient.shape),
        Shape,
        "backward: `{name}` gave a gradient of shape {} for an input of shape {}",
        Shape(&gradient.shape),
        Shape(&input.shape)
    );
    narrowed(&gradient, input)?.reshaped(&input.shape)?.to_device(input.stream())
}

/// A view that repeats no element, and its gradient.
fn without_repeats(view: &Array, gradient: Array) -> Result<(Array, Array)> {
    let axes = view.axes().map(|(extent, stride)| match stride {
        0 => (extent.min(1), 0),
        _ => (extent, stride),
    });
    let view = view.with_axes("gradient", axes, 0)?;
    let gradient =
        if view.shape == gradient.shape { gradient } else { narrowed(&gradient, &view)? };
    Ok((view, gradient))
}

/// The gradient of `base`, if the view only reshapes or transposes that.
fn rearranged(gradient: &Array, view: &Array, base: &Array) -> Result<Option<Array>> {
    if (view.origin, view.size()) != (base.origin, base.size()) {
        return Ok(None);
    }
    if view.is_contiguous() && base.is_contiguous() {
        return gradient.reshaped(&base.shape).map(Some);
    }
    let axis = |own: (usize, isize)| match own.0 {
        1 => Some(own),
        extent => view.axes().position(|it| it == own).map(|k| (extent, gradient.strides[k])),
    };
    let axes = base.axes().map(axis).collect::<Option<PerAxis<_>>>();
    axes.map(|axes| gradient.with_axes("gradient", axes, 0)).transpose()
}

/// The `values`, or else zeros, with the strides of `base` and in memory that nothing else has.
pub fn laid_out(values: Option<Array>, base: &Array, dtype: DType) -> Result<Array> {
    let reach = base.reach();
    let is_ready =
        |it: &Array| it.is_exclusive() && reach.len() == base.size() && it.strides == base.strides;
    match values {
        Some(values) if is_ready(&values) => Ok(values),
        values => {
            let memory = Array::zeros(base.stream(), &[reach.len()], dtype)?;
            let total = memory.with_axes("gradient", base.axes(), base.origin - reach.start)?;
            values.map_or(Ok(()), |values| total.assign(values)).map(|()| total)
        }
    }
}

/// The elements of `total`, which is [`laid_out`] like `base`, that `view` has of that.
pub fn part(total: &Array, base: &Array, view: &Array) -> Array {
    let (shape, strides) = (view.shape.clone(), view.strides.clone());
    let shift = if view.size() == 0 { 0 } else { view.origin - base.origin };
    let part = Array { shape, strides, origin: total.origin + shift, ..total.clone() };
    let (inner, outer) = (part.reach(), total.reach());
    assert!(inner.is_empty() || (outer.start <= inner.start && inner.end <= outer.end));
    part
}

impl Array {
    /// Whether it can be overwritten with nobody seeing that.
    fn is_exclusive(&self) -> bool {
        let Data::Stored(storage) = &self.data else { return false };
        self.is_writable
            && Arc::strong_count(storage) == 1
            && !storage.is_foreign
            && !self.is_leaf()
    }
}
