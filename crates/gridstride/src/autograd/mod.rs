#![doc = include_str!("../../docs/autograd.md")]

mod backward;
mod check;
mod checkpoint;
mod custom;
pub(crate) mod draws;
pub(crate) mod escapes;
mod functional;
pub(crate) mod graph;
mod leaves;
pub(crate) mod mode;
mod pass;
mod step;
mod sums;
pub(crate) mod tape;
mod writes;

pub use backward::Keep;
pub use check::Check;
pub use checkpoint::checkpoint;
pub use custom::custom;
pub(crate) use custom::opaque;
pub(crate) use escapes::note_escape;
pub use functional::{Pullback, grad, value_and_grad, vjp};
pub use mode::{is_recording, no_grad};
pub use step::Backward;
pub(crate) use step::{Step, records};
pub(crate) use sums::narrowed;
