//! Hints to a device's caches. They change no result.

use gridstride_lang::ir::{Expr, Stmt, Type};
use gridstride_lang::lower::Value;
use gridstride_lang::{Element, Scalar, SharedSlice};
use gridstride_macros::device;

use crate::cpu;

/// Asks a GPU to bring `x[index]` into its cache.
#[device]
#[lower(|builder, args| {
    builder.push(Stmt::Prefetch(builder.address(&args[0].slice(), args[1].scalar())));
    Ok(Value::UNIT)
})]
pub fn prefetch<T: Element>(_x: &[T], _index: usize) {}

/// Asks a GPU to start the loads before this now, and not each shortly before its use.
#[device]
#[lower(|builder, _| {
    builder.push(Stmt::StartLoads);
    Ok(Value::UNIT)
})]
pub fn start_loads() {}

/// Asks a CPU to bring `len` elements from `first` on into its cache. They need not exist.
#[device]
#[lower(|_, _| Ok(Value::UNIT))]
pub fn prepare_read<T: Element>(x: &[T], (first, len): (usize, usize)) {
    cpu::prefetch(x.as_ptr().wrapping_add(first).cast(), len * size_of::<T>());
}

/// The same for elements that will be written.
#[device]
#[lower(|_, _| Ok(Value::UNIT))]
pub fn prepare_write<T: Element>(out: SharedSlice<T>, (first, len): (usize, usize)) {
    cpu::prefetch(out.as_ptr().wrapping_add(first).cast(), len * size_of::<T>());
}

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
