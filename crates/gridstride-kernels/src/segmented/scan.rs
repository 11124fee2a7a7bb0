//! Scans each segment, as one flat scan that starts anew at the items that a bitmap marks.

use gridstride_lang::cell::Atomics;
use gridstride_lang::element::{narrow, widen};
use gridstride_lang::param::{Storage, StorageMut};
use gridstride_lang::reducer::{Reducer, Scan, Segmented};
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::kernel;
use gridstride_runtime::level::{Tile, read_run, write_run};
use gridstride_runtime::{Buffer, Offsets, Result, Stream, Tuning};

use crate::arguments::{Operation, len, span};
use crate::lines::Operands;

const TUNING: Tuning = Tuning { threads: 256, items: 48, is_staged: false, cpu_bytes: 32 << 10 };
const WORD: usize = u32::BITS as usize;

/// As [`scan`](crate::scan::scan), for each segment on its own.
pub fn segmented_scan<T: Element, S: Element<Widened = T::Widened>>(
    stream: &Stream,
    x: &dyn Storage<T>,
    offsets: &Offsets,
    scan: Scan<impl Reducer<T::Widened>>,
    out: &mut dyn StorageMut<S>,
) -> Result<()> {
    let (operation, len) = (Operation("segmented_scan"), len(x));
    operation.is_cut_by(len, offsets)?;
    operation.has_len("out", out, len)?;
    let mut heads = Buffer::zeros(stream, len.div_ceil(WORD))?;
    mark_heads::launch(stream, offsets.segments(), (offsets, scan.is_reversed.0, &mut heads))?;

    let width = Operands::new(operation, (span(x)?, 0), (out, true))?.width_along(true);
    let tiling = TUNING.tiling(stream, len, size_of::<(T::Widened, bool)>()).in_runs(width);
    let tiles = tiling.chains::<(T::Widened, bool)>(1, len);
    // SAFETY: the tiles cover `x`, `out` and the bitmap, and their runs are aligned.
    unsafe { scan_segments::launch(stream, tiles, (x, &heads, scan, out)) }
}

#[kernel]
fn mark_heads(segment: usize, offsets: &[usize], is_reversed: bool, heads: Atomics<u32>) {
    let (start, end) = (offsets[segment], offsets[segment + 1]);
    if start < end {
        let head = if is_reversed { end - 1 } else { start };
        heads[head / WORD] |= 1 << (head % WORD);
    }
}

#[kernel]
unsafe fn scan_segments<T: Element, R: Reducer<T::Widened>, S: Element<Widened = T::Widened>>(
    tile: Tile,
    x: &[T],
    heads: &[u32],
    scan: Scan<R>,
    out: SharedSlice<S>,
) {
    tile.prefetch(x, tile.scan_part(scan, x.len()).0, scan.is_reversed.0);
    // SAFETY: the caller's promise.
    unsafe {
        let is_head = |index: usize| *heads.get_unchecked(index / WORD) >> (index % WORD) & 1 != 0;
        let read = |first: usize, run: &mut [(T::Widened, bool)]| {
            read_run(x, (first, 1), run, |k, item| (widen(item), is_head(first + k)));
        };
        let write = |first: usize, run: &[(T::Widened, bool)]| {
            write_run(out, (first, 1), run, |k, (value, _)| {
                let is_empty = !scan.is_inclusive.0 && is_head(first + k);
                narrow(if is_empty { scan.reducer.identity() } else { value })
            });
        };
        tile.scan(scan.with_reducer(Segmented(scan.reducer)), x.len(), read, write);
    }
}
