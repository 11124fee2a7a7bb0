//! Lays compressed rows out in [slices](super::sliced).

use gridstride_lang::Float;
use gridstride_lang::cell::Volatiles;
use gridstride_macros::{device, kernel};
use gridstride_runtime::{Buffer, Offsets, Result};

use super::sliced::{ABSENT, HEIGHT, SlicedBuffers, band, shift_of};
use crate::csr::{Csr, Entries};

/// The most diagonals in a banded slice.
const MOST_BANDS: usize = 64;

/// The size and the kind of every slice: how many slots, and how many listed ones, come before it.
pub struct Plan {
    starts: Offsets,
    listed_starts: Offsets,
}

impl Plan {
    pub fn new(source: &Csr) -> Result<Self> {
        let (stream, slices) = (source.stream(), source.rows().div_ceil(HEIGHT));
        let (mut slots, mut listed) =
            (Buffer::zeros(stream, slices)?, Buffer::zeros(stream, slices)?);
        measure_slice::launch(stream, slices, (source.entries(), &mut slots, &mut listed))?;
        Ok(Self {
            starts: Offsets::from_lengths(stream, &slots)?,
            listed_starts: Offsets::from_lengths(stream, &listed)?,
        })
    }

    /// How many values, columns and bands there are.
    fn sizes(&self) -> (usize, usize, usize) {
        let (slots, listed) = (self.starts.end(), self.listed_starts.end());
        (slots * HEIGHT, listed * HEIGHT, slots - listed)
    }

    /// The memory that the entries would take.
    pub fn bytes(&self, value_size: usize) -> usize {
        let (values, columns, bands) = self.sizes();
        values * value_size + columns * size_of::<u32>() + bands * size_of::<u64>()
    }

    /// The most slots in a slice.
    pub fn widest(&self) -> usize {
        self.starts.longest()
    }

    /// Lays out `source`, which the plan was made for.
    pub fn build<T: Float>(self, source: &Csr) -> Result<SlicedBuffers<T>> {
        let (stream, slices, (values, columns, bands)) =
            (source.stream(), self.starts.segments(), self.sizes());
        let Self { starts, listed_starts } = self;
        let (mut values, mut columns, mut bands) = (
            Buffer::zeros(stream, values)?,
            Buffer::zeros(stream, columns)?,
            Buffer::zeros(stream, bands)?,
        );
        store_bands::launch(
            stream,
            slices,
            (source.entries(), &starts, &listed_starts, &mut bands),
        )?;
        fill_lane::launch::<T>(
            stream,
            slices * HEIGHT,
            (source.entries(), (&starts, &listed_starts), &bands, &mut columns, &mut values),
        )?;
        Ok(SlicedBuffers { starts, listed_starts, values, columns, bands, shape: source.shape() })
    }
}

/// Collects the bands of a slice, by ascending shift, and returns their number. It gives up beyond
/// `most`, and on a row whose columns do not ascend or are too far from the diagonal.
#[device]
fn find_bands(a: Entries, slice: usize, most: usize, bands: &mut [u64; MOST_BANDS]) -> usize {
    let mut count = 0;
    for row in slice * HEIGHT..a.rows().min((slice + 1) * HEIGHT) {
        let mut slot = 0;
        for at in a.offsets[row]..a.offsets[row + 1] {
            let gap = a.columns[at] as i64 - row as i64;
            let shift = gap as i32;
            if shift as i64 != gap || (slot > 0 && shift_of(bands[slot - 1]) >= shift) {
                return most + 1;
            }
            while slot < count && shift_of(bands[slot]) < shift {
                slot += 1;
            }
            if slot == count || shift_of(bands[slot]) != shift {
                if count == most {
                    return most + 1;
                }
                for later in (slot..count).rev() {
                    bands[later + 1] = bands[later];
                }
                bands[slot] = 0;
                count += 1;
            }
            bands[slot] |= band(shift, 1 << (row % HEIGHT) as u32);
            slot += 1;
        }
    }
    count
}

#[kernel]
fn measure_slice(slice: usize, a: Entries, slots: &mut usize, listed: &mut usize) {
    let mut longest = 0;
    for row in slice * HEIGHT..a.rows().min((slice + 1) * HEIGHT) {
        longest = a.len_of(row).max(longest);
    }
    // Bands need no columns, so they may have more slots and still take less memory.
    let (most, mut bands) = ((longest + longest / 2).min(MOST_BANDS), [0; MOST_BANDS]);
    let count = if longest <= most { find_bands(a, slice, most, &mut bands) } else { longest };
    *slots = if count <= most { count } else { longest };
    *listed = if count <= most { 0 } else { longest };
}

#[kernel]
fn store_bands(
    slice: usize,
    a: Entries,
    starts: &[usize],
    listed_starts: &[usize],
    out: Volatiles<u64>,
) {
    if listed_starts[slice + 1] == listed_starts[slice] {
        let mut bands = [0; MOST_BANDS];
        for slot in 0..find_bands(a, slice, MOST_BANDS, &mut bands) {
            out[starts[slice] - listed_starts[slice] + slot] = bands[slot];
        }
    }
}

/// Fills one row of a slice, which may lie beyond the matrix. The values start out zero.
#[kernel]
fn fill_lane<T: Float>(
    row: usize,
    a: Entries,
    plan: (&[usize], &[usize]),
    bands: &[u64],
    columns: Volatiles<u32>,
    values: Volatiles<T>,
) {
    let ((starts, listed_starts), slice, lane) = (plan, row / HEIGHT, row % HEIGHT);
    let (start, listed) = (starts[slice], listed_starts[slice]);
    let (first, len) = if row < a.rows() { (a.offsets[row], a.len_of(row)) } else { (0, 0) };
    if listed_starts[slice + 1] != listed {
        for slot in 0..starts[slice + 1] - start {
            columns[(listed + slot) * HEIGHT + lane] =
                if slot < len { a.columns[first + slot] } else { ABSENT };
            if slot < len {
                values[(start + slot) * HEIGHT + lane] = a.values[first + slot] as T;
            }
        }
        return;
    }
    let mut slot = 0;
    for at in first..first + len {
        let shift = (a.columns[at] - row as u32) as i32;
        while shift_of(bands[start - listed + slot]) < shift {
            slot += 1;
        }
        values[(start + slot) * HEIGHT + lane] = a.values[at] as T;
    }
}
