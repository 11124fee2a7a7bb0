//! Queues of work.

use std::fmt;
use std::sync::Arc;

use crate::{DeviceId, Limits, Result, SimOptions, cuda};

/// A queue of work on one device, which runs in order. Clones are the same queue.
///
/// On `cpu` and `sim`, work is done when its call returns. On a GPU it is only queued, and a
/// kernel's fault comes back from the stream's next [`wait`](Self::wait) or read of a buffer.
/// Threads that want to get their own faults should each have a stream.
///
/// A buffer can be used on any stream of its device. The launch then orders that stream with the
/// one that the buffer was made on.
#[derive(Clone)]
pub struct Stream(Arc<Queue>);

pub(crate) enum Queue {
    Cpu,
    Sim(SimOptions),
    Cuda(cuda::Stream),
}

impl Stream {
    pub(crate) fn new(queue: Queue) -> Self {
        Self(Arc::new(queue))
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.0
    }

    /// The device that the work runs on.
    pub fn device(&self) -> DeviceId {
        match self.queue() {
            Queue::Cpu => DeviceId::Cpu,
            Queue::Sim(_) => DeviceId::Sim,
            Queue::Cuda(stream) => DeviceId::Cuda(stream.gpu().ordinal),
        }
    }

    /// Waits until all work queued so far is done, and reports its first fault.
    pub fn wait(&self) -> Result<()> {
        self.as_cuda().map_or(Ok(()), cuda::Stream::wait)
    }

    /// The size of the device, for choosing a launch's shape.
    #[doc(hidden)]
    pub fn limits(&self) -> Limits {
        self.as_cuda().map_or(Limits::SIM, |stream| Limits::gpu(stream.gpu().multiprocessors))
    }

    pub(crate) fn as_cuda(&self) -> Option<&cuda::Stream> {
        match self.queue() {
            Queue::Cuda(stream) => Some(stream),
            Queue::Cpu | Queue::Sim(_) => None,
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({})", self.device())
    }
}
