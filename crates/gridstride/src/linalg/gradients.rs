//! The gradients of the factorisations, after Giles (2008), Murray (2016) and Townsend (2016). Half
//! types are widened first.

use super::{inv, solve as solved};
use crate::array::{self, Array, Error, Result, ensure, matmul, where_};
use crate::autograd::Backward;
use crate::routines::reductions::cofactors;
use crate::{Complex, s};

type Grads = Result<Vec<Option<Array>>>;

fn wide(x: &Array) -> Result<Array> {
    x.astype(x.dtype().wide())
}

fn saved<const N: usize>(from: &Backward) -> Result<[Array; N]> {
    let all = from.saved().iter().map(wide).collect::<Result<Vec<_>>>()?;
    Ok(all.try_into().expect("so many were saved"))
}

fn grad(from: &Backward, output: usize) -> Result<Option<Array>> {
    from.grad(output).map(wide).transpose()
}

fn product(factors: &[&Array]) -> Result<Array> {
    factors[1..].iter().try_fold(factors[0].clone(), |left, right| matmul(&left, right))
}

/// Each vector as a row, which scales the columns of a matrix.
fn row(vectors: &Array) -> Result<Array> {
    vectors.expand_dims(&[-2])
}

fn column(vectors: &Array) -> Result<Array> {
    vectors.expand_dims(&[-1])
}

/// Each number as a matrix of one element.
fn factor(numbers: &Array) -> Result<Array> {
    numbers.expand_dims(&[-2, -1])
}

fn is_diagonal(vectors: &Array) -> Result<Array> {
    let n = vectors.shape()[vectors.ndim() - 1];
    Array::eye(vectors.stream(), [n, n], 0, crate::DType::Bool)
}

/// `off / (values[j] - values[i])`, with `diagonal` on the diagonal.
fn over_gaps(off: &Array, values: &Array, diagonal: &Array) -> Result<Array> {
    let is_diagonal = is_diagonal(values)?;
    let gaps = where_(&is_diagonal, 1, (row(values)? - column(values))?)?;
    where_(&is_diagonal, row(diagonal)?, (off / gaps)?)
}

/// `x - xᴴ`.
fn skew(x: &Array) -> Result<Array> {
    x - x.adjoint()
}

/// The Hermitian matrix with the lower triangle of `x`.
fn mirrored(x: &Array) -> Result<Array> {
    let below = x.tril(-1)?;
    where_(&is_diagonal(x)?, x.real()?, (&below + below.adjoint())?)
}

/// `x a⁻ᴴ`.
fn over_adjoint(x: &Array, a: &Array) -> Result<Array> {
    solved(a, &x.adjoint()?)?.adjoint()
}

/// The first `count` columns. The others of a full basis are arbitrary, so nothing may depend on them.
fn determined(name: &str, gradient: &Array, count: usize) -> Result<Array> {
    let extra = gradient.index(s![..., count..])?;
    ensure!(
        extra.size() == 0 || !extra.any(..)?.item::<bool>()?,
        Gradient,
        "backward: the vectors with which `{name}` completes a basis have no gradient"
    );
    gradient.index(s![..., ..count])
}

pub fn solve(from: Backward) -> Grads {
    let of_b = solved(&wide(&from.saved()[0])?.adjoint()?, &wide(from.only())?)?;
    from.each(|input| match input {
        0 => matmul(&of_b, &from.saved()[1].adjoint()?)?.negative(),
        _ => Ok(of_b.clone()),
    })
}

pub fn det(g: &Array, x: &Array) -> Result<Array> {
    let x = wide(x)?;
    let (scale, matrices) = match inv(&x) {
        Ok(inverse) => (super::det(&x)?, inverse.adjoint()?),
        // The adjugate of a singular matrix.
        Err(Error::LinAlg(_)) => {
            let (u, values, vh) = super::svd(&x, false)?;
            let others = cofactors(&values, 1 << (values.ndim() - 1))?;
            ((super::det(&u)? * super::det(&vh))?, matmul(&(u * row(&others))?, &vh)?)
        }
        Err(error) => return Err(error),
    };
    factor(&(g * scale.conjugated())?)? * matrices
}

pub fn slogdet(from: Backward) -> Grads {
    let ([x, sign], mut scale) = (saved(&from)?, from.grad_or_zeros(1)?);
    if let Some(of_sign) = from.grad(0).filter(|_| x.dtype().is_complex()) {
        scale = (scale + array::multiply((of_sign * sign.conj())?.imag()?, Complex::<f64>::I))?;
    }
    Ok(vec![Some((factor(&scale)? * inv(&x)?.adjoint())?)])
}

/// It is Hermitian, as the matrix is taken to be.
pub fn cholesky(g: &Array, lower: &Array) -> Result<Array> {
    let upper = wide(lower)?.adjoint()?;
    let inner = (mirrored(&matmul(&upper, g)?)? * 0.5)?;
    over_adjoint(&solved(&upper, &inner)?, &upper)
}

pub fn qr(from: Backward) -> Grads {
    let [q, r] = saved(&from)?;
    let count = r.matrix_shape("qr")?.into_iter().fold(usize::MAX, usize::min);
    let of_q = determined("qr", &wide(&from.grad_or_zeros(0)?)?, count)?;
    let of_r = wide(&from.grad_or_zeros(1)?)?.index(s![..., ..count, ..])?.triu(0)?;
    let (q, r) = (q.index(s![..., ..count])?, r.index(s![..., ..count, ..])?);
    // The columns of a wide matrix beyond the square are Q times those of R.
    let (square, of_rest) = (r.index(s![..., ..count])?, of_r.index(s![..., count..])?);
    let of_q = (of_q + product(&[&q, &r.index(s![..., count..])?, &of_rest.adjoint()?]))?;
    let inner = matmul(&square, &of_r.index(s![..., ..count])?.adjoint()?)?;
    let inner = mirrored(&(inner - matmul(&of_q.adjoint()?, &q))?)?;
    let of_square = over_adjoint(&(of_q + matmul(&q, &inner))?, &square)?;
    Ok(vec![Some(array::concat(&[of_square, matmul(&q, &of_rest)?], -1)?)])
}

/// It is Hermitian, as the matrix is taken to be.
pub fn eigh(from: Backward) -> Grads {
    let ([values, vectors], of_values) = (saved(&from)?, from.grad_or_zeros(0)?);
    let left = match grad(&from, 1)? {
        None => (&vectors * row(&of_values))?,
        Some(of_vectors) => {
            let turns = (skew(&matmul(&vectors.adjoint()?, &of_vectors)?)? * 0.5)?;
            matmul(&vectors, &over_gaps(&turns, &values, &of_values)?)?
        }
    };
    Ok(vec![Some(matmul(&left, &vectors.adjoint()?)?)])
}

pub fn eig(from: Backward) -> Grads {
    let ([values, vectors], of_values) = (saved(&from)?, from.grad_or_zeros(0)?);
    let adjoint = vectors.adjoint()?;
    let right = match grad(&from, 1)? {
        None => (column(&of_values)? * &adjoint)?,
        Some(of_vectors) => {
            // The vectors keep their length, so the part of a gradient along its vector is lost.
            let turns = matmul(&adjoint, &of_vectors)?;
            let along = (matmul(&adjoint, &vectors)? * row(&turns.diagonal(0)?.real()?))?;
            matmul(&over_gaps(&(turns - along)?, &values.conj()?, &of_values)?, &adjoint)?
        }
    };
    Ok(vec![Some(solved(&adjoint, &right)?)])
}

pub fn svd(from: Backward) -> Grads {
    let ([u, values, vh], of_values) = (saved(&from)?, from.grad_or_zeros(1)?);
    let count = values.shape()[values.ndim() - 1];
    let (u, v) = (u.index(s![..., ..count])?, vh.adjoint()?.index(s![..., ..count])?);
    if from.grad(0).or(from.grad(2)).is_none() {
        return Ok(vec![Some(matmul(&(u * row(&of_values))?, &v.adjoint()?)?)]);
    }
    let of_u = determined("svd", &wide(&from.grad_or_zeros(0)?)?, count)?;
    let of_v = determined("svd", &wide(&from.grad_or_zeros(2)?)?.adjoint()?, count)?;
    let (within_u, within_v) = (matmul(&u.adjoint()?, &of_u)?, matmul(&v.adjoint()?, &of_v)?);
    let (turns_u, turns_v) = (skew(&within_u)?, skew(&within_v)?);
    let diagonal = match u.dtype().is_complex() {
        true => (of_values + (turns_u.diagonal(0)? / (&values * 2)))?,
        false => of_values,
    };
    let turns = ((turns_u * row(&values))? + column(&values)? * turns_v)?;
    let inner = over_gaps(&turns, &values.square()?, &diagonal)?;
    let mut gradient = product(&[&u, &inner, &v.adjoint()?])?;
    // The vectors on the longer side can also turn out of their span.
    let outside = |vectors: &Array, of_vectors: Array, within: &Array| {
        (of_vectors - matmul(vectors, within))? / row(&values)
    };
    if u.matrix_shape("svd")?[0] > count {
        gradient = (gradient + matmul(&outside(&u, of_u, &within_u)?, &v.adjoint()?))?;
    }
    if v.matrix_shape("svd")?[0] > count {
        gradient = (gradient + matmul(&u, &outside(&v, of_v, &within_v)?.adjoint()?))?;
    }
    Ok(vec![Some(gradient)])
}

/// For a rank that stays the same.
pub fn pinv(g: &Array, [x, inverse]: [&Array; 2]) -> Result<Array> {
    let (x, p, gh) = (wide(x)?, wide(inverse)?, wide(g)?.adjoint()?);
    let ph = p.adjoint()?;
    let (left, right) = (product(&[&gh, &p, &ph])?, product(&[&ph, &p, &gh])?);
    (&left - product(&[&x, &p, &left]))? + (&right - product(&[&right, &p, &x]))?
        - product(&[&ph, &gh.adjoint()?, &ph])?
}
