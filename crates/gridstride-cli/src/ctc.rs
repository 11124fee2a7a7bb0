//! `gridstride ctc`.

use std::path::{Path, PathBuf};

use gridstride::ctc::{
    self, DecodeOptions, LossOptions, Scores, SubtitleFile, Targets, Transcript, Vocabulary,
};
use gridstride::{Array, DType, io};
use serde_json::json;

use crate::Result;
use crate::input::DeviceArg;
use crate::output::{Report, count};

/// A word with less confidence gets a warning.
const DOUBTFUL: f64 = 0.1;

#[derive(clap::Subcommand)]
pub enum Command {
    /// The loss of a transcript, in nats
    Loss {
        #[command(flatten)]
        model: Model,

        /// The transcript
        #[arg(long, value_name = "FILE")]
        text: PathBuf,
    },
    /// The likeliest text
    Decode {
        #[command(flatten)]
        model: Model,

        /// How many prefixes a search keeps; 1 takes each frame's best class
        #[arg(long, value_name = "N", default_value = "1")]
        beam: usize,
    },
    /// When each word of a transcript is spoken
    Align {
        #[command(flatten)]
        model: Model,

        /// The transcript, in which the word * stands for speech that is left out
        #[arg(long, value_name = "FILE")]
        text: PathBuf,

        /// The time from one frame to the next
        #[arg(long, value_name = "SECONDS", default_value = "0.02")]
        frame_seconds: f64,

        /// Write the words as a .srt, .vtt, .ctm or .json file
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct Model {
    /// A .npy file of logits or log-probabilities, with a row for each frame
    logits: PathBuf,

    /// A Hugging Face vocab.json, or a file with a token on each line
    #[arg(long, value_name = "FILE")]
    vocab: PathBuf,

    /// The class of the blank [default: the vocabulary's pad token, else 0]
    #[arg(long, value_name = "N")]
    blank: Option<usize>,

    #[command(flatten)]
    device: DeviceArg,
}

impl Model {
    /// The logits as frames and classes, and a vocabulary that fits them.
    fn load(&self) -> Result<(Array, Vocabulary)> {
        let vocabulary = Vocabulary::load(&self.vocab)?;
        let blank = self.blank.unwrap_or(vocabulary.blank());
        let device = self.device.open()?;
        let logits = io::load_npy(&device, &self.logits)?;
        let (name, shape, tokens) =
            (self.logits.display(), logits.shape(), vocabulary.tokens().len());
        let logits = match shape {
            [_, _] => logits.clone(),
            [1, _, _] => logits.squeeze(&[0])?,
            [_, 1, _] => logits.squeeze(&[1])?,
            _ => {
                return Err(format!(
                    "{name}: the shape is {shape:?}, not frames and classes of one recording"
                )
                .into());
            }
        };
        let (frames, vocabulary) = (logits.shape()[0], vocabulary.with_blank(blank));
        let suspect = vocabulary.check(&logits).map_err(|error| {
            let hint = if frames.abs_diff(tokens) <= 16 { ": are the axes swapped?" } else { "" };
            format!("{name} and {}: {error}{hint}", self.vocab.display())
        })?;
        if let Some(class) = suspect {
            eprintln!(
                "warning: the model hardly ever picks the blank, class {blank}: try --blank {class}"
            );
        }
        Ok((logits, vocabulary))
    }
}

pub fn run(command: &Command) -> Result<Report> {
    match command {
        Command::Loss { model, text } => loss(model, text),
        Command::Decode { model, beam } => decode(model, *beam),
        Command::Align { model, text, frame_seconds, out } => {
            align(model, text, *frame_seconds, out.as_deref())
        }
    }
}

fn loss(model: &Model, text: &Path) -> Result<Report> {
    let (logits, vocabulary) = model.load()?;
    let transcript = Transcript::new(&io::read_text(text)?, &vocabulary);
    let labels = transcript.labels().map_err(|error| format!("{}: {error}", text.display()))?;
    let logits = logits.astype(DType::F64)?;
    let scores = Scores::logits(&logits).blank(vocabulary.blank());
    let loss = ctc::loss(&scores, &Targets::new(labels), LossOptions::default())?.item::<f64>()?;
    let size = format!(
        "{} in {}",
        count(labels.len(), "label", "labels"),
        count(logits.shape()[0], "frame", "frames")
    );
    match loss {
        f64::INFINITY => {
            Err(format!("the transcript is impossible: no path spells its {size}").into())
        }
        _ if loss.is_nan() => {
            Err(format!("{}: a logit is NaN or +inf", model.logits.display()).into())
        }
        _ => {
            Ok(Report::new(json!({ "loss": loss }), [("loss", format!("{loss:.6}")), ("of", size)]))
        }
    }
}

fn decode(model: &Model, beam: usize) -> Result<Report> {
    let (logits, vocabulary) = model.load()?;
    let mut decoder = ctc::Decoder::new(DecodeOptions::default().beam(beam))?;
    decoder.feed(&Scores::logits(&logits).blank(vocabulary.blank()))?;
    let best = decoder.hypotheses(1)?.remove(0).remove(0);
    let (text, score) = (vocabulary.text(&best.tokens), best.score);
    Ok(Report::new(
        json!({ "text": text, "score": score }),
        [("text", text.clone()), ("score", format!("{score:.6}"))],
    ))
}

fn align(model: &Model, text: &Path, frame_seconds: f64, out: Option<&Path>) -> Result<Report> {
    let inputs = [text, &model.vocab].map(|path| path.canonicalize().ok());
    if let Some(out) = out.filter(|it| it.exists() && inputs.contains(&it.canonicalize().ok())) {
        return Err(format!("{}: it is an input, so it cannot be the output", out.display()).into());
    }
    let file = out.map(SubtitleFile::new).transpose()?;
    let (logits, vocabulary) = model.load()?;
    let transcript = Transcript::new(&io::read_text(text)?, &vocabulary);
    for (word, line) in transcript.unspelled() {
        let place = format!("{}:{line}", text.display());
        eprintln!(
            "warning: {place}: the vocabulary cannot spell `{word}`, so it matches any speech"
        );
    }
    let timed = transcript.align(&Scores::logits(&logits), frame_seconds)?;
    let doubtful = Vec::from_iter(timed.words.iter().filter(|it| it.score < DOUBTFUL));
    if let Some(first) = doubtful.first() {
        let (words, word, start) =
            (count(doubtful.len(), "word", "words"), &first.word, first.start);
        eprintln!("warning: {words} may not be spoken as typed, first `{word}` at {start:.2} s");
    }
    let mut report = Report::new(timed.to_json(), [("score", format!("{:.6}", timed.score))]);
    match file.zip(out) {
        Some((file, out)) => {
            file.write(&timed)?;
            let words = count(timed.words.len(), "word", "words");
            report.summary.push(("wrote".to_owned(), format!("{words} to {}", out.display())));
        }
        None => report.summary.extend(timed.words.iter().map(|it| {
            (format!("{:.2} to {:.2}", it.start, it.end), format!("{:.2}  {}", it.score, it.word))
        })),
    }
    Ok(report)
}
