//! Launches of kernels whose index has several axes.

mod lower;
mod range;
mod tiling;

use gridstride_lang::Element;
use gridstride_lang::call::Call;
use gridstride_lang::lower::Builder;
use gridstride_lang::param::{Form, Params, Visit};
use gridstride_lang::reducer::Reducer;
use gridstride_lang::view::Layout;

use lower::{Loops, Sizes};
pub use range::{Domain, IntoDomain};
use tiling::Axis;

use super::arguments::Arguments;
use super::body::{Body, size_param};
use super::program::Recipe;
use super::sink::{Combine, Combiner, Discard, Sink, Total};
use super::{Shape, Signature};
use crate::cpu::{self, Accumulator, Split};
use crate::{DeviceId, Reduced, Result, Stream};

/// Runs `kernel` for each index in `domain`.
pub fn launch<const N: usize, P: Params, C: Call>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn([usize; N], P) -> C + Copy + Send + Sync,
    domain: impl IntoDomain<N>,
    args: P::Arg,
) -> Result<()> {
    run(stream, signature, kernel, domain.into_domain(), Discard, &args)
}

/// Runs `kernel` for each index in `domain`, and combines its values.
pub fn reduce<const N: usize, P: Params, T: Element, C: Call<Output = T>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn([usize; N], P) -> C + Copy + Send + Sync,
    domain: impl IntoDomain<N>,
    reducer: impl Reducer<T::Widened>,
    args: P::Arg,
) -> Result<Reduced<T::Widened>> {
    run(stream, signature, kernel, domain.into_domain(), Combine(reducer), &args)
}

#[inline(always)]
fn is_column_major<L: Layout>() -> bool {
    L::unit_axis(2) == Some(0)
}

/// The axis that is `speed`th fastest.
#[inline(always)]
fn axis<const N: usize, L: Layout>(speed: usize) -> usize {
    if is_column_major::<L>() { speed } else { N - 1 - speed }
}

/// The axes, fastest first and with the user's tile, and the number of indices.
fn measure<const N: usize, L: Layout>(
    signature: &Signature,
    domain: &Domain<N, L>,
) -> Result<([Axis; N], usize)> {
    let Domain { ranges, tile, .. } = domain;
    if let Some(tile) = tile.filter(|tile| tile.contains(&0)) {
        return Err(signature.invalid(format!("the tile {tile:?} is empty")));
    }
    ranges.iter().try_for_each(|range| signature.check_len(range.end))?;
    let mut axes = std::array::from_fn(|speed| {
        let (axis, threads) = (axis::<N, L>(speed), 1);
        let (start, end) = (ranges[axis].start.min(ranges[axis].end), ranges[axis].end);
        Axis {
            start,
            end,
            lead: 0,
            tile: tile.map_or(1, |tile| tile[axis].min(end - start).max(1)),
            threads,
        }
    });
    let len = axes.iter().map(|axis: &Axis| axis.extent()).fold(1, usize::saturating_mul);
    if isize::try_from(len).is_err() {
        return Err(signature.invalid(format!("{ranges:?} has more than 2^63 - 1 indices")));
    }
    if len == 0 {
        axes = [Axis { tile: 1, threads: 1, ..Axis::default() }; N];
    }
    Ok((axes, len))
}

fn run<const N: usize, L: Layout, P: Params, C: Call, S: Sink<C::Output>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn([usize; N], P) -> C + Copy + Send + Sync,
    domain: Domain<N, L>,
    sink: S,
    args: &P::Arg,
) -> Result<S::Returned> {
    let ((mut axes, len), reducer) = (measure(signature, &domain)?, sink.reducer());
    let keeps_tile = domain.tile.is_some() && S::Reducer::COMMUTES;
    let (ends, is_column_major) = (domain.ranges.map(|range| range.end), is_column_major::<L>());
    let mut arguments =
        Arguments::new(stream, signature, Form::Domain { ends: &ends, is_column_major });

    if stream.device() == DeviceId::Cpu {
        let raw = arguments.bind::<P>(args)?;
        if !keeps_tile {
            tiling::for_cpu(&mut axes, len);
        }
        let split = Split {
            len: tiling::count(&axes),
            least: 1,
            weight: axes.iter().map(|it| it.tile).product(),
        };
        let work = move || {
            cpu::launch(
                signature.name,
                split,
                reducer,
                #[inline(always)]
                move |tiles| {
                    let mut accumulator = Accumulator::<_, _>::new(reducer);
                    for tile in tiles {
                        for_each_row::<N, L>(
                            &axes,
                            tile,
                            #[inline(always)]
                            |first, row| {
                                accumulator.add(
                                    row,
                                    #[inline(always)]
                                    move |position| {
                                        let mut index = first;
                                        index[axis::<N, L>(0)] = position;
                                        // SAFETY: the arguments were bound for this domain, and each index comes once.
                                        S::accept(
                                            kernel(index, unsafe {
                                                P::from_raw(&raw, Visit::at(&index))
                                            })
                                            .run(),
                                        )
                                    },
                                );
                            },
                        );
                    }
                    accumulator.total()
                },
            )
        };
        // SAFETY: the work holds raw arguments alone.
        return unsafe { S::run_natively(arguments, work) };
    }

    let limits = stream.limits();
    if !keeps_tile {
        tiling::for_gpu(&mut axes, limits);
    }
    let (threads, most_blocks) =
        (tiling::spread_threads(&mut axes, limits), S::most_blocks(limits));
    let (count, shape) = match S::Reducer::COMMUTES {
        true => {
            (tiling::count(&axes), Shape::new(tiling::count(&axes).clamp(1, most_blocks), threads))
        }
        false => (len, limits.covering(len, most_blocks)),
    };
    let loops = Loops::of(&axes, count > most_blocks);
    arguments.size(count);
    axes.into_iter().for_each(|axis| Sizes::bind(axis, &mut arguments));
    arguments.bind::<P>(args)?;
    let build = |builder: &mut Builder, _: &[_]| {
        let (count, axes) =
            (size_param(builder, "count"), [(); N].map(|()| Sizes::declare(builder)));
        let (body, combiner) =
            (Body::declare::<P, C>(builder, signature, N), Combiner::declare(builder));
        let accept = S::accept_lowered as fn(&mut _, _) -> _;
        let ranges = axes.clone();
        let item = move |builder: &mut Builder, index| {
            let (index, items) = lower::for_kernel(builder, &ranges, index, is_column_major);
            body.call(builder, index, &items).map(|value| accept(builder, value))
        };
        let total = if S::Reducer::COMMUTES {
            let total = combiner.start(builder)?;
            lower::for_each_index(builder, &axes, loops, count, &|builder, index| {
                item(builder, index).and_then(|value| combiner.add(builder, &total, value))
            })?;
            builder.read(&total)
        } else {
            combiner.fold(builder, count, move |builder, number| {
                let index = lower::nth_index(builder, &axes, number.scalar());
                item(builder, index)
            })?
        };
        S::finish(builder, &combiner, Total::OfThread(total))
    };
    let recipe = Recipe::new(&build).with_threads_up_to(Shape::USUAL_THREADS).with_variant(loops.0);
    // SAFETY: the arguments follow the parameters, and a block has the threads that the axes say.
    unsafe { sink.run(recipe, shape, arguments) }
}

/// Visits the rows of a tile in order: the first index of each, and its range on the fastest axis.
#[inline(always)]
fn for_each_row<const N: usize, L: Layout>(
    axes: &[Axis; N],
    mut tile: usize,
    mut visit: impl FnMut([usize; N], std::ops::Range<usize>),
) {
    let ranges = axes.map(|axis| {
        let place = tile % axis.tiles();
        tile /= axis.tiles();
        axis.range_of(place)
    });
    let mut index = std::array::from_fn(|k| ranges[axis::<N, L>(k)].start);
    'rows: loop {
        visit(index, ranges[0].clone());
        for (speed, range) in ranges.iter().enumerate().skip(1) {
            let position = &mut index[axis::<N, L>(speed)];
            *position += 1;
            if *position < range.end {
                continue 'rows;
            }
            *position = range.start;
        }
        return;
    }
}
