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
    let header = Header::read(lines)?;
    let matrix = match u32::try_from(header.shape.0.max(header.shape.1)) {
        Ok(_) => assemble(&entries::read::<u32>(lines, &header)?, &header),
        Err(_) => assemble(&entries::read::<u64>(lines, &header)?, &header),
    };
    Ok(MatrixFile {
        matrix: matrix.map_err(|error| lines.error_on(header.size_line, error))?,
        format: header.format,
    })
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
    let sign = match (symmetry, plane) {
        (Symmetry::Skew, _) | (Symmetry::Hermitian, 1) => -1.0,
        _ => 1.0,
    };
    let implied = (symmetry != Symmetry::General).then(|| stored.clone()).into_iter().flatten();
    stored.chain(
        implied
            .filter(|(row, column, _)| row != column)
            .map(move |(row, column, value)| (column, row, sign * value)),
    )
}
