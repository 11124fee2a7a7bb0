//! Merges, searches, multisets and joins.

use std::collections::BTreeMap;

use gridstride::f16;
use gridstride::primitives::{
    Ascending, Compare, Descending, Join, JoinKind, join, lower_bounds, merge, merge_pairs,
    set_difference, set_intersection, set_symmetric_difference, set_union, upper_bounds,
};

use super::*;
use crate::support::assert_fails;

/// Compares without the lowest bit, which so shows where an equal key came from.
#[device]
#[derive(Clone, Copy)]
pub struct ByHalf;

#[device]
impl Compare<u32> for ByHalf {
    fn precedes(self, a: u32, b: u32) -> bool {
        a >> 1 < b >> 1
    }
}

/// Two sorted sequences with `len` keys in all: the first even, the second odd.
fn two_sorted(rng: &mut Rng, len: usize) -> (Vec<u32>, Vec<u32>) {
    let (keys, share) = (sorted_numbers(rng, len), [0, 1, 8, 15, 16][rng.usize(..5)]);
    let (a, b): (Vec<_>, Vec<_>) = keys.into_iter().partition(|_| rng.u8(..16) < share);
    (a.into_iter().map(|it| it & !1).collect(), b.into_iter().map(|it| it | 1).collect())
}

/// For each key, `copies(in a, in b)` says how many of each set's the result has.
fn multiset(a: &[u32], b: &[u32], copies: fn(usize, usize) -> (usize, usize)) -> Vec<u32> {
    let mut counts = BTreeMap::<u32, [usize; 2]>::new();
    a.iter().chain(b).for_each(|key| counts.entry(key & !1).or_default()[*key as usize & 1] += 1);
    let keys = |(key, [m, n]): (u32, [usize; 2])| {
        [vec![key; copies(m, n).0], vec![key | 1; copies(m, n).1]].concat()
    };
    counts.into_iter().flat_map(keys).collect()
}

on_every_device!(
    fn a_merge_is_stable(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let (a, b) = two_sorted(rng, len);
            let mut expected = Vec::from_iter(a.iter().chain(&b).copied().zip(0_u64..));
            expected.sort_by_key(|pair| pair.0 >> 1);
            let (keys, values): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
            let numbers =
                [0..a.len() as u64, a.len() as u64..len as u64].map(|it| buffer(device, it));
            let (a, b) = (buffer(device, a), buffer(device, b));

            let mut out = output(device, len);
            merge(device, &a, &b, ByHalf, &mut out)?;
            assert_same(&out.to_vec()?, &keys);
            let mut out = (output(device, len), output(device, len));
            merge_pairs(
                device,
                (&a, &numbers[0]),
                (&b, &numbers[1]),
                ByHalf,
                (&mut out.0, &mut out.1),
            )?;
            assert_same(&out.0.to_vec()?, &keys);
            assert_same(&out.1.to_vec()?, &values);
            Ok(())
        })?;
    }

    fn cuts_are_found_far_from_their_guesses(device: &Device) {
        // The sequences take turns in stretches of very different lengths.
        let (len, mut rng) = (size(device, 14_000, 1_000_000), Rng::with_seed(4));
        let (mut sides, mut next) = ([Vec::new(), Vec::new()], 0);
        while next < len {
            let end = len.min(next + (rng.u32(..len / 4) >> rng.u32(..16)));
            sides[rng.usize(..2)].extend(next..end);
            next = end;
        }
        let ([a, b], mut out) = (sides.map(|it| buffer(device, it)), output(device, len as usize));
        merge(device, &a, &b, Ascending, &mut out)?;
        assert_same(&out.to_vec()?, &Vec::from_iter(0..len));
    }

    fn a_sorted_search_finds_what_bisection_does(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let (haystack, needles) = two_sorted(rng, len);
            let bounds = |counts: fn(u32, u32) -> bool| {
                let bound =
                    |needle: &u32| haystack.partition_point(|key| counts(key >> 1, needle >> 1));
                Vec::from_iter(needles.iter().map(bound))
            };
            let (keys, sought) =
                (buffer(device, haystack.clone()), buffer(device, needles.clone()));
            let mut out = buffer(device, vec![usize::MAX; needles.len()]);
            lower_bounds(device, &keys, &sought, ByHalf, &mut out)?;
            assert_same(&out.to_vec()?, &bounds(|key, needle| key < needle));
            upper_bounds(device, &keys, &sought, ByHalf, &mut out)?;
            assert_same(&out.to_vec()?, &bounds(|key, needle| key <= needle));
            Ok(())
        })?;
    }

    fn multisets_count_their_copies(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let (a, b) = two_sorted(rng, len);
            let (x, y, mut out) =
                (buffer(device, a.clone()), buffer(device, b.clone()), output(device, len));
            let count = set_union(device, &x, &y, ByHalf, &mut out)?;
            assert_same(&first(&out, &count), &multiset(&a, &b, |m, n| (m, n.saturating_sub(m))));
            let count = set_intersection(device, &x, &y, ByHalf, &mut out)?;
            assert_same(&first(&out, &count), &multiset(&a, &b, |m, n| (m.min(n), 0)));
            let count = set_difference(device, &x, &y, ByHalf, &mut out)?;
            assert_same(&first(&out, &count), &multiset(&a, &b, |m, n| (m.saturating_sub(n), 0)));
            let count = set_symmetric_difference(device, &x, &y, ByHalf, &mut out)?;
            let expected = multiset(&a, &b, |m, n| (m.saturating_sub(n), n.saturating_sub(m)));
            assert_same(&first(&out, &count), &expected);
            Ok(())
        })?;
    }

    fn a_join_pairs_equal_keys(device: &Device) {
        let kinds = [JoinKind::Inner, JoinKind::Left, JoinKind::Right, JoinKind::Outer];
        let most = size(device, 200, 6000);
        let sizes = [(0, 0), (0, 5), (5, 0), (most, most / 7), (most / 2, most)];
        for (seed, (kind, sizes)) in kinds.iter().flat_map(|it| sizes.map(|n| (*it, n))).enumerate()
        {
            let (device, mut rng) = (reseeded(device, seed as u64), Rng::with_seed(seed as u64));
            let [left, right] = [sizes.0, sizes.1].map(|len| {
                let mut keys = Vec::from_iter((0..len).map(|_| rng.u32(..most as u32)));
                keys.sort_unstable();
                keys
            });
            let mut expected = Vec::new();
            for (i, key) in left.iter().enumerate() {
                let (before, equal) = (expected.len(), |j: &usize| right[*j] >> 1 == key >> 1);
                expected.extend((0..right.len()).filter(equal).map(|j| (i, j)));
                if expected.len() == before && matches!(kind, JoinKind::Left | JoinKind::Outer) {
                    expected.push((i, Join::NONE));
                }
            }
            if matches!(kind, JoinKind::Right | JoinKind::Outer) {
                let is_alone = |j: &usize| left.iter().all(|key| key >> 1 != right[*j] >> 1);
                expected.extend((0..right.len()).filter(is_alone).map(|j| (Join::NONE, j)));
            }
            let rows =
                join(&device, &buffer(&device, left), &buffer(&device, right), ByHalf, kind)?;
            let found = Vec::from_iter(rows.left.to_vec()?.into_iter().zip(rows.right.to_vec()?));
            assert_same(&found, &expected);
        }
    }

    fn nans_are_merged_last(device: &Device) {
        let halves = |values: [f32; 3]| buffer(device, values.map(f16::from_f32));
        let (a, b, mut out) =
            (halves([1.0, -0.0, f32::NAN]), halves([2.0, 0.0, -3.0]), output(device, 6));
        merge(device, &a, &b, Descending, &mut out)?;
        let expected = [2.0, 1.0, -0.0, 0.0, -3.0, f32::NAN].map(f16::from_f32);
        assert_eq!(words(&out.to_vec()?), words(&expected));
    }

    fn keys_that_are_not_sorted_are_a_fault(device: &Device) {
        let (stream, len) = (device.new_stream()?, size(device, 500, 20_000));
        let good = buffer(device, (0..len as u32).map(|i| 3 * i));
        // One pair out of order, in each thread of a tile and at each cut.
        for at in (1..len).step_by(size(device, 8, 64)).chain([len - 1]) {
            let mut keys = Vec::from_iter((0..len as u32).map(|i| 3 * i + 1));
            keys.swap(at - 1, at);
            let (bad, mut out) = (buffer(device, keys), output(device, 2 * len));
            let (a, b) = if at % 3 == 0 { (&bad, &good) } else { (&good, &bad) };
            let outcome = set_union(&stream, a, b, Ascending, &mut out).and_then(|_| stream.wait());
            assert_fails(outcome, "the keys are not sorted");
        }
        let noise = buffer(device, (0..len as u32).map(|i| i.wrapping_mul(2_654_435_761)));
        let outcome =
            lower_bounds(&stream, &noise, &noise, ByHalf, &mut output::<usize>(device, len));
        assert_fails(outcome.and_then(|()| stream.wait()), "the keys are not sorted");
    }
);
