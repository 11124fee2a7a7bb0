//! Leaves: the arrays whose gradients `backward` adds up.

use std::sync::Arc;

use super::graph::{Edges, History, Node, Role};
use crate::array::{Array, Result, Shape, ensure};

/// Gradients. [`autograd`](crate::autograd) describes them.
impl Array {
    /// Whether it is a leaf, or has been recorded as coming from one.
    #[inline]
    pub fn requires_grad(&self) -> bool {
        match &self.history {
            Some(history) => history.is_tracked(),
            None => self.node().is_some_and(|node| node.is_tracked),
        }
    }

    /// The same elements as a new leaf. This array stays as it is.
    pub fn with_grad(&self) -> Result<Self> {
        let leaf = self.trackable("with_grad")?.detach();
        leaf.become_leaf();
        Ok(leaf)
    }

    /// The same elements, through which no gradient flows.
    #[must_use]
    pub fn detach(&self) -> Self {
        match self.node() {
            Some(node) if node.is_tracked => self.untracked(),
            Some(_) => self.clone(),
            None => Self { history: Some(Arc::default()), ..self.clone() },
        }
    }

    /// For a leaf, the sum of its gradients so far.
    pub fn grad(&self) -> Option<Self> {
        let history = self.history.as_ref().filter(|_| !self.is_view_of_tracked())?;
        history.with_grad(|grad| grad.as_deref().cloned()).filter(|it| it.shape == self.shape)
    }

    /// Replaces a leaf's gradient. With `None`, the next pass starts anew.
    pub fn set_grad(&self, gradient: Option<&Self>) -> Result<()> {
        if let Some(gradient) = gradient {
            ensure!(self.is_whole_leaf(), Gradient, "grad: only a leaf has a gradient");
            gradient.storage("grad")?;
            let describe = |it: &Self| {
                format!("{} of shape {} on {}", it.dtype, Shape(&it.shape), it.device())
            };
            ensure!(
                (self.dtype, self.shape(), self.device())
                    == (gradient.dtype, gradient.shape(), gradient.device()),
                Value,
                "grad: the array is {}, but the gradient is {}",
                describe(self),
                describe(gradient)
            );
        }
        if let Some(history) = self.history.as_ref().filter(|_| !self.is_view_of_tracked()) {
            // The old one is dropped after the lock.
            history.with_grad(|grad| std::mem::replace(grad, gradient.cloned().map(Box::new)));
        }
        Ok(())
    }

    pub(crate) fn is_inexact(&self) -> bool {
        self.dtype.part().is_float()
    }

    /// Whether it is a leaf, or a view of one.
    pub(crate) fn is_leaf(&self) -> bool {
        self.port().is_some_and(|port| port.node.is_leaf())
    }

    pub(crate) fn is_whole_leaf(&self) -> bool {
        self.is_leaf() && !self.is_view_of_tracked()
    }

    fn is_view_of_tracked(&self) -> bool {
        self.port().is_some_and(|port| !self.lies_like(port.outline()))
    }

    /// These values as an array that a node can have as an output.
    pub(crate) fn trackable(&self, name: &str) -> Result<Self> {
        self.storage(name)?;
        ensure!(
            self.is_inexact(),
            DType,
            "{name}: an array of {} has no gradient: convert it to a float type",
            self.dtype
        );
        self.without_shared_elements()
    }

    /// A copy if it is a broadcast, whose indices could not have gradients that differ.
    pub(crate) fn without_shared_elements(&self) -> Result<Self> {
        if self.may_repeat_elements() { self.copy() } else { Ok(self.clone()) }
    }

    /// Makes a leaf of an array whose family are all views of it.
    pub(crate) fn become_leaf(&self) {
        let history: &Arc<History> = self.history.as_ref().expect("it is stored");
        let node = Node::new("leaf", Edges::new(), &[self], Role::Leaf(Arc::downgrade(history)));
        history.replace(Some(node.port(0)));
    }
}
