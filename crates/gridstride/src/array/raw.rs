//! What the Python module needs beyond the public API. It is no part of that.

use std::sync::Arc;

use gridstride_lang::view::are_apart;
pub use gridstride_runtime::Lender;
use gridstride_runtime::Memory;

use super::layout::dense_strides;
use super::storage::Storage;
use super::{Array, Data, Operand, Result, eager, ensure, evaluate};
use crate::autograd::Pullback;
use crate::autograd::escapes::note_export;
pub use crate::autograd::escapes::note_lost_history;
pub use crate::autograd::mode::set_recording;
pub use crate::optim::autocast::set_autocast;
pub use crate::routines::ops::{self, Op};
use crate::sparse::planes;
use crate::{Buffer, DType, Stream};

/// Where another library's array is.
pub struct Foreign<'a> {
    /// The address of the element whose indices are zero.
    pub address: u64,
    /// The type of the elements.
    pub dtype: DType,
    /// The number of indices along each axis.
    pub shape: &'a [usize],
    /// The step in elements along each axis, unless it is contiguous.
    pub strides: Option<&'a [isize]>,
    /// Whether we may write it.
    pub is_writable: bool,
}

/// A view of another library's array.
///
/// # Safety
///
/// Its elements are on the stream's device and ready for its work, and `lender` is right.
pub unsafe fn adopt(stream: &Stream, foreign: Foreign<'_>, lender: Lender) -> Result<Array> {
    let Foreign { address, dtype, shape, strides, is_writable } = foreign;
    let dense = dense_strides(shape)?;
    if shape.contains(&0) {
        return Array::zeros(stream, shape, dtype);
    }
    ensure!(
        address.is_multiple_of(dtype.part().size() as u64),
        Value,
        "the elements are not aligned to their size"
    );
    let strides = strides.map_or(dense, Into::into);
    let is_writable = is_writable && are_apart(shape, &strides);
    let mut array = Array {
        data: Data::Places(stream.clone()),
        history: Some(Arc::default()),
        dtype,
        shape: shape.into(),
        strides,
        origin: 0,
        is_writable,
    };
    let (reach, size) = (array.reach(), dtype.size());
    let start = address.wrapping_add_signed((reach.start * size as isize) as i64);
    // SAFETY: the caller's promise.
    let memory = unsafe { Memory::foreign(stream, start, reach.len() * size, lender) };
    (array.data, array.origin) = (Data::Stored(Arc::new(Storage::foreign(memory))), -reach.start);
    Ok(array)
}

/// The address of the element whose indices are zero, for another library that works on the CUDA
/// stream `consumer`, or that sees to the order itself.
///
/// # Safety
///
/// `consumer` is a stream of the array's GPU.
pub unsafe fn lend(array: &Array, consumer: Option<usize>) -> Result<u64> {
    let memory = &array.storage("export")?.memory;
    note_export(array)?;
    // SAFETY: the caller's promise.
    unsafe { memory.lend(consumer)? };
    Ok(array.address(if array.size() == 0 { 0 } else { array.origin }).expect("it has storage"))
}

/// An array from the bytes of its elements, in order.
pub fn from_bytes(
    stream: &Stream,
    shape: &[usize],
    dtype: DType,
    mut bytes: &[u8],
) -> Result<Array> {
    let needed = shape.iter().try_fold(dtype.size(), |all, extent| all.checked_mul(*extent));
    ensure!(
        needed == Some(bytes.len()),
        Value,
        "{} bytes do not fit the shape and the dtype",
        bytes.len()
    );
    let fill = crate::io::read_elements(&mut bytes, shape, dtype, false);
    fill.map_err(|error| super::Error::Value(error.to_string()))?.to_device(stream)
}

/// The bytes of the elements, in order.
pub fn to_bytes(array: &Array) -> Result<Vec<u8>> {
    array.to_bytes("tobytes")
}

/// The values of an element-wise operation.
#[inline]
pub fn apply(op: &'static Op, operands: &[Operand<'_>]) -> Result<Array> {
    crate::routines::elementwise::apply(op, operands)
}

/// `array = op(array, other)`.
pub fn update(op: &'static Op, array: &Array, other: Operand<'_>) -> Result<()> {
    crate::routines::elementwise::check(op, &[Operand::Array(array), other])?;
    eager::apply_into(op, &[Operand::Array(array), other], array)
}

/// The array as a function that is being fused sees it.
pub fn traced(array: &Array) -> Array {
    array.traced()
}

/// Whether the array belongs to a function that is being fused.
pub fn is_traced(array: &Array) -> bool {
    array.is_traced()
}

/// The values of the results of such a function.
pub fn evaluate(mut arrays: Vec<Array>) -> Result<Vec<Array>> {
    evaluate::evaluate(evaluate::USERS, &mut arrays).map(|()| arrays)
}

/// A vector as a solver's operators take it.
pub fn to_parts(vector: &Array, is_complex: bool) -> Result<Buffer<f64>> {
    planes::to_buffer(&planes::split(vector, is_complex, 1)?)
}

/// A copy of such a vector, as an array.
pub fn from_parts(parts: &Buffer<f64>, stream: &Stream, is_complex: bool) -> Result<Array> {
    let len = parts.len() / (1 + usize::from(is_complex));
    planes::join(gridstride_sparse::vectors::converted(stream, parts)?, &[len], is_complex, 1)
}

/// The same view, which cannot be assigned to.
pub fn read_only(array: Array) -> Array {
    Array { is_writable: false, ..array }
}

/// Makes a leaf of an array that came from [`Array::with_grad`], or makes that a constant again.
pub fn set_leaf(array: &Array, is_leaf: bool) {
    match &array.history {
        Some(_) if is_leaf => array.become_leaf(),
        history => drop(history.as_ref().map(|it| it.replace(None))),
    }
}

/// Whether the array requires a gradient because it is a leaf, and not a view of one.
pub fn is_leaf(array: &Array) -> bool {
    array.is_whole_leaf()
}

/// The gradients of a function's first result, which is one real number.
pub fn grad_of_first(pullback: &Pullback) -> Result<Vec<Array>> {
    pullback.grad_of_first()
}
