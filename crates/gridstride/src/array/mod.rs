#![doc = include_str!("../../docs/arrays.md")]

pub(crate) mod axes;
pub(crate) mod eager;
mod error;
pub(crate) mod evaluate;
mod host;
mod layout;
mod number;
mod print;
pub(crate) mod promotion;
#[doc(hidden)]
pub mod raw;
pub(crate) mod storage;
pub(crate) mod trace;
mod typed;

use std::sync::Arc;

use smallvec::SmallVec;

pub use axes::{Axes, broadcast_shapes};
pub use error::{Error, Result};
pub(crate) use error::{ensure, fail};
pub(crate) use layout::{Shape, dense_strides};
pub(crate) use number::int_range;
pub use number::{ArrayLike, Number, Operand};
pub use promotion::{can_cast, promote_types, result_type};
pub use trace::fuse;
pub use typed::{Reading, Writing};

use crate::autograd::graph::History;
pub use crate::routines::counting::Bins;
pub use crate::routines::creation::{Indexing, meshgrid};
pub use crate::routines::einsum::einsum;
pub use crate::routines::elementwise::binary::*;
pub use crate::routines::elementwise::{from_parts, where_};
pub use crate::routines::indexing::Index;
pub use crate::routines::joining::{concat, stack};
pub use crate::routines::padding::Padding;
pub use crate::routines::products::{matmul, tensordot, vecdot};
pub use crate::routines::scans::associative_scan;
pub use crate::routines::sets::{Unique, isin};
pub use crate::routines::sorting::{Side, SortOrder};
pub use crate::routines::views::broadcast_arrays;
use crate::{DType, DeviceId, Stream};
use storage::Storage;
use trace::Node;

/// The most axes that an array can have.
pub const MAX_AXES: usize = 64;

/// One value for each axis.
pub(crate) type PerAxis<T> = SmallVec<[T; 4]>;

/// Elements of one [`DType`] on one device, with any number of axes.
///
/// A clone is another view of the same elements, as are the results of slicing, transposing and the
/// like. So writes take `&self`. Each operation locks what it touches, so a write never races with
/// another thread's read.
#[derive(Clone)]
pub struct Array {
    pub(crate) data: Data,
    /// It shares this with its views. Only an array with storage has one.
    pub(crate) history: Option<Arc<History>>,
    pub(crate) dtype: DType,
    pub(crate) shape: PerAxis<usize>,
    /// In elements. Unless the array is empty, each index leads to an element of the storage.
    pub(crate) strides: PerAxis<isize>,
    /// The place of the element whose indices are zero.
    pub(crate) origin: isize,
    /// If so, no two indices share an element.
    pub(crate) is_writable: bool,
}

#[derive(Clone)]
pub(crate) enum Data {
    Stored(Arc<Storage>),
    /// The same, as a function that is being fused sees it.
    Argument(Arc<Storage>),
    /// Each element is its own place, as an `i64`. It is fused into whatever uses it.
    Places(Stream),
    /// What a function that is being fused has computed. Only its dtype and its shape mean
    /// anything.
    Computed(Arc<Node>),
}

impl Array {
    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of indices along each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The step in elements along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The number of axes.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The device that holds the elements.
    #[inline]
    pub fn device(&self) -> DeviceId {
        self.stream().device()
    }

    /// The queue that the array was made on. An operation runs on that of its first array.
    #[inline]
    pub fn stream(&self) -> &Stream {
        match &self.data {
            Data::Stored(storage) | Data::Argument(storage) => storage.memory.stream(),
            Data::Places(stream) => stream,
            Data::Computed(node) => &node.stream,
        }
    }

    /// Whether it can be assigned to. A broadcast cannot, nor memory that was lent for reading.
    pub fn is_writable(&self) -> bool {
        self.is_writable
    }
}
