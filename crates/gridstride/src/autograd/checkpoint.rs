//! Trades time for memory: a function's saved arrays are dropped, and computed again when needed.

use rustc_hash::FxHashMap;

use super::draws;
use super::graph::{Edge, Node, Port, next_number};
use super::mode::{Mode, is_recording, no_grad};
use super::pass::{Part, Pass};
use super::step::{Backward, Grads, Step};
use super::sums::owned;
use crate::array::promotion::double;
use crate::array::storage::Watch;
use crate::array::trace::fused;
use crate::array::{self, Array, Result, ensure};
use crate::optim::autocast;

const NAME: &str = "checkpoint";

/// The function's results, for which only the `arrays` are saved. A backward pass calls it again.
///
/// Gradients also reach the arrays that it captures, and generators give it the same numbers again. It
/// must give the same results both times, and the pass waits for the device to check that.
pub fn checkpoint(
    arrays: &[Array],
    function: impl Fn(&[Array]) -> Result<Vec<Array>> + Send + Sync + 'static,
) -> Result<Vec<Array>> {
    if !is_recording() {
        return function(arrays);
    }
    arrays.iter().try_for_each(|it| it.storage(NAME).map(drop))?;
    let read_only = |it: &Array| Array { is_writable: false, ..it.clone() };
    let arguments = Vec::from_iter(arrays.iter().map(read_only));
    let (call, drawn) = draws::noting(|| Call::new(&function, &arguments));
    let call = call?;
    let (ports, mut watches) = call.uses()?;
    if ports.is_empty() {
        return Ok(call.results);
    }
    let (inputs, sums) = (Vec::from_iter(arrays), fingerprints(&call.results)?);
    // Once the graph is gone, a result that still shares its memory does so with something outside.
    let results = Vec::from_iter(call.results.into_iter().map(|it| it.detach()));
    let results = results.into_iter().map(owned).collect::<Result<Vec<_>>>()?;
    let own = Vec::from_iter(results.iter().filter_map(|it| Watch::new(it, 0)));
    watches.retain(|it| it.has_changed().is_some() && !own.iter().any(|own| own.is_like(it)));
    let positions = FxHashMap::from_iter(ports.iter().map(Port::key).zip(0..));
    let step = Step::along(NAME, ports.into_iter().map(|it| Some(it.into_edge())).collect());
    let half = autocast::current();
    let rule = move |it: Backward| {
        let _as_before = autocast::Scope::new(half);
        let call = draws::repeating(drawn.clone(), || Call::new(&function, &it.saved))?;
        ensure!(
            watches.iter().all(|it| it.has_changed() != Some(true))
                && are_equal(&sums, &fingerprints(&call.results)?)?
                && call.uses()?.0.iter().all(|port| positions.contains_key(&port.key())),
            Gradient,
            "backward: the function of a checkpoint would not do the same again: what it \
             captures must not change, and its random numbers must be gridstride's"
        );
        call.pull(&it, &positions)
    };
    Ok(step.holding().end_all(&Vec::from_iter(&results), &inputs, rule))
}

/// One recorded call of the function.
struct Call {
    /// Older nodes were there before it.
    start: u64,
    results: Vec<Array>,
}

impl Call {
    fn new(function: &dyn Fn(&[Array]) -> Result<Vec<Array>>, arrays: &[Array]) -> Result<Self> {
        let (_mode, start) = (Mode::new(true), next_number());
        let results = function(arrays)?;
        results.iter().try_for_each(|it| it.storage(NAME).map(drop))?;
        Ok(Self { start, results })
    }

    fn is_outer(&self, node: &Node) -> bool {
        node.number < self.start || node.is_leaf()
    }

    /// What its results use of the graph outside, once each, and the arrays that they have saved.
    fn uses(&self) -> Result<(Vec<Port>, Vec<Watch>)> {
        let roots = Vec::from_iter(self.results.iter().filter_map(Array::edge));
        let part = |node: &Node| if self.is_outer(node) { Part::Target } else { Part::Inner };
        let pass = Pass::new(roots.iter(), part);
        let direct = roots.iter().map(|it| &it.port).filter(|it| self.is_outer(&it.node));
        let mut ports = Vec::from_iter(pass.target_ports().chain(direct).cloned());
        ports.sort_unstable_by_key(Port::key);
        ports.dedup_by_key(|it| it.key());
        Ok((ports, pass.watches()?))
    }

    /// The gradients of the outer ports, which have these `positions`.
    fn pull(self, from: &Backward, positions: &FxHashMap<(u64, usize), usize>) -> Result<Grads> {
        let seed =
            |(result, gradient): (&Array, &Option<Array>)| result.edge().zip(gradient.clone());
        let seeds: Vec<(Edge, _)> = self.results.iter().zip(&from.grads).filter_map(seed).collect();
        let wants = |node: &Node| {
            let mut own = (0..node.outputs.len()).filter_map(|k| positions.get(&(node.number, k)));
            own.any(|position| from.wants(*position))
        };
        let pass = Pass::new(seeds.iter().map(|it| &it.0), |node| match self.is_outer(node) {
            true if wants(node) => Part::Target,
            true => Part::Outside,
            false => Part::Inner,
        });
        drop(self);
        let mut grads = vec![None; positions.len()];
        pass.run(seeds, is_recording(), |port, gradient| {
            grads[positions[&port.key()]] = Some(gradient);
            Ok(())
        })?;
        Ok(grads)
    }
}

/// For each array, a number that depends on its elements and their order.
fn fingerprints(arrays: &[Array]) -> Result<Vec<Array>> {
    const PERIOD: i64 = 251;
    let fingerprint = |array: &Array| {
        let weights = ((Array::places(array.stream(), array.shape())? % PERIOD)? + 1)?;
        fused(NAME, [array], |[x]| {
            array::where_(&x.isfinite()?, (x.astype(double(x.dtype))? * weights)?, 0)?.sum(..)
        })
    };
    no_grad(|| arrays.iter().map(fingerprint).collect())
}

fn are_equal(first: &[Array], second: &[Array]) -> Result<bool> {
    let bytes = |all: &[Array]| all.iter().map(|it| it.to_bytes(NAME)).collect::<Result<Vec<_>>>();
    Ok(bytes(first)? == bytes(second)?)
}
