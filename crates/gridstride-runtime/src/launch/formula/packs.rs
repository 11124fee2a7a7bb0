//! Cuts a launch's leading axis into *packs*: the items that a GPU's thread takes at a time.
//!
//! If every array is aligned and contiguous along that axis, the items of a pack are neighbours, and
//! move in one access. Otherwise they lie apart, so that those of neighbouring threads are neighbours:
//! within a stretch that a warp shares, or evenly over the whole axis. One program has both ways.

use gridstride_lang::ir::WARP_SIZE;
use gridstride_lang::param::Binder;

use super::{Axis, Formula, Operand, Space, Step, Typed};
use crate::launch::arguments::Arguments;
use crate::launch::elementwise::PACK_BYTES;

/// The most items in a pack of a formula that reduces, since each has totals of its own.
const MOST_TOTALS: usize = 8;

/// The steps that can move a pack in one access.
fn moves(steps: &[Typed]) -> impl Iterator<Item = &Typed> {
    steps.iter().filter(|it| matches!(it.step, Step::Load(_) | Step::Store(_)))
}

impl Formula {
    /// The number of items in a pack.
    pub(super) fn width(&self) -> usize {
        let largest = moves(&self.steps).map(|it| it.ty.size).max();
        let width = PACK_BYTES / largest.unwrap_or(size_of::<u32>());
        if self.reduces() { width.min(MOST_TOTALS) } else { width }
    }
}

/// How a launch's leading axis is cut into packs.
#[derive(Clone, Copy)]
pub struct Packs {
    pub count: usize,
    pub are_neighbours: bool,
    /// If the axis is a kept one, so many packs in a row share a stretch of it.
    sharing: Option<usize>,
}

impl Packs {
    pub fn new(formula: &Formula, space: &Space, operands: &[Operand<'_>]) -> Self {
        let (width, lead) = (formula.width(), space.lead());
        let [early, _] = formula.phases();
        let steps = if space.is_along { &formula.steps[early] } else { &formula.steps[..] };
        let is_aligned = |Typed { ty, operand, .. }: &Typed| {
            let Operand { memory, origin, .. } = operands[*operand];
            let others =
                space.kept.iter().chain(&space.reduced).filter(|it| !std::ptr::eq(*it, lead));
            let places = others.fold(origin, |all, axis| all | axis.strides[*operand]) as usize;
            let bytes = places.wrapping_mul(ty.size) | memory.map_or(0, |it| it.address() as usize);
            lead.strides[*operand] == 1 && bytes & (width * ty.size - 1) == 0
        };
        let are_neighbours = moves(steps).all(is_aligned);
        let sharing = match are_neighbours {
            _ if space.is_along => None,
            true => Some(1),
            false => (lead.extent >= WARP_SIZE * width).then_some(WARP_SIZE),
        };
        let count = sharing.map_or(lead.extent.div_ceil(width), |packs| {
            lead.extent / (packs * width) * packs + packs.min(lead.extent % (packs * width))
        });
        Self { count, are_neighbours, sharing }
    }

    /// Binds the parameters of a [`Body`](super::body::Body).
    pub fn bind(
        self,
        formula: &Formula,
        space: &Space,
        operands: &[Operand<'_>],
        arguments: &mut Arguments<'_>,
    ) {
        let (width, lead, depth) = (formula.width(), space.lead(), space.depth());
        let (scale, spread, stretches) = match self.sharing {
            Some(packs) => (1, packs, !(packs - 1)),
            None if self.are_neighbours => (width, 1, 0),
            None => (1, self.count, 0),
        };
        let (whole, full) = match self.sharing {
            _ if self.are_neighbours => (lead.extent / width, 0),
            Some(packs) => (0, lead.extent / (packs * width) * packs),
            None => (0, lead.extent.saturating_sub((width - 1) * spread)),
        };
        [lead.extent, scale, spread, stretches, whole, full]
            .into_iter()
            .for_each(|it| arguments.size(it));

        let groups = &[&space.kept, &space.reduced][..1 + usize::from(formula.reduces())];
        let is_lead = |axis: &Axis| std::ptr::eq(axis, lead);
        for axes in groups {
            let count = |axis: &Axis| if is_lead(axis) { self.count } else { axis.extent };
            arguments.size(axes.len());
            (0..depth - 1).for_each(|k| arguments.size(axes.get(k).map_or(1, count)));
        }
        for (typed, operand) in formula.operands().zip(operands) {
            if let Step::Scalar(ty) = typed.step {
                operand.value[..ty.0.count()].iter().for_each(|word| arguments.scalar(*word));
                continue;
            }
            typed.bind_memory(operand, arguments);
            arguments.size(operand.origin as usize);
            if let Step::Single(_) = typed.step {
                continue;
            }
            let stride =
                |axis: &Axis, by: usize| (axis.strides[typed.operand] as usize).wrapping_mul(by);
            arguments.size(stride(lead, spread));
            for axes in groups {
                let step = |axis: &Axis| stride(axis, if is_lead(axis) { scale } else { 1 });
                (0..depth).for_each(|k| arguments.size(axes.get(k).map_or(0, step)));
            }
        }
    }
}
