//! The serial part of the loss: the paths from the first frame on, and those back from the last.
//! Both directions run at once, and keep their states only between segments.

use gridstride_lang::{Float, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Tile, WARP_SIZE, has_lanes};
use gridstride_runtime::{Buffer, DeviceId, Result, Stream, Tiling};

use super::emissions::{Emissions, Emitted};
use super::targets::{Plan, Prepared};
use super::weight::Weight;
use super::window::{PLANES, SEGMENT, Window, halo, room, segments, width, with_cpu_window};

/// Where the states between segments are kept.
#[device]
#[derive(Clone, Copy)]
pub struct Checkpoints {
    items: usize,
    /// One more than there are segments, or two that take turns if only the last is wanted.
    rows: usize,
    keeps_all: bool,
    pitch: usize,
}

#[device]
impl Checkpoints {
    /// The start and the pitch of an item's states before this segment.
    pub fn at(self, item: usize, is_backward: bool, segment: usize) -> (usize, usize) {
        let line = is_backward as usize * self.items + item;
        let row = if self.keeps_all { segment } else { segment % 2 };
        ((line * self.rows + row) * PLANES * self.pitch, self.pitch)
    }

    /// The weight of all paths of an item with these `frames` and `labels`.
    pub fn whole<W: Float<Wide = W>>(
        self,
        states: &[W],
        item: usize,
        frames: usize,
        labels: usize,
    ) -> Weight<W> {
        let (start, pitch) = self.at(item, false, segments(frames));
        Weight { mantissa: states[start + labels], exponent: states[start + pitch + labels] }
    }
}

/// Sweeps forward alone, or in both directions if it `keeps_all` that the gradient needs.
pub fn sweep<W: Float<Wide = W>>(
    stream: &Stream,
    (targets, longest): (&Prepared, usize),
    emitted: &Emitted<W>,
    keeps_all: bool,
) -> Result<(Checkpoints, Buffer<W>)> {
    let (items, pitch) = (targets.items().len(), longest + 1);
    let rows = if keeps_all { emitted.frames / SEGMENT + 1 } else { 2 };
    let (checkpoints, lines) =
        (Checkpoints { items, rows, keeps_all, pitch }, items << usize::from(keeps_all));
    // SAFETY: the sweep writes each state that its item has, with a tile for each line.
    unsafe {
        let mut states = Buffer::uninit(stream, (lines * rows).saturating_mul(PLANES * pitch))?;
        let args = (targets.plan(), emitted.table(), checkpoints, &mut states as _);
        if stream.device() == DeviceId::Cpu {
            let tiles = Tiling::new(1, 1, 1).tiles(lines);
            with_cpu_window!(pitch, N => sweep_line::launch::<W, N>(stream, tiles, args))?;
        } else {
            // As few rounds as a block allows, and then as few warps.
            let windows = pitch.div_ceil(WARP_SIZE - SEGMENT);
            let most = if size_of::<W>() == 4 { 24 } else { 12 };
            let warps = windows.div_ceil(windows.div_ceil(most));
            let warps = if warps > 2 { warps.next_multiple_of(4) } else { warps };
            let tiles = Tiling::new(warps * WARP_SIZE, 1, 1).tiles(lines);
            sweep_line::launch::<W, 1>(stream, tiles, args)?;
        }
        Ok((checkpoints, states))
    }
}

/// # Safety
///
/// The arguments were made for each other.
#[kernel]
unsafe fn sweep_line<W: Float<Wide = W>, const N: usize>(
    tile: Tile,
    plan: Plan,
    table: Emissions<W>,
    checkpoints: Checkpoints,
    states: SharedSlice<W>,
) {
    let count = plan.items.len();
    let (index, is_backward) = (tile.index() % count, tile.index() >= count);
    let (pairs, last) = (plan.items[index].labels + 1, segments(plan.items[index].frames));
    let stride = width::<N>() - halo::<N>(pairs);
    let (warp, warps) =
        if has_lanes() { (tile.grid().warp(), tile.grid().warps()) } else { (0, 1) };
    let at = |turn: usize| {
        checkpoints.at(index, is_backward, if is_backward { last - turn } else { turn })
    };
    // SAFETY: the caller's promise. Each pair has one writer, and a barrier follows.
    tile.vectorised(|| unsafe {
        let ((start, pitch), end) = (at(0), if is_backward { pairs - 1 } else { 0 });
        tile.for_each(pairs as u32, |pair| {
            let (at, blank) = (start + pair as usize, Weight::<W>::of(pair as usize == end));
            states.set(at, blank.mantissa);
            states.set(at + pitch, blank.exponent);
            states.set(at + 2 * pitch, W::ONE);
            states.set(at + 3 * pitch, W::LOWEST);
        });
        // The pairs that go wrong are those at the edge that paths come in from.
        let halo = if is_backward { 0 } else { halo::<N>(pairs) };
        let mut emissions = room::<W, N>();
        for turn in 0..last {
            tile.barrier();
            let mut first = warp * stride;
            while first < pairs {
                let window = Window::<N>::new(tile, &plan, index, first - halo);
                let segment = if is_backward { last - 1 - turn } else { turn };
                window.gather((&table, segment), &mut emissions);
                let mut own = window.load(|at| states.get(at), at(turn));
                if is_backward {
                    #[unroll]
                    for step in 0..SEGMENT {
                        window.retreat(&mut own, &emissions[SEGMENT - 1 - step]);
                    }
                } else {
                    #[unroll]
                    for step in 0..SEGMENT {
                        window.advance(&mut own, &emissions[step]);
                    }
                }
                window.store(&own, (halo, stride), states, at(turn + 1));
                first += warps * stride;
            }
        }
    });
}
