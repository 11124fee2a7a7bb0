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

#[device]
fn trusting(i: usize, at: &[usize], checked: &[f32], as_long: &[f32]) -> f32 {
    let (first, k) = (checked[i], at[i]);
    // SAFETY: the slices are equally long, and the first has just been read there.
    first + checked[k] + unsafe { *as_long.get_unchecked(k) }
}

/// The CUDA C of `function` alone.
fn emitted<Args: Params>(
    name: &'static str,
    function: Function,
    params: &[&'static str],
) -> String {
    let kernel = Builder::kernel(name, None, &[], |builder| {
        let (args, index) =
            (Args::declare_all(builder, params, 0), [Expr::constant(0_usize).into()]);
        let args = args.iter().map(|arg| builder.at_index(arg, &index));
        let args = args.collect::<Result<Vec<_>, _>>()?;
        builder.call(function, &args)
    });
    let text = source(&kernel.unwrap(), Bounds { max_threads: 256, min_blocks: None }).text;
    text[text.find("extern \"C\"").unwrap()..].to_owned()
}

#[test]
fn the_source_keeps_the_users_names_and_shape() {
    type Args<'a> = (usize, &'a [u32], &'a [f16], i16, &'a mut f16);
    let function = Function::called_by(|(a, b, c, d, e): Args| row_dot::on_device(a, b, c, d, e));
    let params = ["row", "offsets", "values", "limit", "out"];
    insta::assert_snapshot!(emitted::<Args>("row_dot", function, &params));
}

#[test]
fn no_unchecked_read_follows_a_failed_one() {
    type Args<'a> = (usize, &'a [usize], &'a [f32], &'a [f32]);
    let function = Function::called_by(|(a, b, c, d): Args| trusting::on_device(a, b, c, d));
    let text = emitted::<Args>("trusting", function, &["i", "at", "checked", "as_long"]);
    let between = text.rfind("inside(").unwrap()..text.rfind("= as_long").unwrap();
    assert!(text[between].contains("if (failed) goto fail;"), "{text}");
}
