//! One pass of the radix sort on a GPU.

use gridstride_lang::cell::Order;
use gridstride_lang::element::zero;
use gridstride_lang::param::Storage;
use gridstride_lang::reducer::Sum;
use gridstride_lang::{Element, Int, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{DynamicShared, Runs, Tile, TileArray, WARP_SIZE};
use gridstride_runtime::{Buffer, DeviceId, Result, Stream, Tiling};

use super::pairs::{Out, Pairs, PairsArg, Target};
use super::radix::{DIGITS, Digit};

/// The threads, their items and the blocks on a multiprocessor, for keys of this size that have
/// values of that size. Each digit needs a thread, and large tiles write long runs.
const fn tuning(key: usize, value: usize) -> [usize; 3] {
    match (key + value, value) {
        (..=2, _) => [256, 48, 2],
        (_, 0) | (..=4, _) => [256, 40, 2],
        (..=8, _) => [512, 32, 1],
        (..=12, _) => [512, 24, 1],
        (..=16, _) => [512, 18, 1],
        _ => [512, 12, 1],
    }
}
const SIM_TUNING: [usize; 3] = [DIGITS, 2, 1];
/// Larger values go straight to their places, and not through shared memory.
const MAX_STAGED: usize = 16;
/// More than a tile needs in shared memory beside its keys and values.
const TABLE_BYTES: usize = 20 << 10;
/// How many earlier tiles a thread asks at once.
const WINDOW: usize = 4;

/// What the passes of one sort share.
pub struct Passes {
    tiling: Tiling,
    /// A [`Status`] for each digit of each tile.
    statuses: Buffer<u64>,
}

const fn is_staged<V>() -> bool {
    matches!(size_of::<V>(), 1..=MAX_STAGED)
}

impl Passes {
    pub fn new<B, V>(stream: &Stream, len: usize) -> Result<Self> {
        let row = tuning(size_of::<B>(), size_of::<V>());
        let [threads, items, blocks] =
            if stream.device() == DeviceId::Sim { SIM_TUNING } else { row };
        let staged = size_of::<B>() + if is_staged::<V>() { size_of::<V>() } else { 0 };
        let room = stream.limits().shared_bytes() - TABLE_BYTES;
        let tiling = Tiling::new(threads, items.min(room / (threads * staged)), 1).resident(blocks);
        Ok(Self { tiling, statuses: Buffer::zeros(stream, tiling.covering(len).count() * DIGITS)? })
    }

    /// # Safety
    ///
    /// The source and the target have the length that this was made for, `counts` are those of the
    /// keys' digits, and the pass is later than any that it has run.
    pub unsafe fn run<B: Int, V: Element>(
        &mut self,
        stream: &Stream,
        from: PairsArg<'_, B, V>,
        digit: Digit<B>,
        counts: &dyn Storage<usize>,
        to: &mut Target<'_, B, V>,
    ) -> Result<()> {
        let (tiles, len) = (self.tiling.covering(from.keys.region().len), self.tiling.len());
        let sorted = (len, if is_staged::<V>() { len } else { 0 });
        // SAFETY: the caller's promise.
        unsafe {
            sweep::launch(
                stream,
                tiles,
                (from, digit, counts, &mut self.statuses, sorted, to.arg()),
            )
        }
    }
}

#[kernel]
unsafe fn sweep<B: Int, V: Element>(
    tile: Tile,
    from: Pairs<B, V>,
    digit: Digit<B>,
    counts: &[usize],
    statuses: SharedSlice<u64>,
    sorted: (DynamicShared<B>, DynamicShared<V>),
    out: Out<B, V>,
) {
    let (grid, items, thread) = (tile.grid(), tile.items(), tile.thread());
    let (warp, (first, len)) = (grid.lanes(WARP_SIZE), tile.part(tile.index(), from.keys.len()));
    let (sorted_keys, sorted_values) = (TileArray(sorted.0.slice()), TileArray(sorted.1.slice()));
    // For each warp and digit: first a count, and then the next place in the sorted tile.
    let cursors = tile.shared::<u32>((grid.warps() * DIGITS) as u32);
    let cursor = |digit: u32| (grid.warp() * DIGITS) as u32 + digit;
    // For each digit: what turns a place in the sorted tile into one in the output.
    let shifts = tile.shared::<usize>(DIGITS as u32);
    let status = Status { words: statuses, pass: digit.pass as u64, digit: thread as usize };

    // Missing keys sort after all others, and are never written.
    let (keys, values) = (tile.local(digit.encoding.last(), items), tile.local(zero::<V>(), items));
    let places = tile.local(0_u32, items);
    let start = first + grid.warp() * WARP_SIZE * items;
    let runs = Runs::new((start, from.keys.len()), (grid.lane(), WARP_SIZE), (items, 1), false);
    // SAFETY: the caller's promise. Barriers part the phases in which threads share memory.
    unsafe {
        let advance = |digit: u32| {
            cursors.0.cell(cursor(digit) as usize).fetch_add(1, Order::RELAXED);
        };
        runs.for_each(keys, |index, run| run[0] = *from.keys.get_unchecked(index));
        tile.prefetch(from.keys, first, false);

        // Counting first lets later tiles look back at this one while it is still being sorted.
        #[unroll]
        for k in 0..DIGITS / WARP_SIZE {
            cursors.set(cursor((k * WARP_SIZE + grid.lane()) as u32), 0);
        }
        warp.sync();
        #[unroll]
        for k in 0..items {
            advance(digit.of(keys[k]));
        }
        tile.barrier();
        let (mut count, missing) =
            (0, if thread == DIGITS as u32 - 1 { tile.len() - len } else { 0 });
        if thread < DIGITS as u32 {
            #[unroll]
            for other in 0..grid.warps() {
                count += cursors.get((other * DIGITS) as u32 + thread);
            }
            if tile.index() > 0 {
                status.publish(tile.index(), OWN, (count - missing) as usize);
            }
        }
        let digit_start = tile.scan_threads(Sum, count).0.exclusive;
        if thread < DIGITS as u32 {
            let mut next = digit_start;
            #[unroll]
            for other in 0..grid.warps() {
                let cell = (other * DIGITS) as u32 + thread;
                let count = cursors.get(cell);
                cursors.set(cell, next);
                next += count;
            }
        }
        if const { is_staged::<V>() } {
            runs.for_each(values, |index, run| run[0] = from.value(index, 0));
        }
        tile.barrier();

        let lower = (1_u32 << grid.lane()) - 1;
        #[unroll]
        for k in 0..items {
            let own = digit.of(keys[k]);
            places[k] = cursors.get(cursor(own)) + (warp.match_any(own as u8) & lower).count_ones();
            warp.sync();
            advance(own);
            warp.sync();
            sorted_keys.set(places[k], keys[k]);
            if const { is_staged::<V>() } {
                sorted_values.set(places[k], values[k]);
            }
        }

        let mut before = 0;
        if tile.index() == 0 {
            let total =
                if thread < DIGITS as u32 { *counts.get_unchecked(thread as usize) } else { 0 };
            before = tile.scan_threads(Sum, total).0.exclusive;
        }
        if thread < DIGITS as u32 {
            before += status.before(tile.index());
            status.publish(tile.index(), SO_FAR, before + (count - missing) as usize);
            shifts.set(thread, before - digit_start as usize);
        }
        tile.barrier();

        let put = |place: u32| {
            let key = sorted_keys.get(place);
            let index = shifts.get(digit.of(key)) + place as usize;
            out.0.set(index, key);
            if const { is_staged::<V>() } {
                out.1.set(index, sorted_values.get(place));
            }
        };
        if len == tile.len() {
            #[unroll]
            for k in 0..items {
                put(k as u32 * tile.threads() + thread);
            }
        } else {
            tile.for_each(len, put);
        }
        if const { size_of::<V>() > MAX_STAGED } {
            #[unroll]
            for k in 0..items {
                let index = start + k * WARP_SIZE + grid.lane();
                if index < from.keys.len() {
                    out.1.set(
                        shifts.get(digit.of(keys[k])) + places[k] as usize,
                        from.value(index, 0),
                    );
                }
            }
        }
    }
}

/// What the tiles tell each other of one digit. A word has a number, and above it a stage that only
/// grows, so that no pass needs to clear the words.
#[derive(Clone, Copy)]
struct Status<'a> {
    words: SharedSlice<'a, u64>,
    pass: u64,
    digit: usize,
}

/// The number is the tile's count of the digit.
const OWN: u64 = 1;
/// The number is where the next tile's keys of the digit go.
const SO_FAR: u64 = 2;
const NUMBER_BITS: u64 = 56;

/// The tile exists, and there is a word for the digit.
#[device]
impl Status<'_> {
    unsafe fn publish(self, tile: usize, stage: u64, number: usize) {
        // SAFETY: the caller's promise.
        let cell = unsafe { self.words.cell(tile * DIGITS + self.digit) };
        cell.store((2 * self.pass + stage) << NUMBER_BITS | number as u64, Order::RELAXED);
    }

    unsafe fn load(self, tile: usize) -> u64 {
        // SAFETY: the caller's promise.
        let cell = unsafe { self.words.cell(tile * DIGITS + self.digit) };
        cell.load(Order::RELAXED)
    }

    /// Adds up the tiles before this one, back to one that knows all before it. The first does.
    unsafe fn before(self, tile: usize) -> usize {
        let (mut left, mut total) = (tile as u32, 0);
        while left > 0 {
            let mut words = [0; WINDOW];
            #[unroll]
            for k in 0..WINDOW {
                // SAFETY: it is an earlier tile.
                words[k] = unsafe { self.load(left.saturating_sub(k as u32 + 1) as usize) };
            }
            #[unroll]
            for k in 0..WINDOW {
                let stage = (words[k] >> NUMBER_BITS) as u32;
                if stage < (2 * self.pass + OWN) as u32 {
                    break;
                }
                total += (words[k] % (1 << NUMBER_BITS)) as usize;
                if stage == (2 * self.pass + SO_FAR) as u32 {
                    return total;
                }
                left -= 1;
            }
        }
        total
    }
}
