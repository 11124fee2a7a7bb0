//! The syntax tree that the macros record, as constant data.
//!
//! A `usize` in a node is a position among the variables in scope or among the function's
//! [`Slot`](crate::call::Slot)s. A trailing `u32` is a source line.
#![allow(missing_docs)]

pub use crate::ir::Op;

type Child = &'static Node;

pub struct Tree {
    pub file: &'static str,
    pub params: &'static [Pattern],
    pub body: Node,
    /// Whether its faults are blamed on the line that called it.
    pub tracks_caller: bool,
}

/// How a method takes `self`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Receiver {
    Value,
    Shared,
    Mutable,
}

/// What the attribute on a `for` asks for.
#[derive(Clone, Copy)]
pub enum Unroll {
    Unsaid,
    Fully,
    Times(u32),
}

pub enum Pattern {
    Bind {
        name: &'static str,
        mutable: bool,
    },
    Ignore,
    /// A struct or a tuple.
    Fields(&'static [(&'static str, Pattern)]),
    Items(&'static [Pattern]),
}

pub enum Node {
    Variable(usize),
    Constant(usize),
    Bool(bool),
    /// A struct or a tuple, whose fields are named `0`, `1` and so on.
    Record(&'static [(&'static str, Node)]),
    /// `Struct { fields, ..base }`.
    Amend(&'static [(&'static str, Node)], Child),
    Array(&'static [Node], usize),
    Repeat(Child, usize),

    Field(Child, &'static str),
    Index(Child, Child, u32),
    Slice {
        base: Child,
        start: Option<Child>,
        end: Option<Child>,
        line: u32,
    },
    Borrow {
        place: Child,
        mutable: bool,
    },
    Deref(Child),

    Op(Op, &'static [Node], u32),
    Cast(Child, usize),
    Assign(Child, Child),
    /// `place op= value`.
    Update(Op, Child, Child, u32),
    Assert(Child, &'static str, u32),
    Fail(&'static str, u32),
    /// Prints a tuple.
    Print(Child, usize, u32),

    Block(&'static [Node]),
    Let(Pattern, Child),
    /// An expression followed by a semicolon.
    Discard(Child),
    If(Child, Child, Child),
    While(Child, Child),
    For(Pattern, Child, Child, Unroll, u32),
    /// Leaves a loop with a value. The innermost loop is 0.
    Break(usize, Child),
    Continue(usize),
    Return(Child),

    Call(usize, &'static [Node], u32),
    /// A call whose first argument is the receiver.
    Method(usize, &'static [Node], u32),
    /// `moved` lists the variables that a `move` closure copies.
    Closure {
        params: &'static [Pattern],
        body: Child,
        moved: &'static [usize],
    },
    /// A call of a closure.
    Apply(Child, &'static [Node]),
}
