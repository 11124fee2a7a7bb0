//! Reduces lines that lie side by side: a thread takes a chunk of a few neighbouring ones.

use gridstride_lang::element::{narrow, widen};
use gridstride_lang::reducer::Reducer;
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::kernel;
use gridstride_runtime::cpu::STRETCH;
use gridstride_runtime::level::{Tile, read_run};
use gridstride_runtime::{DeviceId, Result, Stream, Tiling, Tuning};

use super::totals;
use crate::arguments::{span, span_mut};
use crate::functions::{Map, Unchanged};
use crate::lines::{Lines, Operands};

const TUNING: Tuning = Tuning { threads: 256, items: 32, is_staged: false, cpu_bytes: 128 << 10 };
/// The most rows that a thread has in flight.
const ROWS: usize = 8;
/// A GPU should get this many times the threads that it runs at once.
const WAVES: usize = 2;
/// The chunks' totals take at most one byte for this many of the input, unless that is small.
const BYTES_PER_TOTAL: usize = 128;
const SMALL_BYTES: usize = 4 << 20;
const LEAST_CHUNK: usize = 16;

/// Reduces each line.
pub fn reduce<T, M, R, S>(
    stream: &Stream,
    mut operands: Operands<'_, T, S>,
    map: M,
    reducer: R,
) -> Result<()>
where
    T: Element,
    M: Map<T::Widened>,
    R: Reducer<M::Output>,
    S: Element<Widened = M::Output>,
{
    let lines = operands.lines;
    if lines.count() == 0 {
        return Ok(());
    }
    let chunk_len = chunk_len::<T, M::Output>(stream, lines, operands.width_across(stream, false));
    if lines.along.extent <= 2 * chunk_len {
        return reduce_chunks(stream, &mut operands, map, reducer);
    }
    let (into, onwards) = lines.in_chunks(chunk_len).through_totals(true);
    // SAFETY: the next launch writes each.
    let mut totals = unsafe { totals::<M::Output>(stream, into.count() * into.chunks)? };
    let mut first = Operands { lines: into, x: operands.x, out: span_mut(&mut totals)? };
    reduce_chunks(stream, &mut first, map, reducer)?;
    let rest = Operands { lines: onwards, x: span(&totals)?, out: operands.out };
    reduce::<M::Output, _, R, S>(stream, rest, Unchanged, reducer)
}

/// The length of chunk that keeps the device busy, with threads that take `width` lines, and
/// a `V` of scratch memory for each chunk.
pub fn chunk_len<T, V>(stream: &Stream, lines: Lines, width: usize) -> usize {
    let (rows, size) = (lines.along.extent, size_of::<T>().max(1));
    let least = match rows.saturating_mul(lines.count() * size) {
        ..=SMALL_BYTES => LEAST_CHUNK,
        _ => (BYTES_PER_TOTAL * size_of::<V>() / size).max(LEAST_CHUNK),
    };
    match stream.device() {
        DeviceId::Cpu => STRETCH,
        _ => (rows * lines.runs(width) / (WAVES * stream.limits().team_lanes())).min(STRETCH),
    }
    .max(least)
}

/// Reduces each chunk.
pub fn reduce_chunks<T, M, R, S>(
    stream: &Stream,
    operands: &mut Operands<'_, T, S>,
    map: M,
    reducer: R,
) -> Result<()>
where
    T: Element,
    M: Map<T::Widened>,
    R: Reducer<M::Output>,
    S: Element<Widened = M::Output>,
{
    let (lines, width) = (operands.lines, operands.width_across(stream, false));
    let Tiling { threads, items, .. } = TUNING.tiling(stream, usize::MAX, size_of::<M::Output>());
    let (rows, per_thread) = match stream.device() {
        DeviceId::Cpu => (1, (items / (width * lines.chunk_len).max(1)).max(1)),
        _ => ((items / width).clamp(2, ROWS), 1),
    };
    let runs = lines.runs(width);
    let tiles = Tiling::new(threads, rows * width, width)
        .tiles((runs * lines.chunks).div_ceil(threads * per_thread));
    let args = (lines, (runs, per_thread), &operands.x as _, map, reducer, &mut operands.out as _);
    // SAFETY: the lines lead into the operands, and the tiling's runs are aligned there.
    unsafe { reduce_across::launch::<T, M, R, S>(stream, tiles, args) }
}

#[kernel]
unsafe fn reduce_across<T, M, R, S>(
    tile: Tile,
    lines: Lines,
    (runs, per_thread): (usize, usize),
    x: &[T],
    map: M,
    reducer: R,
    out: SharedSlice<S>,
) where
    T: Element,
    M: Map<T::Widened>,
    R: Reducer<M::Output>,
    S: Element<Widened = M::Output>,
{
    let (along, columns, rows) = (lines.along, lines.columns(), tile.items() / tile.width());
    let all_totals = tile.local(reducer.identity(), tile.width());
    let all_values = tile.local(reducer.identity(), tile.width());
    let first_job = (tile.index() * tile.threads() as usize + tile.thread() as usize) * per_thread;
    tile.vectorised(|| {
        for job in first_job..(first_job + per_thread).min(runs * lines.chunks) {
            let chunk = job / runs.max(1);
            let (line, width) = lines.run(job - chunk * runs, tile.width());
            let ((from, to), (mut index, end)) = (lines.start(line), lines.chunk(chunk));
            let (totals, values) = (&mut all_totals[..width], &mut all_values[..width]);
            #[unroll]
            for k in 0..width {
                totals[k] = reducer.identity();
            }
            let mut add_row = |index: usize| {
                let place = (from + index * along.from, columns.from);
                // SAFETY: the caller's promise.
                unsafe { read_run(x, place, values, |_, item| map.apply(widen(item), index)) };
                #[unroll]
                for k in 0..width {
                    totals[k] = reducer.combine(totals[k], values[k]);
                }
            };
            while rows > 1 && index + rows <= end {
                #[unroll]
                for row in 0..rows {
                    add_row(index + row);
                }
                index += rows;
            }
            for index in index..end {
                add_row(index);
            }
            #[unroll]
            for k in 0..width {
                // SAFETY: the caller's promise, and each chunk of each line has a place of its own.
                unsafe { out.set(to + chunk * along.to + k * columns.to, narrow(totals[k])) };
            }
        }
    });
}
