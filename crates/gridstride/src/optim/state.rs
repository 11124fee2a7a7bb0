//! An optimiser's parameters and state as named arrays, from which a run resumes.

use std::collections::BTreeMap;
use std::path::Path;

use super::Optimizer;
use super::optimizer::Slot;
use crate::array::{Array, Result, Shape, ensure, fail};
use crate::autograd::no_grad;
use crate::io::{self, FileError, Tensors};
use crate::{DType, Device};

/// What the names of all but the parameters start with.
pub const PREFIX: &str = "optimizer/";
const FORMAT: u64 = 1;
const NAME: &str = "restore";

/// The arrays of a state that have not been used yet.
struct Unused<'a>(BTreeMap<&'a str, &'a Array>);

impl<'a> Unused<'a> {
    fn optional(&mut self, name: &str, shape: &[usize], dtype: DType) -> Result<Option<&'a Array>> {
        let Some(found) = self.0.remove(name) else { return Ok(None) };
        found.storage(NAME)?;
        let (own, its) = (Shape(shape), Shape(&found.shape));
        ensure!(
            own.0 == its.0,
            Shape,
            "{NAME}: `{name}` has shape {own} here, but {its} in the state"
        );
        ensure!(
            found.dtype == dtype,
            DType,
            "{NAME}: `{name}` is {dtype} here, but {} in the state",
            found.dtype
        );
        Ok(Some(found))
    }

    fn required(&mut self, name: &str, shape: &[usize], dtype: DType) -> Result<&'a Array> {
        match self.optional(name, shape, dtype)? {
            Some(found) => Ok(found),
            None => fail!(Value, "{NAME}: the state has no `{name}`"),
        }
    }

    fn count(&mut self, name: &str) -> Result<u64> {
        self.required(&format!("{PREFIX}{name}"), &[], DType::U64)?.item()
    }
}

impl Optimizer {
    /// Copies of each parameter, under its name, and of all else that a step depends on, under names that
    /// start with `optimizer/`. The methods' numbers, such as the learning rate, are left to the program.
    pub fn state(&self) -> Result<Vec<(String, Array)>> {
        self.arrays(Array::copy)
    }

    fn arrays(&self, own: fn(&Array) -> Result<Array>) -> Result<Vec<(String, Array)>> {
        let host = Device::cpu();
        let count = |name: &str, value: u64| {
            Ok((format!("{PREFIX}{name}"), Array::from_slice(&host, &[], &[value])?))
        };
        let mut all: Vec<Result<_>> = vec![count("format", FORMAT)];
        if let Some(scale) = self.scale {
            all.push(
                Array::from_slice(&host, &[], &[scale.factor])
                    .map(|it| (format!("{PREFIX}loss_scale"), it)),
            );
            all.push(count("loss_scale_streak", scale.streak));
        }
        for Slot { name, parameter, group, steps, master, moments } in &self.slots {
            all.extend([
                own(&parameter.detach()).map(|it| (name.clone(), it)),
                count(&format!("{name}/steps"), *steps),
            ]);
            let parts = self.methods[*group].moments()[1]
                .iter()
                .zip(moments)
                .chain([&"master"].into_iter().zip(master));
            all.extend(
                parts.map(|(part, array)| Ok((format!("{PREFIX}{name}/{part}"), own(array)?))),
            );
        }
        all.into_iter().collect()
    }

    /// Takes up such a state, on any device, and overwrites the parameters. Returns its other arrays. If it
    /// does not fit, nothing changes.
    pub fn restore(&mut self, state: &[(String, Array)]) -> Result<Vec<(String, Array)>> {
        let mut unused = Unused(state.iter().map(|(name, array)| (&**name, array)).collect());
        let format = unused.count("format")?;
        ensure!(
            format <= FORMAT,
            Value,
            "{NAME}: the state has format {format}, but this gridstride knows {FORMAT}: upgrade it"
        );
        let mut scale = self.scale;
        // A run may change to a type that needs a loss scale, or to one that does not.
        if let Some(factor) = unused.optional(&format!("{PREFIX}loss_scale"), &[], DType::F64)? {
            let (factor, streak) = (factor.item()?, unused.count("loss_scale_streak")?);
            scale = scale.map(|it| it.resumed(factor, streak)).transpose()?;
        }
        let (mut slots, mut values) = (self.slots.clone(), Vec::new());
        for Slot { name, parameter, group, steps, master, moments } in &mut slots {
            let (shape, dtype, stream) = (parameter.shape(), parameter.dtype, parameter.stream());
            values.push(unused.required(name, shape, dtype)?);
            *steps = unused.count(&format!("{name}/steps"))?;
            let mut part = |part: &str| {
                let found =
                    unused.optional(&format!("{PREFIX}{name}/{part}"), shape, dtype.wide())?;
                found.map(|it| it.detach().to_device(stream)?.copy()).transpose()
            };
            let [needed, possible] = self.methods[*group].moments();
            *master = if dtype == dtype.wide() { None } else { part("master")? };
            *moments =
                possible.iter().filter_map(|it| part(it).transpose()).collect::<Result<_>>()?;
            ensure!(
                moments.len() == possible.len()
                    || moments.is_empty() && (*steps == 0 || needed.is_empty()),
                Value,
                "{NAME}: the state lacks {possible:?} for `{name}`: it is from another method"
            );
        }
        if let Some(name) = unused.0.keys().find(|it| it.starts_with(PREFIX)) {
            fail!(Value, "{NAME}: the state has `{name}`, which this optimizer has no place for");
        }
        no_grad(|| {
            let mut pairs = slots.iter().zip(values);
            pairs.try_for_each(|(it, value)| {
                it.parameter.assign(value.to_device(it.parameter.stream())?)
            })
        })?;
        (self.slots, self.scale) = (slots, scale);
        Ok(unused.0.into_iter().map(|(name, array)| (name.to_owned(), array.clone())).collect())
    }

    /// Writes the [`state`](Self::state) to a safetensors file, with `others` that the run depends on, such
    /// as a generator's state and running statistics.
    pub fn save(
        &self,
        path: impl AsRef<Path>,
        others: &[(String, Array)],
    ) -> Result<(), FileError> {
        let path = path.as_ref();
        let mut arrays = self.arrays(|it| Ok(it.clone())).map_err(|it| FileError::new(path, it))?;
        if let Some((name, _)) = others.iter().find(|it| it.0.starts_with(PREFIX)) {
            return Err(FileError::new(
                path,
                format!("the name `{name}` is kept for the optimizer"),
            ));
        }
        arrays.extend_from_slice(others);
        io::save_safetensors(path, &Tensors { arrays, ..Tensors::default() })
    }

    /// [`Restores`](Self::restore) from such a file. The others come back on the CPU.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<Vec<(String, Array)>, FileError> {
        let state = io::load_safetensors(&Device::cpu(), &path, None)?.arrays;
        self.restore(&state).map_err(|it| FileError::new(path.as_ref(), it))
    }
}
