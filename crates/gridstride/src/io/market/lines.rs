//! A Matrix Market file as numbered lines of words.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::io::FileError;

/// No line of a real file comes near this. It keeps a file that is not text out of memory.
const LONGEST_LINE: u64 = 1 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub struct Lines<'a> {
    path: &'a Path,
    reader: BufReader<Box<dyn Read>>,
    /// The current line. It is bytes, since comments come in any encoding.
    text: Vec<u8>,
    pub number: u64,
}

impl<'a> Lines<'a> {
    pub fn open(path: &'a Path) -> Result<Self, FileError> {
        let open = || -> std::io::Result<Box<dyn Read>> {
            let mut file = BufReader::new(File::open(path)?);
            let is_gzipped = file.fill_buf()?.starts_with(&GZIP_MAGIC);
            Ok(if is_gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
        };
        let bytes = open().map_err(|error| FileError::new(path, error))?;
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self {
            path,
            reader: BufReader::with_capacity(1 << 16, Box::new(text)),
            text: Vec::new(),
            number: 0,
        })
    }

    /// Moves to the next line that is not blank. False at the end of the file.
    pub fn advance(&mut self) -> Result<bool, FileError> {
        loop {
            self.text.clear();
            let outcome = (&mut self.reader).take(LONGEST_LINE).read_until(b'\n', &mut self.text);
            if matches!(outcome, Ok(0)) {
                return Ok(false);
            }
            self.number += 1;
            match outcome {
                Err(error) => return Err(self.error(format!("cannot read on: {error}"))),
                Ok(bytes) if bytes as u64 == LONGEST_LINE => {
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
            if self.words().next().is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The whole line.
    pub fn text(&self) -> &[u8] {
        self.text.trim_ascii()
    }

    /// The line's words, up to a comment.
    pub fn words(&self) -> impl Iterator<Item = &[u8]> {
        let words = self.text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        words.take_while(|word| word[0] != b'%')
    }

    /// The line's words, which must be one for each of `names`.
    pub fn exactly<const N: usize>(&self, names: [&str; N]) -> Result<[&[u8]; N], FileError> {
        let mut words = self.words();
        let wanted = names.map(|_| words.next().unwrap_or_default());
        if words.next().is_none() && wanted.iter().all(|word| !word.is_empty()) {
            return Ok(wanted);
        }
        Err(self.error(format!(
            "expected `{}`, but found {}",
            names.join(" "),
            quoted(self.text())
        )))
    }

    /// An error on the current line.
    pub fn error(&self, problem: impl ToString) -> FileError {
        self.error_on(self.number.max(1), problem)
    }

    pub fn error_on(&self, line: u64, problem: impl ToString) -> FileError {
        FileError { line: Some(line), ..FileError::new(self.path, problem) }
    }
}

/// A piece of the file, short and printable enough for a message.
pub fn quoted(text: &[u8]) -> String {
    const LONGEST: usize = 60;
    let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST)]);
    format!("`{}{}`", shown.escape_debug(), if text.len() > LONGEST { "…" } else { "" })
}
