//! The runtime inside an operator library.
//!
//! Such a library has a copy of this crate, which lowers its kernels, and runs them natively or on its
//! own simulator. For threads, memory and the GPU it turns to the program that has loaded it. That
//! lends them to one thread for one call, so all that is lent carries the number of its call.

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use gridstride_lang::{Element, fault};

use crate::buffer::Allocation;
use crate::launch::Geometry;
use crate::stream::Queue;
use crate::{Buffer, Error, Limits, Result, Stream, lock};

/// The program that has called an operator.
pub trait Host {
    /// The address of memory on the call's device, which lasts until the call ends.
    fn scratch(&self, bytes: usize, is_zero: bool) -> Result<u64>;

    /// Gives such memory back early.
    fn release(&self, address: u64);

    /// Copies to the call's device.
    ///
    /// # Safety
    ///
    /// Both sides have so many bytes.
    unsafe fn upload(&self, from: *const u8, to: u64, bytes: usize) -> Result<()>;

    /// Waits, and copies from the call's device.
    ///
    /// # Safety
    ///
    /// As for [`upload`](Self::upload).
    unsafe fn download(&self, from: u64, to: *mut u8, bytes: usize) -> Result<()>;

    /// Calls `work`, which does not unwind, for pieces of `0..jobs`, of about `weight` steps each.
    fn for_each(
        &self,
        jobs: usize,
        weight: usize,
        work: &(dyn Fn(Range<usize>) + Sync),
    ) -> Result<()>;

    /// Compiles for the GPUs that the host's simulator has been asked to compile for.
    fn compile(&self, kernel: &'static Export) -> Result<()>;

    /// Queues a kernel on the call's GPU.
    ///
    /// # Safety
    ///
    /// The words are arguments for its parameters, and it is right on such a grid.
    unsafe fn launch(
        &self,
        kernel: &'static Export,
        geometry: Geometry,
        words: &[u64],
    ) -> Result<()>;
}

/// A kernel as a host takes it.
pub struct Export {
    /// The name of its function.
    pub symbol: String,
    /// Its CUDA C.
    pub text: String,
    /// Whether it may trade accuracy for speed.
    pub fast_math: bool,
    /// What it means when the function reports 1, 2 and so on. With any, it takes a fault cell.
    pub checks: Vec<String>,
    /// Whatever the [`Host`] makes of it.
    pub cache: OnceLock<Box<dyn Any + Send + Sync>>,
}

/// What a library may do with memory of its host's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// It may also give it back.
    Scratch,
}

/// The call that a thread is in.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub number: u64,
    host: NonNull<dyn Host>,
    stream: NonNull<Stream>,
}

thread_local!(static CALL: Cell<Option<Call>> = const { Cell::new(None) });
static IS_GUEST: AtomicBool = AtomicBool::new(false);

/// Says that this copy of the crate is a library's, and so leaves the profile to its host.
pub fn settle() {
    IS_GUEST.store(true, Ordering::Relaxed);
}

pub(crate) fn is_guest() -> bool {
    IS_GUEST.load(Ordering::Relaxed)
}

/// A stream that stands for the host's, on this GPU.
pub fn gpu_stream(ordinal: usize, multiprocessors: usize, shared_bytes: usize) -> Stream {
    Stream::new(Queue::Lent { ordinal, limits: Limits::gpu(multiprocessors, shared_bytes) })
}

/// Runs `work`, during which `host` does what this thread asks of `stream`.
pub fn serve<T>(host: &dyn Host, stream: &Stream, work: impl FnOnce() -> T) -> T {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    // SAFETY: only the lifetime changes, and the thread forgets the pointer when `work` ends.
    let host =
        unsafe { std::mem::transmute::<NonNull<dyn Host + '_>, NonNull<dyn Host>>(host.into()) };
    let number = CALLS.fetch_add(1, Ordering::Relaxed);
    within(Some(Call { number, host, stream: stream.into() }), work)
}

fn within<T>(call: Option<Call>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Call>);
    impl Drop for Restore {
        fn drop(&mut self) {
            CALL.set(self.0);
        }
    }
    let _outer = Restore(CALL.replace(call));
    work()
}

/// `len` elements of the host's, which kernels can use until the current call ends.
///
/// # Safety
///
/// They are values of `T` on the call's device. For the rest of the call nothing else writes them,
/// nor reads them if `is_writable`.
pub unsafe fn buffer<T: Element>(address: u64, len: usize, is_writable: bool) -> Buffer<T> {
    let call = Call::current().expect("the thread is in a call");
    let access = if is_writable { Access::Write } else { Access::Read };
    Buffer::over(Allocation::lent(call, address, len * size_of::<T>(), access), len)
}

impl Call {
    #[inline]
    pub fn current() -> Option<Self> {
        CALL.get()
    }

    /// The current call, if it has lent this stream.
    #[inline]
    pub fn on(stream: &Stream) -> Result<Option<Self>> {
        match Self::current().filter(|call| call.stream().is(stream)) {
            None if stream.is_lent_gpu() => Err(expired("stream")),
            call => Ok(call),
        }
    }

    pub fn stream(&self) -> &Stream {
        // SAFETY: a `Call` is only used within `serve`, on its thread.
        unsafe { self.stream.as_ref() }
    }

    /// Asks the host, whose own work is no part of the call, even if it shares this crate.
    pub fn ask<T>(self, request: impl FnOnce(&dyn Host) -> T) -> T {
        // SAFETY: as above.
        within(None, || request(unsafe { self.host.as_ref() }))
    }

    /// Runs pieces of `0..jobs` on the host's threads. What one unwinds with unwinds here.
    pub fn for_each(
        self,
        jobs: usize,
        weight: usize,
        work: &(dyn Fn(Range<usize>) + Sync),
    ) -> Result<()> {
        let failure = Mutex::new(None::<Box<dyn Any + Send>>);
        let guarded = |range| {
            let payload =
                match panic::catch_unwind(AssertUnwindSafe(|| fault::catch(|| work(range)))) {
                    Ok(Ok(())) => return,
                    Ok(Err(fault)) => Box::new(fault),
                    Err(payload) => payload,
                };
            lock(&failure).get_or_insert(payload);
        };
        self.ask(|host| host.for_each(jobs, weight, &guarded))?;
        let payload = lock(&failure).take();
        payload.map_or(Ok(()), |payload| panic::resume_unwind(payload))
    }
}

pub(crate) fn expired(what: &str) -> Error {
    Error::InvalidArgument(format!(
        "the {what} was lent to one call of an operator, and only that call's thread can use it"
    ))
}
