//! Einstein's notation, as a sequence of matrix products.

use std::collections::BTreeMap;

use super::products::contract;
use crate::array::{Array, Result, Shape, ensure, fail, result_type};
use crate::optim::autocast::Scope;

/// A letter's code, or a negative number for an axis of the ellipsis, counted from its end.
type Label = i32;

/// An array with a label for each axis. They all differ, and no extent is 1.
struct Factor {
    array: Array,
    labels: Vec<Label>,
}

/// NumPy's `einsum`, as in `"ij,jk->ik"`, with ellipses, repeated labels and an implied result.
///
/// It multiplies two factors at a time, each time those with the smallest product.
pub fn einsum(subscripts: &str, operands: &[Array]) -> Result<Array> {
    let (terms, result) = parse(subscripts, operands)?;
    let mut extents = BTreeMap::new();
    for (labels, array) in terms.iter().zip(operands) {
        for (label, &extent) in labels.iter().zip(&array.shape) {
            let known = extents.entry(*label).or_insert(extent);
            ensure!(
                *known == extent || *known == 1 || extent == 1,
                Shape,
                "einsum: in `{subscripts}`, one label has the sizes {known} and {extent}"
            );
            *known = if extent == 1 { *known } else { extent };
        }
    }
    let dtype = result_type(&Vec::from_iter(operands.iter().map(Array::dtype)), &[])
        .expect("there is a term");
    let scope = Scope::off();
    let dtype = if operands.len() > 1 { scope.dtype_for(dtype) } else { dtype };
    let factors = terms.iter().zip(operands).map(|(labels, array)| Factor::new(array, labels));
    let mut factors = factors.collect::<Result<Vec<_>>>()?;

    // Half types are rounded once, so only a single product may stay in them.
    let is_needed = |label: &Label, others: &[&Factor]| {
        result.contains(label) || others.iter().any(|it| it.labels.contains(label))
    };
    let is_one_product = matches!(&factors[..], [a, b] if [(a, b), (b, a)].iter().all(|(own, other)| own.labels.iter().all(|it| is_needed(it, &[other]))));
    let working = if is_one_product { dtype } else { dtype.wide() };
    for position in 0..factors.len() {
        let mut factor = factors.remove(position);
        factor.array = factor.array.astype(working)?;
        let factor = factor.summed(|label| is_needed(label, &Vec::from_iter(&factors)))?;
        factors.insert(position, factor);
    }
    while factors.len() > 1 {
        let size = |&(i, j): &(usize, usize)| {
            let others = Vec::from_iter(
                factors.iter().enumerate().filter(|it| it.0 != i && it.0 != j).map(|it| it.1),
            );
            let is_kept = |label| {
                (factors[i].labels.contains(label) || factors[j].labels.contains(label))
                    && is_needed(label, &others)
            };
            extents
                .iter()
                .filter(|it| is_kept(it.0))
                .fold(1_usize, |all, it| all.saturating_mul(*it.1))
        };
        let pairs = (0..factors.len()).flat_map(|j| (0..j).map(move |i| (i, j)));
        let (i, j) = pairs.min_by_key(size).expect("there is a pair");
        let (b, a) = (factors.remove(j), factors.remove(i));
        let product = a.times(&b, |label| is_needed(label, &Vec::from_iter(&factors)))?;
        factors.push(product);
    }
    let Factor { array, labels } = &factors[0];
    let order = result.iter().filter_map(|label| labels.iter().position(|it| it == label));
    array
        .permuted("einsum", order)?
        .reshaped(&Vec::from_iter(result.iter().map(|it| extents[it])))?
        .astype(dtype)
}

/// The labels of each operand, and of the result.
fn parse(subscripts: &str, operands: &[Array]) -> Result<(Vec<Vec<Label>>, Vec<Label>)> {
    let text = subscripts.replace(' ', "");
    let (inputs, output) =
        text.split_once("->").map_or((&*text, None), |(inputs, output)| (inputs, Some(output)));
    let count = inputs.split(',').count();
    ensure!(
        count == operands.len(),
        Value,
        "einsum: `{subscripts}` has {count} terms, but there are {} arrays",
        operands.len()
    );
    let labels = |term: &str, ellipsis: usize| {
        let (before, after) = term.split_once("...").unwrap_or((term, ""));
        if let Some(other) =
            before.chars().chain(after.chars()).find(|it| !it.is_ascii_alphabetic())
        {
            fail!(
                Value,
                "einsum: in `{subscripts}`, `{other}` is neither a letter nor a part of one `...`"
            );
        }
        let unnamed = if term.contains("...") { -(ellipsis as Label)..0 } else { 0..0 };
        Ok(Vec::from_iter(
            before.bytes().map(Label::from).chain(unnamed).chain(after.bytes().map(Label::from)),
        ))
    };
    let term = |(term, array): (&str, &Array)| {
        let labels = labels(term, (array.ndim() + "...".len()).saturating_sub(term.len()))?;
        ensure!(
            labels.len() == array.ndim(),
            Shape,
            "einsum: `{term}` does not fit shape {}",
            Shape(&array.shape)
        );
        Ok(labels)
    };
    let terms = inputs.split(',').zip(operands).map(term).collect::<Result<Vec<_>>>()?;

    let mut all = terms.concat();
    all.sort_unstable();
    let runs = || all.chunk_by(Label::eq);
    let Some(output) = output else {
        let implied = runs().filter(|run| run[0] < 0 || run.len() == 1).map(|run| run[0]).collect();
        return Ok((terms, implied));
    };
    let unnamed = runs().filter(|run| run[0] < 0).count();
    ensure!(
        unnamed == 0 || output.contains("..."),
        Value,
        "einsum: the result of `{subscripts}` lacks the `...` of its terms"
    );
    let result = labels(output, unnamed)?;
    let is_sound = |(k, label)| all.contains(label) && !result[..k].contains(label);
    ensure!(
        result.iter().enumerate().all(is_sound),
        Value,
        "einsum: the result of `{subscripts}` repeats a label, or has one that no term has"
    );
    Ok((terms, result))
}

impl Factor {
    /// Axes with one label become their diagonal.
    fn new(array: &Array, own: &[Label]) -> Result<Self> {
        let (mut labels, mut axes) = (Vec::new(), Vec::<(usize, isize)>::new());
        for (label, axis) in own.iter().zip(array.axes()) {
            match labels.iter().position(|it| it == label) {
                Some(known) if axes[known].0 == axis.0 => axes[known].1 += axis.1,
                Some(_) => fail!(
                    Shape,
                    "einsum: a label is repeated on axes of shape {} that differ",
                    Shape(&array.shape)
                ),
                None => {
                    labels.push(*label);
                    axes.push(axis);
                }
            }
        }
        let (labels, axes): (_, Vec<_>) =
            labels.into_iter().zip(axes).filter(|(_, axis)| axis.0 != 1).unzip();
        Ok(Self { array: array.with_axes("einsum", axes, 0)?, labels })
    }

    /// The positions of the labels that `test` holds for.
    fn axes(&self, test: impl Fn(&Label) -> bool) -> Vec<usize> {
        (0..self.labels.len()).filter(|axis| test(&self.labels[*axis])).collect()
    }

    fn summed(mut self, is_needed: impl Fn(&Label) -> bool) -> Result<Self> {
        let axes = Vec::from_iter(
            self.axes(|label| !is_needed(label)).into_iter().map(usize::cast_signed),
        );
        if !axes.is_empty() {
            self.array = self.array.sum_as(&axes[..], self.array.dtype)?;
            self.labels.retain(is_needed);
        }
        Ok(self)
    }

    fn times(&self, other: &Self, is_needed: impl Fn(&Label) -> bool) -> Result<Self> {
        let stack = self.axes(|it| other.labels.contains(it) && is_needed(it));
        let summed = self.axes(|it| other.labels.contains(it) && !is_needed(it));
        let (rows, columns) = (
            self.axes(|it| !other.labels.contains(it)),
            other.axes(|it| !self.labels.contains(it)),
        );
        let theirs = |own: &[usize]| {
            Vec::from_iter(own.iter().flat_map(|axis| other.axes(|it| *it == self.labels[*axis])))
        };
        let array = contract(
            (&self.array, [&stack, &rows, &summed]),
            (&other.array, [&theirs(&stack), &theirs(&summed), &columns]),
        )?;
        let own = stack.iter().chain(&rows).map(|axis| self.labels[*axis]);
        Ok(Self {
            array,
            labels: own.chain(columns.iter().map(|axis| other.labels[*axis])).collect(),
        })
    }
}
