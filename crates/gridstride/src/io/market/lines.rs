//! A text file as numbered lines of words.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::io::FileError;
use crate::io::npy::MAX_INFLATION;

/// No line of a real file comes near this. It keeps a file that is not text out of memory.
pub const LONGEST_LINE: usize = 1 << 20;
/// About how many bytes are read at a time, after the head of a file.
const BLOCK: u64 = 4 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The bytes of a file that may be gzipped, and the most that there can be.
pub fn open_inflated(path: &Path) -> Result<(Box<dyn Read>, u64), FileError> {
    let open = || -> io::Result<(Box<dyn Read>, u64)> {
        let mut file = BufReader::new(File::open(path)?);
        let len = Some(file.get_ref().metadata()?)
            .filter(|it| it.is_file())
            .map_or(u64::MAX, |it| it.len());
        Ok(match file.fill_buf()?.starts_with(&GZIP_MAGIC) {
            true => (Box::new(MultiGzDecoder::new(file)), len.saturating_mul(MAX_INFLATION)),
            false => (Box::new(file), len),
        })
    };
    open().map_err(|error| FileError::new(path, &error).of_kind(error.kind()))
}

pub struct Lines<'a> {
    path: &'a Path,
    reader: BufReader<Box<dyn Read + 'a>>,
    /// The current line. It is bytes, since comments come in any encoding.
    text: Vec<u8>,
    /// Whether the next move stays on it.
    is_held: bool,
    pub number: u64,
    /// The most bytes that the text can have.
    pub most_bytes: u64,
}

impl<'a> Lines<'a> {
    pub fn open(path: &'a Path) -> Result<Self, FileError> {
        open_inflated(path).map(|(bytes, len)| Self::new(path, bytes, len))
    }

    pub fn new(path: &'a Path, bytes: impl Read + 'a, most_bytes: u64) -> Self {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let reader = BufReader::with_capacity(1 << 16, Box::new(text) as _);
        Self { path, reader, text: Vec::new(), is_held: false, number: 0, most_bytes }
    }

    /// Whether the first line looks like a Matrix Market banner. It is still to come.
    pub fn has_banner(&mut self) -> Result<bool, FileError> {
        self.is_held = self.advance()?;
        Ok(self.text.to_ascii_lowercase().windows(12).any(|it| it == b"matrixmarket"))
    }

    /// Replaces `block` by the next whole lines, which it does not count. False if they are the
    /// last. After an error it has the lines before that.
    pub fn read_block(&mut self, block: &mut Vec<u8>) -> io::Result<bool> {
        block.clear();
        let outcome = (&mut self.reader).take(BLOCK).read_to_end(block).and_then(|len| {
            (&mut self.reader).take(LONGEST_LINE as u64).read_until(b'\n', block)?;
            Ok(len as u64 == BLOCK)
        });
        if outcome.is_err() {
            block.truncate(memchr::memrchr(b'\n', block).map_or(0, |at| at + 1));
        }
        outcome
    }

    /// Moves to the next line that is not blank. False at the end of the file.
    pub fn advance(&mut self) -> Result<bool, FileError> {
        if std::mem::take(&mut self.is_held) {
            return Ok(true);
        }
        loop {
            self.text.clear();
            let outcome =
                (&mut self.reader).take(LONGEST_LINE as u64).read_until(b'\n', &mut self.text);
            if matches!(outcome, Ok(0)) {
                return Ok(false);
            }
            self.number += 1;
            match outcome {
                Err(error) => return Err(self.error(format!("cannot read on: {error}"))),
                Ok(_) if self.number == 1 && self.text().contains(&b'\r') => {
                    return Err(self.error("the lines end in CR alone: save them with LF or CRLF"));
                }
                Ok(LONGEST_LINE) => {
                    return Err(self.error("the line is longer than 1 MiB"));
                }
                Ok(_) if self.text.trim_ascii().is_empty() => {}
                Ok(_) => return Ok(true),
            }
        }
    }

    /// Moves to the next line that is neither blank nor a comment. False at the end of the file.
    pub fn advance_to_data(&mut self) -> Result<bool, FileError> {
        while self.advance()? {
            if words(&self.text).next().is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The whole line.
    pub fn text(&self) -> &[u8] {
        self.text.trim_ascii()
    }

    /// An error on the current line.
    pub fn error(&self, problem: impl ToString) -> FileError {
        self.error_on(self.number.max(1), problem)
    }

    pub fn error_on(&self, line: u64, problem: impl ToString) -> FileError {
        FileError { line: Some(line), ..FileError::new(self.path, problem) }
    }
}

/// A line's words, up to a comment.
pub fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.take_while(|word| word[0] != b'%')
}

/// A line's words, which must be one for each of `names`.
pub fn exactly<'a>(line: &'a [u8], names: &[&str]) -> Result<Vec<&'a [u8]>, String> {
    let found = Vec::from_iter(words(line).take(names.len() + 1));
    if found.len() == names.len() {
        return Ok(found);
    }
    Err(format!("expected `{}`, but found {}", names.join(" "), quoted(line.trim_ascii())))
}

/// A piece of the file, short and printable enough for a message.
pub fn quoted(text: &[u8]) -> String {
    const LONGEST: usize = 60;
    let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST)]);
    format!("`{}{}`", shown.escape_debug(), if text.len() > LONGEST { "…" } else { "" })
}
