//! New arrays.

use gridstride_runtime::Memory;

use crate::array::promotion::Kind;
use crate::array::trace::fused;
use crate::array::{self, Array, Number, Result, Shape, ensure, fail, where_};
use crate::{DType, Stream};

/// The order of a grid's first two axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexing {
    /// The first array runs along the columns, as x does in a plot.
    Cartesian,
    /// Each array runs along the axis with its number.
    Matrix,
}

impl Array {
    /// Zeros.
    pub fn zeros(stream: &Stream, shape: &[usize], dtype: DType) -> Result<Self> {
        Self::allocated(stream, shape, dtype, Memory::zeros)
    }

    pub(crate) fn zeros_like(&self) -> Result<Self> {
        Self::zeros(self.stream(), &self.shape, self.dtype)
    }

    /// Ones.
    pub fn ones(stream: &Stream, shape: &[usize], dtype: DType) -> Result<Self> {
        Self::full(stream, shape, 1, dtype)
    }

    /// `value` in each element.
    pub fn full(
        stream: &Stream,
        shape: &[usize],
        value: impl Into<Number>,
        dtype: DType,
    ) -> Result<Self> {
        let value = value.into();
        value.to_words("full", dtype)?;
        // SAFETY: each element is assigned.
        let array = unsafe { Self::uninit(stream, shape, dtype)? };
        array.assign(value).map(|()| array)
    }

    /// `start`, `start + step` and so on, as long as they come before `stop`.
    pub fn arange(
        stream: &Stream,
        start: impl Into<Number>,
        stop: impl Into<Number>,
        step: impl Into<Number>,
        dtype: DType,
    ) -> Result<Self> {
        let numbers @ [start, stop, step] = [start.into(), stop.into(), step.into()];
        ensure!(
            numbers.iter().all(|it| it.kind() != Kind::Complex),
            DType,
            "arange: takes no complex numbers"
        );
        let [first, end, distance] = numbers.map(|it| it.to_complex().re);
        ensure!(distance != 0.0, Value, "arange: the step is zero");
        let len = match (start.to_int(), stop.to_int(), step.to_int()) {
            (Some(start), Some(stop), Some(step)) => {
                let span = stop.saturating_sub(start).saturating_mul(step.signum()).max(0);
                (span as u128).div_ceil(step.unsigned_abs())
            }
            _ if ((end - first) / distance).is_nan() => {
                fail!(Value, "arange: the length is not a number")
            }
            _ => ((end - first) / distance).ceil() as u128,
        };
        let places = Self::places(stream, &[usize::try_from(len).unwrap_or(usize::MAX)])?;
        let values = match (start.to_int(), step.to_int()) {
            (Some(start), Some(step)) if !dtype.part().is_float() => {
                if len > 0 {
                    let last = start.saturating_add(step.saturating_mul(len as i128 - 1));
                    [start, last]
                        .into_iter()
                        .try_for_each(|end| Number::Int(end).to_words("arange", dtype).map(drop))?;
                }
                ((places * step as i64)? + start as i64)?
            }
            _ => ((places * distance)? + first)?,
        };
        values.astype(dtype)?.evaluated("arange")
    }

    /// `len` values at equal distances from `start` to `stop`, which is among them if `has_endpoint`.
    pub fn linspace(
        stream: &Stream,
        start: impl Into<Number>,
        stop: impl Into<Number>,
        len: usize,
        has_endpoint: bool,
        dtype: DType,
    ) -> Result<Self> {
        let [start, stop] = [start.into(), stop.into()];
        ensure!(
            dtype.is_complex() || start.kind().max(stop.kind()) != Kind::Complex,
            DType,
            "linspace: a complex number does not fit {dtype}"
        );
        let (places, steps) =
            (Self::places(stream, &[len])?, len.saturating_sub(has_endpoint.into()).max(1) as f64);
        let part = |start: f64, stop: f64| {
            let step = Some((stop - start) / steps)
                .filter(|it| it.is_finite())
                .unwrap_or(stop / steps - start / steps);
            let values = where_(&array::equal(&places, 0)?, start, ((&places * step)? + start)?)?;
            where_(&array::equal(&places, steps)?, stop, values)
        };
        let (start, stop) = (start.to_complex(), stop.to_complex());
        let values = match part(start.re, stop.re)? {
            re if dtype.is_complex() => {
                super::elementwise::from_parts(re, part(start.im, stop.im)?)?
            }
            re if dtype.is_integer() => re.floor()?,
            re => re,
        };
        values.astype(dtype)?.evaluated("linspace")
    }

    /// A matrix with ones on the diagonal `k` places above the main one, and zeros elsewhere.
    pub fn eye(
        stream: &Stream,
        [rows, columns]: [usize; 2],
        k: isize,
        dtype: DType,
    ) -> Result<Self> {
        array::equal(diagonals(stream, [rows, columns])?, k)?.astype(dtype)?.evaluated("eye")
    }

    /// Each matrix with zeros above the diagonal that is `k` places above the main one.
    pub fn tril(&self, k: isize) -> Result<Self> {
        self.triangle("tril", |diagonals| array::less_equal(diagonals, k))
    }

    /// Each matrix with zeros below that diagonal.
    pub fn triu(&self, k: isize) -> Result<Self> {
        self.triangle("triu", |diagonals| array::greater_equal(diagonals, k))
    }

    fn triangle(
        &self,
        name: &'static str,
        is_kept: impl FnOnce(Self) -> Result<Self>,
    ) -> Result<Self> {
        let is_kept = is_kept(diagonals(self.stream(), self.matrix_shape(name)?)?)?;
        fused(name, [self], |[x]| where_(&is_kept, x, false))
    }

    /// The extents of the last two axes.
    pub(crate) fn matrix_shape(&self, name: &str) -> Result<[usize; 2]> {
        match self.shape.last_chunk() {
            Some(shape) => Ok(*shape),
            None => {
                fail!(Shape, "{name}: an array of shape {} has no matrices", Shape(&self.shape))
            }
        }
    }
}

/// A traced matrix in which each element is its column less its row.
fn diagonals(stream: &Stream, shape: [usize; 2]) -> Result<Array> {
    Ok(Array { strides: [-1, 1][..].into(), ..Array::places(stream, &shape)? })
}

/// A grid for each of the vectors, in which that one runs along its own axis.
pub fn meshgrid(vectors: &[Array], indexing: Indexing) -> Result<Vec<Array>> {
    let swaps = indexing == Indexing::Cartesian && vectors.len() > 1;
    let axis = |position: usize| if swaps && position < 2 { 1 - position } else { position };
    let shape = Vec::from_iter((0..vectors.len()).map(|position| vectors[axis(position)].size()));
    let grid = |(position, vector): (usize, &Array)| {
        let mut own = vec![1; shape.len()];
        own[axis(position)] = vector.size();
        vector.reshaped(&own)?.broadcast_to(&shape)?.copy()
    };
    vectors.iter().enumerate().map(grid).collect()
}
