//! The product of a sparse matrix and a vector: alone, and as a collective of a team.

use gridstride_lang::param::Param;
use gridstride_lang::{Element, Float, Num, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::cpu::{self, Accumulator};
use gridstride_runtime::level::{DeviceTeam, Grid, WARP_SIZE, has_lanes, warp_reduce};
use gridstride_runtime::{Buffer, Reducer, Result, Stream, Sum};

use super::csr::CsrBuffers;
use super::matrix::{Buffers, Stored, with_buffers};
use super::{Matrix, SparseIndex, balanced};
use crate::Kernel;

/// How many rows a CPU thread multiplies at once.
pub const TILE: usize = WARP_SIZE;

/// A layout of a sparse matrix, as kernels see it.
#[device]
pub trait Rows<T: Float>: NativeRows<T> + Param + Copy + Send + Sync {
    /// The numbers of rows and of columns.
    fn shape(self) -> (usize, usize);

    /// On a GPU, 2 to this power is the number of lanes that share a row.
    fn lanes_log2(self) -> u32;

    /// The part of `row` times `x` that falls to one of those lanes.
    ///
    /// # Safety
    ///
    /// The row exists, and `x` has an element for each column.
    unsafe fn lane_dot(self, row: usize, lane: usize, x: &[T]) -> T::Wide;

    /// Calls `visit(column, value)` for each entry of `row`, in order. It is simple, not fast.
    ///
    /// # Safety
    ///
    /// The row exists.
    unsafe fn for_each_entry(self, row: usize, visit: impl FnMut(usize, T));
}

/// A layout's body for the CPU.
pub trait NativeRows<T: Float> {
    /// The rows from `first` on, times `x`. Rows that do not exist give zero.
    ///
    /// # Safety
    ///
    /// `first` is a row and a multiple of [`TILE`], and `x` has exactly one element for each column.
    unsafe fn tile(self, first: usize, x: &[T]) -> [T::Wide; TILE];
}

/// This thread's part of `finish(row, that row times x)` for all rows, combined.
///
/// # Safety
///
/// Every thread of the grid gets here, and `x` has an element for each column.
#[device]
unsafe fn rows_in_lanes<T: Float, V: Element>(
    grid: Grid,
    a: impl Rows<T>,
    x: &[T],
    reducer: impl Reducer<V>,
    finish: impl Fn(usize, T::Wide) -> V,
) -> V {
    let (rows, lanes_log2) = (a.shape().0, a.lanes_log2());
    let lanes = 1 << lanes_log2;
    let mut total = reducer.identity();
    // Whole warps, so that every lane takes part in the shuffles.
    for index in grid.stride((rows * lanes).div_ceil(WARP_SIZE) * WARP_SIZE) {
        let (row, lane) = (index >> lanes_log2, index & (lanes - 1));
        // SAFETY: the caller's promise, and the two comments above.
        let sum = unsafe {
            let part = if row < rows { a.lane_dot(row, lane, x) } else { T::Wide::ZERO };
            warp_reduce(grid, lanes, Sum, part)
        };
        if row < rows && lane == 0 {
            total = reducer.combine(total, finish(row, sum));
        }
    }
    total
}

/// `finish(row, that row times x)` for all rows, combined.
///
/// # Safety
///
/// `x` has exactly one element for each column.
#[device]
#[lower(|builder, _| builder.fail("this runs only natively"))]
unsafe fn rows_natively<T: Float, V: Element>(
    a: impl Rows<T>,
    x: &[T],
    reducer: impl Reducer<V>,
    finish: impl Fn(usize, T::Wide) -> V + Copy + Sync,
) -> V {
    cpu::team_reduce(
        a.shape().0,
        reducer,
        #[inline(always)]
        move |rows| {
            let mut accumulator = Accumulator::<_, _, TILE>::new(reducer);
            for first in rows.clone().step_by(TILE) {
                // SAFETY: a piece starts at a multiple of the tile, and the caller answers for `x`.
                let sums = unsafe { a.tile(first, x) };
                accumulator.add(
                    0..TILE.min(rows.end - first),
                    #[inline(always)]
                    |k| finish(first + k, sums[k]),
                );
            }
            accumulator.total()
        },
    )
}

/// A collective: for each row, `finish(row, that row times x)` gives the element of `y` and a value
/// to combine.
///
/// # Safety
///
/// Neither `x` nor what `finish` reads overlaps `y`, and no other thread writes them.
#[device]
pub(super) unsafe fn multiply<T: Float, V: Element>(
    team: &mut DeviceTeam,
    a: impl Rows<T>,
    x: &[T],
    y: SharedSlice<T>,
    reducer: impl Reducer<V>,
    finish: impl Fn(usize, T::Wide) -> (T, V) + Copy + Sync,
) -> V {
    assert!(a.shape().0 == y.len() && a.shape().1 == x.len(), "the vectors do not fit the matrix");
    // SAFETY: the lengths were just checked, each row comes up once, and the team meets afterwards.
    unsafe {
        let store = move |row, sum| {
            let (element, value) = finish(row, sum);
            y.set(row, element);
            value
        };
        if has_lanes() {
            let total = rows_in_lanes(team.grid(), a, x, reducer, store);
            team.meet(reducer, total)
        } else {
            rows_natively(a, x, reducer, store)
        }
    }
}

/// `y = a * x`. Half types are summed in `f32`. The bits are the same in every run.
#[allow(missing_docs)]
pub struct Product<'a, T> {
    pub a: &'a Matrix<T>,
    pub x: &'a Buffer<T>,
    pub y: &'a mut Buffer<T>,
}

#[kernel]
fn team_product<T: Float, A: Rows<T>>(mut team: DeviceTeam, a: A, x: &[T], y: SharedSlice<T>) {
    // SAFETY: a launch's outputs do not overlap its inputs.
    unsafe { multiply(&mut team, a, x, y, (), |_, sum| (T::narrow(sum), ())) }
}

/// Its blocks need not meet, so it can have many, which the GPU balances as they finish.
#[kernel]
fn product<T: Float, A: Rows<T>>(grid: Grid, a: A, x: &[T], y: SharedSlice<T>) {
    assert!(a.shape().0 == y.len() && a.shape().1 == x.len(), "the vectors do not fit the matrix");
    // SAFETY: the lengths were just checked, and each row comes up once.
    unsafe { rows_in_lanes(grid, a, x, (), |row, sum| y.set(row, T::narrow(sum))) }
}

impl<T: Float> Product<'_, T> {
    /// Multiplies along the matrix's path, if it has one.
    fn balanced(&mut self, stream: &Stream) -> Option<Result<()>> {
        fn launch<T: Float, I: SparseIndex>(
            stream: &Stream,
            stored: &CsrBuffers<T, I>,
            it: &mut Product<'_, T>,
        ) -> Option<Result<()>> {
            let path = stored.path.as_ref()?;
            assert_eq!(it.a.shape(), (it.y.len(), it.x.len()), "the routine checks the vectors");
            // SAFETY: the lengths were just checked.
            Some(unsafe { balanced::multiply(stream, (stored.view(), path), it.x, it.y) })
        }
        match &self.a.buffers {
            Buffers::Narrow(stored) => launch(stream, stored, self),
            Buffers::Wide(stored) => launch(stream, stored, self),
            Buffers::Sliced(_) => None,
        }
    }
}

impl<T: Float> Kernel for Product<'_, T> {
    type Output = ();

    fn portable(mut self, stream: &Stream) -> Result<()> {
        fn launch<T: Float, S: Stored<T>>(
            stream: &Stream,
            stored: &S,
            it: Product<'_, T>,
        ) -> Result<()> {
            team_product::launch::<T, S::View<'_>>(stream, it.a.work(), (stored.view(), it.x, it.y))
        }
        self.balanced(stream)
            .unwrap_or_else(|| with_buffers!(self.a, stored => launch(stream, stored, self)))
    }

    fn in_lanes(mut self, stream: &Stream) -> Result<()> {
        fn launch<T: Float, S: Stored<T>>(
            stream: &Stream,
            stored: &S,
            it: Product<'_, T>,
        ) -> Result<()> {
            let shape = stream.limits().streaming(it.a.work().lanes);
            product::launch::<T, S::View<'_>>(stream, shape, (stored.view(), it.x, it.y))
        }
        self.balanced(stream)
            .unwrap_or_else(|| with_buffers!(self.a, stored => launch(stream, stored, self)))
    }
}
