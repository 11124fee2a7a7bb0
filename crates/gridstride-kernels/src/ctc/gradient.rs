//! The gradient of the loss, in which all segments are independent. It has no atomic update, and so
//! the same bits in every run.

use gridstride_lang::param::Fixed;
use gridstride_lang::reducer::Sum;
use gridstride_lang::{Float, Num, SharedSlice};
use gridstride_macros::kernel;
use gridstride_runtime::level::{Team, Tile, WARP_SIZE, has_lanes, prepare_write, write_run};
use gridstride_runtime::{Buffer, DeviceId, Result, Stream, Tiling};

use super::emissions::Emissions;
use super::frames::teams;
use super::loss::{Outcome, Swept};
use super::softmax::{PACK, Softmax, write_softmax};
use super::sweep::Checkpoints;
use super::targets::{BLANK, Plan};
use super::window::{
    SEGMENT, States, Window, halo, place, room, segments, total, width, with_cpu_window,
};
use super::{Lattice, Rows, Scores};
use crate::by_dtype::Run;

/// The warps of a block, each of which has a segment.
const WARPS: usize = 4;

impl<T: Float> Lattice for Swept<T> {
    unsafe fn gradient(
        &self,
        stream: &Stream,
        scores: Scores<'_>,
        factors: Run<'_>,
        out: Scores<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.write_gradient(stream, (scores, Some(factors)), out, false) }
    }
}

impl<T: Float> Swept<T> {
    /// As [`Lattice::gradient`], where `out` may already have the softmax.
    pub unsafe fn write_gradient(
        &self,
        stream: &Stream,
        (scores, factors): (Scores<'_>, Option<Run<'_>>),
        out: Scores<'_>,
        has_softmax: bool,
    ) -> Result<()> {
        let (rows, none) = (scores.rows, Buffer::<T::Wide>::zeros(stream, 0)?);
        // SAFETY: the caller's promise.
        unsafe {
            let shares = shares(stream, self)?;
            let (x, mut gradient) = (scores.read()?, out.write()?);
            let pack = scores.pack().min(out.pack());
            let factors = factors.map(|it| it.read::<T::Wide>()).transpose()?;
            frame_gradient::launch::<T>(
                stream,
                teams(
                    rows.items * rows.frames,
                    self.longest.max(if has_softmax { 0 } else { rows.classes }),
                ),
                (
                    (&x, rows, scores.are_logits, has_softmax),
                    self.targets.plan(),
                    (self.emitted.table(), &self.emitted.scales),
                    (&shares, self.longest + 1),
                    (&self.outcomes, factors.as_ref().map_or(&none, |it| it as _)),
                    (&mut gradient, out.rows, Fixed(pack)),
                ),
            )
        }
    }
}

/// For each item and frame: the share of the paths that are in any blank, and then in each label.
/// A frame's shares have a common factor.
fn shares<T: Float>(stream: &Stream, lattice: &Swept<T>) -> Result<Buffer<T::Wide>> {
    let Swept { targets, longest, emitted, checkpoints, states, .. } = lattice;
    let frames = targets.items().len() * emitted.frames;
    // SAFETY: the kernel writes what its items have, from a sweep that kept everything.
    unsafe {
        let mut shares = Buffer::uninit(stream, frames.saturating_mul(longest + 1))?;
        let args = (
            targets.plan(),
            emitted.table(),
            (*checkpoints, states as _),
            (&mut shares as _, longest + 1),
        );
        if stream.device() == DeviceId::Cpu {
            let tiles = Tiling::new(1, 1, 1).tiles(frames / SEGMENT);
            with_cpu_window!(longest + 1, N => segment_shares::launch::<T::Wide, N>(stream, tiles, args))?;
        } else {
            let tiles =
                Tiling::new(WARPS * WARP_SIZE, 1, 1).tiles(frames.div_ceil(SEGMENT * WARPS));
            segment_shares::launch::<T::Wide, 1>(stream, tiles, args)?;
        }
        Ok(shares)
    }
}

/// Goes through a segment once more in each direction, from the states at its ends.
///
/// # Safety
///
/// The arguments were made for each other.
#[kernel]
unsafe fn segment_shares<W: Float<Wide = W>, const N: usize>(
    tile: Tile,
    plan: Plan,
    table: Emissions<W>,
    (checkpoints, states): (Checkpoints, &[W]),
    (out, pitch): (SharedSlice<W>, usize),
) {
    let own = if has_lanes() { tile.index() * WARPS + tile.grid().warp() } else { tile.index() };
    let (index, segment) = (own / (table.frames / SEGMENT), own % (table.frames / SEGMENT));
    if index >= plan.items.len() || segment >= segments(plan.items[index].frames) {
        return;
    }
    let item = plan.items[index];
    let halo = halo::<N>(item.labels + 1);
    let stride = width::<N>() - halo;
    let unit = checkpoints.whole(states, index, item.frames, item.labels).exponent;
    // SAFETY: the caller's promise, and each share has one writer.
    tile.vectorised(|| unsafe {
        let (mut blanks, mut first) = ([[W::ZERO; N]; SEGMENT], 0);
        let (mut emissions, mut reached) = (room::<W, N>(), [States::<W, N>::zero(); SEGMENT]);
        while first < item.labels + halo.max(1) {
            let window = Window::<N>::new(tile, &plan, index, first - halo);
            window.gather((&table, segment), &mut emissions);
            let read = |at: usize| *states.get_unchecked(at);
            let mut earlier = window.load(read, checkpoints.at(index, false, segment));
            let mut later = window.load(read, checkpoints.at(index, true, segment + 1));
            #[unroll]
            for step in 0..SEGMENT {
                window.advance(&mut earlier, &emissions[step]);
                reached[step] = earlier;
            }
            #[unroll]
            for turn in 0..SEGMENT {
                // Each direction has spoilt as many pairs at its edge as it has taken steps.
                let step = SEGMENT - 1 - turn;
                let spoilt = halo.min(step + 1);
                let is_right = |k: usize| ((place(tile, k) - spoilt) as u32) < stride as u32;
                let mut labels = [W::ZERO; N];
                for k in 0..N {
                    let blank = reached[step].blanks.get(k).times(later.blanks.get(k)).share(unit);
                    blanks[step][k] += if is_right(k) { blank } else { W::ZERO };
                    labels[k] = reached[step].labels.get(k).times(later.labels.get(k)).share(unit);
                }
                let row = (own * SEGMENT + step) * pitch;
                window.for_each((spoilt, stride), item.labels, move |k, label| {
                    out.set(row + 1 + label, labels[k]);
                });
                if step > 0 {
                    window.retreat(&mut later, &emissions[step]);
                }
            }
            first += stride;
        }
        #[unroll]
        for step in 0..SEGMENT {
            let blank = total(tile, blanks[step]);
            if place(tile, 0) == 0 {
                out.set((own * SEGMENT + step) * pitch, blank);
            }
        }
    });
}

/// The softmax of logits, or else zero, less each class's share of the paths.
///
/// # Safety
///
/// There is a team for each frame. Both sides' frames are whole packs, and are aligned to one.
#[kernel]
unsafe fn frame_gradient<T: Float>(
    mut team: Team,
    (x, rows, are_logits, has_softmax): (&[T], Rows, bool, bool),
    plan: Plan,
    (table, scales): (Emissions<T::Wide>, &[Softmax<T::Wide>]),
    (shares, pitch): (&[T::Wide], usize),
    (outcomes, factors): (&[Outcome], &[T::Wide]),
    (out, out_rows, Fixed(pack)): (SharedSlice<T>, Rows, Fixed<usize>),
) {
    let (index, frame) = (team.index() / rows.frames, team.index() % rows.frames);
    let (item, own, zero) = (plan.items[index], index * table.frames + frame, T::Wide::ZERO);
    let (start, pack) = (out_rows.start(index, frame), if has_lanes() { pack } else { 1 });
    if !has_lanes() {
        prepare_write(out, out_rows.upcoming::<T>(index, frame));
    }
    let counts = frame < item.frames && outcomes[index].slope != 0.0;
    if !(counts && are_logits) {
        team.for_each(0..rows.classes / pack, |k| {
            let zeros = [T::ZERO; PACK];
            // SAFETY: the caller's promise.
            unsafe { write_run(out, (start + k * pack, 1), &zeros[..pack], |_, it| it) }
        });
    }
    if !counts {
        return;
    }
    let mut factor = outcomes[index].slope as T::Wide;
    if !factors.is_empty() {
        factor *= factors[index.min(factors.len() - 1)];
    }
    let (row, softmax, factor) = (rows.of(x, index, frame), scales[own], factor);
    let per_weight = if are_logits { (-softmax.log_total).exp() } else { zero };
    if are_logits && !has_softmax {
        // SAFETY: the caller's promise.
        unsafe { write_softmax(&mut team, (row, pack), (softmax, factor), (out, start)) };
    }

    // Dividing by the frame's own total cancels the rounding errors that its shares have in common.
    let shares = &shares[own * pitch..own * pitch + item.labels + 1];
    let whole = team.reduce(0..shares.len(), Sum, |k| shares[k]);
    let (tables, unit) = (index * plan.pitch, if whole > zero { whole.recip() } else { zero });
    team.for_each(BLANK..item.slots, |slot| {
        let mut share = shares[0];
        if slot != BLANK {
            share = zero;
            for rank in plan.ends[tables + slot - 1]..plan.ends[tables + slot] {
                share += shares[1 + plan.order[tables + rank as usize] as usize];
            }
        }
        let class = plan.classes[tables + slot] as usize;
        // SAFETY: the item has the slot. Slots have different classes, which exist.
        unsafe {
            let expected = table.get(index, frame, slot).share(zero) * per_weight;
            out.set(start + class, T::narrow(factor * (expected - share * unit)));
        }
    });
}
