//! Scans lines whose items are neighbours. A long one is a chain of tiles, and a short one belongs
//! to a group of lanes.

use gridstride_lang::element::{narrow, widen};
use gridstride_lang::param::Fixed;
use gridstride_lang::reducer::{Reducer, Scan};
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::cpu::scan_in_place;
use gridstride_runtime::level::{Runs, Tile, WARP_SIZE, has_lanes, read_run, scan_runs, write_run};
use gridstride_runtime::{DeviceId, Result, Stream, Tiling, Tuning};

use crate::functions::Map;
use crate::lines::{Lines, Operands, lanes_along};

/// Large tiles wait for each other least.
const CHAINS: Tuning = Tuning { threads: 512, items: 32, is_staged: false, cpu_bytes: 256 << 10 };
const GROUPS: Tuning = Tuning { threads: 128, items: 32, is_staged: false, cpu_bytes: 64 << 10 };
/// A warp takes a line of this many steps if there are few lines, and if there are many.
const GROUP_STEPS: (usize, usize) = (2, 128);

fn tiling<T: Element, V, S: Element>(
    stream: &Stream,
    tuning: Tuning,
    operands: &Operands<'_, T, S>,
) -> Tiling {
    let len = operands.lines.count() * operands.lines.along.extent;
    tuning.tiling(stream, len, size_of::<V>()).in_runs(operands.width_along(true))
}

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
    let (lines, tiling) = (operands.lines, tiling::<T, M::Output, S>(stream, GROUPS, operands));
    let (count, len) = (lines.count(), lines.along.extent);
    let (lanes, tiling, per_tile, longest) = match stream.device() {
        DeviceId::Cpu => (1, tiling, tiling.items / len, tiling.items),
        _ => {
            let (lanes, tiling) = lanes_along(tiling, len);
            let are_many = count * WARP_SIZE >= stream.limits().team_lanes();
            let steps = if are_many { GROUP_STEPS.1 } else { GROUP_STEPS.0 };
            (lanes, tiling, tiling.threads / lanes, (steps * WARP_SIZE * tiling.items))
        }
    };
    if len > longest {
        return scan_in_chains(stream, operands, map, scan);
    }
    let (tiles, jobs) = (tiling.tiles(count.div_ceil(per_tile)), (count, per_tile, Fixed(lanes)));
    let Operands { x, out, .. } = operands;
    // SAFETY: the lines lead into the operands, and the tiling's runs are aligned there.
    unsafe { scan_groups::launch::<T, M, R, S>(stream, tiles, (lines, jobs, x, map, scan, out)) }
}

/// Scans each line in one pass.
pub fn scan_in_chains<T, M, R, S>(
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
    let tiling = tiling::<T, M::Output, S>(stream, CHAINS, operands);
    let Operands { lines, x, out } = operands;
    let tiles = tiling.chains::<M::Output>(lines.count(), lines.along.extent);
    // SAFETY: the lines lead into the operands, and the tiling's runs are aligned there.
    unsafe { scan_chains::launch::<T, M, R, S>(stream, tiles, (*lines, x, map, scan, out)) }
}

/// One line of the input and of the output.
#[derive(Clone, Copy)]
struct Line<'a, T, M, S> {
    x: &'a [T],
    map: M,
    out: SharedSlice<'a, S>,
    lines: Lines,
    start: (usize, usize),
}

/// The run is within the line, and aligned. One thread writes it.
#[device]
impl<T: Element, M: Map<T::Widened>, S: Element<Widened = M::Output>> Line<'_, T, M, S> {
    unsafe fn read(self, first: usize, run: &mut [M::Output]) {
        let step = self.lines.along.from;
        let convert = |k: usize, item: T| self.map.apply(widen(item), first + k);
        // SAFETY: the caller's promise.
        unsafe { read_run(self.x, (self.start.0 + first * step, step), run, convert) }
    }

    unsafe fn write(self, first: usize, run: &[M::Output]) {
        let step = self.lines.along.to;
        // SAFETY: the caller's promise.
        unsafe { write_run(self.out, (self.start.1 + first * step, step), run, |_, it| narrow(it)) }
    }
}

#[kernel]
unsafe fn scan_chains<T, M, R, S>(
    tile: Tile,
    lines: Lines,
    x: &[T],
    map: M,
    scan: Scan<R>,
    out: SharedSlice<S>,
) where
    T: Element,
    M: Map<T::Widened>,
    R: Reducer<M::Output>,
    S: Element<Widened = M::Output>,
{
    let (line, len) =
        (Line { x, map, out, lines, start: lines.start(tile.link().0) }, lines.along.extent);
    if lines.along.from == 1 {
        tile.prefetch(x, line.start.0 + tile.scan_part(scan, len).0, scan.is_reversed.0);
    }
    // SAFETY: the caller's promise.
    unsafe {
        tile.scan(
            scan,
            len,
            |first, run| line.read(first, run),
            |first, run| line.write(first, run),
        );
    }
}

#[kernel]
unsafe fn scan_groups<T, M, R, S>(
    tile: Tile,
    lines: Lines,
    (count, per_tile, Fixed(lanes)): (usize, usize, Fixed<usize>),
    x: &[T],
    map: M,
    scan: Scan<R>,
    out: SharedSlice<S>,
) where
    T: Element,
    M: Map<T::Widened>,
    R: Reducer<M::Output>,
    S: Element<Widened = M::Output>,
{
    let (reducer, len, first_line) = (scan.reducer, lines.along.extent, tile.index() * per_tile);
    let line = |number: usize| Line { x, map, out, lines, start: lines.start(number) };
    if !has_lanes() {
        let values = tile.local(reducer.identity(), len);
        return tile.vectorised(|| {
            for number in first_line..count.min(first_line + per_tile) {
                // SAFETY: the caller's promise.
                unsafe {
                    line(number).read(0, values);
                    scan_natively(scan, values);
                    line(number).write(0, values);
                }
            }
        });
    }
    let (group, number) = (tile.grid().lanes(lanes), first_line + tile.grid().thread() / lanes);
    if number >= count {
        return;
    }
    let (line, items) = (line(number), tile.items());
    let (values, mut before) = (tile.local(reducer.identity(), items), reducer.identity());
    let steps = len.div_ceil(lanes * items);
    for turn in 0..steps {
        #[unroll]
        for k in 0..items {
            values[k] = reducer.identity();
        }
        let (start, sizes) = (scan.index(turn, steps) * lanes * items, (items, tile.width()));
        let runs = Runs::new((start, len), (group.rank(), lanes), sizes, scan.is_reversed.0);
        // SAFETY: the caller's promise.
        runs.for_each(values, |first, run| unsafe { line.read(first, run) });
        let total = scan_runs(group, scan, values, tile.width());
        #[unroll]
        for k in 0..items {
            values[k] = reducer.combine(before, values[k]);
        }
        // SAFETY: the caller's promise.
        runs.for_each(values, |first, run| unsafe { line.write(first, run) });
        before = reducer.combine(before, total);
    }
}

#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
fn scan_natively<V: Element, R: Reducer<V>>(scan: Scan<R>, values: &mut [V]) {
    scan_in_place(scan, values);
}
