//! Recovers the conductivity of a plate from its temperatures, by differentiating through the solve.
//!
//! The plate is a grid of cells whose rim is kept cold. Each experiment heats it somewhere else, and
//! measures every cell. The unknowns are the logarithms of the cells' conductivities.

use gridstride::array::{Result, concat};
use gridstride::autograd::value_and_grad;
use gridstride::nn::{Reduction, mse_loss};
use gridstride::random::Generator;
use gridstride::solve::{Control, Options, Params, Solver};
use gridstride::sparse::CsrArray;
use gridstride::{Array, DType, Device, s};

/// The finite-volume matrix of `-div(k grad u)`, for a square array of `log k`.
fn diffusion(log_k: &Array) -> Result<CsrArray> {
    let (k, cells) = (log_k.exp()?, log_k.size());
    let numbers = Array::arange(k.stream(), 0, cells, 1, DType::I64)?
        .reshape(&[-1, k.shape()[1] as isize])?;
    let (mut rows, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
    let mut enter = |row: &Array, column: &Array, value: &Array| -> Result<()> {
        rows.push(row.reshape(&[-1])?);
        columns.push(column.reshape(&[-1])?);
        values.push(value.reshape(&[-1])?);
        Ok(())
    };
    for (k, numbers) in [(k.matrix_transpose()?, numbers.matrix_transpose()?), (k, numbers)] {
        // Two half cells in series conduct as the harmonic mean does.
        let face = (2 / (k.index(s![..-1])?.reciprocal()? + k.index(s![1..])?.reciprocal())?)?;
        let (low, high) = (numbers.index(s![..-1])?, numbers.index(s![1..])?);
        for (own, other) in [(&low, &high), (&high, &low)] {
            enter(own, own, &face)?;
            enter(own, other, &face.negative()?)?;
        }
        for rim in [0, -1] {
            let own = numbers.index(s![rim])?;
            enter(&own, &own, &(k.index(s![rim])? * 2)?)?;
        }
    }
    CsrArray::from_coo(
        (cells, cells),
        &concat(&rows, 0)?,
        &concat(&columns, 0)?,
        &concat(&values, 0)?,
    )
}

/// The temperatures for each column of `heat`.
fn temperatures(log_k: &Array, heat: &Array) -> Result<Array> {
    let a = diffusion(log_k)?;
    let mut solver = Solver::new(&a, Options::default())?;
    Ok(solver.solve_array(heat, None, &Params::default().rtol(1e-10), |_| Control::Continue)?.0)
}

/// The greatest error in `log k` before and after so many `steps`, on a grid with this `side`.
pub fn recover(device: &Device, side: usize, steps: usize) -> Result<[f64; 2]> {
    let along = Array::linspace(device, -1.0, 1.0, side, true, DType::F64)?;
    let distance = ((along.index(s![.., NewAxis])? - 0.3)?.square()? + (&along + 0.2)?.square())?;
    let truth = (distance * -6.0)?.exp()?;
    let heat = Generator::new(0).normal(device, &[side * side, 8], 0.0, 1.0, DType::F64)?;
    let measured = temperatures(&truth, &heat)?;

    // Adam, with a step that shrinks.
    let zeros = || Array::zeros(device, &[side, side], DType::F64);
    let (mut log_k, mut mean, mut square) = (zeros()?, zeros()?, zeros()?);
    let error = |log_k: &Array| (log_k - &truth)?.abs()?.max(..)?.item::<f64>();
    let before = error(&log_k)?;
    for step in 1..=steps {
        let (misfit, [slope]) = value_and_grad([&log_k], |[log_k]| {
            mse_loss(&temperatures(log_k, &heat)?, &measured, Reduction::Mean)
        })?;
        mean = ((mean * 0.9)? + &slope * 0.1)?;
        square = ((square * 0.9)? + slope.square()? * 0.1)?;
        let rate = 0.1 * (1.0 - step as f64 / (steps + 1) as f64);
        log_k = (&log_k - (&mean * rate)? / (square.sqrt()? + 1e-12))?;
        if step % (steps / 10).max(1) == 0 {
            let misfit = misfit.item::<f64>()?;
            println!("step {step:4}: misfit {misfit:.2e}, error in log k {:.4}", error(&log_k)?);
        }
    }
    Ok([before, error(&log_k)?])
}

fn main() -> Result<()> {
    let [before, after] = recover(&Device::from_env()?, 24, 400)?;
    println!("the greatest error in log k fell from {before:.3} to {after:.4}");
    Ok(())
}
