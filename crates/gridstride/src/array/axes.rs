//! Naming axes, and matching shapes.

use std::ops::RangeFull;

use super::{Array, PerAxis, Result, Shape, ensure, fail};

/// The axes of a reduction: `..` for all, one number, or several. Negative ones count from the end.
#[derive(Clone, Debug)]
pub struct Axes {
    named: Option<PerAxis<isize>>,
    pub(crate) keeps: bool,
}

impl Axes {
    /// These axes, each of which stays in the result with one index, as with NumPy's `keepdims`.
    pub fn kept(axes: impl Into<Self>) -> Self {
        Self { keeps: true, ..axes.into() }
    }

    /// A bit for each of the axes, among `ndim`.
    pub(crate) fn mask(&self, name: &str, ndim: usize) -> Result<u64> {
        match &self.named {
            Some(axes) => Ok(resolve_all(name, axes, ndim)?.iter().map(|axis| 1 << axis).sum()),
            None => Ok((0..ndim).map(|axis| 1 << axis).sum()),
        }
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self { named: None, keeps: false }
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Self {
        Self { named: Some(axes.into()), keeps: false }
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Self {
        axes[..].into()
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        [axis].into()
    }
}

pub fn has(mask: u64, axis: usize) -> bool {
    mask >> axis & 1 != 0
}

/// The axes among `ndim` that a `test` holds for.
pub fn axes_where(ndim: usize, test: impl Fn(usize) -> bool) -> PerAxis<isize> {
    (0..ndim).filter(|axis| test(*axis)).map(usize::cast_signed).collect()
}

/// The position of an axis among `ndim`.
pub fn resolve(name: &str, axis: isize, ndim: usize) -> Result<usize> {
    match if axis < 0 { ndim.checked_add_signed(axis) } else { Some(axis as usize) } {
        Some(position) if position < ndim => Ok(position),
        _ => fail!(Axis, "{name}: axis {axis} is out of bounds for an array of dimension {ndim}"),
    }
}

/// The positions of axes that must differ.
pub fn resolve_all(name: &str, axes: &[isize], ndim: usize) -> Result<PerAxis<usize>> {
    let mut positions = PerAxis::new();
    for &axis in axes {
        let position = resolve(name, axis, ndim)?;
        ensure!(!positions.contains(&position), Value, "{name}: axis {axis} is repeated");
        positions.push(position);
    }
    Ok(positions)
}

impl Array {
    pub(crate) fn axis(&self, name: &str, axis: isize) -> Result<usize> {
        resolve(name, axis, self.ndim())
    }

    /// The number of elements in each total over these axes.
    pub(crate) fn count_along(&self, name: &str, axes: &Axes) -> Result<usize> {
        let mask = axes.mask(name, self.ndim())?;
        Ok((0..self.ndim()).filter(|axis| has(mask, *axis)).map(|axis| self.shape[axis]).product())
    }
}

/// The shape that arrays of these shapes broadcast to.
pub fn broadcast_shapes(shapes: &[&[usize]]) -> Result<Vec<usize>> {
    broadcast("broadcast_shapes", shapes.iter().copied()).map(PerAxis::into_vec)
}

#[inline]
pub fn broadcast<'a>(
    name: &str,
    shapes: impl Iterator<Item = &'a [usize]> + Clone,
) -> Result<PerAxis<usize>> {
    let mut all = PerAxis::from_elem(1, shapes.clone().map(<[_]>::len).max().unwrap_or(0));
    for shape in shapes.clone() {
        for (common, &extent) in all.iter_mut().rev().zip(shape.iter().rev()) {
            if *common == 1 {
                *common = extent;
            } else if extent != 1 && extent != *common {
                let shapes = Vec::from_iter(shapes.map(|shape| Shape(shape).to_string()));
                fail!(Shape, "{name}: cannot broadcast shapes {} together", shapes.join(" and "));
            }
        }
    }
    Ok(all)
}

/// Whether an array of shape `from` broadcasts to `to`.
pub fn broadcasts_to(from: &[usize], to: &[usize]) -> bool {
    from.len() <= to.len()
        && from.iter().rev().zip(to.iter().rev()).all(|(from, to)| from == to || *from == 1)
}
