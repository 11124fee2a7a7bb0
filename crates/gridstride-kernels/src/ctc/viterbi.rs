//! Forced alignment: the best path through each item's states, in `f64`.
//!
//! No move is stored. The sweep keeps the scores between segments, and the way back finds the moves
//! again in the one window of each segment that can lead to where it is. If even those scores are too
//! many, they are kept between *chapters*, and each chapter is swept again when its turn comes.
//!
//! Neither pass has a check, and each divides by its arguments alone. With a check, a GPU's compiler
//! puts off the loads of later frames until they are needed, and each barrier must look for a fault.

use gridstride_lang::param::Fixed;
use gridstride_lang::{Float, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Tile, TileArray, has_lanes, start_loads};
use gridstride_runtime::{Buffer, DeviceId, Result, Stream, Tiling};

use super::{Frame, Rows, Scores};
use crate::with_float;

/// The label that matches any frame.
pub const WILDCARD: u32 = u32::MAX;
/// How much worse it scores than the frame's best class, so that it takes only what nothing else does.
const WILDCARD_COST: f64 = 1.0 / 1024.0;
/// The frames whose scores a GPU loads at once. It divides the frames of a segment.
const AHEAD: usize = 16;

/// The targets of a batch, on the host. They have been checked.
pub struct Transcripts<'a> {
    /// The labels of each item.
    pub labels: &'a [Vec<u32>],
    /// The number of its frames.
    pub frames: &'a [usize],
    /// The class of the blank.
    pub blank: usize,
}

/// The best paths. The first two have an entry for each item and each frame of the scores.
pub struct Paths {
    /// Twice the pair, plus one for its label.
    pub states: Vec<u32>,
    /// The log-probability of that state's class. A wildcard has that of the best class.
    pub scores: Vec<f64>,
    /// For each item: the state before its first frame, which is 0 if it has a path.
    pub origins: Vec<u32>,
}

#[device]
#[derive(Clone, Copy)]
struct Item {
    frames: usize,
    pairs: usize,
    /// The place of its first pair among those of all items.
    first: usize,
}

#[device]
#[derive(Clone, Copy)]
struct Layout {
    /// The frames of a segment, and the segments of a chapter.
    segment: usize,
    chapter: usize,
    /// The pairs of all items.
    pairs: usize,
}

#[device]
impl Layout {
    /// Where the scores of the blanks before this segment are kept. Those of the labels follow.
    fn row(self, segment: usize) -> usize {
        let (chapter, within) = (segment / self.chapter, segment % self.chapter);
        2 * self.pairs * if within == 0 { self.chapter + chapter } else { within }
    }
}

#[device]
struct Problem<'a, T: Float> {
    x: &'a [T],
    rows: Rows,
    frames: &'a [Frame],
    items: &'a [Item],
    /// For each pair. The last of an item has the blank in place of a label.
    classes: &'a [u32],
    blank: usize,
    layout: Layout,
}

/// Finds the paths for scores with these `frames`. It keeps about `memory` bytes of scores, or
/// what the square root of the number of segments needs, if that is more. It waits.
pub unsafe fn best_paths(
    stream: &Stream,
    (scores, frames): (Scores<'_>, &Buffer<Frame>),
    Transcripts { labels, frames: lengths, blank }: Transcripts<'_>,
    memory: usize,
) -> Result<Paths> {
    let (mut items, mut classes) = (Vec::new(), Vec::new());
    for (labels, &frames) in labels.iter().zip(lengths) {
        items.push(Item { frames, pairs: labels.len() + 1, first: classes.len() });
        classes.extend(labels.iter().copied().chain([blank as u32]));
    }
    let ends = Vec::from_iter(labels.iter().map(|labels| 2 * labels.len() as u32));
    let (widest, count) = (labels.iter().map(Vec::len).max().unwrap_or(0) + 1, items.len());

    // The frames of a segment, the pairs of a window of the sweep, and those of one of the way back.
    let (segment, wide, narrow) = match stream.device() {
        DeviceId::Cpu => (512, Tiling::new(1, 4096, 1), Tiling::new(1, 513, 1)),
        DeviceId::Sim => (16, Tiling::new(32, 1, 1), Tiling::new(32, 1, 1)),
        // With few windows, each has a multiprocessor anyway, and a narrow one is quicker.
        _ if count * widest <= 8192 => (176, Tiling::new(256, 1, 1), Tiling::new(192, 1, 1)),
        _ => (176, Tiling::new(384, 1, 1), Tiling::new(192, 1, 1)),
    };
    let segments = lengths.iter().max().unwrap_or(&0) / segment + 1;
    let affordable = memory / (2 * size_of::<f64>() * classes.len().max(1));
    let chapter = match affordable {
        rows if rows > segments => segments,
        rows => (rows / 2).max(segments.isqrt()),
    };
    let layout = Layout { segment, chapter, pairs: classes.len() };
    let (chapters, windows) = (segments.div_ceil(chapter), widest.div_ceil(wide.len() - segment));

    let (items, classes) =
        (Buffer::from_slice(stream, &items)?, Buffer::from_slice(stream, &classes)?);
    let mut cursors = Buffer::from_slice(stream, &ends)?;
    let mut states = Buffer::zeros(stream, frames.len())?;
    let mut picked = Buffer::zeros(stream, frames.len())?;
    // SAFETY: the caller's promise. Each segment is swept before the next is swept or traced.
    with_float!(scores.dtype, unsafe {
        let mut kept = Buffer::uninit(stream, (chapter + chapters) * 2 * layout.pairs)?;
        let (x, rows) = (&scores.read::<T>()?, scores.rows);
        let problem =
            || ProblemArg { x, rows, frames, items: &items, classes: &classes, blank, layout };
        for turn in (0..chapters).rev() {
            let (first, end) = (turn * chapter, segments.min((turn + 1) * chapter));
            for number in if end == segments { 0 } else { first }..end - 1 {
                let args = (problem(), (number, windows), &mut kept as _);
                sweep::launch::<T>(stream, wide.tiles(count * windows), args)?;
            }
            let moves = Fixed((segment * narrow.len()) as u32);
            let args =
                (problem(), (first, end), &kept as _, moves, &mut cursors as _, &mut states as _);
            trace::launch::<T>(stream, narrow.tiles(count), args)?;
        }
        pick::launch::<T>(stream, frames.len(), (problem(), &states, &mut picked))?;
    });
    Ok(Paths { states: states.to_vec()?, scores: picked.to_vec()?, origins: cursors.to_vec()? })
}

/// The pairs that a tile has, of which a GPU's threads have one each.
#[derive(Clone, Copy)]
struct Window {
    tile: Tile,
    /// The number of the item, which has some frames.
    index: usize,
    item: Item,
    first: usize,
    len: usize,
}

#[device]
impl Window {
    /// Calls `visit(k, place)` for this thread's places. A GPU's may be beyond the window.
    fn for_each(self, mut visit: impl FnMut(usize, u32)) {
        if has_lanes() {
            visit(0, self.tile.thread());
        } else {
            for k in 0..self.len {
                visit(k, k as u32);
            }
        }
    }
}

/// What all pairs have in common in one step. Past an item's last frame, only blanks go on, for free.
#[device]
#[derive(Clone, Copy)]
struct Step {
    /// The place of the frame's scores.
    start: usize,
    /// What is added to the score of a label.
    floor: f64,
    blank: f64,
    wildcard: f64,
}

/// A window's scores.
struct Best {
    blanks: &'static mut [f64],
    labels: &'static mut [f64],
    /// Two rows, which take turns, with the score of the label before each place.
    before: TileArray<f64>,
    /// Those of the segment, which is no longer than a tile.
    steps: TileArray<Step>,
}

#[device]
impl Best {
    fn new(tile: Tile) -> Self {
        let (blanks, labels) = (tile.local(0.0, tile.items()), tile.local(0.0, tile.items()));
        let before = tile.shared::<f64>(2 * (tile.len() + 1));
        Self { blanks, labels, before, steps: tile.shared::<Step>(tile.len()) }
    }
}

/// What a thread knows of its labels.
struct Labels {
    classes: &'static mut [u32],
    /// 0 if the blank before it can be skipped, else minus infinity.
    skips: &'static mut [f64],
    /// Their scores in the next frames.
    scores: &'static mut [f64],
}

#[device]
impl Labels {
    fn new(tile: Tile) -> Self {
        Self {
            classes: tile.local(0_u32, tile.items()),
            skips: tile.local(0.0, tile.items()),
            scores: tile.local(0.0, tile.items() * ahead()),
        }
    }
}

#[device]
fn ahead() -> usize {
    if has_lanes() { AHEAD } else { 1 }
}

#[device]
impl<T: Float> Problem<'_, T> {
    /// Takes a window through a segment, and returns the number of steps. `record(step, place, moves)`
    /// gets how many states back the best path to the blank came from, plus four times that of the label.
    ///
    /// # Safety
    ///
    /// Every thread gets here, and `read` gives the scores before the segment.
    unsafe fn advance(
        &self,
        (window, segment): (Window, usize),
        (best, own): (&mut Best, &mut Labels),
        read: impl Fn(usize) -> f64,
        record: impl Fn(u32, u32, u8),
    ) -> usize {
        let (tile, item, never) = (window.tile, window.item, f64::NEG_INFINITY);
        let (before, pitch) = (best.before, tile.len() + 1);
        let (start, row) = (segment * self.layout.segment, self.layout.row(segment) + item.first);
        let steps = (item.frames + 1 - start).next_multiple_of(AHEAD).min(self.layout.segment);
        // SAFETY: the caller's promise. A barrier parts each row's writes from its reads.
        unsafe {
            window.for_each(|k, place| {
                let pair = (window.first + place as usize).min(item.pairs - 1);
                let class = *self.classes.get_unchecked(item.first + pair);
                let differs =
                    pair > 0 && *self.classes.get_unchecked(item.first + pair - 1) != class;
                let (blank, label) = match segment > 0 {
                    true => (read(row + pair), read(row + self.layout.pairs + pair)),
                    false => (if pair == 0 { 0.0 } else { never }, never),
                };
                *own.classes.get_unchecked_mut(k) = class;
                *own.skips.get_unchecked_mut(k) = if differs { 0.0 } else { never };
                *best.blanks.get_unchecked_mut(k) = blank;
                *best.labels.get_unchecked_mut(k) = label;
                before.set(place + 1, label);
            });
            tile.for_each(steps as u32, |step| {
                best.steps.set(step, self.step(window, start + step as usize));
            });
            if tile.thread() == 0 {
                before.set(0, never);
                before.set(pitch, never);
            }
            tile.barrier();

            let mut blank_scores = [0.0; AHEAD];
            for group in 0..steps / ahead() {
                #[unroll]
                for a in 0..ahead() {
                    let step = best.steps.get((group * ahead() + a) as u32);
                    self.fetch(window, own, a, step);
                    blank_scores[a] = step.blank;
                }
                start_loads();
                #[unroll]
                for a in 0..ahead() {
                    let step = (group * ahead() + a) as u32;
                    let (from, to) = (step % 2 * pitch, (step + 1) % 2 * pitch + 1);
                    window.for_each(|k, place| {
                        let blank = *best.blanks.get_unchecked(k);
                        let label = *best.labels.get_unchecked(k);
                        let earlier = before.get(from + place);
                        let skipping = earlier + *own.skips.get_unchecked(k);
                        let entry = if skipping > blank { skipping } else { blank };
                        let label_moves =
                            (entry > label) as u8 * (4 + 4 * (skipping > blank) as u8);
                        record(step, place, (earlier > blank) as u8 + label_moves);
                        let label = (if entry > label { entry } else { label })
                            + *own.scores.get_unchecked(a + k);
                        *best.blanks.get_unchecked_mut(k) =
                            (if earlier > blank { earlier } else { blank }) + blank_scores[a];
                        *best.labels.get_unchecked_mut(k) = label;
                        before.set(to + place, label);
                    });
                    tile.barrier();
                }
            }
        }
        steps
    }

    /// Logits are taken as they are, since every path has each frame's normaliser once.
    ///
    /// # Safety
    ///
    /// The window is of this problem.
    unsafe fn step(&self, window: Window, frame: usize) -> Step {
        let frames = window.item.frames;
        let (is_real, frame) = (frame < frames, frame.min(frames - 1));
        let start = self.rows.start(window.index, frame);
        let floor = if is_real { 0.0 } else { f64::NEG_INFINITY };
        // SAFETY: the frame and the blank exist.
        unsafe {
            let peak = self.frames.get_unchecked(window.index * self.rows.frames + frame).peak;
            let blank = self.x.get_unchecked(start + self.blank).wide() as f64;
            let blank = if is_real { blank } else { 0.0 };
            Step { start, floor, blank, wildcard: floor + (peak - WILDCARD_COST) }
        }
    }

    /// Sets the labels' scores from place `a` on. It has no branch, so that the loads of several steps
    /// overlap.
    ///
    /// # Safety
    ///
    /// The classes and the step are those of the window.
    unsafe fn fetch(&self, window: Window, own: &mut Labels, a: usize, step: Step) {
        // SAFETY: the frame and the classes exist.
        window.for_each(|k, _| unsafe {
            let class = *own.classes.get_unchecked(k);
            let place = step.start + if class == WILDCARD { 0 } else { class as usize };
            let found = step.floor + self.x.get_unchecked(place).wide() as f64;
            *own.scores.get_unchecked_mut(a + k) =
                if class == WILDCARD { step.wildcard } else { found };
        });
    }
}

/// Takes each of an item's `windows` through a segment.
///
/// # Safety
///
/// There are tiles for each item, and the segment before has been swept.
#[kernel]
unsafe fn sweep<T: Float>(
    tile: Tile,
    problem: Problem<T>,
    (segment, windows): (usize, usize),
    kept: SharedSlice<f64>,
) {
    let layout = problem.layout;
    let (index, stride) = (tile.index() / windows, tile.len() as usize - layout.segment);
    // SAFETY: the caller's promise.
    let item = unsafe { *problem.items.get_unchecked(index) };
    let start = tile.index() % windows * stride;
    if start >= item.pairs || (segment + 1) * layout.segment > item.frames {
        return;
    }
    let (first, end) = (start.saturating_sub(layout.segment), item.pairs.min(start + stride));
    let window = Window { tile, index, item, first, len: end - first };
    let (mut best, mut own) = (Best::new(tile), Labels::new(tile));
    // SAFETY: the caller's promise. The two rows differ, and each pair has one writer.
    tile.vectorised(|| unsafe {
        problem.advance((window, segment), (&mut best, &mut own), |at| kept.get(at), |_, _, _| {});
        let row = layout.row(segment + 1) + item.first;
        window.for_each(|k, place| {
            let pair = first + place as usize;
            if start <= pair && pair < end {
                kept.set(row + pair, *best.blanks.get_unchecked(k));
                kept.set(row + layout.pairs + pair, *best.labels.get_unchecked(k));
            }
        });
    });
}

/// Follows an item's path back through these segments, from the state that its cursor has.
///
/// # Safety
///
/// There is a tile for each item. The segments before these have been swept, and those after traced.
#[kernel]
unsafe fn trace<T: Float>(
    tile: Tile,
    problem: Problem<T>,
    (first_segment, end_segment): (usize, usize),
    kept: &[f64],
    Fixed(room): Fixed<u32>,
    cursors: SharedSlice<u32>,
    states: SharedSlice<u32>,
) {
    let (index, span) = (tile.index(), problem.layout.segment);
    // SAFETY: the caller's promise.
    let item = unsafe { *problem.items.get_unchecked(index) };
    let (frames, moves) = (item.frames, tile.shared::<u8>(room));
    let (mut best, mut own) = (Best::new(tile), Labels::new(tile));
    if frames == 0 {
        return;
    }
    // SAFETY: the caller's promise. One thread walks, between two barriers.
    tile.vectorised(|| unsafe {
        for segment in (first_segment..end_segment.min(frames / span + 1)).rev() {
            let mut state = cursors.get(index);
            let (first, end) = ((state as usize / 2).saturating_sub(span), state as usize / 2 + 1);
            let window = Window { tile, index, item, first, len: end - first };
            let record = |step: u32, place: u32, found| moves.set(step * tile.len() + place, found);
            let steps = problem.advance(
                (window, segment),
                (&mut best, &mut own),
                |at| *kept.get_unchecked(at),
                record,
            );
            if tile.thread() == 0 {
                for step in (0..steps).rev() {
                    if segment * span + step < frames {
                        states.set(index * problem.rows.frames + segment * span + step, state);
                    }
                    let found = moves.get(step as u32 * tile.len() + state / 2 - first as u32);
                    state -= found as u32 >> (state % 2 * 2) & 3;
                }
                cursors.set(index, state);
            }
            tile.barrier();
        }
    });
}

#[kernel]
fn pick<T: Float>(i: usize, problem: Problem<T>, states: &[u32], out: &mut f64) {
    let (index, frame) = (i / problem.rows.frames, i % problem.rows.frames);
    let (item, Frame { peak, shift, .. }) = (problem.items[index], problem.frames[i]);
    if frame < item.frames {
        let label = problem.classes[item.first + states[i] as usize / 2];
        let class = if states[i] % 2 == 0 { problem.blank as u32 } else { label };
        let row = problem.rows.of(problem.x, index, frame);
        let is_peak = class == WILDCARD || peak.is_nan();
        *out = shift + if is_peak { peak } else { row[class as usize].wide() as f64 };
    }
}
