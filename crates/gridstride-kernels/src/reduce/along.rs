//! Reduces lines whose items are neighbours: a group of lanes takes each chunk.

use gridstride_lang::element::{narrow, widen};
use gridstride_lang::param::Fixed;
use gridstride_lang::reducer::Reducer;
use gridstride_lang::steps::Counter;
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::cpu::{Accumulator, vectorised};
use gridstride_runtime::level::{Lanes, Runs, Tile, WARP_SIZE, has_lanes, read_run};
use gridstride_runtime::{DeviceId, Result, Stream, Tiling, Tuning};

use super::totals;
use crate::arguments::{span, span_mut};
use crate::functions::{Map, Unchanged};
use crate::lines::{Lines, Operands, lanes_along};

const TUNING: Tuning = Tuning { threads: 256, items: 16, is_staged: false, cpu_bytes: 256 << 10 };
/// A lane has at least this many runs in flight.
const RUNS: usize = 4;
/// The steps of a warp in a chunk: enough to pay for its total, and too few for a sum to drift.
const STEPS: (usize, usize) = (4, 256);
/// A GPU should get this many times the chunks that it runs at once, so that all end together.
const WAVES: usize = 8;
/// A CPU needs this many items to gain from vectors.
const CPU_LEAST_VECTORISED: usize = 32;

fn tiling<T: Element, V, S: Element>(stream: &Stream, operands: &Operands<'_, T, S>) -> Tiling {
    let tiling = TUNING.tiling(stream, usize::MAX, size_of::<V>().max(size_of::<T>()));
    let width = operands.width_along(false);
    let least = if size_of::<V>() <= size_of::<u32>() { RUNS * width } else { width };
    Tiling::new(tiling.threads, tiling.items.max(least), 1).in_runs(width)
}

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
    let (Operands { lines, x, .. }, items) =
        (&operands, tiling::<T, M::Output, S>(stream, &operands).items);
    let chunk_len = if stream.device() == DeviceId::Cpu {
        items
    } else {
        let share = lines.count() * lines.along.extent / (WAVES * stream.limits().team_lanes());
        share.div_ceil(items).clamp(STEPS.0, STEPS.1) * items * WARP_SIZE
    };
    if lines.along.extent <= 2 * chunk_len {
        return reduce_chunks(stream, &mut operands, map, reducer);
    }
    let (into, onwards) = lines.in_chunks(chunk_len).through_totals(false);
    // SAFETY: the next launch writes each.
    let mut totals = unsafe { totals::<M::Output>(stream, into.count() * into.chunks)? };
    let mut first = Operands { lines: into, x: *x, out: span_mut(&mut totals)? };
    reduce_chunks(stream, &mut first, map, reducer)?;
    let rest = Operands { lines: onwards, x: span(&totals)?, out: operands.out };
    reduce::<M::Output, _, R, S>(stream, rest, Unchanged, reducer)
}

/// Reduces each chunk. If there are several, their length is a power of two or a multiple of 16.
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
    let (lines, mut tiling) = (operands.lines, tiling::<T, M::Output, S>(stream, operands));
    if lines.chunks > 1 {
        tiling.width = tiling.width.min(lines.chunk_len);
    }
    let (lanes, tiling, per_tile) = match stream.device() {
        DeviceId::Cpu => (1, tiling, (tiling.items / lines.chunk_len.max(1)).max(1)),
        _ => {
            let (lanes, tiling) = lanes_along(tiling, lines.chunk_len);
            (lanes, tiling, tiling.threads / lanes)
        }
    };
    let jobs = Jobs { lines, count: lines.count() * lines.chunks, per_tile, lanes: Fixed(lanes) };
    let tiles = tiling.tiles(jobs.count.div_ceil(per_tile));
    // SAFETY: the lines lead into the operands, and the tiling's runs are aligned there.
    unsafe {
        reduce_along::launch::<T, M, R, S>(
            stream,
            tiles,
            (jobs, &operands.x, map, reducer, &mut operands.out),
        )
    }
}

/// Each chunk of each line is a job.
#[device]
#[derive(Clone, Copy)]
struct Jobs {
    lines: Lines,
    count: usize,
    per_tile: usize,
    lanes: Fixed<usize>,
}

#[device]
impl Jobs {
    /// Where the job's line starts, its indices there, and the place of its total.
    fn get(self, job: usize) -> (usize, (usize, usize), usize) {
        let line = job / self.lines.chunks.max(1);
        let (chunk, (from, to)) = (job - line * self.lines.chunks, self.lines.start(line));
        (from, self.lines.chunk(chunk), to + chunk * self.lines.along.to)
    }
}

#[kernel]
unsafe fn reduce_along<T, M, R, S>(
    tile: Tile,
    jobs: Jobs,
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
    let (first_job, step) = (tile.index() * jobs.per_tile, jobs.lines.along.from);
    if !has_lanes() {
        // SAFETY: the caller's promise.
        return unsafe { natively(jobs, first_job, x, map, reducer, out) };
    }
    let group = tile.grid().lanes(jobs.lanes.0);
    let job = first_job + tile.grid().thread() / group.len();
    if job >= jobs.count {
        return;
    }
    let (from, range, to) = jobs.get(job);
    // SAFETY: the caller's promise, and each job has a place of its own.
    unsafe {
        let total = reduce_in_group(tile, group, range, reducer, |index, run| {
            read_run(x, (from + index * step, step), run, |k, it| map.apply(widen(it), index + k));
        });
        if group.rank() == 0 {
            out.set(to, narrow(total));
        }
    }
}

/// The items from `start` up to `end`, combined, in the group's first lane. `read(first, run)` fills
/// a run with those from `first` on.
#[device]
pub fn reduce_in_group<V: Element, R: Reducer<V>>(
    tile: Tile,
    group: Lanes,
    (start, end): (usize, usize),
    reducer: R,
    read: impl Fn(usize, &mut [V]),
) -> V {
    let (items, width) = (tile.items(), tile.width());
    let (values, mut total) = (tile.local(reducer.identity(), items), reducer.identity());
    for first in (Counter { start, end, step: group.len() * items }) {
        #[unroll]
        for k in 0..items {
            values[k] = reducer.identity();
        }
        let runs = Runs::new((first, end), (group.rank(), group.len()), (items, width), false);
        runs.for_each(values, |first, run| read(first, run));
        let mut part = reducer.identity();
        #[unroll]
        for run in 0..items / width {
            let mut sum = values[run * width];
            #[unroll]
            for k in 1..width {
                sum = reducer.combine(sum, values[run * width + k]);
            }
            let sum = if R::COMMUTES { sum } else { group.reduce(reducer, sum) };
            part = reducer.combine(part, sum);
        }
        total = reducer.combine(total, part);
    }
    if R::COMMUTES { group.reduce_to_first(reducer, total) } else { total }
}

#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
unsafe fn natively<T, M, R, S>(
    jobs: Jobs,
    first_job: usize,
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
    let step = jobs.lines.along.from;
    for job in first_job..jobs.count.min(first_job + jobs.per_tile) {
        let (from, (start, end), to) = jobs.get(job);
        let item = move |index: usize, step: usize| {
            // SAFETY: the line leads into `x`.
            let item = unsafe { *x.get_unchecked(from.wrapping_add(index.wrapping_mul(step))) };
            map.apply(item.to_widened(), index)
        };
        let total = match step {
            1 => reduce_range(
                reducer,
                start..end,
                #[inline(always)]
                |index| item(index, 1),
            ),
            _ => reduce_serially(reducer, start..end, |index| item(index, step)),
        };
        // SAFETY: each job has a place of its own in `out`.
        unsafe { out.set(to, narrow(total)) };
    }
}

/// On a CPU: combines `item(index)` over a range of any length.
#[inline(always)]
pub fn reduce_range<V: Element>(
    reducer: impl Reducer<V>,
    range: std::ops::Range<usize>,
    item: impl Fn(usize) -> V,
) -> V {
    if range.len() < CPU_LEAST_VECTORISED {
        return range.map(item).fold(reducer.identity(), |a, b| reducer.combine(a, b));
    }
    vectorised(
        #[inline(always)]
        move || Accumulator::<_, _>::reduce(reducer, range, item),
    )
}

/// The same without vectors, in stretches so that a sum does not drift.
fn reduce_serially<V: Element>(
    reducer: impl Reducer<V>,
    range: std::ops::Range<usize>,
    item: impl Fn(usize) -> V,
) -> V {
    Accumulator::<_, _, 4>::reduce(reducer, range, item)
}
