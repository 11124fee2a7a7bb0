//! Hands out tiles to threads.
//!
//! Tiles that take turns go in the order of their numbers, so that one may wait for an earlier one. Of
//! others each thread starts on a run of its own, which its cache may have from the launch before.

use std::any::Any;
use std::cell::{Cell, RefCell, UnsafeCell};
use std::mem::MaybeUninit;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{hint, thread};

use gridstride_lang::reducer::MAX_BYTES;

use super::runs::Runs;
use super::{ALIGNMENT, Line, catch, pool};
use crate::{Result, guest, lock};

/// How often a thread looks for its turn before it lets others run between looks.
const SPINS: usize = 1000;

/// What the threads of one launch share.
struct Crew {
    takes_turns: bool,
    /// The tile that may use the baton.
    turn: AtomicUsize,
    baton: UnsafeCell<[Line; MAX_BYTES / ALIGNMENT]>,
    has_failed: AtomicBool,
    /// What the first tile that failed unwound with.
    failure: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: one tile at a time uses the baton, between an acquire and a release of the turn.
unsafe impl Sync for Crew {}

/// One thread of a launch.
pub struct Worker<'a> {
    crew: &'a Crew,
    /// Memory that each tile reuses, and how many of these blocks the current one has taken.
    blocks: RefCell<Vec<Vec<Line>>>,
    used: Cell<usize>,
}

impl Worker<'_> {
    /// Room for `len` elements, until the end of the current tile.
    pub fn allocate<T>(&self, len: usize) -> &'static mut [MaybeUninit<T>] {
        const { assert!(align_of::<T>() <= ALIGNMENT) };
        let (mut blocks, number) = (self.blocks.borrow_mut(), self.used.get());
        self.used.set(number + 1);
        if number == blocks.len() {
            blocks.push(Vec::new());
        }
        blocks[number].reserve_exact((len * size_of::<T>()).div_ceil(ALIGNMENT));
        // SAFETY: the block is large enough, and nothing else uses it before the next tile.
        unsafe { std::slice::from_raw_parts_mut(blocks[number].as_mut_ptr().cast(), len) }
    }

    /// Runs `step` after that of the tile before. It gets the address of a baton: room for a value
    /// that is reduced. Every tile of the launch makes one such call, or none does.
    pub fn in_turn<R>(&self, tile: usize, step: impl FnOnce(*mut u8) -> R) -> R {
        assert!(self.crew.takes_turns, "`in_turn` needs `Tiles::in_turns`");
        self.wait_for(tile);
        let result = step(self.crew.baton.get().cast());
        self.crew.turn.store(tile + 1, Ordering::Release);
        result
    }

    fn wait_for(&self, tile: usize) {
        for spins in 0.. {
            if self.crew.turn.load(Ordering::Acquire) == tile {
                return;
            }
            if self.crew.has_failed.load(Ordering::Acquire) {
                panic::resume_unwind(Box::new(()));
            }
            if spins < SPINS { hint::spin_loop() } else { thread::yield_now() }
        }
    }
}

/// Runs `body` for each of `tiles`, on the calling thread and on those of the pool.
pub fn run_tiles(
    kernel: &'static str,
    (tiles, takes_turns): (usize, bool),
    body: &(dyn Fn(usize, &Worker<'_>) + Sync),
) -> Result<()> {
    let call = guest::Call::current();
    let threads = if call.is_some() { 1 } else { pool::threads()?.min(tiles) };
    let runs = Runs::new(tiles, if takes_turns { 1 } else { threads });
    let (turn, has_failed, failure) = Default::default();
    let crew =
        Crew { takes_turns, turn, baton: UnsafeCell::new([Line::ZERO; _]), has_failed, failure };
    let work = |own: usize| {
        let worker = Worker { crew: &crew, blocks: RefCell::default(), used: Cell::default() };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            for tile in runs.take(own).take_while(|_| !crew.has_failed.load(Ordering::Relaxed)) {
                worker.used.set(0);
                body(tile, &worker);
            }
        }));
        if let Err(payload) = outcome {
            lock(&crew.failure).get_or_insert(payload);
            crew.has_failed.store(true, Ordering::Release);
        }
    };
    let pool = (threads > 1).then(pool::pool).transpose()?;
    catch(kernel, || {
        match (call, pool) {
            (Some(call), _) => call.for_each(tiles, usize::MAX, &|_| work(0))?,
            (_, Some(pool)) => pool.together(tiles, &work),
            _ => work(0),
        }
        let payload = lock(&crew.failure).take();
        payload.map_or(Ok(()), |payload| panic::resume_unwind(payload))
    })?
}
