//! Kernels with a planted bug, which `mended` takes out. Each runs as 2 blocks of 64 threads, on
//! 128 zeros. The line that is at fault says `blamed`, and so does the other line of a race.

use gridstride::{Buffer, Grid, Order, Result, Shape, SharedSlice, Stream, fence, kernel};

pub type Launch =
    unsafe fn(&Stream, Shape, (bool, &mut dyn gridstride::StorageMut<u64>)) -> Result<()>;

const ALL: u32 = u32::MAX;

#[kernel]
pub unsafe fn lockstep(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let (tile, thread) = (grid.shared::<u64, 64>(), grid.thread());
    // SAFETY: when it is mended.
    unsafe {
        tile.set(thread, 0);
        grid.barrier();
        tile.set(thread, thread as u64); // blamed
        // Neighbours in a warp have met here, but that orders nothing.
        grid.shuffle_xor(ALL, 0, 1, 32);
        if mended {
            grid.sync_warp(ALL);
        }
        cells.set(grid.index(), tile.get(thread ^ 1)); // blamed
    }
}

/// The second round overwrites what another warp may still be reading.
#[kernel]
pub unsafe fn eager_reuse(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let (tile, mut sum) = (grid.shared::<u64, 64>(), 0);
    // SAFETY: when it is mended.
    unsafe {
        for round in 1..3 {
            tile.set(grid.thread(), round); // blamed
            grid.barrier();
            sum += tile.get(63 - grid.thread()); // blamed
            if mended {
                grid.barrier();
            }
        }
        cells.set(grid.index(), sum);
    }
}

/// Block 1 hands its values to block 0, through a flag in `cells[64]`.
#[kernel]
pub unsafe fn handover(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let (thread, flag) = (grid.thread(), &cells.atomics()[64]);
    // SAFETY: when it is mended.
    unsafe {
        if grid.block() == 1 {
            if thread > 0 {
                cells.set(64 + thread, 1); // blamed
            }
            // Without the barrier, the release covers only the writes of the thread that makes it.
            if mended {
                grid.barrier();
            }
            if thread == 0 {
                flag.store(1, Order::RELEASE);
            }
        } else {
            while flag.load(Order::ACQUIRE) == 0 {}
            cells.set(thread, cells.get(64 + thread.max(1))); // blamed
        }
    }
}

/// The second block to finish overwrites what the first one wrote.
#[kernel]
pub unsafe fn no_acquire(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    // SAFETY: when it is mended.
    unsafe {
        if grid.thread() == 0 {
            cells.set(1 + grid.block(), 7); // blamed
            if cells.atomics()[0].fetch_add(1, Order::RELEASE) == 1 {
                if mended {
                    fence(Order::ACQUIRE);
                }
                cells.set(2 - grid.block(), 7); // blamed
            }
        }
    }
}

/// CUDA's old idiom, a volatile flag, needs `__threadfence`.
#[kernel]
pub unsafe fn no_fence(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let flags = cells.volatiles();
    // SAFETY: when it is mended.
    unsafe {
        if grid.index() == 64 {
            cells.set(1, 1); // blamed
            if mended {
                fence(Order::RELEASE);
            }
            flags[0] = 1;
        } else if grid.index() == 0 {
            while flags[0].load() == 0 {}
            fence(Order::ACQUIRE);
            cells.set(2, cells.get(1)); // blamed
        }
    }
}

#[kernel]
pub unsafe fn narrow_scope(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let cell = &cells.atomics()[if mended { grid.block() } else { 0 }];
    // SAFETY: when it is mended.
    cell.fetch_add(1, unsafe { Order::RELAXED.in_block() }); // blamed
}

#[kernel]
pub unsafe fn buffer_overrun(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    // SAFETY: when it is mended.
    unsafe { cells.set(grid.index() + !mended as usize, 1) }; // blamed
}

#[kernel]
pub unsafe fn shared_overrun(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let tile = grid.shared::<u64, 64>();
    let place = if mended || grid.thread() < 63 { grid.thread() } else { 4096 };
    // SAFETY: when it is mended.
    unsafe {
        tile.set(place, 1); // blamed
        grid.barrier();
        cells.set(grid.index(), tile.get(grid.thread() / 2));
    }
}

#[kernel]
pub unsafe fn odd_pack(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    if grid.index() == 0 {
        // SAFETY: when it is mended.
        unsafe { cells.set_pack(!mended as usize, [1, 1]) }; // blamed
    }
}

#[kernel]
pub unsafe fn short_fill(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let (tile, thread) = (grid.shared::<u64, 64>(), grid.thread());
    // SAFETY: when it is mended.
    unsafe {
        if mended || thread < 63 {
            tile.set(thread, 5);
        }
        grid.barrier();
        cells.set(grid.index(), tile.get(63 - thread)); // blamed
    }
}

#[kernel]
fn fill(i: usize, mended: bool, x: &mut u64) {
    if mended || i != 77 {
        *x = 5;
    }
}

#[kernel]
fn copy(i: usize, from: &[u64], to: SharedSlice<u64>) {
    to.atomics()[i] = from[i]; // blamed
}

pub unsafe fn unfilled_buffer(
    stream: &Stream,
    _: Shape,
    (mended, cells): (bool, &mut dyn gridstride::StorageMut<u64>),
) -> Result<()> {
    // SAFETY: when it is mended.
    let mut x = unsafe { Buffer::uninit(stream, 128)? };
    fill::launch(stream, 128, (mended, &mut x))?;
    copy::launch(stream, 128, (&x, cells))
}

#[kernel]
pub unsafe fn early_exit(grid: Grid, mended: bool, _cells: SharedSlice<u64>) {
    if mended || grid.thread() != 40 {
        // SAFETY: when it is mended.
        unsafe { grid.barrier() }; // blamed
    }
}

#[kernel]
pub unsafe fn two_barriers(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    // SAFETY: when it is mended.
    unsafe {
        if mended || grid.thread() < 40 {
            cells.set(grid.index(), 1);
            grid.barrier(); // blamed
        } else {
            grid.barrier();
            cells.atomics()[grid.index()] += 1;
        }
    }
}

#[kernel]
pub unsafe fn missed_grid_sync(grid: Grid, mended: bool, _cells: SharedSlice<u64>) {
    if mended || grid.block() == 0 {
        // SAFETY: when it is mended.
        unsafe { grid.sync() }; // blamed
    }
}

#[kernel]
pub unsafe fn mask_lacks_self(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let mask = if mended { ALL } else { ALL >> 1 };
    // SAFETY: when it is mended.
    unsafe {
        cells.set(grid.index(), 1);
        grid.sync_warp(mask); // blamed
        cells.set(grid.index(), cells.get(grid.index()) + 1);
    }
}

#[kernel]
pub unsafe fn mask_too_wide(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let mask = if mended { 0xffff } else { ALL };
    // SAFETY: when it is mended.
    unsafe {
        if grid.lane() < 16 {
            cells.set(grid.index(), grid.shuffle(mask, grid.lane() as u64, 3, 32)); // blamed
        }
        grid.barrier();
    }
}

/// The usual last step of a reduction, in a warp that is not full.
#[kernel]
pub unsafe fn absent_lane(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let delta = if mended && grid.lane() >= 19 { 0 } else { 1 };
    // SAFETY: when it is mended.
    unsafe {
        if grid.lane() < 20 {
            cells.set(grid.index(), grid.shuffle_down(0xf_ffff, 9, delta, 32)); // blamed
        }
    }
}

#[kernel]
pub unsafe fn odd_width(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let width = if mended { 8 } else { 6 };
    // SAFETY: when it is mended.
    unsafe { cells.set(grid.index(), grid.shuffle(ALL, grid.lane() as u64, 0, width)) }; // blamed
}

#[kernel]
pub unsafe fn miscounted(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let (arrivals, expected) = (&cells.atomics()[0], grid.blocks() as u64 + !mended as u64);
    if grid.thread() == 0 {
        arrivals.fetch_add(1, Order::RELEASE);
        while arrivals.load(Order::ACQUIRE) < expected {} // blamed
    }
    // SAFETY: when it is mended.
    unsafe { grid.barrier() };
}

/// A lock, which one path forgets to give back.
#[kernel]
pub unsafe fn kept_lock(grid: Grid, mended: bool, cells: SharedSlice<u64>) {
    let lock = &cells.atomics()[0];
    if grid.lane() == 0 {
        while !lock.compare_exchange(0, 1, Order::ACQUIRE).1 {} // blamed
        // SAFETY: the lock is held.
        let count = unsafe { cells.at(1) };
        *count += 1;
        if mended || *count != 2 {
            lock.store(0, Order::RELEASE);
        }
    }
}
