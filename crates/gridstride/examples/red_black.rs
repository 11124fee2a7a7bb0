//! Red-black Gauss-Seidel for −Δu = f on the unit cube, with over-relaxation.
//!
//! A point's neighbours all have the other colour, so each half of a sweep updates the grid in
//! place. `cargo run --release --example red_black`.

use std::f64::consts::PI;

use gridstride::{AtomicView, Buffer, Device, Max, Order, Result, View, device, kernel};

/// The solution. Its second differences are exact, so the grid's equations have it too.
#[device]
fn bump([i, j, k]: [usize; 3], cells: usize) -> (f64, f64) {
    let arch = |at: usize| (at * (cells - at)) as f64 / (cells * cells) as f64;
    let (x, y, z) = (arch(i), arch(j), arch(k));
    (x * y * z, 2.0 * (x * y + y * z + z * x))
}

/// Relaxes every other point of each line. Threads read what their neighbours own, so the grid is
/// made of atomic cells, whose relaxed loads and stores are plain ones.
#[kernel]
fn relax([i, j, pair]: [usize; 3], colour: usize, weight: f64, u: AtomicView<f64, 3>) {
    let (cells, k) = (u.shape()[2] - 1, 1 + 2 * pair + (i + j + colour) % 2);
    if k < cells {
        let at = |index: [usize; 3]| u[index].load(Order::RELAXED);
        let around = at([i - 1, j, k])
            + at([i + 1, j, k])
            + at([i, j - 1, k])
            + at([i, j + 1, k])
            + at([i, j, k - 1])
            + at([i, j, k + 1]);
        let balanced = (around + bump([i, j, k], cells).1 / (cells * cells) as f64) / 6.0;
        u[[i, j, k]] = weight.mul_add(balanced, (1.0 - weight) * at([i, j, k]));
    }
}

#[kernel]
fn error(index: [usize; 3], u: View<f64, 3>) -> f64 {
    (u[index] - bump(index, u.shape()[0] - 1).0).abs()
}

/// The greatest error after each `cells` sweeps, of which there are `rounds`.
fn solve(device: &Device, cells: usize, rounds: usize) -> Result<Vec<f64>> {
    let (shape, weight) = ([cells + 1; 3], 2.0 / (1.0 + (PI / cells as f64).sin()));
    let mut u = Buffer::zeros(device, shape.iter().product())?;
    // The launches are short, so they go to a GPU as one graph.
    let (mut round, error) = device.capture(|stream| {
        for half in 0..2 * cells {
            let lines = [1..cells, 1..cells, 0..cells / 2];
            relax::launch(stream, lines, (half % 2, weight, u.view_mut(shape)?))?;
        }
        error::reduce(stream, shape, Max, (u.view(shape)?,))
    })?;
    (0..rounds).map(|_| round.replay().and_then(|()| error.read())).collect()
}

fn main() -> Result<()> {
    const CELLS: usize = 64;
    for (round, error) in solve(&Device::from_env()?, CELLS, 5)?.into_iter().enumerate() {
        println!("{:3} sweeps: error {error:.1e}", (round + 1) * CELLS);
    }
    Ok(())
}

#[cfg(test)]
pub fn check(device: &Device) -> Result<()> {
    let errors = solve(device, 9, 4)?;
    assert!(errors[0] > 1e-6 && errors[3] < 1e-10, "{errors:?}");
    Ok(())
}
