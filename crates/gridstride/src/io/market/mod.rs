//! The Matrix Market exchange format.

mod entries;
mod header;
pub(super) mod lines;
pub(super) mod numbers;
mod write;

use entries::Piece;
use header::Header;
pub use header::{Field, Format, Symmetry};
use lines::Lines;
pub use write::{MarketOptions, write_market};

use super::FileError;
use super::share::Visitor;
use crate::sparse::{CsrMatrix, SparseIndex};

/// A matrix, and how its file stored it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MatrixFile {
    /// Of an array, it has every element as an entry.
    pub matrix: CsrMatrix,
    /// Whether the file listed entries or all elements.
    pub format: Format,
}

pub(super) fn read(lines: &mut Lines<'_>) -> Result<MatrixFile, FileError> {
    let header = Header::read(lines, 1)?;
    let matrix = match u32::try_from(header.shape.0.max(header.shape.1)) {
        Ok(_) => assemble(&entries::read::<u32>(lines, &header)?, &header),
        Err(_) => assemble(&entries::read::<u64>(lines, &header)?, &header),
    };
    Ok(MatrixFile {
        matrix: matrix.map_err(|error| lines.error_on(header.size_line, error))?,
        format: header.format,
    })
}

/// Shows each entry to a `visitor`, also those that are implied. It keeps one of so many `shares`.
pub(super) fn visit(
    lines: &mut Lines<'_>,
    shares: usize,
    visitor: &mut dyn Visitor,
) -> Result<(), FileError> {
    let header = Header::read(lines, shares)?;
    let Header { shape, symmetry, format, field, size_line, .. } = header;
    visitor
        .start(shape, field == Field::Complex)
        .map_err(|error| lines.error_on(size_line, error))?;
    let mut in_array = symmetry.places(shape);
    entries::for_each::<u64>(lines, &header, &mut |piece| {
        let mut listed = piece.places.iter().map(|it| (it[0] as usize, it[1] as usize));
        let places: &mut dyn Iterator<Item = _> =
            if format == Format::Array { &mut in_array } else { &mut listed };
        for ((k, real), (row, column)) in piece.planes[0].iter().enumerate().zip(places) {
            let value = [*real, piece.planes[1].get(k).copied().unwrap_or(0.0)];
            visitor.entry(row, column, value);
            if symmetry != Symmetry::General && row != column {
                visitor.entry(column, row, [0, 1].map(|plane| symmetry.sign(plane) * value[plane]));
            }
        }
    })?;
    if (format, symmetry) == (Format::Array, Symmetry::Skew) {
        (0..shape.0).for_each(|row| visitor.entry(row, row, [0.0; 2]));
    }
    Ok(())
}

fn assemble<I: SparseIndex>(pieces: &[Piece<I>], header: &Header) -> crate::Result<CsrMatrix> {
    let Header { shape, symmetry, field, .. } = *header;
    let values = |plane: usize| pieces.iter().flat_map(move |piece| &piece.planes[plane]).copied();
    if header.format == Format::Coordinate {
        let stored = |plane: usize| {
            let entries =
                pieces.iter().flat_map(move |piece| piece.places.iter().zip(&piece.planes[plane]));
            entries.map(|([row, column], value)| (row.cast(), column.cast(), *value))
        };
        return CsrMatrix::from_planes(shape, field == Field::Complex, |plane| {
            mirrored(stored(plane), symmetry, plane)
        });
    }
    // An array stores every place, also the diagonal that a skew-symmetric file leaves out.
    let zeros =
        (0..if symmetry == Symmetry::Skew { shape.0 } else { 0 }).map(|row| (row, row, 0.0));
    CsrMatrix::from_planes(shape, field == Field::Complex, |plane| {
        let stored = values(plane)
            .zip(symmetry.places(shape))
            .map(|(value, (row, column))| (row, column, value));
        mirrored(stored, symmetry, plane).chain(zeros.clone())
    })
}

/// The stored entries of one plane, and then those that they imply.
fn mirrored(
    stored: impl Iterator<Item = (usize, usize, f64)> + Clone,
    symmetry: Symmetry,
    plane: usize,
) -> impl Iterator<Item = (usize, usize, f64)> + Clone {
    let sign = symmetry.sign(plane);
    let implied = (symmetry != Symmetry::General).then(|| stored.clone()).into_iter().flatten();
    stored.chain(
        implied
            .filter(|(row, column, _)| row != column)
            .map(move |(row, column, value)| (column, row, sign * value)),
    )
}
