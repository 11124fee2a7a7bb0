//! A kernel as instructions over registers, so that a thread can pause anywhere.

use gridstride_lang::ScalarType;
use gridstride_lang::element::ElementType;
use gridstride_lang::fault::{FaultKind, Site};
use gridstride_lang::ir::{Evaluate, Order, Param, Position, Printer, Shuffle, Space};

/// A register's number. A variable's is its id; after those come constants and temporaries.
pub type Register = usize;

/// The scalar at `pointer[index + offset]`.
pub struct Address {
    pub pointer: Register,
    pub index: Register,
    pub offset: u64,
    pub ty: ScalarType,
    pub site: Site,
}

pub enum Instruction {
    Copy {
        to: Register,
        from: Register,
    },
    Compute {
        to: Register,
        evaluate: Evaluate,
        operands: [Register; 3],
    },
    /// Moves a pointer by `count` times `size` bytes.
    Advance {
        to: Register,
        pointer: Register,
        count: Register,
        size: usize,
    },
    Misalignment {
        to: Register,
        pointer: Register,
    },
    /// With an order, it is atomic.
    Load {
        to: Register,
        from: Address,
        order: Option<Order>,
    },
    /// If it `completes` the load before it, no other thread runs between the two.
    Store {
        to: Address,
        from: Register,
        order: Option<Order>,
        completes: bool,
    },
    Fence(Order),
    Check {
        holds: Register,
        kind: FaultKind,
        values: Vec<Register>,
        site: Site,
    },
    CheckAligned {
        at: Address,
        bytes: usize,
    },
    Print {
        printer: Printer,
        values: Vec<Register>,
    },
    Jump(usize),
    JumpUnless {
        condition: Register,
        target: usize,
    },
    /// Jumps back to the top of a loop. One without a counter may wait for another thread.
    Repeat {
        top: usize,
        may_wait: bool,
    },
    Barrier(Site),
    GridBarrier(Site),
    Warp(Meeting),
    Exit,
}

/// What the lanes of a mask do together.
pub struct Meeting {
    pub to: Register,
    pub mask: Register,
    pub exchange: Exchange,
    pub site: Site,
}

pub enum Exchange {
    Shuffle { mode: Shuffle, value: Register, lane: Register, width: Register },
    Ballot(Register),
    Match(Register),
    Barrier,
}

/// An array that the kernel declares.
pub struct Declared {
    pub pointer: Register,
    pub element: &'static ElementType,
    pub len: usize,
    pub space: Space,
}

/// A kernel, ready to be interpreted.
#[derive(Default)]
pub struct Code {
    pub(super) params: Vec<Param>,
    pub(super) instructions: Vec<Instruction>,
    /// What each register starts with.
    pub(super) registers: Vec<u64>,
    pub(super) positions: Vec<(Position, Register)>,
    pub(super) arrays: Vec<Declared>,
}
