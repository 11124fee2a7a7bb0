//! A formula's steps as code for a GPU's thread, which takes whole packs of items at a time.

use std::ops::Range;

use gridstride_lang::ScalarType;
use gridstride_lang::ir::{Expr, Stmt, Type};
use gridstride_lang::lower::{Builder, Lowered, Slice, Value};

use super::group::{Group, Pack};
use super::{Formula, NOWHERE, Step, Typed};
use crate::launch::body::size_param;

struct Source {
    memory: Option<Slice>,
    /// The value, if all items have the same.
    uniform: Option<Value>,
    /// The distance between the items of a pack.
    step: Expr,
}

/// A formula whose parameters have been declared.
pub struct Body {
    pub formula: &'static Formula,
    pub groups: Vec<Group>,
    pub origins: Vec<Expr>,
    sources: Vec<Source>,
    /// Item `k` of pack `n` has the index `first(n) * scale + k * spread`, if that is below `extent`.
    extent: Expr,
    scale: Expr,
    spread: Expr,
    /// The packs below this are [`Way::Whole`], and the others below the next are [`Way::Full`].
    pub whole: Expr,
    pub full: Expr,
}

/// How a pack's items move.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// In one access.
    Whole,
    /// One by one.
    Full,
    /// One by one, as far as they exist.
    Ragged,
}

/// Which [`Way`] some packs all go.
pub struct Fit {
    is_whole: Expr,
    /// Also if they are whole.
    is_full: Expr,
}

impl Fit {
    pub fn known(way: Way) -> Self {
        Self {
            is_whole: Expr::constant(way == Way::Whole),
            is_full: Expr::constant(way != Way::Ragged),
        }
    }

    /// Writes down `build` for each way that they may go.
    fn branch(
        &self,
        builder: &mut Builder,
        mut build: impl FnMut(&mut Builder, Way) -> Lowered,
    ) -> Lowered {
        builder.either(self.is_whole.clone(), |builder, is_whole| match is_whole {
            true => build(builder, Way::Whole),
            false => builder.either(self.is_full.clone(), |builder, is_full| {
                build(builder, if is_full { Way::Full } else { Way::Ragged })
            }),
        })
    }
}

/// The variable that holds a total, given the position of its step and the item's place in its pack.
pub type Totals<'a> = &'a dyn Fn(usize, usize) -> Value;

impl Body {
    pub fn declare(builder: &mut Builder, formula: &'static Formula, depth: usize) -> Self {
        let [extent, scale, spread, stretches, whole, full] =
            ["extent", "scale", "spread", "stretches", "whole", "full"]
                .map(|name| size_param(builder, name));
        let sizes = |builder: &mut Builder, name: &str, count: usize| {
            Vec::from_iter((0..count).map(|_| size_param(builder, name)))
        };
        let mut groups = Vec::from_iter((0..=usize::from(formula.reduces())).map(|group| Group {
            stretches: (group == 0).then(|| (stretches.clone(), formula.width())),
            rank: size_param(builder, "rank"),
            counts: sizes(builder, "count", depth - 1),
            strides: Vec::new(),
        }));
        let (mut sources, mut origins) = (Vec::new(), Vec::new());
        for &Typed { step, ty, .. } in formula.operands() {
            let (part, name) =
                (ty.scalars()[0].1, if step.uses().count() == 0 { "x" } else { "array" });
            let memory = step.access().map(|it| builder.buffer_param(name, part.element(), it));
            let is_scalar = matches!(step, Step::Scalar(_));
            let origin = if is_scalar { 0.into() } else { size_param(builder, "origin") };
            let mut source = Source { memory, uniform: None, step: 0.into() };
            source.uniform = match step {
                Step::Scalar(_) => {
                    let mut parts = (0..ty.count()).map(|_| builder.scalar_param("scalar", part));
                    Some(Value::assemble(ty, &mut parts))
                }
                Step::Single(_) => Some(Value::assemble(
                    ty,
                    &mut source.load(builder, ty.count(), &origin).into_iter(),
                )),
                _ => None,
            };
            let has_strides = source.uniform.is_none();
            if has_strides {
                source.step = size_param(builder, "step");
            }
            for group in &mut groups {
                group.strides.push(sizes(builder, "stride", if has_strides { depth } else { 0 }));
            }
            sources.push(source);
            origins.push(origin);
        }
        Self { formula, groups, origins, sources, extent, scale, spread, whole, full }
    }

    /// The way of the pack with this number, which is ragged unless it `may_be_full`.
    pub fn fit(&self, builder: &mut Builder, number: &Expr, may_be_full: &Expr) -> Fit {
        let is_below = |limit: &Expr| may_be_full & number.clone().is_below(limit);
        let is_whole = builder.pin("is_whole", &is_below(&self.whole));
        Fit { is_full: builder.pin("is_full", &(&is_whole | is_below(&self.full))), is_whole }
    }

    /// Whether the pack has an item `k`.
    pub fn has_item(&self, pack: &Pack, k: usize) -> Expr {
        match k {
            0 => Expr::constant(true),
            _ => (self.groups[0].first(&pack.number) * &self.scale + &self.spread * k)
                .is_below(&self.extent),
        }
    }

    /// Runs the steps of a phase on `packs`, all of whose loads come first. An item that a pack lacks
    /// stands in for its first, and has no effect.
    pub fn run(
        &self,
        builder: &mut Builder,
        phase: Range<usize>,
        (packs, fit): (&[Pack], &Fit),
        has_item: &dyn Fn(&Pack, usize) -> Expr,
        totals: Totals<'_>,
    ) -> Lowered {
        let width = self.formula.width();
        let all = packs.iter().flat_map(|pack| (0..width).map(move |k| (pack, k)));
        let mut items = Vec::from_iter(all.map(|(pack, k)| Item {
            pack,
            k,
            exists: if k == 0 {
                Expr::constant(true)
            } else {
                fit.is_full.clone().select(Expr::constant(true), has_item(pack, k))
            },
            values: vec![Value::UNIT; self.formula.steps.len()],
        }));
        let steps = || phase.clone().map(|position| (position, &self.formula.steps[position]));
        let loads = || steps().filter(|(_, it)| matches!(it.step, Step::Load(_)));

        for (position, Typed { ty, .. }) in loads() {
            for item in &mut items {
                let mut parts = ty.scalars().into_iter().map(|(_, part)| {
                    let var = builder.var("item", Type::Scalar(part), true);
                    builder.push(Stmt::Declare(var));
                    Expr::Var(var)
                });
                item.values[position] = Value::assemble(ty, &mut parts);
            }
        }
        fit.branch(builder, |builder, way| {
            for (position, typed) in loads() {
                for pack in items.chunks(width) {
                    self.load(builder, (position, typed), pack, way)?;
                }
            }
            Ok(Value::UNIT)
        })?;
        // A reduction has little to do with each item, and is slower for this.
        if packs.len() > 1 && !self.formula.reduces() {
            builder.push(Stmt::StartLoads);
        }

        for item in &mut items {
            for (position, _) in self.formula.reductions() {
                item.values[position] = totals(position, item.k);
            }
            for (position, typed) in steps() {
                if let Some(value) = self.compute(builder, (position, typed), item)? {
                    item.values[position] = builder.bind("value", &value, false);
                }
            }
        }
        fit.branch(builder, |builder, way| {
            for (_, typed) in steps() {
                for pack in items.chunks(width) {
                    self.store(builder, typed, pack, way)?;
                }
            }
            Ok(Value::UNIT)
        })
    }

    fn place(&self, item: &Item<'_>, operand: usize, way: Way) -> Expr {
        let distance = if item.k == 0 { 0.into() } else { &self.sources[operand].step * item.k };
        &item.pack.places[operand] + item.exists(way).select(distance, 0)
    }

    fn load(
        &self,
        builder: &mut Builder,
        (position, &Typed { ty, operand, .. }): (usize, &Typed),
        pack: &[Item<'_>],
        way: Way,
    ) -> Lowered {
        let (source, parts) = (&self.sources[operand], ty.count());
        let scalars: Vec<_> = if way == Way::Whole {
            let first = self.place(&pack[0], operand, way) * parts;
            let loaded = builder.load_pack(source.memory(), first, pack.len() * parts);
            builder.items(&loaded).iter().map(Value::scalar).collect()
        } else {
            pack.iter()
                .flat_map(|it| source.load(builder, parts, &self.place(it, operand, way)))
                .collect()
        };
        let mut scalars = scalars.into_iter();
        for item in pack {
            builder.write(&item.values[position], &Value::assemble(ty, &mut scalars))?;
        }
        Ok(Value::UNIT)
    }

    /// The step's value for one item, unless it is loaded or it has none.
    fn compute(
        &self,
        builder: &mut Builder,
        (position, &Typed { step, ty, operand }): (usize, &Typed),
        item: &Item<'_>,
    ) -> Lowered<Option<Value>> {
        let value = |step: usize| item.values[step].clone();
        Ok(match step {
            Step::Scalar(_) | Step::Single(_) => self.sources[operand].uniform.clone(),
            Step::Place => {
                Some(self.place(item, operand, Way::Ragged).cast(ScalarType::I64).into())
            }
            Step::Gather(_, offset) => {
                let place = self.place(item, operand, Way::Ragged)
                    + value(offset).scalar().cast(ScalarType::U64);
                let parts = self.sources[operand].load(builder, ty.count(), &place);
                Some(Value::assemble(ty, &mut parts.into_iter()))
            }
            Step::Call(function, _) => Some(
                builder.call((function.0.describe)(), &Vec::from_iter(step.uses().map(value)))?,
            ),
            Step::Reduce(reduction, part) => {
                builder.when(item.exists.clone(), |builder| {
                    reduction.0.add(builder, &value(position), value(part))
                })?;
                None
            }
            Step::Load(_) | Step::Store(_) | Step::Scatter(..) => None,
        })
    }

    fn store(
        &self,
        builder: &mut Builder,
        &Typed { step, ty, operand }: &Typed,
        pack: &[Item<'_>],
        way: Way,
    ) -> Lowered {
        let (Step::Store(value) | Step::Scatter(value, _)) = step else { return Ok(Value::UNIT) };
        let (memory, parts) = (self.sources[operand].memory(), ty.count());
        if way == Way::Whole && matches!(step, Step::Store(_)) {
            let scalars =
                pack.iter().flat_map(|it| builder.flatten(ty, &it.values[value])).collect();
            return Ok(builder.store_pack(
                memory,
                self.place(&pack[0], operand, way) * parts,
                scalars,
            ));
        }
        for item in pack {
            let (mut place, mut is_stored) = (self.place(item, operand, way), item.exists(way));
            if let Step::Scatter(_, offset) = step {
                let offset = item.values[offset].scalar();
                is_stored = is_stored & !offset.clone().equals(Expr::constant(NOWHERE));
                place = place + offset.cast(ScalarType::U64);
            }
            builder.when(is_stored, |builder| {
                for (part, scalar) in
                    builder.flatten(ty, &item.values[value]).into_iter().enumerate()
                {
                    builder
                        .write(&builder.element(memory, &place * parts + part), &scalar.into())?;
                }
                Ok(Value::UNIT)
            })?;
        }
        Ok(Value::UNIT)
    }
}

struct Item<'a> {
    pack: &'a Pack,
    k: usize,
    exists: Expr,
    /// One for each step.
    values: Vec<Value>,
}

impl Item<'_> {
    /// Whether it exists, where its pack is known to go this way.
    fn exists(&self, way: Way) -> Expr {
        if way == Way::Ragged { self.exists.clone() } else { Expr::constant(true) }
    }
}

impl Source {
    fn memory(&self) -> &Slice {
        self.memory.as_ref().expect("the step has memory")
    }

    /// The scalars of the element at `place`.
    fn load(&self, builder: &mut Builder, parts: usize, place: &Expr) -> Vec<Expr> {
        let part = |k| builder.read(&builder.element(self.memory(), place * parts + k)).scalar();
        (0..parts).map(part).collect()
    }
}
