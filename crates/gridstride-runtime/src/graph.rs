//! Work that is recorded once and replayed many times.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::buffer::Allocation;
use crate::launch::Step;
use crate::{Error, Result, Stream, cuda, guest, lock};

/// What a capture has seen so far.
#[derive(Default)]
pub(crate) struct Recording {
    steps: Vec<Step>,
    /// The memory that they use, and whether they write it.
    uses: Vec<(Arc<Allocation>, bool)>,
}

/// It is empty once the capture has ended.
pub(crate) type Recorder = Mutex<Option<Recording>>;

/// Appends `step`, which uses this memory.
pub(crate) fn record(
    recorder: &Recorder,
    step: Step,
    uses: &[(Arc<Allocation>, bool)],
) -> Result<()> {
    let mut recording = lock(recorder);
    let Some(recording) = &mut *recording else {
        return Err(Error::InvalidArgument("capture: this stream's capture has ended".to_owned()));
    };
    recording.steps.push(step);
    for (memory, writes) in uses {
        memory.enter_capture(*writes);
        recording.uses.push((memory.clone(), *writes));
    }
    Ok(())
}

/// Ends a capture, also if its closure panics.
struct Capture(Arc<Recorder>);

impl Capture {
    fn end(&self) -> Recording {
        let recording = lock(&self.0).take().unwrap_or_default();
        recording.uses.iter().for_each(|(memory, writes)| memory.leave_capture(*writes));
        recording
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.end();
    }
}

/// A sequence of launches, which a GPU takes as one CUDA graph. See [`Stream::capture`].
///
/// It keeps the memory of its buffers, also after they are dropped.
pub struct Graph {
    stream: Stream,
    recording: Recording,
    /// Each other stream that a buffer was made on, and whether the graph writes such a buffer.
    foreign: Vec<(Stream, bool)>,
    cuda: Option<cuda::Graph>,
}

impl Stream {
    /// Records the launches that `work` makes on the stream that it is given, and runs none.
    /// Returns them as a graph, beside what `work` returns.
    ///
    /// Each replay has the same scalars, and the same buffers with what they hold by then. It also
    /// renews the buffers that `work` made: its zeros, and its results of reductions. `work` cannot
    /// wait, or copy to or from the launches' buffers.
    ///
    /// ```standalone_crate
    /// # extern crate gridstride_runtime as gridstride;
    /// # use gridstride_macros::kernel;
    /// # use gridstride::{Buffer, Device, InPlace, Sum};
    /// #[kernel]
    /// fn double(x: f32) -> f32 {
    ///     2.0 * x
    /// }
    ///
    /// let device = Device::from_env()?;
    /// let mut x = Buffer::from_slice(&device, &[1.0_f32, 2.0])?;
    /// let (mut graph, total) = device.capture(|stream| {
    ///     double::map(stream, (InPlace,), &mut x)?;
    ///     double::reduce(stream, Sum, (&x,))
    /// })?;
    /// graph.replay()?;
    /// graph.replay()?;
    /// assert_eq!((x.to_vec()?, total.read()?), (vec![4.0, 8.0], 24.0));
    /// # Ok::<(), gridstride::Error>(())
    /// ```
    pub fn capture<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<(Graph, T)> {
        self.check_not_capturing("start another")?;
        if guest::Call::on(self)?.is_some() {
            return Err(Error::InvalidArgument("capture: an operator cannot start one".to_owned()));
        }
        let capture = Capture(Arc::new(Mutex::new(Some(Recording::default()))));
        let value = work(&self.recording_into(capture.0.clone()))?;
        let recording = capture.end();

        let mut foreign = Vec::new();
        for (memory, writes) in &recording.uses {
            memory.note_if_foreign(self, *writes, &mut foreign);
        }
        let instantiate = |queue: &cuda::Stream| {
            let commands: Vec<_> = recording.steps.iter().map(Step::command).collect();
            // SAFETY: each step was checked as a launch when it was recorded.
            unsafe { queue.instantiate(&commands) }
        };
        let cuda = self.as_cuda().map(instantiate).transpose()?;
        Ok((Graph { stream: self.clone(), recording, foreign, cuda }, value))
    }
}

impl Graph {
    /// Queues the launches on the stream that captured them.
    pub fn replay(&mut self) -> Result<()> {
        let Some(graph) = &mut self.cuda else {
            let _alone = Allocation::exclude_replays();
            return self.recording.steps.iter().try_for_each(|step| step.run_on_host(&self.stream));
        };
        // SAFETY: the graph keeps its memory, and is ordered with the streams that made that.
        self.stream.ordered_with(&self.foreign, |queue| unsafe { queue.replay(graph) })
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} steps on {})", self.recording.steps.len(), self.stream.device())
    }
}
