//! Lends a stream, with memory and the compiler, to the code of an operator library.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use crate::buffer::Allocation;
use crate::cuda::{self, Command};
use crate::launch::{Geometry, Step};
use crate::stream::Queue;
use crate::{DeviceId, Error, Memory, Result, Stream, graph, lock, profile};

/// CUDA C from a library. It is compiled when it is first needed.
pub struct Source(cuda::Code);

impl Source {
    /// `text` has a function with this `name`. With `checks`, that takes a fault cell and a tag after
    /// its own parameters, and each is the error for a number from 1 on.
    pub fn new(name: &'static str, text: String, fast_math: bool, checks: Vec<Error>) -> Self {
        Self(cuda::Code::foreign(name, text, fast_math, checks))
    }
}

/// A stream, for the length of one call.
pub struct Loan<'a> {
    stream: &'a Stream,
    is_recorded: bool,
    /// While a GPU's graph is being made: the `CUstream` that captures.
    capturing: Option<usize>,
    scratch: RefCell<SmallVec<[Arc<Allocation>; 4]>>,
}

impl Stream {
    /// Runs `work`, in order with all other work on the memory that it `uses`. Each says whether it is
    /// written. The stream is not capturing.
    #[inline]
    #[doc(hidden)]
    pub fn lend<'m>(
        &self,
        name: &'static str,
        uses: impl Iterator<Item = (&'m Memory, bool)>,
        work: impl FnOnce(&Loan<'_>) -> Result<()>,
    ) -> Result<()> {
        let loan = Loan::new(self, false, None);
        if self.as_cuda().is_none() {
            let _alone =
                { uses }.any(|it| it.0.0.may_be_replayed()).then(Allocation::exclude_replays);
            return profile::on_host("operator", name, String::new, || work(&loan));
        }
        let mut foreign = Vec::new();
        uses.for_each(|(memory, writes)| memory.0.note_if_foreign(self, writes, &mut foreign));
        self.ordered_with(&foreign, |queue| queue.lend(name, || work(&loan)))
    }

    /// Adds such work to the stream's capture. It runs in each replay, or for a GPU once, on a stream
    /// that captures what it queues.
    #[doc(hidden)]
    pub fn lend_later<'m>(
        &self,
        name: &'static str,
        uses: impl Iterator<Item = (&'m Memory, bool)>,
        work: impl Fn(&Loan<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let (stream, kept) = (self.direct(), Mutex::new(Vec::new()));
        let step = move |capturing: Option<usize>| {
            let loan = Loan::new(&stream, true, capturing);
            profile::on_host("operator", name, String::new, || work(&loan))?;
            if capturing.is_some() {
                lock(&kept).extend(loan.scratch.into_inner());
            }
            Ok(())
        };
        let uses = Vec::from_iter(uses.map(|(memory, writes)| (memory.0.clone(), writes)));
        graph::record(self.recorder().expect("it is capturing"), Step::Lent(Box::new(step)), &uses)
    }
}

impl<'a> Loan<'a> {
    #[inline]
    fn new(stream: &'a Stream, is_recorded: bool, capturing: Option<usize>) -> Self {
        Self { stream, is_recorded, capturing, scratch: RefCell::default() }
    }

    /// The stream, outside any capture.
    pub fn stream(&self) -> &'a Stream {
        self.stream
    }

    /// On a GPU: the `CUstream` that takes the work.
    pub fn handle(&self) -> Option<usize> {
        self.capturing.or_else(|| self.stream.cuda_handle())
    }

    /// The address of memory that lasts until the call's work is done.
    pub fn scratch(&self, bytes: usize, is_zero: bool) -> Result<u64> {
        // Our simulator does not see what a library writes, so it must not watch.
        let memory = match is_zero || self.stream.device() == DeviceId::Sim {
            true => Allocation::new(self.stream, bytes as u128)?,
            false => Allocation::uninit(self.stream, bytes as u128)?,
        };
        let address = memory.address;
        self.scratch.borrow_mut().push(memory);
        if is_zero && bytes > 0 && self.stream.as_cuda().is_some() {
            // SAFETY: the memory is new, and kept.
            unsafe { self.submit(&Command::Zero { address, bytes })? };
        }
        Ok(address)
    }

    /// Frees such memory, after the work so far. Returns whether it is such.
    pub fn release(&self, address: u64) -> bool {
        let mut scratch = self.scratch.borrow_mut();
        let position = scratch.iter().rposition(|it| it.address == address);
        // A GPU's graph uses it in each replay.
        position.filter(|_| self.capturing.is_none()).map(|it| scratch.remove(it));
        position.is_some()
    }

    /// Copies to the device.
    ///
    /// # Safety
    ///
    /// Both sides have so many bytes, and `to` is memory of the call's.
    pub unsafe fn upload(&self, from: *const u8, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.for_copy()? {
                _ if bytes == 0 => {}
                Some(cuda) => cuda.upload(from, to, bytes)?,
                None => std::ptr::copy(from, to as *mut u8, bytes),
            }
        }
        Ok(())
    }

    /// Waits for the work so far, and copies from the device.
    ///
    /// # Safety
    ///
    /// Both sides have so many bytes, and `from` is memory of the call's.
    pub unsafe fn download(&self, from: u64, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.for_copy()? {
                Some(cuda) => cuda.download(from, to, bytes)?,
                None if bytes == 0 => {}
                None => std::ptr::copy(from as *const u8, to, bytes),
            }
        }
        Ok(())
    }

    /// A GPU's graph could not repeat a copy, and the other devices behave alike.
    fn for_copy(&self) -> Result<Option<&cuda::Stream>> {
        if self.is_recorded {
            let message = "capture: cannot copy to or from the host during a capture";
            return Err(Error::InvalidArgument(message.to_owned()));
        }
        Ok(self.stream.as_cuda())
    }

    /// Compiles for the stream's GPU, or for those that its simulator is asked to compile for.
    pub fn compile(&self, source: &Source) -> Result<()> {
        match self.stream.queue() {
            Queue::Cuda(stream) => source.0.most_scratch(stream.gpu()).map(drop),
            Queue::Sim(options) => {
                options.compile_for.iter().try_for_each(|&it| source.0.check_compiles(it))
            }
            Queue::Cpu | Queue::Lent { .. } => Ok(()),
        }
    }

    /// Queues a kernel, if the stream is a GPU's and has room for its grid.
    ///
    /// # Safety
    ///
    /// The words are arguments for its parameters, with memory of the call's, and it is right on such
    /// a grid.
    pub unsafe fn launch(
        &self,
        source: &'static Source,
        geometry: Geometry,
        words: &[u64],
    ) -> Result<()> {
        let refuse = |problem| Err(Error::InvalidArgument(format!("{}: {problem}", source.0.name)));
        let (device, Geometry { blocks, threads, scratch_bytes, .. }) =
            (self.stream.device(), geometry);
        let Some(cuda) = self.stream.as_cuda() else {
            return refuse(format!("CUDA C cannot run on {device}"));
        };
        if !(1..=i32::MAX as usize).contains(&blocks) || !(1..=1024).contains(&threads) {
            return refuse(format!(
                "cannot launch {blocks} blocks of {threads} threads: the limits are 1 to 2^31 - 1, \
                 and 1 to 1024"
            ));
        }
        if scratch_bytes > 0
            && let room = source.0.most_scratch(cuda.gpu())?
            && scratch_bytes > room
        {
            return refuse(format!(
                "a block asks for {scratch_bytes} bytes of shared memory, but {device} has room for {room}"
            ));
        }
        // SAFETY: the caller's promise.
        unsafe { self.submit(&Command::Launch(&source.0, geometry, words)) }
    }

    unsafe fn submit(&self, command: &Command<'_>) -> Result<()> {
        let cuda = self.stream.as_cuda().expect("the stream is a GPU's");
        // SAFETY: the caller's promise.
        unsafe {
            match self.capturing {
                Some(handle) => cuda.queue_on(handle as _, command),
                None => cuda.submit(command),
            }
        }
    }
}
