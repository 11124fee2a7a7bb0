//! Rust's operators on arrays. Each gives a `Result`, which can itself be an operand beside an array.

use std::ops;

use crate::array::{self, Array, Result};

macro_rules! binary {
    ($($trait:ident $method:ident $routine:ident,)*) => {$(
        binary!(@ $trait $method $routine: Array);
        binary!(@ $trait $method $routine: &Array);
        binary!(@ $trait $method $routine: Array, Array; Array, &Array; &Array, Array; &Array, &Array);
    )*};
    (@ $trait:ident $method:ident $routine:ident: $array:ty) => {
        // With one type of integer and one of float, a literal needs no suffix.
        binary!(@ $trait $method $routine: $array, i64; i64, $array; $array, f64; f64, $array);

        impl ops::$trait<Result<Array>> for $array {
            type Output = Result<Array>;

            fn $method(self, other: Result<Array>) -> Result<Array> {
                array::$routine(self, other?)
            }
        }

        impl ops::$trait<$array> for Result<Array> {
            type Output = Result<Array>;

            fn $method(self, other: $array) -> Result<Array> {
                array::$routine(self?, other)
            }
        }
    };
    (@ $trait:ident $method:ident $routine:ident: $($left:ty, $right:ty);*) => {$(
        impl ops::$trait<$right> for $left {
            type Output = Result<Array>;

            fn $method(self, other: $right) -> Result<Array> {
                array::$routine(self, other)
            }
        }
    )*};
}

binary! {
    Add add add, Sub sub subtract, Mul mul multiply, Div div divide, Rem rem remainder,
    BitAnd bitand bitwise_and, BitOr bitor bitwise_or, BitXor bitxor bitwise_xor,
    Shl shl bitwise_left_shift, Shr shr bitwise_right_shift,
}

macro_rules! unary {
    ($($trait:ident $method:ident $routine:ident for $array:ty,)*) => {$(
        impl ops::$trait for $array {
            type Output = Result<Array>;

            fn $method(self) -> Result<Array> {
                self.$routine()
            }
        }
    )*};
}

unary! {
    Neg neg negative for Array, Neg neg negative for &Array,
    Not not bitwise_invert for Array, Not not bitwise_invert for &Array,
}
