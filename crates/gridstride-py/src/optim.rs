//! Optimisers, clipping and autocast.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gridstride::array::{Error, raw};
use gridstride::optim::{self, AdamW, LossScale, Method, Optimizer, Sgd};
use gridstride::{Array, DType};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arguments::{Give, Take, bindings};
use crate::errors::exception;

type Named = Vec<(String, Array)>;

/// An optimiser's state, which threads use in turn.
#[pyclass(name = "Optimizer", module = "gridstride._core", frozen)]
#[derive(Clone)]
pub struct Shared(Arc<Mutex<Optimizer>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Optimizer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Take for Shared {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(object.cast::<Self>()?.get().clone())
    }
}

impl Give for Optimizer {
    fn give(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Shared(Arc::new(Mutex::new(self))).into_py_any(py)
    }
}

/// From a group of parameters, as a dictionary with PyTorch's keys.
impl Take for Method {
    fn take(group: &Bound<'_, PyAny>) -> PyResult<Self> {
        let number = |key| f64::take(&group.get_item(key)?);
        let (rate, decay) = (number("lr")?, number("weight_decay")?);
        if group.contains("betas")? {
            let (mean, square) = match Vec::<f64>::take(&group.get_item("betas")?)?[..] {
                [mean, square] => (mean, square),
                _ => {
                    return Err(pyo3::exceptions::PyValueError::new_err(
                        "the betas are not two numbers",
                    ));
                }
            };
            return Ok(AdamW::new(rate)
                .weight_decay(decay)
                .betas(mean, square)
                .epsilon(number("eps")?)
                .into());
        }
        let sgd = Sgd::new(rate)
            .weight_decay(decay)
            .momentum(number("momentum")?)
            .dampening(number("dampening")?);
        Ok(sgd.nesterov(group.get_item("nesterov")?.is_truthy()?).into())
    }
}

fn new(
    groups: Vec<(Named, Method)>,
    most: Option<f64>,
    scale: Option<(f64, usize)>,
) -> Result<Optimizer, Error> {
    let mut optimizer = groups
        .into_iter()
        .try_fold(Optimizer::default(), |it, (named, method)| it.with_group(named, method))?;
    optimizer = most.into_iter().try_fold(optimizer, Optimizer::clip)?;
    let scale = scale.map(|(initial, interval)| {
        LossScale::default().initial(initial).growth_interval(interval as u64)
    });
    scale.into_iter().try_fold(optimizer, Optimizer::loss_scale)
}

fn advance(
    optimizer: &mut Optimizer,
    methods: Vec<Method>,
    gradients: &[Option<Array>],
) -> Result<bool, Error> {
    methods
        .into_iter()
        .enumerate()
        .try_for_each(|(group, method)| optimizer.set_method(group, method))?;
    optimizer.step_with(gradients)
}

bindings! {
    exception;
    set_autocast(dtype: Option<DType>) -> Option<DType> = raw::set_autocast(dtype);
    clip_grad_norm(parameters: Vec<Array>, most: f64) -> Option<Array> = optim::clip_grad_norm(&parameters, most);
    optimizer(groups: Vec<(Named, Method)>, most: Option<f64>, scale: Option<(f64, usize)>) -> Optimizer = new(groups, most, scale);
    step(own: Shared, methods: Vec<Method>, gradients: Vec<Option<Array>>) -> bool = advance(&mut own.lock(), methods, &gradients);
    scaled_loss(own: Shared, loss: Array) -> Array = own.lock().scaled(&loss);
    loss_scale(own: Shared) -> f64 = Ok::<_, Error>(own.lock().current_scale());
    grad_norm(own: Shared) -> Option<Array> = Ok::<_, Error>(own.lock().grad_norm().cloned());
    optimizer_state(own: Shared) -> Named = own.lock().state();
    restore_optimizer(own: Shared, state: Named) -> Named = own.lock().restore(&state);
}

pub use files::register as register_files;

mod files {
    use super::*;

    bindings! {
        crate::files::exception;
        save_optimizer(own: Shared, path: PathBuf, others: Named) -> () = own.lock().save(path, &others);
        load_optimizer(own: Shared, path: PathBuf) -> Named = own.lock().load(path);
    }
}
