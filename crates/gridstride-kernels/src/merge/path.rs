//! The merge path (Odeh, Green, Mwassi, Shmueli and Birk, 2012).
//!
//! A merge of two sequences is a path through a grid, with one step for each item. Where the path
//! crosses a diagonal can be found by bisection, with no merging. So the steps can be dealt out
//! evenly, first to tiles and then to their threads, however the keys are distributed.

use gridstride_lang::Int;
use gridstride_macros::device;

/// A point on a merge path: how many items of each sequence come before it.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// Of the first.
    pub a: usize,
    /// Of the second.
    pub b: usize,
}

/// The first index in `start..end` for which `holds` does not, or else `end`. It holds for none
/// after that.
#[device]
pub fn partition_point<I: Int>(mut start: I, mut end: I, holds: impl Fn(I) -> bool) -> I {
    while start < end {
        let middle = start + ((end - start) >> 1_u32);
        let is_further = holds(middle);
        start = if is_further { middle + I::ONE } else { start };
        end = if is_further { end } else { middle };
    }
    start
}

/// As [`partition_point()`] from 0, in a time that grows with the result and not with `end`.
#[device]
pub fn gallop(end: usize, holds: impl Fn(usize) -> bool) -> usize {
    let mut reach = 1;
    while reach <= end && holds(reach - 1) {
        reach *= 2;
    }
    partition_point(reach / 2, end.min(reach - 1), holds)
}

/// How many of the first `steps` of a merge take an item of `a`. `takes_b(i, j)` says whether item
/// `j` of `b` goes before item `i` of `a`.
///
/// Whatever `takes_b` says, it is asked only about items that exist, and the result is a point of
/// the grid.
#[device]
pub fn merge_path<I: Int>(steps: I, (a_len, b_len): (I, I), takes_b: impl Fn(I, I) -> bool) -> I {
    let (least, most) = (steps - steps.min(b_len), steps.min(a_len));
    partition_point(least, most, |i| !takes_b(i, steps - I::ONE - i))
}
