//! The parts that launches put around a kernel on a GPU: its loop, and the end of a reduction.

use std::marker::PhantomData;

use gridstride_lang::call::Function;
use gridstride_lang::ir::{Access, Expr};
use gridstride_lang::lower::{Builder, Lowered, Value};
use gridstride_lang::{Scalar, ScalarType, SharedSlice, Words};
use gridstride_macros::device;

use super::arguments::Arguments;
use super::program::Recipe;
use crate::level::{Grid, Reducer, grid_reduce, grid_reduce_scratch};
use crate::{Buffer, Reduced, Result};

#[device]
fn fold<V: Words>(
    grid: Grid,
    len: usize,
    reducer: impl Reducer<V>,
    item: impl Fn(usize) -> V,
) -> V {
    let mut total = reducer.identity();
    for index in grid.stride(len) {
        total = reducer.combine(total, item(index));
    }
    total
}

/// Writes down code that combines values of type `V` with `R`.
pub struct Skeleton<V, R>(PhantomData<(V, R)>);

// Neither holds anything.
pub const GRID: Value = Value::UNIT;
const REDUCER: Value = Value::UNIT;

impl<V: Words, R: Reducer<V>> Skeleton<V, R> {
    /// This thread's part of `item(index)` for each index below `len`, combined.
    pub fn fold(
        builder: &mut Builder,
        len: Expr,
        item: impl Fn(&mut Builder, Expr) -> Lowered + 'static,
    ) -> Lowered {
        let function = Function::called_by(|(grid, reducer, item): (_, R, fn(usize) -> V)| {
            fold::on_device(grid, 0, reducer, item)
        });
        let item = Value::callback(move |builder, args| item(builder, args[0].scalar()));
        builder.call(function, &[GRID, len.into(), REDUCER, item])
    }

    pub fn combine(builder: &mut Builder, a: Value, b: Value) -> Lowered {
        let function = Function::called_by(|(reducer, a): (R, V)| reducer.combine_on_device(a, a));
        builder.call(function, &[REDUCER, a, b])
    }
}

impl<T: Scalar, R: Reducer<T>> Skeleton<T, R> {
    /// Combines `total` over the grid. Adds the parameters that [`launch_reduction`] supplies.
    pub fn finish(builder: &mut Builder, total: Value) -> Lowered {
        let scratch =
            Value::Slice(builder.buffer_param("scratch", ScalarType::U64, Access::Shared));
        let result = Value::Slice(builder.buffer_param("result", T::TYPE, Access::Shared));
        let function =
            Function::called_by(|(grid, reducer, total, scratch, result): (_, R, T, _, _)| {
                // SAFETY: this closure is never called; `launch_reduction` keeps the promise.
                unsafe { grid_reduce::on_device(grid, reducer, total, scratch, result) }
            });
        builder.call(function, &[GRID, REDUCER, total, scratch, result])
    }
}

/// Launches a program that ends in [`Skeleton::finish`], on a grid for `len` items.
pub fn launch_reduction<T: Scalar>(
    recipe: Recipe<'_>,
    len: usize,
    mut arguments: Arguments<'_>,
) -> Result<Reduced<T>> {
    let stream = arguments.stream;
    let shape = stream.limits().reducing(len);
    let mut scratch = Buffer::zeros(stream, grid_reduce_scratch(shape.blocks))?;
    let mut result = Buffer::zeros(stream, 1)?;
    arguments.bind::<(SharedSlice<u64>, SharedSlice<T>)>(&(&mut scratch, &mut result))?;
    recipe.launch(shape, &arguments)?;
    Ok(Reduced(result))
}
