//! The host's side of the ABI, over untyped memory. `gridstride::library` gives it arrays.

mod call;
mod describe;
mod open;
mod operator;
mod services;

pub use call::{Allocate, Outline, Outlines, Pass, Tensor, Tensors};
pub(crate) use describe::describe;
pub use describe::{Description, Entry};
pub use open::{LoadError, open};
pub use operator::{Operator, SEED, Values};
use smallvec::{Array, SmallVec};

pub use crate::sys::{ABI_VERSION, HEADER, UNKNOWN};

/// The most axes of a tensor, and the most inputs, outputs and attributes of an operator.
pub(crate) const MOST: usize = 64;

/// Collects the few items of a call. `SmallVec::from_iter` takes several times as long to start.
#[inline(always)]
pub fn few<A: Array>(items: impl IntoIterator<Item = A::Item>) -> SmallVec<A> {
    let mut all = SmallVec::new();
    for item in items {
        all.push(item);
    }
    all
}

/// Prints a shape as NumPy does.
pub(crate) fn shape_text(shape: &[usize]) -> String {
    let extents = Vec::from_iter(shape.iter().map(|it| it.cast_signed().to_string()));
    format!("({}{})", extents.join(", "), if shape.len() == 1 { "," } else { "" })
}
