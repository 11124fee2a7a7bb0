//! Greedy decoding and prefix beam search, at once or chunk by chunk.

use std::sync::Arc;

use gridstride_kernels::ctc::{Beams, Frame, MAX_BEAM, Step};
use rayon::prelude::*;

use super::guided::{Guided, Scorer};
use super::scores::{Batch, Scores, meaningless};
use super::trail::Trail;
use crate::array::{Result, SortOrder, ensure, fail};
use crate::{DType, DeviceId, s};

const NAME: &str = "ctc.decode";
/// A search goes through so many frames at once that it holds about this many steps or scores.
const PIECE: usize = 1 << 24;

/// The options of [`decode`] and of a [`Decoder`].
#[derive(Clone)]
pub struct DecodeOptions {
    beam: usize,
    scorers: Vec<Arc<dyn Scorer>>,
    cutoff: f64,
}

impl Default for DecodeOptions {
    fn default() -> Self {
        Self { beam: 1, scorers: Vec::new(), cutoff: 15.0 }
    }
}

impl DecodeOptions {
    /// How many prefixes are kept, up to [`MAX_BEAM`]. With 1, the default, and no scorer, each
    /// frame's best class is taken.
    #[must_use]
    pub fn beam(self, beam: usize) -> Self {
        Self { beam, ..self }
    }

    /// Adds a scorer, in its state for no tokens. It needs scores on `cpu`.
    #[must_use]
    pub fn scorer(mut self, scorer: Arc<dyn Scorer>) -> Self {
        self.scorers.push(scorer);
        self
    }

    /// Scorers are not asked about a class whose log-probability is more than this below the frame's
    /// best: 15 by default.
    #[must_use]
    pub fn cutoff(self, cutoff: f64) -> Self {
        Self { cutoff, ..self }
    }
}

/// What an item may spell.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hypothesis {
    /// The labels, without blanks.
    pub tokens: Vec<usize>,
    /// The frame in which each starts.
    pub frames: Vec<usize>,
    /// The log-probability of the paths that spell them and stayed in the beam, plus what the scorers
    /// gave. For greedy decoding it is that of the one path.
    pub score: f64,
}

impl Hypothesis {
    fn new((trail, score): (&Trail, f64)) -> Self {
        let (tokens, frames) = trail.unwind();
        Self { tokens, frames, score }
    }
}

/// The hypotheses of each item, the best first. It waits.
pub fn decode(scores: &Scores<'_>, options: DecodeOptions) -> Result<Vec<Vec<Hypothesis>>> {
    let mut decoder = Decoder::new(options)?;
    decoder.feed(scores)?;
    decoder.hypotheses(MAX_BEAM)
}

/// Decodes a batch whose frames come in chunks. How they are cut changes nothing.
pub struct Decoder {
    options: DecodeOptions,
    /// The number of frames that each item has had.
    elapsed: Vec<usize>,
    /// What the first chunk was like, and the search since then.
    state: Option<(Kind, Search)>,
    /// Whether a scorer or the device failed in the middle of a chunk.
    is_broken: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Kind {
    items: usize,
    classes: usize,
    blank: usize,
    device: DeviceId,
}

enum Search {
    Greedy(Vec<Greedy>),
    /// With a trail for each prefix of each item.
    Beam(Beams, Vec<Trail>),
    Guided(Vec<Guided>),
}

#[derive(Clone, Default)]
struct Greedy {
    trail: Trail,
    score: f64,
    previous: Option<usize>,
}

impl Decoder {
    /// A decoder that has had no frames.
    pub fn new(options: DecodeOptions) -> Result<Self> {
        let DecodeOptions { beam, cutoff, .. } = options;
        ensure!(
            (1..=MAX_BEAM).contains(&beam),
            Value,
            "{NAME}: the beam is {beam}, not from 1 to {MAX_BEAM}"
        );
        ensure!(cutoff >= 0.0, Value, "{NAME}: the cutoff is {cutoff}, but must be 0 or more");
        Ok(Self { options, elapsed: Vec::new(), state: None, is_broken: false })
    }

    /// Goes through the next frames, and waits. Scores that it refuses leave it as it was.
    pub fn feed(&mut self, scores: &Scores<'_>) -> Result<()> {
        self.check_whole()?;
        let (batch, lengths) = scores.checked(NAME, true)?;
        let (rows, lengths) = (batch.rows(), lengths.into_sizes());
        let (items, classes, device) = (rows.items, rows.classes, batch.array.device());
        let kind = Kind { items, classes, blank: batch.blank, device };
        ensure!(
            self.state.as_ref().is_none_or(|(first, _)| *first == kind),
            Value,
            "{NAME}: a chunk must have the items, the classes, the blank and the device of the first"
        );
        let frames = batch.surveyed(&lengths, |(_, frames), _| Ok(frames.to_vec()?))?;
        if let Some(bad) = frames.iter().position(|frame| frame.peak.is_nan()) {
            return Err(meaningless(NAME, bad / rows.frames, bad % rows.frames));
        }
        let search = match &mut self.state {
            Some((_, search)) => search,
            none => {
                self.elapsed = vec![0; items];
                &mut none.insert((kind, Search::new(&batch, &self.options)?)).1
            }
        };
        self.is_broken = true;
        let own = |item: usize| &frames[item * rows.frames..][..lengths[item]];
        match search {
            Search::Greedy(paths) => {
                for (item, path) in paths.iter_mut().enumerate() {
                    path.follow(own(item), self.elapsed[item], batch.blank);
                }
            }
            Search::Beam(beams, trails) => {
                let piece = (PIECE / (items * classes.max(self.options.beam)).max(1)).max(1);
                for start in (0..lengths.iter().copied().max().unwrap_or(0)).step_by(piece) {
                    search_piece(
                        (beams, trails),
                        &batch,
                        (&lengths, &self.elapsed),
                        start..start + piece,
                    )?;
                }
            }
            Search::Guided(searches) => {
                let run = |(item, search): (usize, &mut Guided)| {
                    let array = batch.array.index(s![..lengths[item] as isize, item as isize])?;
                    let scores = array.astype(DType::F64)?.to_vec::<f64>()?;
                    let frames = scores.chunks(classes).zip(own(item)).zip(self.elapsed[item]..);
                    frames
                        .into_iter()
                        .try_for_each(|((row, frame), time)| search.step(row, frame, time))
                };
                gridstride_runtime::cpu::install(|| {
                    searches.par_iter_mut().enumerate().try_for_each(run)
                })??;
            }
        }
        self.elapsed.iter_mut().zip(lengths).for_each(|(elapsed, more)| *elapsed += more);
        self.is_broken = false;
        Ok(())
    }

    fn check_whole(&self) -> Result<()> {
        ensure!(!self.is_broken, Value, "{NAME}: the decoder failed in the middle of a chunk");
        Ok(())
    }

    /// For each item: at most `most` hypotheses, the best first, if it were to end here.
    pub fn hypotheses(&self, most: usize) -> Result<Vec<Vec<Hypothesis>>> {
        self.check_whole()?;
        let best = |found: &mut dyn Iterator<Item = (&Trail, f64)>| {
            found.filter(|it| it.1 > f64::NEG_INFINITY).take(most).map(Hypothesis::new).collect()
        };
        Ok(match &self.state {
            None => Vec::new(),
            Some((_, Search::Greedy(paths))) => {
                paths.iter().map(|it| best(&mut [(&it.trail, it.score)].into_iter())).collect()
            }
            Some((_, Search::Beam(beams, trails))) => {
                let (prefixes, beam) = (beams.prefixes()?, self.options.beam);
                let items = trails.chunks(beam).zip(prefixes.chunks(beam));
                items
                    .map(|(trails, it)| best(&mut trails.iter().zip(it.iter().map(|it| it.total))))
                    .collect()
            }
            Some((_, Search::Guided(searches))) => {
                let ended = searches.iter().map(|it| Ok(best(&mut it.ended()?.into_iter())));
                ended.collect::<Result<_>>()?
            }
        })
    }
}

impl Search {
    fn new(batch: &Batch, options: &DecodeOptions) -> Result<Self> {
        let (rows, &DecodeOptions { beam, cutoff, ref scorers }) = (batch.rows(), options);
        Ok(match (scorers.is_empty(), beam, batch.array.device()) {
            (true, 1, _) => Self::Greedy(vec![Greedy::default(); rows.items]),
            (true, ..) => Self::Beam(
                Beams::new(batch.array.stream(), rows.items, beam, rows.classes)?,
                vec![Trail::default(); rows.items * beam],
            ),
            (false, _, DeviceId::Cpu) => Self::Guided(Vec::from_iter(
                (0..rows.items).map(|_| Guided::new(scorers, (beam, cutoff), batch.blank)),
            )),
            (false, _, device) => {
                fail!(Value, "{NAME}: hot words and scorers need scores on cpu, not on {device}")
            }
        })
    }
}

impl Greedy {
    fn follow(&mut self, frames: &[Frame], first: usize, blank: usize) {
        for (frame, time) in frames.iter().zip(first..) {
            let class = frame.best as usize;
            if self.previous.replace(class) != Some(class) && class != blank {
                self.trail = self.trail.then(class, time);
            }
            self.score += frame.peak + frame.shift;
        }
    }
}

/// Searches these frames on the device, and then lets the trails follow the prefixes.
fn search_piece(
    (beams, trails): (&mut Beams, &mut [Trail]),
    batch: &Batch,
    (lengths, elapsed): (&[usize], &[usize]),
    piece: std::ops::Range<usize>,
) -> Result<()> {
    let array = batch.array.index(s![piece.start as isize..piece.end as isize])?;
    let (_, ranked) = array.top_k(beams.ranks(), -1, SortOrder::Descending)?;
    let (ranked, batch) = (ranked.contiguous()?, Batch { array, ..*batch });
    let lengths =
        Vec::from_iter(lengths.iter().map(|it| it.saturating_sub(piece.start).min(piece.len())));
    // SAFETY: the scores are locked, and nothing else has the ranks.
    let steps = batch.surveyed(&lengths, |scores, lengths| unsafe {
        Ok(beams.search(batch.array.stream(), scores, (lengths, batch.blank), ranked.run())?)
    })?;
    let width = trails.len() / lengths.len();
    for (item, trails) in trails.chunks_mut(width).enumerate() {
        let steps = &steps[item * batch.rows().frames * width..][..lengths[item] * width];
        let grown =
            (0..width).map(|prefix| retrace(steps, trails, prefix, elapsed[item] + piece.start));
        let grown = Vec::from_iter(grown);
        trails.clone_from_slice(&grown);
    }
    Ok(())
}

/// The trail of a prefix after the `steps`, which start at frame `first` from the `trails`.
fn retrace(steps: &[Step], trails: &[Trail], mut prefix: usize, first: usize) -> Trail {
    let mut tokens = Vec::new();
    for (frame, steps) in steps.chunks(trails.len()).enumerate().rev() {
        tokens.extend(steps[prefix].token().map(|token| (token, first + frame)));
        prefix = steps[prefix].source as usize;
    }
    tokens
        .iter()
        .rev()
        .fold(trails[prefix].clone(), |trail, &(token, frame)| trail.then(token, frame))
}
