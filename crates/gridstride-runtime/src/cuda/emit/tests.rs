//! Snapshots of the emitted CUDA C. `cargo insta review` shows what a change does to it.

use gridstride_lang::call::Function;
use gridstride_lang::ir::Expr;
use gridstride_lang::lower::Builder;
use gridstride_lang::param::Params;
use gridstride_lang::{Float, f16};
use gridstride_macros::device;

use super::{Bounds, source};

#[device]
fn row_dot<T: Float>(row: usize, offsets: &[u32], values: &[T], limit: i16, out: &mut T) {
    let mut sum = 0.5 as T::Wide;
    for k in offsets[row]..offsets[row + 1] {
        let value = values[k as usize].wide();
        if value.is_nan() || value as i16 > limit {
            return;
        }
        sum += value * value;
    }
    *out = T::narrow(sum.sqrt());
}

#[test]
fn the_source_keeps_the_users_names_and_shape() {
    type Args<'a> = (usize, &'a [u32], &'a [f16], i16, &'a mut f16);
    let function = Function::called_by(|(a, b, c, d, e): Args| row_dot::on_device(a, b, c, d, e));
    let kernel = Builder::kernel("row_dot", None, |builder| {
        let args = Args::declare_all(builder, &["row", "offsets", "values", "limit", "out"], 0);
        let index = [Expr::constant(0_usize).into()];
        let args = args.iter().map(|arg| builder.at_index(arg, &index));
        let args = args.collect::<Result<Vec<_>, _>>()?;
        builder.call(function, &args)
    });
    let text = source(&kernel.unwrap(), Bounds { max_threads: 256, min_blocks: None }).text;
    insta::assert_snapshot!(text[text.find("extern \"C\"").unwrap()..]);
}
