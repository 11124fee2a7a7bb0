//! The program of a formula that reduces, as its [`Plan`] has it. The split that ends last combines
//! the totals of all, in the order of their numbers.

use gridstride_lang::ir::{
    Access, AtomicOp, Exchange, Expr, Op, Order, Position, Shuffle, Space as Place, Stmt, Update,
    WARP_SIZE,
};
use gridstride_lang::lower::{Builder, Lowered, Slice, Value};
use gridstride_lang::param::Binder;
use gridstride_lang::{Element, ScalarType};

use super::body::{Body, Fit, Way};
use super::group::Pack;
use super::packs::Packs;
use super::plan::{BATCH, Plan};
use super::{Formula, Operand, Reduction, Space};
use crate::launch::Shape;
use crate::launch::program::Recipe;
use crate::{Memory, Result, Stream};

/// A formula with more steps has enough to do without batches, which would only bloat its code.
const BATCHED_STEPS: usize = 12;
/// Left alone, the compiler takes so many registers for batches that few blocks fit a multiprocessor.
const RESIDENT: usize = 4;

/// # Safety
///
/// As for [`Formula::launch`], and the program has room for the axes.
pub unsafe fn launch(
    formula: &'static Formula,
    stream: &Stream,
    space: &Space,
    operands: &[Operand<'_>],
) -> Result<()> {
    let (packs, depth, limits) =
        (Packs::new(formula, space, operands), space.depth(), stream.limits());
    let plan = Plan::new(space, packs, limits);
    let splits = plan.inner_splits * plan.outer_splits;
    let shape =
        Shape::new(plan.groups * splits, limits.usual_threads).checked(&formula.signature)?;

    let words: usize = formula.reductions().map(|(_, it)| it.value.count()).sum();
    let items = if space.is_along { 1 } else { formula.width() };
    let sizes = [splits * plan.jobs * items * words, plan.groups];
    let [parts, counters] = if splits > 1 { sizes } else { [0; 2] };
    let parts = Memory::uninit(stream, (parts * size_of::<u64>()) as u128)?;
    let counters = Memory::zeros(stream, (counters * size_of::<u32>()) as u128)?;

    let mut arguments = formula.arguments(stream);
    plan.bind(&mut arguments);
    arguments.buffer(parts.region(size_of::<u64>()), Access::Shared);
    arguments.buffer(counters.region(size_of::<u32>()), Access::Shared);
    packs.bind(formula, space, operands, &mut arguments);
    let build = |builder: &mut Builder, _: &[_]| {
        Thread::declare(builder, formula, (depth, shape.threads))?.run(builder)
    };
    // SAFETY: the arguments follow the parameters, and the grid is the plan's.
    unsafe {
        Recipe::new(&build)
            .with_variant(formula.variant(depth))
            .with_min_blocks((formula.steps.len() <= BATCHED_STEPS).then_some(RESIDENT))
            .launch(shape, arguments)
    }
}

impl Reduction {
    fn start(&self, builder: &mut Builder) -> Lowered {
        builder.call((self.identity)(), &[Value::UNIT])
    }

    /// Combines the variable `total` with `value`.
    pub(super) fn add(&self, builder: &mut Builder, total: &Value, value: Value) -> Lowered {
        let old = builder.read(total);
        let new = builder.call((self.combine)(), &[Value::UNIT, old, value])?;
        builder.write(total, &new)
    }
}

/// One reduction's variables.
struct Total {
    position: usize,
    reduction: &'static Reduction,
    /// One for each item of a pack.
    items: Vec<Value>,
    /// A value for each thread of the block.
    shared: Slice,
}

/// What one thread knows.
struct Thread {
    plan: Plan<Expr>,
    body: Body,
    parts: Slice,
    counters: Slice,
    totals: Vec<Total>,
    is_along: Expr,
    thread: Expr,
    lane: Expr,
    job: Expr,
    group: Expr,
    split: Expr,
}

/// The lowest `bits` bits of `value`.
fn low(value: &Expr, bits: &Expr) -> Expr {
    value & ((Expr::from(1) << bits) - 1)
}

/// For numbers of blocks, which have 32 bits.
fn quotient(a: &Expr, b: &Expr) -> Expr {
    (a.clone().cast(ScalarType::U32) / b.clone().cast(ScalarType::U32)).cast(ScalarType::U64)
}

impl Thread {
    fn declare(
        builder: &mut Builder,
        formula: &'static Formula,
        (depth, threads): (usize, usize),
    ) -> Lowered<Self> {
        let plan = Plan::declare(builder);
        let parts = builder.buffer_param("parts", u64::ELEMENT, Access::Shared);
        let counters = builder.buffer_param("counters", u32::ELEMENT, Access::Shared);
        let body = Body::declare(builder, formula, depth);
        let totals = formula.reductions().map(|(position, reduction)| {
            let identity = reduction.start(builder)?;
            let items =
                (0..formula.width()).map(|_| builder.bind("total", &identity, true)).collect();
            let shared = builder.array(reduction.value, threads, Place::Block);
            Ok(Total { position, reduction, items, shared })
        });
        let totals = totals.collect::<Lowered<_>>()?;

        let [thread, block] = [Position::Thread, Position::Block]
            .map(|it| builder.position(it).cast(ScalarType::U64));
        let Plan { groups, lane_bits, unit_bits, .. } = &plan;
        let split = builder.pin("split", &quotient(&block, groups));
        let group = builder.pin("group", &(block - &split * groups));
        let lane = builder.pin("lane", &low(&(&thread >> unit_bits), lane_bits));
        let in_block = low(&thread, unit_bits) + (&thread >> (unit_bits + lane_bits) << unit_bits);
        let job = builder.pin("job", &(&group * (Expr::from(threads) >> lane_bits) + in_block));
        let is_along = builder.pin("is_along", &plan.along.clone().equals(1));
        Ok(Self { plan, body, parts, counters, totals, is_along, thread, lane, job, group, split })
    }

    fn run(&self, builder: &mut Builder) -> Lowered {
        let (body, has_job) = (&self.body, self.job.clone().is_below(&self.plan.jobs));
        let job = body.groups[0].locate(builder, &body.origins, 0, self.job.clone())?;
        builder.when(has_job.clone(), |builder| self.accumulate(builder, &job))?;
        builder.when(self.is_along.clone(), |builder| {
            for Total { reduction, items, .. } in &self.totals {
                for item in &items[1..] {
                    reduction.add(builder, &items[0], item.clone())?;
                }
            }
            Ok(Value::UNIT)
        })?;
        self.for_each_item(builder, |builder, k| self.combine_lanes(builder, k))?;

        let splits = builder.pin("splits", &(&self.plan.inner_splits * &self.plan.outer_splits));
        let is_last = builder.bind("is_last", &Expr::constant(true).into(), true);
        builder.when(Expr::from(1).is_below(&splits), |builder| {
            let arrived_last = self.hand_in(builder, &has_job, &splits)?;
            builder.write(&is_last, &arrived_last)?;
            builder.when(arrived_last.scalar(), |builder| self.collect(builder, &has_job, &splits))
        })?;
        builder.when(is_last.scalar() & has_job & self.lane.clone().equals(0), |builder| {
            let (is_across, [_, closing]) = (!self.is_along.clone(), body.formula.phases());
            let fit = body.fit(builder, &job.number, &is_across);
            let has_item = |pack: &_, k| &is_across & body.has_item(pack, k);
            // An item that does not exist stands in for the first.
            for k in 1..body.formula.width() {
                builder.when(!has_item(&job, k), |builder| {
                    self.totals
                        .iter()
                        .try_fold(Value::UNIT, |_, it| builder.write(&it.items[k], &it.items[0]))
                })?;
            }
            let packs = (std::slice::from_ref(&job), &fit);
            body.run(builder, closing, packs, &has_item, &|position, k| self.total(position, k))
        })
    }

    fn total(&self, position: usize, k: usize) -> Value {
        let total = self.totals.iter().find(|it| it.position == position);
        total.expect("the step reduces").items[k].clone()
    }

    /// Takes this thread's share of the job into its totals.
    fn accumulate(&self, builder: &mut Builder, job: &Pack) -> Lowered {
        let (Self { plan, body, lane, split, .. }, reduced) = (self, &self.body.groups[1]);
        let outer_split = builder.pin("outer_split", &quotient(split, &plan.inner_splits));
        let start =
            builder.pin("start", &((split - &outer_split * &plan.inner_splits) * &plan.chunk));
        let end = builder.pin("end", &(&start + &plan.chunk).min(reduced.counts[0].clone()));
        let step = builder.pin("step", &(Expr::from(1) << &plan.inner_lane_bits));
        let outer_bits = &plan.lane_bits - &plan.inner_lane_bits;
        let first_outer = (outer_split << &outer_bits) + (lane >> &plan.inner_lane_bits);

        let outer = [first_outer, plan.outer.clone(), &plan.outer_splits << outer_bits];
        builder.count(outer, |builder, outer| {
            let line = reduced.locate(builder, &job.places, 1, outer)?.places;
            let pack = |builder: &mut Builder, index: Expr| {
                let index = builder.pin("index", &index);
                let places = reduced
                    .moved(&line, 0, &index)
                    .iter()
                    .map(|it| builder.pin("place", it))
                    .collect();
                Pack { number: self.is_along.clone().select(index, &job.number), places }
            };
            let ([steps, _], has_item) =
                (body.formula.phases(), |pack: &_, k| body.has_item(pack, k));
            let visit = |builder: &mut Builder, packs: &[Pack], fit: &Fit| {
                body.run(builder, steps.clone(), (packs, fit), &has_item, &|it, k| {
                    self.total(it, k)
                })
            };
            // Batches whose way is known have no branch, so all their loads are in flight at once.
            let next =
                builder.bind("next", &(&start + low(lane, &plan.inner_lane_bits)).into(), true);
            let batches = [(Way::Whole, &body.whole), (Way::Full, &body.full)];
            for (way, limit) in batches.into_iter().filter(|_| steps.len() <= BATCHED_STEPS) {
                let across = job.number.clone().is_below(limit).select(&end, 0);
                let end = builder.pin(
                    "end",
                    &self.is_along.clone().select(end.clone().min(limit.clone()), across),
                );
                let last = &end - (&step * (BATCH - 1)).min(end.clone());
                let firsts = [builder.pin("first", &next.scalar()), last, &step * BATCH];
                builder.count(firsts, |builder, first| {
                    let packs =
                        Vec::from_iter((0..BATCH).map(|turn| pack(builder, &first + &step * turn)));
                    visit(builder, &packs, &Fit::known(way))?;
                    builder.write(&next, &(first + &step * BATCH).into())
                })?;
            }
            builder.count([next.scalar(), end.clone(), step.clone()], |builder, index| {
                let pack = pack(builder, index);
                let fit = body.fit(builder, &pack.number, &Expr::constant(true));
                visit(builder, &[pack], &fit)
            })
        })
    }

    /// Writes down `build(k)` for each item of a pack that has a total of its own.
    fn for_each_item(
        &self,
        builder: &mut Builder,
        build: impl Fn(&mut Builder, usize) -> Lowered,
    ) -> Lowered {
        build(builder, 0)?;
        builder.when(!self.is_along.clone(), |builder| {
            (1..self.body.formula.width()).try_fold(Value::UNIT, |_, k| build(builder, k))
        })
    }

    /// Gives each lane the total of all the job's lanes, for item `k`. Every thread gets here.
    fn combine_lanes(&self, builder: &mut Builder, k: usize) -> Lowered {
        builder.count([0.into(), self.plan.lane_bits.clone(), 1.into()], |builder, round| {
            let distance =
                builder.pin("distance", &(Expr::from(1) << (round + &self.plan.unit_bits)));
            builder.either(distance.clone().is_below(WARP_SIZE), |builder, is_in_warp| {
                for Total { reduction, items, shared, .. } in &self.totals {
                    let other = if is_in_warp {
                        let own = builder.flatten(reduction.value, &items[k]);
                        let mut parts =
                            own.into_iter().map(|part| shuffle(builder, part, &distance));
                        Value::assemble(reduction.value, &mut parts)
                    } else {
                        builder.write(&builder.element(shared, self.thread.clone()), &items[k])?;
                        builder.push(Stmt::Barrier(builder.site()));
                        let other =
                            builder.read(&builder.element(shared, &self.thread ^ &distance));
                        builder.push(Stmt::Barrier(builder.site()));
                        other
                    };
                    reduction.add(builder, &items[k], other)?;
                }
                Ok(Value::UNIT)
            })
        })
    }

    /// The words of memory for a split's totals of item `k`: a list for each reduction.
    fn words(&self, builder: &Builder, split: &Expr, k: usize) -> Vec<Vec<Value>> {
        let items = self.is_along.clone().select(1, self.body.formula.width());
        let count: usize = self.totals.iter().map(|it| it.reduction.value.count()).sum();
        let first = ((split * &self.plan.jobs + &self.job) * items + k) * count;
        let mut words = (0..count).map(|word| builder.element(&self.parts, &first + word));
        self.totals
            .iter()
            .map(|it| words.by_ref().take(it.reduction.value.count()).collect())
            .collect()
    }

    /// Publishes the block's totals, and returns whether it is the last of its splits to do so.
    fn hand_in(&self, builder: &mut Builder, has_job: &Expr, splits: &Expr) -> Lowered {
        builder.when(has_job & self.lane.clone().equals(0), |builder| {
            self.for_each_item(builder, |builder, k| {
                for (total, words) in self.totals.iter().zip(self.words(builder, &self.split, k)) {
                    let parts = builder.flatten(total.reduction.value, &total.items[k]);
                    for (word, part) in words.iter().zip(parts) {
                        builder.write(word, &to_word(part, ScalarType::U64).into())?;
                    }
                }
                Ok(Value::UNIT)
            })
        })?;
        // One thread counts, between two barriers. So its release covers the writes of the whole
        // block, and what the last addition acquires reaches the whole of that block.
        let one = AtomicOp::Update(Update::Op(Op::Add), Expr::constant(1_u32));
        let counter = builder.element(&self.counters, self.group.clone());
        let order = Order { acquires: true, releases: true, ..Order::RELAXED };
        let earlier = builder.sequentially(true, |builder| builder.atomic(&counter, one, order))?;
        Ok(builder
            .pin("is_last", &(earlier.scalar().cast(ScalarType::U64) + 1).equals(splits))
            .into())
    }

    /// Replaces the totals with those of all splits. Every thread of the block gets here.
    fn collect(&self, builder: &mut Builder, has_job: &Expr, splits: &Expr) -> Lowered {
        for Total { reduction, items, .. } in &self.totals {
            let identity = reduction.start(builder)?;
            items.iter().try_for_each(|item| builder.write(item, &identity).map(drop))?;
        }
        let end = has_job.clone().select(splits, 0);
        let own = [self.lane.clone(), end, Expr::from(1) << &self.plan.lane_bits];
        // The rest of the GPU is idle by now, so the loads of all items are in flight together.
        builder.count(own, |builder, split| {
            self.for_each_item(builder, |builder, k| {
                for (total, words) in self.totals.iter().zip(self.words(builder, &split, k)) {
                    let (ty, words) = (total.reduction.value, words.iter());
                    let mut parts = (words.zip(ty.scalars()))
                        .map(|(word, (_, part))| from_word(builder.read(word).scalar(), part));
                    let value = Value::assemble(ty, &mut parts);
                    total.reduction.add(builder, &total.items[k], value)?;
                }
                Ok(Value::UNIT)
            })
        })?;
        self.for_each_item(builder, |builder, k| self.combine_lanes(builder, k))
    }
}

/// The bits of a scalar, in an unsigned integer that is large enough.
fn to_word(value: Expr, word: ScalarType) -> Expr {
    let ty = value.ty().scalar();
    (if ty.is_float() { value.bitcast(ty.bits()) } else { value }).cast(word)
}

fn from_word(word: Expr, ty: ScalarType) -> Expr {
    if ty.is_float() { word.cast(ty.bits()).bitcast(ty) } else { word.cast(ty) }
}

/// The `value` of the lane whose number differs in the bits of `distance`.
fn shuffle(builder: &mut Builder, value: Expr, distance: &Expr) -> Expr {
    let ty = value.ty().scalar();
    let value = to_word(value, if ty.size() == 8 { ScalarType::U64 } else { ScalarType::U32 });
    let result = builder.var("other", value.ty(), false);
    let (lane, width) = (distance.clone().cast(ScalarType::U32), Expr::constant(WARP_SIZE as u32));
    let exchange = Exchange::Shuffle { mode: Shuffle::Xor, value, lane, width };
    builder.push(Stmt::Warp {
        result,
        mask: Expr::constant(u32::MAX),
        exchange,
        site: builder.site(),
    });
    from_word(Expr::Var(result), ty)
}
