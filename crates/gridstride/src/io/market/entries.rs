//! The lines after the size line, parsed in parallel.

use gridstride_runtime::cpu;
use rayon::prelude::*;

use super::header::{Field, Format, Header, Symmetry};
use super::lines::{LONGEST_LINE, Lines, exactly, words};
use super::numbers;
use crate::Scalar;
use crate::io::FileError;
use crate::sparse::SparseIndex;

/// About how many bytes a thread parses at a time.
const PIECE: usize = 1 << 18;

/// The entries of some consecutive lines, as they are stored.
#[derive(Default)]
pub struct Piece<I> {
    /// None in an array.
    pub places: Vec<[I; 2]>,
    /// The real parts, and the imaginary ones of a complex file.
    pub planes: [Vec<f64>; 2],
    seen: Seen,
}

/// What the lines so far amount to.
#[derive(Clone, Copy, Default)]
struct Seen {
    lines: u64,
    entries: usize,
    /// The first lines with an entry below and above the diagonal, where only one side may have
    /// any.
    triangles: [Option<u64>; 2],
}

impl Seen {
    /// After those and then `next`, unless the two contradict each other or the header.
    fn and(self, next: Self, header: &Header) -> Option<Self> {
        let triangles = [0, 1].map(|side| {
            self.triangles[side].or(next.triangles[side].map(|line| self.lines + line))
        });
        let both = Self {
            lines: self.lines + next.lines,
            entries: self.entries + next.entries,
            triangles,
        };
        (both.entries <= header.entries && triangles.contains(&None)).then_some(both)
    }
}

/// Reads as many entries as the header promises. Memory grows with what the file holds.
pub fn read<I: SparseIndex>(
    lines: &mut Lines<'_>,
    header: &Header,
) -> Result<Vec<Piece<I>>, FileError> {
    let mut pieces = Vec::new();
    for_each(lines, header, &mut |piece| pieces.push(piece)).map(|()| pieces)
}

/// The same, but `take` gets each piece in turn.
pub fn for_each<I: SparseIndex>(
    lines: &mut Lines<'_>,
    header: &Header,
    take: &mut dyn FnMut(Piece<I>),
) -> Result<(), FileError> {
    let mut seen = Seen { lines: lines.number, ..Seen::default() };
    let (mut block, mut next) = (Vec::new(), Vec::new());
    let mut outcome = lines.read_block(&mut block);
    loop {
        let has_more = outcome.as_ref().is_ok_and(|has_more| *has_more);
        let texts = split(&block);
        let parse_all = || {
            Vec::from_par_iter(
                texts.par_iter().map(|text| parse::<I>(text, header, Seen::default())),
            )
        };
        // The next block is read, and perhaps inflated, meanwhile.
        let (parsed, following) = match has_more {
            true => std::thread::scope(|scope| {
                let parser = scope.spawn(|| cpu::install(parse_all));
                let following = lines.read_block(&mut next);
                (parser.join().expect("parsing does not panic"), Some(following))
            }),
            false => (cpu::install(parse_all), None),
        };
        for (text, piece) in texts.iter().zip(parsed.map_err(|error| lines.error(error))?) {
            let Some((both, piece)) =
                piece.ok().and_then(|piece| Some((seen.and(piece.seen, header)?, piece)))
            else {
                let (line, problem) = parse::<I>(text, header, seen)
                    .err()
                    .expect("the piece fails after what came before");
                return Err(lines.error_on(line, problem));
            };
            seen = both;
            take(piece);
        }
        outcome
            .map_err(|error| lines.error_on(seen.lines + 1, format!("cannot read on: {error}")))?;
        let Some(following) = following else { break };
        outcome = following;
        std::mem::swap(&mut block, &mut next);
    }
    let Header { entries: promised, size_line, .. } = *header;
    match seen.entries {
        found if found == promised => Ok(()),
        found => Err(lines.error_on(
            seen.lines,
            format!("{promised} entries promised, {found} found (the size is on line {size_line})"),
        )),
    }
}

/// Cuts whole lines into pieces.
fn split(mut text: &[u8]) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let end = text
            .get(PIECE..)
            .and_then(|rest| memchr::memchr(b'\n', rest))
            .map_or(text.len(), |at| PIECE + at + 1);
        pieces.extend(text.split_off(..end));
    }
    pieces
}

/// A row and a column that count from 1, and the parts of a value.
type Entry = ([usize; 2], [f64; 2]);

/// Fails with a line and its problem.
fn parse<I: SparseIndex>(
    mut text: &[u8],
    header: &Header,
    seen: Seen,
) -> Result<Piece<I>, (u64, String)> {
    let mut piece = Piece { places: Vec::new(), planes: Default::default(), seen };
    let most = (memchr::memchr_iter(b'\n', text).count() + 1).min(header.entries);
    piece.places.reserve_exact(if header.format == Format::Coordinate { most } else { 0 });
    piece.planes[0].reserve_exact(most);
    while !text.is_empty() {
        piece.seen.lines += 1;
        let line = piece.seen.lines;
        let entry = if let Some((entry, rest)) = usual_line(text, header) {
            text = rest;
            entry
        } else {
            let end = memchr::memchr(b'\n', text).map_or(text.len(), |at| at + 1);
            let found = any_line(&text[..end], header).map_err(|problem| (line, problem))?;
            text = &text[end..];
            let Some(entry) = found else { continue };
            entry
        };
        piece.push(entry, header).map_err(|problem| (line, problem))?;
    }
    Ok(piece)
}

/// The entry at the start of `text` and the lines after it, if it is spelled as programs do.
#[inline(always)]
fn usual_line<'a>(mut text: &'a [u8], header: &Header) -> Option<(Entry, &'a [u8])> {
    // With no loop over its parts, the entry stays in registers.
    let place = match header.format {
        Format::Coordinate => [usual_index(&mut text)?, usual_index(&mut text)?],
        Format::Array => [0; 2],
    };
    let value = match header.field.parts() {
        0 => [1.0, 0.0],
        1 => [usual_value(&mut text)?, 0.0],
        _ => [usual_value(&mut text)?, usual_value(&mut text)?],
    };
    Some(((place, value), text.strip_prefix(b"\n").or_else(|| text.strip_prefix(b"\r\n"))?))
}

#[inline(always)]
fn usual_index(text: &mut &[u8]) -> Option<usize> {
    skip_blanks(text);
    whole_word(numbers::leading_index(text)?, text)
}

#[inline(always)]
fn usual_value(text: &mut &[u8]) -> Option<f64> {
    skip_blanks(text);
    whole_word(numbers::leading_value(text)?, text)
}

#[inline(always)]
fn skip_blanks(text: &mut &[u8]) {
    while let [b' ' | b'\t', rest @ ..] = *text {
        *text = rest;
    }
}

/// Moves past a number of `len` bytes, and makes sure that its word ends there.
#[inline(always)]
fn whole_word<T>((number, len): (T, usize), text: &mut &[u8]) -> Option<T> {
    *text = &text[len..];
    text.first()?.is_ascii_whitespace().then_some(number)
}

/// The entry on a line, unless that is blank or a comment.
fn any_line(line: &[u8], header: &Header) -> Result<Option<Entry>, String> {
    if line.len() >= LONGEST_LINE {
        return Err("the line is longer than 1 MiB".to_owned());
    }
    if words(line).next().is_none() {
        return Ok(None);
    }
    let indices = if header.format == Format::Coordinate { &["row", "column"][..] } else { &[] };
    let parts = if header.field == Field::Complex {
        &["real", "imaginary"][..]
    } else {
        &["value"][..header.field.parts()]
    };
    let found = exactly(line, &[indices, parts].concat())?;
    let (mut place, mut value) = ([0; 2], [1.0, 0.0]);
    for (index, word) in place.iter_mut().zip(&found[..indices.len()]) {
        *index = numbers::whole_number(word, "an index")?;
    }
    for (part, word) in value.iter_mut().zip(&found[indices.len()..]) {
        *part = numbers::value(word)?;
    }
    Ok(Some((place, value)))
}

#[cold]
fn outside(name: &str, index: usize, count: usize, size_line: u64) -> String {
    match index {
        0 => format!("{name} 0 does not exist: Matrix Market counts from 1"),
        _ => format!("{name} {index} is outside the {count} {name}s declared on line {size_line}"),
    }
}

impl<I: SparseIndex> Piece<I> {
    #[inline]
    fn push(&mut self, ([row, column], value): Entry, header: &Header) -> Result<(), String> {
        let Header { size_line, shape, symmetry, .. } = *header;
        if self.seen.entries == header.entries {
            return Err(format!(
                "{} entries promised on line {}, but more follow",
                header.entries, header.size_line
            ));
        }
        if header.format == Format::Coordinate {
            if row.wrapping_sub(1) >= shape.0 {
                return Err(outside("row", row, shape.0, size_line));
            }
            if column.wrapping_sub(1) >= shape.1 {
                return Err(outside("column", column, shape.1, size_line));
            }
            if symmetry != Symmetry::General {
                self.check_triangle(symmetry, (row, column), value)?;
            }
            self.places.push([(row - 1).cast(), (column - 1).cast()]);
        }
        self.planes[0].push(value[0]);
        if header.field == Field::Complex {
            self.planes[1].push(value[1]);
        }
        self.seen.entries += 1;
        Ok(())
    }

    fn check_triangle(
        &mut self,
        symmetry: Symmetry,
        (row, column): (usize, usize),
        value: [f64; 2],
    ) -> Result<(), String> {
        if row == column {
            return match symmetry {
                Symmetry::Skew if value != [0.0; 2] => {
                    Err("a skew-symmetric matrix has zeros on its diagonal".to_owned())
                }
                _ => Ok(()),
            };
        }
        self.seen.triangles[usize::from(row < column)].get_or_insert(self.seen.lines);
        match self.seen.triangles {
            [Some(below), Some(above)] => Err(format!(
                "a symmetric file stores one triangle, but this has both (line {below} is below the \
                 diagonal and line {above} above): \
                 if it lists every entry, change its banner to `general`"
            )),
            _ => Ok(()),
        }
    }
}
