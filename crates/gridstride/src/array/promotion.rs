//! The dtype of a result: as the Array API standard says, and as NumPy does where that is silent.

use super::Number;
use crate::DType;

/// Each holds the values of those before it, roughly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Bool,
    Int,
    Float,
    Complex,
}

impl Kind {
    pub fn of(dtype: DType) -> Self {
        match dtype {
            _ if dtype.is_complex() => Self::Complex,
            _ if dtype.is_float() => Self::Float,
            _ if dtype.is_integer() => Self::Int,
            _ => Self::Bool,
        }
    }

    pub fn default_dtype(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::Int => DType::I64,
            Self::Float => DType::F64,
            Self::Complex => DType::C128,
        }
    }
}

/// Whether each value of `from` is one of `to`. As in NumPy, `F64` is taken to hold every integer.
pub fn can_cast(from: DType, to: DType) -> bool {
    let (from_size, to_size) = (from.real().size(), to.real().size());
    match (Kind::of(from), Kind::of(to)) {
        _ if from == to => true,
        (from, to) if from > to => false,
        (Kind::Bool, _) => true,
        (Kind::Int, Kind::Int) => {
            to_size > from_size && (to.is_signed_integer() || !from.is_signed_integer())
        }
        (Kind::Int, _) => to_size > from_size || to.real() == DType::F64,
        _ => to_size > from_size || to.real() == from,
    }
}

/// The least dtype that both can be cast to.
pub fn promote_types(a: DType, b: DType) -> DType {
    let holds_both = |dtype: &DType| can_cast(a, *dtype) && can_cast(b, *dtype);
    [a, b].iter().chain(DType::ALL).copied().find(holds_both).unwrap_or(DType::C128)
}

/// The dtype for arrays of these `dtypes` beside these `numbers`, unless there is neither. A number
/// matters only if it is of a higher kind, as a float is beside integers.
pub fn result_type(dtypes: &[DType], numbers: &[Number]) -> Option<DType> {
    // Floats go first, so that `U8` and `I8` do not make `F16` any wider.
    let (floats, others) =
        dtypes.iter().partition::<Vec<DType>, _>(|it| Kind::of(**it) >= Kind::Float);
    let strong = floats.into_iter().chain(others).reduce(promote_types);
    match (strong, numbers.iter().map(|number| number.kind()).max()) {
        (Some(strong), Some(Kind::Complex)) if strong.is_float() => {
            Some(promote_types(strong, DType::C64))
        }
        (strong, Some(weak)) if strong.is_none_or(|it| Kind::of(it) < weak) => {
            Some(weak.default_dtype())
        }
        (strong, _) => strong,
    }
}

/// The least floating-point dtype that holds this one.
pub fn floating(dtype: DType) -> DType {
    if dtype.part().is_float() { dtype } else { promote_types(dtype, DType::F16) }
}

/// This dtype if it is a floating-point one, and else `F64`.
pub fn inexact(dtype: DType) -> DType {
    if dtype.part().is_float() { dtype } else { DType::F64 }
}

/// The dtype of a sum or a product.
pub fn of_total(dtype: DType) -> DType {
    match dtype {
        _ if dtype.part().is_float() => dtype,
        _ if dtype.is_integer() && !dtype.is_signed_integer() => DType::U64,
        _ => DType::I64,
    }
}

/// `F64`, or `C128` for a complex dtype.
pub fn double(dtype: DType) -> DType {
    promote_types(dtype, DType::F64)
}
