//! From the IR to CUDA C that a person can read.
//!
//! A thread that fails a check reports it and leaves the kernel. A failed *read* only takes a note,
//! which is looked at before the thread next does anything that others could see or that could take
//! long. So reads stay free of branches, and can overlap. Neighbouring reads share one check.

macro_rules! line {
    ($emitter:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $emitter.text += &format!("{:indent$}{line}\n", "", indent = 2 * $emitter.depth);
    }};
}

mod expr;
mod groups;
mod program;
mod together;
mod types;

use gridstride_lang::fault::{Fault, FaultKind, Site};
use gridstride_lang::ir::{Address, Bound, Expr, Label, Op, Printer, Stmt, Var};

use expr::Speller;
use groups::Group;
pub use program::{Bounds, Source, source};

/// A loop with constant bounds is unrolled if that makes at most this many copies of a statement.
const MAX_COPIES: u64 = 64;

fn is_checked_load(statement: &Stmt) -> bool {
    matches!(statement, Stmt::Load { bounds, .. } if !bounds.is_empty())
}

/// The number of steps, if `statement` is a loop with constant bounds.
fn steps(statement: &Stmt) -> Option<u64> {
    let Stmt::For { start, end, .. } = statement else { return None };
    Some(end.as_const()?.wrapping_sub(start.as_const()?))
}

/// How many copies of its innermost statements there are, if all constant loops are unrolled.
fn copies(statement: &Stmt) -> u64 {
    let inner = statement.children().map(copies).max().unwrap_or(1);
    inner.saturating_mul(steps(statement).unwrap_or(1))
}

fn is_unrolled(statement: &Stmt) -> bool {
    matches!(statement, Stmt::For { unroll: None, .. })
        && steps(statement).is_some()
        && copies(statement) <= MAX_COPIES
}

/// Whether a thread may run `statement` with the note of a failed read still unseen.
fn is_harmless(statement: &Stmt) -> bool {
    use Stmt::{Array, Assign, Block, Declare, If, Let};
    matches!(statement, Let(..) | Declare(_) | Assign(..) | Array { .. } | If { .. } | Block { .. })
        || is_checked_load(statement)
        || is_unrolled(statement)
}

/// An enclosing loop, and the jumps to it that C's `break` and `continue` cannot express.
struct Loop {
    label: Label,
    is_left_by_goto: bool,
    is_continued_by_goto: bool,
    /// Whether it has no counter, and so may be waiting for another thread.
    may_wait: bool,
    is_unrolled: bool,
}

struct Emitter<'a> {
    spell: Speller<'a>,
    text: String,
    depth: usize,
    can_fault: bool,
    checks: Vec<Fault>,
    lines: Vec<(Printer, usize)>,
    /// Whether a read may have failed since the note was last looked at.
    has_note: bool,
    loops: Vec<Loop>,
}

impl<'a> Emitter<'a> {
    fn new(spell: Speller<'a>, can_fault: bool) -> Self {
        let (text, checks, lines, loops) = Default::default();
        Self { spell, text, depth: 0, can_fault, checks, lines, has_note: false, loops }
    }

    /// Writes `body` one level deeper, and then whatever `finish` adds.
    fn indented(&mut self, mut body: &[Stmt], finish: impl FnOnce(&mut Self)) {
        self.depth += 1;
        while let [statement, rest @ ..] = body {
            // In an unrolled loop, a branch would come between the loads of its steps.
            if !self.loops.last().is_some_and(|it| it.is_unrolled)
                && let Some(group) = Group::at_start_of(body)
            {
                body = &body[group.len()..];
                self.group(group);
                continue;
            }
            self.in_turn(statement);
            body = rest;
        }
        finish(self);
        self.depth -= 1;
    }

    /// Writes `statement` so that it does no harm after a failed read.
    fn in_turn(&mut self, statement: &Stmt) {
        if !is_harmless(statement) {
            self.look_at_note();
        }
        self.statement(statement);
    }

    fn look_at_note(&mut self) {
        if std::mem::take(&mut self.has_note) {
            line!(self, "if (failed) goto fail;");
        }
    }

    /// The number of a new check.
    fn check(&mut self, kind: FaultKind, site: Site) -> usize {
        self.checks.push(Fault::new(kind, site, Vec::new()));
        self.checks.len()
    }

    fn define(&mut self, var: Var, value: &str) {
        line!(self, "{} = {value};", self.spell.declaration(var));
    }

    fn statement(&mut self, statement: &Stmt) {
        let spell = self.spell;
        match statement {
            Stmt::Let(var, value) => self.define(*var, &spell.expr(value)),
            Stmt::Declare(var) => line!(self, "{};", spell.declaration(*var)),
            Stmt::Assign(var, value) => line!(self, "{} = {};", spell.var(*var), spell.expr(value)),
            Stmt::Array { .. } => {}
            Stmt::Load { scalars, bounds } => self.load(scalars, bounds),
            Stmt::Store { to, value } => {
                line!(self, "{} = {};", spell.element(to), spell.expr(value))
            }
            Stmt::LoadPack { results, from } => {
                let pack = format!("{}_pack", spell.var(results[0]));
                let ty = spell.types.element(from.pointer.ty().element());
                line!(
                    self,
                    "auto {pack} = *(Pack<{ty}, {}>*)&{};",
                    results.len(),
                    spell.element(from)
                );
                for (position, result) in results.iter().enumerate() {
                    self.define(*result, &format!("{pack}.items[{position}]"));
                }
            }
            Stmt::LoadOnce { result, from } => {
                self.define(*result, &format!("load_once(&{})", spell.element(from)))
            }
            Stmt::StorePack { to, values } => {
                let values: Vec<_> = values.iter().map(|value| spell.expr(value)).collect();
                let ty = spell.types.element(to.pointer.ty().element());
                let pack = format!("Pack<{ty}, {}>", values.len());
                let (to, values) = (spell.element(to), values.join(", "));
                line!(self, "store_pack(&{to}, {pack}{{{{{values}}}}});");
            }
            Stmt::Prefetch(at) => line!(self, "prefetch(&{});", spell.element(at)),
            Stmt::StartLoads => line!(self, "start_loads();"),
            Stmt::Check { holds, kind, site, .. } => {
                let check = self.check(*kind, *site);
                line!(self, "if (!{}) {{ failed = {check}; goto fail; }}", spell.operand(holds));
            }
            Stmt::Print { printer, values } => {
                let number = self.lines.len();
                self.lines.push((*printer, values.len()));
                let values: String =
                    values.iter().map(|it| format!(", {}", spell.expr(it))).collect();
                line!(self, "print(line_log, line_tag + {number}{values});");
            }
            Stmt::If { condition, then, otherwise } => self.branch(condition, then, otherwise),
            Stmt::Block { label, body } => {
                line!(self, "{{");
                self.indented(body, |_| ());
                line!(self, "}} end{}:;", label.0);
            }
            Stmt::Loop { label, body } => self.repeat("for (;;)", *label, body, statement),
            Stmt::For { label, counter, start, end, step, unroll, body } => {
                let (declaration, counter) = (spell.declaration(*counter), spell.var(*counter));
                let (start, end, step) = (spell.expr(start), spell.operand(end), spell.expr(step));
                let head = format!(
                    "for ({declaration} = {start}; {counter} < {end}; {counter} += {step})"
                );
                if let Some(copies) = unroll {
                    line!(self, "#pragma unroll {copies}");
                }
                self.repeat(&head, *label, body, statement);
            }
            Stmt::Break(label) | Stmt::Continue(label) => {
                self.jump(*label, matches!(statement, Stmt::Break(_)))
            }
            Stmt::Barrier(_) if self.can_fault => {
                line!(self, "if (barrier_finds_fault(fault)) return;")
            }
            Stmt::Barrier(_) => line!(self, "__syncthreads();"),
            Stmt::GridBarrier(_) => {
                line!(
                    self,
                    "if (grid_barrier_finds_fault(fault, arrivals, expected_arrivals)) return;"
                );
            }
            Stmt::Warp { result, mask, exchange, .. } => self.exchange(*result, mask, exchange),
            Stmt::Atomic { result, at, op, order } => self.atomic(*result, at, op, *order),
            Stmt::Fence(order) => self.fence(*order),
        }
    }

    fn load(&mut self, scalars: &[(Var, Address)], bounds: &[Bound]) {
        let spell = self.spell;
        let holds = bounds.iter().map(Bound::holds).reduce(|a, b| Expr::op(Op::And, [a, b]));
        let Some(holds) = holds else {
            return scalars.iter().for_each(|(var, from)| self.define(*var, &spell.element(from)));
        };
        let check = self.check(FaultKind::Index, scalars[0].1.site);
        scalars.iter().for_each(|(var, _)| self.define(*var, "{}"));
        let loads = scalars
            .iter()
            .map(|(var, from)| format!("{} = {}", spell.var(*var), spell.element(from)));
        let loads = Vec::from_iter(loads).join(", ");
        line!(self, "if (inside({}, failed, {check})) {loads};", spell.expr(&holds));
        self.has_note = true;
    }

    fn branch(&mut self, condition: &Expr, then: &[Stmt], otherwise: &[Stmt]) {
        let before = self.has_note;
        line!(self, "if ({}) {{", self.spell.expr(condition));
        self.indented(then, |_| ());
        let after_then = std::mem::replace(&mut self.has_note, before);
        if !otherwise.is_empty() {
            line!(self, "}} else {{");
            self.indented(otherwise, |_| ());
        }
        line!(self, "}}");
        self.has_note |= after_then;
    }

    fn repeat(&mut self, head: &str, label: Label, body: &[Stmt], whole: &Stmt) {
        let (is_unrolled, may_wait) = (is_unrolled(whole), matches!(whole, Stmt::Loop { .. }));
        // An unrolled loop is short, so a note may ride from one step to the next.
        let carries_note = is_unrolled && (self.has_note || Stmt::any(body, &is_checked_load));
        let skips = Stmt::any(body, &|it| matches!(it, Stmt::Continue(target) if *target == label));
        if is_unrolled {
            line!(self, "#pragma unroll");
        }
        // A `goto` must not pass a declaration, so a body that may be skipped gets its own braces.
        line!(self, "{head} {}", if skips { "{ {" } else { "{" });
        self.loops.push(Loop {
            label,
            is_left_by_goto: false,
            is_continued_by_goto: false,
            may_wait,
            is_unrolled,
        });
        self.has_note = carries_note;
        self.indented(body, |emitter| {
            if !carries_note {
                emitter.look_at_note();
            }
        });
        self.has_note = carries_note;
        let jumps = self.loops.pop().expect("pushed above");
        let next =
            if jumps.is_continued_by_goto { format!("next{}:; ", label.0) } else { String::new() };
        let end = if jumps.is_left_by_goto { format!(" end{}:;", label.0) } else { String::new() };
        line!(self, "{}{next}}}{end}", if skips { "} " } else { "" });
    }

    fn jump(&mut self, label: Label, leaves: bool) {
        if self.loops.last().is_some_and(|innermost| innermost.label == label) {
            return line!(self, "{};", if leaves { "break" } else { "continue" });
        }
        if let Some(outer) = self.loops.iter_mut().find(|outer| outer.label == label) {
            outer.is_left_by_goto |= leaves;
            outer.is_continued_by_goto |= !leaves;
        }
        line!(self, "goto {}{};", if leaves { "end" } else { "next" }, label.0);
    }
}

#[cfg(test)]
mod tests;
