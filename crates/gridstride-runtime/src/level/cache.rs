//! Hints to a GPU's caches. They change no result.

use gridstride_lang::ir::{Expr, Stmt, Type};
use gridstride_lang::lower::Value;
use gridstride_lang::{Element, Scalar};
use gridstride_macros::device;

/// Asks a GPU to bring `x[index]` into its cache.
#[device]
#[lower(|builder, args| {
    builder.push(Stmt::Prefetch(builder.address(&args[0].slice(), args[1].scalar())));
    Ok(Value::UNIT)
})]
pub fn prefetch<T: Element>(_x: &[T], _index: usize) {}

/// `x[index]`, which no thread reads again, and so should not push anything out of a cache.
///
/// # Safety
///
/// `x` is a buffer, and has this element.
#[device]
#[lower(|builder, args| {
    let result = builder.var("item", Type::Scalar(T::TYPE), false);
    let from = builder.address(&args[0].slice(), args[1].scalar());
    builder.push(Stmt::LoadOnce { result, from });
    Ok(Expr::Var(result).into())
})]
pub unsafe fn read_once<T: Scalar>(x: &[T], index: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { *x.get_unchecked(index) }
}
