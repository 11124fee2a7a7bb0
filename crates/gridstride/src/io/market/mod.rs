//! Reads the Matrix Market exchange format.

mod header;
mod lines;
mod numbers;

use std::path::Path;

use header::{Field, Format, Header, Symmetry};
use lines::Lines;

use super::FileError;
use crate::sparse::CsrMatrix;

type Entry = (usize, usize, f64);

/// Reads a Matrix Market file, which may be gzipped.
///
/// It takes coordinates and arrays; real, integer and pattern entries; and general, symmetric and
/// skew-symmetric matrices, of which either triangle may be stored. Duplicates are added up.
pub fn read_matrix(path: impl AsRef<Path>) -> Result<CsrMatrix, FileError> {
    let mut lines = Lines::open(path.as_ref())?;
    let header = Header::read(&mut lines)?;
    let entries = match header.format {
        Format::Coordinate => read_coordinates(&mut lines, &header)?,
        Format::Array => read_array(&mut lines, &header)?,
    };
    let mirrored = entries
        .iter()
        .filter(|(row, column, _)| header.symmetry != Symmetry::General && row != column);
    let sign = if header.symmetry == Symmetry::Skew { -1.0 } else { 1.0 };
    let mirrored = mirrored.map(|&(row, column, value)| (column, row, sign * value));
    CsrMatrix::from_entries(header.shape, entries.iter().copied().chain(mirrored))
        .map_err(|error| lines.error_on(header.size_line, error))
}

/// Reads as many entries as the header promises, each from one line.
fn read_entries(
    lines: &mut Lines<'_>,
    header: &Header,
    mut parse: impl FnMut(&Lines<'_>) -> Result<Entry, FileError>,
) -> Result<Vec<Entry>, FileError> {
    let Header { entries: promised, size_line, .. } = *header;
    // It grows with what the file holds, not with what it promises.
    let mut entries = Vec::new();
    while lines.advance_to_data()? {
        if entries.len() == promised {
            return Err(lines.error(format!(
                "{promised} entries promised on line {size_line}, but more follow"
            )));
        }
        entries.try_reserve(1).map_err(|_| lines.error("the entries do not fit in memory"))?;
        entries.push(parse(lines)?);
    }
    match entries.len() {
        found if found == promised => Ok(entries),
        found => Err(lines.error(format!(
            "{promised} entries promised, {found} found (the size is on line {size_line})"
        ))),
    }
}

fn read_coordinates(lines: &mut Lines<'_>, header: &Header) -> Result<Vec<Entry>, FileError> {
    let index =
        |word: &[u8], name: &str, count: usize| match numbers::whole_number(word, "an index")? {
            0 => Err(format!("{name} 0 does not exist: Matrix Market counts from 1")),
            index if index > count => Err(format!(
                "{name} {index} is outside the {count} {name}s declared on line {}",
                header.size_line
            )),
            index => Ok(index - 1),
        };
    let mut triangles = Triangles::default();
    read_entries(lines, header, |lines| {
        let (row, column, value) = match header.field {
            Field::Pattern => {
                lines.exactly(["row", "column"]).map(|[row, column]| (row, column, None))?
            }
            _ => lines
                .exactly(["row", "column", "value"])
                .map(|[row, column, value]| (row, column, Some(value)))?,
        };
        let mut entry = || {
            let (row, column) =
                (index(row, "row", header.shape.0)?, index(column, "column", header.shape.1)?);
            let entry = (row, column, value.map_or(Ok(1.0), numbers::value)?);
            triangles.check(header.symmetry, entry, lines.number).map(|()| entry)
        };
        entry().map_err(|problem: String| lines.error(problem))
    })
}

/// The first lines with an entry below and above the diagonal.
#[derive(Default)]
struct Triangles([Option<u64>; 2]);

impl Triangles {
    fn check(
        &mut self,
        symmetry: Symmetry,
        (row, column, value): Entry,
        line: u64,
    ) -> Result<(), String> {
        if symmetry == Symmetry::Skew && row == column && value != 0.0 {
            return Err("a skew-symmetric matrix has zeros on its diagonal".to_owned());
        }
        if symmetry == Symmetry::General || row == column {
            return Ok(());
        }
        self.0[usize::from(row < column)].get_or_insert(line);
        match self.0 {
            [Some(below), Some(above)] => Err(format!(
                "a symmetric file stores one triangle, but this has both (line {below} is below the \
                 diagonal and line {above} above): \
                 if it lists every entry, change its banner to `general`"
            )),
            _ => Ok(()),
        }
    }
}

fn read_array(lines: &mut Lines<'_>, header: &Header) -> Result<Vec<Entry>, FileError> {
    let (rows, cols) = header.shape;
    let first_row = |column: usize| match header.symmetry {
        Symmetry::General => 0,
        Symmetry::Symmetric => column,
        Symmetry::Skew => column + 1,
    };
    let mut places =
        (0..cols).flat_map(|column| (first_row(column)..rows).map(move |row| (row, column)));
    let mut entries = read_entries(lines, header, |lines| {
        let value =
            numbers::value(lines.exactly(["value"])?[0]).map_err(|problem| lines.error(problem))?;
        let (row, column) = places.next().expect("the header counted the places");
        Ok((row, column, value))
    })?;
    // An array stores every place, also the diagonal that a skew-symmetric file leaves out.
    if header.symmetry == Symmetry::Skew {
        entries.extend((0..rows).map(|row| (row, row, 0.0)));
    }
    Ok(entries)
}
