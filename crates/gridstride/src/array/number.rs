//! Numbers from the host, as operands.

use super::promotion::Kind;
use super::{Array, Result, ensure};
use crate::{Complex, DType, Scalar, bf16, f16};

/// A number that has no dtype of its own, as in Python: it takes that of the arrays beside it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Number {
    Bool(bool),
    Int(i128),
    Float(f64),
    Complex(Complex<f64>),
}

/// An array or a number.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Operand<'a> {
    Array(&'a Array),
    Number(Number),
}

/// What an element-wise operation takes: an [`Array`], a number, or a reference to either.
pub trait ArrayLike {
    /// This as an operand.
    fn operand(&self) -> Operand<'_>;
}

impl ArrayLike for Array {
    fn operand(&self) -> Operand<'_> {
        Operand::Array(self)
    }
}

impl ArrayLike for Operand<'_> {
    fn operand(&self) -> Operand<'_> {
        *self
    }
}

impl ArrayLike for Number {
    fn operand(&self) -> Operand<'_> {
        Operand::Number(*self)
    }
}

impl<T: ArrayLike> ArrayLike for &T {
    fn operand(&self) -> Operand<'_> {
        (**self).operand()
    }
}

macro_rules! numbers {
    ($($($ty:ty),* => |$value:ident| $number:expr;)*) => {$($(
        impl From<$ty> for Number {
            fn from($value: $ty) -> Self {
                $number
            }
        }

        impl ArrayLike for $ty {
            fn operand(&self) -> Operand<'_> {
                Operand::Number((*self).into())
            }
        }
    )*)*};
}

numbers! {
    bool => |value| Self::Bool(value);
    i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => |value| Self::Int(value as i128);
    f16, bf16, f32, f64 => |value| Self::Float(value.cast());
    Complex<f32>, Complex<f64> => |value| Self::Complex(Complex::new(value.re.cast(), value.im.cast()));
}

impl<'a> Operand<'a> {
    #[inline]
    pub(crate) fn array(self) -> Option<&'a Array> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }
}

/// The least and the greatest value of an integer dtype.
pub fn int_range(dtype: DType) -> std::ops::RangeInclusive<i128> {
    let count = 1_i128 << (8 * dtype.size());
    if dtype.is_signed_integer() { -count / 2..=count / 2 - 1 } else { 0..=count - 1 }
}

impl Number {
    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::Bool(_) => Kind::Bool,
            Self::Int(_) => Kind::Int,
            Self::Float(_) => Kind::Float,
            Self::Complex(_) => Kind::Complex,
        }
    }

    /// The dtype that it gets when no array decides.
    pub fn default_dtype(self) -> DType {
        self.kind().default_dtype()
    }

    pub(crate) fn to_complex(self) -> Complex<f64> {
        match self {
            Self::Bool(value) => f64::from(value).into(),
            Self::Int(value) => (value as f64).into(),
            Self::Float(value) => value.into(),
            Self::Complex(value) => value,
        }
    }

    pub(crate) fn to_int(self) -> Option<i128> {
        match self {
            Self::Bool(value) => Some(value.into()),
            Self::Int(value) => Some(value),
            _ => None,
        }
    }

    /// The bits of each part of the nearest element of this dtype. An integer must fit.
    pub(crate) fn to_words(self, name: &str, dtype: DType) -> Result<[u64; 2]> {
        let Complex { re, im } = self.to_complex();
        ensure!(
            self.kind() != Kind::Complex || dtype.is_complex() || dtype == DType::Bool,
            DType,
            "{name}: a complex number does not fit {dtype}"
        );
        Ok(match dtype {
            DType::Bool => [(re != 0.0 || im != 0.0).into(), 0],
            DType::F16 => [re.cast::<f16>().to_word(), 0],
            DType::BF16 => [re.cast::<bf16>().to_word(), 0],
            DType::F32 | DType::C64 => [re, im].map(|part| (part as f32).to_word()),
            DType::F64 | DType::C128 => [re, im].map(f64::to_word),
            _ => {
                ensure!(!re.is_nan(), Value, "{name}: NaN does not fit {dtype}");
                let value = self.to_int().unwrap_or(re as i128);
                let shown = || self.to_int().map_or(format!("{re:?}"), |it| it.to_string());
                ensure!(
                    int_range(dtype).contains(&value),
                    Overflow,
                    "{name}: {} does not fit {dtype}",
                    shown()
                );
                [value as u64 & (u64::MAX >> (64 - 8 * dtype.size())), 0]
            }
        })
    }

    /// The element of this dtype whose parts have these bits.
    pub(crate) fn from_words([re, im]: [u64; 2], dtype: DType) -> Self {
        let unused = 64 - 8 * dtype.part().size();
        match dtype {
            DType::Bool => Self::Bool(re != 0),
            DType::F16 => f16::from_word(re).into(),
            DType::BF16 => bf16::from_word(re).into(),
            DType::F32 => f32::from_word(re).into(),
            DType::F64 => f64::from_word(re).into(),
            DType::C64 => Complex::new(f32::from_word(re), f32::from_word(im)).into(),
            DType::C128 => Complex::new(f64::from_word(re), f64::from_word(im)).into(),
            _ if dtype.is_signed_integer() => ((re << unused) as i64 >> unused).into(),
            _ => re.into(),
        }
    }

    /// The nearest element of a floating-point dtype.
    pub(crate) fn rounded(self, dtype: DType) -> Self {
        self.to_words("", dtype).map_or(self, |words| Self::from_words(words, dtype))
    }
}
