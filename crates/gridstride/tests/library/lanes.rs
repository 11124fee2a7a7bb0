//! The lane level and the device-wide team, which the library's own kernels are written in.

use gridstride::{Buffer, Device, Max, Sum, f16, kernel};
use gridstride_lang::SharedSlice;
use gridstride_runtime::level::{DeviceTeam, Grid, Indices, warp_reduce};
use gridstride_runtime::{Shape, Work};

use crate::support::{assert_fails, buffer, reseeded, size};

#[kernel]
fn visit(grid: Grid, counts: SharedSlice<u32>) {
    for index in grid.stride(counts.len()) {
        // SAFETY: the stride gives each index to one thread.
        unsafe { counts.set(index, counts.get(index) + 1) };
    }
}

/// Reverses each block's values through shared memory, then sums groups of `width` lanes.
#[kernel]
unsafe fn reverse_and_sum(grid: Grid, width: usize, out: SharedSlice<u64>) {
    let (index, tile) = (grid.block() * grid.threads() + grid.thread(), grid.shared::<u64, 96>());
    // SAFETY: blocks have 96 threads, `out` has an element for each, and all take the same path.
    unsafe {
        tile.set(grid.thread(), index as u64);
        grid.barrier();
        let mirrored = tile.get(grid.threads() - 1 - grid.thread());
        let (half, flag) = grid.shuffle_xor((grid.lane() as f16, grid.lane() == 1), 1);
        assert!(half as usize == grid.lane() ^ 1 && flag == (grid.lane() == 0));
        out.set(index, warp_reduce(grid, width, Sum, mirrored));
    }
}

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
    fn the_stride_visits_each_index_once(device: &Device) {
        for (blocks, threads, len) in [(1, 32, 0), (1, 32, 100), (7, 64, 1000), (3, 1024, 50)] {
            let mut counts = Buffer::zeros(device, len)?;
            visit::launch(device, Shape { blocks, threads }, (&mut counts,))?;
            assert_eq!(counts.to_vec()?, vec![1; len]);
        }
        for (blocks, threads) in [(0, 32), (1, 0), (1, 33), (1, 2048), (1 << 31, 32)] {
            assert_fails(
                visit::launch(device, Shape { blocks, threads }, (&mut buffer(device, [0]),)),
                "cannot launch",
            );
        }
    }

    fn lanes_trade_through_shuffles_and_shared_memory(device: &Device) {
        for width in [1, 4, 32] {
            let mut out = Buffer::zeros(device, 5 * 96)?;
            // SAFETY: the shape and the output are as the kernel needs them.
            unsafe {
                reverse_and_sum::launch(
                    device,
                    Shape { blocks: 5, threads: 96 },
                    (width, &mut out),
                )?
            };
            let mirrored = Vec::from_iter((0..5 * 96).map(|i| i / 96 * 96 + 95 - i % 96));
            let expected = mirrored.chunks(width).map(|group| group.iter().sum::<u64>());
            assert!(out.to_vec()?.into_iter().step_by(width).eq(expected));
        }
    }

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
