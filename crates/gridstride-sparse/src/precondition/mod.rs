//! What preconditioners are made of. Each takes a matrix that is scaled to a unit diagonal.

mod aggregation;
mod gauss_seidel;
mod prolongation;
mod spectrum;

use gridstride_macros::device;

pub use aggregation::Aggregates;
pub(crate) use gauss_seidel::Sweeps;
pub use prolongation::{smoother, tentative};
pub use spectrum::{bound_by_steps, noise, power_step, power_vectors, spectral_bound};

/// Puts the rows in an order that looks random. No two have the same priority, and none has zero.
#[device]
fn priority(row: usize) -> u32 {
    // Each step is a bijection that leaves zero in its place.
    let bits = (row as u32 + 1) * 0x9e37_79b1;
    let bits = (bits ^ (bits >> 15)) * 0x85eb_ca6b;
    let bits = (bits ^ (bits >> 13)) * 0xc2b2_ae35;
    bits ^ (bits >> 16)
}
