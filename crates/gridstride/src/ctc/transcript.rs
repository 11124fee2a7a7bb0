//! A text as someone typed it, matched to a vocabulary.

use std::ops::Range;

use super::align::NAME;
use super::spelling::{self, unquoted};
use super::vocabulary::check_classes;
use super::{AlignOptions, Scores, Targets, TimedText, TimedWord, Vocabulary, Word, align};
use crate::array::{Result, ensure, fail};

/// No class has this number.
const WILDCARD: usize = 1 << 31;

/// The words of a text, and their labels.
#[derive(Clone, Debug)]
pub struct Transcript {
    labels: Vec<usize>,
    words: Vec<Typed>,
    /// Those of the vocabulary.
    blank: usize,
    tokens: usize,
}

#[derive(Clone, Debug)]
struct Typed {
    word: String,
    /// The same, with the space before it, and any punctuation that stood alone beside it.
    shown: String,
    /// Counted from 1.
    line: usize,
    labels: Range<usize>,
}

/// Whether the word stands for speech which the text leaves out.
fn is_gap(word: &str) -> bool {
    word.contains('*') && !word.contains(char::is_alphanumeric)
}

impl Transcript {
    /// Spells each word, and follows it with the vocabulary's delimiter. Case, accents and punctuation
    /// count only as far as the vocabulary has them. The word `*` is a wildcard, and so becomes one
    /// that cannot be spelled.
    pub fn new(text: &str, vocabulary: &Vocabulary) -> Self {
        let text = text.replace("\r\n", "\n");
        // Each word, its line, and whether it follows the one before without a space.
        let mut typed = Vec::new();
        for (text, line) in text.split(['\n', '\r']).zip(1..) {
            let runs = text
                .split_whitespace()
                .flat_map(|run| spelling::words(run).into_iter().enumerate());
            typed.extend(runs.map(|(place, word)| (word, line, place > 0)));
        }
        let (mut labels, mut words) = (Vec::new(), Vec::<Typed>::new());
        let (mut lead, mut lead_line) = (String::new(), 0);
        for (&(word, line, is_joined), bare) in
            typed.iter().zip(unquoted(typed.iter().map(|it| it.0)))
        {
            if std::mem::replace(&mut lead_line, line) != line {
                lead.clear();
            }
            let spelled =
                vocabulary.spell(&bare).filter(|_| !is_gap(word)).unwrap_or(vec![WILDCARD]);
            let last = words.last_mut().filter(|last| last.line == line);
            if spelled.is_empty() {
                match last {
                    Some(last) => last.shown += &format!(" {word}"),
                    None => lead += &format!("{word} "),
                }
                continue;
            }
            if let Some(last) = last.filter(|_| is_joined) {
                labels.truncate(last.labels.end);
            }
            let shown =
                format!("{}{}{word}", if is_joined { "" } else { " " }, std::mem::take(&mut lead));
            let own = labels.len()..labels.len() + spelled.len();
            words.push(Typed { word: word.to_owned(), shown, line, labels: own });
            labels.extend(spelled.into_iter().chain(vocabulary.delimiter()));
        }
        Self { labels, words, blank: vocabulary.blank(), tokens: vocabulary.tokens().len() }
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
        self.wildcards().filter(|it| !is_gap(&it.word)).map(|it| (it.word.as_str(), it.line))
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
        let array = scores.layout.frames_first(NAME, scores.array)?;
        let (items, classes) = (array.shape()[1], array.shape()[2]);
        ensure!(
            items == 1,
            Shape,
            "{NAME}: a transcript is for one recording, but in this layout the scores have {items}"
        );
        check_classes(classes, self.tokens)?;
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
        let words = self.words.iter().filter(|it| !is_gap(&it.word)).filter_map(timed).collect();
        Ok(TimedText { score: found.score, words })
    }
}
