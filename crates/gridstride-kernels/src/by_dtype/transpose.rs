//! Copies between arrays whose neighbours lie along different axes, a square tile at a time.

use gridstride_lang::element::zero;
use gridstride_lang::param::{Fixed, MAX_RANK};
use gridstride_lang::view::{ReadOnly, Writable};
use gridstride_lang::{Int, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Tile, TileArray, has_lanes, read_run, write_run};
use gridstride_runtime::{DeviceId, Memory, Result, Stream, Tiling};

use crate::arguments::pack_width;
use crate::lines::{Axis, Lines};

/// The side of a tile: of elements with up to two bytes, and of larger ones.
const SIDES: [usize; 2] = [128, 64];
/// With a shorter side, tiles do not pay: on a GPU, and on a CPU.
const LEAST_SIDES: [usize; 2] = [16, 64];
const THREADS: usize = 256;

/// An array's elements.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    /// Where they are.
    pub memory: &'a Memory,
    /// The place of the one whose indices are zero.
    pub origin: usize,
    /// The step along each axis.
    pub strides: &'a [isize],
}

#[device]
#[derive(Clone, Copy)]
struct Plan {
    /// The input's neighbours lie along a row, and the output's along a column.
    rows: Axis,
    columns: Axis,
    /// One for each matrix.
    lines: Lines,
    origin: (usize, usize),
}

/// Copies elements of `size` bytes, if this is such a copy, and returns whether it is.
pub unsafe fn copy_transposed(
    stream: &Stream,
    (shape, size): (&[usize], usize),
    from: Strided<'_>,
    to: Strided<'_>,
) -> Result<bool> {
    let least = LEAST_SIDES[usize::from(stream.device() == DeviceId::Cpu)];
    let unit =
        |array: Strided<'_>| (0..shape.len()).find(|&k| array.strides[k] == 1 && shape[k] >= least);
    let (Some(column), Some(row)) = (unit(from), unit(to)) else { return Ok(false) };
    if row == column || shape.len() > MAX_RANK || shape.contains(&0) {
        return Ok(false);
    }
    let axis = |k: usize| Axis {
        extent: shape[k],
        from: from.strides[k] as usize,
        to: to.strides[k] as usize,
    };
    let others =
        || (0..shape.len()).filter(|k| ![row, column].contains(k) && shape[*k] > 1).map(axis);
    let (rows, columns, origin) = (axis(row), axis(column), (from.origin, to.origin));
    let plan = Plan { rows, columns, lines: Lines::new(rows, others()), origin };
    let within = rows.extent | rows.from | columns.extent | columns.to | origin.0 | origin.1;
    let distances = others().fold(within, |all, axis| all | axis.from | axis.to);
    let launch = match size {
        1 => launch::<u8>,
        2 => launch::<u16>,
        4 => launch::<u32>,
        8 => launch::<u64>,
        _ => return Ok(false),
    };
    // SAFETY: the caller's promise.
    unsafe { launch(stream, plan, distances, [from.memory, to.memory]).map(|()| true) }
}

unsafe fn launch<W: Int>(
    stream: &Stream,
    plan: Plan,
    distances: usize,
    [from, to]: [&Memory; 2],
) -> Result<()> {
    let [from_len, to_len] = [from, to].map(|memory| memory.region(size_of::<W>()).len);
    let side = SIDES[usize::from(size_of::<W>() > 2)];
    let tiles = [plan.rows, plan.columns].map(|axis| axis.extent.div_ceil(side));
    // SAFETY: the caller's promise. The plan leads only to the arrays' own elements, and runs of this
    // width are aligned there.
    unsafe {
        let (x, mut out) =
            (from.span::<W, ReadOnly>(0, from_len)?, to.span::<W, Writable>(0, to_len)?);
        let width = pack_width(&x, distances).min(pack_width(&out, distances));
        let tiling = match stream.device() {
            DeviceId::Cpu => Tiling::new(1, 1, 1),
            _ => Tiling::new(THREADS, side * side / THREADS, width),
        };
        transpose::launch(
            stream,
            tiling.tiles(tiles[0] * tiles[1] * plan.lines.count()),
            (plan, tiles, Fixed(side as u32), &x, &mut out),
        )
    }
}

#[kernel]
unsafe fn transpose<W: Int>(
    tile: Tile,
    plan: Plan,
    tiles: [usize; 2],
    Fixed(edge): Fixed<u32>,
    x: &[W],
    out: SharedSlice<W>,
) {
    // With a word of padding, the rows start in different banks.
    let pitch = edge + const { 4_usize.div_ceil(size_of::<W>()) as u32 };
    let (shared, values) = (tile.shared::<W>(edge * pitch), tile.local(zero::<W>(), tile.items()));
    let (width, side) = (tile.width(), edge as usize);
    // Tiles that run together lie one below the other, since writes gain the more from long stretches.
    let (rest, row) = (tile.index() / tiles[0].max(1), tile.index() % tiles[0].max(1) * side);
    let (matrix, column) = (rest / tiles[1].max(1), rest % tiles[1].max(1) * side);
    let start = plan.lines.start(matrix);
    let from = plan.origin.0 + start.0 + row * plan.rows.from + column;
    let to = plan.origin.1 + start.1 + column * plan.columns.to + row;
    let height = (plan.rows.extent - row).min(side) as u32;
    let breadth = (plan.columns.extent - column).min(side) as u32;
    if !has_lanes() {
        let (source, target) = ((x, from, plan.rows.from), (out, to, plan.columns.to));
        // SAFETY: the caller's promise.
        return unsafe { transpose_natively(source, target, [height, breadth], (shared, pitch)) };
    }
    // A run lies along a line of the tile: a row while reading, and a column while writing.
    let place = |run: usize| {
        let first = (run as u32 * tile.threads() + tile.thread()) * width as u32;
        (first / edge, first % edge)
    };
    // SAFETY: the caller's promise. The width divides both extents, so a run is inside as a whole.
    unsafe {
        #[unroll]
        for run in 0..tile.items() / width {
            let (line, first) = place(run);
            if line < height && first < breadth {
                let at = from + line as usize * plan.rows.from + first as usize;
                read_run(x, (at, 1), &mut values[run * width..(run + 1) * width], |_, it| it);
            }
        }
        #[unroll]
        for k in 0..tile.items() {
            let (line, first) = place(k / width);
            shared.set(line * pitch + first + (k % width) as u32, values[k]);
        }
        tile.barrier();
        #[unroll]
        for run in 0..tile.items() / width {
            let (line, first) = place(run);
            if line < breadth && first < height {
                let at = to + line as usize * plan.columns.to + first as usize;
                write_run(out, (at, 1), &values[..width], |k, _| {
                    shared.get((first + k as u32) * pitch + line)
                });
            }
        }
    }
}

/// Each side is an array, the tile's place in it, and the step between its lines. Those may all fall into
/// one set of the cache, so each is read or written in one go.
#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
unsafe fn transpose_natively<W: Int>(
    (x, from, down): (&[W], usize, usize),
    (out, to, across): (SharedSlice<W>, usize, usize),
    [height, breadth]: [u32; 2],
    (shared, pitch): (TileArray<W>, u32),
) {
    // SAFETY: the caller's promise.
    unsafe {
        let (held, pitch) = (shared.0.as_ptr(), pitch as usize);
        for row in 0..height as usize {
            let line = x.as_ptr().add(from.wrapping_add(row.wrapping_mul(down)));
            held.add(row * pitch).copy_from_nonoverlapping(line, breadth as usize);
        }
        for column in 0..breadth as usize {
            let line = to.wrapping_add(column.wrapping_mul(across));
            for row in 0..height as usize {
                out.set(line + row, *held.add(row * pitch + column));
            }
        }
    }
}
