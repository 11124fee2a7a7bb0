//! The simulator's checks. Each kernel has a planted bug, which `mended` takes out.

use gridstride::{AccessKind, Buffer, Device, Error, Fault, FaultKind, Result, kernel};
use gridstride_lang::SharedSlice;
use gridstride_runtime::Shape;
use gridstride_runtime::level::Grid;

use crate::support::{cuda, sim};

const SHAPE: Shape = Shape { blocks: 2, threads: 64 };

type Launch =
    unsafe fn(&gridstride::Stream, Shape, (bool, &mut dyn gridstride::Storage<u64>)) -> Result<()>;

/// Runs the mended kernel, on a GPU too, and returns the fault of the other under several schedules.
fn faults(launch: Launch, expected: impl Fn(u64) -> u64) -> Vec<Fault> {
    let run = |device: &Device, mended| {
        let mut cells = Buffer::zeros(device, 128)?;
        // SAFETY: the kernels are written for this shape, and only the simulator runs a broken one.
        unsafe { launch(device, SHAPE, (mended, &mut cells))? };
        cells.to_vec()
    };
    for device in (0..4).map(sim).chain(cuda()) {
        assert_eq!(run(&device, true).unwrap(), Vec::from_iter((0..128).map(&expected)));
    }
    let fault = |seed| match run(&sim(seed), false) {
        Err(Error::Fault { fault, .. }) => *fault,
        other => panic!("seed {seed}: expected a fault, found {other:?}"),
    };
    (0..4).map(fault).collect()
}

/// The text of a line of this file.
fn line(number: u32) -> &'static str {
    include_str!("checker.rs").lines().nth(number as usize - 1).unwrap().trim()
}

/// The two lines of a race between a read and a write: that of the read first.
fn racing_lines(fault: &Fault) -> [&'static str; 2] {
    let FaultKind::Race { access, earlier_site, .. } = fault.kind else { panic!("{fault}") };
    let (own, other) = (line(fault.site.line), line(earlier_site.line));
    if access == AccessKind::Read { [own, other] } else { [other, own] }
}

#[kernel]
unsafe fn lockstep(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let (tile, thread) = (grid.shared::<u64, 64>(), grid.thread());
    // SAFETY: when it is mended.
    unsafe {
        tile.set(thread, 0);
        grid.barrier();
        tile.set(thread, thread as u64);
        // Neighbours in a warp have met here, but that orders nothing.
        grid.shuffle_xor(0, 1);
        if mended {
            grid.barrier();
        }
        cells.set(grid.block() * 64 + thread, tile.get(thread ^ 1));
    }
}

#[test]
fn counting_on_lockstep_is_a_race() {
    for fault in faults(lockstep::launch, |i| (i % 64) ^ 1) {
        let [read, write] = racing_lines(&fault);
        assert!(
            read.contains("tile.get") && write == "tile.set(thread, thread as u64);",
            "{fault}"
        );
        assert_eq!(fault.threads[0].thread ^ 1, fault.threads[1].thread);
        assert!(fault.to_string().contains("races with the write at"), "{fault}");
    }
}

/// Block 1 hands its values to block 0, through a flag in `cells[64]`.
#[kernel]
unsafe fn handover(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let thread = grid.thread();
    // SAFETY: when it is mended.
    unsafe {
        if grid.block() == 1 {
            if thread > 0 {
                cells.set(64 + thread, 1);
            }
            // Without the barrier, the release covers only the writes of the thread that makes it.
            if mended {
                grid.barrier();
            }
            if thread == 0 {
                grid.add_release(cells, 64, 1);
            }
        } else {
            while grid.load_acquire(cells, 64) == 0 {}
            cells.set(thread, cells.get(64 + thread.max(1)));
        }
    }
}

#[test]
fn a_release_covers_only_what_happened_before_it() {
    for fault in faults(handover::launch, |_| 1) {
        let [read, write] = racing_lines(&fault);
        assert!(read.contains("cells.get") && write == "cells.set(64 + thread, 1);", "{fault}");
        assert_ne!(fault.threads[0].block, fault.threads[1].block);
    }
}

/// The second block to finish overwrites what the first one wrote.
#[kernel]
unsafe fn last_word(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    // SAFETY: when it is mended.
    unsafe {
        if grid.thread() == 0 {
            cells.set(1 + grid.block(), 7);
            if !mended {
                grid.add_release(cells, 0, 1);
                cells.set(2 - grid.block(), 0);
            } else if grid.fetch_add(cells, 0, 1) == 1 {
                cells.set(1, 0);
                cells.set(2, 0);
            }
        }
    }
}

#[test]
fn a_release_without_an_acquire_orders_nothing() {
    for fault in faults(last_word::launch, |i| if i == 0 { 2 } else { 0 }) {
        assert!(matches!(
            fault.kind,
            FaultKind::Race { access: AccessKind::Write, earlier: AccessKind::Write, .. }
        ));
    }
}

#[kernel]
unsafe fn short_fill(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let (tile, thread) = (grid.shared::<u64, 64>(), grid.thread());
    // SAFETY: when it is mended.
    unsafe {
        if mended || thread < 63 {
            tile.set(thread, 5);
        }
        grid.barrier();
        cells.set(grid.block() * 64 + thread, tile.get(63 - thread));
    }
}

#[test]
fn unwritten_shared_memory_cannot_be_read() {
    for fault in faults(short_fill::launch, |_| 5) {
        assert_eq!((fault.kind, &fault.values[..]), (FaultKind::Unwritten, &[63][..]));
        assert_eq!(fault.threads[0].thread, 0);
    }
}

#[kernel]
unsafe fn early_exit(grid: Grid, mended: bool, _cells: SharedSlice<u64>) {
    if mended || grid.thread() != 40 {
        // SAFETY: when it is mended.
        unsafe { grid.barrier() };
    }
}

#[kernel]
unsafe fn two_barriers(grid: Grid, mended: bool, _cells: SharedSlice<u64>) {
    // SAFETY: when it is mended.
    unsafe {
        if mended || grid.thread() < 40 {
            grid.barrier();
            return;
        }
        grid.barrier();
    }
}

#[test]
fn all_threads_must_reach_the_same_barrier() {
    for fault in [early_exit::launch as Launch, two_barriers::launch]
        .into_iter()
        .flat_map(|it| faults(it, |_| 0))
    {
        assert_eq!((fault.kind, fault.threads[1].thread), (FaultKind::MissedBarrier, 40));
        assert!(line(fault.site.line).contains("grid.barrier()"));
    }
}

#[kernel]
unsafe fn partial_warp(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    // SAFETY: when it is mended.
    unsafe {
        if mended || grid.thread() < 50 {
            cells.set(grid.block() * 64 + grid.thread(), grid.shuffle_xor(grid.lane() as u64, 3));
        }
        grid.barrier();
    }
}

#[test]
fn all_lanes_must_reach_a_shuffle() {
    for fault in faults(partial_warp::launch, |i| (i % 32) ^ 3) {
        assert_eq!((fault.kind, fault.threads[1].thread), (FaultKind::AbsentLane, 50));
    }
}

#[kernel]
unsafe fn miscounted(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    // SAFETY: when it is mended; two small blocks are resident together.
    unsafe {
        if grid.thread() == 0 {
            grid.add_release(cells, 0, 1);
            while grid.load_acquire(cells, 0) < grid.blocks() as u64 + !mended as u64 {}
        }
        grid.barrier();
    }
}

#[test]
fn an_endless_wait_is_a_deadlock() {
    for fault in faults(miscounted::launch, |i| if i == 0 { 2 } else { 0 }) {
        assert_eq!(fault.kind, FaultKind::Deadlock);
        assert!(line(fault.site.line).starts_with("while grid.load_acquire"));
    }
}
