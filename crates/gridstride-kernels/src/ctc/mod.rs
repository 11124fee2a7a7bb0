//! Connectionist temporal classification: the loss, forced alignment and decoding.
//!
//! A target of `L` labels has `L + 1` *pairs* of states: the blank before a label, and that label.
//! The last pair has only its blank. In each frame a path stays where it is, or moves one state on,
//! or *skips* the blank between two labels that differ. It starts in the first blank. Each item's
//! frames are followed by *neutral* ones that allow only blanks, so every path ends in the last blank.
//!
//! A state depends only on its own pair and the one before. So a window of pairs can go through `k`
//! frames alone, after which all but its first `k` pairs are right. That is how the threads of the
//! loss and of alignment avoid waiting for each other in every frame.
//!
//! # Safety
//!
//! For every function: the inputs hold values of their dtypes, which nothing writes, and nothing else
//! uses the outputs.
#![allow(clippy::missing_safety_doc)]

mod beam;
mod emissions;
mod frames;
mod gradient;
mod loss;
mod softmax;
mod sweep;
mod targets;
mod viterbi;
mod weight;
mod window;

pub use beam::{Beams, MAX_BEAM, Prefix, Step, log_sum, name_after};
pub use frames::{Frame, Rows, Scores, survey};
pub use loss::{Lattice, Reduction, Wanted, loss, loss_and_gradient};
pub use targets::Targets;
pub use viterbi::{Paths, Transcripts, WILDCARD, best_paths};

/// The most frames, classes and labels of an item, and the most items.
pub const MAX_LEN: usize = 1 << 30;
