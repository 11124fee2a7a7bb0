//! Compaction, partition, and runs of equal keys.

use gridstride::primitives::{
    Ascending, NonZero, Predicate, partition, reduce_by_key, run_length_encode, select,
    select_flagged, select_indices, sort, unique,
};
use gridstride::{Sum, bf16, f16};

use super::*;
use crate::support::assert_fails;

#[device]
#[derive(Clone, Copy)]
pub struct Below(pub u32);

#[device]
impl Predicate<u32> for Below {
    fn holds(self, item: u32) -> bool {
        item % 8 < self.0
    }
}

/// Runs of equal keys, from very short to longer than a tile.
fn runs(rng: &mut Rng, len: usize) -> Vec<u32> {
    let offsets = any_offsets(rng, len);
    let run = |(number, ends): (usize, &[usize])| vec![number as u32 % 5; ends[1] - ends[0]];
    offsets.windows(2).enumerate().flat_map(run).collect()
}

on_every_device!(
    fn selection_keeps_the_order(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let (x, below) = (numbers(rng, len), Below([0, 1, 4, 7, 8][rng.usize(..5)]));
            let (kept, rest): (Vec<_>, Vec<_>) = x.iter().partition(|it| below.holds(**it));
            let (stored, mut out) = (buffer(device, x.clone()), buffer(device, vec![77; len]));

            assert_eq!(select(device, &stored, below, &mut out)?.read()?, kept.len());
            assert_same(&out.to_vec()?, &[&kept[..], &vec![77; rest.len()]].concat());

            let (flags, mut out) =
                (buffer(device, x.iter().map(|it| !below.holds(*it))), output(device, len));
            let count = select_flagged(device, &stored, &flags, &mut out)?;
            assert_same(&first(&out, &count), &rest);

            let count = select_indices(device, &stored, below, &mut out)?;
            let indices = (0..len as u32).filter(|i| below.holds(x[*i as usize]));
            assert_same(&first(&out, &count), &Vec::from_iter(indices));

            assert_eq!(partition(device, &stored, below, &mut out)?.read()?, kept.len());
            assert_same(&out.to_vec()?, &[kept, rest].concat());
            Ok(())
        })?;
    }

    fn runs_of_equal_keys_are_found_and_reduced(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let (keys, values) = (runs(rng, len), affines(rng, len));
            let pairs = Vec::from_iter(keys.iter().copied().zip(values.iter().copied()));
            let expected = || pairs.chunk_by(|a, b| a.0 == b.0);
            let heads = Vec::from_iter(expected().map(|run| run[0].0));
            let (keys, values) = (buffer(device, keys), buffer(device, values));

            let mut out = output(device, len);
            let count = unique(device, &keys, &mut out)?;
            assert_same(&first(&out, &count), &heads);

            let (mut out, mut lengths) = (output(device, len), output(device, len));
            let count = run_length_encode(device, &keys, (&mut out, &mut lengths))?;
            assert_same(&first(&out, &count), &heads);
            assert_same(&first(&lengths, &count), &Vec::from_iter(expected().map(<[_]>::len)));

            let (mut out, mut totals) = (output(device, len), output::<Affine>(device, len));
            let count = reduce_by_key(device, (&keys, &values), Compose, (&mut out, &mut totals))?;
            assert_same(&first(&out, &count), &heads);
            let expected = expected().map(|run| total(run.iter().map(|it| it.1)));
            assert_same(&first(&totals, &count), &Vec::from_iter(expected));
            Ok(())
        })?;
    }

    fn zeros_are_equal_and_nans_are_not(device: &Device) {
        let x = buffer(device, [4.0, f32::NAN, -0.0, 4.0, f32::NAN, 0.0]);
        let (mut sorted, mut items, mut counts) =
            (output(device, 6), output(device, 6), output::<usize>(device, 6));
        sort(device, &x, Ascending, &mut sorted)?;
        let count = run_length_encode(device, &sorted, (&mut items, &mut counts))?;
        assert_eq!(words(&first(&items, &count)), words(&[-0.0, 4.0, f32::NAN, f32::NAN]));
        assert_eq!(first(&counts, &count), [2, 2, 1, 1]);
    }

    fn halves_are_selected_and_summed(device: &Device) {
        let x = any_scalars::<bf16>(&mut Rng::with_seed(1), 700);
        let mut out = output(device, 700);
        let count = select(device, &buffer(device, x.clone()), NonZero, &mut out)?;
        let expected = Vec::from_iter(x.into_iter().filter(|it| it.to_f32() != 0.0));
        assert_same(&words(&first(&out, &count)), &words(&expected));

        let (keys, ones) =
            (buffer(device, (0..3001).map(|i| i < 3000)), buffer(device, [f16::ONE; 3001]));
        let (mut heads, mut sums) = (output(device, 3001), output::<f16>(device, 3001));
        let count = reduce_by_key(device, (&keys, &ones), Sum, (&mut heads, &mut sums))?;
        assert_eq!(first(&sums, &count), [f16::from_f32(3000.0), f16::ONE]);
    }

    fn an_output_needs_room_for_all(device: &Device) {
        let (x, mut out) = (buffer(device, [1_u32; 300]), output::<u32>(device, 299));
        let refused = select(device, &x, Below(0), &mut out);
        assert_fails(refused, "select: `out` has 299 elements, but needs room for 300");
        assert_fails(unique(device, &x, &mut out), "needs room for 300");
        let refused = select_indices(device, &x, Below(0), &mut output::<u8>(device, 300));
        assert_fails(refused, "a result can be 299, which the type u8 cannot hold");
    }
);
