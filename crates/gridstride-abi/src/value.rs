//! The values of attributes.

use std::ffi::{CStr, CString};
use std::fmt;

use crate::sys;

/// The value of an attribute. It prints as Python would spell it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// Yes or no.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A float. Such an attribute also takes an integer.
    Float(f64),
    /// Text without NUL.
    Text(String),
    /// Any number of integers. Such an attribute also takes a single one.
    Ints(Vec<i64>),
    /// Any number of floats. Such an attribute also takes integers, and a single number.
    Floats(Vec<f64>),
}

macro_rules! conversions {
    ($($variant:ident: $($ty:ty),*;)*) => {$($(
        impl From<$ty> for Value {
            fn from(value: $ty) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

conversions! {
    Bool: bool;
    Int: i32, i64, u32;
    Float: f32, f64;
    Text: &str, String;
    Ints: &[i64], Vec<i64>;
    Floats: &[f64], Vec<f64>;
}

impl<const N: usize> From<[i64; N]> for Value {
    fn from(values: [i64; N]) -> Self {
        Self::Ints(values.into())
    }
}

impl<const N: usize> From<[f64; N]> for Value {
    fn from(values: [f64; N]) -> Self {
        Self::Floats(values.into())
    }
}

impl Value {
    /// The name of its type, as in Python.
    #[inline]
    pub fn type_name(&self) -> &'static str {
        ["bool", "int", "float", "str", "list[int]", "list[float]"][self.code() as usize]
    }

    /// Its `GS_TYPE_`.
    pub(crate) fn code(&self) -> u32 {
        match self {
            Self::Bool(_) => 0,
            Self::Int(_) => 1,
            Self::Float(_) => 2,
            Self::Text(_) => 3,
            Self::Ints(_) => 4,
            Self::Floats(_) => 5,
        }
    }

    /// The same with the type of `model`, or else itself as the error.
    #[inline]
    pub(crate) fn like(self, model: &Self) -> Result<Self, Self> {
        Ok(match (self, model) {
            (Self::Text(text), _) if text.contains('\0') => return Err(Self::Text(text)),
            (value, _) if value.code() == model.code() => value,
            (Self::Int(it), Self::Float(_)) => Self::Float(it as f64),
            (Self::Int(it), Self::Ints(_)) => Self::Ints(vec![it]),
            (Self::Int(it), Self::Floats(_)) => Self::Floats(vec![it as f64]),
            (Self::Float(it), Self::Floats(_)) => Self::Floats(vec![it]),
            (Self::Ints(all), Self::Floats(_)) => {
                Self::Floats(all.into_iter().map(|it| it as f64).collect())
            }
            (value, _) => return Err(value),
        })
    }

    /// It points into `self`, and into what it adds to `texts`.
    #[inline]
    pub(crate) fn to_raw(&self, texts: &mut Vec<CString>) -> sys::Value {
        let empty = sys::Value::EMPTY;
        match self {
            Self::Bool(it) => sys::Value { integer: (*it).into(), ..empty },
            Self::Int(it) => sys::Value { integer: *it, ..empty },
            Self::Float(it) => sys::Value { real: *it, ..empty },
            Self::Text(it) => sys::Value { text: texts.push_mut(c_string(it)).as_ptr(), ..empty },
            Self::Ints(all) => sys::Value { integers: all.as_ptr(), count: all.len(), ..empty },
            Self::Floats(all) => sys::Value { reals: all.as_ptr(), count: all.len(), ..empty },
        }
    }

    /// `None` if there is no such type.
    ///
    /// # Safety
    ///
    /// The fields for that type are right.
    pub(crate) unsafe fn from_raw(code: u32, raw: &sys::Value) -> Option<Self> {
        // SAFETY: the caller's promise.
        Some(unsafe {
            match code {
                0 => Self::Bool(raw.integer != 0),
                1 => Self::Int(raw.integer),
                2 => Self::Float(raw.real),
                3 => Self::Text(text(raw.text)),
                4 => Self::Ints(sys::items(raw.integers, raw.count).into()),
                5 => Self::Floats(sys::items(raw.reals, raw.count).into()),
                _ => return None,
            }
        })
    }
}

/// Text for C, which cannot hold a NUL.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).expect("it has no NUL")
}

/// A copy of C's text, where null is none.
///
/// # Safety
///
/// It is null, or ends in NUL.
pub(crate) unsafe fn text(start: *const std::ffi::c_char) -> String {
    // SAFETY: the caller's promise.
    let text = (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(it) => f.write_str(if *it { "True" } else { "False" }),
            Self::Int(it) => write!(f, "{it}"),
            Self::Float(it) => write!(f, "{it:?}"),
            Self::Text(it) => write!(f, "{it:?}"),
            Self::Ints(all) => write!(f, "{all:?}"),
            Self::Floats(all) => write!(f, "{all:?}"),
        }
    }
}
