//! Launches of kernels whose threads work together: as a team, or at the lane level.

use gridstride_lang::SharedSlice;
use gridstride_lang::call::Call;
use gridstride_lang::ir::Expr;
use gridstride_lang::lower::{Builder, Lowered, Value};
use gridstride_lang::param::{Param, Params};

use super::arguments::Arguments;
use super::program::Recipe;
use super::skeleton::GRID;
use super::{Shape, Signature, Work};
use crate::level::{DeviceTeam, Grid, WARP_SIZE};
use crate::{Buffer, DeviceId, Result, Stream, cpu};

/// Runs `kernel` on a team that suits `work`.
pub fn team<P: Params, C: Call<Output = ()>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl FnOnce(DeviceTeam, P) -> C + Send,
    work: Work,
    args: P::Arg,
) -> Result<()> {
    let is_native = stream.device() == DeviceId::Cpu;
    let mut scratch = Buffer::zeros(stream, if is_native { 0 } else { DeviceTeam::SCRATCH })?;
    let mut arguments = Arguments::new(stream, signature, None);
    let raw_scratch = arguments.bind::<SharedSlice<u64>>(&(&mut scratch as _))?;
    let raw = arguments.bind::<P>(&args)?;
    if is_native {
        return cpu::launch_team(signature.name, work.steps, move || {
            // SAFETY: the arguments stay borrowed until this returns, and none has owned elements.
            let (scratch, params) =
                unsafe { (Param::from_raw(raw_scratch, 0), P::from_raw(raw, 0)) };
            kernel(DeviceTeam::native(scratch), params).run();
        });
    }
    let build = |builder: &mut Builder, _: &[_]| {
        let scratch = SharedSlice::<u64>::declare(builder, "scratch", &Expr::constant(0_usize));
        lower::<P, C>(builder, signature, DeviceTeam::lowered(scratch))
    };
    let recipe = Recipe::new(&build).with_max_threads(Shape::MAX_THREADS).cooperative();
    recipe.launch(stream.limits().team(work.lanes), &arguments)
}

/// Runs `kernel` on each thread of a grid. On `cpu` it is interpreted.
pub fn lanes<P: Params, C: Call<Output = ()>>(
    stream: &Stream,
    signature: &'static Signature,
    _kernel: impl FnOnce(Grid, P) -> C,
    shape: Shape,
    args: P::Arg,
) -> Result<()> {
    let Shape { blocks, threads } = shape;
    let has_whole_warps =
        (1..=Shape::MAX_THREADS).contains(&threads) && threads.is_multiple_of(WARP_SIZE);
    if !has_whole_warps || !(1..=Shape::MAX_BLOCKS).contains(&blocks) {
        return Err(signature.invalid(format!(
            "cannot launch {blocks} blocks of {threads} threads: \
             a grid has 1 to 2^31 - 1 blocks, each of 1 to 32 warps of 32 threads"
        )));
    }
    let mut arguments = Arguments::new(stream, signature, None);
    arguments.bind::<P>(&args)?;
    let build = |builder: &mut Builder, _: &[_]| lower::<P, C>(builder, signature, GRID);
    let max_threads = threads.next_power_of_two().max(Shape::USUAL_THREADS);
    Recipe::new(&build).with_max_threads(max_threads).launch(shape, &arguments)
}

/// Calls the kernel once, with `handle` as its first argument.
fn lower<P: Params, C: Call>(
    builder: &mut Builder,
    signature: &Signature,
    handle: Value,
) -> Lowered {
    let mut args = P::declare_all(builder, signature.params, &Expr::constant(0_usize));
    args.insert(0, handle);
    builder.call(C::function(), &args)
}
