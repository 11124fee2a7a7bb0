//! Scans of an indexed kernel's values.

use gridstride_lang::call::{Call, Function};
use gridstride_lang::ir::Access;
use gridstride_lang::lower::{Builder, Value};
use gridstride_lang::param::{Form, Param, Params, RawSlice, StorageMut, Visit};
use gridstride_lang::reducer::{Reducer, Scan};
use gridstride_lang::{Element, SharedSlice};

use super::arguments::Arguments;
use super::body::Body;
use super::program::Recipe;
use super::{Signature, Tuning, tiles};
use crate::level::{Tile, scan_launch};
use crate::{Reduced, Result, Stream};

const TUNING: Tuning = Tuning { threads: 256, items: 16, is_staged: false, cpu_bytes: 32 << 10 };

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
    type Outputs<'a, S> = (SharedSlice<'a, S>, SharedSlice<'a, <S as Element>::Widened>);
    let (region, len) = (out.region(), out.region().len);
    signature.check_len(len)?;
    let mut arguments = Arguments::new(stream, signature, Form::Flat(len));
    let raw = arguments.bind::<P>(&args)?;
    Scan::bind(&scan, &mut arguments);
    arguments.output(region, Access::Shared)?;
    let (total, raw_total) = arguments.result()?;
    let outputs = (RawSlice { pointer: region.address as *mut S, len }, raw_total);

    // SAFETY: the arguments were bound for this length, and each index comes once.
    let native = move |tile| unsafe {
        scan_launch(
            tile,
            scan,
            #[inline(always)]
            |index| kernel(index, P::from_raw(&raw, Visit::flat(&index))).run().to_widened(),
            Outputs::from_raw(&outputs, Visit::flat(&0)),
        );
    };
    let build = |builder: &mut Builder, _: &[_]| {
        let body = Body::declare::<P, C>(builder, signature, 0);
        let scan = Scan::<R>::declare(builder, "scan", 0);
        let (outputs, tile) = (Outputs::<S>::declare(builder, "out", 0), tiles::declare(builder));
        let item = Value::callback(move |builder, args| {
            let index = builder.bind("index", &args[0], false);
            body.call_at(builder, index)
                .map(|it| builder.convert(&it, T::ELEMENT, T::Widened::ELEMENT))
        });
        type Args<'a, S, R, V> = (Tile, Scan<R>, fn(usize) -> V, Outputs<'a, S>);
        // SAFETY: this closure is never called.
        let function =
            Function::called_by(|(tile, scan, item, outputs): Args<S, R, T::Widened>| unsafe {
                scan_launch::on_device(tile, scan, item, outputs)
            });
        builder.call(function, &[tile, scan, item, outputs])
    };
    let tiling = TUNING.tiling(stream, len, size_of::<T::Widened>());
    let chain = tiling.chains::<T::Widened>(1, len.max(1));
    // SAFETY: the arguments follow the parameters, and the tiles are what `scan_launch` needs.
    unsafe { tiles::run(chain, arguments, native, Recipe::new(&build))? };
    Ok(total)
}
