//! Untyped device memory, which buffers and graphs own together.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use gridstride_lang::param::Region;

use crate::cpu::{self, HostMemory};
use crate::cuda::Command;
use crate::launch::Step;
use crate::{
    DeviceId, Error, Lazy, Lender, PerProcess, Result, Stream, graph, guest, lock, profile, sim,
};

pub struct Allocation {
    /// Where it was made and will be freed. All work on it is ordered with this.
    pub home: Stream,
    pub address: u64,
    pub(super) bytes: usize,
    owner: Owner,
    /// Whether another library may have queued work on it, on a stream that we do not know.
    pub(super) is_lent: AtomicBool,
    /// Whether a graph has used it, and may touch it whoever has borrowed its buffer. It is set
    /// under such a borrow, so whoever could conflict later has seen it.
    is_in_graph: AtomicBool,
    /// How many recorded steps of unfinished captures read it, and how many write it.
    captures: [AtomicUsize; 2],
}

enum Owner {
    Host {
        _freed_on_drop: HostMemory,
    },
    Gpu,
    /// Another library, which gets it back when this is dropped.
    Foreign(Lender),
    /// The host of this operator library, for the call with this number.
    Lent {
        call: u64,
        access: guest::Access,
    },
    Gone,
}

impl Allocation {
    /// Zeros on the host, and in an operator library. On a GPU, the caller must otherwise write every
    /// byte before any is read.
    pub fn new(stream: &Stream, bytes: u128) -> Result<Arc<Self>> {
        Self::allocate(stream, bytes, true)
    }

    /// The caller must write every byte before any is read, which `sim` checks.
    pub fn uninit(stream: &Stream, bytes: u128) -> Result<Arc<Self>> {
        let is_watched = stream.device() == DeviceId::Sim;
        let memory = Self::allocate(stream, bytes, is_watched)?;
        if is_watched {
            sim::unwritten::watch(memory.address, bytes as usize);
        }
        Ok(memory)
    }

    fn allocate(stream: &Stream, bytes: u128, is_zero_on_host: bool) -> Result<Arc<Self>> {
        let too_large = || Error::OutOfMemory { device: stream.device(), bytes };
        // An atomic access to a small scalar takes the whole word around it.
        let bytes = usize::try_from(bytes.next_multiple_of(4)).map_err(|_| too_large())?;
        if let Some(call) = guest::Call::on(stream)? {
            let address = call.ask(|host| host.scratch(bytes, is_zero_on_host))?;
            return Ok(Self::lent(call, address, bytes, guest::Access::Scratch));
        }
        let allocate = || match stream.as_cuda() {
            Some(_) if bytes == 0 => Ok((0, Owner::Gone)),
            Some(cuda) => {
                Ok::<_, Error>((cuda.allocate(bytes)?.ok_or_else(too_large)?, Owner::Gpu))
            }
            None => {
                let memory = HostMemory::new(bytes, is_zero_on_host).ok_or_else(too_large)?;
                Ok((memory.address(), Owner::Host { _freed_on_drop: memory }))
            }
        };
        let (address, owner) =
            profile::on_host("memory", "allocate", || profile::size(bytes), allocate)?;
        Ok(Self::owned_by(owner, stream, address, bytes))
    }

    pub fn foreign(stream: &Stream, address: u64, bytes: usize, lender: Lender) -> Arc<Self> {
        Self::owned_by(Owner::Foreign(lender), stream, address, bytes)
    }

    pub fn lent(call: guest::Call, address: u64, bytes: usize, access: guest::Access) -> Arc<Self> {
        let stream = call.stream();
        // A slice cannot start at null.
        let is_null = address == 0 && !stream.is_lent_gpu();
        let address = if is_null { cpu::ALIGNMENT as u64 } else { address };
        Self::owned_by(Owner::Lent { call: call.number, access }, stream, address, bytes)
    }

    /// What is wrong with such a use of it, if it or the stream is lent by a host.
    #[inline]
    pub fn misuse_on(&self, stream: &Stream, writes: bool) -> Option<&'static str> {
        let Owner::Lent { call, access } = self.owner else {
            return stream.is_lent_gpu().then_some("is not memory of the operator's call");
        };
        if !guest::Call::current().is_some_and(|it| it.number == call && it.stream().is(stream)) {
            Some("was lent to one call of an operator, and only its thread and stream can use it")
        } else {
            (writes && access == guest::Access::Read).then_some("is only lent for reading")
        }
    }

    /// The call that has lent it, if one has.
    fn lender(&self, writes: bool) -> Result<Option<guest::Call>> {
        match self.misuse_on(&self.home, writes) {
            Some(problem) => Err(Error::InvalidArgument(format!("copy: the buffer {problem}"))),
            None => Ok(guest::Call::current().filter(|_| matches!(self.owner, Owner::Lent { .. }))),
        }
    }

    #[inline]
    fn owned_by(owner: Owner, stream: &Stream, address: u64, bytes: usize) -> Arc<Self> {
        let (home, (is_lent, is_in_graph, captures)) = (stream.direct(), Default::default());
        Arc::new(Self { home, address, bytes, owner, is_lent, is_in_graph, captures })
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
        self.is_in_graph.load(Ordering::Relaxed) && self.home.as_cuda().is_none()
    }

    pub fn exclude_replays() -> MutexGuard<'static, ()> {
        static REPLAYS: Lazy<PerProcess<Mutex<()>>> = Lazy::new(PerProcess::default);
        lock(REPLAYS.get())
    }

    /// Copies `bytes` bytes from the host to the start.
    ///
    /// # Safety
    ///
    /// Both sides have that many, and nothing else uses the memory.
    pub unsafe fn upload(&self, from: *const u8, bytes: usize) -> Result<()> {
        let _alone = self.begin_copy(true)?;
        // SAFETY: the caller's promise.
        unsafe {
            match (self.lender(true)?, self.home.as_cuda()) {
                (Some(call), _) => call.ask(|host| host.upload(from, self.address, bytes)),
                (_, Some(cuda)) => cuda.upload(from, self.address, bytes),
                _ => copy_on_host("upload", from, self.address as *mut u8, bytes),
            }
        }
    }

    /// Waits for the work on it, and copies `bytes` bytes from `offset` on to the host.
    ///
    /// # Safety
    ///
    /// Both sides have that many, and nothing writes the memory.
    pub unsafe fn download(&self, offset: usize, to: *mut u8, bytes: usize) -> Result<()> {
        let (_alone, from) = (self.begin_copy(false)?, self.address + offset as u64);
        // SAFETY: the caller's promise.
        unsafe {
            match (self.lender(false)?, self.home.as_cuda()) {
                (Some(call), _) => call.ask(|host| host.download(from, to, bytes)),
                (_, Some(cuda)) => cuda.download(from, to, bytes),
                _ => copy_on_host("download", from as *const u8, to, bytes),
            }
        }
    }

    /// Lets the host copy from it, or to it if `writes`.
    fn begin_copy(&self, writes: bool) -> Result<Option<MutexGuard<'static, ()>>> {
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

/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
unsafe fn copy_on_host(name: &str, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    let copy = || unsafe { std::ptr::copy_nonoverlapping(from, to, bytes) };
    profile::on_host("copy", name, || profile::size(bytes), copy);
    Ok(())
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let owner = std::mem::replace(&mut self.owner, Owner::Gone);
        let free = || match (self.home.as_cuda(), owner) {
            (Some(cuda), Owner::Gpu) => {
                if self.is_lent.load(Ordering::Relaxed) {
                    _ = cuda.gpu().drain();
                }
                // SAFETY: this stream allocated the address, and is ordered after all work on it.
                unsafe { cuda.free(self.address, self.bytes) }
            }
            // Its owner may reuse it at once. A forked child must leave it to the parent.
            (Some(cuda), Owner::Foreign(lender))
                if !lender.shares_stream && cuda.drain().is_err() =>
            {
                std::mem::forget(lender);
            }
            (_, Owner::Lent { call, access: guest::Access::Scratch }) => {
                if self.home.device() == DeviceId::Sim {
                    sim::unwritten::forget(self.address);
                }
                if let Some(call) =
                    guest::Call::current().filter(|it| it.number == call && self.bytes > 0)
                {
                    call.ask(|host| host.release(self.address));
                }
            }
            _ if self.home.device() == DeviceId::Sim => sim::unwritten::forget(self.address),
            _ => {}
        };
        profile::on_host("memory", "free", || profile::size(self.bytes), free);
    }
}
