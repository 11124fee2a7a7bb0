//! Hands matrices to the libraries; and the factorisations that take no iteration.

use gridstride_dense::{self as dense, Outcome, Stack, Task};

use super::gradients;
use crate::array::promotion::inexact;
use crate::array::{Array, Result, Shape, ensure, fail};
use crate::autograd::Step;
use crate::{DType, s};

/// Matrices of the routine's own, which lie column by column. Each is the transpose of one of these.
pub struct Columns(Array);

impl Columns {
    /// A copy of `x`, in the dtype in which matrices of `dtype` are factorised.
    pub fn copy_of(name: &str, x: &Array, dtype: DType) -> Result<Self> {
        x.matrix_shape(name)?;
        x.storage(name)?;
        x.matrix_transpose()?.copy_as(dense::factor_dtype(x.stream(), inexact(dtype))).map(Self)
    }

    pub fn new(name: &str, x: &Array) -> Result<Self> {
        Self::copy_of(name, x, x.dtype())
    }

    /// Zeros for a result of each matrix.
    pub fn results(&self, [rows, columns]: [usize; 2], dtype: DType) -> Result<Self> {
        Array::zeros(self.0.stream(), &[self.0.stack_shape(), &[columns, rows]].concat(), dtype)
            .map(Self)
    }

    /// As [`results`](Self::results), for the unitary matrices that no factorisation of an empty
    /// matrix fills in.
    pub fn unitary(&self, shape: [usize; 2]) -> Result<Self> {
        let results = self.results(shape, self.dtype())?;
        if self.0.size() == 0 {
            results.0.diagonal(0)?.assign(1)?;
        }
        Ok(results)
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype()
    }

    pub fn stack(&self) -> Stack<'_> {
        let [columns, rows] = *self.0.shape().last_chunk().expect("it has matrices");
        Stack { run: self.0.run(), rows, columns }
    }

    /// `task` has stacks of the sizes that it gives, made by [`results`](Self::results) or as these.
    pub fn factorise(&self, task: Task<'_>) -> Result<Vec<Outcome>> {
        if self.0.size() == 0 {
            return Ok(vec![Outcome::default(); self.0.stack_shape().iter().product()]);
        }
        // SAFETY: nothing else has the stacks, and they have been written.
        Ok(unsafe { dense::factorise(self.0.stream(), self.stack(), task) }?)
    }

    /// As [`factorise`](Self::factorise), where a failure is an error that `problem` describes.
    pub fn factorise_all(&self, name: &str, task: Task<'_>, problem: &str) -> Result<()> {
        match self.factorise(task)?.iter().position(|it| it.has_failed) {
            Some(_) if self.0.ndim() == 2 => fail!(LinAlg, "{name}: the matrix {problem}"),
            Some(number) => fail!(LinAlg, "{name}: matrix {number} of the stack {problem}"),
            None => Ok(()),
        }
    }

    pub fn matrices(&self) -> Result<Array> {
        self.0.matrix_transpose()
    }

    /// The first column of each.
    pub fn vectors(&self) -> Result<Array> {
        self.0.index(s![..., 0, ..])
    }
}

/// The number of rows, which must be that of the columns.
pub fn order(name: &str, x: &Array) -> Result<usize> {
    let [rows, columns] = x.matrix_shape(name)?;
    ensure!(
        rows == columns,
        Shape,
        "{name}: the matrices of shape {} are not square",
        Shape(x.shape())
    );
    Ok(rows)
}

/// The lower triangular `L` with `x = L Lᴴ`, from the lower triangle of each positive definite matrix.
/// If `is_upper`, the `U` with `x = Uᴴ U`, from the upper triangle.
pub fn cholesky(x: &Array, is_upper: bool) -> Result<Array> {
    order("cholesky", x)?;
    if is_upper {
        return cholesky(&x.adjoint()?, false)?.adjoint();
    }
    let step = Step::new("cholesky", &[x]);
    let factors = Columns::new("cholesky", x)?;
    factors.factorise_all("cholesky", Task::Cholesky, "is not positive definite")?;
    let lower = factors.matrices()?.tril(0)?.astype(inexact(x.dtype()))?;
    Ok(step.end(&lower, [&lower], |g, [lower], _| gradients::cholesky(g, lower)))
}

/// How many columns Q has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QrMode {
    /// As many as the matrix's shorter side.
    Reduced,
    /// As many as it has rows.
    Complete,
}

/// `Q`, whose columns are orthonormal, and the upper triangular `R`, with `x = Q R`.
pub fn qr(x: &Array, mode: QrMode) -> Result<(Array, Array)> {
    let ([rows, columns], dtype) = (x.matrix_shape("qr")?, inexact(x.dtype()));
    let step = Step::new("qr", &[x]);
    let (inner, r) =
        (if mode == QrMode::Complete { rows } else { rows.min(columns) }, Columns::new("qr", x)?);
    let q = r.unitary([rows, inner])?;
    r.factorise_all("qr", Task::Qr(q.stack()), "cannot be factorised")?;
    let q = q.matrices()?.astype(dtype)?;
    let r = r.matrices()?.index(s![..., ..inner, ..])?.triu(0)?.astype(dtype)?;
    Ok(step.end_jointly([&q, &r], &[&q, &r], gradients::qr).into())
}
