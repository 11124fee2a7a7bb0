//! Lowers the nodes of a syntax tree.

use super::value::Scope;
use super::{Builder, Lowered, Stop, Value, mismatch};
use crate::call::Slot;
use crate::fault::{FaultKind, Site};
use crate::ir::Expr;
use crate::tree::{Node, Pattern};

impl Builder {
    pub(super) fn move_to(&mut self, line: u32, scope: &Scope) {
        self.site = scope.caller.unwrap_or(Site { file: scope.file, line });
    }

    pub(super) fn bind_pattern(
        &mut self,
        pattern: &Pattern,
        value: &Value,
        scope: &mut Scope,
    ) -> Lowered<()> {
        match pattern {
            Pattern::Bind { name, mutable } => {
                scope.variables.push(self.bind(name, value, *mutable))
            }
            Pattern::Ignore => {}
            Pattern::Fields(parts) => {
                for (name, part) in *parts {
                    self.bind_part(part, value, value.get(name), scope)?;
                }
            }
            Pattern::Items(parts) => {
                for (position, part) in parts.iter().enumerate() {
                    let item = self.index(value, &Expr::constant(position).into())?;
                    self.bind_part(part, value, item, scope)?;
                }
            }
        }
        Ok(())
    }

    fn bind_part(
        &mut self,
        pattern: &Pattern,
        whole: &Value,
        part: Value,
        scope: &mut Scope,
    ) -> Lowered<()> {
        let part = match (whole, part) {
            // Through a reference, a pattern binds references.
            (Value::Ref(_), place) => self.borrow(place)?,
            (_, place @ Value::Memory(_)) => self.read(&place),
            (_, value) => value,
        };
        self.bind_pattern(pattern, &part, scope)
    }

    /// Runs `lower` after `earlier` were evaluated. If it assigns to a variable, which they might
    /// mention, they are pinned first.
    pub(super) fn after(
        &mut self,
        earlier: &mut [Value],
        lower: impl FnOnce(&mut Self) -> Lowered,
    ) -> Lowered {
        let assignments = self.assignments;
        let (value, statements) = self.nested(lower)?;
        if self.assignments != assignments {
            earlier.iter_mut().for_each(|value| *value = self.bind("operand", value, false));
        }
        self.statements.extend(statements);
        value.ok_or(Stop::Diverged)
    }

    /// Evaluates `nodes` from left to right, and appends them to `values`.
    pub(super) fn extend_values(
        &mut self,
        mut values: Vec<Value>,
        nodes: impl IntoIterator<Item = &'static Node>,
        scope: &mut Scope,
    ) -> Lowered<Vec<Value>> {
        for node in nodes {
            let value = self.after(&mut values, |builder| builder.value(node, scope))?;
            values.push(value);
        }
        Ok(values)
    }

    pub(super) fn values(
        &mut self,
        nodes: impl IntoIterator<Item = &'static Node>,
        scope: &mut Scope,
    ) -> Lowered<Vec<Value>> {
        self.extend_values(Vec::new(), nodes, scope)
    }

    /// The place that `node` names. Any other expression gets a temporary.
    pub(super) fn place(
        &mut self,
        node: &'static Node,
        mutable: bool,
        scope: &mut Scope,
    ) -> Lowered {
        match *node {
            Node::Variable(position) => Ok(scope.variables[position].clone()),
            Node::Field(base, name) => match self.place(base, mutable, scope)?.field(name) {
                Some(field) => Ok(field),
                None => self.fail(&format!("the field `{name}` is not part of a plain struct")),
            },
            Node::Deref(reference) => match self.place(reference, mutable, scope)? {
                Value::Ref(place) => Ok(*place),
                collapsed => Ok(collapsed),
            },
            Node::Index(base, index, line) => {
                let base = self.place(base, mutable, scope)?;
                let base = self.settle(base);
                let index = self.value(index, scope)?;
                self.move_to(line, scope);
                self.index(&base, &index)
            }
            Node::Slice { base, start, end, line } => {
                let base = self.place(base, mutable, scope)?;
                let slice = self.borrow(base.pointee().clone())?.slice();
                let mut bounds = self.values(start.into_iter().chain(end), scope)?.into_iter();
                let mut given =
                    |bound: Option<_>| bound.and_then(|_| bounds.next()).map(|it| it.scalar());
                let start = given(start).unwrap_or(Expr::constant(0_usize));
                let end = given(end).unwrap_or(slice.len.clone());
                self.move_to(line, scope);
                Ok(self.subslice(slice, &start, &end))
            }
            _ => {
                let value = self.value(node, scope)?;
                Ok(self.bind("temporary", &value, mutable))
            }
        }
    }

    pub(super) fn value(&mut self, node: &'static Node, scope: &mut Scope) -> Lowered {
        match *node {
            Node::Variable(_)
            | Node::Field(..)
            | Node::Deref(_)
            | Node::Index(..)
            | Node::Slice { .. } => {
                let place = self.place(node, false, scope)?;
                Ok(self.read(&place))
            }
            Node::Constant(slot) => match &scope.slots[slot] {
                Slot::Constant(value) => Ok(self.read(value)),
                _ => unreachable!("the slot of a constant"),
            },
            Node::Bool(value) => Ok(Expr::constant(value).into()),
            Node::Record(fields) => self.record(fields, scope).map(Value::Record),
            Node::Amend(fields, base) => {
                let mut given = [Value::Record(self.record(fields, scope)?)];
                let base = self.after(&mut given, |builder| builder.value(base, scope))?;
                let Value::Record(all) = base else { mismatch() };
                let newest = |(name, old)| (name, given[0].field(name).unwrap_or(old));
                Ok(Value::Record(all.into_iter().map(newest).collect()))
            }
            Node::Array(items, slot) => {
                let Slot::Array(ty, _) = scope.slots[slot] else {
                    unreachable!("the slot of an array")
                };
                let items = self.values(items, scope)?;
                Ok(self.read(&Value::Table(ty, items)))
            }
            Node::Repeat(item, slot) => {
                let Slot::Array(ty, len) = scope.slots[slot] else {
                    unreachable!("the slot of an array")
                };
                let item = self.value(item, scope)?;
                self.repeat(ty, &item, len)
            }
            Node::Borrow { place, mutable } => self.borrow_node(place, mutable, scope),
            Node::Op(op, operands, line) => {
                let operands = self.values(operands, scope)?;
                self.move_to(line, scope);
                self.apply_op(op, &operands)
            }
            Node::Cast(operand, slot) => {
                let Slot::Type(to) = scope.slots[slot] else { unreachable!("the slot of a type") };
                Ok(self.value(operand, scope)?.scalar().cast(to).into())
            }
            Node::Assign(places @ Node::Record(_), value) => {
                let value = self.value(value, scope)?;
                let value = self.bind("new", &value, false);
                self.destructure(places, &value, scope)
            }
            Node::Assign(place, value) => {
                let (place, value) = self.assignment(place, value, scope)?;
                self.write(&place, &value)
            }
            Node::Update(op, place, value, line) => {
                let (place, value) = self.assignment(place, value, scope)?;
                self.move_to(line, scope);
                self.update(&place, op, value)
            }
            Node::Assert(condition, text, line) => {
                let holds = self.value(condition, scope)?.scalar();
                self.move_to(line, scope);
                self.check(holds, FaultKind::Assertion(text), Vec::new());
                Ok(Value::UNIT)
            }
            Node::Fail(text, line) => {
                self.move_to(line, scope);
                self.check(Expr::constant(false), FaultKind::Assertion(text), Vec::new());
                Err(Stop::Diverged)
            }
            Node::Print(values, slot, line) => {
                let Slot::Print(ty, printer) = scope.slots[slot] else {
                    unreachable!("the slot of a line")
                };
                let values = self.value(values, scope)?;
                self.move_to(line, scope);
                self.print(printer, ty, &values)
            }
            Node::Block(nodes) => {
                let outer = scope.variables.len();
                let last = nodes.iter().try_fold(Value::UNIT, |_, node| self.value(node, scope));
                scope.variables.truncate(outer);
                last
            }
            Node::Let(ref pattern, value) => {
                let value = self.value(value, scope)?;
                self.bind_pattern(pattern, &value, scope).map(|()| Value::UNIT)
            }
            Node::Discard(node) => self.value(node, scope).map(|_| Value::UNIT),
            Node::If(condition, then, otherwise) => self.branch(condition, then, otherwise, scope),
            Node::While(condition, body) => self.while_loop(condition, body, scope),
            Node::For(ref pattern, steps, body, unroll, line) => {
                let steps = self.value(steps, scope)?;
                self.move_to(line, scope);
                self.for_loop(pattern, &steps, body, unroll, scope)
            }
            Node::Break(depth, value) => self.leave_loop(depth, value, scope),
            Node::Continue(depth) => self.continue_loop(depth),
            Node::Return(value) => self.leave_function(value, scope),
            Node::Call(slot, args, line) => self.call_node(slot, None, args, line, scope),
            Node::Method(slot, args, line) => {
                self.call_node(slot, args.first(), &args[1..], line, scope)
            }
            Node::Closure { params, body, moved } => Ok(self.closure(params, body, moved, scope)),
            Node::Apply(closure, args) => {
                let closure = self.place(closure, false, scope)?;
                let args = self.values(args, scope)?;
                self.apply(&closure, &args)
            }
        }
    }

    fn record(
        &mut self,
        fields: &'static [(&'static str, Node)],
        scope: &mut Scope,
    ) -> Lowered<Vec<(&'static str, Value)>> {
        let values = self.values(fields.iter().map(|(_, node)| node), scope)?;
        Ok(fields.iter().map(|(name, _)| *name).zip(values).collect())
    }

    /// The two sides of an assignment. As in Rust, the right one is evaluated first.
    fn assignment(
        &mut self,
        place: &'static Node,
        value: &'static Node,
        scope: &mut Scope,
    ) -> Lowered<(Value, Value)> {
        let mut value = [self.value(value, scope)?];
        let place = self.after(&mut value, |builder| builder.place(place, true, scope))?;
        let [value] = value;
        Ok((place, value))
    }

    /// Assigns to each place in a tuple in turn, as in `(x[0], x[1]) = (x[1], x[0])`.
    fn destructure(&mut self, node: &'static Node, value: &Value, scope: &mut Scope) -> Lowered {
        let Node::Record(fields) = node else {
            let place = self.place(node, true, scope)?;
            return self.write(&place, value);
        };
        for (name, field) in *fields {
            self.destructure(field, &value.get(name), scope)?;
        }
        Ok(Value::UNIT)
    }

    fn borrow_node(&mut self, node: &'static Node, mutable: bool, scope: &mut Scope) -> Lowered {
        match (node, mutable) {
            // `&mut *reference` is that reference again.
            (Node::Deref(reference), true) => self.place(reference, true, scope),
            (Node::Slice { .. }, _) | (_, false) => {
                let place = self.place(node, mutable, scope)?;
                self.borrow(place)
            }
            _ => match self.place(node, true, scope)? {
                // Through this, a callee can change which slice the variable holds.
                slice if slice.refers_to_elements() => {
                    Ok(Value::Ref(Box::new(Value::Slice(slice.slice()))))
                }
                Value::Ref(_) => self.fail("this is a reference already: pass it without `&mut`"),
                place => self.borrow(place),
            },
        }
    }
}
