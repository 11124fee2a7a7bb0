//! Checks of bounds and divisors that a launch can make once, for all its indices.
//!
//! The compiler cannot do this, since it does not see the launch's arguments. A stencil that
//! checks each of its reads runs at half the speed, and one check left makes every barrier slower.

use std::collections::HashMap;

use super::{Expr, Kernel, Op, Param, Stmt, Type, Var};

/// Says that `index` lies in `start..end`.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct IndexRange {
    pub index: Var,
    pub start: Expr,
    pub end: Expr,
}

/// A constant, or one of the launch's argument words plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Size {
    word: Option<usize>,
    plus: u64,
}

impl Size {
    const ZERO: Self = Self { word: None, plus: 0 };

    fn value(self, words: &[u64]) -> i128 {
        self.word.map_or(0, |position| words[position]).wrapping_add(self.plus).into()
    }
}

/// A value in `start..end`, plus a constant that wraps around to the negative ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Index {
    start: Size,
    end: Size,
    plus: u64,
}

impl Index {
    const ZERO: Self = Self { start: Size::ZERO, end: Size { word: None, plus: 1 }, plus: 0 };
}

/// That an index is always below a length. Of a divisor, that 0 is below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    index: Index,
    len: Size,
}

impl Claim {
    /// Whether it holds in a launch with these arguments.
    pub fn holds(&self, words: &[u64]) -> bool {
        let Index { start, end, plus } = self.index;
        let plus = i128::from(plus as i64);
        start.value(words) + plus >= 0 && end.value(words) + plus <= self.len.value(words)
    }
}

#[derive(Clone, Copy)]
enum Term {
    Size(Size),
    Index(Index),
}

impl Term {
    fn plus(mut self, constant: u64) -> Self {
        let (Self::Size(Size { plus, .. }) | Self::Index(Index { plus, .. })) = &mut self;
        *plus = plus.wrapping_add(constant);
        self
    }
}

/// What is known of each variable, by its id.
struct Terms(HashMap<usize, Term>);

/// Removes each check that amounts to a claim for which `is_proven` says so.
pub fn remove_checks(kernel: &mut Kernel, is_proven: &mut impl FnMut(Claim) -> bool) {
    let words = kernel.params.iter().flat_map(|param| match *param {
        Param::Scalar(var) => vec![var],
        Param::Buffer { pointer, len, .. } | Param::Scratch { pointer, len } => vec![pointer, len],
    });
    let sizes = words.enumerate().filter(|(_, var)| var.ty == Type::INDEX && !var.mutable);
    let size = |position| Term::Size(Size { word: Some(position), plus: 0 });
    let mut terms = Terms(sizes.map(|(position, var)| (var.id, size(position))).collect());
    for IndexRange { index, start, end } in &kernel.ranges {
        if let (Some(Term::Size(start)), Some(Term::Size(end))) = (terms.of(start), terms.of(end)) {
            terms.0.insert(index.id, Term::Index(Index { start, end, plus: 0 }));
        }
    }
    terms.remove_checks(&mut kernel.body, is_proven);
}

impl Terms {
    fn of(&self, expr: &Expr) -> Option<Term> {
        match expr {
            _ if expr.ty() != Type::INDEX => None,
            Expr::Const(_, plus) => Some(Term::Size(Size { word: None, plus: *plus })),
            Expr::Var(var) => self.0.get(&var.id).copied(),
            Expr::Op(op, _, operands) => match (op, &operands[..]) {
                (Op::Add, [term, Expr::Const(_, plus)] | [Expr::Const(_, plus), term]) => {
                    Some(self.of(term)?.plus(*plus))
                }
                (Op::Sub, [term, Expr::Const(_, minus)]) => {
                    Some(self.of(term)?.plus(minus.wrapping_neg()))
                }
                _ => None,
            },
            Expr::Position(_) => None,
        }
    }

    fn claim(&self, holds: &Expr) -> Option<Claim> {
        let Expr::Op(op @ (Op::Lt | Op::Ne), _, operands) = holds else { return None };
        match (op, self.of(&operands[0])?, self.of(&operands[1])?) {
            (Op::Lt, Term::Index(index), Term::Size(len)) => Some(Claim { index, len }),
            (Op::Ne, Term::Size(len), Term::Size(Size::ZERO)) => {
                Some(Claim { index: Index::ZERO, len })
            }
            _ => None,
        }
    }

    fn remove_checks(&mut self, body: &mut Vec<Stmt>, is_proven: &mut impl FnMut(Claim) -> bool) {
        body.retain_mut(|statement| {
            match statement {
                Stmt::Let(var, value) if !var.mutable && !self.0.contains_key(&var.id) => {
                    self.0.extend(self.of(value).map(|term| (var.id, term)));
                }
                Stmt::Load { bounds, .. } => {
                    bounds.retain(|bound| !self.claim(&bound.holds()).is_some_and(&mut *is_proven));
                }
                Stmt::Check { holds, .. } => {
                    return !self.claim(holds).is_some_and(&mut *is_proven);
                }
                Stmt::If { then, otherwise, .. } => {
                    self.remove_checks(then, is_proven);
                    self.remove_checks(otherwise, is_proven);
                }
                Stmt::Block { body, .. } | Stmt::Loop { body, .. } | Stmt::For { body, .. } => {
                    self.remove_checks(body, is_proven);
                }
                _ => {}
            }
            true
        });
    }
}
