//! The team that is a whole device, which the library's solvers are written in.

use gridstride::{Buffer, Device, Max, SharedSlice, Sum, kernel};
use gridstride_runtime::Work;
use gridstride_runtime::level::{DeviceTeam, Indices};

use crate::support::{buffer, reseeded, size};

/// Halves `x` until its sum is at most `limit`, and leaves the count and the last peak in `report`.
#[kernel]
fn halve_until(mut team: DeviceTeam, limit: u64, x: SharedSlice<u64>, report: SharedSlice<u64>) {
    let mut rounds = 0;
    let peak = loop {
        let (sum, peak) =
            team.update_reduce(x.len(), x, Indices, (Sum, Max), |x, _| (x / 2, (x / 2, x / 2)));
        rounds += 1;
        if sum <= limit {
            break peak;
        }
    };
    team.update(2, report, Indices, move |_, k| if k == 0 { rounds } else { peak });
}

on_every_device!(
    fn a_team_runs_one_sequential_program(device: &Device) {
        for (seed, len) in [0, 1, 33, 65, 700, size(device, 2500, 400_001)].into_iter().enumerate()
        {
            let device = &reseeded(device, seed as u64);
            let mut expected = Vec::from_iter((0..len as u64).map(|i| i * i));
            let (mut x, mut report) = (buffer(device, expected.clone()), Buffer::zeros(device, 2)?);
            halve_until::launch(
                device,
                Work { lanes: len, steps: len },
                (1000, &mut x, &mut report),
            )?;

            let rounds = (1..).find(|_| {
                expected.iter_mut().for_each(|x| *x /= 2);
                expected.iter().sum::<u64>() <= 1000
            });
            assert_eq!(report.to_vec()?, [rounds.unwrap(), expected.last().copied().unwrap_or(0)]);
            assert_eq!(x.to_vec()?, expected);
        }
    }
);
