//! Words with their times, and the files that hold them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::io::{Draft, FileError, has_extension};

/// A cue has up to two lines of this many characters, for this many seconds, and no longer pause.
const LINE: usize = 42;
const LONGEST_CUE: f64 = 7.0;
const LONGEST_PAUSE: f64 = 1.0;

/// A [`Transcript`](super::Transcript) that has been aligned.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TimedText {
    /// The log-probability of the path.
    pub score: f64,
    /// The words, in order.
    pub words: Vec<TimedWord>,
}

/// A word, and when it is spoken.
#[derive(Clone, Debug, PartialEq)]
pub struct TimedWord {
    /// As it was typed.
    pub word: String,
    /// Its first frame.
    pub start_frame: usize,
    /// The frame after its last.
    pub end_frame: usize,
    /// Its start in seconds.
    pub start: f64,
    /// Its end in seconds.
    pub end: f64,
    /// The mean probability of its tokens in their frames.
    pub score: f64,
    pub(super) shown: String,
    pub(super) line: usize,
}

impl TimedText {
    /// An object with `score` and `words`, each of which has the public fields of a [`TimedWord`].
    #[doc(hidden)]
    pub fn to_json(&self) -> Value {
        let word = |it: &TimedWord| {
            json!({
                "word": it.word,
                "start_frame": it.start_frame,
                "end_frame": it.end_frame,
                "start": it.start,
                "end": it.end,
                "score": it.score,
            })
        };
        json!({ "score": self.score, "words": Vec::from_iter(self.words.iter().map(word)) })
    }

    /// The words that are shown together. A cue also ends with a sentence, or a line of the text.
    fn cues(&self) -> Vec<&[TimedWord]> {
        let (mut cues, mut rest) = (Vec::new(), &self.words[..]);
        while let Some(first) = rest.first() {
            let goes_on = |&len: &usize| {
                let (last, next) = (&rest[len - 1], &rest[len]);
                next.line == last.line
                    && !ends_sentence(&last.shown)
                    && next.start - last.end <= LONGEST_PAUSE
                    && next.end - first.start <= LONGEST_CUE
                    && lines(&rest[..=len]).iter().all(|line| line.chars().count() <= LINE)
            };
            let (cue, later) = rest.split_at(1 + (1..rest.len()).take_while(goes_on).count());
            cues.push(cue);
            rest = later;
        }
        cues
    }

    fn write_cues(&self, out: &mut impl Write, is_vtt: bool) -> io::Result<()> {
        let clock = |seconds: f64| {
            let (ms, mark) = ((seconds * 1e3).round() as u64, if is_vtt { '.' } else { ',' });
            let [hours, minutes, seconds] = [ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60];
            format!("{hours:02}:{minutes:02}:{seconds:02}{mark}{:03}", ms % 1000)
        };
        if is_vtt {
            writeln!(out, "WEBVTT\n")?;
        }
        for (cue, number) in self.cues().into_iter().zip(1..) {
            let text = lines(cue).join("\n");
            let text = match is_vtt {
                true => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
                // SRT has no escapes. A word joiner, which is not seen, breaks up what would be markup.
                false => text
                    .replace('<', "<\u{2060}")
                    .replace('{', "{\u{2060}")
                    .replace("-->", "--\u{2060}>"),
            };
            let (start, end) = (clock(cue[0].start), clock(cue[cue.len() - 1].end));
            writeln!(out, "{number}\n{start} --> {end}\n{text}\n")?;
        }
        Ok(())
    }

    fn write_ctm(&self, out: &mut impl Write, recording: &str) -> io::Result<()> {
        // A space would start another field, and a semicolon a comment.
        let recording = recording.replace(|it: char| it.is_whitespace() || it == ';', "_");
        self.words.iter().try_for_each(|TimedWord { word, start, end, score, .. }| {
            writeln!(out, "{recording} 1 {start:.3} {:.3} {word} {score:.3}", end - start)
        })
    }
}

/// Short words with a full stop are mostly abbreviations.
fn ends_sentence(word: &str) -> bool {
    let word = word.trim_start().trim_end_matches(['"', '\'', '”', '’', '»', ')', '」', ' ']);
    let is_short = word.starts_with(char::is_uppercase) && word.chars().count() <= 4;
    word.ends_with(['!', '?', '。', '！', '？']) || (word.ends_with('.') && !is_short)
}

/// One line if that is short enough, and else two that are as even as can be.
fn lines(cue: &[TimedWord]) -> Vec<String> {
    let line = |words: &[TimedWord]| {
        String::from_iter(words.iter().map(|it| &*it.shown)).trim_start().to_owned()
    };
    let halves = (1..cue.len()).map(|cut| vec![line(&cue[..cut]), line(&cue[cut..])]);
    let evenest = halves.min_by_key(|lines| lines.iter().map(|it| it.chars().count()).max());
    evenest.filter(|_| line(cue).chars().count() > LINE).unwrap_or_else(|| vec![line(cue)])
}

#[derive(Clone, Copy)]
enum Format {
    Srt,
    Vtt,
    Ctm,
    Json,
}

/// Where a [`TimedText`] will be saved. It is checked first, so that no work is lost.
pub struct SubtitleFile {
    path: PathBuf,
    format: Format,
}

impl SubtitleFile {
    /// Checks that the name ends in `.srt`, `.vtt`, `.ctm` or `.json`, and that it can be written.
    pub fn new(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let formats = [
            ("srt", Format::Srt),
            ("vtt", Format::Vtt),
            ("ctm", Format::Ctm),
            ("json", Format::Json),
        ];
        let Some((_, format)) = formats.into_iter().find(|it| has_extension(path, it.0)) else {
            return Err(FileError::new(path, "the name must end in .srt, .vtt, .ctm or .json"));
        };
        Draft::new(path).map(|_| Self { path: path.to_owned(), format })
    }

    /// Replaces the file. In CTM, the recording has the file's name.
    pub fn write(&self, text: &TimedText) -> Result<(), FileError> {
        Draft::new(&self.path)?.finish(|out| match self.format {
            Format::Srt => text.write_cues(out, false),
            Format::Vtt => text.write_cues(out, true),
            Format::Ctm => {
                text.write_ctm(out, &self.path.file_stem().unwrap_or_default().to_string_lossy())
            }
            Format::Json => writeln!(out, "{:#}", text.to_json()),
        })
    }
}
