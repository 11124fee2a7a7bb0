//! A sparse matrix whose rows are spread over the ranks.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use gridstride_sparse::{Blend, Csr, Real, vectors};

use super::Group;
use super::halo::{Border, Halo};
use super::pieces::{Pieces, real_form};
use crate::array::{self, ensure};
use crate::solve::Operator;
use crate::sparse::{CsrArray, CsrMatrix, download};
use crate::{Buffer, DType, Result, ScalarType, Stream, check_len};

/// A square matrix of which each rank has a block of rows. Vectors are split likewise.
///
/// It is an [`Operator`], so a [`Solver`](crate::solve::Solver) takes it. All ranks then make the
/// same calls, each with its own part of the vectors.
pub struct SplitMatrix {
    /// These two are as in [`Pieces`]. A complex matrix is in real form.
    pub(crate) inner: CsrArray,
    pub(crate) border: Csr,
    pub(crate) laid_out: Arc<Border<f64>>,
    pub(crate) serial: usize,
    own: Range<usize>,
    rows: usize,
    nnz: usize,
    is_complex: bool,
    /// This rank's first entry that is not finite, as its row, its column and itself.
    pub(crate) flaw: Option<(usize, usize, crate::Complex<f64>)>,
}

impl SplitMatrix {
    /// Takes this rank's `rows`, with the columns of the whole matrix. Those of rank 0 come first,
    /// and a rank may have none. If any rank's are complex, the matrix is.
    pub fn new(group: &Group, stream: &Stream, rows: CsrMatrix) -> array::Result<Self> {
        let (name, (len, cols)) = ("a split matrix", rows.shape());
        let kind = group.describe(stream).map(|it| ((), format!("{cols} columns on {it}")));
        group.concur(name, kind)?;
        let has_imaginary = rows.imaginary().is_some().into();
        let all = group.gather_words([len, rows.nnz(), has_imaginary].map(|it| it as u64))?;
        let total =
            |ranks: usize, k: usize| all[..ranks].iter().map(|it| it[k] as usize).sum::<usize>();
        let [all_rows, nnz, complex_ranks] = [0, 1, 2].map(|k| total(group.size(), k));
        let check = || {
            ensure!(
                all_rows == cols,
                Shape,
                "{name} must be square, but has {all_rows} rows on all ranks, and {cols} columns"
            );
            Ok(())
        };
        group.agree(check())?;

        let (first, is_complex) = (total(group.rank(), 0), complex_ranks > 0);
        let flaw = rows.first_non_finite().map(|(row, column, it)| (first + row, column, it));
        let parts = 1 + usize::from(is_complex);
        let mut starts = vec![0];
        all.iter().for_each(|it| starts.push(starts[starts.len() - 1] + parts * it[0] as usize));
        let take_apart = || {
            let rows = if is_complex { real_form(&{ rows })? } else { rows };
            let Pieces { inner, border, rim, ghosts } =
                Pieces::new(rows, parts * first..parts * (first + len))?;
            let (inner, border) = (inner.into_device(stream)?, border.into_device(stream)?.csr);
            Result::<_>::Ok((inner, f64::matrix(&border, ScalarType::F64)?, border, rim, ghosts))
        };
        let (inner, layout, border, rim, ghosts) = group.agree(take_apart())?;
        let halo = Halo::new(group.link(stream)?, &starts, (&rim, border.rows()), &ghosts)?;
        let laid_out = Arc::new(Border { halo: Arc::new(halo), rows: layout });
        Ok(Self {
            inner,
            border,
            laid_out,
            serial: group.serial(),
            own: first..first + len,
            rows: cols,
            nnz,
            is_complex,
            flaw,
        })
    }

    /// The numbers of rows and of columns of the whole matrix.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.rows)
    }

    /// The number of stored entries of the whole matrix.
    pub fn nnz(&self) -> usize {
        self.nnz
    }

    /// This rank's rows.
    pub fn own_rows(&self) -> Range<usize> {
        self.own.clone()
    }

    /// How many elements of other ranks this one gets for each product.
    pub fn halo_len(&self) -> usize {
        self.halo().ghosts() / self.parts()
    }

    /// The ranks that share it.
    pub fn group(&self) -> &Group {
        &self.halo().totals.group
    }

    pub(crate) fn halo(&self) -> &Arc<Halo> {
        &self.laid_out.halo
    }

    /// How many real numbers an entry has.
    pub(crate) fn parts(&self) -> usize {
        1 + usize::from(self.is_complex)
    }

    /// The entries in this rank's rows and columns.
    pub(crate) fn own_block(&self) -> Result<CsrArray> {
        let (border, rim, len) = (download(&self.border)?, self.halo().rim.to_vec()?, self.size());
        let own = border.entries().filter_map(|(row, column, value)| {
            Some((rim[row] as usize, *rim.get(column)? as usize, value))
        });
        let rest = CsrMatrix::from_entries((len, len), own)?.into_device(self.stream())?;
        let dtype = if self.is_complex { DType::C128 } else { DType::F64 };
        Ok(CsrArray::new(self.inner.csr.sum(&rest.csr)?, dtype))
    }

    /// As [`Csr::residual`], with the sum over this rank's rows.
    pub(crate) fn residual(
        &self,
        b: &Buffer<f64>,
        x: &Buffer<f64>,
        r: &mut Buffer<f64>,
    ) -> Result<f64> {
        let halo = self.halo();
        let rim = halo.rim_of(x, &mut || self.inner.csr.residual(b, x, r).map(drop))?;
        let mut at_border = Buffer::zeros(self.stream(), self.border.rows())?;
        self.border.residual(&halo.at_border(b)?, &rim, &mut at_border)?;
        halo.set_border(&at_border, r)?;
        Ok(vectors::dots(self.stream(), r, [r, r])?[0])
    }
}

impl Operator for SplitMatrix {
    fn stream(&self) -> &Stream {
        self.inner.stream()
    }

    /// The length of this rank's part of a vector.
    fn size(&self) -> usize {
        self.inner.csr.rows()
    }

    /// All ranks call it together. One with a vector of the wrong length fails alone.
    fn apply(&self, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()> {
        check_len("multiply", "x", x.len(), self.size(), "rows on this rank")?;
        check_len("multiply", "y", y.len(), self.size(), "rows on this rank")?;
        self.laid_out.multiply(self.inner.in_double()?, Blend::PLAIN, x, y)
    }

    fn is_complex(&self) -> bool {
        self.is_complex
    }

    fn split(&self) -> Option<&Self> {
        Some(self)
    }
}

impl fmt::Debug for SplitMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { own, rows, nnz, .. } = self;
        write!(
            f,
            "SplitMatrix(rows {own:?} of {rows}, {nnz} entries in all, on {})",
            self.stream().device()
        )
    }
}
