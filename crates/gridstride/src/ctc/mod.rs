#![doc = include_str!("../../docs/ctc.md")]

mod align;
mod decode;
mod guided;
mod hot_words;
mod loss;
mod scores;
mod spelling;
mod subtitles;
mod targets;
mod trail;
mod transcript;
mod vocabulary;

pub use align::{AlignOptions, Alignment, Span, Word, align};
pub use decode::{DecodeOptions, Decoder, Hypothesis, decode};
pub use gridstride_kernels::ctc::{MAX_BEAM, Reduction};
pub use guided::Scorer;
pub use hot_words::HotWords;
#[doc(hidden)]
pub use loss::{Lattice, loss_into};
pub use loss::{LossOptions, loss, loss_and_grad};
pub use scores::{Integers, Layout, Scores};
pub use subtitles::{SubtitleFile, TimedText, TimedWord};
pub use targets::Targets;
pub use transcript::Transcript;
pub use vocabulary::Vocabulary;
