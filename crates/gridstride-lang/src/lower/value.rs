//! What an expression stands for while a kernel is lowered.

use std::rc::Rc;

use super::{Builder, Lowered, mismatch};
use crate::call::Slot;
use crate::element::{ElementType, Kind};
use crate::fault::Site;
use crate::ir::{Address, Bound, Expr, Op};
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
    /// An array in memory. A reference to one may have been coerced to a slice, so
    /// behind a reference that can be reassigned the length is a variable. Else it is a constant.
    Array(Slice),
    /// An array without memory, with the type of its items. A short one that never changes stays so.
    Table(&'static ElementType, Vec<Value>),
    /// A place in memory.
    Memory(Location),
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
pub struct Location {
    pub(super) address: Address,
    /// What has yet to be checked.
    pub(super) bounds: Vec<Bound>,
}

impl Location {
    pub(super) fn ty(&self) -> &'static ElementType {
        self.address.pointer.ty().element()
    }

    /// A field of a record, or the first item of an array.
    pub(super) fn member(&self, position: usize) -> Self {
        let Address { pointer, index, site } = self.address.clone();
        let pointer = Expr::op(Op::Member(position), [Expr::op(Op::Offset, [pointer, index])]);
        let address = Address { pointer, index: Expr::constant(0_usize), site };
        Self { address, bounds: self.bounds.clone() }
    }

    /// The address of each scalar, in the order of declaration.
    pub(super) fn scalars(&self) -> Vec<Address> {
        match self.ty().kind {
            Kind::Record(_, fields) => {
                (0..fields.len()).flat_map(|k| self.member(k).scalars()).collect()
            }
            Kind::Array(_, len) => {
                let mut item = self.member(0);
                let mut at = |k: usize| {
                    item.address.index = Expr::constant(k);
                    item.scalars()
                };
                (0..len).flat_map(&mut at).collect()
            }
            _ => vec![self.address.clone()],
        }
    }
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
    /// The line to blame in place of the function's own.
    pub caller: Option<Site>,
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

    /// A tuple.
    pub fn tuple<const N: usize>(items: [Self; N]) -> Self {
        const NAMES: [&str; 4] = ["0", "1", "2", "3"];
        Self::Record(items.into_iter().enumerate().map(|(k, item)| (NAMES[k], item)).collect())
    }

    /// The element of type `ty` that has these scalars, in the order of declaration.
    pub fn assemble(ty: &ElementType, scalars: &mut dyn Iterator<Item = Expr>) -> Self {
        match ty.kind {
            Kind::Record(_, fields) => Self::Record(
                fields.iter().map(|it| (it.name, Self::assemble(it.ty, scalars))).collect(),
            ),
            Kind::Array(item, len) => {
                Self::Table(item, (0..len).map(|_| Self::assemble(item, scalars)).collect())
            }
            _ => Self::Scalar(scalars.next().unwrap_or_else(|| mismatch())),
        }
    }

    /// The element of type `ty` whose scalars are all zero.
    pub fn zero(ty: &ElementType) -> Self {
        Self::assemble(ty, &mut ty.scalars().into_iter().map(|(_, ty)| Expr::Const(ty, 0)))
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

    pub(super) fn field(&self, name: &str) -> Option<Self> {
        match self.pointee() {
            Self::Record(fields) => fields.iter().find(|it| it.0 == name).map(|it| it.1.clone()),
            Self::Memory(whole) if let Kind::Record(_, fields) = whole.ty().kind => {
                let position = fields.iter().position(|field| field.name == name)?;
                let ty = fields[position].ty;
                Some(if ty.size == 0 {
                    Self::zero(ty)
                } else {
                    Self::Memory(whole.member(position))
                })
            }
            _ => None,
        }
    }

    /// The field `name` of the record that this is or refers to.
    pub fn get(&self, name: &str) -> Self {
        self.field(name).unwrap_or_else(|| mismatch())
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
            Self::Array(_) => true,
            Self::Ref(place) => matches!(&**place, Self::Array(it) if it.len.as_const().is_none()),
            _ => false,
        }
    }
}
