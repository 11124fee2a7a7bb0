//! An [`Op`] for each row of the tables.
#![allow(non_upper_case_globals)]

use std::f64::consts::{LOG2_E, LOG10_E};

use gridstride_lang::element::choose;
use gridstride_lang::{Complex, Element, Float, Int, Scalar, bf16, f16};
use gridstride_macros::device;
use gridstride_runtime::formula::ScalarFunction;

use super::complex::{self, C};
use super::{Op, Rule, real};
use crate::{for_each_inner_op, for_each_op, with_dtype};
use gridstride_lang::Philox;

/// Returns from the enclosing function if a class has a body for the dtype.
macro_rules! class {
    (bool $($rest:tt)*) => { class!(@ Scalar, bool, [Bool bool] $($rest)*) };
    (word $($rest:tt)*) => { class!(@ Scalar, u64, [U64 u64] $($rest)*) };
    (int $($rest:tt)*) => {
        class!(@ Int, T, [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64] $($rest)*)
    };
    (float $($rest:tt)*) => { class!(@ Float, T, [F32 f32, F64 f64] $($rest)*) };
    (stored $($rest:tt)*) => { class!(@ Float, T, [F16 f16, BF16 bf16, F32 f32, F64 f64] $($rest)*) };
    (real $($rest:tt)*) => { class!(int $($rest)*); class!(float $($rest)*) };
    (scalar $($rest:tt)*) => { class!(@ Scalar, T, [Bool bool] $($rest)*); class!(real $($rest)*) };
    (complex $($rest:tt)*) => { class!(@ Float, Complex<T>, [C64 f32, C128 f64] $($rest)*) };
    (double $($rest:tt)*) => { class!(@ Float, C, [C128 f64] $($rest)*) };
    (@ $bound:ident, $param:ty, $types:tt $dtype:ident $args:tt -> $output:ty = $body:expr) => {
        class!(@@ $bound, $param, $types $dtype $args $args -> $output = $body)
    };
    (@@ $bound:ident, $param:ty, $types:tt $dtype:ident $args:tt ($($arg:ident),*) -> $output:ty = $body:expr) => {{
        #[device]
        #[allow(unused_variables, clippy::eq_op, clippy::extra_unused_type_parameters)]
        fn body<T: $bound>($($arg: $param),*) -> $output {
            $body
        }
        with_dtype!($dtype, T in $types => return Some(&const { erased!($args body::on_device::<T>) }), else ())
    }};
}

macro_rules! erased {
    (($a:ident) $twin:expr) => {
        ScalarFunction::unary($twin)
    };
    (($a:ident, $b:ident) $twin:expr) => {
        ScalarFunction::binary($twin)
    };
    (($a:ident, $b:ident, $c:ident) $twin:expr) => {
        ScalarFunction::ternary($twin)
    };
}

macro_rules! ops {
    ($($(#[$doc:meta])* $name:ident $args:tt $rule:ident { $($class:ident -> $output:ty = $body:expr;)* } $partials:tt)*) => {$(
        $(#[$doc])*
        pub static $name: Op = Op {
            name: stringify!($name),
            rule: Rule::$rule,
            body: |dtype| {
                $(class!($class dtype $args -> $output = $body);)*
                None
            },
        };
    )*};
}

for_each_op!(ops);
for_each_inner_op!(ops);

#[device]
fn choice<T: Element>(condition: bool, x1: T, x2: T) -> T {
    choose(condition, x1, x2)
}

/// `x1` where the condition holds, and `x2` elsewhere.
pub static where_: Op = Op {
    name: "where",
    rule: Rule::Choice,
    body: |dtype| {
        with_dtype!(dtype, T in [
            Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
            F32 f32, F64 f64, C64 Complex<f32>, C128 C
        ] => Some(&const { ScalarFunction::ternary(choice::on_device::<T>) }), else None)
    },
};
