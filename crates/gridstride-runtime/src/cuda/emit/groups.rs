//! Checks the bounds of neighbouring loads in one branch, before any of them.
//!
//! The loads are then unconditional, so the compiler shares their arithmetic and moves it out of
//! loops.

use gridstride_lang::fault::{FaultKind, Site};
use gridstride_lang::ir::{Bound, Expr, Stmt, Var};

use super::Emitter;

/// Statements that only compute and load.
#[derive(Default)]
pub(super) struct Group<'a> {
    /// Each, and whether its value or its bounds are known before the first.
    statements: Vec<(&'a Stmt, bool)>,
    /// The variables whose values are not.
    late: Vec<Var>,
}

impl<'a> Group<'a> {
    /// The longest group that `body` starts with, if it has several checks.
    pub fn at_start_of(body: &'a [Stmt]) -> Option<Self> {
        let mut group = Self::default();
        for statement in body {
            let (is_early, late) = match statement {
                Stmt::Let(_, value) if group.is_early(value) => (true, vec![]),
                Stmt::Let(var, _) | Stmt::Assign(var, _) => (false, vec![*var]),
                Stmt::Load { scalars, bounds } => {
                    let is_early = bounds.iter().all(|bound| group.is_early(&bound.holds()));
                    (is_early && !bounds.is_empty(), scalars.iter().map(|it| it.0).collect())
                }
                _ => break,
            };
            group.statements.push((statement, is_early));
            group.late.extend(late);
        }
        let has_several = group.checked_loads().nth(1).is_some();
        has_several.then_some(group)
    }

    pub fn len(&self) -> usize {
        self.statements.len()
    }

    fn is_early(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Var(var) => !self.late.contains(var),
            Expr::Const(..) | Expr::Position(_) => true,
            Expr::Op(_, _, operands) => operands.iter().all(|it| self.is_early(it)),
        }
    }

    fn checked_loads(&self) -> impl Iterator<Item = (&'a [Bound], Site)> {
        self.statements.iter().filter_map(|it| match it {
            (Stmt::Load { scalars, bounds }, true) => Some((&bounds[..], scalars[0].1.site)),
            _ => None,
        })
    }
}

impl Emitter<'_> {
    pub(super) fn group(&mut self, group: Group<'_>) {
        for (statement, _) in
            group.statements.iter().filter(|it| matches!(it, (Stmt::Let(..), true)))
        {
            self.statement(statement);
        }
        let spell = self.spell;
        let each =
            |bounds: &[Bound]| Vec::from_iter(bounds.iter().map(|it| spell.operand(&it.holds())));
        let mut all = Vec::from_iter(group.checked_loads().flat_map(|(bounds, _)| each(bounds)));
        all.sort_unstable();
        all.dedup();
        line!(self, "if (!({})) {{", all.join(" & "));
        for (bounds, site) in group.checked_loads() {
            let check = self.check(FaultKind::Index, site);
            line!(self, "  inside({}, failed, {check});", each(bounds).join(" & "));
        }
        line!(self, "  goto fail;");
        line!(self, "}}");
        for statement in group.statements {
            match statement {
                (Stmt::Load { scalars, .. }, true) => self.load(scalars, &[]),
                (_, true) => {}
                (late, false) => self.in_turn(late),
            }
        }
    }
}
