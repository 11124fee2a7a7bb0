//! Sparse matrices from arrays, and arrays from them.

use gridstride_sparse::{Csr, vectors};

use super::CsrArray;
use super::planes::to_buffer;
use crate::array::storage::same_device;
use crate::array::{Index, Result, Shape, Side, ensure, from_parts};
use crate::autograd::records;
use crate::{Array, Buffer, DType, Offsets, Storage};

/// Indices as `i64` in a row.
pub(super) fn indices(name: &str, array: &Array) -> Result<Array> {
    ensure!(
        array.dtype().is_integer() || array.size() == 0,
        DType,
        "csr: {name} must be integers, not {}",
        array.dtype()
    );
    ensure!(
        array.ndim() == 1,
        Shape,
        "csr: {name} must have one axis, but the shape is {}",
        Shape(array.shape())
    );
    array.contiguous_as(DType::I64)
}

fn check_count(name: &str, indices: &Array, data: &Array) -> Result<()> {
    ensure!(
        indices.shape() == data.shape(),
        Shape,
        "csr: there are {} {name} for data of shape {}",
        indices.size(),
        Shape(data.shape())
    );
    same_device("csr", [indices, data].into_iter())
}

impl CsrArray {
    /// The matrix that `build` makes of the real and of the imaginary part of `data`.
    fn from_planes(data: &Array, build: impl Fn(&dyn Storage<f64>) -> Result<Csr>) -> Result<Self> {
        let data = &data.detach();
        let plane = |part: &Array| build(&part.contiguous_as(DType::F64)?.read::<f64>()?.slice()?);
        let dtype = if data.dtype().is_float() || data.dtype().is_complex() {
            data.dtype()
        } else {
            DType::F64
        };
        let csr = match dtype.is_complex() {
            true => plane(&data.real()?)?.real_form(plane(&data.imag()?)?.values())?,
            false => plane(data)?,
        };
        Self::rounded(csr, dtype)
    }

    /// Rounds the values of `csr` to the dtype.
    pub(super) fn rounded(csr: Csr, dtype: DType) -> Result<Self> {
        if dtype.real() == DType::F64 {
            return Ok(Self::new(csr, dtype));
        }
        let values = copied(&csr, csr.values())?.contiguous_as(dtype.real())?;
        Ok(Self::new(csr.with_values(to_buffer(&values)?), dtype))
    }

    /// Takes the entries `data[k]` at `(rows[k], columns[k])` in any order, and adds up those in
    /// one place. Integers and booleans become `F64`.
    pub fn from_coo(
        shape: (usize, usize),
        rows: &Array,
        columns: &Array,
        data: &Array,
    ) -> Result<Self> {
        let (rows, columns) = (indices("the rows", rows)?, indices("the columns", columns)?);
        check_count("rows", &rows, data)?;
        check_count("columns", &columns, data)?;
        let matrix = Self::from_planes(data, |values| {
            let (rows, columns) = (rows.read::<i64>()?, columns.read::<i64>()?);
            Ok(Csr::from_coordinates(
                data.stream(),
                shape,
                [&rows.slice()?, &columns.slice()?],
                values,
            )?)
        })?;
        matrix.assembled_from(data, || Ok([rows, columns]))
    }

    /// The same, where row `i` has the entries from `indptr[i]` up to `indptr[i + 1]`.
    pub fn from_csr(
        (rows, cols): (usize, usize),
        indptr: &Array,
        columns: &Array,
        data: &Array,
    ) -> Result<Self> {
        let (indptr, columns) = (indices("indptr", indptr)?, indices("the indices", columns)?);
        check_count("indices", &columns, data)?;
        same_device("csr", [&indptr, data].into_iter())?;
        ensure!(
            indptr.size().checked_sub(1) == Some(rows),
            Shape,
            "csr: indptr has {} elements, but {rows} rows or columns need one more than that",
            indptr.size()
        );
        let matrix = Self::from_planes(data, |values| {
            let offsets = Offsets::from_buffer(data.stream(), &indptr.read::<i64>()?.slice()?)
                .map_err(|error| match error {
                    crate::Error::InvalidArgument(_) => {
                        crate::Error::InvalidArgument("csr: indptr must ascend from 0".to_owned())
                    }
                    error => error,
                })?;
            let (start, end) = (offsets.start(), offsets.end());
            ensure!(
                (start, end) == (0, data.size()),
                Value,
                "csr: indptr runs from {start} to {end}, not from 0 to {}",
                data.size()
            );
            Ok(Csr::from_compressed(
                data.stream(),
                cols,
                offsets,
                &columns.read::<i64>()?.slice()?,
                values,
            )?)
        })?;
        matrix.assembled_from(data, || {
            let entries = Array::arange(data.stream(), 0, data.size(), 1, DType::I64)?;
            Ok([(indptr.searchsorted(&entries, Side::Right)? - 1)?, columns])
        })
    }

    /// The same, where `indptr` cuts the entries into columns.
    pub fn from_csc(
        (rows, cols): (usize, usize),
        indptr: &Array,
        row_indices: &Array,
        data: &Array,
    ) -> Result<Self> {
        Self::from_csr((cols, rows), indptr, row_indices, data)?.transpose()
    }

    /// The elements of a matrix that are not zero.
    pub fn from_dense(dense: &Array) -> Result<Self> {
        ensure!(
            dense.ndim() == 2,
            Shape,
            "csr: a matrix has two axes, but the shape is {}",
            Shape(dense.shape())
        );
        let places = dense.nonzero()?;
        let data = dense.index(&[Index::from(&places[0]), Index::from(&places[1])])?;
        Self::from_coo((dense.shape()[0], dense.shape()[1]), &places[0], &places[1], &data)
    }

    /// The same places with other values, in the order of [`data`](Self::data).
    pub fn with_data(&self, data: &Array) -> Result<Self> {
        ensure!(
            data.shape() == [self.nnz()],
            Shape,
            "csr: the data has shape {}, but there are {} entries",
            Shape(data.shape()),
            self.nnz()
        );
        let (data, (pattern, _)) = (data.to_device(self.stream())?, self.planes()?);
        Self::from_planes(&data, |values| {
            Ok(pattern.with_values(vectors::converted(self.stream(), values)?))
        })?
        .tracking(records([&data]), |_| data.copy())
    }

    /// The matrix with entries of another float or complex type.
    pub fn astype(&self, dtype: DType) -> Result<Self> {
        ensure!(
            dtype.is_float() || dtype.is_complex(),
            DType,
            "astype: a sparse matrix holds floats or complex numbers, not {dtype}"
        );
        if dtype == self.dtype() {
            Ok(self.clone())
        } else {
            self.with_data(&self.data()?.astype(dtype)?)
        }
    }

    /// A copy of the stored values, row after row.
    pub fn data(&self) -> Result<Array> {
        if let Some(values) = &self.tracked {
            return values.copy();
        }
        let (real, imaginary) = self.planes()?;
        let values = copied(&real, real.values())?;
        match imaginary {
            Some(imaginary) => from_parts(&values, &Array::from_buffer(&[real.nnz()], imaginary)?)?,
            None => values,
        }
        .contiguous_as(self.dtype())
    }

    /// The column of each, as `I64`.
    pub fn indices(&self) -> Result<Array> {
        let columns = vectors::converted::<_, i64>(self.stream(), self.planes()?.0.columns())?;
        Array::from_buffer(&[self.nnz()], columns)
    }

    /// The row of each, as `I64`.
    pub fn row_indices(&self) -> Result<Array> {
        Array::from_buffer(&[self.nnz()], Csr::expand(self.stream(), self.planes()?.0.offsets())?)
    }

    /// Where each row starts, and where the last one ends, as `I64`.
    pub fn indptr(&self) -> Result<Array> {
        let offsets = vectors::converted::<_, i64>(self.stream(), self.planes()?.0.offsets())?;
        Array::from_buffer(&[self.shape().0 + 1], offsets)
    }

    /// All elements.
    pub fn to_dense(&self) -> Result<Array> {
        let dense = Array::zeros(self.stream(), &<[usize; 2]>::from(self.shape()), self.dtype())?;
        dense.set(
            &[Index::from(&self.row_indices()?), Index::from(&self.indices()?)],
            &self.data()?,
        )?;
        Ok(dense)
    }
}

fn copied(csr: &Csr, values: &Buffer<f64>) -> Result<Array> {
    Array::from_buffer(&[values.len()], vectors::converted::<_, f64>(csr.stream(), values)?)
}
