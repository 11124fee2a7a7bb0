//! Runs a formula on *tiles*: small rectangles of indices, whose values stay in the nearest cache.

mod machine;
mod reduce;
mod registers;

use smallvec::SmallVec;

use super::{catch, for_each_job};
use crate::launch::formula::{Axis, Formula, Indices, Operand, Space};
use crate::{Memory, Result};
use machine::{Machine, Tile};
pub use registers::Registers;

/// Where an operand is transposed, a tile has this many columns, and so several rows.
const TRANSPOSED_COLUMNS: usize = 32;
/// The fewest indices for which a machine is set up, since that takes as long as a tile.
const LEAST_JOB: usize = 1 << 13;

type Places = SmallVec<[isize; 8]>;

/// Axes whose first is cut into stretches of `span` indices.
struct Stretches<'a> {
    first: &'a Axis,
    span: usize,
    /// The number of stretches along the first axis.
    count: usize,
}

impl<'a> Stretches<'a> {
    fn new(first: &'a Axis, most: usize) -> Self {
        match first.extent {
            0 => Self { first, span: 1, count: 0 },
            span if span <= most => Self { first, span, count: 1 },
            extent => Self { first, span: most, count: extent.div_ceil(most) },
        }
    }

    /// Moves `places` to the stretch that `index` begins with. Returns its length, and what is left
    /// of the index.
    #[inline]
    fn locate(&self, index: usize, places: &mut [isize]) -> (usize, usize) {
        if self.count == 1 {
            return (self.span, index);
        }
        let start = index % self.count * self.span;
        advance(places, self.first, start);
        (self.span.min(self.first.extent - start), index / self.count)
    }
}

fn advance(places: &mut [isize], axis: &Axis, steps: usize) {
    places
        .iter_mut()
        .zip(&axis.strides)
        .for_each(|(place, stride)| *place += stride * steps as isize);
}

/// Moves `places` to the flat `index` among `axes`.
fn locate<'a>(axes: impl IntoIterator<Item = &'a Axis>, mut index: usize, places: &mut [isize]) {
    for axis in axes {
        advance(places, axis, index % axis.extent);
        index /= axis.extent;
    }
}

fn origins(operands: &[Operand<'_>]) -> Places {
    operands.iter().map(|operand| operand.origin).collect()
}

/// # Safety
///
/// As for [`Formula::launch`], with operands in host memory.
#[inline]
pub unsafe fn run(formula: &Formula, indices: Indices<'_>, operands: &[Operand<'_>]) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(outcome) = call_directly(formula, indices, operands) {
            return outcome;
        }
        match Space::new(formula, indices, operands) {
            Some(space) if formula.reduces() => reduce::run(formula, &space, operands),
            Some(space) => map(formula, &space, operands, indices.is_in_place),
            None => Ok(()),
        }
    }
}

/// One function of small, contiguous arrays needs no tiles, whose set-up would take longer than it.
#[inline]
unsafe fn call_directly(
    formula: &Formula,
    indices: Indices<'_>,
    operands: &[Operand<'_>],
) -> Option<Result<()>> {
    let function = formula.registers.sole_function.filter(|_| !indices.is_in_place)?;
    let (out, inputs) = operands.split_last()?;
    let mut axes = indices.shape.iter().zip(out.strides).rev();
    let len = axes
        .try_fold(1, |len, (extent, stride)| (*stride == len as isize).then_some(len * extent))?;
    let is_alike =
        |it: &Operand<'_>| it.shape.iter().eq(indices.shape) && it.strides.iter().eq(out.strides);
    if len > formula.registers.tile_len || !inputs.iter().all(is_alike) {
        return None;
    }
    let start = |it: &Operand<'_>, size: usize| {
        it.memory.map_or(0, Memory::address).wrapping_add_signed((it.origin * size as isize) as i64)
            as *mut u8
    };
    let args = std::array::from_fn(|k| {
        inputs.get(k).map_or(std::ptr::null(), |it| start(it, function.params[k].size))
    });
    // SAFETY: the caller's promise.
    Some(catch(formula.name(), || unsafe {
        (function.run)(args, start(out, function.result.size), len)
    }))
}

unsafe fn map(
    formula: &Formula,
    space: &Space,
    operands: &[Operand<'_>],
    is_in_place: bool,
) -> Result<()> {
    let (lead, others, most) = (&space.kept[0], &space.kept[1..], formula.registers.tile_len);
    let is_nearer = |axis: &Axis| {
        (0..operands.len()).any(|it| lead.strides[it] != 0 && axis.distance(it) < lead.distance(it))
    };
    let transposed = others.iter().position(is_nearer);
    let columns =
        Stretches::new(lead, if transposed.is_some() { TRANSPOSED_COLUMNS } else { most });
    let (second, still) = (transposed.unwrap_or(0), Axis::still(1, operands.len()));
    let rows = match others.get(second) {
        Some(axis) => Stretches::new(axis, most / columns.span),
        None => Stretches::new(&still, 1),
    };
    let rest = || others.iter().enumerate().filter(|it| it.0 != second).map(|it| it.1);

    let tiles = columns.count * rows.count * rest().map(|axis| axis.extent).product::<usize>();
    let (tile_len, [steps, _]) = (columns.span * rows.span, formula.phases());
    let per_job = LEAST_JOB.div_ceil(tile_len.max(1));
    for_each_job(formula.name(), tiles.div_ceil(per_job), per_job * tile_len, &|jobs| {
        // SAFETY: the caller's promise, and tiles share no index.
        unsafe {
            let mut machine = Machine::new(formula, operands, tile_len, is_in_place);
            for tile in jobs.start * per_job..tiles.min(jobs.end * per_job) {
                let mut places = origins(operands);
                let (width, tile) = columns.locate(tile, &mut places);
                let (height, tile) = rows.locate(tile, &mut places);
                locate(rest(), tile, &mut places);
                let (shape, axes) = ([height, width], [rows.first, lead]);
                machine.run(steps.clone(), &Tile { shape, axes, places: &places, is_along: false });
            }
        }
    })
}
