//! Finds data races and reads of unwritten memory, whatever order the threads happened to run in.
//!
//! Two accesses race if one writes, one is not atomic, and neither happens before the other. Order
//! comes from a thread's own sequence, from its block's barriers, and from a release that an
//! acquire has read. As on a GPU, a shuffle orders nothing.

use std::collections::HashMap;
use std::rc::Rc;

use gridstride_lang::fault::{AccessKind, Fault, FaultKind, Site, ThreadId};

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
struct Past(Rc<HashMap<Counter, u32>>);

impl Past {
    fn get(&self, counter: Counter) -> u32 {
        self.0.get(&counter).copied().unwrap_or(0)
    }

    fn raise(&mut self, counter: Counter, count: u32) {
        if count > self.get(counter) {
            Rc::make_mut(&mut self.0).insert(counter, count);
        }
    }

    fn absorb(&mut self, other: &Self) {
        if !Rc::ptr_eq(&self.0, &other.0) {
            other.0.iter().for_each(|(counter, count)| self.raise(*counter, *count));
        }
    }
}

/// A thread's place in time.
#[derive(Clone, Copy)]
struct Moment {
    thread: ThreadId,
    barriers: u32,
    releases: u32,
}

/// What one thread knows.
pub struct Observer {
    now: Moment,
    past: Past,
}

impl Observer {
    pub fn new(thread: ThreadId) -> Self {
        Self { now: Moment { thread, barriers: 0, releases: 0 }, past: Past::default() }
    }

    pub fn id(&self) -> ThreadId {
        self.now.thread
    }

    fn comes_after(&self, then: Moment) -> bool {
        then.thread == self.now.thread
            || then.barriers < self.past.get(Counter::Barriers(then.thread.block))
            || then.releases < self.past.get(Counter::Releases(then.thread))
    }

    /// The threads of a block pass a barrier: each learns what any of them knew or did.
    pub fn pass_barrier<'a>(block: impl IntoIterator<Item = &'a mut Self>) {
        let (mut block, mut shared) = (Vec::from_iter(block), Past::default());
        for member in &mut block {
            member.now.barriers += 1;
            shared.raise(Counter::Barriers(member.now.thread.block), member.now.barriers);
            shared.absorb(&member.past);
        }
        block.into_iter().for_each(|member| member.past = shared.clone());
    }
}

/// What has happened to one element since its last plain write.
#[derive(Default)]
struct History {
    /// The accesses of each kind.
    accesses: [Vec<(Moment, Site)>; AccessKind::ALL.len()],
    /// What an acquire of the element learns.
    released: Past,
}

/// The history of an array that several threads can write.
pub struct Shadow {
    starts_unwritten: bool,
    elements: HashMap<u64, History>,
}

impl Shadow {
    pub fn new(starts_unwritten: bool) -> Self {
        Self { starts_unwritten, elements: HashMap::new() }
    }

    /// Checks an access against the element's history, and adds it.
    pub fn access(
        &mut self,
        index: u64,
        kind: AccessKind,
        by: &Observer,
        site: Site,
    ) -> Result<(), Fault> {
        let history = self.elements.entry(index).or_default();
        let of = |kind: AccessKind| &history.accesses[kind as usize];
        let fault = |kind, other: Option<ThreadId>| {
            Err(Fault::new(kind, site, vec![index]).by([by.id()].into_iter().chain(other)))
        };
        if self.starts_unwritten && kind != AccessKind::Write && of(AccessKind::Write).is_empty() {
            return fault(FaultKind::Unwritten, None);
        }
        for earlier in AccessKind::ALL.into_iter().filter(|earlier| conflict(kind, *earlier)) {
            if let Some(&(then, earlier_site)) = of(earlier).iter().find(|it| !by.comes_after(it.0))
            {
                return fault(
                    FaultKind::Race { access: kind, earlier, earlier_site },
                    Some(then.thread),
                );
            }
        }

        if kind == AccessKind::Write {
            // All of it came before this write, so whatever comes after the write is after it too.
            history.accesses.iter_mut().for_each(Vec::clear);
            history.released = Past::default();
        }
        let list = &mut history.accesses[kind as usize];
        // A thread's last access stands for its earlier ones. Pruning only a full list is cheap.
        if list.len() == list.capacity() && list.len() >= 64 {
            list.reverse();
            list.sort_by_key(|(then, _)| then.thread);
            list.dedup_by_key(|(then, _)| then.thread);
            list.reserve(list.len());
        }
        list.push((by.now, site));
        Ok(())
    }

    /// `by` learns what was released through the element.
    pub fn acquire(&self, index: u64, by: &mut Observer) {
        if let Some(history) = self.elements.get(&index) {
            by.past.absorb(&history.released);
        }
    }

    /// `by` publishes its past through the element, beside what earlier additions published.
    pub fn release(&mut self, index: u64, by: &mut Observer) {
        by.now.releases += 1;
        let released = &mut self.elements.entry(index).or_default().released;
        released.absorb(&by.past);
        released.raise(Counter::Releases(by.id()), by.now.releases);
    }
}

fn conflict(a: AccessKind, b: AccessKind) -> bool {
    use AccessKind::{AtomicRead, AtomicWrite, Write};
    let writes = |kind| matches!(kind, Write | AtomicWrite);
    let is_atomic = |kind| matches!(kind, AtomicRead | AtomicWrite);
    (writes(a) || writes(b)) && !(is_atomic(a) && is_atomic(b))
}
