//! What a team's collectives run over: arrays side by side, of which each step sees one row.

use gridstride_lang::{Scalar, SharedSlice};
use gridstride_macros::device;

/// A slice, a [`SharedSlice`], [`Indices`], or a tuple of these.
#[device]
pub trait Columns: Copy + Send + Sync {
    /// One row.
    type Row: Copy;

    /// Whether there are at least `len` rows.
    fn covers(self, len: usize) -> bool;

    /// Reads a row.
    ///
    /// # Safety
    ///
    /// The row is covered, and no other thread writes it meanwhile.
    unsafe fn load(self, index: usize) -> Self::Row;
}

/// [`Columns`] that can be written.
#[device]
pub trait ColumnsMut: Columns {
    /// Writes a row.
    ///
    /// # Safety
    ///
    /// The row is covered, and no other thread uses it meanwhile.
    unsafe fn store(self, index: usize, row: Self::Row);
}

/// The column 0, 1, 2 and so on.
#[device]
#[derive(Clone, Copy)]
pub struct Indices;

#[device]
impl Columns for Indices {
    type Row = usize;

    fn covers(self, _: usize) -> bool {
        true
    }

    unsafe fn load(self, index: usize) -> usize {
        index
    }
}

#[device]
impl<T: Scalar> Columns for &[T] {
    type Row = T;

    fn covers(self, len: usize) -> bool {
        len <= self.len()
    }

    unsafe fn load(self, index: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { *self.get_unchecked(index) }
    }
}

#[device]
impl<T: Scalar> Columns for SharedSlice<'_, T> {
    type Row = T;

    fn covers(self, len: usize) -> bool {
        len <= self.len()
    }

    unsafe fn load(self, index: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.get(index) }
    }
}

#[device]
impl<T: Scalar> ColumnsMut for SharedSlice<'_, T> {
    unsafe fn store(self, index: usize, row: T) {
        // SAFETY: the caller's promise.
        unsafe { self.set(index, row) }
    }
}

#[device]
impl<A: Columns, B: Columns> Columns for (A, B) {
    type Row = (A::Row, B::Row);

    fn covers(self, len: usize) -> bool {
        self.0.covers(len) && self.1.covers(len)
    }

    unsafe fn load(self, index: usize) -> Self::Row {
        // SAFETY: the caller's promise.
        unsafe { (self.0.load(index), self.1.load(index)) }
    }
}

#[device]
impl<A: ColumnsMut, B: ColumnsMut> ColumnsMut for (A, B) {
    unsafe fn store(self, index: usize, row: Self::Row) {
        // SAFETY: the caller's promise.
        unsafe {
            self.0.store(index, row.0);
            self.1.store(index, row.1);
        }
    }
}
