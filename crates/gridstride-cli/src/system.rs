//! The system that `gridstride solve` is given, or this rank's rows of it.

use std::path::Path;

use gridstride::dist::{Group, SplitMatrix};
use gridstride::io::read_dense;
use gridstride::solve::Operator;
use gridstride::sparse::CsrMatrix;
use gridstride::{Array, Buffer, Device, Stream};

use crate::Result;
use crate::input::load_share;
use crate::output::count;

/// In the host's memory.
pub struct Loaded {
    matrix: CsrMatrix,
    b: Array,
    x0: Option<Array>,
}

/// On the device.
pub struct System {
    pub a: Box<dyn Operator>,
    /// Those of the whole matrix.
    pub rows: usize,
    pub nnz: usize,
    pub b: Array,
    pub x0: Option<Array>,
}

impl Loaded {
    /// Each rank reads its rows of the matrix, and rank 0 deals out the vectors.
    pub fn read(group: &Group, matrix: &Path, rhs: &Path, x0: Option<&Path>) -> Result<Self> {
        let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        let system = format!("{} with {}", name(matrix), name(rhs));
        // Each machine may have its own copy of a file.
        let bytes = matrix.metadata().map(|it| format!(", from {} bytes", it.len()));
        let (matrix, cpu) = (group.agree(load_share(matrix, group.share()))?, Device::cpu());
        let start = x0.map_or(String::new(), |it| format!(" and {}", name(it)));
        group.agree_on("solve", system + &start + &bytes.unwrap_or_default())?;
        let own = matrix.shape().0;
        let all =
            group.all_gather(&Array::from_slice(&cpu, &[1], &[own as u64])?)?.to_vec::<u64>()?;
        let before = |rank: usize| all[..rank].iter().sum::<u64>() as usize;
        let dealt = |path: &Path| -> Result<Array> {
            let whole = (group.rank() == 0).then(|| read_fitting(path, before(group.size())));
            match group.agree(whole.transpose())? {
                Some(whole) if group.size() == 1 => Ok(whole),
                whole => Ok(group.scatter(&cpu, whole.as_ref(), own)?),
            }
        };
        let b = match rhs.to_str() {
            Some("ones-solution") => group.agree(row_sums(&matrix))?,
            Some("random") => group.agree(random(before(group.rank()), own))?,
            _ => dealt(rhs)?,
        };
        Ok(Self { matrix, b, x0: x0.map(dealt).transpose()? })
    }

    /// With a `group`, the matrix is split over that.
    pub fn into_device(self, device: &Stream, group: Option<&Group>) -> Result<System> {
        let Self { mut matrix, b, x0 } = self;
        if matrix.imaginary().is_none() && x0.iter().chain([&b]).any(|it| it.dtype().is_complex()) {
            let zeros = vec![0.0; matrix.nnz()];
            matrix = matrix.with_imaginary(zeros)?;
        }
        let ((rows, _), nnz, a): (_, _, Box<dyn Operator>) = match group {
            None => (matrix.shape(), matrix.nnz(), Box::new(matrix.into_device(device)?)),
            Some(group) => {
                let split = SplitMatrix::new(group, device, matrix)?;
                (split.shape(), split.nnz(), Box::new(split))
            }
        };
        let (b, x0) = ({ b }.to_device(device)?, x0.map(|it| it.to_device(device)).transpose()?);
        Ok(System { a, rows, nnz, b, x0 })
    }
}

fn vector(len: usize, mut element: impl FnMut(usize) -> f64) -> Result<Array> {
    let mut b = Buffer::stage(&Device::cpu(), len)?;
    b.iter_mut().enumerate().for_each(|(row, it)| *it = element(row));
    Ok(Array::from_buffer(&[len], b.finish()?)?)
}

fn row_sums(matrix: &CsrMatrix) -> Result<Array> {
    let sums = |mut values: &[f64]| {
        vector(matrix.shape().0, |row| {
            values.split_off(..matrix.row(row).len()).unwrap_or_default().iter().sum()
        })
    };
    match matrix.imaginary() {
        None => sums(matrix.values()),
        Some(parts) => Ok(gridstride::array::from_parts(&sums(matrix.values())?, &sums(parts)?)?),
    }
}

/// The elements from `first` on of a vector that is the same for any number of ranks.
fn random(first: usize, len: usize) -> Result<Array> {
    let mut rng = fastrand::Rng::with_seed(0);
    (0..first).for_each(|_| _ = rng.f64());
    vector(len, |_| 2.0 * rng.f64() - 1.0)
}

fn read_fitting(path: &Path, rows: usize) -> Result<Array> {
    let vectors = read_dense(path)?;
    let found = match *vectors.shape() {
        [len, ..] if len == rows => return Ok(vectors),
        [len] => format!("the vector has {}", count(len, "element", "elements")),
        ref shape => format!("the vectors have {} each", count(shape[0], "element", "elements")),
    };
    Err(format!("{}: {found}, but the matrix has {}", path.display(), count(rows, "row", "rows"))
        .into())
}
