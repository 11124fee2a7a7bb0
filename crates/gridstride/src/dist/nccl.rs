//! NCCL, which moves the GPUs' own memory, on a queue beside that of their kernels.

use std::collections::HashSet;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Mutex, PoisonError};
use std::{env, thread};

use gridstride_runtime::libraries::{self, Handle, Library};

use super::{Communicator, Group, Pattern, Place, Reduction, Request, Transfer, Word};
use crate::{Device, DeviceId, Error, Result, Stream};

static NCCL: Library = Library::new("NCCL", [2, 2], &[]);

/// Calls a function of nccl.h, whose parameters have the types of these arguments.
macro_rules! call {
    ($function:ident($($arg:expr),*)) => {
        NCCL.function::<unsafe extern "C" fn($(call!(@ $arg)),*) -> c_int>(stringify!($function))
            .and_then(|function| check(stringify!($function), function($($arg),*)))
    };
    (@ $arg:expr) => { _ };
}

fn check(function: &str, status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: it has this type, and returns a constant string for any status.
    let text = unsafe {
        let describe: unsafe extern "C" fn(c_int) -> *const c_char =
            NCCL.function("ncclGetErrorString")?;
        CStr::from_ptr(describe(status)).to_string_lossy()
    };
    Err(Error::Communication(format!("{function} failed: {text}")))
}

#[derive(Clone, Copy)]
#[repr(C)]
struct UniqueId([u8; 128]);

/// The `cudaStream_t` of a queue.
struct Queue(usize);

impl Handle for Queue {
    fn new(stream: *mut c_void) -> Result<Self> {
        Ok(Self(stream as usize))
    }
}

pub struct Nccl {
    /// The `ncclComm_t`, which takes one thread at a time.
    handle: Mutex<usize>,
    queue: Device,
    place: Place,
}

impl Nccl {
    /// Joins the GPU of `stream` with those of the other ranks, unless any lacks NCCL, two share a GPU,
    /// or NCCL refuses. Only the last earns a warning.
    pub fn start_over(group: &Group, stream: &Stream) -> Result<Option<Self>> {
        let DeviceId::Cuda(ordinal) = stream.device() else { return Ok(None) };
        let is_wanted = env::var_os("GRIDSTRIDE_NCCL").is_none_or(|it| it != "0");
        let is_able = is_wanted && NCCL.load(stream).is_ok();
        let gpu = u128::from_le_bytes(group.agree(libraries::identity(stream))?);
        let all = group.gather_words([is_able.into(), gpu as u64, (gpu >> 64) as u64])?;
        if HashSet::<_>::from_iter(all.iter().filter(|it| it[0] != 0)).len() < group.size() {
            return Ok(None);
        }
        let warn = |error: &Error| {
            if group.rank() == 0 {
                eprintln!(
                    "gridstride: {error}; data goes through the host, as with GRIDSTRIDE_NCCL=0"
                );
            }
        };
        Ok(Self::join(group, ordinal).inspect_err(warn).ok())
    }

    /// If it fails on one rank, it does on all.
    fn join(group: &Group, ordinal: usize) -> Result<Self> {
        let (place, mut id, mut handle) = (group.engine().place(), UniqueId([0; 128]), 0_usize);
        let queue = group.agree(Device::cuda(ordinal))?;
        // SAFETY: the arguments have the types of nccl.h, and the GPU is the thread's.
        unsafe {
            let draw = |_: &mut Queue| call!(ncclGetUniqueId(&raw mut id));
            let is_root = place.rank == 0;
            group.agree(if is_root {
                libraries::call(&queue, "nccl", &[], draw)
            } else {
                Ok(())
            })?;
            let drawn = group.broadcast_bytes(Vec::from(id.0), 0)?;
            id.0.copy_from_slice(&drawn);
            let [rank, size] = [place.rank, place.size].map(|it| it as c_int);
            let join = |_: &mut Queue| call!(ncclCommInitRank(&raw mut handle, size, id, rank));
            let joined = libraries::call(&queue, "nccl", &[], join);
            let has_joined = joined.is_ok();
            group.agree(joined).inspect_err(|_| {
                if has_joined {
                    abort(&queue, handle);
                }
            })?;
        }
        Ok(Self { handle: Mutex::new(handle), queue, place })
    }

    pub fn device(&self) -> DeviceId {
        self.queue.id()
    }
}

/// Frees a communicator without waiting for the other ranks.
///
/// # Safety
///
/// It is that of this queue's GPU, and is not used again.
unsafe fn abort(queue: &Stream, handle: usize) {
    // SAFETY: the caller's promise.
    _ = libraries::call(queue, "nccl", &[], |_: &mut Queue| unsafe {
        call!(ncclCommAbort(handle))
    });
}

/// The `ncclDataType_t`.
fn data_type(word: Word) -> c_int {
    match word {
        Word::U8 => 1,
        Word::I32 => 2,
        Word::U32 => 3,
        Word::I64 => 4,
        Word::U64 => 5,
        Word::F32 => 7,
        Word::F64 => 8,
    }
}

/// The `ncclRedOp_t`.
fn operation(reduction: Reduction) -> c_int {
    match reduction {
        Reduction::Sum => 0,
        Reduction::Max => 2,
        Reduction::Min => 3,
    }
}

/// # Safety
///
/// As for [`Communicator::start`], with the memory of the GPU that is the thread's.
unsafe fn enqueue(comm: usize, transfer: &Transfer<'_>, queue: usize) -> Result<()> {
    let (ty, from, to) =
        (data_type(transfer.word), transfer.sent.cast::<u8>(), transfer.received.cast::<u8>());
    // SAFETY: the caller's promise, and the arguments have the types of nccl.h.
    unsafe {
        match transfer.pattern {
            Pattern::AllReduce { count, reduction } => {
                call!(ncclAllReduce(to, to, count, ty, operation(reduction), comm, queue))
            }
            Pattern::Broadcast { count, root } => {
                call!(ncclBroadcast(to, to, count, ty, root as c_int, comm, queue))
            }
            Pattern::AllGather { count } => call!(ncclAllGather(from, to, count, ty, comm, queue)),
            Pattern::ReduceScatter { count, reduction } => {
                call!(ncclReduceScatter(from, to, count, ty, operation(reduction), comm, queue))
            }
            Pattern::Exchange { sends, receives } => {
                call!(ncclGroupStart())?;
                let sent = sends.iter().try_for_each(|it| {
                    call!(ncclSend(
                        transfer.source(it),
                        it.count,
                        ty,
                        it.peer as c_int,
                        comm,
                        queue
                    ))
                });
                let received = receives.iter().try_for_each(|it| {
                    call!(ncclRecv(
                        transfer.target(it),
                        it.count,
                        ty,
                        it.peer as c_int,
                        comm,
                        queue
                    ))
                });
                sent.and(received).and(call!(ncclGroupEnd()))
            }
        }
    }
}

impl Communicator for Nccl {
    fn place(&self) -> Place {
        self.place
    }

    /// The kernels that are queued between this and the request run beside the transfer.
    unsafe fn start(&self, transfer: &Transfer<'_>) -> Result<Request<'_>> {
        let user = transfer.stream.expect("the memory is a GPU's").clone();
        let handle = self.handle.lock().unwrap_or_else(PoisonError::into_inner);
        libraries::follow(&self.queue, &user)?;
        // SAFETY: the caller's promise.
        libraries::call(&self.queue, "nccl", &[], |queue: &mut Queue| unsafe {
            enqueue(*handle, transfer, queue.0)
        })?;
        Ok(Box::new(move || libraries::follow(&user, &self.queue).map(|()| true)))
    }
}

impl Drop for Nccl {
    fn drop(&mut self) {
        let handle = *self.handle.get_mut().unwrap_or_else(PoisonError::into_inner);
        if thread::panicking() {
            // SAFETY: the handle is ours.
            return unsafe { abort(&self.queue, handle) };
        }
        // SAFETY: the handle is ours, and its work is done.
        let destroy = |_: &mut Queue| unsafe { call!(ncclCommDestroy(handle)) };
        _ = self.queue.wait().and_then(|()| libraries::call(&self.queue, "nccl", &[], destroy));
    }
}
