//! From the IR to CUDA C that a person can read.
//!
//! A thread that fails a check reports it and leaves the kernel. A failed *read* only takes a note,
//! which is looked at before the thread next does anything that others could see or that could take
//! long. So reads stay free of branches, and can overlap.

mod expr;

use std::fmt::Write;

use gridstride_lang::fault::{Fault, FaultKind, Site};
use gridstride_lang::ir::{Access, Atomic, Expr, Kernel, Label, Param, Space, Stmt, Var};

use expr::{Speller, identifier, type_name};

const PRELUDE: &str = include_str!("prelude.cuh");
/// A loop with constant bounds is unrolled if that makes at most this many copies of a statement.
const MAX_COPIES: u64 = 64;

/// A whole program.
pub struct Source {
    /// The name of its one function.
    pub symbol: String,
    pub text: String,
    /// What it means when the function reports 1, 2 and so on.
    pub checks: Vec<Fault>,
}

pub fn source(kernel: &Kernel, max_threads: usize) -> Source {
    let can_fault =
        Stmt::any(&kernel.body, &|it| is_checked_load(it) || matches!(it, Stmt::Check { .. }));
    let mut emitter = Emitter {
        spell: Speller { names: &kernel.names },
        text: String::new(),
        depth: 0,
        can_fault,
        checks: Vec::new(),
        has_note: false,
        loops: Vec::new(),
    };
    let symbol = format!("{}_kernel", identifier(kernel.name));
    emitter.function(kernel, &symbol, max_threads);
    Source { symbol, text: format!("{PRELUDE}\n{}", emitter.text), checks: emitter.checks }
}

fn is_checked_load(statement: &Stmt) -> bool {
    matches!(statement, Stmt::Load { bound: Some(_), .. })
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
    steps(statement).is_some() && copies(statement) <= MAX_COPIES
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
}

struct Emitter<'a> {
    spell: Speller<'a>,
    text: String,
    depth: usize,
    can_fault: bool,
    checks: Vec<Fault>,
    /// Whether a read may have failed since the note was last looked at.
    has_note: bool,
    loops: Vec<Loop>,
}

macro_rules! line {
    ($emitter:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        _ = writeln!($emitter.text, "{:indent$}{line}", "", indent = 2 * $emitter.depth);
    }};
}

impl Emitter<'_> {
    fn function(&mut self, kernel: &Kernel, symbol: &str, max_threads: usize) {
        let spell = self.spell;
        let declare = |param: &Param| match *param {
            Param::Scalar(var) => spell.declaration(var),
            Param::Buffer { pointer, len, access } => {
                let restrict = if access == Access::Shared { "" } else { " __restrict__" };
                format!(
                    "{}{restrict} {}, {}",
                    type_name(pointer.ty),
                    spell.var(pointer),
                    spell.declaration(len)
                )
            }
        };
        let mut params: Vec<_> = kernel.params.iter().map(declare).collect();
        params.extend(self.can_fault.then(|| "u64* fault, u64 fault_tag".to_owned()));
        line!(self, "extern \"C\" __global__ void __launch_bounds__({max_threads}) {symbol}(");
        line!(self, "    {}) {{", params.join(",\n    "));
        kernel.body.iter().for_each(|statement| self.declare_arrays(statement));
        if self.can_fault {
            line!(self, "  u32 failed = 0, spins = 0;\n  {{");
            self.depth += 1;
            self.indented(&kernel.body, Self::look_at_note);
            self.depth -= 1;
            line!(self, "  }}\n  return;\nfail:\n  report(fault, fault_tag + failed);");
        } else {
            self.indented(&kernel.body, |_| ());
        }
        line!(self, "}}");
    }

    /// Arrays go first, since a pointer to a constant's elements may outlive the block that names it.
    fn declare_arrays(&mut self, statement: &Stmt) {
        if let Stmt::Array { pointer, len, space } = *statement {
            let space = if space == Space::Block { "__shared__ " } else { "" };
            let (element, name) = (pointer.ty.scalar(), self.spell.var(pointer));
            line!(self, "  {space}{element} {name}[{}];", len.max(1));
        }
        statement.children().for_each(|child| self.declare_arrays(child));
    }

    /// Writes `body` one level deeper, and then whatever `finish` adds.
    fn indented(&mut self, body: &[Stmt], finish: impl FnOnce(&mut Self)) {
        self.depth += 1;
        for statement in body {
            if !is_harmless(statement) {
                self.look_at_note();
            }
            self.statement(statement);
        }
        finish(self);
        self.depth -= 1;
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
            Stmt::Load { result, from, bound: None } => self.define(*result, &spell.element(from)),
            Stmt::Load { result, from, bound: Some(len) } => {
                let check = self.check(FaultKind::Index, from.site);
                let [pointer, index, len] =
                    [&from.pointer, &from.index, len].map(|it| spell.expr(it));
                self.define(
                    *result,
                    &format!("checked_load({pointer}, {index}, {len}, failed, {check})"),
                );
                self.has_note = true;
            }
            Stmt::Store { to, value } => {
                line!(self, "{} = {};", spell.element(to), spell.expr(value))
            }
            Stmt::LoadPack { results, from } => {
                let (pack, ty) = (format!("{}_pack", spell.var(results[0])), from.element());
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
            Stmt::StorePack { to, values } => {
                let values: Vec<_> = values.iter().map(|value| spell.expr(value)).collect();
                let pack = format!("Pack<{}, {}>", to.element(), values.len());
                line!(self, "*({pack}*)&{} = {{{{{}}}}};", spell.element(to), values.join(", "));
            }
            Stmt::Check { holds, kind, site, .. } => {
                let check = self.check(*kind, *site);
                line!(self, "if (!{}) {{ failed = {check}; goto fail; }}", spell.operand(holds));
            }
            Stmt::If { condition, then, otherwise } => self.branch(condition, then, otherwise),
            Stmt::Block { label, body } => {
                line!(self, "{{");
                self.indented(body, |_| ());
                line!(self, "}} end{}:;", label.0);
            }
            Stmt::Loop { label, body } => self.repeat("for (;;)", *label, body, false),
            Stmt::For { label, counter, start, end, step, body } => {
                let (declaration, counter) = (spell.declaration(*counter), spell.var(*counter));
                let (start, end, step) = (spell.expr(start), spell.operand(end), spell.expr(step));
                let head = format!(
                    "for ({declaration} = {start}; {counter} < {end}; {counter} += {step})"
                );
                self.repeat(&head, *label, body, is_unrolled(statement));
            }
            Stmt::Break(label) | Stmt::Continue(label) => {
                self.jump(*label, matches!(statement, Stmt::Break(_)))
            }
            Stmt::Barrier(_) if self.can_fault => {
                line!(self, "if (barrier_finds_fault(fault)) return;")
            }
            Stmt::Barrier(_) => line!(self, "__syncthreads();"),
            Stmt::ShuffleXor { result, value, bits, .. } => {
                self.define(
                    *result,
                    &format!("shuffle_xor({}, {})", spell.expr(value), spell.expr(bits)),
                );
            }
            Stmt::Atomic { result, at, access } => {
                let cell = spell.element(at);
                let call = match access {
                    Atomic::Acquire => format!("load_acquire(&{cell})"),
                    Atomic::ReleaseAdd(it) => format!("add_release(&{cell}, {})", spell.expr(it)),
                    Atomic::AcquireReleaseAdd(it) => {
                        format!("add_acquire_release(&{cell}, {})", spell.expr(it))
                    }
                };
                self.define(*result, &call);
                // It may be waiting for a thread that has left. Looking every time would slow the wait.
                if self.can_fault && matches!(access, Atomic::Acquire) {
                    line!(self, "if (++spins % 1024 == 0 && is_reported(fault)) return;");
                }
            }
        }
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

    fn repeat(&mut self, head: &str, label: Label, body: &[Stmt], is_unrolled: bool) {
        // An unrolled loop is short, so a note may ride from one step to the next.
        let carries_note = is_unrolled && (self.has_note || Stmt::any(body, &is_checked_load));
        let skips = Stmt::any(body, &|it| matches!(it, Stmt::Continue(target) if *target == label));
        if is_unrolled {
            line!(self, "#pragma unroll");
        }
        // A `goto` must not pass a declaration, so a body that may be skipped gets its own braces.
        line!(self, "{head} {}", if skips { "{ {" } else { "{" });
        self.loops.push(Loop { label, is_left_by_goto: false, is_continued_by_goto: false });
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
