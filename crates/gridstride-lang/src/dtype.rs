//! The types of an array's elements, as run-time values.

use std::fmt;

use crate::element::ElementType;
use crate::{Complex, Element, ScalarType, bf16, f16};

macro_rules! dtypes {
    ($($variant:ident $name:literal $ty:ty: $part:ident;)*) => {
        /// The type of an array's elements. It prints as its name in the Array API standard.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`, which is `", stringify!($ty), "` in Rust.")] $variant,)*
        }

        impl DType {
            /// Every dtype.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in the Array API standard.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            #[doc(hidden)]
            pub const fn element(self) -> &'static ElementType {
                match self { $(Self::$variant => <$ty>::ELEMENT,)* }
            }

            /// The type of an element, or of each of its two parts.
            #[doc(hidden)]
            pub const fn part(self) -> ScalarType {
                match self { $(Self::$variant => ScalarType::$part,)* }
            }
        }

        $(
            impl sealed::Sealed for $ty {}

            impl HasDType for $ty {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}

dtypes! {
    Bool "bool" bool: Bool;
    I8 "int8" i8: I8;
    I16 "int16" i16: I16;
    I32 "int32" i32: I32;
    I64 "int64" i64: I64;
    U8 "uint8" u8: U8;
    U16 "uint16" u16: U16;
    U32 "uint32" u32: U32;
    U64 "uint64" u64: U64;
    F16 "float16" f16: F16;
    BF16 "bfloat16" bf16: BF16;
    F32 "float32" f32: F32;
    F64 "float64" f64: F64;
    C64 "complex64" Complex<f32>: F32;
    C128 "complex128" Complex<f64>: F64;
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that an array can hold.
pub trait HasDType: Element + sealed::Sealed {
    /// This type as a value.
    const DTYPE: DType;
}

impl DType {
    /// The size of an element in bytes.
    pub const fn size(self) -> usize {
        self.element().size
    }

    /// Whether this is an integer, with or without a sign.
    pub const fn is_integer(self) -> bool {
        self.part().is_int()
    }

    /// Whether this is an integer with a sign.
    pub const fn is_signed_integer(self) -> bool {
        self.part().is_signed()
    }

    /// Whether this is a real floating-point type.
    pub const fn is_float(self) -> bool {
        self.part().is_float() && !self.is_complex()
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// The type of each part of a complex type, or else this type.
    #[must_use]
    pub const fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }

    /// The type that arithmetic on this one is done in: `F32` for the half types.
    #[must_use]
    pub const fn wide(self) -> Self {
        if self.part().is_half() { Self::F32 } else { self }
    }

    #[doc(hidden)]
    pub fn of(element: &ElementType) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.element() == element)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
