//! Scalars that several threads write in safe code.

mod native;
mod order;
mod slices;

use std::cell::UnsafeCell;
use std::ops::{BitAnd, BitOr, BitXor};

use gridstride_macros::device;

pub use order::{Order, fence};
pub use slices::{AtomicView, Atomics, Volatiles};

use crate::element::{ElementType, Kind};
use crate::ir::{self, AtomicOp, Expr, Op, Update};
use crate::lower::{Builder, Lowered, Value};
use crate::methods::NumMethods;
use crate::{Num, Scalar, op};

/// A scalar of any type that threads change indivisibly.
///
/// As an element, `cells[i] = x` is a relaxed store, which costs what a plain one does. `cells[i]
/// += x` and the other compound assignments are relaxed updates. An update rounds as its operator
/// does, subnormals included. Threads come in any order, so a sum of floats differs between runs.
#[repr(transparent)]
pub struct Atomic<T>(UnsafeCell<T>);

// SAFETY: every access is atomic.
unsafe impl<T: Send> Sync for Atomic<T> {}

/// A scalar whose every load and store goes to memory, where other threads see it whole.
///
/// As an element it takes `cells[i] = x` and `cells[i] += x`. Unlike that of an [`Atomic`], such an
/// update is a load and then a store, and loses what another thread stored in between.
#[repr(transparent)]
pub struct Volatile<T>(Atomic<T>);

/// `args` are the cell, the access's operands and an [`Order`].
fn access(builder: &mut Builder, args: &[Value], op: AtomicOp) -> Lowered {
    let order = Order::lower(builder, args.last().expect("an order"))?;
    builder.atomic(args[0].pointee(), op, order)
}

fn update(builder: &mut Builder, args: &[Value], update: Update) -> Lowered {
    access(builder, args, AtomicOp::Update(update, args[1].scalar()))
}

#[device]
impl<T: Scalar> Atomic<T> {
    #[doc(hidden)]
    pub const ELEMENT: &'static ElementType = &ElementType::of::<T>(Kind::Atomic(T::TYPE));

    /// The value.
    #[lower(|builder, args| access(builder, args, AtomicOp::Load))]
    pub fn load(&self, order: Order) -> T {
        self.native_load(order)
    }

    /// Sets the value.
    #[lower(|builder, args| access(builder, args, AtomicOp::Store(args[1].scalar())))]
    pub fn store(&self, value: T, order: Order) {
        self.native_store(value, order);
    }

    /// Sets the value, and returns the old one.
    #[lower(|builder, args| access(builder, args, AtomicOp::Swap(args[1].scalar())))]
    pub fn swap(&self, value: T, order: Order) -> T {
        self.native_swap(value, order)
    }

    /// Sets the value to `new` if it has the bits of `expected`. Returns the old value, and whether
    /// it had them.
    #[track_caller]
    pub fn compare_exchange(&self, expected: T, new: T, order: Order) -> (T, bool) {
        let old = self.compare_swap(expected, new, order);
        (old, crate::methods::same_bits(old, expected))
    }

    #[lower(|builder, args| {
        let (expected, new) = (args[1].scalar(), args[2].scalar());
        access(builder, args, AtomicOp::CompareSwap { expected, new })
    })]
    fn compare_swap(&self, expected: T, new: T, order: Order) -> T {
        self.native_compare_swap(expected, new, order)
    }
}

macro_rules! updates {
    ($($doc:literal $name:ident: [$($bound:tt)*] $op:ident, $apply:expr;)*) => {$(
        #[device]
        impl<T: $($bound)*> Atomic<T> {
            #[doc = concat!($doc, ", and returns the old value.")]
            #[lower(|builder, args| update(builder, args, Update::Op(Op::$op)))]
            pub fn $name(&self, value: T, order: Order) -> T {
                self.native_update(Some(Op::$op), value, order, $apply)
            }
        }
    )*};
}

updates! {
    "Adds" fetch_add: [Num] Add, op::add;
    "Subtracts" fetch_sub: [Num] Sub, op::sub;
    "Multiplies" fetch_mul: [Num] Mul, op::mul;
    "Applies `&`" fetch_and: [Scalar + BitAnd<Output = T>] And, op::and;
    "Applies `|`" fetch_or: [Scalar + BitOr<Output = T>] Or, op::or;
    "Applies `^`" fetch_xor: [Scalar + BitXor<Output = T>] Xor, op::xor;
}

#[device]
impl<T: Num> Atomic<T> {
    /// Divides, and returns the old value.
    #[track_caller]
    pub fn fetch_div(&self, value: T, order: Order) -> T {
        assert!(const { T::TYPE.is_float() } || value != T::ZERO, "the divisor is zero");
        self.divide(value, order)
    }

    #[lower(|builder, args| update(builder, args, Update::Op(Op::Div)))]
    fn divide(&self, value: T, order: Order) -> T {
        self.native_update(None, value, order, T::native_div)
    }

    /// Keeps the lesser value, and returns the old one. A NaN loses to any number.
    #[lower(|builder, args| update(builder, args, Update::Min))]
    pub fn fetch_min(&self, value: T, order: Order) -> T {
        self.native_update(None, value, order, NumMethods::min)
    }

    /// Keeps the greater value, and returns the old one. A NaN loses to any number.
    #[lower(|builder, args| update(builder, args, Update::Max))]
    pub fn fetch_max(&self, value: T, order: Order) -> T {
        self.native_update(None, value, order, NumMethods::max)
    }
}

#[device]
impl<T: Scalar> Volatile<T> {
    #[doc(hidden)]
    pub const ELEMENT: &'static ElementType = &ElementType::of::<T>(Kind::Volatile(T::TYPE));

    /// The value.
    #[lower(|builder, args| builder.atomic(args[0].pointee(), AtomicOp::Load, ir::Order::RELAXED))]
    pub fn load(&self) -> T {
        self.0.native_load(Order::RELAXED)
    }

    /// Sets the value.
    #[lower(|builder, args| builder.write(args[0].pointee(), &args[1]))]
    pub fn store(&self, value: T) {
        self.0.native_store(value, Order::RELAXED);
    }
}

// The cells' answers to `op::Assign`, which need no unique borrow.
#[doc(hidden)]
impl<T: Scalar> Atomic<T> {
    #[inline(always)]
    pub fn assign_in_kernel(&self, value: T) {
        self.native_store(value, Order::RELAXED);
    }

    #[inline(always)]
    pub fn update_in_kernel<V: Scalar>(&self, op: Op, value: V, apply: impl Fn(T, V) -> T) {
        self.native_update(Some(op), value, Order::RELAXED, apply);
    }
}

#[doc(hidden)]
impl<T: Scalar> Volatile<T> {
    #[inline(always)]
    pub fn assign_in_kernel(&self, value: T) {
        self.store(value);
    }

    #[inline(always)]
    pub fn update_in_kernel<V>(&self, _: Op, value: V, apply: impl Fn(T, V) -> T) {
        self.store(apply(self.load(), value));
    }
}

/// The same memory as cells of this type.
pub(crate) fn retyped(memory: &Value, cell: &'static ElementType) -> Lowered {
    let mut slice = memory.slice();
    slice.pointer = Expr::Op(Op::Bitcast, ir::Type::Pointer(cell), [slice.pointer].into());
    Ok(Value::Slice(slice))
}
