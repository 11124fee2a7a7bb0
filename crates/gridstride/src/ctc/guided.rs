//! Prefix beam search on the host, in which scorers have a say.

use std::sync::Arc;

use gridstride_kernels::ctc::{Frame, log_sum, name_after};
use rustc_hash::{FxHashMap, FxHashSet};

use super::trail::Trail;
use crate::array::{Result, ensure};

const NEVER: f64 = f64::NEG_INFINITY;
/// At least this many of a frame's best classes are tried, since a scorer may like the worse ones.
const LEAST_CLASSES: usize = 32;

/// A language model, or anything else that scores tokens, in its state after some of them.
///
/// Its scores are added to log-probabilities, and minus infinity forbids. The items of a batch use it
/// from several threads.
pub trait Scorer: Send + Sync {
    /// The score of `token` as the next, and the state after it.
    fn after(&self, token: usize) -> Result<(f64, Arc<dyn Scorer>)>;

    /// The score of ending here.
    fn end(&self) -> Result<f64> {
        Ok(0.0)
    }
}

/// What the scorers make of a prefix.
struct Verdict {
    name: u64,
    score: f64,
    states: Vec<Arc<dyn Scorer>>,
}

#[derive(Clone)]
struct Prefix {
    verdict: Arc<Verdict>,
    trail: Trail,
    /// The log-probability of the paths that end in a blank, and in the last token.
    blank: f64,
    token: f64,
}

/// The search of one item.
pub struct Guided {
    width: usize,
    cutoff: f64,
    blank: usize,
    beam: Vec<Prefix>,
    /// What the prefixes of the beam can grow into, by their name and the token.
    children: FxHashMap<(u64, usize), Arc<Verdict>>,
}

fn sound(score: f64) -> Result<f64> {
    ensure!(score < f64::INFINITY, Value, "ctc.decode: a scorer gave {score}");
    Ok(score)
}

impl Prefix {
    fn total(&self) -> f64 {
        log_sum(self.blank, self.token)
    }
}

impl Guided {
    pub fn new(scorers: &[Arc<dyn Scorer>], (width, cutoff): (usize, f64), blank: usize) -> Self {
        let verdict = Arc::new(Verdict { name: 1, score: 0.0, states: scorers.to_vec() });
        let empty = Prefix { verdict, trail: Trail::default(), blank: 0.0, token: NEVER };
        Self { width, cutoff, blank, beam: vec![empty], children: FxHashMap::default() }
    }

    /// Goes through the frame at this `time`.
    pub fn step(&mut self, row: &[f64], frame: &Frame, time: usize) -> Result<()> {
        let is_tried =
            |&class: &usize| class != self.blank && row[class] >= frame.peak - self.cutoff;
        let mut classes = Vec::from_iter((0..row.len()).filter(is_tried));
        classes.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
        classes.truncate(LEAST_CLASSES.max(self.width + 1));

        let (beam, score) = (self.beam.clone(), |class: usize| row[class] + frame.shift);
        let stay = |prefix: &Prefix| Prefix {
            blank: prefix.total() + score(self.blank),
            token: prefix.trail.last().map_or(NEVER, |last| prefix.token + score(last)),
            ..prefix.clone()
        };
        let mut next = Vec::from_iter(beam.iter().map(stay));
        let places = FxHashMap::from_iter(beam.iter().map(|it| it.verdict.name).zip(0..));
        for prefix in &beam {
            let (name, total) = (prefix.verdict.name, prefix.total());
            for &class in &classes {
                let repeats = prefix.trail.last() == Some(class);
                let token = score(class) + if repeats { prefix.blank } else { total };
                let trail = prefix.trail.then(class, time);
                if let Some(known) =
                    places.get(&name_after(name, class)).map(|&k: &usize| &mut next[k])
                {
                    // The token's time is that of the likelier paths.
                    if token > known.token.max(known.blank) {
                        known.trail = trail;
                    }
                    known.token = log_sum(known.token, token);
                } else if token > NEVER {
                    let verdict = self.child(&prefix.verdict, class)?;
                    next.push(Prefix { verdict, trail, blank: NEVER, token });
                }
            }
        }

        let mut ranked =
            Vec::from_iter(next.into_iter().map(|it| (it.total() + it.verdict.score, it)));
        ranked.retain(|it| it.0 > NEVER);
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.beam = ranked.into_iter().take(self.width).map(|it| it.1).collect();
        let names = FxHashSet::from_iter(self.beam.iter().map(|it| it.verdict.name));
        self.children.retain(|(parent, _), _| names.contains(parent));
        Ok(())
    }

    fn child(&mut self, parent: &Verdict, token: usize) -> Result<Arc<Verdict>> {
        if let Some(known) = self.children.get(&(parent.name, token)) {
            return Ok(known.clone());
        }
        let (mut score, mut states) = (parent.score, Vec::new());
        for state in &parent.states {
            let (gain, next) = state.after(token)?;
            score += sound(gain)?;
            states.push(next);
        }
        let verdict = Arc::new(Verdict { name: name_after(parent.name, token), score, states });
        self.children.insert((parent.name, token), verdict.clone());
        Ok(verdict)
    }

    /// The prefixes with their scores if they end here, the best first.
    pub fn ended(&self) -> Result<Vec<(&Trail, f64)>> {
        let mut ended = Vec::new();
        for prefix in &self.beam {
            let ends = prefix.verdict.states.iter().map(|state| sound(state.end()?));
            ended.push((
                &prefix.trail,
                prefix.total() + prefix.verdict.score + ends.sum::<Result<f64>>()?,
            ));
        }
        ended.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(ended)
    }
}
