//! The memory that a primitive takes beside its arguments, as the profile records it.

use std::fs;

use gridstride::primitives::{
    Ascending, merge_sort_pairs, reduce, reduce_axis, scan, scan_axis, select, sort, sort_pairs,
};
use gridstride::{Scan, Sum};
use serde_json::Value;

use super::merge::ByHalf;
use super::select::Below;
use super::*;
use crate::support::{is_child, succeed, this_test};

const SIDE: usize = 2048;
const LEN: usize = SIDE * SIDE;
/// An allocation of this size comes before each call.
const MARK: usize = 12_348;
/// For each call: the bytes of an item of its input, and the most scratch memory in percent of that.
const LIMITS: [(usize, i64); 8] =
    [(4, 1), (4, 1), (4, 1), (4, 1), (4, 1), (4, 110), (8, 110), (12, 110)];

fn make_calls(device: &Device) -> Outcome {
    let (x, wide) = (buffer(device, (0..LEN as u32).rev()), Buffer::<u64>::zeros(device, LEN)?);
    let (mut out, mut values, mut sums) =
        (output(device, LEN), output(device, LEN), output(device, SIDE));
    let (mut wide_out, square) = (output(device, LEN), x.view([SIDE, SIDE])?);
    let mark = || Buffer::<u8>::zeros(device, MARK).map(drop);
    mark().and_then(|()| reduce(device, &x, Sum))?;
    mark().and_then(|()| reduce_axis::<_, u32, 2>(device, square, 0, Sum, &mut sums))?;
    mark().and_then(|()| scan(device, &x, Scan::inclusive(Sum), &mut out))?;
    mark().and_then(|()| scan_axis(device, square, 0, Scan::inclusive(Sum), &mut out))?;
    mark().and_then(|()| select(device, &x, Below(4), &mut out))?;
    mark().and_then(|()| sort(device, &x, Ascending, &mut out))?;
    mark().and_then(|()| sort_pairs(device, (&x, &x), Ascending, (&mut out, &mut values)))?;
    mark()
        .and_then(|()| merge_sort_pairs(device, (&x, &wide), ByHalf, (&mut out, &mut wide_out)))?;
    Ok(device.wait()?)
}

/// The most bytes that these events hold at once.
fn peak(events: &[Value]) -> i64 {
    let change = |event: &Value| {
        event["args"]["bytes"].as_i64().unwrap() * if event["name"] == "free" { -1 } else { 1 }
    };
    let step = |(held, most): (i64, i64), change| (held + change, most.max(held + change));
    events.iter().map(change).fold((0, 0), step).1
}

on_every_device!(
    fn scratch_memory_is_small(device: &Device) {
        // The simulator's tiles are tiny, and a sanitizer's runs short.
        if size(device, true, false) {
            return Ok(());
        }
        if is_child() {
            return make_calls(device);
        }
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("trace.json");
        succeed(this_test().env("GRIDSTRIDE_PROFILE", &path));
        let mut events: Vec<Value> = serde_json::from_slice(&fs::read(path)?)?;
        events.retain(|it| it["cat"] == "memory");
        // A mark is allocated and freed, so every second stretch is a call.
        let calls =
            Vec::from_iter(events.split(|it| it["args"]["bytes"] == MARK).skip(2).step_by(2));
        assert_eq!(calls.len(), LIMITS.len());
        for (number, (call, (size, percent))) in calls.into_iter().zip(LIMITS).enumerate() {
            let (taken, input) = (peak(call), (LEN * size) as i64);
            assert!(
                100 * taken <= percent * input,
                "call {number} takes {taken} bytes for {input}"
            );
            assert!(percent < 100 || taken >= input, "the profile misses call {number}");
        }
    }
);
