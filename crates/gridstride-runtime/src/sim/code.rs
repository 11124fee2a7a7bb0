//! Flattens the IR into instructions over registers, so that a thread can pause anywhere.

use std::collections::HashMap;

use gridstride_lang::ScalarType;
use gridstride_lang::fault::{FaultKind, Site};
use gridstride_lang::ir::{self, Atomic, Expr, Kernel, Label, Op, Param, Position, Space, Stmt};

use super::eval::{self, Evaluate};

/// A register's number. A variable's is its id; after those come constants and temporaries.
pub type Register = usize;

/// A pointer holds the number of its array above this many bits, and an element's number in them.
pub const OFFSET_BITS: u32 = 48;

/// `pointer[index + offset]`.
pub struct Address {
    pub pointer: Register,
    pub index: Register,
    pub offset: u64,
    pub site: Site,
}

pub enum Instruction {
    Copy {
        to: Register,
        from: Register,
    },
    Compute {
        to: Register,
        evaluate: Evaluate,
        operands: [Register; 3],
    },
    Load {
        to: Register,
        from: Address,
    },
    Store {
        to: Address,
        from: Register,
    },
    /// A load, or an addition, which also releases.
    Atomic {
        to: Register,
        at: Address,
        acquires: bool,
        addend: Option<Register>,
    },
    Check {
        holds: Register,
        kind: FaultKind,
        values: Vec<Register>,
        site: Site,
    },
    Jump(usize),
    JumpUnless {
        condition: Register,
        target: usize,
    },
    Barrier(Site),
    ShuffleXor {
        to: Register,
        value: Register,
        bits: Register,
        site: Site,
    },
    Exit,
}

/// An array that the kernel declares.
pub struct Array {
    pub pointer: Register,
    pub element: ScalarType,
    pub len: usize,
    pub space: Space,
}

/// A kernel, ready to be interpreted.
pub struct Code {
    pub(super) params: Vec<Param>,
    pub(super) instructions: Vec<Instruction>,
    /// What each register starts with.
    pub(super) registers: Vec<u64>,
    pub(super) positions: Vec<(Position, Register)>,
    pub(super) arrays: Vec<Array>,
}

impl Code {
    pub fn new(kernel: &Kernel) -> Self {
        let code = Self {
            params: kernel.params.clone(),
            instructions: Vec::new(),
            registers: vec![0; kernel.names.len()],
            positions: Vec::new(),
            arrays: Vec::new(),
        };
        let mut assembler = Assembler { code, constants: HashMap::new(), jumps: HashMap::new() };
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

struct Assembler {
    code: Code,
    constants: HashMap<u64, Register>,
    /// The jumps whose targets are still ahead.
    jumps: HashMap<Target, Vec<usize>>,
}

impl Assembler {
    /// Appends an instruction, and returns its place.
    fn emit(&mut self, instruction: Instruction) -> usize {
        self.code.instructions.push(instruction);
        self.code.instructions.len() - 1
    }

    fn register(&mut self, initial: u64) -> Register {
        self.code.registers.push(initial);
        self.code.registers.len() - 1
    }

    /// Points `jump` at the next instruction.
    fn land(&mut self, jump: usize) {
        let here = self.code.instructions.len();
        match &mut self.code.instructions[jump] {
            Instruction::Jump(target) | Instruction::JumpUnless { target, .. } => *target = here,
            _ => unreachable!("only jumps land"),
        }
    }

    fn jump(&mut self, target: Target) {
        let jump = self.emit(Instruction::Jump(0));
        self.jumps.entry(target).or_default().push(jump);
    }

    fn place(&mut self, target: Target) {
        for jump in self.jumps.remove(&target).unwrap_or_default() {
            self.land(jump);
        }
    }

    fn jump_unless(&mut self, condition: &Expr) -> usize {
        let condition = self.operand(condition);
        self.emit(Instruction::JumpUnless { condition, target: 0 })
    }

    /// A register that holds the value of `expr`.
    fn operand(&mut self, expr: &Expr) -> Register {
        match expr {
            Expr::Var(var) => var.id,
            Expr::Const(_, bits) => self.constants.get(bits).copied().unwrap_or_else(|| {
                let register = self.register(*bits);
                self.constants.insert(*bits, register);
                register
            }),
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

    fn assign(&mut self, to: Register, expr: &Expr) {
        let instruction = match expr {
            Expr::Op(op, ty, args) => {
                let operands = [0, 1, 2]
                    .map(|position| args.get(position).map_or(to, |arg| self.operand(arg)));
                Instruction::Compute {
                    to,
                    evaluate: eval::select(*op, args[0].ty(), *ty),
                    operands,
                }
            }
            _ => Instruction::Copy { to, from: self.operand(expr) },
        };
        self.emit(instruction);
    }

    fn address(&mut self, address: &ir::Address, offset: usize) -> Address {
        let (pointer, index) = (self.operand(&address.pointer), self.operand(&address.index));
        Address { pointer, index, offset: offset as u64, site: address.site }
    }

    fn check(&mut self, holds: &Expr, kind: FaultKind, values: &[Expr], site: Site) {
        let values = values.iter().map(|value| self.operand(value)).collect();
        let holds = self.operand(holds);
        self.emit(Instruction::Check { holds, kind, values, site });
    }

    fn load(&mut self, to: Register, from: &ir::Address, offset: usize) {
        let from = self.address(from, offset);
        self.emit(Instruction::Load { to, from });
    }

    fn store(&mut self, to: &ir::Address, offset: usize, value: &Expr) {
        let (to, from) = (self.address(to, offset), self.operand(value));
        self.emit(Instruction::Store { to, from });
    }

    fn statements(&mut self, statements: &[Stmt]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Let(var, value) | Stmt::Assign(var, value) => self.assign(var.id, value),
            Stmt::Declare(_) => {}
            &Stmt::Array { pointer, len, space } => {
                self.code.arrays.push(Array {
                    pointer: pointer.id,
                    element: pointer.ty.scalar(),
                    len,
                    space,
                });
            }
            Stmt::Load { result, from, bound } => {
                if let Some(len) = bound {
                    let values = [from.index.clone(), len.clone()];
                    self.check(
                        &Expr::op(Op::Lt, values.clone()),
                        FaultKind::Index,
                        &values,
                        from.site,
                    );
                }
                self.load(result.id, from, 0);
            }
            Stmt::Store { to, value } => self.store(to, 0, value),
            Stmt::LoadPack { results, from } => {
                results.iter().enumerate().for_each(|(offset, it)| self.load(it.id, from, offset));
            }
            Stmt::StorePack { to, values } => {
                values.iter().enumerate().for_each(|(offset, it)| self.store(to, offset, it));
            }
            Stmt::Check { holds, kind, values, site } => self.check(holds, *kind, values, *site),
            Stmt::If { condition, then, otherwise } => {
                let mut skip = self.jump_unless(condition);
                self.statements(then);
                if !otherwise.is_empty() {
                    let over_otherwise = self.emit(Instruction::Jump(0));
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
                let top = self.code.instructions.len();
                self.statements(body);
                self.place(Target::Continue(*label));
                self.emit(Instruction::Jump(top));
                self.place(Target::Break(*label));
            }
            Stmt::For { label, counter, start, end, step, body } => {
                self.assign(counter.id, start);
                let top = self.code.instructions.len();
                let done = self.jump_unless(&Expr::op(Op::Lt, [Expr::Var(*counter), end.clone()]));
                self.statements(body);
                self.place(Target::Continue(*label));
                self.assign(counter.id, &Expr::op(Op::Add, [Expr::Var(*counter), step.clone()]));
                self.emit(Instruction::Jump(top));
                self.land(done);
                self.place(Target::Break(*label));
            }
            Stmt::Break(label) => self.jump(Target::Break(*label)),
            Stmt::Continue(label) => self.jump(Target::Continue(*label)),
            Stmt::Barrier(site) => _ = self.emit(Instruction::Barrier(*site)),
            Stmt::ShuffleXor { result, value, bits, site } => {
                let (value, bits) = (self.operand(value), self.operand(bits));
                self.emit(Instruction::ShuffleXor { to: result.id, value, bits, site: *site });
            }
            Stmt::Atomic { result, at, access } => {
                let addend = match access {
                    Atomic::Acquire => None,
                    Atomic::ReleaseAdd(it) | Atomic::AcquireReleaseAdd(it) => {
                        Some(self.operand(it))
                    }
                };
                let (at, acquires) =
                    (self.address(at, 0), !matches!(access, Atomic::ReleaseAdd(_)));
                self.emit(Instruction::Atomic { to: result.id, at, acquires, addend });
            }
        }
    }
}
