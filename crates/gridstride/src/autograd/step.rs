//! How a routine records itself, with what it saves for its gradient.

use std::sync::{Arc, Mutex};

use super::graph::{Edges, Node, Port, Role};
use super::mode::{Mode, is_recording};
use crate::array::storage::Watch;
use crate::array::{Array, Result, ensure, fail};

/// Whether an operation on these arrays is recorded.
#[inline]
pub fn records<'a>(arrays: impl IntoIterator<Item = &'a Array>) -> bool {
    arrays.into_iter().any(Array::requires_grad) && is_recording()
}

/// What the gradients of a step's inputs are computed from.
pub struct Backward {
    pub(crate) grads: Vec<Option<Array>>,
    pub(crate) saved: Vec<Array>,
    wanted: Vec<bool>,
    node: Arc<Node>,
}

impl Backward {
    /// The gradient of this output, unless nothing depends on that.
    pub fn grad(&self, output: usize) -> Option<&Array> {
        self.grads.get(output)?.as_ref()
    }

    /// The same, with zeros in place of `None`.
    pub fn grad_or_zeros(&self, output: usize) -> Result<Array> {
        self.grad(output).cloned().map_or_else(|| self.node.outputs[output].zeros_like(), Ok)
    }

    /// The arrays that were saved, none of which has changed.
    pub fn saved(&self) -> &[Array] {
        &self.saved
    }

    /// Whether the gradient of this input is used.
    pub fn wants(&self, input: usize) -> bool {
        self.wanted.get(input) == Some(&true)
    }

    /// The outline of an input that wants its gradient.
    pub(crate) fn input(&self, input: usize) -> &Array {
        self.node.inputs[input].as_ref().expect("it has an edge").outline()
    }

    /// All that the inputs' gradients may depend on: the inputs, and the outputs' gradients.
    pub(crate) fn sources(&self) -> Edges {
        self.node
            .inputs
            .iter()
            .cloned()
            .chain(self.grads.iter().flatten().map(Array::edge))
            .collect()
    }

    /// The gradient of the only output.
    pub(crate) fn only(&self) -> &Array {
        self.grad(0).expect("a rule runs when an output has a gradient")
    }

    /// Calls `gradient` for each input that wants one.
    pub(crate) fn each(&self, mut gradient: impl FnMut(usize) -> Result<Array>) -> Result<Grads> {
        let wanted = self.wanted.iter().enumerate();
        wanted.map(|(input, wants)| wants.then(|| gradient(input)).transpose()).collect()
    }
}

/// One for each input, where `None` stands for zeros. The pass sums each over the axes along which
/// its input was broadcast, and gives it the input's dtype and device.
pub type Grads = Vec<Option<Array>>;

type Pull = Box<dyn Fn(Backward) -> Result<Grads> + Send + Sync>;

/// Turns the gradients of a step's outputs into those of its inputs.
pub struct Rule {
    saved: Vec<Saved>,
    pull: Pull,
    /// Whether it holds memory, which a pass frees.
    holds: bool,
}

/// It is held apart from its history, which for an output would lead round to the rule.
struct Saved {
    array: Array,
    version: usize,
    source: Source,
}

enum Source {
    Constant,
    Earlier(Port),
    Output(usize),
}

impl Rule {
    pub fn role(pull: impl Fn(Backward) -> Result<Grads> + Send + Sync + 'static) -> Role {
        Self { saved: Vec::new(), pull: Box::new(pull), holds: false }.into_role()
    }

    fn into_role(self) -> Role {
        Role::Step(Mutex::new(Some(Arc::new(self))))
    }

    pub fn holds_memory(&self) -> bool {
        self.holds
    }

    /// A watch on each array that it has saved.
    pub fn watches(&self) -> impl Iterator<Item = Watch> {
        self.saved.iter().filter_map(|it| Watch::new(&it.array, it.version))
    }

    pub fn check(&self, name: &str) -> Result<()> {
        ensure!(
            self.saved.iter().all(|it| it.array.version() == it.version),
            Gradient,
            "backward: an array that `{name}` saved has been changed in place since, or another part \
             of its storage has: change a copy"
        );
        Ok(())
    }

    pub fn apply(&self, node: &Arc<Node>, grads: Grads, wanted: Vec<bool>) -> Result<Grads> {
        self.check(node.name)?;
        let restored = |Saved { array, source, .. }: &Saved| match source {
            Source::Constant if array.is_traced() => array.clone(),
            Source::Constant => array.detach(),
            Source::Earlier(port) => array.linked(port.clone()),
            Source::Output(index) => array.linked(node.port(*index)),
        };
        let saved = self.saved.iter().map(restored).collect();
        (self.pull)(Backward { grads, saved, wanted, node: node.clone() })
    }
}

/// A call of a routine that has a rule of its own. If that is recorded, nothing within it is.
pub struct Step {
    name: &'static str,
    recording: Option<(Edges, Mode)>,
    holds: bool,
}

impl Step {
    #[inline]
    pub fn new(name: &'static str, inputs: &[&Array]) -> Self {
        match records(inputs.iter().copied()) {
            true => Self::along(name, inputs.iter().map(|it| it.edge()).collect()),
            false => Self { name, recording: None, holds: false },
        }
    }

    /// One that is recorded with these edges.
    pub fn along(name: &'static str, inputs: Edges) -> Self {
        Self { name, recording: Some((inputs, Mode::new(false))), holds: false }
    }

    /// The same, for a rule that holds more than the arrays that it saves, and is freed like those.
    pub fn holding(self) -> Self {
        Self { holds: true, ..self }
    }

    #[inline]
    pub fn is_recorded(&self) -> bool {
        self.recording.is_some()
    }

    pub fn wants(&self, input: usize) -> bool {
        self.recording.as_ref().is_some_and(|(edges, _)| edges[input].is_some())
    }

    /// The array, if the gradient of this input may be asked for. Else only its outline is saved.
    pub fn needed_by(&self, input: usize, array: &Array) -> Array {
        if self.wants(input) { array.clone() } else { array.outline() }
    }

    /// Ends a step with one output. `rule` gets its gradient, what was saved, and an input's position.
    #[inline]
    pub fn end<const K: usize>(
        self,
        output: &Array,
        saved: [&Array; K],
        rule: impl Fn(&Array, [&Array; K], usize) -> Result<Array> + Send + Sync + 'static,
    ) -> Array {
        let [output] = self.end_jointly([output], &saved, move |it| {
            it.each(|input| rule(it.only(), std::array::from_fn(|k| &it.saved[k]), input))
        });
        output
    }

    /// Ends a step whose gradients are computed together.
    #[inline]
    pub fn end_jointly<const M: usize>(
        self,
        outputs: [&Array; M],
        saved: &[&Array],
        rule: impl Fn(Backward) -> Result<Grads> + Send + Sync + 'static,
    ) -> [Array; M] {
        match self.is_recorded().then(|| self.node(&outputs, saved, Box::new(rule))) {
            Some(node) => std::array::from_fn(|k| output(&node, k, outputs[k])),
            None => outputs.map(Array::clone),
        }
    }

    /// The same, for any number of outputs.
    pub fn end_all(
        self,
        outputs: &[&Array],
        saved: &[&Array],
        rule: impl Fn(Backward) -> Result<Grads> + Send + Sync + 'static,
    ) -> Vec<Array> {
        let node = self.is_recorded().then(|| self.node(outputs, saved, Box::new(rule)));
        let link = |(k, it): (usize, &&Array)| match &node {
            Some(node) => output(node, k, it),
            None => (*it).clone(),
        };
        outputs.iter().enumerate().map(link).collect()
    }

    /// Ends a step that cannot be differentiated, which is an error only if that is asked for.
    pub fn end_refusing(self, output: &Array, reason: &'static str) -> Array {
        let name = self.name;
        self.end(output, [], move |_, [], _| fail!(Gradient, "backward: `{name}` {reason}"))
    }

    fn node(self, outputs: &[&Array], saved: &[&Array], pull: Pull) -> Arc<Node> {
        let (inputs, _mode) = self.recording.expect("the step is recorded");
        let save = |array: &&Array| Saved {
            source: match outputs.iter().position(|it| it.is_twin(array) && it.is_inexact()) {
                Some(index) => Source::Output(index),
                None => array.port().map_or(Source::Constant, Source::Earlier),
            },
            array: Array { history: None, is_writable: false, ..(*array).clone() },
            version: array.version(),
        };
        let holds = self.holds || saved.iter().any(|it| !it.is_traced());
        let rule = Rule { saved: saved.iter().map(save).collect(), pull, holds };
        Node::new(self.name, inputs, outputs, rule.into_role())
    }
}

fn output(node: &Arc<Node>, index: usize, array: &Array) -> Array {
    if array.is_inexact() { array.linked(node.port(index)) } else { array.clone() }
}
