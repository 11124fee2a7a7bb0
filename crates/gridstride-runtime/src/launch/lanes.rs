//! Launches of lane-level kernels.

use gridstride_lang::call::Call;
use gridstride_lang::lower::Builder;
use gridstride_lang::param::{Form, Params};

use super::arguments::Arguments;
use super::body::Body;
use super::program::Recipe;
use super::{Shape, Signature};
use crate::level::Grid;
use crate::{Result, Stream};

/// Runs `kernel` on each thread of a grid. On `cpu` it is interpreted.
pub fn launch<P: Params, C: Call<Output = ()>>(
    stream: &Stream,
    signature: &'static Signature,
    _kernel: impl FnOnce(Grid, P) -> C,
    shape: Shape,
    args: P::Arg,
) -> Result<()> {
    let mut arguments = Arguments::new(stream, signature, Form::Grid);
    arguments.bind::<P>(&args)?;
    let build = |builder: &mut Builder, _: &[_]| {
        Body::declare::<P, C>(builder, signature, 0).call(builder, Grid::LOWERED, &[])
    };
    // SAFETY: the arguments follow the parameters, and the kernel answers for its own `unsafe`.
    unsafe { Recipe::new(&build).launch(shape.checked(signature)?, arguments) }
}
