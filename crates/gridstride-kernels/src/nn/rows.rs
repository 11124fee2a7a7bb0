//! A row that threads hold between them, and their passes over it.

use gridstride_lang::param::Fixed;
use gridstride_lang::reducer::Reducer;
use gridstride_lang::{Element, Float, Num, Scalar, SharedSlice};
use gridstride_macros::device;
use gridstride_runtime::cpu::{Accumulator, vectorised};
use gridstride_runtime::level::{Tile, WARP_SIZE, has_lanes, read_run, write_run};
use gridstride_runtime::{DeviceId, Stream, Tiles, Tiling};

use crate::DType;

/// The bytes of a GPU's widest access, and the most elements in that.
const PACK_BYTES: usize = 16;
const PACK: usize = 8;
/// The bytes of a row's values that one thread has in registers.
const HELD_BYTES: usize = 128;
/// The threads of a block whose rows each take a warp or less, and the most that share a row.
const THREADS: (usize, usize) = (128, 1024);
/// The elements in a CPU's tile.
const CPU_TILE: usize = 1 << 15;

/// The bytes that a GPU moves at once in rows of this length.
pub fn alignment(dtype: DType, len: usize) -> usize {
    1 << ((len * dtype.size()) | PACK_BYTES).trailing_zeros()
}

/// The longest row of which threads can hold this many `copies`.
pub fn longest(dtype: DType, copies: usize) -> usize {
    THREADS.1 * HELD_BYTES / (copies * dtype.wide().size())
}

/// The rows of a matrix without gaps.
#[device]
#[derive(Clone, Copy)]
pub struct Rows {
    count: usize,
    len: usize,
    per_tile: usize,
    /// The threads that share a row: a part of a warp, or the whole block.
    lanes: Fixed<usize>,
}

impl Rows {
    /// For a kernel that holds this many `copies` of a row, or of a piece of one that is too long.
    pub fn plan(
        stream: &Stream,
        dtype: DType,
        [count, len]: [usize; 2],
        copies: usize,
    ) -> (Self, Tiles) {
        let held = len.min(longest(dtype, copies));
        let (lanes, tiling, per_tile) = if stream.device() == DeviceId::Cpu {
            (1, Tiling::new(1, held, 1), CPU_TILE.div_ceil(len))
        } else {
            let width = alignment(dtype, len) / dtype.size();
            let (runs, most) = (held / width, longest(dtype, copies) / THREADS.1 / width);
            let lanes = runs.div_ceil(most).max(runs.min(WARP_SIZE)).next_power_of_two();
            // Each number of runs is a program of its own.
            let each = runs.div_ceil(lanes);
            let each = if each > 4 { each.next_multiple_of(4) } else { each };
            let threads = if lanes > WARP_SIZE { lanes } else { THREADS.0 };
            (lanes, Tiling::new(threads, each * width, width), threads / lanes)
        };
        (Self { count, len, per_tile, lanes: Fixed(lanes) }, tiling.tiles(count.div_ceil(per_tile)))
    }
}

#[device]
impl Rows {
    /// Calls `visit` for each row that this thread has a share in.
    pub fn for_each(self, tile: Tile, mut visit: impl FnMut(Row)) {
        let (first, lanes) = (tile.index() * self.per_tile, self.lanes.0);
        let row = |index: usize| Row { tile, lanes, index, start: index * self.len, len: self.len };
        if has_lanes() {
            let index = first + tile.thread() as usize / lanes;
            if index < self.count {
                visit(row(index));
            }
        } else {
            for index in first..self.count.min(first + self.per_tile) {
                visit(row(index));
            }
        }
    }
}

/// One thread's handle on a row, or on a piece of one. Its *values* are the thread's share of the
/// elements, widened, in an array from [`Tile::local`] of [`Tile::items`].
///
/// The closure of a pass that stores must `move` its captures. A CPU would else load them again after
/// each store, and use no vectors.
#[derive(Clone, Copy)]
pub struct Row {
    tile: Tile,
    lanes: usize,
    /// Its number.
    pub index: usize,
    /// The place of its first element.
    pub start: usize,
    pub len: usize,
}

#[device]
impl Row {
    /// Whether this thread is the one that writes what the row has only one of.
    pub fn leads(self) -> bool {
        self.tile.thread() as usize % self.lanes == 0
    }

    /// Calls `visit` for each piece that the threads can hold.
    pub fn for_each_piece(self, mut visit: impl FnMut(Row)) {
        let (mut done, most) = (0, self.lanes * self.tile.items());
        while done < self.len {
            let (start, len) = (self.start + done, (self.len - done).min(most));
            visit(Row { tile: self.tile, lanes: self.lanes, index: self.index, start, len });
            done += most;
        }
    }

    /// The column at which one of this thread's runs starts. It may lie beyond the row.
    fn column(self, run: usize) -> u32 {
        let (lanes, width) = (self.lanes as u32, self.tile.width() as u32);
        (run as u32 * lanes + self.tile.thread() % lanes) * width
    }

    /// Sets the values to the row's elements in the matrix `x`.
    pub unsafe fn read<T: Float>(self, values: &mut [T::Wide], x: &[T]) {
        // SAFETY: the caller's promise.
        unsafe { self.combine(values, (x, self.start), |_, x| x) }
    }

    /// Sets each value to `change` of itself and its column's element of `x`, from `start` on.
    ///
    /// # Safety
    ///
    /// A row lies there, and is aligned as the plan needs.
    pub unsafe fn combine<T: Float>(
        self,
        values: &mut [T::Wide],
        (x, start): (&[T], usize),
        change: impl Fn(T::Wide, T::Wide) -> T::Wide,
    ) {
        if !has_lanes() {
            return combine_natively(values, &x[start..start + self.len], change);
        }
        let width = self.tile.width();
        #[unroll]
        for run in 0..values.len() / width {
            // A run beyond the row repeats the last, so that no branch lies between the loads.
            let column = self.column(run).min((self.len - width) as u32) as usize;
            let mut read = [T::Wide::ZERO; PACK];
            // SAFETY: the caller's promise.
            unsafe { read_run(x, (start + column, 1), &mut read[..width], |_, x: T| x.wide()) };
            #[unroll]
            for k in 0..width {
                values[run * width + k] = change(values[run * width + k], read[k]);
            }
        }
    }

    pub fn map<W: Float>(self, values: &mut [W], change: impl Fn(W) -> W) {
        if !has_lanes() {
            return map_natively(&mut values[..self.len], change);
        }
        #[unroll]
        for k in 0..values.len() {
            values[k] = change(values[k]);
        }
    }

    /// The `term` of each value, combined. Every thread of the row calls it, and gets the same bits.
    pub fn reduce<W: Float, V: Element>(
        self,
        values: &[W],
        reducer: impl Reducer<V>,
        term: impl Fn(W) -> V,
    ) -> V {
        self.reduce_pairs((values, values), reducer, |value, _| term(value))
    }

    pub fn reduce_pairs<W: Float, V: Element>(
        self,
        (a, b): (&[W], &[W]),
        reducer: impl Reducer<V>,
        term: impl Fn(W, W) -> V,
    ) -> V {
        if !has_lanes() {
            return reduce_natively((&a[..self.len], &b[..self.len]), reducer, term);
        }
        let (width, mut total) = (self.tile.width(), reducer.identity());
        #[unroll]
        for run in 0..a.len() / width {
            let mut part = term(a[run * width], b[run * width]);
            #[unroll]
            for k in 1..width {
                part = reducer.combine(part, term(a[run * width + k], b[run * width + k]));
            }
            if self.column(run) < self.len as u32 {
                total = reducer.combine(total, part);
            }
        }
        if self.lanes > WARP_SIZE {
            self.tile.grid().block_reduce(reducer, total)
        } else {
            self.tile.grid().lanes(self.lanes).reduce(reducer, total)
        }
    }

    /// Sets the row's elements in the matrix `out` to the `result` of each value and its column.
    ///
    /// # Safety
    ///
    /// As for [`combine`](Self::combine), and nothing else uses that row.
    pub unsafe fn write<T: Float>(
        self,
        out: SharedSlice<T>,
        values: &[T::Wide],
        result: impl Fn(T::Wide, u32) -> T::Wide,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            self.write_pairs(out, (values, values), move |value, _, column| result(value, column))
        }
    }

    pub unsafe fn write_pairs<T: Float>(
        self,
        out: SharedSlice<T>,
        (a, b): (&[T::Wide], &[T::Wide]),
        result: impl Fn(T::Wide, T::Wide, u32) -> T::Wide,
    ) {
        if !has_lanes() {
            // SAFETY: the caller's promise.
            return unsafe {
                write_natively((out, self.start), (&a[..self.len], &b[..self.len]), result)
            };
        }
        let width = self.tile.width();
        #[unroll]
        for run in 0..a.len() / width {
            let (column, slot) = (self.column(run), run * width);
            if column < self.len as u32 {
                let element =
                    |k: usize, a: T::Wide| T::narrow(result(a, b[slot + k], column + k as u32));
                // SAFETY: the caller's promise.
                unsafe {
                    write_run(
                        out,
                        (self.start + column as usize, 1),
                        &a[slot..slot + width],
                        element,
                    )
                };
            }
        }
    }
}

#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
fn combine_natively<T: Float>(
    values: &mut [T::Wide],
    x: &[T],
    change: impl Fn(T::Wide, T::Wide) -> T::Wide,
) {
    vectorised(
        #[inline(always)]
        move || {
            for (value, x) in values.iter_mut().zip(x) {
                *value = change(*value, x.cast());
            }
        },
    );
}

#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
fn map_natively<W: Float>(values: &mut [W], change: impl Fn(W) -> W) {
    vectorised(
        #[inline(always)]
        move || {
            for value in values {
                *value = change(*value);
            }
        },
    );
}

#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
fn reduce_natively<W: Float, V: Element>(
    (a, b): (&[W], &[W]),
    reducer: impl Reducer<V>,
    term: impl Fn(W, W) -> V,
) -> V {
    // Even a short row gets the vector code, where `exp` is no call.
    vectorised(
        #[inline(always)]
        move || {
            Accumulator::<_, _>::reduce(
                reducer,
                0..a.len().min(b.len()),
                #[inline(always)]
                // SAFETY: the range is within both.
                |k| unsafe { term(*a.get_unchecked(k), *b.get_unchecked(k)) },
            )
        },
    )
}

#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
unsafe fn write_natively<T: Float>(
    (out, start): (SharedSlice<T>, usize),
    (a, b): (&[T::Wide], &[T::Wide]),
    result: impl Fn(T::Wide, T::Wide, u32) -> T::Wide,
) {
    vectorised(
        #[inline(always)]
        move || {
            for (column, (a, b)) in a.iter().zip(b).enumerate() {
                // SAFETY: the caller's promise.
                unsafe { out.set(start + column, result(*a, *b, column as u32).cast()) };
            }
        },
    );
}
