//! The scalar types as run-time values.

use std::fmt;

use crate::element::{Element, ElementType};
use crate::{bf16, f16};

/// One of the scalar types. `usize` and `isize` are `U64` and `I64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum ScalarType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

impl ScalarType {
    /// The size in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Whether this is a signed integer.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is an integer.
    pub const fn is_int(self) -> bool {
        self.is_signed() || matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether this is `f16` or `bf16`.
    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        self.is_half() || matches!(self, Self::F32 | Self::F64)
    }

    /// The unsigned integer of the same size.
    pub const fn bits(self) -> Self {
        match self.size() {
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            _ => Self::U64,
        }
    }

    /// The type in which launches compute with this one.
    pub const fn compute(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }

    /// Its layout in memory.
    #[doc(hidden)]
    pub const fn element(self) -> &'static ElementType {
        match self {
            Self::Bool => bool::ELEMENT,
            Self::I8 => i8::ELEMENT,
            Self::I16 => i16::ELEMENT,
            Self::I32 => i32::ELEMENT,
            Self::I64 => i64::ELEMENT,
            Self::U8 => u8::ELEMENT,
            Self::U16 => u16::ELEMENT,
            Self::U32 => u32::ELEMENT,
            Self::U64 => u64::ELEMENT,
            Self::F16 => f16::ELEMENT,
            Self::BF16 => bf16::ELEMENT,
            Self::F32 => f32::ELEMENT,
            Self::F64 => f64::ELEMENT,
        }
    }

    /// The bits of the scalar of this type at `pointer`.
    ///
    /// # Safety
    ///
    /// Such a scalar can be read there.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn read(self, pointer: *const u8) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            match self.size() {
                1 => pointer.read().into(),
                2 => pointer.cast::<u16>().read().into(),
                4 => pointer.cast::<u32>().read().into(),
                _ => pointer.cast::<u64>().read(),
            }
        }
    }

    /// Writes the bits of a scalar of this type to `pointer`.
    ///
    /// # Safety
    ///
    /// Such a scalar can be written there.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn write(self, pointer: *mut u8, word: u64) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.size() {
                1 => pointer.write(word as u8),
                2 => pointer.cast::<u16>().write(word as u16),
                4 => pointer.cast::<u32>().write(word as u32),
                _ => pointer.cast::<u64>().write(word),
            }
        }
    }
}

/// The type's name in Rust.
impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
