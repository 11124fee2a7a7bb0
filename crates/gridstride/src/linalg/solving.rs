//! What comes of the LU factorisation.

use gridstride_dense::Task;

use super::factors::{Columns, order};
use super::gradients;
use crate::array::axes::broadcast;
use crate::array::promotion::{double, inexact};
use crate::array::storage::same_device;
use crate::array::{self, Array, Result, Shape, ensure, matmul, promote_types, where_};
use crate::autograd::Step;
use crate::optim::autocast::Scope;
use crate::s;

/// The `x` with `a x = b`, where `b` is one vector, or a stack of matrices that broadcasts with `a`.
pub fn solve(a: &Array, b: &Array) -> Result<Array> {
    solve_as("solve", a, b)
}

fn solve_as(name: &'static str, a: &Array, b: &Array) -> Result<Array> {
    same_device(name, [a, b].into_iter())?;
    let sides = if b.ndim() == 1 { b.expand_dims(&[1])? } else { b.clone() };
    let ([rows, columns], dtype) =
        (sides.matrix_shape(name)?, inexact(promote_types(a.dtype(), b.dtype())));
    ensure!(
        order(name, a)? == rows,
        Shape,
        "{name}: shapes {} and {} have different numbers of rows",
        Shape(a.shape()),
        Shape(b.shape())
    );
    let stack = broadcast(name, [a.stack_shape(), sides.stack_shape()].into_iter())?;
    let step = Step::new(name, &[a, &sides]);
    let solutions = Columns::copy_of(name, &sides.broadcast_stack(&stack)?, dtype)?;
    if columns > 0 {
        let factors = Columns::copy_of(name, &a.broadcast_stack(&stack)?, dtype)?;
        factors.factorise_all(name, Task::Solve(solutions.stack()), "is singular")?;
    }
    let x = solutions.matrices()?.astype(dtype)?;
    let saved = [a, &step.needed_by(0, &x)];
    let [x] = step.end_jointly([&x], &saved, gradients::solve);
    if b.ndim() == 1 { x.squeeze(&[-1]) } else { Ok(x) }
}

/// The inverse of each matrix.
pub fn inv(x: &Array) -> Result<Array> {
    solve_as("inv", x, &Array::eye(x.stream(), [order("inv", x)?; 2], 0, x.dtype())?)
}

/// Each matrix to the power `n`. A negative one takes the inverse.
pub fn matrix_power(x: &Array, n: i64) -> Result<Array> {
    let _exact = Scope::off();
    let identity = Array::eye(x.stream(), [order("matrix_power", x)?; 2], 0, x.dtype())?;
    let dtype = if n < 0 { inexact(x.dtype()) } else { x.dtype() };
    let base = x.astype(dtype.wide())?;
    let (base, exponent) = (if n < 0 { inv(&base)? } else { base }, n.unsigned_abs());
    let Some(top) = exponent.checked_ilog2() else {
        return identity.broadcast_to(x.shape())?.copy();
    };
    let power = (0..top).rev().try_fold(base.copy()?, |power, bit| {
        let square = matmul(&power, &power)?;
        if exponent >> bit & 1 == 1 { matmul(&square, &base) } else { Ok(square) }
    })?;
    power.astype(dtype)
}

/// For each matrix, numbers in double precision whose product is its determinant.
fn pivots(name: &str, x: &Array) -> Result<Array> {
    let (n, factors) = (order(name, x)?, Columns::new(name, x)?);
    let outcomes = factors.factorise(Task::Lu)?;
    let signs = outcomes.iter().map(|it| {
        if it.has_failed {
            0
        } else if it.is_odd {
            -1
        } else {
            1
        }
    });
    let signs = Array::from_slice::<i8>(x.stream(), x.stack_shape(), &Vec::from_iter(signs))?
        .expand_dims(&[-1])?;
    let pivots =
        where_(&signs, factors.matrices()?.diagonal(0)?.astype(double(factors.dtype()))?, 0)?;
    if n > 0 {
        pivots.index(s![..., ..1])?.multiply_in_place(signs.astype(pivots.dtype())?)?;
    }
    Ok(pivots)
}

fn sign_and_log(pivots: &Array) -> Result<[Array; 2]> {
    array::trace::fuse_as("slogdet", [pivots], |[it]| {
        Ok([it.sign()?.prod(-1)?, it.abs()?.log()?.sum(-1)?])
    })
}

/// The determinant of each matrix.
pub fn det(x: &Array) -> Result<Array> {
    let step = Step::new("det", &[x]);
    let pivots = pivots("det", x)?;
    // The product is the more accurate, unless a part of it overflows or vanishes.
    let (product, [sign, log]) = (pivots.prod(-1)?, sign_and_log(&pivots)?);
    let is_sound = (product.isfinite()? & array::not_equal(&product, 0))?;
    let det = where_(&is_sound, product, (sign * log.exp())?)?.astype(inexact(x.dtype()))?;
    Ok(step.end(&det, [x], |g, [x], _| gradients::det(g, x)))
}

/// The sign of each determinant, and the logarithm of its magnitude.
pub fn slogdet(x: &Array) -> Result<(Array, Array)> {
    let step = Step::new("slogdet", &[x]);
    let ([sign, log], dtype) = (sign_and_log(&pivots("slogdet", x)?)?, inexact(x.dtype()));
    let (sign, log) = (sign.astype(dtype)?, log.astype(dtype.real())?);
    Ok(step.end_jointly([&sign, &log], &[x, &sign], gradients::slogdet).into())
}
