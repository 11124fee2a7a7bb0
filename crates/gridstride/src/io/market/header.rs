//! The banner and the size line.

use gridstride_runtime::cpu;

use super::lines::{Lines, quoted};
use super::numbers::whole_number;
use crate::io::FileError;

const EXAMPLE: &str = "%%MatrixMarket matrix coordinate real general";

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// Each entry names its row and column.
    Coordinate,
    /// Every value, column after column.
    Array,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Number,
    /// Entries have no value, and count as 1.
    Pattern,
    Complex,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Symmetry {
    General,
    Symmetric,
    Skew,
}

pub struct Header {
    pub format: Format,
    pub field: Field,
    pub symmetry: Symmetry,
    pub shape: (usize, usize),
    /// How many entries the file promises.
    pub entries: usize,
    pub size_line: u64,
}

impl Header {
    pub fn read(lines: &mut Lines<'_>) -> Result<Self, FileError> {
        let (format, field, symmetry) = read_banner(lines)?;
        if !lines.advance_to_data()? {
            return Err(lines.error("the file ends before its size line"));
        }
        let number = |word| whole_number(word, "a size").map_err(|problem| lines.error(problem));
        let (rows, cols, entries) = match format {
            Format::Coordinate => {
                let [rows, cols, entries] =
                    lines.exactly(["rows", "columns", "entries"])?.map(number);
                (rows?, cols?, entries? as u128)
            }
            Format::Array => {
                let [rows, cols] = lines.exactly(["rows", "columns"])?.map(number);
                let (rows, cols) = (rows?, cols?);
                let all = rows as u128 * cols as u128;
                let entries = match symmetry {
                    Symmetry::General => all,
                    Symmetry::Symmetric => (all + rows as u128) / 2,
                    Symmetry::Skew => all.saturating_sub(rows as u128) / 2,
                };
                (rows, cols, entries)
            }
        };
        if symmetry != Symmetry::General && rows != cols {
            return Err(lines.error(format!(
                "a symmetric matrix is square, but this has {rows} rows and {cols} columns"
            )));
        }
        let least_bytes = entries.saturating_mul(12).saturating_add(rows as u128 * 4);
        if cpu::check_memory(least_bytes).is_err() {
            return Err(lines.error(format!(
                "{rows} rows and {entries} entries do not fit in this machine's memory"
            )));
        }
        Ok(Self {
            format,
            field,
            symmetry,
            shape: (rows, cols),
            entries: entries as usize,
            size_line: lines.number,
        })
    }
}

fn read_banner(lines: &mut Lines<'_>) -> Result<(Format, Field, Symmetry), FileError> {
    if !lines.advance()? {
        return Err(lines.error("the file is empty"));
    }
    let banner = String::from_utf8_lossy(lines.text()).to_lowercase();
    let Some(rest) = banner
        .strip_prefix('%')
        .and_then(|it| it.trim_start_matches(['%', ' ']).strip_prefix("matrixmarket"))
    else {
        let found = quoted(lines.text());
        return Err(lines.error(format!(
            "a Matrix Market file starts like `{EXAMPLE}`, but this one with {found}"
        )));
    };
    let mut words = rest.split_ascii_whitespace();
    choose(lines, words.next(), &[("matrix", ())])?;
    let format = choose(
        lines,
        words.next(),
        &[("coordinate", Format::Coordinate), ("array", Format::Array)],
    )?;
    let fields = [
        ("real", Field::Number),
        ("double", Field::Number),
        ("integer", Field::Number),
        ("unsigned-integer", Field::Number),
        ("pattern", Field::Pattern),
        ("complex", Field::Complex),
    ];
    let field = choose(lines, words.next(), &fields)?;
    let symmetries = [
        ("general", Symmetry::General),
        ("symmetric", Symmetry::Symmetric),
        ("skew-symmetric", Symmetry::Skew),
        ("hermitian", Symmetry::Symmetric),
    ];
    let symmetry = choose(lines, words.next(), &symmetries)?;
    match (format, field, words.next()) {
        (.., Some(extra)) => {
            Err(lines.error(format!("the banner goes on with {}", quoted(extra.as_bytes()))))
        }
        (_, Field::Complex, _) => Err(lines.error("complex matrices are not supported")),
        (Format::Array, Field::Pattern, _) => {
            Err(lines.error("an array has values, so it cannot be a pattern"))
        }
        _ => Ok((format, field, symmetry)),
    }
}

fn choose<T: Copy>(
    lines: &Lines<'_>,
    word: Option<&str>,
    choices: &[(&str, T)],
) -> Result<T, FileError> {
    let choice = choices.iter().find(|(name, _)| Some(*name) == word);
    choice.map(|(_, meaning)| *meaning).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let found = word.map_or("nothing".to_owned(), |word| quoted(word.as_bytes()));
        lines.error(format!("the banner has {found} where it needs one of: {}", names.join(", ")))
    })
}
