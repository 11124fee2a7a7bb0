//! Conjugate gradients with fused passes: many iterations in one launch, or across ranks.

pub mod batch;
pub mod cg;
pub mod narrow;
pub mod passes;

use gridstride_runtime::{Buffer, Result};

/// The most scalars that a kernel leaves for the host.
const REPORT_LEN: usize = 8;

/// Waits for them.
fn read_report(report: &Buffer<f64>) -> Result<[f64; REPORT_LEN]> {
    let mut scalars = [0.0; REPORT_LEN];
    report.copy_to_slice(&mut scalars).map(|()| scalars)
}
