//! Names and expressions in CUDA C.

use gridstride_lang::element::Kind;
use gridstride_lang::ir::{Address, Expr, Op, Position, Type, Var};
use gridstride_lang::{Scalar, ScalarType};

use super::types::{Types, field_name, identifier};

fn literal(ty: ScalarType, bits: u64) -> String {
    let (single, double) = (f32::from_word(bits), f64::from_word(bits));
    let signed = (bits << (64 - 8 * ty.size())) as i64 >> (64 - 8 * ty.size());
    match ty {
        ScalarType::Bool => (bits != 0).to_string(),
        ScalarType::U32 => format!("{bits}u"),
        ScalarType::U64 => format!("{bits}ull"),
        ScalarType::I32 if signed >= 0 => bits.to_string(),
        ScalarType::F16 | ScalarType::BF16 => format!("{ty}{{{bits:#06x}}}"),
        ScalarType::F32 if single.is_finite() && single.is_sign_positive() => {
            format!("{single:?}f")
        }
        ScalarType::F32 if single.is_finite() => format!("({single:?}f)"),
        ScalarType::F64 if double.is_finite() && double.is_sign_positive() => format!("{double:?}"),
        ScalarType::F64 if double.is_finite() => format!("({double:?})"),
        ScalarType::F32 | ScalarType::F64 => {
            format!("bit_cast<{ty}>({})", literal(ty.bits(), bits))
        }
        _ if ty.is_signed() && signed != i64::MIN => format!("({ty}){signed}"),
        _ => format!("({ty}){bits:#x}"),
    }
}

/// The least and the greatest value of an integer type.
fn limits(ty: ScalarType) -> [String; 2] {
    let all = u64::MAX >> (64 - 8 * ty.size());
    let bits = if ty.is_signed() { [all / 2 + 1, all / 2] } else { [0, all] };
    bits.map(|bits| literal(ty, bits))
}

/// The C operator that means `op` on operands of type `ty`, if there is one.
fn infix(op: Op, ty: ScalarType) -> Option<&'static str> {
    let is_plain = matches!(ty, ScalarType::U32 | ScalarType::U64) || ty.is_float();
    let is_bool = ty == ScalarType::Bool;
    Some(match op {
        Op::Add if is_plain => "+",
        Op::Sub if is_plain => "-",
        Op::Mul if is_plain => "*",
        Op::Div if is_plain => "/",
        Op::Rem if is_plain && ty.is_int() => "%",
        Op::And if is_bool => "&&",
        Op::Or if is_bool => "||",
        Op::Xor if is_bool => "!=",
        Op::And => "&",
        Op::Or => "|",
        Op::Xor => "^",
        Op::Offset => "+",
        Op::Eq => "==",
        Op::Ne => "!=",
        Op::Lt => "<",
        Op::Le => "<=",
        Op::Gt => ">",
        Op::Ge => ">=",
        _ => return None,
    })
}

/// Spells expressions. Each has exactly its IR type in C, which the prelude's templates rely on.
#[derive(Clone, Copy)]
pub struct Speller<'a> {
    pub names: &'a [String],
    pub types: &'a Types,
}

impl Speller<'_> {
    /// The user's name. The number keeps it apart from other variables and from C's own names.
    pub fn var(self, var: Var) -> String {
        format!("{}_{}", identifier(&self.names[var.id]), var.id)
    }

    pub fn declaration(self, var: Var) -> String {
        format!("{} {}", self.types.name(var.ty), self.var(var))
    }

    pub fn element(self, address: &Address) -> String {
        self.place(&address.pointer, &address.index)
    }

    /// `pointer[index]`, with the names of the fields that lead there.
    fn place(self, pointer: &Expr, index: &Expr) -> String {
        let (first, is_first) = (Expr::constant(0_usize), index.as_const() == Some(0));
        match pointer {
            Expr::Op(Op::Offset, _, args) if is_first => self.place(&args[0], &args[1]),
            Expr::Op(Op::Member(position), _, args) => {
                let whole = self.place(&args[0], &first);
                let Kind::Record(_, fields) = args[0].ty().element().kind else {
                    return format!("{whole}.items[{}]", self.expr(index));
                };
                let field = format!("{whole}.{}", field_name(fields[*position].name, *position));
                if is_first { field } else { format!("(&{field})[{}]", self.expr(index)) }
            }
            _ => format!("{}[{}]", self.operand(pointer), self.expr(index)),
        }
    }

    /// `expr`, in brackets if an operator beside it could bind more tightly.
    pub fn operand(self, expr: &Expr) -> String {
        match self.spell(expr) {
            (text, true) => format!("({text})"),
            (text, false) => text,
        }
    }

    pub fn expr(self, expr: &Expr) -> String {
        self.spell(expr).0
    }

    /// The text, and whether it is loose: made with an operator between operands, or a sign.
    fn spell(self, expr: &Expr) -> (String, bool) {
        let (op, result, args) = match expr {
            Expr::Const(ty, bits) => return (literal(*ty, *bits), false),
            Expr::Var(var) => return (self.var(*var), false),
            Expr::Position(Position::Thread) => return ("threadIdx.x".to_owned(), false),
            Expr::Position(Position::Threads) => return ("blockDim.x".to_owned(), false),
            Expr::Position(Position::Block) => return ("blockIdx.x".to_owned(), false),
            Expr::Position(Position::Blocks) => return ("gridDim.x".to_owned(), false),
            Expr::Op(Op::Member(_), ..) => {
                return (format!("&{}", self.place(expr, &Expr::constant(0_usize))), true);
            }
            // In C, a cell is its scalar.
            Expr::Op(Op::Bitcast, Type::Pointer(_), args) => return self.spell(&args[0]),
            Expr::Op(op, result, args) => (*op, result.scalar(), args),
        };
        let ty = args[0].ty().scalar();
        let operand = |position: usize| self.operand(&args[position]);
        let call = |name: &str| {
            let args: Vec<_> = args.iter().map(|arg| self.expr(arg)).collect();
            (format!("{name}({})", args.join(", ")), false)
        };
        let maths =
            |name: &str| call(&format!("{name}{}", if ty == ScalarType::F32 { "f" } else { "" }));

        let on_bits = |name: &str| {
            let (text, _) = call(&format!("__{name}{}", if ty.size() == 8 { "ll" } else { "" }));
            (format!("({ty}){text}"), false)
        };

        if let Some(operator) = infix(op, ty) {
            let text = format!("{} {operator} {}", operand(0), operand(1));
            let is_promoted = result.is_int() && result.size() < 4;
            return if is_promoted { (format!("({result})({text})"), false) } else { (text, true) };
        }
        match op {
            Op::Select => (format!("{} ? {} : {}", operand(0), operand(1), operand(2)), true),
            Op::Cast => self.cast(&args[0], result),
            Op::Bitcast => call(&format!("bit_cast<{result}>")),
            Op::Not if ty == ScalarType::Bool => (format!("!{}", operand(0)), false),
            Op::Not => (format!("({ty})~{}", operand(0)), false),
            Op::Misalignment => (format!("(u64){} % 16", operand(0)), true),
            Op::CountOnes => on_bits("popc"),
            Op::LeadingZeros => on_bits("clz"),
            Op::ReverseBits => on_bits("brev"),
            _ if ty.is_int() => call(&format!("wrapping_{op:?}").to_lowercase()),
            Op::Neg => (format!("-{}", operand(0)), true),
            Op::Abs => maths("fabs"),
            Op::Sqrt => maths("sqrt"),
            Op::MulAdd => maths("fma"),
            Op::Rem => maths("fmod"),
            Op::Maths(function) => maths(function.c_name()),
            _ => unreachable!("the verifier refuses {op:?} on {ty}"),
        }
    }

    fn cast(self, value: &Expr, to: ScalarType) -> (String, bool) {
        let from = value.ty().scalar();
        let text = match from {
            ScalarType::F16 | ScalarType::BF16 => format!("to_f32({})", self.expr(value)),
            ScalarType::F32 if to.is_half() => format!("to_{to}({})", self.expr(value)),
            _ if to.is_half() && from.size() == 8 => {
                format!("to_{to}(to_odd({}))", self.expr(value))
            }
            _ if to.is_half() => format!("to_{to}(to_odd((i64){}))", self.operand(value)),
            _ if from.is_float() && to.is_int() => {
                let [least, most] = limits(to);
                format!("saturate({}, {least}, {most})", self.expr(value))
            }
            _ => format!("({to}){}", self.operand(value)),
        };
        (text, false)
    }
}
