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
    let mut total = reducer.identity();
    let (groups, rest) = values.as_chunks_mut::<GROUP>();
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

/// Combines `before` with each of `values`.
#[inline(always)]
pub fn add_before<V: Element>(reducer: impl Reducer<V>, before: V, values: &mut [V]) {
    for value in values {
        *value = reducer.combine(before, *value);
    }
}
