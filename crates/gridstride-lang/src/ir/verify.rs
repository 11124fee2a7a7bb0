//! Checks a kernel's types and scopes, so that a back end can rely on them.

use super::{Address, AtomicOp, Exchange, Expr, Kernel, Label, Op, Param, Stmt, Type, Var};
use crate::ScalarType;

/// Returns a description of the first rule that `kernel` breaks.
pub fn verify(kernel: &Kernel) -> Result<(), String> {
    let mut verifier = Verifier::default();
    for param in &kernel.params {
        match *param {
            Param::Scalar(var) => verifier.vars.push(var),
            Param::Buffer { pointer, len, .. } | Param::Scratch { pointer, len } => {
                verifier.vars.extend([pointer, len])
            }
        }
    }
    verifier.statements(&kernel.body)
}

type Verdict = Result<(), String>;

fn require(holds: bool, rule: &str, culprit: &dyn std::fmt::Debug) -> Verdict {
    if holds { Ok(()) } else { Err(format!("{rule}: {culprit:?}")) }
}

#[derive(Default)]
struct Verifier {
    /// The variables in scope.
    vars: Vec<Var>,
    /// The enclosing labels, and whether each is a loop's.
    labels: Vec<(Label, bool)>,
}

impl Verifier {
    fn statements(&mut self, statements: &[Stmt]) -> Verdict {
        let outer = self.vars.len();
        statements.iter().try_for_each(|statement| self.statement(statement))?;
        self.vars.truncate(outer);
        Ok(())
    }

    fn labelled(&mut self, label: Label, is_loop: bool, body: &[Stmt]) -> Verdict {
        self.labels.push((label, is_loop));
        self.statements(body)?;
        self.labels.pop();
        Ok(())
    }

    fn define(&mut self, var: Var, ty: Type) -> Verdict {
        self.vars.push(var);
        require(var.ty == ty, "a variable has the type of its value", &var)
    }

    fn statement(&mut self, statement: &Stmt) -> Verdict {
        match statement {
            Stmt::Let(var, value) => {
                self.expr(value)?;
                self.define(*var, value.ty())
            }
            Stmt::Declare(var) => self.define(*var, var.ty),
            Stmt::Assign(var, value) => {
                require(var.mutable, "only a mutable variable is assigned", var)?;
                self.expr(&Expr::Var(*var))?;
                self.typed(value, var.ty)
            }
            Stmt::Array { pointer, .. } => {
                self.define(*pointer, Type::Pointer(pointer.ty.element()))
            }
            Stmt::Load { scalars, bounds } => {
                let mut limits = bounds.iter().flat_map(|bound| [&bound.index, &bound.len]);
                limits.try_for_each(|limit| self.typed(limit, Type::INDEX))?;
                scalars.iter().try_for_each(|(var, from)| self.define(*var, self.address(from)?))
            }
            Stmt::Store { to, value } => self.typed(value, self.address(to)?),
            Stmt::LoadPack { results, from } => {
                let element = self.address(from)?;
                results.iter().try_for_each(|result| self.define(*result, element))
            }
            Stmt::LoadOnce { result, from } => self.define(*result, self.address(from)?),
            Stmt::StorePack { to, values } => {
                values.iter().try_for_each(|value| self.typed(value, self.address(to)?))
            }
            Stmt::Prefetch(Address { pointer, index, .. }) => {
                self.typed(pointer, Type::Pointer(pointer.ty().element()))?;
                self.typed(index, Type::INDEX)
            }
            Stmt::Check { holds, values, .. } => {
                values.iter().try_for_each(|value| self.typed(value, Type::INDEX))?;
                self.typed(holds, Type::BOOL)
            }
            Stmt::Print { values, .. } => {
                values.iter().try_for_each(|it| self.typed(it, Type::Scalar(it.ty().scalar())))
            }
            Stmt::If { condition, then, otherwise } => {
                self.typed(condition, Type::BOOL)?;
                self.statements(then)?;
                self.statements(otherwise)
            }
            Stmt::Block { label, body } => self.labelled(*label, false, body),
            Stmt::Loop { label, body } => self.labelled(*label, true, body),
            Stmt::For { label, counter, start, end, step, body, .. } => {
                require(counter.ty.scalar().is_int(), "a counter is an integer", counter)?;
                [start, end, step].into_iter().try_for_each(|it| self.typed(it, counter.ty))?;
                self.vars.push(*counter);
                self.labelled(*label, true, body)?;
                self.vars.pop();
                Ok(())
            }
            Stmt::Break(label) => {
                let encloses = self.labels.iter().any(|(outer, _)| outer == label);
                require(encloses, "a break is inside its label", label)
            }
            Stmt::Continue(label) => require(
                self.labels.contains(&(*label, true)),
                "a continue is inside its loop",
                label,
            ),
            Stmt::Barrier(_) | Stmt::GridBarrier(_) | Stmt::Fence(_) | Stmt::StartLoads => Ok(()),
            Stmt::Warp { result, mask, exchange, .. } => {
                self.typed(mask, Type::MASK)?;
                self.exchange(exchange)?;
                self.define(*result, exchange.result())
            }
            Stmt::Atomic { result, at, op, .. } => {
                let element = self.address(at)?;
                self.define(*result, element)?;
                match op {
                    AtomicOp::Load => Ok(()),
                    AtomicOp::Store(new) | AtomicOp::Swap(new) => self.typed(new, element),
                    AtomicOp::CompareSwap { expected, new } => {
                        self.typed(expected, element).and(self.typed(new, element))
                    }
                    AtomicOp::Update(update, operand) => {
                        self.typed(&update.apply(Expr::Var(*result), operand.clone()), element)
                    }
                }
            }
        }
    }

    fn exchange(&self, exchange: &Exchange) -> Verdict {
        let scalar = |value: &Expr| self.typed(value, Type::Scalar(value.ty().scalar()));
        match exchange {
            Exchange::Shuffle { value, lane, width, .. } => {
                scalar(value).and(self.typed(lane, Type::MASK)).and(self.typed(width, Type::MASK))
            }
            Exchange::Ballot(condition) => self.typed(condition, Type::BOOL),
            Exchange::Match(value) => scalar(value),
            Exchange::Barrier => Ok(()),
        }
    }

    /// The type of the element.
    fn address(&self, address: &Address) -> Result<Type, String> {
        let element = address.pointer.ty().element();
        require(element.as_scalar().is_some(), "an access is to a scalar", address)?;
        self.typed(&address.pointer, Type::Pointer(element))?;
        self.typed(&address.index, Type::INDEX)?;
        Ok(Type::Scalar(address.scalar()))
    }

    fn typed(&self, expr: &Expr, ty: Type) -> Verdict {
        require(expr.ty() == ty, "a value has the type that is expected", &(expr, ty))?;
        self.expr(expr)
    }

    fn expr(&self, expr: &Expr) -> Verdict {
        match expr {
            Expr::Const(..) | Expr::Position(_) => Ok(()),
            Expr::Var(var) => require(self.vars.contains(var), "a variable is in scope", var),
            Expr::Op(op, result, operands) => {
                operands.iter().try_for_each(|operand| self.expr(operand))?;
                let operands: Vec<_> = operands.iter().map(Expr::ty).collect();
                require(accepts(*op, &operands, *result), "operands suit their operation", expr)
            }
        }
    }
}

fn accepts(op: Op, operands: &[Type], result: Type) -> bool {
    use Type::{Pointer, Scalar};
    let all = |count, ty| operands.len() == count && operands.iter().all(|it| *it == ty);
    match (op, operands, result) {
        (Op::Select, &[Type::BOOL, a, b], _) => a == result && b == result,
        (Op::Offset, &[pointer, Type::INDEX], Pointer(_)) => pointer == result,
        (Op::Member(position), &[Pointer(whole)], Pointer(part)) => {
            whole.member(position).is_some_and(|(_, member)| member == part)
        }
        (Op::Misalignment, &[Pointer(_)], Type::INDEX) => true,
        (Op::Bitcast, &[Pointer(from)], Pointer(to)) => {
            from.as_scalar().is_some() && from.as_scalar() == to.as_scalar()
        }
        (Op::Cast, &[Scalar(from)], Scalar(to)) => !from.is_half() || to == ScalarType::F32,
        (Op::Bitcast, &[Scalar(from)], Scalar(to)) => {
            from.size() == to.size() && to != ScalarType::Bool
        }
        (_, &[Scalar(ty), ..], _) if !ty.is_half() => {
            let is_number = ty != ScalarType::Bool;
            match op {
                _ if op.compares() => all(2, Scalar(ty)) && result == Type::BOOL,
                Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Rem => all(2, result) && is_number,
                Op::Neg | Op::Abs => all(1, result) && is_number,
                Op::Sqrt => all(1, result) && ty.is_float(),
                Op::Maths(function) => all(function.arity(), result) && ty.is_float(),
                Op::CountOnes | Op::LeadingZeros | Op::ReverseBits => {
                    all(1, result) && matches!(ty, ScalarType::U32 | ScalarType::U64)
                }
                Op::MulAdd => all(3, result) && ty.is_float(),
                Op::And | Op::Or | Op::Xor => all(2, result) && !ty.is_float(),
                Op::Not => all(1, result) && !ty.is_float(),
                Op::Shl | Op::Shr => operands == [result, Scalar(ScalarType::U32)] && ty.is_int(),
                _ => false,
            }
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NUMBER: Var = Var { id: 0, ty: Type::INDEX, mutable: false };

    fn check(body: Vec<Stmt>, rule: &str) {
        let kernel = Kernel {
            name: "test",
            params: vec![],
            names: vec!["number".into()],
            ranges: vec![],
            body,
        };
        let complaint = verify(&kernel).expect_err(rule);
        assert!(complaint.starts_with(rule), "{complaint}");
    }

    #[test]
    fn refuses_broken_kernels() {
        let one = || Expr::constant(1_u64);
        let define = || Stmt::Let(NUMBER, one());
        let mixed = Expr::Op(Op::Add, Type::INDEX, [one(), Expr::constant(1_u32)].into());
        let block = |body| Stmt::Block { label: Label(0), body };

        check(vec![Stmt::Let(NUMBER, Expr::constant(1.0))], "a variable has the type");
        check(vec![Stmt::Let(NUMBER, mixed)], "operands suit");
        check(vec![define(), Stmt::Assign(NUMBER, one())], "only a mutable");
        check(
            vec![block(vec![define()]), Stmt::Let(NUMBER, Expr::Var(NUMBER))],
            "a variable is in",
        );
        check(vec![block(vec![]), Stmt::Break(Label(0))], "a break is inside");
        check(vec![block(vec![Stmt::Continue(Label(0))])], "a continue is inside");
    }
}
