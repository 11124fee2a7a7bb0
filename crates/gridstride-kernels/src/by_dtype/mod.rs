//! Kernels for memory whose dtype is known only at run time. Each is compiled here, once, for a few
//! dtypes, and its caller converts the others.
//!
//! # Safety
//!
//! For every function: the inputs hold values of their dtypes, which nothing writes, and nothing else
//! uses the outputs.
#![allow(clippy::missing_safety_doc)]

mod matmul;
mod order;
mod sums;
mod transpose;

use gridstride_lang::Element;
use gridstride_runtime::{Memory, Result};

pub use matmul::{Matrices, Product, multiply};
pub use order::{argsort_rows, flagged, key_dtype, search, sort_rows, top_k, true_indices};
pub use sums::{bincount, cumulate, cumulated_dtype, histogram, scatter_add};
pub use transpose::{Strided, copy_transposed};

use crate::DType;
use crate::arguments::{Span, SpanMut};

/// Consecutive elements.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// Where they are.
    pub memory: &'a Memory,
    /// Their type.
    pub dtype: DType,
    /// The place of the first.
    pub first: usize,
    /// Their number.
    pub len: usize,
}

impl<'a> Run<'a> {
    /// The address of the element with this index.
    pub fn address(self, index: usize) -> u64 {
        self.memory.address() + ((self.first + index) * self.dtype.size()) as u64
    }

    /// The elements, for a launch to read. They have the size of a `T`, and are values of it.
    pub unsafe fn read<T: Element>(self) -> Result<Span<'a, T>> {
        assert_eq!(size_of::<T>(), self.dtype.size());
        // SAFETY: the caller's promise.
        unsafe { self.memory.span(self.first, self.len) }
    }

    /// The same, for a launch to write.
    pub unsafe fn write<T: Element>(self) -> Result<SpanMut<'a, T>> {
        assert_eq!(size_of::<T>(), self.dtype.size());
        // SAFETY: the caller's promise.
        unsafe { self.memory.span(self.first, self.len) }
    }
}
