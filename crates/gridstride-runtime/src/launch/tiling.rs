//! How work is cut into [`Tile`](crate::level::Tile)s.

use crate::level::{WARP_SIZE, tree_words};
use crate::{DeviceId, Stream};
use gridstride_lang::Element;
use gridstride_lang::reducer::check_size;

/// The most bytes of items in a GPU's tile, so that they fit into shared memory with room to spare.
const MAX_TILE_BYTES: usize = 36 << 10;
/// The simulator's tiles are small, so that small tests have many.
const SIM_THREADS: usize = 64;
const SIM_ITEMS: usize = 3;

/// One row of a tuning table: the size of tile at which a kernel is fastest.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The threads of a GPU's block.
    pub threads: usize,
    /// The items of each, where an item has 4 bytes or fewer. Larger ones take as many bytes.
    pub items: usize,
    /// Whether the items pass through shared memory, with neighbours going to one thread.
    pub is_staged: bool,
    /// The bytes of items in a CPU's tile.
    pub cpu_bytes: usize,
}

impl Tuning {
    /// The tiles for `len` items of `size` bytes.
    pub fn tiling(self, stream: &Stream, len: usize, size: usize) -> Tiling {
        let mut items = (self.items * 4 / size.max(4)).max(1);
        let mut threads = self.threads;
        if self.is_staged {
            // With an odd number, the lanes of a warp start in different banks.
            items = (items - 1) | 1;
            while threads > WARP_SIZE && threads * items * size > MAX_TILE_BYTES {
                threads = (threads / 2).next_multiple_of(WARP_SIZE);
            }
        }
        (threads, items) = match stream.device() {
            DeviceId::Cpu => (1, (self.cpu_bytes / size.max(4)).min(len).max(1)),
            DeviceId::Sim => (threads.min(SIM_THREADS), items.min(SIM_ITEMS)),
            _ => (threads, items),
        };
        Tiling::new(threads, items, 1)
    }
}

/// The size of a tile. On a CPU it has one thread.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// The number of threads.
    pub threads: usize,
    /// The items of each thread.
    pub items: usize,
    /// How many of those are neighbours, and form a *run*. It divides `items`.
    pub width: usize,
    pub(crate) min_blocks: Option<usize>,
}

#[allow(clippy::len_without_is_empty)]
impl Tiling {
    /// Tiles of exactly this size.
    pub fn new(threads: usize, items: usize, width: usize) -> Self {
        Self { threads, items, width, min_blocks: None }
    }

    /// The same, with so few registers that a GPU's multiprocessor holds this many tiles.
    #[must_use]
    pub fn resident(self, tiles: usize) -> Self {
        Self { min_blocks: Some(tiles), ..self }
    }

    /// The same with runs of `width`, and at least as many items. A CPU's tile is one run anyway.
    #[must_use]
    pub fn in_runs(self, width: usize) -> Self {
        match self.threads {
            1 => self,
            _ => Self { items: self.items.next_multiple_of(width), width, ..self },
        }
    }

    /// The number of items in a tile.
    pub fn len(self) -> usize {
        self.threads * self.items
    }

    /// This many tiles.
    pub fn tiles(self, count: usize) -> Tiles {
        Tiles { tiling: self, count, chain_len: 1, chain_words: 0, take_turns: false }
    }

    /// The tiles that `len` items fill.
    pub fn covering(self, len: usize) -> Tiles {
        self.tiles(len.div_ceil(self.len()))
    }

    /// For each of `chains`, the tiles that `len` items fill, which hand on values of type `V`.
    pub fn chains<V: Element>(self, chains: usize, len: usize) -> Tiles {
        const { check_size::<V>() };
        let chain_len = len.div_ceil(self.len());
        let chain_words = if self.threads == 1 { 0 } else { tree_words::<V>(chain_len) };
        Tiles { tiling: self, count: chains * chain_len, chain_len, chain_words, take_turns: true }
    }
}

/// The tiles of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Tiles {
    pub(crate) tiling: Tiling,
    pub(crate) count: usize,
    pub(crate) chain_len: usize,
    /// The memory that each chain needs on a GPU.
    pub(crate) chain_words: usize,
    /// Whether one may wait for those before it.
    pub(crate) take_turns: bool,
}

impl Tiles {
    /// The same, for a kernel that calls [`Tile::in_turn`](crate::level::Tile::in_turn).
    #[must_use]
    pub fn in_turns(self) -> Self {
        Self { take_turns: true, ..self }
    }

    /// The number of tiles.
    pub fn count(self) -> usize {
        self.count
    }
}
