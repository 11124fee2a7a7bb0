//! The graph. A node is a recorded step, and its edges lead back to where its inputs came from.
//!
//! Views make no nodes. An array and its views share one [`History`], which names the node that made
//! all of their elements, and an edge says which of those it has. A write to any of the views moves
//! the history on, for all of them.

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use smallvec::SmallVec;

use super::step::Rule;
use crate::array::{Array, Data};

/// Where the elements of a family of views came from.
#[derive(Default)]
pub struct History {
    /// Whether there is a port. Every operation asks, so this takes no lock.
    is_tracked: AtomicBool,
    /// Whether the family are views of a recorded array, which were taken without recording.
    is_cut_off: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    port: Option<Port>,
    /// A leaf's gradient so far.
    grad: Option<Box<Array>>,
}

/// One output of a node.
#[derive(Clone)]
pub struct Port {
    pub node: Arc<Node>,
    pub index: usize,
}

/// An input of a node.
#[derive(Clone)]
pub struct Edge {
    pub port: Port,
    /// Its outline, if it is a view of the port's array and not that itself.
    pub view: Option<Box<Array>>,
}

pub type Edges = SmallVec<[Option<Edge>; 2]>;

pub struct Node {
    pub name: &'static str,
    /// Nodes are numbered as they are made, so each comes after its inputs.
    pub number: u64,
    /// There is no edge for an input that requires no gradient.
    pub inputs: Edges,
    /// Their outlines. No two indices of one share an element.
    pub outputs: SmallVec<[Array; 1]>,
    pub role: Role,
}

pub enum Role {
    /// Its gradient is added up in this history.
    Leaf(Weak<History>),
    /// It has no rule once a backward pass has freed what it saved.
    Step(Mutex<Option<Arc<Rule>>>),
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A number above those of all nodes so far, and below those of later ones.
pub fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Node {
    pub fn new(name: &'static str, inputs: Edges, outputs: &[&Array], role: Role) -> Arc<Self> {
        let outputs = outputs.iter().map(|it| it.outline()).collect();
        Arc::new(Self { name, number: next_number(), inputs, outputs, role })
    }

    pub fn edges(&self) -> impl Iterator<Item = &Edge> {
        self.inputs.iter().flatten()
    }

    pub fn is_leaf(&self) -> bool {
        matches!(self.role, Role::Leaf(_))
    }

    pub fn port(self: &Arc<Self>, index: usize) -> Port {
        Port { node: self.clone(), index }
    }
}

/// Only the outermost node on a thread's stack drops anything, so a chain of any length fits there.
/// That goes also for a chain through arrays that a user's closures hold.
impl Drop for Node {
    fn drop(&mut self) {
        type Remains = (Edges, Role);
        // It is empty between drops. Without a destructor, it still works while a thread ends.
        thread_local! {
            static PENDING: ManuallyDrop<RefCell<Option<Vec<Remains>>>> =
                const { ManuallyDrop::new(RefCell::new(None)) };
        }
        let role = mem::replace(&mut self.role, Role::Step(Mutex::new(None)));
        let remains = (mem::take(&mut self.inputs), role);
        PENDING.with(|pending| {
            if let Some(list) = &mut *pending.borrow_mut() {
                return list.push(remains);
            }
            pending.replace(Some(Vec::new()));
            let mut next = Some(remains);
            while let Some(remains) = next {
                drop(remains);
                next = pending.borrow_mut().as_mut().and_then(Vec::pop);
            }
            pending.take();
        });
    }
}

impl Port {
    pub fn outline(&self) -> &Array {
        &self.node.outputs[self.index]
    }

    pub fn into_edge(self) -> Edge {
        Edge { port: self, view: None }
    }

    /// What tells it from every other.
    pub fn key(&self) -> (u64, usize) {
        (self.node.number, self.index)
    }
}

impl Edge {
    pub fn outline(&self) -> &Array {
        self.view.as_deref().unwrap_or(self.port.outline())
    }
}

impl History {
    pub fn at(port: Port) -> Self {
        let state = Mutex::new(State { port: Some(port), grad: None });
        Self { is_tracked: true.into(), is_cut_off: false, state }
    }

    pub fn cut_off() -> Self {
        Self { is_cut_off: true, ..Self::default() }
    }

    #[inline]
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off
    }

    #[inline]
    pub fn is_tracked(&self) -> bool {
        self.is_tracked.load(Ordering::Relaxed)
    }

    pub fn port(&self) -> Option<Port> {
        lock(&self.state).port.clone()
    }

    /// Returns the port that it had.
    pub fn replace(&self, port: Option<Port>) -> Option<Port> {
        let mut state = lock(&self.state);
        self.is_tracked.store(port.is_some(), Ordering::Relaxed);
        mem::replace(&mut state.port, port)
    }

    pub fn with_grad<T>(&self, work: impl FnOnce(&mut Option<Box<Array>>) -> T) -> T {
        work(&mut lock(&self.state).grad)
    }
}

impl Array {
    /// The dtype, the device and the places of the elements, without their memory.
    pub(crate) fn outline(&self) -> Self {
        Self {
            data: Data::Places(self.stream().clone()),
            history: None,
            dtype: self.dtype,
            shape: self.shape.clone(),
            strides: self.strides.clone(),
            origin: self.origin,
            is_writable: false,
        }
    }

    /// Whether each index has the same place in both.
    pub(crate) fn lies_like(&self, other: &Self) -> bool {
        (self.origin, &self.shape, &self.strides) == (other.origin, &other.shape, &other.strides)
    }

    /// Whether they are one view in one family.
    pub(crate) fn is_twin(&self, other: &Self) -> bool {
        let address = |it: &Self| it.history.as_ref().map(Arc::as_ptr);
        self.history.is_some() && address(self) == address(other) && self.lies_like(other)
    }

    pub(crate) fn port(&self) -> Option<Port> {
        self.history.as_ref().filter(|it| it.is_tracked())?.port()
    }

    pub(crate) fn edge(&self) -> Option<Edge> {
        let port = self.port()?;
        let view = (!self.lies_like(port.outline())).then(|| Box::new(self.outline()));
        Some(Edge { port, view })
    }

    /// The same elements in a new family, which comes from `port`.
    pub(crate) fn linked(&self, port: Port) -> Self {
        Self { history: Some(Arc::new(History::at(port))), ..self.clone() }
    }
}
