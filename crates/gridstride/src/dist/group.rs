//! The ranks of a job, and how they come to one mind.

use std::fmt::{self, Display};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use gridstride_runtime::cpu;

use super::communicator::Alone;
use super::link::{Link, Pending};
use super::nccl::Nccl;
use super::{Communicator, Pattern, Place, Transfer, Word};
use crate::sparse::Share;
use crate::{Device, DeviceId, Error, Result, Stream};

/// The ranks of a job. Clones are the same group.
///
/// All of them call each method that involves the others, in the same order and from one thread at
/// a time.
#[derive(Clone)]
pub struct Group(Arc<Ranks>);

struct Ranks {
    /// Once the ranks have first used their GPUs together. It goes before the engine that started it.
    nccl: OnceLock<Option<Nccl>>,
    engine: Box<dyn Communicator>,
    place: Place,
    has_failed_as_one: AtomicBool,
    /// How many matrices and models the ranks have made together.
    made: AtomicUsize,
}

impl Group {
    /// The ranks of a communicator.
    ///
    /// Unless `GRIDSTRIDE_THREADS` is set, the ranks of each machine divide its cores among them.
    pub fn new(communicator: impl Communicator + 'static) -> Self {
        let place = communicator.place();
        cpu::share_machine(place.local_size);
        let (engine, (nccl, has_failed_as_one, made)) =
            (Box::new(communicator), Default::default());
        Self(Arc::new(Ranks { nccl, engine, place, has_failed_as_one, made }))
    }

    /// This process as the only rank, which needs no MPI.
    pub fn alone() -> Self {
        Self::new(Alone)
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.place.rank
    }

    /// How many ranks there are.
    pub fn size(&self) -> usize {
        self.0.place.size
    }

    /// This rank's share of a matrix that is read or built.
    pub fn share(&self) -> Share {
        Share::new(self.rank(), self.size()).expect("a rank is one of all")
    }

    /// As [`Device::open`], but for `auto` and `cuda` the ranks of a machine take its GPUs in turn.
    pub fn device(&self, name: &str) -> Result<Device> {
        Device::open_in_turn(name, self.0.place.local_rank)
    }

    /// The same for the device that `GRIDSTRIDE_DEVICE` names, or else for the `default`.
    pub fn device_from_env(&self, default: &str) -> Result<Device> {
        let name = std::env::var_os("GRIDSTRIDE_DEVICE").filter(|name| !name.is_empty());
        self.device(&name.as_deref().map_or(default.into(), |name| name.to_string_lossy()))
    }

    /// Whether NCCL carries what is on GPUs. That is settled by the first transfer from them.
    pub fn uses_nccl(&self) -> bool {
        self.nccl().is_some()
    }

    /// Fails on every rank if `own` is an error on any.
    ///
    /// If all have the same error, each keeps its own. Otherwise all get an [`Error::Rank`] with
    /// that of the first. All must come here with no other call of the group in between, so this is
    /// for work that involves no other rank.
    pub fn agree<T, E: Display + From<Error>>(&self, own: Result<T, E>) -> Result<T, E> {
        self.concur("the end", own.map(|it| (it, "a step".to_owned())))
    }

    /// Fails on every rank unless all give the same `text` for the step with this `name`.
    pub fn agree_on(&self, name: &str, text: impl Display) -> Result<()> {
        self.concur(name, Ok(((), text.to_string())))
    }

    /// A number for what all ranks have just made, by which they tell it from others of its kind.
    pub(super) fn serial(&self) -> usize {
        self.0.made.fetch_add(1, Ordering::Relaxed)
    }

    /// As [`agree`](Self::agree), and also fails unless all ranks describe their arguments alike.
    pub(crate) fn concur<T, E: Display + From<Error>>(
        &self,
        name: &str,
        own: Result<(T, String), E>,
    ) -> Result<T, E> {
        self.0.has_failed_as_one.store(false, Ordering::Relaxed);
        let outcome = match self.size() {
            1 => None,
            _ => {
                let text =
                    own.as_ref().map_or_else(E::to_string, |it| format!("{name} of {}", it.1));
                self.dissent(own.is_err(), &text)?
            }
        };
        let outcome = outcome.map_or(own, |error| Err(error.into()));
        self.0.has_failed_as_one.store(outcome.is_err(), Ordering::Relaxed);
        outcome.map(|it| it.0)
    }

    /// The error for all, unless all say the same.
    fn dissent(&self, has_failed: bool, text: &str) -> Result<Option<Error>> {
        let mut hasher = DefaultHasher::new();
        text.hash(&mut hasher);
        let all = self.gather_words([has_failed.into(), text.len() as u64, hasher.finish()])?;
        let Some(other) = all.iter().position(|it| *it != all[0]) else { return Ok(None) };
        let text_of = |rank: usize| self.text_of(rank, all[rank][1] as usize, text);
        Ok(Some(match all.iter().position(|it| it[0] != 0) {
            Some(rank) => Error::Rank { rank, message: text_of(rank)? },
            None => {
                let [first, second] = [text_of(0)?, text_of(other)?];
                Error::InvalidArgument(format!(
                    "dist: the ranks differ: rank 0 is at {first}, but rank {other} at {second}"
                ))
            }
        }))
    }

    /// Whether the last agreement was a failure. After any other error, the other ranks may be
    /// waiting for this one.
    #[doc(hidden)]
    pub fn has_failed_as_one(&self) -> bool {
        self.0.has_failed_as_one.load(Ordering::Relaxed)
    }

    /// The text of the first rank that has one.
    pub(crate) fn first_text(&self, own: Option<String>) -> Result<Option<String>> {
        let all = self.gather_words([own.as_ref().map_or(0, |it| it.len() as u64 + 1)])?;
        let first = all.iter().position(|it| it[0] != 0);
        let own = own.unwrap_or_default();
        first.map(|rank| self.text_of(rank, all[rank][0] as usize - 1, &own)).transpose()
    }

    /// The `own` text of the rank `root`, which has `len` bytes.
    fn text_of(&self, root: usize, len: usize, own: &str) -> Result<String> {
        let mut bytes = own.as_bytes().to_vec();
        bytes.resize(len, 0);
        Ok(String::from_utf8_lossy(&self.broadcast_bytes(bytes, root)?).into_owned())
    }

    /// All ranks give as many `bytes`.
    pub(super) fn broadcast_bytes(&self, mut bytes: Vec<u8>, root: usize) -> Result<Vec<u8>> {
        let pattern = Pattern::Broadcast { count: bytes.len(), root };
        let (sent, received) = (&[][..] as *const [u8], &raw mut bytes[..]);
        let transfer = Transfer { pattern, word: Word::U8, sent, received, stream: None };
        // SAFETY: the vector has these bytes.
        unsafe { Pending::start(self.engine(), &transfer, bytes)? }.wait()
    }

    /// The words of each rank.
    pub(crate) fn gather_words<const N: usize>(&self, own: [u64; N]) -> Result<Vec<[u64; N]>> {
        Ok(self.gather_slice(&own)?.as_chunks().0.to_vec())
    }

    /// The words of one rank after those of another. All give as many.
    pub(crate) fn gather_slice(&self, own: &[u64]) -> Result<Vec<u64>> {
        if self.size() == 1 {
            return Ok(own.to_vec());
        }
        let (own, mut all) = (own.to_vec(), vec![0_u64; own.len() * self.size()]);
        let transfer = Transfer {
            pattern: Pattern::AllGather { count: own.len() },
            word: Word::U64,
            sent: std::ptr::slice_from_raw_parts(own.as_ptr().cast(), size_of_val(&own[..])),
            received: std::ptr::slice_from_raw_parts_mut(
                all.as_mut_ptr().cast(),
                size_of::<u64>() * all.len(),
            ),
            stream: None,
        };
        // SAFETY: the vectors have these bytes.
        Ok(unsafe { Pending::start(self.engine(), &transfer, (own, all))? }.wait()?.1)
    }

    /// How a stream's device is described to [`concur`](Self::concur) before a [`link`](Self::link).
    pub(super) fn describe(&self, stream: &Stream) -> Result<&'static str> {
        stream.check_not_capturing("communicate")?;
        match (stream.device(), self.nccl()) {
            (DeviceId::Cpu, _) => Ok("cpu"),
            (DeviceId::Sim, _) => Ok("sim"),
            (gpu, Some(nccl)) if gpu != nccl.device() => Err(Error::InvalidArgument(format!(
                "dist: this rank has joined NCCL with {}, and cannot use {gpu}",
                nccl.device()
            ))),
            _ => Ok("cuda"),
        }
    }

    /// For streams that all ranks have described alike.
    pub(super) fn link(&self, stream: &Stream) -> Result<Link> {
        let is_gpu = matches!(stream.device(), DeviceId::Cuda(_));
        if is_gpu && self.0.nccl.get().is_none() {
            _ = self.0.nccl.set(Nccl::start_over(self, stream)?);
        }
        let is_direct = is_gpu && self.uses_nccl();
        Ok(Link { group: self.clone(), stream: stream.clone(), is_direct })
    }

    pub(super) fn engine(&self) -> &dyn Communicator {
        &*self.0.engine
    }

    pub(super) fn nccl(&self) -> Option<&Nccl> {
        self.0.nccl.get()?.as_ref()
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Group(rank {} of {})", self.rank(), self.size())
    }
}
