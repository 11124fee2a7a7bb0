#![doc = include_str!("../../docs/training.md")]

pub(crate) mod autocast;
mod clip;
mod methods;
mod optimizer;
mod scale;
mod state;

pub use autocast::autocast;
pub use clip::clip_grad_norm;
pub use methods::{AdamW, Method, Sgd};
pub use optimizer::Optimizer;
pub use scale::LossScale;
