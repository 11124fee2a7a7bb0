//! The tile level, at which the parallel primitives are written.

use gridstride_lang::element::zero;
use gridstride_lang::ir::{Expr, Position, Space};
use gridstride_lang::lower::{Builder, Lowered, Value};
use gridstride_lang::reducer::{Prefix, Reducer};
use gridstride_lang::{Element, ScalarType, SharedSlice};
use gridstride_macros::device;

use super::{Grid, has_lanes, prefetch};
use crate::Tiles;
use crate::cpu::{self, Worker};

/// How far ahead of a tile its input is brought into a GPU's cache. Loads then take less time, and
/// more nearly the same, so that a tile waits less for those before it.
const AHEAD_BYTES: usize = 2 << 20;
const CACHE_LINE: usize = 128;

/// One thread's handle on a piece of work that fits into fast memory.
///
/// On a GPU a tile is a block, whose threads hold a few items each. On a CPU it is a block of one
/// thread with thousands, so that most kernels have one body for both. Places in a tile are `u32`,
/// since a GPU is slow at anything wider.
///
/// It is not public: unlike a team, it leaves barriers and bounds to its kernel. What it returns
/// lasts only as long as the tile, whatever the type says.
#[derive(Clone, Copy)]
pub struct Tile {
    grid: Grid,
    index: usize,
    items: usize,
    width: usize,
    pub(super) chain_len: usize,
    pub(super) chain_words: usize,
    pub(super) trees: SharedSlice<'static, u64>,
    worker: *const Worker<'static>,
}

impl Tile {
    pub(crate) fn native(tiles: Tiles, index: usize, worker: &Worker<'_>) -> Self {
        let Tiles { tiling, chain_len, chain_words, .. } = tiles;
        let (grid, trees) = (Grid::UNUSED, SharedSlice::new(&mut []));
        let (items, width, worker) = (tiling.items, tiling.width, &raw const *worker as _);
        Self { grid, index, items, width, chain_len, chain_words, trees, worker }
    }

    pub(crate) fn lowered(builder: &Builder, [sizes, chain]: [Value; 2], trees: Value) -> Value {
        Value::Record(vec![
            ("grid", Grid::LOWERED),
            ("index", builder.position(Position::Block).cast(ScalarType::U64).into()),
            ("items", sizes.get("0")),
            ("width", sizes.get("1")),
            ("chain_len", chain.get("0")),
            ("chain_words", chain.get("1")),
            ("trees", trees),
        ])
    }

    pub(super) fn worker(&self) -> &Worker<'static> {
        // SAFETY: the worker outlives the kernel's run, and a kernel has nowhere to keep its tile.
        unsafe { &*self.worker }
    }

    /// On a CPU: runs `step` after that of the tile before. The tiles are [`Tiles::in_turns`], and every
    /// one calls it once, or none does.
    pub fn in_turn<R>(self, step: impl FnOnce() -> R) -> R {
        self.worker().in_turn(self.index, |_| step())
    }
}

fn array<T: Element>(builder: &mut Builder, len: &Value, space: Space) -> Lowered {
    match len.scalar().as_const() {
        Some(len) => Ok(Value::Slice(builder.array(T::ELEMENT, len as usize, space))),
        None => builder.fail("the length of a tile's array must be a constant"),
    }
}

#[device]
#[allow(clippy::len_without_is_empty)]
impl Tile {
    /// This tile's number.
    pub fn index(self) -> usize {
        self.index
    }

    /// The lane level under the tile, for code that runs in lanes.
    pub fn grid(self) -> Grid {
        self.grid
    }

    /// This thread's number in the tile.
    pub fn thread(self) -> u32 {
        if has_lanes() { self.grid.thread() as u32 } else { 0 }
    }

    /// The number of threads. It is a constant of the program, as are the next three.
    pub fn threads(self) -> u32 {
        if has_lanes() { self.grid.threads() as u32 } else { 1 }
    }

    /// The number of items for each thread.
    pub fn items(self) -> usize {
        self.items
    }

    /// The number of items in a run.
    pub fn width(self) -> usize {
        self.width
    }

    /// The number of items in a whole tile.
    pub fn len(self) -> u32 {
        self.threads() * self.items as u32
    }

    /// Where tile `number` starts among `len` items, and how many it has.
    pub fn part(self, number: usize, len: usize) -> (usize, u32) {
        let first = number * self.len() as usize;
        (first, (len - first).min(self.len() as usize) as u32)
    }

    /// Memory that the threads share, which is not initialised. `len` is a constant of the program.
    pub fn shared<T: Element>(self, len: u32) -> TileArray<T> {
        TileArray(self.shared_slice(len as usize))
    }

    #[lower(|builder, args| array::<T>(builder, &args[1], Space::Block))]
    fn shared_slice<T: Element>(self, len: usize) -> SharedSlice<'static, T> {
        SharedSlice::uninit(self.worker().allocate(len))
    }

    /// An array of this thread's own, in a GPU's registers if its indices are constants. `len` is a
    /// constant of the program. It is not called in a loop.
    #[lower(|builder, args| {
        let array = array::<T>(builder, &args[2], Space::Thread)?;
        let slice = array.slice();
        for k in 0..slice.len.as_const().unwrap_or(0) {
            builder.write(&builder.element(&slice, Expr::constant(k)), &args[1])?;
        }
        Ok(array)
    })]
    pub fn local<T: Element>(self, value: T, len: usize) -> &'static mut [T] {
        let elements = self.worker().allocate(len);
        elements.fill(std::mem::MaybeUninit::new(value));
        // SAFETY: they were just filled.
        unsafe { elements.assume_init_mut() }
    }

    /// Runs `work`, which a CPU compiles for its best vector instructions.
    #[lower(|builder, args| builder.apply(&args[1], &[]))]
    pub fn vectorised<R>(self, work: impl FnOnce() -> R) -> R {
        cpu::vectorised(work)
    }

    /// Waits for the tile's threads, and orders their accesses to memory.
    ///
    /// # Safety
    ///
    /// Every thread gets here.
    pub unsafe fn barrier(self) {
        if has_lanes() {
            // SAFETY: the caller's promise.
            unsafe { self.grid.barrier() }
        }
    }

    /// As [`Grid::block_scan`].
    pub fn scan_threads<V: Element>(self, reducer: impl Reducer<V>, value: V) -> (Prefix<V>, V) {
        if has_lanes() {
            self.grid.block_scan(reducer, value)
        } else {
            (Prefix { exclusive: reducer.identity(), inclusive: value }, value)
        }
    }

    /// Calls `visit` for each place below `count`, which may exceed the tile. Neighbouring places go
    /// to neighbouring threads.
    pub fn for_each(self, count: u32, mut visit: impl FnMut(u32)) {
        let mut place = self.thread();
        while place < count {
            visit(place);
            place += self.threads();
        }
    }

    /// Calls `put(place, get(place))` for each place below `count`, which is within the tile. A GPU
    /// has all of a thread's `get`s in flight at once, and may repeat the last.
    pub fn transfer<V: Element>(self, count: u32, get: impl Fn(u32) -> V, put: impl Fn(u32, V)) {
        if !has_lanes() {
            for place in 0..count {
                put(place, get(place));
            }
        } else if count == self.len() {
            self.in_flight(get, put);
        } else if count > 0 {
            let put = |place: u32, value: V| {
                if place < count {
                    put(place, value);
                }
            };
            self.in_flight(|place| get(place.min(count - 1)), put);
        }
    }

    fn in_flight<V: Element>(self, get: impl Fn(u32) -> V, put: impl Fn(u32, V)) {
        let values = self.local(zero::<V>(), self.items);
        let place = |k: usize| k as u32 * self.threads() + self.thread();
        #[unroll]
        for k in 0..self.items {
            values[k] = get(place(k));
        }
        #[unroll]
        for k in 0..self.items {
            put(place(k), values[k]);
        }
    }

    /// Has a GPU fetch a tile's worth of `x`, for a later tile than this one, which reads from
    /// `first` on. Later tiles read further on, or further back if `is_reversed`.
    pub fn prefetch<T: Element>(self, x: &[T], first: usize, is_reversed: bool) {
        if has_lanes() && const { size_of::<T>() > 0 } {
            let size = const { size_of::<T>() };
            let (ahead, line) = (AHEAD_BYTES / size, (CACHE_LINE / size).max(1));
            let first = if is_reversed { first - ahead } else { first + ahead };
            #[unroll]
            for round in 0..self.items.div_ceil(line) {
                let place = (round as u32 * self.threads() + self.thread()) * line as u32;
                if place < self.len() && first + (place as usize) < x.len() {
                    prefetch(x, first + place as usize);
                }
            }
        }
    }
}

/// Memory that the threads of a [`Tile`] share.
#[derive(Clone, Copy)]
pub struct TileArray<T: 'static>(pub SharedSlice<'static, T>);

#[device]
#[track_caller]
impl<T: Element> TileArray<T> {
    /// # Safety
    ///
    /// As for [`SharedSlice::get`].
    pub unsafe fn get(self, place: u32) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.0.get(place as usize) }
    }

    /// # Safety
    ///
    /// As for [`SharedSlice::set`].
    pub unsafe fn set(self, place: u32, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.0.set(place as usize, value) }
    }
}
