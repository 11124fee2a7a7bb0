//! Dynamic loss scaling (Micikevicius and others, 2018).

use crate::array::{Result, ensure};

/// What the loss is multiplied by, so that small gradients do not vanish in `f16`.
///
/// A step whose gradients are not finite is skipped, and halves it. Enough others in a row double it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LossScale {
    pub(super) factor: f64,
    interval: u64,
    /// The steps since it last changed.
    pub(super) streak: u64,
}

impl Default for LossScale {
    fn default() -> Self {
        Self { factor: 65536.0, interval: 2000, streak: 0 }
    }
}

impl LossScale {
    /// Beyond these, `f32` could not hold a scaled loss or its gradients.
    const LIMITS: [f64; 2] = [1.0 / (1_u64 << 60) as f64, (1_u64 << 60) as f64];

    /// What it starts as, by default 65536. A power of two changes no digits.
    #[must_use]
    pub fn initial(self, factor: f64) -> Self {
        Self { factor, ..self }
    }

    /// The number of steps after which it doubles, by default 2000.
    #[must_use]
    pub fn growth_interval(self, interval: u64) -> Self {
        Self { interval, ..self }
    }

    pub(super) fn checked(self) -> Result<Self> {
        let ([least, most], factor) = (Self::LIMITS, self.factor);
        ensure!(
            (least..=most).contains(&factor),
            Value,
            "the loss scale is {factor}, but must be from 2^-60 to 2^60"
        );
        ensure!(self.interval > 0, Value, "the loss scale's growth interval is 0");
        Ok(self)
    }

    pub(super) fn resumed(self, factor: f64, streak: u64) -> Result<Self> {
        Self { factor, streak: streak.min(self.interval), ..self }.checked()
    }

    pub(super) fn note_step(&mut self, is_finite: bool) {
        self.streak += 1;
        if !is_finite || self.streak >= self.interval {
            let factor = self.factor * if is_finite { 2.0 } else { 0.5 };
            (self.factor, self.streak) = (factor.clamp(Self::LIMITS[0], Self::LIMITS[1]), 0);
        }
    }
}
