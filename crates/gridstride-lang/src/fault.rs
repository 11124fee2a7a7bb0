//! What stops a kernel's thread, and how that happens when the kernel runs natively.

use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};

/// A line of a kernel's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The file, as `file!()` gives it.
    pub file: &'static str,
    /// The line, counted from 1.
    pub line: u32,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// What a thread did wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// It indexed beyond the end of a slice or an array.
    Index,
    /// It sliced with a range that is reversed or too long.
    Range,
    /// It divided an integer by zero.
    DivisionByZero,
    /// It failed the assertion with this text.
    Assertion(&'static str),
    /// It waits for something that cannot happen.
    Deadlock,
}

/// A failed check in a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// What failed.
    pub kind: FaultKind,
    /// Where.
    pub site: Site,
    /// The index and the length, or a range's start and end and the length. A GPU records none.
    pub values: Vec<u64>,
}

impl Fault {
    #[doc(hidden)]
    pub fn new(kind: FaultKind, site: Site, values: Vec<u64>) -> Self {
        Self { kind, site, values }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.site)?;
        match (self.kind, &self.values[..]) {
            (FaultKind::Index, [index, len]) => {
                write!(f, "index {index} is out of bounds for length {len}")
            }
            (FaultKind::Range, [start, end, len]) => {
                write!(f, "range {start}..{end} is out of bounds for length {len}")
            }
            (FaultKind::Index, _) => f.write_str("index is out of bounds (`sim` shows the values)"),
            (FaultKind::Range, _) => f.write_str("range is out of bounds (`sim` shows the values)"),
            (FaultKind::DivisionByZero, _) => f.write_str("integer division by zero"),
            (FaultKind::Assertion(text), _) => write!(f, "assertion failed: {text}"),
            (FaultKind::Deadlock, _) => f.write_str("waits for threads that never arrive"),
        }
    }
}

impl std::error::Error for Fault {}

thread_local! {
    /// Whether a fault on this thread ends in [`catch`].
    static IN_LAUNCH: Cell<bool> = const { Cell::new(false) };
}

/// Stops the running kernel. In a device function that host code called, it is an ordinary panic.
#[cold]
#[inline(never)]
pub(crate) fn raise<const N: usize>(kind: FaultKind, site: &Site, values: [usize; N]) -> ! {
    let fault = Fault::new(kind, *site, values.map(|value| value as u64).to_vec());
    if IN_LAUNCH.get() {
        // Unlike `panic!`, this prints nothing.
        panic::resume_unwind(Box::new(fault))
    }
    panic!("{fault}")
}

/// Declares that this thread runs nothing but kernels, and passes its unwinding on to [`catch`].
pub fn enlist_thread() {
    IN_LAUNCH.set(true);
}

/// Runs native kernel code, and turns a fault into an error.
pub fn catch<R>(run: impl FnOnce() -> R) -> Result<R, Fault> {
    let outer = IN_LAUNCH.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(run));
    IN_LAUNCH.set(outer);
    outcome.map_err(|payload| match payload.downcast() {
        Ok(fault) => *fault,
        Err(payload) => panic::resume_unwind(payload),
    })
}
