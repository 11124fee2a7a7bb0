//! Data-parallel training: each rank has the whole model, and a part of each batch.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::link::{Block, Blocks, Link, Pending, words_of};
use super::{Group, Pattern, Reduction};
use crate::array::{Array, Error, Index, Result, Shape, ensure, fail};
use crate::autograd::{Keep, no_grad};

const NAME: &str = "data_parallel";
const BUCKET_BYTES: usize = 16 << 20;

/// Keeps the ranks' copies of some parameters the same, by averaging their gradients.
pub struct DataParallel {
    link: Link,
    serial: usize,
    /// Those that require a gradient. The last comes first, as a backward pass usually finishes them.
    parameters: Vec<Array>,
    /// For the address of each one's history, its position.
    positions: FxHashMap<usize, usize>,
    /// The parameters of each transfer.
    buckets: Vec<Range<usize>>,
    /// Their memory, from the last pass.
    blocks: Mutex<Vec<Block>>,
}

fn address(parameter: &Array) -> usize {
    parameter.history.as_ref().map_or(0, |it| Arc::as_ptr(it).addr())
}

impl DataParallel {
    /// Overwrites the `parameters` with those of rank 0. They are leaves on one device, and all ranks
    /// list them in one order: best that in which the model uses them. Those that require no
    /// gradient now are left alone from then on.
    pub fn new(group: &Group, parameters: impl IntoIterator<Item = Array>) -> Result<Self> {
        Self::with_buckets(group, parameters, BUCKET_BYTES)
    }

    /// The same, where a transfer takes gradients until it has this many `bytes`, and not 16 MiB.
    pub fn with_buckets(
        group: &Group,
        parameters: impl IntoIterator<Item = Array>,
        bytes: usize,
    ) -> Result<Self> {
        let mut parameters = Vec::from_iter(parameters);
        let frozen =
            Vec::from_iter((0..parameters.len()).filter(|k| !parameters[*k].requires_grad()));
        let text = format!(
            "{} parameters, with {frozen:?} frozen, in buckets of {bytes} bytes",
            parameters.len()
        );
        group.concur(NAME, check(&parameters).map(|()| ((), text)))?;
        for parameter in &parameters {
            let first = group.broadcast(&parameter.detach(), 0)?;
            group.agree(no_grad(|| parameter.assign(&first)))?;
        }

        parameters.retain(Array::requires_grad);
        parameters.reverse();
        let (mut buckets, mut filled) = (Vec::<Range<usize>>::new(), 0);
        for (position, parameter) in parameters.iter().enumerate() {
            let dtype = parameter.dtype().wide();
            match buckets.last_mut() {
                Some(last) if filled < bytes && parameters[last.start].dtype().wide() == dtype => {
                    last.end += 1;
                }
                _ => (_, filled) = (buckets.push(position..position + 1), 0),
            }
            filled += parameter.size() * dtype.size();
        }
        let positions = parameters.iter().map(address).zip(0..).collect();
        let (link, serial) = (group.link(parameters[0].stream())?, group.serial());
        Ok(Self { link, serial, parameters, positions, buckets, blocks: Mutex::default() })
    }

    /// As [`Array::backward`], and then each parameter's gradient is the mean of the ranks'.
    ///
    /// A bucket sets out as soon as the pass has finished it and those before it. A rank without a
    /// gradient for some parameter counts as zero, unless no rank has one.
    pub fn backward(&self, loss: &Array) -> Result<()> {
        let (link, group) = (&self.link, &self.link.group);
        let kept = || self.blocks.lock().unwrap_or_else(PoisonError::into_inner);
        let mut earlier = std::mem::take(&mut *kept()).into_iter();
        let blocks = self.buckets.iter().map(|bucket| {
            let members = &self.parameters[bucket.clone()];
            let (len, dtype) = (members.iter().map(Array::size).sum(), members[0].dtype().wide());
            earlier.next().map_or_else(|| link.block(&[len], dtype), Ok)
        });
        let text = format!("a backward pass of model {}", self.serial);
        let blocks = blocks.collect::<Result<Vec<_>>>().map(|it| (it, text));
        let mut flight = Flight {
            model: self,
            waiting: group.concur(NAME, blocks)?.into_iter(),
            under_way: Vec::new(),
            is_ready: vec![false; self.parameters.len()],
            failure: None,
        };
        let outcome = loss.backward_telling(None, Keep::Nothing, |leaf| {
            self.positions.get(&leaf).map_or(Ok(()), |position| flight.note_ready(*position))
        });
        // Only a failure of the link loses a bucket. After any other, the ranks get each one.
        if flight.under_way.len() + flight.waiting.len() < self.buckets.len() {
            return outcome;
        }
        flight.is_ready.fill(true);
        flight.send_ready()?;
        let sums = flight.under_way.into_iter().map(|it| Ok(it.wait()?.1));
        let sums = sums.collect::<Result<Vec<_>>>()?;
        group.agree(flight.failure.map_or(outcome, Err))?;

        let mut is_used = vec![0; self.parameters.len().div_ceil(64)];
        let own = self.parameters.iter().enumerate().filter(|it| it.1.grad().is_some());
        own.for_each(|(position, _)| is_used[position / 64] |= 1 << (position % 64));
        for rank in group.gather_slice(&is_used)?.chunks(is_used.len()) {
            is_used.iter_mut().zip(rank).for_each(|(any, its)| *any |= its);
        }
        for (bucket, sum) in self.buckets.iter().zip(&sums) {
            let means = no_grad(|| sum.array() / group.size() as f64)?;
            for (position, mean) in self.members(bucket, &means)? {
                let parameter = &self.parameters[position];
                if is_used[position / 64] >> (position % 64) & 1 != 0 {
                    parameter.set_grad(Some(&mean.astype(parameter.dtype())?.detach()))?;
                }
            }
        }
        *kept() = sums;
        Ok(())
    }

    /// The position of each parameter of a bucket, and its part of `all`.
    fn members(&self, bucket: &Range<usize>, all: &Array) -> Result<Vec<(usize, Array)>> {
        let mut end = 0;
        let member = |position: usize| {
            let parameter = &self.parameters[position];
            end += parameter.size();
            let part = all.index(&[Index::from(end - parameter.size()..end)])?;
            Ok((position, part.reshaped(parameter.shape())?))
        };
        bucket.clone().map(member).collect()
    }
}

fn check(parameters: &[Array]) -> Result<()> {
    ensure!(!parameters.is_empty(), Value, "{NAME}: there are no parameters");
    ensure!(
        parameters.iter().any(Array::requires_grad),
        Gradient,
        "{NAME}: no parameter requires a gradient"
    );
    let mut seen = FxHashMap::default();
    for (k, parameter) in parameters.iter().enumerate() {
        ensure!(
            parameter.is_whole_leaf() || !parameter.requires_grad(),
            Gradient,
            "{NAME}: parameter {k}, of shape {}, is not a leaf",
            Shape(parameter.shape())
        );
        let (own, first) = (parameter.device(), parameters[0].device());
        ensure!(own == first, Value, "{NAME}: parameter {k} is on {own}, but the first on {first}");
        if parameter.requires_grad()
            && let Some(twin) = seen.insert(address(parameter), k)
        {
            fail!(Value, "{NAME}: parameters {twin} and {k} are the same");
        }
    }
    Ok(())
}

/// The buckets of one backward pass. All ranks send them in their order.
struct Flight<'a> {
    model: &'a DataParallel,
    waiting: std::vec::IntoIter<Block>,
    under_way: Vec<Pending<'a, Blocks>>,
    is_ready: Vec<bool>,
    /// Why a bucket has gone without its gradients.
    failure: Option<Error>,
}

impl Flight<'_> {
    fn note_ready(&mut self, position: usize) -> Result<()> {
        let was_ready = std::mem::replace(&mut self.is_ready[position], true);
        ensure!(
            !was_ready,
            Gradient,
            "{NAME}: a parameter was made a leaf again while it was in use"
        );
        self.send_ready()?;
        Ok(self.under_way.iter_mut().try_for_each(Pending::nudge)?)
    }

    fn send_ready(&mut self) -> Result<()> {
        let model = self.model;
        while let Some(bucket) = model.buckets.get(self.under_way.len())
            && self.is_ready[bucket.clone()].iter().rev().all(|it| *it)
            && let Some(block) = self.waiting.next()
        {
            let fill = || {
                model.members(bucket, block.array())?.into_iter().try_for_each(
                    |(position, part)| {
                        model.parameters[position]
                            .grad()
                            .map_or_else(|| part.assign(0), |it| part.assign(&it))
                    },
                )
            };
            let (filled, settled) = (no_grad(fill), model.link.settle());
            self.failure = self.failure.take().or(filled.err()).or(settled.err().map(Error::from));
            let count = block.array().size() * words_of(block.array().dtype()).1;
            let pattern = Pattern::AllReduce { count, reduction: Reduction::Sum };
            // SAFETY: the block has that many words, as on every rank.
            self.under_way.push(unsafe { model.link.start(pattern, (None, block))? });
        }
        Ok(())
    }
}
