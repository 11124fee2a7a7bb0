//! Runs a formula that reduces.
//!
//! A tile spans the first kept axis and the first reduced one, and has a total for each kept index.
//! Where a stretch of kept indices has many tiles, they go in *chunks*, whose totals are then
//! combined in pairs. The chunks depend on the shape alone, so the bits do not depend on the threads.

use super::super::{for_each_job, reserved_vec};
use super::{Machine, Places, Stretches, Tile, locate, origins};
use crate::Result;
use crate::cpu::{ALIGNMENT, Line};
use crate::launch::formula::{Axis, Formula, Operand, Space};

/// A total takes about this many values in turn: too few to drift, and enough to pay for a chunk.
const TURNS: usize = 128;
const LEAST_TILES: usize = 4;

struct Job<'a> {
    formula: &'a Formula,
    space: &'a Space,
    operands: &'a [Operand<'a>],
    kept: Stretches<'a>,
    reduced: Stretches<'a>,
}

/// # Safety
///
/// As for [`Formula::launch`], with operands in host memory.
pub unsafe fn run(formula: &Formula, space: &Space, operands: &[Operand<'_>]) -> Result<()> {
    let most = formula.registers.tile_len;
    let lead = Stretches::new(space.lead(), most);
    let (kept, reduced) = match space.is_along {
        true => (Stretches::new(&space.kept[0], most / lead.span), lead),
        false => {
            let reduced = Stretches::new(&space.reduced[0], most / lead.span);
            (lead, reduced)
        }
    };
    let rest = |axes: &[Axis]| axes[1..].iter().map(|axis| axis.extent).product::<usize>();
    let (stretches, tiles) = (kept.count * rest(&space.kept), reduced.count * rest(&space.reduced));
    let per_chunk = (TURNS / if space.is_along { 1 } else { reduced.span }).max(LEAST_TILES);
    let (chunks, tile_len) = (tiles.div_ceil(per_chunk), kept.span * reduced.span);
    let (name, span, job) =
        (formula.name(), kept.span, Job { formula, space, operands, kept, reduced });
    // SAFETY: the caller's promise.
    let machine = || unsafe { Machine::new(formula, operands, tile_len, false) };

    if chunks <= 1 {
        return for_each_job(name, stretches, tile_len * tiles, &|stretches| {
            let mut machine = machine();
            // SAFETY: the caller's promise, and each stretch comes once.
            stretches.for_each(|stretch| unsafe {
                job.add(&mut machine, stretch, 0..tiles);
                job.close(&mut machine, stretch);
            });
        });
    }

    // Each reduction has a part of its own: a row of totals for each chunk of each stretch.
    let size: usize = formula.reductions().map(|it| it.1.value.size.next_multiple_of(8)).sum();
    let mut memory = reserved_vec::<Line>((stretches * chunks * span * size).div_ceil(ALIGNMENT))?;
    let start = memory.as_mut_ptr() as usize;
    let parts = |stretch: usize, chunk: usize| {
        formula.reductions().scan(
            start + (stretch * chunks + chunk) * span * size,
            move |at, (position, it)| {
                let part = std::mem::replace(at, *at + span * it.value.size.next_multiple_of(8));
                Some((position, it, part as *mut u8))
            },
        )
    };
    // Neighbouring jobs are neighbours in memory.
    let split = |it: usize| {
        if space.is_along { (it / chunks, it % chunks) } else { (it % stretches, it / stretches) }
    };
    for_each_job(name, stretches * chunks, tile_len * per_chunk, &|jobs| {
        let mut machine = machine();
        // SAFETY: the caller's promise, and each chunk comes once and has its own parts.
        jobs.map(split).for_each(|(stretch, chunk)| unsafe {
            job.add(&mut machine, stretch, chunk * per_chunk..tiles.min((chunk + 1) * per_chunk));
            for (position, reduction, part) in parts(stretch, chunk) {
                part.copy_from(machine.register(position), span * reduction.value.size);
            }
        });
    })?;
    for_each_job(name, stretches, chunks * span, &|stretches| {
        let mut machine = machine();
        // SAFETY: the caller's promise. Each part has been written, and each stretch comes once.
        stretches.for_each(|stretch| unsafe {
            for distance in (0..chunks.next_power_of_two().ilog2()).map(|level| 1 << level) {
                for chunk in (0..chunks - distance).step_by(2 * distance) {
                    for ((_, it, left), (.., right)) in
                        parts(stretch, chunk).zip(parts(stretch, chunk + distance))
                    {
                        (it.add_columns)(left, right, [1, span]);
                    }
                }
            }
            for (position, reduction, part) in parts(stretch, 0) {
                machine.register(position).copy_from(part, span * reduction.value.size);
            }
            job.close(&mut machine, stretch);
        });
    })
}

impl Job<'_> {
    /// The places at which a stretch of kept indices starts, and its length.
    fn start(&self, stretch: usize) -> (Places, usize) {
        let mut places = origins(self.operands);
        let (len, rest) = self.kept.locate(stretch, &mut places);
        locate(&self.space.kept[1..], rest, &mut places);
        (places, len)
    }

    /// Sets the machine's totals to those of some tiles of a stretch.
    unsafe fn add(&self, machine: &mut Machine<'_>, stretch: usize, tiles: std::ops::Range<usize>) {
        let ((start, kept), [steps, _]) = (self.start(stretch), self.formula.phases());
        for (position, reduction) in self.formula.reductions() {
            // SAFETY: a register has room for a tile.
            unsafe { (reduction.reset)(machine.register(position), self.kept.span) };
        }
        for tile in tiles {
            let (mut places, is_along) = (Places::from_slice(&start), self.space.is_along);
            let (reduced, rest) = self.reduced.locate(tile, &mut places);
            locate(&self.space.reduced[1..], rest, &mut places);
            let (mut shape, mut axes) = ([kept, reduced], [self.kept.first, self.reduced.first]);
            if !is_along {
                shape.reverse();
                axes.reverse();
            }
            // SAFETY: the caller's promise.
            unsafe { machine.run(steps.clone(), &Tile { shape, axes, places: &places, is_along }) };
        }
    }

    /// Runs the closing steps on the machine's totals.
    unsafe fn close(&self, machine: &mut Machine<'_>, stretch: usize) {
        let ((places, len), [_, closing]) = (self.start(stretch), self.formula.phases());
        let tile =
            Tile { shape: [1, len], axes: [self.kept.first; 2], places: &places, is_along: false };
        // SAFETY: the caller's promise.
        unsafe { machine.run(closing, &tile) };
    }
}
