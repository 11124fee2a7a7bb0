//! The element-wise routines: a method for each operation with one operand, and a function for each
//! with two.

use gridstride_kernels::for_each_op;

use super::ops::{self, Op};
use crate::DType;
use crate::array::promotion::Kind;
use crate::array::trace::fused;
use crate::array::{Array, ArrayLike, Number, Operand, Result, eager, ensure};

/// Refuses at once what a kernel would find, on a GPU only at the next wait.
#[inline]
pub fn check(op: &'static Op, operands: &[Operand<'_>]) -> Result<()> {
    if let (true, [Operand::Array(base), Operand::Number(Number::Int(exponent))]) =
        (std::ptr::eq(op, &ops::pow), operands)
    {
        ensure!(
            *exponent >= 0 || Kind::of(base.dtype) > Kind::Int,
            Value,
            "pow: an integer has no negative powers"
        );
    }
    Ok(())
}

#[inline]
pub fn apply(op: &'static Op, operands: &[Operand<'_>]) -> Result<Array> {
    check(op, operands)?;
    match operands {
        // A CPU's vectors would compute the general power as well.
        [base @ Operand::Array(x), Operand::Number(exponent)]
            if std::ptr::eq(op, &ops::pow)
                && !x.is_traced()
                && x.dtype.is_float()
                && matches!(exponent, Number::Int(2) | Number::Float(2.0)) =>
        {
            eager::apply(&ops::square, &[*base])
        }
        _ => eager::apply(op, operands),
    }
}

macro_rules! unary {
    ($(#[$doc:meta])* $name:ident($x:ident)) => {
        $(#[$doc])*
        pub fn $name(&self) -> Result<Self> {
            apply(&ops::$name, &[Operand::Array(self)])
        }
    };
    ($($other:tt)*) => {};
}

macro_rules! binary {
    ($(#[$doc:meta])* $name:ident($x1:ident, $x2:ident)) => {
        $(#[$doc])*
        pub fn $name($x1: impl ArrayLike, $x2: impl ArrayLike) -> Result<Array> {
            apply(&ops::$name, &[$x1.operand(), $x2.operand()])
        }
    };
    ($($other:tt)*) => {};
}

macro_rules! routines {
    ($($(#[$doc:meta])* $name:ident $args:tt $rule:ident $bodies:tt $partials:tt)*) => {
        /// Element-wise operations. The operand is called `x`.
        impl Array {
            $(unary!($(#[$doc])* $name $args);)*
        }

        pub mod binary {
            use super::{Array, ArrayLike, Result, apply, ops};

            $(binary!($(#[$doc])* $name $args);)*
        }
    };
}
for_each_op!(routines);

macro_rules! in_place {
    ($($method:ident $name:ident $sign:literal,)*) => {
        /// Updates in place. They are right also if `other` shares elements with this array.
        impl Array {$(
            #[doc = concat!("`self ", $sign, " other`.")]
            pub fn $method(&self, other: impl ArrayLike) -> Result<()> {
                crate::array::raw::update(&ops::$name, self, other.operand())
            }
        )*}
    };
}

in_place! {
    add_in_place add "+=", subtract_in_place subtract "-=", multiply_in_place multiply "*=",
    divide_in_place divide "/=",
}

/// `x1` where `condition` is true, and `x2` elsewhere.
pub fn where_(condition: &Array, x1: impl ArrayLike, x2: impl ArrayLike) -> Result<Array> {
    apply(&ops::where_, &[Operand::Array(condition), x1.operand(), x2.operand()])
}

/// The complex numbers with these parts, which are `F32` or `F64`.
pub fn from_parts(re: impl ArrayLike, im: impl ArrayLike) -> Result<Array> {
    apply(&ops::from_parts, &[re.operand(), im.operand()])
}

impl Array {
    /// The complex conjugate, which for a real array is that itself.
    pub(crate) fn conjugated(&self) -> Result<Self> {
        if self.dtype.is_complex() { self.conj() } else { Ok(self.clone()) }
    }

    /// The elements, raised to `min` and then lowered to `max`. They keep their dtype, unless they are
    /// integers and a bound is a float.
    pub fn clip(&self, min: Option<Operand<'_>>, max: Option<Operand<'_>>) -> Result<Self> {
        let mut dtype = self.dtype;
        let mut limit = |bound: Option<Operand<'_>>| match bound {
            Some(Operand::Number(number)) if number.kind() > Kind::of(dtype) => {
                dtype = number.default_dtype()
            }
            Some(Operand::Array(array)) if Kind::of(array.dtype) > Kind::of(dtype) => {
                dtype = crate::array::promote_types(dtype, array.dtype);
            }
            _ => {}
        };
        limit(min);
        limit(max);
        let [low, high] = [min, max].map(|bound| bound.and_then(Operand::array).unwrap_or(self));
        fused("clip", [self, low, high], |[x, ..]| {
            let mut x = x.astype(dtype)?;
            for (op, bound) in [(&ops::maximum, min), (&ops::minimum, max)] {
                x = match bound {
                    Some(bound) => apply(op, &[Operand::Array(&x), within(bound, dtype)])?,
                    None => x,
                };
            }
            if dtype.is_integer() && x.dtype != dtype {
                let range = crate::array::int_range(dtype);
                x = binary::minimum(
                    binary::maximum(x, Number::Int(*range.start()))?,
                    Number::Int(*range.end()),
                )?;
            }
            x.astype(dtype)?.copy()
        })
    }
}

/// An integer bound beyond the range of an integer dtype means the end of that range.
fn within(bound: Operand<'_>, dtype: DType) -> Operand<'_> {
    match bound {
        Operand::Number(Number::Int(value)) if dtype.is_integer() => {
            let range = crate::array::int_range(dtype);
            Operand::Number(Number::Int(value.clamp(*range.start(), *range.end())))
        }
        other => other,
    }
}
