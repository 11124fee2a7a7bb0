//! Arrays of any dtype as the real `f64` that sparse kernels compute in.

use gridstride_sparse::vectors;

use crate::array::{Result, from_parts, stack};
use crate::{Array, Buffer, DType, HasDType};

/// A copy of the elements in order, converted to `T`.
pub fn to_buffer<T: HasDType + crate::Scalar>(array: &Array) -> Result<Buffer<T>> {
    let array = array.contiguous_as(T::DTYPE)?;
    Ok(vectors::converted(array.stream(), &array.read::<T>()?.slice()?)?)
}

/// The array as `f64`. With `is_complex` it has a new `axis`, for the real and the imaginary part.
pub fn split(array: &Array, is_complex: bool, axis: isize) -> Result<Array> {
    if !is_complex {
        return array.contiguous_as(DType::F64);
    }
    let array = array.contiguous_as(DType::C128)?;
    stack(&[array.real()?, array.imag()?], axis)
}

/// Undoes [`split`], for an array of this `shape` whose parts are in a buffer.
pub fn join(parts: Buffer<f64>, shape: &[usize], is_complex: bool, axis: usize) -> Result<Array> {
    if !is_complex {
        return Array::from_buffer(shape, parts);
    }
    let parts = Array::from_buffer(&[&shape[..axis], &[2], &shape[axis..]].concat(), parts)?
        .unstack(axis as isize)?;
    from_parts(&parts[0], &parts[1])
}
