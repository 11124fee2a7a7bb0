//! The `.npz` files of `scipy.sparse.save_npz`.

use std::error::Error;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use super::elements::invalid;
use super::{FileError, load_npz, reading};
use crate::sparse::CsrMatrix;
use crate::{Array, DType, Device};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

pub fn open(file: File) -> io::Result<ZipArchive<BufReader<File>>> {
    ZipArchive::new(BufReader::new(file))
        .map_err(|error| invalid(format!("not a .npz file: {error}")))
}

/// It is a string of three letters, as bytes or as UTF-32, which no array of ours can hold.
pub fn format(archive: &mut ZipArchive<BufReader<File>>) -> io::Result<String> {
    let member = archive
        .by_name("format.npy")
        .map_err(|_| invalid("it has no `format`, so scipy.sparse.save_npz did not write it"))?;
    let mut bytes = Vec::new();
    member.take(1 << 12).read_to_end(&mut bytes)?;
    bytes.retain(|byte| *byte != 0);
    Ok(String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(3)..]).escape_debug().to_string())
}

pub fn read(path: &Path) -> Result<CsrMatrix, FileError> {
    let (format, members) = reading(path, |file, _| {
        let mut archive = open(file)?;
        let has_coords = archive.index_for_name("coords.npy").is_some();
        let format = format(&mut archive)?;
        let members: &[&str] = match &*format {
            "csr" | "csc" | "bsr" => &["indptr", "indices"],
            "coo" if has_coords => &["coords"],
            "coo" => &["row", "col"],
            "dia" => &["offsets"],
            _ => {
                return Err(invalid(format!(
                    "its format is `{format}`, not csr, csc, bsr, coo or dia"
                )));
            }
        };
        Ok((
            format,
            Vec::from_iter(members.iter().chain(&["shape", "data"]).map(|it| (*it).to_owned())),
        ))
    })?;
    assemble(&format, &load_npz(&Device::cpu(), path, Some(&members))?)
        .map_err(|error| FileError::new(path, error))
}

fn assemble(format: &str, arrays: &[(String, Array)]) -> Result<CsrMatrix> {
    let find = |name: &str| arrays.iter().find(|it| it.0 == name).map(|it| &it.1);
    let integers = |name: &str| -> Result<Vec<i64>> {
        let array = find(name)
            .filter(|it| it.dtype().is_integer())
            .ok_or(format!("`{name}` does not hold integers"))?;
        Ok(array.astype(DType::I64)?.to_vec()?)
    };
    let [rows @ (0..), cols @ (0..)] = integers("shape")?[..] else {
        return Err("`shape` is not two sizes".into());
    };
    let (shape, data) = ((rows as usize, cols as usize), find("data").ok_or("it has no `data`")?);
    let planes = if data.dtype().is_complex() {
        vec![data.real()?, data.imag()?]
    } else {
        vec![data.clone()]
    };
    let planes = planes
        .iter()
        .map(|it| it.astype(DType::F64)?.to_vec())
        .collect::<Result<Vec<Vec<f64>>, _>>()?;
    // Each format gives a place, if any, to each element of `data`. A negative index wraps out of
    // range.
    let build = |place: &dyn Fn(usize) -> Option<(usize, usize)>| {
        let entries = |plane: usize| {
            planes[plane]
                .iter()
                .enumerate()
                .filter_map(|(at, value)| place(at).map(|(row, column)| (row, column, *value)))
        };
        Ok(CsrMatrix::from_planes(shape, planes.len() == 2, entries)?)
    };
    let misfit =
        || Err(format!("its indices do not fit its shape and its data, as `{format}`").into());

    let (count, block) = match (format, data.shape()) {
        ("dia", &[count, len]) => {
            let offsets = integers("offsets")?;
            let place = |at: usize| {
                let place =
                    (((at % len) as i64).wrapping_sub(offsets[at / len]) as usize, at % len);
                (place.0 < shape.0 && place.1 < shape.1 && planes.iter().any(|it| it[at] != 0.0))
                    .then_some(place)
            };
            return if offsets.len() == count { build(&place) } else { misfit() };
        }
        ("coo", &[count]) => {
            let both = if find("coords").is_some() {
                integers("coords")?
            } else {
                [integers("row")?, integers("col")?].concat()
            };
            return if both.len() == 2 * count {
                build(&|at| Some((both[at] as usize, both[count + at] as usize)))
            } else {
                misfit()
            };
        }
        ("csr" | "csc", &[count]) => (count, (1, 1)),
        ("bsr", &[count, height @ (1..), width @ (1..)]) => (count, (height, width)),
        _ => return misfit(),
    };
    let (indptr, indices) = (integers("indptr")?, integers("indices")?);
    let lines = if format == "csc" { shape.1 } else { shape.0 / block.0 };
    if indptr.len() != lines + 1
        || indices.len() != count
        || indptr[0] != 0
        || indptr[lines] > count as i64
        || !indptr.is_sorted()
    {
        return misfit();
    }
    let mut owners = Vec::with_capacity(count);
    (0..lines).for_each(|line| owners.resize(indptr[line + 1] as usize, line));
    build(&|at| {
        let (entry, inside) = (at / (block.0 * block.1), at % (block.0 * block.1));
        let other =
            (indices[entry] as usize).saturating_mul(block.1).saturating_add(inside % block.1);
        let line = owners.get(entry)? * block.0 + inside / block.1;
        Some(if format == "csc" { (other, line) } else { (line, other) })
    })
}
