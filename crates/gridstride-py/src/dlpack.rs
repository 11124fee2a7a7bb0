//! DLPack: arrays shared with other libraries, with no copy.

use std::ffi::CStr;
use std::{ptr, slice};

use dlpark::DlpackFlags;
use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned,
    DLPackVersion, DLTensor,
};
use gridstride::array::raw::{self, Foreign, Lender};
use gridstride::{Array, DType, DeviceId};
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::array::PyArray;
use crate::device;
use crate::errors::OrRaise;

/// What stands for CUDA's legacy default stream, and for none that we should order with.
const DEFAULT_STREAM: isize = 1;
const NO_STREAM: isize = -1;

/// The two forms of DLPack's owner of a tensor.
trait Managed: Sized + 'static {
    /// The name of its capsule, before and after a consumer has taken it.
    const NAMES: [&'static CStr; 2];

    fn new(tensor: DLTensor, flags: DlpackFlags, deleter: unsafe extern "C" fn(*mut Self)) -> Self;
    /// The tensor, and whether it may be written.
    fn tensor(&self) -> PyResult<(&DLTensor, bool)>;
    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)>;
}

impl Managed for DLManagedTensor {
    const NAMES: [&'static CStr; 2] = [c"dltensor", c"used_dltensor"];

    fn new(dl_tensor: DLTensor, _: DlpackFlags, deleter: unsafe extern "C" fn(*mut Self)) -> Self {
        Self { dl_tensor, manager_ctx: ptr::null_mut(), deleter: Some(deleter) }
    }

    fn tensor(&self) -> PyResult<(&DLTensor, bool)> {
        Ok((&self.dl_tensor, true))
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

impl Managed for DLManagedTensorVersioned {
    const NAMES: [&'static CStr; 2] = [c"dltensor_versioned", c"used_dltensor_versioned"];

    fn new(
        dl_tensor: DLTensor,
        flags: DlpackFlags,
        deleter: unsafe extern "C" fn(*mut Self),
    ) -> Self {
        let version = DLPackVersion { major: 1, minor: 0 };
        Self { version, manager_ctx: ptr::null_mut(), deleter: Some(deleter), flags, dl_tensor }
    }

    fn tensor(&self) -> PyResult<(&DLTensor, bool)> {
        match self.version.major {
            1 => Ok((&self.dl_tensor, !self.flags.contains(DlpackFlags::READ_ONLY))),
            major => Err(PyBufferError::new_err(format!(
                "from_dlpack: the tensor has version {major}, not 1"
            ))),
        }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

fn data_type(dtype: DType) -> (DLDataTypeCode, u8, u16) {
    let code = match dtype {
        DType::Bool => DLDataTypeCode::BOOL,
        DType::BF16 => DLDataTypeCode::BFLOAT,
        _ if dtype.is_complex() => DLDataTypeCode::COMPLEX,
        _ if dtype.is_float() => DLDataTypeCode::FLOAT,
        _ if dtype.is_signed_integer() => DLDataTypeCode::INT,
        _ => DLDataTypeCode::UINT,
    };
    (code, 8 * dtype.size() as u8, 1)
}

/// The simulator's memory is the host's.
pub fn device_of(array: &Array) -> (u32, i32) {
    match array.device() {
        DeviceId::Cuda(ordinal) => (DLDeviceType::CUDA.0, ordinal as i32),
        _ => (DLDeviceType::CPU.0, 0),
    }
}

fn open((kind, number): (u32, i32)) -> PyResult<gridstride::Device> {
    match DLDeviceType(kind) {
        DLDeviceType::CPU | DLDeviceType::CUDAHOST => device::open("cpu"),
        DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => device::open(&format!("cuda:{number}")),
        _ => {
            Err(PyBufferError::new_err(format!("gridstride has no device of DLPack's type {kind}")))
        }
    }
}

/// The arguments of `__dlpack__`.
pub struct Request {
    pub stream: Option<isize>,
    pub max_version: Option<(u32, u32)>,
    pub dl_device: Option<(u32, i32)>,
    pub copy: Option<bool>,
}

pub fn export<'py>(
    py: Python<'py>,
    array: &Array,
    request: Request,
) -> PyResult<Bound<'py, PyAny>> {
    let target = request.dl_device.filter(|it| *it != device_of(array)).map(open).transpose()?;
    let is_versioned = request.max_version.is_some_and(|(major, _)| major >= 1);
    // The older form cannot say that an array is read-only.
    let needs_copy = target.is_some() || (!is_versioned && !array.is_writable());
    if needs_copy && request.copy == Some(false) {
        return Err(PyBufferError::new_err("the array cannot be exported as asked without a copy"));
    }
    let is_copy = needs_copy || request.copy == Some(true);
    let array = match target {
        Some(device) => py.detach(|| array.to_device(&device)).or_raise()?,
        None if is_copy => py.detach(|| array.copy()).or_raise()?,
        None => array.clone(),
    };
    let consumer = match request.stream {
        Some(NO_STREAM) => None,
        None | Some(0) => Some(DEFAULT_STREAM as usize),
        Some(stream) => Some(stream as usize),
    };
    // SAFETY: the consumer names one of its streams, as the protocol says.
    let address = unsafe { raw::lend(&array, consumer) }.or_raise()?;
    let mut flags = DlpackFlags::empty();
    flags.set(DlpackFlags::READ_ONLY, !array.is_writable());
    flags.set(DlpackFlags::IS_COPIED, is_copy);
    let wrap =
        if is_versioned { capsule::<DLManagedTensorVersioned> } else { capsule::<DLManagedTensor> };
    wrap(py, array, address, flags)
}

/// What a consumer holds. It gets a pointer to the first field.
#[repr(C)]
struct Lent<M> {
    managed: M,
    _array: Array,
    _axes: Vec<i64>,
}

fn capsule<M: Managed>(
    py: Python<'_>,
    array: Array,
    address: u64,
    flags: DlpackFlags,
) -> PyResult<Bound<'_, PyAny>> {
    unsafe extern "C" fn delete<M>(managed: *mut M) {
        // SAFETY: it is the start of a box that was made below, and is deleted once.
        drop(unsafe { Box::from_raw(managed.cast::<Lent<M>>()) });
    }
    unsafe extern "C" fn drop_unless_taken<M: Managed>(capsule: *mut ffi::PyObject) {
        // SAFETY: while it has its first name, it owns the box.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, M::NAMES[0].as_ptr()) != 0 {
                delete::<M>(ffi::PyCapsule_GetPointer(capsule, M::NAMES[0].as_ptr()).cast());
            }
        }
    }
    let shape = array.shape().iter().map(|extent| *extent as i64);
    let mut axes = Vec::from_iter(shape.chain(array.strides().iter().map(|stride| *stride as i64)));
    let ((kind, device_id), (code, bits, lanes)) = (device_of(&array), data_type(array.dtype()));
    let tensor = DLTensor {
        data: address as *mut _,
        device: DLDevice { device_type: DLDeviceType(kind), device_id },
        ndim: array.ndim() as i32,
        dtype: DLDataType { code, bits, lanes },
        shape: axes.as_mut_ptr(),
        strides: axes.as_mut_ptr().wrapping_add(array.ndim()),
        byte_offset: 0,
    };
    let lent = Box::into_raw(Box::new(Lent {
        managed: M::new(tensor, flags, delete::<M>),
        _array: array,
        _axes: axes,
    }));
    // SAFETY: the name is static, and the destructor suits the pointer.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(lent.cast(), M::NAMES[0].as_ptr(), Some(drop_unless_taken::<M>)),
        )
    }
}

/// A producer's tensor, which is deleted when this is dropped.
struct Taken<M: Managed>(*mut M);

// SAFETY: DLPack lets any thread call the deleter.
unsafe impl<M: Managed> Send for Taken<M> {}
// SAFETY: a shared reference reaches nothing.
unsafe impl<M: Managed> Sync for Taken<M> {}

impl<M: Managed> Drop for Taken<M> {
    fn drop(&mut self) {
        // SAFETY: the tensor is ours, and is not used again.
        unsafe { (*self.0).deleter().inspect(|deleter| deleter(self.0)) };
    }
}

/// A view of the tensor in a capsule, which is ready for work on CUDA's default stream.
#[pyfunction]
pub fn from_capsule(capsule: &Bound<'_, PyAny>) -> PyResult<PyArray> {
    view(capsule, None)
}

/// The same on the producer's own CUDA `stream`, in whose order it reuses its memory.
#[pyfunction]
pub fn borrow(capsule: &Bound<'_, PyAny>, stream: usize) -> PyResult<PyArray> {
    view(capsule, Some(stream))
}

fn view(capsule: &Bound<'_, PyAny>, stream: Option<usize>) -> PyResult<PyArray> {
    let array = take::<DLManagedTensorVersioned>(capsule, stream)
        .or_else(|| take::<DLManagedTensor>(capsule, stream));
    array
        .unwrap_or_else(|| {
            Err(PyBufferError::new_err(
                "from_dlpack: this is no DLPack capsule, or it has been used",
            ))
        })
        .map(PyArray::from)
}

fn take<M: Managed>(capsule: &Bound<'_, PyAny>, stream: Option<usize>) -> Option<PyResult<Array>> {
    let (capsule, [name, used]) = (capsule.as_ptr(), M::NAMES.map(CStr::as_ptr));
    // SAFETY: a capsule of this name holds such a tensor, and once it is renamed that is ours.
    unsafe {
        (ffi::PyCapsule_IsValid(capsule, name) != 0).then(|| {
            let taken = Taken::<M>(ffi::PyCapsule_GetPointer(capsule, name).cast());
            ffi::PyCapsule_SetName(capsule, used);
            adopt(taken, stream)
        })
    }
}

/// # Safety
///
/// The tensor is as DLPack says, and any `stream` is one of its GPU's, which lasts.
unsafe fn adopt<M: Managed>(taken: Taken<M>, stream: Option<usize>) -> PyResult<Array> {
    const { assert!(size_of::<isize>() == size_of::<i64>()) };
    // SAFETY: the caller's promise. The tensor lasts as long as `taken`, which the array keeps.
    unsafe {
        let (tensor, is_writable) = (*taken.0).tensor()?;
        let DLDataType { code, bits, lanes } = tensor.dtype;
        let dtype = DType::ALL
            .iter()
            .copied()
            .find(|dtype| data_type(*dtype) == (code, bits, lanes))
            .ok_or_else(|| {
                PyBufferError::new_err(format!(
                    "from_dlpack: no dtype has code {}, {bits} bits and {lanes} lanes",
                    code.0
                ))
            })?;
        let ndim = tensor.ndim.max(0) as usize;
        let shape = if ndim == 0 { &[] } else { slice::from_raw_parts(tensor.shape.cast(), ndim) };
        let strides = (ndim > 0 && !tensor.strides.is_null())
            .then(|| slice::from_raw_parts(tensor.strides.cast(), ndim));
        let foreign = Foreign {
            address: tensor.data as u64 + tensor.byte_offset,
            dtype,
            shape,
            strides,
            is_writable,
        };
        let device = open((tensor.device.device_type.0, tensor.device.device_id))?;
        let device = match (device.id(), stream) {
            (DeviceId::Cuda(ordinal), Some(handle @ 2..)) => device::on_stream(ordinal, handle)?,
            _ => device,
        };
        let lender = Lender { keeper: Box::new(taken), shares_stream: stream.is_some() };
        raw::adopt(&device, foreign, lender).or_raise()
    }
}
