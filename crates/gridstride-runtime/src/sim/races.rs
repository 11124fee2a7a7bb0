//! Finds data races.
//!
//! Two accesses race if one writes and neither happens before the other, unless both are atomic and
//! each has the other's thread in its scope.

use gridstride_lang::fault::{AccessKind, FaultKind, Site, ThreadId};
use gridstride_lang::ir::{Order, Scope};
use rustc_hash::FxHashMap;

use super::clock::{Clock, Moment, Released};

/// A load or a store.
#[derive(Clone, Copy)]
pub struct Access {
    pub writes: bool,
    /// With an order, it is atomic.
    pub order: Option<Order>,
    /// Whether it is the store of an atomic update.
    pub completes: bool,
}

/// As much of an access as decides what it can race with.
#[derive(Clone, Copy, PartialEq)]
struct Class {
    writes: bool,
    scope: Option<Scope>,
}

impl Class {
    fn kind(self) -> AccessKind {
        match (self.scope, self.writes) {
            (None, false) => AccessKind::Read,
            (None, true) => AccessKind::Write,
            (Some(_), false) => AccessKind::AtomicRead,
            (Some(_), true) => AccessKind::AtomicWrite,
        }
    }
}

/// What has happened to one scalar since its last plain write.
#[derive(Default)]
struct History {
    accesses: Vec<(Class, Vec<(Moment, Site)>)>,
    released: Released,
}

/// The history of an array that several threads can write, by the distance to each scalar.
#[derive(Default)]
pub struct Shadow(FxHashMap<usize, History>);

impl Shadow {
    /// Checks an access against the scalar's history, and adds it. A race comes with the other thread.
    pub fn access(
        &mut self,
        distance: usize,
        access: Access,
        clock: &mut Clock,
        site: Site,
    ) -> Result<(), (FaultKind, ThreadId)> {
        let history = self.0.entry(distance).or_default();
        let class = Class { writes: access.writes, scope: access.order.map(|order| order.scope) };
        // What an acquire reads comes before it.
        if let (Some(order), false) = (access.order, access.writes) {
            clock.read(&history.released, order);
        }
        history.check(class, clock)?;
        history.add(class, clock.now, site);
        if let (Some(order), true) = (access.order, access.writes) {
            clock.write(&mut history.released, order, access.completes);
        }
        Ok(())
    }
}

impl History {
    fn check(&self, class: Class, clock: &Clock) -> Result<(), (FaultKind, ThreadId)> {
        for (earlier, list) in &self.accesses {
            // No scope, for a plain access, is the least.
            let scope = class.scope.min(earlier.scope);
            if !(class.writes || earlier.writes) || scope > Some(Scope::Block) {
                continue;
            }
            let is_in_scope =
                |then: &Moment| scope.is_some() && then.thread.block == clock.now.thread.block;
            let races =
                |(then, _): &&(Moment, Site)| !is_in_scope(then) && !clock.comes_after(*then);
            if let Some(&(then, earlier_site)) = list.iter().find(races) {
                let (access, earlier) = (class.kind(), earlier.kind());
                return Err((FaultKind::Race { access, earlier, earlier_site }, then.thread));
            }
        }
        Ok(())
    }

    fn add(&mut self, class: Class, now: Moment, site: Site) {
        if class.kind() == AccessKind::Write {
            // All of it came before this write, so whatever comes after the write is after it too.
            self.accesses.iter_mut().for_each(|(_, list)| list.clear());
            self.released = Released::default();
        }
        let list = match self.accesses.iter().position(|(known, _)| *known == class) {
            Some(position) => &mut self.accesses[position].1,
            None => &mut self.accesses.push_mut((class, Vec::with_capacity(1))).1,
        };
        // A thread's last access stands for its earlier ones. Pruning only a full list is cheap.
        if list.len() == list.capacity() && list.len() >= 64 {
            list.reverse();
            list.sort_by_key(|(then, _)| then.thread);
            list.dedup_by_key(|(then, _)| then.thread);
            list.reserve(list.len());
        }
        list.push((now, site));
    }
}
