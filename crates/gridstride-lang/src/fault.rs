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

impl Site {
    /// Where the `#[track_caller]` function around this was called.
    #[doc(hidden)]
    #[inline(always)]
    #[track_caller]
    pub fn caller() -> Self {
        let location = panic::Location::caller();
        Self { file: location.file(), line: location.line() }
    }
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
    /// It accessed an element while another thread did, and one of them wrote. Only `sim` sees
    /// this and the following.
    Race {
        /// What this thread did.
        access: AccessKind,
        /// What the other one did.
        earlier: AccessKind,
        /// Where the other one did it.
        earlier_site: Site,
    },
    /// It read shared memory, or part of a `Buffer::uninit`, that nothing had written.
    Unwritten,
    /// It accessed a pack whose address is no multiple of its size.
    Misaligned,
    /// It waits at a barrier that another thread of its block or grid does not reach.
    MissedBarrier,
    /// It came to a shuffle or a vote with a mask that lacks itself, or that has another lane which
    /// does not come there with the same mask.
    WrongMask,
    /// It shuffled with a width that is not a power of two up to 32.
    WrongWidth,
    /// Its shuffle read a lane that is not in the mask, or has left the kernel.
    AbsentLane,
    /// It waits for an atomic that no running thread will change.
    Deadlock,
}

/// What a thread does to an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum AccessKind {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
}

impl fmt::Display for AccessKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["read", "write", "atomic read", "atomic write"][*self as usize])
    }
}

/// A thread of a launch on a GPU, real or simulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId {
    /// Its block's number.
    pub block: usize,
    /// Its number in the block.
    pub thread: usize,
}

/// A failed check in a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// What failed.
    pub kind: FaultKind,
    /// Where.
    pub site: Site,
    /// The index and the length; or a range's start and end and the length; or the element, the
    /// mask, the width or the lane that is at fault. A GPU records none.
    pub values: Vec<u64>,
    /// On `sim`: the thread that failed, and then the other one, if two are involved.
    pub threads: Vec<ThreadId>,
}

impl Fault {
    #[doc(hidden)]
    pub fn new(kind: FaultKind, site: Site, values: Vec<u64>) -> Self {
        Self { kind, site, values, threads: Vec::new() }
    }

    #[doc(hidden)]
    pub fn by(self, threads: impl IntoIterator<Item = ThreadId>) -> Self {
        Self { threads: threads.into_iter().collect(), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.site)?;
        let value = self.values.first().unwrap_or(&0);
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
            (FaultKind::Race { access, earlier, earlier_site }, _) => write!(
                f,
                "this {access} of element {value} races with the {earlier} at {earlier_site}"
            ),
            (FaultKind::Unwritten, _) => write!(f, "element {value} has not been written"),
            (FaultKind::Misaligned, _) => write!(f, "the pack at element {value} is not aligned"),
            (FaultKind::MissedBarrier, _) => f.write_str("only some threads reach this barrier"),
            (FaultKind::WrongMask, _) => {
                write!(f, "the mask {value:#010x} is not the set of lanes that come here with it")
            }
            (FaultKind::WrongWidth, _) => {
                write!(f, "the width {value} is not a power of two up to 32")
            }
            (FaultKind::AbsentLane, _) => {
                write!(f, "this shuffle reads lane {value}, which takes no part in it")
            }
            (FaultKind::Deadlock, _) => f.write_str("this wait never ends"),
        }?;
        let name = |id: &ThreadId| format!("thread {} of block {}", id.thread, id.block);
        let threads: Vec<_> = self.threads.iter().map(name).collect();
        if threads.is_empty() { Ok(()) } else { write!(f, " ({})", threads.join(" and ")) }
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
