//! Sorts, and the top of each row.

use std::cmp::Ordering;

use gridstride::primitives::{
    Ascending, Compare, Descending, Direction, argsort, argsort_rows, merge_sort, merge_sort_pairs,
    segmented_sort, segmented_sort_pairs, sort, sort_pairs, sort_rows, sort_rows_pairs, top_k,
};
use gridstride::{Offsets, bf16, f16};

use super::merge::ByHalf;
use super::*;
use crate::support::assert_fails;

/// The indices of `keys` in a stable order, in which NaNs come last.
fn stable_order<K: Scalar>(keys: &[K], descends: bool) -> Vec<u32> {
    let is_nan = |key: K| key.partial_cmp(&key).is_none();
    let compare = |a: K, b: K| match a.partial_cmp(&b) {
        Some(order) if descends => order.reverse(),
        Some(order) => order,
        None => is_nan(a).cmp(&is_nan(b)),
    };
    let mut order = Vec::from_iter(0..keys.len() as u32);
    order.sort_by(|a, b| compare(keys[*a as usize], keys[*b as usize]));
    order
}

/// The first `k` indices of each row's order, and their keys' bits.
fn first_of_rows<K: Scalar>(
    keys: &[K],
    len: usize,
    k: usize,
    descends: bool,
) -> (Vec<u32>, Vec<u64>) {
    let best = |row: &[K]| {
        let order = stable_order(row, descends).into_iter().take(k);
        Vec::from_iter(order.map(|i| (i, row[i as usize].to_word())))
    };
    keys.chunks(len.max(1)).flat_map(best).unzip()
}

fn check_rows<K: Scalar>(
    device: &Device,
    keys: &[K],
    shape: [usize; 2],
    (direction, descends): (impl Direction, bool),
) -> Outcome {
    let (order, sorted) = first_of_rows(keys, shape[1], shape[1], descends);
    let (stored, len) = (buffer(device, keys.to_vec()), keys.len());
    let (mut out, mut indices) = (output(device, len), output(device, len));
    sort_rows(device, &stored, shape, direction, &mut out)?;
    assert_same(&words(&out.to_vec()?), &sorted);
    argsort_rows(device, &stored, shape, direction, &mut indices)?;
    assert_same(&indices.to_vec()?, &order);
    Ok(())
}

/// Once by merging, and once by radix.
fn check_type<K: Scalar>(device: &Device) -> Outcome {
    let mut rng = Rng::with_seed(size_of::<K>() as u64);
    for len in [200, size(device, 600, 50_000)] {
        check_rows(device, &any_scalars::<K>(&mut rng, len), [1, len], (Ascending, false))?;
        check_rows(device, &any_scalars::<K>(&mut rng, len), [1, len], (Descending, true))?;
    }
    Ok(())
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Star {
    name: [u8; 4],
    brightness: f64,
    place: [f32; 5],
}

#[device]
#[derive(Clone, Copy)]
struct NearestTo(f64);

#[device]
impl Compare<Star> for NearestTo {
    fn precedes(self, a: Star, b: Star) -> bool {
        (a.brightness - self.0).abs() < (b.brightness - self.0).abs()
    }
}

fn stars(len: usize) -> Vec<Star> {
    let star =
        |i| Star { name: [i as u8; 4], brightness: (i * 37 % 101) as f64, place: [i as f32; 5] };
    (0..len).map(star).collect()
}

/// No order at all.
#[device]
#[derive(Clone, Copy)]
struct Fickle;

#[device]
impl Compare<u32> for Fickle {
    fn precedes(self, a: u32, b: u32) -> bool {
        (a * 2_654_435_761 ^ b * 40_503) & 0x1000 != 0
    }
}

on_every_device!(
    fn a_sort_of_pairs_is_stable(device: &Device) {
        at_every_length(device, |device, len, rng| {
            // Short inputs are merged. Whole tiles more, of keys and of pairs, bring in the radix sort.
            let len = len + size(device, 0, rng.usize(..2) * (5 << 14));
            let keys = numbers(rng, len);
            let (order, sorted) = first_of_rows(&keys, len, len, false);
            let (keys, values) =
                (buffer(device, keys), buffer(device, (0..len as u32).map(|i| !i)));
            let mut out = (output(device, len), output(device, len));
            sort_pairs(device, (&keys, &values), Ascending, (&mut out.0, &mut out.1))?;
            assert_same(&words(&out.0.to_vec()?), &sorted);
            assert_same(&out.1.to_vec()?, &Vec::from_iter(order.into_iter().map(|i| !i)));
            let mut out = output(device, len);
            sort(device, &keys, Ascending, &mut out)?;
            assert_same(&words(&out.to_vec()?), &sorted);
            Ok(())
        })?;
    }

    fn small_scalars_are_sorted_in_both_directions(device: &Device) {
        check_type::<bool>(device)?;
        check_type::<u8>(device)?;
        check_type::<i8>(device)?;
        check_type::<u16>(device)?;
        check_type::<i16>(device)?;
        check_type::<f16>(device)?;
        check_type::<bf16>(device)?;
    }

    fn large_scalars_are_sorted_in_both_directions(device: &Device) {
        check_type::<u32>(device)?;
        check_type::<i32>(device)?;
        check_type::<f32>(device)?;
        check_type::<u64>(device)?;
        check_type::<i64>(device)?;
        check_type::<f64>(device)?;
    }

    fn rows_of_any_length_are_sorted(device: &Device) {
        let small = vec![
            [0, 5],
            [3, 0],
            [400, 1],
            [150, 3],
            [9, 50],
            [3, 96],
            [3, 192],
            [3, 193],
            [2, 700],
            [2, 1030],
        ];
        let usual = vec![
            [30_000, 1],
            [9000, 7],
            [70, 1000],
            [5, 2176],
            [5, 4352],
            [5, 4353],
            [7, 30_000],
            [2, 1 << 22],
        ];
        for (seed, shape) in (0..).zip([small.clone(), size(device, vec![], usual)].concat()) {
            let keys = any_scalars::<f32>(&mut Rng::with_seed(seed), shape[0] * shape[1]);
            check_rows(&reseeded(device, seed), &keys, shape, (Descending, true))?;
        }
    }

    fn large_values_go_with_their_keys(device: &Device) {
        for shape in [[1, size(device, 700, 40_000)], [3, 100]] {
            let (values, len) = (stars(shape[0] * shape[1]), shape[1]);
            let keys = Vec::from_iter(values.iter().map(|it| (it.brightness * 99.0) as u16));
            let mut out = (output(device, keys.len()), output(device, keys.len()));
            let pairs = (buffer(device, keys.clone()), buffer(device, values.clone()));
            sort_rows_pairs(
                device,
                (&pairs.0, &pairs.1),
                shape,
                Ascending,
                (&mut out.0, &mut out.1),
            )?;
            let order = first_of_rows(&keys, len, len, false).0.into_iter().enumerate();
            let expected = order.map(|(at, i)| values[at / len * len + i as usize]);
            assert_same(&out.1.to_vec()?, &Vec::from_iter(expected));
        }
    }

    fn nans_come_last_and_zeros_keep_their_signs(device: &Device) {
        let x = buffer(device, [2.0, -f32::NAN, f32::NEG_INFINITY, f32::NAN, f32::INFINITY, -1.0]);
        let mut order = output::<u32>(device, 6);
        argsort(device, &x, Ascending, &mut order)?;
        assert_eq!(order.to_vec()?, [2, 5, 0, 4, 1, 3]);

        let x = buffer(device, [0.0_f32, -0.0, -1.0, 0.0, -0.0]);
        let (mut order, mut sorted) = (output::<u32>(device, 5), output(device, 5));
        argsort(device, &x, Ascending, &mut order)?;
        sort(device, &x, Ascending, &mut sorted)?;
        assert_eq!(order.to_vec()?, [2, 0, 1, 3, 4]);
        assert_eq!(words(&sorted.to_vec()?), words(&[-1.0_f32, 0.0, -0.0, 0.0, -0.0]));
    }

    fn a_merge_sort_is_stable(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let mut pairs = Vec::from_iter(numbers(rng, len).into_iter().zip(0_u64..));
            let keys = buffer(device, pairs.iter().map(|it| it.0));
            let mut out = (output(device, len), output(device, len));
            merge_sort_pairs(
                device,
                (&keys, &buffer(device, 0..len as u64)),
                ByHalf,
                (&mut out.0, &mut out.1),
            )?;
            pairs.sort_by_key(|pair| pair.0 >> 1);
            assert_same(&Vec::from_iter(out.0.to_vec()?.into_iter().zip(out.1.to_vec()?)), &pairs);
            Ok(())
        })?;
    }

    fn structs_are_sorted_by_any_order(device: &Device) {
        let (mut stars, order) = (stars(size(device, 300, 20_000)), NearestTo(50.0));
        let mut out = output(device, stars.len());
        merge_sort(device, &buffer(device, stars.clone()), order, &mut out)?;
        stars.sort_by(|a, b| if order.precedes(*a, *b) { Ordering::Less } else { Ordering::Equal });
        assert_same(&out.to_vec()?, &stars);
    }

    fn each_segment_is_sorted_on_its_own(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let (ends, mut pairs) =
                (any_offsets(rng, len), Vec::from_iter(numbers(rng, len).into_iter().zip(0_u64..)));
            let (keys, values) =
                (buffer(device, pairs.iter().map(|it| it.0)), buffer(device, 0..len as u64));
            ends.windows(2).for_each(|it| pairs[it[0]..it[1]].sort_by_key(|pair| pair.0 >> 1));
            let (offsets, mut out) =
                (Offsets::new(device, &ends)?, (output(device, len), output(device, len)));
            segmented_sort_pairs(
                device,
                (&keys, &values),
                &offsets,
                ByHalf,
                (&mut out.0, &mut out.1),
            )?;
            assert_same(&Vec::from_iter(out.0.to_vec()?.into_iter().zip(out.1.to_vec()?)), &pairs);
            let mut alone = output(device, len);
            segmented_sort(device, &keys, &offsets, ByHalf, &mut alone)?;
            assert_same(&alone.to_vec()?, &out.0.to_vec()?);
            Ok(())
        })?;
    }

    fn an_order_that_contradicts_itself_is_a_fault(device: &Device) {
        // It shows only where tiles are merged.
        let len = if device.id() == gridstride::DeviceId::Sim { 600 } else { 30_000 };
        let stream = device.new_stream()?;
        let (keys, mut out) = (buffer(device, 0..len as u32), output(device, len));
        let outcome = merge_sort(&stream, &keys, Fickle, &mut out).and_then(|()| stream.wait());
        assert_fails(outcome, "their order contradicts itself");
    }

    fn the_top_is_the_start_of_a_stable_sort(device: &Device) {
        let small = vec![
            (0, 4, 2),
            (2, 4, 0),
            (3, 5, 5),
            (1, 1000, 1),
            (3, 301, 4),
            (2, 1100, 17),
            (40, 33, 2),
        ];
        let usual = vec![(9, 65_536, 64), (1, 1_000_003, 1), (1, 500_001, 3000), (300, 1001, 10)];
        for (seed, (rows, len, k)) in (0..).zip([small, size(device, vec![], usual)].concat()) {
            let (device, mut rng) = (reseeded(device, seed), Rng::with_seed(seed));
            // In every second row nearly all keys are NaN, as the padding of a last group is.
            let mut keys = any_scalars::<f32>(&mut rng, rows * len);
            keys.chunks_mut(len).skip(1).step_by(2).for_each(|row| row[..len - 2].fill(f32::NAN));
            let stored = buffer(&device, keys.clone());
            for descends in [true, false] {
                let (mut top, mut indices) = (output(&device, rows * k), output(&device, rows * k));
                match descends {
                    true => top_k(
                        &device,
                        &stored,
                        [rows, len],
                        k,
                        Descending,
                        (&mut top, &mut indices),
                    ),
                    false => {
                        top_k(&device, &stored, [rows, len], k, Ascending, (&mut top, &mut indices))
                    }
                }?;
                let (order, best) = first_of_rows(&keys, len, k, descends);
                assert_same(&indices.to_vec()?, &order);
                assert_same(&words(&top.to_vec()?), &best);
            }
        }
    }

    fn shapes_that_do_not_fit_are_errors(device: &Device) {
        let (keys, mut out) = (buffer(device, [1_u32; 300]), output::<u32>(device, 300));
        let refused = sort_rows(device, &keys, [7, 43], Ascending, &mut out);
        assert_fails(
            refused,
            "sort_rows: `keys` has 300 elements, so it cannot have shape [7, 43]",
        );
        let refused = argsort(device, &keys, Ascending, &mut output::<u8>(device, 300));
        assert_fails(refused, "argsort: a result can be 299, which the type u8 cannot hold");
        let refused = top_k(
            device,
            &keys,
            [100, 3],
            4,
            Ascending,
            (&mut out, &mut output::<u32>(device, 400)),
        );
        assert_fails(refused, "top_k: cannot take 4 keys from rows of 3");
    }
);
