//! Sums, products and parts of sparse matrices. Dtypes are promoted as for arrays.

use gridstride_sparse::{Blend, Multiply};

use super::convert::indices;
use super::{CsrArray, planes};
use crate::array::{
    ArrayLike, Result, Shape, add, ensure, from_parts, less, multiply, promote_types, stack, where_,
};
use crate::autograd::Step;
use crate::{Array, Buffer, DType, DeviceId};

impl CsrArray {
    /// The transpose.
    pub fn transpose(&self) -> Result<Self> {
        // The transpose of a real form is that of the conjugate transpose.
        let transpose = Self::new(self.csr.transposed()?, self.dtype()).conj()?;
        transpose.tracking(self.is_recorded(), |it| self.at(&[it.indices()?, it.row_indices()?]))
    }

    /// The conjugate transpose, which a matrix without a history keeps for the next time.
    pub(crate) fn adjoint(&self) -> Result<Self> {
        if self.is_recorded() {
            return self.transpose()?.conj();
        }
        let make = || Ok(Box::new(Self::new(self.csr.transposed()?, self.dtype())));
        self.layouts.adjoint.get_or_try_init(make).cloned()
    }

    /// The complex conjugate.
    pub fn conj(&self) -> Result<Self> {
        if self.is_complex() { self.with_data(&self.data()?.conj()?) } else { Ok(self.clone()) }
    }

    /// The matrix times a number.
    pub fn scale(&self, factor: impl ArrayLike) -> Result<Self> {
        self.with_data(&multiply(&self.data()?, factor)?)
    }

    /// The sum of two matrices. An entry that cancels stays stored.
    pub fn add(&self, other: &Self) -> Result<Self> {
        ensure!(
            self.shape() == other.shape(),
            Shape,
            "add: the shapes {:?} and {:?} differ",
            self.shape(),
            other.shape()
        );
        let (dtype, [a, b]) = self.promoted("add", other)?;
        Self::rounded(a.csr.sum(&b.csr)?, dtype)?.tracking(
            a.is_recorded() || b.is_recorded(),
            |sum| {
                let places = sum.places()?;
                a.at(&places)? + b.at(&places)
            },
        )
    }

    /// The product of two matrices. An entry that cancels stays stored.
    pub fn matmul_sparse(&self, other: &Self) -> Result<Self> {
        self.check_inner(&<[usize; 2]>::from(other.shape()))?;
        let (dtype, [a, b]) = self.promoted("matmul", other)?;
        // Each transposition sorts.
        let product = Self::rounded(a.csr.product(&b.csr)?.transposed()?.transposed()?, dtype)?;
        product.tracking(a.is_recorded() || b.is_recorded(), |product| {
            let (values, pattern) = (product.data()?, product.clone());
            let step = Step::new("matmul", &[a.as_input(&values), b.as_input(&values)]);
            Ok(step.end(&values, [], move |gradient, [], factor| {
                let gradient = pattern.with_data(gradient)?;
                match factor {
                    0 => gradient.matmul_sparse(&b.adjoint()?)?.at(&a.places()?),
                    _ => a.adjoint()?.matmul_sparse(&gradient)?.at(&b.places()?),
                }
            }))
        })
    }

    /// The product with a vector or a dense matrix.
    pub fn matmul(&self, x: &Array) -> Result<Array> {
        let step = Step::new("matmul", &[self.as_input(&x.outline()), x]);
        let (product, saved, a) = (self.times(x)?, step.needed_by(0, x), self.clone());
        Ok(step.end(&product, [&saved], move |gradient, [x], factor| match factor {
            0 => a.sampled_product(gradient, x),
            _ => a.adjoint()?.matmul(gradient),
        }))
    }

    fn times(&self, x: &Array) -> Result<Array> {
        self.check_inner(x.shape())?;
        self.check_device("matmul", x.device())?;
        let dtype = promote_types(self.dtype(), x.dtype());
        let (stream, shape) = (self.stream(), [&[self.shape().0], &x.shape()[1..]].concat());
        if x.ndim() == 1 && dtype.wide() == DType::F32 {
            let mut y = Buffer::zeros(stream, shape[0])?;
            self.in_single()?.multiply(
                Blend::PLAIN,
                &x.contiguous_as(DType::F32)?.read()?.slice()?,
                &mut y,
            )?;
            return Array::from_buffer(&shape, y)?.contiguous_as(dtype);
        }
        // For a real matrix, the parts of a complex operand are more columns.
        let axis = if self.is_complex() { 1 } else { x.ndim() };
        let parts = planes::split(x, dtype.is_complex(), axis as isize)?;
        let width = parts.shape()[self.parts()..].iter().product();
        let (parts, mut y) = (
            parts.read::<f64>()?,
            Buffer::zeros(stream, if width == 1 { self.csr.rows() } else { 0 })?,
        );
        match width {
            1 => self.in_double()?.multiply(Blend::PLAIN, &parts.slice()?, &mut y)?,
            _ => y = self.csr.times_dense(&parts.slice()?, width)?,
        }
        planes::join(y, &shape, dtype.is_complex(), axis)?.contiguous_as(dtype)
    }

    /// The elements `(i, i + offset)`.
    pub fn diagonal(&self, offset: isize) -> Result<Array> {
        let ((rows, cols), step) = (self.shape(), self.parts());
        let (row, column) =
            (offset.min(0).unsigned_abs().min(rows), offset.max(0).unsigned_abs().min(cols));
        let count = (rows - row).min(cols - column);
        if self.is_recorded() {
            let from = |first| Array::arange(self.stream(), first, first + count, 1, DType::I64);
            return self.at(&[from(row)?, from(column)?]);
        }
        let part = |below| {
            Array::from_buffer(
                &[count],
                self.csr.diagonal((step * row + below, step * column), step, count)?,
            )
        };
        if self.is_complex() { from_parts(&part(0)?, &part(1)?)? } else { part(0)? }
            .contiguous_as(self.dtype())
    }

    /// These rows, in this order. A negative index counts from the end.
    pub fn take_rows(&self, rows: &Array) -> Result<Self> {
        let (rows, count) =
            (indices("the rows", rows)?.to_device(self.stream())?, self.shape().0 as i64);
        if rows.size() > 0 {
            for row in [rows.min(..)?.item::<i64>()?, rows.max(..)?.item()?] {
                ensure!(
                    (-count..count).contains(&row),
                    Index,
                    "index: row {row} is out of bounds for {count} rows"
                );
            }
        }
        let taken = where_(&less(&rows, 0)?, &add(&rows, count)?, &rows)?;
        let mut rows = taken.clone();
        if self.is_complex() {
            let first = multiply(&rows, 2)?;
            rows = stack(&[first.clone(), add(&first, 1)?], 1)?;
        }
        let part = Self::new(self.csr.take_rows(&rows.read::<i64>()?.slice()?)?, self.dtype());
        part.tracking(self.is_recorded(), |it| {
            self.at(&[taken.take(&it.row_indices()?, 0)?, it.indices()?])
        })
    }

    /// The dtype of a result, and the two matrices such that both or neither are complex.
    fn promoted(&self, name: &str, other: &Self) -> Result<(DType, [Self; 2])> {
        self.check_device(name, other.device())?;
        let dtype = promote_types(self.dtype(), other.dtype());
        let convert = |it: &Self| {
            if it.is_complex() == dtype.is_complex() { Ok(it.clone()) } else { it.astype(dtype) }
        };
        Ok((dtype, [convert(self)?, convert(other)?]))
    }

    fn check_device(&self, name: &str, other: DeviceId) -> Result<()> {
        ensure!(
            self.device() == other,
            Value,
            "{name}: the arrays are on {} and on {other}: move one with `to_device`",
            self.device()
        );
        Ok(())
    }

    fn check_inner(&self, other: &[usize]) -> Result<()> {
        ensure!(
            matches!(other, [rows] | [rows, _] if *rows == self.shape().1),
            Shape,
            "matmul: cannot multiply shapes {:?} and {}: the second needs one or two axes, and the inner sizes must agree",
            self.shape(),
            Shape(other)
        );
        Ok(())
    }
}
