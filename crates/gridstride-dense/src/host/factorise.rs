//! Factorisations, by `faer`.

use std::sync::OnceLock;

use faer::linalg::solvers::{Eigen, Solve};
use faer::traits::ComplexField;
use faer::{Mat, MatMut, MatRef, Side, c64};
use gridstride_kernels::with_dtype;
use gridstride_runtime::Result;
use gridstride_runtime::cpu::for_each_job;

use crate::{Outcome, Stack, Task};

trait Number: ComplexField<Real = f64> + Copy {
    fn eigen(matrix: MatRef<'_, Self>) -> Option<Eigen<f64>>;
}

impl Number for f64 {
    fn eigen(matrix: MatRef<'_, Self>) -> Option<Eigen<f64>> {
        Eigen::new_from_real(matrix).ok()
    }
}

impl Number for c64 {
    fn eigen(matrix: MatRef<'_, Self>) -> Option<Eigen<f64>> {
        Eigen::new(matrix).ok()
    }
}

pub unsafe fn factorise(matrices: Stack<'_>, task: Task<'_>) -> Result<Vec<Outcome>> {
    let outcomes = vec![OnceLock::new(); matrices.count()];
    let weight = matrices.rows * matrices.columns * matrices.rows.min(matrices.columns);
    for_each_job("factorise", outcomes.len(), weight, &|numbers| {
        for number in numbers {
            // SAFETY: the caller's promise, and each number comes once.
            let is_odd = with_dtype!(matrices.run.dtype, T in [F64 f64, C128 c64] => unsafe {
                factorise_one::<T>(matrices, task, number)
            });
            _ = outcomes[number]
                .set(Outcome { has_failed: is_odd.is_none(), is_odd: is_odd == Some(true) });
        }
    })?;
    Ok(outcomes.into_iter().filter_map(OnceLock::into_inner).collect())
}

/// One matrix of a stack.
unsafe fn matrix<'a, T>(stack: Stack<'a>, number: usize) -> MatMut<'a, T> {
    let (start, Stack { rows, columns, .. }) = (stack.address(number) as *mut T, stack);
    // SAFETY: the caller's promise.
    unsafe { MatMut::from_raw_parts_mut(start, rows, columns, 1, rows as isize) }
}

/// Returns whether the rows were swapped an odd number of times, unless it fails.
unsafe fn factorise_one<T: Number>(
    matrices: Stack<'_>,
    task: Task<'_>,
    number: usize,
) -> Option<bool> {
    // SAFETY: the caller's promise.
    let of = |stack| unsafe { matrix::<T>(stack, number) };
    let set_reals = |stack, values: &mut dyn Iterator<Item = f64>| {
        // SAFETY: as above.
        let column = unsafe { matrix::<f64>(stack, number) }.col_mut(0);
        column.iter_mut().zip(values).for_each(|(to, value)| *to = value);
    };
    let mut a = of(matrices);
    match task {
        Task::Cholesky => a.copy_from(a.llt(Side::Lower).ok()?.L()),
        Task::Lu | Task::Solve(_) => {
            let lu = a.partial_piv_lu();
            // After a pivot of zero, the factors hold NaNs.
            let is_singular =
                lu.U().diagonal().column_vector().iter().any(|it| *it == T::zero_impl());
            match task {
                _ if is_singular => return None,
                Task::Solve(sides) => lu.solve_in_place(of(sides)),
                _ => a.copy_from(lu.U()),
            }
            return Some(is_odd(lu.P().arrays().0.to_vec()));
        }
        Task::Qr(q) => {
            let qr = a.qr();
            of(q).copy_from(if q.columns == q.rows { qr.compute_Q() } else { qr.compute_thin_Q() });
            a.subrows_mut(0, qr.thin_R().nrows()).copy_from(qr.thin_R());
        }
        Task::Svd { values, vectors: None } => {
            set_reals(values, &mut a.singular_values().ok()?.into_iter())
        }
        Task::Svd { values, vectors: Some([u, vh]) } => {
            let svd = if u.columns == u.rows { a.svd() } else { a.thin_svd() }.ok()?;
            set_reals(values, &mut svd.S().column_vector().iter().map(T::real_part_impl));
            of(u).copy_from(svd.U());
            of(vh).copy_from(svd.V().adjoint());
        }
        Task::Eigh { values, has_vectors: false } => {
            set_reals(values, &mut a.self_adjoint_eigenvalues(Side::Lower).ok()?.into_iter());
        }
        Task::Eigh { values, has_vectors: true } => {
            let eigen = a.self_adjoint_eigen(Side::Lower).ok()?;
            set_reals(values, &mut eigen.S().column_vector().iter().map(T::real_part_impl));
            a.copy_from(eigen.U());
        }
        Task::Eig { values, vectors } => {
            let eigen = T::eigen(Mat::as_ref(&a.to_owned()))?;
            // SAFETY: as above.
            let complex = |stack| unsafe { matrix::<c64>(stack, number) };
            complex(values).col_mut(0).copy_from(eigen.S().column_vector());
            vectors.inspect(|vectors| complex(*vectors).copy_from(eigen.U()));
        }
    }
    Some(false)
}

fn is_odd(mut permutation: Vec<usize>) -> bool {
    let mut is_odd = false;
    for place in 0..permutation.len() {
        while let home = permutation[place]
            && home != place
        {
            permutation.swap(place, home);
            is_odd = !is_odd;
        }
    }
    is_odd
}
