//! Sparse matrices and their product, in every layout.

use std::collections::BTreeMap;

use fastrand::Rng;
use gridstride::sparse::{CsrArray, CsrMatrix, models};
use gridstride::{Array, Device, Float, Num, Offsets, Scalar, f16};
use gridstride_sparse::{Blend, Csr, Layout, Matrix, Multiply};
use proptest::collection::vec;

use crate::support::{Outcome, assert_fails, buffer, dense, for_all, size};

const LAYOUTS: [Layout; 5] = [
    Layout::Sliced,
    Layout::Csr { lanes: 1 },
    Layout::Csr { lanes: 4 },
    Layout::Csr { lanes: 32 },
    Layout::Balanced { lanes: 4 },
];

/// The matrix as the kernel layer has it.
fn inner(device: &Device, a: &CsrMatrix) -> Csr {
    let lengths = buffer(device, (0..a.shape().0).map(|row| a.row(row).len()));
    let (columns, values) =
        (buffer(device, a.entries().map(|it| it.1 as i64)), buffer(device, a.values().to_vec()));
    Csr::from_compressed(
        device,
        a.shape().1,
        Offsets::from_lengths(device, &lengths).unwrap(),
        &columns,
        &values,
    )
    .unwrap()
}

#[track_caller]
fn assert_entries(
    found: &CsrArray,
    shape: (usize, usize),
    expected: impl Iterator<Item = (usize, usize, f64)>,
) {
    let mut sums = BTreeMap::new();
    expected.for_each(|(row, column, value)| *sums.entry((row, column)).or_insert(0.0) += value);
    let list = |array: Result<Array, _>| {
        array.unwrap().to_vec::<i64>().unwrap().into_iter().map(|it| it as usize)
    };
    let places = list(found.row_indices()).zip(list(found.indices()));
    assert_eq!(found.shape(), shape);
    assert!(places.zip(found.data().unwrap().to_vec::<f64>().unwrap()).eq(sums));
}

/// Stretches of rows that are empty, on a few diagonals, scattered or long. The values are small
/// integers, so that every order of summation gives the same result.
fn patchwork(seed: u64, (rows, cols): (usize, usize)) -> CsrMatrix {
    let (mut rng, mut entries) = (Rng::with_seed(seed), Vec::new());
    let (mut kind, mut diagonals) = (0, Vec::new());
    for row in 0..rows {
        if row == 0 || rng.u8(..50) == 0 {
            kind = rng.u8(..6);
            diagonals = Vec::from_iter((0..rng.usize(1..12)).map(|_| rng.isize(-70..70)));
        }
        let count = [0, rng.usize(..9), rng.usize(..200)];
        let columns: Vec<_> = match count.get(usize::from(kind)) {
            Some(&count) => (0..count).map(|_| rng.usize(..cols)).collect(),
            None => diagonals
                .iter()
                .filter(|_| kind == 3 || rng.u8(..8) > 0)
                .map(|it| row.wrapping_add_signed(*it))
                .collect(),
        };
        entries.extend(
            columns
                .into_iter()
                .filter(|it| *it < cols)
                .map(|column| (row, column, f64::from(rng.i8(-3..4)))),
        );
    }
    CsrMatrix::from_entries((rows, cols), entries).unwrap()
}

fn check_product<T: Float>(device: &Device, a: &CsrMatrix, x: &[f64], layout: Layout) -> Outcome {
    let matrix = Matrix::<T>::with_layout(&inner(device, a), layout)?;
    let mut y = buffer(device, vec![T::Wide::HIGHEST; a.shape().0]);
    matrix.multiply(Blend::PLAIN, &buffer(device, x.iter().map(|it| it.cast())), &mut y)?;
    for (row, found) in y.to_vec()?.into_iter().enumerate() {
        let expected: T::Wide =
            a.row(row).map(|(column, value)| value * x[column]).sum::<f64>().cast();
        let both_nan = found.cast::<f64>().is_nan() && expected.cast::<f64>().is_nan();
        assert!(found == expected || both_nan, "{layout:?}, row {row}: {found:?} for {expected:?}");
    }
    Ok(())
}

on_every_device!(
    fn every_layout_multiplies_as_a_plain_loop_does(device: &Device) {
        let (cases, most) = size(device, (6, 200_usize), (24, 5000));
        for_all(cases, (0..u64::MAX, 0..most, 1..most), |(seed, rows, cols)| {
            let a = patchwork(seed, (rows, cols));
            let x = Vec::from_iter((0..cols).map(|i| (i % 23) as f64 - 11.0));
            for layout in LAYOUTS {
                check_product::<f64>(device, &a, &x, layout)?;
            }
            // In these a lane takes several rows.
            check_product::<f32>(device, &a, &x, Layout::Sliced)?;
            check_product::<f16>(device, &a, &x, Layout::Sliced)
        });
    }

    fn matrices_are_built_and_combined_as_maps_of_entries_are(device: &Device) {
        let (cases, most) = size(device, (3, 24_usize), (10, 400));
        for_all(
            cases,
            (0..u64::MAX / 2, 0..most, 1..most, 1..most),
            |(seed, rows, middle, cols)| {
                let [a, like_a, b] =
                    [(0, (rows, middle)), (1, (rows, middle)), (2, (middle, cols))]
                        .map(|(k, shape)| patchwork(seed + k, shape));
                let (there, both) = (a.to_device(device)?, a.entries().chain(like_a.entries()));
                let mut shuffled = Vec::from_iter(both.clone());
                Rng::with_seed(seed).shuffle(&mut shuffled);
                let column = |pick: fn(&(usize, usize, f64)) -> i64| {
                    Array::from_slice(
                        device,
                        &[shuffled.len()],
                        &Vec::from_iter(shuffled.iter().map(pick)),
                    )
                };
                let built = CsrArray::from_coo(
                    a.shape(),
                    &column(|it| it.0 as i64)?,
                    &column(|it| it.1 as i64)?,
                    &column(|it| it.2 as i64)?,
                )?;
                assert_entries(&built, a.shape(), both.clone());
                assert_entries(&there.add(&like_a.to_device(device)?)?, a.shape(), both);
                assert_entries(
                    &there.transpose()?,
                    (middle, rows),
                    a.entries().map(|(row, column, value)| (column, row, value)),
                );
                let terms = a.entries().flat_map(|(row, k, left)| {
                    b.row(k).map(move |(column, right)| (row, column, left * right))
                });
                assert_entries(&there.matmul_sparse(&b.to_device(device)?)?, (rows, cols), terms);
                Ok(())
            },
        );
    }

    fn a_product_in_half_sums_wide(device: &Device) {
        let a = CsrMatrix::from_entries((1, 3000), (0..3000).map(|column| (0, column, 1.0)))?;
        for layout in [Layout::Sliced, Layout::Csr { lanes: 1 }, Layout::Balanced { lanes: 1 }] {
            check_product::<f16>(device, &a, &[1.0; 3000], layout)?;
        }
    }

    fn padding_spreads_no_nan(device: &Device) {
        for a in [models::poisson2d(12)?, patchwork(5, (144, 144))] {
            let x = Vec::from_iter((0..144).map(|i| if i % 48 == 0 { f64::NAN } else { 1.0 }));
            LAYOUTS
                .into_iter()
                .try_for_each(|layout| check_product::<f64>(device, &a, &x, layout))?;
        }
    }

    fn the_layout_follows_the_rows(device: &Device) {
        let layout = |a: &CsrMatrix| Matrix::<f64>::new(&inner(device, a)).unwrap().layout();
        assert_eq!(layout(&models::poisson3d(16)?), Layout::Sliced);
        let arrow = (0..640).flat_map(|i| [(i, i, 1.0), (i / 64 * 64, (i * 7) % 640, 1.0)]);
        assert!(matches!(
            layout(&CsrMatrix::from_entries((640, 640), arrow)?),
            Layout::Csr { .. } | Layout::Balanced { .. }
        ));
        let star = (0..20_000).flat_map(|i| [(i, i, 1.0), (0, i, 1.0)]);
        let star = CsrMatrix::from_entries((20_000, 20_000), star)?;
        assert!(matches!(layout(&star), Layout::Balanced { .. }));
        let mut rng = Rng::with_seed(1);
        let even = (0..640 * 24).map(|i| (i / 24, rng.usize(..9000), 1.0));
        let even = CsrMatrix::from_entries((640, 9000), Vec::from_iter(even))?;
        assert!(!matches!(layout(&even), Layout::Balanced { .. }));
    }

    fn vectors_must_fit_the_matrix(device: &Device) {
        let a = dense(&[[1.0, 2.0, 3.0]]).to_device(device)?;
        let (x, mut y) = (buffer(device, [1.0; 3]), buffer(device, [0.0; 2]));
        assert_fails(
            a.multiply(&x, &mut y),
            "multiply: y has 2 elements, but the matrix has 1 rows",
        );
        assert_fails(
            a.multiply(&y, &mut buffer(device, [0.0])),
            "x has 2 elements, but the matrix has 3 columns",
        );
    }
);

#[test]
fn entries_are_sorted_and_duplicates_added() {
    for_all(64, vec((0..6_usize, 0..9_usize, -9..9), 0..60), |entries| {
        let entries =
            entries.into_iter().map(|(row, column, value)| (row, column, f64::from(value)));
        let mut expected = BTreeMap::new();
        entries.clone().for_each(|(row, column, value)| {
            *expected.entry((row, column)).or_insert(0.0) += value
        });
        let a = CsrMatrix::from_entries((6, 9), entries)?;
        assert!(
            a.entries().eq(expected.into_iter().map(|((row, column), value)| (row, column, value)))
        );
        Ok(())
    });
}

#[test]
fn broken_structure_is_refused() {
    let check = |offsets: &[u64], columns: &[u64], expected| {
        assert_fails(
            CsrMatrix::from_parts((2, 2), offsets.into(), columns.into(), vec![1.0; 2]),
            expected,
        );
    };
    check(&[], &[0, 1], "2 rows need one more offset");
    check(&[0, 1, 2], &[0], "1 columns for 2 values");
    check(&[1, 1, 2], &[0, 1], "run from 1 to 2");
    check(&[0, 3, 2], &[0, 1], "do not ascend at row 1");
    check(&[0, 1, 2], &[0, 2], "entry 1 is in column 2");
    assert_fails(
        CsrMatrix::from_entries((2, 2), [(2, 0, 1.0)]),
        "(2, 0) is outside the shape (2, 2)",
    );
    assert_fails(CsrMatrix::from_entries((usize::MAX, 1), []), "out of memory");
    assert_fails(models::poisson3d(1 << 32), "out of memory");
}

#[test]
fn the_models_are_what_they_claim() -> Outcome {
    let poisson = models::poisson3d(5)?;
    let position = |point: usize| [point / 25, point / 5 % 5, point % 5];
    for (row, column) in (0..125).flat_map(|row| (0..125).map(move |column| (row, column))) {
        let distance: usize =
            position(row).iter().zip(position(column)).map(|(a, b)| a.abs_diff(b)).sum();
        assert_eq!(poisson.get(row, column), *[6.0, -1.0].get(distance).unwrap_or(&0.0));
    }
    assert_eq!((models::poisson2d(3)?.nnz(), models::poisson2d(3)?.sum()), (33, 12.0));

    let diffusion = models::diffusion3d(12)?;
    assert_eq!(diffusion.asymmetry()?, None);
    let logs =
        Vec::from_iter(diffusion.entries().filter(|it| it.0 < it.1).map(|it| (-it.2).log10()));
    for quarter in [-1.0..-0.5, -0.5..0.0, 0.0..0.5, 0.5..1.0] {
        let share =
            logs.iter().filter(|it| quarter.contains(*it)).count() as f64 / logs.len() as f64;
        assert!((share - 0.25).abs() < 0.03, "{share} of the weights in {quarter:?}");
    }
    Ok(())
}
