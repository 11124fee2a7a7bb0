//! Arrays with a border.

use crate::array::{self, Array, Index, Number, PerAxis, Result, ensure};

/// What a border holds, shown for `[1, 2, 3]` with two elements before it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Padding {
    /// This number.
    Constant(Number),
    /// `1, 1`.
    Edge,
    /// `3, 2`.
    Reflect,
    /// `2, 1`.
    Symmetric,
    /// `2, 3`.
    Wrap,
}

impl Array {
    /// The array with so many more elements before and after each axis.
    pub fn pad(&self, widths: &[[usize; 2]], padding: Padding) -> Result<Self> {
        ensure!(
            widths.len() == self.ndim(),
            Shape,
            "pad: there are {} pairs of widths for {} axes",
            widths.len(),
            self.ndim()
        );
        self.storage("pad")?;
        let padded = |(extent, [before, after]): (&usize, &[usize; 2])| {
            extent.saturating_add(*before).saturating_add(*after)
        };
        let shape = PerAxis::from_iter(self.shape.iter().zip(widths).map(padded));
        if let Padding::Constant(value) = padding {
            let out = Self::full(self.stream(), &shape, value, self.dtype)?;
            let inside = self
                .shape
                .iter()
                .zip(widths)
                .map(|(extent, it)| Index::from(it[0]..it[0] + extent));
            return out.set(&Vec::from_iter(inside), self).map(|()| out);
        }
        let mut widened =
            (0..self.ndim()).filter(|axis| shape[*axis] != self.shape[*axis]).peekable();
        let start = if widened.peek().is_some() { self.clone() } else { self.copy()? };
        widened.try_fold(start, |array, axis| {
            let extent = self.shape[axis] as i64;
            ensure!(extent > 0, Shape, "pad: axis {axis} has no elements to repeat");
            let places = (Self::places(self.stream(), &[shape[axis]])? - widths[axis][0] as i64)?;
            let mirrored = |period: i64, last: i64| {
                let phase = (&places % period.max(1))?;
                array::minimum((last - &phase)?, phase)
            };
            let indices = match padding {
                Padding::Reflect => mirrored(2 * extent - 2, 2 * extent - 2)?,
                Padding::Symmetric => mirrored(2 * extent, 2 * extent - 1)?,
                Padding::Wrap => (&places % extent)?,
                _ => array::minimum(array::maximum(&places, 0)?, extent - 1)?,
            };
            array.take(&indices.evaluated("pad")?, axis as isize)
        })
    }
}
