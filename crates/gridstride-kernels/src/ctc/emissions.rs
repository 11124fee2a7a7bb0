//! Each frame's weights for the classes of its target. This is the only pass of the loss over all
//! scores, and the only one with `exp`.

use gridstride_lang::reducer::Max;
use gridstride_lang::{Float, Num, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::Team;
use gridstride_runtime::{Buffer, Result, Stream};

use super::frames::{Softmax, softmax, teams};
use super::targets::{BLANK, NOTHING, Plan, Prepared};
use super::weight::Weight;
use super::window::{SEGMENT, segments};
use super::{Rows, Scores};

/// What was taken out of a frame's scores.
#[device]
#[derive(Clone, Copy)]
pub struct Scale<W: Float> {
    /// Zeros, for log-weights.
    pub softmax: Softmax<W>,
    /// The score whose weight is 1. It is NaN if the frame has no meaning.
    pub top: W,
}

/// For each item, frame and slot. An item's neutral frames are there too, to the end of a segment.
#[device]
pub struct Emissions<'a, W: Float<Wide = W>> {
    pub weights: &'a [Weight<W>],
    pub frames: usize,
    pub slots: usize,
}

pub struct Emitted<W: Float> {
    weights: Buffer<Weight<W>>,
    /// For each item, and each of `frames`.
    pub scales: Buffer<Scale<W>>,
    pub frames: usize,
    slots: usize,
}

impl<W: Float<Wide = W>> Emitted<W> {
    pub unsafe fn new<T: Float<Wide = W>>(
        stream: &Stream,
        scores: Scores<'_>,
        (targets, longest): (&Prepared, usize),
    ) -> Result<Self> {
        let Scores { rows, are_logits, .. } = scores;
        let frames = segments(rows.frames) * SEGMENT;
        let (count, slots) = (rows.items * frames, BLANK + rows.classes.min(longest + 1));
        // SAFETY: the caller's promise. What no team writes is beyond its item, and is not read.
        unsafe {
            let mut weights = Buffer::uninit(stream, count.saturating_mul(slots))?;
            let mut scales = Buffer::uninit(stream, count)?;
            emit::launch::<T>(
                stream,
                teams(count, if are_logits { rows.classes } else { slots }),
                (
                    (&scores.read()?, rows, are_logits),
                    targets.plan(),
                    (frames, slots),
                    &mut weights,
                    &mut scales,
                ),
            )?;
            Ok(Self { weights, scales, frames, slots })
        }
    }

    pub fn table(&self) -> EmissionsArg<'_, W> {
        EmissionsArg { weights: &self.weights, frames: self.frames, slots: self.slots }
    }
}

/// # Safety
///
/// There is a team, a scale and `slots` weights for each of `frames` frames of each item.
#[kernel]
unsafe fn emit<T: Float>(
    mut team: Team,
    (x, rows, are_logits): (&[T], Rows, bool),
    plan: Plan,
    (frames, slots): (usize, usize),
    weights: SharedSlice<Weight<T::Wide>>,
    scales: SharedSlice<Scale<T::Wide>>,
) {
    let (index, frame) = rows.at_turn(team.index(), frames);
    let (item, own) = (plan.items[index], index * frames + frame);
    // SAFETY: the caller's promise, and no item has more slots.
    let put = |slot: usize, weight| unsafe { weights.set(own * slots + slot, weight) };
    if frame >= item.frames {
        if frame < segments(item.frames) * SEGMENT {
            team.for_each(0..item.slots, |slot| put(slot, Weight::<T::Wide>::of(slot == BLANK)));
        }
        return;
    }
    let (row, zero) = (rows.of(x, index, frame), T::Wide::ZERO);
    let softmax =
        if are_logits { softmax(&mut team, row) } else { Softmax { peak: zero, log_total: zero } };
    let classes = &plan.classes[index * plan.pitch..index * plan.pitch + item.slots];
    let score = |slot: usize| row[classes[slot] as usize].wide();
    let best = team.reduce(BLANK..item.slots, Max, score);
    let top = if best == T::Wide::LOWEST { zero } else { best };
    team.for_each(BLANK..item.slots, |slot| put(slot, Weight::exp(score(slot) - top)));
    let top = if top.is_finite() { top } else { f64::NAN as T::Wide };
    team.broadcast(|| {
        put(NOTHING, Weight::<T::Wide>::of(false));
        // SAFETY: the caller's promise.
        unsafe { scales.set(own, Scale { softmax, top }) }
    });
}
