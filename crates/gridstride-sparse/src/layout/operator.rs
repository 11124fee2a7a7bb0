//! Matrices of any stored type behind one interface, which is compiled here and once.

use gridstride_kernels::call_kernel;
use gridstride_lang::param::Storage;
use gridstride_lang::{Float, ScalarType, bf16, f16};
use gridstride_runtime::{Buffer, Result};

use super::{Matrix, Product};
use crate::precondition::Sweeps;
use crate::{Csr, Scaled};

/// The weights in `y = of_product * A x + of_x * x + b.0 * b.1 + of_y * y`, which takes one pass.
#[derive(Clone, Copy)]
pub struct Blend<'a, W> {
    /// That of the product.
    pub of_product: f64,
    /// That of `x`. Unless it is zero, the matrix is square.
    pub of_x: f64,
    /// Another vector, with its weight.
    pub b: Option<(f64, &'a Buffer<W>)>,
    /// That of the old `y`, which is not read if this is zero.
    pub of_y: f64,
}

impl<W> Blend<'_, W> {
    /// `y = A x`.
    pub const PLAIN: Self = Self { of_product: 1.0, of_x: 0.0, b: None, of_y: 0.0 };

    pub(super) fn is_plain(&self) -> bool {
        (self.of_product, self.of_x, self.of_y) == (1.0, 0.0, 0.0) && self.b.is_none()
    }
}

/// A matrix that multiplies vectors of `W`, and sums in that type.
pub trait Multiply<W>: Send + Sync {
    /// Queues a product. The bits are the same in every run.
    fn multiply(&self, blend: Blend<'_, W>, x: &dyn Storage<W>, y: &mut Buffer<W>) -> Result<()>;
}

impl<T: Float> Multiply<T::Wide> for Matrix<T> {
    fn multiply(
        &self,
        blend: Blend<'_, T::Wide>,
        x: &dyn Storage<T::Wide>,
        y: &mut Buffer<T::Wide>,
    ) -> Result<()> {
        call_kernel(&self.stream, Product { a: self, diagonal: &self.nothing, blend, x, y })
    }
}

/// A type to compute in, with the matrices that do so. `stored` is a type whose `Wide` it is.
pub trait Real: Float<Wide = Self> {
    /// A [`Matrix`].
    fn matrix(source: &Csr, stored: ScalarType) -> Result<Box<dyn Multiply<Self>>>;

    /// A [`Scaled`].
    fn scaled(
        source: &Csr,
        smooth: &Buffer<f64>,
        stored: ScalarType,
    ) -> Result<Box<dyn Multiply<Self>>>;

    /// Symmetric Gauss-Seidel for a matrix with a unit diagonal: `x` from `b`, in a plain blend.
    fn sweeps(source: &Csr, stored: ScalarType) -> Result<Box<dyn Multiply<Self>>>;
}

macro_rules! real {
    ($wide:ty: $($name:ident $stored:ty),*) => {
        impl Real for $wide {
            fn matrix(source: &Csr, stored: ScalarType) -> Result<Box<dyn Multiply<Self>>> {
                real!(stored => Matrix(source): $($name $stored),*)
            }

            fn scaled(source: &Csr, smooth: &Buffer<f64>, stored: ScalarType) -> Result<Box<dyn Multiply<Self>>> {
                real!(stored => Scaled(source, smooth): $($name $stored),*)
            }

            fn sweeps(source: &Csr, stored: ScalarType) -> Result<Box<dyn Multiply<Self>>> {
                real!(stored => Sweeps(source): $($name $stored),*)
            }
        }
    };
    ($type:ident => $kind:ident $args:tt: $($name:ident $stored:ty),*) => {
        match $type {
            $(ScalarType::$name => Ok(Box::new($kind::<$stored>::new $args?)),)*
            other => unreachable!("{other:?} does not widen to this type"),
        }
    };
}

real!(f64: F64 f64);
real!(f32: F32 f32, F16 f16, BF16 bf16);
