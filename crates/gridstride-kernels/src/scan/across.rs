//! Scans lines that lie side by side.
//!
//! A tile takes a strip of columns from top to bottom. Its threads stand across the strip and, if
//! there are few strips, also down it, where they trade their totals in each step. If there are
//! fewer still, the lines are cut into chunks, and an earlier pass finds what comes before each.

use gridstride_lang::element::{narrow, widen};
use gridstride_lang::param::Fixed;
use gridstride_lang::reducer::{Reducer, Scan};
use gridstride_lang::steps::Counter;
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::cpu::STRETCH;
use gridstride_runtime::level::{Tile, TileArray, WARP_SIZE, prefetch, read_run, write_run};
use gridstride_runtime::{Buffer, DeviceId, Result, Stream, Tiling, Tuning};

use crate::arguments::{span, span_mut};
use crate::functions::{Map, Unchanged};
use crate::lines::{Axis, Lines, Operands};
use crate::reduce::{self, totals};

const TUNING: Tuning = Tuning { threads: 256, items: 32, is_staged: false, cpu_bytes: 128 << 10 };
/// The most rows that a thread takes in one step.
const ROWS: usize = 16;
/// The most bytes that threads trade.
const TRADED_BYTES: usize = 32 << 10;
/// One pass is faster than two as long as it keeps this part of a GPU's threads busy.
const LEAST_BUSY: usize = 8;
/// On a CPU, as long as there are this many strips.
const CPU_LEAST_STRIPS: usize = 2;

/// Scans each line. There is at least one, and none is empty.
pub fn scan<T, M, R, S>(
    stream: &Stream,
    operands: &mut Operands<'_, T, S>,
    map: M,
    scan: Scan<R>,
) -> Result<()>
where
    T: Element,
    M: Map<T::Widened>,
    R: Reducer<M::Output>,
    S: Element<Widened = M::Output>,
{
    let (mut lines, width) = (operands.lines, operands.width_across(stream, true));
    let (len, runs, size) = (lines.along.extent, lines.runs(width), size_of::<M::Output>());
    let Tiling { threads, items, .. } = TUNING.tiling(stream, usize::MAX, size);
    let rows = (items / width).clamp(2, ROWS).min(len.next_power_of_two());
    let lanes = stream.limits().team_lanes();
    let (down, per_tile, is_busy) = if stream.device() == DeviceId::Cpu {
        (1, (items / (width * len)).max(1), runs >= CPU_LEAST_STRIPS || len <= STRETCH)
    } else {
        let most = if threads * width * size <= TRADED_BYTES { WARP_SIZE } else { 1 };
        let down = lanes.div_ceil(runs).min(len.div_ceil(rows)).next_power_of_two().min(most);
        (down, 1, runs * down * LEAST_BUSY >= lanes)
    };
    // Over very many steps a sum would drift.
    if !is_busy || len > STRETCH * rows * down {
        let chunk_len = reduce::across::chunk_len::<T, [M::Output; 2]>(stream, lines, width);
        lines = lines.in_chunks(chunk_len.next_multiple_of(rows * down));
    }
    let before = match lines.chunks {
        1 => Buffer::zeros(stream, 0)?,
        _ => before_chunks(stream, (lines, operands.x), map, scan)?,
    };
    let strips = runs.div_ceil(threads / down);
    let tiles =
        Tiling::new(threads, rows * width, width).tiles((strips * lines.chunks).div_ceil(per_tile));
    let jobs = Jobs { lines, count: lines.count(), runs, strips, per_tile, down: Fixed(down) };
    let Operands { x, out, .. } = operands;
    // SAFETY: the lines lead into the operands, and the tiling's runs are aligned there.
    unsafe { scan_across::launch::<T, M, R, S>(stream, tiles, (jobs, x, &before, map, scan, out)) }
}

/// What comes before each chunk of each line, with the lines running fastest.
fn before_chunks<T: Element, M: Map<T::Widened>, R: Reducer<M::Output>>(
    stream: &Stream,
    (lines, x): (Lines, crate::arguments::Span<'_, T>),
    map: M,
    scan: Scan<R>,
) -> Result<Buffer<M::Output>> {
    let count = lines.count();
    // SAFETY: the reduction writes each of the first, and the scan each of the second.
    let (mut sums, mut before) =
        unsafe { (totals(stream, count * lines.chunks)?, totals(stream, count * lines.chunks)?) };
    let into = lines.through_totals(true).0;
    let mut operands = Operands::<T, M::Output> { lines: into, x, out: span_mut(&mut sums)? };
    let reducer = InTurn { reducer: scan.reducer, is_reversed: scan.is_reversed };
    reduce::across::reduce_chunks(stream, &mut operands, map, reducer)?;

    let along = Axis { extent: lines.chunks, from: count, to: count };
    let lines = Lines::new(along, [Axis { extent: count, from: 1, to: 1 }]);
    let mut operands = Operands { lines, x: span(&sums)?, out: span_mut(&mut before)? };
    let exclusive = Scan { is_inclusive: Fixed(false), ..scan };
    self::scan::<M::Output, _, R, M::Output>(stream, &mut operands, Unchanged, exclusive)?;
    Ok(before)
}

/// Combines as a scan does, from either end.
#[device]
#[derive(Clone, Copy)]
struct InTurn<R: Element> {
    reducer: R,
    is_reversed: Fixed<bool>,
}

#[device]
impl<V, R: Reducer<V>> Reducer<V> for InTurn<R> {
    fn identity(self) -> V {
        self.reducer.identity()
    }

    fn combine(self, a: V, b: V) -> V {
        let is_swapped = !R::COMMUTES && self.is_reversed.0;
        if is_swapped { self.reducer.combine(b, a) } else { self.reducer.combine(a, b) }
    }
}

/// Each chunk of each strip is a job.
#[device]
#[derive(Clone, Copy)]
struct Jobs {
    lines: Lines,
    count: usize,
    runs: usize,
    strips: usize,
    per_tile: usize,
    /// How many threads stand down a strip.
    down: Fixed<usize>,
}

#[kernel]
unsafe fn scan_across<T, M, R, S>(
    tile: Tile,
    jobs: Jobs,
    x: &[T],
    before_chunks: &[M::Output],
    map: M,
    scan: Scan<R>,
    out: SharedSlice<S>,
) where
    T: Element,
    M: Map<T::Widened>,
    R: Reducer<M::Output>,
    S: Element<Widened = M::Output>,
{
    let (lines, reducer, down) = (jobs.lines, scan.reducer, jobs.down.0);
    let (along, columns, rows) = (lines.along, lines.columns(), tile.items() / tile.width());
    let across = tile.threads() as usize / down;
    let (column, level) = (tile.thread() as usize % across, tile.thread() as usize / across);
    let values = tile.local(reducer.identity(), tile.items());
    let all_before = tile.local(reducer.identity(), tile.width());
    let all_sums = tile.local(reducer.identity(), tile.width());
    let traded = if down > 1 { padded(tile.threads()) * tile.width() as u32 } else { 0 };
    let traded = tile.shared::<M::Output>(traded);
    let first_job = tile.index() * jobs.per_tile;
    // SAFETY: the caller's promise. All threads make the same number of steps.
    tile.vectorised(|| unsafe {
        for job in first_job..(first_job + jobs.per_tile).min(jobs.strips * lines.chunks) {
            let chunk = job / jobs.strips.max(1);
            let run = (job - chunk * jobs.strips) * across + column;
            // Threads and rows beyond the end repeat the last, and write nothing.
            let (line, width) = lines.run(run.min(jobs.runs - 1), tile.width());
            let ((from, to), (start, end)) = (lines.start(line), lines.chunk(chunk));
            let (before, sums) = (&mut all_before[..width], &mut all_sums[..width]);
            #[unroll]
            for k in 0..width {
                before[k] = match lines.chunks {
                    1 => reducer.identity(),
                    _ => *before_chunks.get_unchecked(chunk * jobs.count + line + k),
                };
            }
            let index = |turn: usize| start + scan.index(turn.min(end - start - 1), end - start);
            for first in (Counter { start: 0, end: end - start, step: down * rows }) {
                let first = first + level * rows;
                #[unroll]
                for row in 0..rows {
                    if down > 1 && column == 0 {
                        prefetch(x, from + index(first + row + down * rows) * along.from);
                    }
                    let (index, run) = (index(first + row), &mut values[row * width..][..width]);
                    let convert = |_, item: T| map.apply(widen(item), index);
                    read_run(x, (from + index * along.from, columns.from), run, convert);
                }
                scan_rows(scan, &mut values[..rows * width], sums);
                let place = (column * down + level) as u32;
                if down > 1 {
                    trade(tile, reducer, traded, (place, down), sums);
                }
                // `sums` becomes what comes before this thread's rows.
                #[unroll]
                for k in 0..width {
                    let up_to =
                        |place: u32| traded.get(k as u32 * padded(tile.threads()) + padded(place));
                    let total = if down > 1 { up_to(place | (down as u32 - 1)) } else { sums[k] };
                    sums[k] = if down > 1 && level > 0 {
                        reducer.combine(before[k], up_to(place - 1))
                    } else {
                        before[k]
                    };
                    before[k] = reducer.combine(before[k], total);
                }
                #[unroll]
                for row in 0..rows {
                    let results = &mut values[row * width..][..width];
                    #[unroll]
                    for k in 0..width {
                        results[k] = reducer.combine(sums[k], results[k]);
                    }
                    if run < jobs.runs && first + row < end - start {
                        let place = (to + index(first + row) * along.to, columns.to);
                        write_run(out, place, results, |_, it| narrow(it));
                    }
                }
            }
        }
    });
}

/// Scans each column of `values`, which has rows as long as `totals`.
#[device]
fn scan_rows<V: Element, R: Reducer<V>>(scan: Scan<R>, values: &mut [V], totals: &mut [V]) {
    let width = totals.len();
    #[unroll]
    for row in 0..values.len() / width {
        let values = &mut values[row * width..][..width];
        #[unroll]
        for k in 0..width {
            let before = if row == 0 { scan.reducer.identity() } else { totals[k] };
            totals[k] = if row == 0 { values[k] } else { scan.reducer.combine(before, values[k]) };
            values[k] = if scan.is_inclusive.0 { totals[k] } else { before };
        }
    }
}

/// A place in shared memory, moved so that places a warp's size apart lie in different banks.
#[device]
fn padded(place: u32) -> u32 {
    place + place / WARP_SIZE as u32
}

/// Puts each of `totals` at this thread's `place` in a row of `traded`, and scans the groups of
/// `down` places there.
///
/// # Safety
///
/// Every thread gets here, with a place of its own.
#[device]
unsafe fn trade<V: Element>(
    tile: Tile,
    reducer: impl Reducer<V>,
    traded: TileArray<V>,
    (place, down): (u32, usize),
    totals: &[V],
) {
    let cell = |k: usize, place: u32| k as u32 * padded(tile.threads()) + padded(place);
    // SAFETY: between two barriers, a cell that is written has one user.
    unsafe {
        tile.barrier();
        #[unroll]
        for k in 0..totals.len() {
            traded.set(cell(k, place), totals[k]);
        }
        tile.barrier();
        #[unroll]
        for k in 0..totals.len() {
            let own = cell(k, tile.thread());
            traded.set(own, tile.grid().lanes(down).inclusive_scan(reducer, traded.get(own)));
        }
        tile.barrier();
    }
}
