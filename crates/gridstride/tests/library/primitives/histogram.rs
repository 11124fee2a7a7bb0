//! Counting items in bins.

use gridstride::f16;
use gridstride::primitives::{bincount, histogram, histogram_with_edges};

use super::*;
use crate::support::assert_fails;

/// The last bin also has its upper edge.
fn count_between(x: impl Iterator<Item = f64>, edges: &[f64]) -> Vec<usize> {
    let mut counts = vec![0; edges.len() - 1];
    for item in x.filter(|item| (edges[0]..=edges[counts.len()]).contains(item)).collect::<Vec<_>>()
    {
        counts[edges[1..edges.len() - 1].partition_point(|edge| *edge <= item)] += 1;
    }
    counts
}

on_every_device!(
    fn indices_are_counted(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let bins = [1, 10, 300, size(device, 9000, 300_000)][rng.usize(..4)];
            let indices =
                Vec::from_iter(numbers(rng, len).into_iter().map(|it| (it as usize % bins) as i32));
            let mut expected = vec![0; bins];
            indices.iter().for_each(|index| expected[*index as usize] += 1);
            let mut counts = buffer(device, vec![7; bins]);
            bincount(device, &buffer(device, indices), &mut counts)?;
            assert_same(&counts.to_vec()?, &expected);
            Ok(())
        })?;
    }

    fn the_edges_decide_the_bin(device: &Device) {
        let (low, high, bins) = (-0.3, 0.9, 37);
        let edge = |k| if k == bins { high } else { k as f64 * ((high - low) / bins as f64) + low };
        let edges = Vec::from_iter((0..=bins).map(edge));
        let around = edges.iter().flat_map(|edge| [edge.next_down(), *edge, edge.next_up()]);
        let x = Vec::from_iter(around.chain([f64::NAN, f64::INFINITY, f64::NEG_INFINITY]));
        let (stored, mut counts) = (buffer(device, x.clone()), output(device, bins));
        histogram(device, &stored, low..=high, &mut counts)?;
        assert_same(&counts.to_vec()?, &count_between(x.into_iter(), &edges));
    }

    fn an_f32_lies_on_the_edge_that_is_spelled_the_same(device: &Device) {
        let (tenths, mut counts) =
            (buffer(device, (1..=9).map(|k| k as f32 / 10.0)), output(device, 10));
        histogram(device, &tenths, 0.0..=1.0, &mut counts)?;
        assert_eq!(counts.to_vec()?, [0, 1, 1, 1, 1, 1, 1, 1, 1, 1]);
        histogram(device, &tenths, 0.0..=0.1, &mut counts)?;
        assert_eq!(counts.to_vec()?, [0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
    }

    fn halves_fall_between_any_edges(device: &Device) {
        let x = any_scalars::<f16>(&mut Rng::with_seed(2), size(device, 3000, 100_000));
        let edges = [f64::NEG_INFINITY, -1.0, 0.0, 0.0, 0.5, 1.0, 1000.0];
        let (stored, mut counts) = (buffer(device, x.clone()), output(device, 6));
        histogram_with_edges(
            device,
            &stored,
            &buffer(device, edges.map(f16::from_f64)),
            &mut counts,
        )?;
        assert_eq!(counts.to_vec()?, count_between(x.iter().map(|it| it.to_f64()), &edges));
    }

    fn bins_that_make_no_sense_are_errors(device: &Device) {
        let (x, mut counts) = (buffer(device, [1.0, 2.0]), output(device, 2));
        for range in [1.0..=1.0, 2.0..=1.0, 0.0..=f64::INFINITY, f64::NAN..=1.0] {
            assert_fails(
                histogram(device, &x, range, &mut counts),
                "it must be finite, and ascend",
            );
        }
        assert_fails(histogram(device, &x, 0.0..=1.0, &mut output(device, 0)), "there are no bins");
        let edges = buffer(device, [1.0, 3.0, 2.0].map(f16::from_f32));
        let refused = histogram_with_edges(device, &edges, &edges, &mut counts);
        assert_fails(refused, "the edges of bin 1 do not ascend");
    }

    fn an_index_out_of_range_is_a_fault(device: &Device) {
        let stream = device.new_stream()?;
        for index in [2, -1] {
            let (indices, mut counts) = (buffer(device, [0, index, 1]), output(device, 2));
            let outcome = bincount(&stream, &indices, &mut counts).and_then(|()| stream.wait());
            assert_fails(outcome, "an index of `bincount` is out of range");
        }
    }
);
