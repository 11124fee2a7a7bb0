//! A batch's scores, and what the softmax of each frame needs.

use gridstride_lang::reducer::Min;
use gridstride_lang::{Float, Num};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Team, TeamSlice, WARP_SIZE};
use gridstride_runtime::{Buffer, Memory, Result, Stream, Teams};

use super::softmax::{Softmax, softmax};
use crate::DType;
use crate::arguments::{Span, SpanMut};
use crate::with_float;

const FRAMES_AHEAD: usize = 2;
/// The processor follows a frame that goes on beyond these.
const UPCOMING_BYTES: usize = 192;

/// Where each frame of each item starts. Its classes are neighbours.
#[device]
#[derive(Clone, Copy)]
pub struct Rows {
    /// The number of frames.
    pub frames: usize,
    /// The number of items.
    pub items: usize,
    /// The number of classes.
    pub classes: usize,
    /// The place of the first score.
    pub origin: usize,
    /// The distance from frame to frame, which wraps.
    pub frame_step: usize,
    /// The same from item to item.
    pub item_step: usize,
}

#[device]
impl Rows {
    pub(super) fn start(self, item: usize, frame: usize) -> usize {
        self.origin + item * self.item_step + frame * self.frame_step
    }

    pub(super) fn of<T>(self, x: &[T], item: usize, frame: usize) -> &[T] {
        let start = self.start(item, frame);
        &x[start..start + self.classes]
    }

    /// The start and the length of what a CPU should fetch while it is at this frame. An item's
    /// frames may lie pages apart, so the processor does not foresee that.
    pub(super) fn upcoming<T>(self, item: usize, frame: usize) -> (usize, usize) {
        (self.start(item, frame + FRAMES_AHEAD), const { UPCOMING_BYTES / size_of::<T>() })
    }
}

/// The scores of a batch, or their gradient.
#[derive(Clone, Copy)]
pub struct Scores<'a> {
    /// Where they are.
    pub memory: &'a Memory,
    /// A float type.
    pub dtype: DType,
    /// Their places in the memory.
    pub rows: Rows,
    /// Whether they are logits, and not log-weights that are taken as they are.
    pub are_logits: bool,
}

impl<'a> Scores<'a> {
    fn len(self) -> usize {
        self.memory.region(self.dtype.size()).len
    }

    /// The most that [`pack`](Self::pack) can be for this many classes.
    pub(super) fn group(self) -> usize {
        1 << (self.rows.classes | (16 / self.dtype.size())).trailing_zeros()
    }

    /// The most scores that a GPU can move at once, all through each frame.
    pub(super) fn pack(self) -> usize {
        let Rows { classes, origin, frame_step, item_step, .. } = self.rows;
        let start = (self.memory.address() as usize | 16) / self.dtype.size();
        1 << (start | classes | origin | frame_step | item_step).trailing_zeros()
    }

    /// All of the memory.
    pub(super) unsafe fn read<T: Float>(self) -> Result<Span<'a, T>> {
        // SAFETY: the caller's promise.
        unsafe { self.memory.span(0, self.len()) }
    }

    pub(super) unsafe fn write<T: Float>(self) -> Result<SpanMut<'a, T>> {
        // SAFETY: the caller's promise.
        unsafe { self.memory.span(0, self.len()) }
    }
}

/// Teams that each go through `len` values.
pub fn teams(count: usize, len: usize) -> Teams {
    Teams::new(count).size((len / 32).next_power_of_two().clamp(WARP_SIZE, 256))
}

/// One frame, as alignment and decoding see it.
#[device]
#[derive(Clone, Copy)]
pub struct Frame {
    /// The greatest score. It is NaN if a score is NaN or infinitely good.
    pub peak: f64,
    /// What turns a score into a log-probability when it is added.
    pub shift: f64,
    /// The first class with the greatest score.
    pub best: u32,
}

#[kernel]
fn survey_frame<T: Float>(
    mut team: Team,
    (x, rows): (&[T], Rows),
    lengths: &[usize],
    are_logits: bool,
    mut out: TeamSlice<Frame>,
) {
    let (item, frame) = (team.index() / rows.frames, team.index() % rows.frames);
    let mut found = Frame { peak: 0.0, shift: 0.0, best: 0 };
    if frame < lengths[item] {
        let row = rows.of(x, item, frame);
        // SAFETY: any row is packs of one.
        let Softmax { peak, log_total } = unsafe { softmax(&mut team, row, (1, 1)) };
        let is_sound = if are_logits { peak.is_finite() } else { peak < T::Wide::HIGHEST };
        found.peak = if is_sound { peak as f64 } else { f64::NAN };
        found.shift = if are_logits { -(peak as f64) - log_total as f64 } else { 0.0 };
        found.best = team.reduce(0..row.len(), Min, |class| {
            if row[class].wide() < peak { u32::MAX } else { class as u32 }
        });
    }
    team.set(&mut out, 0, found);
}

/// The frames of the first item, then those of the second, and so on. Beyond its item's length, a
/// frame is zeros.
pub unsafe fn survey(
    stream: &Stream,
    scores: Scores<'_>,
    lengths: &Buffer<usize>,
) -> Result<Buffer<Frame>> {
    let (rows, count) = (scores.rows, scores.rows.items * scores.rows.frames);
    // SAFETY: the caller's promise, and each team writes its frame.
    unsafe {
        let mut frames = Buffer::uninit(stream, count)?;
        with_float!(
            scores.dtype,
            survey_frame::launch::<T>(
                stream,
                teams(count, rows.classes),
                ((&scores.read()?, rows), lengths, scores.are_logits, frames.rows(1)),
            )?
        );
        Ok(frames)
    }
}
