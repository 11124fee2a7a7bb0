//! Reads one share of a matrix's rows, and never holds the others.

use std::path::Path;

use gridstride_runtime::cpu;

use super::matrix::with_lines;
use super::{FileError, has_extension, market, scipy_stream};
use crate::sparse::{CsrMatrix, Share};

/// The entries are counted in this many groups of rows for each share, so its size is about this exact.
const GROUPS_PER_SHARE: usize = 4096;

/// Takes in a matrix as its file goes by.
pub(super) trait Visitor {
    /// Before any entry.
    fn start(&mut self, shape: (usize, usize), is_complex: bool) -> crate::Result<()>;

    /// Its place is within the shape, and may come again.
    fn entry(&mut self, row: usize, column: usize, value: [f64; 2]);
}

/// As [`read_matrix`](super::read_matrix), for one share of the rows. They keep all columns.
///
/// It goes through the whole file twice. Of SciPy's formats it takes `csr`, `csc` and `coo`.
pub fn read_matrix_share(path: impl AsRef<Path>, share: Share) -> Result<CsrMatrix, FileError> {
    let path = path.as_ref();
    if share == Share::WHOLE {
        return super::read_matrix(path);
    }
    if path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) {
        return Err(FileError::new(path, "each rank reads it twice, so it must be a regular file"));
    }
    let visit = |visitor: &mut dyn Visitor| match has_extension(path, "npz") {
        true => scipy_stream::visit(path, visitor),
        false => with_lines(path, &mut |lines| market::visit(lines, share.count(), visitor)),
    };
    let mut counter = Counter { share, shape: (0, 0), height: 1, before: Vec::new() };
    visit(&mut counter)?;
    let mut keeper = counter.into_keeper();
    visit(&mut keeper)?;
    keeper.finish().map_err(|error| FileError::new(path, error))
}

struct Counter {
    share: Share,
    shape: (usize, usize),
    /// The rows in a group.
    height: usize,
    /// First the entries of the group before each, and then those of all before it.
    before: Vec<usize>,
}

impl Visitor for Counter {
    fn start(&mut self, shape: (usize, usize), _: bool) -> crate::Result<()> {
        let groups = GROUPS_PER_SHARE.saturating_mul(self.share.count());
        (self.shape, self.height) = (shape, shape.0.div_ceil(groups).max(1));
        self.before = cpu::filled_vec(shape.0.div_ceil(self.height) + 1, 0)?;
        Ok(())
    }

    fn entry(&mut self, row: usize, _: usize, _: [f64; 2]) {
        self.before[row / self.height + 1] += 1;
    }
}

impl Counter {
    fn into_keeper(mut self) -> Keeper {
        (1..self.before.len()).for_each(|k| self.before[k] += self.before[k - 1]);
        let first_row = |group: usize| group.saturating_mul(self.height).min(self.shape.0);
        // A row costs as much as an entry, so empty ones are shared too.
        let weight = |group: usize| self.before[group] as u128 + first_row(group) as u128;
        let groups = self.share.of(self.before.len() - 1, weight);
        Keeper {
            shape: self.shape,
            first: first_row(groups.start),
            len: first_row(groups.end) - first_row(groups.start),
            expected: self.before[groups.end] - self.before[groups.start],
            places: Vec::new(),
            planes: Vec::new(),
        }
    }
}

struct Keeper {
    shape: (usize, usize),
    /// Its rows.
    first: usize,
    len: usize,
    expected: usize,
    /// The position of each entry, if the share were dense.
    places: Vec<u64>,
    planes: Vec<Vec<f64>>,
}

fn changed() -> crate::Error {
    crate::Error::InvalidArgument("the file has changed while it was read".to_owned())
}

impl Visitor for Keeper {
    fn start(&mut self, shape: (usize, usize), is_complex: bool) -> crate::Result<()> {
        if shape != self.shape {
            return Err(changed());
        }
        if u64::try_from(self.len as u128 * shape.1 as u128).is_err() {
            let problem =
                format!("a share of {} rows by {} columns is beyond 2^64", self.len, shape.1);
            return Err(crate::Error::InvalidArgument(problem));
        }
        self.places = cpu::reserved_vec(self.expected)?;
        let planes = (0..=usize::from(is_complex)).map(|_| cpu::reserved_vec(self.expected));
        self.planes = planes.collect::<crate::Result<_>>()?;
        Ok(())
    }

    fn entry(&mut self, row: usize, column: usize, value: [f64; 2]) {
        if let Some(own) = row.checked_sub(self.first).filter(|it| *it < self.len) {
            self.places.push((own * self.shape.1 + column) as u64);
            self.planes.iter_mut().zip(value).for_each(|(plane, part)| plane.push(part));
        }
    }
}

impl Keeper {
    fn finish(self) -> crate::Result<CsrMatrix> {
        if self.places.len() != self.expected {
            return Err(changed());
        }
        let cols = self.shape.1;
        CsrMatrix::from_planes((self.len, cols), self.planes.len() == 2, |plane| {
            let entries = self.places.iter().zip(&self.planes[plane]);
            entries.map(move |(at, value)| (*at as usize / cols, *at as usize % cols, *value))
        })
    }
}
