//! Refuses a closure that is used after one of its variables has been assigned.
//!
//! Rust allows that where the closure took the old value, or what it points to. Lowering cannot
//! see which closures do, unless they say `move`, and would give them the new value.

/// The closures in scope that are bound by `let` and do not say `move`. Variables are positions.
#[derive(Default)]
pub struct Captures(Vec<Closure>);

struct Closure {
    variable: usize,
    captured: Vec<usize>,
    is_stale: bool,
}

impl Captures {
    pub fn add(&mut self, variable: usize, mentioned: &[usize]) {
        let captured = mentioned.iter().copied().filter(|it| *it < variable).collect();
        self.0.push(Closure { variable, captured, is_stale: false });
    }

    /// Forgets those that are not among the first `count` variables.
    pub fn truncate(&mut self, count: usize) {
        self.0.retain(|closure| closure.variable < count);
    }

    pub fn note_assignment(&mut self, variable: usize) {
        for closure in &mut self.0 {
            closure.is_stale |= closure.captured.contains(&variable);
        }
    }

    pub fn is_stale(&self, variable: usize) -> bool {
        self.0.iter().any(|closure| closure.variable == variable && closure.is_stale)
    }
}
