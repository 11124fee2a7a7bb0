//! Arguments that are compiled into a program.

use super::{Binder, Param, Visit};
use crate::Element;
use crate::call::Constant;
use crate::element::{ElementType, Field, Kind};
use crate::lower::{Builder, Value};

/// A value that, in a launch's arguments, is a constant of the program: each one that occurs gets a
/// program of its own. So it can pick a branch or size an array, with no instance for rustc to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Fixed<T>(pub T);

impl<T: Element> Constant for Fixed<T> {
    fn to_value(&self) -> Value {
        Value::tuple([self.0.to_value()])
    }
}

// SAFETY: the same scalars are fixed when it is declared and when it is bound.
unsafe impl<T: Element> Param for Fixed<T> {
    type Arg = Self;
    type Raw = Self;

    fn declare(builder: &mut Builder, name: &str, rank: usize) -> Value {
        let outer = builder.set_fixing(true);
        let value = T::declare(builder, name, rank);
        builder.set_fixing(outer);
        Value::tuple([value])
    }

    fn bind(arg: &Self, binder: &mut dyn Binder) -> Self {
        let outer = binder.set_fixing(true);
        T::bind(&arg.0, binder);
        binder.set_fixing(outer);
        *arg
    }

    #[inline(always)]
    unsafe fn from_raw(raw: &Self, _: Visit<'_>) -> Self {
        *raw
    }
}

// SAFETY: it is laid out as its one field.
unsafe impl<T: Element> Element for Fixed<T> {
    type Widened = Self;
    const ELEMENT: &'static ElementType = &ElementType::of::<Self>(Kind::Record(
        "Fixed",
        &[Field { name: "0", offset: 0, ty: T::ELEMENT }],
    ));

    #[inline(always)]
    fn to_widened(self) -> Self {
        self
    }

    #[inline(always)]
    fn from_widened(value: Self) -> Self {
        value
    }
}
