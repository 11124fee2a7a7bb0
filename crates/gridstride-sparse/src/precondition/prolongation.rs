//! The two factors of a smoothed-aggregation prolongator (Vaněk, Mandel and Brezina, 1996).
//!
//! The *modes* are the vectors that the matrix nearly annihilates: the columns of a dense matrix,
//! which is stored row after row.

use gridstride_lang::cell::Volatiles;
use gridstride_macros::{device, kernel};
use gridstride_runtime::{Buffer, Result};

use super::Aggregates;
use crate::csr::{Csr, Draft, Entries, NONE, group_by};
use crate::vectors;

/// What is left of a mode, relative to its size, if it depends on the earlier ones in an aggregate.
const DEPENDENT: f64 = 1e-8;

/// Which entries tie two rows strongly: those above `threshold` times the largest of either.
#[device]
#[derive(Clone, Copy)]
struct Strength<'a> {
    peaks: &'a [f64],
    threshold: f64,
}

#[device]
impl Strength<'_> {
    fn holds(self, row: usize, column: usize, value: f64) -> bool {
        row != column && value.abs() > self.threshold * self.peaks[row].min(self.peaks[column])
    }
}

/// `I - damping * a`, with only the strong entries. It waits.
///
/// With one mode, the weak ones go to the diagonal, so that its product stays the same. Several
/// modes need a `threshold` of zero.
pub fn smoother(a: &Csr, modes: &Buffer<f64>, threshold: f64, damping: f64) -> Result<Csr> {
    let (stream, rows) = (a.stream(), a.rows());
    let mut peaks = Buffer::zeros(stream, rows)?;
    largest_tie::launch(stream, rows, (a.entries(), &mut peaks))?;
    let strength = || StrengthArg { peaks: &peaks, threshold };
    let mut draft = Draft::counted(stream, rows, |lengths| {
        count_strong::launch(stream, rows, (a.entries(), strength(), lengths))
    })?;
    let Draft { offsets, columns, values } = &mut draft;
    damp_strong::launch(
        stream,
        rows,
        (
            a.entries(),
            strength(),
            modes,
            damping,
            columns.segments(offsets),
            values.segments(offsets),
        ),
    )?;
    // SAFETY: a row has its diagonal, and some of the other columns that it had.
    Ok(unsafe { draft.finish(stream, rows) })
}

#[kernel]
fn largest_tie(row: usize, a: Entries, peak: &mut f64) {
    let mut most = 0.0;
    a.for_each(row, |column, value| {
        most = if column == row { most } else { value.abs().max(most) }
    });
    *peak = most;
}

#[kernel]
fn count_strong(row: usize, a: Entries, strength: Strength, count: &mut usize) {
    let mut kept = 1;
    a.for_each(row, |column, value| kept += strength.holds(row, column, value) as usize);
    *count = kept;
}

#[kernel]
fn damp_strong(
    row: usize,
    a: Entries,
    strength: Strength,
    mode: &[f64],
    damping: f64,
    columns: &mut [u32],
    values: &mut [f64],
) {
    let (mut kept, mut diagonal) = (1, 0.0);
    a.for_each(row, |column, value| {
        if strength.holds(row, column, value) {
            columns[kept] = column as u32;
            values[kept] = -damping * value;
            kept += 1;
        } else if column == row {
            diagonal += value;
        } else if (value * mode[column]).abs() < mode[row].abs() {
            diagonal += value * mode[column] / mode[row];
        }
    });
    columns[0] = row as u32;
    values[0] = 1.0 - damping * diagonal;
}

/// A matrix whose orthonormal columns span the `width` modes on each aggregate, and the modes in
/// that basis. Where a mode adds nothing to the earlier ones, its column is zero. It waits.
pub fn tentative(
    a: &Csr,
    aggregates: &Aggregates,
    modes: &Buffer<f64>,
    width: usize,
) -> Result<(Csr, Buffer<f64>)> {
    let (stream, rows, Aggregates { labels, count }) = (a.stream(), a.rows(), aggregates);
    Csr::check_shape((rows, count * width))?;
    let (starts, members) = group_by(stream, labels, *count)?;
    let (mut basis, mut coarse) =
        (vectors::converted(stream, modes)?, Buffer::zeros(stream, count * width * width)?);
    factorise::launch(
        stream,
        *count,
        (&starts, &members, width, &mut basis, coarse.rows(width * width)),
    )?;
    let mut draft = Draft::counted(stream, rows, |lengths| {
        count_modes::launch(stream, rows, (labels, width, lengths))
    })?;
    let Draft { offsets, columns, values } = &mut draft;
    copy_basis::launch(
        stream,
        rows,
        (labels, &basis, columns.segments(offsets), values.segments(offsets)),
    )?;
    // SAFETY: a row has the columns of one aggregate.
    Ok((unsafe { draft.finish(stream, count * width) }, coarse))
}

/// QR of an aggregate's rows of `q`, in place, by modified Gram-Schmidt.
#[kernel]
fn factorise(
    aggregate: usize,
    starts: &[usize],
    members: &[usize],
    width: usize,
    q: Volatiles<f64>,
    r: &mut [f64],
) {
    let members = &members[starts[aggregate]..starts[aggregate + 1]];
    let dot = |j: usize, k: usize| {
        let mut sum = 0.0;
        for m in 0..members.len() {
            sum = q[members[m] * width + j].load().mul_add(q[members[m] * width + k].load(), sum);
        }
        sum
    };
    for k in 0..width {
        let size = dot(k, k).sqrt();
        for j in 0..k {
            let part = dot(j, k);
            r[j * width + k] = part;
            for m in 0..members.len() {
                q[members[m] * width + k] -= part * q[members[m] * width + j].load();
            }
        }
        let rest = if k == 0 { size } else { dot(k, k).sqrt() };
        let is_new = rest > DEPENDENT * size;
        r[k * width + k] = if is_new { rest } else { 0.0 };
        for m in 0..members.len() {
            q[members[m] * width + k] *= if is_new { rest.recip() } else { 0.0 };
        }
    }
}

#[kernel]
fn count_modes(row: usize, labels: &[u32], width: usize, count: &mut usize) {
    *count = if labels[row] == NONE { 0 } else { width };
}

#[kernel]
fn copy_basis(row: usize, labels: &[u32], basis: &[f64], columns: &mut [u32], values: &mut [f64]) {
    let width = columns.len();
    for k in 0..width {
        columns[k] = (labels[row] as usize * width + k) as u32;
        values[k] = basis[row * width + k];
    }
}
