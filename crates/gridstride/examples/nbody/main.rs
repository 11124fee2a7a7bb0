//! A cloud of bodies collapses under its own gravity, and keeps its energy.
//!
//! `cargo run --release --example nbody`, with `GRIDSTRIDE_DEVICE` set to `cpu`, `cuda` or `sim`.

mod gravity;

use gravity::{Body, SOFTENING, TILE, accelerate};
use gridstride::{Buffer, Device, Philox, Result, Sum, Teams, kernel};

const STEP: f32 = 0.01;

#[kernel]
fn scatter(i: usize, rng: Philox, mass: f32, body: &mut Body) {
    for axis in 0..3 {
        body.position[axis] = 2.0 * rng.uniform_f32(3 * i + axis) - 1.0;
    }
    body.mass = mass;
}

#[kernel]
fn drift(i: usize, velocities: &[[f32; 3]], body: &mut Body) {
    for axis in 0..3 {
        body.position[axis] += 0.5 * STEP * velocities[i][axis];
    }
}

#[kernel]
fn kick(i: usize, accelerations: &[[f32; 3]], velocity: &mut [f32; 3]) {
    for axis in 0..3 {
        velocity[axis] += STEP * accelerations[i][axis];
    }
}

/// A body's kinetic energy, and its half of each pair's potential energy.
#[kernel]
fn energies(i: usize, bodies: &[Body], velocities: &[[f32; 3]]) -> [f64; 2] {
    let (own, [u, v, w], mut potential) = (bodies[i], velocities[i], 0.0);
    for k in 0..bodies.len() {
        let mut squared = SOFTENING;
        for axis in 0..3 {
            squared += (bodies[k].position[axis] - own.position[axis]).powi(2);
        }
        potential -= if k == i { 0.0 } else { bodies[k].mass * squared.rsqrt() };
    }
    [(0.5 * own.mass * (u * u + v * v + w * w)) as f64, (0.5 * own.mass * potential) as f64]
}

/// The kinetic and the potential energy, before and after `steps` steps of the leapfrog method.
fn simulate(device: &Device, tiles: usize, steps: usize) -> Result<[[f64; 2]; 2]> {
    let (count, teams) = (tiles * TILE, Teams::new(tiles).size(TILE));
    let (mut bodies, mut velocities) =
        (Buffer::zeros(device, count)?, Buffer::zeros(device, count)?);
    let mut accelerations = Buffer::zeros(device, count)?;
    scatter::launch(device, count, (Philox::new(1), 1.0 / count as f32, &mut bodies))?;

    let before = energies::reduce(device, count, Sum, (&bodies, &velocities))?;
    for _ in 0..steps {
        drift::launch(device, count, (&velocities, &mut bodies))?;
        accelerate::launch(device, teams, (&bodies, TILE, accelerations.rows(TILE)))?;
        kick::launch(device, count, (&accelerations, &mut velocities))?;
        drift::launch(device, count, (&velocities, &mut bodies))?;
    }
    let after = energies::reduce(device, count, Sum, (&bodies, &velocities))?;
    Ok([before.read()?, after.read()?])
}

fn main() -> Result<()> {
    for [kinetic, potential] in simulate(&Device::from_env()?, 8, 100)? {
        println!("kinetic {kinetic:.6} + potential {potential:.6} = {:.6}", kinetic + potential);
    }
    Ok(())
}

#[cfg(test)]
pub fn check(device: &Device) -> Result<()> {
    let [before, after] = simulate(device, 2, 8)?;
    let (gained, lost) = (after[0] - before[0], before[1] - after[1]);
    assert!(gained > 1e-4 && (gained / lost - 1.0).abs() < 2e-3, "{gained} and {lost}");
    Ok(())
}
