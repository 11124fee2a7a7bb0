//! The reductions that can close a formula.

use gridstride_lang::reducer::{And, Max, MaxAt, Min, MinAt, Or, Product, Sum};
use gridstride_lang::{Complex, Num};
use gridstride_macros::device;
use gridstride_runtime::formula::{Reduction, ScalarFunction};

use crate::{DType, with_dtype};

/// A way to reduce values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Reduce {
    Sum,
    Product,
    Min,
    Max,
    All,
    Any,
    /// The first index of the least value, or of a NaN.
    ArgMin,
    ArgMax,
}

#[device]
fn pair<T: Num>(value: T, index: i64) -> (T, usize) {
    (value, index as usize)
}

#[device]
fn index<T: Num>(pair: (T, usize)) -> i64 {
    pair.1 as i64
}

macro_rules! ordered {
    ($dtype:expr, $body:expr) => {
        with_dtype!($dtype, T in [I64 i64, U64 u64, F32 f32, F64 f64] => &const { $body })
    };
}

macro_rules! arithmetic {
    ($dtype:expr, $reducer:expr) => {
        with_dtype!($dtype, T in [I64 i64, F32 f32, F64 f64, C64 Complex<f32>, C128 Complex<f64>] => {
            &const { Reduction::new::<T, _>($reducer) }
        })
    };
}

impl Reduce {
    /// Whether it gives an index.
    pub fn finds_index(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }

    /// The dtype in which it combines values of this one. Integers wrap alike in any that is wider.
    pub(super) fn combines_in(self, dtype: DType) -> DType {
        match (self, dtype) {
            (Self::All | Self::Any, _) => DType::Bool,
            (Self::Min | Self::Max | Self::ArgMin | Self::ArgMax, DType::U64) => dtype,
            _ if dtype.part().is_float() => dtype.wide(),
            _ => DType::I64,
        }
    }

    pub(super) fn reduction(self, dtype: DType) -> &'static Reduction {
        match self {
            Self::Sum => arithmetic!(dtype, Sum),
            Self::Product => arithmetic!(dtype, Product),
            Self::Min => ordered!(dtype, Reduction::new::<T, _>(Min)),
            Self::Max => ordered!(dtype, Reduction::new::<T, _>(Max)),
            Self::All => &const { Reduction::new::<bool, _>(And) },
            Self::Any => &const { Reduction::new::<bool, _>(Or) },
            Self::ArgMin => ordered!(dtype, Reduction::new::<(T, usize), _>(MinAt)),
            Self::ArgMax => ordered!(dtype, Reduction::new::<(T, usize), _>(MaxAt)),
        }
    }
}

/// The function that pairs a value with its index, and the one that takes the index back.
pub fn pairing(dtype: DType) -> [&'static ScalarFunction; 2] {
    [
        ordered!(dtype, ScalarFunction::binary(pair::on_device::<T>)),
        ordered!(dtype, ScalarFunction::unary(index::on_device::<T>)),
    ]
}
