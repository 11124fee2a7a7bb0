//! Types and pure expressions.

use std::sync::Arc;

use super::Var;
use crate::{Scalar, ScalarType};

/// The type of a variable or an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Type {
    Scalar(ScalarType),
    Pointer(ScalarType),
}

impl Type {
    /// The type of conditions.
    pub const BOOL: Self = Self::Scalar(ScalarType::Bool);
    /// The type of indices and lengths.
    pub const INDEX: Self = Self::Scalar(ScalarType::U64);

    /// The scalar type itself, or that which is pointed to.
    pub fn scalar(self) -> ScalarType {
        let (Self::Scalar(ty) | Self::Pointer(ty)) = self;
        ty
    }
}

/// An operation, with the meaning of its namesake in [`crate::op`] or [`crate::methods`].
///
/// Of these, only the conversions and `Select` take a half type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Op {
    Add,
    Sub,
    Mul,
    /// An integer divisor has been checked not to be zero.
    Div,
    Rem,
    Neg,
    Abs,
    Sqrt,
    MulAdd,
    And,
    Or,
    Xor,
    Not,
    /// The count is a `u32`, taken modulo the width.
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Cast,
    /// The same bits as another type of the same size.
    Bitcast,
    /// The second operand if the first is true, else the third.
    Select,
    /// A pointer, moved forward by a number of elements.
    Offset,
}

impl Op {
    /// Whether the result is a `bool` whatever the operands are.
    pub fn compares(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }
}

/// A thread's place in its launch, as a `u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// The thread's number in its block.
    Thread,
    /// The number of threads in a block.
    Threads,
    /// The block's number.
    Block,
    /// The number of blocks.
    Blocks,
}

/// A pure expression.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Expr {
    /// A scalar's bits, padded with zeros.
    Const(ScalarType, u64),
    Var(Var),
    Position(Position),
    Op(Op, Type, Arc<[Expr]>),
}

impl Expr {
    /// A constant.
    pub fn constant<T: Scalar>(value: T) -> Self {
        Self::Const(T::TYPE, value.to_word())
    }

    /// `op` applied to `operands`. On a half type it widens, computes and rounds.
    pub fn op<const N: usize>(op: Op, operands: [Self; N]) -> Self {
        Self::op_on(op, operands.into())
    }

    pub(crate) fn op_on(op: Op, mut operands: Vec<Self>) -> Self {
        let ty = operands[usize::from(op == Op::Select)].ty();
        match (op, ty) {
            (Op::Select, _) => {}
            // So that `if !CONSTANT` picks its branch while lowering, as `if CONSTANT` does.
            (Op::Not, Type::BOOL) if let Some(bits) = operands[0].as_const() => {
                return Self::constant(bits == 0);
            }
            (Op::Shl | Op::Shr, _) => operands[1] = operands[1].clone().cast(ScalarType::U32),
            (_, Type::Scalar(half)) if half.is_half() => {
                let wide = operands.into_iter().map(|operand| operand.cast(ScalarType::F32));
                let result = Self::op_on(op, wide.collect());
                return if op.compares() { result } else { result.cast(half) };
            }
            _ => {}
        }
        Self::Op(op, if op.compares() { Type::BOOL } else { ty }, operands.into())
    }

    /// Converts the value.
    pub fn cast(self, to: ScalarType) -> Self {
        let from = self.ty().scalar();
        match from {
            _ if from == to => self,
            _ if from.is_half() && to != ScalarType::F32 => self.cast(ScalarType::F32).cast(to),
            _ => Self::Op(Op::Cast, Type::Scalar(to), [self].into()),
        }
    }

    /// Reinterprets the bits.
    pub fn bitcast(self, to: ScalarType) -> Self {
        let to = Type::Scalar(to);
        if self.ty() == to { self } else { Self::Op(Op::Bitcast, to, [self].into()) }
    }

    /// The type of the value.
    pub fn ty(&self) -> Type {
        match self {
            Self::Const(ty, _) => Type::Scalar(*ty),
            Self::Var(var) => var.ty,
            Self::Position(_) => Type::Scalar(ScalarType::U32),
            Self::Op(_, ty, _) => *ty,
        }
    }

    /// The bits, if this is a constant.
    pub fn as_const(&self) -> Option<u64> {
        match self {
            Self::Const(_, bits) => Some(*bits),
            _ => None,
        }
    }
}
