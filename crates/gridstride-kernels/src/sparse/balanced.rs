//! The product for very uneven rows: a segmented sum, in which all tiles get as many entries and
//! ends of rows.

use gridstride_lang::{Float, SharedSlice};
use gridstride_macros::kernel;
use gridstride_runtime::level::{Tile, read_once};
use gridstride_runtime::{Buffer, Result, Stream, Sum, Tuning};

use super::SparseIndex;
use super::csr::{Csr, CsrArg};
use crate::merge::Cut;
use crate::segmented::path::{Path, Stretch};
use crate::segmented::reduce::{in_two_passes, reduce_stretch};

/// A tile is small, since the cache that holds `x` on a GPU gets what shared memory leaves.
const TUNING: Tuning = Tuning { threads: 256, items: 10, is_staged: true, cpu_bytes: 128 << 10 };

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
            let factor = *x.get_unchecked(read_once(a.columns, entry) as usize);
            read_once(a.values, entry).wide() * factor.wide()
        };
        reduce_stretch(tile, Stretch::new(tile, cuts), a.offsets, term, Sum, (y, loose));
    }
}
