//! Smoothed-aggregation algebraic multigrid.
//!
//! Each level is scaled to a unit diagonal. So its entries fit any type, and its smoother needs no
//! weights.

use std::fmt;
use std::mem::swap;

use gridstride_sparse::precondition::{Aggregates, noise, smoother, spectral_bound, tentative};
use gridstride_sparse::{Blend, Csr, Multiply, Real, Scaling, vectors};

use super::precondition::{Chebyshev, Cycle, Unscaled, with_wide};
use super::{Operator, Precision};
use crate::array::{self, Shape, concat, ensure, multiply};
use crate::sparse::{CsrArray, CsrMatrix, download, planes};
use crate::{Array, Buffer, Complex, Result, ScalarType, Stream};

/// A level with at most this many rows is inverted.
const COARSEST: usize = 200;
/// A coarser level is worth having if it has less than this share of the rows.
const LEAST_COARSENING: f64 = 0.8;
/// The steps of a smoother, and the part of the spectrum that they damp.
const SMOOTHER: (usize, f64) = (2, 8.0);
/// An entry below this share of the largest beside it ties no rows together.
const WEAK: f64 = 0.05;
/// That of the Jacobi step that smooths a prolongator, times the largest eigenvalue.
const DAMPING: f64 = 4.0 / 3.0;
/// The most near-null-space vectors.
const MOST_MODES: usize = 64;
/// The steps of the power iteration that estimates the largest eigenvalue.
const POWER_STEPS: usize = 10;
/// A pivot of the coarsest level that is smaller is taken for zero.
const SINGULAR: f64 = 1e-11;
/// In `f32`, so is a coarse diagonal entry below this, which would only blow up rounding errors.
const SINGULAR_IN_SINGLE: f64 = 1e-6;
/// A prolongator stays unsmoothed if its product with the matrix may have this many entries for
/// each mode and entry of that. Meshes stay far below; graphs with hubs would fill in.
const MOST_FILL: usize = 12;

/// How a [`Multigrid`] is built.
#[derive(Clone, Copy, Default)]
pub struct MultigridOptions<'a> {
    precision: Precision,
    near_null_space: Option<&'a Array>,
}

impl<'a> MultigridOptions<'a> {
    /// Sets the type that the levels are stored in. Unless that is `f64`, their vectors are `f32`.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Sets the vectors that the matrix nearly annihilates, as up to 64 columns: for elasticity,
    /// the motions of a rigid body. The default is a constant.
    #[must_use]
    pub fn near_null_space(self, vectors: &'a Array) -> Self {
        Self { near_null_space: Some(vectors), ..self }
    }
}

/// One V-cycle, as a preconditioner for any number of solves. It is built and applied on the
/// matrix's device; only the coarsest level, of 200 rows at most, is inverted on the host.
pub struct Multigrid {
    cycle: Box<dyn Operator + Send + Sync>,
    levels: Vec<(usize, usize)>,
}

impl Multigrid {
    /// Builds the levels for a square matrix, which should be symmetric or Hermitian, and definite.
    pub fn new(a: &CsrArray, options: MultigridOptions<'_>) -> array::Result<Self> {
        let (rows, cols) = a.shape();
        ensure!(
            rows == cols,
            Shape,
            "amg: the matrix must be square, but has {rows} rows and {cols} columns"
        );
        let Some(given) = options.near_null_space else {
            return Ok(Self::build(a, None, options)?);
        };
        ensure!(
            matches!(given.shape(), [len] | [len, 1..=MOST_MODES] if *len == rows),
            Shape,
            "amg: the near-null space has shape {}, but needs {rows} rows and 1 to {MOST_MODES} columns",
            Shape(given.shape())
        );
        ensure!(
            a.is_complex() || !given.dtype().is_complex(),
            DType,
            "amg: the near-null space is complex, but the matrix is not"
        );
        ensure!(
            given.isfinite()?.all(..)?.item()?,
            Value,
            "amg: the near-null space holds a NaN or an infinity"
        );
        let mut modes =
            given.to_device(a.stream())?.reshaped(&[rows, *given.shape().get(1).unwrap_or(&1)])?;
        if a.is_complex() {
            let turned = multiply(&modes, Complex::new(0.0, 1.0))?;
            modes = concat(&[modes, turned], 1)?;
        }
        let buffer = planes::to_buffer(&planes::split(&modes, a.is_complex(), 1)?)?;
        Ok(Self::build(a, Some((buffer, modes.shape()[1])), options)?)
    }

    /// The `modes` are the columns of a real matrix, with their number.
    pub(super) fn build(
        a: &CsrArray,
        modes: Option<(Buffer<f64>, usize)>,
        options: MultigridOptions<'_>,
    ) -> Result<Self> {
        let (stream, scaling) = (a.stream(), Scaling::to_unit_diagonal(&a.csr)?);
        let (modes, width) = match modes {
            Some(modes) => modes,
            None if a.is_complex() => {
                (Buffer::from_slice(stream, &[1.0, 0.0, 0.0, 1.0].repeat(a.shape().0))?, 2)
            }
            None => (vectors::filled(stream, a.shape().0, 1.0)?, 1),
        };
        let finest = Grid {
            a: scaling.of_matrix(&a.csr)?,
            modes: scaling.of_solutions(modes, width)?,
            width,
        };
        let mut levels = Vec::new();
        let cycle: Box<dyn Operator + Send + Sync> = with_wide!(options.precision, W => {
            Box::new(Unscaled::new(stream, scaling, finest.into_cycle::<W>(options.precision.stored(), &mut levels)?)?)
        });
        let levels = levels
            .into_iter()
            .map(|(rows, entries)| (rows / a.parts(), entries / a.parts().pow(2)))
            .collect();
        Ok(Self { cycle, levels })
    }

    /// The numbers of rows and of entries of each level's matrix, from the finest on.
    pub fn levels(&self) -> &[(usize, usize)] {
        &self.levels
    }
}

impl Operator for Multigrid {
    fn stream(&self) -> &Stream {
        self.cycle.stream()
    }

    fn size(&self) -> usize {
        self.cycle.size()
    }

    fn apply(&self, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()> {
        self.cycle.apply(x, y)
    }

    fn stand_in(&self) -> super::Preconditioner<'static> {
        super::Preconditioner::Amg
    }
}

impl fmt::Debug for Multigrid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Multigrid({:?} on {})", self.levels, self.stream().device())
    }
}

/// From one level to another.
type Map<W> = Box<dyn Multiply<W>>;

/// A level while it is set up: its scaled matrix, and `width` modes for that.
struct Grid {
    a: Csr,
    modes: Buffer<f64>,
    width: usize,
}

impl Grid {
    /// The cycle on this level and all below it, whose sizes it notes.
    fn into_cycle<W: Real>(
        self,
        stored: ScalarType,
        sizes: &mut Vec<(usize, usize)>,
    ) -> Result<Box<dyn Cycle<W>>> {
        let stream = self.a.stream().clone();
        sizes.push((self.a.rows(), self.a.nnz()));
        if self.a.rows() <= COARSEST {
            let inverse = generalised_inverse(&download(&self.a)?)?.into_device(&stream)?;
            return Ok(Box::new(W::matrix(&inverse.csr, W::TYPE)?));
        }
        let bound = Chebyshev::<W>::bound(spectral_bound(&self.a)?, stored);
        let (a, spare) =
            (W::scaled(&self.a, &self.modes, stored)?, Buffer::zeros(&stream, self.a.rows())?);
        let mut smoother = Chebyshev::new(a, bound, SMOOTHER, spare);
        let largest = largest_eigenvalue(&stream, &mut smoother)?.min(bound);
        let Some((coarse, [prolong, restrict])) = self.coarsen(largest, stored)? else {
            return Ok(Box::new(smoother));
        };
        let vectors =
            [Buffer::zeros(&stream, coarse.a.rows())?, Buffer::zeros(&stream, coarse.a.rows())?];
        Ok(Box::new(Level {
            smoother,
            prolong,
            restrict,
            vectors,
            coarse: coarse.into_cycle(stored, sizes)?,
        }))
    }

    /// The next level, and the maps from and to that, unless it would gain too little.
    fn coarsen<W: Real>(
        self,
        largest: f64,
        stored: ScalarType,
    ) -> Result<Option<(Self, [Map<W>; 2])>> {
        let Self { a, modes, width } = self;
        let threshold = if width == 1 { WEAK } else { 0.0 };
        let jacobi = smoother(&a, &modes, threshold, DAMPING / largest)?;
        let aggregates = Aggregates::new(&jacobi)?;
        if aggregates.count == 0
            || (aggregates.count * width) as f64 > LEAST_COARSENING * a.rows() as f64
        {
            return Ok(None);
        }
        let (rough, modes) = tentative(&a, &aggregates, &{ modes }, width)?;
        let mut prolong = { jacobi }.product(&rough)?;
        match a.product_bound(&prolong)? > MOST_FILL * width * a.nnz() {
            true => prolong = rough,
            false => drop(rough),
        }
        let (image, restrict) = ({ a }.product(&prolong)?, prolong.transposed()?);
        let coarse = restrict.product(&{ image })?;
        // An aggregate that is a whole part of a singular matrix leaves nothing but rounding.
        let least = if W::TYPE == ScalarType::F64 { SINGULAR } else { SINGULAR_IN_SINGLE };
        let scaling = Scaling::to_unit_diagonal(&coarse)?.without_rows_below(least)?;
        let maps = [
            W::matrix(&scaling.of_columns(&{ prolong })?, stored)?,
            W::matrix(&scaling.of_rows(&{ restrict })?, stored)?,
        ];
        Ok(Some((
            Self {
                a: scaling.of_matrix(&coarse)?,
                modes: scaling.of_solutions(modes, width)?,
                width,
            },
            maps,
        )))
    }
}

/// An estimate, which only the quality of the prolongator depends on.
fn largest_eigenvalue<W: Real>(
    stream: &Stream,
    Chebyshev { a, spare, .. }: &mut Chebyshev<W>,
) -> Result<f64> {
    let mut v = noise(stream, spare.len())?;
    for _ in 0..POWER_STEPS {
        a.multiply(Blend::PLAIN, &v, spare)?;
        swap(&mut v, spare);
    }
    let [vv, vu] = vectors::dots(stream, &v, [&v, spare])?;
    Ok(vv / vu.abs())
}

/// By Gauss-Jordan elimination with the largest diagonal pivots. Those that are left when all are
/// tiny get rows and columns of zeros, as the null space of a semidefinite matrix needs.
fn generalised_inverse(a: &CsrMatrix) -> Result<CsrMatrix> {
    let n = a.shape().0;
    let mut rows =
        Vec::from_iter((0..n).map(|row| Vec::from_iter((0..n).map(|column| a.get(row, column)))));
    let mut is_done = vec![false; n];
    let largest = |rows: &[Vec<f64>], is_done: &[bool]| {
        let open = (0..n).filter(|&k| !is_done[k] && rows[k][k].abs() > SINGULAR);
        open.max_by(|&j, &k| rows[j][j].abs().total_cmp(&rows[k][k].abs()))
    };
    while let Some(k) = largest(&rows, &is_done) {
        let mut pivots = std::mem::take(&mut rows[k]);
        let pivot = std::mem::replace(&mut pivots[k], 1.0);
        pivots.iter_mut().for_each(|it| *it /= pivot);
        for row in rows.iter_mut().filter(|row| !row.is_empty()) {
            let factor = std::mem::take(&mut row[k]);
            row.iter_mut().zip(&pivots).for_each(|(it, pivot)| *it -= factor * pivot);
        }
        (rows[k], is_done[k]) = (pivots, true);
    }
    let places = (0..n * n)
        .map(|at| (at / n, at % n))
        .filter(|(row, column)| is_done[*row] && is_done[*column]);
    CsrMatrix::from_entries((n, n), places.map(|(row, column)| (row, column, rows[row][column])))
}

struct Level<W> {
    smoother: Chebyshev<W>,
    prolong: Map<W>,
    restrict: Map<W>,
    /// The `b` and the `x` of the next level.
    vectors: [Buffer<W>; 2],
    coarse: Box<dyn Cycle<W>>,
}

impl<W: Real> Cycle<W> for Level<W> {
    fn solve(&mut self, b: &Buffer<W>, x: &mut Buffer<W>) -> Result<()> {
        let Self { smoother, prolong, restrict, vectors: [coarse_b, coarse_x], coarse } = self;
        smoother.solve(b, x)?;
        let residual = &mut smoother.spare;
        smoother.a.multiply(
            Blend { of_product: -1.0, b: Some((1.0, b)), ..Blend::PLAIN },
            x,
            residual,
        )?;
        restrict.multiply(Blend::PLAIN, residual, coarse_b)?;
        coarse.solve(coarse_b, coarse_x)?;
        prolong.multiply(Blend { of_y: 1.0, ..Blend::PLAIN }, coarse_x, x)?;
        smoother.improve(b, x)
    }
}
