//! Plain conjugate gradients on a tridiagonal matrix, with the matrix and the vectors in any float.
//!
//! Sums are wide, so `f16` gets as close as its 11 bits allow, and does not overflow on the way.
//! `cargo run --release --example half_cg`.

use gridstride::{
    Buffer, Device, Float, InPlace, Num, Result, Scalar, Sum, View, bf16, device, f16, kernel,
};

/// Row `i` of the product with a matrix whose rows each hold the three entries around the diagonal.
#[device]
fn row_product<T: Float>(i: usize, a: View<T, 2>, x: &[T]) -> T::Wide {
    let mut sum = T::Wide::ZERO;
    for column in i.saturating_sub(1)..x.len().min(i + 2) {
        sum += a[[i, column + 1 - i]].wide() * x[column].wide();
    }
    sum
}

/// Sets `q` to `A p`, and returns the terms of `p · q`.
#[kernel]
fn product<T: Float>(i: usize, a: View<T, 2>, p: &[T], q: &mut T) -> T::Wide {
    *q = T::narrow(row_product(i, a, p));
    p[i].wide() * q.wide()
}

#[kernel]
fn axpy<T: Float>(a: T, x: T, y: T) -> T {
    a.mul_add(x, y)
}

#[kernel]
fn square<T: Float>(x: T) -> T {
    x * x
}

#[kernel]
fn squared_residual<T: Float>(i: usize, a: View<T, 2>, x: &[T], b: &[T]) -> f64 {
    ((b[i].wide() - row_product(i, a, x)) as f64).powi(2)
}

/// The number of iterations until the recurrence reaches `tolerance`, and the true residual then.
fn solve<T: Float>(device: &Device, rows: usize, tolerance: f64) -> Result<(usize, f64)> {
    let entries = Buffer::from_slice(device, &[-1.0, 3.0, -1.0].map(f64::cast::<T>).repeat(rows))?;
    let b = Vec::from_iter((0..rows).map(|i| (10.0 * (i as f64 * i as f64).sin()).cast::<T>()));
    let copy = || Buffer::from_slice(device, &b);
    let (a, b, mut r, mut p) = (entries.view([rows, 3])?, copy()?, copy()?, copy()?);
    let (mut x, mut q) = (Buffer::<T>::zeros(device, rows)?, Buffer::zeros(device, rows)?);
    let squares =
        |v: &Buffer<T>| square::reduce(device, Sum, (v,))?.read().map(T::Wide::cast::<f64>);

    let (first, mut iterations) = (squares(&b)?, 0);
    let mut old = first;
    while old > tolerance * tolerance * first && iterations < 100 {
        let step = old / product::reduce(device, rows, Sum, (a, &p, &mut q))?.read()?.cast::<f64>();
        axpy::map(device, (step.cast::<T::Wide>(), &p, InPlace), &mut x)?;
        axpy::map(device, ((-step).cast::<T::Wide>(), &q, InPlace), &mut r)?;
        let new = squares(&r)?;
        axpy::map(device, ((new / old).cast::<T::Wide>(), InPlace, &r), &mut p)?;
        (old, iterations) = (new, iterations + 1);
    }
    let left = squared_residual::reduce(device, rows, Sum, (a, &x, &b))?.read()?;
    Ok((iterations, (left / first).sqrt()))
}

fn main() -> Result<()> {
    let device = Device::from_env()?;
    let solvers = [solve::<f64>, solve::<f32>, solve::<f16>, solve::<bf16>];
    for (name, solve) in ["f64", "f32", "f16", "bf16"].into_iter().zip(solvers) {
        let (iterations, residual) = solve(&device, 1 << 20, 1e-4)?;
        println!("{name:>4}: {iterations} iterations, relative residual {residual:.1e}");
    }
    Ok(())
}

#[cfg(test)]
pub fn check(device: &Device) -> Result<()> {
    // The sum of the squares of b is beyond f16's range.
    let (wide, half) = (solve::<f64>(device, 2000, 1e-4)?, solve::<f16>(device, 2000, 1e-4)?);
    assert!(wide.1 < 1e-4 && half.1 < 2e-3 && half.0 <= wide.0 + 1, "{wide:?} and {half:?}");
    Ok(())
}
