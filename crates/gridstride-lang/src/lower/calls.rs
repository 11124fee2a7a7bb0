//! Inlines functions and closures.

use std::rc::Rc;

use super::value::{Closure, Scope};
use super::{Builder, Lowered, Value, mismatch};
use crate::call::{Body, Function, Slot};
use crate::tree::{Node, Pattern, Receiver};

/// Calls nested deeper than this are taken for recursion.
const MAX_DEPTH: usize = 48;

impl Builder {
    /// Inlines a call of `function`.
    pub fn call(&mut self, function: Function, args: &[Value]) -> Lowered {
        match function.body {
            Body::Builtin(lowering) => lowering(self, args),
            Body::Recorded(tree, slots) => {
                let (file, caller) = (tree.file, tree.tracks_caller.then_some(self.site));
                let scope = Scope { variables: Vec::new(), slots: slots.into(), file, caller };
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
        let receiver = receiver.map(|node| self.receiver(node, function.receiver, scope));
        let receiver = receiver.transpose()?.into_iter().collect();
        let args = self.extend_values(receiver, args, scope)?;
        self.move_to(line, scope);
        self.call(function, &args)
    }

    /// Dereferences or borrows a receiver, as a method call does.
    fn receiver(&mut self, node: &'static Node, taken: Receiver, scope: &mut Scope) -> Lowered {
        let place = self.place(node, taken == Receiver::Mutable, scope)?.pointee().clone();
        if taken == Receiver::Value { Ok(self.read(&place)) } else { self.borrow(place) }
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
            let variable = &mut scope.variables[position];
            let copy = self.read(variable);
            *variable = self.bind("captured", &copy, variable.is_mutable());
        }
        Value::Closure(Rc::new(Closure { params, body, scope, moved }))
    }
}
