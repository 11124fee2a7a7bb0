//! Operations on vectors. Half types are widened, and results rounded once.

use gridstride_lang::{Float, Num, Scalar};
use gridstride_macros::kernel;
use gridstride_runtime::{Buffer, InPlace, Max, Reduced, Result, Stream, Sum};

use crate::Kernel;

/// `y = a * x + b * y`.
#[allow(missing_docs)]
pub struct Axpby<'a, T: Float> {
    pub a: T::Wide,
    pub x: &'a Buffer<T>,
    pub b: T::Wide,
    pub y: &'a mut Buffer<T>,
}

#[kernel]
fn axpby<T: Float>(a: T, x: T, b: T, y: T) -> T {
    a.mul_add(x, b * y)
}

impl<T: Float> Kernel for Axpby<'_, T> {
    type Output = ();

    fn portable(self, stream: &Stream) -> Result<()> {
        axpby::map::<T::Wide>(stream, (self.a, self.x, self.b, InPlace), self.y)
    }
}

/// The sum of `x[i] * y[i]`, with the same bits in every run.
#[allow(missing_docs)]
pub struct Dot<'a, T> {
    pub x: &'a Buffer<T>,
    pub y: &'a Buffer<T>,
}

#[kernel]
fn dot<T: Float>(x: T, y: T) -> T {
    x * y
}

impl<T: Float> Kernel for Dot<'_, T> {
    type Output = Reduced<T::Wide>;

    fn portable(self, stream: &Stream) -> Result<Self::Output> {
        dot::reduce::<T::Wide>(stream, Sum, (self.x, self.y))
    }
}

/// The Euclidean norm, which neither overflows nor underflows where the result fits. It waits.
#[allow(missing_docs)]
pub struct Norm<'a, T> {
    pub x: &'a Buffer<T>,
}

#[kernel]
fn magnitude<T: Float>(x: T) -> T {
    x.abs()
}

#[kernel]
fn scaled_square<T: Float>(x: T, unit: T) -> T {
    let scaled = x / unit;
    scaled * scaled
}

impl<T: Float> Kernel for Norm<'_, T> {
    type Output = f64;

    fn portable(self, stream: &Stream) -> Result<f64> {
        /// Above this, the squares that underflowed, even in `f32`, cannot have mattered.
        const TRUSTED: f64 = 1e-20;
        let Self { x } = self;
        let squares: f64 = Dot { x, y: x }.portable(stream)?.read()?.cast();
        if squares.is_nan() || (TRUSTED..f64::INFINITY).contains(&squares) || x.is_empty() {
            return Ok(squares.sqrt());
        }
        let peak = magnitude::reduce::<T::Wide>(stream, Max, (x,))?.read()?;
        if peak == T::Wide::ZERO || peak == T::Wide::HIGHEST {
            return Ok(peak.cast());
        }
        let squares = scaled_square::reduce::<T::Wide>(stream, Sum, (x, peak))?.read()?;
        Ok(peak.cast::<f64>() * squares.cast::<f64>().sqrt())
    }
}
