//! Lets the second run of a checkpoint draw the random numbers of its first.

use std::cell::RefCell;

/// A generator's seed, and its position.
pub type Draw = [u64; 2];

/// One for each checkpoint whose function this thread is in, the innermost last.
enum Log {
    Noting(Vec<Draw>),
    Repeating(std::vec::IntoIter<Draw>),
}

thread_local!(static LOGS: RefCell<Vec<Log>> = const { RefCell::new(Vec::new()) });

/// Takes its log away again, also if the function panics.
struct Entered;

impl Entered {
    fn new(log: Log) -> Self {
        LOGS.with_borrow_mut(|logs| logs.push(log));
        Self
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        LOGS.with_borrow_mut(Vec::pop);
    }
}

/// Runs `work`, and also returns what it has drawn.
pub fn noting<T>(work: impl FnOnce() -> T) -> (T, Vec<Draw>) {
    let (_entered, result) = (Entered::new(Log::Noting(Vec::new())), work());
    LOGS.with_borrow_mut(|logs| match logs.last_mut() {
        Some(Log::Noting(draws)) => (result, std::mem::take(draws)),
        _ => unreachable!("inner logs are gone"),
    })
}

/// Runs `work`, which gets these draws again, and moves no generator for them.
pub fn repeating<T>(draws: Vec<Draw>, work: impl FnOnce() -> T) -> T {
    let _entered = Entered::new(Log::Repeating(draws.into_iter()));
    work()
}

/// Whether this thread computes again what has had its effects already.
pub fn is_repeating() -> bool {
    LOGS.with_borrow(|logs| logs.iter().any(|it| matches!(it, Log::Repeating(_))))
}

/// The next draw: a repeated one, or else a `fresh` one.
pub fn next(fresh: impl FnOnce() -> Draw) -> Draw {
    LOGS.with_borrow_mut(|logs| {
        let mut noting = Vec::new();
        let repeated = logs.iter_mut().rev().find_map(|log| match log {
            Log::Noting(draws) => {
                noting.push(draws);
                None
            }
            Log::Repeating(draws) => Some(draws.next()),
        });
        let draw = repeated.flatten().unwrap_or_else(fresh);
        noting.into_iter().for_each(|draws| draws.push(draw));
        draw
    })
}
