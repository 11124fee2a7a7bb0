//! Solves with arrays: complex systems, several right-hand sides, and batches of small systems.

use gridstride_sparse::krylov::batch::{self, Limits, Outcome};

use super::entries::totals;
use super::{
    Control, Info, Method, Params, Precision, Preconditioner, Progress, Reason, Solver, adjoint,
};
use crate::array::{Index, Result, Shape, ensure, stack};
use crate::autograd::no_grad;
use crate::sparse::{CsrArray, planes};
use crate::{Array, Buffer, DType, Offsets};

/// With up to this many entries, a team solves for one right-hand side about as fast as a device.
const SMALL: usize = 1 << 16;

impl Solver<'_> {
    /// Solves for a vector `b`, or for each column of a matrix, from `x0` or from zero. It returns
    /// `x` as `F64` or `C128`, and how each column went. A complex `b` needs a complex operator.
    ///
    /// With a small matrix and the default options, all columns take one launch, and the `monitor`
    /// hears only of those that fail there. `x` has [gradients](crate::autograd) with respect to `b`
    /// and to the matrix's values.
    pub fn solve_array(
        &mut self,
        b: &Array,
        x0: Option<&Array>,
        params: &Params,
        mut monitor: impl FnMut(Progress<'_>) -> Control,
    ) -> Result<(Array, Vec<Info>)> {
        let (a, adjoint) = (self.a.matrix(), adjoint::solver(self.options));
        let forward = || no_grad(|| self.solve_columns(b, x0, params, &mut monitor));
        adjoint::recorded(a, (b, params), forward, adjoint)
    }

    fn solve_columns(
        &mut self,
        b: &Array,
        x0: Option<&Array>,
        params: &Params,
        mut monitor: &mut dyn FnMut(Progress<'_>) -> Control,
    ) -> Result<(Array, Vec<Info>)> {
        let (stream, group) = (self.a.stream(), &totals(self.a).group);
        let is_complex = self.a.is_complex();
        let rows = self.a.size() / (1 + usize::from(is_complex));
        let (shape, count) = (b.shape(), *b.shape().get(1).unwrap_or(&1));
        let prepare = || {
            let x0 =
                x0.map_or_else(|| Array::zeros(stream, shape, DType::F64), |it| Ok(it.clone()))?;
            check_vectors(b, &x0, rows, is_complex)?;
            // A row for each system.
            let systems = |it: &Array| {
                let columns = it.to_device(stream)?.reshaped(&[rows, count])?;
                planes::split(&columns.matrix_transpose()?, is_complex, 2)
            };
            Result::<_>::Ok(((systems(b)?, systems(&x0)?), format!("{count} right-hand sides")))
        };
        let (b, x0) = group.concur("solve", prepare())?;
        let row = |it: &Array, k: usize| planes::to_buffer(&it.index(&[Index::from(k)])?);

        let (together, solved) = self.solve_together(&b, &x0, params)?.unzip();
        let (mut columns, mut infos) = (Vec::new(), Vec::new());
        for k in 0..count {
            let (x, info) = match together.as_ref().zip(solved.as_ref().map(|it| &it[k])) {
                Some((x, info)) if info.converged() => (row(x, k)?, info.clone()),
                _ => {
                    let (b, mut x) = (group.agree(row(&b, k))?, group.agree(row(&x0, k))?);
                    let info = self.solve_monitored(&b, &mut x, params, &mut monitor)?;
                    (x, info)
                }
            };
            columns.push(group.agree(planes::join(x, &[rows], is_complex, 1))?);
            infos.push(info);
        }
        let x = group.agree(match &columns[..] {
            [] => Array::zeros(stream, shape, if is_complex { DType::C128 } else { DType::F64 }),
            [only] => only.reshaped(shape),
            all => stack(all, 1),
        })?;
        Ok((x, infos))
    }

    /// Solves for all rows of `b` in one launch, where that is faster.
    fn solve_together(
        &self,
        b: &Array,
        x0: &Array,
        params: &Params,
    ) -> Result<Option<(Array, Vec<Info>)>> {
        let (count, options) = (b.shape()[0], self.options);
        let is_plain = matches!(
            (options.method, options.precision, options.preconditioner),
            (Method::Cg, Precision::F64, Preconditioner::Jacobi)
        );
        let Some(a) = self.a.matrix().filter(|a| is_plain && count > 1 && a.csr.nnz() <= SMALL)
        else {
            return Ok(None);
        };
        let mut x = planes::to_buffer(x0)?;
        let infos =
            in_one_launch(a, &vec![a.csr.rows(); count], (&planes::to_buffer(b)?, &mut x), params)?;
        Ok(Some((Array::from_buffer(b.shape(), x)?, infos)))
    }
}

fn check_vectors(b: &Array, x0: &Array, rows: usize, is_complex: bool) -> Result<()> {
    ensure!(
        matches!(b.shape(), [len] | [len, _] if *len == rows),
        Shape,
        "solve: b has shape {}, but the matrix has {rows} rows",
        Shape(b.shape())
    );
    ensure!(
        x0.shape() == b.shape(),
        Shape,
        "solve: x0 has shape {}, but b has {}",
        Shape(x0.shape()),
        Shape(b.shape())
    );
    ensure!(
        is_complex || !(b.dtype().is_complex() || x0.dtype().is_complex()),
        DType,
        "solve: a vector is complex, but the matrix is not: convert that with `astype`"
    );
    Ok(())
}

/// Solves many small systems in one launch, each by conjugate gradients with Jacobi, from zero.
///
/// Their matrices are the diagonal blocks of `a`, with these `sizes`, and their vectors follow each
/// other in `b` and in the result. Each has its own iterations, and one that fails leaves the
/// others alone. A [`Solver`] can tell why it did.
pub fn solve_batch(
    a: &CsrArray,
    sizes: &[usize],
    b: &Array,
    params: &Params,
) -> Result<(Array, Vec<Info>)> {
    let rows = sizes.iter().fold(0_usize, |sum, size| sum.saturating_add(*size));
    ensure!(
        a.shape() == (rows, rows) && b.shape() == [rows],
        Shape,
        "solve_batch: the sizes add up to {rows}, but the matrix has shape {:?} and b has {}",
        a.shape(),
        Shape(b.shape())
    );
    let a = if b.dtype().is_complex() { &a.astype(DType::C128)? } else { a };
    let forward = || {
        let b = planes::to_buffer(&planes::split(&b.to_device(a.stream())?, a.is_complex(), 1)?)?;
        let mut x = Buffer::zeros(a.stream(), b.len())?;
        let sizes = Vec::from_iter(sizes.iter().map(|it| it * a.parts()));
        let infos = in_one_launch(a, &sizes, (&b, &mut x), params)?;
        Ok((planes::join(x, &[rows], a.is_complex(), 1)?, infos))
    };
    let sizes = sizes.to_vec();
    adjoint::recorded(Some(a), (b, params), forward, move |a, b, params| {
        solve_batch(a, &sizes, b, params)
    })
}

fn in_one_launch(
    a: &CsrArray,
    sizes: &[usize],
    vectors: (&Buffer<f64>, &mut Buffer<f64>),
    params: &Params,
) -> Result<Vec<Info>> {
    params.check()?;
    let systems = Offsets::from_lengths(a.stream(), &Buffer::from_slice(a.stream(), sizes)?)?;
    let limits = Limits {
        rtol: params.rtol,
        atol: params.atol,
        iterations: params.limit(systems.longest()),
    };
    let judge = |Outcome { iterations, residual, b_norm }| Info {
        reason: match residual {
            _ if !(residual + b_norm).is_finite() => Reason::NotFinite,
            _ if residual <= (params.rtol * b_norm).max(params.atol) => Reason::Converged,
            _ if iterations == limits.iterations => Reason::IterationLimit,
            _ => Reason::Stagnation,
        },
        detail: None,
        alternative: None,
        iterations,
        relative_residual: if residual == 0.0 { 0.0 } else { residual / b_norm },
        final_precision: Precision::F64,
    };
    Ok(batch::solve(&a.csr, &systems, vectors, limits)?.into_iter().map(judge).collect())
}
