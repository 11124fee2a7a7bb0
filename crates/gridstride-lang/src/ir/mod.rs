//! The typed IR: one function over scalars and pointers, with structured control flow.
//!
//! Calls and closures are inlined and structs are dissolved before this point. Expressions are
//! pure and total; whatever touches memory, can fail or involves other threads is a statement.

mod claims;
mod eval;
mod expr;
mod together;
mod verify;

pub use claims::{Claim, IndexRange, remove_checks};
pub use eval::{Evaluate, evaluator};
pub use expr::{Expr, Op, Position, Type};
pub use together::{AtomicOp, Exchange, Order, Scope, Shuffle, Update};
pub use verify::verify;

use crate::ScalarType;
use crate::fault::{FaultKind, Site};

/// The number of threads that shuffle with each other.
pub const WARP_SIZE: usize = 32;

/// What each thread of a launch runs.
#[derive(Debug)]
pub struct Kernel {
    /// The user's name for it.
    pub name: &'static str,
    /// The parameters, in the order of the launch's arguments.
    pub params: Vec<Param>,
    /// The user's name for each variable, by [`Var::id`]. Names need not be unique.
    pub names: Vec<String>,
    /// What the launch knows of its indices.
    pub ranges: Vec<IndexRange>,
    /// The statements.
    pub body: Vec<Stmt>,
}

/// A variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Var {
    /// Its position in [`Kernel::names`].
    pub id: usize,
    /// Its type.
    pub ty: Type,
    /// Whether it may be assigned after its definition.
    pub mutable: bool,
}

/// A kernel's parameter.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Param {
    Scalar(Var),
    Buffer {
        pointer: Var,
        len: Var,
        access: Access,
    },
    /// Memory that a block shares, not initialised. Its arguments are an offset in bytes and `len`.
    Scratch {
        pointer: Var,
        len: Var,
    },
}

/// What a kernel does with a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nothing writes it during the launch.
    Read,
    /// Each element is reached by one thread alone, through this parameter.
    Own,
    /// Threads may reach each other's elements.
    Shared,
}

/// Names a loop or a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub usize);

/// An element in memory: `pointer[index]`. Those that statements access are scalars.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Address {
    pub pointer: Expr,
    pub index: Expr,
    pub site: Site,
}

/// Who has a copy of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Each thread.
    Thread,
    /// Each block.
    Block,
}

/// An index that must be below a length.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Bound {
    pub index: Expr,
    pub len: Expr,
}

impl Bound {
    /// Whether it is.
    pub fn holds(&self) -> Expr {
        Expr::op(Op::Lt, [self.index.clone(), self.len.clone()])
    }
}

/// Makes a line of output from the bits of its scalars.
pub type Printer = fn(&[u64]) -> String;

/// A statement. A variable that one defines is in scope until the end of the enclosing list.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Stmt {
    Let(Var, Expr),
    /// Defines a variable that every path assigns before it is read.
    Declare(Var),
    Assign(Var, Expr),
    /// Defines a pointer to `len` elements that are not initialised. They last to the kernel's end.
    Array {
        pointer: Var,
        len: usize,
        space: Space,
    },
    /// Loads the scalars of one element. The thread faults unless all `bounds` hold.
    Load {
        scalars: Vec<(Var, Address)>,
        bounds: Vec<Bound>,
    },
    Store {
        to: Address,
        value: Expr,
    },
    /// Loads consecutive elements in one access, whose size divides their address.
    LoadPack {
        results: Vec<Var>,
        from: Address,
    },
    /// Loads a scalar of a buffer that is not written, and that the caches need not keep.
    LoadOnce {
        result: Var,
        from: Address,
    },
    /// Stores consecutive elements in one access, whose size divides their address.
    StorePack {
        to: Address,
        values: Vec<Expr>,
    },
    /// Asks for an element of a buffer to be brought into the cache. It has no other effect.
    Prefetch(Address),
    /// Asks that the loads before it start before what follows. It has no other effect.
    StartLoads,
    /// The thread faults unless `holds`. A faulted thread does nothing more.
    Check {
        holds: Expr,
        kind: FaultKind,
        values: Vec<Expr>,
        site: Site,
    },
    Print {
        printer: Printer,
        values: Vec<Expr>,
    },

    If {
        condition: Expr,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    Block {
        label: Label,
        body: Vec<Stmt>,
    },
    Loop {
        label: Label,
        body: Vec<Stmt>,
    },
    /// Counts up from `start` while below `end`. The body changes neither `end` nor `step`.
    For {
        label: Label,
        counter: Var,
        start: Expr,
        end: Expr,
        step: Expr,
        /// How many copies of the body the user asks for.
        unroll: Option<u32>,
        body: Vec<Stmt>,
    },
    Break(Label),
    Continue(Label),

    /// Waits for all threads of the block, and orders their accesses to memory.
    Barrier(Site),
    /// The same for the whole grid, whose blocks are all resident.
    GridBarrier(Site),
    /// The lanes in `mask` meet, unless they have left the kernel.
    Warp {
        result: Var,
        mask: Expr,
        exchange: Exchange,
        site: Site,
    },
    /// `result` is the element's value before the access, unless that is a store.
    Atomic {
        result: Var,
        at: Address,
        op: AtomicOp,
        order: Order,
    },
    Fence(Order),
}

impl Stmt {
    /// The statements directly inside this one.
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        let lists: [&[Self]; 2] = match self {
            Self::If { then, otherwise, .. } => [then, otherwise],
            Self::Block { body, .. } | Self::Loop { body, .. } | Self::For { body, .. } => {
                [body, &[]]
            }
            _ => [&[], &[]],
        };
        lists.into_iter().flatten()
    }

    /// Whether `test` holds for one of `statements`, at any depth.
    pub fn any<'a>(
        statements: impl IntoIterator<Item = &'a Self>,
        test: &impl Fn(&Self) -> bool,
    ) -> bool {
        statements.into_iter().any(|it| test(it) || Self::any(it.children(), test))
    }
}

impl Address {
    /// The type of the scalar that a statement accesses here.
    pub fn scalar(&self) -> ScalarType {
        self.pointer.ty().element().as_scalar().expect("the verifier refuses other elements")
    }
}
