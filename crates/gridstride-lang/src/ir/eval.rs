//! The IR's operations on words, computed by the same functions as native kernels use.

use super::{Op, Type};
use crate::{Float, Int, Num, Scalar, ScalarType, bf16, f16};

/// An operation on up to three words.
pub type Evaluate = fn(u64, u64, u64) -> u64;

/// Evaluates `$body` with `$alias` as the Rust type for `$ty`.
macro_rules! with_type {
    ($ty:expr, $alias:ident in integers, $body:expr) => {
        with_type!($ty, $alias in [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64], $body)
    };
    ($ty:expr, $alias:ident in all, $body:expr) => {
        match $ty {
            ty if ty.is_int() => with_type!(ty, $alias in integers, $body),
            ty => with_type!(ty, $alias in [Bool bool, F16 f16, BF16 bf16, F32 f32, F64 f64], $body),
        }
    };
    ($ty:expr, $alias:ident in [$($variant:ident $rust:ty),*], $body:expr) => {
        match $ty {
            $(ScalarType::$variant => { type $alias = $rust; $body })*
            other => unreachable!("the verifier refuses this operation on {other}"),
        }
    };
}

/// Makes an [`Evaluate`] of an expression over operands of type `T`.
macro_rules! lift {
    (|$a:ident| $body:expr) => {
        lift!(|$a, _b, _c| $body)
    };
    (|$a:ident, $b:ident| $body:expr) => {
        lift!(|$a, $b, _c| $body)
    };
    (|$a:ident, $b:ident, $c:ident| $body:expr) => {
        |a, b, c| {
            let ($a, $b, $c) = (T::from_word(a), T::from_word(b), T::from_word(c));
            $body.to_word()
        }
    };
}

/// The function for `op`, whose first operand has type `operand`. What a pointer is, and so the
/// arithmetic on one, is up to the back end.
pub fn evaluator(op: Op, operand: Type, result: Type) -> Evaluate {
    let ty = operand.scalar();
    match op {
        Op::Select => |condition, a, b| if condition != 0 { a } else { b },
        Op::Bitcast => |a, _, _| a,
        Op::Maths(function) => with_type!(ty, T in [F32 f32, F64 f64], function.on_words::<T>()),
        Op::CountOnes => |a, _, _| a.count_ones().into(),
        Op::LeadingZeros => with_type!(ty, T in [U32 u32, U64 u64], lift!(|a| a.leading_zeros())),
        Op::ReverseBits => with_type!(ty, T in [U32 u32, U64 u64], lift!(|a| a.reverse_bits())),
        Op::And => |a, b, _| a & b,
        Op::Or => |a, b, _| a | b,
        Op::Xor => |a, b, _| a ^ b,
        Op::Not if ty == ScalarType::Bool => |a, _, _| a ^ 1,
        Op::Cast => with_type!(ty, T in all, cast::<T>(result.scalar())),
        _ if op.compares() => with_type!(ty, T in all, comparison::<T>(op)),
        _ if ty.is_int() => with_type!(ty, T in integers, integer::<T>(op)),
        _ => with_type!(ty, T in [F32 f32, F64 f64], float::<T>(op)),
    }
}

fn cast<T: Scalar>(to: ScalarType) -> Evaluate {
    with_type!(to, To in all, lift!(|a| a.cast::<To>()))
}

fn comparison<T: Scalar>(op: Op) -> Evaluate {
    match op {
        Op::Eq => lift!(|a, b| (a == b)),
        Op::Ne => lift!(|a, b| (a != b)),
        Op::Lt => lift!(|a, b| (a < b)),
        Op::Le => lift!(|a, b| (a <= b)),
        Op::Gt => lift!(|a, b| (a > b)),
        _ => lift!(|a, b| (a >= b)),
    }
}

fn integer<T: Int>(op: Op) -> Evaluate {
    match op {
        Op::Not => lift!(|a| (!a)),
        Op::Shl => |a, bits, _| T::from_word(a).native_shl(bits as u32).to_word(),
        Op::Shr => |a, bits, _| T::from_word(a).native_shr(bits as u32).to_word(),
        _ => arithmetic::<T>(op),
    }
}

fn float<T: Float>(op: Op) -> Evaluate {
    match op {
        Op::Sqrt => lift!(|a| a.native_sqrt()),
        Op::MulAdd => lift!(|a, b, c| a.native_mul_add(b, c)),
        _ => arithmetic::<T>(op),
    }
}

fn arithmetic<T: Num>(op: Op) -> Evaluate {
    match op {
        Op::Add => lift!(|a, b| a.native_add(b)),
        Op::Sub => lift!(|a, b| a.native_sub(b)),
        Op::Mul => lift!(|a, b| a.native_mul(b)),
        Op::Div => lift!(|a, b| a.native_div(b)),
        Op::Rem => lift!(|a, b| a.native_rem(b)),
        Op::Neg => lift!(|a| a.native_neg()),
        Op::Abs => lift!(|a| a.native_abs()),
        _ => unreachable!("the verifier refuses {op:?} on {}", T::TYPE),
    }
}
