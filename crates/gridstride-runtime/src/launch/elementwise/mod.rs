//! Launches of element-wise kernels: values in, a value out.
//!
//! The kernel is compiled for its compute types alone. How the operands are stored is a run-time
//! matter: an argument of the program's builder on a GPU, and of the tiles on a CPU.

mod lower;

pub(super) use lower::PACK_BYTES;

use gridstride_lang::call::Call;
use gridstride_lang::ir::Access;
use gridstride_lang::lower::Builder;
use gridstride_lang::param::{Binder, Form, Region, Scalars, Storage};
use gridstride_lang::reducer::Reducer;
use gridstride_lang::{Element, ScalarType};

use super::arguments::Arguments;
use super::operand::{Layout, Operands, Source};
use super::program::{Layouts, Recipe};
use super::sink::{Combine, Discard, Sink};
use super::{Signature, Stores};
use crate::cpu::tiles::{self, Array, Input, TILE, Tiles};
use crate::cpu::{self, Accumulator, Split};
use crate::{Buffer, DeviceId, Reduced, Result, Stream};

/// An output, and how it is stored.
type Output<'a> = Option<(ScalarType, Region<'a>)>;

/// Sets each element of `out` to `kernel`'s value for `args`.
pub fn map<const N: usize, P: Scalars<N>, C: Call, S: Stores<C::Output>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(P) -> C + Copy + Send + Sync,
    args: impl Operands<N>,
    out: &mut Buffer<S>,
) -> Result<()> {
    map_sources(stream, signature, kernel, args.sources(), (S::TYPE, out.region()))
}

/// Apart from [`map`], so that it is compiled once for all storage types.
fn map_sources<const N: usize, P: Scalars<N>, C: Call>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(P) -> C + Copy + Send + Sync,
    sources: [Source<'_>; N],
    (stored, out): (ScalarType, Region<'_>),
) -> Result<()> {
    let (len, arguments) = bind(stream, signature, &P::TYPES, &sources, Some((stored, out)))?;
    if stream.device() != DeviceId::Cpu {
        return run_in_lanes::<C, _>(arguments, len, &sources, Some((stored, out)), Discard);
    }
    let output = Array { address: out.address, stored };
    let inputs = host_inputs(sources, Some(output));
    let work = move || {
        cpu::launch(
            signature.name,
            Split { len, least: TILE, weight: 1 },
            (),
            #[inline(always)]
            |range| {
                let mut tiles = Tiles::new(&inputs);
                // SAFETY: `bind` checked each array's type and length, and pieces are disjoint.
                unsafe {
                    #[cfg(target_arch = "x86_64")]
                    let range = match const { are_f32(&P::TYPES) && size_of::<C::Output>() == 4 } {
                        true => cpu::fused::map(
                            &inputs,
                            output,
                            range,
                            #[inline(always)]
                            |operands, index| kernel(P::load(operands, index)).run(),
                        ),
                        false => range,
                    };
                    tiles.prepare(range.len());
                    for tile in tiles::split(range) {
                        let operands = tiles.load(tile.clone());
                        let results = tiles.destination(output, tile.start).cast::<C::Output>();
                        tiles::write_each(
                            results,
                            tile.len(),
                            #[inline(always)]
                            |index| kernel(P::load(operands, index)).run(),
                        );
                        tiles.store(output, tile);
                    }
                }
            },
        )
    };
    // SAFETY: the work holds addresses alone.
    unsafe { arguments.run_natively(work) }
}

#[cfg(target_arch = "x86_64")]
const fn are_f32(types: &[ScalarType]) -> bool {
    match types {
        [ScalarType::F32, rest @ ..] => are_f32(rest),
        _ => types.is_empty(),
    }
}

/// Combines `kernel`'s values for all elements of `args`.
pub fn reduce<const N: usize, P: Scalars<N>, T: Element, C: Call<Output = T>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(P) -> C + Copy + Send + Sync,
    reducer: impl Reducer<T::Widened>,
    args: impl Operands<N>,
) -> Result<Reduced<T::Widened>> {
    reduce_sources(stream, signature, kernel, Combine(reducer), args.sources())
}

/// Apart from [`reduce`], so that it is compiled once for all storage types.
fn reduce_sources<const N: usize, P: Scalars<N>, C: Call, S: Sink<C::Output>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(P) -> C + Copy + Send + Sync,
    sink: S,
    sources: [Source<'_>; N],
) -> Result<S::Returned> {
    let (len, arguments) = bind(stream, signature, &P::TYPES, &sources, None)?;
    if stream.device() != DeviceId::Cpu {
        return run_in_lanes::<C, _>(arguments, len, &sources, None, sink);
    }
    let (inputs, reducer) = (host_inputs(sources, None), sink.reducer());
    let work = move || {
        cpu::launch(
            signature.name,
            Split { len, least: 4 * TILE, weight: 1 },
            reducer,
            #[inline(always)]
            |range| {
                let (mut tiles, mut accumulator) =
                    (Tiles::new(&inputs), Accumulator::<_, _>::new(reducer));
                // SAFETY: `bind` checked each array's type and length.
                unsafe {
                    tiles.prepare(range.len());
                    for tile in tiles::split(range) {
                        let operands = tiles.load(tile.clone());
                        accumulator.add_in_order(
                            0..tile.len(),
                            #[inline(always)]
                            |index| S::accept(kernel(P::load(operands, index)).run()),
                        );
                    }
                }
                accumulator.total()
            },
        )
    };
    // SAFETY: the work holds addresses alone.
    unsafe { S::run_natively(arguments, work) }
}

fn run_in_lanes<C: Call, S: Sink<C::Output>>(
    arguments: Arguments<'_>,
    len: usize,
    sources: &[Source<'_>],
    output: Output<'_>,
    sink: S,
) -> Result<S::Returned> {
    let (signature, limits) = (arguments.signature, arguments.stream.limits());
    let layouts = layouts(sources, output.map(|(stored, _)| stored));
    let width = if are_aligned(sources, output) { lower::pack_width(&layouts) } else { 1 };
    let build = |builder: &mut Builder, layouts: &[_]| {
        lower::elementwise::<C::Output, S>(builder, signature, (layouts, width), C::function)
    };
    let shape = limits.covering(len.div_ceil(width), S::most_blocks(limits));
    let recipe = Recipe::new(&build).with_layouts(layouts).with_variant(width as u32);
    // SAFETY: `bind` follows the layouts, as the parameters do, and the loop suits any grid.
    unsafe { sink.run(recipe, shape, arguments) }
}

/// What a host lends to an operator may start anywhere.
fn are_aligned(sources: &[Source<'_>], output: Output<'_>) -> bool {
    let arrays = sources.iter().filter_map(|source| match source {
        Source::Array(_, region) => Some(*region),
        _ => None,
    });
    let mut all = arrays.chain(output.map(|(_, region)| region));
    all.all(|region| region.address.is_multiple_of(PACK_BYTES as u64))
}

/// Checks the operands against the parameters' `types` and each other. Returns their length too.
fn bind<'a>(
    stream: &'a Stream,
    signature: &'static Signature,
    types: &[ScalarType],
    sources: &[Source<'_>],
    output: Output<'_>,
) -> Result<(usize, Arguments<'a>)> {
    let mut lengths =
        signature.params.iter().zip(sources).filter_map(|(name, source)| match source {
            Source::Array(_, region) => Some((*name, region.len)),
            _ => None,
        });
    let Some((first, len)) =
        output.map(|(_, region)| ("out", region.len)).or_else(|| lengths.next())
    else {
        return Err(signature.invalid("cannot reduce scalars alone: pass at least one buffer"));
    };
    if let Some((name, found)) = lengths.find(|(_, found)| *found != len) {
        return Err(
            signature.invalid(format!("`{first}` has {len} elements, but `{name}` has {found}"))
        );
    }

    let mut arguments = Arguments::new(stream, signature, Form::Flat(len));
    arguments.size(len);
    for (position, (source, ty)) in sources.iter().zip(types).enumerate() {
        arguments.start(position);
        match *source {
            Source::Scalar(_, word) => arguments.scalar(word),
            Source::Reduced(_, region) | Source::Array(_, region) => {
                arguments.buffer(region, Access::Read)
            }
            Source::InPlace if output.is_some_and(|(stored, _)| stored.compute() == *ty) => {}
            Source::InPlace => {
                arguments.refuse(format!("is `InPlace`, but there is no output of type {ty}"))
            }
        }
    }
    match output {
        Some((_, region)) => arguments.output(region, Access::Own)?,
        None => arguments.check()?,
    }
    Ok((len, arguments))
}

fn layouts(sources: &[Source<'_>], output: Option<ScalarType>) -> Layouts {
    let layout = |source: &Source<'_>| match *source {
        Source::Scalar(ty, _) => Layout::Scalar(ty),
        Source::Reduced(ty, _) => Layout::Reduced(ty),
        Source::Array(ty, _) => Layout::Array(ty),
        Source::InPlace => Layout::InPlace,
    };
    sources.iter().map(layout).chain(output.map(Layout::Output)).collect()
}

/// The operands of a launch on `cpu`, which [`bind`] has checked.
fn host_inputs<const N: usize>(sources: [Source<'_>; N], output: Option<Array>) -> [Input; N] {
    sources.map(|source| match source {
        Source::Scalar(ty, word) => Input::Uniform(ty, word),
        Source::Reduced(stored, region) => Input::First(Array { address: region.address, stored }),
        Source::Array(stored, region) => Input::Array(Array { address: region.address, stored }),
        Source::InPlace => Input::Array(output.expect("`bind` found an output")),
    })
}
