//! The lane level: the GPU's own operations, and the collectives of warps and blocks.

use gridstride::{
    Atomics, Buffer, Device, DynamicShared, Grid, Order, Prefix, Reducer, Shape, SharedSlice, Sum,
    device, f16, kernel,
};

use crate::reductions::{Affine, Compose, maps};
use crate::support::{assert_fails, buffer, reseeded, running, size};

#[kernel]
fn visit(grid: Grid, counts: Atomics<u32>) {
    for index in grid.stride(counts.len()) {
        counts[index] += 1;
    }
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Mixed {
    byte: i8,
    wide: f64,
    half: f16,
    pair: [bool; 2],
}

#[device]
fn mixed(lane: usize) -> Mixed {
    Mixed {
        byte: -(lane as i8),
        wide: lane as f64 + 0.1,
        half: lane as f16,
        pair: [lane % 2 == 0, lane > 9],
    }
}

/// The two halves of each warp shuffle apart, with their own masks, if `is_split`.
#[kernel]
unsafe fn shuffles(
    grid: Grid,
    (operand, width, is_split): (usize, usize, bool),
    out: SharedSlice<[Mixed; 4]>,
) {
    let mask = if is_split { 0xffff << (grid.lane() & 16) } else { u32::MAX };
    let own = mixed(grid.lane());
    // SAFETY: the launcher's promise that the operand stays within a mask; each has its element.
    unsafe {
        let results = [
            grid.shuffle(mask, own, operand, width),
            grid.shuffle_up(mask, own, operand, width),
            grid.shuffle_down(mask, own, operand, width),
            grid.shuffle_xor(mask, own, operand, width),
        ];
        out.set(grid.index(), results);
    }
}

#[device]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Votes {
    ballot: u32,
    same: u32,
    any: bool,
    all: bool,
    neighbours: [u64; 4],
    steps: (u64, u64),
}

#[kernel]
fn votes(grid: Grid, (width, len): (usize, usize), x: &[u64], out: SharedSlice<Votes>) {
    let (lanes, own) = (grid.lanes(width).first(len), x[grid.index()]);
    if lanes.rank() < lanes.len() {
        let votes = Votes {
            ballot: lanes.ballot(own % 2 == 1),
            same: lanes.match_any(own),
            any: lanes.any(own == 0),
            all: lanes.all(own != 1),
            neighbours: [
                lanes.shuffle(own, 2),
                lanes.shuffle_up(own, 3),
                lanes.shuffle_down(own, 3),
                lanes.shuffle_xor(own, 5),
            ],
            steps: (lanes.shfl_add(own, 2), lanes.shfl_max(own, 1)),
        };
        // SAFETY: each thread has its own element, which exists since that of `x` does.
        unsafe { out.set(grid.index(), votes) };
    }
}

/// A reduction, a scan, a segmented scan, and a sum, which commutes.
type Collected = (Affine, Prefix<Affine>, Prefix<Affine>, u32);

#[device]
fn is_head(value: Affine) -> bool {
    value.1 % 5 == 0
}

#[kernel]
fn in_warps(grid: Grid, (width, len): (usize, usize), x: &[Affine], out: SharedSlice<Collected>) {
    let (lanes, own) = (grid.lanes(width).first(len), x[grid.index()]);
    if lanes.rank() < len {
        let segmented = lanes.segmented_scan(Compose, own, is_head(own));
        let all = (
            lanes.reduce(Compose, own),
            lanes.scan(Compose, own),
            segmented,
            lanes.reduce(Sum, own.1),
        );
        // SAFETY: as above.
        unsafe { out.set(grid.index(), all) };
    }
}

#[kernel]
fn in_blocks(grid: Grid, x: &[Affine], out: SharedSlice<Collected>) {
    // A loop comes round to the same shared memory.
    for index in grid.stride(x.len()) {
        let own = x[index];
        let ((prefix, total), reduced) =
            (grid.block_scan(Compose, own), grid.block_reduce(Compose, own));
        assert!(total.0 == reduced.0 && total.1 == reduced.1);
        assert!(grid.block_broadcast(index, (7 + grid.thread()) % 32) + grid.thread() == index + 7);
        let segmented = grid.block_segmented_scan(Compose, own, is_head(own));
        // SAFETY: as above.
        unsafe { out.set(index, (total, prefix, segmented, grid.block_reduce(Sum, own.1))) };
    }
}

fn collected(group: &[Affine]) -> Vec<Collected> {
    let (plain, mut segmented) = (running(Compose, group), Vec::new());
    for segment in group.chunk_by(|_, next| !is_head(*next)) {
        segmented.extend(running(Compose, segment));
    }
    let total = group.iter().fold(Compose.identity(), |a, b| Compose.combine(a, *b));
    let sum = group.iter().fold(0_u32, |sum, it| sum.wrapping_add(it.1));
    plain
        .into_iter()
        .zip(segmented)
        .map(|(plain, segmented)| (total, plain, segmented, sum))
        .collect()
}

/// Reverses each block's run of `x`, 16 bytes at a time, through memory that the launch sizes.
#[kernel(max_threads = 256, min_blocks = 2)]
unsafe fn reverse(
    grid: Grid,
    flags: DynamicShared<u8>,
    tile: DynamicShared<u32>,
    x: SharedSlice<u32>,
) {
    let (flags, tile) = (flags.slice(), tile.slice());
    let start = grid.block() * tile.len();
    // SAFETY: the launcher's promise that there is a flag, and whole packs for each block.
    unsafe {
        for first in (4 * grid.thread()..tile.len()).step_by(4 * grid.threads()) {
            let [a, b, c, d] = x.get_pack(start + first);
            tile.set_pack(tile.len() - 4 - first, [d, c, b, a]);
        }
        flags.atomics()[0] = 1;
        grid.barrier();
        for k in (grid.thread()..tile.len()).step_by(grid.threads()) {
            x.set(start + k, tile.get(k) * flags.get(0) as u32);
        }
    }
}

/// Moves all elements one place down, `rounds` times over, and counts the blocks.
#[kernel]
unsafe fn rotate(
    grid: Grid,
    rounds: usize,
    x: SharedSlice<u32>,
    spare: SharedSlice<u32>,
    blocks: Atomics<usize>,
) {
    blocks[0].fetch_max(grid.blocks(), Order::RELAXED);
    // SAFETY: the launcher's promise that the lengths are equal; a sync follows each pass.
    unsafe {
        for _ in 0..rounds {
            for k in grid.stride(x.len()) {
                spare.set(k, x.get((k + 1) % x.len()));
            }
            grid.sync();
            for k in grid.stride(x.len()) {
                x.set(k, spare.get(k));
            }
            grid.sync();
        }
    }
}

#[kernel]
fn greedy(grid: Grid) {
    grid.shared::<u64, 6145>().atomics()[0] = 1;
}

/// Every width, whole and in part.
fn groups() -> impl Iterator<Item = (usize, usize)> {
    [
        (1, 1),
        (2, 2),
        (2, 1),
        (4, 4),
        (4, 3),
        (8, 8),
        (8, 5),
        (16, 16),
        (16, 9),
        (32, 32),
        (32, 31),
        (32, 17),
        (32, 3),
    ]
    .into_iter()
}

#[kernel]
fn match_bytes(grid: Grid, width: usize, x: &[u8], peers: Atomics<u32>) {
    peers[grid.index()] = grid.lanes(width).match_any(x[grid.index()]);
}

on_every_device!(
    fn bytes_are_matched_in_each_group(device: &Device) {
        // They differ from each other in single bits.
        let x = Vec::from_iter((0..64_usize).map(|i| (0x100 >> (i * i % 11)) as u8));
        for width in [4, 32] {
            let (stored, mut peers) = (buffer(device, x.clone()), Buffer::zeros(device, 64)?);
            match_bytes::launch(device, Shape::new(1, 64), (width, &stored, &mut peers))?;
            let expected = (0..64).map(|i| {
                let group = &x[i / width * width..][..width];
                (0..width).map(|rank| u32::from(group[rank] == x[i]) << rank).sum::<u32>()
            });
            assert_eq!(peers.to_vec()?, Vec::from_iter(expected));
        }
    }

    fn the_stride_visits_each_index_once(device: &Device) {
        let shapes = [
            Shape::new(1, 32),
            Shape::new(7, 64),
            Shape::covering(2500, 1024),
            Shape::resident(96),
        ];
        for (shape, len) in shapes.into_iter().flat_map(|shape| [(shape, 0), (shape, 1000)]) {
            let mut counts = Buffer::zeros(device, len)?;
            visit::launch(device, shape, (&mut counts,))?;
            assert_eq!(counts.to_vec()?, vec![1; len]);
        }
    }

    fn shuffles_follow_cudas_rules_for_any_element(device: &Device) {
        let cases = [
            (0, 32, false),
            (5, 32, false),
            (31, 32, false),
            (3, 8, false),
            (9, 8, false),
            (1, 2, true),
            (6, 16, true),
        ];
        for case @ (operand, width, _) in cases {
            let mut out = Buffer::zeros(device, 64)?;
            // SAFETY: where the warp is split, the groups lie within its halves.
            unsafe { shuffles::launch(device, Shape::new(1, 64), (case, &mut out))? };
            let expected = (0..64).map(|thread| {
                let (lane, rank) = (thread % 32, thread % width);
                let up = if rank >= operand { lane - operand } else { lane };
                let down = if rank + operand < width { lane + operand } else { lane };
                let xor =
                    if (lane ^ operand) / width <= lane / width { lane ^ operand } else { lane };
                [lane - rank + operand % width, up, down, xor].map(mixed)
            });
            assert_eq!(out.to_vec()?, Vec::from_iter(expected), "{case:?}");
        }
    }

    fn groups_vote_and_trade_within_themselves(device: &Device) {
        let values =
            Vec::from_iter((0..64_u64).map(|i| (i * i * 7 + i / 3) % 6 + ((i % 7 / 6) << 40)));
        for (width, len) in groups() {
            let mut out = Buffer::zeros(device, 64)?;
            votes::launch(
                device,
                Shape::new(1, 64),
                ((width, len), &buffer(device, values.clone()), &mut out),
            )?;
            let expected = (0..64).map(|thread| {
                let (rank, own) = (thread % width, values[thread]);
                let group = &values[thread - rank..][..len];
                let bits = |holds: &dyn Fn(u64) -> bool| {
                    (0..len).map(|k| u32::from(holds(group[k])) << k).sum()
                };
                let or_own = |other: usize| *group.get(other).unwrap_or(&own);
                let votes = Votes {
                    ballot: bits(&|it| it % 2 == 1),
                    same: bits(&|it| it == own),
                    any: group.contains(&0),
                    all: !group.contains(&1),
                    neighbours: [2, rank.wrapping_sub(3), rank + 3, rank ^ 5].map(or_own),
                    steps: (
                        own + group.get(rank.wrapping_sub(2)).unwrap_or(&0),
                        own.max(or_own(rank.wrapping_sub(1))),
                    ),
                };
                if rank < len { votes } else { Votes::default() }
            });
            assert_eq!(out.to_vec()?, Vec::from_iter(expected), "{len} of {width}");
        }
    }

    fn warps_reduce_and_scan_in_order(device: &Device) {
        for (seed, (width, len)) in groups().enumerate() {
            let (device, values) = (&reseeded(device, seed as u64), maps(64));
            let mut out = Buffer::zeros(device, 64)?;
            in_warps::launch(
                device,
                Shape::new(1, 64),
                ((width, len), &buffer(device, values.clone()), &mut out),
            )?;
            for (found, group) in out.to_vec()?.chunks(width).zip(values.chunks(width)) {
                assert_eq!(found[..len], collected(&group[..len]), "{len} of {width}");
            }
        }
    }

    fn blocks_reduce_and_scan_in_order(device: &Device) {
        for threads in [32, 96, 256, 1024] {
            let (device, values) = (&reseeded(device, threads as u64), maps(3 * threads));
            let mut out = Buffer::zeros(device, values.len())?;
            in_blocks::launch(
                device,
                Shape::new(2, threads),
                (&buffer(device, values.clone()), &mut out),
            )?;
            assert_eq!(out.to_vec()?, Vec::from_iter(values.chunks(threads).flat_map(collected)));
        }
    }

    fn a_launch_sizes_dynamic_shared_memory(device: &Device) {
        // The last is more than a GPU gives a kernel that does not ask.
        for len in [4, 1000, 15_000] {
            let mut x = buffer(device, 0..2 * len as u32);
            // SAFETY: there is a flag, and each block has whole packs.
            unsafe { reverse::launch(device, Shape::new(2, 128), (3, len, &mut x))? };
            let expected = (0..len).rev().chain((len..2 * len).rev());
            assert!(x.to_vec()?.into_iter().eq(expected.map(|it| it as u32)));
        }
    }

    fn a_grid_syncs(device: &Device) {
        let len = size(device, 300, 100_003);
        for shape in [Shape::new(1, 32), Shape::new(3, 64), Shape::resident(128)] {
            let (mut x, mut spare) = (buffer(device, 0..len as u32), Buffer::zeros(device, len)?);
            let mut blocks = Buffer::zeros(device, 1)?;
            // SAFETY: the lengths are equal.
            unsafe { rotate::launch(device, shape, (5, &mut x, &mut spare, &mut blocks))? };
            assert!(x.to_vec()?.into_iter().eq((0..len).map(|k| ((k + 5) % len) as u32)));
            assert!(shape != Shape::resident(128) || blocks.to_vec()?[0] > 1);
        }
    }

    fn what_no_gpu_can_launch_is_refused(device: &Device) {
        let (mut x, mut y, mut blocks) =
            (buffer(device, [0; 4]), buffer(device, [0; 4]), buffer(device, [0]));
        for (blocks, threads) in [(0, 32), (1, 0), (1, 33), (1, 2048), (1 << 31, 32)] {
            assert_fails(
                visit::launch(device, Shape::new(blocks, threads), (&mut x,)),
                "cannot launch",
            );
        }
        assert_fails(
            greedy::launch(device, Shape::new(1, 32), ()),
            "take the large arrays as `DynamicShared`",
        );
        // SAFETY: none of these runs.
        unsafe {
            assert_fails(reverse::launch(device, Shape::new(1, 512), (1, 4, &mut x)), "up to 256");
            assert_fails(
                reverse::launch(device, Shape::new(1, 32), (1, 1 << 20, &mut x)),
                "`tile` brings the shared memory to",
            );
            let launched =
                rotate::launch(device, Shape::new(100_000, 256), (1, &mut x, &mut y, &mut blocks));
            assert_fails(launched, "use `Shape::resident`");
        }
    }
);
