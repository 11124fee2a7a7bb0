//! Loops.

use super::control::{Exit, select};
use super::value::Scope;
use super::{Builder, Lowered, Value, mismatch};
use crate::ScalarType;
use crate::ir::{Expr, Label, Op, Stmt, Type};
use crate::tree::{Node, Pattern, Unroll};

/// The most copies of its body that `#[unroll]` makes.
const MAX_UNROLLED: usize = 1024;

/// A counter's start, end and step, and what makes the loop's item of the counter.
struct Counting {
    start: Expr,
    end: Expr,
    step: Expr,
    /// The first item and the distance between items, unless the counter is the item.
    items: Option<(Expr, Expr)>,
}

impl Counting {
    fn item(&self, counter: Expr) -> Value {
        let Some((first, stride)) = self.items.clone() else { return counter.into() };
        let distance = Expr::op(Op::Mul, [counter.cast(first.ty().scalar()), stride]);
        Expr::op(Op::Add, [first, distance]).into()
    }

    /// The counter's values, if they are known and few.
    fn known(&self) -> Option<Vec<Expr>> {
        let (mut counters, mut counter) = (Vec::new(), self.start.clone());
        while Expr::op(Op::Lt, [counter.clone(), self.end.clone()]).as_const()? != 0 {
            let next = Expr::op(Op::Add, [counter.clone(), self.step.clone()]);
            counters.push(std::mem::replace(&mut counter, next));
            if counters.len() > MAX_UNROLLED {
                return None;
            }
        }
        Some(counters)
    }
}

impl Builder {
    /// Collects what `build` writes down as the body of a loop.
    fn loop_body(
        &mut self,
        build: impl FnOnce(&mut Self) -> Lowered,
    ) -> Lowered<(Exit, Vec<Stmt>)> {
        let exit = self.exit();
        self.loops.push(exit);
        let (_, body) = self.nested(build)?;
        Ok((self.loops.pop().expect("pushed above"), body))
    }

    /// Writes down a loop that runs `body` for `start`, `start + step` and so on, below `end`.
    pub fn count(
        &mut self,
        [start, end, step]: [Expr; 3],
        body: impl FnOnce(&mut Self, Expr) -> Lowered,
    ) -> Lowered {
        let (label, counter) = (self.label(), self.var("k", Type::INDEX, false));
        let (_, body) = self.nested(|builder| body(builder, Expr::Var(counter)))?;
        self.push(Stmt::For { label, counter, start, end, step, unroll: None, body });
        Ok(Value::UNIT)
    }

    pub(super) fn while_loop(
        &mut self,
        condition: &'static Node,
        body: &'static Node,
        scope: &mut Scope,
    ) -> Lowered {
        let (Exit { label, join, .. }, body) = self.loop_body(|builder| {
            let holds = builder.value(condition, scope)?.scalar();
            if holds.as_const() != Some(1) {
                let fails = Expr::op(Op::Not, [holds]);
                builder.when(fails, |builder| builder.leave_loop(0, &Node::Block(&[]), scope))?;
            }
            builder.value(body, scope)
        })?;
        self.close(join, Stmt::Loop { label, body })
    }

    pub(super) fn for_loop(
        &mut self,
        pattern: &Pattern,
        steps: &Value,
        body: &'static Node,
        unroll: Unroll,
        scope: &mut Scope,
    ) -> Lowered {
        let counting = self.counting(steps);
        let mut run_step = |builder: &mut Self, counter| {
            let outer = scope.variables.len();
            builder.bind_pattern(pattern, &counting.item(counter), scope)?;
            let outcome = builder.value(body, scope);
            scope.variables.truncate(outer);
            outcome
        };
        let unroll = match unroll {
            Unroll::Unsaid => None,
            Unroll::Times(copies) => Some(copies),
            Unroll::Fully => return self.unrolled(&counting, run_step),
        };
        let name = match pattern {
            Pattern::Bind { name, .. } if counting.items.is_none() => name,
            _ => "step",
        };
        let counter = self.var(name, counting.start.ty(), false);
        let (Exit { label, .. }, body) = self.loop_body(|it| run_step(it, Expr::Var(counter)))?;
        let Counting { start, end, step, .. } = counting;
        self.push(Stmt::For { label, counter, start, end, step, unroll, body });
        Ok(Value::UNIT)
    }

    /// Writes the body down once for each step, in which the counter is a constant.
    fn unrolled(
        &mut self,
        counting: &Counting,
        mut run_step: impl FnMut(&mut Self, Expr) -> Lowered,
    ) -> Lowered {
        let Some(counters) = counting.known() else {
            return self.fail(&format!(
                "`#[unroll]` needs constant bounds, and at most {MAX_UNROLLED} steps: \
                 write `#[unroll(4)]` for four steps at a time"
            ));
        };
        let (Exit { label, .. }, body) = self.loop_body(|builder| {
            for counter in counters {
                let step = builder.label();
                builder.loops.last_mut().expect("inside this loop").step = Some(step);
                let (_, body) = builder.nested(|builder| run_step(builder, counter))?;
                builder.block(step, body);
            }
            Ok(Value::UNIT)
        })?;
        self.block(label, body);
        Ok(Value::UNIT)
    }

    /// Appends `body`, as a block if anything leaves it.
    fn block(&mut self, label: Label, body: Vec<Stmt>) {
        if Stmt::any(&body, &|it| matches!(it, Stmt::Break(target) if *target == label)) {
            self.push(Stmt::Block { label, body });
        } else {
            self.statements.extend(body);
        }
    }

    fn counting(&mut self, steps: &Value) -> Counting {
        let mut pinned = |name| steps.field(name).map(|bound| self.pin(name, &bound.scalar()));
        let [zero, one, most] = [0, 1, u64::MAX].map(Expr::constant);
        if let [Some(first), Some(stride), Some(end)] =
            ["first", "stride", "count"].map(&mut pinned)
        {
            return Counting { start: zero, end, step: one, items: Some((first, stride)) };
        }
        let start = pinned("start").unwrap_or_else(|| mismatch());
        let unit = Expr::Const(start.ty().scalar(), 1);
        if let Some(end) = pinned("end") {
            return Counting { start, end, step: pinned("step").unwrap_or(unit), items: None };
        }
        // `last + 1` may not fit the type, so the steps are counted in 64 bits. Only a range of all
        // 2⁶⁴ values would overflow that, and it loses a step that no loop ever gets to.
        let ends = [pinned("last").unwrap_or_else(|| mismatch()), start.clone()];
        let span =
            self.pin("span", &Expr::op(Op::Sub, ends.clone().map(|it| it.cast(ScalarType::U64))));
        let count = select(
            Expr::op(Op::Lt, [span.clone(), most.clone()]),
            Expr::op(Op::Add, [span, one.clone()]),
            most,
        );
        let end = self.pin("steps", &select(Expr::op(Op::Ge, ends), count, zero.clone()));
        Counting { start: zero, end, step: one, items: Some((start, unit)) }
    }
}
