//! What an engine such as MPI has to do.

use crate::{Result, Stream};

/// Moves memory between the ranks of a job. A [`Group`](super::Group) builds all else on it.
///
/// All ranks start the same transfers in the same order, and several may be under way at once.
pub trait Communicator: Send + Sync {
    /// Where this rank stands.
    fn place(&self) -> Place;

    /// Starts a transfer, and does not wait for the other ranks.
    ///
    /// # Safety
    ///
    /// Its memory is as large as its pattern says, and is left alone until the request is done.
    unsafe fn start(&self, transfer: &Transfer<'_>) -> Result<Request<'_>>;
}

/// Lets a transfer go on, and says whether it is done. After that it is not called again.
pub type Request<'a> = Box<dyn FnMut() -> Result<bool> + 'a>;

/// A rank among all, and among those on its machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Its number, from 0.
    pub rank: usize,
    /// How many there are.
    pub size: usize,
    /// Its number on its machine.
    pub local_rank: usize,
    /// How many there are on its machine.
    pub local_size: usize,
}

/// One operation of all ranks, on the host's memory.
#[derive(Debug)]
#[non_exhaustive]
pub struct Transfer<'a> {
    /// What goes where.
    pub pattern: Pattern<'a>,
    /// What the pattern counts.
    pub word: Word,
    /// What is read. It is empty for a pattern that works in place.
    pub sent: *const [u8],
    /// What is written.
    pub received: *mut [u8],
    /// For an engine that takes a GPU's memory: the queue that uses that.
    pub(super) stream: Option<&'a Stream>,
}

/// What goes where. A count is in [`Word`]s, and is below 2³¹.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Pattern<'a> {
    /// In place: each word is combined with that of every other rank.
    AllReduce { count: usize, reduction: Reduction },
    /// In place: each rank gets the words of one.
    Broadcast { count: usize, root: usize },
    /// Each rank sends `count` words, and gets those of all, in their order.
    AllGather { count: usize },
    /// Each rank sends `count` words for each, and gets those that are for it, combined.
    ReduceScatter { count: usize, reduction: Reduction },
    /// Each rank sends to some and gets from some, perhaps also itself: one message at most each way.
    Exchange { sends: &'a [Message], receives: &'a [Message] },
}

/// Some words, at least one, that go to one rank or come from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    /// The other rank.
    pub peer: usize,
    /// The first word, in the memory that is sent or received.
    pub start: usize,
    /// How many there are.
    pub count: usize,
}

impl Message {
    /// One for each rank whose count is not zero, with no gaps between them.
    pub(super) fn packed(counts: impl IntoIterator<Item = usize>) -> Vec<Self> {
        let mut end = 0;
        let all = counts.into_iter().enumerate().map(|(peer, count)| {
            end += count;
            Self { peer, start: end - count, count }
        });
        all.filter(|it| it.count > 0).collect()
    }
}

/// How the ranks' values are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    Min,
    Max,
}

/// The types that every engine has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Word {
    U8,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Word {
    /// In bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

impl Transfer<'_> {
    /// Where a message that is sent starts.
    pub fn source(&self, message: &Message) -> *const u8 {
        self.sent.cast::<u8>().wrapping_add(message.start * self.word.size())
    }

    /// Where a message that is received starts.
    pub fn target(&self, message: &Message) -> *mut u8 {
        self.received.cast::<u8>().wrapping_add(message.start * self.word.size())
    }
}

/// The only rank of a job.
pub(super) struct Alone;

impl Communicator for Alone {
    fn place(&self) -> Place {
        Place { rank: 0, size: 1, local_rank: 0, local_size: 1 }
    }

    unsafe fn start(&self, transfer: &Transfer<'_>) -> Result<Request<'_>> {
        let Transfer { sent, received, .. } = *transfer;
        // SAFETY: whatever the pattern, all that is sent is received.
        unsafe { received.cast::<u8>().copy_from_nonoverlapping(sent.cast(), sent.len()) };
        Ok(Box::new(|| Ok(true)))
    }
}
