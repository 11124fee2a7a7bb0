//! Looks up rows of a table.

use crate::array::storage::same_device;
use crate::array::trace::fused;
use crate::array::{self, Array, Result, Shape, ensure, where_};
use crate::autograd::records;

/// The row of `weight` for each of the `indices`, along a new last axis. The row `padding` gets no gradient.
///
/// It waits, to check the indices. The gradient has the same bits in every run.
pub fn embedding(indices: &Array, weight: &Array, padding: Option<usize>) -> Result<Array> {
    const NAME: &str = "embedding";
    indices.storage(NAME).and(weight.storage(NAME))?;
    same_device(NAME, [indices, weight].into_iter())?;
    let (given, table) = (Shape(&indices.shape), Shape(&weight.shape));
    ensure!(
        weight.ndim() == 2,
        Shape,
        "{NAME}: indices of shape {given} do not fit a weight of shape {table}: that is (rows, features)"
    );
    ensure!(
        indices.dtype.is_integer() || indices.size() == 0,
        DType,
        "{NAME}: the indices are {}, not integers",
        indices.dtype
    );
    let rows = weight.shape[0];
    ensure!(
        padding.is_none_or(|it| it < rows),
        Index,
        "{NAME}: the padding index is not among the {rows} rows"
    );
    let is_outside = fused(NAME, [indices], |[it]| {
        (array::less(it, 0)? | array::greater_equal(it, rows)?)?.any(..)
    })?;
    ensure!(
        !is_outside.item::<bool>()?,
        Index,
        "{NAME}: an index is not among the {rows} rows of a weight of shape {table}"
    );
    let found = weight.take(indices, 0)?;
    match padding.filter(|_| records([weight])) {
        Some(padding) => fused(NAME, [&found, &indices.expand_dims(&[-1])?], |[found, indices]| {
            where_(&array::equal(indices, padding)?, found.detach(), found)
        }),
        None => Ok(found),
    }
}
