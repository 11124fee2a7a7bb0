//! Vocabularies and transcripts.

use std::collections::HashMap;
use std::path::PathBuf;

use gridstride::ctc::{SubtitleFile, TimedText, Transcript, Vocabulary};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::HeldScores;
use crate::arguments::Take;
use crate::errors::OrRaise;
use crate::files::exception;

/// The text of each class of a model.
///
/// `source` is the tokens in order, a dictionary of their classes, or a file: a Hugging Face
/// vocab.json, or a token on each line.
///
/// Unless `blank` is given, it is the class of `<blank>`, `<blk>`, `<pad>` or `[PAD]`, or else 0.
#[pyclass(name = "Vocabulary", module = "gridstride.ctc", frozen)]
pub struct PyVocabulary(Vocabulary);

#[pymethods]
impl PyVocabulary {
    #[new]
    #[pyo3(signature = (source, /, *, blank=None))]
    fn new(source: &Bound<'_, PyAny>, blank: Option<usize>) -> PyResult<Self> {
        let vocabulary = match source.extract::<PathBuf>() {
            Ok(path) => Vocabulary::load(path).map_err(|error| exception(&error))?,
            Err(_) if source.is_instance_of::<PyDict>() => {
                Vocabulary::numbered(source.extract::<HashMap<String, usize>>()?).or_raise()?
            }
            Err(_) => Vocabulary::new(source.extract::<Vec<String>>()?).or_raise()?,
        };
        Ok(Self(blank.into_iter().fold(vocabulary, Vocabulary::with_blank)))
    }

    /// The token of each class.
    #[getter]
    fn tokens(&self) -> Vec<String> {
        self.0.tokens().to_vec()
    }

    /// The class of the blank.
    #[getter]
    fn blank(&self) -> usize {
        self.0.blank()
    }

    /// The class that parts words, if there is one.
    #[getter]
    fn delimiter(&self) -> Option<usize> {
        self.0.delimiter()
    }

    /// The labels of a text as people type it. Each word is followed by the delimiter.
    fn encode(&self, text: &str) -> PyResult<Vec<usize>> {
        Transcript::new(text, &self.0).labels().map(<[_]>::to_vec).or_raise()
    }

    /// The words that these labels spell.
    fn decode(&self, labels: &Bound<'_, PyAny>) -> PyResult<String> {
        Ok(self.0.text(&Vec::take(labels)?))
    }

    fn __getnewargs_ex__(&self) -> ((Vec<String>,), HashMap<&str, usize>) {
        ((self.tokens(),), [("blank", self.blank())].into())
    }
}

#[pyclass(name = "TimedText", module = "gridstride._core", frozen)]
pub struct PyTimedText {
    timed: TimedText,
    #[pyo3(get)]
    unspelled: Vec<(String, usize)>,
    #[pyo3(get)]
    likelier_blank: Option<usize>,
}

#[pymethods]
impl PyTimedText {
    #[new]
    fn new(
        scores: &Bound<'_, PyAny>,
        text: &str,
        vocabulary: &PyVocabulary,
        seconds: f64,
    ) -> PyResult<Self> {
        let (held, transcript) = (HeldScores::take(scores)?, Transcript::new(text, &vocabulary.0));
        let timed = scores.py().detach(|| transcript.align(&held.get(), seconds)).or_raise()?;
        let likelier_blank = scores.py().detach(|| vocabulary.0.check(&held.0)).or_raise()?;
        let unspelled = transcript.unspelled().map(|(word, line)| (word.to_owned(), line));
        Ok(Self { timed, unspelled: unspelled.collect(), likelier_blank })
    }

    #[getter]
    fn score(&self) -> f64 {
        self.timed.score
    }

    #[getter]
    fn words(&self) -> Vec<(&str, usize, usize, f64, f64, f64)> {
        let words = self.timed.words.iter();
        words
            .map(|it| (&*it.word, it.start_frame, it.end_frame, it.start, it.end, it.score))
            .collect()
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        SubtitleFile::new(path)
            .and_then(|it| it.write(&self.timed))
            .map_err(|error| exception(&error))
    }
}
