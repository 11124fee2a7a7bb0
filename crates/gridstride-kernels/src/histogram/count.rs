//! Counts in a tile's own memory if the bins fit there, and adds that to the result at its end.

use gridstride_lang::cell::Order;
use gridstride_lang::element::zero;
use gridstride_lang::param::{Fixed, Storage, StorageMut};
use gridstride_lang::{Element, Scalar, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Runs, Tile, TileArray, has_lanes, read_run};
use gridstride_runtime::{DeviceId, Result, Stream, Tiles, Tuning};

use crate::arguments::{len, pack_width};

const TUNING: Tuning = Tuning { threads: 512, items: 16, is_staged: false, cpu_bytes: 16 << 10 };
/// The most bins that a GPU's tile counts itself, and a CPU's.
const GPU_BINS: usize = 8 << 10;
const CPU_BINS: usize = 256 << 10;
/// A tile counts at least this many items for each of its bins, and too few to overflow one.
const ITEMS_PER_BIN: usize = 16;
const MAX_ITEMS: usize = 1 << 30;
/// A GPU should get this many times the threads that it runs at once, and a CPU this many tiles.
const WAVES: usize = 2;
const CPU_TILES: usize = 256;

/// How the tiles of a launch count.
#[device]
#[derive(Clone, Copy)]
pub struct Plan {
    /// How many times a tile is filled.
    rounds: usize,
    /// The room for a tile's own bins, or 0 if it has none.
    own_bins: Fixed<u32>,
}

#[kernel]
fn clear(_: usize, count: &mut usize) {
    *count = 0;
}

impl Plan {
    /// Also sets the counts to zero.
    pub fn new<T: Scalar>(
        stream: &Stream,
        x: &dyn Storage<T>,
        counts: &mut dyn StorageMut<usize>,
    ) -> Result<(Tiles, Self)> {
        let (items, bins, size) = (len(x), len(counts), size_of::<T>());
        clear::launch(stream, bins, (counts,))?;
        let tiling = TUNING.tiling(stream, items, size).in_runs(pack_width(x, 0));
        let (most_bins, tiles) = match stream.device() {
            DeviceId::Cpu => (CPU_BINS, CPU_TILES),
            _ => (GPU_BINS, WAVES * stream.limits().team_lanes() / tiling.threads),
        };
        let own_bins = if bins <= most_bins { bins.next_power_of_two().max(256) } else { 0 };
        let share = (items / tiles).max(ITEMS_PER_BIN * bins.min(own_bins)).clamp(1, MAX_ITEMS);
        let rounds = share.div_ceil(tiling.len());
        let plan = Self { rounds, own_bins: Fixed(own_bins as u32) };
        Ok((tiling.tiles(items.div_ceil(rounds * tiling.len())), plan))
    }
}

#[device]
impl Plan {
    /// Calls `visit` for each of this tile's items.
    ///
    /// # Safety
    ///
    /// The plan and the tiles were made for `x` and `counts`, and every thread gets here once.
    pub unsafe fn count<T: Element>(
        self,
        tile: Tile,
        x: &[T],
        counts: SharedSlice<usize>,
        visit: impl Fn(T, Bins),
    ) {
        let has_own = self.own_bins.0 > 0;
        let bins = Bins { own: tile.shared(self.own_bins.0), counts, has_own };
        let own_bins = if has_own { counts.len() as u32 } else { 0 };
        let (tile_len, items) = (tile.len() as usize, tile.local(zero::<T>(), tile.items()));
        let start = tile.index() * self.rounds * tile_len;
        let end = x.len().min(start + self.rounds * tile_len);
        // SAFETY: the caller's promise. Barriers part the plain accesses from the atomic ones.
        unsafe {
            tile.for_each(own_bins, |bin| bins.own.set(bin, 0));
            tile.barrier();
            if has_lanes() {
                for first in (start..end).step_by(tile_len) {
                    let lanes = (tile.thread() as usize, tile.threads() as usize);
                    let runs = Runs::new((first, end), lanes, (tile.items(), tile.width()), false);
                    runs.for_each(items, |first, run| read_run(x, (first, 1), run, |_, item| item));
                    runs.for_each(items, |_, run| {
                        #[unroll]
                        for k in 0..run.len() {
                            visit(run[k], bins);
                        }
                    });
                }
            } else {
                for index in start..end {
                    visit(*x.get_unchecked(index), bins);
                }
            }
            tile.barrier();
            tile.for_each(own_bins, |bin| {
                if bins.own.get(bin) > 0 {
                    counts.cell(bin as usize).fetch_add(bins.own.get(bin) as usize, Order::RELAXED);
                }
            });
        }
    }
}

/// Where a tile counts.
#[derive(Clone, Copy)]
pub struct Bins<'a> {
    own: TileArray<u32>,
    counts: SharedSlice<'a, usize>,
    has_own: bool,
}

#[device]
impl Bins<'_> {
    /// # Safety
    ///
    /// The bin exists.
    pub unsafe fn add(self, bin: usize) {
        // SAFETY: the caller's promise, and natively the tile has one thread.
        unsafe {
            if !self.has_own {
                self.counts.cell(bin).fetch_add(1, Order::RELAXED);
            } else if has_lanes() {
                self.own.0.cell(bin).fetch_add(1, Order::RELAXED);
            } else {
                *self.own.0.at(bin) += 1;
            }
        }
    }
}
