//! An array's elements as bytes in a file.

use std::io::{self, Read, Write};

use crate::array::{Array, Index};
use crate::{DType, Device};

/// About this many bytes at a time go from the device to a file.
const CHUNK: usize = 64 << 20;

pub fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

/// Reads a contiguous array into the host's memory. The caller has seen that the file is long enough.
pub fn read_elements(
    file: &mut dyn Read,
    shape: &[usize],
    dtype: DType,
    is_big_endian: bool,
) -> io::Result<Array> {
    let array = Array::zeros(&Device::cpu(), shape, dtype).map_err(invalid)?;
    // SAFETY: the memory is the host's, and nothing else has it.
    let bytes = unsafe {
        std::slice::from_raw_parts_mut(
            array.run().address(0) as *mut u8,
            array.size() * dtype.size(),
        )
    };
    file.read_exact(bytes)?;
    if dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = (*byte != 0).into());
    } else if is_big_endian {
        bytes.chunks_mut(dtype.part().size()).for_each(<[u8]>::reverse);
    }
    Ok(array)
}

/// Writes the elements little-endian, with the last index running fastest.
pub fn write_elements(file: &mut dyn Write, array: &Array) -> io::Result<()> {
    let bytes = array.size().saturating_mul(array.dtype().size());
    if bytes <= CHUNK {
        return file.write_all(&array.to_bytes("save").map_err(io::Error::other)?);
    }
    let extent = array.shape()[0];
    let rows = CHUNK / (bytes / extent);
    (0..extent).step_by(rows.max(1)).try_for_each(|row| {
        let part = if rows == 0 { Index::from(row) } else { Index::from(row..row + rows) };
        write_elements(file, &array.index(&[part]).map_err(io::Error::other)?)
    })
}
