//! Notices when the elements of a recorded array go where nothing records what becomes of them.

use std::cell::Cell;

use super::step::records;
use crate::array::{Array, Result, ensure};

/// What a thread makes of that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Escapes {
    Ignored,
    /// Those to other libraries are errors, since the function that runs is being differentiated.
    Refused,
    /// A user's gradient runs, which after one cannot be differentiated again.
    Watched,
    Seen,
}

thread_local!(static ESCAPES: Cell<Escapes> = const { Cell::new(Escapes::Ignored) });

impl Escapes {
    /// Runs `work` in this state, and also returns the one that it ends in.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> (T, Self) {
        struct Restore(Escapes);

        impl Drop for Restore {
            fn drop(&mut self) {
                ESCAPES.set(self.0);
            }
        }

        let _restore = Restore(ESCAPES.replace(self));
        (work(), ESCAPES.get())
    }
}

/// Notes that the gradient that is being computed uses values whose history is lost.
pub fn note_lost_history() {
    if ESCAPES.get() == Escapes::Watched {
        ESCAPES.set(Escapes::Seen);
    }
}

/// For a kernel's read, or a copy to the host.
#[inline]
pub fn note_escape(array: &Array) {
    if records([array]) {
        note_lost_history();
    }
}

/// For memory that another library gets.
pub fn note_export(array: &Array) -> Result<()> {
    ensure!(
        ESCAPES.get() != Escapes::Refused || !records([array]),
        Gradient,
        "grad: another library cannot compute with an array that is being differentiated: use our \
         functions, or a custom gradient, or `detach` it"
    );
    note_escape(array);
    Ok(())
}
