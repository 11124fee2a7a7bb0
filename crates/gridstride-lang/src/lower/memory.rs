//! Variables and memory: binding, reading, writing and borrowing.

use super::{Builder, Element, Lowered, Slice, Value, mismatch};
use crate::ScalarType;
use crate::fault::FaultKind;
use crate::ir::{Address, Expr, Op, Space, Stmt, Type};

impl Builder {
    /// Evaluates `expr` now. A constant or an immutable variable can stand for itself.
    fn bind_expr(&mut self, name: &str, expr: &Expr, mutable: bool) -> Expr {
        let is_stable = match expr {
            Expr::Var(var) => !var.mutable,
            Expr::Const(..) | Expr::Position(_) => true,
            Expr::Op(..) => false,
        };
        if is_stable && !mutable {
            return expr.clone();
        }
        let var = self.var(name, expr.ty(), mutable);
        self.push(Stmt::Let(var, expr.clone()));
        Expr::Var(var)
    }

    /// Evaluates `expr` now, so that it can be used again and again.
    pub fn pin(&mut self, name: &str, expr: &Expr) -> Expr {
        self.bind_expr(name, expr, false)
    }

    /// Makes a local variable of `value`.
    pub fn bind(&mut self, name: &str, value: &Value, mutable: bool) -> Value {
        match value {
            Value::Scalar(expr) => self.bind_expr(name, expr, mutable).into(),
            Value::Record(fields) => {
                let bind = |(field, value): &(&'static str, Value)| {
                    (*field, self.bind(&format!("{name}.{field}"), value, mutable))
                };
                Value::Record(fields.iter().map(bind).collect())
            }
            other => {
                let bind = |part: &str, expr: &Expr| {
                    self.bind_expr(&format!("{name}{part}"), expr, mutable)
                };
                other.map_slice(bind).unwrap_or_else(|| other.clone())
            }
        }
    }

    /// Defines an array that is not initialised.
    pub fn array(&mut self, element: ScalarType, len: usize, space: Space) -> Slice {
        let name = if space == Space::Block { "shared" } else { "array" };
        let pointer = self.var(name, Type::Pointer(element), false);
        self.push(Stmt::Array { pointer, len, space });
        Slice { pointer: Expr::Var(pointer), len: Expr::constant(len) }
    }

    /// Defines an array of the same type as `model`.
    pub(super) fn array_like(&mut self, model: &Slice) -> Slice {
        let len = model.len.as_const().unwrap_or_else(|| mismatch());
        self.array(model.pointer.ty().scalar(), len as usize, Space::Thread)
    }

    /// Sets each element of `array` to `item(index)`.
    pub(super) fn fill(&mut self, array: &Slice, item: impl Fn(&mut Self, Expr) -> Value) {
        let (label, counter) = (self.label(), self.var("k", Type::INDEX, false));
        let outer = std::mem::take(&mut self.statements);
        let value = item(self, Expr::Var(counter)).scalar();
        let to = self.address(array, Expr::Var(counter));
        self.push(Stmt::Store { to, value });
        let body = std::mem::replace(&mut self.statements, outer);
        let (start, step) = (Expr::constant(0_usize), Expr::constant(1_usize));
        self.push(Stmt::For { label, counter, start, end: array.len.clone(), step, body });
    }

    fn copy_array(&mut self, to: &Slice, from: &Value) {
        self.fill(to, |builder, index| builder.read(&Value::Element(builder.element(from, index))));
    }

    /// The address of `slice[index]`.
    pub fn address(&self, slice: &Slice, index: Expr) -> Address {
        Address { pointer: slice.pointer.clone(), index, site: self.site }
    }

    /// The place `slice[index]`, with no bounds check.
    pub fn element(&self, slice: &Value, index: Expr) -> Element {
        Element { address: self.address(&slice.slice(), index), bound: None }
    }

    pub(super) fn check(&mut self, holds: Expr, kind: FaultKind, values: Vec<Expr>) {
        if holds.as_const() != Some(1) {
            self.push(Stmt::Check { holds, kind, values, site: self.site });
        }
    }

    /// The element's address, after its bounds check.
    fn checked(&mut self, Element { address, bound }: &Element) -> Address {
        if let Some(len) = bound {
            let values = [address.index.clone(), len.clone()];
            let (holds, kind) = (Expr::op(Op::Lt, values.clone()), FaultKind::Index);
            self.push(Stmt::Check { holds, kind, values: values.into(), site: address.site });
        }
        address.clone()
    }

    /// Copies the value out of a place.
    pub fn read(&mut self, place: &Value) -> Value {
        match place {
            Value::Element(Element { address, bound }) => {
                let name = match &address.pointer {
                    Expr::Var(var) => format!("{}.item", self.names[var.id]),
                    _ => "item".to_owned(),
                };
                let result = self.var(&name, Type::Scalar(address.element()), false);
                self.push(Stmt::Load { result, from: address.clone(), bound: bound.clone() });
                Expr::Var(result).into()
            }
            Value::Array(array) => {
                let copy = self.array_like(array);
                self.copy_array(&copy, place);
                Value::Array(copy)
            }
            Value::Closure(it) => self.closure(it.params, it.body, it.moved, &it.scope),
            Value::Table(element, items) => {
                let array = self.array(*element, items.len(), Space::Thread);
                for (index, item) in items.iter().enumerate() {
                    let to = self.address(&array, Expr::constant(index));
                    self.push(Stmt::Store { to, value: item.scalar() });
                }
                Value::Array(array)
            }
            Value::Record(fields) => {
                Value::Record(fields.iter().map(|(name, it)| (*name, self.read(it))).collect())
            }
            other => other.clone(),
        }
    }

    /// Assigns `value` to `place`.
    pub fn write(&mut self, place: &Value, value: &Value) -> Lowered {
        // The value may mention the place, as in `pair = (pair.1, pair.0)`.
        let is_compound = matches!(place, Value::Record(_) | Value::Slice(_) | Value::Ref(_));
        let value = if is_compound { self.bind("new", value, false) } else { value.clone() };
        match place {
            Value::Scalar(Expr::Var(var)) if var.mutable => {
                self.push(Stmt::Assign(*var, value.scalar()));
            }
            Value::Element(element) => {
                let to = self.checked(element);
                self.push(Stmt::Store { to, value: value.scalar() });
            }
            Value::Array(array) => self.copy_array(array, &value),
            Value::Slice(_) | Value::Ref(_) if place.is_mutable() => {
                let (target, source) = (place.slice(), value.slice());
                self.write(&target.pointer.into(), &source.pointer.into())?;
                self.write(&target.len.into(), &source.len.into())?;
            }
            Value::Record(fields) => {
                for (name, field) in fields {
                    self.write(field, value.field(name).unwrap_or_else(|| mismatch()))?;
                }
            }
            _ => return self.fail(RUN_TIME_REFERENCE),
        }
        Ok(Value::UNIT)
    }

    /// A reference to `place`. One to a reference collapses, as Rust's coercions would have it.
    pub fn borrow(&mut self, place: Value) -> Lowered {
        Ok(match place {
            Value::Slice(_) | Value::Ref(_) => place,
            Value::Element(element) => {
                let Address { pointer, index, site } = self.checked(&element);
                let (pointer, index) = (self.pin("base", &pointer), self.pin("index", &index));
                let element = Element { address: Address { pointer, index, site }, bound: None };
                Value::Ref(Box::new(Value::Element(element)))
            }
            other => Value::Ref(Box::new(other)),
        })
    }

    /// `slice[start..end]`, after its bounds check.
    pub(super) fn subslice(&mut self, slice: Slice, start: &Expr, end: &Expr) -> Value {
        let (start, end) = (self.pin("start", start), self.pin("end", end));
        let is_ordered = Expr::op(Op::Le, [start.clone(), end.clone()]);
        let is_inside = Expr::op(Op::Le, [end.clone(), slice.len.clone()]);
        let values = vec![start.clone(), end.clone(), slice.len];
        self.check(Expr::op(Op::And, [is_ordered, is_inside]), FaultKind::Range, values);
        let pointer = Expr::op(Op::Offset, [slice.pointer, start.clone()]);
        Value::Slice(Slice { pointer, len: Expr::op(Op::Sub, [end, start]) })
    }
}

pub(super) const RUN_TIME_REFERENCE: &str = "a reference to a single value, or a closure, cannot \
    be chosen at run time: choose the value or its index instead";
