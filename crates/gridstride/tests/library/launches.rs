//! Element-wise and indexed launches, and their reductions.

use gridstride::{
    Buffer, Device, DeviceId, Float, InPlace, Max, Min, Num, Scalar, Sum, bf16, f16, kernel, vector,
};
use proptest::collection::vec;

use crate::support::{assert_fails, buffer, for_all, reseeded, size};

#[kernel]
fn axpy<T: Float>(a: T, x: T, y: T) -> T {
    a.mul_add(x, y)
}

#[kernel]
fn same<T: Num>(x: T) -> T {
    x
}

#[kernel]
fn exceeds(x: i16, limit: f64) -> bool {
    x as f64 > limit
}

#[kernel]
fn increment(x: u8) -> u8 {
    x + 1
}

#[kernel]
fn as_count(x: u8) -> u64 {
    x as u64
}

#[kernel]
fn element<T: Num>(i: usize, x: &[T]) -> T {
    x[i]
}

#[kernel]
fn position(i: usize) -> usize {
    i
}

#[kernel]
fn divide(_: usize, by: &[f32], quotient: &mut f32, visits: &mut u8) {
    *quotient /= by[0];
    *visits += 1;
}

/// Lengths on both sides of every pack, warp, block, tile and piece.
fn lengths(device: &Device) -> Vec<usize> {
    let edges = size(
        device,
        &[1, 8, 32, 64, 320, 2048][..],
        &[1, 8, 32, 256, 512, 2048, 8192, 1 << 17, 1 << 21],
    );
    edges.iter().flat_map(|edge| edge - 1..edge + 2).collect()
}

on_every_device!(
    fn map_reaches_each_element(device: &Device) {
        for len in lengths(device) {
            let x = buffer(device, (0..len).map(|i| i as f32));
            let mut y = buffer(device, (0..len).map(|i| (i % 5) as f32));
            axpy::map(device, (2.0, &x, InPlace), &mut y)?;
            assert!(
                y.to_vec()?.into_iter().eq((0..len).map(|i| (2 * i + i % 5) as f32)),
                "length {len}"
            );
        }
    }

    fn reductions_reach_each_element(device: &Device) {
        for len in lengths(device) {
            let sum = len * len.saturating_sub(1) / 2;
            assert_eq!(position::reduce(device, len, Sum, ())?.read()?, sum);
            assert_eq!(same::reduce(device, Sum, (&buffer(device, 0..len),))?.read()?, sum);
        }
    }

    fn reducers_agree_with_iterators(device: &Device) {
        for_all(12, vec(-1_000_000..1_000_000_i32, 0..1500), |values| {
            let x = buffer(device, values.clone());
            assert_eq!(same::reduce(device, Sum, (&x,))?.read()?, values.iter().sum::<i32>());
            assert_eq!(
                same::reduce(device, Min, (&x,))?.read()?,
                *values.iter().min().unwrap_or(&i32::MAX)
            );
            let greatest = element::reduce(device, x.len(), Max, (&x,))?.read()?;
            assert_eq!(greatest, *values.iter().max().unwrap_or(&i32::MIN));
            Ok(())
        });
    }

    fn a_nan_wins_min_and_max(device: &Device) {
        for at in [0, 77, 299] {
            let x = buffer(device, (0..300).map(|i| if i == at { f32::NAN } else { i as f32 }));
            assert!(same::reduce(device, Max, (&x,))?.read()?.is_nan());
            assert!(same::reduce(device, Min, (&x,))?.read()?.is_nan());
        }
    }

    fn half_is_widened_and_rounded_once(device: &Device) {
        let values = (0..1100).map(|i| i as f32 * 0.37 - 90.0);
        let (x, y) = (
            Vec::from_iter(values.clone().map(f16::from_f32)),
            Vec::from_iter(values.map(bf16::from_f32)),
        );
        let (mut narrow, mut wide) =
            (buffer(device, x.clone()), Buffer::<f32>::zeros(device, 1100)?);
        axpy::map(device, (1.001, &narrow, &buffer(device, y.clone())), &mut wide)?;
        axpy::map(device, (1.001, InPlace, &buffer(device, y.clone())), &mut narrow)?;
        let exact = x.iter().zip(&y).map(|(x, y)| 1.001_f32.mul_add(x.to_f32(), y.to_f32()));
        assert_eq!(wide.to_vec()?, Vec::from_iter(exact.clone()));
        assert_eq!(narrow.to_vec()?, Vec::from_iter(exact.map(f16::from_f32)));
    }

    fn sums_do_not_stall(device: &Device) {
        let halves = buffer(device, [f16::from_f32(0.5); 5000]);
        assert_eq!(same::reduce(device, Sum, (&halves,))?.read()?, 2500.0);
        assert_eq!(
            element::reduce(device, 768, Sum, (&buffer(device, [bf16::ONE; 768]),))?.read()?,
            768.0
        );
        let len = size(device, 1 << 10, 1 << 25);
        let mut ones = Buffer::<f32>::zeros(device, len)?;
        same::map(device, (1.0,), &mut ones)?;
        assert_eq!(same::reduce(device, Sum, (&ones,))?.read()?, len as f32);
    }

    fn operands_and_result_may_differ_in_type(device: &Device) {
        let mut flags = Buffer::<bool>::zeros(device, 100)?;
        exceeds::map(device, (&buffer(device, -50..50_i16), 9.5), &mut flags)?;
        assert!(flags.to_vec()?.into_iter().eq((-50..50).map(|x| x >= 10)));
    }

    fn a_reduced_value_feeds_the_next_kernel(device: &Device) {
        let mut x = buffer(device, [1.0_f32, 3.0, 4.0]);
        let total = same::reduce(device, Sum, (&x,))?;
        let mut visits = Buffer::zeros(device, 3)?;
        divide::launch(device, 3, (&total, &mut x, &mut visits))?;
        axpy::map(device, (InPlace, 2.0, &total), &mut x)?;
        assert_eq!((x.to_vec()?, visits.to_vec()?), (vec![8.25, 8.75, 9.0], vec![1, 1, 1]));
    }

    #[ignore = "it takes 2³² steps"]
    fn indices_are_64_bit(device: &Device) {
        let len: usize = size(device, 1000, (1 << 32) + 9);
        assert_eq!(position::reduce(device, len, Max, ())?.read()?, len - 1);
    }

    fn bytes_are_counted_exactly(device: &Device) {
        count_bytes(device, &[1009])?;
    }

    #[ignore = "needs 4 GiB"]
    fn bytes_beyond_32_bit_sizes_are_counted_exactly(device: &Device) {
        count_bytes(
            device,
            size(device, &[1009], &[(1 << 31) - 1, (1 << 31) + 9, (1 << 32) + 9][..]),
        )?;
    }

    fn vector_routines_agree_with_plain_loops(device: &Device) {
        for_all(8, vec((-1.0..1.0_f64, -1.0..1.0_f64), 0..1500), |pairs| {
            let (x, mut y) = (
                buffer(device, pairs.iter().map(|it| it.0)),
                buffer(device, pairs.iter().map(|it| it.1)),
            );
            let dot: f64 = pairs.iter().map(|(x, y)| x * y).sum();
            assert!((vector::dot(device, &x, &y)?.read()? - dot).abs() < 1e-12);
            vector::axpby(device, 3.0, &x, -0.5, &mut y)?;
            assert!(
                y.to_vec()?.into_iter().eq(pairs.iter().map(|(x, y)| x.mul_add(3.0, -0.5 * y)))
            );
            Ok(())
        });
    }

    fn norms_neither_overflow_nor_underflow(device: &Device) {
        let near = |found: f64, expected: f64| (found / expected - 1.0).abs() < 1e-6;
        assert_eq!(
            vector::norm(device, &buffer(device, [300.0, 400.0].map(f16::from_f32)))?,
            500.0
        );
        assert!(near(vector::norm(device, &buffer(device, [3e20_f32, 4e20]))?, 5e20));
        for unit in [1e-310, 1e-200, 1.0, 1e300] {
            assert!(near(
                vector::norm(device, &buffer(device, [3.0 * unit, -4.0 * unit]))?,
                5.0 * unit
            ));
        }
        assert_eq!(vector::norm(device, &buffer(device, [0.0; 3]))?, 0.0);
        assert_eq!(vector::norm(device, &buffer(device, [0.0; 0]))?, 0.0);
    }

    fn arguments_that_do_not_fit_are_errors(device: &Device) {
        let (two, mut three) = (buffer(device, [1.0_f32; 2]), buffer(device, [1.0_f32; 3]));
        assert_fails(
            axpy::map(device, (1.0, &two, 0.0), &mut three),
            "axpy: `out` has 3 elements, but `x` has 2",
        );
        assert_fails(
            axpy::reduce(device, Sum, (1.0, &two, &three)),
            "`x` has 2 elements, but `y` has 3",
        );
        assert_fails(axpy::reduce(device, Sum, (1.0, &two, InPlace)), "`y` is `InPlace`");
        assert_fails(axpy::reduce(device, Sum, (1.0_f32, 1.0, 1.0)), "at least one buffer");
        assert_fails(
            exceeds::map(device, (InPlace, 0.0), &mut buffer(device, [true])),
            "no output of type i16",
        );
        let launched = divide::launch(device, 3, (&two, &mut three, &mut buffer(device, [0; 4])));
        assert_fails(launched, "`visits` has 4 elements, but the launch has 3 indices");
        assert_fails(position::launch(device, usize::MAX, ()), "the limit is 2^63 - 1");

        let other = if device.id() == DeviceId::Cpu { Device::sim() } else { Device::cpu() };
        let expected = format!("`x` is on {}, but the launch is on {}", device.id(), other.id());
        assert_fails(same::reduce(&other, Sum, (&two,)), &expected);
        assert_eq!(three.to_vec()?, [1.0; 3]);
    }
);

fn count_bytes(device: &Device, lengths: &[usize]) -> crate::support::Outcome {
    for &len in lengths {
        let mut bytes = Buffer::<u8>::zeros(device, len)?;
        increment::map(device, (InPlace,), &mut bytes)?;
        assert_eq!(as_count::reduce(device, Sum, (&bytes,))?.read()?, len as u64);
    }
    Ok(())
}

/// The bits of a sum whose value depends on its grouping.
pub fn touchy_sum(device: &Device, len: usize) -> u64 {
    let x = buffer(device, (0..len).map(|i| (i as f32).sin() * 1e3));
    vector::dot(device, &x, &x).unwrap().read().unwrap().to_word()
}

on_every_device!(
    fn sums_have_the_same_bits_in_every_run(device: &Device) {
        let len = size(device, 2000, 1_000_003);
        let first = touchy_sum(device, len);
        for run in 1..6 {
            let device = &reseeded(device, run);
            assert_eq!(touchy_sum(device, len), first);
        }
    }
);
