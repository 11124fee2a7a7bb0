//! The entries of a file of `scipy.sparse.save_npz`, a few at a time.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use super::elements::{invalid, read_elements};
use super::npy::{self, Described};
use super::share::Visitor;
use super::{FileError, reading, scipy};
use crate::{Complex, DType, HasDType};

const CHUNK: usize = 1 << 16;

type Archive = ZipArchive<BufReader<File>>;

/// The elements of one array of an archive in their order, as `T`.
struct Member<'a, T> {
    bytes: Box<dyn Read + 'a>,
    array: Described,
    left: usize,
    chunk: std::vec::IntoIter<T>,
}

impl<'a, T: HasDType> Member<'a, T> {
    fn open(archive: &'a mut Archive, name: &str) -> io::Result<Self> {
        let missing = |_| invalid(format!("it has no array named `{name}`"));
        let mut bytes = Box::new(archive.by_name(&format!("{name}.npy")).map_err(missing)?);
        let len = bytes.size();
        let array =
            npy::read_header(&mut bytes, len).map_err(|it| invalid(format!("{name}: {it}")))?;
        if T::DTYPE.is_integer() && !array.dtype.is_integer() {
            return Err(invalid(format!("`{name}` does not hold integers")));
        }
        let left = array.shape.iter().product();
        Ok(Self { bytes, array, left, chunk: Vec::new().into_iter() })
    }

    fn next(&mut self) -> io::Result<T> {
        if self.chunk.len() == 0 {
            let Described { dtype, is_big_endian, .. } = self.array;
            let len = self.left.min(CHUNK);
            let chunk = read_elements(&mut self.bytes, &[len], dtype, is_big_endian)?;
            self.chunk =
                chunk.astype(T::DTYPE).and_then(|it| it.to_vec()).map_err(invalid)?.into_iter();
            self.left -= len;
            if self.left == 0 {
                // The checksum is compared at the end.
                io::copy(&mut self.bytes, &mut io::sink())?;
            }
        }
        self.chunk.next().ok_or_else(misfit)
    }
}

fn misfit() -> io::Error {
    invalid("its indices do not fit its shape and its data")
}

pub fn visit(path: &Path, visitor: &mut dyn Visitor) -> Result<(), FileError> {
    reading(path, |file, _| {
        let mut archives =
            [scipy::open(file)?, scipy::open(File::open(path)?)?, scipy::open(File::open(path)?)?];
        let format = scipy::format(&mut archives[0])?;
        let [first, second, third] = &mut archives;
        let mut sizes = Member::<i64>::open(first, "shape")?;
        let (Ok(rows @ 0..), Ok(cols @ 0..), Err(_)) = (sizes.next(), sizes.next(), sizes.next())
        else {
            return Err(invalid("`shape` is not two sizes"));
        };
        drop(sizes);
        let names = match &*format {
            "csr" | "csc" => ["indptr", "indices"],
            "coo" => ["row", "col"],
            _ => {
                return Err(invalid(format!(
                    "to be read in shares, it must be saved as csr, not `{format}`"
                )));
            }
        };
        let has_coords = format == "coo" && first.index_for_name("coords.npy").is_some();
        let names = if has_coords { ["coords"; 2] } else { names };
        let mut lines = Member::<i64>::open(first, names[0])?;
        let mut others = Member::<i64>::open(second, names[1])?;
        let mut data = Member::<Complex<f64>>::open(third, "data")?;
        let count = data.left;
        if has_coords {
            if others.array.is_fortran {
                return Err(invalid("to be read in shares, `coords` must be in C's order"));
            }
            (0..count).try_for_each(|_| others.next().map(drop))?;
        }

        let shape = (rows as usize, cols as usize);
        visitor.start(shape, DType::is_complex(data.array.dtype)).map_err(invalid)?;
        let mut entry = |line: i64| {
            let (other, value) = (others.next()?, data.next()?);
            let (row, column) = if format == "csc" { (other, line) } else { (line, other) };
            if !(0..rows).contains(&row) || !(0..cols).contains(&column) {
                return Err(misfit());
            }
            visitor.entry(row as usize, column as usize, [value.re, value.im]);
            Ok(())
        };
        if format == "coo" {
            return (0..count).try_for_each(|_| entry(lines.next()?));
        }
        let mut start = Some(lines.next()?).filter(|it| *it == 0).ok_or_else(misfit)?;
        for line in 0..if format == "csc" { cols } else { rows } {
            let end = Some(lines.next()?).filter(|it| *it >= start).ok_or_else(misfit)?;
            (std::mem::replace(&mut start, end)..end).try_for_each(|_| entry(line))?;
        }
        if lines.next().is_ok() { Err(misfit()) } else { Ok(()) }
    })
}
