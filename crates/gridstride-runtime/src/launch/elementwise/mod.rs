//! Launches of element-wise kernels: values in, a value out.
//!
//! The kernel is compiled for its compute types alone. How the operands are stored is a run-time
//! matter: an argument of the program's builder on a GPU, and of the tiles on a CPU.

mod lower;

use gridstride_lang::call::Call;
use gridstride_lang::ir::Access;
use gridstride_lang::lower::Builder;
use gridstride_lang::param::{Binding, Region, Scalars, Storage};
use gridstride_lang::{Scalar, ScalarType};

use super::arguments::Arguments;
use super::operand::{Layout, Operands, Source};
use super::program::Recipe;
use super::skeleton::{Skeleton, launch_reduction};
use super::{Signature, Stores};
use crate::cpu::tiles::{self, Array, Input, TILE, Tiles};
use crate::cpu::{self, Accumulator};
use crate::{Buffer, DeviceId, Reduced, Reducer, Result, Stream};

/// Sets each element of `out` to `kernel`'s value for `args`.
pub fn map<const N: usize, P: Scalars<N>, T: Scalar, C: Call<Output = T>, S: Stores<T>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(P) -> C + Copy + Sync,
    args: impl Operands<N>,
    out: &mut Buffer<S>,
) -> Result<()> {
    let (sources, output) = (args.sources(), (S::TYPE, out.region()));
    let (len, arguments) = bind(stream, signature, &P::TYPES, &sources, Some(output))?;
    if stream.device() != DeviceId::Cpu {
        let build = |builder: &mut Builder, layouts: &[_]| {
            lower::elementwise::<(), ()>(builder, signature, layouts, C::function)
        };
        let layouts = layouts(&sources, Some(S::TYPE));
        let shape = stream.limits().streaming(len.div_ceil(lower::pack_width(&layouts)));
        return Recipe::new(&build).with_layouts(layouts).launch(shape, &arguments);
    }
    let output = Array { address: output.1.address, stored: S::TYPE };
    map_natively(signature, kernel, len, &host_inputs(sources, Some(output)), output)
}

/// Apart from [`map`], so that it is compiled once for all storage types.
fn map_natively<const N: usize, P: Scalars<N>, T: Scalar, C: Call<Output = T>>(
    signature: &Signature,
    kernel: impl Fn(P) -> C + Copy + Sync,
    len: usize,
    inputs: &[Input; N],
    output: Array,
) -> Result<()> {
    cpu::launch_reduce(
        signature.name,
        len,
        TILE,
        (),
        #[inline(always)]
        move |range| {
            let mut tiles = Tiles::new(inputs);
            tiles.prepare(range.len());
            for tile in tiles::split(range) {
                // SAFETY: `bind` checked each array's type and length, and pieces are disjoint.
                unsafe {
                    let operands = tiles.load(tile.clone());
                    let results = tiles.destination(output, tile.start).cast::<T>();
                    for index in 0..tile.len() {
                        results.add(index).write(kernel(P::load(operands, index)).run());
                    }
                    tiles.store(output, tile);
                }
            }
        },
    )
}

/// Combines `kernel`'s values for all elements of `args`.
pub fn map_reduce<
    const N: usize,
    P: Scalars<N>,
    T: Scalar,
    C: Call<Output = T>,
    R: Reducer<T::Compute>,
>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(P) -> C + Copy + Sync,
    reducer: R,
    args: impl Operands<N>,
) -> Result<Reduced<T::Compute>> {
    let sources = args.sources();
    let (len, arguments) = bind(stream, signature, &P::TYPES, &sources, None)?;
    if stream.device() != DeviceId::Cpu {
        let build = |builder: &mut Builder, layouts: &[_]| {
            let total =
                lower::elementwise::<T::Compute, R>(builder, signature, layouts, C::function)?;
            Skeleton::<T::Compute, R>::finish(builder, total)
        };
        let layouts = layouts(&sources, None);
        let packs = len.div_ceil(lower::pack_width(&layouts));
        return launch_reduction(Recipe::new(&build).with_layouts(layouts), packs, arguments);
    }
    let total = reduce_natively(signature, kernel, reducer, len, &host_inputs(sources, None))?;
    Buffer::from_slice(stream, &[total]).map(Reduced)
}

/// Apart from [`map_reduce`], so that it is compiled once for all storage types.
fn reduce_natively<const N: usize, P: Scalars<N>, T: Scalar, C: Call<Output = T>>(
    signature: &Signature,
    kernel: impl Fn(P) -> C + Copy + Sync,
    reducer: impl Reducer<T::Compute>,
    len: usize,
    inputs: &[Input; N],
) -> Result<T::Compute> {
    cpu::launch_reduce(
        signature.name,
        len,
        4 * TILE,
        reducer,
        #[inline(always)]
        move |range| {
            let (mut tiles, mut accumulator) =
                (Tiles::new(inputs), Accumulator::<_, _>::new(reducer));
            tiles.prepare(range.len());
            for tile in tiles::split(range) {
                // SAFETY: `bind` checked each array's type and length.
                unsafe {
                    let operands = tiles.load(tile.clone());
                    accumulator.add(
                        0..tile.len(),
                        #[inline(always)]
                        |index| kernel(P::load(operands, index)).run().cast(),
                    );
                }
            }
            accumulator.total()
        },
    )
}

/// Checks the operands against the parameters' `types` and each other. Returns their length too.
fn bind<'a>(
    stream: &'a Stream,
    signature: &'static Signature,
    types: &[ScalarType],
    sources: &[Source<'_>],
    output: Option<(ScalarType, Region<'_>)>,
) -> Result<(usize, Arguments<'a>)> {
    let named = || signature.params.iter().zip(sources);
    let mut lengths = named().filter_map(|(name, source)| match source {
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

    let mut arguments = Arguments::new(stream, signature, Some(len));
    arguments.push(Binding::Scalar(len as u64))?;
    for ((name, source), ty) in named().zip(types) {
        match *source {
            Source::Scalar(_, word) => arguments.push(Binding::Scalar(word))?,
            Source::Reduced(_, region) | Source::Array(_, region) => {
                arguments.push(Binding::Buffer(region, Access::Read))?;
            }
            Source::InPlace if output.is_some_and(|(stored, _)| stored.compute() == *ty) => {}
            Source::InPlace => {
                return Err(signature.invalid(format!(
                    "`{name}` is `InPlace`, but there is no output of type {ty}"
                )));
            }
        }
    }
    output.map_or(Ok(()), |(_, region)| arguments.push(Binding::Buffer(region, Access::Own)))?;
    Ok((len, arguments))
}

fn layouts(sources: &[Source<'_>], output: Option<ScalarType>) -> Vec<Layout> {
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
        Source::Reduced(ty, region) => {
            // SAFETY: the region is one element in host memory.
            Input::Uniform(ty, unsafe { cpu::read_word(region.address as _, ty) })
        }
        Source::Array(stored, region) => Input::Array(Array { address: region.address, stored }),
        Source::InPlace => Input::Output(output.expect("`bind` found an output")),
    })
}
