//! Slices of 32 rows on a device: the layout for short, even rows.
//!
//! A slice is a sequence of *slots*. A slot has one value for each of the 32 rows, so a warp or a
//! vector register reads it in one access. Where the values belong is stored in one of two ways:
//!
//! - A *listed* slice stores a column beside each value, or [`ABSENT`] where a row has run out.
//! - In a *banded* slice each slot lies on one diagonal, as in any matrix from a structured grid. It
//!   stores only that diagonal and the set of rows with an entry on it. That is a third less to read
//!   in `f64`, and it reads consecutive elements of the vector.
//!
//! A padded place holds zero and is multiplied by zero, so it never spreads a NaN from the vector.

use std::hint::select_unpredictable;

use gridstride_lang::methods::FloatMethods;
use gridstride_lang::{Float, Num, Scalar};
use gridstride_macros::device;
use gridstride_runtime::level::prefetch;
use gridstride_runtime::{Buffer, Offsets};

use super::Stored;
use super::product::{MOST_DEPTH, NativeRows, Rows, TILE, row_step};

/// The number of rows in a slice.
pub const HEIGHT: usize = TILE;
/// The column of a padded place.
pub const ABSENT: u32 = u32::MAX;
/// The most slots that a lane has in flight.
const BATCH: usize = 8;

/// The [`Rows::DEPTH`] for values of `T`. With one narrow row at a time, a lane would spend longer on
/// finding its slots and waiting for them than memory takes to deliver them.
pub const fn depth_for<T>() -> usize {
    size_of::<f64>() / size_of::<T>()
}

/// How many slots a lane has registers for.
const fn batch_for<T>() -> usize {
    if depth_for::<T>() == MOST_DEPTH { BATCH / 2 } else { BATCH }
}

/// A slot of a banded slice: `shift` is column minus row, and `rows` has a bit for each
/// row with an entry.
#[device]
pub fn band(shift: i32, rows: u32) -> u64 {
    (shift as u64) << 32 | rows as u64
}

#[device]
pub fn shift_of(band: u64) -> i32 {
    (band >> 32) as i32
}

/// The column that `row` has in a band, or [`ABSENT`].
fn band_column(band: u64, row: usize) -> u32 {
    let has_entry = (band as u32 >> (row % HEIGHT)) & 1 != 0;
    if has_entry { (row as u32).wrapping_add_signed(shift_of(band)) } else { ABSENT }
}

/// Two neighbours, in one access and with no check.
///
/// # Safety
///
/// `items` is a whole buffer that has them, and `at` is even.
#[device]
#[lower(|builder, args| Ok(builder.load_pack(&args[0].slice(), args[1].scalar(), 2)))]
unsafe fn pair<E: Scalar>(items: &[E], at: usize) -> [E; 2] {
    [items[at], items[at + 1]]
}

/// What one slot holds for the `depth` rows of a lane, of which the first is `at` that place.
///
/// # Safety
///
/// `items` is a whole buffer, and has the slot.
#[device]
unsafe fn lane_items<E: Scalar>(items: &[E], at: usize, depth: usize) -> [E; MOST_DEPTH] {
    // SAFETY: the caller's promise, and a pair starts at an even row.
    unsafe {
        if depth == 1 {
            return [*items.get_unchecked(at); MOST_DEPTH];
        }
        let near = pair(items, at);
        let far = if depth > 2 { pair(items, at + row_step(depth, 2)) } else { near };
        [near[0], near[1], far[0], far[1]]
    }
}

pub struct SlicedBuffers<T> {
    pub starts: Offsets,
    pub listed_starts: Offsets,
    pub values: Buffer<T>,
    pub columns: Buffer<u32>,
    pub bands: Buffer<u64>,
    pub shape: (usize, usize),
}

impl<T: Float> Stored<T> for SlicedBuffers<T> {
    type View<'a> = Sliced<'a, T>;

    fn view(&self) -> SlicedArg<'_, T> {
        let Self { starts, listed_starts, values, columns, bands, shape } = self;
        SlicedArg { starts, listed_starts, values, columns, bands, shape: *shape }
    }
}

/// The arrays that a [`Plan`](super::slicing::Plan) built from a checked matrix.
#[device]
#[derive(Clone, Copy)]
pub struct Sliced<'a, T: Float> {
    /// For each slice, and for the end: how many slots come before.
    starts: &'a [usize],
    /// Likewise, counting only the slots of listed slices.
    listed_starts: &'a [usize],
    /// [`HEIGHT`] for each slot.
    values: &'a [T],
    /// [`HEIGHT`] for each listed slot.
    columns: &'a [u32],
    /// One [`band`] for each other slot.
    bands: &'a [u64],
    shape: (usize, usize),
}

/// Where one slice lies in the arrays, in slots.
#[derive(Clone, Copy)]
struct Extent {
    width: usize,
    is_listed: bool,
    first_value: usize,
    /// In `columns` or in `bands`.
    first_index: usize,
}

#[device]
impl<T: Float> Sliced<'_, T> {
    /// # Safety
    ///
    /// The slice exists.
    unsafe fn extent(self, slice: usize) -> Extent {
        // SAFETY: the caller's promise.
        unsafe {
            let (start, listed) =
                (*self.starts.get_unchecked(slice), *self.listed_starts.get_unchecked(slice));
            let is_listed = *self.listed_starts.get_unchecked(slice + 1) != listed;
            let width = *self.starts.get_unchecked(slice + 1) - start;
            let first_index = if is_listed { listed } else { start - listed };
            Extent { width, is_listed, first_value: start, first_index }
        }
    }

    /// [`Rows::lane_dots`] in a banded slice, with the same duties.
    unsafe fn banded_dots<X: Float>(
        self,
        slice: Extent,
        first: usize,
        x: &[X],
    ) -> [T::Wide; MOST_DEPTH] {
        let (depth, place) = (const { depth_for::<T>() }, first % HEIGHT);
        let mut sums = [T::Wide::ZERO; MOST_DEPTH];
        for done in (0..slice.width).step_by(const { batch_for::<T>() }) {
            // Each stage issues all its loads before the next one waits for any.
            let count = (slice.width - done) as u32;
            let (mut values, mut bands) = ([[T::ZERO; MOST_DEPTH]; BATCH], [0; BATCH]);
            let start = (slice.first_value + done) * HEIGHT + place;
            // SAFETY: the row exists, so its slice's slots do, and their entries are within `x`.
            unsafe {
                #[unroll]
                for slot in 0..const { batch_for::<T>() } {
                    if (slot as u32) < count {
                        values[slot] = lane_items(self.values, start + slot * HEIGHT, depth);
                        bands[slot] = *self.bands.get_unchecked(slice.first_index + done + slot);
                    }
                }
                #[unroll]
                for slot in 0..const { batch_for::<T>() } {
                    let (rows, column) = (
                        bands[slot] as u32 >> place as u32,
                        first + shift_of(bands[slot]) as usize,
                    );
                    #[unroll]
                    for k in 0..const { depth_for::<T>() } {
                        let step = row_step(depth, k);
                        let has_entry = rows & 1 << step as u32 != 0;
                        let factor =
                            if has_entry { *x.get_unchecked(column + step) } else { X::ZERO };
                        sums[k] = values[slot][k].wide().mul_add(factor as T::Wide, sums[k]);
                    }
                }
            }
        }
        sums
    }

    /// The same in a listed slice.
    unsafe fn listed_dots<X: Float>(
        self,
        slice: Extent,
        first: usize,
        x: &[X],
    ) -> [T::Wide; MOST_DEPTH] {
        let (depth, place) = (const { depth_for::<T>() }, first % HEIGHT);
        let mut sums = [T::Wide::ZERO; MOST_DEPTH];
        for done in (0..slice.width).step_by(const { batch_for::<T>() }) {
            let count = (slice.width - done) as u32;
            let (mut values, mut columns) =
                ([[T::ZERO; MOST_DEPTH]; BATCH], [[ABSENT; MOST_DEPTH]; BATCH]);
            let start = |first_slot: usize| (first_slot + done) * HEIGHT + place;
            // SAFETY: as above.
            unsafe {
                #[unroll]
                for slot in 0..const { batch_for::<T>() } {
                    if (slot as u32) < count {
                        values[slot] = lane_items(
                            self.values,
                            start(slice.first_value) + slot * HEIGHT,
                            depth,
                        );
                        columns[slot] = lane_items(
                            self.columns,
                            start(slice.first_index) + slot * HEIGHT,
                            depth,
                        );
                    }
                }
                #[unroll]
                for slot in 0..const { batch_for::<T>() } {
                    #[unroll]
                    for k in 0..const { depth_for::<T>() } {
                        let column = columns[slot][k];
                        let factor = if column == ABSENT {
                            X::ZERO
                        } else {
                            *x.get_unchecked(column as usize)
                        };
                        sums[k] = values[slot][k].wide().mul_add(factor as T::Wide, sums[k]);
                    }
                }
            }
        }
        sums
    }
}

#[device]
impl<T: Float> Rows<T> for Sliced<'_, T> {
    const DEPTH: usize = depth_for::<T>();

    fn shape(self) -> (usize, usize) {
        self.shape
    }

    fn lanes_log2(self) -> u32 {
        0
    }

    unsafe fn lane_dots<X: Float>(self, first: usize, _: usize, x: &[X]) -> [T::Wide; MOST_DEPTH] {
        // SAFETY: the caller's promise.
        unsafe {
            let (slice, slot) = (self.extent(first / HEIGHT), first % HEIGHT / 2);
            if const { batch_for::<T>() < BATCH } && slot < slice.width {
                // Each lane asks for a slot, so that the later batches need not wait.
                prefetch(self.values, (slice.first_value + slot) * HEIGHT);
            }
            if slice.is_listed {
                self.listed_dots(slice, first, x)
            } else {
                self.banded_dots(slice, first, x)
            }
        }
    }
}

impl<T: Float> NativeRows<T> for Sliced<'_, T> {
    #[inline(always)]
    unsafe fn tile<X: Float>(self, first: usize, x: &[X]) -> [T::Wide; TILE] {
        // SAFETY: `first` is a row.
        let slice = unsafe { self.extent(first / HEIGHT) };
        let values = &self.values.as_chunks::<HEIGHT>().0[slice.first_value..][..slice.width];
        let mut sums = [T::Wide::ZERO; HEIGHT];
        for (slot, values) in (slice.first_index..).zip(values) {
            let gathered;
            let (factors, rows) = if slice.is_listed {
                gathered = gather(x, |lane| self.columns[slot * HEIGHT..][..HEIGHT][lane]);
                (&gathered, u32::MAX)
            } else {
                let band = self.bands[slot];
                let start = first.wrapping_add_signed(shift_of(band) as isize);
                match x.get(start..).and_then(<[X]>::first_chunk) {
                    Some(run) => (run, band as u32),
                    // The diagonal leaves the matrix within this slice.
                    None => {
                        gathered = gather(x, |lane| band_column(band, first + lane));
                        (&gathered, u32::MAX)
                    }
                }
            };
            if rows == u32::MAX {
                add_slot(&mut sums, values, |lane| factors[lane]);
            } else {
                let has_entry = |lane: usize| u64::from(rows) & 1 << lane != 0;
                add_slot(&mut sums, values, |lane| {
                    select_unpredictable(has_entry(lane), factors[lane], X::ZERO)
                });
            }
        }
        sums
    }
}

/// The element of `x` in each lane's column, or zero where that is [`ABSENT`]. Out of line, it
/// leaves the sums in their vector registers.
#[inline(never)]
fn gather<T: Float>(x: &[T], column: impl Fn(usize) -> u32) -> [T; HEIGHT] {
    std::array::from_fn(|lane| *x.get(column(lane) as usize).unwrap_or(&T::ZERO))
}

#[inline(always)]
fn add_slot<T: Float, X: Float>(
    sums: &mut [T::Wide; HEIGHT],
    values: &[T; HEIGHT],
    factor: impl Fn(usize) -> X,
) {
    for lane in 0..HEIGHT {
        sums[lane] = values[lane].wide().mul_add(factor(lane).cast(), sums[lane]);
    }
}
