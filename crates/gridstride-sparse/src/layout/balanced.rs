//! The product for very uneven rows: a segmented sum, in which all tiles get as many entries and
//! ends of rows.

use gridstride_kernels::merge::Cut;
use gridstride_kernels::segmented::path::{Path, Stretch};
use gridstride_kernels::segmented::reduce::{in_two_passes, reduce_stretch};
use gridstride_lang::param::Storage;
use gridstride_lang::{Float, SharedSlice};
use gridstride_macros::kernel;
use gridstride_runtime::level::{Tile, read_once};
use gridstride_runtime::{Buffer, Offsets, Result, Stream, Sum, Tuning};

use super::compressed::{Compressed, CompressedArg};

/// A tile is small, since the cache that holds `x` on a GPU gets what shared memory leaves.
const TUNING: Tuning = Tuning { threads: 256, items: 10, is_staged: true, cpu_bytes: 128 << 10 };

/// The path along which rows with these offsets are multiplied.
pub fn path<T: Float>(stream: &Stream, offsets: &Offsets) -> Result<Path> {
    Path::new(stream, (TUNING, size_of::<T::Wide>()), offsets, offsets.end())
}

/// `y = a * x`.
///
/// # Safety
///
/// The path is that of `a`, and the vectors fit it.
pub unsafe fn multiply<T: Float>(
    stream: &Stream,
    (a, path): (CompressedArg<'_, T>, &Path),
    x: &dyn Storage<T::Wide>,
    y: &mut Buffer<T::Wide>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        in_two_passes(stream, path, Sum, y, |y, loose| {
            balanced_product::launch::<T>(stream, path.tiles(), (&path.cuts, a, x, y, loose))
        })
    }
}

#[kernel]
unsafe fn balanced_product<T: Float>(
    tile: Tile,
    cuts: &[Cut],
    a: Compressed<T>,
    x: &[T::Wide],
    y: SharedSlice<T::Wide>,
    loose: SharedSlice<T::Wide>,
) {
    // SAFETY: the caller's promise, and the matrix's columns have been checked.
    unsafe {
        let term = |entry: usize| {
            let factor = *x.get_unchecked(read_once(a.columns, entry) as usize);
            read_once(a.values, entry).wide() * factor
        };
        reduce_stretch(tile, Stretch::new(tile, cuts), a.offsets, term, Sum, (y, loose));
    }
}
