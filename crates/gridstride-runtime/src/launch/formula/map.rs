//! The program of a formula without reductions: a pack for each thread.

use gridstride_lang::ir::Expr;
use gridstride_lang::lower::{Builder, Value};

use super::body::Body;
use super::packs::Packs;
use super::{Formula, Operand, Space};
use crate::launch::body::size_param;
use crate::launch::program::Recipe;
use crate::launch::sink::Combiner;
use crate::{Result, Stream};

/// One function of one array of a half type has few bytes in flight, and needs all the blocks that a
/// multiprocessor can hold. It has this width, and at most so many steps.
const HALVES: usize = 8;
const LIGHT_STEPS: usize = 5;
const ALL_BLOCKS: usize = 8;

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
    let mut arguments = formula.arguments(stream);
    arguments.size(len);
    packs.bind(formula, space, operands, &mut arguments);

    let build = |builder: &mut Builder, _: &[_]| {
        let (len, body) = (size_param(builder, "packs"), Body::declare(builder, formula, depth));
        Combiner::<(), ()>::declare(builder).fold(builder, len, move |builder, index| {
            let pack = body.groups[0].locate(builder, &body.origins, 0, index.scalar())?;
            let fit = body.fit(builder, &pack.number, &Expr::constant(true));
            let ([steps, _], has_item) = (formula.phases(), |pack: &_, k| body.has_item(pack, k));
            body.run(builder, steps, (&[pack], &fit), &has_item, &|_, _| Value::UNIT)
        })
    };
    let is_light = formula.width() == HALVES && formula.steps.len() <= LIGHT_STEPS;
    let recipe = Recipe::new(&build)
        .with_variant(formula.variant(depth))
        .with_min_blocks(is_light.then_some(ALL_BLOCKS));
    // SAFETY: the arguments follow the parameters, and the loop suits any grid.
    unsafe { recipe.launch(stream.limits().streaming(len), arguments) }
}

impl Formula {
    /// Tells the programs of all formulas apart.
    pub(super) fn variant(&self, depth: usize) -> u32 {
        self.number << 4 | depth as u32
    }
}
