//! The program of a launch over a domain.

use gridstride_lang::ir::{Expr, Op, Position};
use gridstride_lang::lower::{Builder, Lowered, Value};
use gridstride_lang::{Element, ScalarType};

use super::tiling::Axis;
use crate::launch::arguments::Arguments;
use crate::launch::body::size_param;

/// An [`Axis`] as the program sees it.
#[derive(Clone)]
pub struct Sizes {
    start: Expr,
    end: Expr,
    tile: Expr,
    tiles: Expr,
    /// The logarithm of the number of threads.
    bits: Expr,
}

impl Sizes {
    pub fn declare(builder: &mut Builder) -> Self {
        let [start, end, tile, tiles, bits] =
            ["start", "end", "tile", "tiles", "thread_bits"].map(|it| size_param(builder, it));
        Self { start, end, tile, tiles, bits }
    }

    pub fn bind(axis: Axis, arguments: &mut Arguments<'_>) {
        for size in [axis.start, axis.end, axis.tile, axis.tiles(), axis.threads.ilog2() as usize] {
            arguments.size(size);
        }
    }
}

/// The digits of `number`, lowest first. The highest needs no radix.
fn digits(builder: &mut Builder, mut number: Expr, radices: &[Expr]) -> Vec<Expr> {
    let mut digits = Vec::new();
    for radix in &radices[..radices.len() - 1] {
        digits.push(builder.pin("place", &Expr::op(Op::Rem, [number.clone(), radix.clone()])));
        number = builder.pin("rest", &Expr::op(Op::Div, [number, radix.clone()]));
    }
    digits.push(number);
    digits
}

/// The index that is `number`th in the domain's order.
pub fn nth_index(builder: &mut Builder, axes: &[Sizes], number: Expr) -> Vec<Expr> {
    let extents =
        Vec::from_iter(axes.iter().map(|it| Expr::op(Op::Sub, [it.end.clone(), it.start.clone()])));
    let offsets = digits(builder, number, &extents).into_iter().zip(axes);
    offsets
        .map(|(offset, axis)| {
            builder.pin("index", &Expr::op(Op::Add, [axis.start.clone(), offset]))
        })
        .collect()
}

/// Visits this thread's indices in each of this block's tiles, of which there are `count` in all.
pub fn for_each_index(
    builder: &mut Builder,
    axes: &[Sizes],
    count: Expr,
    visit: &Visitor<'_>,
) -> Lowered {
    let [block, blocks] =
        [Position::Block, Position::Blocks].map(|it| builder.position(it).cast(ScalarType::U64));
    builder.count([block, count, blocks], |builder, tile| {
        let places = digits(builder, tile, &Vec::from_iter(axes.iter().map(|it| it.tiles.clone())));
        let (mut thread, mut loops) = (builder.position(Position::Thread), Vec::new());
        for (axis, place) in axes.iter().zip(places) {
            let step = builder
                .pin("threads", &Expr::op(Op::Shl, [Expr::constant(1_u32), axis.bits.clone()]));
            let offset = Expr::op(
                Op::And,
                [thread.clone(), Expr::op(Op::Sub, [step.clone(), Expr::constant(1_u32)])],
            );
            thread = builder.pin("thread", &Expr::op(Op::Shr, [thread, axis.bits.clone()]));
            let corner = Expr::op(
                Op::Add,
                [axis.start.clone(), Expr::op(Op::Mul, [place, axis.tile.clone()])],
            );
            let corner = builder.pin("corner", &corner);
            let start = Expr::op(Op::Add, [corner.clone(), offset.cast(ScalarType::U64)]);
            let end = Expr::op(Op::Add, [corner, axis.tile.clone()]).min(axis.end.clone());
            loops
                .push([start, end, step.cast(ScalarType::U64)].map(|it| builder.pin("bound", &it)));
        }
        nest(builder, &loops, Vec::new(), visit)
    })
}

type Visitor<'a> = dyn Fn(&mut Builder, Vec<Expr>) -> Lowered + 'a;

/// The slowest axis is innermost, since that is where a thread has several steps.
fn nest(
    builder: &mut Builder,
    loops: &[[Expr; 3]],
    mut index: Vec<Expr>,
    visit: &Visitor<'_>,
) -> Lowered {
    let [steps, inner @ ..] = loops else { return visit(builder, index) };
    builder.count(steps.clone(), |builder, position| {
        index.push(position);
        nest(builder, inner, index, visit)
    })
}

/// The kernel's index, and its items.
pub fn in_kernels_order(mut index: Vec<Expr>, is_column_major: bool) -> (Value, Vec<Value>) {
    if !is_column_major {
        index.reverse();
    }
    let items = Vec::from_iter(index.into_iter().map(Value::from));
    (Value::Table(usize::ELEMENT, items.clone()), items)
}
