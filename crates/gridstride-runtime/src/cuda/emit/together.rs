//! The statements in which threads deal with each other.

use gridstride_lang::ScalarType;
use gridstride_lang::ir::{Address, AtomicOp, Exchange, Expr, Op, Order, Update, Var};

use super::Emitter;

fn scope(order: Order) -> String {
    format!("{:?}", order.scope).to_uppercase()
}

impl Emitter<'_> {
    pub(super) fn exchange(&mut self, result: Var, mask: &Expr, exchange: &Exchange) {
        let (spell, mask) = (self.spell, self.spell.expr(mask));
        let call = match exchange {
            Exchange::Shuffle { mode, value, lane, width } => {
                let [value, lane, width] = [value, lane, width].map(|it| spell.expr(it));
                let name = format!("shuffle_{mode:?}").to_lowercase();
                format!("{name}({mask}, {value}, {lane}, {width})")
            }
            Exchange::Ballot(holds) => format!("__ballot_sync({mask}, {})", spell.expr(holds)),
            Exchange::Match(value) => format!("match({mask}, {})", spell.expr(value)),
            Exchange::Barrier => format!("(__syncwarp({mask}), 0)"),
        };
        self.define(result, &call);
    }

    pub(super) fn fence(&mut self, order: Order) {
        if order.is_sequential {
            line!(self, "sequential_fence<{}>();", scope(order));
        } else if order.acquires || order.releases {
            line!(self, "fence<{}>();", scope(order));
        }
    }

    pub(super) fn atomic(&mut self, result: Var, at: &Address, op: &AtomicOp, order: Order) {
        let (cell, is_load) =
            (format!("&{}", self.spell.element(at)), matches!(op, AtomicOp::Load));
        self.fence(Order { acquires: false, releases: order.releases && !is_load, ..order });
        match op {
            AtomicOp::Store(value) => {
                return line!(self, "store_relaxed({cell}, {});", self.spell.expr(value));
            }
            AtomicOp::Load if order.acquires => {
                self.define(result, &format!("load_acquire<{}>({cell})", scope(order)));
            }
            AtomicOp::Load => self.define(result, &format!("load_relaxed({cell})")),
            _ => {
                self.define(result, &self.read_modify_write(result, &cell, op, order));
                self.fence(Order { releases: false, is_sequential: false, ..order });
            }
        }
        if self.can_fault && self.loops.iter().any(|it| it.may_wait) {
            line!(self, "if (waits_in_vain(fault, spins)) return;");
        }
    }

    /// The call that makes `op`, relaxed: an instruction if there is one, else a loop.
    fn read_modify_write(&self, old: Var, cell: &str, op: &AtomicOp, order: Order) -> String {
        let (spell, ty, scope) = (self.spell, old.ty.scalar(), scope(order));
        let (is_word, is_relaxed) = (ty.size() >= 4, !order.acquires && !order.releases);
        let instruction = |name: &str, operands: &[&Expr]| {
            let operands: Vec<_> = operands.iter().map(|it| spell.expr(it)).collect();
            let relaxed =
                if name == "add_float" { format!(", {is_relaxed}") } else { String::new() };
            format!("atomic_{name}<{scope}{relaxed}>({cell}, {})", operands.join(", "))
        };
        let new = match op {
            AtomicOp::Swap(new) if is_word => return instruction("swap", &[new]),
            AtomicOp::Swap(new) => new.clone(),
            AtomicOp::CompareSwap { expected, new } if is_word => {
                return instruction("compare_swap", &[expected, new]);
            }
            AtomicOp::CompareSwap { expected, new } => {
                let bits = [Expr::Var(old), expected.clone()].map(|it| it.bitcast(ty.bits()));
                Expr::op(Op::Select, [Expr::op(Op::Eq, bits), new.clone(), Expr::Var(old)])
            }
            AtomicOp::Update(update, operand) => match named(*update, ty) {
                Some(name) if *update == Update::Op(Op::Sub) => {
                    return instruction(name, &[&Expr::op(Op::Neg, [operand.clone()])]);
                }
                Some(name) => return instruction(name, &[operand]),
                None => update.apply(Expr::Var(old), operand.clone()),
            },
            AtomicOp::Load | AtomicOp::Store(_) => unreachable!("these only read or only write"),
        };
        let next = format!("[=]({}) {{ return {}; }}", spell.declaration(old), spell.expr(&new));
        format!("atomic_update<{scope}, {is_relaxed}>({cell}, {next})")
    }
}

/// The prelude's name for `update`, if a GPU has an instruction for it.
fn named(update: Update, ty: ScalarType) -> Option<&'static str> {
    Some(match update {
        Update::Op(Op::Add | Op::Sub) if ty.is_float() => "add_float",
        _ if ty.is_float() || ty.size() < 4 => return None,
        Update::Op(Op::Add | Op::Sub) => "add",
        Update::Op(Op::And) => "and",
        Update::Op(Op::Or) => "or",
        Update::Op(Op::Xor) => "xor",
        Update::Min => "min",
        Update::Max => "max",
        Update::Op(_) => return None,
    })
}
