//! Hugging Face's safetensors.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::draft::Draft;
use super::elements::{invalid, read_elements, write_elements};
use super::{FileError, check_found, check_names, reading};
use crate::{Array, DType, Stream};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;

const DTYPES: [(DType, Dtype); 14] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::C64, Dtype::C64),
];

/// What a safetensors file holds.
#[derive(Clone, Debug, Default)]
pub struct Tensors {
    /// The arrays, with their names.
    pub arrays: Vec<(String, Array)>,
    /// Free text.
    pub metadata: BTreeMap<String, String>,
}

/// Reads a safetensors file: the arrays with these `names`, or else all.
pub fn load_safetensors(
    stream: &Stream,
    path: impl AsRef<Path>,
    names: Option<&[String]>,
) -> Result<Tensors, FileError> {
    reading(path.as_ref(), |file, len| {
        let (mut file, mut start) = (BufReader::new(file), [0; 8]);
        let not_one = |reason: String| invalid(format!("not a safetensors file: {reason}"));
        file.read_exact(&mut start).map_err(|_| not_one(format!("it has only {len} bytes")))?;
        let (header_len, rest) =
            (u64::from_le_bytes(start), len.saturating_sub(start.len() as u64));
        if header_len > rest.min(MAX_HEADER) {
            return Err(not_one(format!(
                "it promises a header of {header_len} bytes, and has {rest}"
            )));
        }
        let header: Metadata = serde_json::from_reader(file.by_ref().take(header_len))
            .map_err(|error| not_one(error.to_string()))?;
        let (promised, held) = (header.data_len() as u64, rest - header_len);
        if promised != held {
            return Err(invalid(format!(
                "the header promises {promised} bytes, but the file has {held}"
            )));
        }
        let array = |name: String| {
            let TensorInfo { dtype, shape, data_offsets } =
                header.info(&name).expect("it is one of the header's");
            let known = DTYPES
                .iter()
                .find(|it| it.1 == *dtype)
                .ok_or_else(|| invalid(format!("{name}: no array has its dtype, {dtype}")))?;
            file.seek(SeekFrom::Start(len - held + data_offsets.0 as u64))?;
            let array = read_elements(&mut file, shape, known.0, false)?
                .to_device(stream)
                .map_err(io::Error::other)?;
            Ok((name, array))
        };
        let wanted = header
            .offset_keys()
            .into_iter()
            .filter(|it| names.is_none_or(|names| names.contains(it)));
        let arrays = wanted.map(array).collect::<io::Result<Vec<_>>>()?;
        check_found(&arrays, names)?;
        Ok(Tensors {
            arrays,
            metadata: header
                .metadata()
                .iter()
                .flatten()
                .map(|(a, b)| (a.clone(), b.clone()))
                .collect(),
        })
    })
}

/// Writes a safetensors file. It has no `C128`.
pub fn save_safetensors(path: impl AsRef<Path>, tensors: &Tensors) -> Result<(), FileError> {
    Draft::new(path.as_ref())?.finish(|file| {
        check_names(&tensors.arrays)?;
        // With the widest elements first, each array is aligned.
        let mut arrays = Vec::from_iter(&tensors.arrays);
        arrays.sort_by_key(|(_, array)| std::cmp::Reverse(array.dtype().size()));
        let (mut infos, mut end) = (Vec::new(), 0_usize);
        for (name, array) in &arrays {
            let dtype = array.dtype();
            let known = DTYPES
                .iter()
                .find(|it| it.0 == dtype)
                .ok_or_else(|| invalid(format!("{name}: safetensors has no {dtype}")))?;
            if name == "__metadata__" {
                return Err(invalid("safetensors keeps the name `__metadata__` for itself"));
            }
            let start = end;
            end = end.saturating_add(array.size().saturating_mul(dtype.size()));
            infos.push((
                name.clone(),
                TensorInfo {
                    dtype: known.1,
                    shape: array.shape().to_vec(),
                    data_offsets: (start, end),
                },
            ));
        }
        let metadata =
            Some(HashMap::from_iter(tensors.metadata.clone())).filter(|it| !it.is_empty());
        let mut header = serde_json::to_vec(&Metadata::new(metadata, infos).map_err(invalid)?)?;
        header.resize(header.len().next_multiple_of(size_of::<u64>()), b' ');
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        arrays.iter().try_for_each(|(_, array)| write_elements(file, array))
    })
}
