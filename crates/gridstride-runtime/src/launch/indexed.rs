//! Launches of indexed kernels, which read anything and write what they own.

use gridstride_lang::Element;
use gridstride_lang::call::Call;
use gridstride_lang::lower::Builder;
use gridstride_lang::param::{Form, Params, Visit};
use gridstride_lang::reducer::Reducer;

use super::Signature;
use super::arguments::Arguments;
use super::body::{Body, size_param};
use super::program::Recipe;
pub use super::scan::scan;
use super::sink::{Combine, Combiner, Discard, Sink, Total};
use crate::cpu::{self, Accumulator, Split};
use crate::{DeviceId, Reduced, Result, Stream};

/// Runs `kernel` for each index below `len`.
pub fn launch<P: Params, C: Call>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(usize, P) -> C + Copy + Send + Sync,
    len: usize,
    args: P::Arg,
) -> Result<()> {
    run(stream, signature, kernel, len, Discard, &args)
}

/// Runs `kernel` for each index below `len`, and combines its values.
pub fn reduce<P: Params, T: Element, C: Call<Output = T>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(usize, P) -> C + Copy + Send + Sync,
    len: usize,
    reducer: impl Reducer<T::Widened>,
    args: P::Arg,
) -> Result<Reduced<T::Widened>> {
    run(stream, signature, kernel, len, Combine(reducer), &args)
}

fn run<P: Params, C: Call, S: Sink<C::Output>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(usize, P) -> C + Copy + Send + Sync,
    len: usize,
    sink: S,
    args: &P::Arg,
) -> Result<S::Returned> {
    signature.check_len(len)?;
    let mut arguments = Arguments::new(stream, signature, Form::Flat(len));
    arguments.size(len);
    let (raw, reducer) = (arguments.bind::<P>(args)?, sink.reducer());
    if stream.device() == DeviceId::Cpu {
        // An index can be much work, but a reduction's piece ends by adding up its lanes.
        let split =
            Split { len, least: if size_of::<S::Value>() == 0 { 1 } else { 16 }, weight: 1 };
        let work = move || {
            cpu::launch(
                signature.name,
                split,
                reducer,
                #[inline(always)]
                move |range| {
                    Accumulator::<_, _>::reduce(
                        reducer,
                        range,
                        #[inline(always)]
                        move |index| {
                            // SAFETY: the arguments were bound for this length, and each index comes once.
                            S::accept(
                                kernel(index, unsafe { P::from_raw(&raw, Visit::flat(&index)) })
                                    .run(),
                            )
                        },
                    )
                },
            )
        };
        // SAFETY: the work holds raw arguments alone.
        return unsafe { S::run_natively(arguments, work) };
    }
    let build = |builder: &mut Builder, _: &[_]| {
        let (len, body) =
            (size_param(builder, "len"), Body::declare::<P, C>(builder, signature, 0));
        let (combiner, accept) =
            (Combiner::declare(builder), S::accept_lowered as fn(&mut _, _) -> _);
        let total = combiner.fold(builder, len, move |builder, index| {
            body.call_at(builder, index).map(|value| accept(builder, value))
        })?;
        S::finish(builder, &combiner, Total::OfThread(total))
    };
    let limits = stream.limits();
    // SAFETY: the arguments follow the parameters, and the loop suits any grid.
    unsafe {
        sink.run(Recipe::new(&build), limits.covering(len, S::most_blocks(limits)), arguments)
    }
}
