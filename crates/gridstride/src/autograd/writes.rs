//! Writes in place, which move on the history of a whole family of views.

use super::graph::Port;
use super::mode::is_recording;
use super::step::{Step, records};
use super::sums::{laid_out, part};
use crate::array::{Array, Result, ensure};

impl Array {
    /// Whether a write to this array is recorded, of what comes from these `sources`. It fails if the
    /// write would have to be, but cannot.
    #[inline]
    pub(crate) fn records_write<'a>(
        &'a self,
        name: &str,
        sources: impl IntoIterator<Item = &'a Self>,
    ) -> Result<bool> {
        ensure!(
            !(self.history.as_ref().is_some_and(|it| it.is_cut_off()) && is_recording()),
            Gradient,
            "{name}: the array is a view that was taken under `no_grad`, so the gradient would miss \
             this write: make it under `no_grad` too"
        );
        if !records([self].into_iter().chain(sources)) || !self.is_inexact() {
            return Ok(false);
        }
        self.check_writable(name)?;
        ensure!(
            !self.is_leaf(),
            Gradient,
            "{name}: the array is a leaf that requires a gradient: update it under `no_grad`"
        );
        Ok(true)
    }

    /// Records that the elements have been replaced with `value`, broadcast, or else with constants.
    pub(crate) fn note_write(&self, name: &'static str, value: Option<&Self>) -> Result<()> {
        let history = self.history.as_ref().expect("a writable array has a history");
        let (before, view) = (history.port(), self.outline());
        let whole = self.whole_storage(name)?;
        let base = match &before {
            Some(port) => port.outline().clone(),
            None if self.size() == whole.size() => view.clone(),
            None => whole.outline(),
        };
        let is_whole = view.lies_like(&base);
        let old = before.clone().filter(|_| !is_whole).map(Port::into_edge);
        let step = Step::along(name, [old, value.and_then(Self::edge)].into_iter().collect());
        let [after] = step.end_jointly([&base.clone()], &[], move |mut it| {
            if is_whole {
                return Ok(vec![None, it.grads.remove(0)]);
            }
            let total = laid_out(it.grads.remove(0), &base, base.dtype)?;
            let written = part(&total, &base, &view);
            let taken = it.wants(1).then(|| written.copy()).transpose()?;
            if it.wants(0) {
                written.assign(0)?;
            }
            Ok(vec![Some(total), taken])
        });
        ensure!(
            history.replace(after.port()).map(|it| it.key()) == before.map(|it| it.key()),
            Gradient,
            "{name}: another thread wrote the array at the same time, so its gradient is lost"
        );
        Ok(())
    }
}
