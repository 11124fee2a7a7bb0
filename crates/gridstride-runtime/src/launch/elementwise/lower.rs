//! The program of an element-wise launch: 16-byte loads, widening, the kernel, and one rounding.

use std::rc::Rc;

use gridstride_lang::call::Function;
use gridstride_lang::ir::{Access, Expr, Position};
use gridstride_lang::lower::{Builder, Lowered, Slice, Value};
use gridstride_lang::reducer::Reducer;
use gridstride_lang::{Element, ScalarType};

use crate::launch::Signature;
use crate::launch::body::size_param;
use crate::launch::operand::Layout;
use crate::launch::sink::{Combiner, Sink, Total};

/// The widest access to memory. Every buffer of our own starts at a multiple of it.
pub const PACK_BYTES: usize = 16;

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

struct Step<V, R> {
    kernel: fn() -> Function,
    operands: Vec<Operand>,
    output: Option<Slice>,
    accept: fn(&mut Builder, Value) -> Value,
    combiner: Combiner<V, R>,
}

/// The loop over whole packs of `width` elements, the elements after them, and the end of a reduction.
pub fn elementwise<T, S: Sink<T>>(
    builder: &mut Builder,
    signature: &Signature,
    (layouts, width): (&[Layout], usize),
    kernel: fn() -> Function,
) -> Lowered {
    let len = size_param(builder, "len");
    let (operands, output) = declare(builder, signature, layouts);
    let combiner = Combiner::declare(builder);
    let step = Rc::new(Step {
        kernel,
        operands,
        output,
        accept: S::accept_lowered,
        combiner: combiner.clone(),
    });

    let pack_step = step.clone();
    let total = combiner.fold(builder, &len / width, move |builder, pack| {
        pack_step.lower(builder, pack.scalar() * width, width)
    })?;
    let total = builder.bind("total", &total, true);

    // The grid's last threads take the last elements, which keeps their order.
    let [thread, threads, block, blocks] =
        [Position::Thread, Position::Threads, Position::Block, Position::Blocks]
            .map(|it| builder.position(it));
    let from_end = (threads - thread).cast(ScalarType::U64);
    let is_in_last_block = (block + Expr::constant(1_u32)).equals(blocks);
    builder.when(is_in_last_block & !(&len % width).is_below(&from_end), |builder| {
        let value = step.lower(builder, len - from_end, 1)?;
        combiner.add(builder, &total, value)
    })?;
    let total = builder.read(&total);
    S::finish(builder, &combiner, Total::OfThread(total))
}

/// The operands' parameters, and the output's.
fn declare(
    builder: &mut Builder,
    signature: &Signature,
    layouts: &[Layout],
) -> (Vec<Operand>, Option<Slice>) {
    let (mut operands, mut output) = (Vec::new(), None);
    for (name, layout) in signature.params.iter().chain(&["out"]).zip(layouts) {
        match *layout {
            Layout::Scalar(ty) => operands.push(Operand::Uniform(builder.scalar_param(name, ty))),
            Layout::Reduced(ty) => {
                let cell = builder.buffer_param(name, ty.element(), Access::Read);
                let value = builder.read(&builder.element(&cell, Expr::constant(0_usize)));
                operands.push(Operand::Uniform(value.scalar()));
            }
            Layout::Array(ty) => operands.push(Operand::Array(builder.buffer_param(
                name,
                ty.element(),
                Access::Read,
            ))),
            Layout::InPlace => operands.push(Operand::InPlace),
            Layout::Output(ty) => {
                output = Some(builder.buffer_param(name, ty.element(), Access::Own))
            }
        }
    }
    (operands, output)
}

impl<V: Element, R: Reducer<V>> Step<V, R> {
    /// Runs the kernel on `width` elements from `first` on, and stores or combines the results.
    fn lower(&self, builder: &mut Builder, first: Expr, width: usize) -> Lowered {
        let first = builder.pin("first", &first);
        let mut load = |operand: &Operand| {
            let array = match operand {
                Operand::Uniform(value) => return vec![value.clone(); width],
                Operand::Array(array) => array,
                Operand::InPlace => self.output.as_ref().expect("the launch checked for an output"),
            };
            let pack = builder.load_pack(array, first.clone(), width);
            let widen = |item: &Value| item.scalar().cast(stored(array).compute());
            builder.items(&pack).iter().map(widen).collect()
        };
        let columns: Vec<Vec<Expr>> = self.operands.iter().map(&mut load).collect();
        let call = |builder: &mut Builder, element: usize| {
            let args = Vec::from_iter(columns.iter().map(|column| column[element].clone().into()));
            builder.call((self.kernel)(), &args)
        };

        if let Some(output) = &self.output {
            let results = (0..width).map(|element| {
                let result = call(builder, element)?.scalar();
                Ok(builder.pin("result", &result.cast(stored(output))))
            });
            let results = results.collect::<Lowered<_>>()?;
            return Ok(builder.store_pack(output, first, results));
        }
        let value = |builder: &mut Builder, element| {
            call(builder, element).map(|it| (self.accept)(builder, it))
        };
        let sum = value(builder, 0)?;
        let sum = builder.bind("sum", &sum, true);
        for element in 1..width {
            let next = value(builder, element)?;
            self.combiner.add(builder, &sum, next)?;
        }
        Ok(builder.read(&sum))
    }
}

fn stored(array: &Slice) -> ScalarType {
    array.pointer.ty().element().as_scalar().expect("an operand holds scalars")
}
