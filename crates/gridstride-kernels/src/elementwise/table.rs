//! The table of element-wise operations. The kernels, the Rust routines and the Python functions are
//! all made from it.

/// Calls `$each!` with every operation: its doc, name, operands and [`Rule`](super::Rule), and a body
/// in the kernel language for each class of dtypes that it takes.
///
/// | Class | `T` | The operands |
/// |---|---|---|
/// | `bool`, `int` | | `T` |
/// | `float` | `f32` or `f64` | `T`, also for the half types |
/// | `stored` | any float | `T` |
/// | `real`, `scalar` | `int` or `float`; those or `bool` | `T` |
/// | `complex` | `f32` or `f64` | `Complex<T>` |
/// | `double` | `f64` | `Complex<f64>`, also for `complex64` |
#[doc(hidden)]
#[macro_export]
macro_rules! for_each_op {
    ($each:ident) => { $each! {
        /// The magnitude.
        abs(x) Same { bool -> bool = x; real -> T = x.abs(); complex -> T = x.norm(); }
        /// The inverse cosine.
        acos(x) Floating { float -> T = x.acos(); double -> C = complex::acos(x); }
        /// The inverse hyperbolic cosine.
        acosh(x) Floating { float -> T = x.acosh(); double -> C = complex::acosh(x); }
        /// The sum.
        add(x1, x2) Same { bool -> bool = x1 | x2; real -> T = x1 + x2; complex -> Complex<T> = x1 + x2; }
        /// The inverse sine.
        asin(x) Floating { float -> T = x.asin(); double -> C = complex::turned(x, |z| complex::asinh(z)); }
        /// The inverse hyperbolic sine.
        asinh(x) Floating { float -> T = x.asinh(); double -> C = complex::asinh(x); }
        /// The inverse tangent.
        atan(x) Floating { float -> T = x.atan(); double -> C = complex::turned(x, |z| complex::atanh(z)); }
        /// The angle of the point whose ordinate is `x1` and whose abscissa is `x2`.
        atan2(x1, x2) Floating { float -> T = x1.atan2(x2); }
        /// The inverse hyperbolic tangent.
        atanh(x) Floating { float -> T = x.atanh(); double -> C = complex::atanh(x); }
        /// The bits that both have.
        bitwise_and(x1, x2) Same { bool -> bool = x1 & x2; int -> T = x1 & x2; }
        /// Every bit inverted.
        bitwise_invert(x) Same { bool -> bool = !x; int -> T = !x; }
        /// `x1`, shifted left by `x2` bits. A shift by the width or more leaves none.
        bitwise_left_shift(x1, x2) Same { int -> T = if real::is_within(x2) { x1 << x2 } else { T::ZERO }; }
        /// The bits that either has.
        bitwise_or(x1, x2) Same { bool -> bool = x1 | x2; int -> T = x1 | x2; }
        /// `x1`, shifted right by `x2` bits, with its sign.
        bitwise_right_shift(x1, x2) Same { int -> T = real::shift_right(x1, x2); }
        /// The bits that only one has.
        bitwise_xor(x1, x2) Same { bool -> bool = x1 ^ x2; int -> T = x1 ^ x2; }
        /// The least whole number that is not below `x`.
        ceil(x) Same { bool -> bool = x; int -> T = x; float -> T = x.ceil(); }
        /// The complex conjugate.
        conj(x) Same { scalar -> T = x; complex -> Complex<T> = x.conj(); }
        /// The magnitude of `x1` with the sign of `x2`.
        copysign(x1, x2) Floating { float -> T = x1.copysign(x2); }
        /// The cosine.
        cos(x) Floating { float -> T = x.cos(); double -> C = complex::cosh(complex::times_i(x)); }
        /// The hyperbolic cosine.
        cosh(x) Floating { float -> T = x.cosh(); double -> C = complex::cosh(x); }
        /// The quotient.
        divide(x1, x2) Division { float -> T = x1 / x2; complex -> Complex<T> = x1 / x2; }
        /// Whether they are equal.
        equal(x1, x2) Comparison { scalar -> bool = x1 == x2; complex -> bool = x1 == x2; }
        /// The error function.
        erf(x) Floating { float -> T = x.erf(); }
        /// The exponential.
        exp(x) Floating { float -> T = x.exp(); double -> C = complex::exp(x); }
        /// `exp(x) - 1`, which is accurate near zero.
        expm1(x) Floating { float -> T = x.exp_m1(); double -> C = complex::expm1(x); }
        /// The greatest whole number that is not above `x`.
        floor(x) Same { bool -> bool = x; int -> T = x; float -> T = x.floor(); }
        /// The quotient, rounded down. An integer that is divided by zero gives zero.
        floor_divide(x1, x2) Same { int -> T = real::divide_ints(x1, x2).0; float -> T = real::floor_divide(x1, x2); }
        /// Whether `x1` is above `x2`.
        greater(x1, x2) Comparison { scalar -> bool = x1 > x2; }
        /// Whether `x1` is at least `x2`.
        greater_equal(x1, x2) Comparison { scalar -> bool = x1 >= x2; }
        /// The square root of the sum of the squares, none of which overflows.
        hypot(x1, x2) Floating { float -> T = x1.hypot(x2); }
        /// The imaginary part.
        imag(x) Same { real -> T = T::ZERO; complex -> T = x.im; }
        /// Whether it is neither infinite nor NaN.
        isfinite(x) Same {
            bool -> bool = true; int -> bool = true; float -> bool = x.is_finite();
            complex -> bool = x.re.is_finite() & x.im.is_finite();
        }
        /// Whether it is infinite.
        isinf(x) Same {
            bool -> bool = false; int -> bool = false; float -> bool = x.is_infinite();
            complex -> bool = x.re.is_infinite() | x.im.is_infinite();
        }
        /// Whether it is NaN.
        isnan(x) Same { scalar -> bool = x != x; complex -> bool = x != x; }
        /// Whether `x1` is below `x2`.
        less(x1, x2) Comparison { scalar -> bool = x1 < x2; }
        /// Whether `x1` is at most `x2`.
        less_equal(x1, x2) Comparison { scalar -> bool = x1 <= x2; }
        /// The natural logarithm.
        log(x) Floating { float -> T = x.ln(); double -> C = complex::log(x); }
        /// The logarithm to base 10.
        log10(x) Floating { float -> T = x.log10(); double -> C = complex::log(x).scale(LOG10_E); }
        /// `log(1 + x)`, which is accurate near zero.
        log1p(x) Floating { float -> T = x.ln_1p(); double -> C = complex::log1p(x); }
        /// The logarithm to base 2.
        log2(x) Floating { float -> T = x.log2(); double -> C = complex::log(x).scale(LOG2_E); }
        /// `log(exp(x1) + exp(x2))`, in which nothing overflows.
        logaddexp(x1, x2) Floating { float -> T = real::logaddexp(x1, x2); }
        /// Whether both are true.
        logical_and(x1, x2) Logical { bool -> bool = x1 & x2; }
        /// Whether it is false.
        logical_not(x) Logical { bool -> bool = !x; }
        /// Whether either is true.
        logical_or(x1, x2) Logical { bool -> bool = x1 | x2; }
        /// Whether only one is true.
        logical_xor(x1, x2) Logical { bool -> bool = x1 ^ x2; }
        /// The greater, or a NaN if there is one.
        maximum(x1, x2) Same { scalar -> T = if (x1 > x2) | (x1 != x1) { x1 } else { x2 }; }
        /// The lesser, or a NaN if there is one.
        minimum(x1, x2) Same { scalar -> T = if (x1 < x2) | (x1 != x1) { x1 } else { x2 }; }
        /// The product.
        multiply(x1, x2) Same { bool -> bool = x1 & x2; real -> T = x1 * x2; complex -> Complex<T> = x1 * x2; }
        /// `-x`.
        negative(x) Same { real -> T = -x; complex -> Complex<T> = -x; }
        /// The next value of the dtype after `x1`, towards `x2`.
        nextafter(x1, x2) Floating { stored -> T = real::nextafter(x1, x2); }
        /// Whether they differ.
        not_equal(x1, x2) Comparison { scalar -> bool = x1 != x2; complex -> bool = x1 != x2; }
        /// `+x`.
        positive(x) Same { real -> T = x; complex -> Complex<T> = x; }
        /// `x1` to the power of `x2`. An integer has no negative powers.
        pow(x1, x2) Same {
            int -> T = real::int_power(x1, x2); float -> T = real::power(x1, x2);
            double -> C = complex::power(x1, x2);
        }
        /// The real part.
        real(x) Same { scalar -> T = x; complex -> T = x.re; }
        /// `1 / x`.
        reciprocal(x) Division { float -> T = x.recip(); complex -> Complex<T> = x.inv(); }
        /// What `floor_divide` leaves, which has the sign of `x2`.
        remainder(x1, x2) Same { int -> T = real::divide_ints(x1, x2).1; float -> T = real::remainder(x1, x2); }
        /// The nearest whole number, and of two the even one.
        round(x) Same {
            int -> T = x; float -> T = x.round_ties_even();
            complex -> Complex<T> = Complex::new(x.re.round_ties_even(), x.im.round_ties_even());
        }
        /// -1, 0 or 1; or a complex number divided by its magnitude.
        sign(x) Same { real -> T = if x == T::ZERO { T::ZERO } else { x.signum() }; double -> C = complex::sign(x); }
        /// Whether the sign bit is set.
        signbit(x) Floating { stored -> bool = x.is_sign_negative(); }
        /// The sine.
        sin(x) Floating { float -> T = x.sin(); double -> C = complex::turned(x, |z| complex::sinh(z)); }
        /// The hyperbolic sine.
        sinh(x) Floating { float -> T = x.sinh(); double -> C = complex::sinh(x); }
        /// The square root.
        sqrt(x) Floating { float -> T = x.sqrt(); double -> C = complex::sqrt(x); }
        /// `x * x`.
        square(x) Same { real -> T = x * x; complex -> Complex<T> = x * x; }
        /// The difference.
        subtract(x1, x2) Same { real -> T = x1 - x2; complex -> Complex<T> = x1 - x2; }
        /// The tangent.
        tan(x) Floating { float -> T = x.tan(); double -> C = complex::turned(x, |z| complex::tanh(z)); }
        /// The hyperbolic tangent.
        tanh(x) Floating { float -> T = x.tanh(); double -> C = complex::tanh(x); }
        /// The nearest whole number towards zero.
        trunc(x) Same { bool -> bool = x; int -> T = x; float -> T = x.trunc(); }
    } };
}
