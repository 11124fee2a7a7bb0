//! Scans, flat and along an axis.

use gridstride::primitives::{map_scan_axis, scan, scan_axis};
use gridstride::{Max, Scan, Sum, f16};

use super::*;
use crate::support::{ScanKind, assert_fails};

fn check_cube(device: &Device, cube: &Cube, axis: usize, kind: ScanKind) -> Outcome {
    let ([_, rows, columns], len) = (cube.shape, cube.shape.iter().product());
    let (mut functions, mut sums) = (output(device, len), output(device, len));
    map_scan_axis(device, cube.view(), axis, ToAffine, kind.of(Compose), &mut functions)?;
    scan_axis(device, cube.view(), axis, kind.of(Sum), &mut sums)?;

    let (mut expected_functions, mut expected_sums) = (vec![(0, 0); len], vec![0; len]);
    for line in cube.lines(axis) {
        let items = Vec::from_iter(line.iter().map(|at| cube.get(*at)));
        let mapped = Vec::from_iter(items.iter().enumerate().map(|(i, it)| ToAffine.apply(*it, i)));
        let results = kind.expected(Compose, &mapped).into_iter().zip(kind.expected(Sum, &items));
        for ([i, j, k], result) in line.into_iter().zip(results) {
            let at = (i * rows + j) * columns + k;
            (expected_functions[at], expected_sums[at]) = result;
        }
    }
    assert_same::<Affine>(&functions.to_vec()?, &expected_functions);
    assert_same::<u32>(&sums.to_vec()?, &expected_sums);
    Ok(())
}

on_every_device!(
    fn a_scan_keeps_the_order_of_its_items(device: &Device) {
        at_every_length(device, |device, len, rng| {
            let (kind, x, mut out) =
                (ScanKind(rng.usize(..4)), affines(rng, len), output(device, len));
            scan(device, &buffer(device, x.clone()), kind.of(Compose), &mut out)?;
            assert_same::<Affine>(&out.to_vec()?, &kind.expected(Compose, &x));

            let (skip, x, mut out) = (rng.usize(..5), numbers(rng, len + 4), output(device, len));
            let stored = buffer(device, x.clone());
            scan(
                device,
                &stored.view([len + 4])?.slice(0, skip..skip + len)?,
                kind.of(Sum),
                &mut out,
            )?;
            assert_same::<u32>(&out.to_vec()?, &kind.expected(Sum, &x[skip..][..len]));
            Ok(())
        })?;
    }

    fn tiles_look_back_over_three_levels(device: &Device) {
        let len = size(device, 192 * 1030, 8192 * 1100 + 5);
        let (x, mut out) = (affines(&mut Rng::with_seed(1), len), output(device, len));
        scan(device, &buffer(device, x.clone()), Scan::inclusive(Compose), &mut out)?;
        assert_same::<Affine>(&out.to_vec()?, &ScanKind(0).expected(Compose, &x));
    }

    fn any_view_is_scanned_along_any_axis(device: &Device) {
        on_cubes(device, |device, cube, axis| {
            check_cube(device, cube, axis, ScanKind(cube.numbers[0] as usize))
        })?;
    }

    fn few_long_lines_are_scanned(device: &Device) {
        let long = size(device, 700, 90_001);
        for (kind, [columns, planes]) in [[12, 1], [1, 3], [3, 2], [16, 2]].into_iter().enumerate()
        {
            let numbers = numbers(&mut Rng::with_seed(3), planes * long * columns);
            let (shape, strides) = ([planes, long, columns], [long * columns, columns, 1]);
            let (buffer, strides) =
                (buffer(device, numbers.clone()), strides.map(|it| it as isize));
            check_cube(
                device,
                &Cube { numbers, buffer, origin: 0, shape, strides },
                1,
                ScanKind(kind),
            )?;
        }
    }

    fn functions_compose(device: &Device) {
        let (functions, apart) = ([(2, 1), (3, 0), (1, 5), (2, 2)], size(device, 300, 30_000));
        for step in [1, apart] {
            let spread = (0..4 * step)
                .map(|i| if i % step == 0 { functions[i / step] } else { Compose.identity() });
            let mut out = output::<Affine>(device, 4 * step);
            scan(device, &buffer(device, spread), Scan::inclusive(Compose), &mut out)?;
            let found = Vec::from_iter(out.to_vec()?.into_iter().step_by(step));
            assert_eq!(found, [(2, 1), (6, 3), (6, 8), (12, 18)]);
        }
    }

    fn halves_are_rounded_once(device: &Device) {
        let (ones, mut out) =
            (buffer(device, [f16::ONE; 4100 * 8]), output::<f16>(device, 4100 * 8));
        let count = |i: usize| f16::from_f32((i + 1) as f32);
        let (few, mut part) = (ones.view([4100 * 8])?.slice(0, ..4100)?, output(device, 4100));
        scan(device, &few, Scan::inclusive(Sum), &mut part)?;
        assert_same(&part.to_vec()?, &Vec::from_iter((0..4100).map(count)));
        scan_axis(device, ones.view([4100, 8])?, 0, Scan::inclusive(Sum), &mut out)?;
        assert_same(&out.to_vec()?, &Vec::from_iter((0..4100 * 8).map(|i| count(i / 8))));
    }

    fn bytes_are_scanned(device: &Device) {
        let x = Vec::from_iter((0..5003_u32).map(|i| (i * 7 % (i / 20 + 1)) as u8));
        let mut out = output::<u8>(device, x.len());
        scan(device, &buffer(device, x.clone()), ScanKind(2).of(Max), &mut out)?;
        assert_same(&out.to_vec()?, &ScanKind(2).expected(Max, &x));
    }

    fn a_scan_of_floats_repeats(device: &Device) {
        let (len, runs) = size(device, (1 << 13, 4), (1 << 22, 100));
        let items = (0..len).map(|i| 1.0 / (1 + i % 1000) as f32);
        let (x, mut out) = (buffer(device, items.clone()), output::<f32>(device, len));
        scan(device, &x, Scan::inclusive(Sum), &mut out)?;
        let once = out.to_vec()?;
        let exact = if len == 1 << 22 { 31400.361 } else { items.map(f64::from).sum() };
        assert!((f64::from(once[len - 1]) - exact).abs() < 0.1, "{}", once[len - 1]);
        for seed in 1..runs {
            scan(&reseeded(device, seed), &x, Scan::inclusive(Sum), &mut out)?;
            assert!(out.to_vec()? == once, "run {seed} differs");
        }
    }

    fn an_output_of_another_size_is_an_error(device: &Device) {
        let (x, mut out) = (buffer(device, [1_u32; 6]), output::<u32>(device, 5));
        let refused = scan(device, &x, Scan::inclusive(Sum), &mut out);
        assert_fails(refused, "scan: `out` has 5 elements, but must have 6");
        let refused = scan_axis(device, x.view([2, 3])?, 1, Scan::inclusive(Sum), &mut out);
        assert_fails(refused, "the result has shape [2, 3]");
        let none = Buffer::<u32>::zeros(device, 0)?;
        scan_axis(
            device,
            none.view([3, 0])?,
            1,
            Scan::inclusive(Sum),
            &mut output::<u32>(device, 0),
        )?;
    }
);
