//! Element-wise operations and reductions for dtypes that are known at run time, and the formulas
//! that are drafted from them.

mod casts;
mod complex;
mod draft;
pub mod ops;
mod real;
mod reductions;
mod table;

use gridstride_runtime::formula::ScalarFunction;

pub use draft::{Draft, Total, Value};
pub use reductions::Reduce;

use crate::DType;

/// Which dtype an operation works in, given the one that its operands promote to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// That one.
    Same,
    /// That one, in which a scalar operand is rounded as an element would be.
    Comparison,
    /// The least floating-point type that holds it.
    Floating,
    /// That one, or `F64` for integers.
    Division,
    /// `Bool`.
    Logical,
    /// That one, which the first operand, a condition, has no part in.
    Choice,
}

/// An element-wise operation.
pub struct Op {
    /// Its name in the Array API standard.
    pub name: &'static str,
    /// Which dtype it works in.
    pub rule: Rule,
    body: fn(DType) -> Option<&'static ScalarFunction>,
}

/// An operation's body for one dtype.
#[derive(Clone, Copy)]
pub struct Instance {
    function: &'static ScalarFunction,
    /// The dtype of its results.
    pub result: DType,
}

impl Op {
    /// The body for operands of this dtype, which may compute in a wider one.
    pub fn instance(&self, dtype: DType) -> Option<Instance> {
        let wider = if dtype == DType::C64 { DType::C128 } else { dtype.wide() };
        let (taken, function) =
            [dtype, wider].into_iter().find_map(|it| Some((it, (self.body)(it)?)))?;
        let result = match DType::of(function.result).expect("an operation gives a dtype") {
            given if given == taken => dtype,
            given if given == taken.real() => dtype.real(),
            given => given,
        };
        Some(Instance { function, result })
    }
}

impl Instance {
    /// The dtype in which it takes an operand.
    pub fn param(self, position: usize) -> DType {
        DType::of(self.function.params[position]).expect("an operation takes dtypes")
    }
}
