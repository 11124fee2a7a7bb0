//! MPI, through the `mpi` crate.

use std::ffi::{c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;

use mpi::collective::SystemOperation;
use mpi::environment::{self, Threading, Universe};
use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator as _, Equivalence};

use super::{Communicator, Pattern, Place, Reduction, Request, Transfer, Word};
use crate::{Error, Result};

/// The ranks of an MPI communicator. It needs the cargo feature `mpi`.
///
/// It talks on a duplicate, so its messages never meet the program's own. A failure of MPI itself
/// ends the job.
pub struct Mpi {
    comm: ManuallyDrop<SimpleCommunicator>,
    place: Place,
    /// If one of these has started MPI, the last to go ends it.
    universe: Option<Arc<Universe>>,
}

// SAFETY: MPI takes calls from any thread, one at a time, as `new` has checked and `turn` sees to.
unsafe impl Send for Mpi {}
// SAFETY: as above.
unsafe impl Sync for Mpi {}

/// The right to call MPI, and MPI itself if we have started it.
fn turn() -> MutexGuard<'static, Weak<Universe>> {
    static TURN: Mutex<Weak<Universe>> = Mutex::new(Weak::new());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Mpi {
    /// All ranks of the job. Unless MPI has been started, this starts it. The last `Mpi` to be
    /// dropped then ends it, which waits for the other ranks and should be on the same thread.
    pub fn world() -> Result<Self> {
        let mut ours = turn();
        if environment::is_finalized() {
            return Err(Error::Communication("dist: MPI has ended, and cannot start again".into()));
        }
        let started =
            mpi::initialize_with_threading(Threading::Serialized).map(|it| Arc::new(it.0));
        started.iter().for_each(|it| *ours = Arc::downgrade(it));
        Self::duplicate(&SimpleCommunicator::world(), ours.upgrade())
    }

    /// The ranks of `comm`, in a program that has started MPI with `Threading::Serialized` or more.
    /// It must be dropped before MPI ends.
    pub fn new(comm: &SimpleCommunicator) -> Result<Self> {
        let ours = turn();
        Self::duplicate(comm, ours.upgrade())
    }

    fn duplicate(comm: &SimpleCommunicator, universe: Option<Arc<Universe>>) -> Result<Self> {
        if environment::threading_support() < Threading::Serialized {
            let advice = "dist: start MPI with `Threading::Serialized` or more";
            return Err(Error::Communication(advice.into()));
        }
        let (comm, machine) = (comm.duplicate(), comm.split_shared(comm.rank()));
        let [rank, size, local_rank, local_size] =
            [comm.rank(), comm.size(), machine.rank(), machine.size()].map(|it| it as usize);
        let place = Place { rank, size, local_rank, local_size };
        Ok(Self { comm: ManuallyDrop::new(comm), place, universe })
    }
}

fn datatype(word: Word) -> ffi::MPI_Datatype {
    match word {
        Word::U8 => u8::equivalent_datatype(),
        Word::I32 => i32::equivalent_datatype(),
        Word::U32 => u32::equivalent_datatype(),
        Word::I64 => i64::equivalent_datatype(),
        Word::U64 => u64::equivalent_datatype(),
        Word::F32 => f32::equivalent_datatype(),
        Word::F64 => f64::equivalent_datatype(),
    }
    .as_raw()
}

fn operation(reduction: Reduction) -> ffi::MPI_Op {
    match reduction {
        Reduction::Sum => SystemOperation::sum(),
        Reduction::Min => SystemOperation::min(),
        Reduction::Max => SystemOperation::max(),
    }
    .as_raw()
}

fn check(status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(Error::Communication(format!("dist: MPI failed with the error {status}"))),
    }
}

impl Communicator for Mpi {
    fn place(&self) -> Place {
        self.place
    }

    // The crate's own requests borrow their memory for a scope, which these outlive.
    unsafe fn start(&self, transfer: &Transfer<'_>) -> Result<Request<'_>> {
        let _turn = turn();
        let (comm, ty, mut requests) = (self.comm.as_raw(), datatype(transfer.word), Vec::new());
        let (from, to) = (transfer.sent.cast::<c_void>(), transfer.received.cast::<c_void>());
        // The crate has no `MPI_IN_PLACE`. This copy is freed only when the transfer has ended.
        let mut terms = ManuallyDrop::new(Vec::<u64>::new());
        let mut post = |call: &dyn Fn(*mut ffi::MPI_Request) -> c_int| {
            let mut request = MaybeUninit::uninit();
            // SAFETY: a call that succeeds writes its request.
            check(call(request.as_mut_ptr()))
                .map(|()| requests.push(unsafe { request.assume_init() }))
        };
        // SAFETY: the caller's promise.
        unsafe {
            match transfer.pattern {
                Pattern::AllReduce { count, reduction } => {
                    terms.reserve_exact(transfer.received.len().div_ceil(size_of::<u64>()));
                    let from = terms.as_mut_ptr().cast::<c_void>();
                    from.copy_from_nonoverlapping(to, transfer.received.len());
                    let (count, op) = (count as c_int, operation(reduction));
                    post(&|request| ffi::MPI_Iallreduce(from, to, count, ty, op, comm, request))?;
                }
                Pattern::Broadcast { count, root } => post(&|request| {
                    ffi::MPI_Ibcast(to, count as c_int, ty, root as c_int, comm, request)
                })?,
                Pattern::AllGather { count } => post(&|request| {
                    let count = count as c_int;
                    ffi::MPI_Iallgather(from, count, ty, to, count, ty, comm, request)
                })?,
                Pattern::ReduceScatter { count, reduction } => post(&|request| {
                    let (count, op) = (count as c_int, operation(reduction));
                    ffi::MPI_Ireduce_scatter_block(from, to, count, ty, op, comm, request)
                })?,
                Pattern::Exchange { sends, receives } => {
                    for it in receives {
                        let (to, count, peer) = (transfer.target(it), it.count as _, it.peer as _);
                        post(&|request| {
                            ffi::MPI_Irecv(to.cast(), count, ty, peer, 0, comm, request)
                        })?;
                    }
                    for it in sends {
                        let (from, count, peer) =
                            (transfer.source(it), it.count as _, it.peer as _);
                        post(&|request| {
                            ffi::MPI_Isend(from.cast(), count, ty, peer, 0, comm, request)
                        })?;
                    }
                }
            }
        }
        Ok(Box::new(move || {
            let (_turn, count, mut is_done) = (turn(), requests.len() as c_int, 0);
            // SAFETY: the requests are ours.
            let status = unsafe {
                ffi::MPI_Testall(
                    count,
                    requests.as_mut_ptr(),
                    &mut is_done,
                    ffi::RSMPI_STATUSES_IGNORE,
                )
            };
            if is_done != 0 {
                *terms = Vec::new();
            }
            check(status).map(|()| is_done != 0)
        }))
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        let _turn = turn();
        // Ending MPI would wait for ranks that are waiting for this one.
        if thread::panicking() {
            self.comm.abort(1);
        }
        // SAFETY: it is not used again.
        unsafe { ManuallyDrop::drop(&mut self.comm) };
        drop(self.universe.take());
    }
}
