//! NumPy's `.npy` and `.npz`.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::draft::Draft;
use super::elements::{invalid, read_elements, write_elements};
use super::{FileError, check_found, check_names, reading};
use crate::array::{Array, Shape};
use crate::{DType, Stream};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The longest header. That of a plain array with 64 axes is far shorter.
const MAX_HEADER: usize = 10_000;
/// Deflate makes at most this many bytes of one.
pub(super) const MAX_INFLATION: u64 = 1032;

/// Reads a `.npy` file of numbers, in either byte order and in C's or Fortran's order of axes.
pub fn load_npy(stream: &Stream, path: impl AsRef<Path>) -> Result<Array, FileError> {
    reading(path.as_ref(), |file, len| {
        read(&mut BufReader::new(file), len)?.to_device(stream).map_err(io::Error::other)
    })
}

/// Reads the arrays of a `.npz` file, compressed or not, in their order: those with these `names`,
/// or else all.
pub fn load_npz(
    stream: &Stream,
    path: impl AsRef<Path>,
    names: Option<&[String]>,
) -> Result<Vec<(String, Array)>, FileError> {
    reading(path.as_ref(), |file: File, len| {
        let mut archive = ZipArchive::new(BufReader::new(file))
            .map_err(|error| invalid(format!("not a .npz file: {error}")))?;
        let mut arrays = Vec::new();
        for position in 0..archive.len() {
            let mut entry = archive.by_index(position)?;
            let name = entry.name()?.into_owned();
            let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
            if names.is_none_or(|names| names.contains(&name)) {
                let inflation = if entry.compression() == CompressionMethod::Stored {
                    1
                } else {
                    MAX_INFLATION
                };
                let len = entry.size().min(entry.compressed_size().min(len) * inflation);
                // The checksum is compared at the end of the entry.
                let array = read(&mut entry, len)
                    .and_then(|array| io::copy(&mut entry, &mut io::sink()).map(|_| array));
                let array = array.map_err(|error| invalid(format!("{name}: {error}")))?;
                arrays.push((name, array.to_device(stream).map_err(io::Error::other)?));
            }
        }
        check_found(&arrays, names).map(|()| arrays)
    })
}

/// Writes a `.npy` file. It has no `BF16`.
pub fn save_npy(path: impl AsRef<Path>, array: &Array) -> Result<(), FileError> {
    Draft::new(path.as_ref())?.finish(|file| write(file, array))
}

/// Writes a `.npz` file of named arrays.
pub fn save_npz(
    path: impl AsRef<Path>,
    arrays: &[(impl AsRef<str>, Array)],
    compresses: bool,
) -> Result<(), FileError> {
    let method = if compresses { CompressionMethod::Deflated } else { CompressionMethod::Stored };
    let options = SimpleFileOptions::default().compression_method(method).large_file(true);
    Draft::new(path.as_ref())?.finish(|file| {
        check_names(arrays)?;
        let mut archive = ZipWriter::new(file);
        for (name, array) in arrays {
            archive.start_file(format!("{}.npy", name.as_ref()), options)?;
            write(&mut archive, array)?;
        }
        Ok(archive.finish().map(drop)?)
    })
}

/// As NumPy spells a dtype after its byte order, as in `f4`.
fn code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::BF16 => return None,
        DType::Bool => 'b',
        _ if dtype.is_complex() => 'c',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed_integer() => 'i',
        _ => 'u',
    };
    Some(format!("{kind}{}", dtype.size()))
}

/// The three values of a header. A general parser of Python's literals can take for ever on
/// brackets.
struct Header<'a> {
    /// `None` for records.
    descr: Option<&'a str>,
    is_fortran: bool,
    shape: Vec<usize>,
}

impl<'a> Header<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        const QUOTES: [char; 2] = ['\'', '"'];
        let value = |key: &str| {
            let after = text.split_once(key)?.1.strip_prefix(QUOTES)?;
            Some(after.trim_start().strip_prefix(':')?.trim_start())
        };
        let extents = value("shape")?.strip_prefix('(')?.split_once(')')?.0.trim_end();
        // Python 2 put an L after a long integer.
        let shape =
            extents.split_terminator(',').map(|it| it.trim().trim_end_matches('L').parse().ok());
        Some(Self {
            descr: value("descr")?.strip_prefix(QUOTES).and_then(|it| it.split(QUOTES).next()),
            is_fortran: value("fortran_order")?.starts_with("True"),
            shape: shape.collect::<Option<_>>()?,
        })
    }
}

/// What a header says of the elements that follow it.
pub(super) struct Described {
    pub dtype: DType,
    pub is_big_endian: bool,
    pub is_fortran: bool,
    pub shape: Vec<usize>,
}

/// Reads the header of a file that has at most `len` bytes.
pub(super) fn read_header(file: &mut dyn Read, len: u64) -> io::Result<Described> {
    let not_numpy =
        |reason: &dyn ToString| invalid(format!("not a NumPy file: {}", reason.to_string()));
    let mut text = Vec::new();
    file.take(MAGIC.len() as u64 + 6).read_to_end(&mut text)?;
    let header_len = match text.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, _, _]) => usize::from(u16::from_le_bytes([a, b])).saturating_sub(2),
        Some(&[_, _, a, b, c, d]) => u32::from_le_bytes([a, b, c, d]) as usize,
        _ => return Err(not_numpy(&"it does not start as one")),
    };
    if header_len > MAX_HEADER {
        return Err(not_numpy(&format!(
            "its header has {header_len} bytes, and the limit is {MAX_HEADER}"
        )));
    }
    file.take(header_len as u64).read_to_end(&mut text)?;
    let header = String::from_utf8_lossy(&text);
    let Some(Header { descr, is_fortran, shape }) = Header::parse(&header) else {
        return Err(not_numpy(&"its header lacks the dtype, the order or the shape"));
    };
    let descr = descr.ok_or_else(|| invalid("it holds records, not numbers"))?;
    let is_it = |dtype: &DType| {
        code(*dtype).is_some_and(|it| it == descr.trim_start_matches(['<', '>', '=', '|']))
    };
    let dtype = DType::ALL
        .iter()
        .copied()
        .find(is_it)
        .ok_or_else(|| invalid(format!("no array has its dtype, `{descr}`")))?;
    let promised =
        shape.iter().fold(dtype.size() as u128, |all, extent| all.saturating_mul(*extent as u128));
    let held = len.saturating_sub(text.len() as u64);
    if promised > held.into() {
        let shape = Shape(&shape);
        return Err(invalid(format!(
            "the header promises {promised} bytes for shape {shape}, but the file ends after {held}"
        )));
    }
    Ok(Described { dtype, is_big_endian: descr.starts_with('>'), is_fortran, shape })
}

/// Reads an array from at most `len` bytes.
fn read(file: &mut dyn Read, len: u64) -> io::Result<Array> {
    let Described { dtype, is_big_endian, is_fortran, mut shape } = read_header(file, len)?;
    if is_fortran {
        shape.reverse();
    }
    let array = read_elements(file, &shape, dtype, is_big_endian)?;
    if is_fortran {
        array.permuted("load", (0..shape.len()).rev()).map_err(invalid)
    } else {
        Ok(array)
    }
}

fn write(file: &mut dyn Write, array: &Array) -> io::Result<()> {
    const ALIGNMENT: usize = 64;
    let dtype = array.dtype();
    let code = code(dtype)
        .ok_or_else(|| invalid("NumPy has no bfloat16: save it as safetensors, or convert it"))?;
    let (order, shape) = (if dtype.size() == 1 { '|' } else { '<' }, Shape(array.shape()));
    let header =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': {shape}, }}");
    let start = MAGIC.len() + 4;
    let len = (start + header.len() + 1).next_multiple_of(ALIGNMENT) - start;
    file.write_all(&[MAGIC, &[1, 0], &(len as u16).to_le_bytes()].concat())?;
    writeln!(file, "{header:0$}", len - 1)?;
    write_elements(file, array)
}
