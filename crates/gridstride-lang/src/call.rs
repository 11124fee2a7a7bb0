//! How a device function describes itself.
//!
//! The twin of a device function returns a [`Call`]: its *value* runs the body natively, and its
//! *type* yields the body's syntax tree. What a macro cannot know, such as the type of a literal or
//! the function that a method call means, reaches the tree through [`Witness`]es: empty values
//! whose types rustc infers from the body.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use crate::element::{self, ElementType};
use crate::ir::Printer;
use crate::lower::{Builder, Lowered, Value};
use crate::tree::{Receiver, Tree};
use crate::{Element, Scalar, ScalarType};

/// Makes the IR of a built-in function from its arguments.
pub type Lowering = fn(&mut Builder, &[Value]) -> Lowered;

/// A device function, with its generics filled in.
pub struct Function {
    pub(crate) receiver: Receiver,
    pub(crate) body: Body,
}

pub(crate) enum Body {
    Recorded(&'static Tree, Vec<Slot>),
    Builtin(Lowering),
}

impl Function {
    /// A function written in the kernel language.
    pub fn recorded(receiver: Receiver, tree: &'static Tree, slots: Vec<Slot>) -> Self {
        Self { receiver, body: Body::Recorded(tree, slots) }
    }

    /// The function that `caller` calls.
    pub fn called_by<Args, C: Call>(_caller: impl FnOnce(Args) -> C) -> Self {
        C::function()
    }

    /// A function that builds its own IR.
    pub fn builtin(receiver: Receiver, lowering: Lowering) -> Self {
        Self { receiver, body: Body::Builtin(lowering) }
    }
}

/// What one witness saw.
pub enum Slot {
    /// The value of a literal or a `const`.
    Constant(Value),
    /// The target of a cast.
    Type(ScalarType),
    /// The item type and the length of an array.
    Array(&'static ElementType, usize),
    /// The types of the values in a `println!`, and what formats them.
    Print(&'static ElementType, Printer),
    /// The function that a call means. It is lazy, so that recursion ends in an error.
    Callee(fn() -> Function),
}

/// A type whose literals and constants a kernel can mention.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot use a constant of type `{Self}`",
    note = "constants are scalars, complex numbers, arrays, tuples, and #[device] structs and enums",
    note = "to pass a function, wrap it in a closure"
)]
pub trait Constant {
    #[doc(hidden)]
    fn to_value(&self) -> Value;
}

impl<T> Constant for PhantomData<T> {
    fn to_value(&self) -> Value {
        Value::UNIT
    }
}

impl<T: Element, const N: usize> Constant for [T; N] {
    fn to_value(&self) -> Value {
        Value::Table(T::ELEMENT, self.iter().map(Constant::to_value).collect())
    }
}

macro_rules! tuples {
    ($count:expr, $($ty:ident $position:tt)*) => {
        impl<$($ty: Constant),*> Constant for ($($ty,)*) {
            fn to_value(&self) -> Value {
                Value::Record(vec![$((stringify!($position), self.$position.to_value())),*])
            }
        }
    };
}
crate::for_each_tuple!(tuples);

/// A call of a device function that has not been made yet.
pub trait Call {
    /// What the function returns.
    type Output;

    /// Makes the call natively.
    fn run(self) -> Self::Output;

    /// The function that is called.
    fn function() -> Function;
}

struct Pending<Args, Twin>(Args, Twin);

/// Pairs arguments with a closure that runs on `Some(args)`, and on `None` describes itself in its
/// second argument.
// It does not return a `Result`. An `R` that overlaid the pointers of a `Function` would be moved as
// pointers, and loops that call the closure would not be vectorised.
#[inline(always)]
pub fn pending<Args, R>(
    args: Args,
    twin: impl Fn(Option<Args>, &mut Option<Function>) -> Option<R> + Copy,
) -> impl Call<Output = R> {
    Pending(args, twin)
}

impl<Args, R, Twin> Call for Pending<Args, Twin>
where
    Twin: Fn(Option<Args>, &mut Option<Function>) -> Option<R> + Copy,
{
    type Output = R;

    #[inline(always)]
    fn run(self) -> R {
        // Spares every call site the code that would drop a description.
        match (self.1)(Some(self.0), &mut ManuallyDrop::new(None)) {
            Some(result) => result,
            None => unreachable!("a twin with arguments runs"),
        }
    }

    fn function() -> Function {
        let (twin, mut function): (Twin, _) = (conjure(), None);
        twin(None, &mut function);
        function.expect("a twin without arguments describes itself")
    }
}

/// The one value of a closure that captures nothing.
fn conjure<Closure: Copy>() -> Closure {
    const { assert!(size_of::<Closure>() == 0) };
    // SAFETY: such a type has one value and no invariant.
    unsafe { std::mem::zeroed() }
}

/// Carries the type of one expression from a body to the body's description.
pub struct Witness<T>(PhantomData<fn(T) -> T>);

impl<T> Clone for Witness<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Witness<T> {}

#[allow(missing_docs, clippy::new_without_default)]
impl<T> Witness<T> {
    #[inline(always)]
    pub fn new() -> Self {
        Self(PhantomData)
    }

    /// In the body: gives the witness the type of `value`.
    #[inline(always)]
    pub fn of(self, value: T) -> T {
        value
    }

    /// In the body: gives the witness the type of a place, without moving out of it.
    #[inline(always)]
    pub fn of_place(self, place: &T) -> &T {
        place
    }

    /// In the body: gives the witness the type of `call`, and makes the call.
    #[inline(always)]
    pub fn run(self, call: T) -> T::Output
    where
        T: Call,
    {
        call.run()
    }

    pub fn constant(self, value: T) -> Slot
    where
        T: Constant,
    {
        Slot::Constant(value.to_value())
    }

    pub fn scalar_type(self) -> Slot
    where
        T: Scalar,
    {
        Slot::Type(T::TYPE)
    }

    pub fn printer<Format: Fn(T) -> String + Copy>(self, _: Format) -> Slot
    where
        T: Element,
    {
        Slot::Print(T::ELEMENT, |words| conjure::<Format>()(element::from_words(words)))
    }

    pub fn callee(self) -> Slot
    where
        T: Call,
    {
        Slot::Callee(T::function)
    }
}

impl<T: Element, const N: usize> Witness<[T; N]> {
    #[allow(missing_docs)]
    pub fn array(self) -> Slot {
        const { assert!(size_of::<[T; N]>() <= 64 << 10, "an array in a kernel has at most 64 KiB") };
        Slot::Array(T::ELEMENT, N)
    }
}
