//! The banner and the size line.

use gridstride_runtime::cpu;

use super::lines::{Lines, exactly, quoted};
use super::numbers::whole_number;
use crate::io::FileError;

const EXAMPLE: &str = "%%MatrixMarket matrix coordinate real general";

/// Declares a word of the banner. A variant may have other spellings after its own.
macro_rules! banner_words {
    ($($(#[$about:meta])* $ty:ident { $($(#[$meaning:meta])* $variant:ident = $name:literal $(| $other:literal)*,)* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $ty {
            $($(#[$meaning])* $variant,)*
        }

        impl $ty {
            const SPELLINGS: &[(&str, Self)] = &[$(($name, Self::$variant), $(($other, Self::$variant),)*)*];

            /// As a banner spells it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    )*};
}

banner_words! {
    /// How a Matrix Market file lists a matrix.
    Format {
        /// Each entry names its row and column.
        #[default]
        Coordinate = "coordinate",
        /// Every value, column after column.
        Array = "array",
    }
    /// What its entries are.
    Field {
        /// Any numbers.
        #[default]
        Real = "real" | "double",
        /// Whole ones.
        Integer = "integer" | "unsigned-integer",
        /// They have no value, and count as 1.
        Pattern = "pattern",
        /// Each has two parts.
        Complex = "complex",
    }
    /// How its entries on one side of the diagonal stand for those on the other.
    Symmetry {
        /// They do not.
        #[default]
        General = "general",
        /// As they are.
        Symmetric = "symmetric",
        /// Negated.
        Skew = "skew-symmetric",
        /// Conjugated.
        Hermitian = "hermitian",
    }
}

impl Field {
    /// How many numbers a value is.
    pub(super) fn parts(self) -> usize {
        match self {
            Self::Pattern => 0,
            Self::Real | Self::Integer => 1,
            Self::Complex => 2,
        }
    }
}

impl Symmetry {
    /// Where the stored part of a column starts.
    pub(super) fn first_row(self, column: usize) -> usize {
        match self {
            Self::General => 0,
            Self::Symmetric | Self::Hermitian => column,
            Self::Skew => column + 1,
        }
    }

    /// What the real or the imaginary `plane` of an entry is multiplied by across the diagonal.
    pub(super) fn sign(self, plane: usize) -> f64 {
        if matches!((self, plane), (Self::Skew, _) | (Self::Hermitian, 1)) { -1.0 } else { 1.0 }
    }

    /// The places that an array stores, in their order.
    pub(super) fn places(
        self,
        (rows, cols): (usize, usize),
    ) -> impl Iterator<Item = (usize, usize)> + Clone {
        let columns = 0..if rows == 0 { 0 } else { cols };
        columns.flat_map(move |column| (self.first_row(column)..rows).map(move |row| (row, column)))
    }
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
    /// The matrix is going to be held in so many `shares`.
    pub fn read(lines: &mut Lines<'_>, shares: usize) -> Result<Self, FileError> {
        let (format, field, symmetry) = read_banner(lines)?;
        if !lines.advance_to_data()? {
            return Err(lines.error("the file ends before its size line"));
        }
        let names =
            &["rows", "columns", "entries"][..if format == Format::Coordinate { 3 } else { 2 }];
        let numbers =
            |words: Vec<_>| words.into_iter().map(|word| whole_number(word, "a size")).collect();
        let sizes: Vec<usize> = exactly(lines.text(), names)
            .and_then(numbers)
            .map_err(|problem| lines.error(problem))?;
        let (rows, cols) = (sizes[0], sizes[1]);
        let entries = match format {
            Format::Coordinate => sizes[2] as u128,
            Format::Array => {
                let all = rows as u128 * cols as u128;
                match symmetry {
                    Symmetry::General => all,
                    Symmetry::Symmetric | Symmetry::Hermitian => (all + rows as u128) / 2,
                    Symmetry::Skew => all.saturating_sub(rows as u128) / 2,
                }
            }
        };
        if symmetry != Symmetry::General && rows != cols {
            return Err(lines.error(format!(
                "a symmetric matrix is square, but this has {rows} rows and {cols} columns"
            )));
        }
        let least_bytes = entries.saturating_mul(12).saturating_add(rows as u128 * 4);
        if cpu::check_share_of_memory(least_bytes / shares as u128, shares).is_err() {
            return Err(lines.error(format!(
                "{rows} rows and {entries} entries do not fit in this machine's memory"
            )));
        }
        // Each number has a digit and a space. A small file may as well be counted.
        let numbers = field.parts() + if format == Format::Coordinate { 2 } else { 0 };
        if entries * 2 * numbers as u128 > lines.most_bytes.max(1 << 16).into() {
            return Err(lines.error(format!(
                "{entries} entries promised, but the file is too short to hold them"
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
    let format = choose(lines, words.next(), Format::SPELLINGS)?;
    let field = choose(lines, words.next(), Field::SPELLINGS)?;
    let symmetry = choose(lines, words.next(), Symmetry::SPELLINGS)?;
    match (format, field, words.next()) {
        (.., Some(extra)) => {
            Err(lines.error(format!("the banner goes on with {}", quoted(extra.as_bytes()))))
        }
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
