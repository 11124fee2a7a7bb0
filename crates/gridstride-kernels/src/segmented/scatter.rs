//! Adds rows to the rows that their indices name, with no atomics.
//!
//! A stable sort brings equal indices together. A thread then adds up a chunk of the sorted rows in
//! a few columns. It finishes the runs that lie within the chunk, and hands on its first and its last,
//! so that a much shorter list is left to treat in the same way.

use gridstride_lang::element::{narrow, widen, zero};
use gridstride_lang::param::{Storage, StorageMut};
use gridstride_lang::reducer::{Max, Reducer, Sum};
use gridstride_lang::{Element, Int, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Tile, has_lanes, read_run, write_run};
use gridstride_runtime::{Buffer, DeviceId, Reduced, Result, Stream, Tiling};

use crate::arguments::{Operation, len, pack_width};
use crate::sort::sort_indices;

/// The rows that one thread adds up.
const CHUNK: usize = 32;
const THREADS: usize = 128;
/// The columns that a CPU's thread takes at once.
const CPU_COLUMNS: usize = 1024;
/// The index of a row that holds nothing.
const NONE: usize = usize::MAX;

/// Adds row `i` of `x` to row `indices[i]` of `out`, where a row has `width` elements.
///
/// The bits are the same in every run. Half types are summed in `f32`, and each element of `out` is
/// rounded once. An index that is out of range is a fault, and leaves `out` as it was.
pub fn scatter_add<T: Element, I: Int>(
    stream: &Stream,
    x: &dyn Storage<T>,
    indices: &dyn Storage<I>,
    width: usize,
    out: &mut dyn StorageMut<T>,
) -> Result<()>
where
    Sum: Reducer<T::Widened>,
{
    let (operation, count) = (Operation("scatter_add"), len(indices));
    operation.has_shape("x", x, [count, width])?;
    let rows = len(out).checked_div(width).unwrap_or(0);
    operation.require(rows * width == len(out), || {
        format!("`out` has {} elements, which are no whole rows of {width}", len(out))
    })?;
    if count == 0 || width == 0 {
        return Ok(());
    }
    let greatest = as_usize::reduce(stream, count, Max, (indices,))?;
    // SAFETY: the sort writes both.
    let (mut sorted, mut order) =
        unsafe { (Buffer::uninit(stream, count)?, Buffer::uninit(stream, count)?) };
    sort_indices(stream, indices, rows, &mut sorted, &mut order)?;

    let target = Target { greatest: &greatest, rows, width };
    let mut rest = target.add(stream, (&sorted, &order), x, out)?;
    let in_order = Buffer::zeros(stream, 0)?;
    while !rest.0.is_empty() {
        rest = target.add::<usize, T::Widened, T>(stream, (&rest.0, &in_order), &rest.1, out)?;
    }
    Ok(())
}

/// What is negative wraps.
#[kernel]
fn as_usize<I: Int>(i: usize, indices: &[I]) -> usize {
    indices[i] as usize
}

#[derive(Clone, Copy)]
struct Target<'a> {
    greatest: &'a Reduced<usize>,
    rows: usize,
    width: usize,
}

impl Target<'_> {
    /// Adds the rows of `values` in this `order`, or in their own if it is empty. Equal `indices`
    /// are neighbours. Returns the indices and the rows that are left.
    fn add<I: Int, T: Element, S: Element<Widened = T::Widened>>(
        self,
        stream: &Stream,
        (indices, order): (&Buffer<I>, &Buffer<usize>),
        values: &dyn Storage<T>,
        out: &mut dyn StorageMut<S>,
    ) -> Result<(Buffer<usize>, Buffer<T::Widened>)>
    where
        Sum: Reducer<T::Widened>,
    {
        let chunks = indices.len().div_ceil(CHUNK);
        let left = if chunks > 1 { 2 * chunks } else { 0 };
        let mut rest = (Buffer::zeros(stream, left)?, Buffer::zeros(stream, left * self.width)?);
        let (threads, columns) = match stream.device() {
            DeviceId::Cpu => (1, self.width.min(CPU_COLUMNS)),
            _ => {
                let given = pack_width(values, self.width).min(pack_width(out, self.width));
                (THREADS, given.min(pack_width(&rest.1, self.width)))
            }
        };
        let runs = self.width.div_ceil(columns);
        let per_thread = if threads == 1 { (CPU_COLUMNS / columns).max(1) } else { 1 };
        let tiles = Tiling::new(threads, columns, columns)
            .tiles((chunks * runs).div_ceil(threads * per_thread));
        let jobs =
            Jobs { rows: self.rows, width: self.width, runs, count: chunks * runs, per_thread };
        // SAFETY: the lengths fit, runs are aligned, and `greatest` is that of the first indices.
        unsafe {
            add_chunks::launch(
                stream,
                tiles,
                (self.greatest, jobs, (indices, order), values, out, (&mut rest.0, &mut rest.1)),
            )?;
        }
        Ok(rest)
    }
}

/// Each run of columns of each chunk is a job.
#[device]
#[derive(Clone, Copy)]
struct Jobs {
    rows: usize,
    width: usize,
    runs: usize,
    count: usize,
    per_thread: usize,
}

/// `sums[k] += values[k]`.
#[device]
fn add<V: Element>(sums: &mut [V], values: &[V])
where
    Sum: Reducer<V>,
{
    #[unroll]
    for k in 0..sums.len() {
        sums[k] = <Sum as Reducer<V>>::combine(Sum, sums[k], values[k]);
    }
}

#[kernel]
unsafe fn add_chunks<I: Int, T: Element, S: Element<Widened = T::Widened>>(
    tile: Tile,
    greatest: &[usize],
    jobs: Jobs,
    (indices, order): (&[I], &[usize]),
    values: &[T],
    out: SharedSlice<S>,
    (rest_indices, rest_values): (SharedSlice<usize>, SharedSlice<T::Widened>),
) where
    Sum: Reducer<T::Widened>,
{
    assert!(greatest[0] < jobs.rows, "an index of `scatter_add` is out of range");
    let (all_sums, all_terms) =
        (tile.local(zero(), tile.width()), tile.local(zero(), tile.width()));
    let index = |at: usize| if at < indices.len() { indices[at] as usize } else { NONE };
    let first_job =
        (tile.index() * tile.threads() as usize + tile.thread() as usize) * jobs.per_thread;
    // SAFETY: a run that lies within the chunk has no rows elsewhere, and its index is in range. The
    // chunk has two of the rows that are left, unless it is the only one.
    tile.vectorised(|| unsafe {
        for job in first_job..jobs.count.min(first_job + jobs.per_thread) {
            let (chunk, column) = (job / jobs.runs, job % jobs.runs * tile.width());
            let columns =
                if has_lanes() { tile.width() } else { tile.width().min(jobs.width - column) };
            let (sums, terms) = (&mut all_sums[..columns], &mut all_terms[..columns]);
            let (start, end) = (chunk * CHUNK, indices.len().min((chunk + 1) * CHUNK));
            let place = |row: usize| (row * jobs.width + column, 1);
            let source = |at: usize| place(if order.is_empty() { at } else { order[at] });

            let (first, last) = (index(start), index(end - 1));
            let (began_earlier, goes_on) = (index(start - 1) == first, index(end) == last);
            let is_loose = |row: usize| (began_earlier && row == first) || (goes_on && row == last);
            if column == 0 && !rest_indices.is_empty() {
                rest_indices.set(2 * chunk, if is_loose(first) { first } else { NONE });
                rest_indices.set(2 * chunk + 1, if is_loose(last) { last } else { NONE });
            }
            let mut at = start;
            while at < end {
                let row = index(at);
                read_run(values, source(at), sums, |_, it| widen(it));
                at += 1;
                while at < end && index(at) == row {
                    read_run(values, source(at), terms, |_, it| widen(it));
                    add(sums, terms);
                    at += 1;
                }
                if row == NONE {
                } else if is_loose(row) {
                    let slot = 2 * chunk + (row != first) as usize;
                    write_run(rest_values, place(slot), sums, |_, it| it);
                } else {
                    read_run(out.part(place(row).0, columns), (0, 1), terms, |_, it| widen(it));
                    add(terms, sums);
                    write_run(out, place(row), terms, |_, it| narrow(it));
                }
            }
        }
    });
}
