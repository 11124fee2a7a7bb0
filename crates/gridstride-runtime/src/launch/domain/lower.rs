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
    /// Where the first tile begins.
    origin: Expr,
    tile: Expr,
    tiles: Expr,
    steps: Expr,
    /// The logarithm of the number of threads.
    bits: Expr,
}

impl Sizes {
    pub fn declare(builder: &mut Builder) -> Self {
        let names = ["start", "end", "origin", "tile", "tiles", "steps", "thread_bits"];
        let [start, end, origin, tile, tiles, steps, bits] =
            names.map(|it| size_param(builder, it));
        Self { start, end, origin, tile, tiles, steps, bits }
    }

    pub fn bind(axis: Axis, arguments: &mut Arguments<'_>) {
        let Axis { start, end, lead, tile, threads } = axis;
        for size in
            [start, end, start - lead, tile, axis.tiles(), axis.steps(), threads.ilog2() as usize]
        {
            arguments.size(size);
        }
    }
}

/// Which levels need a loop: a bit for each axis, and above those one for a block's tiles. The
/// others are branches, which hold far fewer registers.
#[derive(Clone, Copy)]
pub struct Loops(pub u32);

impl Loops {
    /// The slowest axis always has one, so that most domains of one kernel share a program.
    pub fn of(axes: &[Axis], has_more_tiles_than_blocks: bool) -> Self {
        let others = axes[..axes.len() - 1].iter().map(|axis| axis.steps() > 1);
        let levels = others.chain([true, has_more_tiles_than_blocks]);
        Self(levels.enumerate().map(|(level, loops)| u32::from(loops) << level).sum())
    }

    fn at(self, level: usize) -> bool {
        self.0 >> level & 1 != 0
    }
}

/// The digits of `number`, lowest first. The highest needs no radix.
fn digits(builder: &mut Builder, mut number: Expr, radices: &[Expr]) -> Vec<Expr> {
    let mut digits = Vec::new();
    for radix in &radices[..radices.len() - 1] {
        let operands = [number.clone(), radix.clone().cast(number.ty().scalar())];
        digits.push(builder.pin("place", &Expr::op(Op::Rem, operands.clone())));
        number = builder.pin("rest", &Expr::op(Op::Div, operands));
    }
    digits.into_iter().chain([number]).map(|digit| digit.cast(ScalarType::U64)).collect()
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
    loops: Loops,
    count: Expr,
    visit: &Visitor<'_>,
) -> Lowered {
    let in_tile = |builder: &mut Builder, tile| {
        let steps = steps_in_tile(builder, axes, tile);
        nest(builder, axes, &steps, loops, Vec::new(), visit)
    };
    let [block, blocks] = [Position::Block, Position::Blocks].map(|it| builder.position(it));
    let wide = |position: &Expr| position.clone().cast(ScalarType::U64);
    if loops.at(axes.len()) {
        return builder.count([wide(&block), count, wide(&blocks)], in_tile);
    }
    // The tiles' numbers fit 32 bits, in which they divide faster.
    builder.when(Expr::op(Op::Lt, [wide(&block), count]), |builder| in_tile(builder, block))
}

/// The start, the end and the step of this thread's indices along each axis of a tile. Along the
/// fastest, threads take turns. Along the others each has a run, whose steps share their reads.
fn steps_in_tile(builder: &mut Builder, axes: &[Sizes], tile: Expr) -> Vec<[Expr; 3]> {
    let add = |a: &Expr, b: &Expr| Expr::op(Op::Add, [a.clone(), b.clone()]);
    let places = digits(builder, tile, &Vec::from_iter(axes.iter().map(|it| it.tiles.clone())));
    let (mut thread, mut all, one) =
        (builder.position(Position::Thread), Vec::new(), Expr::constant(1_u32));
    for (axis, place) in axes.iter().zip(places) {
        let threads = builder.pin("threads", &Expr::op(Op::Shl, [one.clone(), axis.bits.clone()]));
        let mask = Expr::op(Op::Sub, [threads.clone(), one.clone()]);
        let rank = Expr::op(Op::And, [thread.clone(), mask]).cast(ScalarType::U64);
        thread = builder.pin("thread", &Expr::op(Op::Shr, [thread, axis.bits.clone()]));
        let corner = add(&axis.origin, &Expr::op(Op::Mul, [place, axis.tile.clone()]));
        let corner = builder.pin("corner", &corner);
        let end = builder.pin("end", &add(&corner, &axis.tile).min(axis.end.clone()));
        let steps = if all.is_empty() {
            [add(&corner, &rank), end, threads.cast(ScalarType::U64)]
        } else {
            let start = add(&corner, &Expr::op(Op::Mul, [rank, axis.steps.clone()]));
            let start = builder.pin("start", &start);
            [start.clone(), add(&start, &axis.steps).min(end), Expr::constant(1_usize)]
        };
        all.push(steps.map(|it| builder.pin("bound", &it)));
    }
    all
}

type Visitor<'a> = dyn Fn(&mut Builder, Vec<Expr>) -> Lowered + 'a;

/// The slowest axis is innermost, since that is where a thread has several steps.
fn nest(
    builder: &mut Builder,
    axes: &[Sizes],
    steps: &[[Expr; 3]],
    loops: Loops,
    mut index: Vec<Expr>,
    visit: &Visitor<'_>,
) -> Lowered {
    let level = index.len();
    let Some([start, end, step]) = steps.get(level).cloned() else { return visit(builder, index) };
    let inner = |builder: &mut Builder, position: Expr| {
        // Only the fastest axis has a lead.
        let is_inside = match level {
            0 => Expr::op(Op::Ge, [position.clone(), axes[0].start.clone()]),
            _ => Expr::constant(true),
        };
        index.push(position);
        builder.when(is_inside, |builder| nest(builder, axes, steps, loops, index, visit))
    };
    if loops.at(level) {
        return builder.count([start, end, step], inner);
    }
    builder.when(Expr::op(Op::Lt, [start.clone(), end]), |builder| inner(builder, start))
}

/// An index of the domain as the kernel takes it, and its items.
pub fn for_kernel(
    builder: &mut Builder,
    axes: &[Sizes],
    index: Vec<Expr>,
    is_column_major: bool,
) -> (Value, Vec<Value>) {
    let item =
        |(at, axis): (_, &Sizes)| builder.within(at, axis.start.clone(), axis.end.clone()).into();
    let mut items = Vec::from_iter(index.into_iter().zip(axes).map(item));
    if !is_column_major {
        items.reverse();
    }
    (Value::Table(usize::ELEMENT, items.clone()), items)
}
