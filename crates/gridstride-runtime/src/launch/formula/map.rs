//! The program of a formula without reductions.
//!
//! Any thread can find any pack, along any axes. But that costs about as much as a short formula's own
//! steps, so a program has a first loop for the usual case: whole packs that all lie on one *line*.

use std::rc::Rc;

use gridstride_lang::ir::{Expr, WARP_SIZE};
use gridstride_lang::lower::{Builder, Lowered, Value};

use super::body::{Body, Fit, Way};
use super::group::Pack;
use super::packs::Packs;
use super::{Formula, Operand, Space, Step};
use crate::launch::body::size_param;
use crate::launch::program::Recipe;
use crate::launch::sink::Combiner;
use crate::{Result, Stream};

/// A thread takes this many packs of a line at a time. One keeps too few bytes in flight, and four take
/// a third longer to compile.
const BATCH: usize = 2;
/// With more steps, a formula gains little from a loop for lines, and takes long to compile.
const MOST_STEPS: usize = 64;

/// # Safety
///
/// As for [`Formula::launch`], and the program has room for the axes.
pub unsafe fn launch(
    formula: &'static Formula,
    stream: &Stream,
    space: &Space,
    operands: &[Operand<'_>],
) -> Result<()> {
    let (packs, depth) = (Packs::new(formula, space, operands), space.depth());
    let len = packs.count * space.kept[1..].iter().map(|axis| axis.extent).product::<usize>();
    let is_line = packs.are_neighbours && space.kept.len() == 1 && formula.suits_lines();
    let whole = if is_line { space.lead().extent / formula.width() } else { 0 };
    let batches = whole / (BATCH * WARP_SIZE) * WARP_SIZE;
    let rest = len - batches * BATCH;
    let mut arguments = formula.arguments(stream);
    arguments.size(batches);
    arguments.size(rest);
    packs.bind(formula, space, operands, &mut arguments);

    let build = |builder: &mut Builder, _: &[_]| {
        let [batches, rest] = ["batches", "packs"].map(|name| size_param(builder, name));
        let body = Rc::new(Body::declare(builder, formula, depth));
        let threads = Combiner::<(), ()>::declare(builder);
        if formula.suits_lines() {
            let body = body.clone();
            threads.fold(builder, batches.clone(), move |builder, index| {
                run_batch(builder, &body, &index.scalar())
            })?;
        }
        threads.fold(builder, rest, move |builder, index| {
            let index = builder.pin("pack", &(&batches * BATCH + index.scalar()));
            let pack = body.groups[0].locate(builder, &body.origins, 0, index)?;
            let fit = body.fit(builder, &pack.number, &Expr::constant(true));
            run(builder, &body, &[pack], &fit)
        })
    };
    let recipe = Recipe::new(&build).with_variant(formula.variant(depth));
    // Small blocks leave less of a multiprocessor idle while their last warps end.
    let shape = stream.limits().with_small_blocks().streaming(batches.max(rest));
    // SAFETY: the arguments follow the parameters, and the loops suit any grid.
    unsafe { recipe.launch(shape, arguments) }
}

/// A warp's batches interleave, so that none of its accesses has gaps.
fn run_batch(builder: &mut Builder, body: &Body, index: &Expr) -> Lowered {
    let first = builder.pin("first", &(index + (index & !(WARP_SIZE - 1)) * (BATCH - 1)));
    let packs: [_; BATCH] = std::array::from_fn(|k| {
        let number = &first + k * WARP_SIZE;
        let places = body.origins.iter().map(|origin| origin + &number * body.formula.width());
        Pack { places: places.collect(), number }
    });
    run(builder, body, &packs, &Fit::known(Way::Whole))
}

fn run(builder: &mut Builder, body: &Body, packs: &[Pack], fit: &Fit) -> Lowered {
    let ([steps, _], has_item) = (body.formula.phases(), |pack: &_, k| body.has_item(pack, k));
    body.run(builder, steps, (packs, fit), &has_item, &|_, _| Value::UNIT)
}

impl Formula {
    /// Whether its program has a loop for lines, in which every operand has a stride of 1.
    fn suits_lines(&self) -> bool {
        let has_any_stride =
            |step| matches!(step, Step::Place | Step::Gather(..) | Step::Scatter(..));
        self.steps.len() <= MOST_STEPS && !self.steps.iter().any(|it| has_any_stride(it.step))
    }

    /// Tells the programs of all formulas apart.
    pub(super) fn variant(&self, depth: usize) -> u32 {
        self.number << 4 | depth as u32
    }
}
