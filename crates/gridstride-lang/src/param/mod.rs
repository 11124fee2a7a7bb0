//! Kernel parameters: how each type is declared in the IR, passed by the host and rebuilt natively.

mod aggregates;
mod fixed;
mod owned;
mod storage;

pub use aggregates::{Params, Scalars};
pub use fixed::Fixed;
pub use owned::{OwnedPart, Parts, RawParts};
pub use storage::{Axes, Output, RawSlice, Region, Storage, StorageMut};

use crate::Element;
use crate::element::ElementType;
use crate::ir::Access;
use crate::lower::{Builder, Value};

/// The most axes in a view or a launch.
pub const MAX_RANK: usize = 8;

/// A type that a kernel can take: an [`Element`], a slice, a view, something that it owns, or a
/// `#[device]` struct or a tuple of these.
///
/// # Safety
///
/// `bind` binds what `declare` declared, in the same order, and `from_raw` reaches no other memory.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take a `{Self}`",
    note = "a kernel reads a buffer as `&[T]` or a `View`, and owns one element of it as `&mut T`",
    note = "`&mut [T]`, a row or a segment, is a parameter by itself and not part of a struct",
    note = "a struct of scalars and buffers needs #[device]"
)]
pub unsafe trait Param: Sized {
    /// What the host passes.
    type Arg;

    /// The argument without its lifetimes, which CPU threads share.
    #[doc(hidden)]
    type Raw: Copy + Send + Sync;

    /// Adds the IR's parameters, and returns what the kernel sees. What depends on the index is a
    /// callback, for [`Builder::at_index`]. `rank` is the number of a domain's axes, or else 0.
    #[doc(hidden)]
    fn declare(builder: &mut Builder, name: &str, rank: usize) -> Value;

    #[doc(hidden)]
    fn bind(arg: &Self::Arg, binder: &mut dyn Binder) -> Self::Raw;

    /// What the kernel sees on this visit, natively.
    ///
    /// # Safety
    ///
    /// `raw` is of an argument in host memory that is still borrowed, and was bound without a
    /// refusal. The visit is one of that launch's, and is not made twice.
    #[doc(hidden)]
    unsafe fn from_raw(raw: &Self::Raw, visit: Visit<'_>) -> Self;
}

/// One native run of a kernel's body.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    /// The index, or the team's number.
    pub index: &'a [usize],
    /// Whether the index is a `usize`, and not an array.
    pub is_flat: bool,
    /// The team's scratch memory, all zero.
    pub scratch: *mut u8,
}

impl<'a> Visit<'a> {
    /// A visit to one of a flat launch's indices.
    #[inline(always)]
    pub fn flat(index: &'a usize) -> Self {
        Self { is_flat: true, ..Self::at(std::slice::from_ref(index)) }
    }

    /// A visit to one of a domain's indices.
    #[inline(always)]
    pub fn at(index: &'a [usize]) -> Self {
        Self { index, is_flat: false, scratch: std::ptr::null_mut() }
    }
}

/// What a launch runs over.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    /// The indices below this length.
    Flat(usize),
    /// Indices with several axes, which stay below `ends`.
    Domain {
        /// For each axis, one more than its last index.
        ends: &'a [usize],
        /// Whether the first axis runs fastest.
        is_column_major: bool,
    },
    /// This many teams.
    Teams(usize),
    /// The threads of a grid, which own nothing.
    Grid,
}

/// Takes a launch's arguments.
pub trait Binder {
    /// What the launch runs over.
    fn form(&self) -> Form<'_>;

    /// Says which parameter comes next.
    fn start(&mut self, position: usize);

    /// Takes a scalar's bits.
    fn scalar(&mut self, word: u64);

    /// Says whether the scalars that follow are [`Fixed`], and returns what held before.
    fn set_fixing(&mut self, is_fixing: bool) -> bool;

    /// Takes a buffer.
    fn buffer(&mut self, region: Region<'_>, access: Access);

    /// Sets `len` elements of scratch memory aside, and returns their offset in bytes.
    fn scratch(&mut self, element: &ElementType, len: usize) -> usize;

    /// Fails the launch. `problem` follows the parameter's name.
    fn refuse(&mut self, problem: String);
}

// SAFETY: one buffer is declared and one is bound.
unsafe impl<'a, T: Element> Param for &'a [T] {
    type Arg = &'a dyn Storage<T>;
    type Raw = RawSlice<T>;

    fn declare(builder: &mut Builder, name: &str, _: usize) -> Value {
        Value::Slice(builder.buffer_param(name, T::ELEMENT, Access::Read))
    }

    fn bind(arg: &Self::Arg, binder: &mut dyn Binder) -> Self::Raw {
        RawSlice::bind(arg.region(), Access::Read, binder)
    }

    #[inline(always)]
    unsafe fn from_raw(raw: &Self::Raw, _: Visit<'_>) -> Self {
        // SAFETY: the storage is in host memory and borrowed, so nothing writes it.
        unsafe { std::slice::from_raw_parts(raw.pointer, raw.len) }
    }
}
