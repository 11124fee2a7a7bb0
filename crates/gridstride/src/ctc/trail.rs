//! The tokens of a prefix, which it shares with those that it came from.

use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Trail(Option<Arc<Link>>);

struct Link {
    token: usize,
    frame: usize,
    before: Trail,
}

impl Trail {
    pub fn then(&self, token: usize, frame: usize) -> Self {
        Self(Some(Arc::new(Link { token, frame, before: self.clone() })))
    }

    pub fn last(&self) -> Option<usize> {
        self.0.as_ref().map(|link| link.token)
    }

    /// The tokens and their frames.
    pub fn unwind(&self) -> (Vec<usize>, Vec<usize>) {
        let links = std::iter::successors(self.0.as_deref(), |link| link.before.0.as_deref());
        Vec::from_iter(links).into_iter().rev().map(|link| (link.token, link.frame)).unzip()
    }
}

/// In a loop, since a recursion as deep as a long recording would overflow the stack.
impl Drop for Trail {
    fn drop(&mut self) {
        while let Some(mut link) = self.0.take().and_then(Arc::into_inner) {
            self.0 = link.before.0.take();
        }
    }
}
