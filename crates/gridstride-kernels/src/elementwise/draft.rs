//! Writes down a formula in terms of dtypes, with the conversions between them.

use gridstride_lang::element::ElementType;
use gridstride_runtime::formula::{Formula, MAX_ARITY, ScalarFunction, Static, Step};

use super::{Instance, Reduce, casts, reductions};
use crate::DType;

/// A formula under construction. Each method that reads or writes adds the next operand.
#[derive(Default)]
pub struct Draft {
    steps: Vec<Step>,
    closing: Option<usize>,
}

/// A value in a draft. One of a half type is held in `F32` until it is stored or converted.
#[derive(Clone, Copy)]
pub struct Value {
    step: usize,
    held: DType,
}

/// A reduction's result, which has a value once the draft is [closing](Draft::close).
#[derive(Clone, Copy)]
pub struct Total(Value, Reduce);

impl Draft {
    fn push(&mut self, step: Step, held: DType) -> Value {
        // A value is often converted for several operations in a row.
        const LOOK_BACK: usize = 64;
        let recent = self.steps.len().saturating_sub(LOOK_BACK)..self.steps.len();
        let known =
            recent.rev().find(|&it| matches!(step, Step::Call(..)) && self.steps[it] == step);
        let step = known.unwrap_or_else(|| {
            self.steps.push(step);
            self.steps.len() - 1
        });
        Value { step, held }
    }

    fn apply(&mut self, function: &'static ScalarFunction, args: &[Value], held: DType) -> Value {
        let args: [_; MAX_ARITY] = std::array::from_fn(|k| args.get(k).map_or(0, |it| it.step));
        self.push(Step::Call(Static(function), args), held)
    }

    /// A value from the host.
    pub fn scalar(&mut self, dtype: DType) -> Value {
        self.push(Step::Scalar(Static(dtype.element())), dtype)
    }

    /// The elements of an array, which `has_axes` or not.
    pub fn load(&mut self, dtype: DType, has_axes: bool) -> Value {
        self.read(dtype, if has_axes { Step::Load } else { Step::Single })
    }

    /// A bool is read as a byte, since memory that another library shares may hold any.
    fn read(&mut self, dtype: DType, step: impl FnOnce(Static<ElementType>) -> Step) -> Value {
        let stored = if dtype == DType::Bool { DType::U8 } else { dtype };
        let value = self.push(step(Static(stored.element())), stored);
        self.convert(value, dtype)
    }

    /// The places of the elements of an array without memory.
    pub fn place(&mut self) -> Value {
        self.push(Step::Place, DType::I64)
    }

    /// The elements that lie `offset` beyond an array's.
    pub fn gather(&mut self, dtype: DType, offset: Value) -> Value {
        let offset = self.convert(offset, DType::I64);
        self.read(dtype, |element| Step::Gather(element, offset.step))
    }

    /// `value`, rounded to `dtype`. A complex one loses its imaginary part on the way to a real one.
    pub fn convert(&mut self, mut value: Value, dtype: DType) -> Value {
        while value.held != dtype {
            let (function, held) = casts::first_step(value.held, dtype);
            value = self.apply(function, &[value], held);
        }
        value
    }

    /// An operation's value.
    pub fn call(&mut self, instance: Instance, args: &[Value]) -> Value {
        let converted = |(k, arg): (usize, &Value)| self.convert(*arg, instance.param(k));
        let args = Vec::from_iter(args.iter().enumerate().map(converted));
        let given = DType::of(instance.function.result).expect("an operation gives a dtype");
        let value = self.apply(instance.function, &args, given);
        if given == instance.result { value } else { self.convert(value, instance.result.wide()) }
    }

    /// Reduces `value`. A reduction that finds an index takes the `index` of each value.
    pub fn reduce(&mut self, reduce: Reduce, value: Value, index: Option<Value>) -> Total {
        let dtype = reduce.combines_in(value.held);
        let mut value = self.convert(value, dtype);
        if let Some(index) = index {
            value = self.apply(reductions::pairing(dtype)[0], &[value, index], dtype);
        }
        Total(self.push(Step::Reduce(Static(reduce.reduction(dtype)), value.step), dtype), reduce)
    }

    /// From here on, steps are for each total, and cannot use the values so far.
    pub fn close(&mut self) {
        self.closing = Some(self.steps.len());
    }

    /// The value of a total, as one of this dtype.
    pub fn total(&mut self, Total(value, reduce): Total, dtype: DType) -> Value {
        if reduce.finds_index() {
            return self.apply(reductions::pairing(value.held)[1], &[value], DType::I64);
        }
        self.convert(value, dtype.wide())
    }

    /// Writes `value` to an array of this dtype.
    pub fn store(&mut self, value: Value, dtype: DType) {
        let value = self.convert(value, dtype);
        self.steps.push(Step::Store(value.step));
    }

    /// Writes `value` to the elements that lie `offset` beyond an array's.
    pub fn scatter(&mut self, value: Value, dtype: DType, offset: Value) {
        let (value, offset) = (self.convert(value, dtype), self.convert(offset, DType::I64));
        self.steps.push(Step::Scatter(value.step, offset.step));
    }

    /// The formula, whose kernel has this name.
    pub fn finish(self, name: &'static str) -> &'static Formula {
        let closing = self.closing.unwrap_or(self.steps.len());
        Formula::new(name, self.steps, closing)
    }
}
