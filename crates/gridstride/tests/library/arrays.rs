//! Arrays from Rust. The Python tests compare the routines with NumPy; these take what only Rust has,
//! and on `sim` have each kind of formula compiled for real GPUs.

use std::thread;

use gridstride::array::{self, Axes, Error, SortOrder, fuse};
use gridstride::primitives::scan_axis;
use gridstride::random::Generator;
use gridstride::{
    Array, Complex, DType, Device, Max, RowMajor, Scan, Strided, View, f16, io, kernel, linalg, s,
};
use ndarray::{Array3, Axis};
use proptest::prelude::*;

use crate::support::{Outcome, assert_fails, for_all};

#[kernel]
fn shifted([i, j]: [usize; 2], x: View<i32, 2, Strided>, out: &mut i32) {
    *out = x[[i, j]] + 10 * i as i32;
}

on_every_device!(
    fn views_and_sums_are_those_of_ndarray(device: &Device) {
        let cuts = (0..2_usize, prop::sample::select(vec![1, 1, 2, -1_isize]));
        for_all(
            24,
            ([1..40_usize, 1..9, 1..20], cuts, 0..3_usize),
            |(shape, (start, step), axis)| {
                let whole =
                    Array3::from_shape_fn(shape, |(i, j, k)| (i * 31 + j * 7 + k) as i64 % 11);
                let x = Array::from_ndarray(device, &whole)?.index(s![start.., ..., ..;step])?;
                let expected = whole.slice(ndarray::s![start.., .., ..;step]);
                assert_eq!(
                    x.permute_dims(&[2, 0, 1])?.to_ndarray::<i64>()?,
                    expected.permuted_axes([2, 0, 1]).into_dyn()
                );
                assert_eq!(
                    x.sum(axis as isize)?.to_ndarray::<i64>()?,
                    expected.sum_axis(Axis(axis)).into_dyn()
                );
                Ok(())
            },
        );
    }

    fn operators_chain_through_results(device: &Device) {
        let x = Array::from_slice(device, &[3], &[1_u8, 2, 250])?;
        assert_eq!((&x * 2 + &x)?.to_vec::<u8>()?, [3, 6, 238]);
        assert_eq!((1.0 - (-&x)?)?.to_vec::<f64>()?, [-254.0, -253.0, -5.0]);
        assert_eq!((!(&x >> 1)? & &x)?.to_vec::<u8>()?, [1, 2, 130]);
        assert!(matches!(&x + 256 + &x, Err(Error::Overflow(_))));
    }

    fn the_slicing_macro_means_what_python_does(device: &Device) {
        let x = Array::arange(device, 0, 12, 1, DType::I32)?.reshape(&[3, 4])?;
        let rows = Array::from_slice(device, &[2], &[-1, 0])?;
        assert_eq!(x.index(s![1, 3..0;-2])?.to_vec::<i32>()?, [7, 5]);
        assert_eq!(x.index(s![NewAxis, ..., ..=-1])?.shape(), [1, 3, 4]);
        assert_eq!(x.index(s![&rows, 1..=2])?.to_vec::<i32>()?, [9, 10, 1, 2]);
        x.set(s![&rows, -1], &rows)?;
        assert_eq!(x.index(s![.., 3])?.to_vec::<i32>()?, [0, 7, -1]);
        assert_eq!(x.index(s![])?.shape(), [3, 4]);
    }

    fn errors_have_kinds(device: &Device) {
        let x = Array::zeros(device, &[2, 3], DType::F32)?;
        assert!(matches!(array::matmul(&x, &x), Err(Error::Shape(_))));
        assert!(matches!(x.sum(2), Err(Error::Axis(_))));
        assert!(matches!(x.to_vec::<f64>(), Err(Error::DType(_))));
        assert!(matches!(x.index(s![2]), Err(Error::Index(_))));
        assert!(matches!(x.broadcast_to(&[2, 2, 3])?.assign(1), Err(Error::ReadOnly(_))));
        assert!(matches!(linalg::inv(&x.index(s![.., ..2])?), Err(Error::LinAlg(_))));
        assert!(matches!(
            fuse([&x], |[x]| Ok([x.sort(0, SortOrder::Ascending)?])),
            Err(Error::Fusion(_))
        ));
        assert_fails(
            Array::from_slice(device, &[2, 2], &[1, 2, 3]),
            "3 elements cannot have shape (2, 2)",
        );
    }

    fn borrows_go_into_kernels_and_primitives(device: &Device) {
        let x = Array::from_slice(device, &[2, 2], &[1, 5, 3, 2])?.matrix_transpose()?;
        let y = Array::zeros(device, &[2, 4], DType::I32)?;
        let (even, odd) = (y.index(s![.., ..;2])?, y.index(s![.., 1..;2])?);
        shifted::launch(device, [2, 2], (x.read()?.view()?, &mut even.write()?))?;
        let running = Scan::inclusive(Max);
        scan_axis::<i32, i32, 2>(
            device,
            x.read()?.view::<2, Strided>()?,
            1,
            running,
            &mut odd.write()?,
        )?;
        assert_eq!(y.to_vec::<i32>()?, [1, 1, 3, 3, 15, 5, 12, 5]);
        assert_fails(x.read::<i32>()?.view::<2, RowMajor>(), "not row-major");
        assert_fails(x.read::<i32>()?.slice(), "gaps");
    }

    fn a_conflict_with_a_borrow_is_an_error(device: &Device) {
        let x = Array::ones(device, &[4], DType::I32)?;
        let (half, reading) = (x.index(s![2..])?, x.read::<i32>()?);
        assert!(matches!(half.write::<i32>(), Err(Error::Borrowed(_))));
        assert!(matches!(half.add_in_place(1), Err(Error::Borrowed(_))));
        assert_eq!(half.sum(..)?.item::<i64>()?, 2);
        drop(reading);
        let writing = half.write::<i32>()?;
        assert!(matches!(x.to_vec::<i32>(), Err(Error::Borrowed(_))));
        drop(writing);
        assert_eq!(x.to_vec::<i32>()?, [1; 4]);
    }

    fn a_fused_function_stores_and_reduces(device: &Device) {
        let x = Array::full(device, &[300, 24], 0.5, DType::F16)?;
        let scales = Array::arange(device, 0, 24, 1, DType::I8)?;
        let [y, totals, places] = fuse([&x, &scales], |[x, scales]| {
            let y = (x * scales)?;
            Ok([y.clone(), y.sum(Axes::kept(0))?, y.argmax(Axes::kept(0))?])
        })?;
        assert_eq!(y.index(s![-1, 3])?.item::<f16>()?.to_f32(), 1.5);
        assert_eq!(
            totals.astype(DType::I32)?.to_vec::<i32>()?,
            Vec::from_iter((0..24).map(|k| 150 * k))
        );
        assert_eq!(places.to_vec::<i64>()?, [0; 24]);
    }

    fn complex_products_and_random_numbers(device: &Device) {
        let z = Array::from_slice(
            device,
            &[1, 2],
            &[Complex::new(0.0_f32, 2.0), Complex::new(-4.0, 0.0)],
        )?;
        assert_eq!(array::matmul(&z, &z.sqrt()?.matrix_transpose()?)?.to_string(), "[[-2.-6.j]]");
        let draw = |device: &Device| {
            Generator::new(5).integers(device, &[40], -3..=3, DType::I8)?.to_vec::<i8>()
        };
        assert_eq!(draw(device)?, draw(&Device::cpu())?);
    }

    fn a_transposed_array_is_saved_in_order(device: &Device) {
        let (folder, x) = (tempfile::tempdir()?, Array::arange(device, 0, 40 * 24, 1, DType::I16)?);
        let path = folder.path().join("x.npy");
        io::save_npy(&path, &x.reshape(&[40, 24])?.matrix_transpose()?)?;
        let expected = Vec::from_iter((0..40 * 24).map(|k| k % 40 * 24 + k / 40));
        assert_eq!(npyz::NpyFile::new(std::fs::File::open(&path)?)?.into_vec::<i16>()?, expected);
        assert_eq!(io::load_npy(device, &path)?.to_vec::<i16>()?, expected);
    }
);

#[test]
fn threads_that_write_each_others_operands_do_not_wait_for_ever() -> Outcome {
    let [a, b] = [0, 1].map(|_| Array::zeros(&Device::cpu(), &[5000], DType::I32).unwrap());
    thread::scope(|scope| {
        for (own, other) in [(&a, &b), (&b, &a)] {
            scope.spawn(move || {
                (0..500).for_each(|_| {
                    own.add_in_place((other + 1).unwrap())
                        .and(own.subtract_in_place(other))
                        .unwrap()
                })
            });
        }
    });
    assert_eq!(a.min(..)?.item::<i32>()?, a.max(..)?.item::<i32>()?);
    Ok(())
}
