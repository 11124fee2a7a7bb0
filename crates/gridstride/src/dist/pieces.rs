//! Takes a rank's rows apart, on the host: those that need other ranks, and those that do not.

use std::ops::Range;

use crate::Result;
use crate::sparse::CsrMatrix;

/// A row of the *border* has an entry in a column of another rank: a *ghost*. The *rim* is the
/// elements that the border multiplies: first those of its own rows, then the other own ones, and
/// then the ghosts.
pub struct Pieces {
    /// All rows by the own columns, with those of the border left empty.
    pub inner: CsrMatrix,
    /// The border's rows by the rim. So its diagonal is that of the matrix.
    pub border: CsrMatrix,
    /// The own part of the rim, counted from the rank's first row.
    pub rim: Vec<usize>,
    /// In ascending order.
    pub ghosts: Vec<usize>,
}

impl Pieces {
    /// `rows` are the `own` ones of a real matrix.
    pub fn new(rows: CsrMatrix, own: Range<usize>) -> Result<Self> {
        let (len, first, rows) = (own.len(), own.start, &rows);
        let is_border =
            Vec::from_iter((0..len).map(|row| rows.row(row).any(|it| !own.contains(&it.0))));
        let border_rows = Vec::from_iter((0..len).filter(|row| is_border[*row]));
        let mut columns =
            Vec::from_iter(border_rows.iter().flat_map(|row| rows.row(*row).map(|it| it.0)));
        columns.sort_unstable();
        columns.dedup();
        columns.retain(|column| !own.contains(column) || !is_border[column - first]);
        let (others, ghosts): (Vec<_>, Vec<_>) =
            columns.into_iter().partition(|it| own.contains(it));

        let find = |sorted: &[usize], item: usize| sorted.partition_point(|it| *it < item);
        let in_rim = |column: usize| match own.contains(&column) {
            true if is_border[column - first] => find(&border_rows, column - first),
            true => border_rows.len() + find(&others, column),
            false => border_rows.len() + others.len() + find(&ghosts, column),
        };
        let shape = (border_rows.len(), border_rows.len() + others.len() + ghosts.len());
        let border = CsrMatrix::from_rows(shape, |k| {
            rows.row(border_rows[k]).map(|(column, value)| (in_rim(column), value))
        })?;
        let inner = CsrMatrix::from_rows((len, len), |row| {
            let kept = if is_border[row] { 0 } else { usize::MAX };
            rows.row(row).take(kept).map(|(column, value)| (column - first, value))
        })?;
        let rim = border_rows.iter().copied().chain(others.iter().map(|it| it - first)).collect();
        Ok(Self { inner, border, rim, ghosts })
    }
}

/// The matrix that does to pairs of a real and an imaginary part what `rows` does to complex numbers.
pub fn real_form(rows: &CsrMatrix) -> Result<CsrMatrix> {
    let (len, cols) = rows.shape();
    CsrMatrix::from_rows((2 * len, 2 * cols), |row| {
        let entries = Vec::from_iter(rows.row(row / 2).flat_map(|(column, re)| {
            let im = rows.get_complex(row / 2, column).im;
            let pair = if row % 2 == 0 { [re, -im] } else { [im, re] };
            [(2 * column, pair[0]), (2 * column + 1, pair[1])]
        }));
        entries.into_iter()
    })
}
