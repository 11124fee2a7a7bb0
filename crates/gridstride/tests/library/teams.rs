//! Teams: their collectives, their scratch memory, and their sequential code.

use gridstride::{
    Atomics, Buffer, Device, Float, Max, Num, Offsets, Order, Reducer, Scalar, Scan, Scratch, Sum,
    Team, TeamSlice, Teams, View, Volatiles, bf16, device, f16, kernel,
};

use crate::reductions::{Affine, Compose, composed, maps};
use crate::support::{ScanKind, assert_fails, buffer, reseeded, size};

#[kernel]
fn softmax<T: Float>(mut team: Team, x: View<T, 2>, mut y: TeamSlice<T>, peak: &mut T::Wide) {
    let row = x.row(team.index());
    let most = team.reduce(0..row.len(), Max, |k| row[k]);
    let total = team.reduce(0..row.len(), Sum, |k| (row[k].wide() - most).exp());
    team.map(&mut y, |k| T::narrow((row[k].wide() - most).exp() / total));
    *peak = most;
}

#[kernel]
fn scan_segments(mut team: Team, mut x: TeamSlice<Affine>, scan: Scan<Compose>) -> Affine {
    team.scan_in_place(&mut x, scan)
}

/// Sorts a row of small numbers by counting, which takes every kind of step.
#[kernel]
fn counting_sort(mut team: Team, x: View<u8, 2>, mut counts: Scratch<u32>, mut y: TeamSlice<u8>) {
    let row = x.row(team.index());
    let cells = team.atomics(&mut counts);
    team.for_each(0..row.len(), |k| cells[row[k] as usize] += 1);
    let out = team.volatiles(&mut y);
    let total = team.scan(
        0..counts.len(),
        Sum,
        |value| counts[value],
        |value, places| {
            for place in places.exclusive..places.inclusive {
                out[place as usize] = value as u8;
            }
        },
    );
    assert!(total as usize == row.len());
    team.update(&mut y, |k, value| *value += (k == 0) as u8 * 100);
    let last = y[row.len() - 1];
    team.set(&mut y, 1, last);
}

/// Outside the collectives, each effect happens once.
#[kernel]
fn take_tickets(mut team: Team, next: Atomics<u32>, seen: Volatiles<u32>, own: &mut u32) {
    let ticket = next[0].fetch_add(1, Order::RELAXED);
    next[1] += 1;
    let copy = team.broadcast(|| next[2].fetch_add(1, Order::RELAXED));
    team.barrier();
    seen[ticket as usize] += 1;
    team.for_each(3..10, |_| seen[1000 + copy as usize] = 1);
    *own += (team.index() + team.count()) as u32;
}

#[kernel]
fn peek(mut team: Team, x: &[u32], scratch: Scratch<u64>) -> u64 {
    team.reduce(0..team.index(), Sum, |k| x[k] as u64) + scratch[0]
}

fn check_softmax<T: Float>(device: &Device, tolerance: f64) -> crate::support::Outcome {
    for (shape @ [rows, columns], threads) in
        [([3, 1], 32), ([9, 100], 96), (size(device, [2, 700], [300, 5000]), 256)]
    {
        let values = Vec::from_iter(
            (0..rows * columns).map(|i| (i as f64).sin().mul_add(3.0, 90.0).cast::<T>()),
        );
        let (x, mut y) = (buffer(device, values.clone()), Buffer::zeros(device, rows * columns)?);
        let mut peaks = Buffer::zeros(device, rows)?;
        softmax::launch(
            device,
            Teams::new(rows).size(threads),
            (x.view(shape)?, y.rows(columns), &mut peaks),
        )?;
        for ((x, y), peak) in
            values.chunks(columns).zip(y.to_vec()?.chunks(columns)).zip(peaks.to_vec()?)
        {
            let x = x.iter().map(|it| it.cast::<f64>());
            assert_eq!(peak.cast::<f64>(), x.clone().fold(f64::LOWEST, f64::max));
            let total: f64 = x.clone().map(f64::exp).sum();
            let gap = |(x, y): (f64, &T)| {
                (y.cast::<f64>() - x.exp() / total).abs() / (x.exp() / total + 1e-4)
            };
            assert!(x.zip(y).map(gap).all(|gap| gap < tolerance), "{}", T::TYPE);
        }
    }
    Ok(())
}

/// Joins ranges, which must be neighbours.
#[device]
#[derive(Clone, Copy)]
struct Join;

#[device]
impl Reducer<(usize, usize)> for Join {
    fn identity(self) -> (usize, usize) {
        (0, 0)
    }

    fn combine(self, a: (usize, usize), b: (usize, usize)) -> (usize, usize) {
        assert!(a.1 == 0 || b.1 == 0 || a.1 == b.0);
        (if a.1 == 0 { b.0 } else { a.0 }, a.1.max(b.1))
    }
}

#[kernel]
fn span(mut team: Team, len: usize, out: &mut (usize, usize)) {
    *out = team.reduce(0..len, Join, |k| (k, k + 1));
}

#[kernel]
fn tenths(mut team: Team, len: usize, totals: &mut [f32; 3]) {
    totals[0] = team.scan(0..len, Sum, |_| 0.1_f32, |_, _| {});
    totals[1] = team.reduce(0..len, Sum, |_| 0.1_f32);
    totals[2] = team.reduce(0..len, Sum, |_| [0.1_f32; 9])[8];
}

#[test]
fn long_sums_do_not_drift_on_one_thread() -> gridstride::Result<()> {
    let device = &Device::open("cpu")?;
    let mut totals = Buffer::zeros(device, 1)?;
    tenths::launch(device, 1, (4_000_000, &mut totals))?;
    let totals = totals.to_vec()?[0];
    assert!(totals.iter().all(|total| (total / 4e5 - 1.0).abs() < 1e-4), "{totals:?}");
    Ok(())
}

on_every_device!(
    fn a_reducer_sees_only_neighbours(device: &Device) {
        for threads in [96, 1024] {
            let mut out = Buffer::zeros(device, 1)?;
            span::launch(device, Teams::new(1).size(threads), (3000, &mut out))?;
            assert_eq!(out.to_vec()?, [(0, 3000)]);
        }
    }

    fn a_team_reduces_and_maps_a_row(device: &Device) {
        check_softmax::<f64>(device, 1e-13)?;
        check_softmax::<f32>(device, 2e-6)?;
        check_softmax::<f16>(device, 5e-4)?;
        check_softmax::<bf16>(device, 4e-3)?;
    }

    fn a_team_scans_a_segment_in_order(device: &Device) {
        let (bounds, values) = ([0, 0, 1, 64, 129, 129, 700, 731], maps(731));
        for (kind, threads) in (0..4).map(ScanKind).zip([32, 160, 64, 160]) {
            let device = &reseeded(device, threads as u64);
            let (offsets, mut x) = (Offsets::new(device, &bounds)?, buffer(device, values.clone()));
            let total = scan_segments::reduce(
                device,
                Teams::new(7).size(threads),
                Compose,
                (x.segments(&offsets), kind.of(Compose)),
            )?;
            assert!(kind.is_reversed() || total.read()? == composed(&values));
            let scanned = |pair: &[usize]| kind.expected(Compose, &values[pair[0]..pair[1]]);
            assert!(x.to_vec()?.into_iter().eq(bounds.windows(2).flat_map(scanned)));
        }
    }

    fn each_team_starts_with_zeros_in_its_scratch(device: &Device) {
        let shape @ [rows, columns] = [size(device, 12, 200_000), 70];
        let mut rng = fastrand::Rng::with_seed(3);
        let mut values = Vec::from_iter((0..rows * columns).map(|_| rng.u8(..90)));
        let (x, mut y) = (buffer(device, values.clone()), Buffer::zeros(device, values.len())?);
        counting_sort::launch(device, rows, (x.view(shape)?, 90, y.rows(columns)))?;
        for row in values.chunks_mut(columns) {
            row.sort();
            (row[0], row[1]) = (row[0] + 100, row[columns - 1]);
        }
        assert!(y.to_vec()? == values);
    }

    fn sequential_code_acts_once(device: &Device) {
        let (mut next, mut seen) = (Buffer::zeros(device, 3)?, Buffer::zeros(device, 1020)?);
        let mut own = buffer(device, [100; 20]);
        take_tickets::launch(device, 20, (&mut next, &mut seen, &mut own))?;
        assert_eq!((next.to_vec()?, own.to_vec()?), (vec![20; 3], Vec::from_iter(120..140)));
        assert!(seen.to_vec()?.into_iter().eq((0..1020).map(|k| u32::from(k % 1000 < 20))));
    }

    fn a_teams_faults_and_refusals(device: &Device) {
        let x = buffer(device, [1; 40]);
        let total = |teams: Teams, scratch| peek::reduce(device, teams, Sum, (&x, scratch))?.read();
        assert_fails(total(Teams::new(42), 1), "out of bounds");
        assert_fails(total(Teams::new(4), 0), "out of bounds");
        assert_fails(total(Teams::new(4).size(48), 1), "pick a multiple of 32");
        assert_fails(total(Teams::new(4), usize::MAX), "`scratch` brings the shared memory to");
        assert_eq!((total(Teams::new(41), 1)?, total(Teams::new(0), 1)?), (820, 0));
    }
);
