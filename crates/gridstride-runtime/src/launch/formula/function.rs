//! Device functions and reducers with their types erased, so that formulas can be put together at
//! run time. Each is compiled once: as a description for GPUs, and as a loop over a tile for CPUs.

use std::mem::MaybeUninit;
use std::slice;

use gridstride_lang::call::{Call, Function};
use gridstride_lang::element::ElementType;
use gridstride_lang::reducer::Reducer;
use gridstride_lang::{Element, Scalar};
use gridstride_macros::device;

use crate::cpu::{self, Accumulator, vectorised};

/// The most parameters of a [`ScalarFunction`].
pub const MAX_ARITY: usize = 3;

/// A function of a few elements.
pub struct ScalarFunction {
    /// The type of each parameter.
    pub params: &'static [&'static ElementType],
    /// The type of its value.
    pub result: &'static ElementType,
    pub(crate) describe: fn() -> Function,
    /// Fills a tile of this length from the arguments' tiles, which it does not overlap.
    pub(crate) run: unsafe fn([*const u8; MAX_ARITY], *mut u8, usize),
}

/// The one value of a function or a reducer, which was seen to have one.
#[inline(always)]
fn conjure<T: Copy>() -> T {
    const { assert!(size_of::<T>() == 0) };
    // SAFETY: such a type has no bits.
    unsafe { std::mem::zeroed() }
}

macro_rules! constructors {
    ($($name:ident($($arg:ident: $ty:ident $position:tt),*);)*) => {$(
        /// The device function with this twin.
        pub const fn $name<$($ty: Element,)* C, F>(_twin: F) -> Self
        where
            C: Call<Output: Element>,
            F: Fn($($ty),*) -> C + Copy,
        {
            unsafe fn run<$($ty: Element,)* C: Call, F: Fn($($ty),*) -> C + Copy>(
                args: [*const u8; MAX_ARITY],
                out: *mut u8,
                len: usize,
            ) {
                $(let $arg = args[$position].cast::<$ty>();)*
                let out = out.cast::<C::Output>();
                vectorised(
                    #[inline(always)]
                    move || {
                        for k in 0..len {
                            // SAFETY: each tile has `len` elements of its type.
                            unsafe { out.add(k).write(conjure::<F>()($($arg.add(k).read()),*).run()) };
                        }
                    },
                );
            }
            Self {
                params: const { &[$($ty::ELEMENT),*] },
                result: C::Output::ELEMENT,
                describe: C::function,
                run: run::<$($ty,)* C, F>,
            }
        }
    )*};
}

#[device]
fn cast<From: Scalar, To: Scalar>(value: From) -> To {
    value as To
}

impl ScalarFunction {
    constructors! {
        unary(a: A 0);
        binary(a: A 0, b: B 1);
        ternary(a: A 0, b: B 1, c: D 2);
    }

    /// `as`, with the processor's instructions for half types.
    pub const fn cast<From: Scalar, To: Scalar>() -> Self {
        unsafe fn run<From: Scalar, To: Scalar>(
            from: [*const u8; MAX_ARITY],
            to: *mut u8,
            len: usize,
        ) {
            // SAFETY: each tile has `len` elements of its type, and they do not overlap.
            unsafe {
                let to = slice::from_raw_parts_mut(to.cast::<MaybeUninit<To>>(), len);
                cpu::convert(slice::from_raw_parts(from[0].cast::<From>(), len), to);
            }
        }
        Self {
            params: const { &[From::ELEMENT] },
            result: To::ELEMENT,
            describe: || Function::called_by(cast::on_device::<From, To>),
            run: run::<From, To>,
        }
    }
}

/// A [`Reducer`] that commutes and has no fields, for one type of value.
pub struct Reduction {
    /// The type of the values.
    pub value: &'static ElementType,
    pub(crate) identity: fn() -> Function,
    pub(crate) combine: fn() -> Function,
    /// Sets this many totals to the identity.
    pub(crate) reset: unsafe fn(*mut u8, usize),
    /// Takes a tile of `[rows, columns]` into a total for each row.
    pub(crate) add_rows: unsafe fn(*mut u8, *const u8, [usize; 2]),
    /// Takes such a tile into a total for each column.
    pub(crate) add_columns: unsafe fn(*mut u8, *const u8, [usize; 2]),
}

impl Reduction {
    /// `reducer`, on values of type `V`.
    pub const fn new<V: Element, R: Reducer<V>>(_reducer: R) -> Self {
        assert!(R::COMMUTES);
        Self {
            value: V::ELEMENT,
            identity: || Function::called_by(|reducer: R| reducer.identity_on_device()),
            combine: || Function::called_by(|(reducer, a): (R, V)| reducer.combine_on_device(a, a)),
            reset: reset::<V, R>,
            add_rows: add_rows::<V, R>,
            add_columns: add_columns::<V, R>,
        }
    }
}

unsafe fn reset<V: Element, R: Reducer<V>>(totals: *mut u8, len: usize) {
    // SAFETY: there is room for `len` totals.
    (0..len).for_each(|k| unsafe { totals.cast::<V>().add(k).write(conjure::<R>().identity()) });
}

unsafe fn add_rows<V: Element, R: Reducer<V>>(
    totals: *mut u8,
    tile: *const u8,
    [rows, columns]: [usize; 2],
) {
    /// A shorter row gains nothing from vectors.
    const LANES: usize = 32;
    let (reducer, totals, tile) = (conjure::<R>(), totals.cast::<V>(), tile.cast::<V>());
    vectorised(
        #[inline(always)]
        move || {
            for row in 0..rows {
                // SAFETY: the tile has this shape, and there is a total for each row.
                unsafe {
                    let (row, total) = (tile.add(row * columns), &mut *totals.add(row));
                    let mut sum = reducer.identity();
                    if columns < LANES {
                        (0..columns).for_each(|k| sum = reducer.combine(sum, *row.add(k)));
                    } else {
                        let mut lanes = Accumulator::<V, R, LANES>::new(reducer);
                        lanes.add_in_order(
                            0..columns,
                            #[inline(always)]
                            |k| *row.add(k),
                        );
                        sum = lanes.total();
                    }
                    *total = reducer.combine(*total, sum);
                }
            }
        },
    );
}

unsafe fn add_columns<V: Element, R: Reducer<V>>(
    totals: *mut u8,
    tile: *const u8,
    [rows, columns]: [usize; 2],
) {
    let (reducer, totals, tile) = (conjure::<R>(), totals.cast::<V>(), tile.cast::<V>());
    vectorised(
        #[inline(always)]
        move || {
            for row in 0..rows {
                for k in 0..columns {
                    // SAFETY: the tile has this shape, and there is a total for each column.
                    unsafe {
                        *totals.add(k) =
                            reducer.combine(*totals.add(k), *tile.add(row * columns + k));
                    }
                }
            }
        },
    );
}
