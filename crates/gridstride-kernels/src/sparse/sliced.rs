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
use gridstride_lang::{Float, Num};
use gridstride_macros::device;
use gridstride_runtime::Buffer;

use super::matrix::Stored;
use super::product::{NativeRows, Rows, TILE};

/// The number of rows in a slice.
pub const HEIGHT: usize = TILE;
/// The column of a padded place.
pub const ABSENT: u32 = u32::MAX;
/// How many slots a lane has in flight.
const BATCH: usize = 8;

/// A slot of a banded slice: `shift` is column minus row, modulo 2³², and `rows` has a bit for each
/// row with an entry.
pub fn band(shift: u32, rows: u32) -> u64 {
    u64::from(shift) << 32 | u64::from(rows)
}

/// The column that `row` has in a band, or [`ABSENT`].
#[device]
fn band_column(band: u64, row: usize) -> u32 {
    let has_entry = (band as u32 >> (row % HEIGHT)) & 1 != 0;
    if has_entry { row as u32 + (band >> 32) as u32 } else { ABSENT }
}

pub struct SlicedBuffers<T> {
    pub starts: Buffer<usize>,
    pub listed_starts: Buffer<usize>,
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
}

#[device]
impl<T: Float> Rows<T> for Sliced<'_, T> {
    fn shape(self) -> (usize, usize) {
        self.shape
    }

    fn lanes_log2(self) -> u32 {
        0
    }

    unsafe fn lane_dot(self, row: usize, _: usize, x: &[T]) -> T::Wide {
        let lane = row % HEIGHT;
        let (mut sum, mut done) = (T::Wide::ZERO, 0);
        // SAFETY: the row exists, so its slice's slots do, and their columns are within `x`.
        unsafe {
            let slice = self.extent(row / HEIGHT);
            while done < slice.width {
                // Each stage issues all its loads before the next one waits for any.
                let count = (slice.width - done).min(BATCH) as u32;
                let (mut values, mut columns) = ([T::ZERO; BATCH], [ABSENT; BATCH]);
                let first = (slice.first_value + done) * HEIGHT + lane;
                for k in 0..BATCH {
                    if (k as u32) < count {
                        values[k] = *self.values.get_unchecked(first + k * HEIGHT);
                    }
                }
                let first = slice.first_index + done;
                if slice.is_listed {
                    for k in 0..BATCH {
                        if (k as u32) < count {
                            columns[k] = *self.columns.get_unchecked((first + k) * HEIGHT + lane);
                        }
                    }
                } else {
                    for k in 0..BATCH {
                        let band = if (k as u32) < count {
                            *self.bands.get_unchecked(first + k)
                        } else {
                            0
                        };
                        columns[k] = band_column(band, row);
                    }
                }
                for k in 0..BATCH {
                    let factor = if columns[k] == ABSENT {
                        T::ZERO
                    } else {
                        *x.get_unchecked(columns[k] as usize)
                    };
                    sum = values[k].wide().mul_add(factor.wide(), sum);
                }
                done += BATCH;
            }
        }
        sum
    }

    unsafe fn for_each_entry(self, row: usize, mut visit: impl FnMut(usize, T)) {
        // SAFETY: the row exists, so its slice's slots do.
        unsafe {
            let (slice, lane) = (self.extent(row / HEIGHT), row % HEIGHT);
            for slot in 0..slice.width {
                let column = if slice.is_listed {
                    *self.columns.get_unchecked((slice.first_index + slot) * HEIGHT + lane)
                } else {
                    band_column(*self.bands.get_unchecked(slice.first_index + slot), row)
                };
                if column != ABSENT {
                    visit(
                        column as usize,
                        *self.values.get_unchecked((slice.first_value + slot) * HEIGHT + lane),
                    );
                }
            }
        }
    }
}

impl<T: Float> NativeRows<T> for Sliced<'_, T> {
    #[inline(always)]
    unsafe fn tile(self, first: usize, x: &[T]) -> [T::Wide; TILE] {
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
                let start = (first as u32).wrapping_add((band >> 32) as u32) as usize;
                match x.get(start..).and_then(<[T]>::first_chunk) {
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
                    select_unpredictable(has_entry(lane), factors[lane], T::ZERO)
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
fn add_slot<T: Float>(
    sums: &mut [T::Wide; HEIGHT],
    values: &[T; HEIGHT],
    factor: impl Fn(usize) -> T,
) {
    for lane in 0..HEIGHT {
        sums[lane] = values[lane].wide().mul_add(factor(lane).wide(), sums[lane]);
    }
}
