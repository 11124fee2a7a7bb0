//! What an expression stands for while a kernel is lowered.

use std::rc::Rc;

use super::{Builder, Lowered, mismatch};
use crate::ScalarType;
use crate::call::Slot;
use crate::ir::{Address, Expr};
use crate::tree::{Node, Pattern};

/// A value or a place. A local variable is the place made of its IR variables.
#[derive(Clone)]
pub enum Value {
    /// A scalar. It may mention mutable variables, so it holds only until the next assignment.
    Scalar(Expr),
    /// A struct or a tuple.
    Record(Vec<(&'static str, Value)>),
    /// A reference to a slice.
    Slice(Slice),
    /// An array in the thread's memory. A reference to one may have been coerced to a slice, so
    /// behind a reference that can be reassigned the length is a variable. Else it is a constant.
    Array(Slice),
    /// The elements of an array that has no memory yet.
    Table(ScalarType, Vec<Value>),
    /// A place in memory.
    Element(Element),
    /// A reference to a place.
    Ref(Box<Value>),
    /// A closure of the kernel's.
    Closure(Rc<Closure>),
    /// A closure of the launch's, which writes its own IR.
    Callback(Rc<Callback>),
}

type Callback = dyn Fn(&mut Builder, &[Value]) -> Lowered;

/// Consecutive elements in memory.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Slice {
    pub pointer: Expr,
    pub len: Expr,
}

/// An element in memory.
#[derive(Clone)]
pub struct Element {
    /// Where it is.
    pub address: Address,
    /// The length that the index has yet to be checked against.
    pub(super) bound: Option<Expr>,
}

pub struct Closure {
    pub(super) params: &'static [Pattern],
    pub(super) body: &'static Node,
    pub(super) scope: Scope,
    /// The variables of which it has its own copy.
    pub(super) moved: &'static [usize],
}

/// What the nodes of one function refer to.
#[derive(Clone)]
pub(super) struct Scope {
    pub variables: Vec<Value>,
    pub slots: Rc<[Slot]>,
    pub file: &'static str,
}

impl From<Expr> for Value {
    fn from(expr: Expr) -> Self {
        Self::Scalar(expr)
    }
}

impl Value {
    /// `()`.
    pub const UNIT: Self = Self::Record(Vec::new());

    /// A closure that kernel code can call.
    pub fn callback(build: impl Fn(&mut Builder, &[Self]) -> Lowered + 'static) -> Self {
        Self::Callback(Rc::new(build))
    }

    /// What is left behind all references.
    pub fn pointee(&self) -> &Self {
        match self {
            Self::Ref(place) => place.pointee(),
            other => other,
        }
    }

    /// The scalar that this is.
    pub fn scalar(&self) -> Expr {
        match self {
            Self::Scalar(expr) => expr.clone(),
            _ => mismatch(),
        }
    }

    /// The elements that this is or refers to.
    pub fn slice(&self) -> Slice {
        match self.pointee() {
            Self::Slice(slice) | Self::Array(slice) => slice.clone(),
            _ => mismatch(),
        }
    }

    pub(super) fn field(&self, name: &str) -> Option<&Self> {
        let Self::Record(fields) = self.pointee() else { return None };
        fields.iter().find(|(field, _)| *field == name).map(|(_, value)| value)
    }

    /// Whether this refers to a slice or an array.
    pub(super) fn refers_to_elements(&self) -> bool {
        match self {
            Self::Ref(place) => matches!(**place, Self::Array(_)),
            other => matches!(other, Self::Slice(_)),
        }
    }

    /// If this refers to a slice or an array: the same, with `map` applied to its two parts.
    pub(super) fn map_slice(&self, mut map: impl FnMut(&str, &Expr) -> Expr) -> Option<Self> {
        let mut parts =
            |it: &Slice| Slice { pointer: map("", &it.pointer), len: map(".len", &it.len) };
        match self {
            Self::Slice(slice) => Some(Self::Slice(parts(slice))),
            Self::Ref(place) if let Self::Array(array) = &**place => {
                Some(Self::Ref(Box::new(Self::Array(parts(array)))))
            }
            _ => None,
        }
    }

    /// Whether this is a variable that can be assigned.
    pub(super) fn is_mutable(&self) -> bool {
        match self {
            Self::Scalar(Expr::Var(var)) | Self::Slice(Slice { len: Expr::Var(var), .. }) => {
                var.mutable
            }
            Self::Record(fields) => fields.iter().any(|(_, field)| field.is_mutable()),
            Self::Ref(place) => matches!(&**place, Self::Array(it) if it.len.as_const().is_none()),
            _ => false,
        }
    }

    /// A value of the same shape, with `map` applied to each scalar in turn.
    pub fn map_scalars(&self, map: &mut impl FnMut(Expr) -> Lowered<Expr>) -> Lowered {
        match self {
            Self::Record(fields) => {
                let fields = fields.iter().map(|(name, it)| Ok((*name, it.map_scalars(map)?)));
                fields.collect::<Lowered<_>>().map(Self::Record)
            }
            other => map(other.scalar()).map(Self::Scalar),
        }
    }
}
