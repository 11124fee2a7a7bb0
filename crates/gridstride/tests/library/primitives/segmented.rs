//! Work on segments: reductions, scans, items, intervals and scatter-add.

use gridstride::primitives::{
    Item, PerItem, bulk_insert, bulk_remove, for_each_item, interval_expand, interval_gather,
    interval_move, interval_scatter, map_items, scatter_add, segmented_reduce, segmented_scan,
};
use gridstride::{Atomics, Offsets, Sum, f16};

use super::*;
use crate::support::{ScanKind, assert_fails};

#[device]
#[derive(Clone, Copy)]
struct Describe;

#[device]
impl PerItem for Describe {
    type Output = Item;

    fn visit(&self, item: Item) -> Item {
        item
    }
}

#[device]
struct Tally<'a> {
    ranks: Atomics<'a, usize>,
}

#[device]
impl PerItem for Tally<'_> {
    type Output = ();

    fn visit(&self, item: Item) {
        self.ranks[item.segment] += item.rank + 1;
    }
}

fn items(ends: &[usize]) -> Vec<Item> {
    let of_segment = |segment: usize| {
        (ends[segment]..ends[segment + 1]).zip(0..).map(move |(index, rank)| Item {
            index,
            segment,
            rank,
        })
    };
    (0..ends.len() - 1).flat_map(of_segment).collect()
}

/// Starts at which the segments lie in another order, with a gap after each.
fn shuffled_starts(rng: &mut Rng, ends: &[usize]) -> Vec<u32> {
    let (mut order, mut starts) = (Vec::from_iter(0..ends.len() - 1), vec![0; ends.len() - 1]);
    rng.shuffle(&mut order);
    order.into_iter().fold(0, |start, segment| {
        starts[segment] = start as u32;
        start + ends[segment + 1] - ends[segment] + rng.usize(..2)
    });
    starts
}

on_every_device!(
    fn each_segment_is_reduced_in_order(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let (ends, x, sums) = (any_offsets(rng, len), affines(rng, len), numbers(rng, len));
            let (offsets, mut out) = (Offsets::new(device, &ends)?, output(device, ends.len() - 1));
            segmented_reduce(device, &buffer(device, x.clone()), &offsets, Compose, &mut out)?;
            let expected = ends.windows(2).map(|it| total(x[it[0]..it[1]].to_vec()));
            assert_same::<Affine>(&out.to_vec()?, &Vec::from_iter(expected));

            let mut out = buffer(device, vec![7_u32; ends.len() - 1]);
            segmented_reduce(device, &buffer(device, sums.clone()), &offsets, Sum, &mut out)?;
            let sum =
                |it: &[usize]| sums[it[0]..it[1]].iter().fold(0_u32, |a, b| a.wrapping_add(*b));
            assert_same(&out.to_vec()?, &Vec::from_iter(ends.windows(2).map(sum)));
            Ok(())
        })?;
    }

    fn segments_of_like_lengths_are_summed(device: &Device) {
        for (seed, mean) in (0..).zip([70, 300, 900]) {
            let (device, mut rng) = (reseeded(device, seed), Rng::with_seed(seed));
            let lengths =
                Vec::from_iter((0..37).map(|i| if i == 5 { 0 } else { mean + rng.usize(..mean) }));
            let offsets = Offsets::from_lengths(&device, &buffer(&device, lengths))?;
            let (x, mut out) = (numbers(&mut rng, offsets.end()), output(&device, 37));
            segmented_reduce(&device, &buffer(&device, x.clone()), &offsets, Sum, &mut out)?;
            let sum = |it: &[usize]| x[it[0]..it[1]].iter().fold(0_u32, |a, b| a.wrapping_add(*b));
            assert_same::<u32>(
                &out.to_vec()?,
                &Vec::from_iter(offsets.to_vec()?.windows(2).map(sum)),
            );
        }
    }

    fn each_segment_is_scanned_on_its_own(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let (kind, ends, x) =
                (ScanKind(rng.usize(..4)), any_offsets(rng, len), affines(rng, len));
            let (offsets, mut out) = (Offsets::new(device, &ends)?, output(device, len));
            segmented_scan(
                device,
                &buffer(device, x.clone()),
                &offsets,
                kind.of(Compose),
                &mut out,
            )?;
            let expected = ends.windows(2).flat_map(|it| kind.expected(Compose, &x[it[0]..it[1]]));
            assert_same::<Affine>(&out.to_vec()?, &Vec::from_iter(expected));
            Ok(())
        })?;
    }

    fn segments_of_halves_are_summed_wide(device: &Device) {
        let (ones, offsets) =
            (buffer(device, [f16::ONE; 3005]), Offsets::new(device, &[0, 5, 5, 3005])?);
        let (mut sums, mut counts) = (output::<f16>(device, 3), output::<f16>(device, 3005));
        segmented_reduce(device, &ones, &offsets, Sum, &mut sums)?;
        assert_eq!(sums.to_vec()?, [5.0, 0.0, 3000.0].map(f16::from_f32));
        segmented_scan(device, &ones, &offsets, ScanKind(0).of(Sum), &mut counts)?;
        let expected = (1..=5).chain(1..=3000).map(|count| f16::from_f32(count as f32));
        assert_same(&counts.to_vec()?, &Vec::from_iter(expected));
    }

    fn each_item_is_visited_once(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let ends = any_offsets(rng, len);
            let lengths = Vec::from_iter(ends.windows(2).map(|it| (it[1] - it[0]) as u32));
            let offsets = Offsets::from_lengths(device, &buffer(device, lengths.clone()))?;
            assert_same(&offsets.to_vec()?, &ends);
            assert_eq!(offsets.longest(), lengths.iter().max().map_or(0, |it| *it as usize));

            let mut out = output(device, len);
            map_items::<Describe>(device, &offsets, Describe, &mut out)?;
            assert_same(&out.to_vec()?, &items(&ends));
            let mut ranks = Buffer::zeros(device, lengths.len())?;
            for_each_item::<Tally>(device, &offsets, TallyArg { ranks: &mut ranks })?;
            let triangles = lengths.iter().map(|len| *len as usize * (*len as usize + 1) / 2);
            assert_same(&ranks.to_vec()?, &Vec::from_iter(triangles));
            Ok(())
        })?;
    }

    fn intervals_are_copied(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let ends = any_offsets(rng, len / 2);
            let (items, room) = (items(&ends), len / 2 + ends.len());
            let (from, to) = (shuffled_starts(rng, &ends), shuffled_starts(rng, &ends));
            let place = |starts: &[u32], item: &Item| starts[item.segment] as usize + item.rank;
            let offsets =
                Offsets::from_buffer(device, &buffer(device, ends.iter().map(|it| *it as u32)))?;
            let [x, sources, targets] =
                [(0..room as u32).collect(), from.clone(), to.clone()].map(|it| buffer(device, it));

            let mut out = output(device, items.len());
            interval_expand(device, &sources, &offsets, &mut out)?;
            assert_same(&out.to_vec()?, &Vec::from_iter(items.iter().map(|it| from[it.segment])));
            interval_gather(device, &x, &sources, &offsets, &mut out)?;
            assert_same(
                &out.to_vec()?,
                &Vec::from_iter(items.iter().map(|it| place(&from, it) as u32)),
            );

            let mut expected = vec![u32::MAX; room];
            let mut spread = buffer(device, expected.clone());
            items.iter().for_each(|it| expected[place(&to, it)] = place(&from, it) as u32);
            match rng.bool() {
                true => interval_scatter(device, &out, &targets, &offsets, &mut spread),
                false => interval_move(device, &x, &sources, &targets, &offsets, &mut spread),
            }?;
            assert_same(&spread.to_vec()?, &expected);
            Ok(())
        })?;
    }

    fn items_are_inserted_and_removed_in_bulk(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let (x, indices) = (numbers(rng, len), any_offsets(rng, len));
            let indices =
                Vec::from_iter(indices.into_iter().filter(|_| rng.bool()).map(|it| it as u32));
            let (stored, values) =
                (buffer(device, x.clone()), (0..indices.len() as u32).map(|i| !i));
            let mut out = output(device, len + indices.len());
            bulk_insert(
                device,
                &stored,
                &buffer(device, indices.clone()),
                &buffer(device, values.clone()),
                &mut out,
            )?;
            let mut expected =
                Vec::from_iter(indices.iter().copied().zip(values).chain((0..).zip(x.clone())));
            expected.sort_by_key(|it| it.0);
            assert_same(&out.to_vec()?, &Vec::from_iter(expected.into_iter().map(|it| it.1)));

            let places =
                buffer(device, indices.iter().zip(0..).map(|(index, earlier)| index + earlier));
            let mut again = output(device, len);
            bulk_remove(device, &out, &places, &mut again)?;
            assert_same(&again.to_vec()?, &x);
            Ok(())
        })?;
    }

    fn rows_are_added_where_their_indices_say(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let (width, rows) = ([1, 1, 3][rng.usize(..3)], [1, 40, 700][rng.usize(..3)]);
            let indices =
                Vec::from_iter(numbers(rng, len).into_iter().map(|it| i64::from(it) % rows));
            let (values, mut expected) =
                (numbers(rng, len * width), numbers(rng, rows as usize * width));
            let mut out = buffer(device, expected.clone());
            for (at, value) in values.iter().enumerate() {
                let sum = &mut expected[indices[at / width] as usize * width + at % width];
                *sum = sum.wrapping_add(*value);
            }
            scatter_add(
                device,
                &buffer(device, values),
                &buffer(device, indices),
                width,
                &mut out,
            )?;
            assert_same(&out.to_vec()?, &expected);
            Ok(())
        })?;
    }

    fn a_scatter_of_floats_repeats_and_does_not_stall(device: &Device) {
        let (len, mut rng) = (size(device, 6000, 600_000), Rng::with_seed(1));
        let indices = buffer(device, (0..len).map(|i| (i % 2) as u8));
        let (ones, mut counts) = (
            buffer(device, vec![f16::from_f32(6000.0 / len as f32); len]),
            Buffer::zeros(device, 2)?,
        );
        scatter_add(device, &ones, &indices, 1, &mut counts)?;
        let exact = f16::from_f32(6000.0 / len as f32).to_f64() * (len / 2) as f64;
        assert_eq!(counts.to_vec()?, [f16::from_f64(exact); 2]);

        let values = buffer(device, (0..len).map(|_| rng.f32() - 0.5));
        let sums = |seed| {
            let mut out = Buffer::zeros(device, 2)?;
            scatter_add(&reseeded(device, seed), &values, &indices, 1, &mut out)?;
            out.to_vec()
        };
        assert_eq!(sums(1)?, sums(2)?);
    }

    fn a_scatter_out_of_range_is_a_fault_that_changes_nothing(device: &Device) {
        let stream = device.new_stream()?;
        for stray in [3, -1, 256] {
            let indices =
                buffer(device, (0..100).map(|i| if i == 77 { stray } else { i64::from(i % 3) }));
            let (values, mut out) =
                (buffer(device, [1_u32; 100]), Buffer::from_slice(&stream, &[5_u32; 3])?);
            let outcome = scatter_add(&stream, &values, &indices, 1, &mut out);
            assert_fails(
                outcome.and_then(|()| stream.wait()),
                "an index of `scatter_add` is out of range",
            );
            assert_eq!(out.to_vec()?, [5; 3]);
        }
    }

    fn offsets_must_ascend_and_fit(device: &Device) {
        let offsets = |ends: &[i32]| Offsets::from_buffer(device, &buffer(device, ends.to_vec()));
        assert_fails(offsets(&[0, 5, 3, 6]), "they do not ascend: segment 1 is 5..3");
        assert_fails(offsets(&[-2, 5]), "the first is -2, which is negative");
        assert_fails(offsets(&[]), "there are none");
        assert_fails(
            Offsets::from_lengths(device, &buffer(device, [3, -1, 2])),
            "a length is negative",
        );
        let huge = buffer(device, [1_u64 << 62; 4]);
        assert_fails(Offsets::from_lengths(device, &huge), "they add up to 2^63 or more");

        let (x, mut out) = (buffer(device, [1_u32; 6]), output::<u32>(device, 1));
        let refused = segmented_reduce(device, &x, &offsets(&[0, 7])?, Sum, &mut out);
        assert_fails(refused, "segmented_reduce: the offsets run from 0 to 7, not from 0 to 6");
        let refused = segmented_reduce(device, &x, &offsets(&[1, 6])?, Sum, &mut out);
        assert_fails(refused, "the offsets run from 1 to 6");
    }

    fn indices_must_fit_before_anything_is_written(device: &Device) {
        let (x, mut out) = (buffer(device, [1_u32; 6]), buffer(device, [9_u32; 6]));
        let (offsets, starts) =
            (Offsets::new(device, &[0, 2, 2, 6])?, |it: [i32; 3]| buffer(device, it));
        let refused = interval_gather(device, &x, &starts([0, 6, 3]), &offsets, &mut out);
        assert_fails(refused, "interval_gather: interval 2 has 4 items from 3 on, but `x` has 6");
        let refused = interval_scatter(device, &x, &starts([-1, 0, 2]), &offsets, &mut out);
        assert_fails(refused, "interval 0 has 2 items from -1 on, but `out` has 6");
        let refused = interval_scatter(device, &x, &starts([3, 1, 0]), &offsets, &mut out);
        assert_fails(refused, "intervals 2 and 0 overlap in `out`");
        let refused = bulk_remove(device, &x, &starts([0, 2, 2]), &mut out);
        assert_fails(refused, "bulk_remove: index 2 is given twice");
        let refused = bulk_remove(device, &x, &starts([0, 2, 1]), &mut out);
        assert_fails(refused, "the indices do not ascend: 1 follows 2");
        let refused = bulk_remove(device, &x, &starts([0, 2, 6]), &mut out);
        assert_fails(refused, "index 6 is out of range for 6 items");
        let few = buffer(device, [1_u32; 3]);
        let refused = bulk_insert(device, &few, &starts([0, 3, 4]), &few, &mut out);
        assert_fails(refused, "bulk_insert: index 4 is out of range for 3 items");
        assert_eq!(out.to_vec()?, [9; 6]);
    }
);
