//! Tuples and arrays as parameters.

use super::{Binder, Param, Visit};
use crate::lower::{Builder, Value};
use crate::{Element, Scalar, ScalarType};

/// The tuple of a kernel's parameters.
pub trait Params: Param {
    /// Declares each parameter under its name.
    fn declare_all(builder: &mut Builder, names: &[&str], rank: usize) -> Vec<Value>;

    /// Binds each argument, and tells the binder which one it is.
    fn bind_all(args: &Self::Arg, binder: &mut dyn Binder) -> Self::Raw;
}

/// The parameters of an element-wise kernel: a tuple of `N` scalars.
pub trait Scalars<const N: usize> {
    /// The type of each.
    const TYPES: [ScalarType; N];

    /// Reads element `index` of each array.
    ///
    /// # Safety
    ///
    /// Each pointer is to more than `index` values of its type.
    unsafe fn load(arrays: [*const u8; N], index: usize) -> Self;
}

// SAFETY: each item is declared and bound once, in order.
unsafe impl<T: Element, const N: usize> Param for [T; N] {
    type Arg = Self;
    type Raw = Self;

    fn declare(builder: &mut Builder, name: &str, rank: usize) -> Value {
        let items = (0..N).map(|k| T::declare(builder, &format!("{name}.{k}"), rank));
        Value::Table(T::ELEMENT, items.collect())
    }

    fn bind(arg: &Self, binder: &mut dyn Binder) -> Self {
        arg.iter().for_each(|item| _ = T::bind(item, binder));
        *arg
    }

    #[inline(always)]
    unsafe fn from_raw(raw: &Self, _: Visit<'_>) -> Self {
        *raw
    }
}

macro_rules! tuples {
    ($count:expr, $($ty:ident $position:tt)*) => {
        // SAFETY: every method visits each field once, in order.
        #[allow(unused_variables, unused_unsafe, clippy::unused_unit)]
        unsafe impl<$($ty: Param),*> Param for ($($ty,)*) {
            type Arg = ($($ty::Arg,)*);
            type Raw = ($($ty::Raw,)*);

            fn declare(builder: &mut Builder, name: &str, rank: usize) -> Value {
                Value::Record(vec![$((stringify!($position), $ty::declare(builder, name, rank))),*])
            }

            fn bind(arg: &Self::Arg, binder: &mut dyn Binder) -> Self::Raw {
                ($($ty::bind(&arg.$position, binder),)*)
            }

            #[inline(always)]
            unsafe fn from_raw(raw: &Self::Raw, visit: Visit<'_>) -> Self {
                // SAFETY: the caller's promise covers each field.
                unsafe { ($($ty::from_raw(&raw.$position, visit),)*) }
            }
        }

        #[allow(unused_variables, clippy::unused_unit)]
        impl<$($ty: Param),*> Params for ($($ty,)*) {
            fn declare_all(builder: &mut Builder, names: &[&str], rank: usize) -> Vec<Value> {
                vec![$($ty::declare(builder, names[$position], rank)),*]
            }

            fn bind_all(args: &Self::Arg, binder: &mut dyn Binder) -> Self::Raw {
                ($({
                    binder.start($position);
                    $ty::bind(&args.$position, binder)
                },)*)
            }
        }

        #[allow(unused_variables, unused_unsafe, clippy::unused_unit)]
        impl<$($ty: Scalar),*> Scalars<{ $count }> for ($($ty,)*) {
            const TYPES: [ScalarType; $count] = [$($ty::TYPE),*];

            #[inline(always)]
            unsafe fn load(arrays: [*const u8; $count], index: usize) -> Self {
                // SAFETY: the caller's promise.
                unsafe { ($(arrays[$position].cast::<$ty>().add(index).read(),)*) }
            }
        }
    };
}

/// Calls `$each!` with the length and the fields of each tuple that a kernel can take.
#[doc(hidden)]
#[macro_export]
macro_rules! for_each_tuple {
    ($each:ident) => {
        $crate::for_each_tuple!(@ $each []
            A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13 O 14 P 15);
    };
    (@ $each:ident [$($done:tt)*]) => { $each!(16, $($done)*); };
    (@ $each:ident [$($done:tt)*] $ty:ident $position:tt $($rest:tt)*) => {
        $each!($position, $($done)*);
        $crate::for_each_tuple!(@ $each [$($done)* $ty $position] $($rest)*);
    };
}
for_each_tuple!(tuples);
