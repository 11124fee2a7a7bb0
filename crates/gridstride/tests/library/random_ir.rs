//! Random programs of the IR, on which the simulator and the emitted CUDA C must agree bit for bit.

use fastrand::Rng;
use gridstride::ScalarType::{
    self, BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64,
};
use gridstride::{Buffer, Device, Result, device, kernel};
use gridstride_lang::ir::{Bound, Expr, Label, Op, Space, Stmt, Type, Var};
use gridstride_lang::lower::{Builder, Lowered, Slice, Value};
use gridstride_lang::maths::Function;

use crate::support::{Outcome, buffer, cuda, sim};

const TYPES: [ScalarType; 13] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64];
const VARIABLES: usize = 2 * TYPES.len();
const INPUTS: usize = 512;

/// Bits for a scalar of type `ty`, of which half are at an edge or of an everyday size.
fn bits(rng: &mut Rng, ty: ScalarType) -> u64 {
    let all = if ty == Bool { 1 } else { u64::MAX >> (64 - 8 * ty.size()) };
    let small = Expr::constant(f64::from(rng.i32(-300..300)) / 4.0).cast(ty).as_const().unwrap();
    let edge = rng.choice([0, 1, all, all / 2, all / 2 + 1]).unwrap();
    [rng.u64(..) & all, rng.u64(..) & all, small, edge][rng.usize(..4)]
}

/// The bits of `value` as a `u64`. Devices may differ in the sign and the payload of a NaN.
fn word(value: Expr) -> Expr {
    let ty = value.ty().scalar();
    let is_number = Expr::op(Op::Eq, [value.clone(), value.clone()]);
    Expr::op(Op::Select, [is_number, value.bitcast(ty.bits()).cast(U64), Expr::constant(7_u64)])
}

struct Writer<'a> {
    builder: &'a mut Builder,
    rng: Rng,
    inputs: Slice,
    array: Slice,
    variables: Vec<Var>,
    /// The enclosing blocks and loops, and whether each is a loop.
    labels: Vec<(Label, bool)>,
    /// A digest of every value that was assigned.
    digest: Var,
}

impl Writer<'_> {
    fn ty(&mut self, suits: fn(ScalarType) -> bool) -> ScalarType {
        self.rng.choice(Vec::from_iter(TYPES.into_iter().filter(|ty| suits(*ty)))).unwrap()
    }

    fn variable(&mut self, ty: ScalarType) -> Var {
        let fitting = self.variables.iter().filter(|var| var.ty == Type::Scalar(ty));
        *self.rng.choice(Vec::from_iter(fitting)).unwrap()
    }

    fn expr(&mut self, ty: ScalarType, depth: u32) -> Expr {
        let Some(depth) = depth.checked_sub(1) else {
            let (constant, variable) =
                (Expr::Const(ty, bits(&mut self.rng, ty)), self.variable(ty));
            return if self.rng.u8(..5) == 0 { constant } else { Expr::Var(variable) };
        };
        let (other, integer) = (self.ty(|_| true), self.ty(ScalarType::is_int));
        let (a, mut op) = (self.expr(ty, depth), |ops: &[Op]| *self.rng.choice(ops).unwrap());
        let comparison = op(&[Op::Eq, Op::Ne, Op::Lt, Op::Le, Op::Gt, Op::Ge]);
        let (sum, sign) = (op(&[Op::Add, Op::Sub, Op::Mul]), op(&[Op::Neg, Op::Abs]));
        let (quotient, shift) = (op(&[Op::Div, Op::Rem]), op(&[Op::Shl, Op::Shr]));
        let (logic, count) = (
            op(&[Op::And, Op::Or, Op::Xor]),
            op(&[Op::CountOnes, Op::LeadingZeros, Op::ReverseBits]),
        );
        let rounding = [
            Function::Floor,
            Function::Ceil,
            Function::Trunc,
            Function::Round,
            Function::RoundTiesEven,
        ];
        let exact = op(&[&rounding.map(Op::Maths)[..], &[Op::Sqrt]].concat());
        match self.rng.u8(..10) {
            0 => self.expr(other, depth).cast(ty),
            1 => Expr::op(Op::Select, [self.expr(Bool, depth), a, self.expr(ty, depth)]),
            2 if !ty.is_float() => Expr::op(logic, [a, self.expr(ty, depth)]),
            3 if !ty.is_float() => Expr::op(Op::Not, [a]),
            _ if ty == Bool => {
                Expr::op(comparison, [self.expr(other, depth), self.expr(other, depth)])
            }
            2 => Expr::op(Op::MulAdd, [a, self.expr(ty, depth), self.expr(ty, depth)]),
            3 => Expr::op(exact, [a]),
            4 => Expr::op(sign, [a]),
            5 if ty.is_float() => Expr::op(quotient, [a, self.expr(ty, depth)]),
            5 => Expr::op(
                quotient,
                [a, Expr::op(Op::Or, [self.expr(ty, depth), Expr::Const(ty, 1)])],
            ),
            6 if ty.is_float() => self.expr(ty.bits(), depth).bitcast(ty),
            6 => Expr::op(shift, [a, self.expr(integer, depth)]),
            7 if matches!(ty, U32 | U64) => Expr::op(count, [a]),
            _ => Expr::op(sum, [a, self.expr(ty, depth)]),
        }
    }

    fn index(&mut self, len: usize) -> Expr {
        Expr::op(Op::Rem, [self.expr(U64, 1), Expr::constant(len)])
    }

    fn assign(&mut self, var: Var, value: Expr) -> [Stmt; 2] {
        let spread =
            Expr::op(Op::Mul, [Expr::Var(self.digest), Expr::constant(0x9e37_79b9_7f4a_7c15_u64)]);
        let digest = Expr::op(Op::Add, [spread, word(Expr::Var(var))]);
        [Stmt::Assign(var, value), Stmt::Assign(self.digest, digest)]
    }

    fn statements(&mut self, count: usize, depth: u32) -> Vec<Stmt> {
        (0..count).flat_map(|_| self.statement(depth)).collect()
    }

    fn labelled(&mut self, is_loop: bool, depth: u32) -> (Label, Vec<Stmt>) {
        let label = Label(self.rng.usize(1000..));
        self.labels.push((label, is_loop));
        let body = self.statements(3, depth - 1);
        self.labels.pop();
        (label, body)
    }

    fn statement(&mut self, depth: u32) -> Vec<Stmt> {
        let when = |condition, then| Stmt::If { condition, then: vec![then], otherwise: vec![] };
        match self.rng.u8(..14) {
            0 if depth > 0 => {
                let (then, otherwise) =
                    (self.statements(2, depth - 1), self.statements(1, depth - 1));
                vec![Stmt::If { condition: self.expr(Bool, 2), then, otherwise }]
            }
            1 if depth > 0 => {
                let (label, body) = self.labelled(false, depth);
                vec![Stmt::Block { label, body }]
            }
            2 if depth > 0 => {
                let [counter, end] =
                    ["k", "end"].map(|it| self.builder.var(it, Type::INDEX, false));
                let ((label, body), [start, step]) =
                    (self.labelled(true, depth), [0_u64, 1].map(Expr::constant));
                let bound = Stmt::Let(end, self.index(5));
                let end = if self.rng.bool() { Expr::Var(end) } else { Expr::constant(3_u64) };
                vec![bound, Stmt::For { label, counter, start, end, step, unroll: None, body }]
            }
            3 if depth > 0 => {
                let (fuel, (label, body)) =
                    (self.builder.var("fuel", Type::INDEX, true), self.labelled(true, depth));
                let empty = when(
                    Expr::op(Op::Eq, [Expr::Var(fuel), Expr::constant(0_u64)]),
                    Stmt::Break(label),
                );
                let burn =
                    Stmt::Assign(fuel, Expr::op(Op::Sub, [Expr::Var(fuel), Expr::constant(1_u64)]));
                vec![
                    Stmt::Let(fuel, self.index(4)),
                    Stmt::Loop { label, body: [vec![empty, burn], body].concat() },
                ]
            }
            4 | 5 if let Some(&(label, is_loop)) = self.rng.choice(&self.labels) => {
                let jump = if is_loop && self.rng.bool() { Stmt::Continue } else { Stmt::Break };
                vec![when(self.expr(Bool, 2), jump(label))]
            }
            6 => {
                let (index, value) = (self.index(4), self.expr(U64, 2));
                vec![Stmt::Store { to: self.builder.address(&self.array, index), value }]
            }
            7 => {
                let (from, len) = if self.rng.bool() {
                    (self.array.clone(), 4)
                } else {
                    (self.inputs.clone(), INPUTS)
                };
                let (index, item, var) = (
                    self.index(len),
                    self.builder.var("item", Type::INDEX, false),
                    self.variable(U64),
                );
                let bounds = vec![Bound { index: index.clone(), len: from.len.clone() }];
                let load = Stmt::Load {
                    scalars: vec![(item, self.builder.address(&from, index))],
                    bounds,
                };
                [load].into_iter().chain(self.assign(var, Expr::Var(item))).collect()
            }
            _ => {
                let ty = self.ty(|_| true);
                let (var, value) = (self.variable(ty), self.expr(ty, 3));
                self.assign(var, value).into()
            }
        }
    }
}

fn write_program(builder: &mut Builder, seed: u64, index: Expr, inputs: Slice) -> Lowered {
    let (array, digest) =
        (builder.array(U64.element(), 4, Space::Thread), builder.var("digest", Type::INDEX, true));
    builder.push(Stmt::Let(digest, Expr::constant(0_u64)));
    let mut variables = Vec::new();
    for (k, ty) in TYPES.into_iter().cycle().take(VARIABLES).enumerate() {
        let first = Expr::op(Op::Mul, [index.clone(), Expr::constant(VARIABLES)]);
        let input =
            builder.read(&builder.element(&inputs, Expr::op(Op::Add, [first, Expr::constant(k)])));
        builder.write(&builder.element(&array, Expr::constant(k % 4)), &input)?;
        let value = if ty.is_float() {
            input.scalar().cast(ty.bits()).bitcast(ty)
        } else {
            input.scalar().cast(ty)
        };
        let var = *variables.push_mut(builder.var("x", Type::Scalar(ty), true));
        builder.push(Stmt::Let(var, value));
    }
    let (rng, labels) = (Rng::with_seed(seed), Vec::new());
    let body = Writer { builder, rng, inputs, array, variables, labels, digest }.statements(50, 3);
    body.into_iter().for_each(|statement| builder.push(statement));
    Ok(Value::from(Expr::Var(digest)))
}

#[device]
#[lower(|builder, args| write_program(builder, SEED, args[0].scalar(), args[1].slice()))]
fn program<const SEED: u64>(_index: usize, _inputs: &[u64]) -> u64 {
    unreachable!()
}

#[kernel]
fn random<const SEED: u64>(i: usize, inputs: &[u64], digest: &mut u64) {
    *digest = program::<SEED>(i, inputs);
}

fn digests<const SEED: u64>(device: &Device) -> Result<Vec<u64>> {
    let mut rng = Rng::with_seed(SEED);
    let inputs = TYPES.into_iter().cycle().take(INPUTS * VARIABLES).map(|ty| bits(&mut rng, ty));
    let mut digests = Buffer::zeros(device, INPUTS)?;
    random::launch::<SEED>(device, INPUTS, (&buffer(device, inputs), &mut digests))?;
    digests.to_vec()
}

#[test]
fn the_simulator_and_the_gpu_agree() -> Outcome {
    macro_rules! programs {
        ($($seed:literal)*) => { [$(digests::<$seed>),*] };
    }
    for (seed, digests) in programs!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15).into_iter().enumerate()
    {
        let expected = digests(&sim(0))?;
        assert!(
            expected.windows(2).all(|pair| pair[0] != pair[1]),
            "program {seed} ignores its input"
        );
        if let Some(gpu) = cuda() {
            let wrong = Vec::from_iter(
                digests(&gpu)?
                    .iter()
                    .zip(&expected)
                    .enumerate()
                    .filter(|(_, (a, b))| a != b)
                    .map(|it| it.0),
            );
            assert!(wrong.is_empty(), "program {seed} differs at {wrong:?}");
        }
    }
    Ok(())
}
