//! A solve's progress bar, which shows on standard error if that is a terminal.

use gridstride::solve::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS: u64 = 1000;

/// It goes away when it is dropped.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new(is_shown: bool) -> Self {
        if !is_shown {
            return Self(ProgressBar::hidden());
        }
        let style =
            ProgressStyle::with_template("{bar:30} {elapsed:>3}  {msg}").expect("a valid template");
        Self(ProgressBar::new(STEPS).with_style(style).with_finish(ProgressFinish::AndClear))
    }

    /// Names the stage that the work has come to.
    pub fn announce(&self, stage: &'static str) {
        self.0.set_message(stage);
    }

    /// The bar counts the digits that the residual has gained, of those that it needs.
    pub fn show(&self, progress: Progress<'_>) {
        let Progress { iterations, relative_residual, target, .. } = progress;
        let share = relative_residual.ln() / target.max(f64::EPSILON).ln();
        self.0.set_position(((share * STEPS as f64) as u64).clamp(self.0.position(), STEPS));
        self.0.set_message(format!("iteration {iterations}, residual {relative_residual:.1e}"));
    }
}
