//! Runs an element-wise kernel on `f16` arrays with the conversions inside its loop.
//!
//! Tiles would take a store for each operand, and stores are what such a loop runs out of.

use std::ops::Range;
use std::ptr::{read_unaligned, write_unaligned};

use gridstride_lang::{ScalarType, f16};

use super::simd::Level;
use super::tiles::{Array, Input};

/// The number of elements in one step.
const BATCH: usize = 64;

#[derive(Clone, Copy)]
enum Operand {
    Uniform(f32),
    Array(*const f16),
}

/// Sets the first elements of `output` in `range` to `item(operands, index)`, and returns the
/// rest. That is all of them, unless every array is of `f16` and the processor converts that.
///
/// # Safety
///
/// Every parameter is an `f32`, `T` is the compute type of `output`, `range` is within every array,
/// and this thread owns that part of `output`.
pub unsafe fn map<T, const N: usize>(
    inputs: &[Input; N],
    output: Array,
    range: Range<usize>,
    item: impl Fn([*const u8; N], usize) -> T,
) -> Range<usize> {
    let mut operands = [Operand::Uniform(0.0); N];
    for (operand, input) in operands.iter_mut().zip(inputs) {
        *operand = match *input {
            Input::Uniform(_, bits) => Operand::Uniform(f32::from_bits(bits as u32)),
            Input::First(array) => {
                // SAFETY: a reduced value has one element.
                Operand::Uniform(unsafe { array.at(0).cast::<f32>().read() })
            }
            Input::Array(array) if array.stored == ScalarType::F16 => {
                Operand::Array(array.at(range.start).cast())
            }
            Input::Array(_) => return range,
        };
    }
    let (to, batches) = (output.at(range.start).cast(), range.len() / BATCH);
    // SAFETY: the caller's promise, and the level has the instructions.
    unsafe {
        match (output.stored, Level::detect()) {
            (ScalarType::F16, Level::Avx512) => avx512(operands, to, batches, item),
            (ScalarType::F16, Level::Avx2) => avx2(operands, to, batches, item),
            _ => return range,
        }
    }
    range.start + batches * BATCH..range.end
}

macro_rules! loops {
    ($($name:ident: $features:literal, $lanes:literal, $splat:ident, $widen:ident, $narrow:ident;)*) => {$(
        #[target_feature(enable = $features)]
        unsafe fn $name<T, const N: usize>(
            operands: [Operand; N],
            to: *mut f16,
            batches: usize,
            item: impl Fn([*const u8; N], usize) -> T,
        ) {
            use std::arch::x86_64::*;
            const VECTORS: usize = BATCH / $lanes;
            for first in (0..batches).map(|batch| batch * BATCH) {
                let (mut wide, mut results) = ([[$splat(0.0); VECTORS]; N], [$splat(0.0); VECTORS]);
                // SAFETY: the arrays have these batches, and the vectors have a batch's elements.
                unsafe {
                    for (vectors, operand) in wide.iter_mut().zip(operands) {
                        match operand {
                            Operand::Uniform(value) => *vectors = [$splat(value); VECTORS],
                            Operand::Array(from) => for (k, vector) in vectors.iter_mut().enumerate() {
                                *vector = $widen(read_unaligned(from.add(first + k * $lanes).cast()));
                            },
                        }
                    }
                    let starts = wide.each_ref().map(|vectors| vectors.as_ptr().cast());
                    for index in 0..BATCH {
                        results.as_mut_ptr().cast::<T>().add(index).write(item(starts, index));
                    }
                    for (k, vector) in results.into_iter().enumerate() {
                        let halves = $narrow::<_MM_FROUND_TO_NEAREST_INT>(vector);
                        write_unaligned(to.add(first + k * $lanes).cast(), halves);
                    }
                }
            }
        }
    )*};
}

loops! {
    avx2: "avx2,fma,f16c,bmi1,bmi2", 8, _mm256_set1_ps, _mm256_cvtph_ps, _mm256_cvtps_ph;
    avx512: "avx512f,avx512vl,avx512bw,avx512dq,fma,f16c,bmi1,bmi2", 16, _mm512_set1_ps, _mm512_cvtph_ps, _mm512_cvtps_ph;
}
