//! Scans of an indexed kernel's values.

use gridstride_lang::call::{Call, Function};
use gridstride_lang::ir::Access;
use gridstride_lang::lower::{Builder, Value};
use gridstride_lang::param::{Form, Param, Params, RawSlice, StorageMut, Visit};
use gridstride_lang::reducer::{Reducer, Scan, check_size};
use gridstride_lang::{Element, SharedSlice};

use super::arguments::Arguments;
use super::body::Body;
use super::program::Recipe;
use super::sink::{Combine, Sink};
use super::{Shape, Signature};
use crate::level::{Grid, scan_tile, tile_len, tree_len};
use crate::{DeviceId, Reduced, Result, Stream, cpu};

/// Runs `kernel` once for each index of `out`, and sets that element to the values so far,
/// combined. Returns the total.
pub fn scan<P, T, C, R, S>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(usize, P) -> C + Copy + Send + Sync,
    scan: Scan<R>,
    args: P::Arg,
    out: &mut dyn StorageMut<S>,
) -> Result<Reduced<T::Widened>>
where
    P: Params,
    T: Element,
    C: Call<Output = T>,
    R: Reducer<T::Widened>,
    S: Element<Widened = T::Widened>,
{
    const { check_size::<T::Widened>() };
    let (region, len) = (out.region(), out.region().len);
    signature.check_len(len)?;
    let mut arguments = Arguments::new(stream, signature, Form::Flat(len));
    let raw = arguments.bind::<P>(&args)?;
    arguments.output(region, Access::Shared)?;
    if stream.device() == DeviceId::Cpu {
        let out = RawSlice { pointer: region.address as *mut S, len };
        // SAFETY: the arguments were bound for this length, and each index comes once. The work
        // holds raw arguments alone.
        return unsafe {
            <Combine<R> as Sink<T>>::run_natively(arguments, move || {
                cpu::scan(
                    signature.name,
                    scan,
                    out,
                    #[inline(always)]
                    move |index| {
                        kernel(index, P::from_raw(&raw, Visit::flat(&index))).run().to_widened()
                    },
                )
            })
        };
    }

    let build = |builder: &mut Builder, _: &[_]| {
        let body = Body::declare::<P, C>(builder, signature, 0);
        let out = SharedSlice::<S>::declare(builder, "out", 0);
        let scan = Scan::<R>::declare(builder, "scan", 0);
        let tree = <(SharedSlice<T::Widened>, SharedSlice<u32>)>::declare(builder, "tree", 0);
        let item = Value::callback(move |builder, args| {
            let index = builder.bind("index", &args[0], false);
            body.call_at(builder, index)
                .map(|it| builder.convert(&it, T::ELEMENT, T::Widened::ELEMENT))
        });
        type Args<'a, S, R, V, Tree> = (Grid, Scan<R>, fn(usize) -> V, SharedSlice<'a, S>, Tree);
        // SAFETY: this closure is never called.
        let function = Function::called_by(
            |(grid, scan, item, out, tree): Args<S, R, T::Widened, _>| unsafe {
                scan_tile::on_device(grid, scan, item, out, tree)
            },
        );
        builder.call(function, &[Grid::LOWERED, scan, item, out, tree])
    };
    let threads = stream.limits().usual_threads;
    let tiles = len.div_ceil(tile_len::<T::Widened>(threads)).max(1);
    let shape = Shape::new(tiles, threads).checked(signature)?;
    Scan::bind(&scan, &mut arguments);
    let (total, _) = arguments.workspace(tree_len(tiles), 1 + tree_len(tiles))?;
    // SAFETY: the arguments follow the parameters, and are what `scan_tile` needs.
    unsafe { Recipe::new(&build).launch(shape, arguments)? };
    Ok(total)
}
