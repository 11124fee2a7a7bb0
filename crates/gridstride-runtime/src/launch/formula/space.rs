//! The indices of a formula's launch, with as few axes as its operands allow.

use smallvec::{SmallVec, smallvec};

use super::{Formula, Indices, Operand, Step};
use crate::Result;

/// How many kept axes a program has room for, and as many reduced ones. Nearly every launch fits the
/// first, which has fewer arguments.
const DEPTHS: [usize; 2] = [4, 8];

#[derive(Clone)]
pub struct Axis {
    pub extent: usize,
    /// One for each operand.
    pub strides: SmallVec<[isize; 4]>,
}

pub type Axes = SmallVec<[Axis; 2]>;

/// In each list the fastest axis comes first. Only a formula without reductions has an empty one.
#[derive(Clone)]
pub struct Space {
    pub kept: Axes,
    pub reduced: Axes,
    /// Whether neighbours in memory lie along the first reduced axis, and not the first kept one.
    pub is_along: bool,
}

impl Axis {
    /// An axis along which nothing moves.
    pub fn still(extent: usize, operands: usize) -> Self {
        Self { extent, strides: smallvec![0; operands] }
    }

    fn is_continued_by(&self, next: &Self) -> bool {
        let reaches = self.strides.iter().map(|stride| stride.wrapping_mul(self.extent as isize));
        reaches.eq(next.strides.iter().copied())
    }

    /// How far apart an operand's elements lie. Those that are all the same one are no neighbours.
    pub fn distance(&self, operand: usize) -> usize {
        self.strides[operand].unsigned_abs().wrapping_sub(1)
    }
}

impl Operand<'_> {
    /// Its stride along the axis that has this many after it.
    #[inline]
    fn stride(&self, from_end: usize) -> isize {
        match self.shape.len().checked_sub(from_end + 1) {
            Some(axis) if self.shape[axis] != 1 => self.strides[axis],
            _ => 0,
        }
    }
}

impl Space {
    /// `None` if there is nothing to write.
    #[inline]
    pub fn new(formula: &Formula, indices: Indices<'_>, operands: &[Operand<'_>]) -> Option<Self> {
        let mut space = Self { kept: Axes::new(), reduced: Axes::new(), is_along: false };
        for (from_end, (axis, &extent)) in indices.shape.iter().enumerate().rev().enumerate() {
            let is_reduced = indices.reduced >> axis & 1 != 0;
            if extent == 0 && !is_reduced {
                return None;
            }
            if extent != 1 {
                let strides = operands.iter().map(|it| it.stride(from_end)).collect();
                let axes = if is_reduced { &mut space.reduced } else { &mut space.kept };
                axes.push(Axis { extent, strides });
            }
        }
        if space.kept.len() + space.reduced.len() > 1 {
            space.simplify(guide(formula, operands));
        }
        if space.reduced.iter().any(|axis| axis.extent == 0) {
            space.reduced = smallvec![Axis::still(0, operands.len())];
        }
        if space.kept.is_empty() {
            space.is_along = formula.reduces();
            space.kept.push(Axis::still(1, operands.len()));
        }
        if space.reduced.is_empty() && formula.reduces() {
            space.reduced.push(Axis::still(1, operands.len()));
        }
        Some(space)
    }

    /// Orders the axes as the operand `guide` lies in memory, and joins those that continue each other.
    fn simplify(&mut self, guide: Option<usize>) {
        let distance = |axis: &Axis| guide.map_or(0, |guide| axis.distance(guide));
        for axes in [&mut self.kept, &mut self.reduced] {
            axes.sort_by_key(distance);
            axes.dedup_by(|next, axis| {
                axis.is_continued_by(next).then(|| axis.extent *= next.extent).is_some()
            });
        }
        if let (Some(kept), Some(reduced)) = (self.kept.first(), self.reduced.first()) {
            self.is_along = distance(reduced) <= distance(kept);
        }
    }

    /// The axis along which a thread takes neighbours.
    pub fn lead(&self) -> &Axis {
        if self.is_along { &self.reduced[0] } else { &self.kept[0] }
    }

    /// The room for axes in its program.
    pub fn depth(&self) -> usize {
        DEPTHS[usize::from(self.kept.len().max(self.reduced.len()) > DEPTHS[0])]
    }

    /// Calls `launch` for parts of the space that a program has room for.
    pub(super) fn in_parts(
        &self,
        formula: &Formula,
        operands: &[Operand<'_>],
        launch: &mut dyn FnMut(&Self, &[Operand<'_>]) -> Result<()>,
    ) -> Result<()> {
        let most = DEPTHS[1];
        if self.reduced.len() > most {
            return Err(formula.signature.invalid(format!(
                "cannot reduce over more than {most} axes that do not continue each other in memory"
            )));
        }
        if self.kept.len() <= most {
            return launch(self, operands);
        }
        let shortest = (1..self.kept.len()).min_by_key(|&axis| self.kept[axis].extent);
        let (mut rest, mut operands) = (self.clone(), operands.to_vec());
        let Axis { extent, strides } = rest.kept.remove(shortest.expect("there are several"));
        (0..extent).try_for_each(|_| {
            rest.in_parts(formula, &operands, launch)?;
            operands.iter_mut().zip(&strides).for_each(|(it, stride)| it.origin += stride);
            Ok(())
        })
    }
}

/// The operand whose order in memory matters most: the largest that is reduced, or else the first
/// that is stored.
fn guide(formula: &Formula, operands: &[Operand<'_>]) -> Option<usize> {
    if !formula.reduces() {
        return formula.operands().position(|it| matches!(it.step, Step::Store(_)));
    }
    let size = |&position: &usize| {
        let Operand { shape, strides, .. } = operands[position];
        shape.iter().zip(strides).filter(|it| *it.1 != 0).map(|it| it.0).product::<usize>()
    };
    let loads =
        formula.steps[..formula.closing].iter().filter(|it| matches!(it.step, Step::Load(_)));
    loads.map(|it| it.operand).rev().max_by_key(size)
}
