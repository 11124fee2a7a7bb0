//! Parameters with their state, and the step that updates them.

use std::sync::atomic::{AtomicBool, Ordering};

use gridstride_kernels::nn as kernels;

use super::clip::{check_most, shrinking, total_norm};
use super::{LossScale, Method};
use crate::DType;
use crate::array::storage::locked;
use crate::array::{Array, Result, Shape, ensure, fail};
use crate::autograd::no_grad;

const NAME: &str = "optimizer";

/// Updates named parameters in place, each in one kernel.
///
/// The state of an `f16` or `bf16` parameter is in `f32`, and so is a *master* copy of it, which takes the
/// updates that are too small for the parameter itself.
#[derive(Debug, Default)]
pub struct Optimizer {
    pub(super) methods: Vec<Method>,
    pub(super) slots: Vec<Slot>,
    /// Each group's learning rate over the first's, when that was last above zero.
    ratios: Vec<f64>,
    most_norm: Option<f64>,
    pub(super) scale: Option<LossScale>,
    has_scaled: AtomicBool,
    norm: Option<Array>,
}

#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub name: String,
    pub parameter: Array,
    pub group: usize,
    pub steps: u64,
    /// These are made by its first step.
    pub master: Option<Array>,
    pub moments: Vec<Array>,
}

impl Optimizer {
    /// One for these float arrays, which are leaves unless it is given their gradients.
    pub fn new<S: Into<String>>(
        parameters: impl IntoIterator<Item = (S, Array)>,
        method: impl Into<Method>,
    ) -> Result<Self> {
        Self::default().with_group(parameters, method)
    }

    /// Adds parameters with a method of their own. Groups count from 0.
    pub fn with_group<S: Into<String>>(
        mut self,
        parameters: impl IntoIterator<Item = (S, Array)>,
        method: impl Into<Method>,
    ) -> Result<Self> {
        let group = self.methods.len();
        self.methods.push(method.into().checked()?);
        for (name, parameter) in parameters {
            let name: String = name.into();
            parameter.storage(NAME).and_then(|_| parameter.check_writable(NAME))?;
            ensure!(
                parameter.dtype.is_float(),
                DType,
                "{NAME}: `{name}` is {}, not a float type",
                parameter.dtype
            );
            ensure!(
                !parameter.requires_grad() || parameter.is_whole_leaf(),
                Gradient,
                "{NAME}: `{name}` has been computed from a leaf, and so gets no gradient of its own"
            );
            ensure!(
                !name.starts_with(super::state::PREFIX),
                Value,
                "{NAME}: the name `{name}` is kept for its state"
            );
            if let Some(twin) = self.slots.iter().find(|it| {
                it.name == name || it.parameter.is_same_view(&parameter) && parameter.size() > 0
            }) {
                fail!(Value, "{NAME}: `{}` and `{name}` are the same parameter", twin.name);
            }
            self.slots.push(Slot {
                name,
                parameter,
                group,
                steps: 0,
                master: None,
                moments: Vec::new(),
            });
        }
        Ok(self)
    }

    /// Has each step shrink the gradients, if their norm together is above `most`.
    pub fn clip(self, most: f64) -> Result<Self> {
        check_most(NAME, most).map(|()| Self { most_norm: Some(most), ..self })
    }

    /// Has each step expect the gradients of a [`scaled`](Self::scaled) loss. It then waits for the device.
    pub fn loss_scale(self, scale: LossScale) -> Result<Self> {
        Ok(Self { scale: Some(scale.checked()?), ..self })
    }

    /// Sets that of the first group. The others keep their ratio to it.
    pub fn set_learning_rate(&mut self, rate: f64) -> Result<()> {
        let first = self.methods.first().map_or(0.0, |it| it.rate());
        if first > 0.0 {
            self.ratios = self.methods.iter().map(|it| it.rate() / first).collect();
        }
        let ratios = self.ratios.iter().chain([&1.0].into_iter().cycle());
        let changed =
            self.methods.iter().zip(ratios).map(|(it, ratio)| it.with_rate(rate * ratio).checked());
        self.methods = changed.collect::<Result<_>>()?;
        Ok(())
    }

    /// Changes the numbers of one group's method.
    pub fn set_method(&mut self, group: usize, method: impl Into<Method>) -> Result<()> {
        let method = method.into().checked()?;
        match self.methods.get_mut(group).filter(|it| it.moments()[1] == method.moments()[1]) {
            Some(old) => *old = method,
            None => fail!(Value, "{NAME}: there is no group {group} with such a method"),
        }
        Ok(())
    }

    /// The loss scale, which is 1 if there is none.
    pub fn current_scale(&self) -> f64 {
        self.scale.map_or(1.0, |it| it.factor)
    }

    /// The loss times that, in at least `f32`: what to differentiate.
    pub fn scaled(&self, loss: &Array) -> Result<Array> {
        self.has_scaled.store(true, Ordering::Relaxed);
        match self.scale {
            Some(scale) => loss.astype(loss.dtype.wide())? * scale.factor,
            None => Ok(loss.clone()),
        }
    }

    /// If it clips or scales: the norm of the last step's gradients, unscaled and before clipping.
    pub fn grad_norm(&self) -> Option<&Array> {
        self.norm.as_ref()
    }

    /// Drops the parameters' gradients, so that the next backward pass starts anew.
    pub fn zero_grad(&self) {
        self.slots.iter().for_each(|it| _ = it.parameter.set_grad(None));
    }

    /// Updates each parameter that has a gradient. Returns `false` if the loss scale was too large, and
    /// nothing else has changed.
    pub fn step(&mut self) -> Result<bool> {
        self.step_with(&Vec::from_iter(self.slots.iter().map(|it| it.parameter.grad())))
    }

    /// The same with these gradients, in the order of the parameters.
    pub fn step_with(&mut self, gradients: &[Option<Array>]) -> Result<bool> {
        ensure!(
            self.scale.is_none() || *self.has_scaled.get_mut(),
            Gradient,
            "{NAME}: it has a loss scale, but has never scaled a loss: differentiate the scaled one"
        );
        let (given, count) = (gradients.len(), self.slots.len());
        ensure!(
            given == count,
            Value,
            "{NAME}: there are {given} gradients for {count} parameters"
        );
        for (Slot { name, parameter, .. }, gradient) in self.slots.iter().zip(gradients) {
            let Some(gradient) = gradient else { continue };
            let (own, its) = (Shape(&parameter.shape), Shape(&gradient.shape));
            ensure!(
                own.0 == its.0,
                Shape,
                "{NAME}: `{name}` has shape {own}, but its gradient has {its}"
            );
            let (own, its) =
                ((parameter.dtype, parameter.device()), (gradient.dtype, gradient.device()));
            ensure!(
                own == its,
                Value,
                "{NAME}: `{name}` is {} on {}, but its gradient is {} on {}",
                own.0,
                own.1,
                its.0,
                its.1
            );
            gradient.storage(NAME)?;
        }
        no_grad(|| {
            let Some(mut factor) = self.factor(gradients)? else {
                return Ok(gradients.iter().all(Option::is_none));
            };
            for (slot, gradient) in self.slots.iter_mut().zip(gradients) {
                let Some(gradient) = gradient else { continue };
                factor = factor.to_device(gradient.stream())?;
                slot.update(self.methods[slot.group], gradient, &factor)?;
            }
            Ok(true)
        })
    }

    /// What unscales and clips the gradients, unless there are none or the step is skipped.
    fn factor(&mut self, gradients: &[Option<Array>]) -> Result<Option<Array>> {
        let Some(first) = gradients.iter().flatten().next() else { return Ok(None) };
        let unscaling = self.current_scale().recip();
        if self.scale.is_some() || self.most_norm.is_some() {
            self.norm =
                total_norm(gradients.iter().flatten())?.map(|it| it * unscaling).transpose()?;
        }
        if let Some((scale, norm)) = self.scale.as_mut().zip(self.norm.as_ref()) {
            let is_finite = norm.item::<f64>()?.is_finite();
            scale.note_step(is_finite);
            if !is_finite {
                return Ok(None);
            }
        }
        match self.most_norm.zip(self.norm.as_ref()) {
            Some((most, norm)) => shrinking(norm, most)? * unscaling,
            None => Array::full(first.stream(), &[], unscaling, DType::F64),
        }
        .map(Some)
    }
}

impl Slot {
    fn update(&mut self, method: Method, gradient: &Array, factor: &Array) -> Result<()> {
        let (parameter, [needed, _]) = (self.parameter.detach(), method.moments());
        let (stream, wide) = (parameter.stream(), parameter.dtype.wide());
        let is_new = self.moments.len() < needed.len();
        if is_new {
            self.moments = needed
                .iter()
                .map(|_| Array::zeros(stream, &parameter.shape, wide))
                .collect::<Result<_>>()?;
        }
        if self.master.is_none() && wide != parameter.dtype {
            self.master = Some(parameter.copy_as(wide)?);
        }
        let weight = parameter.contiguous()?;
        let gradient =
            if gradient.may_overlap(&weight) { gradient.copy() } else { gradient.contiguous() }?;
        let state =
            Vec::from_iter(self.master.iter().chain(&self.moments[..needed.len()]).map(Array::run));
        let mut uses = [(weight.storage(NAME)?, true), (gradient.storage(NAME)?, false)];
        // SAFETY: the two are locked and apart, and nothing else has the factor and the state.
        locked(NAME, &mut uses, || unsafe {
            let runs = [factor, &gradient, &weight].map(Array::run);
            Ok(kernels::update(stream, method.update(self.steps + 1, is_new), runs, &state)?)
        })?;
        self.steps += 1;
        if weight.is_same_view(&parameter) { Ok(()) } else { parameter.assign(&weight) }
    }
}
