//! A backward pass: finds the nodes between some arrays and its targets, and runs their rules.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Edge, Node, Port, Role, lock};
use super::step::Rule;
use super::sums::Sum;
use crate::array::storage::Watch;
use crate::array::{Array, Result, fail};
use crate::optim::autocast::Scope;

/// What a node is to a pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The pass delivers its gradients, and goes no further.
    Target,
    /// It may lead to a target.
    Inner,
    /// It does not.
    Outside,
}

pub struct Pass {
    /// From the last to run to the first, each with whether it is a target.
    nodes: Vec<(Arc<Node>, bool)>,
    needed: FxHashSet<u64>,
    /// Whether the roots also depend on a node that is outside.
    pub reaches_outside: bool,
}

impl Pass {
    pub fn new<'a>(roots: impl Iterator<Item = &'a Edge>, part: impl Fn(&Node) -> Part) -> Self {
        // Each node with its part, and the number of the oldest node that uses it.
        let mut found = FxHashMap::<u64, (&Arc<Node>, Part, u64)>::default();
        let mut pending = Vec::from_iter(roots.map(|edge| (&edge.port.node, u64::MAX)));
        while let Some((node, user)) = pending.pop() {
            let (.., oldest_user) = found.entry(node.number).or_insert_with(|| {
                let part = part(node);
                if part == Part::Inner {
                    pending.extend(node.edges().map(|edge| (&edge.port.node, node.number)));
                }
                (node, part, user)
            });
            *oldest_user = user.min(*oldest_user);
        }
        // A target is served as soon as its gradient is whole, so that this need not be held.
        let mut found = Vec::from_iter(found.into_values());
        found.sort_unstable_by_key(|&(node, part, oldest_user)| {
            (if part == Part::Target { oldest_user } else { node.number }, node.number)
        });
        let reaches_outside = found.iter().any(|it| it.1 == Part::Outside);
        let (mut nodes, mut needed) = (Vec::new(), FxHashSet::default());
        for (node, part, _) in found {
            let leads_on = || node.edges().any(|edge| needed.contains(&edge.port.node.number));
            if part == Part::Target || (part == Part::Inner && leads_on()) {
                needed.insert(node.number);
                nodes.push((node.clone(), part == Part::Target));
            }
        }
        Self { nodes, needed, reaches_outside }
    }

    fn steps(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|it| !it.1).map(|it| &*it.0)
    }

    /// The outputs of targets that its steps use.
    pub fn target_ports(&self) -> impl Iterator<Item = &Port> {
        let targets =
            FxHashSet::from_iter(self.nodes.iter().filter(|it| it.1).map(|it| it.0.number));
        let ports = self.steps().flat_map(Node::edges).map(|edge| &edge.port);
        ports.filter(move |port| targets.contains(&port.node.number))
    }

    /// A watch on each array that its steps have saved.
    pub fn watches(&self) -> Result<Vec<Watch>> {
        let rules = self.steps().map(|node| rule(node, true)).collect::<Result<Vec<_>>>()?;
        Ok(rules.iter().flat_map(|it| it.watches()).collect())
    }

    /// Starts from the gradients of its roots. It is itself recorded if the thread records. Unless it
    /// `keeps` them, each step's saved arrays are freed once it has run.
    pub fn run(
        self,
        seeds: impl IntoIterator<Item = (Edge, Array)>,
        keeps: bool,
        mut deliver: impl FnMut(Port, Array) -> Result<()>,
    ) -> Result<()> {
        // Nothing is delivered or freed if the pass is bound to fail.
        self.steps().try_for_each(|node| rule(node, true)?.check(node.name))?;
        let (Self { mut nodes, needed, .. }, _exact) = (self, Scope::off());
        let wants = |edge: &Edge| needed.contains(&edge.port.node.number);
        let mut sums = FxHashMap::<_, Sum>::default();
        for (edge, gradient) in seeds.into_iter().filter(|(edge, _)| wants(edge)) {
            sums.entry(edge.port.key()).or_default().add("backward", &edge, gradient)?;
        }
        while let Some((node, is_target)) = nodes.pop() {
            let total = |(index, output): (usize, &Array)| {
                sums.remove(&(node.number, index)).map_or(Ok(None), |mut it| it.take(output.dtype))
            };
            let grads = node.outputs.iter().enumerate().map(total).collect::<Result<Vec<_>>>()?;
            if is_target {
                for (index, gradient) in grads.into_iter().enumerate() {
                    gradient.map_or(Ok(()), |gradient| deliver(node.port(index), gradient))?;
                }
            } else if grads.iter().any(Option::is_some) {
                let wanted = node.inputs.iter().map(|it| it.as_ref().is_some_and(wants)).collect();
                let grads = rule(&node, keeps)?.apply(&node, grads, wanted)?;
                for (edge, gradient) in node.inputs.iter().zip(grads) {
                    if let Some((edge, gradient)) =
                        edge.as_ref().filter(|it| wants(it)).zip(gradient)
                    {
                        sums.entry(edge.port.key()).or_default().add(node.name, edge, gradient)?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn rule(node: &Node, keeps: bool) -> Result<Arc<Rule>> {
    let Role::Step(slot) = &node.role else { unreachable!("a leaf leads to no other node") };
    let mut slot = lock(slot);
    match slot.take_if(|rule| !keeps && rule.holds_memory()).or_else(|| slot.clone()) {
        Some(rule) => Ok(rule),
        None => fail!(
            Gradient,
            "backward: an earlier pass has freed what `{}` saved: compute it again, or have that \
             pass retain the graph",
            node.name
        ),
    }
}
