//! A formula's steps as code for a GPU's thread, which takes a *pack* of items at a time.
//!
//! If every array is aligned and contiguous along the leading axis, the items of a pack are
//! neighbours, and move in one access. Otherwise they are spread evenly over that axis, so that
//! those of neighbouring threads are neighbours. One program has both ways.

use std::ops::Range;

use gridstride_lang::ScalarType;
use gridstride_lang::ir::{Expr, Stmt, Type};
use gridstride_lang::lower::{Builder, Lowered, Slice, Value};
use gridstride_lang::param::Binder;

use super::{Axis, Formula, NOWHERE, Operand, Space, Step, Typed};
use crate::launch::arguments::Arguments;
use crate::launch::body::size_param;
use crate::launch::elementwise::PACK_BYTES;

/// The most items in a pack of a formula that reduces, since each has totals of its own.
const MOST_TOTALS: usize = 8;

impl Formula {
    /// The number of items in a pack.
    pub(super) fn width(&self) -> usize {
        let moved = self.steps.iter().filter(|it| matches!(it.step, Step::Load(_) | Step::Store(_)));
        let width = PACK_BYTES / moved.map(|it| it.ty.size).max().unwrap_or(size_of::<u32>());
        if self.reduces() { width.min(MOST_TOTALS) } else { width }
    }
}

/// How a launch's leading axis is cut into packs.
#[derive(Clone, Copy)]
pub struct Packs {
    pub count: usize,
    pub are_neighbours: bool,
}

impl Packs {
    pub fn new(formula: &Formula, space: &Space, operands: &[Operand<'_>]) -> Self {
        let (width, lead) = (formula.width(), space.lead());
        let [early, _] = formula.phases();
        let steps = if space.is_along { &formula.steps[early] } else { &formula.steps[..] };
        let is_aligned = |Typed { ty, operand, .. }: &Typed| {
            let Operand { memory, origin, .. } = operands[*operand];
            let others = space.kept.iter().chain(&space.reduced).filter(|it| !std::ptr::eq(*it, lead));
            let places = others.fold(origin, |all, axis| all | axis.strides[*operand]) as usize;
            let bytes = places.wrapping_mul(ty.size) | memory.map_or(0, |it| it.address() as usize);
            lead.strides[*operand] == 1 && bytes & (width * ty.size - 1) == 0
        };
        let mut moved = steps.iter().filter(|it| matches!(it.step, Step::Load(_) | Step::Store(_)));
        Self { count: lead.extent.div_ceil(width), are_neighbours: moved.all(is_aligned) }
    }

    /// Binds the parameters of a [`Body`].
    pub fn bind(
        self,
        formula: &Formula,
        space: &Space,
        operands: &[Operand<'_>],
        arguments: &mut Arguments<'_>,
    ) {
        let (width, lead, depth) = (formula.width(), space.lead(), space.depth());
        let (scale, spread) = if self.are_neighbours { (width, 1) } else { (1, self.count) };
        let whole = if self.are_neighbours { lead.extent / width } else { 0 };
        [lead.extent, scale, spread, whole].into_iter().for_each(|it| arguments.size(it));

        let groups = &[&space.kept, &space.reduced][..1 + usize::from(formula.reduces())];
        let is_lead = |axis: &Axis| std::ptr::eq(axis, lead);
        for axes in groups {
            let count = |axis: &Axis| if is_lead(axis) { self.count } else { axis.extent };
            arguments.size(axes.len());
            (0..depth - 1).for_each(|k| arguments.size(axes.get(k).map_or(1, count)));
        }
        for (typed, operand) in formula.operands().zip(operands) {
            if let Step::Scalar(ty) = typed.step {
                operand.value[..ty.0.count()].iter().for_each(|word| arguments.scalar(*word));
                continue;
            }
            typed.bind_memory(operand, arguments);
            arguments.size(operand.origin as usize);
            if let Step::Single(_) = typed.step {
                continue;
            }
            let stride = |axis: &Axis, by: usize| (axis.strides[typed.operand] as usize).wrapping_mul(by);
            arguments.size(stride(lead, spread));
            for axes in groups {
                let step = |axis: &Axis| stride(axis, if is_lead(axis) { scale } else { 1 });
                (0..depth).for_each(|k| arguments.size(axes.get(k).map_or(0, step)));
            }
        }
    }
}

/// The parameters of the kept axes, or of the reduced ones.
pub struct Group {
    rank: Expr,
    /// The number of indices along each axis but the last. The leading one counts packs.
    pub counts: Vec<Expr>,
    /// For each operand that has them.
    strides: Vec<Vec<Expr>>,
}

/// One pack.
#[derive(Clone)]
pub struct Pack {
    /// Its number along the leading axis.
    pub number: Expr,
    /// For each operand, the place of its first item.
    pub places: Vec<Expr>,
}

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
    /// Item `k` of pack `n` has the index `n * scale + k * spread`, if that is below `extent`.
    extent: Expr,
    scale: Expr,
    spread: Expr,
    /// The packs below this move in one access.
    whole: Expr,
}

impl Group {
    /// `places`, moved by `index` along one axis.
    pub fn moved(&self, places: &[Expr], axis: usize, index: &Expr) -> Vec<Expr> {
        let moved = |(place, strides): (&Expr, &Vec<Expr>)| match strides.get(axis) {
            Some(stride) => place + index * stride,
            None => place.clone(),
        };
        places.iter().zip(&self.strides).map(moved).collect()
    }

    /// Moves `places` to the flat `index` among the axes from `first` on. Returns them with the index
    /// along that first axis.
    pub fn locate(&self, builder: &mut Builder, places: &[Expr], first: usize, index: Expr) -> Lowered<Pack> {
        let mut variable = |name, value: &Expr| builder.bind(name, &value.clone().into(), true);
        let places = Vec::from_iter(places.iter().map(|place| variable("place", place)));
        let number = variable("number", &index);
        self.descend(builder, &places, first, &index, Some(&number))?;
        let places = places.iter().map(|place| builder.pin("place", &place.scalar())).collect();
        Ok(Pack { number: builder.pin("number", &number.scalar()), places })
    }

    /// The last axis that the launch has takes what is left of the index, with no division.
    fn descend(
        &self,
        builder: &mut Builder,
        places: &[Value],
        axis: usize,
        index: &Expr,
        number: Option<&Value>,
    ) -> Lowered {
        let advance = |builder: &mut Builder, index: &Expr| {
            let now = Vec::from_iter(places.iter().map(Value::scalar));
            let mut moved = places.iter().zip(self.moved(&now, axis, index));
            moved.try_for_each(|(place, to)| builder.write(place, &to.into()).map(drop))?;
            Ok(Value::UNIT)
        };
        let Some(count) = self.counts.get(axis) else { return advance(builder, index) };
        builder.either(Expr::from(axis + 1).is_below(&self.rank), |builder, has_more| {
            if !has_more {
                return advance(builder, index);
            }
            let rest = builder.pin("rest", &(index / count));
            let own = builder.pin("index", &(index - &rest * count));
            number.map(|number| builder.write(number, &own.clone().into())).transpose()?;
            advance(builder, &own)?;
            self.descend(builder, places, axis + 1, &rest, None)
        })
    }
}

/// What becomes of the value of a `Reduce` step, given its position and the item's place in its pack.
pub type Totals<'a> = &'a dyn Fn(usize, usize) -> Value;

impl Body {
    pub fn declare(builder: &mut Builder, formula: &'static Formula, depth: usize) -> Self {
        let [extent, scale, spread, whole] =
            ["extent", "scale", "spread", "whole"].map(|name| size_param(builder, name));
        let sizes = |builder: &mut Builder, name: &str, count: usize| {
            Vec::from_iter((0..count).map(|_| size_param(builder, name)))
        };
        let mut groups = Vec::from_iter((0..=usize::from(formula.reduces())).map(|_| Group {
            rank: size_param(builder, "rank"),
            counts: sizes(builder, "count", depth - 1),
            strides: Vec::new(),
        }));
        let (mut sources, mut origins) = (Vec::new(), Vec::new());
        for &Typed { step, ty, .. } in formula.operands() {
            let (part, name) = (ty.scalars()[0].1, if step.uses().count() == 0 { "x" } else { "array" });
            let memory = step.access().map(|it| builder.buffer_param(name, part.element(), it));
            let is_scalar = matches!(step, Step::Scalar(_));
            let origin = if is_scalar { 0.into() } else { size_param(builder, "origin") };
            let mut source = Source { memory, uniform: None, step: 0.into() };
            source.uniform = match step {
                Step::Scalar(_) => {
                    let mut parts = (0..ty.count()).map(|_| builder.scalar_param("scalar", part));
                    Some(Value::assemble(ty, &mut parts))
                }
                Step::Single(_) => {
                    Some(Value::assemble(ty, &mut source.load(builder, ty.count(), &origin).into_iter()))
                }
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
        Self { formula, groups, origins, sources, extent, scale, spread, whole }
    }

    /// Whether the pack with this number moves in one access.
    pub fn is_whole(&self, number: &Expr) -> Expr {
        number.clone().is_below(&self.whole)
    }

    /// Whether the pack has an item `k`.
    pub fn has_item(&self, pack: &Pack, k: usize) -> Expr {
        match k {
            0 => Expr::constant(true),
            _ => (&pack.number * &self.scale + &self.spread * k).is_below(&self.extent),
        }
    }

    /// Runs the steps of a phase on `packs`, all of whose loads come first. An item that a pack lacks
    /// stands in for its first, and has no effect.
    pub fn run(
        &self,
        builder: &mut Builder,
        phase: Range<usize>,
        (packs, are_whole): (&[Pack], &Expr),
        has_item: &dyn Fn(&Pack, usize) -> Expr,
        totals: Totals<'_>,
    ) -> Lowered {
        let width = self.formula.width();
        let all = packs.iter().flat_map(|pack| (0..width).map(move |k| (pack, k)));
        let mut items = Vec::from_iter(all.map(|(pack, k)| Item {
            pack,
            k,
            exists: if k == 0 { Expr::constant(true) } else { are_whole | has_item(pack, k) },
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
        builder.either(are_whole.clone(), |builder, are_whole| {
            for (position, typed) in loads() {
                for pack in items.chunks(width) {
                    self.load(builder, (position, typed), pack, are_whole)?;
                }
            }
            Ok(Value::UNIT)
        })?;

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
        builder.either(are_whole.clone(), |builder, are_whole| {
            for (_, typed) in steps() {
                for pack in items.chunks(width) {
                    self.store(builder, typed, pack, are_whole)?;
                }
            }
            Ok(Value::UNIT)
        })
    }

    fn place(&self, item: &Item<'_>, operand: usize) -> Expr {
        let distance = if item.k == 0 { 0.into() } else { &self.sources[operand].step * item.k };
        &item.pack.places[operand] + item.exists.clone().select(distance, 0)
    }

    fn load(
        &self,
        builder: &mut Builder,
        (position, &Typed { ty, operand, .. }): (usize, &Typed),
        pack: &[Item<'_>],
        is_whole: bool,
    ) -> Lowered {
        let (source, parts) = (&self.sources[operand], ty.count());
        let scalars: Vec<_> = if is_whole {
            let first = self.place(&pack[0], operand) * parts;
            let loaded = builder.load_pack(source.memory(), first, pack.len() * parts);
            builder.items(&loaded).iter().map(Value::scalar).collect()
        } else {
            pack.iter().flat_map(|it| source.load(builder, parts, &self.place(it, operand))).collect()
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
            Step::Place => Some(self.place(item, operand).cast(ScalarType::I64).into()),
            Step::Gather(_, offset) => {
                let place = self.place(item, operand) + value(offset).scalar().cast(ScalarType::U64);
                let parts = self.sources[operand].load(builder, ty.count(), &place);
                Some(Value::assemble(ty, &mut parts.into_iter()))
            }
            Step::Call(function, _) => {
                Some(builder.call((function.0.describe)(), &Vec::from_iter(step.uses().map(value)))?)
            }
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
        is_whole: bool,
    ) -> Lowered {
        let (Step::Store(value) | Step::Scatter(value, _)) = step else { return Ok(Value::UNIT) };
        let (memory, parts) = (self.sources[operand].memory(), ty.count());
        if is_whole && matches!(step, Step::Store(_)) {
            let scalars = pack.iter().flat_map(|it| builder.flatten(ty, &it.values[value])).collect();
            return Ok(builder.store_pack(memory, self.place(&pack[0], operand) * parts, scalars));
        }
        for item in pack {
            let (mut place, mut is_stored) = (self.place(item, operand), item.exists.clone());
            if let Step::Scatter(_, offset) = step {
                let offset = item.values[offset].scalar();
                is_stored = is_stored & !offset.clone().equals(Expr::constant(NOWHERE));
                place = place + offset.cast(ScalarType::U64);
            }
            builder.when(is_stored, |builder| {
                for (part, scalar) in builder.flatten(ty, &item.values[value]).into_iter().enumerate() {
                    builder.write(&builder.element(memory, &place * parts + part), &scalar.into())?;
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
