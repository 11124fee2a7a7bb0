//! The operations in which threads deal with each other.

use super::{Expr, Op, Type};

/// The threads among which an atomic access is indivisible and orders memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Scope {
    Block,
    Device,
    System,
}

/// What an atomic access or a fence orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Order {
    pub acquires: bool,
    pub releases: bool,
    pub is_sequential: bool,
    pub scope: Scope,
}

impl Order {
    /// Nothing, among the threads of the device.
    pub const RELAXED: Self =
        Self { acquires: false, releases: false, is_sequential: false, scope: Scope::Device };
}

/// An indivisible access.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum AtomicOp {
    Load,
    Store(Expr),
    Swap(Expr),
    /// Stores `new` if the element has the bits of `expected`.
    CompareSwap {
        expected: Expr,
        new: Expr,
    },
    Update(Update, Expr),
}

/// How an atomic update combines the element with its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Update {
    /// A binary operator. An integer divisor has been checked not to be zero.
    Op(Op),
    /// A NaN loses to any number.
    Min,
    Max,
}

impl Update {
    /// The element's new value.
    pub fn apply(self, old: Expr, operand: Expr) -> Expr {
        let beats = match self {
            Self::Op(op) => return Expr::op(op, [old, operand]),
            Self::Min => Op::Lt,
            Self::Max => Op::Gt,
        };
        let mut wins = Expr::op(beats, [operand.clone(), old.clone()]);
        if old.ty().scalar().is_float() {
            wins = Expr::op(Op::Or, [wins, Expr::op(Op::Ne, [old.clone(), old.clone()])]);
        }
        Expr::op(Op::Select, [wins, operand, old])
    }
}

/// Which lane a shuffle reads, within the reader's group. Where there is none, it reads itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    /// The one with this number, modulo the width.
    Index,
    /// The one that is so many below.
    Up,
    /// The one that is so many above.
    Down,
    /// The one whose number differs in these bits. It may be in an earlier group too.
    Xor,
}

/// What the lanes of a mask do when they have met.
#[derive(Clone, Debug)]
pub enum Exchange {
    /// Each gets another's `value`. `lane` is a `u32`, taken modulo 32.
    #[allow(missing_docs)]
    Shuffle { mode: Shuffle, value: Expr, lane: Expr, width: Expr },
    /// Each gets the mask of those whose condition holds.
    Ballot(Expr),
    /// Each gets the mask of those whose value has the same bits.
    Match(Expr),
    /// Their accesses to memory are ordered. The result is 0.
    Barrier,
}

impl Exchange {
    /// The type of what each lane gets.
    pub fn result(&self) -> Type {
        match self {
            Self::Shuffle { value, .. } => value.ty(),
            _ => Type::MASK,
        }
    }
}
