//! Each frame's weights for the classes of its target. This is the only pass of the loss over all
//! scores, and the only one with `exp`.

use gridstride_lang::param::{Fixed, StorageMut};
use gridstride_lang::reducer::Max;
use gridstride_lang::{Float, Num, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Team, has_lanes, prepare_read, prepare_write};
use gridstride_runtime::{Buffer, Result, Stream};

use super::frames::teams;
use super::softmax::{Softmax, softmax, write_softmax};
use super::targets::{BLANK, Plan, Prepared};
use super::weight::Weight;
use super::window::{SEGMENT, segments};
use super::{Reduction, Rows, Scores};

/// A frame has a multiple of this many slots, so that a CPU's loop over them is all vectors.
const VECTOR: usize = 8;

/// For each item, frame and slot. An item's neutral frames are there too, to the end of a segment.
#[device]
pub struct Emissions<'a, W: Float<Wide = W>> {
    pub weights: &'a [Weight<W>],
    pub frames: usize,
    pub slots: usize,
}

#[device]
impl<W: Float<Wide = W>> Emissions<'_, W> {
    /// Where a frame's weights start.
    pub fn place(&self, item: usize, frame: usize) -> usize {
        (item * self.frames + frame) * self.slots
    }

    /// # Safety
    ///
    /// The item has this frame, which may be neutral, and this slot.
    pub unsafe fn get(&self, item: usize, frame: usize, slot: usize) -> Weight<W> {
        // SAFETY: the caller's promise.
        unsafe { *self.weights.get_unchecked(self.place(item, frame) + slot) }
    }
}

pub struct Emitted<W: Float> {
    weights: Buffer<Weight<W>>,
    /// For each item, and each of `frames`. A score at the peak has a weight of 1. The total of
    /// log-weights counts as 1, and that of a frame without meaning is NaN.
    pub scales: Buffer<Softmax<W>>,
    pub frames: usize,
    slots: usize,
}

impl<W: Float<Wide = W>> Emitted<W> {
    /// While it has each frame at hand, it also writes the softmax, which is most of any
    /// `gradient`.
    pub unsafe fn new<T: Float<Wide = W>>(
        stream: &Stream,
        scores: Scores<'_>,
        (targets, longest): (&Prepared, usize),
        (gradient, reduction): (Option<Scores<'_>>, Reduction),
    ) -> Result<Self> {
        let Scores { rows, are_logits, .. } = scores;
        let frames = segments(rows.frames) * SEGMENT;
        let (count, slots) =
            (rows.items * frames, rows.classes.min(longest + 1).next_multiple_of(VECTOR));
        // SAFETY: the caller's promise. What no team writes is beyond its item, and is not read.
        unsafe {
            let mut weights = Buffer::uninit(stream, count.saturating_mul(slots))?;
            let mut scales = Buffer::uninit(stream, count)?;
            let pack = gradient.map_or(usize::MAX, Scores::pack).min(scores.pack());
            let (mut out, mut nowhere) =
                (gradient.map(|it| it.write()).transpose()?, Buffer::zeros(stream, 0)?);
            let out = out.as_mut().map_or(&mut nowhere as &mut dyn StorageMut<T>, |it| it);
            let out_rows = gradient.map_or(rows, |it| it.rows);
            emit::launch::<T>(
                stream,
                teams(count, if are_logits { rows.classes } else { slots }),
                (
                    (&scores.read()?, rows, are_logits),
                    (Fixed(scores.group()), Fixed(pack)),
                    (targets.plan(), frames, slots),
                    &mut weights,
                    &mut scales,
                    (out, out_rows, reduction),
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
/// There is a team, a scale and `slots` weights for each of `frames` frames of each item. The
/// frames on both sides are whole groups and packs, and are aligned to a pack.
#[kernel]
unsafe fn emit<T: Float>(
    mut team: Team,
    (x, rows, are_logits): (&[T], Rows, bool),
    (Fixed(group), Fixed(pack)): (Fixed<usize>, Fixed<usize>),
    (plan, frames, slots): (Plan, usize, usize),
    weights: SharedSlice<Weight<T::Wide>>,
    scales: SharedSlice<Softmax<T::Wide>>,
    (out, out_rows, reduction): (SharedSlice<T>, Rows, Reduction),
) {
    let (index, frame) = (team.index() / frames, team.index() % frames);
    let (item, own) = (plan.items[index], team.index());
    // SAFETY: the caller's promise, and no item has more slots.
    let put = |slot: usize, weight| unsafe { weights.set(own * slots + slot, weight) };
    if frame >= item.frames {
        if frame < segments(item.frames) * SEGMENT {
            team.for_each(0..item.slots, |slot| put(slot, Weight::<T::Wide>::of(slot == BLANK)));
        }
        return;
    }
    if !has_lanes() {
        prepare_read(x, rows.upcoming::<T>(index, frame));
        prepare_write(out, out_rows.upcoming::<T>(index, frame));
    }
    let (row, zero) = (rows.of(x, index, frame), T::Wide::ZERO);
    let classes = &plan.classes[index * plan.pitch..index * plan.pitch + item.slots];
    let score = |slot: usize| row[classes[slot.min(classes.len() - 1)] as usize].wide();
    let scale = if are_logits {
        // SAFETY: the caller's promise.
        unsafe { softmax(&mut team, row, (group, pack)) }
    } else {
        let best = team.reduce(0..item.slots, Max, score);
        let peak = if best == T::Wide::LOWEST { zero } else { best };
        Softmax { peak, log_total: if peak.is_finite() { zero } else { f64::NAN as T::Wide } }
    };
    if !out.is_empty() {
        let factor = reduction.share(item.labels, rows.items) as T::Wide;
        // SAFETY: the caller's promise.
        unsafe {
            write_softmax(
                &mut team,
                (row, pack),
                (scale, factor),
                (out, out_rows.start(index, frame)),
            )
        };
    }
    // With the gathering apart, the exponentials vectorise.
    let padded = item.slots.next_multiple_of(VECTOR);
    team.for_each(0..padded, |slot| put(slot, Weight { mantissa: score(slot), exponent: zero }));
    // SAFETY: the caller's promise.
    unsafe {
        let gathered = |slot: usize| weights.get(own * slots + slot).mantissa;
        team.for_each(0..padded, |slot| put(slot, Weight::exp(gathered(slot) - scale.peak)));
        team.broadcast(|| scales.set(own, scale));
    }
}
