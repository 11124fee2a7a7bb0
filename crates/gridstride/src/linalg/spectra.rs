//! Eigenvalues and singular values, and what comes of those.

use gridstride_dense::Task;

use super::factors::{Columns, order};
use super::{gradients, vector_norm};
use crate::DType;
use crate::array::promotion::inexact;
use crate::array::{self, Array, Axes, Operand, Result, ensure, matmul, promote_types, where_};
use crate::autograd::{Step, records};
use crate::optim::autocast::Scope;

const DIVERGES: &str = "did not converge";

/// Matrices for an iteration, which a NaN would keep from ending, and a square from converging if it
/// overflowed or vanished.
struct Scaled {
    matrices: Columns,
    /// What each has been divided by.
    scales: Array,
}

impl Scaled {
    fn new(name: &str, x: &Array) -> Result<Self> {
        let matrices = Columns::new(name, x)?;
        let view = matrices.matrices()?;
        let most = vector_norm(&view, Axes::kept([-2, -1]), f64::INFINITY)?;
        ensure!(
            most.isfinite()?.all(..)?.item()?,
            LinAlg,
            "{name}: a matrix has elements that are infinite or NaN"
        );
        let reach = if most.dtype() == DType::F64 { 40.0 } else { 20.0 };
        let exponents = where_(&most, most.log2()?.floor()?, 0)?;
        let scales =
            where_(&array::greater(exponents.abs()?, reach)?, array::pow(2.0, exponents)?, 1)?;
        view.divide_in_place(&scales)?;
        Ok(Self { matrices, scales: scales.squeeze(&[-1])? })
    }

    fn unscaled(&self, values: &Columns, dtype: DType) -> Result<Array> {
        (values.vectors()? * &self.scales)?.astype(dtype)
    }
}

fn hermitian(name: &str, x: &Array, has_vectors: bool) -> Result<(Array, Columns)> {
    let (n, scaled) = (order(name, x)?, Scaled::new(name, &x.tril(0)?)?);
    let values = scaled.matrices.results([n, 1], scaled.matrices.dtype().real())?;
    scaled.matrices.factorise_all(
        name,
        Task::Eigh { values: values.stack(), has_vectors },
        DIVERGES,
    )?;
    Ok((scaled.unscaled(&values, inexact(x.dtype()).real())?, scaled.matrices))
}

/// The ascending eigenvalues of each Hermitian matrix, from its lower triangle, and a matrix whose
/// columns are the eigenvectors.
pub fn eigh(x: &Array) -> Result<(Array, Array)> {
    let step = Step::new("eigh", &[x]);
    let (values, vectors) = hermitian("eigh", x, true)?;
    let results = [&values, &vectors.matrices()?.astype(inexact(x.dtype()))?];
    Ok(step.end_jointly(results, &results, gradients::eigh).into())
}

/// The values of [`eigh`].
pub fn eigvalsh(x: &Array) -> Result<Array> {
    Ok(if records([x]) { eigh(x)?.0 } else { hermitian("eigvalsh", x, false)?.0 })
}

fn general(name: &str, x: &Array, has_vectors: bool) -> Result<(Array, Option<Columns>)> {
    let (n, scaled) = (order(name, x)?, Scaled::new(name, x)?);
    let (matrices, complex) =
        (&scaled.matrices, promote_types(scaled.matrices.dtype(), DType::C64));
    let (values, vectors) = (
        matrices.results([n, 1], complex)?,
        has_vectors.then(|| matrices.results([n, n], complex)).transpose()?,
    );
    let task = Task::Eig { values: values.stack(), vectors: vectors.as_ref().map(Columns::stack) };
    matrices.factorise_all(name, task, DIVERGES)?;
    Ok((scaled.unscaled(&values, promote_types(inexact(x.dtype()), DType::C64))?, vectors))
}

/// The eigenvalues of each matrix, in no order, and a matrix whose columns are eigenvectors of unit
/// length. Both are complex.
pub fn eig(x: &Array) -> Result<(Array, Array)> {
    let step = Step::new("eig", &[x]);
    let (values, vectors) = general("eig", x, true)?;
    let vectors = vectors.expect("they were asked for").matrices()?;
    let vectors =
        (&vectors / vector_norm(&vectors, Axes::kept(-2), 2.0))?.astype(values.dtype())?;
    Ok(step.end_jointly([&values, &vectors], &[&values, &vectors], gradients::eig).into())
}

/// The values of [`eig`].
pub fn eigvals(x: &Array) -> Result<Array> {
    Ok(if records([x]) { eig(x)?.0 } else { general("eigvals", x, false)?.0 })
}

/// The values, and if `is_full` says which, the two matrices of vectors.
fn singular(name: &str, x: &Array, is_full: Option<bool>) -> Result<(Array, Option<[Array; 2]>)> {
    let ([rows, columns], dtype) = (x.matrix_shape(name)?, inexact(x.dtype()));
    if rows < columns {
        let (values, vectors) = singular(name, &x.matrix_transpose()?, is_full)?;
        let swapped = |[u, vh]: [Array; 2]| {
            Ok::<_, array::Error>([vh.matrix_transpose()?, u.matrix_transpose()?])
        };
        return Ok((values, vectors.map(swapped).transpose()?));
    }
    let scaled = Scaled::new(name, x)?;
    let (matrices, values) =
        (&scaled.matrices, scaled.matrices.results([columns, 1], scaled.matrices.dtype().real())?);
    let Some(is_full) = is_full else {
        matrices.factorise_all(
            name,
            Task::Svd { values: values.stack(), vectors: None },
            DIVERGES,
        )?;
        return Ok((scaled.unscaled(&values, dtype.real())?, None));
    };
    let (u, vh) = (
        matrices.unitary([rows, if is_full { rows } else { columns }])?,
        matrices.unitary([columns; 2])?,
    );
    matrices.factorise_all(
        name,
        Task::Svd { values: values.stack(), vectors: Some([u.stack(), vh.stack()]) },
        DIVERGES,
    )?;
    Ok((
        scaled.unscaled(&values, dtype.real())?,
        Some([u.matrices()?.astype(dtype)?, vh.matrices()?.astype(dtype)?]),
    ))
}

/// `U`, the descending singular values `S`, and `Vᴴ`, with `x = U diag(S) Vᴴ`. The two matrices are
/// square if `is_full`, and else have only a vector for each value.
pub fn svd(x: &Array, is_full: bool) -> Result<(Array, Array, Array)> {
    let step = Step::new("svd", &[x]);
    let (values, vectors) = singular("svd", x, Some(is_full))?;
    let [u, vh] = vectors.expect("they were asked for");
    Ok(step.end_jointly([&u, &values, &vh], &[&u, &values, &vh], gradients::svd).into())
}

/// The values of [`svd`].
pub fn svdvals(x: &Array) -> Result<Array> {
    Ok(if records([x]) { svd(x, false)?.1 } else { singular("svdvals", x, None)?.0 })
}

/// Whether each singular value is above `rtol` times the greatest.
fn count(x: &Array, values: &Array, rtol: Option<Operand<'_>>) -> Result<Array> {
    let greatest = vector_norm(values, Axes::kept(-1), f64::INFINITY)?;
    // The values of a half type are as accurate as those of `f32`.
    let epsilon = if values.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let least = match rtol {
        Some(Operand::Array(rtol)) => greatest * rtol.expand_dims(&[-1]),
        Some(number) => array::multiply(greatest, number),
        None => greatest * (x.matrix_shape("")?.into_iter().fold(0, usize::max) as f64 * epsilon),
    };
    array::greater(values, least?)
}

/// The number of singular values above `rtol` times the greatest. That is one number or one for each
/// matrix, and by default the longer side times the dtype's epsilon.
pub fn matrix_rank(x: &Array, rtol: Option<Operand<'_>>) -> Result<Array> {
    count(x, &singular("matrix_rank", &x.detach().astype(x.dtype().wide())?, None)?.0, rtol)?
        .sum(-1)
}

/// The pseudo-inverse of each matrix, from the singular values that [`matrix_rank`] counts.
pub fn pinv(x: &Array, rtol: Option<Operand<'_>>) -> Result<Array> {
    x.matrix_shape("pinv")?;
    let step = Step::new("pinv", &[x]);
    let (u, values, vh) = svd(&x.astype(x.dtype().wide())?, false)?;
    let inverses = where_(&count(x, &values, rtol)?, values.reciprocal()?, 0)?;
    let _exact = Scope::off();
    let inverse = matmul(&(vh.adjoint()? * inverses.expand_dims(&[-2]))?, &u.adjoint()?)?
        .astype(inexact(x.dtype()))?;
    Ok(step.end(&inverse, [x, &inverse], |g, saved, _| gradients::pinv(g, saved)))
}
