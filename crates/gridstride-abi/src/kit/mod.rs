//! The library's side of the ABI, in safe Rust.

mod call;
pub mod export;
mod services;
mod trial;

pub use call::{Backward, Call, Forward, Infer};
pub use trial::Trial;

use crate::error::{Error, Result};
use crate::signature::Signature;
use crate::{Float, HasDType};

/// An operator for every device and float type.
///
/// `T` is the dtype that its inputs have in common, or `f32` if each has dtypes of its own. A type with
/// fields is the operator's state: the host makes it before the first call, and the calls take turns.
/// An error or a panic reaches the caller as an error.
pub trait Operator: Default + Send + 'static {
    /// What it takes and gives.
    fn signature() -> Signature;

    /// Checks the shapes and the attributes, and declares each output: by default like the first input.
    fn infer(call: &Infer) -> Result<()> {
        call.declare_like_first()
    }

    /// Writes each element of each output.
    fn forward<T: Float + HasDType>(&mut self, call: &Forward) -> Result<()>;

    /// Writes each element of each gradient that is wanted.
    fn backward<T: Float + HasDType>(&mut self, call: &Backward) -> Result<()> {
        let _ = call;
        Err(Error::Failed("has no `backward`, but not all its outputs are constant".to_owned()))
    }
}
