//! The pass that adds gradients to the leaves.

use std::sync::Arc;

use super::graph::{History, Node, Port, Role};
use super::mode::Mode;
use super::pass::{Part, Pass};
use super::sums::{added, owned};
use crate::array::{Array, Result, Shape, ensure, fail};

/// What a backward pass leaves behind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keep {
    /// Nothing: each saved array is freed once it has been used.
    #[default]
    Nothing,
    /// The graph, for another pass.
    Graph,
    /// That, and a record of the pass itself, so that the gradients can be differentiated.
    Everything,
}

impl Array {
    /// Adds the gradient of this one real number to the [`grad`](Self::grad) of each leaf.
    pub fn backward(&self) -> Result<()> {
        self.backward_with(None, Keep::Nothing)
    }

    /// The same for any array, if you give the `gradient` with respect to it.
    pub fn backward_with(&self, gradient: Option<&Self>, keep: Keep) -> Result<()> {
        self.backward_telling(gradient, keep, |_| Ok(()))
    }

    /// The same. As soon as a leaf has its gradient, `tell` gets the address of its history.
    pub(crate) fn backward_telling(
        &self,
        gradient: Option<&Self>,
        keep: Keep,
        mut tell: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        self.storage("backward")?;
        let Some(edge) = self.edge() else {
            fail!(
                Gradient,
                "backward: the array was not computed from any that requires a gradient"
            )
        };
        let _mode = Mode::new(keep == Keep::Everything);
        let seed = match gradient {
            Some(gradient) => self.check_cotangent("backward", gradient).map(|()| gradient.clone()),
            None => self.unit_cotangent("backward"),
        }?;
        let part = |node: &Node| match &node.role {
            Role::Leaf(leaf) if leaf.upgrade().is_some_and(|it| it.is_tracked()) => Part::Target,
            Role::Leaf(_) => Part::Outside,
            Role::Step(_) => Part::Inner,
        };
        let deliver = |port: Port, gradient| {
            let Role::Leaf(leaf) = &port.node.role else { unreachable!("the targets are leaves") };
            let Some(leaf) = leaf.upgrade() else { return Ok(()) };
            accumulate(&leaf, gradient).and_then(|()| tell(Arc::as_ptr(&leaf).addr()))
        };
        Pass::new([&edge].into_iter(), part).run([(edge, seed)], keep != Keep::Nothing, deliver)
    }

    /// The gradient of one real number with respect to itself.
    pub(super) fn unit_cotangent(&self, name: &str) -> Result<Self> {
        ensure!(
            self.size() == 1,
            Shape,
            "{name}: the result has shape {}, but must be one number: take its sum or its mean",
            Shape(&self.shape)
        );
        ensure!(
            self.dtype.is_float(),
            DType,
            "{name}: the result is {}, not a real float",
            self.dtype
        );
        Self::ones(self.stream(), &self.shape, self.dtype)
    }

    pub(super) fn check_cotangent(&self, name: &str, gradient: &Self) -> Result<()> {
        gradient.storage(name)?;
        ensure!(
            gradient.shape == self.shape,
            Shape,
            "{name}: the result has shape {}, but its gradient has {}",
            Shape(&self.shape),
            Shape(&gradient.shape)
        );
        Ok(())
    }
}

fn accumulate(leaf: &History, gradient: Array) -> Result<()> {
    // The lock cannot be held over the sum, which may be recorded as using the leaf. So another
    // thread may have stored a gradient meanwhile, which is then added as well.
    let mut total = gradient;
    loop {
        total = match leaf.with_grad(Option::take) {
            Some(earlier) => added(*earlier, &total)?,
            None => owned(total)?,
        };
        total = total.as_recorded();
        let stored =
            leaf.with_grad(|grad| grad.is_none().then(|| *grad = Some(total.clone().into())));
        if stored.is_some() {
            return Ok(());
        }
    }
}

impl Array {
    /// Without its history, unless the thread records.
    pub(super) fn as_recorded(&self) -> Self {
        if super::is_recording() { self.clone() } else { self.detach() }
    }
}
