//! A text as someone typed it, matched to a vocabulary.

use std::ops::Range;

use super::align::NAME;
use super::spelling::unquoted;
use super::{AlignOptions, Scores, Targets, TimedText, TimedWord, Vocabulary, Word, align};
use crate::array::{Result, ensure, fail};

/// The word that stands for speech which the text leaves out.
const GAP: &str = "*";
/// No class has this number.
const WILDCARD: usize = 1 << 31;

/// The words of a text, and their labels.
#[derive(Clone, Debug)]
pub struct Transcript {
    labels: Vec<usize>,
    words: Vec<Typed>,
    blank: usize,
}

#[derive(Clone, Debug)]
struct Typed {
    word: String,
    /// The same, with any punctuation that stood alone beside it.
    shown: String,
    /// Counted from 1.
    line: usize,
    labels: Range<usize>,
}

impl Transcript {
    /// Spells each word, and follows it with the vocabulary's delimiter. Case, accents and punctuation
    /// count only as far as the vocabulary has them. The word `*` is a wildcard, and so becomes one
    /// that cannot be spelled.
    pub fn new(text: &str, vocabulary: &Vocabulary) -> Self {
        let text = text.replace("\r\n", "\n");
        let lines = text.split(['\n', '\r']).zip(1..);
        let typed =
            lines.flat_map(|(text, line)| text.split_whitespace().map(move |it| (it, line)));
        let typed = Vec::from_iter(typed);
        let (mut labels, mut words, mut lead) = (Vec::new(), Vec::<Typed>::new(), String::new());
        for (&(word, line), bare) in typed.iter().zip(unquoted(typed.iter().map(|it| it.0))) {
            let spelled = vocabulary.spell(&bare).filter(|_| word != GAP).unwrap_or(vec![WILDCARD]);
            if spelled.is_empty() {
                match words.last_mut().filter(|last| last.line == line) {
                    Some(last) => last.shown += &format!(" {word}"),
                    None => lead += &format!("{word} "),
                }
                continue;
            }
            let (shown, own) =
                (std::mem::take(&mut lead) + word, labels.len()..labels.len() + spelled.len());
            words.push(Typed { word: word.to_owned(), shown, line, labels: own });
            labels.extend(spelled.into_iter().chain(vocabulary.delimiter()));
        }
        Self { labels, words, blank: vocabulary.blank() }
    }

    /// The labels, unless a word is a wildcard.
    pub fn labels(&self) -> Result<&[usize]> {
        match self.wildcards().next() {
            Some(Typed { word, line, .. }) => {
                fail!(
                    Value,
                    "line {line}: the vocabulary cannot spell `{word}`: write it as it is spoken"
                )
            }
            None => Ok(&self.labels),
        }
    }

    /// Each word that cannot be spelled, with its line, counted from 1.
    pub fn unspelled(&self) -> impl Iterator<Item = (&str, usize)> {
        self.wildcards().filter(|it| it.word != GAP).map(|it| (it.word.as_str(), it.line))
    }

    fn wildcards(&self) -> impl Iterator<Item = &Typed> {
        self.words.iter().filter(|word| self.labels[word.labels.start] == WILDCARD)
    }

    /// Finds the words in one recording, whose frames are `frame_seconds` apart. The blank is the
    /// vocabulary's.
    pub fn align(&self, scores: &Scores<'_>, frame_seconds: f64) -> Result<TimedText> {
        ensure!(!self.words.is_empty(), Value, "{NAME}: the transcript has no words");
        ensure!(
            frame_seconds > 0.0 && frame_seconds <= 3600.0,
            Value,
            "{NAME}: a frame must last more than 0 seconds and at most an hour, not {frame_seconds}"
        );
        let items = scores.layout.frames_first(NAME, scores.array)?.shape()[1];
        ensure!(
            items == 1,
            Shape,
            "{NAME}: a transcript is for one recording, but there are {items}"
        );
        let options = AlignOptions::default().wildcard(WILDCARD);
        let found =
            align(&scores.blank(self.blank), &Targets::new(&self.labels), options)?.remove(0)?;
        let timed = |typed: &Typed| {
            let Word { start, end, score, .. } = Word::of(&found.spans[typed.labels.clone()])?;
            // To the microsecond, so that the times print short.
            let seconds = |frame: usize| (frame as f64 * frame_seconds * 1e6).round() / 1e6;
            Some(TimedWord {
                word: typed.word.clone(),
                start_frame: start,
                end_frame: end,
                start: seconds(start),
                end: seconds(end),
                score,
                shown: typed.shown.clone(),
                line: typed.line,
            })
        };
        let words = self.words.iter().filter(|it| it.word != GAP).filter_map(timed).collect();
        Ok(TimedText { score: found.score, words })
    }
}
