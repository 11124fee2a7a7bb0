//! The element-wise operations, each with the derivatives that its row of the table gives.
#![allow(non_upper_case_globals)]

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};
use std::ops::Deref;

use gridstride_kernels::elementwise::{self as kernels, Instance};
use gridstride_kernels::for_each_op;
use smallvec::SmallVec;

use crate::array::eager::Typing;
use crate::array::evaluate::evaluate;
use crate::array::trace::Term;
use crate::array::{self as xp, Array, Operand, Result};
use crate::autograd::graph::Edges;
use crate::autograd::{Backward, Step, narrowed};
use crate::{Complex, DType};

/// Where an operation's result stands among the values that a derivative may use, after the operands.
pub const RESULT: usize = 3;

/// An element-wise operation.
pub struct Op {
    body: &'static kernels::Op,
    /// One for each operand, as far as they have any.
    partials: &'static [Option<Partial>],
}

/// The gradient of one operand. It is written as for real numbers, with no conjugates.
struct Partial {
    /// A bit for each value that it reads.
    uses: u8,
    apply: fn(&Array, [&Array; RESULT + 1]) -> Result<Array>,
}

impl Deref for Op {
    type Target = kernels::Op;

    #[inline]
    fn deref(&self) -> &kernels::Op {
        self.body
    }
}

/// The place among the values of the one that the table calls so.
const fn slot(name: &str) -> usize {
    match name.as_bytes() {
        b"x" | b"x1" | b"condition" => 0,
        b"x2" => 1,
        b"y" => RESULT,
        _ => panic!("a derivative takes `x`, `x1`, `x2` or `y`"),
    }
}

macro_rules! partial {
    (|$g:ident $(, $value:ident)*| $gradient:expr) => {
        Some(Partial {
            uses: 0 $(| 1 << slot(stringify!($value)))*,
            apply: |$g, _values| {
                $(let $value = _values[const { slot(stringify!($value)) }];)*
                $gradient
            },
        })
    };
}

macro_rules! ops {
    ($(
        $(#[$doc:meta])* $name:ident $args:tt $rule:ident $bodies:tt
        [$(|$($value:ident),*| $gradient:expr),* $(,)?]
    )*) => {$(
        $(#[$doc])*
        pub static $name: Op =
            Op { body: &kernels::ops::$name, partials: &[$(partial!(|$($value),*| $gradient)),*] };
    )*};
}

for_each_op!(ops);
gridstride_kernels::for_each_inner_op!(ops);

/// `x1` where the condition holds, and `x2` elsewhere.
pub static where_: Op = Op {
    body: &kernels::ops::where_,
    partials: &[
        None,
        partial!(|g, condition| xp::where_(condition, g, 0)),
        partial!(|g, condition| xp::where_(condition, 0, g)),
    ],
};

/// The last step of a norm, whose gradient is taken to be zero where the norm is.
pub static norm_root: Op =
    Op { body: &kernels::ops::sqrt, partials: &[partial!(|g, y| (g * 0.5)? / divisor(y))] };

/// The same for a power within a norm.
pub static norm_power: Op = Op {
    body: &kernels::ops::pow,
    partials: &[partial!(|g, x1, x2| {
        let power = xp::pow(xp::where_(x1, x1, 1)?, (x2 - 1)?)?;
        xp::where_(x1, (g * x2 * power)?, 0)
    })],
};

/// `x`, with infinity for zero, so that a quotient is zero there.
fn divisor(x: &Array) -> Result<Array> {
    xp::where_(x, x, f64::INFINITY)
}

/// `1 - x²`, which keeps its digits near 1.
fn complement(x: &Array) -> Result<Array> {
    (1 - x)? * (1 + x)
}

/// The part of `g` that goes to the operand that `wins`. Equal ones share it.
fn if_chosen(g: &Array, wins: Result<Array>, [own, other]: [&Array; 2]) -> Result<Array> {
    let shared = xp::where_(&xp::equal(own, other)?, (g * 0.5)?, 0)?;
    xp::where_(&(wins | own.isnan()?)?, g, shared)
}

/// `exp(own) / (exp(own) + exp(other))`.
fn share(own: &Array, other: &Array) -> Result<Array> {
    let lead = xp::where_(&(xp::equal(own, other)? & own.isinf())?, 0, (own - other)?)?;
    xp::eager::apply(&sigmoid, &[Operand::Array(&lead)])
}

impl Op {
    pub(crate) fn has_partial(&self, operand: usize) -> bool {
        matches!(self.partials.get(operand), Some(Some(_)))
    }

    /// A bit for each value that the gradients of the `tracked` operands need.
    pub(crate) fn uses(&self, tracked: impl Fn(usize) -> bool) -> u8 {
        let partials = self.partials.iter().enumerate().filter(|(k, _)| tracked(*k));
        partials.flat_map(|it| it.1).fold(0, |all, it| all | it.uses)
    }

    /// Traces the gradient of one operand, from that of the result. `value` gives those that it uses.
    pub(crate) fn partial(
        &self,
        instance: Instance,
        operand: usize,
        gradient: &Array,
        value: impl Fn(usize) -> Term,
    ) -> Result<Option<Array>> {
        let Some(Some(partial)) = self.partials.get(operand) else { return Ok(None) };
        let mut values = [const { None }; RESULT + 1];
        for slot in (0..values.len()).filter(|slot| partial.uses >> slot & 1 != 0) {
            values[slot] = Some(match value(slot) {
                Term::Array(array) if slot == RESULT => array.traced(),
                Term::Array(array) => array.traced().astype(instance.param(slot))?,
                scalar => Array::constant(gradient.stream(), scalar),
            });
        }
        let values = values.each_ref().map(|it| it.as_ref().unwrap_or(gradient));
        (partial.apply)(&gradient.conjugated()?, values)?.conjugated().map(Some)
    }

    /// Gives the result of an eager call its history.
    pub(crate) fn record(
        &'static self,
        typing: Typing,
        operands: &[Operand<'_>],
        y: Array,
    ) -> Result<Array> {
        let edge =
            |(k, it): (usize, &Operand<'_>)| it.array().filter(|_| self.has_partial(k))?.edge();
        let edges = Edges::from_iter(operands.iter().enumerate().map(edge));
        if edges.iter().all(Option::is_none) {
            return Ok(y);
        }
        // Each value that is used is a number, or has a place among the saved arrays.
        let (uses, mut saved) = (self.uses(|k| edges[k].is_some()), SmallVec::<[_; 3]>::new());
        let mut sources = [Err([0; 2]); RESULT + 1];
        for slot in (0..sources.len()).filter(|slot| uses >> slot & 1 != 0) {
            sources[slot] = match operands.get(slot).copied().unwrap_or(Operand::Array(&y)) {
                Operand::Number(number) => Err(typing.words(self, slot, number)?),
                Operand::Array(array) => {
                    saved.push(array);
                    Ok(saved.len() - 1)
                }
            };
        }
        let rule = move |it: Backward| {
            let value = |slot: usize| match sources[slot] {
                Ok(place) => Term::Array(it.saved()[place].clone()),
                Err(words) => Term::Scalar(typing.params[slot], words),
            };
            let (gradient, mut terms) = (it.only().traced(), Vec::new());
            for k in (0..RESULT).filter(|k| it.wants(*k)) {
                let term = self.partial(typing.instance, k, &gradient, value)?;
                terms.push(narrowed(&term.expect("it has an edge"), it.input(k))?);
            }
            evaluate("gradient", &mut terms)?;
            let mut terms = terms.into_iter();
            it.each(|_| Ok(terms.next().expect("there is one for each")))
        };
        let [y] = Step::along(self.name, edges).end_jointly([&y], &saved, rule);
        Ok(y)
    }
}

/// A traced gradient in the precision in which its array is computed, and real if that is.
pub fn computed_as(gradient: &Array, dtype: DType) -> Result<Array> {
    let drops_part = gradient.dtype.is_complex() && !dtype.is_complex();
    let gradient = if drops_part { gradient.real()? } else { gradient.clone() };
    match dtype.wide() {
        wide if wide.real() == gradient.dtype.wide().real() => Ok(gradient),
        wide => gradient.astype(if gradient.dtype.is_complex() { wide } else { wide.real() }),
    }
}
