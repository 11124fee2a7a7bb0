//! Scans on several threads, with bits that do not depend on their number.
//!
//! In each round, pieces are scanned side by side into memory that stays in the cache. Then each
//! gets what comes before it, and is rounded into the output.

use gridstride_lang::Element;
use gridstride_lang::param::RawSlice;
use gridstride_lang::reducer::{Reducer, Scan};

use super::{Split, launch, reserved_vec};
use crate::Result;

const PIECE_BYTES: usize = 32 << 10;
const PIECES: usize = 128;

/// Scans `item(index)` into `out`, and returns the total. Each index comes once.
///
/// # Safety
///
/// `out` is in host memory, and nothing else uses it.
#[inline(always)]
pub unsafe fn scan<T: Element, R: Reducer<T::Widened>>(
    kernel: &'static str,
    Scan { reducer, is_inclusive }: Scan<R>,
    out: RawSlice<T>,
    item: impl Fn(usize) -> T::Widened + Copy + Sync,
) -> Result<T::Widened> {
    let piece = PIECE_BYTES / size_of::<T::Widened>().max(1);
    let mut memory = reserved_vec::<T::Widened>(out.len.min(PIECES * piece))?;
    let sums = RawSlice { pointer: memory.as_mut_ptr(), len: 0 };
    let (mut total, mut starts) = (reducer.identity(), Vec::new());
    for first in (0..out.len).step_by(PIECES * piece) {
        let len = (out.len - first).min(PIECES * piece);
        let split = Split { len: len.div_ceil(piece), least: 1, weight: piece.min(len) };
        let range = move |number: usize| number * piece..len.min((number + 1) * piece);
        launch(
            kernel,
            split,
            (),
            #[inline(always)]
            move |numbers| {
                for number in numbers {
                    let mut sum = reducer.identity();
                    for offset in range(number) {
                        sum = reducer.combine(sum, item(first + offset));
                        // SAFETY: the memory has room for a round, and pieces are disjoint.
                        unsafe { { sums }.pointer.add(offset).write(sum) };
                    }
                }
            },
        )?;
        // SAFETY: every sum of the round has been written.
        let sums: &[T::Widened] = unsafe { std::slice::from_raw_parts(sums.pointer, len) };
        starts.clear();
        super::catch(kernel, || {
            for sums in sums.chunks(piece) {
                starts.push(total);
                total = reducer.combine(total, sums[sums.len() - 1]);
            }
        })?;
        let starts = &starts[..];
        launch(
            kernel,
            split,
            (),
            #[inline(always)]
            move |numbers| {
                for number in numbers {
                    let (start, range) = (starts[number], range(number));
                    // SAFETY: the caller's promise, and pieces are disjoint.
                    let out = unsafe {
                        std::slice::from_raw_parts_mut(
                            { out }.pointer.add(first + range.start),
                            range.len(),
                        )
                    };
                    out[0] = T::from_widened(start);
                    for (result, sum) in
                        out[usize::from(!is_inclusive)..].iter_mut().zip(&sums[range])
                    {
                        *result = T::from_widened(reducer.combine(start, *sum));
                    }
                }
            },
        )?;
    }
    Ok(total)
}
