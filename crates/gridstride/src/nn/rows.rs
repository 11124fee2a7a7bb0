//! Hands arrays to the kernels that work on rows.

use gridstride_kernels::by_dtype::Run;
use gridstride_kernels::nn::{alignment, longest};

use crate::DType;
use crate::array::storage::reading;
use crate::array::{Array, Result};

/// The rows that the last elements of an array's shape make.
#[derive(Clone, Copy)]
pub struct Rows {
    pub shape: [usize; 2],
    pub dtype: DType,
}

impl Rows {
    /// Each row is the last `axes` axes of `x`.
    pub fn of(x: &Array, axes: usize) -> Self {
        let (outer, inner) = x.shape.split_at(x.ndim() - axes);
        Self { shape: [outer, inner].map(|it| it.iter().product()), dtype: x.dtype }
    }

    /// Whether there are elements, and a kernel can hold this many copies of a row.
    pub fn fit(self, copies: usize) -> bool {
        !self.shape.contains(&0) && self.shape[1] <= longest(self.dtype, copies)
    }

    /// A matrix or a row as the kernels take it. So the bits of a result do not depend on where it lay.
    pub fn aligned(self, x: &Array) -> Result<Array> {
        let bytes = alignment(self.dtype, self.shape[1]) as u64;
        match x.address(x.origin).is_some_and(|it| it.is_multiple_of(bytes)) {
            true => x.contiguous_as(self.dtype),
            false => x.copy_as(self.dtype),
        }
    }

    /// Lets `kernel` fill new arrays of these shapes and dtypes from the `inputs`.
    ///
    /// # Safety
    ///
    /// It writes each element.
    pub unsafe fn launch<const N: usize, const M: usize>(
        name: &str,
        inputs: [&Array; N],
        outputs: [(&[usize], DType); M],
        kernel: impl FnOnce([Run<'_>; N], [Run<'_>; M]) -> crate::Result<()>,
    ) -> Result<[Array; M]> {
        // SAFETY: the caller's promise.
        let new = |&(shape, dtype)| unsafe { Array::uninit(inputs[0].stream(), shape, dtype) };
        let outputs = outputs.iter().map(new).collect::<Result<Vec<_>>>()?;
        reading(name, inputs, |runs| kernel(runs, std::array::from_fn(|k| outputs[k].run())))?;
        Ok(outputs.try_into().expect("there is one for each"))
    }
}
