//! Inlines functions and closures.

use std::rc::Rc;

use super::value::{Closure, Scope};
use super::{Builder, Lowered, Value, mismatch};
use crate::call::{Body, Function, Slot};
use crate::tree::{Node, Pattern};

/// Calls nested deeper than this are taken for recursion.
const MAX_DEPTH: usize = 48;

impl Builder {
    /// Inlines a call of `function`.
    pub fn call(&mut self, function: Function, args: &[Value]) -> Lowered {
        match function.body {
            Body::Builtin(lowering) => lowering(self, args),
            Body::Recorded(tree, slots) => {
                let scope = Scope { variables: Vec::new(), slots: slots.into(), file: tree.file };
                self.inline(tree.params, &tree.body, args, scope)
            }
        }
    }

    /// Inlines a call of a closure.
    pub fn apply(&mut self, closure: &Value, args: &[Value]) -> Lowered {
        match closure.pointee() {
            Value::Closure(it) => self.inline(it.params, it.body, args, it.scope.clone()),
            Value::Callback(callback) => callback(self, args),
            _ => mismatch(),
        }
    }

    fn inline(
        &mut self,
        params: &[Pattern],
        body: &'static Node,
        args: &[Value],
        mut scope: Scope,
    ) -> Lowered {
        if self.functions.len() >= MAX_DEPTH {
            return self.fail("a device function cannot be recursive: use a loop");
        }
        for (param, arg) in params.iter().zip(args) {
            self.bind_pattern(param, arg, &mut scope)?;
        }
        self.function_body(body, &mut scope)
    }

    pub(super) fn call_node(
        &mut self,
        slot: usize,
        receiver: Option<&'static Node>,
        args: &'static [Node],
        line: u32,
        scope: &mut Scope,
    ) -> Lowered {
        let Slot::Callee(describe) = scope.slots[slot] else { unreachable!("the slot of a call") };
        let function = describe();
        let receiver = receiver.map(|node| self.receiver(node, function.borrows_self, scope));
        let receiver = receiver.transpose()?.into_iter().collect();
        let args = self.extend_values(receiver, args, scope)?;
        self.move_to(line, scope);
        self.call(function, &args)
    }

    /// Dereferences or borrows a receiver, as a method call does.
    fn receiver(&mut self, node: &'static Node, borrows: bool, scope: &mut Scope) -> Lowered {
        let place = self.place(node, borrows, scope)?.pointee().clone();
        if borrows { self.borrow(place) } else { Ok(self.read(&place)) }
    }

    pub(super) fn closure(
        &mut self,
        params: &'static [Pattern],
        body: &'static Node,
        moved: &'static [usize],
        scope: &Scope,
    ) -> Value {
        let mut scope = scope.clone();
        for &position in moved {
            let copy = self.read(&scope.variables[position]);
            scope.variables[position] = self.bind("captured", &copy, copy.is_mutable());
        }
        Value::Closure(Rc::new(Closure { params, body, scope, moved }))
    }
}
