//! The product of a sparse matrix and a vector: alone, and as a collective of a team.

use gridstride_kernels::Kernel;
use gridstride_lang::param::{Param, Storage};
use gridstride_lang::{Element, Float, Num, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::cpu::{self, Accumulator};
use gridstride_runtime::level::{DeviceTeam, Grid, WARP_SIZE, has_lanes, warp_reduce};
use gridstride_runtime::{Buffer, Reducer, Result, Stream, Sum};

use super::{Blend, Buffers, Matrix, Stored, balanced, with_buffers};

/// How many rows a CPU thread multiplies at once.
pub const TILE: usize = WARP_SIZE;
/// The greatest [`Rows::DEPTH`].
pub const MOST_DEPTH: usize = 4;

/// How far the `k`th of a lane's `depth` rows is from its first. They are pairs, spread evenly over a
/// tile, so that the tile's lanes together access whole sectors.
#[device]
pub fn row_step(depth: usize, k: usize) -> usize {
    k % 2 + k / 2 * 2 * TILE / depth
}

/// A layout of a sparse matrix, as kernels see it.
#[device]
pub trait Rows<T: Float>: NativeRows<T> + Param + Copy + Send + Sync {
    /// How many rows a lane of a GPU takes at once: 1, 2 or 4. If several, lanes do not share rows.
    const DEPTH: usize;

    /// The numbers of rows and of columns.
    fn shape(self) -> (usize, usize);

    /// On a GPU, 2 to this power is the number of lanes that share a row.
    fn lanes_log2(self) -> u32;

    /// For each row of a lane, from `first` on, the part of its product with `x` that falls to the lane.
    ///
    /// # Safety
    ///
    /// `first` exists and is a lane's first row, and `x` has an element for each column.
    unsafe fn lane_dots<X: Float>(
        self,
        first: usize,
        lane: usize,
        x: &[X],
    ) -> [T::Wide; MOST_DEPTH];
}

/// A layout's body for the CPU.
pub trait NativeRows<T: Float> {
    /// The rows from `first` on, times `x`. Rows that do not exist give zero.
    ///
    /// # Safety
    ///
    /// `first` is a row and a multiple of [`TILE`], and `x` has exactly one element for each
    /// column.
    unsafe fn tile<X: Float>(self, first: usize, x: &[X]) -> [T::Wide; TILE];
}

/// This thread's part of a [`multiply`], with the values that it has combined.
///
/// # Safety
///
/// As for that. Every thread of the grid gets here, and the vectors fit the matrix.
#[device]
unsafe fn rows_in_lanes<T: Float, A: Rows<T>, X: Float, V: Element>(
    grid: Grid,
    a: A,
    (x, y): (&[X], SharedSlice<X>),
    reducer: impl Reducer<V>,
    finish: impl Fn(usize, T::Wide) -> (X, V),
) -> V {
    let (rows, lanes_log2, depth) = (a.shape().0, a.lanes_log2(), const { A::DEPTH });
    let (lanes, per_tile) = (1 << lanes_log2, TILE / depth);
    let mut total = reducer.identity();
    // Whole warps, so that every lane takes part in the shuffles.
    for index in grid.stride((rows * lanes).div_ceil(depth * WARP_SIZE) * WARP_SIZE) {
        let (first, lane) = match depth {
            1 => (index >> lanes_log2, index & (lanes - 1)),
            _ => (index / per_tile * TILE + index % per_tile * 2, 0),
        };
        // SAFETY: the caller's promise. Each row comes up once, and a pair starts at an even one.
        unsafe {
            let mut sums = [T::Wide::ZERO; MOST_DEPTH];
            if first < rows {
                sums = a.lane_dots(first, lane, x);
            }
            sums[0] = warp_reduce(grid, lanes, Sum, sums[0]);
            if depth > 1 && first + row_step(depth, depth - 1) < rows {
                // With no store between them, the loads of all rows overlap.
                let mut elements = [X::ZERO; MOST_DEPTH];
                #[unroll]
                for k in 0..const { A::DEPTH } {
                    let (element, value) = finish(first + row_step(depth, k), sums[k]);
                    elements[k] = element;
                    total = reducer.combine(total, value);
                }
                #[unroll]
                for pair in 0..const { A::DEPTH / 2 } {
                    let k = 2 * pair;
                    y.set_pack(first + row_step(depth, k), [elements[k], elements[k + 1]]);
                }
            } else {
                #[unroll]
                for k in 0..const { A::DEPTH } {
                    let row = first + row_step(depth, k);
                    if row < rows && lane == 0 {
                        let (element, value) = finish(row, sums[k]);
                        y.set(row, element);
                        total = reducer.combine(total, value);
                    }
                }
            }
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
unsafe fn rows_natively<T: Float, X: Float, V: Element>(
    a: impl Rows<T>,
    x: &[X],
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
/// `y` is a whole buffer. Neither `x` nor what `finish` reads overlaps it, but for the row's own
/// element, and no other thread writes them.
#[device]
pub unsafe fn multiply<T: Float, X: Float, V: Element>(
    team: &mut DeviceTeam,
    a: impl Rows<T>,
    x: &[X],
    y: SharedSlice<X>,
    reducer: impl Reducer<V>,
    finish: impl Fn(usize, T::Wide) -> (X, V) + Copy + Sync,
) -> V {
    assert!(a.shape().0 == y.len() && a.shape().1 == x.len(), "the vectors do not fit the matrix");
    // SAFETY: the lengths were just checked, each row comes up once, and the team meets afterwards.
    unsafe {
        if has_lanes() {
            let total = rows_in_lanes(team.grid(), a, (x, y), reducer, finish);
            team.meet(reducer, total)
        } else {
            rows_natively(a, x, reducer, move |row, sum| {
                let (element, value) = finish(row, sum);
                y.set(row, element);
                value
            })
        }
    }
}

/// A [`Blend`], as a kernel sees it. A slice is empty where its term is left out.
#[device]
#[derive(Clone, Copy)]
pub struct Terms<'a, W: Float> {
    pub of_product: W,
    pub diagonal: &'a [W],
    pub of_x: W,
    pub of_b: W,
    pub b: &'a [W],
    pub of_y: W,
}

#[device]
impl<W: Float> Terms<'_, W> {
    fn fit(self, x: &[W], y: SharedSlice<W>) -> bool {
        let has_own = x.len() >= y.len() || (self.diagonal.is_empty() && self.of_x == W::ZERO);
        has_own
            && (self.b.is_empty() || self.b.len() == y.len())
            && (self.diagonal.is_empty() || self.diagonal.len() == y.len())
    }

    /// The new element of `y`, given that row of the matrix times `x`.
    ///
    /// # Safety
    ///
    /// The terms [`fit`](Self::fit), and the row is this thread's.
    unsafe fn blend(self, row: usize, sum: W, x: &[W], y: SharedSlice<W>) -> W {
        let mut total = self.of_product * sum;
        // SAFETY: the caller's promise.
        unsafe {
            if !self.diagonal.is_empty() {
                let weight = self.of_product.mul_add(*self.diagonal.get_unchecked(row), self.of_x);
                total = weight.mul_add(*x.get_unchecked(row), total);
            } else if self.of_x != W::ZERO {
                total = self.of_x.mul_add(*x.get_unchecked(row), total);
            }
            if !self.b.is_empty() {
                total = self.of_b.mul_add(*self.b.get_unchecked(row), total);
            }
            if self.of_y != W::ZERO {
                total = self.of_y.mul_add(y.get(row), total);
            }
        }
        total
    }
}

/// A [`Blend`] for `a`, plus a `diagonal` unless that is empty.
pub struct Product<'a, T: Float> {
    pub a: &'a Matrix<T>,
    pub diagonal: &'a Buffer<T::Wide>,
    pub blend: Blend<'a, T::Wide>,
    pub x: &'a dyn Storage<T::Wide>,
    pub y: &'a mut Buffer<T::Wide>,
}

#[kernel]
fn team_product<T: Float, A: Rows<T>>(
    mut team: DeviceTeam,
    a: A,
    terms: Terms<T::Wide>,
    x: &[T::Wide],
    y: SharedSlice<T::Wide>,
) {
    assert!(terms.fit(x, y), "the vectors do not fit the matrix");
    // SAFETY: a launch's outputs do not overlap its inputs, and a row reads only its own `y`.
    unsafe { multiply(&mut team, a, x, y, (), move |row, sum| (terms.blend(row, sum, x, y), ())) }
}

/// Its blocks need not meet, so it can have many, which the GPU balances as they finish.
#[kernel]
fn product<T: Float, A: Rows<T>>(
    grid: Grid,
    a: A,
    terms: Terms<T::Wide>,
    x: &[T::Wide],
    y: SharedSlice<T::Wide>,
) {
    assert!(
        a.shape().0 == y.len() && a.shape().1 == x.len() && terms.fit(x, y),
        "the vectors do not fit the matrix"
    );
    // SAFETY: the lengths were just checked, and the rest is as for `team_product`.
    unsafe { rows_in_lanes(grid, a, (x, y), (), |row, sum| (terms.blend(row, sum, x, y), ())) }
}

impl<'a, T: Float> Product<'a, T> {
    fn terms(&self) -> TermsArg<'a, T::Wide> {
        let Blend { of_product, of_x, b, of_y } = self.blend;
        let (of_b, b) = b.unwrap_or((0.0, &self.a.nothing));
        let [of_product, of_x, of_b, of_y] =
            [of_product, of_x, of_b, of_y].map(gridstride_lang::Scalar::cast);
        TermsArg { of_product, diagonal: self.diagonal, of_x, of_b, b, of_y }
    }

    /// Multiplies along the matrix's path if it has one and the product is plain, or else by
    /// `launch`.
    fn run(self, stream: &Stream, launch: impl FnOnce(Self) -> Result<()>) -> Result<()> {
        let Buffers::Compressed(stored) = &self.a.buffers else { return launch(self) };
        let Some(path) =
            stored.path.as_ref().filter(|_| self.blend.is_plain() && self.diagonal.is_empty())
        else {
            return launch(self);
        };
        assert_eq!(
            self.a.shape(),
            (self.y.len(), self.x.region().len),
            "the routine checks the vectors"
        );
        // SAFETY: the lengths were just checked.
        unsafe { balanced::multiply::<T>(stream, (stored.view(), path), self.x, self.y) }
    }
}

impl<T: Float> Kernel for Product<'_, T> {
    type Output = ();

    fn portable(self, stream: &Stream) -> Result<()> {
        fn launch<T: Float, S: Stored<T>>(
            stream: &Stream,
            stored: &S,
            it: Product<'_, T>,
        ) -> Result<()> {
            team_product::launch::<T, S::View<'_>>(
                stream,
                it.a.work(),
                (stored.view(), it.terms(), it.x, it.y),
            )
        }
        self.run(stream, |it| with_buffers!(it.a, stored => launch(stream, stored, it)))
    }

    fn in_lanes(self, stream: &Stream) -> Result<()> {
        fn launch<T: Float, S: Stored<T>>(
            stream: &Stream,
            stored: &S,
            it: Product<'_, T>,
        ) -> Result<()> {
            let shape = stream.limits().streaming(it.a.work().lanes);
            product::launch::<T, S::View<'_>>(
                stream,
                shape,
                (stored.view(), it.terms(), it.x, it.y),
            )
        }
        self.run(stream, |it| with_buffers!(it.a, stored => launch(stream, stored, it)))
    }
}
