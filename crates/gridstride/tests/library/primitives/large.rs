//! More than 2³² items. Each result has a formula, which a kernel compares it with.

use std::ops::Range;

use gridstride::primitives::{
    Ascending, Descending, NonZero, WithIndex, bincount, interval_expand, map_reduce, merge,
    partition, scan, segmented_reduce, segmented_scan, select, set_difference, sort, sort_rows,
    top_k, unique,
};
use gridstride::{And, MaxAt, Offsets, Scan, Sum, kernel};

use super::*;

/// A multiple of 256, and 9 more.
fn huge(device: &Device) -> usize {
    size(device, 1024, 1 << 32) + 9
}

/// `((i + offset) / divisor % modulus) * factor`, as a byte.
#[device]
#[derive(Clone, Copy)]
struct Formula {
    offset: usize,
    divisor: usize,
    modulus: usize,
    factor: usize,
}

const COUNT: Formula = Formula { offset: 0, divisor: 1, modulus: 256, factor: 1 };
const ONES: Formula = Formula { offset: 1 << 40, divisor: 1 << 40, ..COUNT };

#[device]
impl Formula {
    fn at(self, i: usize) -> u8 {
        ((i + self.offset) / self.divisor % self.modulus * self.factor) as u8
    }
}

#[kernel]
fn fill(i: usize, formula: Formula, out: &mut u8) {
    *out = formula.at(i);
}

#[kernel]
fn agrees(i: usize, x: &[u8], formula: Formula) -> bool {
    x[i] == formula.at(i)
}

#[kernel]
fn mark(i: usize, last: usize, out: &mut u8) {
    *out = (i == 3) as u8 + 2 * (i == last) as u8;
}

fn bytes(device: &Device, len: usize, formula: Formula) -> gridstride::Result<Buffer<u8>> {
    let mut x = Buffer::zeros(device, len)?;
    fill::launch(device, len, (formula, &mut x)).map(|()| x)
}

#[track_caller]
fn assert_follows(
    device: &Device,
    x: &Buffer<u8>,
    part: Range<usize>,
    formula: Formula,
) -> Outcome {
    let view = x.view([x.len()])?.slice(0, part.clone())?;
    assert!(agrees::reduce(device, part.len(), And, (&view, formula))?.read()?);
    Ok(())
}

on_every_device!(
    #[ignore = "needs 8 GiB"]
    fn the_greatest_is_found_at_the_end(device: &Device) {
        let (len, mut x) = (huge(device), Buffer::zeros(device, huge(device))?);
        mark::launch(device, len, (len - 1, &mut x))?;
        assert_eq!(map_reduce(device, &x, WithIndex, MaxAt)?.read()?, (2, len - 1));
        let (mut top, mut indices) = (output(device, 3), output::<usize>(device, 3));
        top_k(device, &x, [1, len], 3, Descending, (&mut top, &mut indices))?;
        assert_eq!((top.to_vec()?, indices.to_vec()?), (vec![2, 1, 0], vec![len - 1, 3, 0]));
        let mut counts = output(device, 3);
        bincount(device, &x, &mut counts)?;
        assert_eq!(counts.to_vec()?, [len - 2, 1, 1]);
    }

    #[ignore = "needs 9 GiB"]
    fn scans_and_segments_count_on(device: &Device) {
        let len = huge(device);
        let (ones, mut out) = (bytes(device, len, ONES)?, output(device, len));
        scan(device, &ones, Scan::exclusive(Sum), &mut out)?;
        assert_follows(device, &out, 0..len, COUNT)?;

        let (offsets, mut sums) =
            (Offsets::new(device, &[0, 2, len - 4, len])?, output::<u8>(device, 3));
        segmented_reduce(device, &ones, &offsets, Sum, &mut sums)?;
        assert_eq!(sums.to_vec()?, [2, 3, 4]);
        segmented_scan(device, &ones, &offsets, Scan::exclusive(Sum), &mut out)?;
        assert_follows(device, &out, 2..len - 4, COUNT)?;
        assert_follows(device, &out, len - 4..len, COUNT)?;
        interval_expand(device, &buffer(device, [7, 1, 0]), &offsets, &mut out)?;
        assert_follows(device, &out, 2..len - 4, ONES)?;
        assert_follows(device, &out, len - 4..len, Formula { factor: 0, ..ONES })?;
    }

    #[ignore = "needs 8 GiB"]
    fn selections_count_on(device: &Device) {
        let len = huge(device);
        let (mut x, mut out) = (bytes(device, len, COUNT)?, output(device, len));
        assert_eq!(unique(device, &x, &mut out)?.read()?, len);
        assert_follows(device, &out, 0..len, COUNT)?;

        fill::launch(device, len, (Formula { modulus: 2, ..COUNT }, &mut x))?;
        assert_eq!(select(device, &x, NonZero, &mut out)?.read()?, len / 2);
        assert_follows(device, &out, 0..len / 2, ONES)?;
        assert_eq!(partition(device, &x, NonZero, &mut out)?.read()?, len / 2);
        assert_follows(device, &out, len / 2..len, Formula { factor: 0, ..ONES })?;
    }

    #[ignore = "needs 13 GiB"]
    fn sorts_and_merges_count_on(device: &Device) {
        // Each byte comes as often as any other.
        let len = huge(device).next_multiple_of(1024);
        let ascending = |len| Formula { divisor: len / 256, ..COUNT };
        let (x, mut out) =
            (bytes(device, len, Formula { factor: 77, ..COUNT })?, output(device, len));
        sort(device, &x, Ascending, &mut out)?;
        assert_follows(device, &out, 0..len, ascending(len))?;
        sort_rows(device, &x, [len / 256, 256], Ascending, &mut out)?;
        assert_follows(device, &out, 0..len, COUNT)?;

        drop(x);
        let [a, b] = [len / 4 * 3, len / 4].map(|len| bytes(device, len, ascending(len)).unwrap());
        merge(device, &a, &b, Ascending, &mut out)?;
        assert_follows(device, &out, 0..len, ascending(len))?;
        assert_eq!(set_difference(device, &a, &b, Ascending, &mut out)?.read()?, len / 2);
        assert_follows(device, &out, 0..len / 2, ascending(len / 2))?;
    }
);
