//! Which accesses happen before which, whatever order the threads happened to run in.
//!
//! Order comes from a thread's own sequence, from barriers, and from a release that an acquire has
//! read, if both have the other's thread in their scope. As on a GPU, a shuffle orders nothing.

use std::rc::Rc;

use gridstride_lang::fault::ThreadId;
use gridstride_lang::ir::{Order, Scope};
use rustc_hash::FxHashMap;

/// Something that counts: a block its barriers, or a thread its releases.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counter {
    Barriers(usize),
    Releases(ThreadId),
}

/// A vector clock. What was done while a counter was below its entry here is in the past.
///
/// A whole block has one entry, so the clock stays small when threads meet at barriers.
#[derive(Clone, Default)]
struct Past(Option<Rc<FxHashMap<Counter, u32>>>);

impl Past {
    fn get(&self, counter: Counter) -> u32 {
        self.0.as_ref().and_then(|counts| counts.get(&counter)).copied().unwrap_or(0)
    }

    fn raise(&mut self, counter: Counter, count: u32) {
        if count > self.get(counter) {
            Rc::make_mut(self.0.get_or_insert_default()).insert(counter, count);
        }
    }

    fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    fn absorb(&mut self, other: &Self) {
        if self.0.is_none() {
            self.clone_from(other);
        } else if let (Some(counts), false) = (&other.0, self.is(other)) {
            counts.iter().for_each(|(counter, count)| self.raise(*counter, *count));
        }
    }
}

/// A past for the threads of one's own block, and one for all others.
#[derive(Clone, Default)]
struct Scoped {
    block: Past,
    device: Past,
}

impl Scoped {
    fn absorb(&mut self, other: &Self, scope: Scope) {
        self.block.absorb(&other.block);
        if scope > Scope::Block {
            self.device.absorb(&other.device);
        }
    }
}

/// What an acquire of one cell can learn.
#[derive(Default)]
pub struct Released {
    blocks: FxHashMap<usize, Past>,
    device: Past,
}

/// A thread's place in time.
#[derive(Clone, Copy)]
pub struct Moment {
    pub thread: ThreadId,
    barriers: u32,
    releases: u32,
}

/// What one thread knows.
pub struct Clock {
    pub now: Moment,
    past: Past,
    /// What its last releasing fence makes every atomic write publish.
    fenced: Scoped,
    /// What its atomic reads have seen published, which an acquiring fence would learn.
    seen: Scoped,
}

impl Clock {
    pub fn new(thread: ThreadId) -> Self {
        let (past, fenced, seen) = Default::default();
        Self { now: Moment { thread, barriers: 0, releases: 0 }, past, fenced, seen }
    }

    pub fn comes_after(&self, then: Moment) -> bool {
        then.thread == self.now.thread
            || then.barriers < self.past.get(Counter::Barriers(then.thread.block))
            || then.releases < self.past.get(Counter::Releases(then.thread))
    }

    /// Whole blocks pass a barrier: each thread learns what any of them knew or did.
    pub fn pass_barrier<'a>(threads: impl Iterator<Item = &'a mut Self>) {
        Self::share(threads, |now| {
            now.barriers += 1;
            (Counter::Barriers(now.thread.block), now.barriers)
        });
    }

    /// The same for some lanes of a warp.
    pub fn pass_warp_barrier<'a>(lanes: impl Iterator<Item = &'a mut Self>) {
        Self::share(lanes, Moment::release);
    }

    fn share<'a>(all: impl Iterator<Item = &'a mut Self>, tick: fn(&mut Moment) -> (Counter, u32)) {
        let (mut all, mut shared, mut last) =
            (Vec::from_iter(all), Past::default(), Past::default());
        for member in &mut all {
            if !member.past.is(&last) {
                shared.absorb(&member.past);
                last = member.past.clone();
            }
            let (counter, count) = tick(&mut member.now);
            shared.raise(counter, count);
        }
        all.into_iter().for_each(|member| member.past = shared.clone());
    }

    /// Everything that this thread has done or learnt so far.
    fn release(&mut self) -> Scoped {
        let ((counter, count), mut past) = (self.now.release(), self.past.clone());
        past.raise(counter, count);
        Scoped { block: past.clone(), device: past }
    }

    fn acquire(&mut self, published: &Scoped, scope: Scope) {
        self.past.absorb(&published.block);
        if scope > Scope::Block {
            self.past.absorb(&published.device);
        }
    }

    pub fn fence(&mut self, order: Order) {
        if order.acquires {
            self.acquire(&self.seen.clone(), order.scope);
        }
        if order.releases {
            let past = self.release();
            self.fenced.absorb(&past, order.scope);
        }
    }

    /// Reads a cell atomically.
    pub fn read(&mut self, cell: &Released, order: Order) {
        let block = cell.blocks.get(&self.now.thread.block).cloned().unwrap_or_default();
        let published = Scoped { block, device: cell.device.clone() };
        if order.acquires {
            self.acquire(&published, order.scope);
        } else {
            self.seen.absorb(&published, order.scope);
        }
    }

    /// Writes a cell atomically. What it held before stays published if this `is_update`.
    pub fn write(&mut self, cell: &mut Released, order: Order, is_update: bool) {
        if !is_update {
            *cell = Released::default();
        }
        let published = if order.releases { self.release() } else { self.fenced.clone() };
        if published.block.0.is_some() {
            cell.blocks.entry(self.now.thread.block).or_default().absorb(&published.block);
        }
        if order.scope > Scope::Block {
            cell.device.absorb(&published.device);
        }
    }
}

impl Moment {
    fn release(&mut self) -> (Counter, u32) {
        self.releases += 1;
        (Counter::Releases(self.thread), self.releases)
    }
}
