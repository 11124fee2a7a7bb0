//! The CTC loss and alignment, and the arguments that decoding shares with them.

mod decoder;
mod text;

use gridstride::array::Result;
use gridstride::ctc::{
    self, AlignOptions, Alignment, Lattice, Layout, LossOptions, Reduction, Scores, Targets,
};
use gridstride::{Array, Device, DeviceId};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arguments::{Give, Take, bindings, choices, converted, in_function, is_list};
use crate::errors::{OrRaise, exception};

choices! {
    Layout: "TNC" => Layout::Tnc, "NTC" => Layout::Ntc;
    Reduction: "none" => Reduction::None, "sum" => Reduction::Sum, "mean" => Reduction::Mean;
}

/// Lengths or labels. Those that are not on a GPU stay on the host.
struct Integers(Array);

impl Take for Integers {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        if is_list(object)
            && let Ok(values) = object.extract::<Vec<i64>>()
        {
            return Array::from_slice(&Device::cpu(), &[values.len()], &values)
                .or_raise()
                .map(Self);
        }
        match object.hasattr("__dlpack__")? {
            true => <Array as Take>::take(object).map(Self),
            false => converted(object, Some(DeviceId::Cpu), None).map(Self),
        }
    }
}

/// From `(scores, lengths, blank, from_logits, layout)`.
struct HeldScores(Array, Option<Integers>, usize, bool, Layout);

impl Take for HeldScores {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let [array, lengths, blank, are_logits, layout]: [Bound<'_, PyAny>; 5] =
            object.extract()?;
        let (array, lengths) = (Take::take(&array)?, Take::take(&lengths)?);
        Ok(Self(
            array,
            lengths,
            Take::take(&blank).map_err(|error| in_function(object.py(), "blank", error))?,
            Take::take(&are_logits)?,
            Take::take(&layout)?,
        ))
    }
}

impl HeldScores {
    fn get(&self) -> Scores<'_> {
        let Self(array, lengths, blank, are_logits, layout) = self;
        let scores = if *are_logits { Scores::logits(array) } else { Scores::log_weights(array) };
        let scores = scores.blank(*blank).layout(*layout);
        lengths.as_ref().map_or(scores, |lengths| scores.lengths(&lengths.0))
    }
}

type HeldTargets = (Integers, Option<Integers>);

fn held((labels, lengths): &HeldTargets) -> Targets<'_> {
    let targets = Targets::new(&labels.0);
    lengths.as_ref().map_or(targets, |lengths| targets.lengths(&lengths.0))
}

/// From `(reduction, zero_infinity)`.
impl Take for LossOptions {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (reduction, zero_infinity) = Take::take(object)?;
        Ok(Self::default().reduction(reduction).zero_infinity(zero_infinity))
    }
}

/// What the gradient of a loss is made from.
#[pyclass(name = "Lattice", module = "gridstride._core", frozen)]
struct PyLattice(Lattice);

#[pymethods]
impl PyLattice {
    fn gradient_into(
        &self,
        scores: &Bound<'_, PyAny>,
        factors: &Bound<'_, PyAny>,
        out: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (py, arrays) = (
            out.py(),
            [
                <Array as Take>::take(scores)?,
                <Array as Take>::take(factors)?,
                <Array as Take>::take(out)?,
            ],
        );
        py.detach(|| self.0.gradient_into(&arrays[0], &arrays[1], &arrays[2])).or_raise()
    }
}

impl Give for Option<Lattice> {
    fn give(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.map(PyLattice).into_py_any(py)
    }
}

/// One item's alignment, and the delimiter of its words.
struct Aligned(Result<Alignment>, Option<usize>);

/// As the text of its error, or as `(path, frame_scores, score, spans, words)`.
impl Give for Aligned {
    fn give(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let found = match self.0 {
            Ok(found) => found,
            Err(error) => return error.to_string().into_py_any(py),
        };
        let words = self.1.map(|delimiter| found.words(delimiter)).unwrap_or_default();
        let words =
            Vec::from_iter(words.into_iter().map(|it| (it.tokens, it.start, it.end, it.score)));
        let spans =
            Vec::from_iter(found.spans.iter().map(|it| (it.token, it.start, it.end, it.score)));
        (found.path, found.frame_scores, found.score, spans, words).into_py_any(py)
    }
}

fn align(
    scores: &HeldScores,
    targets: &HeldTargets,
    wildcard: Option<usize>,
) -> Result<Vec<Result<Alignment>>> {
    let options = wildcard.into_iter().fold(AlignOptions::default(), AlignOptions::wildcard);
    ctc::align(&scores.get(), &held(targets), options)
}

/// The paths and their scores on the host, with a row of `frames` for each item.
fn paths(scores: &HeldScores, targets: &HeldTargets, frames: usize) -> Result<(Array, Array)> {
    let (found, blank) = (align(scores, targets, None)?, scores.2 as i64);
    let (shape, mut paths, mut scores) = ([found.len(), frames], Vec::new(), Vec::new());
    for (found, rows) in found.into_iter().zip(1..) {
        let found = found?;
        paths.extend(found.path.iter().map(|&class| class as i64));
        scores.extend(found.frame_scores);
        paths.resize(rows * frames, blank);
        scores.resize(rows * frames, 0.0);
    }
    let host = Device::cpu();
    Ok((Array::from_slice(&host, &shape, &paths)?, Array::from_slice(&host, &shape, &scores)?))
}

bindings! {
    exception;
    ctc_loss(scores: HeldScores, targets: HeldTargets, options: LossOptions) -> Array = ctc::loss(&scores.get(), &held(&targets), options);
    ctc_loss_and_grad(scores: HeldScores, targets: HeldTargets, options: LossOptions) -> (Array, Array) =
        ctc::loss_and_grad(&scores.get(), &held(&targets), options);
    ctc_loss_into(scores: HeldScores, targets: HeldTargets, options: (LossOptions, bool), out: Array) -> Option<Lattice> =
        ctc::loss_into(&scores.get(), &held(&targets), options, &out);
    ctc_align(scores: HeldScores, targets: HeldTargets, wildcard: Option<usize>, delimiter: Option<usize>) -> Vec<Aligned> =
        align(&scores, &targets, wildcard).map(|all| all.into_iter().map(|it| Aligned(it, delimiter)).collect());
    ctc_paths(scores: HeldScores, targets: HeldTargets, frames: usize) -> (Array, Array) = paths(&scores, &targets, frames);
}

pub fn register_classes(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyLattice>()?;
    module.add_class::<decoder::PyDecoder>()?;
    module.add_class::<text::PyTimedText>()?;
    module.add_class::<text::PyVocabulary>()
}
