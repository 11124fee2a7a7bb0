//! How a gradient moves a parameter. The rules and the defaults are PyTorch's.

use gridstride_kernels::nn::{Adam, Descent, Update};

use crate::array::{Result, ensure};

/// Stochastic gradient descent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sgd {
    rate: f64,
    momentum: f64,
    dampening: f64,
    weight_decay: f64,
    is_nesterov: bool,
}

/// Adam, with a decay of the weights that is apart from the gradient.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamW {
    rate: f64,
    betas: [f64; 2],
    epsilon: f64,
    weight_decay: f64,
}

/// Either of them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Method {
    Sgd(Sgd),
    AdamW(AdamW),
}

impl Sgd {
    /// With this learning rate, and no momentum or decay.
    pub fn new(rate: f64) -> Self {
        Self { rate, momentum: 0.0, dampening: 0.0, weight_decay: 0.0, is_nesterov: false }
    }

    /// The share of the velocity that stays with each step.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// The share of each gradient but the first that the velocity does not gain.
    #[must_use]
    pub fn dampening(self, dampening: f64) -> Self {
        Self { dampening, ..self }
    }

    /// Adds the weight times this to its gradient.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    /// Looks ahead by the momentum.
    #[must_use]
    pub fn nesterov(self, is_nesterov: bool) -> Self {
        Self { is_nesterov, ..self }
    }
}

impl AdamW {
    /// With this learning rate, betas of 0.9 and 0.999, an epsilon of 1e-8 and a decay of 0.01.
    pub fn new(rate: f64) -> Self {
        Self { rate, betas: [0.9, 0.999], epsilon: 1e-8, weight_decay: 0.01 }
    }

    /// What stays of the mean gradient, and of its mean square, with each step.
    #[must_use]
    pub fn betas(self, mean: f64, square: f64) -> Self {
        Self { betas: [mean, square], ..self }
    }

    /// What is added to the root of the mean square.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Each step takes this times the learning rate off each weight, as a share of it.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }
}

impl From<Sgd> for Method {
    fn from(it: Sgd) -> Self {
        Self::Sgd(it)
    }
}

impl From<AdamW> for Method {
    fn from(it: AdamW) -> Self {
        Self::AdamW(it)
    }
}

fn check_within(method: &str, values: &[(&str, f64, f64)]) -> Result<()> {
    for &(what, value, end) in values {
        let limit = if end.is_finite() { format!("below {end}") } else { "finite".to_owned() };
        ensure!(
            (0.0..end).contains(&value),
            Value,
            "{method}: {what} is {value}, but must be at least 0 and {limit}"
        );
    }
    Ok(())
}

impl Method {
    pub(super) fn rate(self) -> f64 {
        let (Self::Sgd(Sgd { rate, .. }) | Self::AdamW(AdamW { rate, .. })) = self;
        rate
    }

    pub(super) fn with_rate(self, rate: f64) -> Self {
        match self {
            Self::Sgd(it) => Sgd { rate, ..it }.into(),
            Self::AdamW(it) => AdamW { rate, ..it }.into(),
        }
    }

    pub(super) fn checked(self) -> Result<Self> {
        let any = f64::INFINITY;
        match self {
            Self::Sgd(Sgd { rate, momentum, dampening, weight_decay, is_nesterov }) => {
                let shared =
                    [("the learning rate", rate, any), ("the weight decay", weight_decay, any)];
                check_within("SGD", &shared)?;
                check_within(
                    "SGD",
                    &[("the momentum", momentum, any), ("the dampening", dampening, any)],
                )?;
                ensure!(
                    !is_nesterov || momentum > 0.0 && dampening == 0.0,
                    Value,
                    "SGD: Nesterov's method needs momentum, and no dampening"
                );
            }
            Self::AdamW(AdamW { rate, betas, epsilon, weight_decay }) => {
                check_within(
                    "AdamW",
                    &[("the learning rate", rate, any), ("the weight decay", weight_decay, any)],
                )?;
                check_within(
                    "AdamW",
                    &[("a beta", betas[0], 1.0), ("a beta", betas[1], 1.0), ("eps", epsilon, any)],
                )?;
            }
        }
        Ok(self)
    }

    /// The names of the arrays that it keeps for a parameter, and those that it could.
    pub(super) fn moments(self) -> [&'static [&'static str]; 2] {
        match self {
            Self::Sgd(it) if it.momentum == 0.0 => [&[], &["velocity"]],
            Self::Sgd(_) => [&["velocity"]; 2],
            Self::AdamW(_) => [&["mean", "square"]; 2],
        }
    }

    /// The step with this number, from 1 on, for a parameter whose moments may be new.
    pub(super) fn update(self, step: u64, is_new: bool) -> Update {
        match self {
            Self::Sgd(Sgd { rate, momentum, dampening, weight_decay: decay, is_nesterov }) => {
                let gain = if is_new { 1.0 } else { 1.0 - dampening };
                let descent = Descent { rate, decay, momentum, gain, is_nesterov };
                if momentum == 0.0 { Update::Plain(descent) } else { Update::Momentum(descent) }
            }
            Self::AdamW(AdamW { rate, betas, epsilon, weight_decay }) => {
                let [mean, square] = betas.map(|it| 1.0 - it.powf(step as f64));
                Update::Adam(Adam {
                    kept: 1.0 - rate * weight_decay,
                    gains: betas.map(|it| 1.0 - it),
                    rate: rate / mean,
                    correction: square.sqrt().recip(),
                    epsilon,
                })
            }
        }
    }
}
