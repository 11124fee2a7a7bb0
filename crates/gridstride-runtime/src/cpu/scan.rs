//! Scans on one thread.

use gridstride_lang::Element;
use gridstride_lang::reducer::{Reducer, Scan};

/// How many values are scanned on their own. The processor overlaps several such groups, where one
/// running total would have each step wait for the last.
const GROUP: usize = 8;

/// Replaces each of `values` with the scan's result for it, and returns their total.
#[inline(always)]
pub fn scan_in_place<V: Element, R: Reducer<V>>(scan: Scan<R>, values: &mut [V]) -> V {
    let reducer = scan.reducer;
    if scan.is_reversed.0 {
        values.reverse();
    }
    let (mut total, (groups, rest)) = (reducer.identity(), values.as_chunks_mut::<GROUP>());
    #[cfg(target_arch = "x86_64")]
    let groups = if x86::add_up::<V, R>(&mut total, groups) { &mut [] } else { groups };
    for group in groups {
        let mut sum = group[0];
        group[0] = reducer.combine(total, sum);
        for value in &mut group[1..] {
            sum = reducer.combine(sum, *value);
            *value = reducer.combine(total, sum);
        }
        total = group[GROUP - 1];
    }
    for value in rest {
        total = reducer.combine(total, *value);
        *value = total;
    }
    if !scan.is_inclusive.0 && !values.is_empty() {
        values.copy_within(..values.len() - 1, 1);
        values[0] = reducer.identity();
    }
    if scan.is_reversed.0 {
        values.reverse();
    }
    total
}

/// Sums of 32-bit numbers, with a group in one vector. No compiler finds these shuffles by itself.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::any::TypeId;
    use std::arch::x86_64::*;

    use gridstride_lang::reducer::Sum;
    use gridstride_lang::{Element, ScalarType};

    use super::super::simd::Level;
    use super::GROUP;

    /// Scans the groups onto `total`, if these are such sums and the processor has the vectors.
    #[inline(always)]
    pub fn add_up<V: Element, R: 'static>(total: &mut V, groups: &mut [[V; GROUP]]) -> bool {
        if TypeId::of::<R>() != TypeId::of::<Sum>() || matches!(Level::detect(), Level::Baseline) {
            return false;
        }
        let (total, start, len) =
            ((&raw mut *total).cast(), groups.as_mut_ptr().cast(), groups.len());
        // SAFETY: the level has the instructions, and a value has 32 bits.
        unsafe {
            match V::ELEMENT.as_scalar() {
                Some(ScalarType::F32) => scan::<true>(total, start, len),
                Some(ScalarType::I32 | ScalarType::U32) => scan::<false>(total, start, len),
                _ => return false,
            }
        }
        true
    }

    #[target_feature(enable = "avx2")]
    unsafe fn scan<const IS_FLOAT: bool>(total: *mut i32, groups: *mut __m256i, len: usize) {
        let add = |a, b| match IS_FLOAT {
            true => {
                _mm256_castps_si256(_mm256_add_ps(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b)))
            }
            false => _mm256_add_epi32(a, b),
        };
        // SAFETY: there is a total, and this many groups.
        unsafe {
            let mut before = _mm256_set1_epi32(*total);
            for group in (0..len).map(|k| groups.add(k)) {
                let ones = group.read_unaligned();
                let twos = add(_mm256_slli_si256::<4>(ones), ones);
                let fours = add(_mm256_slli_si256::<8>(twos), twos);
                let ends = _mm256_shuffle_epi32::<0xff>(fours);
                let eights = add(_mm256_permute2x128_si256::<0x08>(ends, ends), fours);
                group.write_unaligned(add(before, eights));
                before = add(before, _mm256_permutevar8x32_epi32(eights, _mm256_set1_epi32(7)));
            }
            *total = _mm256_cvtsi256_si32(before);
        }
    }
}
