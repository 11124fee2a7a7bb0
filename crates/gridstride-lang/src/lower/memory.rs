//! Variables and memory: binding, reading, writing and borrowing.

use super::arrays::SHORT;
use super::{Builder, Location, Lowered, Slice, Value};
use crate::element::Kind;
use crate::fault::FaultKind;
use crate::ir::{Address, AtomicOp, Bound, Expr, Op, Order, Stmt, Type};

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
            Value::Table(ty, items) if mutable || items.len() > SHORT => {
                Value::Array(self.stored(ty, items))
            }
            Value::Table(ty, items) => {
                Value::Table(ty, items.iter().map(|item| self.bind(name, item, false)).collect())
            }
            other => {
                let bind = |part: &str, expr: &Expr| {
                    self.bind_expr(&format!("{name}{part}"), expr, mutable)
                };
                other.map_slice(bind).unwrap_or_else(|| other.clone())
            }
        }
    }

    /// The same place, whatever is assigned from now on.
    pub(super) fn settle(&mut self, place: Value) -> Value {
        let Value::Memory(Location { address, bounds }) = place else { return place };
        let mut settle = |it: &Expr| if is_steady(it) { it.clone() } else { self.pin("index", it) };
        let (pointer, index) = (settle(&address.pointer), settle(&address.index));
        let bounds =
            bounds.iter().map(|it| Bound { index: settle(&it.index), len: settle(&it.len) });
        Value::Memory(Location {
            bounds: bounds.collect(),
            address: Address { pointer, index, ..address },
        })
    }

    pub(super) fn check(&mut self, holds: Expr, kind: FaultKind, values: Vec<Expr>) {
        if holds.as_const() != Some(1) {
            self.push(Stmt::Check { holds, kind, values, site: self.site });
        }
    }

    pub(super) fn check_bound(&mut self, bound: &Bound) {
        self.check(bound.holds(), FaultKind::Index, vec![bound.index.clone(), bound.len.clone()]);
    }

    /// The same place, after its bounds checks.
    pub(super) fn checked(&mut self, Location { address, bounds }: &Location) -> Location {
        let site = std::mem::replace(&mut self.site, address.site);
        bounds.iter().for_each(|bound| self.check_bound(bound));
        self.site = site;
        Location { address: address.clone(), bounds: Vec::new() }
    }

    /// A name for what is loaded from `address`.
    pub(super) fn item_name(&self, address: &Address) -> String {
        let mut pointer = &address.pointer;
        while let Expr::Op(Op::Offset | Op::Member(_) | Op::Bitcast, _, operands) = pointer {
            pointer = &operands[0];
        }
        match pointer {
            Expr::Var(var) => format!("{}.item", self.names[var.id]),
            _ => "item".to_owned(),
        }
    }

    fn load(&mut self, from: &Location) -> Value {
        if let Kind::Array(_, len) = from.ty().kind
            && len > SHORT
        {
            let array = self.array_at(from);
            return self.read(&Value::Array(array));
        }
        let name = self.item_name(&from.address);
        let mut define =
            |from: Address| (self.var(&name, Type::Scalar(from.scalar()), false), from);
        let scalars: Vec<_> = from.scalars().into_iter().map(&mut define).collect();
        let value = Value::assemble(from.ty(), &mut scalars.iter().map(|it| Expr::Var(it.0)));
        if scalars.is_empty() {
            self.checked(from);
        } else {
            self.push(Stmt::Load { scalars, bounds: from.bounds.clone() });
        }
        value
    }

    pub(super) fn store(&mut self, to: &Location, value: &Value) {
        let values = self.flatten(to.ty(), value);
        for (to, value) in self.checked(to).scalars().into_iter().zip(values) {
            self.push(Stmt::Store { to, value });
        }
    }

    /// The items of the array at `location`, after its bounds checks.
    fn array_at(&mut self, location: &Location) -> Slice {
        let Kind::Array(_, len) = location.ty().kind else { super::mismatch() };
        let pointer = self.checked(location).member(0).address.pointer;
        Slice { pointer: self.pin("items", &pointer), len: Expr::constant(len) }
    }

    /// Copies the value out of a place.
    pub fn read(&mut self, place: &Value) -> Value {
        match place {
            Value::Memory(location) => self.load(location),
            Value::Array(array) if array.known_len() <= SHORT => {
                Value::Table(array.pointer.ty().element(), self.items(place))
            }
            Value::Array(array) => {
                let copy = self.array_like(array);
                self.copy_array(&copy, array);
                Value::Array(copy)
            }
            Value::Closure(it) => self.closure(it.params, it.body, it.moved, &it.scope),
            Value::Table(ty, items) if items.len() > SHORT => Value::Array(self.stored(ty, items)),
            Value::Table(ty, items) => {
                Value::Table(ty, items.iter().map(|item| self.read(item)).collect())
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
        let is_compound =
            matches!(place, Value::Record(_) | Value::Table(..) | Value::Slice(_) | Value::Ref(_));
        let value = if is_compound { self.bind("new", value, false) } else { value.clone() };
        match (place, &value) {
            (Value::Scalar(Expr::Var(var)), _) if var.mutable => {
                self.push(Stmt::Assign(*var, value.scalar()));
            }
            (Value::Memory(cell), _)
                if matches!(cell.ty().kind, Kind::Atomic(_) | Kind::Volatile(_)) =>
            {
                self.atomic(place, AtomicOp::Store(value.scalar()), Order::RELAXED)?;
            }
            (Value::Memory(to), Value::Array(from)) => {
                let to = self.array_at(to);
                self.copy_array(&to, from);
            }
            (Value::Memory(to), _) => self.store(to, &value),
            (Value::Array(to), Value::Array(from)) => self.copy_array(to, from),
            (Value::Array(_) | Value::Table(..), _) => {
                for (position, item) in self.items(&value).iter().enumerate() {
                    let to = self.index(place, &Expr::constant(position).into())?;
                    self.write(&to, item)?;
                }
            }
            (Value::Slice(_) | Value::Ref(_), _) if place.is_mutable() => {
                let (target, source) = (place.slice(), value.slice());
                self.write(&target.pointer.into(), &source.pointer.into())?;
                self.write(&target.len.into(), &source.len.into())?;
            }
            (Value::Record(fields), _) => {
                for (name, field) in fields {
                    self.write(field, &value.get(name))?;
                }
            }
            _ => return self.fail(RUN_TIME_REFERENCE),
        }
        Ok(Value::UNIT)
    }

    /// A reference to `place`. One to a reference collapses, as Rust's coercions would have it.
    pub fn borrow(&mut self, place: Value) -> Lowered {
        Ok(Value::Ref(Box::new(match place {
            Value::Slice(_) | Value::Ref(_) => return Ok(place),
            Value::Memory(it) if matches!(it.ty().kind, Kind::Array(..)) => {
                Value::Array(self.array_at(&it))
            }
            Value::Memory(it) => {
                let checked = self.checked(&it);
                self.settle(Value::Memory(checked))
            }
            // It never changes, so a copy will do.
            Value::Table(ty, items) => Value::Array(self.stored(ty, &items)),
            other => other,
        })))
    }
}

/// Whether `expr` mentions no variable that can be assigned.
fn is_steady(expr: &Expr) -> bool {
    match expr {
        Expr::Var(var) => !var.mutable,
        Expr::Const(..) | Expr::Position(_) => true,
        Expr::Op(_, _, operands) => operands.iter().all(is_steady),
    }
}

pub(super) const RUN_TIME_REFERENCE: &str = "a reference to a single value, or a closure, cannot \
    be chosen at run time: choose the value or its index instead";
