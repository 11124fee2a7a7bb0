//! Sparse matrices on a device, and their way to and from the host.

use std::fmt;
use std::sync::Arc;

use gridstride_sparse::{Blend, Csr, Matrix, Multiply, Real};
use once_cell::race::OnceBox;

use super::csr::Indexed;
use super::indexed::HostCsr;
use super::{CsrMatrix, SparseIndex};
use crate::{Array, Buffer, DType, DeviceId, Offsets, Result, ScalarType, Stream, check_len};

/// A sparse matrix on a device, as compressed rows. It never changes, and clones share its memory.
///
/// In each row the columns ascend and none occurs twice. A zero that was given is a stored entry.
#[derive(Clone)]
pub struct CsrArray {
    /// Its values are those of the dtype, held as `f64`. A complex matrix is in real form.
    pub(crate) csr: Csr,
    pub(super) dtype: DType,
    pub(super) layouts: Arc<Layouts>,
    /// The values once more, with their history, if they require a gradient.
    pub(super) tracked: Option<Array>,
}

/// The copies that are laid out for products with vectors, once there has been one.
#[derive(Default)]
pub(super) struct Layouts {
    double: OnceBox<Matrix<f64>>,
    single: OnceBox<Box<dyn Multiply<f32>>>,
    /// The conjugate transpose, once a gradient has needed that.
    pub adjoint: OnceBox<CsrArray>,
}

impl CsrMatrix {
    /// Moves the matrix to a device. Each of its arrays is freed as soon as that has a copy.
    pub fn into_device(self, stream: &Stream) -> Result<CsrArray> {
        fn upload<I: SparseIndex>(stream: &Stream, csr: HostCsr<I>) -> Result<Csr> {
            Csr::check_shape((csr.rows(), csr.cols()))?;
            let (cols, (offsets, columns, values)) = (csr.cols(), csr.into_arrays());
            let offsets = Offsets::new(stream, &{ offsets })?;
            let mut narrow = Buffer::<u32>::stage(stream, columns.len())?;
            narrow.iter_mut().zip(columns).for_each(|(to, from)| *to = from.cast());
            let columns = narrow.finish()?;
            let values = Buffer::from_slice(stream, &{ values })?;
            // SAFETY: the host's matrix was checked, and its columns fit 32 bits.
            unsafe { Csr::from_checked(stream, cols, offsets, columns, values) }
        }
        let real = match self.real {
            Indexed::Narrow(csr) => upload(stream, csr)?,
            Indexed::Wide(csr) => upload(stream, csr)?,
        };
        Ok(match self.imaginary {
            None => CsrArray::new(real, DType::F64),
            Some(imaginary) => CsrArray::new(
                real.real_form(&Buffer::from_slice(stream, &imaginary)?)?,
                DType::C128,
            ),
        })
    }

    /// Copies the matrix to a device.
    pub fn to_device(&self, stream: &Stream) -> Result<CsrArray> {
        self.clone().into_device(stream)
    }
}

impl CsrArray {
    pub(crate) fn new(csr: Csr, dtype: DType) -> Self {
        Self { csr, dtype, layouts: Arc::default(), tracked: None }
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        let (rows, cols) = self.csr.shape();
        (rows / self.parts(), cols / self.parts())
    }

    /// The number of stored entries.
    pub fn nnz(&self) -> usize {
        self.csr.nnz() / self.parts().pow(2)
    }

    /// The type of the entries: a float or a complex one.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The device that holds it.
    pub fn device(&self) -> DeviceId {
        self.stream().device()
    }

    /// The queue that it works on.
    pub fn stream(&self) -> &Stream {
        self.csr.stream()
    }

    pub(crate) fn is_complex(&self) -> bool {
        self.dtype.is_complex()
    }

    /// How many real numbers an entry has.
    pub(crate) fn parts(&self) -> usize {
        1 + usize::from(self.is_complex())
    }

    /// The real part, and the imaginary values if there are any.
    pub(super) fn planes(&self) -> Result<(Csr, Option<Buffer<f64>>)> {
        match self.is_complex() {
            true => self.csr.parts().map(|(real, imaginary)| (real, Some(imaginary))),
            false => Ok((self.csr.clone(), None)),
        }
    }

    /// Waits, and copies the matrix to the host.
    pub fn to_host(&self) -> Result<CsrMatrix> {
        let (real, imaginary) = self.planes()?;
        let matrix = download(&real)?;
        match imaginary {
            Some(imaginary) => matrix.with_imaginary(imaginary.to_vec()?),
            None => Ok(matrix),
        }
    }

    /// The same matrix on the stream's device: this one itself, if it is there already.
    pub fn to_device(&self, stream: &Stream) -> crate::array::Result<Self> {
        if stream.device() == self.device() {
            return Ok(self.clone());
        }
        let moved = Self { dtype: self.dtype, ..self.to_host()?.into_device(stream)? };
        moved.tracking(self.is_recorded(), |_| self.data()?.to_device(stream))
    }

    /// Queues `y = self * x`, with the same bits in every run. For a complex matrix, each vector
    /// has a real and an imaginary part for each element.
    pub fn multiply(&self, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()> {
        check_len("multiply", "x", x.len(), self.csr.shape().1, "columns")?;
        check_len("multiply", "y", y.len(), self.csr.rows(), "rows")?;
        self.in_double()?.multiply(Blend::PLAIN, x, y)
    }

    pub(crate) fn in_double(&self) -> Result<&Matrix<f64>> {
        self.layouts.double.get_or_try_init(|| Matrix::new(&self.csr).map(Box::new))
    }

    /// For a dtype of single precision or less.
    pub(super) fn in_single(&self) -> Result<&dyn Multiply<f32>> {
        let stored = if self.dtype.part().is_half() { self.dtype.part() } else { ScalarType::F32 };
        Ok(&**self
            .layouts
            .single
            .get_or_try_init(|| f32::matrix(&self.csr, stored).map(Box::new))?)
    }
}

pub(crate) fn download(csr: &Csr) -> Result<CsrMatrix> {
    let (offsets, columns, values) =
        (csr.offsets().to_vec()?, csr.columns().to_vec()?, csr.values().to_vec()?);
    if u32::try_from(csr.nnz()).is_ok() {
        return CsrMatrix::from_parts(
            csr.shape(),
            offsets.into_iter().map(|it| it as u32).collect(),
            columns,
            values,
        );
    }
    let offsets = offsets.into_iter().map(|it| it as u64).collect();
    CsrMatrix::from_parts(
        csr.shape(),
        offsets,
        columns.into_iter().map(u64::from).collect(),
        values,
    )
}

impl fmt::Debug for CsrArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "CsrArray({:?}, {} entries of {}, on {})",
            self.shape(),
            self.nnz(),
            self.dtype,
            self.device()
        )
    }
}
