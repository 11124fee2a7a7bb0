//! Work whose arguments have been checked, which a stream runs or a graph keeps.

use super::Geometry;
use super::arguments::Words;
use super::program::Program;
use crate::cuda::{Command, Lent};
use crate::stream::Queue;
use crate::{Result, Stream, profile};

pub type Native<'a> = dyn Fn() -> Result<()> + Send + Sync + 'a;

/// Whoever holds one keeps its memory alive.
#[allow(clippy::large_enum_variant)]
pub enum Step {
    Zero {
        address: u64,
        bytes: usize,
    },
    Program {
        program: &'static Program,
        geometry: Geometry,
        words: Words,
    },
    /// A kernel's native body, with its name.
    Native(&'static str, Box<Native<'static>>),
    /// A call of a library's operator.
    Lent(Box<Lent>),
}

impl Step {
    /// The step, which was made for a GPU.
    pub fn command(&self) -> Command<'_> {
        match *self {
            Self::Zero { address, bytes } => Command::Zero { address, bytes },
            Self::Program { program, geometry, ref words } => {
                Command::Launch(program.for_cuda(), geometry, words)
            }
            Self::Lent(ref work) => Command::Lent(work),
            Self::Native(..) => unreachable!("only `cpu` has native steps"),
        }
    }

    /// Runs the step, which was made for `stream`.
    pub fn run_on_host(&self, stream: &Stream) -> Result<()> {
        match *self {
            Self::Zero { address, bytes } => {
                // SAFETY: the memory is the host's, and alive.
                unsafe { (address as *mut u8).write_bytes(0, bytes) };
                Ok(())
            }
            Self::Program { program, geometry, ref words } => {
                let seed = if let Queue::Sim(options) = stream.queue() { options.seed } else { 0 };
                // SAFETY: the words are the program's, and their memory is the host's, and alive.
                unsafe { program.simulate(geometry, words, seed) }
            }
            Self::Native(name, ref work) => Self::run_native(name, work),
            Self::Lent(ref work) => work(None),
        }
    }

    pub fn run_native(name: &str, work: &Native<'_>) -> Result<()> {
        profile::on_host("kernel", name, String::new, work)
    }
}
