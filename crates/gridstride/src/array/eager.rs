//! Runs one element-wise operation. This is the path of every tiny call, so it allocates little, and
//! remembers the formula for each combination of dtypes.

use std::cell::RefCell;

use gridstride_kernels::elementwise::{Draft, Instance, Rule};
use gridstride_runtime::formula::{self, Formula, Indices, MAX_ARITY};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::axes::{broadcast, broadcasts_to};
use super::number::int_range;
use super::promotion::{Kind, floating, inexact, result_type};
use super::storage::{locked, same_device};
use super::{Array, Data, Number, Operand, Result, Shape, ensure, fail, trace};
use crate::DType;
use crate::autograd::records;
use crate::routines::ops::Op;

/// The dtypes in which an operation works on some operands.
#[derive(Clone, Copy)]
pub struct Typing {
    dtype: DType,
    pub instance: Instance,
    /// The dtype in which it takes each operand.
    pub params: [DType; MAX_ARITY],
}

/// What the formula for an operation depends on. An array says whether it has axes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    op: *const Op,
    operands: [u8; MAX_ARITY],
    out: Option<DType>,
}

impl Typing {
    pub fn new(op: &Op, operands: &[Operand<'_>]) -> Result<Self> {
        let (mut dtypes, mut numbers) = (Vec::new(), Vec::new());
        for operand in &operands[usize::from(op.rule == Rule::Choice)..] {
            match *operand {
                Operand::Array(array) => dtypes.push(array.dtype),
                Operand::Number(number) => numbers.push(number),
            }
        }
        let promoted = result_type(&dtypes, &numbers).expect("an operation has operands");
        let dtype = match op.rule {
            Rule::Same | Rule::Comparison | Rule::Choice => promoted,
            Rule::Floating => floating(promoted),
            Rule::Division => inexact(promoted),
            Rule::Logical => DType::Bool,
        };
        let Some(instance) = op.instance(dtype) else {
            fail!(DType, "{}: does not take {promoted}", op.name)
        };
        let params = std::array::from_fn(|k| instance.param(k.min(operands.len() - 1)));
        Ok(Self { dtype, instance, params })
    }

    /// The bits of a number that is the operand at this position.
    #[inline]
    pub fn words(&self, op: &Op, position: usize, number: Number) -> Result<[u64; 2]> {
        // A half type computes with the number as it is, but `x == 0.1` should find a stored 0.1.
        let is_rounded = self.dtype != self.params[position]
            && if self.dtype.is_complex() {
                op.rule != Rule::Choice
            } else {
                op.rule == Rule::Comparison
            };
        if is_rounded { number.rounded(self.dtype) } else { number }
            .to_words(op.name, self.params[position])
    }
}

#[inline]
fn plan(
    op: &'static Op,
    operands: &[Operand<'_>],
    out: Option<DType>,
) -> Result<(Typing, &'static Formula)> {
    thread_local!(static PLANS: RefCell<FxHashMap<Key, (Typing, &'static Formula)>> = RefCell::default());
    let code = |k: usize| match operands.get(k) {
        Some(Operand::Array(array)) => array.dtype as u8 | u8::from(array.ndim() > 0) << 6,
        Some(Operand::Number(number)) => number.kind() as u8 | 1 << 7,
        None => u8::MAX,
    };
    let key = Key { op, operands: std::array::from_fn(code), out };
    if let Some(plan) = PLANS.with_borrow(|plans| plans.get(&key).copied()) {
        return Ok(plan);
    }
    let (typing, mut draft) = (Typing::new(op, operands)?, Draft::default());
    let args =
        Vec::from_iter(operands.iter().zip(typing.params).map(|(operand, param)| match operand {
            Operand::Array(array) => draft.load(array.dtype, array.ndim() > 0),
            Operand::Number(_) => draft.scalar(param),
        }));
    let value = draft.call(typing.instance, &args);
    draft.store(value, out.unwrap_or(typing.instance.result));
    let plan = (typing, draft.finish(op.name));
    PLANS.with_borrow_mut(|plans| plans.insert(key, plan));
    Ok(plan)
}

/// The operation's values for the operands, broadcast together.
pub fn apply(op: &'static Op, operands: &[Operand<'_>]) -> Result<Array> {
    if op.rule == Rule::Comparison
        && let Some(result) = compare_exactly(op, operands)
    {
        return result;
    }
    let arrays = operands.iter().filter_map(|operand| operand.array());
    let Some(first) = arrays.clone().next() else {
        fail!(DType, "{}: at least one operand must be an array", op.name)
    };
    same_device(op.name, arrays.clone())?;
    let shape = broadcast(op.name, arrays.clone().map(Array::shape))?;
    if arrays.clone().any(Array::is_traced) {
        return trace::call(op, operands, &shape);
    }
    let (typing, formula) = plan(op, operands, None)?;
    // SAFETY: the formula writes each element, and nothing else has the array.
    let out = unsafe {
        let mut out = Array::uninit(first.stream(), &shape, typing.instance.result)?;
        out.follow(arrays.clone().map(|it| (it.shape(), it.strides())));
        launch(op, (typing, formula), operands, &out, false).map(|()| out)?
    };
    if records(arrays) { op.record(typing, operands, out) } else { Ok(out) }
}

/// Sets `out` to the operation's values, as if they were all computed before any is stored.
pub fn apply_into(op: &'static Op, operands: &[Operand<'_>], out: &Array) -> Result<()> {
    let (name, arrays) = (op.name, operands.iter().filter_map(|operand| operand.array()));
    out.check_writable(name)?;
    same_device(name, arrays.clone().chain([out]))?;
    let plan @ (typing, _) = plan(op, operands, Some(out.dtype))?;
    let (result, dtype) = (typing.instance.result, out.dtype);
    ensure!(
        Kind::of(result) <= Kind::of(dtype)
            && !(result.is_signed_integer() && dtype.is_integer() && !dtype.is_signed_integer()),
        DType,
        "{name}: cannot store a result of {result} in an array of {dtype}"
    );
    let is_recorded = out.records_write(name, arrays)?;
    let mut copies = SmallVec::<[_; MAX_ARITY]>::new();
    let saves = is_recorded && op.uses(|_| true) != 0;
    for operand in operands {
        let apart = |array: &Array| match array.apart_from(name, out)? {
            // What a gradient needs must outlast the write.
            None if saves && array.shares_storage(out) => array.copy().map(Some),
            copy => Ok(copy),
        };
        copies.push(operand.array().map(apart).transpose()?.flatten());
    }
    let apart = operands
        .iter()
        .zip(&copies)
        .map(|(operand, copy)| copy.as_ref().map_or(*operand, Operand::Array));
    let apart = SmallVec::<[_; MAX_ARITY]>::from_iter(apart);
    if is_recorded {
        return out.assign(apply(op, &apart)?);
    }
    // SAFETY: each operand has the elements of `out` at the same indices, or none of them.
    unsafe { launch(op, plan, &apart, out, true) }
}

/// # Safety
///
/// The plan is for these operands, which broadcast to `out` and are on its device. That is new, or
/// else writable, and has in common with an operand all its elements, at the same indices, or none.
#[inline]
unsafe fn launch(
    op: &'static Op,
    (typing, formula): (Typing, &'static Formula),
    operands: &[Operand<'_>],
    out: &Array,
    is_in_place: bool,
) -> Result<()> {
    let (mut bound, written) =
        ([formula::Operand::default(); MAX_ARITY + 1], out.storage(op.name)?);
    let (mut uses, mut count) = ([(written, true); MAX_ARITY + 1], usize::from(is_in_place));
    for (position, operand) in operands.iter().enumerate() {
        match *operand {
            Operand::Number(number) => {
                bound[position].value = typing.words(op, position, number)?
            }
            Operand::Array(array) => {
                (bound[position], uses[count]) =
                    (array.as_operand(), (array.storage(op.name)?, false));
                count += 1;
            }
        }
    }
    bound[operands.len()] = out.as_operand();
    let indices = Indices { shape: &out.shape, reduced: 0, is_in_place };
    // SAFETY: the caller's promise, and the locks.
    locked(op.name, &mut uses[..count], || unsafe {
        Ok(formula.launch(out.stream(), indices, &bound[..=operands.len()])?)
    })
}

/// Compares integers that no integer dtype holds both of, if these are such.
#[inline]
fn compare_exactly(op: &'static Op, operands: &[Operand<'_>]) -> Option<Result<Array>> {
    use Operand::{Array as Of, Number as Is};
    let with = |position: usize, replacement: Operand<'_>, other: Operand<'_>| {
        apply(op, &if position == 0 { [replacement, other] } else { [other, replacement] })
    };
    (0..2).find_map(|position| match (operands[position], operands[1 - position]) {
        (Is(Number::Int(value)), Of(x))
            if x.dtype.is_integer() && !int_range(x.dtype).contains(&value) =>
        {
            Some(with(position, Is(Number::Float(f64::INFINITY.copysign(value as f64))), Of(x)))
        }
        (Of(signed), Of(x)) if signed.dtype.is_signed_integer() && x.dtype == DType::U64 => {
            Some(trace::fused(op.name, [signed, x], |[signed, x]| {
                let below = with(position, Is(Number::Float(f64::NEG_INFINITY)), Of(x))?;
                super::where_(
                    &super::less(signed, 0)?,
                    below,
                    with(position, Of(&signed.astype(DType::U64)?), Of(x))?,
                )
            }))
        }
        _ => None,
    })
}

impl Array {
    #[inline]
    pub(crate) fn as_operand(&self) -> formula::Operand<'_> {
        let memory = match &self.data {
            Data::Stored(storage) | Data::Argument(storage) => Some(&storage.memory),
            _ => None,
        };
        formula::Operand {
            memory,
            origin: self.origin,
            shape: &self.shape,
            strides: &self.strides,
            value: [0; 2],
        }
    }

    pub(crate) fn check_writable(&self, name: &str) -> Result<()> {
        ensure!(
            !self.is_traced(),
            Fusion,
            "{name}: a fused function cannot write in place: return a new value"
        );
        ensure!(
            self.is_writable,
            ReadOnly,
            "{name}: the array is a broadcast or read-only, as the arguments of `grad` and its kin are: \
             write to a copy"
        );
        Ok(())
    }

    /// Checks that it broadcasts to `out`. Returns a copy, if writing `out` could change what a later
    /// index reads.
    pub(crate) fn apart_from(&self, name: &str, out: &Self) -> Result<Option<Self>> {
        ensure!(
            broadcasts_to(&self.shape, &out.shape),
            Shape,
            "{name}: cannot broadcast shape {} to the destination's shape {}",
            Shape(&self.shape),
            Shape(&out.shape)
        );
        self.storage(name)?;
        (self.may_overlap(out) && !self.is_same_view(out)).then(|| self.copy()).transpose()
    }
}
