//! From a dtype to its Rust type.

/// Evaluates `$body` with `$alias` as the Rust type for `$dtype`, if that is among those listed.
#[doc(hidden)]
#[macro_export]
macro_rules! with_dtype {
    ($dtype:expr, $alias:ident in [$($variant:ident $ty:ty),*] => $body:expr, else $otherwise:expr) => {
        match $dtype {
            $($crate::DType::$variant => { type $alias = $ty; $body })*
            #[allow(unreachable_patterns)]
            _ => $otherwise,
        }
    };
    ($dtype:expr, $alias:ident in $types:tt => $body:expr) => {
        $crate::with_dtype!($dtype, $alias in $types => $body, else unreachable!("no kernel takes {}", $dtype))
    };
}

/// The same with `T`, for a float dtype.
#[doc(hidden)]
#[macro_export]
macro_rules! with_float {
    ($dtype:expr, $body:expr) => {
        $crate::with_dtype!($dtype, T in [
            F16 gridstride_lang::f16, BF16 gridstride_lang::bf16, F32 f32, F64 f64
        ] => $body)
    };
}
