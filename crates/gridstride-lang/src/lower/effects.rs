//! Operators, and the effects that must happen once: atomic accesses and printing.

use super::{Builder, Lowered, Value, mismatch};
use crate::element::{ElementType, Kind};
use crate::fault::FaultKind;
use crate::ir::{AtomicOp, Expr, Op, Order, Position, Printer, Space, Stmt, Type, Update};
use crate::{Element, complex};

impl Builder {
    /// Applies an operator to scalars or complex numbers.
    pub fn apply_op(&mut self, op: Op, operands: &[Value]) -> Lowered {
        if let Some(part) = operands[0].field("re") {
            let function = complex::operator(op, part.scalar().ty().scalar());
            let (site, outcome) =
                (self.site, self.call(function.unwrap_or_else(|| mismatch()), operands));
            self.site = site;
            return outcome;
        }
        let mut operands: Vec<_> = operands.iter().map(Value::scalar).collect();
        if let [_, second] = &mut operands[..] {
            *second = self.checked_operand(op, second);
        }
        Ok(Expr::op_on(op, operands).into())
    }

    /// The second operand of `op`, after the check that integer division needs.
    fn checked_operand(&mut self, op: Op, operand: &Expr) -> Expr {
        let ty = operand.ty().scalar();
        if !matches!(op, Op::Div | Op::Rem) || !ty.is_int() {
            return operand.clone();
        }
        let divisor = self.pin("divisor", operand);
        let holds = Expr::op(Op::Ne, [divisor.clone(), Expr::Const(ty, 0)]);
        self.check(holds, FaultKind::DivisionByZero, Vec::new());
        divisor
    }

    /// `place op= value`.
    pub(super) fn update(&mut self, place: &Value, op: Op, value: Value) -> Lowered {
        let old = match place {
            Value::Memory(cell) if matches!(cell.ty().kind, Kind::Atomic(_)) => {
                let update =
                    AtomicOp::Update(Update::Op(op), self.checked_operand(op, &value.scalar()));
                let effect =
                    |it: &mut Self| it.atomic(place, update, Order::RELAXED).map(|_| Value::UNIT);
                return self.once(<()>::ELEMENT, effect);
            }
            Value::Memory(cell) if matches!(cell.ty().kind, Kind::Volatile(_)) => {
                self.atomic(place, AtomicOp::Load, Order::RELAXED)?
            }
            _ => self.read(place),
        };
        let new = self.apply_op(op, &[old, value])?;
        self.write(place, &new)
    }

    /// Accesses the scalar at `place` indivisibly. Returns its old value, unless `op` is a store.
    pub fn atomic(&mut self, place: &Value, op: AtomicOp, order: Order) -> Lowered {
        let Value::Memory(location) = place else { mismatch() };
        let mut at = self.checked(location).address;
        at.site = self.site;
        let result = self.var("old", Type::Scalar(at.scalar()), false);
        let is_store = matches!(op, AtomicOp::Store(_));
        self.once(if is_store { <()>::ELEMENT } else { result.ty.element() }, |builder| {
            builder.push(Stmt::Atomic { result, at, op, order });
            Ok(if is_store { Value::UNIT } else { Expr::Var(result).into() })
        })
    }

    pub(super) fn print(&mut self, printer: Printer, ty: &ElementType, values: &Value) -> Lowered {
        let values = self.flatten(ty, values);
        self.once(<()>::ELEMENT, |builder| {
            builder.push(Stmt::Print { printer, values });
            Ok(Value::UNIT)
        })
    }

    /// Runs `build` as *sequential* code or not. All threads of a block run sequential code with
    /// the same values, and together they stand for one thread.
    pub fn sequentially(
        &mut self,
        is_sequential: bool,
        build: impl FnOnce(&mut Self) -> Lowered,
    ) -> Lowered {
        let outer = std::mem::replace(&mut self.is_sequential, is_sequential);
        let outcome = build(self);
        self.is_sequential = outer;
        outcome
    }

    /// The value of `effect`, of type `ty`. In sequential code the first thread alone runs it,
    /// between two barriers, and hands the value to the others.
    pub fn once(
        &mut self,
        ty: &'static ElementType,
        effect: impl FnOnce(&mut Self) -> Lowered,
    ) -> Lowered {
        if !self.is_sequential {
            return effect(self);
        }
        let (site, shared) = (self.site, self.array(ty, 1, Space::Block));
        let handed = self.element(&shared, Expr::constant(0_usize));
        let is_first = Expr::op(Op::Eq, [self.position(Position::Thread), Expr::constant(0_u32)]);
        self.push(Stmt::Barrier(site));
        self.when(is_first, |builder| {
            let value = builder.sequentially(false, effect)?;
            builder.write(&handed, &value)
        })?;
        self.push(Stmt::Barrier(site));
        Ok(self.read(&handed))
    }
}
