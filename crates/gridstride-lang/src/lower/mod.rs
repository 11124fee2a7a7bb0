//! From syntax trees to the IR.
//!
//! Lowering runs a kernel abstractly. Structs, references and closures are known while it runs and
//! dissolve; operations on scalars are written down. rustc has checked the types, so a value has the
//! wrong shape only where the code means something that its syntax does not show.

mod arrays;
mod calls;
mod control;
mod effects;
mod loops;
mod memory;
mod nodes;
mod value;

pub use value::{Location, Slice, Value};

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};

use crate::ScalarType;
use crate::element::ElementType;
use crate::fault::Site;
use crate::ir::{self, Access, Expr, IndexRange, Kernel, Label, Param, Position, Stmt, Type, Var};

/// A kernel that rustc accepts and a GPU cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("near {site}: {message}")]
pub struct LowerError {
    site: Site,
    message: String,
}

/// Why an expression has no value.
pub enum Stop {
    /// Control never gets past it.
    Diverged,
    /// It cannot be lowered.
    Failed(LowerError),
}

/// The outcome of lowering an expression.
pub type Lowered<T = Value> = Result<T, Stop>;

/// A value does not have the shape that its type promised.
struct Mismatch;

const MISMATCH: &str = "this is outside the kernel language. The usual causes are a `Deref` of \
    your own, a call of a plain function whose name is capitalised, and a reference that is \
    reassigned or copied from";

/// Abandons the kernel. Any access to a value can come to this, so it unwinds to
/// [`Builder::kernel`], where a `Result` would burden them all.
fn mismatch() -> ! {
    panic::resume_unwind(Box::new(Mismatch))
}

/// A kernel under construction.
pub struct Builder {
    params: Vec<Param>,
    names: Vec<String>,
    ranges: Vec<IndexRange>,
    /// The innermost open list of statements.
    statements: Vec<Stmt>,
    labels: usize,
    /// How many assignments to variables have been written down.
    assignments: usize,
    /// The enclosing loops, innermost last.
    loops: Vec<control::Exit>,
    /// The functions and closures being inlined, innermost last.
    functions: Vec<control::Exit>,
    site: Site,
    /// The number of threads in a block, if all launches have the same.
    threads: Option<u32>,
    /// Whether all threads of a block run this code with the same values, in place of one thread.
    is_sequential: bool,
    /// The bits of the fixed arguments that have yet to be declared.
    fixed: VecDeque<u64>,
    is_fixing: bool,
}

impl Builder {
    /// Makes the kernel whose parameters and body `build` writes down, given the bits of its
    /// [`Fixed`](crate::param::Fixed) arguments.
    pub fn kernel(
        name: &'static str,
        threads: Option<u32>,
        fixed: &[u64],
        build: impl FnOnce(&mut Self) -> Lowered,
    ) -> Result<Kernel, LowerError> {
        let mut builder = Self {
            params: Vec::new(),
            names: Vec::new(),
            ranges: Vec::new(),
            statements: Vec::new(),
            labels: 0,
            assignments: 0,
            loops: Vec::new(),
            functions: Vec::new(),
            site: Site { file: name, line: 0 },
            threads,
            is_sequential: false,
            fixed: fixed.iter().copied().collect(),
            is_fixing: false,
        };
        let outcome = match panic::catch_unwind(AssertUnwindSafe(|| build(&mut builder))) {
            Ok(outcome) => outcome,
            Err(payload) if payload.is::<Mismatch>() => builder.fail(MISMATCH),
            Err(payload) => panic::resume_unwind(payload),
        };
        if let Err(Stop::Failed(error)) = outcome {
            return Err(error);
        }
        let Self { params, names, ranges, statements: body, site, .. } = builder;
        let kernel = Kernel { name, params, names, ranges, body };
        match ir::verify(&kernel) {
            Ok(()) => Ok(kernel),
            Err(rule) => Err(LowerError { site, message: format!("invalid IR: {rule}") }),
        }
    }

    /// A copy of `index`, which the caller promises to lie in `start..end` from here on.
    pub fn within(&mut self, index: Expr, start: Expr, end: Expr) -> Expr {
        let copy = self.var("index", Type::INDEX, false);
        self.push(Stmt::Let(copy, index));
        self.ranges.push(IndexRange { index: copy, start, end });
        Expr::Var(copy)
    }

    /// Says whether the scalar parameters that follow are fixed, and returns what held before.
    pub(crate) fn set_fixing(&mut self, is_fixing: bool) -> bool {
        std::mem::replace(&mut self.is_fixing, is_fixing)
    }

    /// Adds a scalar parameter.
    pub fn scalar_param(&mut self, name: &str, ty: ScalarType) -> Expr {
        if self.is_fixing {
            return Expr::Const(ty, self.fixed.pop_front().expect("each was bound"));
        }
        let var = self.var(name, Type::Scalar(ty), false);
        self.params.push(Param::Scalar(var));
        Expr::Var(var)
    }

    /// Adds a buffer parameter.
    pub fn buffer_param(
        &mut self,
        name: &str,
        element: &'static ElementType,
        access: Access,
    ) -> Slice {
        self.slice_param(name, element, |pointer, len| Param::Buffer { pointer, len, access })
    }

    /// Adds a parameter for memory that a block shares.
    pub fn scratch_param(&mut self, name: &str, element: &'static ElementType) -> Slice {
        self.slice_param(name, element, |pointer, len| Param::Scratch { pointer, len })
    }

    fn slice_param(
        &mut self,
        name: &str,
        element: &'static ElementType,
        param: impl FnOnce(Var, Var) -> Param,
    ) -> Slice {
        let pointer = self.var(name, Type::Pointer(element), false);
        let len = self.var(&format!("{name}.len"), Type::INDEX, false);
        self.params.push(param(pointer, len));
        Slice { pointer: Expr::Var(pointer), len: Expr::Var(len) }
    }

    /// The parameters so far.
    pub fn params(&self) -> &[Param] {
        &self.params
    }

    /// What a declared parameter is at `index`.
    pub fn at_index(&mut self, param: &Value, index: &[Value]) -> Lowered {
        match param {
            Value::Callback(resolve) => resolve(self, index),
            Value::Record(fields) => {
                let fields = fields.iter().map(|(name, it)| Ok((*name, self.at_index(it, index)?)));
                fields.collect::<Lowered<_>>().map(Value::Record)
            }
            other => Ok(other.clone()),
        }
    }

    /// A thread's place in its launch.
    pub fn position(&self, position: Position) -> Expr {
        match (position, self.threads) {
            (Position::Threads, Some(threads)) => Expr::constant(threads),
            _ => Expr::Position(position),
        }
    }

    /// Names a new variable, for a statement to define.
    pub fn var(&mut self, name: &str, ty: Type, mutable: bool) -> Var {
        self.names.push(name.to_owned());
        Var { id: self.names.len() - 1, ty, mutable }
    }

    /// Appends a statement.
    pub fn push(&mut self, statement: Stmt) {
        self.assignments += usize::from(matches!(statement, Stmt::Assign(..)));
        self.statements.push(statement);
    }

    /// The line that is being lowered.
    pub fn site(&self) -> Site {
        self.site
    }

    /// Gives up, with advice for the user.
    pub fn fail<T>(&self, message: &str) -> Lowered<T> {
        Err(Stop::Failed(LowerError { site: self.site, message: message.to_owned() }))
    }

    fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    /// Collects what `build` writes down in a list of its own. The value is `None` if it diverges.
    fn nested<T>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Lowered<T>,
    ) -> Lowered<(Option<T>, Vec<Stmt>)> {
        let outer = std::mem::take(&mut self.statements);
        let outcome = build(self);
        let inner = std::mem::replace(&mut self.statements, outer);
        match outcome {
            Ok(value) => Ok((Some(value), inner)),
            Err(Stop::Diverged) => Ok((None, inner)),
            Err(failure) => Err(failure),
        }
    }
}
