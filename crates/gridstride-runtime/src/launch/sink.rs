//! What a launch does with its kernel's values: nothing, or a reduction.

use std::marker::PhantomData;

use gridstride_lang::call::Function;
use gridstride_lang::ir::Expr;
use gridstride_lang::lower::{Builder, Lowered, Value};
use gridstride_lang::param::Param;
use gridstride_lang::reducer::{Reducer, check_size};
use gridstride_lang::{Element, SharedSlice};

use super::arguments::Arguments;
use super::program::Recipe;
use super::{Limits, Shape};
use crate::level::{Grid, Members, fold, gather_totals};
use crate::{Reduced, Result};

/// Takes values of type `T`. Its parameters are the last of a program.
pub trait Sink<T>: Copy + Send + Sync + 'static {
    /// What is combined.
    type Value: Element;
    type Reducer: Reducer<Self::Value>;
    /// What the launch returns.
    type Returned;

    fn reducer(self) -> Self::Reducer;

    fn accept(value: T) -> Self::Value;

    fn accept_lowered(builder: &mut Builder, value: Value) -> Value;

    /// The most blocks that the grid should have.
    fn most_blocks(limits: Limits) -> usize;

    /// Ends a program, in which each block's first thread, or else every thread, has a `total`.
    fn finish(
        builder: &mut Builder,
        with: &Combiner<Self::Value, Self::Reducer>,
        total: Total,
    ) -> Lowered;

    /// Runs `work`, which returns the total.
    ///
    /// # Safety
    ///
    /// As for [`Arguments::run_natively`].
    unsafe fn run_natively(
        arguments: Arguments<'_>,
        work: impl Fn() -> Result<Self::Value> + Send + Sync,
    ) -> Result<Self::Returned>;

    /// Runs a program that declares a [`Combiner`], and ends in [`finish`](Self::finish).
    ///
    /// # Safety
    ///
    /// As for [`Recipe::launch`], for the parameters before those.
    unsafe fn run(
        self,
        recipe: Recipe<'_>,
        shape: Shape,
        arguments: Arguments<'_>,
    ) -> Result<Self::Returned>;
}

/// Who has a part of a reduction.
pub enum Total {
    OfThread(Value),
    OfBlock(Value),
}

#[derive(Clone, Copy)]
pub struct Discard;

impl<T> Sink<T> for Discard {
    type Value = ();
    type Reducer = ();
    type Returned = ();

    fn reducer(self) {}

    #[inline(always)]
    fn accept(_: T) {}

    fn accept_lowered(_: &mut Builder, _: Value) -> Value {
        Value::UNIT
    }

    fn most_blocks(limits: Limits) -> usize {
        limits.streaming_blocks
    }

    fn finish(_: &mut Builder, _: &Combiner<(), ()>, _: Total) -> Lowered {
        Ok(Value::UNIT)
    }

    unsafe fn run_natively(
        arguments: Arguments<'_>,
        work: impl Fn() -> Result<()> + Send + Sync,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { arguments.run_natively(work) }
    }

    unsafe fn run(self, recipe: Recipe<'_>, shape: Shape, arguments: Arguments<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { recipe.launch(shape, arguments) }
    }
}

#[derive(Clone, Copy)]
pub struct Combine<R>(pub R);

impl<T: Element, R: Reducer<T::Widened>> Sink<T> for Combine<R> {
    type Value = T::Widened;
    type Reducer = R;
    type Returned = Reduced<T::Widened>;

    fn reducer(self) -> R {
        const { check_size::<T::Widened>() };
        self.0
    }

    #[inline(always)]
    fn accept(value: T) -> T::Widened {
        value.to_widened()
    }

    fn accept_lowered(builder: &mut Builder, value: Value) -> Value {
        builder.convert(&value, T::ELEMENT, T::Widened::ELEMENT)
    }

    fn most_blocks(limits: Limits) -> usize {
        limits.reducing_blocks
    }

    fn finish(builder: &mut Builder, with: &Combiner<T::Widened, R>, total: Total) -> Lowered {
        with.finish(builder, total)
    }

    unsafe fn run_natively(
        mut arguments: Arguments<'_>,
        work: impl Fn() -> Result<T::Widened> + Send + Sync,
    ) -> Result<Self::Returned> {
        let (result, raw) = arguments.result::<T::Widened>()?;
        // SAFETY: the caller's promise, and the result is one more argument.
        unsafe {
            arguments.run_natively(move || work().map(|total| { raw }.pointer.write(total)))?
        };
        Ok(result)
    }

    unsafe fn run(
        self,
        recipe: Recipe<'_>,
        shape: Shape,
        mut arguments: Arguments<'_>,
    ) -> Result<Self::Returned> {
        R::bind(&self.0, &mut arguments);
        let result =
            arguments.workspace(shape.blocks.expect("a reduction counts its blocks"), 1)?;
        // SAFETY: the caller's promise, and this is what `gather_totals` needs.
        unsafe { recipe.launch(shape, arguments)? };
        Ok(result)
    }
}

/// Writes down code that combines values of type `V` with `R`.
pub struct Combiner<V, R> {
    reducer: Value,
    types: PhantomData<(V, R)>,
}

impl<V, R> Clone for Combiner<V, R> {
    fn clone(&self) -> Self {
        Self { reducer: self.reducer.clone(), types: PhantomData }
    }
}

impl<V: Element, R: Reducer<V>> Combiner<V, R> {
    /// Adds the reducer's parameters.
    pub fn declare(builder: &mut Builder) -> Self {
        Self { reducer: R::declare(builder, "reducer", 0), types: PhantomData }
    }

    /// A variable that holds the identity.
    pub fn start(&self, builder: &mut Builder) -> Lowered {
        let function = Function::called_by(|reducer: R| reducer.identity_on_device());
        let identity = builder.call(function, std::slice::from_ref(&self.reducer))?;
        Ok(builder.bind("total", &identity, true))
    }

    /// Combines the variable `total` with `value`.
    pub fn add(&self, builder: &mut Builder, total: &Value, value: Value) -> Lowered {
        let function = Function::called_by(|(reducer, a): (R, V)| reducer.combine_on_device(a, a));
        let old = builder.read(total);
        let new = builder.call(function, &[self.reducer.clone(), old, value])?;
        builder.write(total, &new)
    }

    /// This thread's part of `item(index)` for each index below `len`: see [`fold()`].
    pub fn fold(
        &self,
        builder: &mut Builder,
        len: Expr,
        item: impl Fn(&mut Builder, Value) -> Lowered + 'static,
    ) -> Lowered {
        let members =
            builder.call(Function::called_by(Grid::members_on_device), &[Grid::LOWERED])?;
        let function =
            Function::called_by(|(members, reducer, item): (Members, R, fn(usize) -> V)| {
                fold::on_device(members, 0, reducer, item)
            });
        let item = Value::callback(move |builder, args| {
            let index = builder.bind("index", &args[0], false);
            item(builder, index)
        });
        builder.call(function, &[members, len.into(), self.reducer.clone(), item])
    }

    fn finish(&self, builder: &mut Builder, total: Total) -> Lowered {
        let total = match total {
            Total::OfBlock(total) => total,
            Total::OfThread(total) => {
                // SAFETY: this closure is never called.
                let function = Function::called_by(|(grid, reducer, total): (Grid, R, V)| unsafe {
                    grid.block_total_on_device(reducer, total)
                });
                builder.call(function, &[Grid::LOWERED, self.reducer.clone(), total])?
            }
        };
        let totals = SharedSlice::<V>::declare(builder, "totals", 0);
        let arrivals = SharedSlice::<u32>::declare(builder, "arrivals", 0);
        // SAFETY: this closure is never called.
        let function = Function::called_by(
            |(grid, reducer, total, totals, arrivals): (_, R, V, _, _)| unsafe {
                gather_totals::on_device(grid, reducer, total, totals, arrivals)
            },
        );
        builder.call(function, &[Grid::LOWERED, self.reducer.clone(), total, totals, arrivals])
    }
}
