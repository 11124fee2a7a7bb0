//! Every reducer, and the order of operands in every form of launch.

use gridstride::{
    And, Buffer, Complex, Device, Domain, Element, Max, MaxAt, Min, MinAt, Or, Product, Reducer,
    Scan, Segmented, Sum, Team, Teams, View, device, f16, kernel,
};
use proptest::collection::vec;

use crate::support::{ScanKind, assert_fails, buffer, for_all, reseeded, size};

/// The map from `x` to `a * x + b`, as `(a, b)`.
pub type Affine = (u32, u32);

/// Applies one map after the other, which does not commute.
#[device]
#[derive(Clone, Copy)]
pub struct Compose;

#[device]
impl Reducer<Affine> for Compose {
    fn identity(self) -> Affine {
        (1, 0)
    }

    fn combine(self, (a, b): Affine, (c, d): Affine) -> Affine {
        (a * c, b * c + d)
    }
}

/// Maps with odd factors, so that none is forgotten however many follow.
pub fn maps(len: usize) -> Vec<Affine> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| (rng.u32(..) | 1, rng.u32(..))).collect()
}

pub fn composed<'a>(maps: impl IntoIterator<Item = &'a Affine>) -> Affine {
    maps.into_iter()
        .fold((1, 0), |(a, b), (c, d)| (a.wrapping_mul(*c), b.wrapping_mul(*c).wrapping_add(*d)))
}

/// Adds modulo a number that is known only at run time.
#[device]
#[derive(Clone, Copy)]
struct Modular {
    modulus: u64,
}

#[device]
impl Reducer<u64> for Modular {
    const COMMUTES: bool = true;

    fn identity(self) -> u64 {
        0
    }

    fn combine(self, a: u64, b: u64) -> u64 {
        (a + b) % self.modulus
    }
}

#[kernel]
pub fn item<T: Element>(i: usize, x: &[T]) -> T {
    x[i]
}

#[kernel]
fn paired(a: u32, b: u32) -> Affine {
    (a, b)
}

#[kernel]
fn cell(index: [usize; 2], x: View<Affine, 2>) -> Affine {
    x[index]
}

#[kernel]
fn row(mut team: Team, x: View<Affine, 2>) -> Affine {
    let row = x.row(team.index());
    team.reduce(0..row.len(), Compose, |k| row[k])
}

#[kernel]
fn located(i: usize, x: &[f32]) -> ((f32, usize), (f32, usize)) {
    ((x[i], i), (x[i], i))
}

#[kernel]
fn summary(x: i32) -> (i32, (i32, i32), (bool, bool), [i32; 3]) {
    (x | 1, (x | 0x30, x & 0x33), (x > -990, x > 990), [x, 1, x * x])
}

#[kernel]
fn harmonic(i: usize) -> f32 {
    1.0 / (1 + i % 1000) as f32
}

/// Lengths on both sides of a batch, a warp's run, a tile and a node of tiles.
fn lengths(device: &Device) -> impl Iterator<Item = usize> {
    let edges =
        size(device, &[1, 32, 128, 512, 1536][..], &[1, 32, 128, 2048, 4096, 1 << 16, 1 << 21]);
    edges.iter().flat_map(|edge| edge - 1..edge + 2)
}

on_every_device!(
    fn flat_launches_keep_the_order_of_operands(device: &Device) {
        for len in lengths(device) {
            let values = maps(len);
            let (a, b) = (values.iter().map(|it| it.0), values.iter().map(|it| it.1));
            let by_element =
                paired::reduce(device, Compose, (&buffer(device, a), &buffer(device, b)))?;
            let by_index = item::reduce(device, len, Compose, (&buffer(device, values.clone()),))?;
            assert_eq!(
                [by_element.read()?, by_index.read()?],
                [composed(&values); 2],
                "length {len}"
            );
        }
    }

    fn domains_and_teams_keep_the_order_of_operands(device: &Device) {
        for shape @ [rows, columns] in
            [[0, 5], [3, 0], [1, 1], [7, 33], [2, 700], size(device, [40, 9], [3001, 130])]
        {
            let values = maps(rows * columns);
            let x = buffer(device, values.clone());
            let (x, expected) = (x.view(shape)?, composed(&values));
            assert_eq!(
                cell::reduce(device, Domain::new(shape).tile([2, 4]), Compose, (x,))?.read()?,
                expected
            );
            assert_eq!(row::reduce(device, rows, Compose, (x,))?.read()?, expected);
            assert_eq!(
                row::reduce(device, Teams::new(rows).size(32), Compose, (x,))?.read()?,
                expected
            );
            let down = (0..columns).flat_map(|column| values.iter().skip(column).step_by(columns));
            assert_eq!(
                cell::reduce(device, Domain::new(shape).column_major(), Compose, (x,))?.read()?,
                composed(down)
            );
        }
    }

    fn scans_keep_the_order_of_operands(device: &Device) {
        // The last has more tiles than a node of the tree.
        for (seed, len) in lengths(device).chain([size(device, 17_500, 3_000_001)]).enumerate() {
            let (device, values) = (&reseeded(device, seed as u64), maps(len));
            let (x, mut out) =
                (buffer(device, values.clone()), Buffer::<Affine>::zeros(device, len)?);
            let (kind, total) = (ScanKind(seed), composed(&values));
            let total = if kind.is_reversed() { composed(values.iter().rev()) } else { total };
            assert_eq!(item::scan(device, kind.of(Compose), (&x,), &mut out)?.read()?, total);
            let expected = kind.expected(Compose, &values);
            assert!(out.to_vec()? == expected, "length {len}");
        }
    }

    fn a_known_scan_of_affine_maps(device: &Device) {
        for gap in [1, size(device, 600, 5000)] {
            let spread = |map| std::iter::once(map).chain(std::iter::repeat_n((1, 0), gap - 1));
            let x = buffer::<Affine>(
                device,
                [(2, 1), (3, 0), (1, 5), (2, 2)].into_iter().flat_map(spread),
            );
            let mut out = Buffer::<Affine>::zeros(device, 4 * gap)?;
            item::scan(device, Scan::inclusive(Compose), (&x,), &mut out)?;
            assert!(out.to_vec()?.into_iter().step_by(gap).eq([(2, 1), (6, 3), (6, 8), (12, 18)]));
        }
    }

    fn a_scan_of_halves_rounds_each_result_once(device: &Device) {
        let (ones, mut out) =
            (buffer(device, [f16::ONE; 4100]), Buffer::<f16>::zeros(device, 4100)?);
        assert_eq!(item::scan(device, Scan::inclusive(Sum), (&ones,), &mut out)?.read()?, 4100.0);
        assert!(out.to_vec()?.into_iter().eq((1..=4100).map(|i| f16::from_f32(i as f32))));
    }

    fn a_scan_has_the_same_bits_in_every_run(device: &Device) {
        let (len, runs, last) = size(device, (3000, 4, 22.456), (1 << 22, 100, 31400.361));
        let scanned = |run| {
            let device = &reseeded(device, run);
            let mut out = Buffer::<f32>::zeros(device, len)?;
            harmonic::scan(device, Scan::inclusive(Sum), (), &mut out)?;
            out.to_vec()
        };
        let first = scanned(0)?;
        assert!((f64::from(first[len - 1]) - last).abs() < 0.1, "{}", first[len - 1]);
        for run in 1..runs {
            assert!(scanned(run)? == first);
        }
    }

    fn a_segmented_scan_starts_anew_at_each_head(device: &Device) {
        for_all(4, vec((0..100_i64, proptest::bool::weighted(0.01)), 0..1200), |items| {
            let mut out = Buffer::<(i64, bool)>::zeros(device, items.len())?;
            item::scan(
                device,
                Scan::inclusive(Segmented(Sum)),
                (&buffer(device, items.clone()),),
                &mut out,
            )?;
            let expected = items.iter().scan(0, |sum, &(value, is_head)| {
                *sum = if is_head { value } else { *sum + value };
                Some(*sum)
            });
            assert!(out.to_vec()?.into_iter().map(|it| it.0).eq(expected));
            Ok(())
        });
    }

    fn several_reducers_run_at_once(device: &Device) {
        for_all(8, vec(-1000..1000_i32, 0..900), |values| {
            let reducer = (Product, (And, Or), (And, Or), Sum);
            let found =
                summary::reduce(device, reducer, (&buffer(device, values.clone()),))?.read()?;
            let x = values.iter();
            let bits =
                (x.clone().fold(!0, |a, x| a & (x | 0x30)), x.clone().fold(0, |a, x| a | x & 0x33));
            let tests = (x.clone().all(|x| *x > -990), x.clone().any(|x| *x > 990));
            let sums = [x.clone().sum(), x.len() as i32, x.clone().map(|x| x * x).sum()];
            assert_eq!(found, (x.fold(1, |a, x| (x | 1).wrapping_mul(a)), bits, tests, sums));
            Ok(())
        });
    }

    fn a_location_is_the_first_among_equals_and_a_nan_wins(device: &Device) {
        let extremes = |values: Vec<f32>| {
            let (least, most) =
                located::reduce(device, values.len(), (MinAt, MaxAt), (&buffer(device, values),))?
                    .read()?;
            Ok::<_, gridstride::Error>((least.1, most.1))
        };
        assert_eq!(extremes((0..1000).map(|i| ((i + 40) % 97) as f32).collect())?, (57, 56));
        assert_eq!(
            extremes(vec![2.0, -f32::NAN, f32::NEG_INFINITY, f32::NAN, f32::INFINITY])?,
            (1, 1)
        );
        assert_eq!(extremes(vec![f32::INFINITY; 300])?, (0, 0));
        assert_eq!(extremes(vec![])?, (usize::MAX, usize::MAX));
    }

    fn arrays_complex_numbers_and_reducers_with_fields(device: &Device) {
        let rows = buffer(
            device,
            (0..200).map(|i| std::array::from_fn::<_, 20, _>(|k| (i * 7 + k as i32) % 201)),
        );
        let (least, most) =
            (item::reduce(device, 200, Min, (&rows,))?, item::reduce(device, 200, Max, (&rows,))?);
        let column = |k| (0..200).map(move |i| (i * 7 + k as i32) % 201);
        assert_eq!(least.read()?, std::array::from_fn(|k| column(k).min().unwrap()));
        assert_eq!(most.read()?, std::array::from_fn(|k| column(k).max().unwrap()));

        let turns = buffer(device, [Complex::new(f16::ZERO, f16::ONE); 4099]);
        assert_eq!(
            item::reduce(device, 4099, Product, (&turns,))?.read()?,
            Complex::new(0.0, -1.0)
        );
        assert_eq!(item::reduce(device, 4099, Sum, (&turns,))?.read()?, Complex::new(0.0, 4099.0));

        for modulus in [1009, 1013] {
            let total =
                item::reduce(device, 1000, Modular { modulus }, (&buffer(device, 0..1000_u64),))?;
            assert_eq!(total.read()?, 499_500 % modulus);
        }
    }

    fn a_fault_strands_no_tile_of_a_scan(device: &Device) {
        let len = size(device, 5000, 3_000_000);
        let (x, mut out) = (Buffer::<u32>::zeros(device, 10)?, Buffer::<u32>::zeros(device, len)?);
        let scanned = item::scan(device, Scan::inclusive(Sum), (&x,), &mut out);
        assert_fails(scanned.and_then(|total| total.read()), "out of bounds");
    }
);
