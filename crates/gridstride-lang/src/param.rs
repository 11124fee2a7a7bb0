//! Kernel parameters: how each type is declared in the IR, passed by the host and rebuilt natively.

use std::any::Any;

use crate::ir::{Access, Expr};
use crate::lower::{Builder, Value};
use crate::{Scalar, ScalarType};

/// A stretch of some device's memory.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    /// The address of the first element, on that device.
    pub address: u64,
    /// The number of elements.
    pub len: usize,
    /// What the runtime knows the memory by.
    pub owner: &'a dyn Any,
}

/// Device memory that holds elements of type `T`, such as a `Buffer<T>`.
///
/// # Safety
///
/// The region holds `len` aligned, initialised elements, and a unique borrow of `self` excludes
/// all other access to them.
pub unsafe trait Storage<T> {
    #[doc(hidden)]
    fn region(&self) -> Region<'_>;
}

/// One scalar or buffer of a launch's arguments.
#[derive(Clone, Copy)]
pub enum Binding<'a> {
    /// A scalar's bits.
    Scalar(u64),
    /// A buffer, and what the kernel does with it.
    Buffer(Region<'a>, Access),
}

/// A type that a kernel can take: a scalar, `&[T]`, `&mut T`, or a `#[device]` struct of these.
///
/// # Safety
///
/// `bind` visits what `declare` declared, in the same order, and `from_raw` reaches no other memory.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take a `{Self}`",
    note = "a kernel reads a buffer as `&[T]` and owns one element of it as `&mut T`",
    note = "a struct of scalars and buffers needs #[device]"
)]
pub unsafe trait Param: Sized {
    /// What the host passes.
    type Arg;

    /// The argument without its lifetimes, which CPU threads share.
    #[doc(hidden)]
    type Raw: Copy + Send + Sync;

    /// Adds the IR's parameters, and returns what the kernel sees at `index`.
    #[doc(hidden)]
    fn declare(builder: &mut Builder, name: &str, index: &Expr) -> Value;

    #[doc(hidden)]
    fn bind(arg: &Self::Arg, visit: &mut dyn FnMut(Binding<'_>)) -> Self::Raw;

    /// What the kernel sees at `index`, natively.
    ///
    /// # Safety
    ///
    /// `raw` is of an argument in host memory that is still borrowed. If it has owned elements,
    /// `index` is below their number and is not given twice.
    #[doc(hidden)]
    unsafe fn from_raw(raw: Self::Raw, index: usize) -> Self;
}

/// A buffer's address and length.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct RawSlice<T> {
    pub(crate) pointer: *mut T,
    pub(crate) len: usize,
}

// SAFETY: scalars are `Send` and `Sync`, and only unsafe code follows the pointer.
unsafe impl<T: Scalar> Send for RawSlice<T> {}
// SAFETY: as above.
unsafe impl<T: Scalar> Sync for RawSlice<T> {}

impl<T> RawSlice<T> {
    pub(crate) fn bind(
        storage: &dyn Storage<T>,
        access: Access,
        visit: &mut dyn FnMut(Binding<'_>),
    ) -> Self {
        let region = storage.region();
        visit(Binding::Buffer(region, access));
        Self { pointer: region.address as *mut T, len: region.len }
    }
}

// SAFETY: one buffer is declared and one is bound.
unsafe impl<'a, T: Scalar> Param for &'a [T] {
    type Arg = &'a dyn Storage<T>;
    type Raw = RawSlice<T>;

    fn declare(builder: &mut Builder, name: &str, _: &Expr) -> Value {
        Value::Slice(builder.buffer_param(name, T::TYPE, Access::Read))
    }

    fn bind(arg: &Self::Arg, visit: &mut dyn FnMut(Binding<'_>)) -> Self::Raw {
        RawSlice::bind(*arg, Access::Read, visit)
    }

    #[inline(always)]
    unsafe fn from_raw(raw: Self::Raw, _: usize) -> Self {
        // SAFETY: the storage is in host memory and borrowed, so nothing writes it.
        unsafe { std::slice::from_raw_parts(raw.pointer, raw.len) }
    }
}

// SAFETY: one buffer is declared and one is bound.
unsafe impl<'a, T: Scalar> Param for &'a mut T {
    type Arg = &'a mut dyn Storage<T>;
    type Raw = RawSlice<T>;

    fn declare(builder: &mut Builder, name: &str, index: &Expr) -> Value {
        let buffer = Value::Slice(builder.buffer_param(name, T::TYPE, Access::Own));
        Value::Ref(Box::new(Value::Element(builder.element(&buffer, index.clone()))))
    }

    fn bind(arg: &Self::Arg, visit: &mut dyn FnMut(Binding<'_>)) -> Self::Raw {
        RawSlice::bind(&**arg, Access::Own, visit)
    }

    #[inline(always)]
    unsafe fn from_raw(raw: Self::Raw, index: usize) -> Self {
        // SAFETY: the storage is borrowed uniquely, and this element is handed out once.
        unsafe { &mut *raw.pointer.add(index) }
    }
}

/// The tuple of a kernel's parameters.
pub trait Params: Param {
    /// Declares each parameter under its name.
    fn declare_all(builder: &mut Builder, names: &[&str], index: &Expr) -> Vec<Value>;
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

macro_rules! tuples {
    ($count:expr, $($ty:ident $position:tt)*) => {
        // SAFETY: every method visits each field once, in order.
        #[allow(unused_variables, unused_unsafe, clippy::unused_unit)]
        unsafe impl<$($ty: Param),*> Param for ($($ty,)*) {
            type Arg = ($($ty::Arg,)*);
            type Raw = ($($ty::Raw,)*);

            fn declare(builder: &mut Builder, name: &str, index: &Expr) -> Value {
                Value::Record(vec![$((stringify!($position), $ty::declare(builder, name, index))),*])
            }

            fn bind(arg: &Self::Arg, visit: &mut dyn FnMut(Binding<'_>)) -> Self::Raw {
                ($($ty::bind(&arg.$position, visit),)*)
            }

            #[inline(always)]
            unsafe fn from_raw(raw: Self::Raw, index: usize) -> Self {
                // SAFETY: the caller's promise covers each field.
                unsafe { ($($ty::from_raw(raw.$position, index),)*) }
            }
        }

        #[allow(unused_variables)]
        impl<$($ty: Param),*> Params for ($($ty,)*) {
            fn declare_all(builder: &mut Builder, names: &[&str], index: &Expr) -> Vec<Value> {
                vec![$($ty::declare(builder, names[$position], index)),*]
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
