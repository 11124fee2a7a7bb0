//! Queues of work.

use std::fmt;
use std::sync::Arc;

use crate::graph::Recorder;
use crate::launch::debugging;
use crate::{DeviceId, Error, Limits, Result, SimOptions, cuda, guest};

/// A queue of work on one device, which runs in order. Clones are the same queue.
///
/// On `cpu` and `sim`, work is done when its call returns. On a GPU it is only queued, and a
/// kernel's fault comes back from the stream's next [`wait`](Self::wait) or read of a buffer.
/// Threads that want to get their own faults should each have a stream.
///
/// A buffer can be used on any stream of its device. The launch then orders that stream with the
/// one that the buffer was made on.
#[derive(Clone)]
pub struct Stream {
    queue: Arc<Queue>,
    /// During a capture, work goes here and not into the queue.
    recorder: Option<Arc<Recorder>>,
}

#[allow(clippy::large_enum_variant, reason = "there is one for each stream, behind an `Arc`")]
pub(crate) enum Queue {
    Cpu,
    Sim(SimOptions),
    Cuda(cuda::Stream),
    /// In an operator library: its host's stream on this GPU.
    Lent {
        ordinal: usize,
        limits: Limits,
    },
}

impl Stream {
    pub(crate) fn new(queue: Queue) -> Self {
        Self { queue: Arc::new(queue), recorder: None }
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.queue
    }

    pub(crate) fn recording_into(&self, recorder: Arc<Recorder>) -> Self {
        Self { queue: self.queue.clone(), recorder: Some(recorder) }
    }

    /// The same queue, outside any capture.
    #[doc(hidden)]
    pub fn direct(&self) -> Self {
        Self { queue: self.queue.clone(), recorder: None }
    }

    pub(crate) fn recorder(&self) -> Option<&Recorder> {
        self.recorder.as_deref()
    }

    #[doc(hidden)]
    pub fn is_capturing(&self) -> bool {
        self.recorder.is_some()
    }

    /// Fails during a capture, which cannot do this.
    #[doc(hidden)]
    pub fn check_not_capturing(&self, action: &str) -> Result<()> {
        match self.recorder {
            Some(_) => {
                Err(Error::InvalidArgument(format!("capture: cannot {action} during a capture")))
            }
            None => Ok(()),
        }
    }

    /// Queues `work` on a GPU, after the earlier work of the `foreign` streams and before their
    /// later work. Each has a buffer that `work` uses, and says whether it is written.
    #[inline]
    pub(crate) fn ordered_with(
        &self,
        foreign: &[(Self, bool)],
        work: impl FnOnce(&cuda::Stream) -> Result<()>,
    ) -> Result<()> {
        let queue = self.as_cuda().expect("the stream is a GPU's");
        let homes = || foreign.iter().filter_map(|(home, it)| Some((home.as_cuda()?, *it)));
        homes().try_for_each(|(home, _)| queue.follow(home, true))?;
        work(queue)?;
        homes().try_for_each(|(home, is_written)| home.follow(queue, is_written))?;
        if debugging::waits_after_launch() { queue.wait() } else { Ok(()) }
    }

    /// The device that the work runs on.
    pub fn device(&self) -> DeviceId {
        match self.queue() {
            Queue::Cpu => DeviceId::Cpu,
            Queue::Sim(_) => DeviceId::Sim,
            Queue::Cuda(stream) => DeviceId::Cuda(stream.gpu().ordinal),
            Queue::Lent { ordinal, .. } => DeviceId::Cuda(*ordinal),
        }
    }

    /// Waits until all work queued so far is done, and reports its first fault.
    pub fn wait(&self) -> Result<()> {
        self.check_not_capturing("wait")?;
        if let Some(call) = guest::Call::on(self)? {
            // SAFETY: no byte is copied.
            return call.ask(|host| unsafe { host.download(0, std::ptr::null_mut(), 0) });
        }
        self.as_cuda().map_or(Ok(()), cuda::Stream::wait)
    }

    /// For a caller that never waits: reports a fault that had happened by an earlier such call.
    #[doc(hidden)]
    pub fn glance_at_faults(&self) -> Result<()> {
        self.as_cuda().map_or(Ok(()), cuda::Stream::glance_at_faults)
    }

    /// On a GPU: the `CUstream`, where 1 is the legacy default stream.
    #[doc(hidden)]
    pub fn cuda_handle(&self) -> Option<usize> {
        self.as_cuda().map(cuda::Stream::address)
    }

    /// The size of the device, for choosing a launch's shape.
    #[doc(hidden)]
    pub fn limits(&self) -> Limits {
        match self.queue() {
            Queue::Cuda(stream) => {
                Limits::gpu(stream.gpu().multiprocessors, stream.gpu().shared_memory)
            }
            Queue::Sim(options) => Limits::sim(options.seed),
            Queue::Lent { limits, .. } => *limits,
            Queue::Cpu => Limits::sim(0),
        }
    }

    pub(crate) fn as_cuda(&self) -> Option<&cuda::Stream> {
        match self.queue() {
            Queue::Cuda(stream) => Some(stream),
            Queue::Cpu | Queue::Sim(_) | Queue::Lent { .. } => None,
        }
    }

    #[inline]
    pub(crate) fn is_lent_gpu(&self) -> bool {
        matches!(self.queue(), Queue::Lent { .. })
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.queue, &other.queue)
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({})", self.device())
    }
}
