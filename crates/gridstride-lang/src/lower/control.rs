//! Branches, loops and jumps.

use super::memory::RUN_TIME_REFERENCE;
use super::value::Scope;
use super::{Builder, Lowered, Stop, Value, mismatch};
use crate::ScalarType;
use crate::ir::{Expr, Label, Op, Stmt, Type, Var};
use crate::tree::{Node, Pattern};

/// Where several paths meet, each with a value.
#[derive(Default)]
struct Join {
    /// The variables that take the value, once a path has arrived.
    result: Option<Value>,
    /// Their definitions, which go before the paths part.
    definitions: Vec<Stmt>,
}

/// The end of a loop or of an inlined function.
pub(super) struct Exit {
    label: Label,
    join: Join,
}

impl Builder {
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
    fn close(&mut self, join: Join, statement: Stmt) -> Lowered {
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

    /// Collects what `build` writes down as the body of a loop.
    fn loop_body(
        &mut self,
        build: impl FnOnce(&mut Self) -> Lowered,
    ) -> Lowered<(Exit, Vec<Stmt>)> {
        let exit = Exit { label: self.label(), join: Join::default() };
        self.loops.push(exit);
        let (_, body) = self.nested(build)?;
        Ok((self.loops.pop().expect("pushed above"), body))
    }

    pub(super) fn while_loop(
        &mut self,
        condition: &'static Node,
        body: &'static Node,
        scope: &mut Scope,
    ) -> Lowered {
        let (Exit { label, join }, body) = self.loop_body(|builder| {
            let holds = builder.value(condition, scope)?.scalar();
            if holds.as_const() != Some(1) {
                let (_, then) = builder.nested(|it| it.leave_loop(0, &Node::Block(&[]), scope))?;
                let condition = Expr::op(Op::Not, [holds]);
                builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
            }
            builder.value(body, scope)
        })?;
        self.close(join, Stmt::Loop { label, body })
    }

    pub(super) fn for_loop(
        &mut self,
        pattern: &Pattern,
        steps: &'static Node,
        body: &'static Node,
        scope: &mut Scope,
    ) -> Lowered {
        let steps = self.value(steps, scope)?;
        let name = if let Pattern::Bind { name, .. } = pattern { name } else { "count" };
        let (counter, [start, end, step], item) = self.counting(name, &steps);
        let outer = scope.variables.len();
        let (Exit { label, .. }, body) = self.loop_body(|builder| {
            builder.bind_pattern(pattern, &item.into(), scope)?;
            builder.value(body, scope)
        })?;
        scope.variables.truncate(outer);
        self.push(Stmt::For { label, counter, start, end, step, body });
        Ok(Value::UNIT)
    }

    /// For a loop over `steps`: its counter; the counter's start, end and step; and the item.
    fn counting(&mut self, name: &str, steps: &Value) -> (Var, [Expr; 3], Expr) {
        let mut pinned = |name| steps.field(name).map(|bound| self.pin(name, &bound.scalar()));
        let start = pinned("start").unwrap_or_else(|| mismatch());
        let ty = start.ty().scalar();
        if let Some(end) = pinned("end") {
            let step = pinned("step").unwrap_or(Expr::Const(ty, 1));
            let counter = self.var(name, start.ty(), false);
            return (counter, [start, end, step], Expr::Var(counter));
        }
        // `last + 1` may not fit the type, so the steps are counted in 64 bits. Only a range of all
        // 2⁶⁴ values would overflow that, and it loses a step that no loop ever gets to.
        let last = pinned("last").unwrap_or_else(|| mismatch());
        let [zero, one, most] = [0, 1, u64::MAX].map(Expr::constant);
        let ends = [last.clone(), start.clone()];
        let span =
            self.pin("span", &Expr::op(Op::Sub, ends.clone().map(|it| it.cast(ScalarType::U64))));
        let count = select(
            Expr::op(Op::Lt, [span.clone(), most.clone()]),
            Expr::op(Op::Add, [span, one.clone()]),
            most,
        );
        let count = self.pin("steps", &select(Expr::op(Op::Ge, ends), count, zero.clone()));
        let counter = self.var("step", Type::INDEX, false);
        (counter, [zero, count, one], Expr::op(Op::Add, [start, Expr::Var(counter).cast(ty)]))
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
        let label = self.enclosing_loop(depth).label;
        self.push(Stmt::Continue(label));
        Err(Stop::Diverged)
    }

    pub(super) fn leave_function(&mut self, value: &'static Node, scope: &mut Scope) -> Lowered {
        self.leave(value, scope, |builder| builder.functions.last_mut().expect("inside a function"))
    }

    /// Lowers the body of a function or a closure, which `return` may leave.
    pub(super) fn function_body(&mut self, body: &'static Node, scope: &mut Scope) -> Lowered {
        let exit = Exit { label: self.label(), join: Join::default() };
        self.functions.push(exit);
        let (tail, mut body) = self.nested(|builder| builder.value(body, scope))?;
        let Exit { label, mut join } = self.functions.pop().expect("pushed above");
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
fn select(condition: Expr, a: Expr, b: Expr) -> Expr {
    match (a.ty(), a.as_const(), b.as_const()) {
        (Type::BOOL, _, Some(0)) => Expr::op(Op::And, [condition, a]),
        (Type::BOOL, Some(1), _) => Expr::op(Op::Or, [condition, b]),
        _ => Expr::op(Op::Select, [condition, a, b]),
    }
}
