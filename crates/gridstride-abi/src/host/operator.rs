//! A loaded operator, its state, and the checks of what it is given.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::call::{Pass, Tensor};
use super::describe::Entry;
use super::few;
use crate::error::Result;
use crate::signature::{Argument, Signature};
use crate::value::Value;
use crate::{DeviceId, ensure, sys};

/// The attribute that a random operator gets from its host.
pub const SEED: &str = "seed";

/// A value for each attribute, of its type.
pub type Values = SmallVec<[Value; 4]>;

/// An operator with its state, which its clones share.
#[derive(Clone)]
pub struct Operator {
    pub(super) entry: &'static Entry,
    pub(super) state: Option<Arc<Mutex<State>>>,
}

pub(super) struct State {
    /// `None` before the first call.
    pub pointer: Option<*mut c_void>,
    destroy: Option<unsafe extern "C" fn(*mut c_void)>,
}

// SAFETY: the ABI lets any thread use a state, one at a time.
unsafe impl Send for State {}

impl Drop for State {
    fn drop(&mut self) {
        if let Some((pointer, destroy)) = self.pointer.zip(self.destroy) {
            // SAFETY: the operator made it, and no call has it.
            unsafe { destroy(pointer) }
        }
    }
}

impl Operator {
    /// The operator, with a state of its own.
    pub fn new(entry: &'static Entry) -> Self {
        let state = |_| Arc::new(Mutex::new(State { pointer: None, destroy: entry.raw.destroy }));
        Self { entry, state: entry.raw.create.map(state) }
    }

    /// Another with a state of its own.
    #[must_use]
    pub fn fresh(&self) -> Self {
        Self::new(self.entry)
    }

    /// The name of its library.
    pub fn library(&self) -> &'static str {
        self.entry.library
    }

    /// What it takes and gives.
    #[inline]
    pub fn signature(&self) -> &'static Signature {
        &self.entry.signature
    }

    /// Whether it keeps anything between calls.
    #[inline]
    pub fn has_state(&self) -> bool {
        self.state.is_some()
    }

    /// Whether it has a function for this pass on this device.
    pub fn runs(&self, pass: Pass, device: DeviceId) -> bool {
        self.function(pass, device).is_some()
    }

    #[inline]
    pub(super) fn function(&self, pass: Pass, device: DeviceId) -> Option<sys::Function> {
        let raw = &self.entry.raw;
        let pair = match device {
            DeviceId::Cuda(_) => raw.cuda,
            DeviceId::Sim if raw.sim[0].is_some() => raw.sim,
            _ => raw.cpu,
        };
        pair[pass as usize]
    }

    /// The value of each attribute, from those that are `given` by name and the defaults.
    pub fn bind<'a>(&self, given: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Values> {
        let signature = self.signature();
        let bind = || {
            let attributes = &signature.attributes;
            let mut values: Values = few(attributes.iter().map(|it| it.value.clone()));
            let mut is_given = 0_u128;
            for (name, value) in given {
                let position = attributes.iter().position(|it| it.name == name);
                ensure!(position.is_some(), Type, "there is no attribute `{name}` in {signature}");
                let position = position.unwrap_or_default();
                let model = &attributes[position].value;
                values[position] = value.like(model).map_err(|value| {
                    let (wanted, found) = (model.type_name(), value.type_name());
                    crate::library::Error::Type(format!(
                        "`{name}` has type {wanted}, and cannot be the {found} {value}"
                    ))
                })?;
                is_given |= 1 << position;
            }
            for (position, attribute) in attributes.iter().enumerate() {
                let is_there = !attribute.is_required || is_given >> position & 1 != 0;
                ensure!(
                    is_there,
                    Type,
                    "the attribute `{}` is required by {signature}",
                    attribute.name
                );
            }
            Ok(values)
        };
        bind().map_err(|error: crate::library::Error| error.of(signature.name))
    }

    /// Fails unless there is a place for each input, with a dtype that it takes.
    pub(super) fn check_inputs(&self, inputs: &[Option<Tensor<'_>>]) -> Result<()> {
        let signature = self.signature();
        let (most, given) = (signature.inputs.len(), inputs.len());
        ensure!(given == most, Type, "{given} inputs are too many for {signature}");
        let mut common = None::<(&Argument, _)>;
        for (argument, input) in signature.inputs.iter().zip(inputs) {
            let name = argument.name;
            let Some(Tensor { dtype, .. }) = *input else {
                ensure!(
                    argument.is_optional(),
                    Type,
                    "the input `{name}` is required by {signature}"
                );
                continue;
            };
            ensure!(
                argument.dtypes.contains(&dtype),
                Type,
                "`{name}` is {dtype}, but must be {}",
                Vec::from_iter(argument.dtypes.iter().map(|it| it.name())).join(" or ")
            );
            if argument.has_common_dtype() {
                let (first, shared) = *common.get_or_insert((argument, dtype));
                let first = first.name;
                ensure!(
                    dtype == shared,
                    Type,
                    "`{first}` is {shared} and `{name}` is {dtype}, but they must have one dtype"
                );
            }
        }
        Ok(())
    }
}
