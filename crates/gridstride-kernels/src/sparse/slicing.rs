//! Lays compressed rows out in [slices](super::sliced), on the host.

use std::ops::Range;

use gridstride_lang::{Float, Scalar};
use gridstride_runtime::{Buffer, Result, Stream, cpu};
use rayon::prelude::*;

use super::sliced::{ABSENT, HEIGHT, SlicedBuffers, band};
use super::{HostCsr, SparseIndex};

/// How many slices a thread fills at a time.
const SLICES_PER_TASK: usize = 256;

/// The size and the kind of every slice.
pub struct Plan {
    starts: Vec<usize>,
    listed_starts: Vec<usize>,
}

fn rows_of<T: Scalar, I: SparseIndex>(source: &HostCsr<T, I>, slice: usize) -> Range<usize> {
    slice * HEIGHT..source.rows().min((slice + 1) * HEIGHT)
}

/// Column minus row, for each entry of a row.
fn diagonals_of<I: SparseIndex>(row: usize, columns: &[I]) -> impl Iterator<Item = i64> {
    columns.iter().map(move |column| column.cast::<i64>() - row as i64)
}

/// Collects the diagonals that a slice has entries on, ascending. Gives up beyond `most`.
fn find_diagonals<T: Scalar, I: SparseIndex>(
    source: &HostCsr<T, I>,
    slice: usize,
    most: usize,
    found: &mut Vec<i64>,
) -> bool {
    found.clear();
    for row in rows_of(source, slice) {
        let columns = source.row(row).0;
        let mut known = found.iter();
        if !diagonals_of(row, columns).all(|diagonal| known.any(|it| *it == diagonal)) {
            found.extend(diagonals_of(row, columns));
            found.sort();
            found.dedup();
        }
        if found.len() > most {
            return false;
        }
    }
    true
}

impl Plan {
    /// `None` if the columns do not fit in 32 bits.
    pub fn new<T: Scalar, I: SparseIndex>(source: &HostCsr<T, I>) -> Result<Option<Self>> {
        if source.cols() > ABSENT as usize {
            return Ok(None);
        }
        let measure = |diagonals: &mut Vec<i64>, slice| {
            let longest =
                rows_of(source, slice).map(|row| source.row(row).0.len()).max().unwrap_or(0);
            // Bands need no columns, so they may have more slots and still take less memory.
            let most = longest * (size_of::<T>() + size_of::<u32>()) / size_of::<T>();
            if find_diagonals(source, slice, most, diagonals) {
                (diagonals.len(), 0)
            } else {
                (longest, longest)
            }
        };
        let slices =
            (0..source.rows().div_ceil(HEIGHT)).into_par_iter().with_min_len(SLICES_PER_TASK);
        let widths: Vec<_> = cpu::install(|| slices.map_init(Vec::new, measure).collect())?;
        let ends = widths.iter().scan((0, 0), |total, (slots, listed)| {
            *total = (total.0 + slots, total.1 + listed);
            Some(*total)
        });
        let (starts, listed_starts) = [(0, 0)].into_iter().chain(ends).unzip();
        Ok(Some(Self { starts, listed_starts }))
    }

    fn slices(&self) -> usize {
        self.starts.len() - 1
    }

    /// How many values, columns and bands these slices have.
    fn sizes(&self, slices: Range<usize>) -> (usize, usize, usize) {
        let slots = self.starts[slices.end] - self.starts[slices.start];
        let listed = self.listed_starts[slices.end] - self.listed_starts[slices.start];
        (slots * HEIGHT, listed * HEIGHT, slots - listed)
    }

    /// The memory that the entries would take.
    pub fn bytes<T>(&self) -> usize {
        let (values, columns, bands) = self.sizes(0..self.slices());
        values * size_of::<T>() + columns * size_of::<u32>() + bands * size_of::<u64>()
    }

    /// The most slots in a slice.
    pub fn widest(&self) -> usize {
        self.starts.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0)
    }

    /// Lays out `source`, which the plan was made for.
    pub fn build<T: Float, I: SparseIndex>(
        &self,
        stream: &Stream,
        source: &HostCsr<T, I>,
    ) -> Result<SlicedBuffers<T>> {
        let (values, columns, bands) = self.sizes(0..self.slices());
        let (mut values, mut columns, mut bands) = (
            Buffer::stage(stream, values)?,
            Buffer::stage(stream, columns)?,
            Buffer::stage(stream, bands)?,
        );
        let mut rest = Arrays { values: &mut values, columns: &mut columns, bands: &mut bands };
        let tasks = (0..self.slices()).step_by(SLICES_PER_TASK).map(|first| {
            let slices = first..self.slices().min(first + SLICES_PER_TASK);
            (rest.split_off(self.sizes(slices.clone())), slices)
        });
        let tasks: Vec<_> = tasks.collect();
        cpu::install(|| {
            tasks.into_par_iter().for_each_init(Vec::new, |diagonals, (mut arrays, slices)| {
                for slice in slices {
                    arrays.split_off(self.sizes(slice..slice + 1)).fill(source, slice, diagonals);
                }
            });
        })?;
        Ok(SlicedBuffers {
            starts: Buffer::from_slice(stream, &self.starts)?,
            listed_starts: Buffer::from_slice(stream, &self.listed_starts)?,
            values: values.finish()?,
            columns: columns.finish()?,
            bands: bands.finish()?,
            shape: (source.rows(), source.cols()),
        })
    }
}

/// The part of each array that some consecutive slices own. It starts out zero.
struct Arrays<'a, T> {
    values: &'a mut [T],
    columns: &'a mut [u32],
    bands: &'a mut [u64],
}

impl<T: Float> Arrays<'_, T> {
    fn split_off(&mut self, (values, columns, bands): (usize, usize, usize)) -> Self {
        const PLANNED: &str = "the arrays have the plan's sizes";
        Self {
            values: self.values.split_off_mut(..values).expect(PLANNED),
            columns: self.columns.split_off_mut(..columns).expect(PLANNED),
            bands: self.bands.split_off_mut(..bands).expect(PLANNED),
        }
    }

    /// Fills the arrays of one slice.
    fn fill<I: SparseIndex>(self, source: &HostCsr<T, I>, slice: usize, diagonals: &mut Vec<i64>) {
        let is_listed = !self.columns.is_empty();
        self.columns.fill(ABSENT);
        if !is_listed {
            find_diagonals(source, slice, usize::MAX, diagonals);
        }
        for (lane, row) in rows_of(source, slice).enumerate() {
            let (columns, values) = source.row(row);
            let mut slot = 0;
            for ((column, diagonal), value) in
                columns.iter().zip(diagonals_of(row, columns)).zip(values)
            {
                if is_listed {
                    self.columns[slot * HEIGHT + lane] = column.cast();
                } else {
                    slot += diagonals[slot..].iter().take_while(|it| **it < diagonal).count();
                    self.bands[slot] |= band(diagonal as u32, 1 << lane);
                }
                self.values[slot * HEIGHT + lane] = *value;
                slot += 1;
            }
        }
    }
}
