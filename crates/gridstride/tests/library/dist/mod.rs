//! Jobs whose ranks are threads, so that they also run on `sim`. The Python tests start real ones.

mod collectives;
mod shares;
mod solver;
mod training;

use std::cell::RefCell;
use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use gridstride::dist::{
    Communicator, Group, Message, Pattern, Place, Reduction, Request, Transfer, Word,
};

/// A rank that waits this long has been left behind.
const PATIENCE: Duration = Duration::from_secs(300);

/// What a rank has given to one transfer.
struct Posted {
    kind: &'static str,
    bytes: Vec<u8>,
    sends: Vec<Message>,
}

/// By the number of the transfer, and by rank.
type Board = Mutex<HashMap<(usize, usize), Arc<Posted>>>;

struct Threads {
    place: Place,
    board: Arc<Board>,
    started: Mutex<usize>,
}

thread_local! {
    static LOG: RefCell<Vec<&'static str>> = RefCell::default();
}

/// The kinds of the transfers that this rank has started since it last asked.
fn take_log() -> Vec<&'static str> {
    LOG.take()
}

fn combined(word: Word, reduction: Reduction, parts: &mut dyn Iterator<Item = &[u8]>) -> Vec<u8> {
    macro_rules! of {
        ($ty:ty, $sum:expr) => {{
            let join = |a: $ty, b: $ty| match reduction {
                Reduction::Sum => $sum(a, b),
                Reduction::Min => a.min(b),
                Reduction::Max => a.max(b),
            };
            let words = |it: &[u8]| {
                Vec::from_iter(it.as_chunks().0.iter().map(|it| <$ty>::from_ne_bytes(*it)))
            };
            let both =
                |a: Vec<$ty>, b: Vec<$ty>| a.iter().zip(b).map(|(a, b)| join(*a, b)).collect();
            parts.map(words).reduce(both).unwrap().iter().flat_map(|it| it.to_ne_bytes()).collect()
        }};
    }
    match word {
        Word::U8 => of!(u8, u8::wrapping_add),
        Word::I32 => of!(i32, i32::wrapping_add),
        Word::U32 => of!(u32, u32::wrapping_add),
        Word::I64 => of!(i64, i64::wrapping_add),
        Word::U64 => of!(u64, u64::wrapping_add),
        Word::F32 => of!(f32, |a, b| a + b),
        Word::F64 => of!(f64, |a, b| a + b),
    }
}

impl Communicator for Threads {
    fn place(&self) -> Place {
        self.place
    }

    unsafe fn start(&self, transfer: &Transfer<'_>) -> gridstride::Result<Request<'_>> {
        let Transfer { word, sent, received, .. } = *transfer;
        let (Place { rank, size, .. }, width) = (self.place, word.size());
        type Outcome = Box<dyn Fn(&[Arc<Posted>]) -> Vec<u8>>;
        let (mut source, mut sends) = (sent, Vec::new());
        let (kind, outcome): (_, Outcome) = match transfer.pattern {
            Pattern::AllReduce { count, reduction } => {
                source = received;
                let parts = move |it: &Arc<Posted>| it.bytes[..count * width].to_vec();
                (
                    "all_reduce",
                    Box::new(move |all| {
                        combined(
                            word,
                            reduction,
                            &mut Vec::from_iter(all.iter().map(parts)).iter().map(|it| &it[..]),
                        )
                    }),
                )
            }
            Pattern::Broadcast { count, root } => {
                source = received;
                ("broadcast", Box::new(move |all| all[root].bytes[..count * width].to_vec()))
            }
            Pattern::AllGather { count } => (
                "all_gather",
                Box::new(move |all| {
                    all.iter().flat_map(|it| &it.bytes[..count * width]).copied().collect()
                }),
            ),
            Pattern::ReduceScatter { count, reduction } => (
                "reduce_scatter",
                Box::new(move |all| {
                    let mut parts =
                        all.iter().map(|it| &it.bytes[rank * count * width..][..count * width]);
                    combined(word, reduction, &mut parts)
                }),
            ),
            Pattern::Exchange { sends: own, receives } => {
                sends = own.to_vec();
                let receives = receives.to_vec();
                (
                    "exchange",
                    Box::new(move |all| {
                        let (mut bytes, mut expected) = (Vec::new(), receives.iter());
                        for (peer, posted) in all.iter().enumerate() {
                            let Some(it) = posted.sends.iter().find(|it| it.peer == rank) else {
                                continue;
                            };
                            let start = bytes.len() / width;
                            assert_eq!(
                                expected.next(),
                                Some(&Message { peer, start, count: it.count })
                            );
                            bytes.extend(&posted.bytes[it.start * width..][..it.count * width]);
                        }
                        bytes
                    }),
                )
            }
        };
        LOG.with_borrow_mut(|log| log.push(kind));
        let number = {
            let mut started = self.started.lock().unwrap();
            *started += 1;
            *started
        };
        // SAFETY: the caller's promise.
        let bytes = unsafe { &*source }.to_vec();
        self.board.lock().unwrap().insert((number, rank), Arc::new(Posted { kind, bytes, sends }));

        let start = Instant::now();
        Ok(Box::new(move || {
            let board = self.board.lock().expect("no other rank has failed");
            let all = (0..size).map(|rank| board.get(&(number, rank)).cloned());
            let Some(all) = all.collect::<Option<Vec<_>>>() else {
                assert!(start.elapsed() < PATIENCE, "another rank never started this {kind}");
                return Ok(false);
            };
            drop(board);
            assert!(all.iter().all(|it| it.kind == kind), "the ranks are at different transfers");
            // SAFETY: the caller's promise.
            unsafe { &mut *received }.copy_from_slice(&outcome(&all));
            Ok(true)
        }))
    }
}

/// Runs `body` as each of `size` ranks, and returns their results.
pub fn on_ranks<T: Send>(
    size: usize,
    body: impl Fn(&Group) -> Result<T, Box<dyn Error>> + Sync,
) -> Vec<T> {
    let board = Arc::<Board>::default();
    let run = |rank: usize| {
        let place = Place { rank, size, local_rank: 0, local_size: 1 };
        let group = Group::new(Threads { place, board: board.clone(), started: Mutex::new(0) });
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| body(&group).unwrap()));
        outcome.unwrap_or_else(|_| {
            let _poisons_it = board.lock();
            panic!("rank {rank} has failed");
        })
    };
    thread::scope(|scope| {
        let ranks = Vec::from_iter((0..size).map(|rank| scope.spawn(move || run(rank))));
        ranks.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

/// All ranks must fail with one message, which has `expected` in it. They then still work together.
#[track_caller]
fn assert_all_fail<T, E: fmt::Display>(
    size: usize,
    expected: &str,
    body: impl Fn(&Group) -> Result<T, E> + Sync,
) {
    let messages = on_ranks(size, |group| {
        let message = body(group).err().expect("an error").to_string();
        group.agree(gridstride::Result::<_>::Ok(()))?;
        Ok(message)
    });
    assert!(messages.iter().all(|it| *it == messages[0] && it.contains(expected)), "{messages:#?}");
}
