//! Mixed precision: a mode of a thread, in which products take their factors in a half type.

use std::cell::Cell;
use std::marker::PhantomData;

use crate::DType;
use crate::array::{Array, Result, ensure};

thread_local!(static HALF: Cell<Option<DType>> = const { Cell::new(None) });

/// Runs `work` with the products of `f32` arrays in `dtype`, which is `F16` or `BF16`. With `None`, it
/// runs them as they are again.
///
/// That is for `matmul`, `tensordot` and `einsum`, and for linear, convolution, attention and recurrent
/// layers. Losses then give `f32`. A backward pass has the dtypes of its forward pass, wherever it runs.
pub fn autocast<T>(dtype: impl Into<Option<DType>>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let _scope = Scope { before: set_autocast(dtype.into())?, thread: PhantomData };
    work()
}

/// Returns the thread's mode so far.
pub fn set_autocast(dtype: Option<DType>) -> Result<Option<DType>> {
    if let Some(dtype) = dtype {
        ensure!(dtype != dtype.wide(), DType, "autocast: {dtype} is not float16 or bfloat16");
    }
    Ok(HALF.replace(dtype))
}

/// The thread's mode.
#[inline]
pub fn current() -> Option<DType> {
    HALF.get()
}

/// The dtype of a loss whose input has this one. A half could not hold the scaled loss's gradient.
pub fn loss_dtype(dtype: DType) -> DType {
    if current().is_some() { dtype.wide() } else { dtype }
}

/// Sets its thread's mode, until it is dropped.
pub struct Scope {
    before: Option<DType>,
    thread: PhantomData<*const ()>,
}

impl Scope {
    #[inline]
    pub fn new(dtype: Option<DType>) -> Self {
        Self { before: HALF.replace(dtype), thread: PhantomData }
    }

    /// For a routine that has taken its factors, or whose products are its own business.
    #[inline]
    pub fn off() -> Self {
        Self::new(None)
    }

    /// The dtype in which a routine that has turned the mode off takes factors of this one.
    #[inline]
    pub fn dtype_for(&self, dtype: DType) -> DType {
        self.before.filter(|_| dtype.wide() == DType::F32).unwrap_or(dtype)
    }

    /// Such a factor.
    #[inline]
    pub fn factor(&self, x: &Array) -> Result<Array> {
        x.astype(self.dtype_for(x.dtype))
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        HALF.set(self.before);
    }
}
