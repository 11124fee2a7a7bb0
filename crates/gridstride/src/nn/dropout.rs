//! Drops elements at random.

use super::real;
use crate::array::trace::fused;
use crate::array::{self, Array, Result, ensure, where_};
use crate::random::Generator;

pub(super) fn check_probability(name: &str, probability: f64) -> Result<()> {
    ensure!(
        (0.0..=1.0).contains(&probability),
        Value,
        "{name}: the probability {probability} is not within 0 and 1"
    );
    Ok(())
}

/// Zeros each element with this probability, and scales the others up so that the mean stays.
///
/// No mask is stored, since the backward pass draws the same numbers again. They are the same on every
/// device, and in every dtype.
pub fn dropout(x: &Array, probability: f64, generator: &Generator) -> Result<Array> {
    const NAME: &str = "dropout";
    check_probability(NAME, probability)?;
    if probability == 0.0 {
        return real(NAME, x);
    }
    fused(NAME, [x], |[x]| {
        let x = real(NAME, x)?;
        let least = (probability * (1_u64 << 63) as f64) as u64;
        let is_kept = array::greater_equal((generator.bits(x.stream(), &x.shape)? >> 1)?, least)?;
        where_(
            &is_kept,
            (&x * if probability < 1.0 { (1.0 - probability).recip() } else { 0.0 })?,
            0,
        )
    })
}
