//! The table of element-wise operations. The kernels, the Rust routines and the Python functions are
//! all made from it.

/// Calls `$each!` with every operation: its doc, name, operands and [`Rule`](super::Rule), a body
/// in the kernel language for each class of dtypes that it takes, and its derivatives.
///
/// Those are in terms of the routines, and mean nothing to this crate. Each gives one operand's gradient
/// from `g`, that of the result `y`, and only the values that it names are saved for it. With none, the
/// result counts as a constant.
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
            [|g, x| g * x.sign()?.conjugated()]
        /// The inverse cosine.
        acos(x) Floating { float -> T = x.acos(); double -> C = complex::acos(x); }
            [|g, x| (-g)? / complement(x)?.sqrt()]
        /// The inverse hyperbolic cosine.
        acosh(x) Floating { float -> T = x.acosh(); double -> C = complex::acosh(x); }
            [|g, x| g / ((x - 1)?.sqrt()? * (x + 1)?.sqrt())]
        /// The sum.
        add(x1, x2) Same { bool -> bool = x1 | x2; real -> T = x1 + x2; complex -> Complex<T> = x1 + x2; }
            [|g| Ok(g.clone()), |g| Ok(g.clone())]
        /// The inverse sine.
        asin(x) Floating { float -> T = x.asin(); double -> C = complex::turned(x, |z| complex::asinh(z)); }
            [|g, x| g / complement(x)?.sqrt()]
        /// The inverse hyperbolic sine.
        asinh(x) Floating { float -> T = x.asinh(); double -> C = complex::asinh(x); }
            [|g, x| g / (x.square()? + 1)?.sqrt()]
        /// The inverse tangent.
        atan(x) Floating { float -> T = x.atan(); double -> C = complex::turned(x, |z| complex::atanh(z)); }
            [|g, x| g / (x.square()? + 1)]
        /// The angle of the point whose ordinate is `x1` and whose abscissa is `x2`.
        atan2(x1, x2) Floating { float -> T = x1.atan2(x2); } [
            |g, x1, x2| { let r = divisor(&xp::hypot(x1, x2)?)?; g * (x2 / &r) / r },
            |g, x1, x2| { let r = divisor(&xp::hypot(x1, x2)?)?; -g * (x1 / &r)? / r },
        ]
        /// The inverse hyperbolic tangent.
        atanh(x) Floating { float -> T = x.atanh(); double -> C = complex::atanh(x); }
            [|g, x| g / complement(x)]
        /// The bits that both have.
        bitwise_and(x1, x2) Same { bool -> bool = x1 & x2; int -> T = x1 & x2; } []
        /// Every bit inverted.
        bitwise_invert(x) Same { bool -> bool = !x; int -> T = !x; } []
        /// `x1`, shifted left by `x2` bits. A shift by the width or more leaves none.
        bitwise_left_shift(x1, x2) Same { int -> T = if real::is_within(x2) { x1 << x2 } else { T::ZERO }; } []
        /// The bits that either has.
        bitwise_or(x1, x2) Same { bool -> bool = x1 | x2; int -> T = x1 | x2; } []
        /// `x1`, shifted right by `x2` bits, with its sign.
        bitwise_right_shift(x1, x2) Same { int -> T = real::shift_right(x1, x2); } []
        /// The bits that only one has.
        bitwise_xor(x1, x2) Same { bool -> bool = x1 ^ x2; int -> T = x1 ^ x2; } []
        /// The least whole number that is not below `x`.
        ceil(x) Same { bool -> bool = x; int -> T = x; float -> T = x.ceil(); } []
        /// The complex conjugate.
        conj(x) Same { scalar -> T = x; complex -> Complex<T> = x.conj(); }
            [|g| g.conjugated()]
        /// The magnitude of `x1` with the sign of `x2`.
        copysign(x1, x2) Floating { float -> T = x1.copysign(x2); }
            [|g, x1, y| g * x1.sign() * y.sign()?]
        /// The cosine.
        cos(x) Floating { float -> T = x.cos(); double -> C = complex::cosh(complex::times_i(x)); }
            [|g, x| -g * x.sin()?]
        /// The hyperbolic cosine.
        cosh(x) Floating { float -> T = x.cosh(); double -> C = complex::cosh(x); }
            [|g, x| g * x.sinh()]
        /// The quotient.
        divide(x1, x2) Division { float -> T = x1 / x2; complex -> Complex<T> = x1 / x2; }
            [|g, x2| g / x2, |g, x1, x2| -g / x2 * (x1 / x2)?]
        /// Whether they are equal.
        equal(x1, x2) Comparison { scalar -> bool = x1 == x2; complex -> bool = x1 == x2; } []
        /// The error function.
        erf(x) Floating { float -> T = x.erf(); }
            [|g, x| g * ((-x.square()?)?.exp()? * FRAC_2_SQRT_PI)]
        /// The exponential.
        exp(x) Floating { float -> T = x.exp(); double -> C = complex::exp(x); }
            [|g, y| g * y]
        /// `exp(x) - 1`, which is accurate near zero.
        expm1(x) Floating { float -> T = x.exp_m1(); double -> C = complex::expm1(x); }
            [|g, x| g * x.exp()]
        /// The greatest whole number that is not above `x`.
        floor(x) Same { bool -> bool = x; int -> T = x; float -> T = x.floor(); } []
        /// The quotient, rounded down. An integer that is divided by zero gives zero.
        floor_divide(x1, x2) Same { int -> T = real::divide_ints(x1, x2).0; float -> T = real::floor_divide(x1, x2); } []
        /// Whether `x1` is above `x2`.
        greater(x1, x2) Comparison { scalar -> bool = x1 > x2; } []
        /// Whether `x1` is at least `x2`.
        greater_equal(x1, x2) Comparison { scalar -> bool = x1 >= x2; } []
        /// The square root of the sum of the squares, none of which overflows.
        hypot(x1, x2) Floating { float -> T = x1.hypot(x2); }
            [|g, x1, y| g * (x1 / divisor(y)), |g, x2, y| g * (x2 / divisor(y))]
        /// The imaginary part.
        imag(x) Same { real -> T = T::ZERO; complex -> T = x.im; }
            [|g| xp::multiply(g, -Complex::<f64>::I)]
        /// Whether it is neither infinite nor NaN.
        isfinite(x) Same {
            bool -> bool = true; int -> bool = true; float -> bool = x.is_finite();
            complex -> bool = x.re.is_finite() & x.im.is_finite();
        } []
        /// Whether it is infinite.
        isinf(x) Same {
            bool -> bool = false; int -> bool = false; float -> bool = x.is_infinite();
            complex -> bool = x.re.is_infinite() | x.im.is_infinite();
        } []
        /// Whether it is NaN.
        isnan(x) Same { scalar -> bool = x != x; complex -> bool = x != x; } []
        /// Whether `x1` is below `x2`.
        less(x1, x2) Comparison { scalar -> bool = x1 < x2; } []
        /// Whether `x1` is at most `x2`.
        less_equal(x1, x2) Comparison { scalar -> bool = x1 <= x2; } []
        /// The natural logarithm.
        log(x) Floating { float -> T = x.ln(); double -> C = complex::log(x); }
            [|g, x| g / x]
        /// The logarithm to base 10.
        log10(x) Floating { float -> T = x.log10(); double -> C = complex::log(x).scale(LOG10_E); }
            [|g, x| g / (x * LN_10)]
        /// `log(1 + x)`, which is accurate near zero.
        log1p(x) Floating { float -> T = x.ln_1p(); double -> C = complex::log1p(x); }
            [|g, x| g / (x + 1)]
        /// The logarithm to base 2.
        log2(x) Floating { float -> T = x.log2(); double -> C = complex::log(x).scale(LOG2_E); }
            [|g, x| g / (x * LN_2)]
        /// `log(exp(x1) + exp(x2))`, in which nothing overflows.
        logaddexp(x1, x2) Floating { float -> T = real::logaddexp(x1, x2); }
            [|g, x1, x2| g * share(x1, x2), |g, x1, x2| g * share(x2, x1)]
        /// Whether both are true.
        logical_and(x1, x2) Logical { bool -> bool = x1 & x2; } []
        /// Whether it is false.
        logical_not(x) Logical { bool -> bool = !x; } []
        /// Whether either is true.
        logical_or(x1, x2) Logical { bool -> bool = x1 | x2; } []
        /// Whether only one is true.
        logical_xor(x1, x2) Logical { bool -> bool = x1 ^ x2; } []
        /// The greater, or a NaN if there is one.
        maximum(x1, x2) Same { scalar -> T = if (x1 > x2) | (x1 != x1) { x1 } else { x2 }; } [
            |g, x1, x2| if_chosen(g, xp::greater(x1, x2), [x1, x2]),
            |g, x1, x2| if_chosen(g, xp::greater(x2, x1), [x2, x1]),
        ]
        /// The lesser, or a NaN if there is one.
        minimum(x1, x2) Same { scalar -> T = if (x1 < x2) | (x1 != x1) { x1 } else { x2 }; } [
            |g, x1, x2| if_chosen(g, xp::less(x1, x2), [x1, x2]),
            |g, x1, x2| if_chosen(g, xp::less(x2, x1), [x2, x1]),
        ]
        /// The product.
        multiply(x1, x2) Same { bool -> bool = x1 & x2; real -> T = x1 * x2; complex -> Complex<T> = x1 * x2; }
            [|g, x2| g * x2, |g, x1| g * x1]
        /// `-x`.
        negative(x) Same { real -> T = -x; complex -> Complex<T> = -x; }
            [|g| -g]
        /// The next value of the dtype after `x1`, towards `x2`.
        nextafter(x1, x2) Floating { stored -> T = real::nextafter(x1, x2); }
            [|g| Ok(g.clone())]
        /// Whether they differ.
        not_equal(x1, x2) Comparison { scalar -> bool = x1 != x2; complex -> bool = x1 != x2; } []
        /// `+x`.
        positive(x) Same { real -> T = x; complex -> Complex<T> = x; }
            [|g| Ok(g.clone())]
        /// `x1` to the power of `x2`. An integer has no negative powers.
        pow(x1, x2) Same {
            int -> T = real::int_power(x1, x2); float -> T = real::power(x1, x2);
            double -> C = complex::power(x1, x2);
        } [
            |g, x1, x2| g * x2 * xp::pow(x1, xp::where_(&xp::logical_or(x1, x2)?, (x2 - 1)?, 1)?)?,
            |g, x1, x2| g * xp::pow(x1, x2) * xp::where_(x1, x1, 1)?.log()?,
        ]
        /// The real part.
        real(x) Same { scalar -> T = x; complex -> T = x.re; }
            [|g| Ok(g.clone())]
        /// `1 / x`.
        reciprocal(x) Division { float -> T = x.recip(); complex -> Complex<T> = x.inv(); }
            [|g, y| -g * y * y]
        /// What `floor_divide` leaves, which has the sign of `x2`.
        remainder(x1, x2) Same { int -> T = real::divide_ints(x1, x2).1; float -> T = real::remainder(x1, x2); }
            [|g| Ok(g.clone()), |g, x1, x2| -g * xp::floor_divide(x1, x2)?]
        /// The nearest whole number, and of two the even one.
        round(x) Same {
            int -> T = x; float -> T = x.round_ties_even();
            complex -> Complex<T> = Complex::new(x.re.round_ties_even(), x.im.round_ties_even());
        } []
        /// -1, 0 or 1; or a complex number divided by its magnitude.
        sign(x) Same { real -> T = if x == T::ZERO { T::ZERO } else { x.signum() }; double -> C = complex::sign(x); } [
            |g, x| if x.dtype.is_complex() {
                xp::multiply((g * x.sign())?.imag()?, Complex::<f64>::I)? / divisor(x)
            } else {
                g.imag()
            },
        ]
        /// Whether the sign bit is set.
        signbit(x) Floating { stored -> bool = x.is_sign_negative(); } []
        /// The sine.
        sin(x) Floating { float -> T = x.sin(); double -> C = complex::turned(x, |z| complex::sinh(z)); }
            [|g, x| g * x.cos()]
        /// The hyperbolic sine.
        sinh(x) Floating { float -> T = x.sinh(); double -> C = complex::sinh(x); }
            [|g, x| g * x.cosh()]
        /// The square root.
        sqrt(x) Floating { float -> T = x.sqrt(); double -> C = complex::sqrt(x); }
            [|g, y| (g * 0.5)? / y]
        /// `x * x`.
        square(x) Same { real -> T = x * x; complex -> Complex<T> = x * x; }
            [|g, x| (g * x)? * 2]
        /// The difference.
        subtract(x1, x2) Same { real -> T = x1 - x2; complex -> Complex<T> = x1 - x2; }
            [|g| Ok(g.clone()), |g| -g]
        /// The tangent.
        tan(x) Floating { float -> T = x.tan(); double -> C = complex::turned(x, |z| complex::tanh(z)); }
            [|g, y| g * (y.square()? + 1)]
        /// The hyperbolic tangent.
        tanh(x) Floating { float -> T = x.tanh(); double -> C = complex::tanh(x); }
            [|g, y| g * complement(y)]
        /// The nearest whole number towards zero.
        trunc(x) Same { bool -> bool = x; int -> T = x; float -> T = x.trunc(); } []
    } };
}

/// The same for the operations that only routines use.
#[doc(hidden)]
#[macro_export]
macro_rules! for_each_inner_op {
    ($each:ident) => { $each! {
        /// The complex number with these parts.
        from_parts(re, im) Floating { float -> Complex<T> = Complex::new(re, im); }
            [|g| g.real(), |g| g.imag()?.negative()]
        /// 64 random bits, which depend only on these three numbers.
        random_bits(seed, stream, index) Same {
            word -> u64 = Philox::new(seed).stream(stream).word(index as usize);
        } []
        /// `x`, or zero if that is greater.
        relu(x) Floating { float -> T = if x <= T::ZERO { T::ZERO } else { x }; }
            [|g, y| xp::where_(&xp::less_equal(y, 0)?, 0, g)]
        /// `limit` times the fraction with these 128 bits, rounded down. A limit of 0 stands for 2⁶⁴.
        scale_fraction(high, low, limit) Same { word -> u64 = real::scale_fraction(high, low, limit); } []
        /// `1 / (1 + exp(-x))`.
        sigmoid(x) Floating { float -> T = (T::ONE + (-x).exp()).recip(); }
            [|g, y| g * y * (1 - y)?]
    } };
}
