//! LSTM and GRU, with PyTorch's gates and weights.
//!
//! One product gives the input's share of the gates for all frames. A frame then takes one more, and a
//! kernel or two.

use gridstride_dense::product_dtype;

use super::dropout::{check_probability, dropout};
use super::{common_float, linear, sigmoid};
use crate::array::trace::{fuse_as, fused};
use crate::array::{self, Array, Result, Shape, concat, ensure, stack, where_};
use crate::optim::autocast::Scope;
use crate::random::Generator;
use crate::{DType, s};

/// The weights of one layer in one direction. Each has the gates one after the other along its first axis:
/// input, forget, cell and output for an LSTM; reset, update and new for a GRU.
#[derive(Clone, Debug)]
pub struct RecurrentWeights {
    /// (gates × hidden, inputs).
    pub input: Array,
    /// (gates × hidden, hidden).
    pub hidden: Array,
    /// What is added to each of the two products.
    pub biases: Option<[Array; 2]>,
}

/// How a recurrent network goes through its input.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecurrentOptions<'a> {
    is_bidirectional: bool,
    is_batch_first: bool,
    lengths: Option<&'a Array>,
    dropout: Option<(f64, &'a Generator)>,
}

impl<'a> RecurrentOptions<'a> {
    /// Each layer has two sets of weights, of which the second goes backwards. Their outputs are joined.
    #[must_use]
    pub fn bidirectional(self, is_bidirectional: bool) -> Self {
        Self { is_bidirectional, ..self }
    }

    /// The input and the output are (items, frames, features), and not (frames, items, features).
    #[must_use]
    pub fn batch_first(self, is_batch_first: bool) -> Self {
        Self { is_batch_first, ..self }
    }

    /// Each item's number of frames, as integers on any device. The rest is padding, which has no effect and
    /// gives zeros. It waits, to check them.
    #[must_use]
    pub fn lengths(self, lengths: impl Into<Option<&'a Array>>) -> Self {
        Self { lengths: lengths.into(), ..self }
    }

    /// Drops the outputs of each layer but the last with this probability.
    #[must_use]
    pub fn dropout(self, probability: f64, generator: &'a Generator) -> Self {
        Self { dropout: Some((probability, generator)), ..self }
    }
}

/// A long short-term memory over `x`, which is (frames, items, features). Returns the last layer's output for
/// each frame, and the last hidden and cell state.
///
/// A state is (sets of weights, items, hidden), and by default starts as zeros. Between frames it is wide.
pub fn lstm(
    x: &Array,
    weights: &[RecurrentWeights],
    state: Option<[&Array; 2]>,
    options: RecurrentOptions<'_>,
) -> Result<(Array, [Array; 2])> {
    let cell = |gate: &Gates<'_>, [_, cell]: [&Array; 2]| {
        let sum = |k| gate(0, k);
        let cell = (sigmoid(&sum(1)?)? * cell + (sigmoid(&sum(0)?)? * sum(2)?.tanh())?)?;
        Ok([(sigmoid(&sum(3)?)? * cell.tanh())?, cell])
    };
    Network { name: "lstm", gates: 4, adds_shares: true, cell, options }.run(x, weights, state)
}

/// As [`lstm`], with gated recurrent units, which have only a hidden state.
pub fn gru(
    x: &Array,
    weights: &[RecurrentWeights],
    state: Option<&Array>,
    options: RecurrentOptions<'_>,
) -> Result<(Array, Array)> {
    let cell = |gate: &Gates<'_>, [hidden]: [&Array; 1]| {
        let [reset, update] = [0, 1].map(|k| sigmoid(&(gate(0, k)? + gate(1, k)?)?));
        let new = (gate(0, 2)? + (reset * gate(1, 2)?)?)?.tanh()?;
        Ok([(&new + (update * (hidden - &new)?)?)?])
    };
    let (y, [hidden]) = Network { name: "gru", gates: 3, adds_shares: false, cell, options }.run(
        x,
        weights,
        state.map(|it| [it]),
    )?;
    Ok((y, hidden))
}

/// Traces a share in a gate, from their numbers. The input's share is 0, and the hidden state's 1.
type Gates<'a> = dyn Fn(usize, usize) -> Result<Array> + 'a;

/// One with `N` arrays of state, of which the first is the hidden one.
struct Network<'a, const N: usize> {
    name: &'static str,
    gates: usize,
    /// Whether each gate takes only the sum of its shares, which then is share 0.
    adds_shares: bool,
    /// Traces the next state.
    cell: fn(&Gates<'_>, [&Array; N]) -> Result<[Array; N]>,
    options: RecurrentOptions<'a>,
}

impl<const N: usize> Network<'_, N> {
    fn run(
        &self,
        x: &Array,
        weights: &[RecurrentWeights],
        state: Option<[&Array; N]>,
    ) -> Result<(Array, [Array; N])> {
        let (name, options, scope) = (self.name, self.options, Scope::off());
        let arrays = weights
            .iter()
            .flat_map(|it| [&it.input, &it.hidden].into_iter().chain(it.biases.iter().flatten()));
        let dtype = scope
            .dtype_for(common_float(name, arrays.chain([x]).chain(state.into_iter().flatten()))?);
        let (directions, hidden) =
            (1 + usize::from(options.is_bidirectional), self.check(x, weights, state)?);
        let swapped =
            |it: Array| if options.is_batch_first { it.permuted(name, [1, 0, 2]) } else { Ok(it) };
        let mut x = swapped(x.clone())?;
        let is_real = self.real_frames(&x)?;
        let unpadded = |x: Array| is_real.iter().try_fold(x, |x, it| where_(it, x, 0));
        x = unpadded(x)?;

        let zeros = Array::zeros(x.stream(), &[x.shape[1], hidden], dtype.wide())?;
        let mut last: [Vec<Array>; N] = std::array::from_fn(|_| Vec::new());
        for (layer, sets) in weights.chunks(directions).enumerate() {
            if let Some((probability, generator)) = options.dropout.filter(|_| layer > 0) {
                x = dropout(&x, probability, generator)?;
            }
            let mut outputs = Vec::new();
            for (direction, set) in sets.iter().enumerate() {
                let mut own = std::array::from_fn(|_| zeros.clone());
                for (own, given) in own.iter_mut().zip(state.into_iter().flatten()) {
                    *own = given.index(s![layer * directions + direction])?.astype(zeros.dtype)?;
                }
                outputs.push(self.sweep(
                    &x,
                    (set, dtype),
                    &mut own,
                    direction == 1,
                    is_real.as_ref(),
                )?);
                last.iter_mut().zip(own).for_each(|(all, own)| all.push(own));
            }
            x = if directions == 1 { outputs.remove(0) } else { concat(&outputs, -1)? };
            x = unpadded(x.astype(dtype)?)?;
        }
        let last =
            last.iter().map(|all| stack(all, 0)?.astype(dtype)).collect::<Result<Vec<_>>>()?;
        Ok((swapped(x)?, last.try_into().expect("there is one for each")))
    }

    /// One set's output for each frame. It moves the `state` on.
    fn sweep(
        &self,
        x: &Array,
        (set, dtype): (&RecurrentWeights, DType),
        state: &mut [Array; N],
        is_backwards: bool,
        is_real: Option<&Array>,
    ) -> Result<Array> {
        let (name, frames, hidden) = (self.name, x.shape[0], set.hidden.shape[1]);
        // A device that has no products of halves widens them once, and not for each frame.
        let (taken, wide) = (product_dtype(x.stream(), dtype), dtype.wide());
        let factor = |it: &Array| fused(name, [it], |[it]| it.astype(dtype)?.astype(taken));
        let (own_bias, carried_bias) = match &set.biases {
            Some([own, carried]) if self.adds_shares => (Some(factor(&(own + carried)?)?), None),
            Some([own, carried]) => (Some(factor(own)?), Some(factor(carried)?)),
            None => (None, None),
        };
        let own = linear(&factor(x)?, &factor(&set.input)?, own_bias.as_ref())?;
        let weight = factor(&set.hidden)?;

        let mut outputs = Vec::with_capacity(frames);
        for step in 0..frames {
            let frame = if is_backwards { frames - 1 - step } else { step };
            let carried = linear(&state[0].astype(taken)?, &weight, carried_bias.as_ref())?;
            let mut shares = [own.index(s![frame])?, carried];
            if self.adds_shares {
                shares[0] = (&shares[0] + &shares[1])?;
            }
            let is_real = is_real.map(|it| it.index(s![frame])).transpose()?;
            *state = fuse_as(name, state.each_ref(), |before| {
                let gate = |share: usize, k: usize| {
                    shares[share].traced().index(s![.., k * hidden..(k + 1) * hidden])?.astype(wide)
                };
                let mut after = (self.cell)(&gate, before)?;
                for (is_real, (after, before)) in
                    is_real.iter().cycle().zip(after.iter_mut().zip(before))
                {
                    *after = where_(is_real, &*after, before)?;
                }
                Ok(after)
            })?;
            outputs.push(state[0].clone());
        }
        if is_backwards {
            outputs.reverse();
        }
        if frames == 0 {
            Array::zeros(x.stream(), &[0, x.shape[1], hidden], wide)
        } else {
            stack(&outputs, 0)
        }
    }

    /// For (frames, items, 1), whether that is no padding.
    fn real_frames(&self, x: &Array) -> Result<Option<Array>> {
        let (name, frames, items) = (self.name, x.shape[0], x.shape[1]);
        let Some(lengths) = self.options.lengths else { return Ok(None) };
        ensure!(
            lengths.dtype.is_integer() || items == 0,
            DType,
            "{name}: the lengths are {}, not integers",
            lengths.dtype
        );
        ensure!(
            lengths.shape() == [items],
            Shape,
            "{name}: lengths of shape {} do not fit {items} items",
            Shape(&lengths.shape)
        );
        let lengths = lengths.astype(DType::I64)?;
        for (item, length) in lengths.to_vec::<i64>()?.into_iter().enumerate() {
            ensure!(
                (0..=frames as i64).contains(&length),
                Value,
                "{name}: item {item} has length {length}, but there are {frames} frames"
            );
        }
        let lengths = lengths.to_device(x.stream())?.reshaped(&[items, 1])?;
        array::less(Array::places(x.stream(), &[frames, 1, 1])?, lengths)?.evaluated(name).map(Some)
    }

    /// Returns the size of the hidden state.
    fn check(
        &self,
        x: &Array,
        weights: &[RecurrentWeights],
        state: Option<[&Array; N]>,
    ) -> Result<usize> {
        let (name, options, given) = (self.name, self.options, Shape(&x.shape));
        let (directions, sets) = (1 + usize::from(options.is_bidirectional), weights.len());
        options.dropout.map_or(Ok(()), |it| check_probability(name, it.0))?;
        ensure!(
            x.ndim() == 3,
            Shape,
            "{name}: an input of shape {given} does not have frames, items and features"
        );
        ensure!(
            sets > 0 && sets % directions == 0,
            Value,
            "{name}: there are {sets} sets of weights, but each layer needs {directions}"
        );
        let hidden = weights[0].hidden.shape.last().copied().unwrap_or(0);
        let (rows, items) = (self.gates * hidden, x.shape[usize::from(!options.is_batch_first)]);
        let fits = |what: &str, array: &Array, wanted: &[usize]| {
            let (found, wanted) = (Shape(&array.shape), Shape(wanted));
            ensure!(
                found.0 == wanted.0,
                Shape,
                "{name}: {what} has shape {found}, but an input of shape {given} and {hidden} hidden units need {wanted}"
            );
            Ok(())
        };
        for (k, set) in weights.iter().enumerate() {
            let inputs = if k < directions { x.shape[2] } else { directions * hidden };
            fits(&format!("the hidden weight of set {k}"), &set.hidden, &[rows, hidden])?;
            fits(&format!("the input weight of set {k}"), &set.input, &[rows, inputs])?;
            set.biases
                .iter()
                .flatten()
                .try_for_each(|it| fits(&format!("a bias of set {k}"), it, &[rows]))?;
        }
        state
            .into_iter()
            .flatten()
            .try_for_each(|it| fits("a state", it, &[sets, items, hidden]))
            .map(|()| hidden)
    }
}
