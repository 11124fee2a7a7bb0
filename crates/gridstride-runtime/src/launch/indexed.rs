//! Launches of indexed kernels, which read anything and write what they own.

use gridstride_lang::call::Call;
use gridstride_lang::ir::Expr;
use gridstride_lang::lower::{Builder, Lowered, Value};
use gridstride_lang::param::{Binding, Params};
use gridstride_lang::{Scalar, ScalarType, Words};

use super::Signature;
use super::arguments::Arguments;
use super::program::Recipe;
use super::skeleton::{Skeleton, launch_reduction};
use crate::cpu::{self, Accumulator};
use crate::{Buffer, DeviceId, Reduced, Reducer, Result, Stream};

/// The fewest indices that a CPU thread takes at a time. An index can be much work.
const LEAST_PIECE: usize = 16;
/// The same in a reduction, where each piece ends by adding up its accumulator's lanes.
const LEAST_REDUCED_PIECE: usize = 64;

/// Runs `kernel` for each index below `len`.
pub fn for_each<P: Params, C: Call>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(usize, P) -> C + Copy + Sync,
    len: usize,
    args: P::Arg,
) -> Result<()> {
    let (arguments, raw) = bind::<P>(stream, signature, len, &args)?;
    if stream.device() == DeviceId::Cpu {
        return run_natively(signature, kernel, len, raw, LEAST_PIECE, (), drop);
    }
    let build =
        |builder: &mut Builder, _: &[_]| lower::<P, C, _, ()>(builder, signature, |_| Value::UNIT);
    Recipe::new(&build).launch(stream.limits().streaming(len), &arguments)
}

/// Runs `kernel` for each index below `len`, and combines its values.
pub fn reduce<P: Params, T: Scalar, C: Call<Output = T>, R: Reducer<T::Compute>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(usize, P) -> C + Copy + Sync,
    len: usize,
    reducer: R,
    args: P::Arg,
) -> Result<Reduced<T::Compute>> {
    let (arguments, raw) = bind::<P>(stream, signature, len, &args)?;
    if stream.device() == DeviceId::Cpu {
        let total =
            run_natively(signature, kernel, len, raw, LEAST_REDUCED_PIECE, reducer, T::cast)?;
        return Buffer::from_slice(stream, &[total]).map(Reduced);
    }
    let build = |builder: &mut Builder, _: &[_]| {
        let widen = |value: Value| value.scalar().cast(T::Compute::TYPE).into();
        let total = lower::<P, C, T::Compute, R>(builder, signature, widen)?;
        Skeleton::<T::Compute, R>::finish(builder, total)
    };
    launch_reduction(Recipe::new(&build), len, arguments)
}

fn bind<'a, P: Params>(
    stream: &'a Stream,
    signature: &'static Signature,
    len: usize,
    args: &P::Arg,
) -> Result<(Arguments<'a>, P::Raw)> {
    // Below this, adding a stride to an index cannot wrap.
    if isize::try_from(len).is_err() {
        return Err(
            signature.invalid(format!("cannot launch over {len} indices: the limit is 2^63 - 1"))
        );
    }
    let mut arguments = Arguments::new(stream, signature, Some(len));
    arguments.push(Binding::Scalar(len as u64))?;
    let raw = arguments.bind::<P>(args)?;
    Ok((arguments, raw))
}

#[inline(always)]
fn run_natively<P: Params, C: Call, V: Words>(
    signature: &Signature,
    kernel: impl Fn(usize, P) -> C + Copy + Sync,
    len: usize,
    raw: P::Raw,
    least_piece: usize,
    reducer: impl Reducer<V>,
    convert: impl Fn(C::Output) -> V + Copy + Sync,
) -> Result<V> {
    cpu::launch_reduce(
        signature.name,
        len,
        least_piece,
        reducer,
        #[inline(always)]
        move |range| {
            Accumulator::<_, _>::reduce(
                reducer,
                range,
                #[inline(always)]
                // SAFETY: the caller holds the borrows, each output has `len` elements, and each
                // index comes up once.
                move |index| convert(kernel(index, unsafe { P::from_raw(raw, index) }).run()),
            )
        },
    )
}

/// The loop over the indices, and this thread's total.
fn lower<P: Params, C: Call, V: Words, R: Reducer<V>>(
    builder: &mut Builder,
    signature: &Signature,
    convert: fn(Value) -> Value,
) -> Lowered {
    let len = builder.scalar_param("len", ScalarType::U64);
    // Plain functions, since the loop's body must not borrow the lifetimes in `P` and `C`.
    let (names, function) = (signature.params, C::function as fn() -> _);
    let declare: fn(&mut Builder, &[&str], &Expr) -> Vec<Value> = P::declare_all;
    Skeleton::<V, R>::fold(builder, len, move |builder, index| {
        let mut args = declare(builder, names, &index);
        args.insert(0, index.into());
        builder.call(function(), &args).map(convert)
    })
}
