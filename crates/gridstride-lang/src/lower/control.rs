//! Branches and jumps.

use super::memory::RUN_TIME_REFERENCE;
use super::value::Scope;
use super::{Builder, Lowered, Stop, Value};
use crate::ir::{Expr, Label, Op, Stmt, Type};
use crate::tree::Node;

/// Where several paths meet, each with a value.
#[derive(Default)]
pub(super) struct Join {
    /// The variables that take the value, once a path has arrived.
    result: Option<Value>,
    /// Their definitions, which go before the paths part.
    definitions: Vec<Stmt>,
}

/// The end of a loop or of an inlined function.
pub(super) struct Exit {
    pub label: Label,
    pub join: Join,
    /// In an unrolled loop: the block that `continue` leaves.
    pub step: Option<Label>,
}

impl Builder {
    pub(super) fn exit(&mut self) -> Exit {
        Exit { label: self.label(), join: Join::default(), step: None }
    }

    /// Hands `value` to the join.
    fn arrive(&mut self, join: &mut Join, value: &Value) -> Lowered {
        if join.result.is_none() {
            (join.result, join.definitions) =
                self.nested(|builder| builder.variables_like(value))?;
        }
        self.write(join.result.as_ref().expect("defining variables does not diverge"), value)
    }

    fn variables_like(&mut self, model: &Value) -> Lowered {
        let mut variable = |ty: Type| {
            let var = self.var("result", ty, true);
            self.push(Stmt::Declare(var));
            Expr::Var(var)
        };
        Ok(match model {
            Value::Scalar(expr) => variable(expr.ty()).into(),
            Value::Array(array) => Value::Array(self.array_like(array)),
            Value::Table(ty, items) => Value::Table(
                ty,
                items.iter().map(|it| self.variables_like(it)).collect::<Lowered<_>>()?,
            ),
            Value::Record(fields) => {
                let fields = fields.iter().map(|(name, it)| Ok((*name, self.variables_like(it)?)));
                Value::Record(fields.collect::<Lowered<_>>()?)
            }
            other => match other.map_slice(|_, part| variable(part.ty())) {
                Some(slice) => slice,
                None => return self.fail(RUN_TIME_REFERENCE),
            },
        })
    }

    /// Appends `statement`, in which the paths of `join` lie, and returns their value.
    pub(super) fn close(&mut self, join: Join, statement: Stmt) -> Lowered {
        self.statements.extend(join.definitions);
        self.push(statement);
        join.result.ok_or(Stop::Diverged)
    }

    pub(super) fn branch(
        &mut self,
        condition: &'static Node,
        then: &'static Node,
        otherwise: &'static Node,
        scope: &mut Scope,
    ) -> Lowered {
        let condition = self.value(condition, scope)?.scalar();
        if let Some(known) = condition.as_const() {
            return self.value(if known != 0 { then } else { otherwise }, scope);
        }
        let then = self.nested(|builder| builder.value(then, scope))?;
        let otherwise = self.nested(|builder| builder.value(otherwise, scope))?;
        if let ((Some(Value::Scalar(a)), []), (Some(Value::Scalar(b)), [])) =
            ((&then.0, &then.1[..]), (&otherwise.0, &otherwise.1[..]))
        {
            return Ok(select(condition, a.clone(), b.clone()).into());
        }

        let mut join = Join::default();
        let mut finish = |(value, mut statements): (Option<Value>, Vec<Stmt>)| {
            if let Some(value) = value {
                statements.extend(self.nested(|builder| builder.arrive(&mut join, &value))?.1);
            }
            Ok(statements)
        };
        let (then, otherwise) = (finish(then)?, finish(otherwise)?);
        self.close(join, Stmt::If { condition, then, otherwise })
    }

    /// Writes down `if condition { build() }`.
    pub fn when(&mut self, condition: Expr, build: impl FnOnce(&mut Self) -> Lowered) -> Lowered {
        let (_, then) = self.nested(build)?;
        match condition.as_const() {
            Some(1) => self.statements.extend(then),
            _ => self.push(Stmt::If { condition, then, otherwise: Vec::new() }),
        }
        Ok(Value::UNIT)
    }

    /// Writes down `if condition { build(true) } else { build(false) }`.
    pub fn either(
        &mut self,
        condition: Expr,
        mut build: impl FnMut(&mut Self, bool) -> Lowered,
    ) -> Lowered {
        if let Some(known) = condition.as_const() {
            return build(self, known != 0);
        }
        let (_, then) = self.nested(|builder| build(builder, true))?;
        let (_, otherwise) = self.nested(|builder| build(builder, false))?;
        self.push(Stmt::If { condition, then, otherwise });
        Ok(Value::UNIT)
    }

    /// Jumps, with the value of `node`, to the exit that `find` picks.
    fn leave(
        &mut self,
        node: &'static Node,
        scope: &mut Scope,
        find: impl Fn(&mut Self) -> &mut Exit,
    ) -> Lowered {
        let value = self.value(node, scope)?;
        let mut join = std::mem::take(&mut find(self).join);
        self.arrive(&mut join, &value)?;
        find(self).join = join;
        let label = find(self).label;
        self.push(Stmt::Break(label));
        Err(Stop::Diverged)
    }

    fn enclosing_loop(&mut self, depth: usize) -> &mut Exit {
        self.loops.iter_mut().rev().nth(depth).expect("the macro found the loop")
    }

    pub(super) fn leave_loop(
        &mut self,
        depth: usize,
        value: &'static Node,
        scope: &mut Scope,
    ) -> Lowered {
        self.leave(value, scope, |builder| builder.enclosing_loop(depth))
    }

    pub(super) fn continue_loop(&mut self, depth: usize) -> Lowered {
        let Exit { label, step, .. } = *self.enclosing_loop(depth);
        self.push(step.map_or(Stmt::Continue(label), Stmt::Break));
        Err(Stop::Diverged)
    }

    pub(super) fn leave_function(&mut self, value: &'static Node, scope: &mut Scope) -> Lowered {
        self.leave(value, scope, |builder| builder.functions.last_mut().expect("inside a function"))
    }

    /// Lowers the body of a function or a closure, which `return` may leave.
    pub(super) fn function_body(&mut self, body: &'static Node, scope: &mut Scope) -> Lowered {
        let exit = self.exit();
        self.functions.push(exit);
        let (tail, mut body) = self.nested(|builder| builder.value(body, scope))?;
        let Exit { label, mut join, .. } = self.functions.pop().expect("pushed above");
        if join.result.is_none() {
            self.statements.extend(body);
            return tail.ok_or(Stop::Diverged);
        }
        if let Some(tail) = tail {
            body.extend(self.nested(|builder| builder.arrive(&mut join, &tail))?.1);
        }
        self.close(join, Stmt::Block { label, body })
    }
}

/// `if condition { a } else { b }`, where that is not `&&` or `||` in disguise.
pub(super) fn select(condition: Expr, a: Expr, b: Expr) -> Expr {
    match (a.ty(), a.as_const(), b.as_const()) {
        (Type::BOOL, _, Some(0)) => Expr::op(Op::And, [condition, a]),
        (Type::BOOL, Some(1), _) => Expr::op(Op::Or, [condition, b]),
        _ => Expr::op(Op::Select, [condition, a, b]),
    }
}
