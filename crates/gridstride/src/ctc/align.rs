//! Forced alignment.

use gridstride_kernels::ctc::{Transcripts, WILDCARD, best_paths};

use super::scores::{Scores, meaningless};
use super::targets::{Labels, Targets};
use crate::array::{Error, Result, ensure};

pub(super) const NAME: &str = "ctc.align";

/// The options of [`align`].
#[derive(Clone, Copy, Debug)]
pub struct AlignOptions {
    wildcard: Option<usize>,
    memory: usize,
}

impl Default for AlignOptions {
    fn default() -> Self {
        Self { wildcard: None, memory: 384 << 20 }
    }
}

impl AlignOptions {
    /// The label that stands for any speech, of one frame or more. It need not be a class.
    #[must_use]
    pub fn wildcard(self, label: usize) -> Self {
        Self { wildcard: Some(label), ..self }
    }

    /// About how many bytes the lattice may take: 384 MiB by default. One that needs more takes up to
    /// twice the time, and its result is the same.
    #[must_use]
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }
}

/// The likeliest path that spells one item's target.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Alignment {
    /// The blank or the label that each frame has.
    pub path: Vec<usize>,
    /// The log-probability of that in each frame.
    pub frame_scores: Vec<f64>,
    /// Their sum.
    pub score: f64,
    /// The frames of each label of the target.
    pub spans: Vec<Span>,
}

/// The frames of one label.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Span {
    /// The label.
    pub token: usize,
    /// Its first frame.
    pub start: usize,
    /// The frame after its last.
    pub end: usize,
    /// The mean of its probability in those.
    pub score: f64,
}

/// The frames of several labels.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Word {
    /// The labels.
    pub tokens: Vec<usize>,
    /// The first frame of the first.
    pub start: usize,
    /// The frame after the last of the last.
    pub end: usize,
    /// The mean of their probability in their own frames.
    pub score: f64,
}

impl Word {
    pub(super) fn of(spans: &[Span]) -> Option<Self> {
        let frames = |span: &Span| (span.end - span.start) as f64;
        let total: f64 = spans.iter().map(|span| span.score * frames(span)).sum();
        Some(Self {
            tokens: spans.iter().map(|span| span.token).collect(),
            start: spans.first()?.start,
            end: spans.last()?.end,
            score: total / spans.iter().map(frames).sum::<f64>(),
        })
    }
}

impl Alignment {
    /// The runs of labels between those that are the `delimiter`.
    pub fn words(&self, delimiter: usize) -> Vec<Word> {
        self.spans.split(|span| span.token == delimiter).filter_map(Word::of).collect()
    }

    fn along(states: &[u32], scores: &[f64], labels: &[usize], blank: usize) -> Self {
        let label = |state: u32| (state % 2 == 1).then(|| labels[state as usize / 2]);
        let (mut spans, mut start) = (Vec::with_capacity(labels.len()), 0);
        for run in states.chunk_by(|a, b| a == b) {
            let end = start + run.len();
            if let Some(token) = label(run[0]) {
                let total: f64 = scores[start..end].iter().map(|it| it.exp()).sum();
                spans.push(Span { token, start, end, score: total / run.len() as f64 });
            }
            start = end;
        }
        let path = states.iter().map(|&state| label(state).unwrap_or(blank)).collect();
        Self {
            path,
            frame_scores: scores.to_vec(),
            score: scores.iter().fold(0.0, |a, b| a + b),
            spans,
        }
    }
}

/// Aligns each item to its target, and waits. An item that has no path fails alone.
pub fn align(
    scores: &Scores<'_>,
    targets: &Targets<'_>,
    AlignOptions { wildcard, memory }: AlignOptions,
) -> Result<Vec<Result<Alignment>>> {
    let (batch, frames) = scores.checked(NAME, true)?;
    ensure!(wildcard != Some(batch.blank), Value, "{NAME}: the wildcard is the blank");
    let Labels { labels, lengths, starts, .. } = targets.checked(&batch, true, wildcard)?;
    let (all, frames) = (labels.into_sizes(), frames.into_sizes());
    let targets =
        starts.iter().zip(lengths.into_sizes()).map(|(&at, len)| &all[at as usize..][..len]);
    let targets = Vec::from_iter(targets);

    // What cannot fit is not searched.
    let needed =
        |labels: &[usize]| labels.len() + labels.windows(2).filter(|it| it[0] == it[1]).count();
    let class = |&label: &usize| if Some(label) == wildcard { WILDCARD } else { label as u32 };
    let classes = targets.iter().zip(&frames).map(|(labels, &frames)| {
        labels
            .iter()
            .take(if needed(labels) > frames { 0 } else { labels.len() })
            .map(class)
            .collect()
    });
    let transcripts =
        Transcripts { labels: &Vec::from_iter(classes), frames: &frames, blank: batch.blank };
    // SAFETY: the scores are locked, and the labels were checked.
    let paths = batch.surveyed(&frames, |scores, _| unsafe {
        Ok(best_paths(batch.array.stream(), scores, transcripts, memory)?)
    })?;

    let finish = |(item, (labels, &frames)): (usize, (&&[usize], &usize))| {
        let own = item * batch.rows().frames..item * batch.rows().frames + frames;
        let (states, scores) = (&paths.states[own.clone()], &paths.scores[own]);
        let problem = if needed(labels) > frames {
            format!("its target needs {} frames, but it has {frames}", needed(labels))
        } else if let Some(frame) = scores.iter().position(|it| it.is_nan()) {
            return Err(meaningless(NAME, item, frame));
        } else if paths.origins[item] != 0 || scores.contains(&f64::NEG_INFINITY) {
            "every path that spells its target has a probability of zero".to_owned()
        } else {
            return Ok(Alignment::along(states, scores, labels, batch.blank));
        };
        Err(Error::Value(format!("{NAME}: item {item}: {problem}")))
    };
    Ok(targets.iter().zip(&frames).enumerate().map(finish).collect())
}
