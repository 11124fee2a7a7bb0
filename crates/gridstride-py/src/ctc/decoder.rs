//! Decoding, with a Python function as a scorer.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gridstride::array::{Error, Result};
use gridstride::ctc::{DecodeOptions, Decoder, HotWords, Scorer};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::HeldScores;
use crate::arguments::Take;
use crate::errors::{OrRaise, exception};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The user's function, and the first exception that it raised.
struct Hook(Py<PyAny>, Mutex<Option<PyErr>>);

struct Hooked {
    hook: Arc<Hook>,
    prefix: Py<PyTuple>,
}

impl Hooked {
    fn attached<T>(&self, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
        Python::attach(work).map_err(|error| {
            lock(&self.hook.1).get_or_insert(error);
            Error::Value("ctc.decode: the scorer failed".to_owned())
        })
    }

    fn call(&self, py: Python<'_>, token: Option<usize>) -> PyResult<f64> {
        self.hook.0.call1(py, (&self.prefix, token))?.extract(py)
    }
}

impl Scorer for Hooked {
    fn after(&self, token: usize) -> Result<(f64, Arc<dyn Scorer>)> {
        self.attached(|py| {
            let prefix = self.prefix.bind(py).add((token,))?.cast_into::<PyTuple>()?.unbind();
            Ok((
                self.call(py, Some(token))?,
                Arc::new(Self { hook: self.hook.clone(), prefix }) as _,
            ))
        })
    }

    fn end(&self) -> Result<f64> {
        self.attached(|py| self.call(py, None))
    }
}

#[pyclass(name = "Decoder", module = "gridstride._core", frozen)]
pub struct PyDecoder {
    decoder: Mutex<Decoder>,
    hook: Option<Arc<Hook>>,
}

impl PyDecoder {
    fn using<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Decoder) -> Result<T> + Send,
    ) -> PyResult<T> {
        // A scorer that waited for its own decoder would wait for ever.
        let busy = |_| Error::Value("ctc.decode: the decoder is in use".to_owned());
        py.detach(|| work(&mut *self.decoder.try_lock().map_err(busy)?)).map_err(|error| {
            let raised = self.hook.as_ref().and_then(|hook| lock(&hook.1).take());
            raised.unwrap_or_else(|| exception(&error))
        })
    }
}

/// The tokens, their frames, and the score.
type Found = (Vec<usize>, Vec<usize>, f64);

#[pymethods]
impl PyDecoder {
    #[new]
    fn new(
        beam: &Bound<'_, PyAny>,
        cutoff: f64,
        hot_words: &Bound<'_, PyAny>,
        scorer: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let mut options = DecodeOptions::default().beam(Take::take(beam)?).cutoff(cutoff);
        let (phrases, delimiter): (Vec<(Vec<usize>, f64)>, _) = Take::take(hot_words)?;
        if !phrases.is_empty() {
            options = options.scorer(Arc::new(HotWords::new(phrases, delimiter).or_raise()?));
        }
        let hook = scorer.map(|function| Arc::new(Hook(function, Mutex::default())));
        if let Some(hook) = hook.clone() {
            options = options
                .scorer(Arc::new(Hooked { hook, prefix: PyTuple::empty(beam.py()).unbind() }));
        }
        Ok(Self { decoder: Mutex::new(Decoder::new(options).or_raise()?), hook })
    }

    fn feed(&self, scores: &Bound<'_, PyAny>) -> PyResult<()> {
        let held = HeldScores::take(scores)?;
        self.using(scores.py(), |decoder| decoder.feed(&held.get()))
    }

    fn hypotheses(&self, most: &Bound<'_, PyAny>) -> PyResult<Vec<Vec<Found>>> {
        let count = usize::take(most)?;
        let items = self.using(most.py(), |decoder| decoder.hypotheses(count))?.into_iter();
        Ok(items
            .map(|all| all.into_iter().map(|it| (it.tokens, it.frames, it.score)).collect())
            .collect())
    }
}
