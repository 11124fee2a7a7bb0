//! The user's kernel, as a launch's program calls it.

use gridstride_lang::ScalarType;
use gridstride_lang::call::{Call, Function};
use gridstride_lang::ir::Expr;
use gridstride_lang::lower::{Builder, Lowered, Value};
use gridstride_lang::param::Params;

use super::Signature;

/// A kernel whose parameters have been declared. It has none of their lifetimes.
pub struct Body {
    function: fn() -> Function,
    params: Vec<Value>,
}

impl Body {
    /// `rank` is the number of a domain's axes, or else 0.
    pub fn declare<P: Params, C: Call>(
        builder: &mut Builder,
        signature: &Signature,
        rank: usize,
    ) -> Self {
        Self { function: C::function, params: P::declare_all(builder, signature.params, rank) }
    }

    /// What the kernel's parameters are at `index`.
    pub fn params_at(&self, builder: &mut Builder, index: &[Value]) -> Lowered<Vec<Value>> {
        self.params.iter().map(|param| builder.at_index(param, index)).collect()
    }

    pub fn call_with(
        &self,
        builder: &mut Builder,
        first: Value,
        mut params: Vec<Value>,
    ) -> Lowered {
        params.insert(0, first);
        builder.call((self.function)(), &params)
    }

    /// Calls the kernel with `first`, and with its other parameters as they are at `index`.
    pub fn call(&self, builder: &mut Builder, first: Value, index: &[Value]) -> Lowered {
        let params = self.params_at(builder, index)?;
        self.call_with(builder, first, params)
    }

    /// Calls a kernel that takes its index as a `usize`.
    pub fn call_at(&self, builder: &mut Builder, index: Value) -> Lowered {
        self.call(builder, index.clone(), &[index])
    }
}

/// Declares one of the launch's own sizes.
pub fn size_param(builder: &mut Builder, name: &str) -> Expr {
    builder.scalar_param(name, ScalarType::U64)
}
