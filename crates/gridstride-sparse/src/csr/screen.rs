//! A look at a square matrix where it is, which spares a sound one the trip to the host.

use gridstride_macros::{device, kernel};
use gridstride_runtime::{Result, Sum};

use super::{Csr, Entries};

impl Csr {
    /// Whether its diagonal has one sign in all rows that are not empty, and no entry differs from
    /// its mirror image by more than `slack` times the larger of itself and the geometric mean of
    /// their diagonal entries. Its columns ascend. It waits.
    pub fn looks_definite(&self, slack: f64) -> Result<bool> {
        let counts =
            judge_row::reduce(&self.stream, self.rows(), (Sum, Sum, Sum), (self.entries(), slack));
        let (positive, negative, flaws) = counts?.read()?;
        Ok(flaws == 0 && positive.min(negative) == 0)
    }
}

#[device]
fn element(a: Entries, row: usize, column: usize) -> f64 {
    let (mut low, mut high) = (a.offsets[row], a.offsets[row + 1]);
    while low < high {
        let middle = low + (high - low) / 2;
        if a.columns[middle] as usize == column {
            return a.values[middle];
        }
        if (a.columns[middle] as usize) < column {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    0.0
}

/// Returns whether the diagonal is positive, whether it is negative, and the number of flaws.
#[kernel]
fn judge_row(row: usize, a: Entries, slack: f64) -> (usize, usize, usize) {
    let (own, mut flaws) = (element(a, row, row), 0);
    a.for_each(row, |column, value| {
        let mean = own.abs().sqrt() * element(a, column, column).abs().sqrt();
        let is_mirrored = (value - element(a, column, row)).abs() <= slack * value.abs().max(mean);
        flaws += (!is_mirrored || (own == 0.0 && value != 0.0)) as usize;
    });
    ((own > 0.0) as usize, (own < 0.0) as usize, flaws)
}
