//! The gradient of a fused function, which is fused too.
//!
//! A tape is the function's trace, without the arrays that no derivative needs. The backward pass
//! traces again what it needs of the values, and from the last entry to the first, the gradients.

use gridstride_kernels::elementwise::Reduce;
use rustc_hash::FxHashMap;

use super::step::{Backward, Grads, Step};
use super::sums::narrowed;
use crate::array::evaluate::{MAX_ARRAYS, evaluate};
use crate::array::trace::{Closing, Kind, Node, Term, note};
use crate::array::{Array, PerAxis, Result};
use crate::routines::ops::{self, RESULT};
use crate::routines::reductions;

const NAME: &str = "gradient";

/// One value of the trace. Its arguments come before it.
struct Entry {
    outline: Array,
    /// None for one of the function's arrays or numbers.
    kind: Option<Kind>,
    args: Vec<usize>,
    closes: Option<Closing>,
    is_tracked: bool,
    /// Whether a derivative needs its value.
    is_needed: bool,
}

/// The traced results that require gradients, between their trace and their kernel.
pub struct Tape {
    entries: Vec<Entry>,
    /// Each array or number that the function uses, with its entry.
    terms: Vec<(usize, Term)>,
    /// The position of each of those results, and its entry.
    results: Vec<(usize, usize)>,
}

impl Tape {
    pub fn new(results: &[Array]) -> Self {
        let mut tape = Self { entries: Vec::new(), terms: Vec::new(), results: Vec::new() };
        let mut known = FxHashMap::default();
        for (position, result) in results.iter().enumerate() {
            if result.node().is_some_and(|node| node.is_tracked) {
                let entry = tape.enter(result, &mut known);
                tape.results.push((position, entry));
            }
        }
        tape.mark_needed();
        tape
    }

    /// Enters a computed array after all that it uses. A loop, since recursion could overflow.
    fn enter(&mut self, array: &Array, known: &mut FxHashMap<*const Node, usize>) -> usize {
        let key = |array: &Array| array.node().map(std::ptr::from_ref);
        let mut pending = vec![array];
        while let Some(&array) = pending.last() {
            let node = array.node().expect("it is computed");
            let is_new = |it: &&Array| key(it).is_some_and(|key| !known.contains_key(&key));
            if let Some(needed) = node.arrays().find(is_new) {
                pending.push(needed);
                continue;
            }
            if is_new(&array) {
                let entry = |term: &Term| match term.array().and_then(key) {
                    Some(key) => known[&key],
                    None => self.enter_term(term, array),
                };
                let args = node.args.iter().map(entry).collect();
                let (kind, closes) = (Some(node.kind), node.closes.clone());
                let (outline, is_tracked) = (array.outline(), node.is_tracked);
                self.entries.push(Entry {
                    outline,
                    kind,
                    args,
                    closes,
                    is_tracked,
                    is_needed: false,
                });
                known.insert(node, self.entries.len() - 1);
            }
            pending.pop();
        }
        known[&key(array).expect("it is computed")]
    }

    fn enter_term(&mut self, term: &Term, user: &Array) -> usize {
        let array = term.array();
        let is_same = |known: &Term| known.array().zip(array).is_some_and(|(a, b)| a.is_twin(b));
        if let Some((entry, _)) = self.terms.iter().find(|it| is_same(&it.1)) {
            return *entry;
        }
        self.terms.push((self.entries.len(), term.clone()));
        self.entries.push(Entry {
            outline: array.unwrap_or(user).outline(),
            kind: None,
            args: Vec::new(),
            closes: None,
            is_tracked: array.is_some_and(Array::requires_grad),
            is_needed: false,
        });
        self.entries.len() - 1
    }

    fn mark_needed(&mut self) {
        for position in (0..self.entries.len()).rev() {
            let (earlier, [entry, ..]) = self.entries.split_at_mut(position) else { continue };
            let uses = match entry.kind.filter(|_| entry.is_tracked) {
                Some(Kind::Call(op, _)) => op.uses(|k| earlier[entry.args[k]].is_tracked),
                Some(Kind::Reduce(reduce)) => (reduce != Reduce::Sum).into(),
                _ => 0,
            };
            entry.is_needed |= uses & 1 << RESULT != 0;
            for (k, &arg) in entry.args.iter().enumerate() {
                earlier[arg].is_needed |= entry.is_needed || uses & 1 << k != 0;
            }
        }
    }

    /// Gives the results their history, once they have been computed.
    pub fn record(mut self, name: &'static str, results: &mut [Array]) {
        let (mut inputs, mut saved) = (Vec::new(), Vec::new());
        for (entry, term) in &mut self.terms {
            let (Term::Array(array), entry) = (term, &self.entries[*entry]) else { continue };
            let mut array = std::mem::replace(array, entry.outline.clone());
            array.untrace();
            saved.push(if entry.is_needed { array.clone() } else { array.outline() });
            inputs.push(array);
        }
        let positions = Vec::from_iter(self.results.iter().map(|it| it.0));
        let outputs = Step::new(name, &Vec::from_iter(&inputs)).end_all(
            &Vec::from_iter(positions.iter().map(|it| &results[*it])),
            &Vec::from_iter(&saved),
            move |it| self.pull(&it),
        );
        positions.into_iter().zip(outputs).for_each(|(position, it)| results[position] = it);
    }

    /// The entry of each input of the step.
    fn inputs(&self) -> impl Iterator<Item = usize> {
        self.terms.iter().filter(|it| it.1.array().is_some()).map(|it| it.0)
    }

    /// Traces the values that are needed.
    fn replay(&self, saved: &[Array]) -> Result<Vec<Option<Term>>> {
        let (mut values, mut saved) = (vec![None; self.entries.len()], saved.iter());
        for (entry, term) in &self.terms {
            let array = term.array().and_then(|_| saved.next());
            values[*entry] = Some(array.map_or(term.clone(), |it| Term::Array(it.traced())));
        }
        for (position, entry) in self.entries.iter().enumerate() {
            let Some(kind) = entry.kind.filter(|_| entry.is_needed) else { continue };
            let args = entry.args.iter().filter_map(|it| values[*it].clone()).collect();
            let reduces = entry.closes.clone().filter(|_| matches!(kind, Kind::Reduce(_)));
            let (stream, shape) = (entry.outline.stream(), entry.outline.shape());
            let value = note(NAME, kind, args, (stream, shape, entry.outline.dtype), reduces)?;
            let is_constant = value.requires_grad() && !entry.is_tracked;
            values[position] = Some(Term::Array(if is_constant { value.detach() } else { value }));
        }
        Ok(values)
    }

    fn pull(&self, from: &Backward) -> Result<Grads> {
        let pass = Sweeps::new(self, from)?;
        let seeds = self.results.iter().zip(&from.grads);
        let seeds = seeds.filter_map(|((_, entry), it)| Some((*entry, it.as_ref()?.traced())));
        let (closed, mut open): (Vec<_>, _) =
            seeds.partition(|(entry, _)| self.entries[*entry].closes.is_some());

        // Back to the reductions. Their gradients are stored, to be spread over what they reduced.
        for seeds in grouped(closed, |(entry, _)| self.entries[*entry].closes.clone()) {
            let (entries, grads): (Vec<_>, Vec<_>) = pass.sweep(seeds)?.into_iter().unzip();
            let grads = grads.iter().map(|it| it.astype(it.dtype.wide())).collect::<Result<_>>()?;
            for (entry, gradient) in entries.into_iter().zip(pass.evaluated(grads)?) {
                open.push(pass.through_reduction(entry, &gradient)?);
            }
        }
        // From there, and from the other results, back to the inputs.
        let mut terms = Vec::new();
        for seeds in grouped(open, |(_, gradient)| gradient.shape.clone()) {
            terms.extend(pass.sweep(seeds)?);
        }
        let fit =
            |(entry, gradient): &(usize, Array)| narrowed(gradient, &self.entries[*entry].outline);
        let values = pass.evaluated(terms.iter().map(fit).collect::<Result<_>>()?)?;
        let total = |input: usize| {
            let own = terms.iter().zip(&values).filter(|(term, _)| term.0 == input);
            let own = own.map(|(_, it)| it.reshaped(&self.entries[input].outline.shape));
            own.reduce(|total, term| total? + term).transpose()
        };
        self.inputs().map(total).collect()
    }
}

/// An entry, and a traced term of its gradient. That has the shape of the kernel, not of the entry.
type Seed = (usize, Array);

fn grouped<K: PartialEq>(mut seeds: Vec<Seed>, key: impl Fn(&Seed) -> K) -> Vec<Vec<Seed>> {
    let mut groups = Vec::new();
    while let Some(first) = seeds.first().map(&key) {
        groups.push(seeds.extract_if(.., |it| key(it) == first).collect());
    }
    groups
}

/// One backward pass over a tape.
struct Sweeps<'a> {
    entries: &'a [Entry],
    values: Vec<Option<Term>>,
    /// For each entry, whether it leads to an input that wants its gradient.
    is_wanted: Vec<bool>,
    /// The most gradients that a kernel has room for.
    room: usize,
}

impl<'a> Sweeps<'a> {
    fn new(tape: &'a Tape, from: &Backward) -> Result<Self> {
        let mut is_wanted = vec![false; tape.entries.len()];
        tape.inputs().enumerate().for_each(|(input, entry)| is_wanted[entry] = from.wants(input));
        for (position, entry) in tape.entries.iter().enumerate() {
            is_wanted[position] |= entry.is_tracked && entry.args.iter().any(|it| is_wanted[*it]);
        }
        let read = from.saved.iter().filter(|it| !it.is_traced()).count() + from.grads.len();
        let (values, room) = (tape.replay(&from.saved)?, MAX_ARRAYS.saturating_sub(read).max(1));
        Ok(Self { entries: &tape.entries, values, is_wanted, room })
    }

    fn evaluated(&self, mut arrays: Vec<Array>) -> Result<Vec<Array>> {
        arrays.chunks_mut(self.room).try_for_each(|some| evaluate(NAME, some)).map(|()| arrays)
    }

    /// Traces gradients of one shape back, and returns those of the inputs and the reductions.
    fn sweep(&self, seeds: Vec<Seed>) -> Result<Vec<Seed>> {
        let (mut grads, mut ends) = (vec![None::<Array>; self.entries.len()], Vec::new());
        let add = |grads: &mut [Option<Array>], (entry, term): Seed| {
            grads[entry] = Some(grads[entry].take().map_or(Ok(term.clone()), |it| it + term)?);
            Result::<()>::Ok(())
        };
        seeds.into_iter().try_for_each(|seed| add(&mut grads, seed))?;
        for (position, entry) in self.entries.iter().enumerate().rev() {
            let Some(gradient) = grads[position].take().filter(|_| self.is_wanted[position]) else {
                continue;
            };
            if matches!(entry.kind, None | Some(Kind::Reduce(_))) {
                ends.push((position, gradient));
                continue;
            }
            for (k, &arg) in entry.args.iter().enumerate().filter(|it| self.is_wanted[*it.1]) {
                let term = match entry.kind {
                    Some(Kind::Call(op, instance)) => {
                        let value = |slot: usize| {
                            let entry = if slot == RESULT { position } else { entry.args[slot] };
                            self.values[entry].clone().expect("it was marked as needed")
                        };
                        op.partial(instance, k, &gradient, value)?
                    }
                    _ => Some(gradient.clone()),
                };
                if let Some(term) = term {
                    add(
                        &mut grads,
                        (arg, ops::computed_as(&term, self.entries[arg].outline.dtype)?),
                    )?;
                }
            }
        }
        Ok(ends)
    }

    /// The gradient of what an entry reduces, from its own. An input's stays as it is.
    fn through_reduction(&self, position: usize, gradient: &Array) -> Result<Seed> {
        let entry = &self.entries[position];
        let (Some(Kind::Reduce(reduce)), Some(closing)) = (entry.kind, &entry.closes) else {
            return Ok((position, gradient.traced()));
        };
        let value = |entry: usize| self.values[entry].as_ref().and_then(Term::array);
        let kept: PerAxis<_> = Closing { keeps: true, ..closing.clone() }.result();
        let gradient = gradient.reshaped(&kept)?.broadcast_to(&closing.shape)?.traced();
        let shares = match (reduce, value(entry.args[0])) {
            (Reduce::Sum, _) => return Ok((entry.args[0], gradient)),
            (Reduce::Product, Some(x)) => reductions::cofactors(x, closing.reduced)?,
            (_, Some(x)) => reductions::shares_of_extreme(x, reduce, closing.reduced)?,
            (_, None) => unreachable!("it was marked as needed"),
        };
        Ok((entry.args[0], (gradient * shares.conjugated())?))
    }
}
