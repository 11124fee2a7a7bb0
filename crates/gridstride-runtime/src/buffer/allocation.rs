//! Untyped device memory, which buffers and graphs own together.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use gridstride_lang::param::Region;

use crate::cpu::HostMemory;
use crate::cuda::Command;
use crate::launch::Step;
use crate::{DeviceId, Error, Result, Stream, graph, lock, profile, sim};

pub struct Allocation {
    /// Where it was made and will be freed. All work on it is ordered with this.
    pub home: Stream,
    pub address: u64,
    bytes: usize,
    /// On `cpu` and `sim`.
    host: Option<HostMemory>,
    /// Whether a graph has used it, and may touch it whoever has borrowed its buffer. It is set
    /// under such a borrow, so whoever could conflict later has seen it.
    is_in_graph: AtomicBool,
    /// How many recorded steps of unfinished captures read it, and how many write it.
    captures: [AtomicUsize; 2],
}

impl Allocation {
    /// Zeros on the host. On a GPU, the caller must write every byte before any is read.
    pub fn new(stream: &Stream, bytes: u128) -> Result<Arc<Self>> {
        let too_large = || Error::OutOfMemory { device: stream.device(), bytes };
        // An atomic access to a small scalar takes the whole word around it.
        let bytes = usize::try_from(bytes.next_multiple_of(4)).map_err(|_| too_large())?;
        let allocate = || match stream.as_cuda() {
            Some(_) if bytes == 0 => Ok((0, None)),
            Some(cuda) => Ok::<_, Error>((cuda.allocate(bytes)?.ok_or_else(too_large)?, None)),
            None => {
                let memory = HostMemory::zeroed(bytes).ok_or_else(too_large)?;
                Ok((memory.address(), Some(memory)))
            }
        };
        let (address, host) =
            profile::on_host("memory", "allocate", || profile::size(bytes), allocate)?;
        let (is_in_graph, captures) = Default::default();
        Ok(Arc::new(Self { home: stream.direct(), address, bytes, host, is_in_graph, captures }))
    }

    /// Zeros, which a graph that `stream` is capturing renews in each replay.
    pub fn zeroed(stream: &Stream, bytes: u128) -> Result<Arc<Self>> {
        let memory = Self::new(stream, bytes)?;
        memory.zero_from(0)?;
        if let Some(recorder) = stream.recorder()
            && bytes > 0
        {
            let step = Step::Zero { address: memory.address, bytes: memory.bytes };
            graph::record(recorder, step, &[(memory.clone(), true)])?;
        }
        Ok(memory)
    }

    /// Zeros the new memory from this byte on.
    pub fn zero_from(&self, start: usize) -> Result<()> {
        let command =
            Command::Zero { address: self.address + start as u64, bytes: self.bytes - start };
        match self.home.as_cuda() {
            // SAFETY: these bytes are ours.
            Some(cuda) if start < self.bytes => unsafe { cuda.submit(&command) },
            _ => Ok(()),
        }
    }

    /// `len` elements from byte `offset` on.
    pub fn region(self: &Arc<Self>, offset: usize, len: usize) -> Region<'_> {
        Region { address: self.address + offset as u64, len, owner: self }
    }

    /// Adds its stream to `foreign`, unless that is `stream`.
    #[inline]
    pub fn note_if_foreign(
        &self,
        stream: &Stream,
        writes: bool,
        foreign: &mut Vec<(Stream, bool)>,
    ) {
        match foreign.iter_mut().find(|(known, _)| known.is(&self.home)) {
            Some((_, is_written)) => *is_written |= writes,
            None if self.home.is(stream) => {}
            None => foreign.push((self.home.clone(), writes)),
        }
    }

    pub fn enter_capture(&self, writes: bool) {
        self.is_in_graph.store(true, Ordering::Relaxed);
        self.captures[usize::from(writes)].fetch_add(1, Ordering::Relaxed);
    }

    pub fn leave_capture(&self, writes: bool) {
        self.captures[usize::from(writes)].fetch_sub(1, Ordering::Relaxed);
    }

    /// Whether work on the host must hold [`exclude_replays`](Self::exclude_replays) to touch it.
    /// On a GPU, the order of its stream does that.
    #[inline]
    pub fn may_be_replayed(&self) -> bool {
        self.host.is_some() && self.is_in_graph.load(Ordering::Relaxed)
    }

    pub fn exclude_replays() -> MutexGuard<'static, ()> {
        static REPLAYS: Mutex<()> = Mutex::new(());
        lock(&REPLAYS)
    }

    /// Lets the host copy from it, or to it if `writes`.
    pub fn begin_copy(&self, writes: bool) -> Result<Option<MutexGuard<'static, ()>>> {
        let conflicting = &self.captures[usize::from(!writes)..];
        if conflicting.iter().any(|count| count.load(Ordering::Relaxed) > 0) {
            let message = "capture: cannot copy to or from a buffer that a recorded launch uses";
            return Err(Error::InvalidArgument(message.to_owned()));
        }
        if writes && self.home.device() == DeviceId::Sim {
            sim::unwritten::forget(self.address);
        }
        Ok(self.may_be_replayed().then(Self::exclude_replays))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let free = || match self.home.as_cuda() {
            Some(_) if self.bytes == 0 => {}
            // SAFETY: this stream allocated the address, and is ordered after all work on it.
            Some(cuda) => unsafe { cuda.free(self.address) },
            None => {
                if self.home.device() == DeviceId::Sim {
                    sim::unwritten::forget(self.address);
                }
                self.host = None;
            }
        };
        profile::on_host("memory", "free", || profile::size(self.bytes), free);
    }
}
