//! Flattens the IR into [`Code`].

use gridstride_lang::fault::{FaultKind, Site};
use gridstride_lang::ir::{self, AtomicOp, Expr, Kernel, Label, Op, Order, Stmt, Var, evaluator};
use rustc_hash::FxHashMap;

use super::code::{Address, Code, Declared, Exchange, Instruction, Meeting, Register};

impl Code {
    pub fn new(kernel: &Kernel) -> Self {
        let mut assembler = Assembler::default();
        assembler.code.params = kernel.params.clone();
        assembler.code.registers = vec![0; kernel.names.len()];
        assembler.statements(&kernel.body);
        assembler.emit(Instruction::Exit);
        assembler.code
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Target {
    Break(Label),
    Continue(Label),
}

#[derive(Default)]
struct Assembler {
    code: Code,
    constants: FxHashMap<u64, Register>,
    /// The jumps whose targets are still ahead.
    jumps: FxHashMap<Target, Vec<usize>>,
}

impl Assembler {
    fn emit(&mut self, instruction: Instruction) {
        self.code.instructions.push(instruction);
    }

    /// The place of the next instruction.
    fn here(&self) -> usize {
        self.code.instructions.len()
    }

    fn register(&mut self, initial: u64) -> Register {
        self.code.registers.push(initial);
        self.code.registers.len() - 1
    }

    /// Appends a jump for [`land`](Self::land), which is taken unless `condition` holds.
    fn jump(&mut self, unless: Option<&Expr>) -> usize {
        let jump = match unless.map(|condition| self.operand(condition)) {
            Some(condition) => Instruction::JumpUnless { condition, target: 0 },
            None => Instruction::Jump(0),
        };
        self.emit(jump);
        self.here() - 1
    }

    /// Points `jump` at the next instruction.
    fn land(&mut self, jump: usize) {
        let here = self.here();
        match &mut self.code.instructions[jump] {
            Instruction::Jump(target) | Instruction::JumpUnless { target, .. } => *target = here,
            _ => unreachable!("only jumps land"),
        }
    }

    fn jump_to(&mut self, target: Target) {
        let jump = self.jump(None);
        self.jumps.entry(target).or_default().push(jump);
    }

    fn place(&mut self, target: Target) {
        for jump in self.jumps.remove(&target).unwrap_or_default() {
            self.land(jump);
        }
    }

    fn constant(&mut self, bits: u64) -> Register {
        self.constants.get(&bits).copied().unwrap_or_else(|| {
            let register = self.register(bits);
            self.constants.insert(bits, register);
            register
        })
    }

    /// A register that holds the value of `expr`.
    fn operand(&mut self, expr: &Expr) -> Register {
        match expr {
            Expr::Var(var) => var.id,
            Expr::Const(_, bits) => self.constant(*bits),
            Expr::Position(position) => {
                let known = self.code.positions.iter().find(|(known, _)| known == position);
                known.map(|(_, register)| *register).unwrap_or_else(|| {
                    let register = self.register(0);
                    self.code.positions.push((*position, register));
                    register
                })
            }
            Expr::Op(..) => {
                let temporary = self.register(0);
                self.assign(temporary, expr);
                temporary
            }
        }
    }

    fn operands(&mut self, exprs: &[Expr]) -> Vec<Register> {
        exprs.iter().map(|expr| self.operand(expr)).collect()
    }

    fn assign(&mut self, to: Register, expr: &Expr) {
        let Expr::Op(op, ty, args) = expr else {
            let from = self.operand(expr);
            return self.emit(Instruction::Copy { to, from });
        };
        let operands = [0, 1, 2].map(|k| args.get(k).map_or(to, |arg| self.operand(arg)));
        let ([pointer, count, _], element) = (operands, args[0].ty().element());
        let instruction = match *op {
            Op::Offset => Instruction::Advance { to, pointer, count, size: element.size },
            Op::Member(position) => {
                let (size, _) = element.member(position).expect("the verifier found the member");
                Instruction::Advance { to, pointer, count: self.constant(1), size }
            }
            Op::Misalignment => Instruction::Misalignment { to, pointer },
            op => Instruction::Compute { to, evaluate: evaluator(op, args[0].ty(), *ty), operands },
        };
        self.emit(instruction);
    }

    fn address(&mut self, address: &ir::Address, offset: usize) -> Address {
        let (pointer, index) = (self.operand(&address.pointer), self.operand(&address.index));
        Address { pointer, index, offset: offset as u64, ty: address.scalar(), site: address.site }
    }

    fn check(&mut self, holds: &Expr, kind: FaultKind, values: &[Expr], site: Site) {
        let (holds, values) = (self.operand(holds), self.operands(values));
        self.emit(Instruction::Check { holds, kind, values, site });
    }

    fn check_aligned(&mut self, pack: &ir::Address, count: usize) {
        let at = self.address(pack, 0);
        self.emit(Instruction::CheckAligned { bytes: count * at.ty.size(), at });
    }

    fn load(&mut self, to: Var, from: &ir::Address, offset: usize, order: Option<Order>) {
        let from = self.address(from, offset);
        self.emit(Instruction::Load { to: to.id, from, order });
    }

    fn store(&mut self, to: &ir::Address, offset: usize, value: &Expr) {
        let (to, from) = (self.address(to, offset), self.operand(value));
        self.emit(Instruction::Store { to, from, order: None, completes: false });
    }

    fn atomic(&mut self, result: Var, at: &ir::Address, op: &AtomicOp, order: Order) {
        let (old, completes) = (Expr::Var(result), !matches!(op, AtomicOp::Store(_)));
        if completes {
            self.load(result, at, 0, Some(order));
        }
        let (new, condition) = match op {
            AtomicOp::Load => return,
            AtomicOp::Store(new) | AtomicOp::Swap(new) => (new.clone(), None),
            AtomicOp::Update(update, operand) => (update.apply(old, operand.clone()), None),
            AtomicOp::CompareSwap { expected, new } => {
                let bits = [old, expected.clone()].map(|it| it.bitcast(at.scalar().bits()));
                (new.clone(), Some(Expr::op(Op::Eq, bits)))
            }
        };
        let skip = condition.map(|holds| self.jump(Some(&holds)));
        let (to, from) = (self.address(at, 0), self.operand(&new));
        self.emit(Instruction::Store { to, from, order: Some(order), completes });
        skip.into_iter().for_each(|skip| self.land(skip));
    }

    fn exchange(&mut self, exchange: &ir::Exchange) -> Exchange {
        match exchange {
            ir::Exchange::Shuffle { mode, value, lane, width } => {
                let [value, lane, width] = [value, lane, width].map(|it| self.operand(it));
                Exchange::Shuffle { mode: *mode, value, lane, width }
            }
            ir::Exchange::Ballot(holds) => Exchange::Ballot(self.operand(holds)),
            ir::Exchange::Match(value) => Exchange::Match(self.operand(value)),
            ir::Exchange::Barrier => Exchange::Barrier,
        }
    }

    fn statements(&mut self, statements: &[Stmt]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Let(var, value) | Stmt::Assign(var, value) => self.assign(var.id, value),
            Stmt::Declare(_) | Stmt::Prefetch(_) | Stmt::StartLoads => {}
            &Stmt::Array { pointer, len, space } => {
                let element = pointer.ty.element();
                self.code.arrays.push(Declared { pointer: pointer.id, element, len, space });
            }
            Stmt::Load { scalars, bounds } => {
                for bound in bounds {
                    let values = [bound.index.clone(), bound.len.clone()];
                    self.check(&bound.holds(), FaultKind::Index, &values, scalars[0].1.site);
                }
                scalars.iter().for_each(|(result, from)| self.load(*result, from, 0, None));
            }
            Stmt::Store { to, value } => self.store(to, 0, value),
            Stmt::LoadPack { results, from } => {
                self.check_aligned(from, results.len());
                results.iter().enumerate().for_each(|(k, it)| self.load(*it, from, k, None));
            }
            Stmt::LoadOnce { result, from } => self.load(*result, from, 0, None),
            Stmt::StorePack { to, values } => {
                self.check_aligned(to, values.len());
                values.iter().enumerate().for_each(|(k, it)| self.store(to, k, it));
            }
            Stmt::Check { holds, kind, values, site } => self.check(holds, *kind, values, *site),
            Stmt::Print { printer, values } => {
                let values = self.operands(values);
                self.emit(Instruction::Print { printer: *printer, values });
            }
            Stmt::If { condition, then, otherwise } => {
                let mut skip = self.jump(Some(condition));
                self.statements(then);
                if !otherwise.is_empty() {
                    let over_otherwise = self.jump(None);
                    self.land(std::mem::replace(&mut skip, over_otherwise));
                    self.statements(otherwise);
                }
                self.land(skip);
            }
            Stmt::Block { label, body } => {
                self.statements(body);
                self.place(Target::Break(*label));
            }
            Stmt::Loop { label, body } => {
                let top = self.here();
                self.statements(body);
                self.place(Target::Continue(*label));
                self.emit(Instruction::Repeat { top, may_wait: true });
                self.place(Target::Break(*label));
            }
            Stmt::For { label, counter, start, end, step, body, .. } => {
                self.assign(counter.id, start);
                let top = self.here();
                let done = self.jump(Some(&Expr::op(Op::Lt, [Expr::Var(*counter), end.clone()])));
                self.statements(body);
                self.place(Target::Continue(*label));
                self.assign(counter.id, &Expr::op(Op::Add, [Expr::Var(*counter), step.clone()]));
                self.emit(Instruction::Repeat { top, may_wait: false });
                self.land(done);
                self.place(Target::Break(*label));
            }
            Stmt::Break(label) => self.jump_to(Target::Break(*label)),
            Stmt::Continue(label) => self.jump_to(Target::Continue(*label)),
            Stmt::Barrier(site) => self.emit(Instruction::Barrier(*site)),
            Stmt::GridBarrier(site) => self.emit(Instruction::GridBarrier(*site)),
            Stmt::Warp { result, mask, exchange, site } => {
                let (mask, exchange) = (self.operand(mask), self.exchange(exchange));
                self.emit(Instruction::Warp(Meeting {
                    to: result.id,
                    mask,
                    exchange,
                    site: *site,
                }));
            }
            Stmt::Atomic { result, at, op, order } => self.atomic(*result, at, op, *order),
            Stmt::Fence(order) => self.emit(Instruction::Fence(*order)),
        }
    }
}
