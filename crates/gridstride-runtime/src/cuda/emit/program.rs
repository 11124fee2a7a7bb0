//! What surrounds a kernel's statements: the prelude, the parameters and the arrays.

use gridstride_lang::fault::Fault;
use gridstride_lang::ir::{Access, Kernel, Param, Printer, Space, Stmt};

use super::expr::Speller;
use super::types::{Types, identifier};
use super::{Emitter, is_checked_load};

/// What the compiler is told about a kernel's launches.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub max_threads: usize,
    /// How many blocks must fit on a multiprocessor, which limits the registers of each thread.
    pub min_blocks: Option<usize>,
}

/// A whole program. After the kernel's parameters its function takes, as far as it needs them: a
/// fault cell and a tag for its checks; a counter for its grid's barriers; a log and a tag for its
/// lines.
pub struct Source {
    /// The name of its one function.
    pub symbol: String,
    pub text: String,
    pub can_fault: bool,
    /// What it means when the function reports 1, 2 and so on.
    pub checks: Vec<Fault>,
    pub has_grid_barrier: bool,
    /// What formats line 0, 1 and so on, and the number of its values.
    pub lines: Vec<(Printer, usize)>,
}

pub fn source(kernel: &Kernel, bounds: Bounds) -> Source {
    let has = |test: fn(&Stmt) -> bool| Stmt::any(&kernel.body, &test);
    let has_grid_barrier = has(|it| matches!(it, Stmt::GridBarrier(_)));
    let can_fault =
        has_grid_barrier || has(|it| is_checked_load(it) || matches!(it, Stmt::Check { .. }));
    let prints = has(|it| matches!(it, Stmt::Print { .. }));
    let has_atomics =
        has_grid_barrier || has(|it| matches!(it, Stmt::Atomic { .. } | Stmt::Fence(_)));
    let prelude = [
        (true, include_str!("prelude/scalars.cuh")),
        (can_fault, include_str!("prelude/faults.cuh")),
        (has(|it| matches!(it, Stmt::Warp { .. })), include_str!("prelude/lanes.cuh")),
        (has_atomics, include_str!("prelude/atomics.cuh")),
        (has_grid_barrier, include_str!("prelude/grid.cuh")),
        (prints, include_str!("prelude/print.cuh")),
    ];
    let extras = [
        (can_fault, "u64* fault, u64 fault_tag"),
        (has_grid_barrier, "u64* arrivals"),
        (prints, "u64* line_log, u64 line_tag"),
    ];

    let (types, symbol) = (Types::default(), format!("{}_kernel", identifier(kernel.name)));
    let mut emitter = Emitter::new(Speller { names: &kernel.names, types: &types }, can_fault);
    emitter.head(kernel, &symbol, bounds, &needed(&extras));
    if has_grid_barrier {
        line!(emitter, "  u64 expected_arrivals = 0;");
    }
    emitter.body(&kernel.body);
    let text = format!("{}\n{}{}", needed(&prelude).join("\n"), types.definitions(), emitter.text);
    Source {
        symbol,
        text,
        can_fault,
        checks: emitter.checks,
        has_grid_barrier,
        lines: emitter.lines,
    }
}

fn needed(parts: &[(bool, &'static str)]) -> Vec<&'static str> {
    parts.iter().filter(|(is_needed, _)| *is_needed).map(|(_, part)| *part).collect()
}

impl Emitter<'_> {
    fn head(&mut self, kernel: &Kernel, symbol: &str, bounds: Bounds, extras: &[&str]) {
        let spell = self.spell;
        let declare = |param: &Param| match *param {
            Param::Scalar(var) => spell.declaration(var),
            Param::Buffer { pointer, len, access } => {
                let restrict = if access == Access::Shared { "" } else { " __restrict__" };
                let (ty, name) = (spell.types.name(pointer.ty), spell.var(pointer));
                format!("{ty}{restrict} {name}, {}", spell.declaration(len))
            }
            Param::Scratch { pointer, len } => {
                format!("u32 {}_offset, {}", spell.var(pointer), spell.declaration(len))
            }
        };
        let params =
            kernel.params.iter().map(declare).chain(extras.iter().map(|it| (*it).to_owned()));
        let blocks = bounds.min_blocks.map(|blocks| format!(", {blocks}")).unwrap_or_default();
        let threads = bounds.max_threads;
        line!(self, "extern \"C\" __global__ void __launch_bounds__({threads}{blocks}) {symbol}(");
        line!(self, "    {}) {{", Vec::from_iter(params).join(",\n    "));

        for param in &kernel.params {
            if let Param::Scratch { pointer, .. } = *param {
                let (ty, name) = (spell.types.name(pointer.ty), spell.var(pointer));
                line!(self, "  {ty} {name} = ({ty})(scratch + {name}_offset);");
            }
        }
        kernel.body.iter().for_each(|statement| self.declare_arrays(statement));
    }

    /// Arrays go first, since a pointer to a constant's elements may outlive the block that names it.
    fn declare_arrays(&mut self, statement: &Stmt) {
        if let Stmt::Array { pointer, len, space } = *statement {
            let element = pointer.ty.element();
            let (ty, name) = (self.spell.types.element(element), self.spell.var(pointer));
            // A pack may start at the first element, and an atomic takes the word around the last.
            let (align, len) = (element.align.max(16), len.max(1));
            match space {
                Space::Block => {
                    let len = len.next_multiple_of(4_usize.div_ceil(element.size.max(1)));
                    line!(self, "  __shared__ __align__({align}) {ty} {name}[{len}];");
                }
                Space::Thread => line!(self, "  __align__({align}) {ty} {name}[{len}];"),
            }
        }
        statement.children().for_each(|child| self.declare_arrays(child));
    }

    fn body(&mut self, body: &[Stmt]) {
        if self.can_fault {
            line!(self, "  u32 failed = 0, spins = 0;\n  {{");
            self.depth += 1;
            self.indented(body, Self::look_at_note);
            self.depth -= 1;
            line!(self, "  }}\n  return;\nfail:\n  report(fault, fault_tag + failed);");
        } else {
            self.indented(body, |_| ());
        }
        line!(self, "}}");
    }
}
