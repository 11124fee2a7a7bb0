//! Picks vector instructions at run time.

use crate::Lazy;

/// A set of vector instructions.
#[derive(Clone, Copy)]
pub enum Level {
    /// What every processor of the target has. On Arm that includes NEON.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Level {
    /// The best that this processor has.
    #[inline]
    pub fn detect() -> Self {
        static LEVEL: Lazy<Level> = Lazy::new(Level::ask_processor);
        *LEVEL
    }

    fn ask_processor() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use std::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("f16c") && has!("bmi1") && has!("bmi2") {
                let wide =
                    has!("avx512f") && has!("avx512vl") && has!("avx512bw") && has!("avx512dq");
                return if wide { Self::Avx512 } else { Self::Avx2 };
            }
        }
        Self::Baseline
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline if cfg!(target_arch = "x86_64") => "SSE2",
            Self::Baseline if cfg!(target_arch = "aarch64") => "NEON",
            Self::Baseline => "no vector instructions",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => "AVX2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => "AVX-512",
        }
    }
}

/// Runs `work`, compiled for the best set of vectors. That reaches only the code that is inlined
/// into it, so `work` and what it calls must be `#[inline(always)]`.
///
/// A debug build vectorises nothing, so it compiles `work` once, in a third of the time.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    if cfg!(debug_assertions) {
        return work();
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2")]
    fn avx2<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f,avx512vl,avx512bw,avx512dq,fma,f16c,bmi1,bmi2")]
    fn avx512<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    match Level::detect() {
        Level::Baseline => work(),
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the features were just detected.
        Level::Avx2 => unsafe { avx2(work) },
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the features were just detected.
        Level::Avx512 => unsafe { avx512(work) },
    }
}

/// Asks for these bytes to be brought into the cache. They need not exist.
#[inline(always)]
pub fn prefetch(start: *const u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..bytes).step_by(super::ALIGNMENT) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 has the instruction, which never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_add(offset).cast()) };
    }
    _ = (start, bytes);
}
