//! Python's buffer protocol, for arrays on the CPU.

use std::ffi::{CStr, c_int};
use std::ptr;

use gridstride::array::raw;
use gridstride::{Array, DType, DeviceId};
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::array::PyArray;
use crate::errors::OrRaise;

pub fn byte_strides(array: &Array) -> Vec<isize> {
    array
        .strides()
        .iter()
        .map(|stride| stride.wrapping_mul(array.dtype().size() as isize))
        .collect()
}

/// The code of Python's `struct` module.
fn format(dtype: DType) -> Option<&'static CStr> {
    Some(match dtype {
        DType::Bool => c"?",
        DType::I8 => c"b",
        DType::I16 => c"h",
        DType::I32 => c"i",
        DType::I64 => c"l",
        DType::U8 => c"B",
        DType::U16 => c"H",
        DType::U32 => c"I",
        DType::U64 => c"L",
        DType::F16 => c"e",
        DType::F32 => c"f",
        DType::F64 => c"d",
        DType::C64 => c"Zf",
        DType::C128 => c"Zd",
        _ => return None,
    })
}

/// # Safety
///
/// `view` can be written.
pub unsafe fn fill(
    object: Bound<'_, PyArray>,
    view: *mut ffi::Py_buffer,
    flags: c_int,
) -> PyResult<()> {
    // SAFETY: the caller's promise.
    let (view, array) = (unsafe { &mut *view }, object.get().array());
    view.obj = ptr::null_mut();
    let (asks, refuse) = (
        |flag: c_int| flags & flag == flag,
        |problem: String| Err(PyBufferError::new_err(problem)),
    );
    if array.device() != DeviceId::Cpu {
        return refuse(format!("an array on {} has no buffer", array.device()));
    }
    let Some(format) = format(array.dtype()) else {
        return refuse(format!("a buffer cannot hold {}", array.dtype()));
    };
    if asks(ffi::PyBUF_WRITABLE) && !array.is_writable() {
        return refuse("the array is a broadcast or read-only".to_owned());
    }
    let reversed =
        array.permute_dims(&Vec::from_iter((0..array.ndim() as isize).rev())).or_raise()?;
    let (is_c, is_fortran) = (array.is_contiguous(), reversed.is_contiguous());
    if (!is_c && (asks(ffi::PyBUF_C_CONTIGUOUS) || !asks(ffi::PyBUF_STRIDES)))
        || (!is_fortran && asks(ffi::PyBUF_F_CONTIGUOUS))
        || (!is_c && !is_fortran && asks(ffi::PyBUF_ANY_CONTIGUOUS))
    {
        return refuse("the array is not contiguous".to_owned());
    }
    // SAFETY: there is no stream.
    view.buf = unsafe { raw::lend(array, None) }.or_raise()? as *mut _;
    let shape = array.shape().iter().map(|extent| *extent as isize);
    let axes = Box::leak(Box::new(Vec::from_iter(shape.chain(byte_strides(array)))));
    let given = |flag, start: *mut isize| {
        if asks(flag) && array.ndim() > 0 { start } else { ptr::null_mut() }
    };
    view.shape = given(ffi::PyBUF_ND, axes.as_mut_ptr());
    view.strides = given(ffi::PyBUF_STRIDES, axes[array.ndim()..].as_mut_ptr());
    view.ndim = if asks(ffi::PyBUF_ND) { array.ndim() as c_int } else { 1 };
    view.format =
        if asks(ffi::PyBUF_FORMAT) { format.as_ptr().cast_mut() } else { ptr::null_mut() };
    view.itemsize = array.dtype().size() as isize;
    view.len = view.itemsize.saturating_mul(array.size() as isize);
    (view.readonly, view.suboffsets) = ((!array.is_writable()).into(), ptr::null_mut());
    (view.internal, view.obj) = (ptr::from_mut(axes).cast(), object.into_ptr());
    Ok(())
}

/// # Safety
///
/// [`fill`] has filled `view`, which is not used again.
pub unsafe fn release(view: *mut ffi::Py_buffer) {
    // SAFETY: the caller's promise.
    drop(unsafe { Box::from_raw((*view).internal.cast::<Vec<isize>>()) });
}
