//! The product for very uneven rows: a segmented sum, in which all tiles get as many entries and
//! ends of rows.

use gridstride_lang::{Float, SharedSlice};
use gridstride_macros::kernel;
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Buffer, Result, Stream, Sum, Tuning};

use super::SparseIndex;
use super::csr::{Csr, CsrArg};
use crate::merge::Cut;
use crate::segmented::path::{Path, Stretch};
use crate::segmented::reduce::{in_two_passes, reduce_stretch};

const TUNING: Tuning = Tuning { threads: 128, items: 14, is_staged: true, cpu_bytes: 128 << 10 };

/// The path along which `a` is multiplied.
pub fn path<T: Float, I: SparseIndex>(stream: &Stream, a: CsrArg<'_, T, I>) -> Result<Path> {
    Path::new(stream, (TUNING, size_of::<T::Wide>()), a.offsets, a.values.region().len)
}

/// `y = a * x`.
///
/// # Safety
///
/// The path is that of `a`, and the vectors fit it.
pub unsafe fn multiply<T: Float, I: SparseIndex>(
    stream: &Stream,
    (a, path): (CsrArg<'_, T, I>, &Path),
    x: &Buffer<T>,
    y: &mut Buffer<T>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        in_two_passes(stream, path, Sum, y, |y, loose| {
            balanced_product::launch::<T, I>(stream, path.tiles(), (&path.cuts, a, x, y, loose))
        })
    }
}

#[kernel]
unsafe fn balanced_product<T: Float, I: SparseIndex>(
    tile: Tile,
    cuts: &[Cut],
    a: Csr<T, I>,
    x: &[T],
    y: SharedSlice<T>,
    loose: SharedSlice<T::Wide>,
) {
    // SAFETY: the caller's promise, and the matrix's columns have been checked.
    unsafe {
        let term = |entry: usize| {
            let factor = *x.get_unchecked(*a.columns.get_unchecked(entry) as usize);
            a.values.get_unchecked(entry).wide() * factor.wide()
        };
        reduce_stretch(tile, Stretch::new(tile, cuts), a.offsets, term, Sum, (y, loose));
    }
}
