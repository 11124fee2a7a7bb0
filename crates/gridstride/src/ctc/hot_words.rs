//! A scorer that favours given words.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Scorer;
use crate::array::{Result, ensure};

const ROOT: usize = 0;

/// A [`Scorer`] that adds a boost for each time that a hypothesis has one of some words or phrases.
///
/// Each token earns its part of the boost at once, so that the beam keeps a word that has only begun.
/// What does not become the whole word is taken back.
#[derive(Clone)]
pub struct HotWords {
    trie: Arc<Vec<Node>>,
    delimiter: Option<usize>,
    /// The matches that are under way.
    active: Vec<usize>,
}

#[derive(Default)]
struct Node {
    children: FxHashMap<usize, usize>,
    /// The boost of the phrases that end here, and the most that one which goes on has earned.
    boost: f64,
    advance: f64,
}

impl HotWords {
    /// Each phrase is its tokens and its boost, which may be negative. With a `delimiter`, it matches
    /// only whole words, and may end in that delimiter as a [`Transcript`](super::Transcript) does.
    pub fn new<P: AsRef<[usize]>>(
        phrases: impl IntoIterator<Item = (P, f64)>,
        delimiter: Option<usize>,
    ) -> Result<Self> {
        let mut trie = vec![Node::default()];
        for (phrase, boost) in phrases {
            let phrase = phrase.as_ref();
            let phrase = phrase.strip_suffix(delimiter.as_slice()).unwrap_or(phrase);
            ensure!(!phrase.is_empty(), Value, "ctc.decode: a hot word has no tokens");
            ensure!(boost.is_finite(), Value, "ctc.decode: a hot word's boost is {boost}");
            let (mut node, lead) = (ROOT, usize::from(delimiter.is_some()));
            for (done, &token) in delimiter.iter().chain(phrase).chain(&delimiter).enumerate() {
                let earned = boost * done.saturating_sub(lead) as f64 / phrase.len() as f64;
                trie[node].advance = trie[node].advance.max(earned);
                let fresh = trie.len();
                node = *trie[node].children.entry(token).or_insert(fresh);
                trie.resize_with(fresh.max(node + 1), Node::default);
            }
            trie[node].boost += boost;
        }
        let start = Self { trie: Arc::new(trie), delimiter, active: Vec::new() };
        Ok(delimiter.map_or(start.clone(), |delimiter| start.step(delimiter).1))
    }

    fn advance(&self) -> f64 {
        self.active.iter().map(|&node| self.trie[node].advance).fold(0.0, f64::max)
    }

    fn step(&self, token: usize) -> (f64, Self) {
        let child = |&node: &usize| self.trie[node].children.get(&token).copied();
        let active = self.active.iter().chain([&ROOT]).filter_map(child).collect();
        let next = Self { trie: self.trie.clone(), delimiter: self.delimiter, active };
        let boosts: f64 = next.active.iter().map(|&node| self.trie[node].boost).sum();
        (boosts + next.advance() - self.advance(), next)
    }
}

impl Scorer for HotWords {
    fn after(&self, token: usize) -> Result<(f64, Arc<dyn Scorer>)> {
        let (score, next) = self.step(token);
        Ok((score, Arc::new(next)))
    }

    fn end(&self) -> Result<f64> {
        let (score, last) = self.delimiter.map_or((0.0, self.clone()), |it| self.step(it));
        Ok(score - last.advance())
    }
}
