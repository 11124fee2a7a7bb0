//! The maths functions: one table gives the IR's names, the kernels' methods and the native bodies.
//!
//! The common ones are our own and have no branch, so that loops over them vectorise. `libm` has
//! the rest. Either way every CPU gives the same bits.

mod exponential;
mod logarithm;
mod real;
mod single;

use gridstride_macros::device;

use crate::Float;
use crate::ir::Op;

macro_rules! functions {
    ($($variant:ident $name:ident($($other:ident)?) $c_name:literal: $single:expr, $double:expr;)*) => {
        /// A function of one or two floats.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum Function { $($variant),* }

        impl Function {
            /// Its name in C, for `double`.
            pub fn c_name(self) -> &'static str {
                match self { $(Self::$variant => $c_name),* }
            }

            /// The number of its operands.
            pub fn arity(self) -> usize {
                match self { $(Self::$variant => ["self" $(, stringify!($other))?].len()),* }
            }

            /// Its body, on words.
            pub(crate) fn on_words<T: Float + Maths>(self) -> crate::ir::Evaluate {
                match self {
                    $(Self::$variant => |a, _b, _| {
                        $(let $other = T::from_word(_b);)?
                        Maths::$name(T::from_word(a) $(, $other)?).to_word()
                    }),*
                }
            }
        }

        /// The native bodies.
        #[doc(hidden)]
        pub trait Maths: Sized {
            $(fn $name(value: Self $(, $other: Self)?) -> Self;)*
        }

        impl Maths for f32 {
            $(#[inline(always)] fn $name(value: Self $(, $other: Self)?) -> Self { $single(value $(, $other)?) })*
        }

        impl Maths for f64 {
            $(#[inline(always)] fn $name(value: Self $(, $other: Self)?) -> Self { $double(value $(, $other)?) })*
        }

        /// A half type computes in `f32`, and rounds once.
        #[device]
        #[allow(missing_docs)]
        pub trait MathsMethods: Float {$(
            #[lower(|builder, args| builder.apply_op(Op::Maths(Function::$variant), args))]
            fn $name(self $(, $other: Self)?) -> Self {
                Self::from_widened(Maths::$name(self.to_widened() $(, $other.to_widened())?))
            }
        )*}
    };
}

use exponential::{cosh, exp, exp_m1, exp2, sinh, tanh};
use logarithm::{acosh, ln, ln_1p, log2};

functions! {
    Floor floor() "floor": f32::floor, f64::floor;
    Ceil ceil() "ceil": f32::ceil, f64::ceil;
    Trunc trunc() "trunc": f32::trunc, f64::trunc;
    Round round() "round": f32::round, f64::round;
    RoundTiesEven round_ties_even() "rint": f32::round_ties_even, f64::round_ties_even;
    Rsqrt rsqrt() "rsqrt": real::rsqrt, real::rsqrt;
    Cbrt cbrt() "cbrt": libm::cbrtf, libm::cbrt;
    Hypot hypot(other) "hypot": libm::hypotf, libm::hypot;
    Exp exp() "exp": exp, exp;
    Exp2 exp2() "exp2": exp2, exp2;
    ExpM1 exp_m1() "expm1": exp_m1, exp_m1;
    Ln ln() "log": ln, ln;
    Log2 log2() "log2": log2, log2;
    Log10 log10() "log10": single::log10, libm::log10;
    Ln1p ln_1p() "log1p": ln_1p, ln_1p;
    Powf powf(exponent) "pow": single::pow, libm::pow;
    Sin sin() "sin": single::sin, libm::sin;
    Cos cos() "cos": single::cos, libm::cos;
    Tan tan() "tan": libm::tanf, libm::tan;
    Asin asin() "asin": libm::asinf, libm::asin;
    Acos acos() "acos": libm::acosf, libm::acos;
    Atan atan() "atan": libm::atanf, libm::atan;
    Atan2 atan2(x) "atan2": libm::atan2f, libm::atan2;
    Sinh sinh() "sinh": sinh, sinh;
    Cosh cosh() "cosh": cosh, cosh;
    Tanh tanh() "tanh": tanh, tanh;
    Asinh asinh() "asinh": libm::asinhf, libm::asinh;
    Acosh acosh() "acosh": acosh(libm::acoshf), acosh(libm::acosh);
    Atanh atanh() "atanh": libm::atanhf, libm::atanh;
    Erf erf() "erf": single::erf, libm::erf;
    Erfc erfc() "erfc": libm::erfcf, libm::erfc;
    Gamma gamma() "tgamma": libm::tgammaf, libm::tgamma;
}

impl<T: Float> MathsMethods for T {}
