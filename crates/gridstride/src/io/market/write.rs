//! Writes Matrix Market files.

use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Field, Format, Symmetry};
use crate::Complex;
use crate::io::elements::invalid;
use crate::io::{Draft, FileError, has_extension};
use crate::sparse::CsrMatrix;

/// How a matrix is written.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MarketOptions {
    /// Whether entries or all elements are listed.
    pub format: Format,
    /// What they are. If none, real or complex, as the matrix is.
    pub field: Option<Field>,
    /// The matrix must have it. If none, the first that it has is taken.
    pub symmetry: Option<Symmetry>,
    /// How many significant digits a value gets. If none, the fewest that read back as the same
    /// bits.
    pub digits: Option<usize>,
    /// Lines of text for the head of the file.
    pub comment: String,
}

/// Writes a Matrix Market file, which is gzipped if its name ends in `.gz`.
pub fn write_market(
    path: impl AsRef<Path>,
    matrix: &CsrMatrix,
    options: &MarketOptions,
) -> Result<(), FileError> {
    let path = path.as_ref();
    Draft::new(path)?.finish(|file| {
        if !has_extension(path, "gz") {
            return write(file, matrix, options);
        }
        let mut packed = io::BufWriter::new(GzEncoder::new(file, Compression::default()));
        write(&mut packed, matrix, options)?;
        packed.into_inner().map_err(io::IntoInnerError::into_error)?.finish().map(drop)
    })
}

fn has_symmetry(matrix: &CsrMatrix, symmetry: Symmetry) -> io::Result<bool> {
    let outcome = match symmetry {
        Symmetry::General => Ok(true),
        Symmetry::Symmetric => matrix.is_symmetric(),
        Symmetry::Skew => matrix.mirrors(|value| -value),
        Symmetry::Hermitian => matrix.mirrors(|value| value.conj()),
    };
    outcome.map_err(io::Error::other)
}

fn write(file: &mut impl Write, matrix: &CsrMatrix, options: &MarketOptions) -> io::Result<()> {
    let (format, (rows, cols), is_complex) =
        (options.format, matrix.shape(), matrix.imaginary().is_some());
    let field = options.field.unwrap_or(if is_complex { Field::Complex } else { Field::Real });
    let fits = match field {
        Field::Real => !is_complex,
        Field::Integer => !is_complex && matrix.values().iter().all(|it| it.fract() == 0.0),
        Field::Pattern => format == Format::Coordinate,
        Field::Complex => true,
    };
    if !fits {
        return Err(invalid(format!("the matrix cannot be written as `{}`", field.name())));
    }
    let mut symmetry = None;
    for candidate in options.symmetry.as_ref().map_or(
        &[Symmetry::Symmetric, Symmetry::Skew, Symmetry::Hermitian, Symmetry::General][..],
        std::slice::from_ref,
    ) {
        if symmetry.is_none() && has_symmetry(matrix, *candidate)? {
            symmetry = Some(*candidate);
        }
    }
    let symmetry =
        symmetry.ok_or_else(|| invalid("the matrix lacks the symmetry that was asked for"))?;

    writeln!(file, "%%MatrixMarket matrix {} {} {}", format.name(), field.name(), symmetry.name())?;
    options
        .comment
        .lines()
        .flat_map(|line| line.split('\r'))
        .try_for_each(|line| writeln!(file, "%{line}"))?;
    let write_value = |file: &mut dyn Write, separator: &str, (row, column)| {
        let Complex { re, im } = matrix.get_complex(row, column);
        for (part, separator) in [(re, separator), (im, " ")].into_iter().take(field.parts()) {
            match (field, options.digits) {
                (Field::Integer, _) => write!(file, "{separator}{part}")?,
                (_, Some(digits)) => {
                    write!(file, "{separator}{part:.*e}", digits.clamp(1, 17) - 1)?
                }
                _ => write!(file, "{separator}{part:e}")?,
            }
        }
        writeln!(file)
    };
    if format == Format::Array {
        writeln!(file, "{rows} {cols}")?;
        return symmetry.places((rows, cols)).try_for_each(|place| write_value(file, "", place));
    }
    let mut stored =
        matrix.entries().filter(|(row, column, _)| *row >= symmetry.first_row(*column));
    writeln!(file, "{rows} {cols} {}", stored.clone().count())?;
    stored.try_for_each(|(row, column, _)| {
        write!(file, "{} {}", row + 1, column + 1)?;
        write_value(file, " ", (row, column))
    })
}
