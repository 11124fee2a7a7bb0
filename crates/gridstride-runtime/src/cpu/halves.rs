//! Converts runs of half values to `f32` and back, with the processor's instructions for that.

use std::mem::MaybeUninit;

use gridstride_lang::Scalar;
#[cfg(target_arch = "x86_64")]
use gridstride_lang::ScalarType::{F16, F32};

#[cfg(target_arch = "x86_64")]
use super::simd::Level;
use super::simd::vectorised;

/// Sets each element of `to` to that of `from`, which is as long, as a cast does.
#[inline]
pub fn convert<From: Scalar, To: Scalar>(from: &[From], to: &mut [MaybeUninit<To>]) {
    assert_eq!(from.len(), to.len());
    #[cfg(target_arch = "x86_64")]
    let done = {
        let (len, from, to) = (from.len(), from.as_ptr(), to.as_mut_ptr());
        // SAFETY: the level has the instructions, and the types and the lengths were just checked.
        unsafe {
            match (Level::detect(), From::TYPE, To::TYPE) {
                (Level::Avx512, F16, F32) => x86::widen_16(from.cast(), to.cast(), len),
                (Level::Avx512, F32, F16) => x86::narrow_16(from.cast(), to.cast(), len),
                (Level::Avx2, F16, F32) => x86::widen_8(from.cast(), to.cast(), len),
                (Level::Avx2, F32, F16) => x86::narrow_8(from.cast(), to.cast(), len),
                _ => 0,
            }
        }
    };
    #[cfg(not(target_arch = "x86_64"))]
    let done = 0;
    if done < from.len() {
        vectorised(
            #[inline(always)]
            || {
                for (from, to) in from[done..].iter().zip(&mut to[done..]) {
                    to.write(from.cast());
                }
            },
        );
    }
}

/// Each converts the whole vectors among `len` elements, and returns how many elements those have.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;

    macro_rules! loops {
        ($($name:ident: $feature:literal, $lanes:literal, $from:ty => $to:ty, $convert:expr;)*) => {$(
            #[target_feature(enable = $feature)]
            pub unsafe fn $name(from: *const $from, to: *mut $to, len: usize) -> usize {
                for k in 0..len / $lanes {
                    // SAFETY: both runs have `len` elements.
                    unsafe { to.add(k).write_unaligned($convert(from.add(k).read_unaligned())) };
                }
                len - len % $lanes
            }
        )*};
    }

    loops! {
        widen_8: "f16c", 8, __m128i => __m256, _mm256_cvtph_ps;
        narrow_8: "f16c", 8, __m256 => __m128i, _mm256_cvtps_ph::<NEAREST>;
        widen_16: "avx512f", 16, __m256i => __m512, _mm512_cvtph_ps;
        narrow_16: "avx512f", 16, __m512 => __m256i, _mm512_cvtps_ph::<NEAREST>;
    }
}
