//! Launches of kernels that a whole device runs as one team.

use gridstride_lang::SharedSlice;
use gridstride_lang::call::Call;
use gridstride_lang::lower::Builder;
use gridstride_lang::param::{Form, Param, Params, Visit};

use super::arguments::Arguments;
use super::body::Body;
use super::program::Recipe;
use super::{Shape, Signature, Work};
use crate::level::DeviceTeam;
use crate::{Buffer, DeviceId, Result, Stream, cpu};

/// Runs `kernel` on a team that suits `work`.
pub fn launch<P: Params, C: Call<Output = ()>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(DeviceTeam, P) -> C + Copy + Send + Sync,
    work: Work,
    args: P::Arg,
) -> Result<()> {
    let mut arguments = Arguments::new(stream, signature, Form::Grid);
    let raw = arguments.bind::<P>(&args)?;
    if stream.device() == DeviceId::Cpu {
        // SAFETY: no parameter depends on the index, and the work holds raw arguments alone.
        return unsafe {
            arguments.run_natively(move || {
                cpu::launch_team(signature.name, work.steps, move || {
                    kernel(DeviceTeam::native(), P::from_raw(&raw, Visit::flat(&0))).run();
                })
            })
        };
    }
    let mut scratch = Buffer::<u64>::zeros(stream, DeviceTeam::SCRATCH)?;
    SharedSlice::bind(&(&mut scratch as _), &mut arguments);
    let build = |builder: &mut Builder, _: &[_]| {
        let body = Body::declare::<P, C>(builder, signature, 0);
        let team = DeviceTeam::lowered(SharedSlice::<u64>::declare(builder, "scratch", 0));
        body.call(builder, team, &[])
    };
    // Or else the compiler may halve the registers, to make room for a block that never comes.
    let recipe =
        Recipe::new(&build).with_threads_up_to(Shape::MAX_THREADS).with_min_blocks(Some(1));
    // SAFETY: the arguments follow the parameters, and the grid is one that a team can have.
    unsafe { recipe.launch(stream.limits().team(work.lanes), arguments) }
}
