//! Launches of kernels that many teams run.

use gridstride_lang::call::Call;
use gridstride_lang::ir::{self, Expr, Op, Position, Stmt};
use gridstride_lang::lower::{Builder, Lowered, Slice, Value};
use gridstride_lang::param::{Form, Params, Visit};
use gridstride_lang::reducer::Reducer;
use gridstride_lang::{Element, ScalarType};

use super::arguments::Arguments;
use super::body::{Body, size_param};
use super::program::Recipe;
use super::sink::{Combine, Combiner, Discard, Sink, Total};
use super::{Shape, Signature};
use crate::cpu::{self, Line, Split};
use crate::level::{Team, WARP_SIZE};
use crate::{DeviceId, Reduced, Result, Stream};

/// How many teams run a kernel. A launch also takes that as a plain number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Teams {
    count: usize,
    size: Option<usize>,
}

impl Teams {
    /// This many teams, of 128 threads each on a GPU.
    pub fn new(count: usize) -> Self {
        Self { count, size: None }
    }

    /// Gives each this many threads on a GPU: a multiple of 32, up to 1024. It changes the speed,
    /// and how a collective groups its values.
    #[must_use]
    pub fn size(self, threads: usize) -> Self {
        Self { size: Some(threads), ..self }
    }
}

impl From<usize> for Teams {
    fn from(count: usize) -> Self {
        Self::new(count)
    }
}

/// Runs `kernel` for each team.
pub fn launch<P: Params, C: Call>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(Team, P) -> C + Copy + Send + Sync,
    teams: impl Into<Teams>,
    args: P::Arg,
) -> Result<()> {
    run(stream, signature, kernel, teams.into(), Discard, &args)
}

/// Runs `kernel` for each team, and combines its values.
pub fn reduce<P: Params, T: Element, C: Call<Output = T>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(Team, P) -> C + Copy + Send + Sync,
    teams: impl Into<Teams>,
    reducer: impl Reducer<T::Widened>,
    args: P::Arg,
) -> Result<Reduced<T::Widened>> {
    run(stream, signature, kernel, teams.into(), Combine(reducer), &args)
}

fn run<P: Params, C: Call, S: Sink<C::Output>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(Team, P) -> C + Copy + Send + Sync,
    Teams { count, size }: Teams,
    sink: S,
    args: &P::Arg,
) -> Result<S::Returned> {
    signature.check_len(count)?;
    let limits = stream.limits();
    let most_threads = signature.max_threads.map_or(usize::MAX, |most| most - most % WARP_SIZE);
    let threads = size.unwrap_or(limits.usual_team.min(most_threads));
    // Each block takes a run of teams, which keeps their order.
    let each = count.div_ceil(S::most_blocks(limits)).max(1);
    let shape = Shape::new(count.div_ceil(each).max(1), threads).checked(signature)?;
    let mut arguments = Arguments::new(stream, signature, Form::Teams(count));
    arguments.size(count);
    arguments.size(each);
    let (raw, reducer) = (arguments.bind::<P>(args)?, sink.reducer());

    if stream.device() == DeviceId::Cpu {
        let lines = arguments.scratch_bytes / size_of::<Line>();
        let work = move || {
            cpu::launch(
                signature.name,
                Split { len: count, least: 1, weight: 1 },
                reducer,
                #[inline(always)]
                move |range| {
                    let (mut total, mut scratch) = (reducer.identity(), Vec::with_capacity(lines));
                    for index in range {
                        scratch.clear();
                        scratch.resize(lines, Line::ZERO);
                        let visit =
                            Visit { scratch: scratch.as_mut_ptr().cast(), ..Visit::flat(&index) };
                        // SAFETY: the arguments were bound for these teams, and each comes once.
                        let call =
                            kernel(Team::native(index, count), unsafe { P::from_raw(&raw, visit) });
                        total = reducer.combine(total, S::accept(call.run()));
                    }
                    total
                },
            )
        };
        // SAFETY: the work holds raw arguments alone.
        return unsafe { S::run_natively(arguments, work) };
    }
    let build = |builder: &mut Builder, _: &[_]| {
        let (count, each) = (size_param(builder, "teams"), size_param(builder, "teams_per_block"));
        let (body, combiner) =
            (Body::declare::<P, C>(builder, signature, 0), Combiner::declare(builder));
        let total = combiner.start(builder)?;
        let steps = own_teams(builder, &count, each);
        builder.count(steps.clone(), |builder, index| {
            let is_later = Expr::op(Op::Ne, [index.clone(), steps[0].clone()]);
            clear_scratch(builder, is_later)?;
            let value = call_as_team(builder, &body, index.into(), count.into())?;
            let value = S::accept_lowered(builder, value);
            combiner.add(builder, &total, value)
        })?;
        let total = builder.read(&total);
        S::finish(builder, &combiner, Total::OfBlock(total))
    };
    // SAFETY: the arguments follow the parameters, and the blocks' runs cover the teams.
    unsafe { sink.run(Recipe::new(&build), shape, arguments) }
}

fn position(builder: &Builder, position: Position) -> Expr {
    builder.position(position).cast(ScalarType::U64)
}

/// The start, the end and the step of this block's teams.
fn own_teams(builder: &mut Builder, count: &Expr, each: Expr) -> [Expr; 3] {
    let first = builder
        .pin("first", &Expr::op(Op::Mul, [position(builder, Position::Block), each.clone()]));
    let end = builder.pin("end", &Expr::op(Op::Add, [first.clone(), each]).min(count.clone()));
    [first, end, Expr::constant(1_usize)]
}

/// Zeros all scratch memory, after the team before, if there `is_one`, is done with it.
fn clear_scratch(builder: &mut Builder, is_one: Expr) -> Lowered {
    let stretches = Vec::from_iter(builder.params().iter().filter_map(|param| match *param {
        ir::Param::Scratch { pointer, len } => {
            Some(Slice { pointer: Expr::Var(pointer), len: Expr::Var(len) })
        }
        _ => None,
    }));
    if stretches.is_empty() {
        return Ok(Value::UNIT);
    }
    builder.when(is_one, barrier)?;
    for stretch in stretches {
        let steps = [
            position(builder, Position::Thread),
            stretch.len.clone(),
            position(builder, Position::Threads),
        ];
        builder.count(steps, |builder, index| {
            builder.write(
                &builder.element(&stretch, index),
                &Value::zero(stretch.pointer.ty().element()),
            )
        })?;
    }
    barrier(builder)
}

fn barrier(builder: &mut Builder) -> Lowered {
    builder.push(Stmt::Barrier(builder.site()));
    Ok(Value::UNIT)
}

/// Calls the kernel as sequential code. Each thread works on its own copy of the elements that the
/// team owns, and the first writes them back.
fn call_as_team(builder: &mut Builder, body: &Body, index: Value, count: Value) -> Lowered {
    let (mut params, mut copies) =
        (body.params_at(builder, std::slice::from_ref(&index))?, Vec::new());
    params.iter_mut().for_each(|param| copy_owned(builder, param, &mut copies));
    let value = builder.sequentially(true, |builder| {
        body.call_with(builder, Team::lowered(index, count), params)
    })?;
    let value = builder.bind("value", &value, false);
    if !copies.is_empty() {
        barrier(builder)?;
        let is_first =
            Expr::op(Op::Eq, [position(builder, Position::Thread), Expr::constant(0_usize)]);
        builder.when(is_first, |builder| {
            copies.iter().try_fold(Value::UNIT, |_, (element, copy)| {
                let value = builder.read(copy);
                builder.write(element, &value)
            })
        })?;
    }
    Ok(value)
}

fn copy_owned(builder: &mut Builder, param: &mut Value, copies: &mut Vec<(Value, Value)>) {
    match param {
        Value::Ref(element) => {
            let value = builder.read(element);
            let copy = builder.bind("owned", &value, true);
            copies.push((std::mem::replace(element, copy.clone()), copy));
        }
        Value::Record(fields) => {
            fields.iter_mut().for_each(|(_, it)| copy_owned(builder, it, copies))
        }
        _ => {}
    }
}
