//! Gradients with respect to a sparse matrix's stored values. Which entries are stored is constant.

use super::CsrArray;
use crate::array::trace::fused;
use crate::array::{self, Array, Result, Side, vecdot};
use crate::autograd::{Step, records};
use crate::{DType, s};

impl CsrArray {
    /// Whether its values come from an array that requires a gradient.
    pub fn requires_grad(&self) -> bool {
        self.tracked.is_some()
    }

    /// The same matrix, through which no gradient flows.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self { tracked: None, ..self.clone() }
    }

    /// What stands for the matrix among the inputs of a step.
    pub(crate) fn as_input<'a>(&'a self, constant: &'a Array) -> &'a Array {
        self.tracked.as_ref().unwrap_or(constant)
    }

    pub(crate) fn is_recorded(&self) -> bool {
        records(&self.tracked)
    }

    /// If it `is_recorded`, gives the matrix the history of `values`: its data, computed once more by
    /// routines that have gradients, in memory of their own.
    pub(super) fn tracking(
        self,
        is_recorded: bool,
        values: impl FnOnce(&Self) -> Result<Array>,
    ) -> Result<Self> {
        let tracked = is_recorded.then(|| values(&self)?.astype(self.dtype())).transpose()?;
        Ok(Self { tracked, ..self })
    }

    /// The matrix that was assembled from `data` at these rows and columns, with that's history.
    pub(super) fn assembled_from(
        self,
        data: &Array,
        places: impl FnOnce() -> Result<[Array; 2]>,
    ) -> Result<Self> {
        self.tracking(records([data]), |matrix| {
            let (step, entries) = (Step::new("csr", &[data]), matrix.find(&places()?)?.0);
            Ok(step.end(&matrix.data()?, [&entries], |g, [entries], _| g.take(entries, 0)))
        })
    }

    /// The row and the column of each entry.
    pub(crate) fn places(&self) -> Result<[Array; 2]> {
        Ok([self.row_indices()?, self.indices()?])
    }

    /// For each place, the position of an entry, and whether it is the one at that place.
    fn find(&self, [rows, columns]: &[Array; 2]) -> Result<(Array, Array)> {
        // Both are below 2³².
        let key = |[rows, columns]: [&Array; 2]| {
            fused("csr", [rows, columns], |[rows, columns]| {
                (rows.astype(DType::U64)? << 32)? | columns.astype(DType::U64)?
            })
        };
        let (keys, wanted) = (key(self.places()?.each_ref())?, key([rows, columns])?);
        let entries =
            array::minimum(keys.searchsorted(&wanted, Side::Left)?, self.nnz().max(1) - 1)?;
        let is_there = match self.nnz() {
            0 => Array::zeros(self.stream(), wanted.shape(), DType::Bool)?,
            _ => array::equal(keys.take(&entries, 0)?, wanted)?,
        };
        Ok((entries, is_there))
    }

    /// The elements at these rows and columns.
    pub(super) fn at(&self, places: &[Array; 2]) -> Result<Array> {
        let (entries, is_there) = self.find(places)?;
        // There is something to take even if nothing is stored.
        let values = self.data()?.pad(&[[0, 1]], array::Padding::Constant(0.into()))?;
        array::where_(&is_there, values.take(&entries, 0)?, 0)
    }

    /// The gradient of the stored values, where that of the whole matrix is `left rightᴴ`.
    pub(crate) fn sampled_product(&self, left: &Array, right: &Array) -> Result<Array> {
        let [rows, columns] = self.places()?;
        let lines = |x: &Array, indices| {
            if x.ndim() == 1 { x.index(s![.., NewAxis])? } else { x.clone() }.take(indices, 0)
        };
        vecdot(&lines(right, &columns)?, &lines(left, &rows)?, -1)
    }
}
