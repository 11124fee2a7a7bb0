//! The program of an element-wise launch: 16-byte loads, widening, the kernel, and one rounding.

use std::rc::Rc;

use gridstride_lang::call::Function;
use gridstride_lang::ir::{Access, Expr, Op, Stmt, Type};
use gridstride_lang::lower::{Builder, Lowered, Slice, Value};
use gridstride_lang::{ScalarType, Words};

use crate::Reducer;
use crate::launch::Signature;
use crate::launch::operand::Layout;
use crate::launch::skeleton::Skeleton;

/// The widest access to memory. Every buffer starts at a multiple of it.
const PACK_BYTES: usize = 16;

/// How many elements a thread takes in one step.
pub fn pack_width(layouts: &[Layout]) -> usize {
    let sizes = layouts.iter().filter_map(|layout| match layout {
        Layout::Array(ty) | Layout::Output(ty) => Some(ty.size()),
        _ => None,
    });
    PACK_BYTES / sizes.max().expect("a launch has a buffer")
}

enum Operand {
    Uniform(Expr),
    Array(Slice),
    InPlace,
}

struct Step {
    kernel: fn() -> Function,
    /// The parameters' names, and where their values come from.
    operands: Vec<(&'static str, Operand)>,
    output: Option<Slice>,
}

/// The loops over whole packs and over the elements after them, and this thread's total.
pub fn elementwise<V: Words, R: Reducer<V>>(
    builder: &mut Builder,
    signature: &Signature,
    layouts: &[Layout],
    kernel: fn() -> Function,
) -> Lowered {
    let len = builder.scalar_param("len", ScalarType::U64);
    let step = Rc::new(Step::declare(builder, signature, layouts, kernel));
    let width = pack_width(layouts);
    let by_width = move |op, value| Expr::op(op, [value, Expr::constant(width)]);

    let (packs, pack_step) = (by_width(Op::Div, len.clone()), step.clone());
    let most = Skeleton::<V, R>::fold(builder, packs.clone(), move |builder, pack| {
        pack_step.lower::<V, R>(builder, by_width(Op::Mul, pack), width)
    })?;
    let rest = Skeleton::<V, R>::fold(builder, by_width(Op::Rem, len), move |builder, index| {
        step.lower::<V, R>(builder, Expr::op(Op::Add, [by_width(Op::Mul, packs.clone()), index]), 1)
    })?;
    Skeleton::<V, R>::combine(builder, most, rest)
}

impl Step {
    fn declare(
        builder: &mut Builder,
        signature: &Signature,
        layouts: &[Layout],
        kernel: fn() -> Function,
    ) -> Self {
        let mut step = Self { kernel, operands: Vec::new(), output: None };
        for (name, layout) in signature.params.iter().chain(&["out"]).zip(layouts) {
            let operand = match *layout {
                Layout::Scalar(ty) => Operand::Uniform(builder.scalar_param(name, ty)),
                Layout::Reduced(ty) => {
                    let cell = Value::Slice(builder.buffer_param(name, ty, Access::Read));
                    let value = builder.element(&cell, Expr::constant(0_usize));
                    Operand::Uniform(builder.read(&Value::Element(value)).scalar())
                }
                Layout::Array(ty) => Operand::Array(builder.buffer_param(name, ty, Access::Read)),
                Layout::InPlace => Operand::InPlace,
                Layout::Output(ty) => {
                    step.output = Some(builder.buffer_param(name, ty, Access::Own));
                    continue;
                }
            };
            step.operands.push((name, operand));
        }
        step
    }

    /// Runs the kernel on `width` elements from `first` on, and stores or combines the results.
    fn lower<V: Words, R: Reducer<V>>(
        &self,
        builder: &mut Builder,
        first: Expr,
        width: usize,
    ) -> Lowered {
        let first = builder.pin("first", &first);
        let mut load = |(name, operand): &(&str, Operand)| {
            let array = match operand {
                Operand::Uniform(value) => return vec![value.clone(); width],
                Operand::Array(array) => array,
                Operand::InPlace => self.output.as_ref().expect("the launch checked for an output"),
            };
            let stored = array.pointer.ty().scalar();
            let results: Vec<_> =
                (0..width).map(|_| builder.var(name, Type::Scalar(stored), false)).collect();
            let wide =
                results.iter().map(|result| Expr::Var(*result).cast(stored.compute())).collect();
            builder.push(Stmt::LoadPack { results, from: builder.address(array, first.clone()) });
            wide
        };
        let columns: Vec<Vec<Expr>> = self.operands.iter().map(&mut load).collect();

        let mut results = Vec::new();
        for element in 0..width {
            let args: Vec<Value> =
                columns.iter().map(|column| column[element].clone().into()).collect();
            let result = builder.call((self.kernel)(), &args)?.scalar();
            let stored = self
                .output
                .as_ref()
                .map_or(result.ty().scalar().compute(), |it| it.pointer.ty().scalar());
            results.push(builder.pin("result", &result.cast(stored)));
        }
        if let Some(output) = &self.output {
            builder.push(Stmt::StorePack { to: builder.address(output, first), values: results });
            return Ok(Value::UNIT);
        }
        let mut results = results.into_iter().map(Value::Scalar);
        let first = results.next().expect("a pack is not empty");
        results.try_fold(first, |total, result| Skeleton::<V, R>::combine(builder, total, result))
    }
}
