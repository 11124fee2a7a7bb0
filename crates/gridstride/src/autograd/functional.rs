//! Gradients of functions, which touch no leaf and nest.
//!
//! Each call gives its arguments nodes of their own, and its pass ends at those. So what a function
//! captures is a constant to it, even the same array, and even the argument of an outer call.

use super::escapes::Escapes;
use super::graph::{Edge, Node, next_number};
use super::mode::{Mode, is_recording};
use super::pass::{Part, Pass};
use super::step::Rule;
use super::sums::owned;
use crate::array::{Array, Result, ensure};

/// The gradient of one real number, with respect to each of the `arrays` that it is a function of.
pub fn grad<const N: usize>(
    arrays: [&Array; N],
    function: impl FnOnce([&Array; N]) -> Result<Array>,
) -> Result<[Array; N]> {
    value_and_grad(arrays, function).map(|(_, grads)| grads)
}

/// The function's value, and its [`grad`].
pub fn value_and_grad<const N: usize>(
    arrays: [&Array; N],
    function: impl FnOnce([&Array; N]) -> Result<Array>,
) -> Result<(Array, [Array; N])> {
    let on_slice = |it: &[Array]| Ok(vec![function(std::array::from_fn(|k| &it[k]))?]);
    let (mut values, pullback) = vjp(&arrays.map(Array::clone), on_slice)?;
    let grads = pullback.grad_of_first()?.try_into().expect("each array has a gradient");
    Ok((values.remove(0), grads))
}

/// The function's results, and the map from their gradients to those of the `arrays`.
pub fn vjp(
    arrays: &[Array],
    function: impl FnOnce(&[Array]) -> Result<Vec<Array>>,
) -> Result<(Vec<Array>, Pullback)> {
    let (start, is_within) = (next_number(), is_recording());
    let arguments = arrays.iter().map(argument).collect::<Result<Vec<_>>>()?;
    let results = {
        let _mode = Mode::new(true);
        Escapes::Refused.during(|| function(&arguments)).0?
    };
    results.iter().try_for_each(|it| it.storage("grad").map(drop))?;
    let mut pullback = Pullback {
        start,
        arguments: arguments.iter().filter_map(Array::edge).collect(),
        results: results.iter().map(|it| (it.outline(), it.edge())).collect(),
        is_nested: false,
    };
    let roots = pullback.results.iter().flat_map(|it| &it.1);
    pullback.is_nested = is_within
        && (arrays.iter().any(Array::requires_grad) || pullback.pass(roots).reaches_outside);
    let given = |it: &Array| match pullback.is_nested {
        // A view of an argument has a history that would miss a write to the caller's array.
        true if arguments.iter().any(|argument| argument.shares_storage(it)) => it.copy(),
        true => Ok(it.clone()),
        false => Ok(it.detach()),
    };
    Ok((results.iter().map(given).collect::<Result<_>>()?, pullback))
}

/// The same values from a new node. They cannot be written, since they are the caller's.
fn argument(array: &Array) -> Result<Array> {
    let array = array.trackable("grad")?;
    let input = array.edge().filter(|_| is_recording());
    let node = Node::new(
        "argument",
        [input].into_iter().collect(),
        &[&array],
        Rule::role(|it| Ok(it.grads)),
    );
    Ok(Array { is_writable: false, ..array.linked(node.port(0)) })
}

/// What [`vjp`] returns. It holds the arrays that the function saved.
pub struct Pullback {
    /// Older nodes were there before the call.
    start: u64,
    /// In the order of their numbers.
    arguments: Vec<Edge>,
    /// The outline of each, and where it came from.
    results: Vec<(Array, Option<Edge>)>,
    /// Whether the results depend on anything that requires a gradient outside of the call.
    is_nested: bool,
}

impl Pullback {
    /// The gradients of the arguments, given one for each result. It can be called many times.
    pub fn apply(&self, gradients: &[Array]) -> Result<Vec<Array>> {
        ensure!(
            gradients.len() == self.results.len(),
            Value,
            "vjp: there are {} gradients for {} results",
            gradients.len(),
            self.results.len()
        );
        self.pull(gradients, true)
    }

    /// The gradients of the first result, which is one real number. This frees the graph as it goes.
    pub(crate) fn grad_of_first(&self) -> Result<Vec<Array>> {
        self.pull(&[self.results[0].0.unit_cotangent("grad")?], false)
    }

    fn position(&self, node: &Node) -> Option<usize> {
        self.arguments.binary_search_by_key(&node.number, |it| it.port.node.number).ok()
    }

    fn pass<'a>(&self, roots: impl Iterator<Item = &'a Edge>) -> Pass {
        Pass::new(roots, |node| match self.position(node) {
            Some(_) => Part::Target,
            None if node.number < self.start || node.is_leaf() => Part::Outside,
            None => Part::Inner,
        })
    }

    fn pull(&self, gradients: &[Array], keeps: bool) -> Result<Vec<Array>> {
        let mut seeds = Vec::new();
        for ((result, edge), gradient) in self.results.iter().zip(gradients) {
            result.check_cotangent("vjp", gradient)?;
            seeds.extend(edge.clone().map(|edge| (edge, gradient.clone())));
        }
        let is_recorded =
            is_recording() && (self.is_nested || gradients.iter().any(Array::requires_grad));
        let (_mode, mut grads) = (Mode::new(is_recorded), vec![None; self.arguments.len()]);
        let pass = self.pass(seeds.iter().map(|it| &it.0));
        pass.run(seeds, keeps || self.is_nested, |port, gradient| {
            grads[self.position(&port.node).expect("it is a target")] = Some(gradient);
            Ok(())
        })?;
        let finished = |(gradient, argument): (Option<Array>, &Edge)| match gradient {
            Some(gradient) => Ok(owned(gradient)?.as_recorded()),
            None => argument.outline().zeros_like(),
        };
        grads.into_iter().zip(&self.arguments).map(finished).collect()
    }
}
