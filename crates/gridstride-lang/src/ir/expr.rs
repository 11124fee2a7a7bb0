//! Types and pure expressions.

use std::sync::Arc;

use super::{Var, evaluator};
use crate::element::ElementType;
use crate::maths;
use crate::{Scalar, ScalarType};

/// The type of a variable or an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Type {
    Scalar(ScalarType),
    Pointer(&'static ElementType),
}

impl Type {
    /// The type of conditions.
    pub const BOOL: Self = Self::Scalar(ScalarType::Bool);
    /// The type of indices and lengths.
    pub const INDEX: Self = Self::Scalar(ScalarType::U64);

    /// The type of a set of lanes.
    pub const MASK: Self = Self::Scalar(ScalarType::U32);

    /// The scalar type. A pointer counts as a `u64`.
    pub fn scalar(self) -> ScalarType {
        if let Self::Scalar(ty) = self { ty } else { ScalarType::U64 }
    }

    /// What a pointer points to, or the layout of a scalar.
    pub fn element(self) -> &'static ElementType {
        match self {
            Self::Scalar(ty) => ty.element(),
            Self::Pointer(element) => element,
        }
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
    Maths(maths::Function),
    /// This and the next two take and give a `u32` or a `u64`.
    CountOnes,
    LeadingZeros,
    ReverseBits,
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
    /// The same bits as another type of the same size, or a pointer to cells for its scalars.
    Bitcast,
    /// The second operand if the first is true, else the third.
    Select,
    /// A pointer, moved by a number of elements that wraps around to the negative ones.
    Offset,
    /// A pointer to this [member](ElementType::member) of an element.
    Member(usize),
    /// A pointer's address modulo 16, as a `u64`.
    Misalignment,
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
        let is = |position: usize, bits| operands[position].as_const() == Some(bits);
        let result = match (op, ty) {
            (Op::Select, _) if let Some(holds) = operands[0].as_const() => {
                return operands.swap_remove(if holds != 0 { 1 } else { 2 });
            }
            (Op::Select, _) => ty,
            // These arise wherever an index is computed, and would only clutter the CUDA C.
            (Op::Add | Op::Sub | Op::Offset, Type::INDEX | Type::Pointer(_)) if is(1, 0) => {
                return operands.swap_remove(0);
            }
            (Op::Mul, Type::INDEX) if is(1, 1) => return operands.swap_remove(0),
            (Op::Shl | Op::Shr, _) => {
                operands[1] = operands[1].clone().cast(ScalarType::U32);
                ty
            }
            (Op::Member(position), _) => {
                Type::Pointer(ty.element().member(position).map_or(ty.element(), |it| it.1))
            }
            (Op::Misalignment, _) => Type::INDEX,
            (_, Type::Scalar(half)) if half.is_half() => {
                let wide = operands.into_iter().map(|operand| operand.cast(ScalarType::F32));
                let result = Self::op_on(op, wide.collect());
                return if op.compares() { result } else { result.cast(half) };
            }
            _ if op.compares() => Type::BOOL,
            _ => ty,
        };
        Self::folded(op, result, operands)
    }

    /// Arithmetic on constants gives a constant, so that it can pick a branch or bound an unrolled
    /// loop. A device has its own maths functions, and a division by zero is never reached.
    fn folded(op: Op, result: Type, operands: Vec<Self>) -> Self {
        let words: Option<Vec<_>> = operands.iter().map(Self::as_const).collect();
        match (op, words.as_deref()) {
            (Op::Maths(_), _) | (Op::Div | Op::Rem, Some([_, 0])) | (_, None) => {
                Self::Op(op, result, operands.into())
            }
            (_, Some(words)) => {
                let [a, b, c] = [0, 1, 2].map(|k| words.get(k).copied().unwrap_or(0));
                Self::Const(result.scalar(), evaluator(op, operands[0].ty(), result)(a, b, c))
            }
        }
    }

    /// Whether this is less than `other`.
    pub fn is_below(self, other: impl Into<Self>) -> Self {
        Self::op(Op::Lt, [self, other.into()])
    }

    /// Whether this equals `other`.
    pub fn equals(self, other: impl Into<Self>) -> Self {
        Self::op(Op::Eq, [self, other.into()])
    }

    /// `if self { then } else { otherwise }`.
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self::op(Op::Select, [self, then.into(), otherwise.into()])
    }

    /// The lesser of two integers.
    pub fn min(self, other: Self) -> Self {
        self.clone().is_below(&other).select(self, other)
    }

    /// Converts the value.
    pub fn cast(self, to: ScalarType) -> Self {
        let from = self.ty().scalar();
        match from {
            _ if from == to => self,
            _ if from.is_half() && to != ScalarType::F32 => self.cast(ScalarType::F32).cast(to),
            _ => Self::folded(Op::Cast, Type::Scalar(to), vec![self]),
        }
    }

    /// Reinterprets the bits.
    pub fn bitcast(self, to: ScalarType) -> Self {
        let to = Type::Scalar(to);
        if self.ty() == to { self } else { Self::folded(Op::Bitcast, to, vec![self]) }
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

impl From<usize> for Expr {
    fn from(value: usize) -> Self {
        Self::constant(value)
    }
}

impl From<&Self> for Expr {
    fn from(expr: &Self) -> Self {
        expr.clone()
    }
}

/// Rust's operators write down the IR's. Nothing checks a divisor.
macro_rules! operators {
    ($($trait:ident $method:ident $op:ident,)*) => {$(
        impl<Other: Into<Expr>> std::ops::$trait<Other> for Expr {
            type Output = Expr;

            fn $method(self, other: Other) -> Expr {
                Expr::op(Op::$op, [self, other.into()])
            }
        }

        impl<Other: Into<Expr>> std::ops::$trait<Other> for &Expr {
            type Output = Expr;

            fn $method(self, other: Other) -> Expr {
                Expr::op(Op::$op, [self.clone(), other.into()])
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem, Shl shl Shl, Shr shr Shr,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor,
}

impl std::ops::Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        Self::op(Op::Not, [self])
    }
}
