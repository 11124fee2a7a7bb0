//! Text as people save it.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::elements::invalid;
use super::{FileError, reading};

/// Far more than a year of speech.
const LONGEST: u64 = 1 << 30;

/// Reads a file of up to 1 GiB that is UTF-8, or UTF-16 with a byte-order mark.
pub fn read_text(path: impl AsRef<Path>) -> Result<String, FileError> {
    reading(path.as_ref(), |file, len| {
        if len > LONGEST {
            return Err(invalid("it is larger than 1 GiB"));
        }
        let mut reader =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut text = String::new();
        match reader.by_ref().take(LONGEST).read_to_string(&mut text) {
            Err(error) if error.kind() != io::ErrorKind::InvalidData => Err(error),
            Ok(_) if !text.contains('\0') => Ok(text),
            _ => Err(invalid("it is not text in UTF-8: save it in that encoding")),
        }
    })
}
