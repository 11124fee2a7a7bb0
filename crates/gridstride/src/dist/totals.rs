//! The scalars of a solve, over all ranks.

use std::sync::atomic::{AtomicBool, Ordering};

use gridstride_runtime::Lazy;

use super::Group;
use crate::Result;
use crate::solve::Control;

/// Every rank combines the same terms in the same order. So all get the same bits, and take the
/// same branches, whatever the engine would do.
pub struct Totals {
    pub group: Group,
    /// Whether this rank's monitor wants to stop, which travels with the next total.
    wishes_to_stop: AtomicBool,
    /// Whether that of any rank did, at the last total.
    must_stop: AtomicBool,
}

impl Totals {
    pub fn new(group: Group) -> Self {
        Self { group, wishes_to_stop: false.into(), must_stop: false.into() }
    }

    /// Those of a solve with no other ranks.
    pub fn alone() -> &'static Self {
        static ALONE: Lazy<Totals> = Lazy::new(|| Totals::new(Group::alone()));
        &ALONE
    }

    pub fn is_alone(&self) -> bool {
        self.group.size() == 1
    }

    fn combine(&self, values: &mut [f64], join: impl Fn(f64, f64) -> f64) -> Result<()> {
        if self.is_alone() {
            return Ok(());
        }
        let wish = self.wishes_to_stop.load(Ordering::Relaxed).into();
        let own = Vec::from_iter(values.iter().map(|it| it.to_bits()).chain([wish]));
        let all = self.group.gather_slice(&own)?;
        let column = |k: usize| all.chunks(own.len()).map(move |rank| rank[k]);
        for (k, value) in values.iter_mut().enumerate() {
            *value = column(k).map(f64::from_bits).reduce(&join).unwrap_or(*value);
        }
        self.must_stop.store(column(values.len()).any(|it| it != 0), Ordering::Relaxed);
        Ok(())
    }

    pub fn add_up(&self, values: &mut [f64]) -> Result<()> {
        self.combine(values, |a, b| a + b)
    }

    pub fn sum<const N: usize>(&self, mut values: [f64; N]) -> Result<[f64; N]> {
        self.add_up(&mut values).map(|()| values)
    }

    pub fn greatest(&self, value: f64) -> Result<f64> {
        let mut values = [value];
        self.combine(&mut values, f64::max).map(|()| values[0])
    }

    /// The same during a set-up, where a failure on one rank is that of all.
    pub fn agreed_greatest(&self, own: Result<f64>) -> Result<f64> {
        self.greatest(self.group.agree(own)?)
    }

    /// That of a vector whose part on this rank has the norm `own`.
    pub fn norm(&self, own: f64) -> Result<f64> {
        let mut values = [own];
        self.combine(&mut values, f64::hypot).map(|()| values[0])
    }

    /// Forgets the wishes of an earlier solve.
    pub fn restart(&self) {
        if !self.is_alone() {
            self.wishes_to_stop.store(false, Ordering::Relaxed);
        }
    }

    /// What all ranks do, when this one's monitor has answered so.
    pub fn control(&self, own: Control) -> Control {
        if self.is_alone() {
            return own;
        }
        self.wishes_to_stop.fetch_or(own == Control::Stop, Ordering::Relaxed);
        if self.must_stop.load(Ordering::Relaxed) { Control::Stop } else { Control::Within(1) }
    }
}
