//! Reductions, flat and along an axis.

use gridstride::primitives::{WithIndex, map_reduce, map_reduce_axis, reduce, reduce_axis};
use gridstride::{Complex, Max, MaxAt, Min, Or, Product, Sum, bf16, f16};

use super::*;
use crate::support::assert_fails;

/// A count, a mean, and the sum of the squared distances from that (Chan, Golub and LeVeque).
type Moments = (f32, f32, f32);

#[device]
#[derive(Clone, Copy)]
struct Spread;

#[device]
impl Map<f32> for Spread {
    type Output = Moments;

    fn apply(self, item: f32, _: usize) -> Moments {
        (1.0, item, 0.0)
    }
}

#[device]
impl Reducer<Moments> for Spread {
    fn identity(self) -> Moments {
        (0.0, 0.0, 0.0)
    }

    fn combine(self, a: Moments, b: Moments) -> Moments {
        let (count, gap) = (a.0 + b.0, b.1 - a.1);
        let share = b.0 / count.max(1.0);
        (count, a.1 + gap * share, a.2 + b.2 + gap * gap * a.0 * share)
    }
}

on_every_device!(
    fn a_reduction_keeps_the_order_of_its_items(device: &Device) {
        at_every_length(device, |device, len, rng| {
            // A view that starts anywhere is aligned in every way.
            let (skip, x) = (rng.usize(..5), numbers(rng, len + 4));
            let stored = buffer(device, x.clone());
            let (view, x) =
                (stored.view([len + 4])?.slice(0, skip..skip + len)?, &x[skip..][..len]);
            let expected = total(x.iter().enumerate().map(|(i, it)| ToAffine.apply(*it, i)));
            assert_eq!(map_reduce(device, &view, ToAffine, Compose)?.read()?, expected, "{len}");
            let sum = x.iter().fold(0_u32, |sum, it| sum.wrapping_add(*it));
            assert_eq!(reduce(device, &view, Sum)?.read()?, sum, "{len}");
            Ok(())
        })?;
    }

    fn any_view_is_reduced_along_any_axis(device: &Device) {
        on_cubes(device, |device, cube, axis| {
            let lines = || cube.lines(axis).map(|line| line.into_iter().map(|at| cube.get(at)));
            let mut out = output(device, lines().count());
            map_reduce_axis(device, cube.view(), axis, ToAffine, Compose, &mut out)?;
            let expected =
                lines().map(|it| total(it.enumerate().map(|(i, x)| ToAffine.apply(x, i))));
            assert_same::<Affine>(&out.to_vec()?, &Vec::from_iter(expected));

            let mut out = output(device, lines().count());
            let count = out.len();
            let mut backwards = out.view_mut([count])?.step_by(0, -1)?;
            let [outer, inner] = [[1, 2], [0, 2], [0, 1]][axis].map(|k: usize| cube.shape[k]);
            if outer == 1 && axis != 0 {
                let plane = cube.view().select::<2>(0, 0)?;
                reduce_axis(device, plane, axis - 1, Sum, &mut backwards)?;
            } else {
                let strides = [-(inner as isize), -1];
                let mut view =
                    BufferView::with_strides_mut(&mut out, count - 1, [outer, inner], strides)?;
                reduce_axis(device, cube.view(), axis, Sum, &mut view)?;
            }
            let mut expected = Vec::from_iter(lines().map(|it| it.fold(0, u32::wrapping_add)));
            expected.reverse();
            assert_same::<u32>(&out.to_vec()?, &expected);
            Ok(())
        })?;
    }

    fn long_lines_are_reduced_in_chunks(device: &Device) {
        let long = size(device, 9000, 700_001);
        let x = Vec::from_iter((0..long * 12).map(|i| (i as u32).wrapping_mul(2_654_435_761)));
        let stored = buffer(device, x.clone());
        for (shape, axis, step) in [([2, long * 6], 1, 1), ([long, 12], 0, 12)] {
            let (mut out, len) = (output(device, shape[1 - axis]), shape[axis]);
            map_reduce_axis(device, stored.view(shape)?, axis, ToAffine, Compose, &mut out)?;
            let item = |line, i| x[if axis == 1 { line * len } else { line } + i * step];
            let line = |line| total((0..len).map(|i| ToAffine.apply(item(line, i), i)));
            assert_same::<Affine>(&out.to_vec()?, &Vec::from_iter((0..out.len()).map(line)));
        }
    }

    fn halves_are_reduced_wide(device: &Device) {
        let halves = buffer(device, [f16::from_f32(0.5); 10_000]);
        let mut sums = output::<f16>(device, 2);
        reduce_axis(device, halves.view([5000, 2])?, 0, Sum, &mut sums)?;
        assert_eq!(sums.to_vec()?, [f16::from_f32(2500.0); 2]);
        assert_eq!(reduce(device, &buffer(device, [bf16::ONE; 768]), Sum)?.read()?, 768.0);

        let outlier = (0..10).map(|i| f16::from_f32(if i == 9 { 400.0 } else { 0.0 }));
        let (count, _, squares) =
            map_reduce(device, &buffer(device, outlier), Spread, Spread)?.read()?;
        assert_eq!(f16::from_f32(squares / count), f16::from_f32(14400.0));
    }

    fn other_types_are_reduced(device: &Device) {
        let bytes = Vec::from_iter((0..3001).map(|i| (i * 7 % 201 - 100) as i8));
        assert_eq!(reduce(device, &buffer(device, bytes.clone()), Min)?.read()?, -100);
        let flags = buffer(device, (0..3001).map(|i| i == 2999));
        assert!(reduce(device, &flags, Or)?.read()?);
        let points = buffer(device, (0..3001).map(|i| Complex::new(1.0, f64::from(i))));
        assert_eq!(reduce(device, &points, Sum)?.read()?, Complex::new(3001.0, 4_501_500.0));
    }

    fn a_nan_is_the_greatest(device: &Device) {
        let x = buffer(device, [2.0, -f32::NAN, f32::NEG_INFINITY, f32::NAN, f32::INFINITY, -1.0]);
        assert_eq!(map_reduce(device, &x, WithIndex, MaxAt)?.read()?.1, 1);
        assert!(reduce(device, &x, Max)?.read()?.is_nan());
    }

    fn no_values_have_a_sum_but_no_greatest(device: &Device) {
        let (none, mut out) = (Buffer::<f32>::zeros(device, 0)?, buffer(device, [7.0_f32; 3]));
        reduce_axis(device, none.view([3, 0])?, 1, Sum, &mut out)?;
        assert_eq!(out.to_vec()?, [0.0; 3]);
        reduce_axis(device, none.view([3, 0])?, 1, Product, &mut out)?;
        assert_eq!(out.to_vec()?, [1.0; 3]);
        let refused = reduce_axis(device, none.view([3, 0])?, 1, Max, &mut out);
        assert_fails(refused, "reduce_axis: there are no values");
        assert_fails(reduce(device, &none, Max), "reduce: there are no values");
        reduce_axis(device, none.view([3, 0])?, 0, Max, &mut output::<f32>(device, 0))?;
    }

    fn shapes_that_do_not_fit_are_errors(device: &Device) {
        let (x, mut out) = (buffer(device, [1.0_f32; 6]), output::<f32>(device, 2));
        let view = x.view([2, 3])?;
        assert_fails(reduce_axis(device, view, 2, Sum, &mut out), "shape [2, 3] has no axis 2");
        let refused = reduce_axis(device, view, 0, Sum, &mut out);
        assert_fails(refused, "`out` has 2 elements, but the result has shape [3]");
        let refused = reduce_axis(device, view, 1, Sum, &mut out.view_mut([1, 2])?);
        assert_fails(refused, "`out` has shape [1, 2], but the result [2]");
    }
);
